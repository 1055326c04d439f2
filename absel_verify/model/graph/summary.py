"""The arcs of the two-slice network, as results carry them for drawing."""

from __future__ import annotations

from collections import Counter
from enum import StrEnum
from functools import cache

from msgspec import field

from absel_verify.core.results import Record
from absel_verify.model.expressions.tree import ACTION, FALSE, TRUE, Kind, Var, next_value, now
from absel_verify.model.factored_mdp import END, REWARD
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.graph.walks import breadth_first


class Role(StrEnum):
    COMPONENT = "component"
    REWARD = "reward"
    END = "end"
    AVAILABLE_ACTIONS = "offers"


class Relevance(StrEnum):
    """The types of component that docs/verdicts.md defines."""

    RELEVANT = "relevant"
    REDUNDANT = "redundant"
    EMPTY = "empty"
    CONSTANT = "constant"
    UNDECIDED = "undecided"  # where the evidence is a log


class NetworkNode(Record, frozen=True, kw_only=True):
    """A component or an output of the step, with its parents through any locals.

    A family that is a parent with all its members stands under its own name. `relevance` is
    a component's type as far as the arcs show it, relative to all that the value depends on.
    """

    name: str
    role: Role
    family: str | None
    current_parents: tuple[str, ...]
    next_parents: tuple[str, ...]
    reads_action: bool
    relevance: Relevance | None
    iid_noise: bool = field(name="fresh")


def through_locals(structure: DependencyGraph, reads: frozenset[Var]) -> frozenset[Var]:
    network = structure.model.step_network
    found = breadth_first(reads, lambda v: network[v].expr.reads if v.kind == Kind.LOCAL else ())
    return frozenset(var for var in found if var.kind != Kind.LOCAL)


def describe_network(structure: DependencyGraph) -> tuple[NetworkNode, ...]:
    model, network = structure.model, structure.model.step_network
    family_of = {name: family for family, names in model.families.items() for name in names}

    def folded(names: list[str]) -> tuple[str, ...]:
        counts = Counter(family_of.get(name) for name in names)
        whole = {k for k, count in counts.items() if k and count == len(model.families[k]) > 1}
        return tuple(dict.fromkeys(family_of[n] if family_of.get(n) in whole else n for n in names))

    @cache
    def parents(reads: frozenset[Var]) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
        found = sorted(through_locals(structure, reads))
        current, entered = (
            [v.name for v in found if v.kind == kind] for kind in (Kind.NOW, Kind.NEXT)
        )
        return folded(current), folded(entered), ACTION in found

    rules = [(name, Role.COMPONENT, network[next_value(name)]) for name in model.components]
    rules += [("reward", Role.REWARD, network[REWARD])]
    rules += [("end", Role.END, network[END])] * (network[END].expr is not FALSE)
    rules += [("offers", Role.AVAILABLE_ACTIONS, model.available)] * (
        model.available.expr is not TRUE
    )
    core, noise = set(structure.core), structure.iid_noise(model.components)
    readers: Counter[Var] = Counter()
    for reads, count in Counter(rule.expr.reads for rule in network.values()).items():
        readers.update(dict.fromkeys(reads, count))

    def relevance(name: str, reads: frozenset[Var]) -> Relevance:
        if len(model.components[name].values) == 1:
            return Relevance.CONSTANT
        if name in core:
            return Relevance.RELEVANT
        is_read = readers[now(name)] > (now(name) in reads)
        return Relevance.REDUNDANT if is_read else Relevance.EMPTY

    def node(name: str, role: Role, reads: frozenset[Var]) -> NetworkNode:
        current, entered, reads_action = parents(reads)
        kind = relevance(name, reads) if role is Role.COMPONENT else None
        return NetworkNode(
            name=name,
            role=role,
            family=family_of.get(name) if kind else None,
            current_parents=current,
            next_parents=entered,
            reads_action=reads_action,
            relevance=kind,
            iid_noise=kind not in (None, Relevance.CONSTANT) and name in noise,
        )

    return tuple(node(name, role, rule.expr.reads) for name, role, rule in rules)
