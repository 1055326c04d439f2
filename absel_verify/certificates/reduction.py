"""The model with the same distributions and fewer arcs, and what reaches what in it.

Certificates speak of this graph. The checker derives it, so it takes no arc's absence on trust.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from absel_verify.certificates.format import distinct, require
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.evaluation import distribution
from absel_verify.model.expressions.numbers import Distribution, Value
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
    Const,
    Expr,
    Kind,
    Var,
    local,
    make,
    next_value,
    now,
    substitute,
)
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model

_MAX_INLINED_SIZE, _MAX_INLINED_DEPTH = 5_000, 30
_MAX_PARENTS, _MAX_COMBINATIONS = 16, 4_096


def reduced(model: Model) -> Model:
    """Spells out locals that do not draw, fixes idle parents, and splits the reward in terms."""
    spelled_out: dict[Var, Expr] = {}
    done: dict[Expr, Expr] = {}
    pruned = functools.cache(functools.partial(_without_idle_parents, model))

    def plain(rule: Rule) -> Rule:
        return rule.rewritten(pruned(substitute(rule.expr, spelled_out, done)))

    drawn = {}
    for var in topological_order(model.step_network, map(local, model.locals)):
        if var.kind == Kind.LOCAL:
            expr = (rule := plain(model.locals[var.name])).expr
            if expr.random or expr.size > _MAX_INLINED_SIZE or expr.depth > _MAX_INLINED_DEPTH:
                drawn[var.name] = rule
            else:
                spelled_out[var] = expr
    parts = model.components.items()
    rewards = map(plain, model.reward)
    return replace(
        model,
        components={k: replace(c, start=plain(c.start), next=plain(c.next)) for k, c in parts},
        locals=drawn,
        reward=tuple(plain(rule.rewritten(t)) for rule in rewards for t in _terms(rule.expr)),
        terminal=plain(model.terminal),
        available=plain(model.available),
    )


def _terms(expr: Expr) -> Iterator[Expr]:
    op, args = expr.op, expr.args
    if op is ops.ADD:
        yield from itertools.chain.from_iterable(map(_terms, args))
    elif op in (ops.MULTIPLY, ops.DIVIDE) and len(args) == 2 and isinstance(args[1], Const):
        yield from (make(op, term, args[1]) for term in _terms(args[0]))
    else:
        yield expr


def _without_idle_parents(model: Model, expr: Expr) -> Expr:
    """A parent is idle if, whatever the others are, each value does as its first does."""
    if not 0 < len(expr.reads) <= _MAX_PARENTS:
        return expr
    parents = sorted(expr.reads)
    axes = [representatives([expr], var, model.values_of(var) or ()) for var in parents]
    if not 0 < math.prod(map(len, axes)) <= _MAX_COMBINATIONS:
        return expr

    @functools.cache
    def distribution_at(*values: Value) -> Distribution:
        return distribution(expr, dict(zip(parents, values, strict=True)))

    def is_idle(k: int) -> bool:
        try:
            return all(
                distribution_at(*others[:k], item, *others[k:])
                == distribution_at(*others[:k], axes[k][0], *others[k:])
                for others in itertools.product(*axes[:k], *axes[k + 1 :])
                for item in axes[k]
            )
        except (InputError, TooLarge):
            return False

    return substitute(expr, {v: Const(axes[k][0]) for k, v in enumerate(parents) if is_idle(k)})


def upstream(model: Model, variables: Iterable[Var]) -> set[str]:
    """The components whose current value reaches one of `variables`, in any number of steps."""
    met, network = set(variables), model.step_network
    pending = list(met)
    while pending:
        var = pending.pop()
        parents = network[var].expr.reads if var in network else frozenset()
        new = ({next_value(var.name)} if var.kind == Kind.NOW else parents) - met
        met |= new
        pending += new
    return {var.name for var in met if var.kind == Kind.NOW}


def live_components(model: Model, watched: Iterable[str]) -> set[str]:
    """`watched`, and all that reaches them, the reward, the end or the available actions."""
    return upstream(model, [REWARD, END, *model.available.expr.reads, *map(now, watched)])


def slice_of(model: Model, watched: Iterable[str]) -> list[str]:
    """The same components, in the model's order."""
    live = live_components(model, watched)
    return [name for name in model.components if name in live]


def read_components(
    model: Model, abstraction: Abstraction, listed: Sequence[str]
) -> tuple[str, ...]:
    """A certificate's list of the components that matter. The others may be left out."""
    names = distinct(listed)
    require(set(names) <= model.components.keys(), "it lists a component that the model lacks")
    missing = live_components(model, [*names, *abstraction.reads]) - set(names)
    require(not missing, f"it leaves out {min(missing, default='')}, which matters")
    return names
