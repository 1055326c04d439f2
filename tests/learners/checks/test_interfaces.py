"""What a learner, a selector and a trainer are given, and leaving checks out."""

import functools
import re

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from absel_verify import InputError, regress
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.harness.interface import (
    Interface,
    interface_of,
    made_by,
    observer_of,
)
from absel_verify.learners.checks.harness.isolation import LearnerFault
from absel_verify.learners.checks.harness.learners import trainer_of
from absel_verify.learners.checks.harness.playing import Progress, play_trainer
from absel_verify.learners.checks.harness.referee import Referee
from absel_verify.learners.checks.harness.result import Settings
from absel_verify.learners.checks.regress import tasks_for
from absel_verify.testing import learner_checks, learner_environment
from support import textbook_learners as textbook

TASKS = {task.name: task for task in tasks_for(Interface(terminated=True, truncated=True))}


def learner_with(observe):
    return type("Learner", (), {"act": lambda self, state: 0, "observe": staticmethod(observe)})()


@pytest.mark.parametrize(
    ("observe", "given"),
    [
        (lambda s, a, r, n: (), ()),
        (lambda s, a, r, n, done=None, *more, **named: (done, more, named), (None, (), {})),
        (lambda s, a, r, n, terminated: (terminated,), (True,)),
        (lambda s, a, r, n, *, truncated: (truncated,), (False,)),
        (lambda s, a, r, n, truncated, terminated: (truncated, terminated), (False, True)),
        (lambda s, a, r, n, terminated, truncated, /: (terminated, truncated), (True, False)),
    ],
)
def test_observe_gets_what_it_names(observe, given):
    assert observer_of(learner_with(observe))(0, 0, 0.0, 0, True, False) == given


def test_another_name_for_the_end_is_explained():
    with pytest.raises(LearnerFault, match=r"needs 'done'.*terminated and truncated"):
        observer_of(learner_with(lambda s, a, r, n, done: None))


def test_a_factory_gets_candidates_only_if_it_names_them():
    assert interface_of(textbook.Selector) == Interface(candidates=True)
    assert interface_of(textbook.Sarsa) == Interface(True, True, False, 0.95)
    rng, labels = np.random.default_rng(0), [np.array([0, 0, 1])]
    assert made_by(textbook.Selector, 3, 2, rng, labels).labels == [[0, 0, 1]]
    assert made_by(textbook.Selector, 3, 2, rng).labels == [[0, 1, 2]]


def test_the_command_takes_a_learner_of_episodes_and_lists_what_it_skips(cli):
    skip = "--skip", "*explor*,uses-the-state,plans-ahead", "--skip", "[a-d]*"
    run = cli("regress", "--learner", "support.textbook_learners:constant_q", *skip, "--json")
    ran = {c["name"].split("/")[1]: c["status"] for c in run.json["checks"] if c["cases"]}
    assert ran == {"stops-at-the-end": "passed", "looks-past-a-time-limit": "passed"}
    assert "support.textbook_learners:constant_q/stops-exploring" in run.json["skipped"]
    assert run.status == 0


def test_a_skipped_check_fails_nothing_and_changes_no_other(cli):
    whole = regress("random", steps=500)
    part = regress("random", steps=500, skip="stops-exploring")
    assert part.skipped == ("random/stops-exploring",)
    assert part["random/stops-exploring"].status == "skipped"
    assert part["random/uses-the-state"] == whole["random/uses-the-state"]
    shown = cli("regress", "--learner", "random", "--steps", 500, "--skip", "plans-ahead").out
    assert re.search(r"Left out on request.*random/plans-ahead", shown)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "random", "skip": ["plan-ahead"]}, "Did you mean 'plans-ahead'"),
        ({"learner": "random", "skip": ["*"]}, "nothing was tested"),
        ({"learner": "random", "trainer": "a:b"}, "one at a time"),
        ({"learner": "random", "one_hot": True}, "goes with a trainer"),
        ({"learner": "random", "discount": 0.9}, "your own learner"),
        ({"learner": "random", "also": ["no-maximisation-bias"]}, "take terminated"),
        ({"also": ["no-maximization-bias"]}, "Did you mean"),
        ({"trainer": "train"}, "module:function"),
        ({"trainer": "a:b", "discount": 99}, "discount is 99"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        regress(**options)


def test_a_trainer_passes_and_fails_when_it_takes_time_limits_for_ends():
    def judged(trainer):
        group = black_box_group(
            trainer_of(trainer, 60, one_hot=True), [TASKS["looks-past-a-time-limit"]]
        )
        return group.find(Settings(seeds=1)).checks[0]

    assert judged("support.textbook_learners:train").status == "passed"
    failure = judged("support.textbook_learners:train_with_done")
    assert failure.status == "failed"
    assert "takes a time limit for the end" in failure.detail


def trained(trainer, name="plans-ahead", steps=2**15):
    rng, task = np.random.default_rng(0), TASKS[name]
    referee = Referee(task.deal(rng), task.goal, steps)
    play_trainer(trainer, referee, rng, Progress(), one_hot=False)
    return referee


def test_a_trainer_is_stopped_once_its_goal_is_met():
    referee = trained(lambda env, steps, seed: textbook.train(env, 10**9, seed))
    assert referee.miss is None
    assert referee.times[-1] <= 2**15


def test_a_trainer_that_stops_early_does_not_pass():
    def at_random(share, env, steps, seed):
        env.reset(seed=seed)
        for action in np.random.default_rng(seed).integers(2, size=int(share * steps)):
            if any(env.step(action)[2:4]):
                env.reset()

    with pytest.raises(LearnerFault, match="returned after 0 of"):
        trained(functools.partial(at_random, 0))
    assert trained(functools.partial(at_random, 0.76), "stops-exploring").miss


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("name", [*TASKS, "no-maximisation-bias"])
def test_each_environment_keeps_gymnasiums_rules(name, one_hot):
    check_env(learner_environment(name, one_hot=one_hot), skip_render_check=True)


def test_an_environment_records_its_own_regret():
    env = learner_environment("stops-exploring")
    env.reset()
    earned = sum(env.step(step % 2)[1] for step in range(100))
    assert (env.steps, earned, env.regret) == (100, 50, 50)


def test_pytest_gets_the_same_interfaces():
    ids = [one.id for one in learner_checks(trainer=textbook.train, skip=["plans-ahead"])]
    assert ids == [f"train/{name}" for name in TASKS]
    [skipped] = (p for p in learner_checks("random", skip="plans-ahead") if "plans" in p.id)
    with pytest.raises(pytest.skip.Exception, match="on request"):
        skipped.values[0]()
