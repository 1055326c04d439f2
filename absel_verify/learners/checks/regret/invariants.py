"""Checks on each episode of an optimistic learner, from the world's record and not its own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from absel_verify.core.results import Check
from absel_verify.learners.checks.harness.groups import Tolerance
from absel_verify.learners.checks.regret import reference
from absel_verify.learners.checks.regret.bounds import martingale_bound, most_episodes
from absel_verify.learners.checks.regret.premises import Truth
from absel_verify.learners.problem import Array
from absel_verify.learners.world import World

_MAX_REFERENCE_CELLS = 2_000
_SLACK = 1e-6
# A learner that replans this many times too often could take days to finish.
RUNAWAY = 10

# By invariant: how often it was tried in a run, and its first fault.
Tried = dict[str, tuple[int, str | None]]

# Where the confidence sets fail with probability δ, so may all that is checked.
RUNS = 6


class Invariant(NamedTuple):
    claim: str
    needs: str
    certain: bool  # or else it holds only with probability 1 − δ


_A_BISIMULATION = "a bisimulation with a finite diameter"
RULES = {
    "confidence-set": Invariant(
        "the true model lay in the confidence set", "both radii, and a bisimulation", False
    ),
    "optimism": Invariant("the optimistic gain was at least the true gain", _A_BISIMULATION, False),
    "promise-reference": Invariant(
        "the optimistic gain matched a linear program",
        f"`delta`, and states² × actions of at most {_MAX_REFERENCE_CELLS:,}",
        True,
    ),
    "episode-length": Invariant(
        "no pair was played more than in all earlier episodes", "a run", True
    ),
    "episode-count": Invariant("their number stayed within S A log2(8T / S A)", "a run", True),
    "shortfall": Invariant(
        "the shortfall was at most Γ + 1, and at least Γ where a model was dropped",
        "several models, `delta` and `diameter`",
        True,
    ),
    "markov-kept": Invariant(
        "no bisimulation was dropped", f"several models, {_A_BISIMULATION}", False
    ),
}
OF_ONE_MODEL = tuple(RULES)[:5]


class RunawayError(Exception):
    """The learner replans so often that the run is given up."""


def field_of(record: object, name: str) -> Any:
    """A user's record may be a dict or an object, and may lack the field or hold anything in it."""
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


class _View:
    """A world's tally as one model sees it."""

    def __init__(self, world: World, labels: Array, size: int) -> None:
        self.problem = problem = world.problem
        self.shape = size, problem.n_actions
        state, action = np.divmod(problem.pair, problem.n_actions)
        self._pair = labels[state] * problem.n_actions + action
        self._move = self._pair * size + labels[problem.target]
        moves, self._distinct = np.unique(self._move, return_inverse=True)
        self._pair_of_distinct = moves // size

    def by_pair(self, amounts: Array) -> Array:
        return np.bincount(self._pair, amounts, math.prod(self.shape)).reshape(self.shape)

    def moves(self, tally: Array) -> Array:
        shape = (*self.shape, self.shape[0])
        return np.bincount(self._move, tally, math.prod(shape)).reshape(shape)

    def errors(self, tally: Array) -> tuple[Array, Array]:
        """How far a bisimulation's estimates are from the truth: rewards, and moves in L1."""
        problem, visits = self.problem, np.maximum(1, self.by_pair(tally))
        luck = tally - np.bincount(problem.pair, tally)[problem.pair] * problem.chance
        by_move = abs(np.bincount(self._distinct, luck))
        distance = np.bincount(self._pair_of_distinct, by_move, visits.size).reshape(self.shape)
        return abs(self.by_pair(luck * problem.reward)) / visits, distance / visits


class EpisodeMonitor:
    """Call it between planning and stepping, and `finish` at the end of the run."""

    def __init__(
        self,
        world: World,
        learner: object,
        truth: Truth,
        labels: Sequence[Array],
        sizes: Sequence[int],
    ) -> None:
        self.world, self.learner, self.truth = world, learner, truth
        self._views = [_View(world, *model) for model in zip(labels, sizes, strict=True)]
        # A model may list states that never occur, and these cannot end an episode.
        self._size = truth.lifted.effective_size
        self._cases: Counter[str] = Counter()
        self._faults: dict[str, str] = {}
        self._open: tuple[object, int, Array] | None = None
        self._errors: Array | tuple[Array, Array] = np.zeros(2)  # of the open episode
        self._count = self._broken = self._next_reference = 0
        self._summed = np.zeros(2)
        self._safe = {m for m, d in enumerate(truth.diameters) if d is not None and d < math.inf}

    def __call__(self) -> None:
        if len(episodes := field_of(self.learner, "episodes")) == self._count:
            return
        self._close()
        episode, count, time, gain = episodes[-1], len(episodes), self.world.time, self.truth.gain
        self._count = count
        self._open = episode, time, self.world.tally.copy()
        model, promise = field_of(episode, "model") or 0, float(field_of(episode, "promise"))
        precision, view = 1 / math.sqrt(time + 1) + _SLACK, self._views[model]
        if (delta := field_of(episode, "delta")) and field_of(episode, "sets") == "kl":
            values = np.asarray(field_of(episode, "values"), float)
            self._errors = reference.kl_errors(self._sets(episode, view), values)
        elif delta:
            self._errors = reference.paper_errors(view.by_pair(self.world.tally), time, delta)
        if self._safe:
            fault = f"the optimistic gain {promise:.4g} is below the true gain {gain:.4g}"
            self._note("optimism", promise >= gain - precision, fault)
        if self.truth.diameters[model] is not None:
            self._check_confidence(episode, view)
        if time >= self._next_reference:
            self._check_promise(episode, view, promise, precision)
        # Each broken promise ends one episode, and the model's return may end another.
        most = most_episodes(time + 1, self._size, self.world.problem.n_actions) + 2 * self._broken
        self._note("episode-count", count <= most, f"{count:,} episodes, over {most:,.0f}")
        if count > RUNAWAY * most:
            raise RunawayError

    def episode_bound(self, delta: float) -> float:
        """A bound on T ρ* less the rewards so far, from the visits that happened."""
        shortfall, squared_ranges = self._summed + self._episode_terms()
        return float(shortfall + martingale_bound(squared_ranges, delta))

    def _episode_terms(self) -> Array:
        """What the open episode may fall short of ρ* but for luck, and the size of that luck."""
        if self._open is None:
            return np.zeros(2)
        episode, start, before = self._open
        model, steps = field_of(episode, "model") or 0, self.world.time - start
        span, diameter, delta = (field_of(episode, key) for key in ("span", "diameter", "delta"))
        view, own_diameter = self._views[model], self.truth.diameters[model]
        visits = view.by_pair(self.world.tally - before)
        imprecision = steps / math.sqrt(start + 1)
        if not self._safe or delta is None:
            return np.array([steps, 0.0])
        if own_diameter is not None and span is not None:
            span = min(span, own_diameter)
            error = self._error(visits, span)
            return np.array([error + imprecision + span, steps * (1 + span) ** 2])
        if diameter is None or not steps:
            return np.array([steps, 0.0])
        limit = reference.threshold(self._error(visits, diameter), steps, start, diameter, delta)
        return np.array([limit + 1 + imprecision, 0])

    def _error(self, visits: Array, span: float) -> float:
        """How far these visits can fall short of the plan because estimates are off."""
        return float((visits * (self._errors[0] + span * self._errors[1])).sum())

    def _sets(self, episode: object, view: _View) -> reference.Sets:
        tally, delta = self.world.tally, field_of(episode, "delta")
        counts = view.by_pair(tally * view.problem.reward), view.moves(tally)
        if field_of(episode, "sets") == "kl":
            return reference.kl_sets(*counts, delta)
        return reference.paper_sets(*counts, self.world.time + 1, delta)

    def finish(self) -> Tried:
        self._close()
        return {name: (cases, self._faults.get(name)) for name, cases in self._cases.items()}

    def _note(self, rule: str, holds: object, fault: str) -> None:
        self._cases[rule] += 1
        if not holds:
            where = f"on {self.world.problem.name} at step {self.world.time:,}"
            self._faults.setdefault(rule, f"{where}, {fault}")

    def _check_confidence(self, episode: object, view: _View) -> None:
        radii = [field_of(episode, name) for name in ("reward_radius", "transition_radius")]
        if radii[0] is None or radii[1] is None:
            return
        tally, fault = self.world.tally, ""
        visited = view.by_pair(tally) > 0
        for what, radius, error in zip(
            ("reward", "transition"), radii, view.errors(tally), strict=True
        ):
            radius = np.broadcast_to(np.asarray(radius, float), view.shape)
            for state, action in np.argwhere(visited & ~(error <= radius + _SLACK))[:1]:
                fault = fault or (
                    f"the {what} estimate of state {state}, action {action} is off by "
                    f"{error[state, action]:.3g}, and its radius is {radius[state, action]:.3g}"
                )
        self._note("confidence-set", not fault, fault)

    def _check_promise(
        self, episode: object, view: _View, promise: float, precision: float
    ) -> None:
        if (
            field_of(episode, "delta") is None
            or math.prod(view.shape) * view.shape[0] > _MAX_REFERENCE_CELLS
        ):
            return
        self._next_reference = 2 * self.world.time + 1
        if (gain := reference.optimistic_gain(self._sets(episode, view))) is not None:
            fault = f"the optimistic gain is {promise:.5g}, and the confidence set gives {gain:.5g}"
            self._note("promise-reference", abs(promise - gain) <= precision, fault)

    def _close(self) -> None:
        if self._open is None:
            return
        self._summed += self._episode_terms()
        (episode, start, before), self._open = self._open, None
        model, tally = field_of(episode, "model") or 0, self.world.tally - before
        earlier, visits = self._views[model].by_pair(before), self._views[model].by_pair(tally)
        worst = np.unravel_index((visits - np.maximum(1, earlier)).argmax(), visits.shape)
        self._note(
            "episode-length",
            visits[worst] <= max(1, earlier[worst]),
            f"state {worst[0]}, action {worst[1]} was played {visits[worst]:,.0f} times in one "
            f"episode, and {earlier[worst]:,.0f} times before it",
        )
        if len(self._views) == 1:
            return
        name = self.truth.lifted.names[model]
        diameter, delta = field_of(episode, "diameter"), field_of(episode, "delta")
        broken = bool(field_of(episode, "broken") or field_of(episode, "eliminated"))
        self._broken += broken
        span = field_of(episode, "span")
        is_covered = span is not None and diameter is not None and span <= diameter
        if model in self._safe and (is_covered or self.truth.is_safe(model, diameter)):
            self._note("markov-kept", not broken, f"the bisimulation '{name}' was dropped")
        elif broken:
            # Held to too small a diameter it may go, and then nothing vouches for the promises.
            self._safe.discard(model)
        if diameter is not None and delta is not None and tally.any():
            error, steps = self._error(visits, diameter), self.world.time - start
            limit = reference.threshold(error, steps, start, diameter, delta)
            short = float(tally @ (field_of(episode, "promise") - self.world.problem.reward))
            slack = _SLACK * (1 + limit)
            self._note(
                "shortfall",
                short <= limit + 1 + slack and not (broken and short < limit - slack),
                f"'{name}' fell short by {short:,.1f} and was {'dropped' if broken else 'kept'}, "
                f"where Γ is {limit:,.1f}",
            )


def has_fault(tried: Tried) -> bool:
    return any(fault for _, fault in tried.values())


def episode_check(
    learner: str, rule: str, runs: Sequence[Sequence[Tried]], tolerance: Tolerance
) -> Check:
    """One rule over `runs`: by problem and seed, what `EpisodeMonitor.finish` gave."""
    name, (claim, needs, certain) = f"{learner}/{rule}", RULES[rule]
    found = [[run[rule] for run in seeds if rule in run] for seeds in runs]
    cases = sum(count for seeds in found for count, _ in seeds)
    if not cases:
        return Check(name, "skipped", 0, f"it needs {needs}")
    faults = max(([fault for _, fault in seeds if fault] for seeds in found), key=len)
    if len(faults) >= (1 if certain else tolerance.misses):
        detail = f"{faults[0]} ({len(faults)} of {max(map(len, runs))} runs)"
        return Check(name, "failed", cases, detail)
    detail = f"in {cases:,} episodes {claim}"
    if faults:
        detail += f", but for what δ allows: {faults[0]}"
    return Check(name, "passed", cases, detail)
