"""Actions that no rule tells apart. Grounded planning domains have thousands that do nothing."""

from __future__ import annotations

from dataclasses import replace

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import ACTION, Expr, nodes
from absel_verify.model.factored_mdp import Model


def with_distinct_actions(model: Model, budget: Budget) -> tuple[Model, list[int]]:
    """The model with one action of each kind, and how many actions each of those stands for."""

    def is_test(expr: Expr) -> bool:
        return expr.reads == {ACTION} and not expr.random

    rules = [rule.expr for rule in (*model.step_network.values(), model.available)]
    parts = (part for e in nodes(rules) if ACTION in e.reads and not is_test(e) for part in e.args)
    tests = list(filter(is_test, dict.fromkeys([*rules, *parts])))
    kinds: dict[object, list[Value]] = {}
    for action in model.actions:
        budget.spend(2 * len(tests))
        try:
            kind: object = tuple(value(test, {ACTION: action}) for test in tests)
        except InputError:  # a branch that this action never takes
            kind = action
        kinds.setdefault(kind, []).append(action)
    distinct = tuple(alike[0] for alike in kinds.values())
    return replace(model, actions=distinct), list(map(len, kinds.values()))
