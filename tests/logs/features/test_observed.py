"""`prev` and frames on logs."""

import numpy as np
import pandas as pd
import pytest

from absel_verify import audit, build_model, simulate
from absel_verify.core.errors import Place
from absel_verify.logs.data.reading import read_log
from absel_verify.logs.features.expressions import log_scope
from absel_verify.logs.features.observed import Observer
from absel_verify.model.spec.candidates import candidates_in
from support.discrete_sources import COIN, holding
from support.real_logs import BY_NAME

# The second episode lacks its step 2.
LOG = pd.DataFrame(
    {
        "episode": [0, 0, 0, 1, 1, 1, 1],
        "step": [0, 1, 2, 0, 1, 3, 4],
        "x": [1.5, 2, 4, 10, 20, 40, 80],
        "action": list("lrlrrll"),
        "reward": range(7),
    }
)


def shown(keep, frame=LOG):
    log = read_log(frame)
    [feature] = Observer(log).features(*candidates_in(log_scope(log), Place(), [keep])).values()
    cells = zip(feature.values, feature.hidden, strict=True)
    return ["#" if hidden else None if pd.isna(value) else value for value, hidden in cells]


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("prev(x)", ["#", 1.5, 2, "#", 10, None, 40]),
        ("prev(x, 2)", ["#", "#", 1.5, "#", "#", None, None]),
        ("x - prev(x)", ["#", 0.5, 2, "#", 10, None, 40]),
        ("prev(x > 3)", ["#", 0, 0, "#", 1, None, 1]),
        ("prev(action)", ["#", "l", "r", "#", "r", None, "l"]),
        ("prev(action) == l", ["#", 1, 0, "#", 0, None, 1]),
        ("prev(reward) == 3", ["#", 0, 0, "#", 1, None, 0]),
    ],
)
def test_prev_respects_episodes_and_gaps(keep, expected):
    assert shown(keep) == expected


def test_a_feature_may_be_called_prev():
    assert shown("prev", LOG.rename(columns={"x": "prev"})) == LOG.x.tolist()


def test_the_fewest_frames_are_found():
    components = {"x": COIN, "one": holding("x"), "two": holding("one")}
    log = simulate(build_model(components=components, reward="two", horizon=20), 4000)
    found = [audit(log, "x", find_frames=True, depth=d).abstractions[0] for d in (2, 3)]
    assert [result.frames_needed for result in found] == [None, 3]
    verdicts = [audit(log, "x", frames=k).abstractions[0].markov for k in (2, 3)]
    assert verdicts == ["rejected", "not_rejected"]


def test_frames_hold_each_column_of_an_action():
    a = np.random.default_rng(0).integers(2, size=(2, 1000))
    log = pd.DataFrame({"x": 0, "a0": a[0], "a1": a[1], "reward": np.roll(a[0] ^ a[1], 1)})
    [result] = audit(log, columns={"action": "a0,a1"}, find_frames=True).abstractions
    assert (result.markov, result.frames_needed) == ("rejected", 2)


def test_a_difference_of_real_values_is_a_real_value():
    log = BY_NAME["CartPole, positions"].log(1000)
    [result] = audit(log, "x, x_0 - prev(x_0), x_1 - prev(x_1), prev(action)").abstractions
    assert (result.markov, result.test, result.coverage) == ("not_rejected", "regression", 1)
