"""The expected reward of many pairs at once, with a bound on its error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ZERO, Value
from absel_verify.model.expressions.rule import Rule, roots
from absel_verify.model.expressions.tree import ACTION, Var
from absel_verify.model.factored_mdp import REWARD, Model
from absel_verify.model.flat.batch_inference import BatchQuery, Column, grouped, rows_of
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array, rational

CANCELLED = 1e-10  # a sum whose error is over this share of it is done again in rationals
MAX_EXACT_CASES = 20_000


class Means(NamedTuple):
    mean: Array
    error: Array


class RuleMean:
    """The mean of one rule, given the state and the action."""

    def __init__(self, model: Model, rule: Rule) -> None:
        network = {**model.step_network, REWARD: rule}
        self.given = roots(network, [REWARD])
        self._query = BatchQuery(model, network, self.given, [REWARD])
        self._exact: dict[tuple[Value, ...], fmpq] = {}

    def on(self, columns: Mapping[Var, Column], budget: Budget) -> Means:
        examples, case = grouped([columns[var] for var in self.given], len(columns[ACTION].codes))
        inputs = [columns[var].take(examples) for var in self.given]
        origin, chance, [amount], error = self._query.run(inputs, len(examples), budget)
        amounts = floats_of(amount.values)[amount.codes]
        error += (np.bincount(origin).max(initial=0) + 2) * EPSILON
        errors = (error * chance + UNDERFLOW) * abs(amounts) + UNDERFLOW * (amounts != 0)
        return Means(
            np.bincount(origin, chance * amounts, len(examples))[case],
            np.bincount(origin, errors, len(examples))[case],
        )

    def exactly(self, known: Mapping[Var, Value]) -> fmpq:
        row = tuple(known[var] for var in self.given)
        if row not in self._exact:
            outcomes = self._query.exactly(row).items()
            self._exact[row] = sum((rational(amount) * p for (amount,), p in outcomes), ZERO)
        return self._exact[row]


def floats_of(amounts: Sequence[Value]) -> Array:
    """Exact rewards as floats. One that underflows is the least float that is not 0."""
    try:
        floats = np.array([float(amount) for amount in amounts])
    except OverflowError:
        raise TooLarge("a reward is too large for floating point") from None
    for k in np.flatnonzero(floats == 0).tolist():
        if amounts[k] != 0:
            floats[k] = np.nextafter(0, 1 if amounts[k] > 0 else -1)
    return floats


def rounded(amounts: Sequence[Value]) -> Means:
    floats = floats_of(amounts)
    return Means(floats, EPSILON * abs(floats) + UNDERFLOW * (floats != 0))


def expected_rewards(
    terms: Sequence[RuleMean], columns: Mapping[Var, Column], budget: Budget
) -> Means:
    """The sum of the terms' means. Whether a loop pays exactly 0 can decide a total reward, so
    sums that cancel are done again exactly."""
    total, error = np.zeros((2, len(columns[ACTION].codes)))
    for number, term in enumerate(terms):
        part = term.on(columns, budget)
        total += part.mean
        error += part.error + EPSILON * abs(total) * (number > 0)
    cancelled = np.flatnonzero(error > CANCELLED * abs(total))
    if len(cancelled) and (exact := _exact_sums(terms, columns, cancelled, budget)):
        sums = rounded(exact.values)
        total[cancelled], error[cancelled] = sums.mean[exact.codes], sums.error[exact.codes]
    return Means(total, error)


def _exact_sums(
    terms: Sequence[RuleMean], columns: Mapping[Var, Column], pairs: Array, budget: Budget
) -> Column | None:
    """None if there are too many different cases."""
    parts = []
    for term in terms:
        inputs = [columns[var].take(pairs) for var in term.given]
        examples, case = grouped(inputs, len(pairs))
        if len(examples) > MAX_EXACT_CASES:
            return None
        codes: dict[fmpq, int] = {}
        by_case = []
        for row in rows_of(inputs, examples):
            budget.spend(20)
            mean = term.exactly(dict(zip(term.given, row, strict=True)))
            by_case.append(codes.setdefault(mean, len(codes)))
        parts.append(Column(np.array(by_case)[case], list(codes)))
    examples, case = grouped(parts, len(pairs))
    if len(examples) > MAX_EXACT_CASES:
        return None
    return Column(case, [sum(row, ZERO) for row in rows_of(parts, examples)])
