"""All that `cost` reports on tiny models, against exact brute force."""

import math
from dataclasses import replace
from fractions import Fraction

import pytest

from absel_verify import cost, evaluate
from absel_verify.analysis.cost import learner
from absel_verify.analysis.values import methods
from absel_verify.model.factored_mdp import keeping
from absel_verify.solvers.ranges import Range
from support.hidden_mdps import CRITERIA, random_hidden_mdp

LIMIT = 0.1
STEPS_OF_MEMORY = 5


class Disagreement(AssertionError):
    pass


def require(holds, what):
    if not holds:
        raise Disagreement(what)


def ends(of):
    return -math.inf if of[0] is None else of[0], math.inf if of[1] is None else of[1]


def meets(found, low, high):
    """Whether a range can hold a figure that lies between `low` and `high`."""
    return ends(found)[0] <= high + 1e-12 and low - 1e-12 <= ends(found)[1]


def memory_bounds(hidden, optimum, memoryless):
    if hidden.horizon:
        return (float(hidden.best_with_memory(hidden.horizon)),) * 2
    if hidden.criterion != "discounted":
        return memoryless, optimum
    first = float(hidden.best_with_memory(STEPS_OF_MEMORY))
    rest = float(hidden.discount**STEPS_OF_MEMORY / (1 - hidden.discount))
    return max(memoryless, first - 2 * rest), min(optimum, first + 3 * rest)


def instances(criterion, count):
    """Those with a bounded optimum that no deterministic memoryless policy reaches."""
    seed = 0
    while count:
        hidden, seed = random_hidden_mdp(seed, criterion), seed + 1
        optimum, memoryless = hidden.plan()[0], max(hidden.deterministic_values())
        if memoryless < optimum < math.inf:
            count -= 1
            yield hidden, optimum, memoryless


@pytest.fixture(autouse=True)
def loose_searches(monkeypatch):
    """The ranges have to hold however early their searches stop."""
    for name in ("memory_range", "memoryless_ceiling"):
        search = getattr(methods, name)
        monkeypatch.setattr(
            methods, name, lambda *a, search=search, **k: search(*a, **k | {"tolerance": 0.03})
        )
    monkeypatch.setattr("absel_verify.analysis.cost.remedies._MOST_FRAMES", 2)


def hold_against_brute_force(criterion, count, folder):
    for hidden, optimum, deterministic in instances(criterion, count):
        model = hidden.model()
        result = cost(model, max_loss=LIMIT, policies=folder, effort=0.04)
        [one] = result.abstractions
        if result.criterion != criterion:
            continue
        require(meets(result.optimal_range, optimum, optimum), "the optimum")
        believes, policy = hidden.learned()
        earns = hidden.value(policy)
        floor = max(deterministic, earns, hidden.value(hidden.uniform))
        low, high = memory_bounds(hidden, optimum, floor)
        require(meets(one.with_memory.value_range, low, high), "the value with memory")
        require(meets(one.with_memory.loss_range, optimum - high, optimum - low), "its loss")
        # Under a horizon, randomising does not help.
        best = deterministic if hidden.horizon else high
        require(meets(one.value_range, floor, best), "the memoryless value")
        require(meets(one.loss_range, optimum - best, optimum - floor), "its loss")
        if one.value is not None:
            require(one.value >= floor - 1e-9, "the policy found")
            require(evaluate(model, one.policy).value == pytest.approx(one.value), "the file")
        for found, right in ((one.learned.believes, believes), (one.learned.earns, earns)):
            require(found == (pytest.approx(right) if abs(right) < math.inf else None), "learned")
        losses = [ends(remedy.loss_range)[1] for remedy in one.remedies]
        require(losses == pytest.approx(sorted(losses), abs=1e-8), "the order of remedies")
        for remedy in one.remedies:
            most = optimum if remedy.components else high
            require(meets(remedy.value_range, floor, most), "a remedy")
            require(remedy.is_enough == (ends(remedy.loss_range)[1] <= LIMIT), "what is enough")
        memory_loss = ends(one.with_memory.loss_range)
        advice = {
            "keep": ends(one.loss_range)[1] <= LIMIT,
            "add_memory": memory_loss[1] <= LIMIT,
            "add_feature": memory_loss[0] > LIMIT,
            "undecided": True,
        }
        right = next(filter(advice.get, advice))
        require(one.advice == ("undecided" if result.doubt else right), "the advice")
        require((result.outcome == "passed") == (one.advice == "keep"), "the gate")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_figure_holds(criterion, tmp_path):
    hold_against_brute_force(criterion, 12 if criterion == "horizon" else 3, tmp_path)


def test_a_discount_that_ends_the_history_soon_pins_the_value_with_memory():
    for hidden, optimum, memoryless in instances("discounted", 3):
        hidden = replace(hidden, discount=Fraction(1, 10))
        optimum, memoryless = hidden.plan()[0], max(hidden.deterministic_values())
        found = cost(hidden.model(), effort=0.04).abstractions[0].with_memory.value_range
        assert meets(found, *memory_bounds(hidden, optimum, memoryless))


def forgets(*_, floor, **__):
    return Range(floor, floor)


def believes_what_it_earns(*, right=learner.LearnerOutcome, **figures):
    return right(**figures | {"believes": figures["earns"]})


def sees_all(*_, optimal, **__):
    return optimal.range


@pytest.mark.parametrize(
    ("module", "name", "bug"),
    [
        (methods, "memory_range", forgets),
        (learner, "LearnerOutcome", believes_what_it_earns),
        (methods, "memory_range", sees_all),
        (methods, "_essential", lambda _: keeping(["state", "seen"])),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, tmp_path, module, name, bug):
    monkeypatch.setattr(module, name, bug)
    monkeypatch.setattr("absel_verify.analysis.cost.remedies._Remedies.attempt", lambda *_: None)
    with pytest.raises(Disagreement):
        hold_against_brute_force("horizon", 40, tmp_path)
