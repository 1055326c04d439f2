"""What results say about states in blocks."""

from __future__ import annotations

from fractions import Fraction

from absel_verify.core.results import Record
from absel_verify.markov.witness import Event
from absel_verify.model.expressions.numbers import Value


class Quotient(Record, frozen=True, kw_only=True):
    """The `reachable_states` of `components`, which are all that matter, fill `size` blocks."""

    size: int
    reachable_states: int
    components: tuple[str, ...]


class ClusterSplit(Record, frozen=True, kw_only=True):
    """Of the `size` reachable states of `cluster`, `states` should get a label of their own.

    Under `action`, what they predict of `event` lies in `their_range`, and what the others predict
    lies in `others_range`. The two do not overlap.
    """

    cluster: dict[str, Value]
    size: int
    states: tuple[dict[str, Value], ...]
    action: Value
    event: Event
    their_range: tuple[Fraction, Fraction]
    others_range: tuple[Fraction, Fraction]
