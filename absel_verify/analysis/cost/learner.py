"""What a learner believes and earns if it takes an abstraction for Markov."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from absel_verify.analysis.assessment import Assessor
from absel_verify.analysis.cost.results import LearnerOutcome
from absel_verify.analysis.values.enumerations import ObservedMDP
from absel_verify.analysis.values.table_value import PlayedTable
from absel_verify.analysis.values.valuation import Loss, Valuation
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.flat.enumerated_mdp import EnumeratedMDP
from absel_verify.model.policy import Policy
from absel_verify.solvers.planning.dynamic_programming import evaluate_policy
from absel_verify.solvers.policies.learned_policy import learn
from absel_verify.solvers.policies.memoryless_policies import playable_tables
from absel_verify.solvers.policies.policy_space import PolicySpace, uniform_by_pair
from absel_verify.solvers.solution import PairPolicy, by_step


class DataPolicy(NamedTuple):
    """The policy behind the data. With chance `epsilon` it plays any available action instead."""

    table: Policy
    epsilon: float

    def by_pair(self, model: Model, listing: EnumeratedMDP, budget: Budget) -> PairPolicy:
        played = by_step(PlayedTable(model, self.table, listing, budget).by_pair())
        uniform = uniform_by_pair(listing.mdp)
        return lambda step: (1 - self.epsilon) * played(step) + self.epsilon * uniform


def learner_of(
    assessor: Assessor, abstraction: Abstraction, behaviour: DataPolicy | None, budget: Budget
) -> LearnerOutcome:
    """Later searches of the `assessor` start from the learner's policy."""
    structure, valuer = assessor.decider.structure, assessor.valuer
    # Noise that tells nothing about the model can still tell what a behaviour did.
    seen = abstraction if behaviour else valuer.enumerations.without_idle_noise(abstraction)
    cone = structure.cone_of_influence(
        seen.reads.union(behaviour.table.seen.reads if behaviour else ())
    )
    listing = valuer.enumerations.listing(cone, budget)
    mdp, labelling = listing.mdp, listing.labelling(seen)
    space = PolicySpace(mdp, labelling.labels)
    data = behaviour.by_pair(assessor.model, listing, budget) if behaviour else None
    learned = learn(space, valuer.criterion, budget, data)
    earns = Valuation.of(evaluate_policy(mdp, learned.played(mdp), valuer.criterion, budget))
    if behaviour:  # the search tries the learner of uniform play by itself
        with contextlib.suppress(TooLarge):
            tables = playable_tables(space, learned.by_pair(mdp), valuer.criterion.horizon, budget)
            if tables is not None:
                optimal = valuer.enumerations.solution(cone, budget)
                observed = ObservedMDP(listing, seen, labelling, optimal, is_whole=True)
                valuer.adopt(abstraction, valuer.of_tables(observed, tables, budget))
    believes = Valuation.of(learned.plan)
    return LearnerOutcome(
        believes=believes.finite,
        earns=earns.finite,
        loss_range=Loss.between(valuer.optimum(budget), earns).range.ends,
        believes_status=believes.status,
        earns_status=earns.status,
        sees_available_actions=not space.all_playable,
    )
