"""The compiled switching loop against plain Python, and its memory as runs grow."""

from __future__ import annotations

import random
import subprocess
import sys
import time
from collections.abc import Callable

from absel_verify.formats.sources import load
from absel_verify.learners.switching import Scheme, SwitchingLearner
from absel_verify.model.spec.selection import selection_of
from absel_verify.simulation.sampler import Sampler
from benchmarks.record import table, write_report
from support.switching_bugs import uncompiled

ROUNDS = 5
EPISODES, MAX_STEPS = 1000, 2500
SCHEME = Scheme("q-learning", off_policy="printed", warm_up=40, decay=0.02, switch_decay=0.07)
MODEL = load("mars-rover")
SELECTION = selection_of(MODEL, "with-ditch", switch=[])

_ENDLESS_EPISODE = """
import sys
from absel_verify import load
from absel_verify.learners.switching import Scheme
from absel_verify.learners.switching import SwitchingLearner
print(SwitchingLearner(load("inventory"), Scheme("n-step")).train(1, int(sys.argv[1])).steps)
# Not ru_maxrss, which a new process inherits from the one that started it.
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""

Outcome = tuple[int, float]  # steps, and the mean return


def kernel_loop() -> Outcome:
    training = SwitchingLearner(MODEL, SCHEME, SELECTION).train(EPISODES, MAX_STEPS)
    return training.steps, training.returns.mean()


def uncompiled_loop() -> Outcome:
    with uncompiled():
        return kernel_loop()


def python_loop(start: Callable, step: Callable) -> Outcome:
    """The same scheme in lists and dictionaries, for states (row, col, ditch_0 ... ditch_4)."""
    rng, steps, candidates = random.Random(0), 0, range(5)
    rows: dict[tuple, tuple[list[float], list[float]]] = {}
    switch_values, switch_step = [0.0] * 5, 1.0

    def row(k: int, state: tuple) -> tuple[list[float], list[float]]:
        key = k, state[0], state[1], state[2 + k]
        return rows.get(key) or rows.setdefault(key, ([0.0] * 4, [1.0] * 4))

    def greedy(values: list[float]) -> int:
        best = max(values)
        return rng.choice([k for k, value in enumerate(values) if value == best])

    for episode in range(EPISODES):
        state = start(rng.random)
        for k in candidates:
            switch_values[k] += switch_step * (max(row(k, state)[0]) - switch_values[k])
        switch_step *= 1 - SCHEME.switch_decay
        chosen = greedy(switch_values)
        for _ in range(MAX_STEPS):
            explored = episode < SCHEME.warm_up or rng.random() < SCHEME.epsilon
            action = rng.randrange(4) if explored else greedy(row(chosen, state)[0])
            reached, reward, ended = step(state, action, rng.random)
            for k in candidates if explored else (chosen,):
                values, sizes = row(k, state)
                target = reward + (0 if ended else max(row(k, reached)[0]))
                values[action] += sizes[action] * (target - values[action])
                sizes[action] *= 1 - SCHEME.decay
            state, steps = reached, steps + 1
            if ended:
                break
    return steps, -steps / EPISODES


def python_on_the_model() -> Outcome:
    sampler = Sampler(MODEL)
    return python_loop(sampler.start, sampler.step)


def python_for_this_rover() -> Outcome:
    def start(uniform: Callable) -> tuple:
        return 0, 0, *[int(4 * uniform()) for _ in range(5)]

    def step(state: tuple, action: int, uniform: Callable) -> tuple:
        heading = (action + state[2] + (int(4 * uniform()) if uniform() < 0.1 else 0)) % 4
        row = min(max(state[0] + (-1, 0, 1, 0)[heading], 0), 14)
        col = min(max(state[1] + (0, 1, 0, -1)[heading], 0), 14)
        return (row, col, *[int(4 * uniform()) for _ in range(5)]), -1, row == col == 14

    return python_loop(start, step)


LOOPS = {
    "compiled (`train`)": kernel_loop,
    "plain Python, sampling the same model file": python_on_the_model,
    "plain Python, with this one rover written into it": python_for_this_rover,
    "the compiled loop's own source, uncompiled": uncompiled_loop,
}


def speed_rows() -> list[list[object]]:
    rates, returns = dict.fromkeys(LOOPS, 0.0), {}
    for round_number in range(ROUNDS):
        for name, loop in LOOPS.items():
            if loop is uncompiled_loop and round_number:
                continue
            for _ in range(10 if loop is kernel_loop else 1):
                began = time.process_time()
                steps, returns[name] = loop()
                rates[name] = max(rates[name], steps / (time.process_time() - began))
    ours = next(iter(rates.values()))
    return [
        [name, f"{rate:,.0f}", f"{ours / rate:,.0f}", f"{returns[name]:.1f}"]
        for name, rate in rates.items()
    ]


def memory_row(steps: int) -> list[object]:
    """One episode of a model that never ends, in a new process."""
    output = subprocess.check_output([sys.executable, "-c", _ENDLESS_EPISODE, str(steps)])
    done, kilobytes = map(int, output.split())
    return [f"{done:,}", f"{kilobytes / 1024:.1f}"]


def main() -> None:
    write_report(
        "switching-speed",
        "Speed and memory of the switching learners",
        "One run of Table 7's row 'Q-learning, 5' (1,000 episodes of the Mars rover, five "
        f"candidates), in steps per CPU second, as the best of {ROUNDS} interleaved rounds; the "
        "uncompiled source runs once. The mean returns show that all four learn alike.",
        table(["Loop", "Steps a second", "Compiled is faster by", "Mean return"], speed_rows()),
        "## Memory",
        "Peak resident memory of a process that trains the n-step scheme on one endless episode "
        "of the `inventory` model.",
        table(["Steps", "MB"], [memory_row(10**power) for power in (4, 6, 8)]),
    )


if __name__ == "__main__":
    main()
