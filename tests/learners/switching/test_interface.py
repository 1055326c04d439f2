import pickle

import numpy as np
import pytest

from absel_verify import InputError, load
from absel_verify.formats.sources import bundled_models
from absel_verify.learners.switching import Scheme, SwitchingLearner, learner
from absel_verify.model.spec.selection import selection_of

ROVER = load("mars-rover", constants={"size": 4, "ditches": 3})
BANDIT = load("two-arm-bandit")


def rover_learner(seed=0):
    scheme = Scheme("q-learning", warm_up=20)
    return SwitchingLearner(ROVER, scheme, selection_of(ROVER, "with-ditch"), seed)


def test_it_finds_the_ditch_that_matters():
    trained = rover_learner()
    returns = trained.train(1000, window=100).returns
    values = trained.switch_values({"row": 0, "col": 0} | {f"ditch_{k}": 0 for k in range(3)})
    assert max(values, key=values.get) == "with-ditch_0"
    assert returns[0] < -12 and returns[-1] > -9


@pytest.mark.parametrize("name", bundled_models())
def test_it_runs_on_every_bundled_model(name):
    training = SwitchingLearner(load(name), Scheme("n-step")).train(3, max_steps=20)
    assert training.compiled and 3 <= training.steps <= 60
    assert np.isfinite(training.returns).all()


def test_a_run_depends_on_the_seed_and_not_on_how_it_is_divided(monkeypatch):
    whole = rover_learner().train(60).returns
    assert not np.array_equal(whole, rover_learner(seed=1).train(60).returns)
    monkeypatch.setattr(learner, "_NODES_A_CALL", 100)
    divided = rover_learner()
    first = divided.train(25).returns
    restored = pickle.loads(pickle.dumps(divided))
    assert np.array_equal(whole, [*first, *restored.train(35).returns])


def test_windows_are_means_and_the_last_may_be_short():
    each, windows = rover_learner().train(25).returns, rover_learner().train(25, window=10).returns
    assert windows == pytest.approx([each[:10].mean(), each[10:20].mean(), each[20:].mean()])


def test_episodes_are_cut_at_the_horizon():
    spec = {"components": {"x": {"values": [0], "start": 0}}, "abstractions": {"blind": []}}
    model = load(spec | {"reward": 1, "horizon": 7})
    training = SwitchingLearner(model, Scheme("monte-carlo")).train(3)
    assert (training.returns.tolist(), training.steps, training.cut) == ([7, 7, 7], 21, 3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"update": "qlearning"}, "Did you mean 'q-learning'"),
        ({"off_policy": "paper"}, "off_policy cannot be"),
        ({"epsilon": 10}, "from 0 to 1"),
        ({"decay": float("nan")}, "from 0 to 1"),
        ({"decay": None}, "from 0 to 1"),
        ({"warm_up": 0.5}, "whole number"),
    ],
)
def test_a_bad_scheme_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Scheme(**({"update": "bandit"} | given))


def test_a_scheme_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="episodes of one step"):
        SwitchingLearner(ROVER, Scheme("bandit"))
    with pytest.raises(InputError, match="Use n-step"):
        SwitchingLearner(ROVER, Scheme("monte-carlo"), selection_of(ROVER, always=True))
    with pytest.raises(InputError, match="another model"):
        SwitchingLearner(BANDIT, Scheme("bandit"), selection_of(ROVER))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda one: one.act(3), "is not a state"),
        (lambda one: one.act((0,)), "is not a state"),
        (lambda one: one.act({"x1": 0}), "lacks 'x2'"),
        (lambda one: one.act((0, 7)), "x2 cannot be 7"),
        (lambda one: one.observe((0, 0), "a1", 0, None), "once after each act"),
        (lambda one: one.observe((0, 0), one.act((0, 0)) + "?", 0, None), "once after each act"),
        (lambda one: one.observe((0, 0), one.act((0, 0)), np.nan, None), "finite"),
        (lambda one: one.action_values("frist", (0, 0)), "Did you mean 'first'"),
        (lambda one: one.train(0), "episodes cannot be 0"),
        (lambda one: one.train(10**12), "larger window"),
    ],
)
def test_misuse_names_its_cause(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse(SwitchingLearner(BANDIT, Scheme("bandit")))
