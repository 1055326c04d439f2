"""The checks on our own learners pass, and each fails on the bug that it is there for."""

from dataclasses import replace

import pytest

from absel_verify import regress
from absel_verify.learners import UcbMs, Ucrl2
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.regret.checks import (
    optimistic_groups,
    theory_group,
    ucb_ms_trials,
    ucrl2_trials,
)
from support.planted_bugs import (
    BUGS,
    GivesUpOnItsPlan,
    LeastOptimisticModel,
    NeverReplans,
    RadiiTimesSix,
)


def statuses(kind, steps, entries=None, seeds=1):
    entries = entries or (ucb_ms_trials()[:3] if issubclass(kind, UcbMs) else ucrl2_trials())
    found = theory_group("it", kind, entries).find(Settings(steps=steps, seeds=seeds))
    return {check.name.removeprefix("it/"): check.status for check in found.checks}


def test_the_sound_learners_pass_every_check(cli):
    run = cli("regress", "--json", "--workers", 1, "--seeds", 1)
    checks = run.json["checks"]
    assert [check for check in checks if check["status"] != "passed"] == []
    assert run.status == 0
    assert {
        "ucrl2/regret-bound/river-swim",
        "ucb-ms/markov-kept",
        "ucb-ms/sqrt-growth",
        "ucrl2/episode-bound/river-swim",
        "ucrl2/gap-bound/three-arms",
        "ucb-ms/unknown-size-bound/alternate-in-windows",
        "ucb-ms/beats-the-full-state",
        "switching/beats-the-full-state",
    } <= {check["name"] for check in checks}


def test_with_no_options_a_false_alarm_has_a_chance_of_under_one_percent():
    # The bound follows from the numbers of runs, whatever their length.
    assert 0.005 < regress(steps=10).false_alarm_rate <= 0.01


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught_by_its_check(bug):
    kind, check = BUGS[bug]
    if check == "unknown-diameter":
        assert statuses(kind, None, ucb_ms_trials()[3:4])[check] == "failed"
    else:
        assert statuses(kind, 300_000, seeds=None)[check] == "failed"


class TrustsItsMoves(UcbMs):
    def _outlook(self, model):
        outlook = super()._outlook(model)
        return outlook._replace(move_error=0 * outlook.move_error)


class TakesATinyDelta(UcbMs):
    def _outlook(self, model):
        self.delta, stated = 1e-9, self.delta
        outlook, self.delta = super()._outlook(model), stated
        return outlook


@pytest.mark.parametrize(
    ("kind", "failing"),
    [(UcbMs, None), (TrustsItsMoves, "shortfall"), (TakesATinyDelta, "promise-reference")],
)
def test_the_tighter_sets_are_held_to_their_own_reference(kind, failing):
    trials = [replace(trial, sets="kl", options={}) for trial in ucb_ms_trials()[:2]]
    found = statuses(kind, 20_000, trials)
    assert found[failing] == "failed" if failing else "failed" not in found.values()
    assert found["markov-kept"] == "passed"


def test_linear_regret_fails_the_bound_and_the_growth():
    assert statuses(NeverReplans, None, ucrl2_trials()[:1])["regret-bound/alternate"] == "failed"
    growth = optimistic_groups("it", NeverReplans)[1].find(Settings(seeds=1))
    assert growth.checks[0].status == "failed"


@pytest.mark.parametrize(
    ("kind", "entry", "check"),
    [
        (GivesUpOnItsPlan, 1, "episode-bound/river-swim"),
        (RadiiTimesSix, 2, "gap-bound/three-arms"),
    ],
)
def test_a_sharper_bound_fails_what_the_worst_case_lets_through(kind, entry, check):
    found = statuses(kind, 10**7, ucrl2_trials()[entry:][:1])
    assert found[check] == "failed"
    assert found[f"regret-bound/{check.partition('/')[2]}"] != "failed"


def test_the_bound_for_an_unknown_size_can_fail():
    found = statuses(LeastOptimisticModel, None, ucb_ms_trials()[5:])
    assert found["unknown-size-bound/alternate-in-windows"] == "failed"


def test_both_regrets_are_measured_and_differ_by_luck_alone():
    found = theory_group("it", Ucrl2, ucrl2_trials()[1:2]).find(Settings(steps=10**7, seeds=1))
    [curve] = found.curves
    assert 0 < abs(curve.realised[-1] - curve.regret[-1]) < 10 * 10**3.5
    assert (
        curve.realised[-1] < curve.episode_bound[-1] < curve.random_loss * 10**7 < curve.bound[-1]
    )


def test_a_bound_above_random_play_is_vacuous(cli):
    run = cli(
        "regress", "--learner", "ucrl2", "--steps", "1e4", "--seeds", 1, "--workers", 1, "--json"
    )
    bound_checks = [check for check in run.json["checks"] if "regret-bound" in check["name"]]
    assert {check["status"] for check in bound_checks} == {"vacuous"}
    assert "says nothing before" in bound_checks[0]["detail"]
    assert run.status == 3


def test_random_play_fails():
    passed = {
        check.name
        for check in regress("random", seeds=1, skip="*explor*").checks
        if check.status == "passed"
    }
    # One action of four is the bad one there, so random play is not drawn to it.
    assert passed == {"random/averages-its-luck"}


def test_results_do_not_depend_on_the_workers():
    one, two = (regress("ucrl2", steps=2000, seeds=2, workers=n).to_dict() for n in (1, 2))
    assert one == two
    assert one != regress("ucrl2", steps=2000, seeds=2, seed=1).to_dict() | {"seed": 0}


SWING = """
actions: [0, 1]
components:
  side: {values: [0, 1], start: 0, next: 1 - action}
  clock: {values: range(3), start: 0, next: (clock + 1) % 3}
reward: 10 * bernoulli([[0.9, 0.1], [0.1, 0.5]][side][action])
abstractions:
  side: [side]
  clock: [clock]
"""


@pytest.fixture
def swing(tmp_path):
    (tmp_path / "swing.yaml").write_text(SWING)
    return tmp_path / "swing.yaml"


def test_a_users_model_gets_its_own_facts_and_bounds(swing):
    result = regress(model=swing, seeds=1)
    assert (result.problem.gain, result.problem.reward_range) == (pytest.approx(7), (0, 10))
    assert [(c.name, c.markov) for c in result.problem.candidates] == [
        ("side", True),
        ("clock", False),
    ]
    assert result["ucb-ms/regret-bound/swing"].status == "passed"
    assert result.failed == ()


@pytest.mark.parametrize(
    ("options", "premise"),
    [(["--keep", "clock"], "no bisimulation is in the set"), (["--diameter", 0.5], "too small")],
)
def test_a_failed_premise_is_named_and_passes_nothing(cli, swing, options, premise):
    run = cli(
        "regress",
        "--model",
        swing,
        "--learner",
        "ucb-ms",
        "--steps",
        "1e4",
        "--workers",
        1,
        *options,
        "--json",
    )
    assert premise in run.json["unmet_premises"][0]
    assert run.json["checks"][0]["status"] == "skipped"
    assert run.status == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--learner", "ucrl"], "Did you mean 'ucrl2'"),
        (["--learner", "nowhere:make"], "nowhere"),
        (["--keep", "a"], "--model"),
        (["--steps", "2"], "steps is 2"),
        (["--model", "ring", "--set", "n=40"], "smaller instance"),
    ],
)
def test_bad_options_exit_2(cli, options, message):
    run = cli("regress", *options)
    assert run.status == 2
    assert message in run.err
