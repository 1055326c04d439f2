"""Ceilings and ranges with memory, against exact brute force over policies and histories."""

import itertools
import math
import random
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import pytest

from absel_verify import build_model
from absel_verify.core.budget import Budget
from absel_verify.core.progress import listening
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers import ceilings
from absel_verify.solvers.beliefs import hidden_model, informed_bound, lower_bound, upper_bound
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import evaluate_policy
from absel_verify.solvers.policies import policy_boxes
from support.hidden_mdps import CRITERIA, END, HiddenMDP, random_hidden_mdp

HALF = Fraction(1, 2)


class CeilingTooLow(AssertionError):
    pass


class FloorTooHigh(AssertionError):
    pass


def turns(count):
    return Budget(work=15_000 + 4_000 * count)


def posed(model, name="seen"):
    structure, abstraction = DependencyGraph(model), model.abstractions[name]
    listing = enumerate_states(structure, structure.cone_of_influence(abstraction.reads), Budget())
    return listing.mdp, listing.labels(abstraction), Criterion.of(model)


class Truth:
    """What agents earn in a `HiddenMDP`. An aided one is shown the available actions."""

    def __init__(self, hidden):
        self.hidden = hidden
        self.aided = replace(
            hidden, label={s: (k, *hidden.rows[s]) for s, k in hidden.label.items()}
        )
        self.options = {label: label[1:] for label in self.aided.label.values()}

    @cached_property
    def memoryless(self):
        """The best of all deterministic tables, and of some that randomise."""
        aided, rng = self.aided, random.Random(0)
        keys = list(itertools.product(range(aided.horizon or 1), self.options))
        choices = list(itertools.product(*(self.options[label] for _, label in keys)))
        tables = [
            [{a: 1} for a in chosen] for chosen in rng.sample(choices, min(len(choices), 128))
        ]
        for _ in range(25):
            weights = [{a: rng.choice([1, 5, 50]) for a in self.options[k]} for _, k in keys]
            tables.append(
                [{a: Fraction(w, sum(r.values())) for a, w in r.items()} for r in weights]
            )
        return max(
            aided.value(lambda t, s, table=table: table[keys.index((t, aided.label[s]))])
            for table in tables
        )

    @cached_property
    def with_memory(self):
        """At most what the aided agent earns, and at least what the unaided one does."""
        hidden = self.hidden
        if hidden.horizon:
            return tuple(m.best_with_memory(hidden.horizon) for m in (self.aided, hidden))
        low, high = max(self.memoryless, self._best_controller()), hidden.plan()[0] + 1e-12
        if hidden.discount == HALF:
            tail = max(abs(r) for row in hidden.rows.values() for r, _ in row.values()) / 8
            low = max(low, self.aided.best_with_memory(4) - tail)
            high = min(high, hidden.best_with_memory(4) + tail)
        return low, high

    def _best_controller(self):
        """The best of some agents with one bit of memory."""
        aided, rng, best = self.aided, random.Random(0), -math.inf
        for _ in range(10):
            keys = itertools.product(self.options, (0, 1))
            table = {key: (rng.choice(self.options[key[0]]), rng.randrange(2)) for key in keys}
            rows = {}
            for s, bit in itertools.product(aided.rows, (0, 1)):
                action, later = table[aided.label[s], bit]
                reward, moves = aided.rows[s][action]
                moves = {END if t is END else 2 * t + later: p for t, p in moves.items()}
                rows[2 * s + bit] = {0: (reward, moves)}
            chain = replace(aided, rows=rows, start={2 * s: p for s, p in aided.start.items()})
            best = max(best, chain.value(chain.uniform))
        return best


def require_above(ceiling, earned):
    # A float from the oracle is the nearest to the truth, so no ceiling is below it either.
    if not ceiling >= earned:
        raise CeilingTooLow(f"{ceiling!r} < {float(earned)!r}")


def hold_with_memory(hidden):
    problem, (low, high) = posed(hidden.model()), Truth(hidden).with_memory
    require_above(ceilings.informed_ceiling(*problem, Budget()), low)
    found = ceilings.memory_range(*problem, turns(40), tolerance=1e-12 if hidden.horizon else 1e-4)
    if not found.low <= high:
        raise FloorTooHigh(f"{found} against {float(high)!r}")
    require_above(found.high, max(low, found.low))
    return found


def hold_memoryless(hidden):
    problem = posed(hidden.model())
    found = ceilings.memoryless_ceiling(*problem, turns(25))
    require_above(found.ceiling, Truth(hidden).memoryless)
    if found.policy is None:
        return math.inf
    earned = evaluate_policy(problem[0], found.policy, problem[2], Budget()).range.low
    require_above(found.ceiling, earned)
    return found.ceiling - earned


def drawn(seed, criterion):
    scale, offset = [(1, 0), (Fraction(1, 3), 0), (Fraction(1, 7), 10**6), (10**9, 0)][seed % 4]
    offset = 0 if criterion == "total" else offset
    return random_hidden_mdp(seed, criterion, masks=seed % 3 == 2, scale=scale, offset=offset)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_range_with_memory_holds_and_is_mostly_narrow(criterion):
    found = [hold_with_memory(drawn(seed, criterion)) for seed in range(20)]
    assert sum(one.width <= 0.02 * max(1, abs(one.high)) for one in found) >= 10


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_memoryless_ceiling_holds(criterion):
    gaps = [hold_memoryless(drawn(seed, criterion)) for seed in range(16)]
    assert sum(gap < 0.01 for gap in gaps) >= 2


def tiger(**criterion):
    ends = criterion.pop("ends", False)
    heard = "(tiger if bernoulli(0.85) else 1 - tiger) if action == listen else 2"
    return build_model(
        actions=["listen", "left", "right"],
        components={
            "tiger": {
                "values": [0, 1],
                "start": "bernoulli(1/2)",
                "next": "tiger if action == listen else bernoulli(1/2)",
            },
            "heard": {"values": [0, 1, 2], "start": 2, "next": heard},
        },
        reward="-1 if action == listen else (-100 if tiger == (action == right) else 10)",
        terminal="heard == 2" if ends else None,
        abstractions={"seen": ["heard"]},
        **criterion,
    )


def tiger_by_counting(lead):
    """What one door earns, and the steps that it takes, if opened once one side leads by `lead`."""
    right = 1 / (1 + (15 / 85) ** lead)
    listens = lead * (2 * right - 1) / 0.7
    return 10 * right - 100 * (1 - right) - listens, listens + 1


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ({"discount": 0.95}, 19.37137),
        ({"ends": True}, max(tiger_by_counting(lead)[0] for lead in range(1, 9))),
        ({}, max(np.divide(*tiger_by_counting(lead)) for lead in range(1, 9))),
        ({"horizon": 3}, 2.72),
    ],
)
def test_the_tiger_is_solved_under_each_criterion(criterion, expected):
    low, high = ceilings.memory_range(*posed(tiger(**criterion)), turns(3000), tolerance=1e-5)
    assert low - 1e-5 <= expected <= high + 1e-5
    assert high - low < 0.005


def test_the_informed_bound_of_the_tiger():
    # Listen, be told where the tiger was, open the other door, and begin again.
    expected = (-1 + 0.95 * 10) / (1 - 0.95**2)
    found = ceilings.informed_ceiling(*posed(tiger(discount=0.95)), Budget())
    assert expected <= found <= expected + 1e-4


def flipper(criterion, **more):
    """Each of two look-alike states is left by its own action, which pays; the other one costs."""
    rows = {s: {s: (1, {1 - s: 1}), 1 - s: (-1, {s: 1})} for s in (0, 1)}
    return HiddenMDP({0: HALF, 1: HALF}, rows, {0: 0, 1: 0}, criterion, **more)


@pytest.mark.parametrize(
    "hidden", [flipper("discounted", discount=Fraction(9, 10)), flipper("average")]
)
def test_the_memoryless_range_closes_on_a_policy_that_randomises(hidden):
    assert max(hidden.deterministic_values()) < -0.9
    found = ceilings.memoryless_ceiling(*posed(hidden.model()), turns(200))
    assert 0 <= found.ceiling < 1e-3
    assert found.policy[:-1] == pytest.approx(0.5, abs=0.02)


def test_under_a_horizon_the_memoryless_agent_uses_the_time():
    problem = posed(flipper("horizon", horizon=9).model())
    found = ceilings.memoryless_ceiling(*problem, turns(500))
    assert 8 <= found.ceiling < 8.01
    assert evaluate_policy(problem[0], found.policy, problem[2], Budget()).value == pytest.approx(8)


def test_rules_are_the_same_in_stages(monkeypatch):
    monkeypatch.setattr("absel_verify.solvers.beliefs.decision_rules._RULES_A_STAGE", 3)
    hidden = [random_hidden_mdp(seed, "horizon") for seed in range(12)]
    for one in hidden:
        found = ceilings.memoryless_ceiling(*posed(one.model()), turns(400), tolerance=1e-9)
        assert found.ceiling == pytest.approx(max(one.deterministic_values()), abs=1e-6)


def test_the_first_label_is_seen_and_the_reward_is_not():
    rows = {s: {a: (int(a == s), {s: 1}) for a in (0, 1)} for s in (0, 1)}
    for label, expected in [({0: 0, 1: 1}, 2), ({0: 0, 1: 0}, 1)]:
        hidden = HiddenMDP({0: HALF, 1: HALF}, rows, label, "discounted", HALF)
        found = ceilings.memory_range(*posed(hidden.model()), turns(300))
        assert found.low <= expected <= found.high <= found.low + 1e-3


def test_still_being_asked_to_act_tells_the_agent_something():
    # Probing ends the episode in state 0 alone, after which a bet on state 1 is safe.
    rows = {0: {0: (0, {END: 1}), 1: (-9, {END: 1})}, 1: {0: (0, {1: 1}), 1: (4, {END: 1})}}
    hidden = HiddenMDP({0: HALF, 1: HALF}, rows, {0: 0, 1: 0}, "total")
    found = ceilings.memory_range(*posed(hidden.model()), turns(300))
    assert found.low <= 2 <= found.high <= found.low + 1e-3


def hidden_mask():
    rows = {s: {s: (1, {s: 1}), 2: (0, {s: 1})} for s in (0, 1)}
    return HiddenMDP({0: HALF, 1: HALF}, rows, {0: 0, 1: 0}, "horizon", horizon=2)


def test_the_range_spans_agents_with_and_without_the_mask():
    assert hold_with_memory(hidden_mask()) == pytest.approx((0, 2))


def test_a_budget_that_ends_gives_what_there_is_and_progress_is_shown():
    problem, said = posed(tiger(discount=0.95)), []
    with listening(said.append):
        found = ceilings.memory_range(*problem, turns(3), floor=-20.0)
    assert -20 <= found.low < 19.37 < found.high < 88
    assert any("value with memory" in message for message in said)
    assert ceilings.memory_range(*problem, Budget(0)) == (-math.inf, math.inf)


def test_the_search_gets_past_beliefs_whose_values_fall_only_later():
    bit = {"values": [0, 1], "start": 0}
    cue = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}
    components = {"cue": cue, "echo": bit | {"next": "cue"}, "due": bit | {"next": "echo"}}
    rules = {"reward": "action == due", "discount": 0.9, "abstractions": {"seen": []}}
    model = build_model(actions=[0, 1], components=components, **rules)
    assert ceilings.memory_range(*posed(model), turns(100)) == pytest.approx((5.95,) * 2, abs=1e-3)


@pytest.mark.parametrize("threshold", [10, 30])
def test_the_search_stops_on_one_side_of_a_threshold(threshold):
    found = ceilings.memory_range(*posed(tiger(discount=0.95)), Budget(), threshold=threshold)
    assert not found.low < threshold <= found.high
    assert found.low < 19.372 and found.high > 19.371 and found.width > 0.01


def test_the_quick_ceiling_does_not_load_numba():
    code = "import sys, absel_verify.solvers.ceilings; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def forget_rounding(patch):
    original = hidden_model.observe

    def observe(mdp, labels):
        found = original(replace(mdp, reward_error=0 * mdp.reward_error), labels)
        return found._replace(model=replace(found.model, error=0.0))

    patch.setattr(ceilings, "observe", observe)


def hide_the_labels(patch):
    patch.setattr(ceilings, "with_masks_shown", lambda mdp, labels: 0 * labels)


def shorten_the_horizon(patch):
    original = informed_bound.timed_ceiling
    patch.setattr(informed_bound, "timed_ceiling", lambda m, steps, b: original(m, steps - 1, b))


def lose_some_of_each_mix(patch):
    original = upper_bound.UpperBound.mixed
    patch.setattr(
        upper_bound.UpperBound, "mixed", lambda self, b, **k: original(self, 0.9 * b, **k)
    )


def allow_every_action(patch):
    original = lower_bound.LowerBound.__init__

    def init(self, model, policies):
        original(self, replace(model, available=model.available | True), policies)

    patch.setattr(lower_bound.LowerBound, "__init__", init)


def keep_only_lower_halves(patch):
    original = policy_boxes.Boxes.halved

    def halved(self, cell):
        return original(self, cell).take(np.tile(np.arange(len(cell)), 2))

    patch.setattr(policy_boxes.Boxes, "halved", halved)


def charge_nothing_for_the_guess(patch):
    original = policy_boxes.Relaxation.relaxed

    def relaxed(self, boxes, reward, guess):
        return original(self, boxes, reward * (reward is self.reward), guess)

    patch.setattr(policy_boxes.Relaxation, "relaxed", relaxed)


@pytest.mark.parametrize(
    ("plant", "hold", "criterion", "failure"),
    [
        (forget_rounding, hold_with_memory, "horizon", (CeilingTooLow, FloorTooHigh)),
        (hide_the_labels, hold_with_memory, "horizon", CeilingTooLow),
        (shorten_the_horizon, hold_with_memory, "horizon", CeilingTooLow),
        (lose_some_of_each_mix, hold_with_memory, "discounted", CeilingTooLow),
        (allow_every_action, hold_with_memory, "horizon", FloorTooHigh),
        (keep_only_lower_halves, hold_memoryless, "discounted", CeilingTooLow),
        (charge_nothing_for_the_guess, hold_memoryless, "discounted", CeilingTooLow),
    ],
)
def test_planted_bugs_are_caught(monkeypatch, plant, hold, criterion, failure):
    plant(monkeypatch)
    with pytest.raises(failure):
        for seed in range(60):
            hold(drawn(seed, criterion))
