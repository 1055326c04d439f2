"""Do the outcomes in each context follow the probabilities that were fitted to all rows?"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from absel_verify.logs.data.columns import Array, combined, spread_sample
from absel_verify.logs.fitting.cpds import ANYTHING, FittedNode, as_value, configurations
from absel_verify.logs.fitting.result import ModelTest
from absel_verify.model.expressions.tree import Var
from absel_verify.model.factored_mdp import REWARD, Model

_CONCENTRATIONS = (1.0, 10.0, 100.0)
_SHARES = (1.0, 1 / 8, 1 / 64, 1 / 512)
_MOST_ROWS = 1_000_000
_CLOSE = 1e-9


def log_evidence(contexts: Array, outcomes: Array, fitted: Array) -> float:
    """The logarithm of an e-value against each row's `fitted` probability of its outcome.

    The rival starts each context from those probabilities and learns from the context's own rows.
    It is mixed over the share of contexts that differ, so a few clear ones are enough. The fitted
    probabilities have seen the rows and the rival has not, which errs on the side of the fit.
    """
    if not len(fitted) or not fitted.all():
        return math.inf if len(fitted) else 0.0
    contexts = pd.factorize(contexts)[0]
    pairs = contexts * (int(outcomes.max()) + 1) + outcomes
    _, at, counts = np.unique(pairs, return_index=True, return_counts=True)
    owner, chance, visits = contexts[at], fitted[at], np.bincount(contexts)
    logs = []
    for weight in _CONCENTRATIONS:
        terms = (
            gammaln(counts + weight * chance) - gammaln(weight * chance) - counts * np.log(chance)
        )
        ratios = np.bincount(owner, terms) - gammaln(visits + weight) + gammaln(weight)
        logs.append(ratios.sum())
        logs += [np.logaddexp(math.log1p(-s), math.log(s) + ratios).sum() for s in _SHARES[1:]]
    return float(logsumexp(logs) - math.log(len(logs)))


def model_test(
    model: Model,
    nodes: Mapping[Var, FittedNode],
    inputs: Sequence[FittedNode],
    parts: Sequence[tuple[Sequence[Var], Array]],
    alpha: float,
) -> ModelTest:
    """Each of `parts` is some variables, and the rows on which they are all on record.

    Their joint outcome in each state and action is held against the rules of `model` itself.
    """
    logs, recurring, total = [], 0, 0
    for variables, pool in parts:
        rows = spread_sample(pool, _MOST_ROWS)
        if not variables or not len(rows):
            continue
        fitted = np.prod([_probabilities(model, var, nodes, rows) for var in variables], axis=0)
        contexts = configurations(inputs, rows)[0]
        outcomes = configurations([nodes[var] for var in variables], rows)[0]
        logs.append(log_evidence(contexts, outcomes, fitted))
        recurring += int(pd.Series(contexts).duplicated(keep=False).sum())
        total += len(rows)
    log_e = max(logs) - math.log(len(logs)) if logs else 0.0
    chance = max(math.exp(min(-log_e, 0)), 1e-300)
    return ModelTest(rejected=chance <= alpha, p_value=chance, coverage=recurring / max(total, 1))


def _probabilities(model: Model, var: Var, nodes: Mapping[Var, FittedNode], rows: Array) -> Array:
    """The probability that the model gives to what `var` was on each row."""
    network = model.step_network
    # The reward is the sum of its terms, of which a fitted model has one.
    rule = model.reward[0] if var is REWARD else network[var]
    reads = sorted(rule.expr.reads)
    columns = [nodes[one].column for one in (*reads, var)]
    keys, _ = combined([(column.codes[rows], column.size) for column in columns], len(rows))
    _, at, places = np.unique(keys, return_index=True, return_inverse=True)
    found = []
    for row in rows[at]:
        *given, outcome = (column.labels[column.codes[row]] for column in columns)
        # After an end no next value is on record, and the rule takes any.
        values = [c.labels[0] if v == ANYTHING else v for c, v in zip(columns, given, strict=False)]
        chances = rule.distribution(dict(zip(reads, map(as_value, values), strict=True)))
        if var is REWARD:
            near = (p for v, p in chances.items() if math.isclose(v, outcome, rel_tol=_CLOSE))
            found.append(float(sum(near)))
        else:
            found.append(float(chances.get(as_value(outcome), 0)))
    return np.array(found)[places]
