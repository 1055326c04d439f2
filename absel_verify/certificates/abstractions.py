"""The abstraction that a certificate is about: writing it, and reading it for a model.

A label of an entry is either read by the model's own reader, or spelled out by the certificate.
What is spelled out may never have a label that means something else to the model.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping
from dataclasses import replace

from absel_verify.certificates.format import (
    AbstractionRecord,
    Certificate,
    Json,
    MemoryRecord,
    Refused,
    distinct,
    read_value,
    require,
    value_json,
)
from absel_verify.core.argument_types import AbstractionLike
from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.memory import HIDDEN, Memories, Memory, unguarded
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, Const, Expr, Var, make, now
from absel_verify.model.factored_mdp import REWARD, Abstraction, Model, keeping
from absel_verify.model.spec.abstractions import abstraction_of, scope_of

_OPERATORS = {op.name: op for op in vars(ops).values() if isinstance(op, ops.Operator)}
_OF_THE_STEP = {"action": ACTION, "reward": REWARD}
_NOT_THE_MODELS = " (not the model's)"


def abstraction_record(model: Model, abstraction: Abstraction) -> AbstractionRecord:
    """An entry is spelled out only if its label does not read back as the same expression."""

    def reads_back(label: str, rule: Rule) -> bool:
        try:
            read = _labelled(model, label)
        except (InputError, Refused):
            return False
        remembers_alike = read.memory.items() <= abstraction.memory.items()
        return remembers_alike and [r.expr for r in read.entries.values()] == [rule.expr]

    spelled_out = {k: r.expr for k, r in abstraction.entries.items() if not reads_back(k, r)}
    memory = Memories(abstraction.memory).behind(spelled_out.values())
    return AbstractionRecord(
        name=abstraction.name + _NOT_THE_MODELS * is_misnamed(model, abstraction),
        keep=list(abstraction.entries),
        expressions={label: _expr_json(expr) for label, expr in spelled_out.items()},
        memory={
            k: MemoryRecord(_expr_json(m.source), m.subject, m.steps) for k, m in memory.items()
        },
    )


def relabelled(model: Model, abstraction: Abstraction) -> Abstraction:
    """`abstraction` with labels that a certificate may use: a function can have any name."""
    taken = {k for k in abstraction.keep if _honest_label(model, abstraction, k) is None}
    entries = {k + _NOT_THE_MODELS * (k in taken): v for k, v in abstraction.entries.items()}
    return replace(abstraction, entries=entries)


def read_abstraction(model: Model, record: AbstractionRecord) -> Abstraction:
    labels, spelled_out = distinct(record.keep), record.expressions
    require(spelled_out.keys() <= set(labels), "an expression belongs to nothing that is kept")
    memory: dict[str, Memory] = {}
    for name, one in record.memory.items():
        source = _read_expr(one.source)
        earlier = {*map(now, [*model.components, *memory]), *_OF_THE_STEP.values()}
        is_memory = source.reads <= earlier and not source.random and now(name) not in earlier
        require(is_memory and name.startswith("prev("), f"{name} is no memory of this model")
        memory[name] = Memory(source, one.subject, one.steps)
    entries = {}
    for label in labels:
        if label in spelled_out:
            entries[label] = Rule(_read_expr(spelled_out[label]))
            continue
        read = _labelled(model, label)
        [entries[label]] = read.entries.values()
        for name, own in read.memory.items():
            require(memory.setdefault(name, own).source is own.source, f"{name} means two things")
    exprs = [rule.expr for rule in entries.values()]
    require(not any(expr.random for expr in exprs), "an abstraction may not draw")
    known = set(map(now, [*model.components, *memory]))
    require(all(expr.reads <= known for expr in exprs), "it keeps what the model does not have")
    return Abstraction(record.name, entries, memory)


def reported_labels(
    model: Model, abstraction: Abstraction, record: AbstractionRecord
) -> dict[str, str]:
    """For each of `abstraction.keep`, a label that cannot mislead. Refuses a redefined name."""
    labels = {label: label for label in abstraction.keep}
    for label in filter(record.expressions.__contains__, abstraction.keep):
        if (honest := _honest_label(model, abstraction, label)) is None:
            raise Refused(f"it gives {label!r} another meaning than the model does")
        labels[label] = honest
    return labels


def reported_name(model: Model, abstraction: Abstraction) -> str:
    """Its name, marked if the model would read that as another abstraction."""
    if is_the_models_own(model, abstraction):
        return abstraction.name
    name = abstraction.name
    meant = _meaning(model, name)
    if meant is None and name.startswith("without "):
        meant = _meaning(model, {"drop": name.removeprefix("without ")})
    return name + _NOT_THE_MODELS * (meant is not None and not show_the_same(meant, abstraction))


def _honest_label(model: Model, abstraction: Abstraction, label: str) -> str | None:
    """`label`, marked if contexts may hide what it names; None if it names something else."""
    expr, memory = abstraction.entries[label].expr, abstraction.memory
    if isinstance(expr, Var) and expr.name == label and label in model.components:
        return label
    own = model.abstractions.get(abstraction.name)
    in_own = own.entries.get(label) if own else None
    is_own = own and in_own and _unfolded(in_own.expr, own.memory) == _unfolded(expr, memory)
    if (meant := _meaning(model, label)) is None:
        return label if is_own or not scope_of(model).knows(label.strip()) else None
    whole = [rule.expr for rule in meant.entries.values()]
    if [_unfolded(one, meant.memory) for one in whole] == [_unfolded(expr, memory)]:
        return label

    def hides(part: Expr, wanted: Expr) -> bool:
        """Whether `part` is either `wanted` or #, whatever the state."""
        wanted = unguarded(wanted, meant.memory, model.hidden)
        is_mark = part in (Const(HIDDEN), Const(model.hidden))
        if is_mark or _unfolded(part, memory) == _unfolded(wanted, meant.memory):
            return True
        if part.op is ops.IF:
            return all(hides(branch, wanted) for branch in part.args[1:])
        if isinstance(part, Var) and isinstance(wanted, Var):
            mine, theirs = memory.get(part.name), meant.memory.get(wanted.name)
            return mine is not None and theirs is not None and hides(mine.source, theirs.source)
        return False

    if len(whole) == 1 and hides(expr, whole[0]):
        return label if is_the_models_own(model, abstraction) else f"{label} in some contexts"
    return label if is_own else None


def _meaning(model: Model, spec: AbstractionLike) -> Abstraction | None:
    """What the model would read. A report calls the empty abstraction "nothing"."""
    try:
        return abstraction_of(model, spec)
    except InputError:
        return keeping([]) if spec == "nothing" else None


def show_the_same(one: Abstraction, other: Abstraction) -> bool:
    """Whether they have the same entries, in any order and under any labels."""

    def shown(each: Abstraction) -> set[Hashable]:
        exprs = (rule.expr for rule in each.entries.values())
        return {_unfolded(expr, each.memory) for expr in exprs if not isinstance(expr, Const)}

    return shown(one) == shown(other)


def _unfolded(expr: Expr, memory: Mapping[str, Memory]) -> Hashable:
    """`expr` as it is written, with what each memory holds in place of its name.

    Two readings of one table are different objects, so expressions cannot be compared themselves.
    """
    if isinstance(expr, Var) and expr is now(expr.name) and expr.name in memory:
        return "prev", _unfolded(memory[expr.name].source, memory)
    if expr.op is None:
        return expr
    rows = expr.op.apply.patterns if isinstance(expr.op.apply, ops.Rows) else expr.op
    return rows, *(_unfolded(arg, memory) for arg in expr.args)


def is_the_models_own(model: Model, abstraction: Abstraction) -> bool:
    """Whether the model has an abstraction of this name that shows the same."""
    own = model.abstractions.get(abstraction.name)
    return own is not None and show_the_same(own, abstraction)


def is_misnamed(model: Model, abstraction: Abstraction) -> bool:
    """Whether its name is taken by another of the model's. A component may always name itself."""
    name, exprs = abstraction.name, [rule.expr for rule in abstraction.entries.values()]
    is_taken = name in model.abstractions and exprs != [now(name)]
    return is_taken and not is_the_models_own(model, abstraction)


def names_in(model: Model) -> list[str]:
    """All that an abstraction can keep or drop by name."""
    return [*model.components, *model.features]


def new_components(model: Model, certificate: Certificate) -> tuple[str, ...]:
    """What the model has, and did not have when the certificate was written.

    A `drop` would keep these today, and the certificate says nothing about keeping them.
    """
    known, name = certificate.model.knows, certificate.abstraction.name
    if known is None:
        # Version 0.1.0 listed no components, but named a `drop` by what it left out.
        if certificate.model.hash == model.summary.hash or not name.startswith("without "):
            return ()
        known = [*certificate.abstraction.keep, *model.features]
        for dropped in name.removeprefix("without ").split(","):
            with contextlib.suppress(InputError):
                known += abstraction_of(model, [dropped]).reads
    old = set(known)
    return tuple(name for name in names_in(model) if name not in old)


def _labelled(model: Model, label: str) -> Abstraction:
    read = keeping([label]) if label in model.components else abstraction_of(model, [label])
    require(len(read.entries) == 1, f"{label} is not one entry of an abstraction")
    return read


def _expr_json(expr: Expr) -> Json:
    if isinstance(expr, Var):
        return {"component" if expr is now(expr.name) else "step": expr.name}
    if isinstance(expr, Const):
        return {"value": value_json(expr.value)}
    assert expr.op is not None
    parts = list(map(_expr_json, expr.args))
    if isinstance(rows := expr.op.apply, ops.Rows):
        return {"rows": value_json(rows.patterns), "of": parts}
    return {"operator": expr.op.name, "of": parts}


def _read_expr(data: Json) -> Expr:
    match data:
        case {"component": str(name)}:
            return now(name)
        case {"step": str(name)}:
            return _OF_THE_STEP[name]
        case {"value": item}:
            return Const(read_value(item))
        case {"rows": [*table], "of": [*parts]}:
            rows = [tuple(c if c is ops.ANYTHING else read_value(c) for c in r) for r in table]
            return make(ops.Operator("row", ops.Rows(rows)), *map(_read_expr, parts))
        case {"operator": str(name), "of": [*parts]}:
            return make(_OPERATORS[name], *map(_read_expr, parts))
    raise Refused(f"{data!r:.40} is no expression")
