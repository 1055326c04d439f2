"""One seed: train the selector, try each candidate's policy on fresh episodes, and pick one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from absel_verify.analysis.values.gate import MaxLoss
from absel_verify.core.parallel import seeds_from
from absel_verify.core.progress import announce
from absel_verify.core.results import Record
from absel_verify.live.agent.intervals import lower_bound, upper_bound
from absel_verify.live.selection.learning import grown
from absel_verify.live.selection.methods import method_named
from absel_verify.live.selection.players import CompiledPlayer, Player, player_for
from absel_verify.live.selection.results import CONFIDENCE
from absel_verify.live.selection.task import Task
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.simulation.kernel import Array

# Shares of the steps. At the last few, each candidate keeps the best policy that it has had.
CHECKPOINTS = (*np.geomspace(0.01, 0.55, 11).tolist(), 0.7, 0.8, 0.9, 1.0)
_KEEPING_FROM = 0.7
_MORE_IF_COMPILED = 5  # times the episodes of each trial, as they cost so little
_MODEST_LEAD = 0.5  # of the gain over random play
_SHARE_OF_RETURN, _SHARE_OF_SPREAD = 0.05, 0.02

Cell = int | float | str | tuple[int, int]  # the last is a fraction


class Table(Record, frozen=True, kw_only=True):
    """A candidate's states, and the actions' values in each."""

    states: list[list[Cell]]
    values: list[list[float]]


class Run(Record, frozen=True, kw_only=True):
    """The lists are by candidate, but for `curve`. `leads` are over the `pick`, on the same
    episodes. `earned` is the pick's return on yet others."""

    pick: int
    earned: float
    interval: tuple[float, float]
    episodes: int
    random_play: float
    tolerance: float
    curve: list[float]
    returns: list[float]
    leads: list[float]
    states: list[int]
    steps_needed: list[int]
    eliminated_at: list[int | None]
    tells_more: list[bool]
    unfinished: list[bool]
    compiled: bool
    tables: list[Table]


@dataclass(frozen=True)
class Plan:
    method: str
    steps: int
    tolerance: MaxLoss | None = None
    keeps_tables: bool = False

    @property
    def checkpoints(self) -> list[int]:
        return [math.ceil(share * self.steps) for share in CHECKPOINTS]


def run_once(task: Task, plan: Plan, seed: int) -> Run:
    exploring, luck, *trials = (word >> 33 for word in seeds_from(seed, 5))
    learning = method_named(plan.method)(task.candidates, task.rules, exploring)
    player, everyone = player_for(task, learning, luck), range(len(task.candidates))
    is_compiled = isinstance(player, CompiledPlayer)
    unit = task.rules.limit if task.criterion == CriterionKind.AVERAGE else 1

    def trial(candidate: int, values: Array, stage: int, least: int, share: float) -> Array:
        steps = int(share * plan.steps * (_MORE_IF_COMPILED if is_compiled else 1))
        return player.trial(candidate, values, trials[stage], least, steps) / unit

    curve, kept, earlier = [], np.zeros((0, task.rules.actions)), dict[int, list[Array]]()
    for share, until in zip(CHECKPOINTS, plan.checkpoints, strict=True):
        while learning.steps < until:
            announce(f"step {learning.steps:,} of {plan.steps:,}")
            player.train(min(until, max(learning.due, learning.steps + 1000)))
        learning.review()
        values, is_late = learning.action_values(), share >= _KEEPING_FROM
        tried = everyone if is_late else [learning.leader]
        played = {
            k: trial(k, values, 0, 6, (0.05 if is_late else 0.01) / len(tried)) for k in tried
        }
        curve.append(float(played[learning.leader].mean()))
        kept = grown(kept, len(values))
        for k in everyone if is_late else ():
            # Q-learning does not settle where a candidate is not Markov, so it may have got worse.
            if k not in earlier or not _is_ahead(earlier[k][-1], played[k], errors=1):
                rows = learning.owners[: len(values)] == k
                kept[rows], earlier[k] = values[rows], [*earlier.get(k, ()), played[k]]
    announce("trying the policies")
    returns = [trial(k, kept, 1, 30, 0.25 / len(everyone)) for k in everyone]
    random_play = float(trial(0, kept[:0], 1, 20, 0.02).mean())
    tolerance = _tolerance(plan.tolerance, max(returns, key=np.mean), random_play)
    witnesses = functools.cache(lambda k: learning.tell_more(k, kept))

    def is_beaten(k: int) -> bool:
        """A modest lead is luck if the candidate that has it sees nothing more that matters."""
        modest = _MODEST_LEAD * (returns[k].mean() - random_play)
        leads = enumerate(_lead(own, returns[k]) for own in returns)
        return any(lead > tolerance and (lead > modest or j in witnesses(k)) for j, lead in leads)

    by_size = np.argsort(learning.sizes, kind="stable").tolist()
    means = [float(own.mean()) for own in returns]
    best = means.index(max(means))
    pick = next(k for k in by_size if k == best or not is_beaten(k))
    tells_more = [k != pick and k in witnesses(pick) for k in everyone]
    trained = np.flatnonzero(learning.steps >= learning.steps_needed).tolist()

    def is_unfinished(k: int) -> bool:
        if means[pick] >= learning.ceiling / unit - tolerance:
            return False
        if k in trained:
            return _is_ahead(earlier[k][-1] - tolerance, earlier[k][0], errors=2)
        return all(k in witnesses(other) for other in trained)

    fresh = trial(pick, kept, 2, 100, 0.1)
    # An episode that was not seen may be as bad as the worst candidate is on average.
    ends, alpha = [*returns[pick].tolist(), *means], (1 - CONFIDENCE) / 2
    return Run(
        pick=pick,
        earned=float(fresh.mean()),
        interval=(lower_bound(fresh, min(ends), alpha), upper_bound(fresh, max(ends), alpha)),
        episodes=len(fresh),
        random_play=random_play,
        tolerance=tolerance,
        curve=curve,
        returns=means,
        leads=[_lead(own, returns[pick]) for own in returns],
        states=learning.sizes.tolist(),
        steps_needed=learning.steps_needed.tolist(),
        eliminated_at=learning.eliminated_at,
        tells_more=tells_more,
        unfinished=[tells_more[k] and is_unfinished(k) for k in everyone],
        compiled=is_compiled,
        tables=[_table(player, k, kept) for k in everyone] if plan.keeps_tables else [],
    )


def _paired(first: Array, second: Array) -> Array:
    """Both began at one seed, so their episodes met the same luck for as long as both went on."""
    return first[: len(second)] - second[: len(first)]


def _lead(first: Array, second: Array) -> float:
    return float(_paired(first, second).mean())


def _is_ahead(first: Array, second: Array, errors: float) -> bool:
    leads = _paired(first, second)
    return bool(leads.mean() > errors * leads.std() / math.sqrt(len(leads)))


def _tolerance(given: MaxLoss | None, best: Array, random_play: float) -> float:
    """A return near 0 would leave none, so by default it is at least a little of their spread."""
    mean = float(best.mean())
    if given:
        return mean - given.least_value(mean)
    gain = min(abs(mean), mean - random_play)
    return max(_SHARE_OF_RETURN * gain, _SHARE_OF_SPREAD * float(best.std()))


def _table(player: Player, candidate: int, values: Array) -> Table:
    states = player.states(candidate)
    cells = [list(map(_cell, state)) for state in states.values()]
    return Table(states=cells, values=values[list(states)].tolist())


def _cell(value: Value) -> Cell:
    if isinstance(value, Fraction):
        return value.as_integer_ratio()
    return value if type(value) in (int, float) else str(value)


def state_of(cells: Sequence[Cell]) -> tuple[Value, ...]:
    return tuple(Fraction(*cell) if isinstance(cell, tuple) else cell for cell in cells)
