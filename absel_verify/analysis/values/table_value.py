"""A user's policy table as weights by pair, and the faults that it runs into."""

from __future__ import annotations

import functools

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.factored_mdp import Model, State
from absel_verify.model.flat.end_components import steps_from_start
from absel_verify.model.flat.enumerated_mdp import EnumeratedMDP
from absel_verify.model.flat.sparse import SMALLEST, Array
from absel_verify.model.policy import Policy
from absel_verify.solvers.solution import PairPolicy

_STEPS_REMEMBERED = 2


class PlayedTable:
    """`listing` has to hold all that `policy` reads.

    Raises `InputError` if the policy gets to a state for which it has no available action.
    """

    def __init__(
        self, model: Model, policy: Policy, listing: EnumeratedMDP, budget: Budget
    ) -> None:
        self._policy, self._mdp = policy, listing.mdp
        self._position = {action: k for k, action in enumerate(model.actions)}
        labelling = listing.labelling(policy.seen)
        self._labels, self._views = labelling.labels, labelling.views()
        self._at = functools.lru_cache(_STEPS_REMEMBERED)(self._weights)
        if policy.reads_the_time:
            self._walk(model.horizon or 0, budget)
        else:
            weights, gaps = self._at(None, False)
            steps = np.where(gaps, steps_from_start(self._mdp, weights > 0)[self._mdp.node], np.inf)
            if steps.min() < (model.horizon or np.inf):
                raise policy.fault(self._view(self._labels[steps.argmin()], None))

    def by_pair(self, *, exact: bool = False) -> PairPolicy:
        """An array or, if the policy reads the time, a function of the step that gives one."""
        if self._policy.reads_the_time:
            return lambda step: self._at(step, exact)[0]
        return self._at(None, exact)[0]

    def _view(self, label: int, step: int | None) -> State:
        return self._views[label] if step is None else (*self._views[label], step)

    def _weights(self, step: int | None, exact: bool) -> tuple[Array, Array]:
        """By pair; and by situation, whether the table has no answer there that is available."""
        mdp = self._mdp
        table = np.zeros((len(self._views) + 1, len(self._position)), object if exact else float)
        table[-1, 0] = 1
        for label in range(len(self._views)):
            for action, chance in (
                self._policy.distribution(self._view(label, step)) or {}
            ).items():
                table[label, self._position[action]] = chance if exact else max(chance, SMALLEST)
        weights = table[self._labels[mdp.situation], mdp.action]
        wanted = np.count_nonzero(table, axis=1)[self._labels]
        gaps = (wanted == 0) | (np.bincount(mdp.situation, weights != 0) < wanted)
        # Where it has no answer it is given one, which counts for nothing unless it gets there.
        weights[gaps[mdp.situation]] = 0
        weights[mdp.first_pair[gaps]] = 1
        return weights, gaps

    def _walk(self, horizon: int, budget: Budget) -> None:
        mdp, met = self._mdp, self._mdp.start > 0
        for step in range(horizon):
            budget.spend()
            weights, gaps = self._at(step, False)
            if (faulty := gaps & met[mdp.node]).any():
                raise self._policy.fault(self._view(self._labels[faulty.argmax()], step))
            met = ((weights > 0) & met[mdp.pair_node]).astype(float) @ mdp.sparse_moves > 0
