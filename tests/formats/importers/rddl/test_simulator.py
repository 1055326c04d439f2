"""Imported models against pyRDDLGym's simulator, which shares only the grammar with them."""

import itertools
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from pyRDDLGym.core.debug.exception import RDDLInvalidActionError

from absel_verify import load
from absel_verify.formats.importers.rddl import repository_folders
from absel_verify.model.expressions.tree import ACTION, next_value
from absel_verify.model.factored_mdp import END, REWARD
from support.rddl_simulator import Pair

HERE = Path(__file__).parent
WORKSHOP = HERE / "workshop.rddl", HERE / "three-benches.rddl"
DOMAINS = [
    *(name for name in repository_folders() if name.endswith("_MDP_ippc2011")),
    *(
        f"{name}_MDP_ippc2014"
        for name in ("AcademicAdvising", "Tamarisk", "TriangleTireworld", "Wildfire")
    ),
]
POMDPS = [name for name in repository_folders() if "_POMDP_ippc201" in name]
OF_2018 = [
    "AcademicAdvising",
    "CooperativeRecon",
    "EarthObservation",
    "Manufacturer",
    "PushYourLuck",
]


def files(domain, number):
    folder = repository_folders()[domain]
    return folder / "domain.rddl", folder / f"instance{number}.rddl"


class Fixed:
    """Stands in for the generator: every Bernoulli(p) comes out true exactly if `level` <= p."""

    def __init__(self, level):
        self.level = level

    def uniform(self, size=None):
        return np.full(size or (), self.level)


def assert_same_chances(pair, steps):
    """Each fluent has to flip in the simulator within 1e-9 of the chance that the model gives.

    The chance of an observation is that given the state which the simulator entered.
    """
    simulator, model = pair.simulator, pair.model
    rules, reward = [part.next for part in model.components.values()], pair.distribution([REWARD])
    for state, action in pair.situations(steps):
        before, rng = dict(simulator.subs), simulator.rng
        known = dict(zip(model.state_vars, state, strict=True)) | {ACTION: action}
        pending, tried = {0.4567}, set()
        while pending:
            tried.add(level := pending.pop())
            simulator.rng = Fixed(level)
            entered, simulator.subs = pair.step(action)[0], dict(before)
            env = known | dict(zip(map(next_value, model.components), entered, strict=True))
            chances = [float(rule.distribution(env).get(1, 0)) for rule in rules]
            assert entered == tuple(int(level <= p) for p in chances), f"chances under {action}"
            pending |= {p + d for p in chances for d in (-1e-9, 1e-9) if 0 < p < 1} - tried
        simulator.rng = rng
        [(ours,)] = reward(*state, action)
        assert pair.step(action)[1] == pytest.approx(float(ours), abs=1e-9)


def assert_calibrated(pair, steps, groups):
    """What the simulator does has to be possible, and as frequent as the model says.

    For each outcome of each group of variables, count minus chance is a martingale. By Freedman's
    inequality it passes its limit by luck with a probability below 1e-7.
    """
    distributions = [pair.distribution(group) for group in groups]
    excess, variance = defaultdict(float), defaultdict(float)
    for state, action in pair.situations(steps):
        entered, reward, ended = pair.step(action)
        seen = dict(zip(map(next_value, pair.model.components), entered, strict=True))
        seen |= {REWARD: reward, END: int(ended)}
        for k, (group, distribution) in enumerate(zip(groups, distributions, strict=True)):
            happened, chances = tuple(seen[v] for v in group), distribution(*state, action)
            if REWARD in group:  # the simulator's is a float
                happened = pytest.approx(happened)
            assert any(row == happened for row in chances), (state, action, group)
            for row, chance in chances.items():
                excess[k, row] += (row == happened) - float(chance)
                variance[k, row] += float(chance * (1 - chance))
    for key, amount in excess.items():
        assert abs(amount) <= 12 + math.sqrt(34 * variance[key]), (groups[key[0]], key[1])


@pytest.mark.parametrize("number", [1, 2, 7])
@pytest.mark.parametrize("domain", DOMAINS)
def test_competition_domains_have_the_simulators_chances(domain, number):
    assert_same_chances(Pair(*files(domain, number)), steps=25 if number < 7 else 6)


@pytest.mark.parametrize("domain", POMDPS)
def test_partly_observed_domains_have_the_simulators_chances(domain):
    pair = Pair(*files(domain, 1))
    assert len(POMDPS) == 16
    seen = {name.partition("(")[0] for name in pair.model.abstractions["observed"].keep}
    assert seen == set(pair.simulator.rddl.observ_fluents)
    assert_same_chances(pair, steps=25)


@pytest.mark.parametrize("name", ["Sidewalk_rddlsim", "BinPacking_or"])
def test_domains_with_invariants_run_as_in_the_simulator(name):
    pair = Pair(*files(name, 0))
    assert_calibrated(pair, 100, [[END], *([next_value(name)] for name in pair.model.components)])


@pytest.mark.parametrize("domain", OF_2018)
def test_domains_of_2018_run_as_in_the_simulator(domain):
    pair = Pair(*files(f"{domain}_ippc2018", 1))
    assert_calibrated(
        pair, 100, [[REWARD], *([next_value(name)] for name in pair.model.components)]
    )


def workshop_groups(model):
    pairs = [("sharp(saw)", "sharp(drill)"), ("sharp(saw)", "finish(saw)"), ("stock", "closed")]
    singles = [[next_value(name)] for name in model.components]
    return [*singles, *(list(map(next_value, names)) for names in pairs), [END]]


def test_every_construct_runs_as_in_the_simulator():
    pair = Pair(*WORKSHOP)
    assert_calibrated(pair, 800, workshop_groups(pair.model))
    assert_calibrated(pair, 40, [[REWARD, next_value("stock")]])
    assert (pair.model.horizon, float(pair.model.discount)) == (12, 0.9)


def test_the_actions_on_offer_are_those_that_the_simulator_allows():
    pair = Pair(*WORKSHOP)
    simulator, sizes = pair.simulator, set()
    axes = [["", f"hone({bench})"] for bench in ("saw", "lathe", "drill")]
    axes += [["", "order=1", "order=2", "order=3"], ["", "aim=@poor", "aim=@good"]]
    every = ["+".join(filter(None, parts)) or "noop" for parts in itertools.product(*axes)]

    def is_allowed(name):
        try:
            simulator.check_default_action_count(pair.action(name))
        except RDDLInvalidActionError:
            return False
        return simulator.check_action_preconditions(pair.action(name), silent=True)

    for state, action in pair.situations(30):
        assert set(pair.offers(state)) == set(filter(is_allowed, every))
        sizes.add(len(pair.offers(state)))
        pair.step(action)
    assert len(sizes) > 2


def altered(tmp_path, domain, instance, old, new):
    text = domain.read_text(errors="replace")
    assert old in text
    (tmp_path / "altered.rddl").write_text(text.replace(old, new))
    return load(tmp_path / "altered.rddl", instance=instance)


def test_a_chance_that_is_off_by_a_millionth_is_noticed(tmp_path):
    problem = files("SysAdmin_MDP_ippc2011", 1)
    with pytest.raises(AssertionError, match="chances under"):
        assert_same_chances(Pair(*problem, altered(tmp_path, *problem, ".45", ".450001")), 5)


def test_a_wrong_frequency_is_noticed(tmp_path):
    model = altered(tmp_path, *WORKSHOP, "Binomial(2, 0.2 +", "Binomial(2, 0.4 +")
    with pytest.raises(AssertionError, match="stock"):
        assert_calibrated(Pair(*WORKSHOP, model), 800, [[next_value("stock")]])
