"""A problem together with the recent history, on which every state model is a table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from absel_verify.core.errors import InputError
from absel_verify.learners.average_reward import recurrent_states
from absel_verify.learners.problem import Array, Problem
from absel_verify.learners.state_models import History, RecentHistory, StateModel

_MAX_OUTCOMES = 2_000_000
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class HistoryProduct:
    """Each state of `problem` is a state of the `ground` problem with a history."""

    problem: Problem
    ground: Problem
    ground_state: Array
    histories: Sequence[History]
    past: Mapping[int, History]  # what is taken to have come before a first observation
    names: Sequence[str]  # by model
    states: Sequence[Sequence[Hashable]]  # by model: those that can be reached
    labels: Sequence[Array]  # by model and state

    @property
    def sizes(self) -> list[int]:
        return [len(states) for states in self.states]

    @cached_property
    def effective_size(self) -> int:
        """S_Φ: how many sets of histories it takes to build every state of every model.

        Either the cells that all models cut together, or the states with repeats counted once.
        """
        cells, first = np.unique(np.array(self.labels), axis=1, return_index=True)
        distinct = {
            np.flatnonzero(row == state).tobytes()
            for row in cells
            for state in range(row.max() + 1)
        }
        return min(len(first), len(distinct))

    @cached_property
    def induced(self) -> list[Problem | None]:
        """For each model the MDP that it induces, or None unless it is a bisimulation.

        In one, states that look alike have the same mean rewards and the same distribution of the
        next label. That is what the poster calls a Markov model.
        """
        return [self._induced(*pair) for pair in zip(self.names, self.labels, strict=True)]

    def _induced(self, name: str, labels: Array) -> Problem | None:
        problem, actions = self.problem, self.problem.n_actions
        example = np.unique(labels, return_index=True)[1]
        moves = sparse.csr_array((problem.chance, (problem.pair, labels[problem.target])))
        alike = (example[labels][:, None] * actions + np.arange(actions)).ravel()
        rewards = problem.mean_rewards.ravel()
        if max(abs(moves - moves[alike]).max(), abs(rewards - rewards[alike]).max()) > _ROUNDING:
            return None
        state, action = np.divmod(problem.pair, actions)
        kept = np.flatnonzero(np.isin(state, example))
        pair = labels[state[kept]] * actions + action[kept]
        kept = kept[np.argsort(pair, kind="stable")]
        return Problem(
            name,
            actions,
            np.bincount(labels, problem.start),
            np.arange(len(example)),
            np.sort(pair),
            problem.reward[kept],
            labels[problem.target[kept]],
            problem.chance[kept],
            problem.reward_range,
            [self.ground.state_name(state) for state in self.ground_state[example]],
        )


def lift(
    ground: Problem, models: Sequence[StateModel], past: Mapping[int, History] | None = None
) -> HistoryProduct:
    """List what `models`, which all have a window, can see on `ground`.

    Without a `past`, one is chosen that can come again. A window that occurs only at the start
    would be a state that is never explored, whose promise then stays at 1 for ever.
    """
    memory = RecentHistory(models)
    problem, nodes = _walk(ground, memory, past or {})
    if past is None:
        starts = set(np.flatnonzero(ground.start))
        again = (nodes[node] for node in recurrent_states(problem)[::-1])
        past = {history[-1]: history for state, history in again if state in starts}
        if memory.window != 1:
            problem, nodes = _walk(ground, memory, past)
    histories = [history for _, history in nodes]
    states, labels = [], []
    for model in models:
        shown = [model.state_after(history) for history in histories]
        numbers = {state: number for number, state in enumerate(dict.fromkeys(shown))}
        states.append(list(numbers))
        labels.append(np.array([numbers[state] for state in shown], np.int64))
    ground_state = np.array([state for state, _ in nodes])
    names = [model.name for model in models]
    return HistoryProduct(problem, ground, ground_state, histories, past, names, states, labels)


def _walk(
    ground: Problem, memory: RecentHistory, past: Mapping[int, History]
) -> tuple[Problem, list[tuple[int, History]]]:
    """Outcomes keep their order, so the same draws give the same run as on `ground`."""
    seen, actions = ground.observation.tolist(), ground.n_actions
    pairs, rewards, targets = ground.pair.tolist(), ground.reward.tolist(), ground.target.tolist()
    first = ground.first_outcome.tolist()
    starts = np.flatnonzero(ground.start).tolist()
    nodes = [(state, past.get(seen[state], (seen[state],))) for state in starts]
    numbers = {node: number for number, node in enumerate(nodes)}
    rows: list[tuple[int, int, int]] = []
    for number, (state, history) in enumerate(nodes):
        for outcome in range(first[state * actions], first[(state + 1) * actions]):
            action, target = pairs[outcome] % actions, targets[outcome]
            node = target, memory.extended(history, action, rewards[outcome], seen[target])
            if numbers.setdefault(node, len(nodes)) == len(nodes):
                nodes.append(node)
            rows.append((number * actions + action, outcome, numbers[node]))
        if len(rows) > _MAX_OUTCOMES:
            raise InputError(
                f"{ground.name} with its last {memory.window} observations has over "
                f"{_MAX_OUTCOMES:,} outcomes",
                "Use a shorter window.",
            )
    pair, origin, following = np.ascontiguousarray(np.array(rows, np.int64).T)
    problem = replace(
        ground,
        start=np.pad(ground.start[starts], (0, len(nodes) - len(starts))),
        observation=ground.observation[[state for state, _ in nodes]],
        pair=pair,
        reward=ground.reward[origin],
        target=following,
        chance=ground.chance[origin],
        state_names=(),
    )
    return problem, nodes
