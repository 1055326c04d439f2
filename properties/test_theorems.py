"""Theorems 1 to 6 as they hold: each passes, none is empty, and each needs all its hypotheses."""

from dataclasses import replace

import pytest

from absel_verify.paper.theory.counterexamples import counterexamples
from absel_verify.paper.theory.statements import AS_PRINTED, STATEMENTS
from absel_verify.paper.theory.trials import first_case, try_statement

FLOOR = 40
DRAWS = 60_000  # a ceiling: each search stops at its first find


def find_counterexample(statement, without=None, shrink=True):
    """A case that meets the hypotheses, all but `without`, and not the conclusion."""

    def fails(case):
        return not statement.unmet(case, without) and bool(statement.conclusion(case))

    return first_case(statement, fails, DRAWS, seed=0, shrink=shrink)


def named(items):
    return pytest.mark.parametrize("item", items, ids=[item.name for item in items])


@named(STATEMENTS)
def test_it_holds_on_enough_cases_that_drop_something(item):
    check = try_statement(item, FLOOR, seed=1)
    assert (check.status, check.cases) == ("passed", FLOOR), check.detail


@pytest.mark.parametrize(
    ("statement", "hypothesis"),
    [pytest.param(s, h, id=f"{s.name} without {h}") for s in STATEMENTS for h in s.hypotheses],
)
def test_it_fails_without_any_one_hypothesis(statement, hypothesis):
    case = find_counterexample(statement, without=hypothesis, shrink=False)
    assert case is not None and statement.hypotheses[hypothesis](case)


@named(AS_PRINTED)
def test_hypothesis_finds_and_shrinks_a_counterexample_to_the_printed_statement(item):
    case = find_counterexample(item)
    assert case is not None and len(case.model.components) <= 3
    assert "components:" in repr(case)


@named(counterexamples())
def test_a_known_counterexample_has_its_exact_numbers(item):
    assert " against ".join(map(str, item.measure(item.case))) == item.numbers
    assert item.confirm().status == "passed"


def test_a_counterexample_that_is_none_is_not_confirmed():
    first = counterexamples()[0]
    assert replace(first, numbers="1/3 against 0").confirm().status == "failed"
    assert replace(first, conclusion=lambda case: None).confirm().status == "failed"
    assert replace(first, premises=lambda case: "no").confirm().status == "failed"


def test_a_false_statement_fails_with_a_model_file():
    check = try_statement(AS_PRINTED[0], 2_000, seed=0)
    assert check.status == "failed" and "components:" in check.detail


def test_a_statement_that_no_case_meets_is_vacuous():
    never = replace(STATEMENTS[0], hypotheses={"never": lambda case: "no"})
    assert try_statement(never, 5, seed=0).status == "vacuous"
