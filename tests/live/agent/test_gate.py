"""A pass means that a loss above the limit would have shown."""

import numpy as np
import pytest

from absel_verify import cost
from absel_verify.live.agent.intervals import lower_bound, upper_bound
from support.simulators import Doors, heeds_the_alarm


def textbook_bound(samples, most, alpha):
    return samples.mean() + 1.645 * samples.std(ddof=1) / np.sqrt(len(samples))


def misses(bound, chance):
    """How often the bound is under the mean of a coin at any of several looks."""
    rng = np.random.default_rng(0)
    runs = (rng.random((100, 160)) < chance).astype(float)
    return np.mean([any(bound(run[:n], 1, 0.05) < chance for n in (20, 60, 160)) for run in runs])


@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_the_bound_holds_at_every_look_where_the_textbook_one_does_not(chance):
    assert misses(upper_bound, chance) <= 0.05 < misses(textbook_bound, chance)


def test_equal_returns_rule_out_a_fall_only_when_there_are_many():
    assert upper_bound(np.zeros(20), 1, 0.05) > 0.15
    assert upper_bound(np.zeros(100), 1, 0.05) < 0.05
    assert lower_bound(np.ones(100), 0, 0.05) == pytest.approx(
        1 - upper_bound(np.zeros(100), 1, 0.05)
    )


def test_a_sample_above_the_stated_most_raises_it():
    assert upper_bound(np.array([0.0, 0, 9]), 1, 0.05) > 3


def gate(max_loss, keep="obs_1", **doors):
    return cost(Doors(**doors), keep, agent=heeds_the_alarm, max_loss=max_loss, effort=0.05)


@pytest.mark.parametrize(
    ("limit", "outcome"), [(0.2, "passed"), (0.1, "undecided"), ("3%", "failed")]
)
def test_the_outcome_follows_the_true_loss_of_a_tenth(limit, outcome):
    result = gate(limit)
    [found] = result.abstractions
    low, high = found.memoryless.loss_interval
    assert (result.outcome, low < 0.1 < high) == (outcome, True)
    assert (result.stopped_by == "effort") == (outcome == "undecided")
    assert found.advice == {"passed": "keep", "failed": "add_feature"}.get(outcome, outcome)


def test_a_rare_disaster_does_not_pass():
    assert gate("5%", risk=0.002, disaster=40).outcome != "passed"


def test_a_needless_sensor_passes_but_not_on_a_few_episodes():
    [found] = gate("50%", "obs_0").abstractions
    assert (found.advice, found.memoryless.loss) == ("keep", 0)
    assert found.memoryless.episodes >= 10_000


def test_a_run_that_is_cut_says_so_and_does_not_pass():
    result = cost(Doors(), "obs_0", agent=heeds_the_alarm, max_loss="50%", timeout=0)
    assert (result.outcome, result.stopped_by) == ("undecided", "timeout")
