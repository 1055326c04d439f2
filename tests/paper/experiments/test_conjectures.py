"""What the paper proposes or leaves open, each with few runs."""

from dataclasses import replace

import pytest

from absel_verify import build_model, check, reproduce, selection_of
from absel_verify.learners import Scheme, SwitchingLearner
from absel_verify.paper.experiments.conjectures import ADS, toll_road
from absel_verify.paper.experiments.extensions import Linear, Sweeping, ViewValues
from absel_verify.report.page import Figure
from absel_verify.report.views import page_of


def means(result):
    assert any(isinstance(block, Figure) for block in page_of(result.to_dict()).blocks)
    return {row.method: row.mean for row in result.rows}


def test_switching_finds_the_right_three_of_ten_components():
    [switching] = (method for method in ADS.plots[0].methods if "120" in method.name)
    assert len(switching.set_up(0)[1].candidates) == 120
    found = means(reproduce("ads", runs=1))
    # With ε = 0.2 the best policy earns 0.8 · 0.7 + 0.2 · 0.5, and a blind one little over 0.5.
    assert 0.64 < found["switch among 120"] < 0.67
    assert found["all ten"] < found["one wrong of three"] < 0.6


def test_the_toll_roads_candidates_are_what_the_experiment_says():
    result = check(toll_road())
    assert result.optimal_value == 2
    verdicts = {one.name: one.markov for one in result.abstractions}
    assert verdicts == {"place": "proved", "place-and-coin": "proved", "on-the-way": "refuted"}


def test_only_q_learning_switches_are_misled_by_a_non_markov_candidate():
    result = reproduce("non-markov", runs=10)
    assert [claim.status for claim in result.checks] == ["passed"] * 8
    found = means(result)
    assert found["Q-learning"] < 1 < 1.5 < min(found["MC"], found["n-step"])


def test_switching_at_every_step_beats_monte_carlo_on_the_plain_rover():
    found = means(reproduce("rover-always", runs=4))
    assert found["MC, 5"] < found["n-step, always"] < found["n-step, always, shared"]


def test_the_later_readings_come_close_to_three_rows_of_table_10():
    result = reproduce("rover-readings", runs=4)
    missed = [row.method for row in result.rows if row.status != "reproduced"]
    assert missed == ["Q-learning, border, stripes"]
    curves = {curve.method: curve.mean for curve in result.figures[0].curves}
    around_300 = {name: sum(curve[25:35]) for name, curve in curves.items()}
    assert around_300["n-step, always, swapped"] > around_300["perfect information"]


@pytest.mark.parametrize(
    ("reading", "action_value", "switch_value"),
    [
        (Scheme("q-learning"), 0, 0),
        (Scheme("q-learning", bootstraps_late=True), 0.5, 0),
        (Scheme("n-step", epsilon=1), 0.5, 0.5),
        (Scheme("n-step", epsilon=1, skips_exploration=True), 0, 0),
    ],
)
def test_what_each_reading_passes_back_in_two_episodes(reading, action_value, switch_value):
    cell = {"values": "range(3)", "start": 0, "next": "min(cell + 1, 2)"}
    spec = {"components": {"cell": cell}, "reward": "cell", "terminal": "cell == 2"}
    model = build_model(**spec, discount=0.5, abstractions={"all": ["cell"]})
    selection = selection_of(model, switch=["cell"], always=True)
    learner = SwitchingLearner(model, replace(reading, decay=0, switch_decay=0), selection)
    learner.train(2)
    assert learner.action_values("all", [0])["act"] == action_value
    assert learner.switch_values([0])["all"] == switch_value


def test_switching_helps_sweeping_and_linear_learners():
    found = means(reproduce("extensions", runs=1))
    for kind in ("sweeping", "linear"):
        assert found[f"switch, {kind}"] > found[f"all components, {kind}"] + 20


@pytest.mark.parametrize(("kind", "first"), [(Sweeping, 0.95), (ViewValues, 0)])
def test_only_sweeping_passes_a_reward_back_without_another_visit(kind, first):
    learner = kind()
    learner.learn((0, 0), 1, 0, (0, 1))
    learner.learn((0, 1), 2, 1, None)
    assert learner.values((0, 0)) == [0, first, 0, 0]


def test_a_linear_learner_generalises_over_squares_but_not_over_ditches():
    learner = Linear()
    learner.learn((0, 0, 1), 3, -1, None)
    assert learner.values((0, 0, 1))[3] == pytest.approx(-0.3)
    assert -0.3 < learner.values((1, 1, 1))[3] < 0 == learner.values((0, 0, 0))[3]
