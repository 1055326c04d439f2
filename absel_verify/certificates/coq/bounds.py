"""Vectors of values as theorems in a Coq file, by the checker of proofs/Bounds.v."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flint import fmpq

from absel_verify.certificates.coq.file import fraction_term
from absel_verify.certificates.coq.rules import RuleWriter, require_few_runs
from absel_verify.certificates.coq.tables import TableWriter
from absel_verify.certificates.format import (
    BoundRecord,
    CeilingRecord,
    PolicyRecord,
)
from absel_verify.certificates.process import Process, Vector, model_process
from absel_verify.certificates.reduction import slice_of
from absel_verify.certificates.values import (
    ABOVE,
    BELOW,
    NOTHING,
    Backups,
    Choices,
    consulted,
    every_action,
    following,
    read_tables,
    read_vectors,
)
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ZERO, Distribution
from absel_verify.model.factored_mdp import Abstraction, Model, State, keeping
from absel_verify.model.inference.variable_elimination import tuple_getter

MAX_TRANSITIONS = 150_000
MAX_NUMBERS_IN_COQ = 20_000
TASK = "model discount horizon"


class BoundWriter:
    """`optimum`, `memoryless` and `best` each prove one bound, and give its term."""

    def __init__(
        self, writer: RuleWriter | TableWriter, model: Model, abstraction: Abstraction
    ) -> None:
        self.writer, self._file = writer, writer.file
        self.model, self.abstraction = model, abstraction
        self._file.needs("Bounds")
        self._file.say("How rewards add up.")
        self._file.add(f"Definition discount := {fraction_term(model.discount)}.")
        steps = "None" if model.horizon is None else f"Some (N.to_nat {model.horizon})"
        self._file.add(f"Definition horizon : option nat := {steps}.")

    def optimum(self, record: BoundRecord) -> str:
        writer, process = self.writer, self._process(NOTHING, record)
        vectors = self._vectors(process, record, every_action(process))
        self._file.say("No agent earns more than this, whatever it sees or remembers.")
        if isinstance(writer, RuleWriter):
            by = f"sliced_ceiling_sound rules {writer.components(process.names)}"
        else:
            by = "whole_ceiling_sound model (proj1 tables)"
        evidence = self.evidence(record, vectors, ABOVE, writer.state, writer.STATE)
        return self.prove(
            "ceiling", "optimum_at_most", "", f"{by} discount horizon {evidence}", record
        )

    def memoryless(self, record: PolicyRecord) -> str:
        self._file.say(
            "This policy reads only what the abstraction shows, and earns at least this."
        )
        shown, view = self.writer.SHOWN, self.writer.view_term
        return self._floor("earnings", "policy", record, self.abstraction, shown, view)

    def best(self, record: PolicyRecord) -> str:
        self._file.say("This policy sees the whole state, and earns at least this.")
        writer = self.writer
        if isinstance(writer, RuleWriter):
            whole = keeping(record.reads)
            shown = writer.terms(rule.expr for rule in whole.entries.values())
            view = f"(view_of {shown})"
        else:
            whole, shown, view = keeping(writer.process.names), "(fun x => x)", "(fun x => x)"
        return self._floor("best_earnings", "best_policy", record, whole, shown, view)

    def _floor(
        self, theorem: str, name: str, record: PolicyRecord, of: Abstraction, shown: str, view: str
    ) -> str:
        """`shown` is the abstraction `of` as the checker takes it, and `view` as the claim does."""
        writer, file = self.writer, self._file
        labels = [label for label in of.entries if label in record.reads]
        if len(labels) < len(record.reads):
            raise TooLarge("its values are over more components than its verdict")
        seen, tables = consulted(of, labels), read_tables(record)
        process = self._process(seen, record.earns)
        spelled: Callable[[State], str] = writer.view
        if isinstance(writer, TableWriter):
            # A table's view is all of the abstraction, of which the policy may read a part.
            if of is not self.abstraction:
                process = Process(process.names, process.starts, process.moves, lambda state: state)
                spelled = writer.state
            part = tuple_getter([list(of.entries).index(label) for label in record.reads])
            views = sorted(set(map(process.view, process.reachable(MAX_TRANSITIONS))), key=str)
            tables = [{y: table[part(y)] for y in views if part(y) in table} for table in tables]
        vectors = self._vectors(process, record.earns, following(process, tables))

        def choice(distribution: Distribution) -> str:
            pairs = (f"({writer.action(a)}, {file.number(p)})" for a, p in distribution.items())
            listed = file.listed(pairs, f"{writer.ACTION} * Qc")
            return file.define(listed, f"law {writer.ACTION}", "do")

        row = f"{writer.STATE} * law {writer.ACTION}"
        rows = (
            file.listed((f"({spelled(y)}, {choice(d)})" for y, d in t.items()), row) for t in tables
        )
        named = file.listed(
            [file.define(one, f"list ({row})", "p") for one in rows], f"list ({row})"
        )
        if isinstance(writer, RuleWriter):
            mask = writer.mask(of.entries, seen.entries)
            file.add(f"Definition {name}_tables := policy_of {named}.")
            file.add(f"Definition {name} t y := {name}_tables t (masked {mask} y).")
            by = f"sliced_floor_sound rules {writer.components(process.names)} {shown} {mask}"
            by += f" discount horizon {name}_tables"
        else:
            file.add(f"Definition {name} := policy_of {named}.")
            by = f"whole_floor_sound model {shown} (proj1 tables) discount horizon {name}"
        evidence = self.evidence(record.earns, vectors, BELOW, writer.state, writer.STATE)
        player = f"(memoryless {view} horizon {name})"
        return self.prove(theorem, "earns_at_least", player, f"{by} {evidence}", record.earns)

    def prove(
        self, theorem: str, claim: str, of: str, by: str, record: BoundRecord | CeilingRecord
    ) -> str:
        bound = f"({fraction_term(record.bound)})"
        self._file.prove(theorem, f"{claim} {TASK} {of} {bound}", f"{by} {bound}")
        return bound

    def _process(self, seen: Abstraction, record: BoundRecord) -> Process:
        """The model as Coq has it. That may be over more components than the record's vectors."""
        if isinstance(self.writer, RuleWriter):
            live = slice_of(self.model, [*record.components, *seen.reads])
            require_few_runs(self.model, live)
            return model_process(self.model, seen, live)
        if not set(record.components) <= set(self.writer.process.names):
            raise TooLarge("its values are over more components than its verdict")
        return self.writer.process

    def reached(self, process: Process, choices: Choices) -> list[list[State]]:
        backups = Backups(self.model, process)
        layers = backups.reached(self.model.horizon, choices, MAX_TRANSITIONS)
        if sum(map(len, layers)) > MAX_NUMBERS_IN_COQ:
            raise TooLarge(f"its values have over {MAX_NUMBERS_IN_COQ:,} entries")
        return layers

    def _vectors(self, process: Process, record: BoundRecord, choices: Choices) -> list[Vector]:
        part = tuple_getter([process.names.index(name) for name in record.components])
        return [
            {state: vector[part(state)] for state in layer if part(state) in vector}
            for layer, vector in zip(
                self.reached(process, choices), read_vectors(record), strict=True
            )
        ]

    def evidence(
        self,
        record: BoundRecord,
        vectors: Sequence[Vector],
        side: int,
        state: Callable[[State], str],
        kind: str,
    ) -> str:
        """The margin, the vectors and the patience. `state` gives a term of the type `kind`."""
        file = self._file

        def layer(vector: Vector) -> str:
            return file.define(
                file.law(kind, zip(map(state, vector), vector.values(), strict=True)),
                f"law ({kind})",
                "v",
            )

        worst = max(-side * value for value in vectors[0].values())
        patience = patience_for(ZERO if self.model.horizon else worst, record.margin)
        layers = file.listed(map(layer, vectors), f"law ({kind})")
        return f"{file.number(record.margin)} {layers} {patience}"


def patience_for(worst: fmpq, margin: fmpq) -> str:
    """After so many steps, the margins outweigh an entry that is `worst` on the wrong side."""
    return f"{(worst / margin).ceil() if worst > 0 and margin > 0 else 0}%N"
