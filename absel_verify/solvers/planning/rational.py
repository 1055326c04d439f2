"""Optima and the values of policies in rationals, for small models."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from flint import fmpq

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ZERO, fraction
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.mixtures import rational_shares, under
from absel_verify.model.flat.sparse import Array, RationalNumbers, SparseMDP, rational
from absel_verify.solvers.chains.rational_chains import ByNode, RationalChain, expected, work_of
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.finite_horizon import played_in_time
from absel_verify.solvers.ranges import Range
from absel_verify.solvers.solution import PairPolicy, Solution, by_step

MAX_TRANSITIONS = 300_000
_WORK_A_PAIR = 10


def solve_exactly(
    mdp: SparseMDP, criterion: Criterion, budget: Budget, start_from: Array | None = None
) -> Solution:
    """Raises `TooLarge` unless the model is small. `start_from` is a good policy, by pair."""
    problem = _Problem(mdp, criterion, budget)
    choice = mdp.first_pair if start_from is None else mdp.argbest(start_from)
    if criterion.name == CriterionKind.HORIZON:
        return problem.backwards(choice)
    while True:
        terms = problem.terms(choice)
        if (better := problem.improved(choice, terms)) is choice:
            return problem.stationary(choice, terms)
        choice = better


def evaluate_exactly(
    mdp: SparseMDP, policy: PairPolicy, criterion: Criterion, budget: Budget
) -> Solution:
    problem, policy_at = _Problem(mdp, criterion, budget), by_step(policy)
    if isinstance(policy, np.ndarray) and policy.ndim == 1:
        return solve_exactly(under(mdp, policy), criterion, budget).for_policy(policy_at)
    values = [ZERO] * mdp.size
    for step in reversed(range(criterion.horizon)):
        budget.spend(work_of(values, mdp.sparse_moves.nnz))
        later, values = values, [ZERO] * mdp.size
        for node, pair, share in rational_shares(mdp, problem.numbers, policy_at(step)):
            values[node] += share * problem.score(pair, later)
    return problem.solution(values, policy_at)


class _Problem:
    def __init__(self, mdp: SparseMDP, criterion: Criterion, budget: Budget) -> None:
        if mdp.rational is None or mdp.sparse_moves.nnz > MAX_TRANSITIONS:
            raise TooLarge("it is too large to solve in rationals")
        budget.spend(
            _WORK_A_PAIR * len(mdp.action) + mdp.sparse_moves.nnz
        )  # give up before starting
        self.mdp, self.criterion, self.budget = mdp, criterion, budget
        self.numbers: RationalNumbers = mdp.rational(budget)
        self.discount = rational(criterion.exact_discount)
        self.options = [
            part.tolist() for part in np.split(np.arange(len(mdp.action)), mdp.first_pair[1:])
        ]

    def score(self, pair: int, values: ByNode) -> fmpq:
        return self.numbers.reward[pair] + self.discount * expected(
            self.numbers.moves[pair], values
        )

    def terms(self, choice: Array) -> list[ByNode]:
        """The discounted values; or else the gain, the bias, and for a total the next term of
        the series in the interest rate, which finds a loop of zero reward that beats leaving."""
        mdp = self.mdp
        shares = zip(mdp.node.tolist(), choice.tolist(), self.numbers.weight, strict=True)
        reward, rows = self.numbers.mixed(shares, mdp.size)
        if self.criterion.name == CriterionKind.DISCOUNTED:
            rows = [{k: self.discount * p for k, p in row.items()} for row in rows]
            return [RationalChain(rows, self.budget).total(reward)]
        chain = RationalChain(rows, self.budget)
        gain = chain.gain(reward)
        has_choice = len(mdp.action) > len(mdp.node)
        if self.criterion.name == CriterionKind.AVERAGE and not has_choice:
            return [gain]
        bias = chain.total([r - g for r, g in zip(reward, gain, strict=True)])
        if self.criterion.name == CriterionKind.AVERAGE or not has_choice:
            return [gain, bias]
        return [gain, bias, chain.total([-h for h in bias])]

    def improved(self, choice: Array, terms: Sequence[ByNode]) -> Array:
        """Veinott's improvement, by the terms in order. `choice` itself if none is better."""
        self.budget.spend(sum(work_of(term, self.mdp.sparse_moves.nnz) for term in terms))
        paid = 0 if self.criterion.name == CriterionKind.DISCOUNTED else 1
        moves = self.numbers.moves

        def rank(pair: int) -> list[fmpq]:
            return [
                self.score(pair, term) if k == paid else expected(moves[pair], term)
                for k, term in enumerate(terms)
            ]

        return self._best(choice, rank)

    def _best(self, choice: Array, rank: Callable[[int], Sequence[fmpq]]) -> Array:
        """Of tied pairs, `max` keeps the first, which is the one that was chosen before."""
        best = [
            max([old, *options], key=rank) if len(options) > 1 else old  # type: ignore[arg-type]
            for old, options in zip(choice.tolist(), self.options, strict=True)
        ]
        return choice if best == choice.tolist() else np.array(best)

    def backwards(self, choice: Array) -> Solution:
        mdp, values, choices = self.mdp, [ZERO] * self.mdp.size, []
        for _ in range(self.criterion.horizon):
            self.budget.spend(work_of(values, mdp.sparse_moves.nnz))
            scores = [[self.score(pair, values)] for pair in range(len(mdp.action))]
            choices.append(choice := self._best(choice, scores.__getitem__))
            later, values = values, [ZERO] * mdp.size
            for node, pair, weight in zip(mdp.node, choice, self.numbers.weight, strict=True):
                values[node] += weight * scores[pair][0]
            if values == later:
                break
        return self.solution(values, *played_in_time(mdp, self.criterion.horizon, choices))

    def stationary(self, choice: Array, terms: Sequence[ByNode]) -> Solution:
        def policy_at(step: int) -> Array:
            return self.mdp.playing(choice)

        if self.criterion.name != CriterionKind.TOTAL:
            return self.solution(terms[0], policy_at)
        gain, bias = terms[:2]
        finite = self.solution(bias, policy_at)
        unbounded = np.array([_infinity(g) for g in gain])
        lower, upper = finite.lower + unbounded, finite.upper + unbounded
        if value := _infinity(self._at_start(gain)):
            return Solution(value, Range(value, value), lower, upper, policy_at)
        return Solution(finite.value, finite.range, lower, upper, policy_at, finite.exact)

    def _at_start(self, values: ByNode) -> fmpq:
        return expected(dict(enumerate(self.numbers.start)), values)

    def solution(
        self, values: ByNode, policy_at: Callable[[int], Array], first_change: int | None = None
    ) -> Solution:
        exact = fraction(self._at_start(values))
        bounds = Range.around(exact)
        lower, upper = np.array([Range.around(fraction(value)) for value in values]).T
        value = float(exact) if bounds.width < math.inf else math.nan
        return Solution(value, bounds, lower, upper, policy_at, exact, first_change)


def _infinity(gain: fmpq) -> float:
    return 0.0 if gain == 0 else math.inf if gain > 0 else -math.inf
