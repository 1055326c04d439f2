import itertools

import numpy as np
import pytest
from hypothesis import given, settings

from absel_verify import build_model, check, from_arrays, suggest
from absel_verify.strategies import models


def test_a_flat_model_is_searched_by_its_features():
    side, coin = np.divmod(np.arange(6), 3)
    moves = np.full((6, 2, 6), 1 / 6)
    rewards = np.eye(2)[side]
    model = from_arrays(moves, rewards, discount=0.9, features={"coin": coin, "side": side})
    result = suggest(model)
    assert result.lossless_markov.keep == ("side",) and result.exhaustive
    blind = from_arrays(moves, rewards, discount=0.9, features={"coin": coin})
    assert suggest(blind).lossless.keep == ("state",)


def test_the_rover_needs_its_position_and_one_ditch(cli):
    run = cli("suggest", "mars-rover", "--set", "ditches=30", "--set", "size=3", "--json")
    assert run.status == 0 and run.json["exhaustive"]
    assert run.json["lossless_markov"]["keep"] == ["row", "col", "ditch_0"]
    assert run.json["smallest_markov"][0]["keep"] == ["row", "col"]


@settings(max_examples=15)
@given(models(min_components=2))
def test_it_finds_what_trying_every_subset_finds(model):
    names = list(model.components)
    subsets = [list(s) for n in range(len(names) + 1) for s in itertools.combinations(names, n)]
    every, found = check(model, abstractions=subsets).abstractions, suggest(model)
    markov = [result for result in every if result.markov == "proved"]

    def least(results):
        return pytest.approx(min(result.log10_states for result in results))

    assert found.exhaustive
    assert found.smallest_markov[0].log10_states == least(markov)
    assert found.lossless.log10_states == least(r for r in every if r.value_loss == 0)
    assert found.lossless_markov.log10_states == least(r for r in markov if r.value_loss == 0)
    for result in (result for result in every if result.value is not None):
        smaller = [p for p in found.front if p.log10_states <= result.log10_states + 1e-9]
        assert smaller[-1].value >= result.value - 1e-6


def test_a_small_twin_beats_the_component_that_it_sums_up():
    wide = {"values": "range(6)", "start": "uniform(range(6))", "next": "uniform(range(6))"}
    odd = {"values": [0, 1], "start": "wide % 2", "next": "next(wide) % 2"}
    components = {"wide": wide, "odd": odd}
    model = build_model(actions=[0, 1], components=components, reward="action == wide % 2")
    assert suggest(model).lossless_markov.keep == ("odd",)


def test_it_says_when_it_could_not_try_everything(cli):
    run = cli("suggest", "ring", "--set", "n=40", "--effort", 0.01)
    assert "not exhaustive" in run.out


def test_a_refuted_candidate_gets_its_refinement():
    [stock] = suggest("inventory", abstractions=["stock"]).candidates
    assert (stock.mend, stock.mend_is_fewest) == (("season",), True)
