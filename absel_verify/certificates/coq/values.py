"""Bounds on values as theorems in a Coq file. proofs/Returns.v says what they mean."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from flint import fmpq

from absel_verify.certificates.coq.file import CoqFile, fraction_term
from absel_verify.certificates.coq.rules import RuleWriter, require_few_runs
from absel_verify.certificates.coq.tables import TableWriter
from absel_verify.certificates.format import BoundRecord, ValuesRecord
from absel_verify.certificates.process import Process, Vector, model_process
from absel_verify.certificates.reduction import slice_of
from absel_verify.certificates.values import (
    ABOVE,
    BELOW,
    NOTHING,
    Backups,
    Choices,
    LossLimit,
    PolicyTables,
    consulted,
    every_action,
    following,
    lost_share,
    read_tables,
    read_vectors,
)
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ZERO, Distribution, fraction
from absel_verify.model.factored_mdp import Abstraction, Model, State
from absel_verify.model.inference.variable_elimination import tuple_getter

MAX_TRANSITIONS = 150_000
_MAX_ENTRIES = 20_000
_GRID = 10**6

Writer = RuleWriter | TableWriter


def prove_values(
    writer: Writer,
    model: Model,
    abstraction: Abstraction,
    values: ValuesRecord,
    limit: LossLimit | None,
) -> None:
    """Raises `TooLarge` before it has written anything, if it does."""
    file, policy = writer.file, values.policy
    process = _process(writer, model, NOTHING, values.optimum)
    ceiling = _vectors(model, process, values.optimum, every_action(process))
    if policy:
        seen = consulted(abstraction, policy.reads)
        own = _process(writer, model, seen, policy.earns)
        tables = read_tables(policy)
        if isinstance(writer, TableWriter):
            part = tuple_getter([list(abstraction.entries).index(k) for k in seen.entries])
            views = set(map(own.view, own.reachable(MAX_TRANSITIONS)))
            tables = [
                {y: t[part(y)] for y in sorted(views, key=str) if part(y) in t} for t in tables
            ]
        floor = _vectors(model, own, policy.earns, following(own, tables))
    file.needs("Bounds")
    file.say("No agent earns more than this, whatever it sees or remembers.")
    file.add(f"Definition discount := {fraction_term(model.discount)}.")
    steps = "None" if model.horizon is None else f"Some (N.to_nat {model.horizon})"
    file.add(f"Definition horizon : option nat := {steps}.")
    high = file.number(values.optimum.bound)
    if isinstance(writer, RuleWriter):
        by = f"sliced_ceiling_sound rules {writer.components(process.names)}"
    else:
        by = "whole_ceiling_sound model (proj1 tables)"
    evidence = _evidence(writer, model, values.optimum, ceiling, ABOVE)
    claim = f"optimum_at_most model discount horizon ({fraction_term(values.optimum.bound)})"
    file.prove("ceiling", claim, f"{by} discount horizon {evidence} {high}")
    if not policy:
        return
    file.say("This policy reads only what the abstraction shows, and earns at least so much.")
    if isinstance(writer, RuleWriter):
        mask = writer.mask(abstraction.entries, seen.entries)
        rows = _tables(file, tables, writer.state, file.value, "value")
        file.add(f"Definition tables_of_policy := policy_of {rows}.")
        file.add(f"Definition policy t y := tables_of_policy t (masked {mask} y).")
        by = f"sliced_floor_sound rules {writer.components(own.names)} shown {mask}"
        by += " discount horizon tables_of_policy"
    else:
        rows = _tables(file, tables, writer.view, writer.action, "N")
        file.add(f"Definition policy := policy_of {rows}.")
        by = "whole_floor_sound model view (proj1 tables) discount horizon policy"
    file.add(f"Definition player := memoryless {writer.view_term} horizon policy.")
    low = file.number(policy.earns.bound)
    evidence = _evidence(writer, model, policy.earns, floor, BELOW)
    claim = f"earns_at_least model discount horizon player ({fraction_term(policy.earns.bound)})"
    file.prove("earnings", claim, f"{by} {evidence} {low}")
    file.say("So the abstraction loses no more than this, even without memory.")
    most = _limit(policy.earns.bound, values.optimum.bound, limit)
    by = f"check_loss_sound model discount horizon _ policy {low} {high} {most} ceiling earnings"
    file.prove("loss", f"loses_at_most model discount horizon {writer.view_term} {most}", by)


def _limit(low: fmpq, high: fmpq, asked: LossLimit | None) -> str:
    """The user's limit, or else a short one that the bounds meet."""
    if asked:
        return f"({'Share' if asked.is_share else 'Amount'} ({fraction_term(asked.amount)}))"
    share = lost_share(low, high)
    kind, loss = ("Amount", high - low) if share is None else ("Share", share)
    return f"({kind} (frac {(loss * _GRID).ceil()} {_GRID}))"


def _process(writer: Writer, model: Model, seen: Abstraction, record: BoundRecord) -> Process:
    """The model as Coq has it. That may be over more components than the certificate's vectors."""
    if isinstance(writer, RuleWriter):
        live = slice_of(model, [*record.components, *seen.reads])
        require_few_runs(model, live)
        return model_process(model, seen, live)
    if not set(record.components) <= set(writer.process.names):
        raise TooLarge("its values are over more components than its verdict")
    return writer.process


def _vectors(model: Model, process: Process, record: BoundRecord, choices: Choices) -> list[Vector]:
    layers = Backups(model, process).reached(model.horizon, choices, MAX_TRANSITIONS)
    if sum(map(len, layers)) > _MAX_ENTRIES:
        raise TooLarge(f"its values have over {_MAX_ENTRIES:,} entries")
    part = tuple_getter([process.names.index(name) for name in record.components])
    return [
        {state: vector[part(state)] for state in layer if part(state) in vector}
        for layer, vector in zip(layers, read_vectors(record), strict=True)
    ]


def _evidence(
    writer: Writer, model: Model, record: BoundRecord, vectors: Sequence[Vector], side: int
) -> str:
    """The margin, the vectors, and the steps after which the margin outweighs the worst entry."""
    file = writer.file
    pair, kind = ("weighted", "list value") if isinstance(writer, RuleWriter) else ("weigh", "N")

    def layer(vector: Vector) -> str:
        entries = (f"{pair} {writer.state(s)} ({fraction_term(v)})" for s, v in vector.items())
        return file.define(file.listed(entries, f"{kind} * Qc"), f"law ({kind})", "v")

    worst = max(ZERO, *(-side * value for value in vectors[0].values()))
    needs_patience = model.horizon is None and record.margin > 0
    patience = math.ceil(fraction(worst / record.margin)) if needs_patience else 0
    layers = file.listed(map(layer, vectors), f"law ({kind})")
    return f"{file.number(record.margin)} {layers} {patience}%N"


def _tables(
    file: CoqFile,
    tables: PolicyTables,
    view: Callable[[State], str],
    action: Callable[[object], str],
    kind: str,
) -> str:
    def choice(distribution: Distribution) -> str:
        pairs = (f"({action(a)}, {file.number(p)})" for a, p in distribution.items())
        return file.define(file.listed(pairs, f"{kind} * Qc"), f"law {kind}", "do")

    row = f"{'list value' if kind == 'value' else kind} * law {kind}"
    listed = (
        file.listed((f"({view(y)}, {choice(d)})" for y, d in table.items()), row)
        for table in tables
    )
    return file.listed(
        [file.define(table, f"list ({row})", "p") for table in listed], f"list ({row})"
    )
