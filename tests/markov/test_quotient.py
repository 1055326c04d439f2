"""The coarsest bisimulation as a labels file, and the clusters of flat models."""

import numpy as np
import pytest

from absel_verify import build_model, check, load
from absel_verify.core.budget import Budget
from absel_verify.formats.importers.tabular import from_arrays
from absel_verify.markov.procedure import Decider
from absel_verify.markov.quotient.coarsest import quotient_of
from absel_verify.markov.refinement import by_components
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.model.transition_kernel import TransitionKernel

BIT = {"values": [0, 1], "start": "bernoulli(1/2)"}
COUNTER = {"values": "range(300)", "start": 0, "next": "(t + 1) % 300"}
FLIPPING = BIT | {"count": 5, "next": "up[i] ^ bernoulli(1/10)"}


def model_of(reward, **components):
    return build_model(components=components, reward=reward, discount=0.9)


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (model_of("sum(up)", up=FLIPPING), 6),
        (model_of("t % 100 == 0", t=COUNTER), 100),
        (model_of(1, x=BIT), 1),
        (model_of("bernoulli(1/2 + x / 10**30)", x=BIT), 2),
        (model_of("uniform([0, 2]) if x else 1", x=BIT), 2),
        (model_of(["10**17 * x", "1/10", "-(10**17) * x"], x=BIT), 1),
        (load("inventory"), 10),
    ],
    ids=[
        "a count",
        "a long cycle",
        "nothing",
        "1e-30 apart",
        "equal means",
        "cancelling",
        "a shop",
    ],
)
def test_its_labels_file_is_proved_a_bisimulation(model, size, tmp_path):
    quotient = quotient_of(Decider(model), Budget(), path := tmp_path / "labels.csv")
    [result] = check(model, path, verdict_only=True).abstractions
    assert (quotient.size, result.markov, result.bisimulation) == (size, "proved", True)


def doubled(states, **keys):
    """Dense random floats, in which state s + `states` is a copy of s."""
    rng = np.random.default_rng(0)
    transitions = np.tile(rng.dirichlet(np.ones(states), (states, 3)) / 2, (2, 1, 2))
    return from_arrays(transitions, np.tile(rng.random((states, 3)), (2, 1)), discount=0.9, **keys)


@pytest.mark.parametrize("clusters", [40, 80], ids=["lumpable", "every state"])
def test_a_flat_model_is_lumped_without_making_a_row_exact(monkeypatch, clusters):
    model = doubled(40)
    decider, labels = Decider(model), abstraction_of(model, np.arange(80) % clusters)
    monkeypatch.delattr(TransitionKernel, "row")
    [decision] = decider.decide([labels], Budget())
    assert decision.verdict == "proved" and decider.bisimulation(decision, Budget())


def test_a_flat_model_is_refined_by_its_features_before_its_state():
    state = np.arange(12)
    model = doubled(6, features={"copy": state // 6, "low": state % 2, "high": state % 6 // 2})
    refinement = by_components(Decider(model), abstraction_of(model, "low"), Budget())
    assert refinement == (("high",), True)
