"""How often `select` names a best candidate, how soon it earns, and what a step costs."""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import gymnasium
import msgspec
import numpy as np

from absel_verify.core.parallel import RunOptions, run_seeds, seeds_from
from absel_verify.formats.sources import load
from absel_verify.live.selection.decision import Tally
from absel_verify.live.selection.learning import TooManyStates
from absel_verify.live.selection.methods import METHODS
from absel_verify.live.selection.players import player_for
from absel_verify.live.selection.run import Plan, Run, run_once
from absel_verify.live.selection.task import Task, task_of
from benchmarks.record import table, write_sections
from support.selection_tasks import (
    Corridor,
    Distracted,
    blackjack,
    distracted_model,
    position_and_first_sign,
)

NOISE = "noise_0,noise_1,noise_2"
SEEDS_A_DECISION = 5
SLOW = ("Taxi", "CartPole, tiled", "MountainCar, tiled")


@dataclass(frozen=True)
class Case:
    """The first candidate is the smallest of the best. It is also given with a distractor."""

    make: Callable[[], object]
    candidates: Sequence[object]
    steps: int
    names: str | None = None

    def task(self) -> Task:
        best = self.candidates[0]
        with_noise = f"{best},noise_0" if isinstance(best, str) else _with_noise(best)
        return _task(self.make(), [best, with_noise, *self.candidates[1:]], self.names)


def _with_noise(function: Callable[[list], object]) -> Callable[[list], object]:
    return lambda history: (function(history), history[-1][-1])


def _task(source: object, candidates: Sequence[object], names: str | None = None) -> Task:
    asked, names = [(None, one) for one in candidates], names and f"{names},{NOISE}"
    return task_of(source, asked, leave_one_out=False, encoders=(), frames=1, tiles=10, names=names)


def _gym(name: str) -> Distracted:
    env = gymnasium.make(name, disable_env_checker=True)
    return Distracted(env, getattr(env.unwrapped, "decode", list))


CASES = {
    "Taxi": Case(
        lambda: _gym("Taxi-v4"),
        ["row,col,rider,goal", "row,col", "row,col,rider", "row,col,rider,noise_1"],
        100_000,
        "row,col,rider,goal",
    ),
    "Blackjack, written as a model": Case(
        lambda: distracted_model("blackjack", blackjack()),
        ["hand,dealer,ace", "hand,noise_1", "dealer,ace", "dealer,ace,noise_1"],
        1_000_000,
    ),
    "CartPole, tiled": Case(
        lambda: _gym("CartPole-v1"),
        ["angle,spin", "angle,noise_1", "place,speed", "place,angle"],
        100_000,
        "place,speed,angle,spin",
    ),
    "MountainCar, tiled": Case(
        lambda: _gym("MountainCar-v0"),
        ["place,speed", "place", "place,noise_1", "noise_1,noise_2"],
        250_000,
        "place,speed",
    ),
    "a corridor that needs memory": Case(
        lambda: Distracted(gymnasium.wrappers.TimeLimit(Corridor(), 50)),
        [position_and_first_sign, "place,sign", "place,sign,prev(sign)", "place,noise_1"],
        20_000,
        "place,sign",
    ),
    "planar-navigation": Case(
        lambda: distracted_model("planar-navigation"),
        ["x,y,orientation,velocity", "position", "last-3-positions", "x,y,orientation,noise_1"],
        500_000,
    ),
    "mars-rover": Case(
        lambda: distracted_model("mars-rover"),
        ["row,col,ditch_0", "row,col", "row,col,ditch_1", "row,col,noise_1"],
        1_000_000,
    ),
    "hover, with prev(height)": Case(
        lambda: distracted_model("hover"),
        ["height,prev(height)", "height", "height,noise_1", "noise_1,prev(noise_1)"],
        200_000,
    ),
}


def _reaches(runs: Sequence[Run], plan: Plan, goal: float) -> float:
    """The first checkpoint at which the mean curve is at the goal."""
    curve = np.mean([run.curve for run in runs], axis=0)
    return next(
        (step for step, y in zip(plan.checkpoints, curve, strict=True) if y >= goal), math.inf
    )


def _runs(name: str, task: Task, plan: Plan, seeds: int, options: RunOptions) -> list[Run]:
    def work(seed: int) -> object:
        return msgspec.to_builtins(run_once(task, plan, seed))

    name = f"{name}: {len(task.candidates)} from {task.candidates[0].name}, {plan}"
    found = run_seeds(work, seeds_from(0, seeds), name=name, inputs={}, options=options)
    return msgspec.convert(found, list[Run])


def choices(name: str, method: str, seeds: int, options: RunOptions) -> list[object]:
    task, plan = CASES[name].task(), Plan(method, CASES[name].steps)
    print(name, file=sys.stderr)
    runs = _runs(name, task, plan, seeds, options)
    groups = [runs[k : k + SEEDS_A_DECISION] for k in range(0, seeds, SEEDS_A_DECISION)]
    tallies = [Tally(group, 0.025) for group in groups]
    decided = [tally.leading for tally in tallies if not tally.objection()]
    best = np.mean([run.returns for run in runs], axis=0).max()
    row = [
        name,
        f"{plan.steps:,}",
        f"{sum(run.pick < 2 for run in runs)} of {seeds}",
        f"{sum(run.pick == 0 for run in runs)} of {seeds}",
        f"{decided.count(0)}, {len(decided) - decided.count(0)}, {len(groups) - len(decided)}",
        f"{best:.3g}",
    ]
    if method != "switching":
        return row
    goal = best - 0.1 * (best - np.mean([run.random_play for run in runs]))
    if (needed := _reaches(runs, plan, goal)) == math.inf:
        return [*row, "never", "–", "–", "–"]

    def needed_alone(abstraction: object, steps: int) -> float:
        alone, long = replace(task, candidates=[abstraction]), Plan("switching", steps)
        try:
            return _reaches(_runs(name, alone, long, max(1, seeds // 5), options), long, goal)
        except TooManyStates:  # nearly every step is new, so a table learns nothing
            return math.inf

    full = needed_alone(task.everything, longest := 6 * int(needed))
    alone = needed_alone(task.candidates[0], 2 * int(needed))
    count = len(task.candidates)
    return [
        *row,
        f"{needed:,}",
        f"over {longest:,}" if full == math.inf else f"{full:,}",
        f"under {needed / longest:.2f}" if full == math.inf else f"{needed / full:.2f}",
        f"over {2 * count * needed:,}" if alone == math.inf else f"{count * alone:,}",
    ]


def _microseconds(work: Callable[[], object], steps: int) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1e6 / steps


def step_costs(steps: int) -> list[list[object]]:
    env, rng = gymnasium.make("Taxi-v4"), np.random.default_rng(0)
    names = ("row", "column", "passenger", "destination")
    subsets = [[n for k, n in enumerate(names) if mask >> k & 1] for mask in range(6, 16)]
    taxi, planar = _task(env, subsets), _task(load("planar-navigation"), [])

    def bare() -> None:
        env.reset(seed=0)
        for action in rng.integers(6, size=steps).tolist():
            if any(env.step(action)[2:4]):
                env.reset()

    def training(task: Task, method: str, length: int) -> float:
        def train(until: int) -> None:
            learning = METHODS[method](task.candidates, task.rules, 0)
            player_for(task, learning, 0).train(until)

        train(1000)  # loads the compiled code
        return _microseconds(lambda: train(length), length)

    rows: list[list[object]] = []
    for method in METHODS:
        own, cost = _microseconds(bare, steps), training(taxi, method, steps)
        rows.append(
            ["Taxi, 10 candidates", method, f"{own:.1f}", f"{cost:.1f}", f"{cost / own:.2f}"]
        )
        cost = training(planar, method, 10 * steps)
        rows.append(["planar-navigation, 4 candidates, compiled", method, "–", f"{cost:.2f}", "–"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=[*METHODS, "cost"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--gymnasium-seeds", type=int, default=20, help="for the slow tasks")
    parser.add_argument("--resume", help="a file that keeps the finished runs")
    options, sections = parser.parse_args(), {}

    def rows_of(method: str) -> list[list[object]]:
        kept = RunOptions(resume=options.resume)
        seeds = {k: options.gymnasium_seeds if k in SLOW else options.seeds for k in CASES}
        return [choices(name, method, count, kept) for name, count in seeds.items() if count]

    columns = ["Task", "Steps", "A best", "The smallest best", "Right, wrong, undecided", "Return"]
    if options.part in (None, "switching"):
        rows = rows_of("switching")
        sections["Switching"] = [
            "Each task has three distractors, which are drawn afresh from four values at each "
            "step, and five candidates. The best are one that is known to be, and the same with a "
            "distractor. The table counts the seeds that picked either, and those that picked the "
            f"smaller. Each {SEEDS_A_DECISION} seeds make a decision, here without baselines. It "
            "is right if it names the smaller. The target is a best candidate in 90% of seeds.",
            "The steps to 90% are those until the greedy policy has gone nine tenths of the way "
            "from random play to the best return, on the mean curve. They leave out the episodes "
            "that measure it, and are known to within a factor of 1.5. The target is a fifth of "
            "what Q-learning needs on the full state, distractors included. Training in turn gives "
            "each candidate the steps that the best needs alone, as if those were known. Fixed "
            "abstractions have the selector's settings, and a fifth of its seeds.",
            table([*columns, "Steps to 90%", "Full state", "Ratio", "In turn"], rows),
        ]
    if options.part in (None, "ucb-ms"):
        rows = rows_of("ucb-ms")
        sections["UCB-MS"] = ["The tasks and the steps are the same.", table(columns, rows)]
    if options.part in (None, "cost"):
        sections["The cost of a step"] = [
            "Microseconds of CPU time over 100,000 steps of Taxi and a million of the model, with "
            "all reviews and planning. The target on Taxi is three times the environment's own.",
            table(
                ["Task", "Method", "Environment", "With the selector", "Ratio"], step_costs(10**5)
            ),
        ]
    write_sections("selection", "Selecting an abstraction online", sections)


if __name__ == "__main__":
    main()
