"""Reading a pgmpy `DynamicBayesianNetwork` with named action and reward nodes.

pgmpy copies every same-slice arc into both slices, so which slice holds the step's action and
reward has to be read off the arcs. docs/importing.md gives the rules.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Literal

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.formats.importers.tables import drawn
from absel_verify.model.expressions.numbers import Rounding, Value, tidy
from absel_verify.model.expressions.tree import (
    ACTION,
    Expr,
    local,
    next_value,
    now,
    table,
)
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.located import blaming
from absel_verify.model.spec.rules import exact

if TYPE_CHECKING:
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DynamicBayesianNetwork

Node = tuple[str, int]

ROLES = ("action", "reward", "terminal", "available")
GRAPH_KEYS = ("name", "discount", "horizon", "reward_noise", "estimated")
_REWARD = "the reward"
_SLACK = Fraction(1, 100) + Fraction(1, 10**5)  # what pgmpy's check_model allows a sum
_LIKE_AN_ACTION = re.compile(
    r"(a|u|act|decision|control|choice|move)_?\d*|.*action.*", re.IGNORECASE
)


def from_pgmpy(
    network: DynamicBayesianNetwork,
    *,
    action: str | Literal[False] | None = None,
    reward: str | Node | None = None,
    terminal: str | None = None,
    available: str | None = None,
    **keys: object,
) -> Model:
    """The model of a two-slice network. Every node without a role is a component.

    Each role defaults to the node of that name. `network.graph` may hold any of the arguments.

    Args:
        network: A pgmpy `DynamicBayesianNetwork` with a CPD for each node.
        action: The name of the action node, or False if nobody acts.
        reward: The name of the reward node, or its name and slice. Its states are the amounts.
        terminal: The name of the node that says whether the episode ends.
        available: The name of the node that says whether an action is available.
        **keys: Further keys of the model file, such as `discount`.

    Returns:
        The model.

    Raises:
        InputError: If a CPD is missing, given twice or not a distribution.

    Example:
        >>> from absel_verify import to_pgmpy
        >>> list(from_pgmpy(to_pgmpy("inventory")).components)
        ['stock', 'season', 'weekday']
    """
    if type(network).__name__ != "DynamicBayesianNetwork" and not hasattr(
        network, "get_inter_edges"
    ):
        raise InputError(f"a {type(network).__name__} has no time", "Use DynamicBayesianNetwork.")
    given = dict(zip(ROLES, (action, reward, terminal, available), strict=True))
    reader = _NetworkReader(
        network, {k: network.graph.get(k) if given[k] is None else given[k] for k in ROLES}
    )
    stored = {key: network.graph[key] for key in GRAPH_KEYS if key in network.graph}
    model = build_model(**{"name": "network", **reader.description(), **stored, **keys})
    return model.with_notes(reader.rounding.notes)


def _node(node: Node) -> Node:
    return str(node[0]), int(node[1])


def _fault(node: Node, cause: str, fix: str) -> InputError:
    return InputError(cause, fix, Place(part=f"node {node}"))


def _states(cpd: TabularCPD, variable: Node) -> list[object]:
    """A CPD that pgmpy copied may lack the names of a parent's states."""
    count = cpd.cardinality[cpd.variables.index(variable)]
    return list(cpd.state_names.get(variable, range(count)))


def _is_scrambled_copy(cpd: TabularCPD, original: TabularCPD) -> bool:
    """`initialize_initial_state` copies a table to the other slice number for number, and yet lists
    the parents in the order of the arcs. It also gives the copy the state names of all nodes."""
    ours, theirs = ([_node(v)[0] for v in one.variables[1:]] for one in (cpd, original))
    is_one_slice = all(len({_node(v)[1] for v in one.variables}) == 1 for one in (cpd, original))
    return (
        is_one_slice
        and ours != theirs
        and sorted(ours) == sorted(theirs)
        and original.variable in cpd.state_names
        and cpd.values.ravel().tolist() == original.values.ravel().tolist()
    )


class _NetworkReader:
    def __init__(self, network: DynamicBayesianNetwork, named: Mapping[str, object]) -> None:
        self.rounding = Rounding()
        self.cpds: dict[Node, TabularCPD] = {}
        for cpd in network.cpds:
            self._add(cpd)
        self.arcs = [(_node(a), _node(b)) for a, b in network.edges]
        names = list(dict.fromkeys(_node(node)[0] for node in network.nodes))
        self.role = {role: self._named(role, named[role], names) for role in reversed(ROLES)}
        self.components = [name for name in names if name not in self.role.values()]
        driven = [self._parents((name, 1)) for name in self.components]
        slices = {t for parents in driven for name, t in parents if name == self.role["action"]}
        if len(slices) > 1:
            raise InputError("slice 1 reads the actions of both slices", "Let it read one of them.")
        self.action_slice = slices.pop() if slices else None
        self.reward_slice = self._reward_slice(named["reward"])

    def _add(self, cpd: TabularCPD) -> None:
        name, t = node = _node(cpd.variable)
        if t not in (0, 1):
            raise _fault(node, "it is in neither slice", "Use the slices 0 and 1.")
        if self.cpds.get(node, cpd) is not cpd:
            fix = "add_cpds does not replace one; call remove_cpds first."
            raise _fault(node, "it has two CPDs", fix)
        if (other := self.cpds.get((name, 1 - t))) and _is_scrambled_copy(cpd, other):
            self.rounding.note(
                f"pgmpy's copy of the CPD of ({name}, {1 - t}) has its parents mixed up, so the "
                "original is used in both slices."
            )
            return
        for variable, count in zip(cpd.variables, cpd.cardinality, strict=True):
            if len(states := _states(cpd, variable)) != count:
                cause = f"its CPD has {count} states of {variable[0]}, and names {len(states)}"
                raise _fault(node, cause, "List evidence and evidence_card in the same order.")
        self.cpds[node] = cpd

    def _named(self, role: str, given: object, names: list[str]) -> str | None:
        if given is False:
            return None
        if given is not None:
            wanted = str(given[0] if isinstance(given, tuple) else given)
            if wanted not in names:
                raise InputError(f"there is no {role} node '{wanted}'", near_name(wanted, names))
            return wanted
        found = next((name for name in names if name.casefold() == role), None)
        if found is None and role == "reward":
            fix = 'Name one, as in from_pgmpy(network, action="A", reward="R").'
            raise InputError("no node is called reward", fix)
        if found is None and role == "action":
            if likely := next(filter(_LIKE_AN_ACTION.fullmatch, names), None):
                fix = f'Pass action="{likely}" if that is the action, or action=False if none is.'
                raise InputError("no node is called action", fix)
            self.rounding.note("No node is called action, so there is one action.")
        return found

    def _reward_slice(self, given: object) -> int:
        name = str(self.role["reward"])
        if isinstance(given, tuple):
            return int(given[1])
        parents = [parent for parent, child in self.arcs if child == (name, 1)]
        if any(t == 0 for _, t in parents):
            return 1
        if (self.role["action"], 1) in parents:
            return self.action_slice or 0
        if (name, 1) not in self.cpds:
            return 0
        if (name, 0) in self.cpds and parents:
            self.rounding.note(f"The reward is ({name}, 1), so it is for the state entered.")
        return 1

    def _cpd(self, node: Node) -> tuple[TabularCPD, list[Node]]:
        """A node's table and its parents; that of the other slice, where the arcs are the same."""
        cpd, shift = self.cpds.get(node), 0
        if cpd is None:
            cpd, shift = self.cpds.get((node[0], 1 - node[1])), 2 * node[1] - 1
        drawn = {parent for parent, child in self.arcs if child == node}
        parents = [(name, t + shift) for name, t in map(_node, cpd.variables[1:])] if cpd else []
        if cpd is None or (shift and (set(parents) != drawn or any(t < 0 for _, t in parents))):
            raise _fault(node, "it has no CPD", "Add one.")
        return cpd, parents

    def _parents(self, node: Node) -> list[Node]:
        return self._cpd(node)[1]

    def _values(self, name: str) -> list[Value]:
        """The states of a node, as some table names them; else as they are numbered."""
        lists = [
            _states(cpd, variable)
            for cpd in sorted(self.cpds.values(), key=lambda cpd: _node(cpd.variable)[0] != name)
            for variable in cpd.variables
            if _node(variable)[0] == name
        ]
        if not lists:
            raise _fault((name, 0), "it has no CPD", "Add one.")
        named = next((states for states in lists if states != list(range(len(states)))), lists[0])
        return [self._value(state, name) for state in named]

    def _value(self, state: object, name: str) -> Value:
        value = exact(state, self.rounding)
        if not isinstance(value, str):
            return value
        if name != self.role["reward"]:
            return (
                int(value) if value.lstrip("-").isdecimal() and str(int(value)) == value else value
            )
        try:
            return tidy(Fraction(value))
        except (ValueError, ZeroDivisionError):
            fix = "Give the amounts as its state_names."
            raise _fault((name, 1), f"the reward '{value}' is not a number", fix) from None

    def _axis(self, cpd: TabularCPD, variable: Node, node: Node) -> list[Value]:
        name, states = _node(variable)[0], _states(cpd, variable)
        own, declared = [self._value(state, name) for state in states], self._values(name)
        if len(own) == len(declared) and set(own) == set(declared):
            return own
        if states != list(range(len(declared))):
            raise _fault(node, f"its CPD has other states for {name}", "Use the same everywhere.")
        return declared

    def _rule(self, node: Node, meaning: Mapping[Node, Expr]) -> Expr:
        """A node's table over what its parents mean. A parent without a meaning has to be idle."""
        cpd, parents = self._cpd(node)
        own, *axes = (self._axis(cpd, variable, node) for variable in cpd.variables)
        read = [k for k, parent in enumerate(parents) if parent in meaning]
        rows: dict[tuple[Value, ...], Expr] = {}
        for pattern, column in zip(itertools.product(*axes), cpd.get_values().T, strict=True):
            checkpoint()
            rule = self._distribution(own, column, node)
            if rows.setdefault(tuple(pattern[k] for k in read), rule) is not rule:
                others = [parent for parent in parents if parent not in meaning]
                raise _fault(node, f"it cannot depend on {others[0]}", "Remove that arc.")
        if len(set(rows.values())) == 1:
            return next(iter(rows.values()))
        return table([meaning[parents[k]] for k in read], list(rows.items()))

    def _distribution(self, values: list[Value], column: Iterable[float], node: Node) -> Expr:
        chances = [self.rounding.exact(float(p)) if p else 0 for p in column]
        if min(chances) < 0:
            raise _fault(node, "its CPD has a negative entry", "Correct it.")
        with blaming(Place(part=f"node {node}")):
            self.rounding.check_sum(sum(chances), _SLACK, "the entries of a column")
        return drawn(dict(zip(values, chances, strict=True)))

    def description(self) -> dict[str, object]:
        action, reward = self.role["action"], (str(self.role["reward"]), self.reward_slice)
        current: dict[Node, Expr] = {(name, 0): now(name) for name in self.components}
        entered: dict[Node, Expr] = {(name, 1): next_value(name) for name in self.components}
        played = {(action, t): ACTION for t in (0, 1) if action and self.action_slice in (t, None)}
        step = {**current, **entered, **played, reward: local(_REWARD)}
        feeds_back = any(reward in self._parents((name, 1)) for name in self.components)
        ends, allows = self.role["terminal"], self.role["available"]
        return {
            "actions": self._values(action) if action else None,
            "components": {
                name: {
                    "values": self._values(name),
                    "start": self._rule((name, 0), current),
                    "next": self._rule((name, 1), step),
                }
                for name in self.components
            },
            "locals": {_REWARD: self._rule(reward, step)} if feeds_back else None,
            "reward": local(_REWARD) if feeds_back else self._rule(reward, step),
            "terminal": self._rule((ends, 1), entered) if ends else None,
            "available": self._rule((allows, 1), {**current, **played}) if allows else None,
        }
