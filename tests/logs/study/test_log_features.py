"""`classify` and `suggest` on logs whose features have known types."""

import numpy as np
import pytest

from absel_verify import InputError, classify, suggest
from support.known_logs import framed, random_factored, slow

ROWS = 4000


def drawn(pay, count=5, real=False, rows=ROWS, act=None):
    """A log of i.i.d. features f0, f1, ..., with the reward `pay(features, action, noise)`."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(count, rows)) if real else rng.integers(2, size=(count, rows))
    action = rng.integers(2, size=rows) if act is None else act(values, rng)
    reward = pay(values, action, rng.normal(size=rows))
    return framed({f"f{k}": one for k, one in enumerate(values)}, action, reward, 20)


def relevances(result):
    return {one.name: one.relevance for one in result.components}


def test_each_type_is_told_apart():
    log, matter = random_factored(0, 8000, matter=3, needless=0)
    rng = np.random.default_rng(1)
    feeder = rng.integers(2, size=len(log))
    log = log.assign(
        copy=log.x1.map({0: "low", 1: "high", 2: "off"}),
        both=log.x0 + 3 * (log.x2 > 0),
        noise=rng.normal(size=len(log)),
        drift=slow(rng, len(log)),
        feeder=feeder,
        fed=np.roll(feeder, 1),
        one=7,
    )
    result = classify(log)
    assert relevances(result) == dict.fromkeys(matter, "relevant") | {
        **dict.fromkeys(["copy", "both", "feeder"], "redundant"),
        **dict.fromkeys(["noise", "drift", "fed"], "empty"),
        "one": "constant",
    }
    assert (result["copy"].fixed_by, result["both"].fixed_by) == (("x1",), ("x0", "x2"))
    assert [one.name for one in result.components if one.iid_noise] == ["noise", "feeder"]
    assert 0 < result["noise"].ruled_out <= result.tolerance
    assert result.outcome == "passed"


@pytest.mark.parametrize(
    ("pay", "options", "matter"),
    [
        (lambda f, a, e: (f[1] ^ f[28]) + e, {"count": 30}, [1, 28]),
        (lambda f, a, e: (f[1] ^ f[7] ^ f[28]) + e, {"count": 30}, [1, 7, 28]),
        (lambda f, a, e: (f[:5].sum(axis=0) + a) % 2, {"count": 30}, range(5)),
        (lambda f, a, e: (f[:4].sum(axis=0) % 2) + 2 * e, {}, range(4)),
        (lambda f, a, e: f[0] + f[0] * f[1] * (2 * a - 1) * (2 * f[2] - 1) + e, {}, range(3)),
        (lambda f, a, e: a + e * (1 + f[3]), {}, [3]),
        (lambda f, a, e: np.roll(f[2], 5) + e, {}, [2]),
        (lambda f, a, e: f[0] * f[2] + e, {"real": True}, [0, 2]),
        (lambda f, a, e: np.sin(2 * f[0]) + (f[0] > 1) * f[1] + e / 2, {"real": True}, [0, 1]),
    ],
    ids=["pair", "triple", "parity", "noisy", "context", "spread", "delay", "product", "region"],
)
def test_features_that_hide_are_found(pay, options, matter):
    assert classify(drawn(pay, **options)).keep == tuple(f"f{k}" for k in matter)


def test_a_near_copy_is_kept_if_the_difference_pays():
    log = drawn(lambda f, a, e: f[0] + f[1] + e / 10, count=2, real=True)
    assert classify(log.assign(f1=log.f0 + log.f1 / 100)).keep == ("f0", "f1")


def pays(f, a, e):
    return (f[0] == a) + e


@pytest.mark.parametrize(
    ("log", "lack"),
    [
        (drawn(pays, rows=100), "too_few_rows"),
        (drawn(pays, rows=600), "too_few_rows"),
        (drawn(lambda f, a, e: 1.0 * (e > 2.7)), "too_few_rows"),
        (drawn(lambda f, a, e: 0 * e), "no_rewards"),
        (drawn(pays, act=lambda f, rng: f[0]), "no_exploration"),
        (drawn(pays, act=lambda f, rng: 0 * f[0]), "missing_action"),
        (drawn(pays, act=lambda f, rng: rng.choice([0, 1, 3], ROWS)), "missing_action"),
        (drawn(pays, act=lambda f, rng: f[4] + 2 * rng.integers(4, size=ROWS)), "confounded"),
        (drawn(pays).assign(f4=np.arange(ROWS) > ROWS - 30), "little_variation"),
        (drawn(pays).query("step < 10 + episode % 7").iloc[:, :-2], "unknown_ends"),
    ],
)
def test_a_log_that_cannot_tell_drops_nothing(log, lack):
    result = classify(log)
    assert (result["f4"].relevance, result["f4"].shortfall.lack) == ("undecided", lack)
    assert result.outcome == "undecided"
    assert "f4" in result.keep


def test_a_weak_effect_of_the_size_ruled_out_is_found():
    size = classify(drawn(lambda f, a, e: e))["f1"].ruled_out
    assert classify(drawn(lambda f, a, e: 2 * size**0.5 * f[1] + e)).keep == ("f1",)


def test_suggest_audits_what_it_did_not_search(cli, tmp_path):
    log, matter = random_factored(0, 16_000, matter=2, needless=2)
    log.rename(columns={"reward": "paid"}).to_csv(path := tmp_path / "log.csv", index=False)
    run = cli("suggest", path, "--reward", "paid", "--ignore", "n1", "--json")
    assert (run.status, run.json["sufficient"], run.json["frames_needed"]) == (0, matter, 1)
    assert run.json["audited_rows"] == pytest.approx(8000, rel=0.1)
    assert "n1" not in run.json["log"]["features"]


def test_suggest_counts_the_frames_if_no_set_is_markov():
    result = suggest(drawn(lambda f, a, e: np.roll(f[2], 1) * (np.arange(len(a)) % 20 > 0)))
    assert (result.sufficient, result.frames_needed, result.outcome) == (("f2",), 2, "failed")


def test_suggest_does_not_pass_a_short_log():
    assert suggest(drawn(pays, rows=60)).outcome == "undecided"


def test_options_of_another_subject_are_refused():
    with pytest.raises(InputError, match="--keep does not apply to a log"):
        classify(drawn(pays), "f0")
    with pytest.raises(InputError, match="--reward does not apply to a model"):
        classify("inventory", columns={"reward": "paid"})
