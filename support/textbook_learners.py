"""Q-learning, SARSA, a model-based learner and a selector, each with bugs to switch on."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from absel_verify.learners import of_observation
from absel_verify.learners.checks.harness.subjects import Subject, of_factory
from absel_verify.learners.interface import interface_of
from support.planted_bugs import NeverEliminates


def in_this_process(factory):
    """A user's learner without the guard, which costs a new process."""
    return Subject("it", functools.partial(of_factory, factory), interface_of(factory))


class QLearning:
    """From zero. `epsilon` and `step` are constant if given, and otherwise fade."""

    def __init__(self, n_states, n_actions, rng, bug=None, epsilon=None, step=None, discount=0.95):
        self.values = [[0.0] * n_actions for _ in range(n_states)]
        self.visits = [[0] * n_actions for _ in range(n_states)]
        self.bug, self.epsilon, self.step, self.discount = bug, epsilon, step, discount
        self.random, self.delayed = rng.random, 0.0

    def act(self, state):
        row = self.values[state]
        if self.random() < (self.epsilon or 10 / (1 + sum(self.visits[state])) ** 0.5):
            return int(self.random() * len(row))
        best = max(row)
        if row.count(best) == 1:
            return row.index(best)
        tied = [action for action, value in enumerate(row) if value == best]
        return tied[int(self.random() * len(tied))]

    def ahead(self, action, next_state):
        row = self.values[next_state]
        if self.bug == "mean":
            return sum(row) / len(row)
        if self.bug == "stale action":
            return row[action]
        return min(row) if self.bug == "minimum" else max(row)

    def target(self, reward, ahead, terminated, truncated):
        if self.bug == "late reward":
            reward, self.delayed = self.delayed, reward
        ends = terminated and self.bug != "through the end"
        if ends or (truncated and self.bug == "time limit"):
            return reward
        power = {"no discount": 0, "doubled discount": 2}.get(self.bug, 1)
        return reward + self.discount**power * ahead

    def move(self, row, state, action, target):
        self.visits[state][action] += 1
        if self.bug != "only good surprises" or target > row[action]:
            step = self.step or 11 / (10 + self.visits[state][action])
            row[action] += step * (target - row[action])

    def observe(self, state, action, reward, next_state, terminated, truncated):
        target = self.target(reward, self.ahead(action, next_state), terminated, truncated)
        self.move(self.values[state], state, action, target)


class Sarsa(QLearning):
    planned = None

    def act(self, state):
        return super().act(state) if self.planned is None else self.planned

    def ahead(self, action, next_state):
        self.planned = super().act(next_state)
        return self.values[next_state][action if self.bug == "stale action" else self.planned]

    def observe(self, state, action, reward, next_state, terminated, truncated):
        super().observe(state, action, reward, next_state, terminated, truncated)
        if terminated or truncated:
            self.planned = None


class Traces(QLearning):
    """Watkins's Q(λ), with replacing traces."""

    traces = None

    def observe(self, state, action, reward, next_state, terminated, truncated):
        row = self.values[state]
        traces = self.traces if self.traces and row[action] == max(row) else {}
        traces[state, action] = 1.0
        error = (
            self.target(reward, self.ahead(action, next_state), terminated, truncated) - row[action]
        )
        for (earlier, taken), trace in traces.items():
            self.values[earlier][taken] += self.step * trace * error
        self.traces = {
            pair: 0.6 * self.discount * trace for pair, trace in traces.items() if trace > 0.1
        }
        clears = {"keeps its traces": False, "keeps them at a limit": terminated}
        if clears.get(self.bug, terminated or truncated):
            self.traces = None


class DoubleQ(QLearning):
    def __init__(self, n_states, n_actions, rng, **options):
        super().__init__(n_states, n_actions, rng, **options)
        self.tables = [[[0.0] * n_actions for _ in range(n_states)] for _ in range(2)]

    def observe(self, state, action, reward, next_state, terminated, truncated):
        own, other = self.tables if self.random() < 0.5 else self.tables[::-1]
        best = own[next_state].index(max(own[next_state]))
        ahead = (own if self.bug == "one table" else other)[next_state][best]
        self.move(own[state], state, action, self.target(reward, ahead, terminated, truncated))
        self.values[state][action] = own[state][action] + other[state][action]


class ModelBased(QLearning):
    """Value iteration on counts, whenever its data has grown by a tenth."""

    def __init__(self, n_states, n_actions, rng, **options):
        super().__init__(n_states, n_actions, rng, **options)
        self.rewards = np.zeros((n_states, n_actions))
        self.moves = np.zeros((n_states, n_actions, n_states))
        self.time, self.due = 0, 20

    def observe(self, state, action, reward, next_state, terminated, truncated):
        self.visits[state][action] += 1
        reward = self.target(reward, 0, terminated, truncated)
        if self.bug == "highest reward":
            best = self.rewards[state, action] / max(1, self.visits[state][action] - 1)
            self.rewards[state, action] = max(best, reward) * self.visits[state][action]
        else:
            self.rewards[state, action] += reward
        ends = terminated and self.bug != "through the end"
        if not ends and not (truncated and self.bug == "time limit"):
            self.moves[state, action, next_state] += 1
        self.time += 1
        if self.time >= self.due:
            self.due, self.values = 1.1 * self.time, self.planned().tolist()

    def planned(self):
        visits, values = np.maximum(1, self.visits), np.array(self.values)
        discount = self.discount ** {"no discount": 0, "doubled discount": 2}.get(self.bug, 1)
        rewards, moves = self.rewards / visits, discount * self.moves / visits[..., None]
        backup = {"mean": np.mean, "minimum": np.min}.get(self.bug, np.max)
        for _ in range(15):
            values = rewards + moves @ backup(values, axis=1)
        return values


class Planted(NamedTuple):
    factory: Callable
    check: str


AIMED_AT = {
    "through the end": "stops-at-the-end",
    "time limit": "looks-past-a-time-limit",
    "mean": "backs-up-the-best",
    "minimum": "backs-up-the-best",
    "stale action": "backs-up-the-next-action",
    "no discount": "discounts-at-all",
    "doubled discount": "discounts-once",
    "late reward": "credits-the-right-step",
    "only good surprises": "averages-its-luck",
    "highest reward": "averages-its-luck",
    "keeps its traces": "clears-its-traces",
    "keeps them at a limit": "clears-its-traces-at-a-limit",
    "one table": "no-maximisation-bias",
}
CAUSE_OF = {
    "through the end": "through-the-end",
    "time limit": "limit-as-end",
    "mean": "mean-backup",
    "minimum": "mean-backup",
    "stale action": "stale-action",
    "no discount": "no-discount",
    "doubled discount": "doubled-discount",
    "late reward": "late-reward",
    "only good surprises": "keeps-its-luck",
    "highest reward": "keeps-its-luck",
    "keeps its traces": "traces",
    "keeps them at a limit": "traces-at-a-limit",
    "one table": "maximisation-bias",
}
_IN_ALL = ("through the end", "time limit", "no discount", "doubled discount", "late reward")
_CONSTANT = {"epsilon": 0.1, "step": 0.1}
BUGS = {
    f"{name}: {bug}": Planted(functools.partial(kind, bug=bug, **options), AIMED_AT[bug])
    for name, kind, options, bugs in (
        ("Q-learning", QLearning, {}, (*_IN_ALL, "mean", "minimum", "stale action")),
        ("Q-learning", QLearning, _CONSTANT, ("only good surprises",)),
        ("SARSA", Sarsa, _CONSTANT, (*_IN_ALL, "stale action")),
        ("model-based", ModelBased, {}, (*_IN_ALL, "mean", "minimum", "highest reward")),
        ("Q(λ)", Traces, _CONSTANT, ("keeps its traces", "keeps them at a limit")),
        ("double Q-learning", DoubleQ, _CONSTANT, ("one table",)),
    )
    for bug in bugs
}
FADING = {"Q-learning": QLearning, "SARSA": Sarsa, "model-based": ModelBased}
CONSTANT = {
    f"{name}, constant": functools.partial(kind, **_CONSTANT)
    for name, kind in (FADING | {"double Q-learning": DoubleQ, "Q(λ)": Traces}).items()
}
constant_q = CONSTANT["Q-learning, constant"]


class Selector:
    """A Q-learner on each candidate. Each block of steps goes to the one that has earned most."""

    def __init__(self, n_states, n_actions, rng, candidates, bug=None):
        self.labels = (
            [list(range(n_states))] if bug == "full state" else [c.tolist() for c in candidates]
        )
        self.learners = [
            QLearning(max(row) + 1, n_actions, rng, discount=0.5) for row in self.labels
        ]
        self.earned = [1.0] * len(self.labels)
        self.bug, self.rng, self.time, self.chosen = bug, rng, 0, 0

    def pick(self):
        sizes, count = [len(one.values) for one in self.learners], len(self.labels)
        if self.bug == "at random":
            return self.rng.integers(count)
        if self.bug == "own estimates":
            return np.argmax([np.max(one.values, axis=1).mean() for one in self.learners])
        fixed = {"first": 0, "smallest": np.argmin(sizes), "largest": np.argmax(sizes)}
        if self.bug in fixed:
            return fixed[self.bug]
        if self.bug == "commits early" and self.time >= 20 * count:
            return np.argmax(self.earned) if self.time == 20 * count else self.chosen
        explores = self.rng.random() < 10 / self.time**0.5
        return self.rng.integers(count) if explores else np.argmax(self.earned)

    def act(self, state):
        return self.learners[self.chosen].act(self.labels[self.chosen][state])

    def observe(self, state, action, reward, next_state):
        for labels, learner in zip(self.labels, self.learners, strict=True):
            if learner is self.learners[self.chosen] or self.bug == "own estimates":
                learner.observe(labels[state], action, reward, labels[next_state], False, False)
        self.earned[self.chosen] += 0.01 * (reward - self.earned[self.chosen])
        self.time += 1
        if self.time % 20 == 0:
            self.chosen = self.pick()


def never_eliminates(n_states, n_actions, rng, candidates):
    return NeverEliminates(
        [of_observation(row.tolist()) for row in candidates], n_actions=n_actions
    )


SELECTOR_BUGS = {
    "UCB-MS: never eliminates": Planted(never_eliminates, "drops-a-boastful-candidate")
}
SELECTOR_BUGS |= {
    f"selector: {bug}": Planted(functools.partial(Selector, bug=bug), check)
    for bug, check in {
        "own estimates": "drops-a-boastful-candidate",
        "first": "drops-a-boastful-candidate",
        "at random": "drops-a-modest-candidate",
        "smallest": "drops-a-modest-candidate",
        "commits early": "drops-a-modest-candidate",
        "largest": "beats-the-full-state",
        "full state": "beats-the-full-state",
    }.items()
}


def train(env, steps, seed, bug=None):
    """A loop in the style of CleanRL's, for states that are numbers or one-hot vectors."""
    is_one_hot = bool(env.observation_space.shape)
    size = env.observation_space.shape[0] if is_one_hot else env.observation_space.n
    learner = QLearning(size, env.action_space.n, np.random.default_rng(seed), bug)
    number = np.argmax if is_one_hot else int
    state = number(env.reset(seed=seed)[0])
    for _ in range(steps):
        action = learner.act(state)
        reached, reward, terminated, truncated, _ = env.step(action)
        learner.observe(state, action, reward, number(reached), terminated, truncated)
        state = number(env.reset()[0] if terminated or truncated else reached)


train_with_done = functools.partial(train, bug="time limit")
