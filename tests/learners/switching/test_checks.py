import pytest

from absel_verify.learners.checks.behaviour.switching import PROBES, switching_check
from support.switching_bugs import BUGS, uncompiled


@pytest.mark.parametrize("seed", range(5))
def test_the_sound_learners_pass(seed):
    assert [switching_check(name, seed).status for name in PROBES] == ["passed"] * len(PROBES)


def test_the_uncompiled_kernel_is_the_same_learner():
    names = ["switching-even-acceptance", "switching-border-values", "switching-optimal-values"]
    with uncompiled():
        plain = [switching_check(name) for name in names]
    assert plain == [switching_check(name) for name in names]


@pytest.mark.parametrize("bug", BUGS.values(), ids=list(BUGS))
def test_a_planted_bug_is_caught(bug):
    with uncompiled(bug):
        assert switching_check(f"switching-{bug.aimed_at}").status == "failed"


def test_every_check_has_a_bug_that_it_catches():
    assert {f"switching-{bug.aimed_at}" for bug in BUGS.values()} == set(PROBES)
