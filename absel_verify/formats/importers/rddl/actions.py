"""Listing the joint actions that the concurrency limit and the preconditions leave.

Action fluents are fixed one after another. Choices that leave the same conditions on the rest are
merged, so the actions are counted before they are listed, and too many are refused quickly.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.rddl.functions import gathered
from absel_verify.formats.importers.rddl.integers import Bounds
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import TRUE, Const, Expr, Var, substitute

MAX_ACTIONS = 20_000
_NARROW_WIDTHS = (4, 32, 256)
_MAX_EFFORT = 400_000
_FEWER = "Lower max-nondef-actions, or use a smaller instance."


class Choice(NamedTuple):
    """A ground action fluent. Its default is the first of its values, if it may be played."""

    var: Var
    values: Sequence[Value]
    default: Value


class JointAction(NamedTuple):
    changed: dict[Var, Value]  # the fluents that are not at their default
    condition: Expr  # on the state


class _Rest(NamedTuple):
    """What the choices so far leave for the others."""

    allowance: float
    conditions: tuple[Expr, ...]


class _Edge(NamedTuple):
    value: Value
    rest: _Rest
    settled: tuple[Expr, ...]


def conjuncts(conditions: Iterable[Expr]) -> Iterator[Expr]:
    for condition in conditions:
        if condition.op is ops.ALL:
            yield from conjuncts(condition.args)
        elif condition is not TRUE:
            yield condition


def joint_actions(
    choices: Sequence[Choice], conditions: Sequence[Expr], concurrency: float, bounds: Bounds
) -> list[JointAction]:
    """Those with the fewest changes first. Every one of `conditions` has to read a choice."""
    allowance = concurrency if concurrency < len(choices) else math.inf
    first = _Rest(allowance, ())
    if math.prod(len(choice.values) for choice in choices) > MAX_ACTIONS and conditions:
        # A part of the actions is often too many already. Conditions mostly tie together the
        # fluents of one object, so this order leaves few of them open at a time.
        by_object = sorted(choices, key=lambda choice: choice.var.name.partition("(")[2])
        for width in _NARROW_WIDTHS:
            layers, is_whole = _layers(by_object, first, conditions, bounds, width)
            _refuse_too_many(_counts(layers)[0][first], is_whole)
            if is_whole:
                break
    layers, _ = _layers(choices, first, conditions, bounds, None)
    counts = _counts(layers)
    _refuse_too_many(counts[0][first], is_whole=True)
    found: list[JointAction] = []
    pending: list[tuple[int, _Rest, dict[Var, Value], tuple[Expr, ...]]] = [(0, first, {}, ())]
    while pending:
        k, rest, changed, settled = pending.pop()
        if k == len(choices) or not (rest.allowance or conditions):
            found.append(JointAction(changed, gathered(ops.ALL, settled)))
            continue
        for value, following, more in layers[k][rest]:
            if counts[k + 1][following]:
                change = {} if value == choices[k].default else {choices[k].var: value}
                pending.append((k + 1, following, changed | change, settled + more))
    return sorted(found, key=lambda action: len(action.changed))


def _counts(layers: Sequence[dict[_Rest, list[_Edge]]]) -> list[dict[_Rest, int]]:
    """For each layer and rest, in how many ways the remaining fluents can be set."""
    counts = [dict.fromkeys((e.rest for edges in layers[-1].values() for e in edges), 1)]
    for layer in reversed(layers):
        later = counts[-1]
        counts.append({r: sum(later.get(e.rest, 0) for e in edges) for r, edges in layer.items()})
    return counts[::-1]


def _refuse_too_many(total: int, is_whole: bool) -> None:
    if total > MAX_ACTIONS:
        shown = f"{total:,}" if total < 10**12 else f"10^{int(math.log10(total))}"
        count = shown if is_whole and total < 10**12 else f"at least {shown}"
        raise InputError(
            f"there are {count} joint actions, over the limit of {MAX_ACTIONS:,}", _FEWER
        )


def _layers(
    choices: Sequence[Choice],
    first: _Rest,
    conditions: Sequence[Expr],
    bounds: Bounds,
    width: int | None,
) -> tuple[list[dict[_Rest, list[_Edge]]], bool]:
    """A layer keeps the `width` rests that most ways lead to. Also, whether that kept them all."""
    position = {choice.var: k for k, choice in enumerate(choices)}
    entering: list[list[Expr]] = [[] for _ in choices]
    for condition in conditions:
        entering[min(position[v] for v in condition.reads if v in position)].append(condition)
    layers, current, effort, is_whole = [], {first: 1}, 0, True
    for choice, new in zip(choices, entering, strict=True):
        layer: dict[_Rest, list[_Edge]] = {rest: [] for rest in current}
        for value in choice.values:
            done: dict[Expr, Expr] = {}
            for rest in current:
                checkpoint()
                allowance = rest.allowance - (value != choice.default)
                filled = [
                    substitute(condition, {choice.var: Const(value)}, done)
                    for condition in (*rest.conditions, *new)
                ]
                effort += 1 + len(filled) // 4
                if allowance < 0 or any(bounds.truth(part) is False for part in filled):
                    continue
                parts = dict.fromkeys(p for p in conjuncts(filled) if not bounds.truth(p))
                settled = tuple(part for part in parts if position.keys().isdisjoint(part.reads))
                left = tuple(part for part in parts if part not in settled)
                layer[rest].append(_Edge(value, _Rest(allowance, left), settled))
            effort += len(done)
            if effort > _MAX_EFFORT:
                raise InputError("the preconditions allow too many joint actions to list", _FEWER)
        layers.append(layer)
        ways: Counter[_Rest] = Counter()
        for rest, edges in layer.items():
            for edge in edges:
                ways[edge.rest] += current[rest]
        current = dict(ways.most_common(width))
        is_whole &= len(current) == len(ways)
    return layers, is_whole
