"""What a learner believes and earns if it takes an abstraction for Markov."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, NamedTuple

from absel_verify.analysis.cost.results import LearnerOutcome
from absel_verify.analysis.values.enumerations import ObservedMDP
from absel_verify.analysis.values.finding import Finding, Question
from absel_verify.analysis.values.methods import of_tables
from absel_verify.analysis.values.table_value import PlayedTable
from absel_verify.analysis.values.value import Loss, Value
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat.enumerated_mdp import EnumeratedMDP
from absel_verify.model.policy import Policy
from absel_verify.solvers.planning.dynamic_programming import evaluate_policy
from absel_verify.solvers.policies.learned_policy import learn
from absel_verify.solvers.policies.memoryless_policies import playable_tables
from absel_verify.solvers.policies.policy_space import PolicySpace, uniform_by_pair
from absel_verify.solvers.solution import PairPolicy, by_step

if TYPE_CHECKING:
    from absel_verify.analysis.study import Study


class DataPolicy(NamedTuple):
    """The policy behind the data. With chance `epsilon` it plays any available action instead."""

    table: Policy
    epsilon: float

    def by_pair(self, model: Model, listing: EnumeratedMDP, budget: Budget) -> PairPolicy:
        played = by_step(PlayedTable(model, self.table, listing, budget).by_pair())
        uniform = uniform_by_pair(listing.mdp)
        return lambda step: (1 - self.epsilon) * played(step) + self.epsilon * uniform


def find_what_it_gets(study: Study, finding: Finding, question: Question, budget: Budget) -> None:
    """Later searches start from the learner's policy, if it is the best so far."""
    structure, enumerations, behaviour = study.structure, study.enumerations, question.behaviour
    abstraction, criterion = finding.abstraction, enumerations.criterion
    # Noise that tells nothing about the model can still tell what a behaviour did.
    seen = abstraction if behaviour else enumerations.without_idle_noise(abstraction)
    cone = structure.cone_of_influence(
        seen.reads.union(behaviour.table.seen.reads if behaviour else ())
    )
    listing = enumerations.listing(cone, budget)
    mdp, labelling = listing.mdp, listing.labelling(seen)
    space = PolicySpace(mdp, labelling.labels)
    data = behaviour.by_pair(study.model, listing, budget) if behaviour else None
    learned = learn(space, criterion, budget, data)
    earns = Value.of(evaluate_policy(mdp, learned.played(mdp), criterion, budget))
    # The search tries the learner of uniform play by itself.
    if behaviour and finding.value.ceiling is not None and not finding.is_lossless:
        with contextlib.suppress(TooLarge):
            tables = playable_tables(space, learned.by_pair(mdp), criterion.horizon, budget)
            if tables is not None:
                optimal = enumerations.solution(cone, budget)
                observed = ObservedMDP(listing, seen, labelling, optimal, is_whole=True)
                finding.offer(of_tables(study, observed, tables, budget))
    believes = Value.of(learned.plan)
    finding.learned = LearnerOutcome(
        believes=believes.finite,
        earns=earns.finite,
        loss_range=Loss.between(study.optimum, earns).range.ends,
        believes_status=believes.status,
        earns_status=earns.status,
        sees_available_actions=not space.all_playable,
    )
