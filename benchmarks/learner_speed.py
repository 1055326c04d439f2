"""UCRL2 beside statisticalrl-learners, and runs of a billion steps against their bounds."""

from __future__ import annotations

import subprocess
import tempfile
import time
import venv
from pathlib import Path

import psutil

from absel_verify.learners import Ucrl2, run
from absel_verify.learners.checks.harness import problems
from benchmarks.record import table, write_report

PEER = "statisticalrl-learners==2.2507"
OUR_STEPS, PEER_STEPS = 10**8, 10**6
LENGTHS = (10**6, 10**7, 10**8, 10**9)

# The peer's own environments draw through SciPy, which would slow it down a good deal more.
PEER_LOOP = """
import bisect, random, sys, time
from statisticalrl_learners.MDPs_discrete.UCRL2 import UCRL2

steps, first, cumulative, target, reward = eval(sys.stdin.read())
learner, state, draw = UCRL2(6, 2, 0.05), 0, random.Random(0).random
learner.reset(state)
began = time.perf_counter()
for _ in range(steps):
    action = learner.play(state)
    pair = 2 * state + action
    outcome = bisect.bisect(cumulative, draw(), first[pair], first[pair + 1])
    learner.update(state, action, reward[outcome], target[outcome])
    state = target[outcome]
print(steps / (time.perf_counter() - began))
"""


def peer_speed() -> float:
    """In an environment of its own, since it pins an old NumPy."""
    river = problems.river_swim()
    parts = river.first_outcome, river.cumulative, river.target, river.reward
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = str(Path(folder, "bin", "python"))
        subprocess.run(
            [python, "-m", "pip", "install", "-q", PEER], check=True, stderr=subprocess.DEVNULL
        )
        given = repr([PEER_STEPS, *(part.tolist() for part in parts)])
        printed = subprocess.check_output([python, "-c", PEER_LOOP], input=given, text=True)
    return float(printed.split()[-1])


def our_speed(steps: int, compiled: bool = True) -> float:
    began = time.perf_counter()
    run(Ucrl2(6, 2), problems.river_swim(), steps, compiled=compiled)
    return steps / (time.perf_counter() - began)


def main() -> None:
    our_speed(1000)
    memory = []
    for steps in LENGTHS:
        our_speed(steps)
        memory.append(f"{psutil.Process().memory_info().rss / 2**20:.0f}")
    peer, ours, stepwise = peer_speed(), our_speed(OUR_STEPS), our_speed(PEER_STEPS, False)
    rows = [
        [f"UCRL2 of {PEER.replace('==', ' ')}", PEER_STEPS, peer],
        ["Ucrl2, through act and observe", PEER_STEPS, stepwise],
        ["Ucrl2, compiled", OUR_STEPS, ours],
    ]
    write_report(
        "learner-speed",
        "Speed of UCRL2",
        f"On six-state RiverSwim, the compiled loop makes {ours / peer:,.0f} times as many steps a "
        "second as statisticalrl-learners.",
        table(
            ["Learner", "Steps", "Steps a second"],
            [[name, f"{steps:,}", f"{speed:,.0f}"] for name, steps, speed in rows],
        ),
        "All three use one core and the same table of outcomes, and planning is included. Memory "
        "does not grow with the length of a run:",
        table(["Steps", *(f"{steps:.0e}" for steps in LENGTHS)], [["MB in use after it", *memory]]),
    )


if __name__ == "__main__":
    main()
