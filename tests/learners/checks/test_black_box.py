"""A user's learner, judged by its actions, by its episodes and against a baseline."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from absel_verify import InputError, regress
from absel_verify.learners.checks.behaviour.baseline import compared, read_baseline
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.behaviour.tasks import standard_tasks
from absel_verify.learners.checks.harness.learners import learner_of
from absel_verify.learners.checks.harness.result import Settings
from absel_verify.learners.checks.regret.user_episodes import exposed_group
from support import plain_learners as plain
from support.textbook_learners import in_this_process

TASKS = {task.name: task for task in standard_tasks()}
STORED = Path(__file__).parents[2] / "stored" / "baseline-1.json"


def judged(factory, task, timeout=10):
    group = black_box_group(learner_of(factory, timeout), [TASKS[task]])
    return group.find(Settings()).checks[0]


def test_a_sound_posterior_sampler_passes(cli):
    run = cli("regress", "--learner", "support.plain_learners:Sampling", "--json")
    assert [check["status"] for check in run.json["checks"]] == ["passed"] * 11
    assert run.json["false_alarm_rate"] == pytest.approx(11 * 1.84e-4, rel=0.01)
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
        ("spins", "it hangs in spin (plain_learners.py"),
        ("dawdles", "it hangs"),
        ("exits", "SystemExit"),
        ("dies", "its process died (exit status 7)"),
        ("too large", "bad action 5"),
        ("negative", "bad action -1"),
        ("float", "bad action 0.0 (float)"),
        ("none", "bad action None"),
    ],
)
def test_a_learner_that_breaks_down_fails_with_the_cause(trouble, cause):
    check = judged(
        functools.partial(plain.Breaks, trouble=plain.TROUBLES[trouble]), "plans-ahead", 2
    )
    assert check.status == "failed"
    assert cause in check.detail


@pytest.mark.parametrize(
    ("factory", "failing"),
    [(plain.Optimist, set()), (plain.narrow_optimist, {"promise-reference"})],
)
def test_exposed_episodes_are_checked(factory, failing):
    checks = exposed_group(learner_of(factory, 10)).find(Settings(seeds=2, steps=15_000)).checks
    assert len(checks) == 5
    assert {check.name.split("/")[1] for check in checks if check.status != "passed"} == failing


def test_a_baseline_passes_the_same_learner_and_fails_a_worse_one(tmp_path):
    regress("posterior-sampling", steps=2000, save_baseline=tmp_path / "base.json")

    def against_it(learner):
        checks = regress(learner, steps=2000, seed=5, baseline=tmp_path / "base.json").checks
        return [check.status for check in checks if "/baseline/" in check.name]

    assert against_it("posterior-sampling") == ["passed"] * len(TASKS)
    assert against_it("random") == ["failed"] * len(TASKS)


def test_the_comparison_keeps_its_level_and_says_when_it_has_no_power():
    rng = np.random.default_rng(0)

    def failures(shift):
        samples = (rng.lognormal(size=(2, 20)) for _ in range(300))
        return sum(compared("", a, b * shift, 0.05).status == "failed" for a, b in samples)

    assert failures(1) <= 25
    assert failures(3) >= 250
    assert compared("", [1, 2], [8, 9], 0.001).status == "vacuous"


def test_a_stored_baseline_of_format_1_still_serves():
    result = regress("q-learning", baseline=STORED)
    assert result["q-learning/baseline/plans-ahead"].status == "passed"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"kind": "check"}, "not a baseline"),
        ({"samples": []}, "no samples"),
        ({"samples": [{"learner": "a"}]}, "no valid 'task'"),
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
