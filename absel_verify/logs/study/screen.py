"""Does any feature predict an outcome, beyond the kept features and the action?

Both the outcomes and the other features are regressed on what is kept. A *term* is built from what
is left of a feature, and has an effect if it goes with what is left of an outcome. Each kind of
term has a quick scan for its likeliest members, and all of them face one test.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from flint import nmod_mat
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit
from sklearn.tree import DecisionTreeRegressor

from absel_verify.logs.data.columns import Array, spread_sample
from absel_verify.logs.features import numeric
from absel_verify.logs.study.sample import Coded, Sample

# The chance of a false finding, for each kind of term.
_LEVEL = 0.002
# A feature of which the kept ones leave less than these shares is nearly their function, or is
# tied to them. It then restates them, which helps an imperfect regression.
NEARLY_FIXED, _TIED = 0.01, 0.5
_FLOOR, _FLOOR_IF_RESTATING, _ROUNDING = 0.001, 0.01, 1e-9
# A feature that restates has to explain its floor, or this share of what is left.
_OF_THE_ERROR = 0.05
# An effect may be spread over this many terms, and is still to be found.
_DILUTION = 4
_LIKELIEST = 3
_FEW_OUTCOMES = 12
_CONTEXTS = 32
_LAGS = 16
_TRIPLE_ROWS, _TRIPLE_COLUMNS = 5000, 130
_PARITY_TRIES = 40


@dataclass(frozen=True)
class Finding:
    """`features` explain the share `effect` of an outcome of `subject`, or of its spread."""

    features: tuple[str, ...]
    subject: str
    effect: float
    is_past: bool


@dataclass(frozen=True, eq=False)
class _Term:
    """One of `tried`. If it was `learnt` on the other fold, each pair of rows counts twice."""

    features: tuple[str, ...]
    values: Array
    tried: int
    learnt: bool = False
    is_past: bool = False


@dataclass(frozen=True, eq=False)
class _Target:
    subject: str
    left: Array
    floor: float


class _Columns:
    """The columns of several features side by side. The action's have the owner ""."""

    def __init__(self, sample: Sample, parts: Sequence[tuple[str, Array]]) -> None:
        self.values = sample.joined(columns for _, columns in parts)
        self.owners = [name for name, columns in parts for _ in columns.T]

    @cached_property
    def squares(self) -> Array:
        return self.values**2


class Screen:
    """What the `others` add to `kept`, for the outcomes of `subjects`."""

    def __init__(
        self, sample: Sample, kept: Sequence[str], subjects: Sequence[str], others: Sequence[str]
    ) -> None:
        self.sample, self.kept, self.given = sample, kept, sample.given(kept)
        self.cells = sample.table(self.given)
        self.targets = self._means(subjects) if others else []
        bases = [sample.features[name].basis for name in others]
        left = _split(sample.residuals(self.given, sample.joined(bases), None), bases)
        self.own_share = {k: own_share(one) for k, one in zip(others, left, strict=True)}
        self.left = {k: self._usable(k, one) for k, one in zip(others, left, strict=True)}
        self.unconfirmed = dict.fromkeys(others, 0.0)

    def _means(self, subjects: Sequence[str]) -> list[_Target]:
        """Without those that the kept features explain."""
        columns = [(k, one) for k in subjects for one in self.sample.outcome(k)[0].T]
        return self._left_of([_Target(k, one, self._floor(one)) for k, one in columns])

    def _spreads(self) -> list[_Target]:
        """The sizes of the errors, unless the outcome is one of a few values."""
        return self._left_of(
            [
                replace(one, left=np.abs(one.left))
                for one in self.targets
                if len(pd.unique(self.sample.outcome(one.subject)[0][:, 0])) > _FEW_OUTCOMES
            ]
        )

    def _left_of(self, targets: Sequence[_Target]) -> list[_Target]:
        """Outcomes that show on the same rows share a regression."""
        sample, groups, found = self.sample, dict[bytes, list[_Target]](), []
        for target in targets:
            groups.setdefault(sample.outcome(target.subject)[1].tobytes(), []).append(target)
        for group in groups.values():
            columns = np.column_stack([one.left for one in group])
            left = sample.residuals(self.given, columns, sample.outcome(group[0].subject)[1])
            found += [replace(one, left=k) for one, k in zip(group, left.T.copy(), strict=True)]
        return [one for one in found if one.left.var() > one.floor]

    def _floor(self, outcome: Array) -> float:
        """A table leaves only noise. A rare event has little variance to explain, and matters."""
        if self.cells is not None:
            return _ROUNDING
        return _FLOOR * min(1.0, 3 * _events(outcome) / len(outcome))

    def _restates(self, name: str) -> bool:
        return self.cells is None and self.own_share[name] < _TIED

    def _usable(self, name: str, left: Array) -> Array:
        if self._restates(name) and not self.sample.features[name].has_levels:
            left = left[:, : 1 if self.own_share[name] < NEARLY_FIXED else 3]
        left = left[:, left.var(axis=0) > _ROUNDING]
        return (left - left.mean(axis=0)) / left.std(axis=0)

    def findings(self, thorough: bool) -> list[Finding]:
        """What the first kind of term that finds anything finds."""
        if not self._all.owners:
            return []
        quick = [self._alone, self._in_contexts]
        if (found := self._first(quick, self.targets)) or not thorough:
            return found
        means, spreads = self.targets, self._spreads()
        self.targets = means + spreads
        return (
            self._first(quick, spreads)
            or self._first([self._pairs, self._past], self.targets)
            or self._first([self._triples, self._parities, self._all_together], means)
        )

    def _first(
        self, kinds: Sequence[Callable[[_Target], Iterator[_Term]]], targets: Sequence[_Target]
    ) -> list[Finding]:
        for kind in kinds:
            tested = (self._tested(term, target) for target in targets for term in kind(target))
            if found := [one for one in tested if one]:
                return found
        return []

    def blind_spot(self) -> tuple[float, str | None]:
        """The largest effect that may have been missed, and the subject that it would be on."""
        rows, needed = len(self.sample.rows), -ndtri(self._level(len(self._core.owners) ** 2 + 1))

        def missed(left: Array) -> float:
            by_noise = _DILUTION * (needed + 2) ** 2 / rows
            return float(left.var() * min(1, max(by_noise, needed**2 / _events(left))))

        return max(((missed(one.left), one.subject) for one in self.targets), default=(0.0, None))

    def floor_of(self, name: str) -> float:
        """Smaller effects are put down to the regression."""
        return _FLOOR_IF_RESTATING if self._restates(name) else _FLOOR

    def _level(self, tried: int) -> float:
        return _LEVEL / (2 * tried * max(len(self.targets), 1))

    def _tested(self, term: _Term, target: _Target) -> Finding | None:
        """It has to stand out among rows, and among stretches, as neighbours may err alike."""
        values, left = term.values.astype(float), target.left.astype(float)
        if (spread := values.std()) < _ROUNDING:
            return None
        values = (values - values.mean()) / spread
        slope, level = values @ left / len(left), self._level(term.tried)
        size = abs(slope) * len(left) if not term.learnt else slope * len(left) / math.sqrt(2)
        names = tuple(dict.fromkeys(name for name in term.features if name in self.left))
        restates = (term.is_past and self.cells is None) or any(map(self._restates, names))
        floor = max(target.floor, restates * min(_FLOOR_IF_RESTATING, _OF_THE_ERROR * left.var()))
        error = math.sqrt(max(left @ left, values**2 @ left**2))
        if not names or size < -ndtri(level) * error or slope**2 < floor:
            return None
        stretches = self.sample.stretches
        if size < -stdtrit(stretches.max(), level) * error_by_stretches(values, left, stretches):
            self.unconfirmed |= {name: max(self.unconfirmed[name], slope**2) for name in names}
            return None
        return Finding(names, target.subject, min(float(slope**2), 1.0), term.is_past)

    @cached_property
    def _all(self) -> _Columns:
        return _Columns(self.sample, list(self.left.items()))

    @cached_property
    def _core(self) -> _Columns:
        widths = {name: self.sample.features[name].core.shape[1] for name in self.left}
        return _Columns(self.sample, [(k, one[:, : widths[k]]) for k, one in self.left.items()])

    @cached_property
    def _company(self) -> list[tuple[str, Coded]]:
        """All that a feature may act together with."""
        named = [(name, self.sample.features[name]) for name in (*self.left, *self.kept)]
        return [*named, *(("", one) for one in self.sample.actions)]

    @cached_property
    def _partners(self) -> _Columns:
        return _Columns(self.sample, [(name, one.core) for name, one in self._company])

    def _alone(self, target: _Target) -> Iterator[_Term]:
        columns = self._all
        scores = scores_of(columns.values, columns.squares, target.left[:, None])[:, 0]
        for k in np.flatnonzero(scores > max(3, scores.max() / 2)):
            yield _Term((columns.owners[k],), columns.values[:, k], len(scores))

    def _pairs(self, target: _Target) -> Iterator[_Term]:
        own, partners = self._core, self._partners
        scores = scores_of(own.values, own.squares, partners.values * target.left[:, None])
        for i, k in _largest(scores):
            names = own.owners[i], partners.owners[k]
            yield _Term(names, own.values[:, i] * partners.values[:, k], scores.size)

    def _triples(self, target: _Target) -> Iterator[_Term]:
        own, partners = self._for_triples
        rows = spread_sample(np.arange(len(target.left)), _TRIPLE_ROWS)
        few, weighted = partners.values[rows], own.values[rows] * target.left[rows, None]
        # Times itself or a copy, a feature is a square, and leaves the third to explain alone.
        is_apart = np.not_equal.outer(own.owners, partners.owners)
        if self.cells is None:
            is_apart &= np.abs(own.values[rows].T @ few) < _TIED * len(rows)
        best = []
        for i, column in enumerate(weighted.T):
            # The others come first among the partners, so earlier ones have had their turn.
            first = partners.owners.index(own.owners[i])
            later = first + np.flatnonzero(is_apart[i, first:])
            if len(later) > 1:
                sums = np.triu((few[:, later] * column[:, None]).T @ few[:, later], 1)
                j, k = np.unravel_index(np.abs(sums).argmax(), sums.shape)
                best.append((abs(sums[j, k]), i, later[j], later[k]))
        for _, i, j, k in sorted(best)[-_LIKELIEST:]:
            names = own.owners[i], partners.owners[j], partners.owners[k]
            values = own.values[:, i] * partners.values[:, j] * partners.values[:, k]
            yield _Term(names, values, len(own.owners) * len(partners.owners) ** 2)

    @cached_property
    def _for_triples(self) -> tuple[_Columns, _Columns]:
        width = max(1, _TRIPLE_COLUMNS // len(self._company))
        cores = [(name, one.core[:, :width]) for name, one in self._company]
        own = [(name, one[:, : min(width, 3)]) for name, one in self.left.items()]
        return _Columns(self.sample, own), _Columns(self.sample, cores)

    def _parities(self, target: _Target) -> Iterator[_Term]:
        """Products of any number of signs, solved for on a few rows that may be free of noise."""
        company = [(name, one) for name, one in self._company if one.size > 1]
        if len(company) < 4:
            return
        bits = np.column_stack([one.basis[:, 0] > 0 for _, one in company])
        system = np.column_stack([bits, np.ones(len(bits)), target.left > 0]).astype(int)
        clear = np.argsort(-np.abs(target.left))[: len(bits) // 2]
        rng, width = np.random.default_rng(self.sample.seed), system.shape[1]
        for _ in range(_PARITY_TRIES):
            reduced, rank = nmod_mat(system[rng.choice(clear, width + 6)].tolist(), 2).rref()
            if any(int(reduced[rank - 1, k]) for k in range(width - 1)):  # it has a solution
                solved = np.array(reduced.tolist()[:rank], int)
                used = [k for k in solved.argmax(axis=1)[solved[:, -1] == 1] if k < len(company)]
                signs = (bits[:, used].sum(axis=1, keepdims=True) % 2).astype(np.float32)
                centred = signs - signs.mean()
                if abs(target.left @ centred) > 5 * target.left.std() * np.linalg.norm(centred):
                    left = self.sample.residuals(self.given, signs, None)[:, 0]
                    yield _Term(tuple(company[k][0] for k in used), left, 10**6)
                    return

    def _in_contexts(self, target: _Target) -> Iterator[_Term]:
        """An effect that differs from one kept state and action to the next."""
        columns, (places, members) = self._core, self._contexts
        products = columns.values * target.left[:, None]
        sums, squares = members @ products, members @ products**2
        names, owners = np.unique(columns.owners, return_inverse=True)
        agreement, variance = (
            np.bincount(owners, (one[::2] * one[1::2]).sum(axis=0)) for one in (sums, squares)
        )
        scores = agreement / np.sqrt(variance + _ROUNDING)
        for k in np.flatnonzero(scores > max(3, scores.max() / 2)):
            values = (sums[:, owners == k][places ^ 1] * columns.values[:, owners == k]).sum(axis=1)
            yield _Term((str(names[k]),), values, len(names), learnt=True)

    @cached_property
    def _contexts(self) -> tuple[Array, csr_array]:
        """Each row's context and fold as one number, and the matrix that sums the rows of each."""
        sample, cells = self.sample, self.cells
        if cells is None:
            # Where a dropped feature acts, the errors are larger.
            inputs = sample.joined(one.inputs for one in self.given)
            errors = np.column_stack([np.abs(one.left) for one in self.targets])
            rows = spread_sample(np.arange(len(inputs)), _TRIPLE_ROWS)
            tree = DecisionTreeRegressor(
                max_leaf_nodes=_CONTEXTS, min_samples_leaf=0.01, random_state=0
            )
            cells = tree.fit(inputs[rows], errors[rows]).apply(inputs)
        places, rows = 2 * cells + sample.stretches % 2, np.arange(len(cells))
        shape = 2 * cells.max() + 2, len(rows)
        return places, csr_array((np.ones(len(rows), np.float32), (places, rows)), shape)

    def _all_together(self, target: _Target) -> Iterator[_Term]:
        """Any function of the discrete features, if their values recur together."""
        sample, folds = self.sample, self.sample.stretches % 2
        names = [name for name in self.left if sample.features[name].has_levels]

        def learnt(some: Sequence[str]) -> tuple[float, Array]:
            places = 2 * sample.cells(sample.given([*self.kept, *some])) + folds
            values = np.bincount(places, target.left, places.max() + 2)[places ^ 1]
            products = values * target.left
            return products.sum() / (np.linalg.norm(products) + _ROUNDING), values

        if self.cells is None or len(names) < 2 or (best := learnt(names))[0] < 4:
            return
        for name in names[::-1]:
            fewer = [other for other in names if other != name]
            if (tried := learnt(fewer))[0] >= 0.8 * best[0]:
                names, best = fewer, tried
        yield _Term(tuple(names), best[1], 2 ** min(len(self.left), 20), learnt=True)

    def _past(self, target: _Target) -> Iterator[_Term]:
        """An earlier value of a feature, alone or with the action."""
        for term, owner in self._past_terms:
            if owner is target:
                yield term

    @cached_property
    def _past_terms(self) -> list[tuple[_Term, _Target]]:
        sample, found = self.sample, []
        ones = np.ones((len(sample.rows), 1), np.float32)
        factors = sample.joined([ones, *(one.inputs for one in sample.actions)])[:, :6]
        products = sample.joined(factors * one.left[:, None] for one in self.targets)
        for name in self.left:
            if self._restates(name):
                continue
            past = self._earlier(name)
            scores = scores_of(past, past**2, products)
            if scores.max(initial=0) > 4:
                [(when, product), *_], tried = _largest(scores), len(past.T) * len(factors.T)
                which, factor = divmod(product, factors.shape[1])
                left = sample.residuals(self.given, past[:, [when]], None)[:, 0]
                term = _Term(
                    (name,), left * factors[:, factor], tried * len(self.left), False, True
                )
                found.append((term, self.targets[which]))
        return found

    def _earlier(self, name: str) -> Array:
        """Its last values, its first in the episode, and its mean so far."""
        rows, ages = self.sample.rows, self.sample.trace.age
        column, first = self.sample.log.features[name], rows - ages[rows]
        values = column.codes if self.sample.features[name].is_words else column
        values = numeric.standardized(numeric.filled(values[:, None] * 1.0))[:, 0]
        lags, totals = np.arange(1, _LAGS + 1), np.append(0, np.cumsum(values))
        recent = values[np.maximum(rows[:, None] - lags, 0)] * (lags <= ages[rows, None])
        mean = (totals[rows] - totals[first]) / np.maximum(ages[rows], 1)
        past = np.column_stack([recent, values[first], mean])
        return numeric.standardized(past).astype(np.float32)


def own_share(left: Array) -> float:
    """What a regression left of a feature, whose basis is standardized."""
    return float(left[:, 0].var()) if left.size else 0.0


def scores_of(columns: Array, squares: Array, outcomes: Array) -> Array:
    """In standard errors, how far each standardized column goes with each outcome."""
    variances = np.maximum(squares.T @ outcomes**2, (outcomes**2).sum(axis=0))
    return np.abs(columns.T @ outcomes) / np.sqrt(variances + _ROUNDING)


def error_by_stretches(values: Array, outcome: Array, stretches: Array) -> float:
    """That of the sum of standardized `values` times `outcome`, from whole stretches."""
    slope = values @ outcome / len(values)
    return float(np.linalg.norm(np.bincount(stretches, values * (outcome - slope * values))))


def _largest(scores: Array) -> list[tuple[int, int]]:
    places = np.argsort(-scores, axis=None)[:_LIKELIEST]
    return [divmod(int(place), scores.shape[1]) for place in places]


def _events(values: Array) -> float:
    """About how many rows carry the variance."""
    squares = values.astype(float) ** 2
    return float(squares.sum() ** 2 / (squares @ squares))


def _split(joined: Array, parts: Sequence[Array]) -> list[Array]:
    edges = np.cumsum([0, *(part.shape[1] for part in parts)])
    return [joined[:, start:stop] for start, stop in itertools.pairwise(edges)]
