"""The checks of `regress` as pytest parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

from absel_verify.core.errors import InputError, near_name
from absel_verify.core.results import Check

if TYPE_CHECKING:
    from absel_verify.learners.checks.harness.groups import Findings
    from absel_verify.learners.checks.harness.recording_env import RecordingEnv
    from absel_verify.learners.checks.harness.subjects import LearnerLike
    from absel_verify.learners.checks.regress import Options


@dataclass(frozen=True)
class _LearnerCheck:
    name: str
    findings: Callable[[], Findings]

    def __call__(self) -> Check:
        import pytest

        __tracebackhide__ = True
        found = self.findings()
        # A learner that breaks down may leave one failure in place of all the checks of its group.
        broken = (check for check in found.checks if check.name.endswith("/episodes"))
        check = next((one for one in found.checks if one.name == self.name), next(broken, None))
        if check is None:
            pytest.skip(" ".join(found.notes) or "It does not apply to this learner.")
        if check.status == "failed":
            raise AssertionError(f"{check.name}: {check.detail}")
        if check.status != "passed":
            pytest.skip(f"{check.status}: {check.detail}")
        return check


def learner_checks(learner: LearnerLike | None = None, **options: Unpack[Options]) -> list[object]:
    """One pytest parameter for each check of `regress`.

    Use it like this::

        @pytest.mark.parametrize("check", learner_checks(MyLearner))
        def test_learner(check):
            check()

    A check runs when it is called, and checks that share runs make them once. One that is vacuous
    or does not apply is skipped with the reason, and so never counts as passed.

    Args:
        learner: A built-in name, `module:factory`, or a factory.
        **options: Those of `regress`, such as `trainer`, `model`, `baseline` and `skip`.

    Returns:
        The parameters, each a function to call.

    Raises:
        InputError: If the learner cannot be loaded, or the arguments do not fit together.

    Example:
        >>> checks = learner_checks("q-learning")
        >>> "q-learning/plans-ahead" in [check.id for check in checks]
        True
    """
    import pytest

    from absel_verify.learners.checks.harness.isolation import is_child
    from absel_verify.learners.checks.regress import Suite

    if is_child():
        return []
    suite = Suite(learner, options)
    parameters: list[object] = []
    for group in suite.groups:
        findings = functools.cache(functools.partial(group.run, suite.settings))
        parameters += [pytest.param(_LearnerCheck(name, findings), id=name) for name in group.names]
    return parameters


def learner_environment(
    check: str, *, one_hot: bool = False, discount: float | None = None, seed: int = 0
) -> RecordingEnv:
    """The Gymnasium environment that a trainer gets for a check, to debug on.

    Its `regret` sums what the actions so far have lost, over `steps` steps.

    Args:
        check: The check's name.
        one_hot: Show each state as a one-hot vector.
        discount: The discount that the trainer claims; by default 0.95.
        seed: The seed of the draws, and of the order of the actions.

    Returns:
        The environment.

    Raises:
        InputError: If a trainer has no such check.

    Example:
        >>> learner_environment("looks-past-a-time-limit").action_space
        Discrete(2)
    """
    import numpy as np

    from absel_verify.learners.checks.behaviour.known_bugs import ON_REQUEST, USUAL_DISCOUNT
    from absel_verify.learners.checks.harness.recording_env import RecordingEnv
    from absel_verify.learners.checks.harness.subjects import OF_A_TRAINER, claimed_discount
    from absel_verify.learners.checks.regress import tasks_for

    interface = replace(OF_A_TRAINER, discount=claimed_discount(discount or USUAL_DISCOUNT))
    tasks = {task.name: task for task in tasks_for(interface, ON_REQUEST)}
    if check not in tasks:
        raise InputError(f"there is no check '{check}' for a trainer", near_name(check, tasks))
    rng = np.random.default_rng(seed)
    return RecordingEnv(tasks[check].deal(rng), rng, one_hot=one_hot)
