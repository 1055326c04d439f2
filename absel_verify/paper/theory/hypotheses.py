"""The theorems' hypotheses and conclusions. Each gives None if it holds, or where it fails."""

from __future__ import annotations

from collections.abc import Iterable

from absel_verify.analysis.classify import ClassifyResult, classify
from absel_verify.analysis.off_policy import bias
from absel_verify.analysis.off_policy import noise_conditions as noise
from absel_verify.analysis.off_policy.safety import is_within
from absel_verify.core.results import plain
from absel_verify.markov.complete.belief_basis import BasisProof
from absel_verify.markov.complete.induced_mdp import markov_table
from absel_verify.markov.complete.state_space import Clash, ReachableStates
from absel_verify.markov.witness import Witness
from absel_verify.model.expressions.tree import TRUE
from absel_verify.model.factored_mdp import END, Abstraction, Model
from absel_verify.model.graph.summary import Relevance
from absel_verify.model.selection_task import selector_of
from absel_verify.model.spec.selection import Selection
from absel_verify.paper.theory.case import TheoremCase
from absel_verify.paper.theory.definition_9 import SpanningPredictions

# Where a condition fails. It is only ever shown, through `str`.
Fault = noise.Violation | Clash | str | None


def first(faults: Iterable[Fault]) -> Fault:
    return next(filter(None, faults), None)


def markov(ground: ReachableStates, abstraction: Abstraction) -> Fault:
    found = ground.decide(abstraction)
    if not isinstance(found, Witness):
        return None
    predicted = " against ".join(str(history.prediction) for history in found.histories)
    return f"{abstraction.name} is not Markov: {plain(found.event)} is predicted at {predicted}"


def bandit(model: Model) -> Fault:
    return None if model.step_network[END].expr is TRUE else "episodes can outlast one step"


def blind_switch(selection: Selection) -> Fault:
    if selection.switch.keep or selection.offers:
        return "the switch sees part of the state"
    return "the agent switches inside episodes" if selection.switches_inside_episodes else None


def always_available(case: TheoremCase) -> Fault:
    return "some context withholds a candidate" if case.selection.offers else None


def nested(selection: Selection) -> Fault:
    return first(
        f"{candidate.name} does not hold all of the switch abstraction"
        for candidate in selection.candidates
        if not is_within(selection.switch, candidate)
    )


def candidates_markov(ground: ReachableStates, selection: Selection) -> Fault:
    return first(markov(ground, candidate) for candidate in selection.candidates)


def candidates_fix_actions(ground: ReachableStates, selection: Selection) -> Fault:
    return first(
        noise.availability_violation(ground, candidate) for candidate in selection.candidates
    )


def context_fixed(
    ground: ReachableStates, selection: Selection, offers_only: bool = False
) -> Fault:
    """The switch abstraction fixes the context or, with `offers_only`, the available switches."""
    if selection.context is None:
        return None
    values = [selection.context.value(ground.environment(state)) for state in ground.states]
    if offers_only or selection.always:
        where = ground.unfixed(selection.switch, list(map(selection.on_offer, values)))
        return where and f"the states {where} look alike to the switch and allow other switches"
    where = ground.unfixed(selection.switch, values)
    return where and f"the states {where} look alike to the switch and lie in other contexts"


def task_markov(case: TheoremCase) -> Fault:
    return markov(case.task, case.task_view)


def task_meets_definition_9(case: TheoremCase) -> Fault:
    found = SpanningPredictions(case.task, case.task_view).relevant_entries()
    return "no set of components meets Definition 9" if found is None else None


def relevant_part_markov(case: TheoremCase) -> Fault:
    """Definition 9 for the selector, S0 and G; and Markov in full if no candidate holds more."""
    relevant = {selector_of(case.task.model), *case.selection.switch.kept_components, *case.noise}
    if relevant.issuperset(case.task_view.keep):
        return task_markov(case)
    return SpanningPredictions(case.task, case.task_view).fault(relevant)


def update_bias(case: TheoremCase) -> bias.OneStepBias | None:
    table = markov_table(case.ground.observed(case.seen), case.ground.budget)
    playing = [agent.playing for agent in case.agents]
    used = [agent.exploring for agent in case.agents] if case.exploratory else playing
    if len(used) > 1 and not case.exploratory:
        # Earlier steps may have been under any candidate; only the last policy's are used.
        used = [*[lambda state: {}] * (len(used) - 1), used[-1]]
    return bias.one_step_bias(case.ground, case.seen, table, playing, used)


def unbiased(case: TheoremCase) -> Fault:
    if (gap := update_bias(case)) is None:
        return None
    return f"at step {gap.step}, {plain(gap.event)} is sampled at {gap.sampled}, not {gap.true}"


def acts_within(case: TheoremCase) -> Fault:
    """The used samples' actions depend on no more than the updated abstraction."""
    if case.exploratory or set(case.policies[-1].columns) <= set(case.kept):
        return None
    return "the action depends on a component that the updated abstraction drops"


def switch_estimate(case: TheoremCase) -> bias.SwitchEstimate:
    """For an unselected candidate; without a `behaviour`, for the selected one."""
    agent = case.agents[0] if case.agents else case.own
    used = agent.exploring if case.exploratory else agent.playing
    return bias.switch_estimate(case.ground, case.own.greedy, used)


def switch_unbiased(case: TheoremCase) -> Fault:
    found = switch_estimate(case)
    return f"it tends to {found.estimate}, not {found.true}" if found.is_biased else None


def deterministic(case: TheoremCase) -> Fault:
    ties = any(len(case.own.greedy(state)) > 1 for state in case.ground.states)
    return "the greedy policy breaks ties at random" if ties else None


def own_or_coin(case: TheoremCase) -> Fault:
    return (
        "greedy steps of another candidate are used"
        if case.agents and not case.exploratory
        else None
    )


def equally_many_actions(case: TheoremCase) -> Fault:
    counts = {len(case.ground.moves(state)) for state in case.ground.states}
    return "some states have more available actions than others" if len(counts) > 1 else None


def types_of(case: TheoremCase) -> ClassifyResult:
    return classify(case.model, case.seen)


def irrelevant_or_independent(case: TheoremCase) -> Fault:
    return first(
        f"{part.name} is relevant and dependent"
        for part in types_of(case).components
        if not part.kept and part.relevance is Relevance.RELEVANT and not part.independent
    )


def all_irrelevant(case: TheoremCase) -> Fault:
    parts = types_of(case).components
    return first(
        f"{p.name} is relevant" for p in parts if not p.kept and p.relevance is Relevance.RELEVANT
    )


def types_agree(case: TheoremCase) -> Fault:
    """I.i.d. noise is independent; empty does not depend on the kept set; S is a bisimulation."""
    everything = classify(case.model, list(case.model.components))
    for part in types_of(case).components:
        if part.iid_noise and not part.independent:
            return f"{part.name} is i.i.d. noise and dependent"
        if (part.relevance is Relevance.EMPTY) != (
            everything[part.name].relevance is Relevance.EMPTY
        ):
            return f"whether {part.name} is empty depends on what is kept"
    found = case.ground.decide(case.seen)
    return None if isinstance(found, BasisProof) and found.bisimulation else "it is no bisimulation"
