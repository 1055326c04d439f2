"""Learning a model file from a log."""

import numpy as np
import pandas as pd
import pytest

from absel_verify import FitResult, InputError, build_model, check, fit, load, save, simulate
from absel_verify.logs.fitting import network, structure_learning
from absel_verify.logs.fitting.structure_learning import SettledArcs
from support.discrete_sources import die


def test_the_inventorys_arcs_and_verdicts_come_back(cli, tmp_path):
    log, out = tmp_path / "shop.parquet", tmp_path / "shop.yaml"
    simulate("inventory", 100_000).to_parquet(log)
    rules = {
        r["name"]: set(r["parents"]) for r in cli("fit", log, "--out", out, "--json").json["rules"]
    }
    assert rules["next(stock)"] == {"stock", "season", "action"}
    assert rules["next(season)"] == {"season"}
    assert rules["next(weekday)"] == {"weekday"}
    assert {"stock", "action"} <= rules["reward"] and "weekday" not in rules["reward"]
    fitted = check(out, abstractions=["stock", "stock,season"])
    assert [result.markov for result in fitted.abstractions] == ["refuted", "proved"]
    assert fitted.optimal_value == pytest.approx(check("inventory").optimal_value, rel=0.02)
    assert load(out).estimated
    assert "estimated" in cli("check", out, "--keep", "stock").out.lower()


def test_a_short_log_says_which_arcs_it_could_not_see():
    assert any(rule.undecided for rule in fit(simulate("inventory", 200)).rules)


def test_parents_that_tell_nothing_alone_are_found():
    coin = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}
    model = build_model(components={"a": coin, "b": coin, "c": coin}, reward="a ^ b")
    assert fit(simulate(model, 3000)).rules[-1].parents == ("a", "b")


def test_the_log_is_not_overwritten(cli, tmp_path):
    simulate("inventory", 50).to_csv(log := tmp_path / "log.csv")
    before = log.read_text()
    assert cli("fit", log, "--out", log).status == 2
    assert log.read_text() == before


def test_an_arc_that_matters_in_one_context_is_found():
    """Taxi's destination matters only when the passenger is dropped off at a stand."""
    result = fit(simulate("gym:Taxi-v4", 100_000, seed=0))
    [verdict] = check(result.fitted, drop="destination", verdict_only=True).abstractions
    assert (verdict.markov, result.warnings) == ("refuted", ())


def test_an_arc_into_a_real_reward_is_found_in_one_context():
    model = build_model(
        components={"x": die(30), "key": die(4)}, reward="5 * (x == 0 and key == 0)", reward_noise=1
    )
    assert fit(simulate(model, 6000)).rules[-1].parents == ("x", "key")


def test_the_model_of_a_rejected_log_carries_a_warning(cli, tmp_path):
    log, out = tmp_path / "shop.csv", tmp_path / "shop.yaml"
    simulate("inventory", 20_000).drop(columns=["season", "weekday"]).to_csv(log)
    run = cli("fit", log, "--out", out, "--json")
    assert (run.status, run.json["audit"]["markov"]) == (1, "rejected")
    shown = " ".join(cli("check", out, "--keep", "stock", "--verdict-only").out.split())
    assert "Warning: the audit of that log rejected" in shown


def test_a_model_that_lacks_an_arc_fails_its_test(monkeypatch):
    log = simulate("inventory", 5000)
    sound = fit(log)
    assert (sound.model_test.rejected, sound.warnings, sound.outcome) == (False, (), "passed")

    def blind_to_the_season(child, parents, inputs):
        return SettledArcs([one for one in parents if "season" not in one.name], [], [])

    monkeypatch.setattr(network, "settle_absent_arcs", blind_to_the_season)
    blind = fit(log)
    assert blind.model_test.rejected and "an arc is probably missing" in blind.fitted.notes[0]
    assert blind.outcome == "failed"


def test_an_arc_that_does_not_fit_its_table_is_warned_of(monkeypatch):
    monkeypatch.setattr(structure_learning, "MAX_TABLE_ROWS", 6)
    assert "has no room" in fit(simulate("inventory", 5000)).warnings[-1]


def test_no_link_to_the_log_is_overwritten_either(tmp_path):
    simulate("inventory", 50).to_csv(log := tmp_path / "log.csv")
    (tmp_path / "model.yaml").hardlink_to(log)
    with pytest.raises(InputError, match="it is an input"):
        fit(log, tmp_path / "model.yaml")


def coins(rows, *names):
    drawn = np.random.default_rng(0).integers(2, size=(rows, len(names)))
    return pd.DataFrame(drawn, columns=names)


@pytest.mark.parametrize("beside", [0, 5])
def test_a_pair_of_parents_is_found_among_many(beside):
    """Also where a stronger parent hides them."""
    log = coins(600, "action", *(f"n{k}" for k in range(26)))
    log["reward"] = (log.action ^ log.n20) + beside * log.n3
    assert set(fit(log).rules[-1].parents) == {"n20", "action", *["n3"] * bool(beside)}


def test_any_name_or_word_can_be_written():
    words = np.array(["a)", "(b", "c?", "? d", "_", "#", "e: f", "action"])
    log = coins(2000, "g)", "h`i", "j, k")
    draws = np.random.default_rng(1).integers(len(words), size=(2, len(log)))
    log = log.assign(word=words[draws[0]], action=words[draws[1]])
    result = fit(log.assign(reward=(draws[0] < 4) + 2 * log["g)"] + 4 * log["h`i"]))
    assert set(result.rules[-1].parents) == {"`g)`", "`h'i`", "word"}
    assert set(result.fitted.actions) == {*words[:4], "(_)", "(#)", *words[6:]}
    assert not result.model_test.rejected


def test_a_log_that_cannot_tell_is_undecided_and_its_model_is_written(cli, tmp_path):
    simulate("inventory", 30).to_csv(log := tmp_path / "log.csv")
    run = cli("fit", log, "--out", tmp_path / "m.yaml", "--json")
    assert (run.status, run.json["outcome"]) == (3, "undecided")
    saved = FitResult.from_dict(run.json)
    assert saved.model.estimated and load(tmp_path / "m.yaml").estimated
    with pytest.raises(InputError, match="Load its model file"):
        _ = saved.fitted


def test_a_fitted_model_stays_estimated_when_saved(tmp_path):
    save(fit(coins(100, "x", "action", "reward")).fitted, tmp_path / "m.yaml")
    assert load(tmp_path / "m.yaml").estimated


def test_ends_of_unknown_kind_make_no_terminal_state():
    shop = simulate("inventory", 600)
    shop = shop.assign(done=shop.truncated).drop(columns=["terminated", "truncated"])
    for log in (shop, shop.assign(next_stock=(shop.stock.shift(-1) + shop.done) % 5)):
        model = fit(log).fitted
        assert (model.horizon, "ended" in model.components) == (12, False)


def test_rewards_at_ends_of_unknown_kind_count_and_the_fit_is_undecided():
    log = coins(2000, "x", "action")
    log = log.assign(reward=log.x & log.action, done=log.x & log.action)
    result = fit(log)
    assert (result.rules[-1].parents, result.outcome) == (("x", "action"), "undecided")
    assert "--terminated" in result.warnings[-1]
    assert fit(log, columns={"terminated": "done"}).outcome == "passed"
