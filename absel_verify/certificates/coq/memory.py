"""Bounds on agents with memory as theorems in a Coq file: proofs/Ceiling.v and Advice.v."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.certificates import memory
from absel_verify.certificates.coq.bounds import MAX_TRANSITIONS, BoundWriter, patience_for
from absel_verify.certificates.coq.file import fraction_term
from absel_verify.certificates.coq.rules import RuleWriter, require_few_runs
from absel_verify.certificates.format import (
    CeilingRecord,
    ControllerRecord,
    PointRecord,
    StoredRow,
    StoredWeights,
    read_value,
)
from absel_verify.certificates.process import Process
from absel_verify.certificates.reduction import slice_of
from absel_verify.certificates.values import (
    BELOW,
    read_vectors,
)
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ZERO
from absel_verify.model.factored_mdp import State
from absel_verify.model.inference.variable_elimination import tuple_getter

MAX_PRODUCTS = 600_000  # about three minutes of Coq


class MemoryWriter:
    """It proves that `hidden_model`, over the components `names`, is the model. `controller` and
    `ceiling` then each prove one bound, and give its term."""

    def __init__(self, bounds: BoundWriter, names: Sequence[str]) -> None:
        writer, file, model = bounds.writer, bounds.writer.file, bounds.model
        self._bounds, self._writer, self._file = bounds, writer, file
        self._process = memory.hidden_process(model, bounds.abstraction, names)
        file.needs("Advice")
        file.say("The model as an agent with memory meets it.")
        if isinstance(writer, RuleWriter):
            require_few_runs(model, slice_of(model, bounds.abstraction.reads))
            states = _hidden_states(self._process)
            self._terms = {s: file.define(writer.state(s), writer.STATE, "x") for s in states}
            parts = f"rules shown {writer.components(names)}"
            hide = f"sliced_state {writer.components(names)}"
            hidden, by = f"hidden_rules {parts}", f"rules_hide {parts}"
        else:
            if not set(names) <= set(writer.process.names):
                raise TooLarge("its values are over more components than its verdict")
            part = tuple_getter([writer.process.names.index(name) for name in names])
            self._terms = {part(s): writer.state(s) for s in reversed(writer.states)}
            twins = (f"({writer.state(s)}, {self._terms[part(s)]})" for s in writer.states)
            file.add(f"Definition twins : list (N * N) := {file.listed(twins, 'N * N')}.")
            actions = file.listed(map(writer.action, model.actions), "N")
            parts = f"first_states rows view {actions} twins"
            hide, hidden, by = "stand_in twins", f"hidden_tables {parts}", f"tables_hide {parts}"
        listed = file.listed(self._terms.values(), writer.STATE)
        file.add(f"Definition hidden_model := prepared ({hidden}) {listed}.")
        claim = f"hides model {writer.view_term} ({hide}) hidden_model"
        file.prove("hiding", claim, f"prepared_if _ _ _ ({hidden}) {listed} _ ({by})")

    def _numbered(self, state: State) -> str:
        """A hidden state with its node, or with the steps that are left."""
        number, hidden = state
        if hidden not in self._terms:
            raise TooLarge("its bounds list a state that cannot be reached")
        return f"({number}%N, {self._terms[hidden]})"

    def controller(self, record: ControllerRecord) -> str:
        writer, file, nodes = self._writer, self._file, memory.read_controller(record)
        reached = self._bounds.reached(*memory.controlled(self._process, nodes))
        vectors = [
            {state: vector[state] for state in layer if state in vector}
            for layer, vector in zip(reached, read_vectors(record.earns), strict=True)
        ]
        file.say("This controller sees only the abstraction, and earns at least this.")
        arc = f"{writer.STATE} * N"

        def node(number: int) -> str:
            action, arcs = nodes[number]
            listed = file.listed((f"({writer.view(y)}, {k}%N)" for y, k in arcs.items()), arc)
            following = file.define(listed, f"list ({arc})")
            return f"({number}%N, ({writer.action(action)}, {following}))"

        table = file.listed(map(node, range(len(nodes))), f"N * ({writer.ACTION} * list ({arc}))")
        default = writer.action(nodes[0][0])
        file.add(f"Definition nodes := {table}.")
        file.add(f"Definition next_node := next_in {default} nodes.")
        file.add(f"Definition plays := plays_in {default} nodes.")
        kind = f"N * {writer.STATE}"
        evidence = self._bounds.evidence(record.earns, vectors, BELOW, self._numbered, kind)
        by = "check_controller_sound _ _ _ _ discount horizon next_node plays"
        by += f" {writer.VALID} hiding {evidence}"
        player = f"(with_memory {writer.view_term} (controller next_node plays))"
        return self._bounds.prove("memory_floor", "earns_at_least", player, by, record.earns)

    def _products_in(self, record: CeilingRecord) -> int:
        """Each backup of a point multiplies its weights by their states' chances."""
        model, states = self._bounds.model, list(map(read_value, record.states))
        steps = memory.TimedSteps(model, self._process)
        pairs = ((s, a) for one in record.points for a, _ in one.rows for s, _ in one.weights)
        moves = (steps.of(states[s], model.actions[a]) for s, a in pairs)
        return sum(len(entered) for _, entered in filter(None, moves))

    def ceiling(self, record: CeilingRecord) -> str:
        writer, file = self._writer, self._file
        if self._products_in(record) > MAX_PRODUCTS:
            raise TooLarge(f"its ceiling takes over {MAX_PRODUCTS:,} products to check")
        file.say("No agent that sees only the abstraction earns more than this, with any memory.")
        timed, view, action = f"N * {writer.STATE}", writer.STATE, writer.ACTION
        states = [file.define(self._numbered(read_value(s)), timed, "s") for s in record.states]
        views = [file.define(writer.view(read_value(y)), view, "y") for y in record.views]
        actions = list(map(writer.action, self._bounds.model.actions))
        kind, mixes = f"point ({timed}) ({view}) {action}", f"list ({view} * mix)"

        def mix(weights: StoredWeights) -> str:
            return file.law("N", ((f"{point}%N", weight) for point, weight in weights))

        def row(stored: StoredRow) -> str:
            pairs = (f"({views[y]}, {mix(weights)})" for y, weights in stored)
            return file.define(file.listed(pairs, f"{view} * mix"), mixes, "r")

        def point(one: PointRecord) -> str:
            weights = file.law(timed, ((states[s], weight) for s, weight in one.weights))
            rows = (f"({actions[a]}, Some {row(stored)})" for a, stored in one.rows)
            listed = file.listed(rows, f"{action} * option ({mixes})")
            return file.define(
                f"Point {weights} ({fraction_term(one.ceiling)}) {listed}", kind, "b"
            )

        scores = (
            f"({state}, {file.define(file.listed(map(fraction_term, own), 'Qc'), 'list Qc')})"
            for state, own in zip(states, record.scores, strict=True)
        )
        masses = [(one.ceiling, sum((w for _, w in one.weights), ZERO)) for one in record.points]
        lowest = [*map(min, record.scores), *(value / mass for value, mass in masses if mass)]
        arguments = [
            file.number(record.penalty),
            file.number(record.margin),
            patience_for(-min(lowest, default=ZERO), record.margin),
            file.listed(scores, f"{timed} * list Qc"),
            file.listed(map(point, record.points), kind),
            row(record.start),
        ]
        by = f"check_memory_ceiling_sound _ _ _ _ discount horizon hiding {' '.join(arguments)}"
        return self._bounds.prove("memory_ceiling", "memory_at_most", writer.view_term, by, record)


def _hidden_states(process: Process) -> list[State]:
    order = list(dict.fromkeys(state for _, state in process.starts[0]))
    met, transitions = set(order), 0
    for state in order:
        outcomes = [one for own in process.moves(((), state)).values() for one in own]
        if (transitions := transitions + len(outcomes)) > MAX_TRANSITIONS:
            raise TooLarge(f"its hidden states have over {MAX_TRANSITIONS:,} transitions")
        new = dict.fromkeys(after[1] for _, after, _ in outcomes if after and after[1] not in met)
        met.update(new)
        order += new
    return order
