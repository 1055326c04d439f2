"""The budget, on clocks and a memory gauge that the tests move."""

import itertools
from types import SimpleNamespace

import pytest

import absel_verify as av
from absel_verify.core import budget as budgets
from absel_verify.core.budget import DEFAULT_WORK, Budget, limited
from absel_verify.core.errors import Limit, TooLarge

COMMANDS = ["check", "classify", "suggest", "theorems"]


@pytest.fixture
def machine(monkeypatch):
    """Each look at the clock takes `pace` seconds, and at the gauge `growth` megabytes."""
    state = SimpleNamespace(time=0.0, pace=0.0, megabytes=100.0, growth=0.0)

    def clock():
        state.time += state.pace
        return state.time

    def gauge():
        state.megabytes += state.growth
        return state.megabytes

    monkeypatch.setattr(budgets, "time", SimpleNamespace(monotonic=clock, process_time=clock))
    monkeypatch.setattr(budgets, "_megabytes_in_use", gauge)
    return state


def limit_met(budget, work=0):
    with pytest.raises(TooLarge) as stop:
        budget.spend(work)
    return stop.value.limit


def test_a_part_charges_its_parent():
    parent = Budget().part(work=10)
    parent.part(share=0.7).part(work=100).spend(6)
    assert limit_met(parent.part(work=100), 6) is Limit.WORK


def test_a_job_that_is_refused_does_not_starve_later_ones():
    whole = Budget(work=100)
    assert limit_met(whole.part(share=0.3), 10**9) is Limit.WORK
    with pytest.raises(TooLarge):
        whole.afford(70)
    whole.spend(69)
    assert whole.has_run_out
    assert whole.stopped_by(settled=False) == "effort"


@pytest.mark.parametrize(
    ("timeout", "effort", "efforts"),
    [
        (None, None, [1]),
        (None, 3, [3]),
        (1000, 0.5, [0.5]),
        (50, None, [0.5, 2, 8]),
        (300, None, [1, 4, 16, 64]),
    ],
)
def test_only_a_timeout_without_an_effort_buys_more_rounds(machine, timeout, effort, efforts):
    found = []
    with limited(timeout, effort=effort) as budget:
        for part in budget.rounds():
            found.append(part.work_left / DEFAULT_WORK)
            limit_met(part, 10**12)
    assert found == efforts


def test_the_deadline_ends_the_rounds_and_is_reported(machine):
    with limited(300) as budget:
        for count, _ in enumerate(budget.rounds(), 1):
            machine.time = 200 * count
        assert (count, budget.stopped_by(settled=False)) == (2, "timeout")


def test_time_and_memory_count_from_the_start_of_the_command(machine):
    with limited(10, 500):
        machine.time, machine.megabytes = 4, 400
        inner = Budget(10, 500)
        assert (inner.seconds_left, inner.megabytes_left) == (6, 200)
        inner.reserve(199 * 2**20)
        with pytest.raises(TooLarge, match="--memory"):
            inner.reserve(201 * 2**20)
        machine.time, machine.megabytes = 5, 601
        assert limit_met(inner) is Limit.MEMORY
        machine.time = 10
        assert limit_met(inner) is Limit.TIME
        Budget().spend()


@pytest.mark.parametrize(
    ("command", "resource"), list(itertools.product(COMMANDS, ["--timeout", "--memory"]))
)
def test_loading_counts(cli, machine, command, resource):
    machine.pace, machine.growth = (0.1, 0) if resource == "--timeout" else (0.1, 50)
    limits = {"--timeout": 1e9, "--memory": 10**9} | {resource: 20 if machine.growth == 0 else 500}
    run = cli(command, "ring", "--set", "n=300", *itertools.chain(*limits.items()))
    assert run.status == 2
    assert f"Raise {resource}" in run.err
    assert machine.time < 25
    assert machine.megabytes < 800


def test_loading_counts_in_python_too(machine):
    machine.pace = 0.1
    with pytest.raises(av.InputError, match="loading it takes over 5 s"):
        av.check("mars-rover", timeout=5)


def test_no_time_at_all_still_loads_an_ordinary_model(cli):
    assert cli("check", "inventory", "--timeout", 0, "--memory", 1).status == 3


def test_the_timeout_does_not_fail_theorems_on_generated_models(cli):
    run = cli("theorems", "--examples", 1, "--workers", 1, "--timeout", 0.01, "--json")
    assert {check["status"] for check in run.json["checks"]} == {"passed"}
