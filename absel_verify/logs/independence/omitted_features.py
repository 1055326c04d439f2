"""What the dropped features do: predict what comes next, or predict the logged action."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from absel_verify.logs.audit_result import OmittedFeature
from absel_verify.logs.data.columns import MISSING, Array, combined
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence.e_values import (
    EValue,
    LaggedColumn,
    Predictor,
    Strata,
    Target,
    answer,
    effect_of,
    p_value,
)
from absel_verify.logs.independence.lagged_features import AbstractLog
from absel_verify.logs.independence.whole_history import scan

_POLICY_ROWS = 300_000
_POLICY_STRETCHES = 10
# A policy that learns drifts, and so shares a little with any feature that drifts.
_SMALLEST_POLICY_EFFECT = 0.01
_MORE_THAN_DRIFT = 0.25
_REMEMBERED_STEPS = 3
# An action gives something away in a state if knowing that thing takes away nearly all of many
# surprises, and leaves too few to compare.
_FEWEST_SURPRISES = 12
_SURPRISES_LEFT = 0.025
_ENOUGH_SURPRISES = 300
_SCANNED_ROWS = 10_000


def _predictors(trace: AbstractLog, features: Sequence[str]) -> list[Predictor]:
    coded = ((name, trace.coding.coarse(name)) for name in features)
    return [
        Predictor(name, (LaggedColumn.of(name, codes),)) for name, codes in coded if codes.size > 1
    ]


def worth_adding(
    trace: AbstractLog, features: Sequence[str], alpha: float, rng: np.random.Generator
) -> tuple[OmittedFeature, ...]:
    """The dropped features that predict the next state, reward or end, strongest first."""
    predictors, hints = _predictors(trace, features), []
    cells = trace.cells.sample(2 * len(predictors) * len(trace.targets), rng)
    for predictor in predictors:
        found = [answer(cells, (predictor, target)) for target in trace.targets]
        chance = min(1.0, p_value(found, len(found)) * len(predictors))
        if chance <= alpha:
            best = sorted(found, key=lambda one: -one.log_e)[:2]
            effect, target = max(
                (effect_of(cells, one.question, alpha).estimate, one.question[1].name)
                for one in best
            )
            paying = [one for one in found if one.question[1].is_reward]
            hints.append(
                OmittedFeature(
                    feature=predictor.name,
                    target=target,
                    effect=effect,
                    p_value=chance,
                    predicts_reward=p_value(paying, len(found)) * len(predictors) <= alpha,
                )
            )
    return tuple(sorted(hints, key=lambda hint: -hint.effect))


def used_by_policy(trace: AbstractLog, features: Sequence[str], alpha: float) -> tuple[str, ...]:
    """The dropped features that predict the action beyond the abstract state.

    A policy with a memory of its own acts on the last steps, and a dropped feature may follow those
    too. So the feature has to predict the action whichever part of them is held fixed. The action
    last taken in the state stands in for what the policy had learnt by then.
    """
    action, singles = trace.coding.action, _predictors(trace, features)
    if action.size < 2 or not singles:
        return ()
    predictors, (states, target) = _with_all_together(singles), _choices(trace)

    def strata(*held: tuple[Array, int]) -> Strata:
        return Strata.by(*combined([(states, trace.states), *held], len(states)), trace.age)

    def predicting(cells: Strata, among: Sequence[Predictor]) -> list[EValue]:
        found = [answer(cells, (one, target)) for one in among if len(cells.rows)]
        return [one for one in found if one.log_e >= math.log(len(predictors) / alpha)]

    plain = strata()
    if not (used := predicting(plain, predictors)):
        return ()
    learnt = kernels.last_of_kind(states, trace.states, action.codes), action.size + 1
    steady = strata(learnt)
    beyond_drift = {
        one.question[0]
        for one in predicting(steady, [one.question[0] for one in used])
        if effect_of(steady, one.question, alpha).low >= _SMALLEST_POLICY_EFFECT
    }
    used = [
        one
        for one in used
        if one.question[0] in beyond_drift
        or effect_of(plain, one.question, alpha).low >= _MORE_THAN_DRIFT
    ]
    for memory in _memories(trace):
        # Too sparse a table explains nothing away.
        if used and 2 * len((cells := strata(*memory)).rows) >= len(plain.rows):
            used = predicting(cells, [one.question[0] for one in used])
    names = [one.question[0].name for one in sorted(used, key=lambda one: -one.log_e)]
    if names and not any(names):
        names = [predictor.name for predictor in singles]
    return tuple(dict.fromkeys(filter(None, names)))


def gives_away(trace: AbstractLog, features: Sequence[str]) -> bool:
    """Whether in some state, or in all, the dropped features or the past all but decide the action.

    Rows with one state and action then share that past too, so no test can compare it with another.
    An action is a surprise if it differs from the last one that was taken in the same situation.
    """
    states, target = _choices(trace)
    cells = Strata.by(states, trace.states, trace.age)
    if not len(cells.rows) or not (varies := cells.varies(target)).any():
        return False
    cells = cells.thinned(varies, len(states))
    recent = [trace.step_at(lag) for lag in range(1, _REMEMBERED_STEPS + 1)]
    predictors = [Predictor("", sum(recent[:k], ())) for k in range(1, len(recent) + 1)]
    predictors += _with_all_together(_predictors(trace, features))
    past = scan(trace, [(target, cells.thinned(np.ones(varies.sum(), bool), _SCANNED_ROWS))], 0.25)
    actions, starts = trace.coding.action.codes[cells.rows].astype(np.int32), cells.bounds[:-1]
    cell = np.repeat(np.arange(len(starts)), np.diff(cells.bounds))
    changed = kernels.last_of_kind(cell.astype(np.int32), len(starts), actions) != actions + 1
    for predictor in (*predictors, *(one for one, _ in past.promising)):
        keys, situations = pd.factorize(cell * kernels.CONTEXTS + cells.contexts(predictor))
        last = kernels.last_of_kind(keys.astype(np.int32), len(situations), actions)
        before = np.bincount(cell, changed & (last > 0))
        after = np.bincount(cell, (last != actions + 1) & (last > 0))
        # Among many states where it helps, one is more easily free of surprises by chance.
        helped = int(((before >= _FEWEST_SURPRISES) & (2 * after <= before)).sum())
        fewest = _FEWEST_SURPRISES * (1 + math.log(max(helped, 1)))
        before, after = (np.append(one, one.sum()) for one in (before, after))
        is_decided = after <= np.minimum(_SURPRISES_LEFT * before, _ENOUGH_SURPRISES)
        if (is_decided & (before >= fewest)).any():
            return True
    return False


def _with_all_together(singles: list[Predictor]) -> list[Predictor]:
    together = Predictor("", tuple(predictor.readings[0] for predictor in singles))
    return [*singles, together] if len(singles) > 1 else singles


def _choices(trace: AbstractLog) -> tuple[Array, Target]:
    """The states on the rows where the policy is examined, and its action as what to predict."""
    states = np.where(trace.usable & _stretches(len(trace.state)), trace.state, MISSING)
    action = LaggedColumn.of("action", trace.coding.action)
    return states, Target("the action", (action,), kernels.MOST_CLASSES)


def _memories(trace: AbstractLog) -> Iterator[list[tuple[Array, int]]]:
    """What a policy may remember: the last action and reward, whole steps, or the last actions."""

    def recalled(*parts: LaggedColumn) -> list[tuple[Array, int]]:
        return [
            (
                np.where(trace.age >= one.lag, np.roll(one.codes, one.lag) + np.int32(1), 0),
                one.size + 1,
            )
            for one in parts
        ]

    steps = [trace.step_at(lag) for lag in range(1, _REMEMBERED_STEPS + 1)]
    yield recalled(steps[0][1])
    yield recalled(*steps[0][1:])
    yield recalled(*steps[0])
    yield recalled(*steps[0], *steps[1])
    yield recalled(*(action for _, action, _ in steps))


def _stretches(rows: int) -> Array:
    """The rows on which the policy is examined: all, or stretches from all over a long log."""
    chosen = np.zeros(rows, bool)
    for stretch in np.array_split(chosen, _POLICY_STRETCHES):
        stretch[-_POLICY_ROWS // _POLICY_STRETCHES :] = True
    return chosen
