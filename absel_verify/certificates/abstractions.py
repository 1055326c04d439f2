"""The abstraction that a certificate is about: writing it, and reading it for a model."""

from __future__ import annotations

import contextlib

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
from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.memory import Memories, Memory
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, Const, Expr, Var, make, now
from absel_verify.model.factored_mdp import REWARD, Abstraction, Model, keeping
from absel_verify.model.spec.abstractions import abstraction_of

_OPERATORS = {op.name: op for op in vars(ops).values() if isinstance(op, ops.Operator)}
_OF_THE_STEP = {"action": ACTION, "reward": REWARD}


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
        name=abstraction.name + " (not the model's)" * is_misnamed(model, abstraction),
        keep=list(abstraction.entries),
        expressions={label: _expr_json(expr) for label, expr in spelled_out.items()},
        memory={
            k: MemoryRecord(_expr_json(m.source), m.subject, m.steps) for k, m in memory.items()
        },
    )


def read_abstraction(model: Model, record: AbstractionRecord) -> Abstraction:
    labels, spelled_out = distinct(record.keep), record.expressions
    require(spelled_out.keys() <= set(labels), "an expression belongs to nothing that is kept")
    memory: dict[str, Memory] = {}
    for name, one in record.memory.items():
        source = _read_expr(one.source)
        earlier = {*map(now, [*model.components, *memory]), *_OF_THE_STEP.values()}
        is_memory = source.reads <= earlier and not source.random and now(name) not in earlier
        require(is_memory, f"{name} is no memory of this model")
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


def is_the_models_own(model: Model, abstraction: Abstraction) -> bool:
    """Whether the model has an abstraction of this name that shows the same."""

    def shown(one: Abstraction) -> set[str]:
        # Compared as written, since two readings of one table are different objects.
        entries = {repr(_expr_json(rule.expr)) for rule in one.entries.values()}
        return entries | {repr((k, _expr_json(m.source))) for k, m in one.memory.items()}

    own = model.abstractions.get(abstraction.name)
    return own is not None and shown(own) == shown(abstraction)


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
    if "component" in data:
        return now(data["component"])
    if "step" in data:
        return _OF_THE_STEP[data["step"]]
    if "value" in data:
        return Const(read_value(data["value"]))
    parts = map(_read_expr, data["of"])
    if "rows" in data:
        rows = [tuple(c if c is ops.ANYTHING else read_value(c) for c in r) for r in data["rows"]]
        return make(ops.Operator("row", ops.Rows(rows)), *parts)
    return make(_OPERATORS[data["operator"]], *parts)
