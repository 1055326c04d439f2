"""The certificate file: its records, and how values and numbers are written in it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

import msgspec
from flint import fmpq

from absel_verify.certificates.result import Advice, Claim
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text
from absel_verify.model.expressions.numbers import Number, Value, fraction, probability, tidy
from absel_verify.model.expressions.tree import Kind

CERTIFICATE_FORMAT = 1

# Values and expressions nest without limit, so `read_value` and `_read_expr` check them.
Json = object

_MAX_BYTES = 1 << 30
_WRITE_ONE = "Write a certificate with `absel-verify check --certificates DIR`."
_EXACT = re.compile(r"-?[0-9]+(/[1-9][0-9]*)?")


class Refused(Exception):
    """The certificate does not show its claim. The message says which step fails."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Refused(otherwise)


class _Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class _Evidence(_Record, frozen=True, tag_field="kind"):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class GraphEvidence(_Evidence, frozen=True, tag="graph"):
    components: Sequence[str]
    fresh: Sequence[str]


class OneStepEvidence(_Evidence, frozen=True, tag="one-step"):
    pass


class InvariantEvidence(_Evidence, frozen=True, tag="invariant"):
    components: Sequence[str]
    fixed: Sequence[str]


StoredBases = Sequence[Sequence[Sequence[tuple[int, fmpq]]]]  # bases, vectors, (state, weight)
StoredOutcome = tuple[fmpq, int | None, fmpq]  # reward, next row or None at the end, probability


class BasisEvidence(_Evidence, frozen=True, tag="basis"):
    components: Sequence[str]
    states: Sequence[Json]
    bases: StoredBases
    table: Sequence[Sequence[tuple[Json, Sequence[StoredOutcome]]]]


class RegionRecord(_Record, frozen=True):
    hidden: Sequence[str]
    helpers: Sequence[tuple[Kind, str]]
    components: Sequence[str]
    states: Sequence[Json]
    bases: StoredBases


class LocalEvidence(_Evidence, frozen=True, tag="local"):
    components: Sequence[str]
    regions: Sequence[RegionRecord]


class StepRecord(_Record, frozen=True):
    action: Json
    reward: fmpq
    state: Mapping[str, Json]


class HistoryRecord(_Record, frozen=True):
    start: Mapping[str, Json]
    steps: Sequence[StepRecord]
    forecast: fmpq


class EventRecord(_Record, frozen=True, forbid_unknown_fields=True):
    """One of the last two alone, or else all of the others that are given."""

    state: Mapping[str, Json] | None = None
    reward: fmpq | None = None
    ended: bool | None = None
    available: bool = False
    mean_reward: bool = False


class WitnessEvidence(_Evidence, frozen=True, tag="witness"):
    action: Json
    event: EventRecord
    histories: Sequence[HistoryRecord]


Evidence = (
    GraphEvidence
    | OneStepEvidence
    | InvariantEvidence
    | BasisEvidence
    | LocalEvidence
    | WitnessEvidence
)


class BoundRecord(_Record, frozen=True):
    """One vector of (state, value), or one for each step of a horizon, and what they show."""

    bound: fmpq
    margin: fmpq
    components: Sequence[str]
    states: Sequence[Json]
    vectors: Sequence[Sequence[tuple[int, fmpq]]]


class PolicyRecord(_Record, frozen=True):
    """A table for each vector. A row has the values of `reads`, and (action, probability)."""

    reads: Sequence[str]
    tables: Sequence[Sequence[tuple[Json, Sequence[tuple[Json, fmpq]]]]]
    earns: BoundRecord


class ControllerRecord(_Record, frozen=True):
    """A node has its action, and (view, next node). A state of `earns` is [node, hidden state]."""

    views: Sequence[Json]
    nodes: Sequence[tuple[Json, Sequence[tuple[int, int]]]]
    earns: BoundRecord


StoredWeights = Sequence[tuple[int, fmpq]]
StoredRow = Sequence[tuple[int, StoredWeights]]  # for some views, weights of points


class PointRecord(_Record, frozen=True):
    """Weights of states, what they are worth at most, and a row for some actions' positions."""

    weights: StoredWeights
    ceiling: fmpq
    rows: Sequence[tuple[int, StoredRow]]


class CeilingRecord(_Record, frozen=True):
    """A state is [steps left, hidden state], and has a score for each action."""

    bound: fmpq
    margin: fmpq
    penalty: fmpq
    components: Sequence[str]
    views: Sequence[Json]
    states: Sequence[Json]
    scores: Sequence[Sequence[fmpq]]
    points: Sequence[PointRecord]
    start: StoredRow


class ValuesRecord(_Record, frozen=True):
    """`best` reads components. The others but `optimum` see only the abstraction."""

    optimum: BoundRecord
    policy: PolicyRecord | None = None
    controller: ControllerRecord | None = None
    best: PolicyRecord | None = None
    ceiling: CeilingRecord | None = None


class AdviceRecord(_Record, frozen=True):
    """Unless it is `shown`, the writer found no bounds that show it."""

    word: Advice
    max_loss: str
    shown: bool


class ModelRecord(_Record, frozen=True):
    """`knows` lists its components and features. Version 0.1.0 did not write that."""

    name: str
    hash: str
    knows: Sequence[str] | None = None


class MemoryRecord(_Record, frozen=True):
    source: Json
    subject: str
    steps: int


class AbstractionRecord(_Record, frozen=True):
    name: str
    keep: Sequence[str]
    expressions: Mapping[str, Json]
    memory: Mapping[str, MemoryRecord] = {}


class Certificate(_Record, frozen=True):
    model: ModelRecord
    abstraction: AbstractionRecord
    markov: Claim | None = None
    evidence: Evidence | None = None
    values: ValuesRecord | None = None
    advice: AdviceRecord | None = None


def read_document(path: PathLike) -> dict[str, Json]:
    text, place = read_text(path, max_bytes=_MAX_BYTES), Place(str(path))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        place = Place(str(path), getattr(error, "lineno", None))
        raise InputError("the file is not whole JSON", _WRITE_ONE, place) from None
    return with_header(document, place)


def with_header(document: Json, place: Place) -> dict[str, Json]:
    if not isinstance(document, dict) or document.get("kind") != "certificate":
        raise InputError("this is not a certificate", _WRITE_ONE, place)
    version = document.get("format")
    if type(version) is not int or version != CERTIFICATE_FORMAT:
        raise InputError(
            f"the certificate has format {version!r}, and this version reads {CERTIFICATE_FORMAT}",
            "Upgrade absel-verify, or write the certificate again.",
            place,
        )
    return document


def decoded(document: Json) -> Certificate:
    def read(wanted: type, data: Json) -> Json:
        return read_exact(data) if wanted is fmpq else data

    try:
        return msgspec.convert(document, Certificate, dec_hook=read)
    except msgspec.ValidationError as error:
        raise Refused(f"it is damaged ({error!s:.160})") from None


def encoded(record: msgspec.Struct) -> dict[str, Json]:
    return dict(msgspec.to_builtins(record, enc_hook=exact_text))


def exact_text(number: Number | fmpq) -> str:
    # FLINT prints integers of any length, which Python refuses to.
    return str(number if isinstance(number, fmpq) else probability(number))


def read_exact(text: Json) -> fmpq:
    if not isinstance(text, str) or not _EXACT.fullmatch(text):
        raise Refused(f"{text!r:.40} is no exact number")
    return fmpq(text)


def as_number(exact: fmpq) -> Number:
    return tidy(fraction(exact))


def value_json(item: Value) -> Json:
    """Integers and words stand as they are, so a fraction needs a mark to tell it from a word."""
    if isinstance(item, tuple):
        return list(map(value_json, item))
    return {"exact": exact_text(item)} if isinstance(item, Fraction) else item


def read_value(data: Json) -> Value:
    if isinstance(data, list):
        return tuple(map(read_value, data))
    if isinstance(data, dict):
        return as_number(read_exact(data["exact"]))
    require(type(data) in (int, str), f"{data!r:.40} is not a value")
    return data


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    require(len(set(names)) == len(names), "a list of different names is expected")
    return tuple(names)
