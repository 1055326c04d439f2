"""From the complete decision's histories to witnesses and kernels, by replaying exact beliefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from absel_verify.core.budget import Budget
from absel_verify.markov.complete.belief_basis import (
    BasisProof,
    HistoryNode,
    Observation,
    Predictions,
    by_label,
    decide,
    successors,
)
from absel_verify.markov.witness import (
    Difference,
    ObservationDistribution,
    Path,
    Witness,
    availability_difference,
    distribution_difference,
    make_witness,
    plainest,
)
from absel_verify.model.expressions.numbers import ZERO, Probability, Value
from absel_verify.model.flat.exact import ENDED, POMDP, Vector


def evidence_for(observed: POMDP, labels: Sequence[str], budget: Budget) -> BasisProof | Witness:
    """The complete decision. A witness's predictions are worked out afresh, in rationals."""
    if isinstance(mismatch := decide(observed, budget), BasisProof):
        return mismatch
    paths, beliefs = zip(
        *(_replayed(observed, node) for node in (mismatch.first, mismatch.second)), strict=True
    )
    available = [_availability(observed, belief) for belief in beliefs]

    def under(action: Value) -> Difference | None:
        first, second = (_distribution(observed, belief, action, len(labels)) for belief in beliefs)
        return distribution_difference(action, labels, first, second)

    difference = availability_difference(available) or plainest(map(under, available[0]))
    assert difference, "a mismatch has to show when it is replayed"
    return make_witness(labels, paths[-len(difference.predictions) :], difference, shortest=True)


def markov_table(observed: POMDP, budget: Budget) -> dict[int, Predictions]:
    """The table of an abstraction that is known to be Markov: any one belief gives each row."""
    [start] = observed.dynamics.starts()
    beliefs = {label: _normalised(vector) for label, vector in by_label(observed, start).items()}
    order, table = list(beliefs), {}
    for label in order:
        belief = beliefs[label]
        row: Predictions = {}
        table[label] = row
        for action in observed.dynamics.moves(next(iter(belief)), budget):
            children = successors(observed, belief, action, budget)
            row[action] = {seen: sum(child.values()) for seen, child in children.items()}
            for (_, following), child in children.items():
                if following != ENDED and following not in beliefs:
                    beliefs[following] = _normalised(child)
                    order.append(following)
    return table


def _normalised(vector: Vector) -> Vector:
    mass = sum(vector.values(), ZERO)
    return {state: weight / mass for state, weight in vector.items()}


def _replayed(observed: POMDP, last: HistoryNode) -> tuple[Path, Vector]:
    first, *steps = last.line()
    [start] = observed.dynamics.starts()
    belief, unlimited = _normalised(by_label(observed, start)[first.label]), Budget()
    for step in steps:
        children = successors(observed, belief, step.action, unlimited)
        belief = _normalised(children[step.reward_id, step.label])
    views = [observed.views[node.label] for node in (first, *steps)]
    return Path(views, [(s.action, observed.dynamics.rewards[s.reward_id]) for s in steps]), belief


def _availability(observed: POMDP, belief: Vector) -> dict[Value, Probability]:
    chances: dict[Value, Probability] = {}
    for state, weight in belief.items():
        for action in observed.dynamics.moves(state, Budget()):
            chances[action] = chances.get(action, ZERO) + weight
    return chances


def _distribution(
    observed: POMDP, belief: Vector, action: Value, width: int
) -> ObservationDistribution:
    children = successors(observed, belief, action, Budget()).items()
    return observation_distribution(
        observed, {k: sum(v.values(), ZERO) for k, v in children}, width
    )


def observation_distribution(
    observed: POMDP, distribution: Mapping[Observation, Probability], width: int
) -> ObservationDistribution:
    """A distribution over numbered observations, in values. `width` is the number of entries."""
    return {
        (
            label == ENDED,
            observed.dynamics.rewards[reward_id],
            *((None,) * width if label == ENDED else observed.views[label]),
        ): chance
        for (reward_id, label), chance in distribution.items()
    }
