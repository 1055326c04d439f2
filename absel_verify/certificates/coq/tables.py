"""A model as tables of numbered states, for proofs/Tables.v. Coq has to believe the enumeration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count

from absel_verify.certificates.coq.file import CoqFile, quoted
from absel_verify.certificates.process import Process, Vector
from absel_verify.model.expressions.numbers import Probability, Value
from absel_verify.model.factored_mdp import State


class TableWriter:
    """Defines `model` and `view` in the file, and proves that the tables are a whole model."""

    # The types of a state or view and of an action, the abstraction, and the model's validity.
    STATE, ACTION, SHOWN, VALID = "N", "N", "view", "(proj1 tables)"

    def __init__(self, file: CoqFile, process: Process, states: Sequence[State]) -> None:
        self.file, self.process, self.states = file, process, states
        self._states: dict[Hashable, int] = defaultdict(count().__next__)
        self._views: dict[Hashable, int] = defaultdict(count().__next__)
        self._actions: dict[Hashable, int] = defaultdict(count().__next__)
        file.needs("Tables")
        file.say("Its states, each named by the values of these components, and its transitions.")
        names = file.listed(map(quoted, process.names), "String.string")
        file.add(f"Definition names : list String.string := {names}.")
        [start] = process.starts
        file.add(f"Definition first_states := {self.vector(start)}.")
        rows = file.listed((f"({self.state(s)}, {self._moves(s)})" for s in states), "N * moves")
        file.add(f"Definition rows : list (N * moves) := {rows}.")
        file.add("Definition model := tabulated first_states rows.")
        file.say("What the abstraction shows in each state.")
        pairs = (f"({self.state(s)}, {self.view(process.view(s))})" for s in states)
        self.view_term = f"(labelling {file.listed(pairs, 'N * N')})"
        file.add(f"Definition view := {self.view_term}.")
        file.prove(
            "tables", "valid model /\\ complete model", "check_tables_sound first_states rows"
        )

    def state(self, state: State) -> str:
        return self._named("x", state, self._states)

    def view(self, view: State) -> str:
        return self._named("y", view, self._views)

    def action(self, action: Value) -> str:
        return self._named("a", (action,), self._actions)

    def _named(self, prefix: str, values: State, numbers: dict[Hashable, int]) -> str:
        term = f"{numbers[values]}%N (* {_MEANINGS[prefix]} *)"
        return self.file.define(term, "N", prefix, " ".join(map(str, values[:20])))

    def vector(self, vector: Vector) -> str:
        entries = (f"weigh {self.state(s)} {self.file.number(w)}" for s, w in vector.items())
        return self.file.define(self.file.listed(entries, "N * Qc"), "law N")

    def _moves(self, state: State) -> str:
        number = self.file.number

        def outcome(reward: Value, entered: State | None, chance: Probability) -> str:
            if entered is None:
                return f"ends {number(reward)} {number(chance)}"
            return f"goes {number(reward)} {self.state(entered)} {number(chance)}"

        def move(action: Value) -> str:
            outcomes = (outcome(*one) for one in self.process.moves(state)[action])
            listed = self.file.listed(outcomes, "outcome N * Qc")
            return f"offer {self.action(action)} {self.file.define(listed, 'law (outcome N)')}"

        return self.file.listed(map(move, self.process.moves(state)), "N * law (outcome N)")


_MEANINGS = {"x": "a state", "y": "an abstract state", "a": "an action"}
