"""The exact bias of updating one abstraction with data that was gathered under another."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from absel_verify.analysis.off_policy.results import OneStepBias, SwitchEstimate
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.complete.induced_mdp import observation_distribution
from absel_verify.markov.complete.linear_span import Span, cost_of_arithmetic
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.markov.witness import distribution_difference
from absel_verify.model.expressions.numbers import (
    ZERO,
    Number,
    Probability,
    Value,
    fraction,
    probability,
)
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.flat.exact import ENDED, POMDP, Vector
from absel_verify.model.policy import Policy

# For a state, a weight for each action.
Weights = Callable[[int], Mapping[Value, Probability]]


class Behaviour:
    """ε-greedy: when the coin fires, any available action; otherwise what `policy` says."""

    def __init__(self, ground: ReachableStates, policy: Policy, epsilon: Number) -> None:
        self._ground, self._policy, self._epsilon = ground, policy, probability(epsilon)

    def greedy(self, state: int) -> dict[Value, Probability]:
        values = self._ground.values(state)
        view = tuple(values[name] for name in self._policy.columns)
        distribution = self._policy.distribution(view)
        if distribution is None or not distribution.keys() <= self._ground.moves(state).keys():
            raise self._policy.fault(view)
        return {action: probability(chance) for action, chance in distribution.items()}

    def exploring(self, state: int) -> dict[Value, Probability]:
        """The chance that the coin fires and picks each action."""
        available = self._ground.moves(state)
        return dict.fromkeys(available, self._epsilon / len(available))

    def playing(self, state: int) -> dict[Value, Probability]:
        chances = self.exploring(state)
        for action, chance in self.greedy(state).items():
            chances[action] += (1 - self._epsilon) * chance
        return chances


def one_step_bias(
    ground: ReachableStates,
    target: Abstraction,
    table: Mapping[int, complete.Predictions],
    playing: Sequence[Weights],
    used: Sequence[Weights],
) -> OneStepBias | None:
    """The widest gap from `table` at the first step that has one; None if no step ever has.

    At step t the agent acts by `playing[t]`, and `used[t]` is the chance that it plays an action
    and the sample is used. The last of each goes on for ever.
    """
    observed = ground.observed(target)
    for step, visits in enumerate(state_distributions(ground, playing)):
        beliefs: dict[tuple[int, Value], Vector] = defaultdict(dict)
        for state, chance in visits.items():
            for action, weight in used[min(step, len(used) - 1)](state).items():
                if weight:
                    beliefs[observed.observation_id[state], action][state] = chance * weight
        gaps = [
            _gap(ground, target, step, key, belief, table[key[0]].get(key[1], {}))
            for key, belief in beliefs.items()
        ]
        if found := [gap for gap in gaps if gap]:
            return max(found, key=lambda gap: abs(gap.sampled - gap.true))
    return None


def state_distributions(ground: ReachableStates, playing: Sequence[Weights]) -> Iterator[Vector]:
    """The state's distribution at each step, until later ones are combinations of those given.

    Having no bias is a linear condition on that distribution, so it then holds at every later step
    too.
    """
    visits, span = ground.start, Span()
    for step in itertools.count():
        if step >= len(playing) - 1 and span.add(visits) is None:
            return
        ground.budget.spend(span.work)
        span.work = 0
        yield visits
        following: Vector = defaultdict(lambda: ZERO)
        for state, weight in visits.items():
            for action, share in playing[min(step, len(playing) - 1)](state).items():
                outcomes = ground.moves(state)[action] if share else []
                ground.budget.spend(10 + len(outcomes) * cost_of_arithmetic(visits))
                for _, entered, chance in outcomes:
                    following[entered] += weight * share * chance
        visits = {state: chance for state, chance in following.items() if state != ENDED}


def _gap(
    ground: ReachableStates,
    target: Abstraction,
    step: int,
    key: tuple[int, Value],
    belief: Vector,
    true: Mapping[complete.Observation, Probability],
) -> OneStepBias | None:
    observed, (label, action), mass = ground.observed(target), key, sum(belief.values(), ZERO)
    children = complete.successors(observed, belief, action, ground.budget)
    sampled = {seen: sum(child.values(), ZERO) / mass for seen, child in children.items()}
    if sampled == true:
        return None
    labels = list(target.entries)
    first, second = (
        observation_distribution(observed, distribution, len(labels))
        for distribution in (sampled, true)
    )
    difference = distribution_difference(action, labels, first, second)
    assert difference is not None
    state = dict(zip(labels, observed.views[label], strict=True))
    return OneStepBias(
        step=step,
        state=state,
        action=action,
        event=difference.event,
        sampled=fraction(difference.predictions[0]),
        true=fraction(difference.predictions[1]),
        sampled_reward=fraction(mean_reward(observed, sampled)),
        true_reward=fraction(mean_reward(observed, true)),
    )


def mean_reward(
    observed: POMDP, distribution: Mapping[complete.Observation, Probability]
) -> Probability:
    rewards = observed.dynamics.rewards
    return sum(
        (probability(rewards[reward_id]) * p for (reward_id, _), p in distribution.items()), ZERO
    )


def switch_estimate(ground: ReachableStates, greedy: Weights, used: Weights) -> SwitchEstimate:
    """Equation 12 on a bandit: the mean of the used samples whose action is one of `greedy`'s."""
    true = total = mass = ZERO
    for state, chance in ground.start.items():
        weights = used(state)
        for action, share in greedy(state).items():
            outcomes = ground.moves(state)[action]
            reward = sum(probability(ground.dynamics.rewards[r]) * p for r, _, p in outcomes)
            true += chance * share * reward
            total += chance * weights.get(action, ZERO) * reward
            mass += chance * weights.get(action, ZERO)
    return SwitchEstimate(estimate=fraction(total / mass) if mass else None, true=fraction(true))
