"""What `audit` finds, on logs whose truth `check` knows."""

import itertools

import numpy as np
import pandas as pd
import pytest

from absel_verify import audit, build_model, simulate
from absel_verify.logs.data.reading import read_log
from absel_verify.logs.features.discretization import Discretizer
from absel_verify.logs.features.observed import Observer
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence.by_strata import StrataTest
from absel_verify.logs.independence.count_tables import pearson_moments
from absel_verify.logs.independence.e_values import holm
from absel_verify.logs.independence.findings import AuditSettings
from absel_verify.model.factored_mdp import keeping
from support.audit_logs import POLICIES, Logger
from support.discrete_sources import (
    COIN,
    VIOLATIONS,
    chi_square_p_value,
    die,
    drifting,
    markov_families,
    sequence,
)

LEAKY = build_model(
    actions=[0, 1],
    components={"x": COIN, "memory": COIN | {"next": "x"}, "idle": COIN},
    reward="bernoulli(0.4 + 0.2 * memory)",
)


@pytest.fixture(scope="module")
def leaky():
    return simulate(LEAKY, 30_000, seed=1)


def only(*arguments, **options):
    [result] = audit(*arguments, **options).abstractions
    return result


def false_alarms(name, logs, alpha):
    """Of the strata test alone, which sparse logs would otherwise not get."""
    model, keep = markov_families()[name]
    logger, found = Logger(model, keep), 0
    for seed in range(logs):
        log = read_log(logger.log(2500, POLICIES[seed % 4], seed))
        features = Observer(log).features(keeping(keep))
        test = StrataTest(Discretizer(log, None), features, AuditSettings(alpha=alpha))
        found += test.evidence().p_value <= alpha
    return found


@pytest.mark.parametrize("name", list(markov_families()))
def test_markov_abstractions_are_seldom_rejected(name):
    """At most α: more than 5 of 20 would come by chance once in a hundred."""
    assert false_alarms(name, 20, alpha=0.1) <= 5


def test_bets_that_pay_nothing_for_their_variance_raise_false_alarms(monkeypatch):
    sound = kernels.log_e_value
    monkeypatch.setattr(kernels, "log_e_value", lambda won, variance: sound(won, 0.1 * variance))
    assert false_alarms("one long episode", 20, alpha=0.1) > 5


@pytest.mark.parametrize("family", VIOLATIONS, ids=lambda family: family.name)
def test_a_gap_of_a_tenth_shows_in_50_000_rows(family):
    keys = {"components": family.components, "reward": family.reward, "reward_noise": family.noise}
    log = Logger(build_model(actions=[0, 1], **keys), ["x"]).log(50_000, family.policy, 0)
    result = only(log, ["x"])
    assert result.markov == "rejected"
    assert (
        family.effect is None
        or result.effect_interval[0] <= family.effect <= result.effect_interval[1]
    )


def test_a_rejection_says_where_and_what_to_add_back(leaky):
    result = only(leaky, ["x"])
    assert result.effect == pytest.approx(0.1, abs=0.02)
    assert [hint.feature for hint in result.worth_adding] == ["memory"]
    context = result.contexts[0]
    assert ("x", 1) in [(fact.name, fact.steps_ago) for fact in context.history]
    assert abs(context.after_history.frequency - context.otherwise.frequency) > 0.1
    assert not result.confounded


def test_fresh_noise_is_worth_adding_and_no_violation(leaky):
    model = build_model(components={"x": COIN, "gust": COIN}, reward="x + gust")
    result = only(model, ["x"], steps=20_000)
    assert (result.markov, result.worth_adding[0].feature) == ("not_rejected", "gust")


def test_the_depth_sets_how_many_steps_are_tried_together():
    x = np.random.default_rng(0).integers(2, size=3000)
    log = pd.DataFrame({"x": x, "action": 0, "reward": np.roll(x, 1) ^ np.roll(x, 3)})
    assert [only(log, depth=d).effect > 0.4 for d in (2, 3)] == [False, True]


def test_a_policy_that_used_a_dropped_feature_is_flagged(leaky):
    result = only(leaky.assign(action=leaky.idle), ["x", "memory"])
    assert (result.confounded, result.confounders) == (True, ("idle",))


def test_the_verdict_corrects_for_the_number_of_abstractions(leaky):
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    first, second = audit(leaky[:1500], abstractions=["x", "x,memory"]).abstractions
    assert first.adjusted_p_value == pytest.approx(2 * first.p_value)
    assert second.markov == "not_rejected"


@pytest.mark.parametrize(("tolerance", "status"), [(0.2, 0), (0.1, 3), (0.02, 1)])
def test_the_tolerance_gates_on_the_effects_interval(cli, leaky, tmp_path, tolerance, status):
    leaky.to_parquet(tmp_path / "log.parquet")
    assert (
        cli("audit", tmp_path / "log.parquet", "--keep", "x", "--tolerance", tolerance).status
        == status
    )


def test_not_rejected_is_never_worded_as_proof(cli):
    run = cli("audit", "inventory", "--drop", "weekday", "--steps", 5000)
    assert (run.status, "not rejected" in run.out, "prove" in run.out) == (0, True, False)
    with pytest.raises(TypeError):
        bool(only("inventory", drop="weekday", steps=100))


def test_a_log_with_nothing_to_test_is_undecided(cli, leaky, tmp_path):
    leaky.assign(x=[f"id{k}" for k in range(len(leaky))]).to_csv(tmp_path / "log.csv")
    run = cli("audit", tmp_path / "log.csv", "--keep", "x", "--json")
    [result] = run.json["abstractions"]
    assert (run.status, result["conclusive"], result["rows_tested"]) == (3, False, 0)


def test_a_green_tick_needs_most_rows_tested(cli, leaky, tmp_path):
    leaky.assign(x=leaky.x.where(leaky.index < 9000)).to_parquet(log := tmp_path / "log.parquet")
    for gate in ((), ("--tolerance", 0.5)):
        run = cli("audit", log, "--keep", "x,memory", *gate)
        assert (run.status, "most rows have missing cells" in run.out) == (3, True)


def test_no_pair_of_rows_spans_two_episodes():
    """Each episode is one step, and its reward is the state of the episode before."""
    x = np.random.default_rng(0).integers(2, size=4000)
    log = pd.DataFrame({"x": x, "action": 0, "reward": np.roll(x, 1)})
    assert only(log, "x").markov == "rejected"
    for marks in ({"episode": range(4000)}, {"terminated": True}, {"truncated": 1}, {"step": 0}):
        assert only(log.assign(**marks), "x").markov == "not_rejected", marks


def test_real_features_go_through_expressions(leaky):
    blurred = leaky.assign(x=leaky.x + np.random.default_rng(0).uniform(-0.4, 0.4, len(leaky)))
    assert only(blurred, "x > 0.5").p_value == only(leaky, "x").p_value


def test_taxi_in_full_passes():
    assert only("gym:Taxi-v4", steps=50_000).outcome == "passed"


def test_a_simulation_follows_its_seed_and_the_offers():
    log = simulate("inventory", 2400, seed=3)
    assert log.equals(simulate("inventory", 2400, seed=3))
    assert not log.equals(simulate("inventory", 2400, seed=4))
    assert (log.stock + log.action).max() == 4
    assert (log.episode.nunique(), log.truncated.sum()) == (200, 200)


def test_an_abstraction_gets_the_same_result_beside_others(leaky):
    keeps = ["x", "memory", "x,idle"]
    together = audit(leaky, abstractions=keeps).abstractions
    assert [(r.p_value, r.effect, r.worth_adding) for r in together] == [
        (r.p_value, r.effect, r.worth_adding) for r in (only(leaky, keep) for keep in keeps)
    ]


def test_a_selection_task_is_a_simulator_too():
    assert only("select:two-arm-bandit", steps=3000).markov == "not_rejected"


def test_a_chance_that_changes_halfway_is_rejected():
    result = only(drifting(10_000, 0.9, 0.5, seed=0))
    assert (result.markov, result.predictor) == ("rejected", "the place in the log")
    steady = [only(drifting(3000, 0.7, 0.7, seed)).markov for seed in range(20)]
    assert steady.count("rejected") <= 3


def test_short_sequences_get_most_of_the_power_of_chi_square():
    logs = [sequence(100, 3, 0.3, seed) for seed in range(40)]
    ours = sum(only(log).markov == "rejected" for log in logs)
    assert ours >= 0.8 * sum(chi_square_p_value(log.x) <= 0.05 for log in logs) > 15
    assert sum(only(sequence(100, 3, 0, seed)).markov == "rejected" for seed in range(40)) <= 5


def test_pearsons_moments_are_those_of_all_arrangements():
    contexts, outcomes = [0, 0, 0, 1, 1, 2, 2], (0, 0, 0, 0, 1, 1, 2)
    found = []
    for arranged in set(itertools.permutations(outcomes)):
        table = np.zeros((3, 3))
        np.add.at(table, (contexts, arranged), 1)
        found.append(pearson_moments(table))
    statistics = [statistic for statistic, _, _ in found]
    assert found[0][1:] == pytest.approx((np.mean(statistics), np.var(statistics)))


def test_the_worst_context_is_given_beside_a_small_mean():
    model = build_model(
        actions=[0, 1],
        components={"x": die(40), "memory": COIN | {"next": "action"}},
        reward="bernoulli(0.98 - 0.27 * memory * (x == 0))",
    )
    result = only(model, "x", steps=40_000)
    assert result.effect < 0.01
    assert result.worst_effect == pytest.approx(0.27, abs=0.07)


def test_a_policy_with_a_memory_of_its_own_is_not_confounded():
    model, keep = markov_families()["inventory without its weekday"]
    logger = Logger(model, keep)
    assert not any(only(logger.log(5000, "win-stay", seed), keep).confounded for seed in range(4))


def test_a_policy_that_reads_a_lasting_feature_is_confounded():
    def by_season(seen, rng):
        return min(2 * seen["season"] if rng.random() < 0.5 else rng.integers(3), 4 - seen["stock"])

    result = only("inventory", "stock", steps=5000, policy=by_season)
    assert result.confounders == ("season",)


def test_processes_give_the_same_result_as_threads(leaky):
    options = {"abstractions": ["x", "x, prev(x)"], "find_frames": True}
    assert audit(leaky[:3000], workers=2, **options) == audit(leaky[:3000], **options)
