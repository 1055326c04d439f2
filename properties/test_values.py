"""Values against plain dynamic programming on the brute-force listing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import build_model, check, evaluate
from absel_verify.strategies import abstractions, models, policies
from properties.oracle import Oracle


def value_of_table(table, start, discount, steps, policy=None):
    """`table[view][action]` is the law of (reward, next view or None)."""
    values = dict.fromkeys([*table, None], 0.0)
    rows = {
        view: {
            a: [(float(p), r, s) for (r, s), p in distribution.items()]
            for a, distribution in row.items()
        }
        for view, row in table.items()
    }
    for _ in range(steps):
        following = {None: 0.0}
        for view, row in rows.items():
            q = {a: sum(p * (r + discount * values[s]) for p, r, s in row[a]) for a in row}
            following[view] = policy(view, q) if policy else max(q.values())
        values = following
    return sum(float(chance) * values[view] for view, chance in start.items())


def induced(model, keep):
    """The table and start law of an abstraction that is Markov."""
    oracle, ground = Oracle(model, keep), Oracle(model, list(model.components))
    beliefs = oracle.first_beliefs()
    start = dict.fromkeys(beliefs, 0)
    for state, chance in Oracle(model, []).first_beliefs()[()].items():
        start[oracle.view(ground.view(state))] += chance
    views = list(beliefs)
    for view in views:
        for action in oracle.forecasts(beliefs[view]):
            for (_, seen), part in oracle.branches(beliefs[view], action).items():
                if seen is not None and seen not in beliefs:
                    beliefs[seen] = {state: p / sum(part.values()) for state, p in part.items()}
                    views.append(seen)
    return {view: oracle.forecasts(belief) for view, belief in beliefs.items()}, start


@settings(max_examples=120)
@given(st.data(), st.sampled_from([{"discount": "1/2"}, {"discount": 1, "horizon": 4}]))
def test_values_are_those_of_the_induced_mdp(data, criterion):
    model = build_model(**data.draw(models()).description | criterion)
    keep = data.draw(abstractions(model))
    result = check(model, keep)
    timing = float(model.discount), model.horizon or 45
    optimum = value_of_table(*induced(model, list(model.components)), *timing)
    assert result.optimal_value == pytest.approx(optimum, abs=1e-9)
    [one] = result.abstractions
    if one.markov == "proved":
        assert one.value == pytest.approx(value_of_table(*induced(model, keep), *timing), abs=1e-9)
    assert one.value <= optimum + 1e-9
    assert one.value_loss == pytest.approx(optimum - one.value, abs=1e-9)


@settings(max_examples=60)
@given(models(terminals=False))
def test_average_reward_is_the_limit_of_long_horizons(drawn):
    model = build_model(**drawn.description | {"discount": 1})
    listing = induced(model, list(model.components))
    # 60 further steps hold a whole number of any short period.
    growth = (value_of_table(*listing, 1, 180) - value_of_table(*listing, 1, 120)) / 60
    result = check(model, [])
    average = result.optimal_value if result.criterion == "average" else 0
    assert average == pytest.approx(growth, abs=2e-3)


@settings(max_examples=80)
@given(st.data())
def test_evaluate_gives_a_policys_true_value(data):
    model = build_model(**data.draw(models()).description | {"discount": "1/2"})
    keep = data.draw(abstractions(model, kinds=["subset"]))
    rows = data.draw(policies(model, keep))

    def play(state, q):
        seen = dict(zip(model.components, state, strict=True))
        actions = [row["action"] for row in rows if all(row[k] == seen[k] for k in keep)]
        return sum(q[action] for action in actions) / len(actions)

    expected = value_of_table(*induced(model, list(model.components)), 0.5, 45, play)
    assert evaluate(model, rows).value == pytest.approx(expected, abs=1e-9)
    best_found = check(model, keep).abstractions[0]
    if best_found.markov == "proved":
        assert expected <= best_found.value + 1e-9


@settings(max_examples=60)
@given(models(min_components=3))
def test_splitting_wide_rules_changes_no_value(model):
    expected = check(model, []).optimal_value
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("absel_verify.model.flat.batch_inference._MANY_INPUTS", 0)
        assert check(model, []).optimal_value == pytest.approx(expected)
