"""Learning a model file from a log."""

import pytest

from absel_verify import build_model, check, fit, load, simulate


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
