"""The optimum of a model, and whether its criterion can tell good policies from bad ones."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from absel_verify.analysis.values.markov_value import InducedMDP
from absel_verify.analysis.values.value import Value, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import CriterionKind, keeping
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import evaluate_in_floats
from absel_verify.solvers.policies.memoryless_policies import NoCommonAction
from absel_verify.solvers.solution import Solution

if TYPE_CHECKING:
    from absel_verify.analysis.study import Study

_AVERAGE = Criterion(CriterionKind.AVERAGE, 1.0, 0)
_TOTAL = Criterion(CriterionKind.TOTAL, 1.0, 0)
_PATIENT = Criterion(CriterionKind.DISCOUNTED, 0.999, 0)


def attempted(*ways: Callable[[], Value]) -> Value:
    """What the first of the `ways` that fits gives, or why the very first does not fit."""
    obstacles = []
    for compute in ways:
        try:
            return compute()
        except TooLarge as error:
            obstacles.append(error.cause)
        except NoCommonAction:
            return Value(ValueStatus.NO_POLICY)
        except (np.linalg.LinAlgError, OverflowError):
            obstacles.append("it is beyond floating point")
    return Value.not_computed(obstacles[0])


def solved(study: Study, budget: Budget) -> Value:
    ways = [lambda: by_enumeration(study, budget), lambda: study.tensors.optimum(budget)]
    return attempted(*(ways[::-1] if study.tensors.is_preferred(budget) else ways))


def by_enumeration(study: Study, budget: Budget) -> Value:
    core, enumerations = study.structure.core, study.enumerations
    listing, seen = enumerations.listing(core, budget), keeping(core)
    # The criterion may change only while no value rests on it.
    if study.optimum.status == ValueStatus.NOT_ASKED_FOR and _total_is_meant(study, budget):
        enumerations.criterion = _TOTAL
    labelling = functools.cache(lambda: listing.labelling(seen))
    whole = InducedMDP(listing.mdp, seen, lambda: labelling().views(), lambda: labelling().labels)
    return whole.value(enumerations.solution(core, budget), enumerations.criterion)


def _total_is_meant(study: Study, budget: Budget) -> bool:
    """Whether there is no discount, and every good policy ends where nothing more is paid.

    Their averages are then all 0. A task that only ever charges for mistakes goes on for ever, and
    keeps the average: its best total is 0, while random play pays at a steady rate.
    """
    solution = functools.partial(study.enumerations.solution, study.structure.core, budget)
    if study.enumerations.criterion.name != CriterionKind.AVERAGE or not _may_be_0(solution()):
        return False
    if (total := solution(_TOTAL)).range.width == math.inf or not math.isfinite(total.value):
        return False
    return not _may_be_0(total) or _may_be_0(_random_play(study, _AVERAGE, budget))


def _may_be_0(found: Solution | Value) -> bool:
    return found.range.low <= 0 <= found.range.high


def _random_play(study: Study, criterion: Criterion, budget: Budget) -> Solution:
    mdp = study.enumerations.listing(study.structure.core, budget).mdp
    return evaluate_in_floats(mdp, np.ones(len(mdp.action)), criterion, budget)


def random_play_value(study: Study, budget: Budget) -> float | None:
    """What uniform play over the available actions earns, where some reward is negative.

    The optimum may then be near 0, and a loss says more as a share of the distance to this.
    """
    with contextlib.suppress(TooLarge, np.linalg.LinAlgError):
        if _rewards(study, budget).min() < 0:
            found = _random_play(study, study.enumerations.criterion, budget)
            if found.range.width <= 1e-6 * abs(found.value - study.optimum.earned.low):
                return Value.of(found).finite
    return None


def _rewards(study: Study, budget: Budget) -> np.ndarray:
    study.tensors.refuse_if_preferred(budget)
    return study.enumerations.listing(study.structure.core, budget).mdp.reward


def pays_nothing(study: Study, budget: Budget) -> bool:
    with contextlib.suppress(TooLarge):
        return not _rewards(study, budget).any()
    return False


def average_may_hide_a_loss(study: Study, budget: Budget) -> bool:
    """The average forgets all that happens on the way, so it may give every policy one value."""
    optimum, core = study.optimum, study.structure.core
    if study.enumerations.criterion.name != CriterionKind.AVERAGE:
        return False
    with contextlib.suppress(TooLarge, np.linalg.LinAlgError):
        study.tensors.refuse_if_preferred(budget)
        if _total_is_meant(study, budget):
            return True
        if _random_play(study, _AVERAGE, budget).range.high < optimum.range.low:
            return False
        # Random play is as good as any. That is the truth only if no action ever matters.
        best = study.enumerations.solution(core, budget, _PATIENT)
        return _random_play(study, _PATIENT, budget).range.high < best.range.low
    with contextlib.suppress(TooLarge):
        return _may_be_0(optimum) or study.tensors.random_play(budget).high >= optimum.range.low
    return True
