"""The memoryless search and the learned policy, against exact brute force."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.tree import now
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.chains import markov_chains
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve
from absel_verify.solvers.policies import learned_policy
from absel_verify.solvers.policies.memoryless_policies import NoCommonAction, find_memoryless_policy
from absel_verify.solvers.policies.policy_space import PolicySpace, playable_choices
from support.hidden_mdps import CRITERIA, random_hidden_mdp

COUNT = 15


class Disagreement(AssertionError):
    pass


def agree(found, right):
    if found != pytest.approx(right, rel=1e-8, abs=1e-9):
        raise Disagreement(f"{found} is not {right}")


@dataclass
class Enumerated:
    """A `HiddenMDP` as the solvers take it, with its policies translated both ways."""

    hidden: object

    def __post_init__(self):
        model = self.hidden.model()
        listing = enumerate_states(DependencyGraph(model), ("state", "seen"), Budget())
        self.mdp, self.labels = listing.mdp, listing.labels(model.abstractions["seen"])
        column = listing.columns[now("state")]
        self.states = [column.values[code] for code in column.codes]
        self.criterion = Criterion.of(model)
        self.space = PolicySpace(self.mdp, self.labels)

    def search(self, **options):
        optimal = solve(self.mdp, self.criterion, Budget())
        return find_memoryless_policy(
            self.mdp, self.labels, self.criterion, Budget(), optimal=optimal, **options
        )

    def worth(self, tables):
        def policy(time, state):
            row = tables[min(time, len(tables) - 1)][self.labels[self.states.index(state)]]
            chances = {a: Fraction(p) for a, p in enumerate(row) if p}
            return {a: p / sum(chances.values()) for a, p in chances.items()}

        return self.hidden.value(policy)

    def by_pair(self, policy):
        pairs = list(zip(self.mdp.situation[:-1], self.mdp.action[:-1], strict=True))
        return np.array(
            [
                [*(float(policy(time, self.states[s]).get(a, 0)) for s, a in pairs), 1]
                for time in range(self.hidden.horizon or 1)
            ]
        )


def cases(criterion, count, **options):
    return (Enumerated(random_hidden_mdp(k, criterion, **options)) for k in range(count))


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_policy_earns_its_value_and_no_deterministic_one_earns_more(criterion, masks):
    for case in cases(criterion, COUNT, masks=masks):
        others = case.hidden.deterministic_values()
        if not others:
            with pytest.raises(NoCommonAction):
                case.search()
            continue
        found = case.search()
        assert found.probabilities.sum(axis=2) == pytest.approx(1)
        agree(found.value, case.worth(found.probabilities))
        if not masks:
            others += map(case.hidden.value, [case.hidden.uniform, case.hidden.learned()[1]])
        assert found.value >= max(others) - 1e-9


@pytest.mark.parametrize("criterion", ["discounted", "horizon"])
def test_backtracking_finds_each_playable_policy_and_no_other(criterion):
    for case in cases(criterion, 3 * COUNT, masks=True):
        order = np.zeros(case.space.shape)
        choices = playable_choices(case.space, order, case.hidden.horizon, Budget())
        found = {case.worth(case.space.pure(actions)) for actions in choices}
        assert found == set(case.hidden.deterministic_values())


@pytest.mark.parametrize("criterion", ["discounted", "horizon", "average"])
@pytest.mark.parametrize(("scale", "offset"), [(Fraction(1, 10**13), 0), (10**12, 0), (1, 10**7)])
def test_the_search_is_as_good_at_any_scale_and_offset_of_rewards(criterion, scale, offset):
    for case in cases(criterion, COUNT // 3, scale=scale, offset=offset):
        found = case.worth(case.search().probabilities)
        assert found >= max(case.hidden.deterministic_values()) - 1e-6 * scale


@pytest.mark.parametrize("criterion", CRITERIA)
def test_with_hardly_any_effort_it_is_no_worse_than_its_start(criterion):
    for case in cases(criterion, COUNT // 3):
        good = case.search(effort=2)
        start = np.array(list(map(case.space.by_pair, good.probabilities)))
        assert case.search(effort=0.01, starts=[start]).value >= good.value - 1e-12


def hold_the_learner_against_the_oracle(criterion, masks, confounded):
    for case in cases(criterion, COUNT, masks=masks):
        hidden = case.hidden

        def behaviour(time, state, hidden=hidden):
            actions = sorted(hidden.rows[state])
            favourite = actions[(state + time) % len(actions)]
            if state % 2 or favourite == actions[0]:
                return {favourite: 1}
            return {favourite: Fraction(3, 4), actions[0]: Fraction(1, 4)}

        believes, policy = hidden.learned(behaviour if confounded else None)
        data = case.by_pair(behaviour) if confounded else None
        found = learned_policy.learn(case.space, case.criterion, Budget(), data)
        agree(found.plan.value, believes)
        agree(np.array(list(found.by_pair(case.mdp))), case.by_pair(policy))


@pytest.mark.parametrize(("masks", "confounded"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_learner_believes_and_plays_as_defined(criterion, masks, confounded):
    hold_the_learner_against_the_oracle(criterion, masks, confounded)


@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
def test_so_it_does_where_visits_are_found_by_iteration(monkeypatch, criterion):
    monkeypatch.setattr(learned_policy, "FACTORISE_UP_TO", 0)
    monkeypatch.setattr(markov_chains, "FACTORISE_UP_TO", 0)
    monkeypatch.setattr(markov_chains, "_NARROW_BAND", -1)
    hold_the_learner_against_the_oracle(criterion, masks=False, confounded=False)


def _undiscounted(space, criterion, *rest, weights=learned_policy._pair_weights):
    return weights(space, criterion._replace(discount=1 - 1e-6), *rest)


def _last_of_ties(mdp, fit, ranking):
    scores = np.where(fit.pair >= 0, ranking[-1].amount[fit.pair], -math.inf)
    return mdp.argbest(scores + 1e-9 * mdp.action)


@pytest.mark.parametrize(
    ("criterion", "name", "bug"),
    [
        ("discounted", "_pair_weights", _undiscounted),
        ("horizon", "_pair_weights", _undiscounted),
        ("total", "_long_run_visits", lambda _, start, budget: (start * 0 + 1, start < 0)),
        ("average", "_greedy", _last_of_ties),
    ],
)
def test_a_planted_bug_in_the_learner_is_caught(monkeypatch, criterion, name, bug):
    monkeypatch.setattr(learned_policy, name, bug)
    with pytest.raises(Disagreement):
        hold_the_learner_against_the_oracle(criterion, masks=False, confounded=False)
