"""Section 8.3: switching among learners that plan, or that approximate their values."""

from __future__ import annotations

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from absel_verify.core.files import shipped_folder
from absel_verify.formats.sources import load
from absel_verify.learners.switching import Scheme, Training
from absel_verify.model.factored_mdp import Model, Selection, State
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.experiments.definition import ComparedMethod, Experiment, Plot, SetUp, beats
from absel_verify.simulation.sampler import Sampler

_SIZE, _ACTIONS, _DISCOUNT, _STEP, _BACKUPS = 5, 4, 0.95, 0.3, 3
_SMALL_CHANGE = 1e-2


class ViewValues:
    """Q-learning on what one candidate shows. A next view of None is the end."""

    def __init__(self) -> None:
        self.rows: defaultdict[State | None, list[float]] = defaultdict(lambda: [0.0] * _ACTIONS)

    def values(self, view: State) -> list[float]:
        return self.rows[view]

    def learn(self, view: State, action: int, reward: float, following: State | None) -> None:
        row = self.rows[view]
        row[action] += _STEP * (reward + _DISCOUNT * max(self.rows[following]) - row[action])


class Sweeping(ViewValues):
    """Prioritised sweeping (Moore and Atkeson, 1993), on counts of what followed each pair."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: defaultdict[tuple[State, int], Counter[tuple[float, State | None]]]
        self._seen = defaultdict(Counter)
        self._before: defaultdict[State | None, dict[tuple[State, int], None]] = defaultdict(dict)
        self._queue: list[tuple[float, State]] = []

    def learn(self, view: State, action: int, reward: float, following: State | None) -> None:
        self._seen[view, action][reward, following] += 1
        self._before[following][view, action] = None
        self._back_up(view, action)
        for _ in range(_BACKUPS):
            for pair in self._before[heapq.heappop(self._queue)[1]] if self._queue else ():
                self._back_up(*pair)

    def _back_up(self, view: State, action: int) -> None:
        seen, row = self._seen[view, action], self.rows[view]
        earlier = max(row)
        total = sum(n * (paid + _DISCOUNT * max(self.rows[to])) for (paid, to), n in seen.items())
        row[action] = total / seen.total()
        if (change := abs(max(row) - earlier)) > _SMALL_CHANGE:
            heapq.heappush(self._queue, (-change, view))


class Linear(ViewValues):
    """Semi-gradient Q-learning. A value is linear in the row and the column, with weights for each
    action and each value of the ditches that are shown."""

    def __init__(self) -> None:
        self._weights: defaultdict[State, np.ndarray] = defaultdict(lambda: np.zeros((_ACTIONS, 3)))

    def values(self, view: State) -> list[float]:
        return list((self._weights[view[2:]] @ _features(*view[:2])).tolist())

    def learn(self, view: State, action: int, reward: float, following: State | None) -> None:
        target = reward + (_DISCOUNT * max(self.values(following)) if following else 0)
        weights, features = self._weights[view[2:]][action], _features(*view[:2])
        weights += _STEP * (target - weights @ features) * features / (features @ features)


@cache
def _features(row: int, col: int) -> np.ndarray:
    """Distances to the goal, so that all that is near it can be worth little."""
    return np.array([0.3, 1 - row / (_SIZE - 1), 1 - col / (_SIZE - 1)])


class SwitchingAmong:
    """The Q-learning scheme of Table 6, over any learner of values. It picks once an episode."""

    def __init__(
        self,
        kind: Callable[[], ViewValues],
        model: Model,
        scheme: Scheme,
        selection: Selection,
        seed: int,
    ) -> None:
        self._sampler, self._scheme, self._rng = Sampler(model), scheme, random.Random(seed)
        self._candidates = selection.candidates
        self._learners = [kind() for _ in self._candidates]
        self._switch_values = [0.0] * len(self._learners)

    def train(self, episodes: int, max_steps: int, window: int) -> Training:
        lengths, returns = zip(*(self._episode(k, max_steps) for k in range(episodes)), strict=True)
        means = np.reshape(returns, (-1, window)).mean(1)
        return Training(means, sum(lengths), lengths.count(max_steps), compiled=False)

    def _episode(self, number: int, max_steps: int) -> tuple[int, float]:
        rng, scheme, learners = self._rng, self._scheme, self._learners
        state = self._sampler.start(rng.random)
        chosen, earned = self._greedy(self._switch_values), 0.0
        for k, learner in enumerate(learners):
            best = max(learner.values(self._view(k, state)))
            self._switch_values[k] += _STEP * (best - self._switch_values[k])
        for step in range(1, max_steps + 1):
            explores = number < scheme.warm_up or rng.random() < scheme.epsilon
            values = learners[chosen].values(self._view(chosen, state))
            action = rng.randrange(_ACTIONS) if explores else self._greedy(values)
            reached, reward, ended = self._sampler.step(state, action, rng.random)
            for k in range(len(learners)) if explores else (chosen,):
                following = None if ended else self._view(k, reached)
                learners[k].learn(self._view(k, state), action, float(reward), following)
            state, earned = reached, earned + float(reward)
            if ended:
                return step, earned
        return max_steps, earned

    def _view(self, candidate: int, state: State) -> State:
        return self._candidates[candidate].view(self._sampler.environment(state))

    def _greedy(self, values: Sequence[float]) -> int:
        best = max(values)
        return self._rng.choice([k for k, value in enumerate(values) if value == best])


@cache
def _small_rover(switches: bool) -> SetUp:
    model = load(shipped_folder("models") / "mars-rover.yaml", constants={"size": _SIZE})
    return model, selection_of(
        model, "with-ditch" if switches else [["row", "col", "ditch"]], switch=[]
    )


def _method(name: str, kind: Callable[[], ViewValues], *, switches: bool) -> ComparedMethod:
    scheme = Scheme("q-learning", warm_up=10 * switches)
    learner = partial(SwitchingAmong, kind)
    return ComparedMethod(
        name, lambda seed: _small_rover(switches), scheme, f"z = {scheme.warm_up}", None, learner
    )


_METHODS = (
    _method("switch, Q-learning", ViewValues, switches=True),
    _method("switch, sweeping", Sweeping, switches=True),
    _method("switch, linear", Linear, switches=True),
    _method("all components, sweeping", Sweeping, switches=False),
    _method("all components, linear", Linear, switches=False),
)
EXTENSIONS = Experiment(
    "extensions",
    "Switching with prioritised sweeping, and with linear function approximation",
    paper_runs=0,
    batch=1,
    plots=(Plot("Section 8.3", "planning and approximation", "episode", 100, 5, _METHODS, 100),),
    assumptions=(
        "The paper only proposes these. They run in Python, on a rover of 5 × 5 squares with five "
        "ditches, and episodes are cut at 100 steps.",
        "The discount in the updates is 0.95, step sizes are 0.3, and ε is 0.1. Sweeping takes "
        "three states off its queue a step. None of these was tuned.",
        "A candidate that was not picked learns from exploratory steps only (Theorem 3).",
    ),
    claims=lambda found, runs: [
        beats(
            "switching-helps-sweeping",
            found,
            runs,
            ("switch, sweeping", "all components, sweeping"),
        ),
        beats("sweeping-helps-switching", found, runs, ("switch, sweeping", "switch, Q-learning")),
        beats("switching-helps-linear", found, runs, ("switch, linear", "all components, linear")),
        beats("linear-helps-switching", found, runs, ("switch, linear", "switch, Q-learning")),
    ],
)
