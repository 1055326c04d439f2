"""`cost` and `suggest` on public trained agents, and their gate on simulators with known losses.

ABSEL_AGENTS names a folder whose zoo.py gives the actors of RL Baselines3 Zoo as functions.
Name parts to run only those, as in `python -m benchmarks.agents gate`; the others' figures stay.
"""

from __future__ import annotations

import importlib
import os
import resource
import sys
import time

import gymnasium
import numpy as np
from scipy.stats import spearmanr

from absel_verify import cost, suggest
from absel_verify.analysis.values.gate import Gate
from absel_verify.live.agent.setting import Setting
from absel_verify.live.agent.simulator import simulator_from
from absel_verify.live.agent.stand_ins import Blinded
from absel_verify.live.agent.study import Depth
from benchmarks.record import table, write_sections
from support.simulators import Doors, heeds_the_alarm

# What is kept, and the returns of the agent and of a plain observer over 10 episodes.
TASKS = {
    "ppo_CartPole": ("obs_0,obs_2", 500, 500),
    "sac_Pendulum": ("obs[0:2]", -114, -114),
    "dqn_Acrobot": ("obs[0:4]", -80, -74),
    "dqn_MountainCar": ("obs_0", -103, -103),
    "sac_Hopper": ("obs[0:5]", 1348, 1104),
    "sac_HalfCheetah": ("obs[0:8]", 9423, 9242),
    "sac_Walker2d": ("obs[0:8]", 3542, 3832),
    "sac_Swimmer": ("obs[0:3]", 336, 336),
}
# The risk, the disaster's cost, and the limit as a share of the loss of ignoring the alarm.
DOORS = [(0.1, 1, 0.99), (0.01, 20, 0.99), (0.002, 100, 0.99), (0.0005, 400, 0.99)]
RUNS_A_DOOR = 100


def zoo(name):
    sys.path.append(os.environ["ABSEL_AGENTS"])
    return getattr(importlib.import_module("zoo"), name)


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def returns():
    rows = []
    for name, (keep, full, observer) in TASKS.items():
        result, seconds = timed(cost, f"gym:{zoo(name).env}", keep, agent=zoo(name))
        [found] = result.abstractions
        size, memory = abs(result.agent.return_), found.with_memory
        shares = [100 * x / size for x in (memory.loss, *memory.loss_interval)]
        earned = (result.agent, found.as_is, found.memoryless, memory)
        rows.append(
            [
                name,
                *(f"{row.return_:,.0f}" for row in earned),
                memory.frames,
                "{:.1f}% ({:.1f} to {:.1f})".format(*shares),
                f"{100 * (full - observer) / abs(full):.1f}%",
                str(found.advice),
                f"{seconds:.0f}",
            ]
        )
        print(rows[-1], file=sys.stderr)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    columns = "Agent", "As trained", "As it is", "Memoryless", "With memory", "Frames", "Its loss"
    return (
        "Every velocity is dropped, with default options and seed 0. The agents are those of RL "
        "Baselines3 Zoo (Raffin, 2020), as functions that take one observation at a time. The "
        "plain observer is a ridge regression and a network, over 10 episodes, so its figure is "
        f"noisy. The peak memory over all runs is {megabytes:,.0f} MB.",
        table([*columns, "A plain observer's", "Advice", "CPU seconds"], rows),
    )


def gate():
    rows = []
    for risk, disaster, share in DOORS:
        loss, passes, misses = risk * disaster, 0, 0
        for seed in range(RUNS_A_DOOR):
            given = Setting(agent=heeds_the_alarm, max_loss=share * loss, seed=seed, effort=0.04)
            with given.studying(given.simulator(Doors(risk, disaster))) as study:
                found = study.measure(study.as_is((1,)), study.steps_to_judge)
            passes += found.max_loss_outcome == Gate.WITHIN
            misses += not found.loss_interval[0] <= loss <= found.loss_interval[1]
        rows.append([f"1 in {1 / risk:,.0f}", disaster, f"{loss:g}", passes, misses])
    return (
        "A step pays 1, unless an alarm that is dropped shows a disaster. The agent as it is then "
        "loses exactly the chance times the cost, and the limit is 1% under that, so every pass is "
        f"wrong. Each row has {RUNS_A_DOOR} seeds, judged for up to 24,000 steps. A pass takes "
        "20,000 at least.",
        table(["Disaster", "Its cost", "Loss", "Wrong passes", "Intervals that miss"], rows),
    )


def rollouts():
    agent = zoo("sac_HalfCheetah")
    env, given = gymnasium.make(agent.env), Setting(agent=agent, effort=0.25)
    simulator = simulator_from(f"gym:{agent.env}", None, None, None)
    with given.studying(simulator) as study:
        imitator = study.imitator(study.window(tuple(range(8)), 3))
        players = {"the agent, a function": study.comparison.agent}
        players |= {s.way: Blinded(s, study.comparison.agent) for s in imitator.fitted(100)}
        actions = simulator.play(study.comparison.agent, [0], study.comparison.agent).experience
        script = actions.actions.astype(np.float32)

        def bare():
            for _ in range(6):
                env.reset(seed=0)
                for action in script:
                    env.step(action)

        least = min(timed(bare)[1] for _ in range(3))
        spent = {
            k: min(timed(simulator.play, p, range(6))[1] for _ in range(3))
            for k, p in players.items()
        }
    return (
        "Steps a second on HalfCheetah in batches of six, as a share of the bare environment's "
        f"{6000 / least:,.0f}. The observer's figure includes the agent, which cannot be batched.",
        table(["Player", "Share"], [[k, f"{least / took:.0%}"] for k, took in spent.items()]),
    )


def search():
    agent = zoo("sac_HalfCheetah")
    result, seconds = timed(suggest, f"gym:{agent.env}", agent=agent)
    rows = [
        [len(one.keep), one.frames, f"{one.return_:,.0f}", f"{one.loss_interval[1]:,.0f}"]
        for one in (result.memoryless, result.with_memory)
    ]
    return (
        f"`suggest` on HalfCheetah, which has 17 sensors and earns {result.agent.return_:,.0f}, "
        f"takes {seconds:,.0f} CPU seconds.",
        table(["Sensors", "Frames", "Return", "Loss at most"], rows),
    )


def ranking():
    rows = []
    for name in ("ppo_CartPole", "dqn_Acrobot", "sac_Swimmer"):
        given = Setting(agent=(agent := zoo(name)), effort=0.5)
        with given.studying(simulator := given.simulator(f"gym:{agent.env}")) as study:
            player = study.comparison.agent
            seen = simulator.play(player, range(3), player).experience.observations
            ours, earned, permuted = [], [], []
            for k in study.everything:
                best = study.best(tuple(j for j in study.everything if j != k), 1, Depth.ONE_FIT)
                ours.append(study.measure(best.player).loss)
                earned.append(-simulator.play(best.player, range(10**6, 10**6 + 12)).returns.mean())
                shuffled = seen.copy()
                shuffled[:, k] = np.random.default_rng(0).permutation(seen[:, k])
                acted = [np.array([agent(x) for x in xs], float) for xs in (seen, shuffled)]
                permuted.append(np.abs(acted[0] - acted[1]).mean())
        rows.append([name, *(f"{spearmanr(r, earned)[0]:.2f}" for r in (ours, permuted))])
    return (
        "Each sensor is dropped in turn, and the best memoryless policy found plays 12 episodes on "
        "seeds of their own. The figures are rank correlations with the return that is then lost. "
        "Permutation importance is the mean change of the action when the sensor is shuffled.",
        table(["Agent", "`--leave-one-out`", "Permutation importance"], rows),
    )


def retraining():
    from stable_baselines3 import PPO

    rows = []
    for name, steps in (("ppo_CartPole", 50_000), ("dqn_Acrobot", 50_000)):
        agent, spent = zoo(name), []

        def trainer(env, steps=steps, spent=spent):
            model, seconds = timed(PPO("MlpPolicy", env, seed=0, device="cpu").learn, steps)
            spent.append(seconds)
            return model

        source, keep = f"gym:{agent.env}", TASKS[name][0]
        result, seconds = timed(cost, source, keep, agent=agent, frames=2, trainer=trainer)
        [found] = result.abstractions
        ours = [
            found.memoryless.way,
            f"{found.memoryless.return_:.0f}",
            f"{seconds - spent[0]:.0f}",
        ]
        rows.append([name, *ours, f"{found.retrained.return_:.0f}", f"{spent[0]:.0f}"])
    columns = "Agent", "Best way", "Its return", "CPU seconds, judging too", "PPO's return"
    return (
        "Two frames without velocities. PPO from Stable-Baselines3 trains for 50,000 steps with "
        "its default settings, through `--trainer`.",
        table([*columns, "CPU seconds to train"], rows),
    )


PARTS = {
    "Returns": returns,
    "Gate": gate,
    "Rollouts": rollouts,
    "Search": search,
    "Ranking": ranking,
    "Retraining": retraining,
}


def main():
    asked, sys.argv[1:] = sys.argv[1:], []
    for heading, part in PARTS.items():
        if heading.lower() in asked or not asked:
            write_sections("agents", "Trained agents", {heading: part()})


if __name__ == "__main__":
    main()
