"""Whether data gathered under one candidate may update another (Theorem 3, as it holds).

It is taken that the choice of candidate does not look at what the updated one drops.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from fractions import Fraction

from msgspec.structs import replace

from absel_verify.analysis.off_policy import bias
from absel_verify.analysis.off_policy import noise_conditions as noise
from absel_verify.analysis.off_policy.results import OffPolicy, OffPolicyPair, Safety, UpdateBias
from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, Place, TooLarge
from absel_verify.core.results import listed
from absel_verify.markov.complete.induced_mdp import markov_table
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.markov.procedure import Decider, Decision, Verdict
from absel_verify.markov.structural import GraphProof
from absel_verify.model.expressions.numbers import ONE, Number, Probability, Value
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.policy import Policy
from absel_verify.model.spec.selection import selection_of

MAX_CANDIDATES = 200
_WORK_TO_ENUMERATE = 5_000_000


def is_within(small: Abstraction, large: Abstraction) -> bool:
    """Whether each entry of `small` can be read off `large`."""
    shown = {rule.expr for rule in large.entries.values()}
    return all(
        rule.expr in shown or {var.name for var in rule.expr.reads} <= large.kept_components
        for rule in small.entries.values()
    )


def off_policy(
    decider: Decider,
    decisions: Sequence[Decision],
    agent: tuple[Policy, Number] | None,
    budget: Budget,
) -> OffPolicy:
    """`agent` is a policy and ε, for an agent that is ε-greedy around it throughout."""
    model = decider.structure.original
    switches_inside = bool(model.selection) and selection_of(model).switches_inside_episodes
    pairs = safety_table(decider, decisions, switches_inside, budget.part(share=0.5))
    if agent is None:
        return OffPolicy(pairs=pairs)
    biases = _update_biases(decider, decisions, *agent, budget)
    return OffPolicy(
        pairs=pairs, behaviour=agent[0].name, epsilon=Fraction(agent[1]), biases=biases
    )


def safety_table(
    decider: Decider, decisions: Sequence[Decision], switches_inside: bool, budget: Budget
) -> tuple[OffPolicyPair, ...]:
    """`switches_inside` says whether the agent may change candidates within an episode."""
    if len(decisions) > MAX_CANDIDATES:
        cause = f"the off-policy table is over the limit of {MAX_CANDIDATES} abstractions"
        raise InputError(cause, "Check fewer at a time.", Place(decider.structure.model.name))
    pairs = {}
    for updated, share in budget.shared(decisions):
        target = _Target(decider, updated, share.part(work=_WORK_TO_ENUMERATE))
        for gathered in decisions:
            safe, ground = target.safety(gathered.abstraction, switches_inside)
            pairs[gathered, updated] = OffPolicyPair(
                gathered=gathered.abstraction.name,
                updated=updated.abstraction.name,
                safe=safe,
                ground=ground,
                settled=safe != Safety.NOT_GUARANTEED or target.is_settled,
            )
    return tuple(map(pairs.__getitem__, itertools.permutations(decisions, 2)))


class _Target:
    def __init__(self, decider: Decider, decision: Decision, budget: Budget) -> None:
        self._structure, self._decision = decider.structure, decision
        self._seen = decision.abstraction
        self.noise: tuple[str, ...] = ()
        self.obstacle: noise.Violation | TooLarge | None = None
        evidence = decision.evidence
        if isinstance(evidence, GraphProof):
            hidden = tuple(name for name in evidence.cone if name not in self._seen.kept_components)
            self.noise = hidden if evidence.one_step else evidence.noise
        elif decision.verdict == Verdict.PROVED and not decider.bisimulation(decision, budget):
            dynamics = decider.dynamics(self._structure.cone_of_influence(self._seen.reads))
            try:
                ground = ReachableStates(self._structure.model, budget, dynamics)
                self.noise, self.obstacle = noise.find_noise(ground, self._seen)
            except TooLarge as error:
                self.obstacle = error

    @property
    def is_settled(self) -> bool:
        return self._decision.evidence is not None and not isinstance(self.obstacle, TooLarge)

    def safety(self, gathered: Abstraction, switches_inside: bool) -> tuple[Safety, str]:
        if self._decision.verdict != Verdict.PROVED:
            known = "not" if self._decision.verdict == Verdict.REFUTED else "not known to be"
            return Safety.NOT_GUARANTEED, f"the updated one is {known} Markov"
        within = is_within(gathered, self._seen)
        if self.obstacle and within and not switches_inside:
            return (
                Safety.ALWAYS,
                "it sees all that the other does, and one is used for a whole episode",
            )
        if isinstance(self.obstacle, TooLarge):
            return Safety.NOT_GUARANTEED, f"(A) and (B) were not settled: {self.obstacle}"
        if self.obstacle:
            return Safety.NOT_GUARANTEED, f"what it drops is more than noise; {self.obstacle}"
        if not self.noise:
            return Safety.ALWAYS, "it is a bisimulation, so no way of acting can skew it"
        if within:
            return Safety.ALWAYS, "it sees all that the other does, and drops only noise"
        cone = self._structure.cone_of_influence(self._seen.reads | gathered.reads)
        if gathered.reads.isdisjoint(self.noise) and self._structure.iid_noise(cone) >= {
            *self.noise
        }:
            return Safety.ALWAYS, "it drops only i.i.d. noise, which the other does not see either"
        return (
            Safety.EXPLORATORY,
            f"it drops only noise, but the other may act on {listed(self.noise)}",
        )


def _update_biases(
    decider: Decider, decisions: Sequence[Decision], policy: Policy, epsilon: Number, budget: Budget
) -> tuple[UpdateBias, ...]:
    def of(decision: Decision, share: Budget) -> UpdateBias:
        name = decision.abstraction.name
        if decision.verdict != Verdict.PROVED:
            return UpdateBias(
                updated=name, reason="it is not proved Markov, so it has no kernel to miss"
            )
        try:
            share.spend()
            return _update_bias(decider, decision.abstraction, policy, epsilon, share)
        except TooLarge as error:
            return UpdateBias(updated=name, reason=f"not computed: {error}")

    return tuple(of(*pair) for pair in budget.shared(decisions))


def _update_bias(
    decider: Decider, target: Abstraction, policy: Policy, epsilon: Number, budget: Budget
) -> UpdateBias:
    structure = decider.structure
    dynamics = decider.dynamics(structure.cone_of_influence([*target.reads, *policy.columns]))
    ground = ReachableStates(structure.model, budget, dynamics)
    observed, agent = ground.observed(target), bias.Behaviour(ground, policy, epsilon)
    table = markov_table(observed, budget)
    every, coin = (
        bias.one_step_bias(ground, target, table, [agent.playing], [used])
        for used in (agent.playing, agent.exploring)
    )
    result = UpdateBias(updated=target.name, all_steps=every, exploratory_steps=coin)
    if not structure.is_bandit:
        return result

    def greedy(state: int) -> dict[Value, Probability]:
        row = table[observed.observation_id[state]]
        return {max(row, key=lambda action: bias.mean_reward(observed, row[action])): ONE}

    from_all, from_coin = (
        bias.switch_estimate(ground, greedy, used) for used in (agent.playing, agent.exploring)
    )
    return replace(result, switch_all_steps=from_all, switch_exploratory_steps=from_coin)
