"""Both samplers against the exact distributions of the model's rules."""

import itertools
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from absel_verify import InputError, build_model, load
from absel_verify.model.expressions.tree import ACTION, next_value
from absel_verify.model.factored_mdp import END, REWARD
from absel_verify.simulation import tables
from absel_verify.simulation.compiled import CompiledSampler
from absel_verify.simulation.sampler import Sampler
from support.distributions import AWKWARD, exact_distribution

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.yaml"))
BIT = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}
DRAWS = 20_000
TABLES = {
    "as usual": {},
    "hashed": {"_ROWS_FILLED_AT_ONCE": 0},
    "split": {"_HASHED_ROWS_BEFORE_SPLITTING": 1},
    "split and hashed": {"_ROWS_FILLED_AT_ONCE": 1, "_HASHED_ROWS_BEFORE_SPLITTING": 1},
}


def fits(seen, exact):
    """Nothing impossible was drawn, and no count lies in a binomial tail of 1e-8."""
    counts, chances = np.array([seen[key] for key in exact]), np.minimum(1, list(exact.values()))
    total = seen.total()
    tails = np.minimum(binom.cdf(counts, total, chances), binom.sf(counts - 1, total, chances))
    return seen.keys() <= exact.keys() and tails.min() > 1e-8


def decoded(model, codes):
    parts = model.components.values()
    return tuple(part.values[code] for part, code in zip(parts, codes, strict=True))


def outcomes(model, *columns):
    rows, counts = np.unique(np.column_stack(columns).round(9), axis=0, return_counts=True)
    size = len(model.components)
    keys = [(*decoded(model, row[:size].astype(int)), *row[size:]) for row in rows]
    return Counter(dict(zip(keys, counts.tolist(), strict=True)))


def exact_step(model, state, action):
    given = dict(zip(model.state_vars, state, strict=True)) | {ACTION: action}
    wanted, exact = [*map(next_value, model.components), REWARD, END], defaultdict(float)
    for (*reached, reward, end), p in exact_distribution(model.step_network, wanted, given).items():
        exact[*reached, round(float(reward), 9), end] += p
    return exact


@pytest.mark.parametrize("layout", TABLES)
@pytest.mark.parametrize("source", [*CASES, AWKWARD], ids=lambda s: getattr(s, "stem", "awkward"))
def test_the_compiled_sampler_has_the_exact_distributions(source, layout, monkeypatch):
    for name, limit in TABLES[layout].items():
        monkeypatch.setattr(tables, name, limit)
    model, rng = load(source), np.random.default_rng(0)
    sampler = CompiledSampler(model)
    states = sampler.start(DRAWS // 5, rng)
    assert fits(
        outcomes(model, states), exact_distribution(model.start_network, model.state_vars, {})
    )
    for _ in range(3):
        state, [mask] = decoded(model, states[0]), sampler.available(states[:1])
        assert tuple(itertools.compress(model.actions, mask)) == Sampler(model).available_actions(
            state
        )
        action = rng.choice(np.flatnonzero(mask))
        step = sampler.step(states[np.zeros(len(states), int)], np.full(len(states), action), rng)
        assert fits(outcomes(model, *step), exact_step(model, state, model.actions[action]))
        states = states if step.ended[0] else step.states


def test_a_slightly_wrong_distribution_does_not_fit():
    model = build_model(components={"x": BIT | {"start": "bernoulli(0.53)"}})
    seen = outcomes(model, CompiledSampler(model).start(DRAWS, np.random.default_rng(0)))
    assert fits(seen, {(0,): 0.47, (1,): 0.53})
    assert not fits(seen, {(0,): 0.5, (1,): 0.5})


def test_the_python_sampler_has_the_exact_distribution():
    model, rng = load(AWKWARD), random.Random(0)
    steps = (Sampler(model).step,) * 5000
    drawn = (step((2, 0), "go", rng.random) for step in steps)
    seen = Counter((*state, round(float(reward), 9), ended) for state, reward, ended in drawn)
    assert fits(seen, exact_step(model, (2, 0), "go"))


@pytest.mark.parametrize("room", [2**27, 2_000], ids=["kept", "forgotten"])
def test_a_wide_sum_has_its_binomial_distribution(room, monkeypatch):
    monkeypatch.setattr(tables, "_BYTES_OF_HASHED_ROWS", room)
    model = build_model(components={"x": BIT | {"count": 90}}, reward="max(sum(x), 0)")
    sampler, rng = CompiledSampler(model), np.random.default_rng(0)
    states = sampler.start(DRAWS if room > 2_000 else 100, rng)
    rewards = sampler.step(states, np.zeros(len(states), int), rng).rewards
    assert rewards.tolist() == states.sum(1).tolist()
    assert fits(Counter(rewards.tolist()), {k: binom.pmf(k, 90, 0.5) for k in range(91)})


def test_equal_numbers_give_paired_steps():
    coin = BIT | {"next": "bernoulli(0.4 + 0.1 * action)"}
    sampler = CompiledSampler(build_model(actions=[0, 1], components={"x": coin, "y": BIT}))
    uniforms, states = np.random.default_rng(0).random((2000, sampler.step_draws)), [[0, 0]] * 2000
    low, high = (sampler.step(states, [action] * 2000, uniforms).states for action in (0, 1))
    assert (low[:, 1] == high[:, 1]).all()
    assert (low[:, 0] <= high[:, 0]).all()
    assert binomtest(int((low != high).sum()), 2000, 0.1).pvalue > 1e-4


TIMED = {
    "actions": ["stay", "go"],
    "components": {"x": BIT | {"next": "bernoulli(0.9 if action == go else 0.2)"}},
    "reward": "x",
    "horizon": 3,
}


def test_both_samplers_start_again_at_the_horizon():
    model = load(TIMED)
    up = {0: 0.5, 1: 0.55, 2: 0.55}
    keys = itertools.product(up, (0, 1), model.actions)
    exact = {(time, x, a): (up[time] if x else 1 - up[time]) / 6 for time, x, a in keys}
    run = CompiledSampler(model).run(3 * DRAWS, np.random.default_rng(0))
    actions = np.array(run.action.values)[run.action.codes].tolist()
    assert fits(
        Counter(zip(run.step.tolist(), run.state["x"].codes.tolist(), actions, strict=True)), exact
    )
    sampler, rng = Sampler(model), random.Random(0)
    episodes = (
        enumerate(sampler.episode(lambda _: rng.choice(model.actions), rng.random))
        for _ in range(3000)
    )
    steps = itertools.chain.from_iterable(episodes)
    assert fits(Counter((time, *step.state, step.action) for time, step in steps), exact)


def test_an_episode_stops_at_its_end_and_plays_what_is_available():
    model = load(TIMED | {"horizon": 50, "terminal": "x == 1", "available": "action == go or x"})
    sampler, rng = Sampler(model), random.Random(0)
    for policy in (
        lambda state: rng.choice(sampler.available_actions(state)),
        lambda state: "go",
    ) * 20:
        *earlier, last = sampler.episode(policy, rng.random)
        assert last.outcome.ended
        assert not any(step.outcome.ended for step in earlier)
        assert all(step.action == "go" or step.state == (1,) for step in (*earlier, last))


def test_a_chooser_steers_every_draw():
    sampler = Sampler(load(TIMED))
    assert sampler.state_of(sampler.draw_start(lambda var, values, _: max(values))) == (1,)
    drawn = sampler.draw_step((1,), "go", lambda var, values, _: min(values))
    assert (sampler.next_state_of(drawn), drawn[REWARD]) == ((0,), 1)


def test_a_view_is_the_abstraction():
    model = build_model(
        components={"x": BIT | {"count": 40}}, abstractions={"a": ["sum(x)", "x_3"]}
    )
    sampler, [abstraction] = CompiledSampler(model), model.abstractions.values()
    states = sampler.start(200, np.random.default_rng(0))
    shown = [
        np.array(values)[codes] for codes, values in sampler.view(abstraction, states).values()
    ]
    exact = [
        abstraction.view(dict(zip(model.state_vars, row, strict=True))) for row in states.tolist()
    ]
    assert list(zip(*shown, strict=True)) == exact


def test_a_fault_is_raised_only_where_it_is_met():
    sampler = CompiledSampler(
        build_model(components={"x": BIT | {"count": 60}}, reward="1 / (sum(x) - 30)")
    )
    rng = np.random.default_rng(0)
    assert sampler.step([[1] * 60], [0], rng).rewards == pytest.approx([1 / 30])
    with pytest.raises(InputError, match="division by zero"):
        sampler.step([[0, 1] * 30], [0], rng)


@pytest.mark.parametrize(
    ("states", "actions", "uniforms"),
    [([[2]], [0], [[0.5]]), ([[0]], [-1], [[0.5]]), ([[0]], [0], [[1.0]]), ([[0]], [0], [[0, 0]])],
)
def test_bad_codes_and_numbers_never_reach_compiled_code(states, actions, uniforms):
    with pytest.raises(ValueError, match=r"codes|uniform"):
        CompiledSampler(load(TIMED)).step(states, actions, uniforms)
