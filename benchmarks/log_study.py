"""`classify`, `suggest` and `cost` on logs with known answers, beside SEEK and the reward alone.

Name parts to run only those, as in `python -m benchmarks.log_study bound`; the others' figures
stay. `--logs N` sets the logs of each costly kind.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import Lasso

from absel_verify import classify, cost, simulate, suggest
from benchmarks.record import table, time_command, write_sections
from support.known_logs import TwoFeatures, framed, random_factored, slow, with_needless

ROWS = 20_000
PLANTED = 0.01
# The features that matter. Under random play no cart reaches the edge, so its place does not.
SIMULATORS = {"CartPole-v1": slice(2, 4), "Pendulum-v1": slice(0, 3), "Hopper-v5": slice(0, 11)}
AGENTS = {
    "CartPole-v1": lambda seen, rng: int(seen[2] + 0.3 * seen[3] + 0.02 * seen[1] > 0),
    "Pendulum-v1": lambda seen, rng: np.clip([0.5 * seen[2] - 2 * seen[1]], -2, 2),
}
SEEK_PARTS, SEEK_RATE = 5, 0.5


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def with_weak(log, seed):
    """A noisy reward, of which the feature `weak` explains the planted share. In every other log
    its sign depends on the action."""
    rng, size = np.random.default_rng([seed, 1]), log.reward.std() or 1
    action = log.filter(regex="^action").iloc[:, 0]
    sign = np.where(action.rank() > len(log) / 2, 1, -1) if seed % 2 else 1
    weak, paid = rng.normal(size=len(log)), log.reward + size * rng.normal(size=len(log))
    effect = paid.std() * (PLANTED / (1 - PLANTED)) ** 0.5
    return log.assign(weak=weak, reward=paid + effect * sign * weak)


def factored_log(seed):
    log, matter = random_factored(seed, ROWS)
    return with_weak(log, seed), matter, [f"n{k}" for k in range(6)]


def simulated_log(name, seed, policy=None):
    log = simulate(f"gym:{name}", ROWS, seed=seed, policy=policy)
    matter = list(log.columns[2:][SIMULATORS[name]])
    log, needless = with_needless(with_weak(log, seed), seed, matter[0])
    return log, matter, needless


def type_row(title, logs):
    counts, sizes, seconds = [], [0.0], []
    for log, matter, needless in logs:
        result, spent = timed(classify, log)
        gone = {one.name for one in result.components} - {*result.keep}
        lost = len(gone & {*matter})
        counts.append([1, "weak" in gone, lost > 0, len(gone & {*needless}), len(needless)])
        counts[-1].append(result.outcome == "undecided")
        sizes += [result[name].ruled_out or 0 for name in gone]
        seconds.append(spent)
        print(title, seconds[-1], gone & {*matter}, {*needless} - gone, file=sys.stderr)
    total, weak, lost, dropped, needless, unsure = np.sum(counts, axis=0)
    shown = f"{dropped} of {needless}", unsure, f"{max(sizes):.1%}", f"{np.mean(seconds):.0f}"
    return [title, total, weak, lost, *shown]


def types(logs):
    rows = [type_row("random factored", map(factored_log, range(5 * logs)))]
    for name in SIMULATORS:
        rows.append(type_row(name, (simulated_log(name, seed) for seed in range(logs))))
    for name, agent in AGENTS.items():
        rows.append(type_row(f"{name}, deterministic agent", [simulated_log(name, 0, agent)]))
    columns = "Task", "Logs", "Lose the weak feature", "Lose another", "Needless dropped"
    return (
        f"`classify` on {ROWS:,} rows. The reward gets noise as large as its own spread, and a "
        f"weak feature that explains {PLANTED:.0%} of its variance, in every other log with a sign "
        "that depends on the action. A factored model has 4 features that matter and 6 that do "
        "not. A simulator's log gets 4 columns of noise, 4 slow distractors, a copy and a square. "
        "The targets are that at most 5% of logs lose the weak feature, and that 90% of the "
        "needless ones go. No cart reaches the edge under random play, so its position and "
        "velocity count on neither side.",
        table([*columns, "Undecided logs", "Largest size stated", "CPU s a log"], rows),
    )


def knockoffs(values, rng):
    """Second-order Gaussian knockoffs, equicorrelated."""
    correlation = np.corrcoef(values.T) + 1e-6 * np.eye(values.shape[1])
    gap = 0.99 * min(1, 2 * np.linalg.eigvalsh(correlation)[0])
    inverse, eye = np.linalg.inv(correlation), np.eye(len(correlation))
    noise = rng.multivariate_normal(0 * eye[0], 2 * gap * eye - gap**2 * inverse, len(values))
    return values @ (eye - gap * inverse) + noise


def seek(log, names, seed, reward_alone=False):
    """Split the steps into parts. In each, select by knockoffs within each action, first for the
    reward and then for the next values of what was selected. Keep what half of the parts select."""
    rng, values = np.random.default_rng(seed), log[names].to_numpy(float)
    outcomes = np.column_stack([log.reward, np.roll(values, -1, axis=0)])
    votes = np.zeros(len(names))
    for part in range(SEEK_PARTS):
        weights = np.zeros((outcomes.shape[1], 2 * len(names)))
        for action in log.action.unique():
            rows = (log.step % SEEK_PARTS == part) & (log.action == action) & ~log.truncated
            now, then = ((k[rows] - k[rows].mean(0)) / k[rows].std(0) for k in (values, outcomes))
            lasso = Lasso(rows.sum() ** -0.5).fit(np.hstack([now, knockoffs(now, rng)]), then)
            weights = np.maximum(weights, np.abs(lasso.coef_))
        chosen = np.zeros(len(names), bool)
        for _ in range(1 if reward_alone else len(names)):
            scores = np.subtract(*np.split(weights[np.append(True, chosen)].max(axis=0), 2))
            cuts = np.sort(np.abs(scores[scores != 0]))
            fair = (k for k in cuts if (scores <= -k).sum() <= SEEK_RATE * (scores >= k).sum())
            chosen |= scores >= next(fair, np.inf)
        votes += chosen
    return [name for name, count in zip(names, votes, strict=True) if 2 * count >= SEEK_PARTS]


def chain_log(kind, seed, features=20, rows=ROWS, length=100):
    """s0 pays and s1 drives it. The rest are autoregressive, i.i.d., or half of each."""
    rng = np.random.default_rng(seed)
    action, first, second = rng.integers(2, size=rows), np.zeros(rows), slow(rng, rows, 0.8)
    drive = np.abs(second) if kind == "nonlinear" else second
    for row, shock in enumerate(rng.normal(0, 0.5, rows - 1)):
        first[row + 1] = 0.6 * first[row] + 0.4 * drive[row] + 0.3 * action[row] + shock
    lasting = {"autoregressive": features, "i.i.d.": 0}.get(kind, features // 2)
    rest = (slow(rng, rows, 0.9 * (k < lasting)) for k in range(2, features))
    named = {f"s{k}": one for k, one in enumerate([first, second, *rest])}
    return framed(named, action, first * (1 + action) + rng.normal(size=rows), length), list(named)


def peers(logs):
    methods = {
        "`suggest`": lambda log, names, seed: suggest(log).sufficient,
        "SEEK": seek,
        "reward alone": lambda log, names, seed: seek(log, names, seed, reward_alone=True),
    }
    rows = []
    for kind in ("autoregressive", "i.i.d.", "mixed", "nonlinear"):
        for title, method in methods.items():
            runs = [timed(method, *chain_log(kind, seed), seed) for seed in range(logs)]
            kept = [{*found} for found, _ in runs]
            whole = sum({"s0", "s1"} <= one for one in kept)
            extra = np.mean([len(one - {"s0", "s1"}) for one in kept])
            seconds = np.mean([spent for _, spent in runs])
            rows.append([kind, title, f"{whole} of {logs}", f"{extra:.1f}", f"{seconds:.1f}"])
            print(rows[-1], file=sys.stderr)
    return (
        f"Of 20 features in {ROWS:,} rows, one pays and a second drives the first, by its absolute "
        "value in the nonlinear kind. The others are noise of the kind named. SEEK is this "
        "benchmark's own version of the method of Ma et al. (*Sequential Knockoffs for Variable "
        f"Selection in Reinforcement Learning*, 2023), with {SEEK_PARTS} parts, Gaussian "
        f"knockoffs, the lasso and a false discovery rate of {SEEK_RATE}. Neither it nor the "
        "problems were checked against the authors' code, and a nonlinear learner in place of the "
        "lasso would suit the last kind better. Selection by the reward alone is its first round. "
        "`suggest` searches half of the rows, and its time includes the audit.",
        table(["Noise", "Method", "Both found", "Needless kept", "CPU s"], rows),
    )


def speed(_):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.parquet"
        for size in (10_000, 100_000):
            chain_log("mixed", 0, features=100, rows=size)[0].to_parquet(path)
            run = time_command("classify", path, "--json")
            kept = json.loads(run.output)["keep"]
            rows.append(
                [f"{size:,}", ", ".join(kept), f"{run.cpu_seconds:.0f}", f"{run.megabytes:.0f}"]
            )
    return (
        "The whole command `classify`, on 100 real-valued features of which s0 and s1 matter. The "
        "targets are 180 seconds and 2,000 MB at 100,000 rows, and at most ten times the cost of "
        "10,000 rows. A log this wide is sampled down to 20,000 rows.",
        table(["Rows", "Kept", "CPU s", "Peak MB"], rows),
    )


def bound(_):
    plays = {
        "random": lambda rng: 0.5,
        "one action 97% of the time": lambda rng: 0.97,
        "lopsided by state": lambda rng: rng.beta(0.4, 0.4, 4),
        "deterministic": lambda rng: rng.integers(2, size=4),
    }
    rows, seed = [], 0
    for title, play in plays.items():
        for size in (60, 600, 6000, 30_000):
            found = []
            for _ in range(25):
                seed += 1
                task = TwoFeatures(seed, (1, 1, 0.3, 0)[seed % 4])
                log, loss = task.log(seed, size, play(np.random.default_rng(seed))), task.loss()
                [one] = cost(log, "seen", max_loss=0.1).abstractions
                low, high = one.loss_interval or (0, np.inf)
                gate, is_within = one.max_loss_outcome, loss <= 0.1
                wrong = gate == ("exceeded" if is_within else "within")
                held = low - 1e-9 <= loss <= high + 1e-9
                found.append([high < np.inf, held and high < np.inf, gate != "not_shown", wrong])
            rows.append([title, f"{size:,}", *np.sum(found, axis=0)])
    rows.append(["all 400 logs", "", *np.sum([row[2:] for row in rows], axis=0)])
    result, seconds = timed(cost, simulate("inventory", 1_000_000), "stock", max_loss="5%")
    [one] = result.abstractions
    return (
        "Each line has 25 random tasks with two binary features and a horizon of 3, whose loss is "
        "known from trying every policy. The limit is 0.1. The target is that 95% of the intervals "
        "hold. A log that lacks an action, or whose audit rejects, gets none.",
        table(["Play", "Rows", "Intervals", "That hold", "Gates decided", "Wrongly"], rows),
        f"On a million rows of `inventory`, `--keep stock --max-loss 5%` {result.outcome} in "
        f"{seconds:.0f} CPU seconds. The loss is at most {one.loss_interval[1]:.2f}, of an optimum "
        f"of at least {one.optimum_interval[0]:.2f}.",
    )


PARTS = {
    "Which features go": types,
    "Beside SEEK": peers,
    "Time and memory": speed,
    "The interval of the loss": bound,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--logs", type=int, default=20)
    options = parser.parse_args()
    for heading, part in PARTS.items():
        if part.__name__ in options.parts or not options.parts:
            write_sections("log-study", "Studies of a log", {heading: part(options.logs)})


if __name__ == "__main__":
    main()
