"""A good policy that sees only labels, found and valued on the tensor of all states."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import REWARD, Abstraction, CriterionKind
from absel_verify.model.flat.batch_inference import Column, grouped
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.factored.bellman import Backup, Shares, TensorMDP, Values
from absel_verify.solvers.factored.tables import RuleTable
from absel_verify.solvers.ranges import Range

# Probabilities are whole multiples of 1 / GRAIN, so floats and short decimals hold them exactly.
GRAIN = 64
_TITLE = "value of a policy"
_MAX_ROUNDS = 12
_ROUGH = 1e-4


class Labels(NamedTuple):
    by_state: Array
    columns: dict[str, Column]  # by label: what each entry of the abstraction shows

    @property
    def size(self) -> int:
        return int(self.by_state.max()) + 1


class TensorPolicy(NamedTuple):
    range: Range  # of what it earns
    labels: Labels
    grains: Array  # steps × actions × labels: probabilities times GRAIN; one step without a horizon


def labels_of(mdp: TensorMDP, abstraction: Abstraction) -> Labels:
    columns = {}
    for name, rule in abstraction.entries.items():
        given = sorted(rule.expr.reads)
        found, shape = mdp.tables.outcomes({REWARD: rule}, given, REWARD)
        [(codes, values)] = found.columns
        table = RuleTable(
            tuple(given), codes.astype(np.min_scalar_type(len(values))).reshape(shape)
        )
        columns[name] = Column(
            np.broadcast_to(table.over(mdp.tables.state), mdp.shape).ravel(), values
        )
    examples, labels = grouped(list(columns.values()), mdp.states)
    return Labels(labels, {name: column.take(examples) for name, column in columns.items()})


def policy_range(
    mdp: TensorMDP,
    shares: Callable[[int], Shares],
    tolerance: float,
    budget: Budget,
    guess: Array | None = None,
) -> Values:
    """What a policy earns, given by step. It has to play only available actions."""
    if mdp.criterion.name is CriterionKind.HORIZON:
        found = mdp.in_time(lambda step: mdp.following(shares(step)), budget, _TITLE)
        return Values(found, np.zeros(0))
    if mdp.criterion.name is CriterionKind.TOTAL:
        return mdp.total(mdp.following(shares(0)), tolerance, budget, _TITLE)
    return mdp.settled(mdp.following(shares(0)), guess, tolerance, budget, _TITLE)


class PolicySearch:
    """Policy iteration in which look-alike states vote on an action, weighed by their visits."""

    def __init__(self, mdp: TensorMDP, labels: Labels, budget: Budget) -> None:
        self.mdp, self.labels, self._count = mdp, labels, labels.size
        steps = mdp.criterion.horizon or 1
        budget.reserve(4 * steps * (mdp.states + mdp.tables.actions * self._count))
        self._allowed = np.ones((mdp.tables.actions, self._count), bool)
        for allowed, own in zip(self._allowed, mdp.own, strict=True):
            allowed[labels.by_state[np.broadcast_to(own == -np.inf, mdp.states)]] = False
        if not self._allowed.any(axis=0).all():
            raise TooLarge(
                "look-alike states, which may never be reached, share no available action"
            )

    def _shares(self, grains: Array) -> Shares:
        return lambda action: grains[action].take(self.labels.by_state) * (1 / GRAIN)

    def _greedy(self, values: Array, visits: Array, budget: Budget) -> tuple[Array, Array, Array]:
        """Each label's best action; and by state, the score of that and of the state's best."""
        mdp, label = self.mdp, self.labels.by_state
        budget.spend(mdp.work_a_pass * (8 * mdp.tables.actions + 10))
        weights = np.maximum(visits, 0) + 1e-9 * visits.max() / mdp.states + 1e-200
        highest, choice = np.full(self._count, -np.inf), np.zeros(self._count, np.int32)
        chosen, best = np.zeros(mdp.states), np.full(mdp.states, -np.inf)
        for actions, ahead in mdp.expectation.ahead(mdp.criterion.discount * values, budget):
            for action in actions:
                scores = ahead + mdp.paid(action)
                votes = np.bincount(label, weights * scores, self._count)
                wins = (votes > highest) & self._allowed[action]
                np.copyto(highest, votes, where=wins)
                np.copyto(choice, action, where=wins)
                np.copyto(chosen, scores, where=wins[label])
                np.maximum(best, scores, out=best)
        return choice, chosen + mdp.common, best + mdp.common

    def _pure(self, choice: Array) -> Array:
        return (np.arange(self.mdp.tables.actions)[:, None] == choice) * np.uint8(GRAIN)

    def _onward(self, visits: Array, grains: Array, budget: Budget) -> Array:
        def flow(actions: Array) -> Array:
            return visits * grains[actions].sum(axis=0, dtype=np.uint8).take(self.labels.by_state)

        budget.spend(self.mdp.work_a_pass * 3 * self.mdp.tables.actions)
        return self.mdp.expectation.onward(flow, budget) / GRAIN

    def in_time(self, enough: float, budget: Budget) -> TensorPolicy:
        """Go back in time, greedy for where the last policy went at each step."""
        mdp, horizon = self.mdp, self.mdp.criterion.horizon
        visits, best = [mdp.start, *[np.ones(mdp.states)] * (horizon - 1)], None
        grains = np.zeros((horizon, *self._allowed.shape), np.uint8)

        def backup_at(step: int) -> Backup:
            def backup(values: Array, budget: Budget) -> Array:
                choice, chosen, _ = self._greedy(values, visits[step].astype(float), budget)
                grains[step] = self._pure(choice)
                return chosen

            return backup

        try:
            for _ in range(_MAX_ROUNDS):
                began = budget.work_spent
                found = mdp.in_time(backup_at, budget, _TITLE)
                gain = found.low - best.range.low if best else math.inf
                if gain > 0:
                    best = TensorPolicy(found, self.labels, grains.copy())
                if gain <= _ROUGH * abs(found.low) or found.high >= enough:
                    break
                if 2 * (budget.work_spent - began) > budget.work_left:
                    break
                for step in range(1, horizon):
                    onward = self._onward(visits[step - 1].astype(float), grains[step - 1], budget)
                    visits[step] = onward.astype(np.float32)
        except TooLarge:
            if best is None:
                raise
        assert best is not None
        return best

    def stationary(
        self, optimal: Array, enough: float, tolerance: float, budget: Budget
    ) -> TensorPolicy:
        """Move toward the greedy policy, wholly or in part, while that pays."""
        mdp = self.mdp
        visits, began = np.full(mdp.states, 1 / mdp.states), budget.work_spent
        grains = self._pure(self._greedy(optimal, visits, budget)[0])
        rough = max(tolerance, _ROUGH)
        values = policy_range(mdp, lambda _: self._shares(grains), rough, budget, optimal)
        # The last evaluation takes about twice as long as a rough one.
        search = budget.part(work=max(0, budget.work_left - 2 * (budget.work_spent - began)))
        with contextlib.suppress(TooLarge):
            share = 1.0
            for _ in range(_MAX_ROUNDS):
                if values.range.high >= enough:
                    break
                for _ in range(6):
                    visits = 0.1 * mdp.start + 0.9 * self._onward(visits, grains, search)
                choice = self._greedy(values.by_state, visits, search)[0]
                while share * GRAIN >= 2:
                    trial = self._moved(grains, choice, share)
                    shares = self._shares(trial)
                    tried = policy_range(mdp, lambda _: shares, rough, search, values.by_state)  # noqa: B023
                    search.spend()
                    if sum(tried.range) > sum(values.range) + 0.1 * rough * abs(tried.range.low):
                        grains, values = trial, tried
                        break
                    share /= 2
                else:
                    break
        last = policy_range(mdp, lambda _: self._shares(grains), tolerance, budget, values.by_state)
        return TensorPolicy(values.range & last.range, self.labels, grains[None])

    def _moved(self, grains: Array, choice: Array, share: float) -> Array:
        kept = (grains * np.float32(1 - share)).astype(np.uint8)
        kept[choice, np.arange(self._count)] += GRAIN - kept.sum(axis=0, dtype=np.uint8)
        return kept
