"""A learner against the bound that is claimed for it."""

import functools
import math

import pytest

from absel_verify import InputError, regress
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.harness.subjects import BUILT_IN, Subject, of_factory
from absel_verify.learners.checks.regret.claims import claim_groups
from absel_verify.learners.checks.regret.formula import Formula
from support import plain_learners as plain
from support.planted_bugs import RadiiByCubeRoot
from support.textbook_learners import in_this_process

UCRL2 = BUILT_IN["ucrl2"]


def check_of(learner, bound, name, steps=None, seeds=1):
    groups, wanted = claim_groups(learner, bound, steps), f"{learner.name}/{name}"
    [group] = (group for group in groups if wanted in group.names)
    skip = {other: "" for other in group.names if other != wanted}
    found = group.run(Settings(seeds=seeds, steps=steps, skip=skip))
    return next(check for check in found.checks if check.name == wanted)


def test_ucrl2_meets_its_own_bound_where_that_bites(cli):
    options = "--bound", "ucrl2", "--quick", "--workers", 1, "--json"
    run = cli("regress", "--learner", "ucrl2", *options)
    claimed = {c["name"]: c["status"] for c in run.json["checks"] if c["cases"]}
    assert {"ucrl2/bound/sure-turns", "ucrl2/growth/T"} <= set(claimed)
    assert run.status == 0
    for curve in (curve for curve in run.json["curves"] if "/bound/" in curve["name"]):
        assert curve["bound"][-1] < curve["random_loss"] * curve["times"][-1]
    assert "river-swim the bound is above" in " ".join(run.json["notes"])


def test_regret_over_the_bound_fails():
    found = check_of(in_this_process(plain.Dithering), "2*sqrt(T)", "bound/sure-thing")
    assert found.status == "failed"
    assert "is over the bound" in found.detail


@pytest.mark.parametrize(
    ("learner", "bound", "status"),
    [
        (plain.slightly_dithering, "ucrl2", "failed"),
        (plain.two_thirds, "1000*sqrt(T)", "failed"),
        (plain.two_thirds, "T^(2/3)", "passed"),
        (plain.one_half, "3*sqrt(T)", "passed"),
    ],
)
def test_a_loose_constant_does_not_hide_a_wrong_rate(learner, bound, status):
    assert check_of(in_this_process(learner), bound, "growth/T", 2**16).status == status


def test_a_learner_that_has_not_begun_shows_no_rate():
    assert check_of(BUILT_IN["random"], "1e4*sqrt(T)", "growth/T", 2**16).status == "vacuous"


@pytest.mark.parametrize(
    ("learner", "bound", "name", "status"),
    [
        (
            Subject("it", functools.partial(of_factory, RadiiByCubeRoot)),
            "99*sqrt(T)",
            "small-gaps",
            "failed",
        ),
        (UCRL2, "99*sqrt(T)", "small-gaps", "passed"),
        (UCRL2, "99*D*S*sqrt(T)", "A", "failed"),
        (UCRL2, "99*sqrt(A*T)", "S", "failed"),
        (UCRL2, "99*S*sqrt(A*T)", "D", "failed"),
        (UCRL2, "ucrl2", "A", "passed"),
        (UCRL2, "ucrl2", "D", "passed"),
        (UCRL2, "99*sqrt(T)", "S", "skipped"),
    ],
)
def test_a_bound_has_to_pay_for_what_makes_a_problem_hard(learner, bound, name, status):
    assert check_of(learner, bound, f"growth/{name}", seeds=2).status == status


def test_a_run_that_is_too_short_for_the_hard_problem_passes_nothing():
    assert check_of(UCRL2, "ucrl2", "growth/D", steps=20_000).status == "vacuous"


@pytest.mark.parametrize(
    ("bound", "when"), [("1e4*sqrt(T)", "before T = 4e+08"), ("T", "at any horizon")]
)
def test_a_bound_that_cannot_bite_is_vacuous_and_says_when_it_would(bound, when):
    found = check_of(UCRL2, bound, "bound/sure-thing")
    assert (found.status, found.cases) == ("vacuous", 0)
    assert when in found.detail


def test_a_claim_on_a_users_model_takes_its_sizes():
    options = {"model": "two-arm-bandit", "steps": 20_000, "seeds": 1}
    name = "posterior-sampling/bound/two-arm-bandit"
    result = regress("posterior-sampling", bound="sqrt(D*S*A*T)", **options)
    assert result[name].status == "passed"
    assert result.curves[-1].bound[-1] == pytest.approx(math.sqrt(4 * 4 * 2 * 20_000))
    assert regress("random", bound="sqrt(D*S*A*T)", **options).checks[-1].status == "failed"


def test_a_formula_is_read_as_it_is_usually_written():
    written = Formula(" 34 * D * S * (A * T * ln(T / δ))^0.5")
    assert written(3, 2, 5, 1e6) == pytest.approx(Formula("ucrl2")(3, 2, 5, 1e6))
    assert Formula("9^9^9^T")(1, 1, 1, 9) == math.inf


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        ("sqrt(SAT)", "'SAT' is none of S, A, D, T"),
        ("ucrl", "Did you mean 'ucrl2'"),
        ("34 D sqrt(T)", "is no formula"),
        ("", "is no formula"),
        ("T.real", "more than arithmetic"),
        ("'T'", "more than arithmetic"),
        ("sqrt(T) / log(S)", "no value at S = 1"),
        ("sqrt", "no value"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(bound, message):
    with pytest.raises(InputError, match=message):
        regress("random", bound=bound)
