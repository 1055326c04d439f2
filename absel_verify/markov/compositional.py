"""The `local` method: deciding each group of hidden components by itself.

Given all that is seen, the step's distribution is a product with one factor a group, and so is the
start distribution. The belief therefore stays a product, and if each factor's prediction follows
one kernel, so does the whole. A group is decided completely, as a small process of its own, in
which the seen components that it reads take every value they could. It also sees its own reward
terms apart from the others, and its outputs even when the episode ends. All of that only adds
histories, so a pass is a proof and a failure is nothing.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.open_subsystem import WIDE, OpenSubsystem
from absel_verify.markov.workspace import QUICK_WORK, Workspace
from absel_verify.model.expressions.rule import topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    Expr,
    Kind,
    Var,
    now,
)
from absel_verify.model.factored_mdp import END, Abstraction
from absel_verify.model.graph.partition import AVAILABLE, ObservationPartition, member


@dataclass(frozen=True)
class Region:
    """One small process that passed. Its states are over `closure.observed.dynamics.names`.

    `rules` names the rules that it takes from the model. A tracked component without one there
    is followed freely; what else the rules read is a free input at each step.
    """

    rules: tuple[Var, ...]
    closure: complete.BasisProof


@dataclass(frozen=True)
class LocalProof:
    regions: tuple[Region, ...]

    @property
    def reason(self) -> str:
        return f"each group of dropped components ({len(self.regions)}) passes whatever its inputs"

    @property
    def bisimulation(self) -> bool | None:
        return all(region.closure.bisimulation for region in self.regions) or None


def attempt(
    workspace: Workspace, abstraction: Abstraction, budget: Budget, widenings: int, work: int
) -> LocalProof | None:
    partition = workspace.partition(abstraction, budget)
    return prove_locally(partition, budget, work=work, widenings=widenings)


def prove_locally(
    partition: ObservationPartition,
    budget: Budget,
    *,
    work: int = QUICK_WORK,
    widenings: int = 0,
    skip_start: bool = False,
) -> LocalProof | None:
    """Each widening lets the inputs of a group that failed follow their own rules."""
    partitions = [partition.groups]
    if widenings and len(partition.groups) > 1:
        # Groups that fail apart can pass together, where only the sum of their rewards is seen.
        partitions.append([sorted(itertools.chain(*partition.groups))])
    for groups in partitions:
        owned, regions = set(itertools.chain(*groups)), []
        for group in groups:
            tries = itertools.islice(widened(partition, group, owned), widenings + 1)
            if not (region := _first_to_pass(partition, tries, budget.part(work=work), skip_start)):
                break
            regions.append(region)
        else:
            return LocalProof(tuple(regions))
    return None


def _first_to_pass(
    partition: ObservationPartition, tries: Iterator[list[Var]], budget: Budget, skip_start: bool
) -> Region | None:
    for rules in tries:
        try:
            observed = OpenSubsystem(partition, rules, budget).observed()
            found = complete.decide(observed, budget, skip_start=skip_start)
        except InputError:
            continue  # free inputs can meet in ways for which a rule need not be valid
        except TooLarge:
            return None
        if isinstance(found, complete.BasisProof):
            return Region(tuple(rules), found)
    return None


def widened(
    partition: ObservationPartition, group: list[Var], owned: set[Var]
) -> Iterator[list[Var]]:
    """The group, and then ever more of the seen rules behind it that no other group owns."""
    limits = [
        v for v in (AVAILABLE, END) if v not in owned and len(partition.step[v].expr.reads) <= WIDE
    ]
    rules = {*group, *(var for var in limits if var is AVAILABLE)}
    while True:
        yield sorted(rules)
        narrow = [partition.step[var].expr for var in rules if var in partition.step]
        reads = {member(read) for expr in narrow for read in _narrow_reads(expr)}
        for var in rules:
            if var.kind == Kind.NEXT and now(var.name) in partition.start:
                reads |= set(map(member, partition.start[now(var.name)].expr.reads))
        more = {var for var in [*reads, *limits] if var is not ACTION and var not in owned} - rules
        if not more:
            return
        rules |= more
        # An added rule brings the hidden draws that it needs; no group owns those.
        hidden = {
            var: rule
            for var, rule in partition.step.items()
            if var in more or partition.is_hidden(var)
        }
        rules |= set(topological_order(hidden, more))


def _narrow_reads(expr: Expr) -> Iterator[Var]:
    """The reads of `expr`, less those that only a wide sum or the like makes."""
    if len(expr.reads) <= WIDE:
        yield from expr.reads
    elif len(expr.args) <= WIDE:
        for arg in expr.args:
            yield from _narrow_reads(arg)
