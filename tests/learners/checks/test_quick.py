"""The tier for each commit, and the causes that a pattern of failures points to."""

import functools
from dataclasses import replace

import pytest

from absel_verify import regress
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.behaviour.causes import likely_causes
from absel_verify.learners.checks.behaviour.known_bugs import ON_REQUEST
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.regress import tasks_for
from absel_verify.learners.interface import Interface
from support import textbook_learners as textbook

EVERYTHING = Interface(terminated=True, truncated=True, discount=0.95)
CHECKS = [task.name for task in tasks_for(EVERYTHING)]


def test_the_quick_tier_passes_a_sound_learner_and_names_what_it_left_out():
    result = regress("q-learning", quick=True)
    assert result.outcome == "passed" and result.false_alarm_rate < 0.01
    assert "left out by --quick" in result[result.skipped[0]].detail
    assert {check.cases for check in result.checks} == {0, 1}
    assert result.causes == ()


def test_the_quick_tier_fails_a_trainer_with_a_bug_and_names_the_cause():
    skip = "uses-*,credits-*,backs-*,averages-*"
    result = regress(trainer=textbook.train_with_done, quick=True, skip=skip, timeout=600)
    assert [(check.name.partition("/")[2], check.cases) for check in result.failed] == [
        ("looks-past-a-time-limit", 3)
    ]
    assert result.causes[0].name == "limit-as-end"
    assert "learner/stops-exploring" in result.skipped
    assert "takes a time limit for the end" in result._repr_html_()


def test_a_trainer_that_is_only_slow_is_not_failed_by_a_short_run():
    slow = textbook.in_this_process(functools.partial(textbook.QLearning, epsilon=1))
    tasks = [t for t in tasks_for(EVERYTHING, short=True) if t.name in ("plans-ahead", CHECKS[8])]
    found = black_box_group(slow, tasks).find(Settings(seeds=1))
    assert [check.status for check in found.checks] == ["vacuous", "vacuous"]


@pytest.mark.parametrize(
    ("failures", "first"),
    [
        ("uses-the-state stops-exploring-in-noise looks-past-a-time-limit", ["limit-as-end"]),
        ("credits-the-right-step backs-up-the-best stops-at-the-end", ["through-the-end"]),
        (
            "stops-exploring stops-exploring-in-noise stops-at-the-end",
            ["through-the-end", "keeps-exploring"],
        ),
        ("explores-deeply backs-up-the-best backs-up-the-next-action", ["mean-backup"]),
        ("clears-its-traces clears-its-traces-at-a-limit", ["traces"]),
        ("clears-its-traces-at-a-limit", ["traces-at-a-limit"]),
        (" ".join(CHECKS), ["learns-nothing"]),
    ],
)
def test_the_whole_pattern_decides_the_cause(failures, first):
    causes = likely_causes({name: name in failures.split() for name in CHECKS})
    assert [cause.name for cause in causes[: len(first)]] == first


def test_every_failure_has_a_cause():
    for task in tasks_for(replace(EVERYTHING, candidates=True), ON_REQUEST):
        assert likely_causes({task.name: True})[0].explains == (task.name,)
