"""Stable-Baselines3's PPO through `regress --trainer`. It needs `pip install stable-baselines3`."""

from __future__ import annotations

import time
from importlib.metadata import version

import gymnasium

from absel_verify import regress
from benchmarks.record import table, write_report

STEPS, DISCOUNT = 131_072, 0.95
TIME_LIMIT_CHECK = "looks-past-a-time-limit"
# PPO's entropy bonus never fades, and it does not claim to explore on purpose.
NOT_CLAIMED = ("stops-exploring*", "explores-*")


class LimitsAsEnds(gymnasium.Wrapper):
    def step(self, action: int) -> tuple[object, float, bool, bool, dict]:
        seen, reward, terminated, truncated, details = self.env.step(action)
        return seen, reward, terminated or truncated, False, details


def ppo(env: gymnasium.Env, steps: int, seed: int) -> None:
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    settings = {"n_steps": 512, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.01}
    network = {"net_arch": [16]}
    PPO(
        "MlpPolicy",
        env,
        gamma=DISCOUNT,
        ent_coef=0.01,
        policy_kwargs=network,
        seed=seed,
        **settings,
    ).learn(steps)


def ppo_with_limits_as_ends(env: gymnasium.Env, steps: int, seed: int) -> None:
    ppo(LimitsAsEnds(env), steps, seed)


def judged(trainer: str, skip: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    result = regress(
        trainer=f"benchmarks.trainers:{trainer}",
        one_hot=True,
        discount=DISCOUNT,
        steps=STEPS,
        skip=skip,
        workers=None,
    )
    run = (check for check in result.checks if check.status != "skipped")
    return {check.name.partition("/")[2]: (check.status, check.detail) for check in run}


def main() -> None:
    began, sound = time.perf_counter(), judged("ppo", NOT_CLAIMED)
    others = tuple(name for name in sound if name != TIME_LIMIT_CHECK)
    status, detail = judged("ppo_with_limits_as_ends", NOT_CLAIMED + others)[TIME_LIMIT_CHECK]
    passed = sum(outcome == "passed" for outcome, _ in sound.values())
    write_report(
        "trainers",
        "A trainer from Stable-Baselines3",
        f"PPO of Stable-Baselines3 {version('stable-baselines3')} passes {passed} of the "
        f"{len(sound)} checks that it claims. It has one hidden layer of 16 units, one-hot "
        f"observations and at most {STEPS:,} steps a run. It skips "
        f"`{'` and `'.join(NOT_CLAIMED)}`.",
        table(["Check", "Status", "Detail"], [[name, *found] for name, found in sound.items()]),
        f"Behind a wrapper that reports time limits as ends, `{TIME_LIMIT_CHECK}` has the status "
        f"**{status}**: {detail}.",
        f"Both runs took {time.perf_counter() - began:.0f} s together.",
    )


if __name__ == "__main__":
    main()
