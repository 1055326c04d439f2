"""A certificate's claim and evidence as a Coq file.

Coq is given the rules where it can work on them, and else tables of the reachable states. It knows
the graph's conditions, bases and witnesses. For a proof of another kind, bases are found here,
which Coq need not trust.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from absel_verify.certificates.basis import Bases, read_bases, remainder
from absel_verify.certificates.coq.file import CoqFile, quoted
from absel_verify.certificates.coq.rules import (
    RuleWriter,
    longest_table,
    require_few_runs,
)
from absel_verify.certificates.coq.tables import TableWriter
from absel_verify.certificates.coq.values import prove_values
from absel_verify.certificates.format import (
    BasisEvidence,
    Certificate,
    Evidence,
    GraphEvidence,
    OneStepEvidence,
    Refused,
    WitnessEvidence,
    read_value,
)
from absel_verify.certificates.graph import check_graph, check_one_step
from absel_verify.certificates.process import Moves, Process, model_process
from absel_verify.certificates.reduction import reduced, slice_of
from absel_verify.certificates.result import Form
from absel_verify.certificates.values import Goal
from absel_verify.certificates.witness import read_history
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ONE, Value
from absel_verify.model.factored_mdp import Abstraction, Model, State

MAX_STATES = 10_000
MAX_COMPUTED_TRANSITIONS = 500_000
MAX_WRITTEN_TRANSITIONS = 100_000
_MAX_BITS = 4_000
# Past these, listing the states is the quicker way. Advice runs the rules in fewer states.
_LONG_TABLE, _LONGEST_TABLE_FOR_ADVICE = 300, 2_000


@dataclass(frozen=True)
class Export:
    """`whole` says that the file has the model as written, with all its components.

    `states` is None if none were enumerated. `values_left_out` says why it has no values.
    """

    source: str
    form: Form
    states: int | None
    whole: bool
    values_left_out: str | None
    theorems: dict[str, str]


def export(
    model: Model, abstraction: Abstraction, stated: Certificate, goal: Goal | None = None
) -> Export:
    evidence, values = stated.evidence, stated.values

    def finished(writer: RuleWriter | TableWriter, states: int | None, whole: bool) -> Export:
        left_out = None
        try:
            if values:
                with writer.file.all_or_nothing():
                    prove_values(writer, model, abstraction, values, goal)
        except TooLarge as error:
            left_out = error.cause
        form = Form.RULES if isinstance(writer, RuleWriter) else Form.TABLES
        return Export(writer.file.source, form, states, whole, left_out, writer.file.theorems)

    def new_file() -> CoqFile:
        file = CoqFile(model)
        labels = file.listed(map(quoted, abstraction.entries), "String.string")
        file.add(f"Definition abstraction_name := {quoted(abstraction.name)}.")
        file.add(f"Definition abstraction_keeps : list String.string := {labels}.")
        return file

    def as_rules() -> Export:
        writer = RuleWriter(new_file(), model, abstraction)
        states = _prove_on_rules(writer, abstraction, evidence) if evidence else None
        writer.prove_faultless()
        return finished(writer, states, whole=True)

    def as_tables(of: Model, names: Sequence[str]) -> Export:
        process = _limited(of, abstraction, names, MAX_WRITTEN_TRANSITIONS)
        states = process.reachable(MAX_STATES)
        writer = _prove_on_tables(new_file(), process, states, abstraction, evidence)
        return finished(writer, len(states), whole=len(names) == len(model.components))

    def as_tables_of_what_matters() -> Export:
        lean = reduced(model)
        return replace(as_tables(lean, slice_of(lean, abstraction.reads)), whole=False)

    ways: list[Callable[[], Export]] = [as_rules, lambda: as_tables(model, list(model.components))]
    longest = longest_table(model, abstraction)
    if stated.advice and longest > _LONGEST_TABLE_FOR_ADVICE:
        ways.remove(as_rules)
    elif not stated.advice and longest > _LONG_TABLE and not isinstance(evidence, GraphEvidence):
        ways.reverse()
    for way in ways:
        try:
            return way()
        except TooLarge:
            continue
    return as_tables_of_what_matters()


def _prove_on_rules(writer: RuleWriter, abstraction: Abstraction, evidence: Evidence) -> int | None:
    """The number of states that the proof goes through, if it goes through any."""
    model, file = writer.model, writer.file
    live = slice_of(model, abstraction.reads)
    noise = [name for name in live if name not in abstraction.kept_components]
    file.say("The verdict.")
    markov = f"markov model {writer.view_term}"
    if isinstance(evidence, WitnessEvidence):
        longest = max(len(history.steps) for history in evidence.histories)
        require_few_runs(model, live, abstraction.kept_components, longest)
        event = evidence.event
        mask = writer.mask(abstraction.entries, event.state or ())
        paid = str(event.mean_reward or event.reward is not None).lower()
        witness = _witness(
            file, abstraction, evidence, writer.state, file.value, "(list value) value"
        )
        file.needs("Histories")
        by = f"check_histories_sound rules {writer.components(live)} shown {mask} {paid} {witness}"
        file.prove("verdict", f"~ {markov}", by)
        return None
    # The certificate may rest on arcs that the reduction prunes, and Coq sees them all.
    if isinstance(evidence, OneStepEvidence) and _holds(
        check_one_step, model, abstraction, evidence
    ):
        file.needs("Components")
        file.prove("verdict", markov, "check_one_step_sound rules shown")
        return None
    unreduced = GraphEvidence(live, noise)
    if isinstance(evidence, GraphEvidence) and _holds(check_graph, model, abstraction, unreduced):
        file.needs("Components")
        file.prove("verdict", markov, f"check_graph_sound rules shown {writer.components(noise)}")
        return None
    require_few_runs(model, live)
    process = _limited(model, abstraction, live, MAX_COMPUTED_TRANSITIONS)
    states = process.reachable(MAX_STATES)
    file.needs("Slicing")
    vectors = []
    for basis in _bases(process, states, evidence).values():
        for pivot, vector in basis.items():
            weights = (f"weighted {writer.state(s)} {file.number(w)}" for s, w in vector.items())
            listed = file.listed(weights, "list value * Qc")
            is_unit = vector == {pivot: ONE}
            vectors.append(
                f"alone {writer.state(pivot)}" if is_unit else f"({writer.state(pivot)}, {listed})"
            )
    listed = file.listed(vectors, "list value * law (list value)")
    by = f"check_sliced_basis_sound rules {writer.components(live)} shown {listed}"
    file.prove("verdict", markov, by)
    return len(states)


def _holds(check: Callable[..., None], *arguments: object) -> bool:
    try:
        check(*arguments)
    except Refused:
        return False
    return True


def _prove_on_tables(
    file: CoqFile,
    process: Process,
    states: Sequence[State],
    abstraction: Abstraction,
    evidence: Evidence | None,
) -> TableWriter:
    if evidence is None:
        return TableWriter(file, process, states)
    if isinstance(evidence, WitnessEvidence):
        writer = TableWriter(file, process, states)
        file.say("The verdict.")
        witness = _witness(file, abstraction, evidence, writer.view, writer.action, "N N")
        by = f"check_witness_sound model view view {witness}"
        file.prove("verdict", f"~ markov model {writer.view_term}", by)
        return writer
    bases = _bases(process, states, evidence)
    # A certificate's bases may hold states that cannot be reached.
    used = (state for basis in bases.values() for vector in basis.values() for state in vector)
    wider = replace(process, starts=[dict.fromkeys([*states, *used], ONE)])
    writer = TableWriter(file, process, wider.reachable(MAX_STATES))
    file.say("The verdict.")
    vectors = (
        f"({writer.state(pivot)}, {writer.vector(vector)})"
        for basis in bases.values()
        for pivot, vector in basis.items()
    )
    by = f"check_basis_sound model view {file.listed(vectors, 'N * law N')}"
    file.prove("verdict", f"markov model {writer.view_term}", by)
    return writer


def _witness(
    file: CoqFile,
    abstraction: Abstraction,
    evidence: WitnessEvidence,
    view: Callable[[State], str],
    action: Callable[[Value], str],
    types: str,
) -> str:
    """The two histories whose predictions are furthest apart, and the action."""
    ranked = sorted(evidence.histories, key=lambda history: history.forecast)
    names = []
    for start, steps in (read_history(abstraction, one) for one in (ranked[0], ranked[-1])):
        name = file.define(f"Start {view(start)}", f"history {types}", "h")
        for taken, reward, seen in steps:
            step = f"{action(taken)} {file.number(reward)} {view(seen)}"
            name = file.define(f"Then {name} {step}", f"history {types}", "h")
        names.append(name)
    return " ".join([*names, action(read_value(evidence.action))])


def _limited(model: Model, abstraction: Abstraction, names: Sequence[str], most: int) -> Process:
    process = model_process(model, abstraction, names, max_rows=MAX_STATES)
    met: dict[State, Moves] = {}
    transitions = 0

    def moves(state: State) -> Moves:
        nonlocal transitions
        if state not in met:
            met[state] = process.moves(state)
            transitions += sum(map(len, met[state].values()))
            if transitions > most:
                raise TooLarge(f"it has over {most:,} transitions")
        return met[state]

    return replace(process, moves=moves)


def _bases(process: Process, states: Sequence[State], evidence: Evidence) -> Bases:
    if isinstance(evidence, BasisEvidence) and tuple(evidence.components) == process.names:
        return read_bases(process, evidence)
    return _spanning(process, states)


def _spanning(process: Process, states: Sequence[State]) -> Bases:
    """Single states if the abstraction is a bisimulation, else the span of all beliefs."""
    bases: Bases = defaultdict(dict)
    distributions: dict[State, object] = {}

    def distribution(state: State) -> object:
        steps = {a: process.successors({state: ONE}, a) for a in process.moves(state)}
        return {(a, seen): sum(v.values()) for a in steps for seen, v in steps[a].items()}

    if all(
        distributions.setdefault(process.view(s), its := distribution(s)) == its for s in states
    ):
        for state in states:
            bases[process.view(state)][state] = {state: ONE}
        return bases
    pending = deque(process.first_beliefs())
    while pending:
        view, belief = pending.popleft()
        if not (rest := remainder(belief, bases[view])):
            continue
        pivot = next(iter(rest))
        new = {state: weight / rest[pivot] for state, weight in rest.items()}
        if any(weight.height_bits() > _MAX_BITS for weight in new.values()):
            raise TooLarge(f"its beliefs need numbers of over {_MAX_BITS:,} bits")
        bases[view] = {p: remainder(v, {pivot: new}) for p, v in bases[view].items()} | {pivot: new}
        for action in process.moves(pivot):
            children = process.successors(new, action).items()
            pending.extend((seen, child) for (_, seen), child in children if seen is not None)
    return bases
