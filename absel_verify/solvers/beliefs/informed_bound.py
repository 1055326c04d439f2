"""The fast informed bound: the value of an agent that is told each state one step late.

It is a table of scores by state and action, such that no agent with belief b earns more than
max_a b·scores[:, a]. One backup of such a table is such a table again, so the iteration may stop
anywhere. See Hauskrecht, "Value-function approximations for partially observable Markov decision
processes", 2000.
"""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.beliefs.hidden_model import HiddenModel, Observed, pushed

_MAX_PRODUCTS = 3e8
_MAX_SWEEPS = 2_000
_MAX_CELLS = 30_000_000
_SETTLED = 1e-8
_DETERRENT = 1e6


class InformedBackup:
    """Unavailable actions score far below the others: any finite score is above their -inf."""

    def __init__(self, model: HiddenModel) -> None:
        self._model, self._next = model, model.split(model.moves)
        if len(self._next.origin) * model.actions > _MAX_CELLS:
            raise TooLarge("there are too many transitions to search over beliefs")
        self._reward = pushed(model.reward + model.reward_error, model.error)
        self.sweeps = min(_MAX_SWEEPS, int(_MAX_PRODUCTS / (model.moves.nnz * model.actions)))

    def __call__(self, scores: Array) -> Array:
        model = self._model
        ahead = self._next.beliefs @ pushed(scores, model.error)
        best = ahead[:, 0].copy()
        for action in range(1, model.actions):
            np.maximum(best, ahead[:, action], out=best)
        total = np.bincount(self._next.origin, best, scores.size).reshape(scores.shape)
        return finite(np.where(model.available, self._reward + total, -np.inf))

    def before_start(self, scores: Array) -> float:
        return float(self(scores)[0, 0])


def finite(scores: Array) -> Array:
    known = scores > -np.inf
    return np.where(known, scores, -_DETERRENT * (1 + abs(scores[known]).max(initial=0)))


def informed_scores(
    observed: Observed, model: HiddenModel, upper: Array, discount: float, budget: Budget
) -> Array:
    """For a sum without a horizon. `upper` bounds the optimum by node; `model` has the discount."""
    return _lowered(model, observed.scores(upper, discount, 1), budget)


def _lowered(model: HiddenModel, scores: Array, budget: Budget) -> Array:
    if not (scores < np.inf).all():
        raise TooLarge("the optimum has no finite ceiling")
    backup, scores = InformedBackup(model), finite(scores)
    scores[0] = backup.before_start(scores)
    with contextlib.suppress(TooLarge):
        for _ in range(backup.sweeps):
            budget.spend(model.work)
            scores, earlier = np.minimum(scores, backup(scores)), scores
            if (earlier - scores <= _SETTLED * abs(scores))[model.available].all():
                break
    return scores


def timed_scores(model: HiddenModel, horizon: int, budget: Budget) -> Array:
    """The scores of `model.unrolled(horizon)`."""
    backup, layers = InformedBackup(model), [np.zeros_like(model.reward)]
    for _ in range(horizon + 1):
        budget.spend(model.work)
        layers.append(backup(layers[-1]))
    return np.vstack(layers[:0:-1])


def timed_ceiling(model: HiddenModel, horizon: int, budget: Budget) -> float:
    backup, scores = InformedBackup(model), np.zeros_like(model.reward)
    if horizon * model.moves.nnz * model.actions > 10 * _MAX_PRODUCTS:
        raise TooLarge("the horizon is too long for a quick ceiling")
    for _ in range(horizon):
        budget.spend(model.work)
        scores, earlier = backup(scores), scores
        if np.array_equal(scores[model.available], earlier[model.available]):
            break
    return backup.before_start(scores)


def gain_ceiling(observed: Observed, upper: Array, budget: Budget) -> float:
    """For the average reward. `upper` bounds the optimal gain by node.

    If a backup adds at most g to some table, n backups add at most n·g, so no agent gains more
    than g a step. Where an early choice settles the gain for good, backups without reward see it.
    """
    model = observed.model
    backup, real = InformedBackup(model), model.available.copy()
    real[0] = False
    scores, gain = finite(np.where(model.available, 0.0, -np.inf)), math.inf
    with contextlib.suppress(TooLarge):
        for _ in range(backup.sweeps):
            budget.spend(model.work)
            rise = (backup(scores) - scores)[real]
            gain = min(gain, float(pushed(rise.max(), model.error)))
            if np.ptp(rise) <= _SETTLED * abs(gain):
                break
            # Half steps settle on periodic models too.
            scores[real] += (rise - rise.mean()) / 2
            scores = finite(np.where(model.available, scores, -np.inf))
    nothing = np.zeros_like(model.reward)
    ahead = observed.mdp.sparse_moves @ pushed(np.minimum(upper, gain), model.error)
    gains = np.where(observed.pair < 0, -np.inf, ahead[observed.pair])
    unpaid = replace(model, reward=nothing, reward_error=nothing)
    return min(gain, float(_lowered(unpaid, gains, budget)[0, 0]))
