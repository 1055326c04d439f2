"""The selector in a user's loop, and the rules that a choice rests on."""

import numpy as np
import pytest
from msgspec.structs import replace

import absel_verify as av
from absel_verify.live.selection.decision import Tally
from absel_verify.live.selection.learning import Witnesses
from absel_verify.live.selection.results import Baseline
from absel_verify.live.selection.run import Run
from support.selection_tasks import Corridor, position_and_first_sign

# The second of three picked, with the smaller behind it and the larger level.
RUN = Run(
    pick=1,
    earned=10,
    interval=(9.9, 10.1),
    episodes=100,
    random_play=0,
    tolerance=0.5,
    curve=[],
    returns=[5, 10, 10],
    leads=[-5, 0, 0],
    states=[1, 2, 3],
    steps_needed=[1, 2, 3],
    eliminated_at=[7, None, None],
    tells_more=[False, False, True],
    unfinished=[False] * 3,
    compiled=True,
    tables=[],
)


@pytest.mark.parametrize(
    ("changes", "objection"),
    [
        ([], None),
        ([{"pick": 2}], None),
        ([{"pick": 2}] * 2, ("seeds_disagree", 2)),
        ([{"leads": [-5, 0, 0.9]}] * 2, ("too_close", 2)),
        ([{"leads": [3, 0, 0]}] * 2, ("too_close", 0)),
        ([{"leads": [-5, 0, 2], "tells_more": [False] * 3}] * 5, ("too_close", 2)),
        ([{"unfinished": [False, False, True]}] * 3, ("unfinished", 2)),
        ([{"random_play": 10}] * 4, ("nothing_learned", None)),
    ],
)
def test_a_choice_needs_the_support_of_the_runs(changes, objection):
    runs = [replace(RUN, **change) for change in [*changes, *[{}] * 5][:5]]
    assert Tally(runs, 0.025).objection() == objection


def test_a_rival_that_does_better_alone_stops_a_choice():
    alone = [Baseline(return_=x, interval=(x - 0.1, x + 0.1), curve=()) for x in (5, 10, 12)]
    assert Tally([RUN] * 5, 0.025).objection(alone) == ("better_alone", 2)


def test_only_a_feature_that_matters_tells_more():
    rng, found = np.random.default_rng(0), np.zeros(2)
    for _ in range(100):
        pairs, rows = rng.integers(20, size=2000), rng.integers(4, size=(2000, 2))
        witnesses = Witnesses(pairs, pairs + 0.4 * rows[:, 0] + rng.normal(size=2000), rows)
        found += [0 in witnesses, 1 in witnesses]
    assert found.tolist() == [100, 0]


@pytest.mark.parametrize("method", ["switching", "ucb-ms"])
def test_a_selector_learns_in_a_loop_of_ones_own(method):
    env = Corridor(2)
    candidates = {"blind": "obs", "recalls": position_and_first_sign}
    selector = av.Selector(candidates, 3, features=env, method=method, limit=20)
    observation, _ = env.reset(seed=0)
    for _ in range(8000):
        observation, reward, ended, cut, _ = env.step(selector.act(observation))
        selector.observe(reward, observation, ended, cut)
        if ended:
            observation, _ = env.reset()
    policy = selector.policy("recalls")
    assert (policy[0, 1], policy[2, 1], policy[2, 2]) == (0, 1, 2)
    assert selector.eliminated_at["recalls"] is None


def test_ucb_ms_drops_a_candidate_that_breaks_its_promise():
    """One candidate goes on seeing the same while its rewards stop. The other sees the change."""
    selector = av.Selector(["", "late"], 1, features=["late"], method="ucb-ms", limit=2)
    for step in range(30_000):
        selector.act({"late": step > 20_000})
        selector.observe(step <= 20_000, None, terminated=True)
    assert selector.eliminated_at["nothing"] > 20_000
    assert selector.eliminated_at["late"] is None


def test_observe_needs_an_action():
    with pytest.raises(av.InputError, match="once after each act"):
        av.Selector([len], 2).observe(0, None, True)
