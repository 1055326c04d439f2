"""Which features of a log matter: those that predict the reward, the end or one that matters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace
from sklearn.ensemble import HistGradientBoostingRegressor

from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.logs.data.columns import Array, spread_sample
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.data.log import Log
from absel_verify.logs.independence.regression_rows import RegressionRows
from absel_verify.logs.study.plausible_models import time_limit
from absel_verify.logs.study.results import FeatureType, Lack, Shortfall
from absel_verify.logs.study.sample import END, REWARD, Coded, Sample, lacks_an_action
from absel_verify.logs.study.screen import (
    NEARLY_FIXED,
    Finding,
    Screen,
    error_by_stretches,
    own_share,
    scores_of,
)
from absel_verify.model.graph.summary import Relevance

_FEWEST_ROWS = 200
# Strong effects are sought on few rows first. A long log is sampled from end to end.
_QUICK_ROWS = 4000
_MOST_ROWS, _MOST_CELLS, _ROWS_IF_WIDE = 100_000, 2_000_000, 20_000
_RARE = 0.05
_ROWS_AN_ACTION = 30
_FEWEST_CHANGES = 10
# Shares that nothing predicts: of the action, and of a feature once the action is known.
_NO_EXPLORATION, _GIVEN_AWAY = 0.08, 0.2
_CLEAR = 5.5  # standard errors
_SHOWN = {REWARD: "the reward", END: "the end"}


def types_of(log: Log, tolerance: float, seed: int) -> tuple[FeatureType, ...]:
    """A feature is irrelevant only if effects above `tolerance` are ruled out."""
    trace = RegressionRows(log, {})
    if len(trace.usable) < _FEWEST_ROWS:
        shortfall = Shortfall(lack=Lack.ROWS, rows_needed=_ROWS_IF_WIDE // 2)
        return tuple(_undecided(name, shortfall) for name in log.features)
    most = min(_MOST_ROWS, max(_ROWS_IF_WIDE, _MOST_CELLS // max(len(log.features), 1)))
    sizes = (_QUICK_ROWS, most) if len(trace.usable) > 2 * _QUICK_ROWS else (most,)
    search = _Search([Sample(trace, _rows(trace, size), seed % 2**32) for size in sizes])
    judge = _Judge(search, search.run(), tolerance)
    return tuple(map(judge.type_of, log.features))


def _rows(trace: RegressionRows, most: int) -> Array:
    """Rare rewards and ends are kept, as they may be all that there is to learn from."""
    rows = spread_sample(trace.usable, most)
    for rare in (trace.unusual_rewards, trace.usable[trace.log.ended[trace.usable] == 1]):
        if len(rare) <= len(trace.usable) * _RARE:
            rows = np.union1d(rows, spread_sample(rare, int(most * _RARE)))
    return rows


class _Search:
    """Add what predicts, drop what the rest makes needless, and add again until nothing does."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples, self.sample = samples, samples[-1]
        self.varying = [name for name, one in self.sample.features.items() if one.size > 1]
        self.evidence: dict[str, list[Finding]] = {}
        self.twins: dict[str, tuple[str, ...]] = {}

    @property
    def kept(self) -> list[str]:
        return [name for name in self.varying if name in self.evidence]

    def run(self) -> Screen:
        """The last screen, which found nothing."""
        screen = self._grown(self.samples)
        before, last = self.kept, max(map(self.varying.index, self.kept), default=0)
        # Of features that fix each other, the first columns are taken for the originals.
        for name in self.varying[:last]:
            if name in self.twins or screen.own_share.get(name, 1) < NEARLY_FIXED:
                self.evidence[name] = []
        self._prune()
        return screen if self.kept == before else self._grown(self.samples[-1:])

    def _grown(self, samples: Iterable[Sample]) -> Screen:
        for sample in samples:
            is_last, subjects = sample is self.sample, [REWARD, END, *self.kept]
            while True:
                announce(f"{len(self.kept)} features matter so far")
                kept, whole = self.kept, len(subjects) == len(self.kept) + 2
                dropped = [name for name in self.varying if name not in kept]
                self.twins = {k: by for k in dropped if (by := self.sample.fixed_by(k, kept))}
                others = [name for name in dropped if name not in self.twins]
                screen = Screen(sample, kept, subjects, others)
                found = screen.findings(thorough=is_last and whole)
                if not found and (whole or not is_last):
                    break
                for finding in found:
                    for name in finding.features:
                        self.evidence.setdefault(name, []).append(finding)
                self._drop_twins([name for name in self.kept if name not in kept])
                # What has just come in, and what it came in for, is likeliest to need more.
                new = (name for one in found for name in (one.subject, *one.features))
                every = [REWARD, END, *self.kept]
                subjects = [name for name in dict.fromkeys(new) if name in every] or every
        return screen

    def _drop_twins(self, names: Sequence[str]) -> None:
        for name in names[::-1]:
            if self.sample.fixed_by(name, [other for other in self.kept if other != name]):
                del self.evidence[name]

    def _prune(self) -> None:
        self._drop_twins(self.kept)
        for name in self.kept[::-1]:
            announce(f"trying without {name}")
            rest = [other for other in self.kept if other != name]
            screens = (Screen(one, rest, [REWARD, END, *rest], [name]) for one in self.samples)
            tries = (one.findings(thorough=one.sample is self.sample) for one in screens)
            self.evidence[name] = next(filter(None, tries), [])
            if not self.evidence[name]:
                del self.evidence[name]
        # Features may predict only one another, once what they came in for has gone.
        reached = [REWARD, END]
        while rest := [name for name in self.kept if name not in reached]:
            more = [k for k in rest if any(one.subject in reached for one in self.evidence[k])]
            if not more:
                found = Screen(self.sample, reached[2:], reached, rest).findings(thorough=True)
                more = [name for name in rest if any(name in one.features for one in found)]
            if not more:
                break
            reached += more
        self.evidence = {name: found for name, found in self.evidence.items() if name in reached}


class _Judge:
    """Puts a finished search into types."""

    def __init__(self, search: _Search, screen: Screen, tolerance: float) -> None:
        self.search, self.sample, self.screen = search, search.sample, screen
        self.tolerance, (self.missed, self.weakest) = tolerance, screen.blind_spot()

    def type_of(self, name: str) -> FeatureType:
        independent, is_noise = self._noise.get(name, (False, False))
        return replace(self._relevance(name), independent=independent, iid_noise=is_noise)

    def _relevance(self, name: str) -> FeatureType:
        search, screen, typed = self.search, self.screen, partial(FeatureType, name=name)
        if name not in search.varying and _is_constant(self.sample.log, name):
            return typed(relevance=Relevance.CONSTANT, reason="it has one value")
        if name in search.evidence:
            best = max(search.evidence[name], key=lambda one: one.effect)
            cause = " with ".join([name, *(k for k in best.features if k != name)][:4])
            reason = f"{'the past of ' * best.is_past}{cause} → {_shown(best.subject)}"
            return typed(relevance=Relevance.RELEVANT, reason=reason, effect=best.effect)
        twins = search.twins.get(name, ())
        is_copy = len(twins) == 1 and self.sample.fixed_by(twins[0], [name])
        size = 0.0 if twins else max(self.missed, 2 * screen.unconfirmed.get(name, 0))
        if not is_copy and (shortfall := self._shortfall(name, size)):
            return _undecided(name, shortfall)
        relevance = Relevance.REDUNDANT
        if twins:
            reason = f"it is a {'copy' if is_copy else 'function'} of {listed(twins)}"
        elif screen.own_share[name] < NEARLY_FIXED:
            reason = "the relevant features all but fix it"
        elif name in self._feeds:
            reason = f"{name} → next({self._feeds[name]}), which does not matter"
        else:
            relevance, reason = Relevance.EMPTY, "it predicts nothing that matters"
        size = 0.0 if twins else max(math.ceil(1000 * size) / 1000, screen.floor_of(name))
        return typed(relevance=relevance, reason=reason, ruled_out=size, fixed_by=twins)

    def _shortfall(self, name: str, ruled_out: float) -> Shortfall | None:
        rows, own = self.sample.log.summary.rows, self.sample.features[name]
        if self._of_the_log:
            return self._of_the_log
        if np.count_nonzero(np.diff(own.ranks)) < _FEWEST_CHANGES:
            return Shortfall(lack=Lack.VARIATION, about=name)
        if name in self._given_away:
            return Shortfall(lack=Lack.CONFOUNDED, about=name)
        if ruled_out <= self.tolerance:
            return None
        if ruled_out > self.missed:
            return Shortfall(lack=Lack.VARIATION, about=name)
        needed = float(f"{rows * max(2, 1.5 * ruled_out / self.tolerance):.1g}")
        return Shortfall(lack=Lack.ROWS, about=_shown(self.weakest), rows_needed=int(needed))

    @cached_property
    def _of_the_log(self) -> Shortfall | None:
        """What keeps this log from clearing any feature."""
        sample = self.sample
        if not any(sample.outcome(subject)[0].size for subject in (REWARD, END)):
            return Shortfall(lack=Lack.REWARDS)
        counts = [np.bincount(one.ranks) for one in sample.actions if one.has_levels]
        if lacks_an_action(sample.log) or any(one.min() < _ROWS_AN_ACTION for one in counts):
            return Shortfall(lack=Lack.ACTIONS)
        if _hides_ends(sample.log):
            return Shortfall(lack=Lack.ENDS)
        is_unseen = any(sample.outcome(name)[1].sum() < _FEWEST_ROWS for name in self.search.kept)
        # Where every step ends its episode, there is no next state to predict.
        if is_unseen and not sample.log.ended[sample.rows].all():
            return Shortfall(lack=Lack.ROWS, about="the next state")
        if self._action_noise() < _NO_EXPLORATION:
            return Shortfall(lack=Lack.EXPLORATION)
        return None

    def _action_noise(self) -> float:
        """The least share of any part of the action that the features do not predict."""
        sample, shares = self.sample, []
        given = sample.given(self.search.varying, acted=False)
        inputs = sample.joined(one.basis[:, :1] for one in given)
        rows = spread_sample(np.arange(len(inputs)), 3 * _QUICK_ROWS)
        held = sample.stretches[rows] % 4 == 0
        for action in (one for one in sample.actions if one.size > 1 and given):
            values = action.basis[:, :1]
            left = sample.residuals(given, values, None)[:, 0]
            trees = HistGradientBoostingRegressor(
                learning_rate=0.3, max_iter=60, early_stopping=True, random_state=0
            )
            trees.fit(inputs[rows[~held]], values[rows[~held], 0])
            missed = values[rows[held], 0] - trees.predict(inputs[rows[held]])
            shares.append(min(left.var(), missed.var()))
        return float(min(shares, default=1.0))

    @cached_property
    def _given_away(self) -> set[str]:
        """The features that the action shows, so that their effects cannot be told from its."""
        sample, shares = self.sample, self.screen.own_share
        names = [name for name, share in shares.items() if share < _GIVEN_AWAY]
        values = sample.joined(sample.features[name].basis[:, :1] for name in names)
        left = sample.residuals(sample.given(self.search.kept, acted=False), values, None)
        alone = {name: own_share(left[:, [k]]) for k, name in enumerate(names)}
        return {k for k in names if alone[k] > max(shares[k] / _GIVEN_AWAY, 5 * NEARLY_FIXED)}

    @cached_property
    def _feeds(self) -> Mapping[str, str]:
        """For a dropped feature, another whose next value it predicts."""
        sample, left, found = self.sample, self.screen.left, {}
        owners = [name for name, columns in left.items() for _ in columns.T[:3]]
        columns = sample.joined(one[:, :3] for one in left.values())
        squares, given = columns**2, sample.joined(one.inputs for one in self.screen.given)
        for name in left:
            outcome, known = sample.outcome(name)
            outcome = np.hstack([outcome[:, :3], np.abs(outcome[:, :1])])
            own = np.hstack([sample.features[name].basis, given, known[:, None]]) * known[:, None]
            weights = np.linalg.lstsq((own.T @ own).astype(float), own.T @ outcome, rcond=1e-5)[0]
            if (rest := outcome - own @ weights.astype(np.float32)).size:
                scores = scores_of(columns, squares, rest * (rest.var(axis=0) > NEARLY_FIXED))
                for k in np.flatnonzero(scores.max(axis=1) > _CLEAR):
                    pair = columns[:, k], rest[:, scores[k].argmax()]
                    is_clear = abs(np.dot(*pair)) > _CLEAR * error_by_stretches(
                        *pair, sample.stretches
                    )
                    if is_clear and owners[k] != name:
                        found[owners[k]] = name
        return found

    @cached_property
    def _noise(self) -> dict[str, tuple[bool, bool]]:
        """Whether nothing was seen to predict its next value, and nothing to go with its value."""
        sample, found = self.sample, {}
        if sample.moved.sum() < _QUICK_ROWS // 4:
            return {}
        cores = {name: sample.features[name].core for name in self.search.varying}
        owners = np.array([name for name, core in cores.items() for _ in core.T])
        paid = sample.outcome(REWARD)[0]
        now = sample.joined([*cores.values(), *(one.core for one in sample.actions), paid])
        squares = now**2
        for name, core in cores.items():
            then = sample.outcome(name)[0][:, :3]
            sizes = np.abs(then[:, :1]) - np.abs(then[sample.moved, :1]).mean(axis=0)
            then = np.hstack([then, sizes * sample.moved[:, None]])
            independent = 0 < scores_of(now, squares, then).max(initial=0) < _CLEAR
            tied = independent and scores_of(now, squares, core)[: len(owners)][owners != name]
            found[name] = bool(independent), bool(independent and np.all(tied < _CLEAR))
        return found


def _undecided(name: str, shortfall: Shortfall) -> FeatureType:
    reason = "no effect was found, and none is ruled out"
    return FeatureType(name=name, relevance=Relevance.UNDECIDED, reason=reason, shortfall=shortfall)


def _hides_ends(log: Log) -> bool:
    """Whether many episodes end before any time limit, in a way that the log does not tell."""
    is_last = np.append(log.starts[1:], False) & np.isfinite(log.reward)
    is_early = run_lengths(log.continues) + 1 != time_limit(log)
    return bool((is_last & is_early & ~log.end_known).sum() > max(2, log.summary.episodes / 20))


def _is_constant(log: Log, name: str) -> bool:
    return Coded(log.features[name], np.flatnonzero(np.isfinite(log.reward))).size == 1


def _shown(subject: str | None) -> str:
    return _SHOWN.get(subject or REWARD, f"next({subject})")
