from absel_verify import build_model, classify
from support.rings import ring

COIN = "bernoulli(1/2)"


def bit(start, next=None):
    return {"values": [0, 1], "start": start, "next": next}


MODEL = build_model(
    components={
        "price": bit(COIN, "price ^ gust"),
        "twin": bit("price", "next(price)"),
        "gust": bit(COIN, COIN),
        "late": bit(0, COIN),
        "follower": bit(0, "late"),
        "stuck": bit(COIN),
        "one": {"values": [7]},
    },
    reward="price + twin",
)


def test_each_type_with_its_reason():
    types = classify(MODEL, ["price"])
    assert {part.name: part.relevance for part in types.components} == {
        "price": "relevant",
        "twin": "redundant",
        "gust": "relevant",
        "late": "redundant",
        "follower": "empty",
        "stuck": "empty",
        "one": "constant",
    }
    assert "twin price" in types["twin"].reason
    assert types["gust"].reason == "gust → next(price)"
    assert "late → next(follower)" in types["late"].reason


def test_independent_is_weaker_than_fresh():
    types = classify(MODEL)
    noise = {name: (types[name].independent, types[name].fresh) for name in MODEL.components}
    assert noise["gust"] == (True, True) and noise["late"] == (True, False)
    assert noise["price"] == noise["stuck"] == (False, False)


def test_by_default_all_that_reaches_the_reward_is_kept(cli):
    document = cli("classify", "mars-rover", "--json").json
    assert document["keep"] == ["row", "col", "ditch_0"]
    assert [c["relevance"] for c in document["components"]] == ["relevant"] * 3 + ["empty"] * 4


def test_a_type_that_is_not_settled_is_no_pass(cli):
    run = cli("classify", "ring", "--set", "n=30", "--effort", 0, "--json")
    assert (run.status, run.json["outcome"], run.json["stopped_by"]) == (3, "undecided", "effort")
    assert classify(build_model(**ring(30)), "up_0").outcome == "passed"


def test_a_dependence_that_was_seen_only_in_unreached_states_is_not_settled():
    """`jam` is never 1, so `coin` is independent, but the states are too many to show that."""
    hidden = {"jam": bit(0, "jam and up[0]"), "coin": bit(COIN, f"1 if jam else {COIN}")}
    assert not classify(build_model(**ring(30, hidden=hidden)), effort=0.05)["coin"].settled
    small = classify(build_model(**ring(2, hidden=hidden)))["coin"]
    assert small.settled and small.independent
