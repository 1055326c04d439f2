"""What a learner, a selector and a trainer are given, and leaving checks out."""

import functools
import re
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from absel_verify import InputError, regress
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.harness.goals import Referee
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.harness.recording_env import RecordingEnv
from absel_verify.learners.checks.harness.subjects import users_own
from absel_verify.learners.checks.regress import tasks_for
from absel_verify.learners.interface import Interface, LearnerFault, Observer, interface_of, made_by
from absel_verify.testing import learner_checks, learner_environment
from support import textbook_learners as textbook

TASKS = {task.name: task for task in tasks_for(Interface(True, True, discount=0.95))}
NOT_NEEDED = "*explor*,c[lr]e*,backs-*,averages-*"


def learner_with(observe):
    return type("Learner", (), {"act": lambda self, state: 0, "observe": staticmethod(observe)})()


@pytest.mark.parametrize(
    ("observe", "given"),
    [
        (lambda s, a, r, n: (), ()),
        (lambda s, a, r, n, done=None, *more, **named: (done, more, named), (True, (), {})),
        (lambda s, a, r, n, rate=0.1, terminal=False: (rate, terminal), (0.1, True)),
        (lambda s, a, r, n, terminated: (terminated,), (True,)),
        (lambda s, a, r, n, *, truncated: (truncated,), (False,)),
        (lambda s, a, r, n, truncated, terminated: (truncated, terminated), (False, True)),
        (lambda s, a, r, n, terminated, truncated, /: (terminated, truncated), (True, False)),
    ],
)
def test_observe_gets_what_it_names(observe, given):
    assert Observer(learner_with(observe)).given(terminated=True)(0, 0, 0.0, 0) == given


@pytest.mark.parametrize(
    ("observe", "given"),
    [
        (lambda s, a, r, n, done: done, True),
        (lambda s, a, r, n, terminated, done: done, True),
        (lambda s, a, r, n, done, truncated: done, False),
    ],
)
def test_done_is_true_at_a_time_limit_unless_truncated_stands_beside_it(observe, given):
    assert Observer(learner_with(observe)).given(truncated=True)(0, 0, 0.0, 0) is given


def test_another_name_for_the_end_is_explained():
    with pytest.raises(LearnerFault, match=r"needs 'over'.*terminated, truncated and done"):
        Observer(learner_with(lambda s, a, r, n, over: None))


class IgnoresDone(textbook.QLearning):
    def observe(self, state, action, reward, next_state, done=False):
        super().observe(state, action, reward, next_state, False, False)


class WaitsInVain(textbook.QLearning):
    def observe(self, state, action, reward, next_state, over=False):
        super().observe(state, action, reward, next_state, over, False)


class ClaimsNothing:
    def __init__(self, n_states, n_actions, rng):
        learner = textbook.QLearning(n_states, n_actions, rng, "doubled discount", discount=0.97)
        self.act, self.observe = learner.act, learner.observe


def test_a_learner_that_ignores_done_fails():
    result = regress(IgnoresDone, seeds=1, skip=NOT_NEEDED)
    assert [check.name for check in result.failed] == ["IgnoresDone/stops-at-the-end"]


def test_a_flag_that_is_never_given_is_named_and_passes_nothing():
    result = regress(WaitsInVain, seeds=1, skip=NOT_NEEDED)
    assert (result.outcome, result["WaitsInVain/parameters"].status) == ("undecided", "vacuous")
    assert "discount of the factory, over of observe" in " ".join(result.notes)


def test_without_a_claimed_discount_the_report_gives_the_measured_one():
    result = regress(ClaimsNothing, seeds=1, skip=NOT_NEEDED)
    assert result.measured_discount == 0.94
    assert result["ClaimsNothing/discounts-once"].status == "skipped"
    assert "ClaimsNothing/discounts-at-all" in result.skipped
    assert "discount is about 0.94" in result._repr_html_()


def test_a_factory_gets_candidates_only_if_it_names_them():
    assert interface_of(textbook.Selector) == Interface(
        candidates=True, unfilled=("bug of the factory",)
    )
    assert replace(interface_of(textbook.Sarsa), unfilled=()) == Interface(True, True, False, 0.95)
    rng, labels = np.random.default_rng(0), [np.array([0, 0, 1])]
    assert made_by(textbook.Selector, 3, 2, rng, labels).labels == [[0, 0, 1]]
    assert made_by(textbook.Selector, 3, 2, rng).labels == [[0, 1, 2]]


def test_the_command_takes_a_learner_of_episodes_and_lists_what_it_skips(cli):
    skip = "--skip", "*explor*,uses-the-state,plans-ahead", "--skip", "[a-d]*"
    run = cli(
        "regress",
        "--learner",
        "support.textbook_learners:constant_q",
        *skip,
        "--workers",
        1,
        "--json",
    )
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
    assert re.search(r"Left out.*random/plans-ahead", shown)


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
        ({"bound": "ucrl2"}, "the claim of one learner"),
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
            users_own(trainer, 600, is_trainer=True, one_hot=True),
            [TASKS["looks-past-a-time-limit"]],
        )
        return group.find(Settings(seeds=1)).checks[0]

    assert judged("support.textbook_learners:train").status == "passed"
    failure = judged("support.textbook_learners:train_with_done")
    assert failure.status == "failed"
    assert "takes a time limit for the end" in failure.detail


def trained(trainer, name="plans-ahead", steps=2**15):
    rng, task = np.random.default_rng(0), TASKS[name]
    referee = Referee(task.goal, steps)
    RecordingEnv(task.deal(rng), rng).train(trainer, referee, 0)
    return referee


def test_a_trainer_is_stopped_once_its_goal_is_met():
    referee = trained(lambda env, steps, seed: textbook.train(env, 10**9, seed))
    assert referee.miss is None
    assert referee.windows[-1].whole.time <= 2**15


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
    if name == "clears-its-traces-at-a-limit":
        pytest.skip("its time limit is one step, which Gymnasium's checker takes for a mistake")
    check_env(learner_environment(name, one_hot=one_hot), skip_render_check=True)


def test_an_environment_records_its_own_regret():
    env = learner_environment("stops-exploring")
    env.reset()
    earned = sum(env.step(step % 2)[1] for step in range(100))
    assert (env.steps, earned, env.regret) == (100, 50, 50)


def test_pytest_gets_the_same_interfaces():
    checks = learner_checks(trainer=textbook.train, discount=0.95, skip=["plans-ahead"])
    assert [one.id for one in checks] == [f"train/{name}" for name in TASKS]
    [skipped] = (
        p for p in learner_checks("random", skip="plans-ahead", steps=10) if "plans" in p.id
    )
    with pytest.raises(pytest.skip.Exception, match="on request"):
        skipped.values[0]()
