"""The off-policy table against exact biases, and exact biases against simulation."""

import math
import random
from collections import Counter
from dataclasses import replace
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import check
from absel_verify.paper.theory import generators, hypotheses
from absel_verify.paper.theory.case import EPSILON
from absel_verify.paper.theory.counterexamples import counterexamples
from absel_verify.simulation.sampler import Sampler
from absel_verify.strategies import abstractions, bandits, models, policies

KNOWN = {example.name: example.case for example in counterexamples()}


def test_what_the_table_calls_safe_has_no_bias():
    seen = Counter()

    @settings(max_examples=500)
    @given(st.data(), st.one_of(models(), bandits(), generators.splits.map(lambda c: c.model)))
    def holds(data, model):
        gathered = data.draw(abstractions(model, kinds=["subset"]))
        pair = {"gathered": gathered, "updated": data.draw(abstractions(model))}
        behaviour = data.draw(policies(model, gathered))
        found = check(model, abstractions=pair, behaviour=behaviour, verdict_only=True).off_policy
        safe, bias = found.pairs[0].safe, found.biases[1]
        assert safe == "not_guaranteed" or bias.reason is None
        assert safe != "always" or bias.all_steps is None
        assert safe == "not_guaranteed" or bias.exploratory_steps is None
        seen[safe, bias.all_steps is not None] += 1

    holds()
    assert seen["always", False] > 100 and seen["exploratory", True] > 0, seen


def test_the_one_time_pad_is_safe_only_for_one_abstraction_an_episode():
    pad, candidates = KNOWN["3a"].model, {"nothing": [], "cipher": ["h"], "both": ["g", "h"]}
    table = check(pad, abstractions=candidates, off_policy=True).off_policy.pairs
    safe = {(pair.gathered, pair.updated): pair.safe for pair in table}
    assert safe["both", "nothing"] == "not_guaranteed" and safe["nothing", "both"] == "always"
    assert safe["cipher", "nothing"] == "not_guaranteed" and safe["both", "cipher"] == "exploratory"


def episode(case, rng, steps):
    """The last step of an ε-greedy run: its state, whether the coin fired, action and reward."""
    sampler, policy = Sampler(case.model), case.policies[0]
    state = sampler.start(rng.random)
    for _ in range(steps):
        values = dict(zip(case.model.components, state, strict=True))
        [greedy] = policy.distribution(tuple(values[name] for name in policy.columns))
        fired = rng.random() < EPSILON
        action = rng.choice(case.model.actions) if fired else greedy
        state, reward, _ = sampler.step(state, action, rng.random)
    return values, fired, action, reward


def assert_agrees(samples, exact, other):
    mean = sum(samples) / len(samples)
    error = math.sqrt(sum((x - mean) ** 2 for x in samples)) / len(samples)
    assert abs(mean - exact) < 4 * error < abs(mean - other)


def test_a_simulation_agrees_with_the_exact_one_step_bias():
    rng, case = random.Random(0), KNOWN["3a"]
    gap = hypotheses.update_bias(case)
    steps = (episode(case, rng, gap.step + 1) for _ in range(8_000))
    samples = [reward for _, fired, action, reward in steps if fired and action == gap.action]
    assert gap.sampled_reward == Fraction(9, 10)
    assert_agrees(samples, gap.sampled_reward, gap.true_reward)


def test_a_simulation_agrees_with_the_exact_switch_estimates():
    rng, case = random.Random(0), KNOWN["switch-subset"]
    steps = [episode(case, rng, 1) for _ in range(8_000)]
    greedy = [(fired, reward) for values, fired, action, reward in steps if action == values["x"]]
    printed = hypotheses.switch_estimate(case).estimate
    repaired = hypotheses.switch_estimate(replace(case, exploratory=True)).estimate
    assert_agrees([reward for _, reward in greedy], printed, repaired)
    assert_agrees([reward for fired, reward in greedy if fired], repaired, printed)
