"""Which variable reads which: pgmpy's hill climbing, then a test of each arc that it left out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BaseStructureScore
from scipy.special import gammaln, xlogy

from absel_verify.core.progress import announce
from absel_verify.logs.data.columns import Array, spread_sample
from absel_verify.logs.fitting.cpds import FittedNode, configurations
from absel_verify.logs.fitting.goodness_of_fit import log_evidence
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence.e_values import (
    LaggedColumn,
    Predictor,
    Strata,
    Target,
    answer,
    effect_of,
)

MAX_TABLE_ROWS = 20_000
# An absent arc is undecided unless the log shows its effect to be below this.
RESOLUTION = 0.05

_SEARCHED_ROWS = 200_000
_SCREENED_ROWS = 30_000
_PAIRS_TRIED = 10
_ALPHA = 0.01
_RANK_CUTS = (0.02, 0.5, 0.98)


class _Score(BaseStructureScore):
    """Scutari's BDs score, or the BIC of a table of means for a real variable.

    pgmpy's own scores want every variable on every row, and an episode's last has no next state.
    """

    def __init__(self, data: pd.DataFrame, nodes: Mapping[int, FittedNode]) -> None:
        super().__init__(data)
        self.nodes = nodes

    def local_score(self, variable: int, parents: tuple[int, ...]) -> float:
        return super().local_score(variable, tuple(sorted(parents)))

    def _local_score(self, variable: int, parents: tuple[int, ...]) -> float:
        child = self.nodes[variable]
        rows = spread_sample(child.rows, _SEARCHED_ROWS)
        keys = pd.factorize(configurations([self.nodes[name] for name in parents], rows)[0])[0]
        visits = np.bincount(keys)
        if len(visits) > MAX_TABLE_ROWS:
            return -math.inf
        arcs = len(parents) * math.log(len(rows)) / 2
        if child.numbers is not None:
            values = child.numbers[rows]
            residuals = values - (np.bincount(keys, values) / visits)[keys]
            variance = residuals @ residuals / max(len(rows) - len(visits), 1)
            if 2 * len(visits) > len(rows) and parents:
                return -math.inf
            fit = -len(rows) / 2 * math.log(variance + 1e-12 * values.var() + 1e-300)
            return fit - len(visits) * math.log(len(rows)) / 2 - arcs
        size = child.column.size
        counts = np.bincount(pd.factorize(keys * size + child.column.codes[rows])[0])
        prior = 1 / len(visits)
        fit = (gammaln(counts + prior / size) - gammaln(prior / size)).sum()
        return fit - (gammaln(visits + prior) - gammaln(prior)).sum() - arcs


def learn_parents(
    candidates: Mapping[FittedNode, Sequence[FittedNode]],
) -> dict[FittedNode, list[FittedNode]]:
    """For each child, its parents among its candidates, without a cycle."""
    children = [node for node in candidates if node.column.size > 1 and len(node.rows)]
    everyone = dict.fromkeys([*children, *(p for node in children for p in candidates[node])])
    # Plain numbers, since the search breaks ties in the order of a set of them.
    key = {node: k for k, node in enumerate(everyone)}
    arcs = {(key[p], key[node]) for node in children for p in candidates[node] if p.column.size > 1}
    if not arcs:
        return {node: [] for node in candidates}
    data = pd.DataFrame({k: np.resize(node.column.codes[:2], 2) for node, k in key.items()})
    score, start = _Score(data, {k: node for node, k in key.items()}), DAG()
    start.add_nodes_from(key.values())
    for node in children:
        announce(f"parents of {node.name}")
        inputs = [p for p in candidates[node] if p not in children and p.column.size > 1]
        pairs = _likely_pairs(node, [], inputs)
        seeds = [tuple(key[p] for p in one) for one in ((), *pairs, inputs)]
        best = max(seeds, key=lambda parents: score.local_score(key[node], parents))
        start.add_edges_from((parent, key[node]) for parent in best)
    announce("searching for arcs")
    search = HillClimbSearch(
        score,
        start_dag=start,
        tabu_length=0,
        expert_knowledge=ExpertKnowledge(set(itertools.permutations(key.values(), 2)) - arcs),
        return_type="dag",
        show_progress=False,
    )
    graph = search.fit(data).causal_graph_
    return {
        node: [p for p in options if graph.has_edge(key.get(p), key.get(node))]
        for node, options in candidates.items()
    }


def _likely_pairs(
    child: FittedNode, parents: Sequence[FittedNode], inputs: Sequence[FittedNode]
) -> list[tuple[FittedNode, FittedNode]]:
    """Of all pairs of `inputs`, those that tell most about the child beyond its `parents`.

    Adding one arc at a time misses parents that tell nothing alone, as in a xor. The pairs are
    ranked by a G statistic in standard deviations, which is quick enough for thousands of them.
    """
    pairs = list(itertools.combinations(inputs, 2))
    if len(pairs) <= _PAIRS_TRIED:
        return pairs
    rows = spread_sample(child.rows, _SCREENED_ROWS)
    held = pd.factorize(configurations(parents, rows)[0])[0]
    outcomes, classes = pd.factorize(_outcomes(child, rows, held))
    codes = {node: node.column.codes[rows].astype(np.int64) for node in inputs}

    def explained(keys: Array) -> tuple[float, int]:
        """The log-likelihood of a table with a row for each key, and its free parameters."""
        if keys.max() * len(classes) > 4 * len(rows):
            keys = pd.factorize(keys)[0]
        counts, visits = np.bincount(keys * len(classes) + outcomes), np.bincount(keys)
        counts, visits = counts[counts > 0], visits[visits > 0]
        return xlogy(counts, counts).sum() - xlogy(visits, visits).sum(), len(counts) - len(visits)

    base, known = explained(held)
    if not known:  # the parents settle the outcome
        return []
    scores = {}
    for k, first in enumerate(inputs):
        with_first = held * first.column.size + codes[first]
        for second in inputs[k + 1 :]:
            fit, free = explained(with_first * second.column.size + codes[second])
            added = max(free - known, 1)
            scores[first, second] = (2 * (fit - base) - added) / math.sqrt(2 * added)
    return sorted(pairs, key=lambda pair: -scores[pair])[:_PAIRS_TRIED]


def _outcomes(child: FittedNode, rows: Array, keys: Array) -> Array:
    """The child's values, or for a real one its ranks among the rows with one key."""
    if child.numbers is None:
        return child.column.codes[rows].astype(np.int64)
    # The outer ranks too, since a rare large reward hardly moves a median.
    ranks = pd.Series(child.numbers[rows]).groupby(keys).rank(pct=True).to_numpy()
    return np.searchsorted(_RANK_CUTS, ranks)


@dataclass(frozen=True)
class SettledArcs:
    """`too_large` are the undecided inputs that do matter, but would make the table too long."""

    parents: list[FittedNode]
    undecided: list[FittedNode]
    too_large: list[FittedNode]


def settle_absent_arcs(
    child: FittedNode, parents: list[FittedNode], inputs: Sequence[FittedNode]
) -> SettledArcs:
    """Add to `parents` those `inputs` that a test shows to matter, if only in one context."""
    absent = [node for node in inputs if node not in parents]
    if not len(child.rows):
        return SettledArcs(parents, absent, [])
    keys, size = configurations(parents, child.rows)
    cells = Strata.by(keys, size, np.zeros(len(keys), np.int8))
    if not len(cells.rows):
        return SettledArcs(parents, absent, [])

    def reading(node: FittedNode) -> tuple[LaggedColumn]:
        return (LaggedColumn(node.column.codes[child.rows], node.column.size, 0, {}),)

    classes = kernels.MOST_CLASSES if child.numbers is None else 2
    target, undecided, too_large = Target(child.name, reading(child), classes), [], []
    tested, seen = len(cells.rows) / len(keys), len(pd.unique(keys))
    bets = {node: answer(cells, (Predictor(node.name, reading(node)), target)) for node in absent}
    in_context = _evidence_in_contexts(child, parents, absent, keys)
    evidence = {node: max(bets[node].log_e, in_context[node]) for node in absent}
    for node in sorted(absent, key=lambda node: -evidence[node]):
        rows_with_it = len(pd.unique(configurations([*parents, node], child.rows)[0]))
        matters = evidence[node] > math.log(len(inputs) ** 2 / _ALPHA)
        if matters and rows_with_it <= MAX_TABLE_ROWS:
            return settle_absent_arcs(child, [*parents, node], inputs)
        largest = tested * effect_of(cells, bets[node].question, 0.05).high + 1 - tested
        # What never varies while the parents stay put cannot show what it does.
        if matters or largest > RESOLUTION or rows_with_it == seen:
            undecided.append(node)
        if matters:
            too_large.append(node)
    if parents and not too_large and (pair := _pair_that_matters(child, parents, absent, keys)):
        if len(pd.unique(configurations([*parents, *pair], child.rows)[0])) <= MAX_TABLE_ROWS:
            return settle_absent_arcs(child, [*parents, *pair], inputs)
        undecided, too_large = [*undecided, *pair], [*pair]
    return SettledArcs(parents, [node for node in absent if node in undecided], too_large)


def _pair_that_matters(
    child: FittedNode, parents: Sequence[FittedNode], absent: Sequence[FittedNode], keys: Array
) -> tuple[FittedNode, FittedNode] | None:
    """Two absent inputs that matter only together, and that stronger parents have hidden."""
    some = spread_sample(np.arange(len(keys)), _SEARCHED_ROWS)
    rows, keys = child.rows[some], keys[some]
    outcomes = _outcomes(child, rows, keys)
    fitted = _frequencies(keys, outcomes)
    for pair in _likely_pairs(child, parents, absent):
        evidence = log_evidence(configurations([*parents, *pair], rows)[0], outcomes, fitted)
        if evidence > math.log(len(absent) ** 3 / _ALPHA):
            return pair
    return None


def _evidence_in_contexts(
    child: FittedNode, parents: Sequence[FittedNode], absent: Sequence[FittedNode], keys: Array
) -> dict[FittedNode, float]:
    """For each absent input, the logarithm of an e-value that it matters in a few contexts.

    Its context may be set by the parents, or by inputs that are absent themselves. So it is tested
    with the parents held fixed, and again with all other inputs held fixed too.
    """
    outcomes = _outcomes(child, child.rows, keys)
    # Where the parents settle the outcome, nothing else can matter.
    open_rows = np.flatnonzero(_frequencies(keys, outcomes) < 1)
    open_rows = spread_sample(open_rows, _SEARCHED_ROWS)
    rows, outcomes = child.rows[open_rows], outcomes[open_rows]

    def given(held: Sequence[FittedNode], node: FittedNode) -> float:
        fitted = _frequencies(configurations(held, rows)[0], outcomes)
        return log_evidence(configurations([*held, node], rows)[0], outcomes, fitted)

    every = [*parents, *absent]
    contexts = configurations(every, rows)[0]
    recur = len(absent) > 1 and 2 * len(pd.unique(contexts)) <= len(rows)
    found = {node: given(parents, node) for node in absent}
    for node in absent if recur else ():
        others = [one for one in every if one is not node]
        found[node] = max(found[node], given(others, node)) - math.log(2)
    return found


def _frequencies(keys: Array, outcomes: Array) -> Array:
    """For each row, how often its outcome comes among the rows with its key."""
    groups = pd.factorize(keys)[0]
    pairs = pd.factorize(groups * (int(outcomes.max(initial=0)) + 1) + outcomes)[0]
    return np.bincount(pairs)[pairs] / np.bincount(groups)[groups]
