"""A log's columns as codes, each made once, with real values in bins."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from absel_verify.core.defaults import DEFAULT_BINS, MAX_BINS
from absel_verify.core.errors import InputError
from absel_verify.logs.data.columns import (
    Codes,
    Column,
    binned_codes,
    codes_within,
    combined,
    compact,
    exact_codes,
    is_words,
    sampled_values,
)
from absel_verify.logs.data.log import Log
from absel_verify.logs.features.observed import Feature
from absel_verify.model.expressions.memory import unused_mark

# With more distinct values than these, fractions count as real values, and so do whole numbers
# if bins are asked for.
_FEW_FRACTIONS = 32
_FEW_WHOLE_NUMBERS = 100
_FEW_REWARDS = 64
_REWARD_RANKS = 2**15


class Discretizer:
    def __init__(self, log: Log, bins: int | None) -> None:
        if bins is not None and (not isinstance(bins, int) or not 2 <= bins <= MAX_BINS):
            raise InputError(f"bins is {bins}", f"Give a whole number from 2 to {MAX_BINS:,}.")
        self.log, self.bins, self.rows = log, bins, len(log.reward)
        self._kept: dict[str, Codes] = {}
        self._coarse: dict[str, Codes] = {}

    def kept(self, feature: Feature) -> Codes:
        """An entry of an abstraction."""
        name = next((k for k, one in self.log.features.items() if one is feature.values), "")
        found = self._kept.get(name) or self._discrete(feature.values)
        if name:
            self._kept[name] = found
        if not feature.hides:
            return found
        codes = compact(np.where(feature.hidden, np.int32(found.size), found.codes))
        return Codes(codes, [*found.labels, unused_mark(found.labels)], found.binned)

    def coarse(self, feature: str) -> Codes:
        """A feature as a predictor, for which few ranges do better than many values."""
        if feature not in self._coarse:
            column, known = self.log.features[feature], self._kept.get(feature)
            if known is None or known.binned or known.size > _FEW_FRACTIONS:
                known = codes_within(column, _FEW_FRACTIONS, DEFAULT_BINS)
            self._coarse[feature] = known
        return self._coarse[feature]

    @cached_property
    def action(self) -> Codes:
        parts = [self._discrete(column) for column in self.log.actions.values()]
        if len(parts) == 1:
            return parts[0]
        joint, _ = combined([(part.codes, part.size) for part in parts], self.rows)
        used, rows = np.unique(joint, return_index=True)
        labels = [
            f"[{', '.join(str(part.labels[part.codes[row]]) for part in parts)}]"
            for row in rows[used >= 0]
        ]
        codes = np.searchsorted(used, joint) - int(used[0] < 0)
        return Codes(compact(codes), labels, any(part.binned for part in parts))

    @cached_property
    def reward(self) -> Codes:
        """The reward's values if they are few, and otherwise its quartiles."""
        return codes_within(self.log.reward, _FEW_REWARDS, 4)

    @cached_property
    def fine_reward(self) -> Codes:
        """The reward finely enough to rank it within any one state and action."""
        if not self.reward.binned:
            return self.reward
        return codes_within(self.log.reward, _REWARD_RANKS, _REWARD_RANKS)

    @cached_property
    def ended(self) -> Codes:
        return Codes(self.log.ended, [False, True])

    def is_real(self, column: Column) -> bool:
        """Whether it would have to be cut into ranges."""
        if is_words(column) or (column.dtype.kind != "f" and self.bins is None):
            return False
        values = sampled_values(column)
        if np.any(values != np.round(values)):
            return len(values) > (self.bins or _FEW_FRACTIONS)
        return self.bins is not None and len(values) > max(self.bins, _FEW_WHOLE_NUMBERS)

    def _discrete(self, column: Column) -> Codes:
        bins = self.bins or DEFAULT_BINS
        return binned_codes(column, bins) if self.is_real(column) else exact_codes(column)
