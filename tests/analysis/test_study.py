"""Counted work: one answer on any clock and any number of workers, and searches that stop."""

import itertools
import json
import time
from pathlib import Path

import pytest

from absel_verify import CheckResult, check, cost, evaluate, load, suggest
from absel_verify.analysis.values import stages
from absel_verify.core.budget import DEFAULT_WORK, enclosing
from absel_verify.report.views import page_of
from absel_verify.solvers.factored.tensor_values import TensorSolver

# The effort runs out in some of them, which is where a clock could show.
RUNS = {
    "check": lambda **options: check("hover", max_loss="68%", effort=0.02, **options),
    "cost": lambda **options: cost("hover", effort=0.02, **options),
    "suggest": lambda **options: suggest("inventory", effort=0.02, **options),
}


@pytest.fixture(scope="module")
def expected():
    return {name: run().to_dict() for name, run in RUNS.items()}


def slow_clock(monkeypatch, pace):
    """Each look at any clock takes `pace` seconds."""
    ticks = itertools.count()
    for name in ("monotonic", "perf_counter", "process_time"):
        monkeypatch.setattr(time, name, lambda: pace * next(ticks))


@pytest.mark.parametrize("command", RUNS)
def test_the_clock_changes_nothing(command, expected, monkeypatch):
    slow_clock(monkeypatch, 0.002)
    assert RUNS[command]().to_dict() == expected[command]
    assert expected["check"]["stopped_by"] == "effort"


@pytest.mark.parametrize("command", RUNS)
def test_workers_change_nothing(command, expected):
    assert RUNS[command](workers=2).to_dict() == expected[command]


@pytest.mark.parametrize("command", [check, cost, suggest])
def test_a_run_that_the_deadline_cut_says_so(command, monkeypatch):
    model = load("inventory")
    slow_clock(monkeypatch, 0.01)
    result = command(model, timeout=0.5, effort=1)
    assert result.stopped_by == "timeout"
    assert "deadline cut" in str(page_of(result.to_dict()).blocks)


@pytest.fixture
def spent(monkeypatch):
    """The share of the default effort that was spent by the end of each stage."""
    shares, run = [], stages.ValueStage.run

    def counting(*arguments):
        run(*arguments)
        shares.append(enclosing().work_spent / DEFAULT_WORK)

    monkeypatch.setattr(stages.ValueStage, "run", counting)
    return shares


def test_a_settled_question_ends_the_search(spent):
    assert cost("hover", "height").stopped_by == "done"
    assert spent[-1] < 0.05


def test_a_gate_that_the_quick_ceiling_leaves_open_is_decided():
    low, high = check("inventory", "stock")["stock"].loss_range
    result = check("inventory", "stock", max_loss=0.15)
    assert low < 0.15 < high
    assert (result["stock"].max_loss_outcome, result.stopped_by) == ("exceeded", "done")


def test_an_open_question_gets_the_effort(spent):
    result = check("hover", "height", max_loss="68.41%", effort=0.02)
    assert (result["height"].max_loss_outcome, result.stopped_by) == ("not_shown", "effort")
    assert 0.01 < spent[-1] <= 0.021


def test_a_timeout_alone_buys_more_rounds(monkeypatch):
    slow_clock(monkeypatch, 0)
    table = [{"action": 0}]
    assert evaluate("inventory", table, effort=1e-4).stopped_by == "effort"
    monkeypatch.setattr("absel_verify.core.budget._efforts_within", lambda _: [1e-4, 1e-3, 1])
    assert (
        evaluate("inventory", table, timeout=1).to_dict() == evaluate("inventory", table).to_dict()
    )


def test_a_vast_model_gets_an_estimate_only_when_asked_and_it_passes_no_gate(monkeypatch):
    monkeypatch.setattr(
        "absel_verify.solvers.factored.linear_ceiling.linear_ceiling", lambda *_: 800.0
    )
    ring = load("ring", constants={"n": 40})
    plain = check(ring, drop="up_3")
    assert plain.optimal_estimate is None
    assert "run `cost`" in page_of(plain.to_dict()).blocks[0].text
    result = check(ring, drop="up_3", max_loss="99%", effort=0.25)
    [found] = result.abstractions
    assert 0 < found.estimate.value[0] < found.estimate.value[1] < 800
    assert (found.value, found.value_range, result.optimal_range) == (
        None,
        (None, 800),
        (None, 800),
    )
    assert result.outcome == "undecided"
    assert "marks an estimate" in str(page_of(result.to_dict()).blocks)


def test_tensors_go_first_where_enumeration_is_slow(monkeypatch):
    ring, heard, original = load("ring", constants={"n": 5}), [], TensorSolver.memoryless
    monkeypatch.setattr(TensorSolver, "memoryless", lambda *a: heard.append(a) or original(*a))
    monkeypatch.setattr("absel_verify.analysis.values.tensor_fallback._FEWEST_BITS_TO_PREFER", 0)
    listed = check(ring, drop="up_0")
    assert not heard
    monkeypatch.setattr("absel_verify.analysis.values.enumerations._QUICK_TRANSITIONS", 100)
    found = check(ring, drop="up_0")
    assert heard
    assert found.optimal_value == pytest.approx(listed.optimal_value, rel=1e-9)
    assert found.abstractions[0].value == pytest.approx(listed.abstractions[0].value, rel=0.02)


def test_a_result_of_the_first_release_keeps_its_gate():
    stored = json.loads((Path(__file__).parents[1] / "stored/format-1/check.json").read_text())
    result = CheckResult.from_dict(stored)
    passes = [result.outcome_of(one) == "passed" for one in result.abstractions]
    assert passes == [one["within_max_loss"] for one in stored["abstractions"]] == [True, False]
    assert result.outcome == "failed"
