"""Learning a model file from a log."""

import pytest

from absel_verify import InputError, build_model, check, fit, load, simulate
from absel_verify.logs.fitting import network, structure_learning
from absel_verify.logs.fitting.structure_learning import SettledArcs
from support.discrete_sources import die


def test_the_inventorys_arcs_and_verdicts_come_back(cli, tmp_path):
    log, out = tmp_path / "shop.parquet", tmp_path / "shop.yaml"
    simulate("inventory", 200_000).to_parquet(log)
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
    assert (run.status, run.json["audit"]["markov"]) == (0, "rejected")
    shown = " ".join(cli("check", out, "--keep", "stock", "--verdict-only").out.split())
    assert "Warning: the audit of that log rejected" in shown


def test_a_model_that_lacks_an_arc_fails_its_test(monkeypatch):
    log = simulate("inventory", 5000)
    sound = fit(log)
    assert (sound.model_test.rejected, sound.warnings) == (False, ())

    def blind_to_the_season(child, parents, inputs):
        return SettledArcs([one for one in parents if "season" not in one.name], [], [])

    monkeypatch.setattr(network, "settle_absent_arcs", blind_to_the_season)
    blind = fit(log)
    assert blind.model_test.rejected and "an arc is probably missing" in blind.fitted.notes[0]


def test_an_arc_that_does_not_fit_its_table_is_warned_of(monkeypatch):
    monkeypatch.setattr(structure_learning, "MAX_TABLE_ROWS", 6)
    assert "has no room" in fit(simulate("inventory", 5000)).warnings[-1]


def test_no_link_to_the_log_is_overwritten_either(tmp_path):
    simulate("inventory", 50).to_csv(log := tmp_path / "log.csv")
    (tmp_path / "model.yaml").hardlink_to(log)
    with pytest.raises(InputError, match="it is an input"):
        fit(log, tmp_path / "model.yaml")
