"""Environments without a table: whether their enumeration is right, and what it takes.

It needs `pip install minigrid`. Name some of its parts to run only those, and write no report.
"""

from __future__ import annotations

import json
import sys
import time

import gymnasium

from absel_verify import from_gymnasium, load
from benchmarks.record import table, time_command, write_report
from support.environments import Gridworld, gridworld_by_hand, sticky_lake_by_hand, untabled
from support.imported import by_features, going_on


class Plain(gymnasium.Env):
    """A light environment: an empty room, whose far corner pays."""

    def __init__(self, width: int = 400, height: int = 250) -> None:
        self.width, self.height, self.action_space = width, height, gymnasium.spaces.Discrete(4)
        self.observation_space = gymnasium.spaces.MultiDiscrete([width, height])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.y = 0
        return (self.x, self.y), {}

    def step(self, action):
        self.x = min(max(self.x + (1, -1, 0, 0)[action], 0), self.width - 1)
        self.y = min(max(self.y + (0, 0, 1, -1)[action], 0), self.height - 1)
        is_there = (self.x, self.y) == (self.width - 1, self.height - 1)
        return (self.x, self.y), float(is_there), is_there, False, {}


def equalities() -> list[list[object]]:
    sticky = gymnasium.wrappers.StickyAction(gymnasium.make("FrozenLake-v1"), 0.25)
    cases = [
        ("FrozenLake in `StickyAction`", sticky, "by hand", going_on(sticky_lake_by_hand())),
        ("A slippery gridworld with a key", Gridworld(), "by hand", going_on(gridworld_by_hand())),
    ]
    for name in ("FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"):
        model = load(f"gym:{name}")
        truth = going_on(model, by_features(model, ["state"]))
        cases.append((name, untabled(name), "its table", truth))
    rows = []
    for name, env, what, truth in cases:
        began = time.process_time()
        found = from_gymnasium(env)
        seconds = time.process_time() - began
        if going_on(found) != truth:
            raise SystemExit(f"The enumerated {name} differs from the model {what}.")
        rows.append([name, what, f"{len(truth[2]):,}", f"{seconds:.1f}"])
    return rows


def command(*arguments: str) -> list[object]:
    timing = time_command(*arguments, "--json")
    found = "refused"
    if timing.output:
        result = json.loads(timing.output)
        one, optimum = result["abstractions"][0], result["optimal_value"]
        parts = [f"{result['model']['states']} states", one.get("advice") or one["markov"]]
        parts += [f"optimum {optimum:.4f}"] if optimum is not None else []
        found = "; ".join(parts + ["estimated"] * bool(result["model"]["estimated"]))
    figures = f"{timing.cpu_seconds:.0f}", round(timing.megabytes)
    return [f"`{' '.join(arguments)}`", *figures, found]


COMMANDS = {
    "empty": ("check", "gym:MiniGrid-Empty-5x5-v0"),
    "doorkey": ("cost", "gym:MiniGrid-DoorKey-6x6-v0"),
    "memory": ("cost", "gym:MiniGrid-MemoryS7-v0"),
    "light": ("check", "benchmarks.enumeration:Plain", "--verdict-only"),
    "real": ("check", "gym:CartPole-v1"),
    "large": ("check", "gym:MiniGrid-DoorKey-16x16-v0"),
}


def main() -> None:
    if chosen := sys.argv[1:]:
        for name in chosen:
            print(equalities() if name == "equalities" else command(*COMMANDS[name]), flush=True)
        return
    write_report(
        "enumeration",
        "Environments without a table",
        "Each enumerated model equals the other in its start, its horizon, and every exact chance "
        "and reward. The toy tasks are run with their tables hidden.",
        table(
            ["Environment", "Equals the model", "State-action pairs", "CPU seconds"], equalities()
        ),
        "Each command runs in a new process, with the default options. `Plain` is an empty room of "
        "400 by 250 cells. A MiniGrid state includes the count of steps, which its reward reads.",
        table(["Command", "CPU seconds", "MB", "Result"], [command(*c) for c in COMMANDS.values()]),
    )


if __name__ == "__main__":
    main()
