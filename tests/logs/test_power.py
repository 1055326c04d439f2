"""A tick means that a violation would have been found."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from absel_verify import AuditResult, audit, simulate
from absel_verify.logs.independence.e_values import Strata
from support.hidden_histories import catalogue, corridor, echo, late_reward, shrinking_prize


def only(*arguments, **options):
    [result] = audit(*arguments, **options).abstractions
    return result


def test_a_short_log_cannot_tell_and_says_how_many_rows_would(cli, tmp_path):
    echo(20).to_csv(log := tmp_path / "log.csv")
    run, result = cli("audit", log), only(log)
    assert (run.status, result.doubt, result.conclusive) == (3, "too_few_rows", False)
    assert f"about {result.rows_needed:,} rows would do" in " ".join(run.out.split())
    assert only(echo(result.rows_needed)).outcome == "failed"
    assert only(echo(result.rows_needed, repeats=0.5)).outcome == "passed"


@pytest.mark.parametrize("rows", [2500, 20_000])
def test_a_real_violation_of_the_size_ruled_out_is_found(rows):
    size = only(echo(rows, repeats=0.5)).ruled_out
    assert 1 / rows**0.5 < size <= 0.1
    assert all(only(echo(rows, seed, 0.5 + size)).outcome == "failed" for seed in range(5))


def test_the_headline_says_which_size_and_how_far_back(cli, tmp_path):
    simulate("gym:FrozenLake-v1", 8000).to_csv(log := tmp_path / "log.csv")
    said = " ".join(cli("audit", log).out.split())
    assert f"effects of {only(log).ruled_out:g} or more are ruled out, back to the start" in said
    echo(20_000, repeats=0.5).to_csv(log)
    assert f"{only(log).steps_back:,} steps back" in " ".join(cli("audit", log).out.split())


def test_a_tolerance_has_to_be_ruled_out():
    log = echo(3000, repeats=0.5)
    assert [audit(log, tolerance=size).outcome for size in (0.1, 0.01)] == ["passed", "undecided"]


@pytest.mark.parametrize(
    "log",
    [
        corridor(300, 6),
        corridor(200, 120),
        corridor(300, 20, cue_at=5, dawdling=0.5),
        corridor(300, 8, cue_at=1, dawdling=0.3, blur=0.05),
        late_reward(3000, 70),
        late_reward(1500, 25, real=True),
    ],
    ids=["short", "long", "at no fixed distance", "real", "late", "late and real"],
)
def test_a_cue_is_found_at_any_distance(log):
    result = only(log)
    assert result.markov == "rejected" and "reward" in result.target


@pytest.mark.parametrize(("episodes", "length"), [(10, 100), (30, 100), (12, 6)])
def test_many_rows_do_not_make_up_for_few_decisions(episodes, length):
    for kind in ({}, {"cue_at": 2, "dawdling": 0.3}):
        assert only(corridor(episodes, length, **kind)).outcome != "passed"


def test_a_small_stratum_of_a_long_log_counts_at_every_seed():
    log = shrinking_prize(1200, side=6)
    for seed in range(2):
        result = only(log, seed=seed)
        assert (result.markov, result.target) == ("rejected", "the reward")
        assert result.predictor in ("the step number", "the time in the episode")


def test_minigrids_prize_shrinks_with_the_time():
    pytest.importorskip("minigrid")
    log = simulate("gym:MiniGrid-Empty-5x5-v0", 25_000)
    assert only(log).markov == "rejected"


def test_identifiers_are_not_cleared_as_if_they_were_quantities():
    assert only(catalogue(3000, 1000)).doubt == "identifiers"
    assert only(catalogue(4000, 1000).assign(reward=0.0)).doubt != "identifiers"


def test_the_headline_warns_that_markov_is_not_lossless(cli, tmp_path):
    cue, idle, action = np.random.default_rng(0).integers(2, size=(3, 4000))
    log = pd.DataFrame({"cue": cue, "idle": idle, "action": action, "reward": 1 * (cue == action)})
    log.to_csv(path := tmp_path / "log.csv")
    run, warning = cli("audit", path, "--keep", "idle"), "cue is dropped and predicts the reward"
    assert run.status == 0 and warning in " ".join(run.out.split("\n\n")[0:2]).replace("\n", " ")
    assert "lossless" not in cli("audit", path, "--keep", "cue").out
    blurred = log.assign(idle=idle + np.random.default_rng(1).random(4000))[:1000]
    assert only(blurred, "idle").worth_adding[0].predicts_reward


def test_an_expert_that_remembers_the_cue_gives_it_away():
    for episodes in (40, 300):
        assert only(corridor(episodes, 30, expert=True)).doubt == "no_exploration"


def test_a_stored_audit_has_an_outcome():
    stored = json.loads((Path(__file__).parents[1] / "stored/format-1/audit.json").read_text())
    result = AuditResult.from_dict(stored)
    assert [one.outcome for one in result.abstractions] == ["passed", "failed"]
    assert result.outcome == "failed"


def test_a_scan_of_very_many_strata_reads_few_rows_and_keeps_the_large_stratum():
    keys = np.append(np.repeat(np.arange(1, 5001), 20), np.zeros(30_000, int))
    strata = Strata.by(keys, 5001, np.zeros(len(keys), int))
    sample = strata.thinned(np.ones(5001, bool), 5000)
    assert len(sample.rows) <= 10_000 and 0 in keys[sample.rows]
    assert len(strata.thinned(np.ones(5001, bool), 60_000).bounds) == len(strata.bounds)
