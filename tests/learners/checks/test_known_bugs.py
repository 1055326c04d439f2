"""Each planted bug fails the check that is there for it, and the sound learners pass."""

import functools
from dataclasses import replace

import pytest

from absel_verify.learners.checks.behaviour.black_box import black_box_group, discount_group
from absel_verify.learners.checks.behaviour.known_bugs import ON_REQUEST, known_bug_tasks
from absel_verify.learners.checks.behaviour.tasks import selection_tasks
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.interface import Interface
from support import plain_learners as plain
from support import textbook_learners as textbook

PLANTED = textbook.BUGS | textbook.SELECTOR_BUGS


def checks_of(factory, wanted, steps=None, most=2**17):
    learner = textbook.in_this_process(factory)
    tasks = [*known_bug_tasks(learner.interface), *selection_tasks()]
    group = black_box_group(
        learner, [replace(t, steps=min(t.steps, most)) for t in tasks if wanted(t.name)]
    )
    return group.find(Settings(seeds=1, steps=steps)).checks


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_fails_its_check_with_a_likely_cause(bug):
    factory, name = PLANTED[bug]
    [check] = checks_of(factory, name.__eq__, most=2**15)
    assert check.status == "failed"
    assert "it takes the best action" in check.detail or "it still loses" in check.detail
    assert "Likely cause: " in check.detail


def test_every_check_has_a_bug_that_it_catches():
    tasks = [*known_bug_tasks(Interface(True, True, discount=0.95)), *selection_tasks()]
    assert {task.name for task in tasks} == {planted.check for planted in PLANTED.values()}


@pytest.mark.parametrize("name", textbook.FADING | textbook.CONSTANT)
def test_a_sound_learner_passes_what_it_claims(name):
    unclaimed = [task.name for task in selection_tasks()] + [*ON_REQUEST] * ("double" not in name)
    checks = checks_of((textbook.FADING | textbook.CONSTANT)[name], lambda n: n not in unclaimed)
    assert len(checks) >= 8
    assert {check.status for check in checks} == {"passed"}


def test_a_sound_selector_passes():
    names = [task.name for task in selection_tasks()]
    assert [c.status for c in checks_of(textbook.Selector, names.__contains__)] == ["passed"] * 3


@pytest.mark.parametrize(
    ("discount", "bug", "measured"),
    [(0.97, "doubled discount", 0.94), (0.8, None, 0.8), (0.95, "no discount", 1)],
)
def test_a_discount_that_is_not_claimed_is_measured_and_passes_nothing(discount, bug, measured):
    factory = functools.partial(textbook.constant_q, discount=discount, bug=bug)
    unclaimed = replace(textbook.in_this_process(factory), interface=Interface(terminated=True))
    found = discount_group(unclaimed).find(Settings())
    assert found.discount == measured
    assert [check.status for check in found.checks] == ["skipped", "skipped"]


def test_the_discount_of_a_learner_that_plays_at_random_is_not_made_up():
    learner = textbook.in_this_process(functools.partial(textbook.QLearning, epsilon=1))
    found = discount_group(learner).find(Settings())
    assert found.discount is None
    assert "its discount is unclear" in found.checks[0].detail


@pytest.mark.parametrize("discount", [None, 0.999])
def test_there_is_no_discount_check_where_it_could_not_fail(discount):
    tasks = known_bug_tasks(Interface(terminated=True, discount=discount))
    assert not [task for task in tasks if task.name.startswith("discounts")]


class Manual(plain.Q):
    """The manual's learner, which is not told of ends, with a mean or a late reward."""

    def __init__(self, n_states, n_actions, rng, bug):
        super().__init__(n_states, n_actions, rng, lambda n: n**-0.5)
        self.values, self.bug, self.due = [[20.0] * n_actions for _ in range(n_states)], bug, 0

    def observe(self, state, action, reward, next_state):
        if self.bug == "late reward":
            reward, self.due = self.due, reward
        self.visits[state][action] += 1
        row, ahead = self.values[state], self.values[next_state]
        value = sum(ahead) / len(ahead) if self.bug == "mean" else max(ahead)
        row[action] += (
            21 / (20 + self.visits[state][action]) * (reward + 0.95 * value - row[action])
        )


@pytest.mark.parametrize("bug", ["mean", "late reward"])
def test_a_learner_without_episodes_is_caught_too(bug):
    wanted = textbook.AIMED_AT[bug].__eq__
    assert checks_of(functools.partial(Manual, bug=bug), wanted)[0].status == "failed"
    assert checks_of(functools.partial(Manual, bug=None), wanted)[0].status == "passed"


def test_a_short_run_neither_fails_nor_passes():
    for factory in (textbook.QLearning, textbook.BUGS["Q-learning: mean"].factory):
        assert checks_of(factory, "backs-up-the-best".__eq__, steps=2000)[0].status == "vacuous"
