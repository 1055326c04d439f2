"""Both directions, held against pgmpy's own inference."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, reject, settings
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork

from absel_verify import InputError, build_model, check, from_pgmpy, load, to_pgmpy
from absel_verify.strategies import models
from properties.oracle import Oracle
from support.imported import behaviour_of, start_of, step_of

STATES = {"sky": ["dry", "wet"], "road": ["clear", "muddy", "shut"], "A": ["walk", "drive"]}
STATES["R"] = ["-1", "2.5"]


def cpd(node, values, *parents):
    names = {item: STATES[item[0]] for item in (node, *parents)}
    sizes = [len(names[parent]) for parent in parents]
    return TabularCPD(node, len(values), values, list(parents), sizes, state_names=names)


def commute(reward_slice=1):
    """The sky's same-step arc to the road is in both slices, as pgmpy has it."""
    road = [[0.7, 0.4, 0.1, 0], [0.2, 0.5, 0.6, 0.3], [0.1, 0.1, 0.3, 0.7]]
    reward = [[0.1, 0.5, 0.6, 0.3, 1, 0.9], [0.9, 0.5, 0.4, 0.7, 0, 0.1]]
    cpds = [
        cpd(("sky", 0), [[2 / 3], [1 / 3]]),
        cpd(("A", 0), [[0.5], [0.5]]),
        cpd(("road", 0), [[1, 0.5], [0, 0.5], [0, 0]], ("sky", 0)),
        cpd(("sky", 1), [[0.8, 0.3], [0.2, 0.7]], ("sky", 0)),
        cpd(("road", 1), road, ("sky", 1), ("A", 0)),
        cpd(("R", reward_slice), reward, ("road", 0), ("A", 0)),
    ]
    network = DynamicBayesianNetwork()
    network.add_edges_from((parent, one.variable) for one in cpds for parent in one.variables[1:])
    network.add_cpds(*cpds)
    return network


def pgmpy_distribution(network, wanted, evidence):
    """The network's two slices as a plain one, since pgmpy's unrolling fails on words."""

    def flat(node):
        return f"{node[0]}@{node[1]}"

    plain = DiscreteBayesianNetwork()
    for one in network.cpds:
        own, *parents = map(flat, one.variables)
        names = {flat(variable): one.state_names[variable] for variable in one.variables}
        plain.add_node(own)
        plain.add_edges_from((parent, own) for parent in parents)
        sizes = one.cardinality
        plain.add_cpds(TabularCPD(own, sizes[0], one.get_values(), parents, sizes[1:], names))
    given = {flat(node): value for node, value in evidence.items()}
    factor = VariableElimination(plain).query(list(map(flat, wanted)), given, show_progress=False)
    return lambda *values: factor.get_value(**dict(zip(map(flat, wanted), values, strict=True)))


def joint(oracle, state, action):
    distribution = defaultdict(int)
    for reward, entered, chance in oracle.outcomes(state, action):
        distribution[reward, entered] += chance
    return distribution


@pytest.mark.parametrize("reward_slice", [0, 1])
def test_a_network_read_in_has_pgmpys_distributions(reward_slice):
    network = commute(reward_slice)
    model = from_pgmpy(network, action="A", reward="R", discount=0.9)
    assert list(model.components) == ["sky", "road"] and model.actions == ("walk", "drive")
    oracle, start = Oracle(model, []), pgmpy_distribution(network, [("sky", 0), ("road", 0)], {})
    for state, chance in oracle.first_beliefs()[()].items():
        assert start(*state) == pytest.approx(float(chance))
        for action in model.actions:
            evidence = {("sky", 0): state[0], ("road", 0): state[1], ("A", 0): action}
            theirs = pgmpy_distribution(
                network, [("R", reward_slice), ("sky", 1), ("road", 1)], evidence
            )
            for (reward, entered), p in joint(oracle, state, action).items():
                assert theirs(f"{float(reward):g}", *entered) == pytest.approx(float(p))
    assert check(model, ["road"]).abstractions[0].mend == ("sky",)


def test_a_model_written_out_has_the_same_distributions_with_its_locals_summed_out():
    model = load("inventory")
    network = to_pgmpy(model)
    assert network.check_model()
    evidence = {("stock", 0): 0, ("season", 0): 1, ("weekday", 0): 0, ("action", 0): 2}
    theirs = pgmpy_distribution(
        network, [("reward", 1), *((name, 1) for name in model.components)], evidence
    )
    for (reward, entered), chance in joint(Oracle(model, []), (0, 1, 0), 2).items():
        assert theirs(reward, *entered) == pytest.approx(float(chance))
    assert check(network, ["stock", "season"]).optimal_value == check(model).optimal_value


@settings(max_examples=60)
@given(models())
def test_there_and_back_changes_no_distribution(model):
    try:
        network = to_pgmpy(model)
    except InputError:
        reject()
    assert network.check_model()
    back = from_pgmpy(
        network.copy(), **{key: network.graph[key] for key in ("discount", "horizon")}
    )
    assert set(back.components) == set(model.components)
    assert len(behaviour_of(back)[2]) == len(behaviour_of(model)[2])
    back = load(network)
    assert list(back.components) == list(model.components) and back.discount == model.discount
    ours, theirs = Oracle(model, []), Oracle(back, [])
    assert ours.first_beliefs() == theirs.first_beliefs()
    for state in ours.reachable():
        assert ours.offers(state) == theirs.offers(state)
        for action in ours.offers(state):
            assert joint(ours, state, action) == joint(theirs, state, action)


def test_faults_name_the_node():
    with pytest.raises(InputError, match="no node is called reward"):
        load(commute())
    with pytest.raises(InputError, match="Did you mean 'A'"):
        from_pgmpy(commute(), action="a", reward="R")
    broken = commute()
    broken.cpds[3] = cpd(("sky", 1), [[0.8, 0.3], [0.1, 0.7]], ("sky", 0))
    with pytest.raises(InputError, match=r"node \('sky', 1\): .*a column sum to 0.9"):
        from_pgmpy(broken, action="A", reward="R")


def test_a_table_that_is_too_large_is_refused():
    with pytest.raises(InputError, match="limit"):
        to_pgmpy(load("ring", constants={"n": 40}))


def random_network(seed):
    """x and y move, and z reads both in its own slice. Arcs and parents come in any order."""
    rng = np.random.default_rng(seed)
    sizes = {"x": 2, "y": int(rng.integers(2, 4)), "z": 2, "action": 2, "reward": 2}
    parents = {
        ("x", 0): [],
        ("y", 0): [],
        ("action", 0): [],
        ("z", 0): [("x", 0), ("y", 0)],
        ("x", 1): [("x", 0), ("action", 0)],
        ("y", 1): [("y", 0), ("z", 0), ("action", 0)],
        ("reward", 0): [("z", 0), ("action", 0)],
    }
    tables, cpds = {}, []
    for node, read in parents.items():
        read = [read[k] for k in rng.permutation(len(read))]
        shape, size = [sizes[name] for name, _ in read], sizes[node[0]]
        cells = rng.multinomial(10, [1 / size] * size, shape or None) / 10
        tables[node] = read, cells
        names = {item: list(range(sizes[item[0]])) for item in (node, *read)}
        cpds.append(TabularCPD(node, size, cells.reshape(-1, size).T, read, shape, names))
    arcs = [(parent, node) for node, read in parents.items() for parent in read]
    network = DynamicBayesianNetwork([arcs[k] for k in rng.permutation(len(arcs))])
    network.add_cpds(*cpds)

    def chance(node, values, shift=0):
        read, cells = tables[node]
        return cells[tuple(values[name, t + shift] for name, t in (*read, node))]

    return network, chance


@pytest.mark.parametrize("seed", range(12))
def test_pgmpys_copies_into_the_other_slice_scramble_nothing(seed):
    network, chance = random_network(seed)
    network.initialize_initial_state()
    model = from_pgmpy(network, reward=("reward", 0))
    step, names = step_of(model), list(model.components)
    for (state, first), action in itertools.product(start_of(model).items(), range(2)):
        now = {(name, 0): v for name, v in zip(names, state, strict=True)} | {("action", 0): action}
        assert float(first) == pytest.approx(np.prod([chance((name, 0), now) for name in names]))
        for (entered, reward, _), ours in step(state, action).items():
            values = now | {(name, 1): v for name, v in zip(names, entered, strict=True)}
            values["reward", 0] = reward
            theirs = [chance(node, values) for node in (("x", 1), ("y", 1), ("reward", 0))]
            assert float(ours) == pytest.approx(np.prod(theirs) * chance(("z", 0), values, 1))


def test_cpds_that_contradict_each_other_or_themselves_are_refused():
    twice = commute()
    twice.add_cpds(cpd(("sky", 0), [[0.5], [0.5]]))
    with pytest.raises(InputError, match=r"node \('sky', 0\): it has two CPDs"):
        from_pgmpy(twice, action="A", reward="R")
    swapped = commute()
    swapped.cpds[5].cardinality = np.array([2, 2, 3])
    with pytest.raises(InputError, match="2 states of road, and names 3"):
        from_pgmpy(swapped, action="A", reward="R")


def test_a_parent_without_state_names_is_read_by_position():
    network = commute()
    del network.cpds[4].state_names["sky", 1]
    models = (from_pgmpy(one, action="A", reward="R") for one in (network, commute()))
    assert behaviour_of(next(models)) == behaviour_of(next(models))


def test_pgmpy_can_copy_and_simulate_what_is_written_out():
    model = build_model(
        actions=[0, 1],
        components={
            "noise": {"values": [0, 1], "start": 0, "next": "bernoulli(0.75)"},
            "unread": {"values": [0, 1], "start": 0, "next": "1 - unread"},
        },
        reward="2.5 * noise",
        terminal="0 == 1",
    )
    copy = to_pgmpy(model).copy()
    runs = copy.simulate(400, n_time_slices=3, seed=0, show_progress=False).astype(float)
    assert runs["noise", 2].mean() == pytest.approx(0.75, abs=0.1)
    assert (2.5 * runs["noise", 1] == runs["reward", 2]).all()
    assert [set(runs["unread", t]) for t in range(3)] == [{0}, {1}, {0}]
    assert check(from_pgmpy(copy, horizon=4), ["noise"]).optimal_value == pytest.approx(5.625)
    for name in ("inventory", "two-arm-bandit", "reversed-controls"):
        assert len(to_pgmpy(name).copy().simulate(5, seed=0, show_progress=False)) == 5


@pytest.mark.parametrize(("third", "is_read"), [(0.333, True), (0.33, True), (0.32, False)])
def test_a_column_may_be_as_far_off_as_pgmpy_allows(third, is_read):
    network = commute()
    network.get_cpds(("road", 0)).values[:] = third
    if is_read:
        model = from_pgmpy(network, action="A", reward="R")
        assert start_of(model)["dry", "shut"] * 9 == 2 and "rescaled" in " ".join(model.notes)
    else:
        with pytest.raises(InputError, match=r"sum to 0\.96"):
            from_pgmpy(network, action="A", reward="R")


def test_an_action_that_is_not_named_is_not_taken_for_a_component():
    with pytest.raises(InputError, match='action="A"'):
        from_pgmpy(commute(), reward="R")
    assert "A" in from_pgmpy(commute(), reward="R", action=False).components
