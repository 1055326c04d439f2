"""A user's learner, judged by its actions, by its episodes and against a baseline."""

import functools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from absel_verify import InputError, regress
from absel_verify.learners.checks.behaviour.baseline import compared, read_baseline
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.behaviour.tasks import standard_tasks
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.harness.subjects import users_own
from absel_verify.learners.checks.regret.user_episodes import exposed_group
from absel_verify.learners.interface import checked_action
from support import plain_learners as plain
from support.textbook_learners import in_this_process

TASKS = {task.name: task for task in standard_tasks()}
NOT_NEEDED = "*explor*,c[lr]e*,backs-*,averages-*,uses-*"
STORED = Path(__file__).parents[2] / "stored" / "baseline-1.json"


def judged(trouble, timeout=600, tasks=("plans-ahead",)):
    learner = users_own(functools.partial(plain.Breaks, trouble=plain.TROUBLES[trouble]), 600)
    group = black_box_group(replace(learner, timeout=timeout), [TASKS[task] for task in tasks])
    return group.find(Settings())


def test_a_sound_posterior_sampler_passes(cli):
    run = cli("regress", "--learner", "support.plain_learners:Sampling", "--workers", 1, "--json")
    assert [check["status"] for check in run.json["checks"]] == ["passed"] * 11
    assert run.json["false_alarm_rate"] == pytest.approx(11 * 1.12e-4, rel=0.01)
    assert run.status == 0


@pytest.mark.parametrize(
    ("learner", "task"),
    [
        ("greedy_q", "explores-deeply"),
        ("TriesOnce", "explores-after-bad-luck"),
        ("believing", "explores-past-good-enough"),
        ("restless_q", "stops-exploring"),
        ("slightly_dithering", "stops-exploring"),
        ("forgetful", "stops-exploring-in-noise"),
        ("Blind", "uses-the-state"),
        ("myopic_q", "plans-ahead"),
    ],
)
def test_each_task_fails_a_learner_that_lacks_what_it_tests(learner, task):
    group = black_box_group(in_this_process(getattr(plain, learner)), [TASKS[task]])
    assert group.find(Settings()).checks[0].status == "failed"


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("raises", "at step 100, it raised ZeroDivisionError"),
        ("exits", "SystemExit"),
        ("dies", "its process died (exit status 7)"),
        ("too large", "bad action 5"),
    ],
)
def test_a_learner_that_breaks_down_fails_with_the_cause(trouble, cause):
    [check] = judged(trouble).checks
    assert check.status == "failed"
    assert cause in check.detail


@pytest.mark.parametrize("action", [-1, 0.0, None])
def test_only_an_integer_in_range_is_an_action(action):
    with pytest.raises(InputError, match=f"bad action {action}"):
        checked_action(action, 2)


def test_a_learner_that_hangs_fails_and_is_waited_for_once():
    found = judged("spins", 2, ["plans-ahead", "uses-the-state"])
    assert [check.status for check in found.checks] == ["failed", "vacuous"]
    assert "it hangs in spin (plain_learners.py" in found.checks[0].detail
    assert found.timed_out


def test_a_slow_learner_is_cut_short_and_does_not_fail():
    found = judged("dawdles", 3)
    assert (found.checks[0].status, found.timed_out) == ("vacuous", True)


def test_a_learner_that_draws_from_shared_generators_gives_one_answer(tmp_path, monkeypatch):
    (tmp_path / "careless.py").write_text(
        "import random, numpy as np\n"
        "own = random.Random(0)\n"
        "class Learner:\n"
        "    def __init__(self, n_states, n_actions, rng): pass\n"
        "    def act(self, state): return int(random.random() * np.random.rand() > own.random())\n"
        "    def observe(self, state, action, reward, next_state): pass\n"
    )
    monkeypatch.chdir(tmp_path)
    group = black_box_group(users_own("careless:Learner", 600), [TASKS["plans-ahead"]])
    assert group.find(Settings(steps=500)) == group.find(Settings(steps=500))


@pytest.mark.parametrize(
    ("factory", "failing"),
    [(plain.Optimist, set()), (plain.narrow_optimist, {"promise-reference"})],
)
def test_exposed_episodes_are_checked(factory, failing):
    checks = exposed_group(users_own(factory, 600)).find(Settings(seeds=2, steps=15_000)).checks
    assert len(checks) == 5
    assert {check.name.split("/")[1] for check in checks if check.status != "passed"} == failing


def test_a_baseline_passes_the_same_learner_and_fails_a_worse_one(tmp_path):
    regress("posterior-sampling", steps=2000, save_baseline=tmp_path / "base.json")

    def against_it(learner):
        checks = regress(learner, steps=2000, seed=5, baseline=tmp_path / "base.json").checks
        return [check.status for check in checks if "/baseline/" in check.name]

    assert against_it("posterior-sampling") == ["passed"] * len(TASKS)
    assert against_it("random") == ["failed"] * len(TASKS)


@pytest.mark.parametrize(("learner", "seeds"), [("random", 10), ("optimal", 1)])
def test_a_run_that_does_not_pass_keeps_the_baseline(tmp_path, learner, seeds):
    (path := tmp_path / "base.json").write_bytes(STORED.read_bytes())
    only = {"skip": NOT_NEEDED, "seeds": seeds}
    assert regress(learner, baseline=path, save_baseline=path, **only).outcome != "passed"
    assert path.read_bytes() == STORED.read_bytes()


def test_a_run_that_passes_renews_the_baseline(tmp_path):
    (path := tmp_path / "base.json").write_bytes(STORED.read_bytes())
    result = regress("optimal", seeds=6, baseline=path, save_baseline=path, skip=NOT_NEEDED)
    assert result.outcome == "passed"
    assert read_baseline(path)[0].learner == "optimal"


def test_the_comparison_keeps_its_level_and_says_when_it_has_no_power():
    rng = np.random.default_rng(0)

    def failures(shift):
        samples = (rng.lognormal(size=(2, 20)) for _ in range(300))
        return sum(compared("", a, b * shift, 0.05).status == "failed" for a, b in samples)

    assert failures(1) <= 25
    assert failures(3) >= 250
    assert compared("", [1, 2], [8, 9], 0.001).status == "vacuous"


def test_a_stored_baseline_of_format_1_still_serves():
    result = regress("q-learning", baseline=STORED, seeds=6, skip=NOT_NEEDED)
    assert result["q-learning/baseline/plans-ahead"].status == "passed"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"kind": "check"}, "not a baseline"),
        ({"samples": []}, "length >= 1"),
        ({"samples": [{"learner": "a"}]}, "missing required field `task`"),
    ],
)
def test_a_damaged_baseline_is_refused(tmp_path, change, message):
    (tmp_path / "base.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))
    with pytest.raises(InputError, match=message):
        read_baseline(tmp_path / "base.json")


def test_the_checks_are_pytest_parameters(pytester):
    pytester.makepyfile("""
        import pytest
        from absel_verify.testing import learner_checks

        class Stubborn:
            def __init__(self, n_states, n_actions, rng): pass
            def act(self, state): return 0
            def observe(self, state, action, reward, next_state): pass

        @pytest.mark.parametrize("check", learner_checks(Stubborn) + learner_checks("q-learning"))
        def test_learner(check):
            check()
    """)
    outcome = pytester.runpytest_subprocess("-k", "uses-the-state or optimism")
    outcome.assert_outcomes(passed=1, failed=1, skipped=1)
    outcome.stdout.fnmatch_lines(["*Stubborn/uses-the-state: after * steps it *Likely cause*"])


def test_a_module_that_calls_regress_on_import_is_told_so(cli, tmp_path, monkeypatch):
    (tmp_path / "eager.py").write_text("import absel_verify\nabsel_verify.regress('eager:make')\n")
    monkeypatch.chdir(tmp_path)
    run = cli("regress", "--learner", "eager:make")
    assert run.status == 2
    assert "calls regress when imported" in run.err
