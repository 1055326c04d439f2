"""Stable-Baselines3's DQN through `regress --quick`, sound and with bugs. Arguments pick them."""

from __future__ import annotations

import os
import sys
from importlib.metadata import version

import gymnasium

from absel_verify import regress
from benchmarks.record import table, write_report

SETTINGS = {"gamma": 0.95, "learning_rate": 1e-3, "target_update_interval": 250}


class LimitsAsEnds(gymnasium.Wrapper):
    def step(self, action: int) -> tuple[object, float, bool, bool, dict]:
        seen, reward, terminated, truncated, details = self.env.step(action)
        return seen, reward, terminated or truncated, False, details


class EndsAsLimits(gymnasium.Wrapper):
    def step(self, action: int) -> tuple[object, float, bool, bool, dict]:
        seen, reward, terminated, truncated, details = self.env.step(action)
        return seen, reward, False, terminated or truncated, details


def sound(env: gymnasium.Env, steps: int, seed: int) -> None:
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    DQN("MlpPolicy", env, seed=seed, **SETTINGS).learn(steps)


def limits_as_ends(env: gymnasium.Env, steps: int, seed: int) -> None:
    sound(LimitsAsEnds(env), steps, seed)


def ends_as_limits(env: gymnasium.Env, steps: int, seed: int) -> None:
    sound(EndsAsLimits(env), steps, seed)


def row(name: str) -> list[object]:
    began = sum(os.times()[:4])
    result = regress(
        trainer=f"benchmarks.learner_dqn:{name}",
        one_hot=True,
        discount=SETTINGS["gamma"],
        quick=True,
        timeout=600,
    )
    found = [
        f"`{name}`",
        result.outcome,
        sum(check.status == "passed" for check in result.checks),
        ", ".join(check.name.partition("/")[2] for check in result.failed) or "nothing",
        ", ".join(cause.name for cause in result.causes),
        f"{sum(os.times()[:4]) - began:.0f}",
    ]
    print(*found, *(c for c in result.checks if c.cases), sep="\n", file=sys.stderr, flush=True)
    return found


def main() -> None:
    rows = [row(name) for name in sys.argv[1:] or ("sound", "limits_as_ends", "ends_as_limits")]
    write_report(
        "learner-dqn",
        "The quick tier on DQN",
        f"DQN of Stable-Baselines3 {version('stable-baselines3')}, with one-hot observations, "
        f"{', '.join(f'`{key}={value}`' for key, value in SETTINGS.items())} and otherwise its "
        "defaults. A wrapper plants each bug. The time is the CPU time of all processes, on one "
        "worker.",
        table(["Trainer", "Outcome", "Passed", "Fails", "Likely causes", "CPU seconds"], rows),
    )


if __name__ == "__main__":
    main()
