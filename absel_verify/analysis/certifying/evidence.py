"""The evidence behind a verdict, as a certificate stores it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from absel_verify.certificates import format
from absel_verify.certificates.format import Json, value_json
from absel_verify.certificates.regions import Ties
from absel_verify.core.budget import Budget
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.compositional import LocalProof, Region
from absel_verify.markov.decision import Decision
from absel_verify.markov.invariant import InvariantProof
from absel_verify.markov.procedure import Decider
from absel_verify.markov.structural import GraphProof
from absel_verify.markov.witness import History, Witness
from absel_verify.model.expressions.numbers import Value, probability
from absel_verify.model.expressions.tree import Kind
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.flat.exact import ENDED, POMDP, ExactMDP


def stored_evidence(
    decider: Decider, decision: Decision, stored: Abstraction, as_checked: Callable[[], Model]
) -> format.Evidence:
    """`stored` has the labels of the file. `as_checked` gives the model that the checker uses."""
    match decision.evidence:
        case GraphProof(one_step=True):
            return format.OneStepEvidence()
        case GraphProof(cone, noise):
            return format.GraphEvidence(cone, noise)
        case InvariantProof(tracked, fixed):
            return format.InvariantEvidence(tracked, fixed)
        case LocalProof(regions):
            cone = decider.structure.cone_of_influence(decision.abstraction.reads)
            ties = Ties(as_checked(), stored, cone)
            return format.LocalEvidence(cone, [_region(ties, region) for region in regions])
        case complete.BasisProof() as proof:
            return _basis(proof)
        case Witness() as witness:
            labels = zip(decision.abstraction.entries, stored.entries, strict=True)
            return _witness(witness, dict(labels))
    raise ValueError("an unknown verdict has no evidence")


def _region(ties: Ties, region: Region) -> format.RegionRecord:
    """The bases are found again on the checker's own process, whose arcs may be fewer."""
    unseen = ties.carried - ties.seen
    hidden = [var.name for var in region.rules if var.kind == Kind.NEXT and var.name in unseen]
    helpers = list(filter(ties.can_help, region.rules))
    process = ties.process(ties.group(hidden), helpers)
    dynamics = ExactMDP(process.names, lambda: process.starts, lambda s: process.moves(s).items())
    proof = complete.decide(POMDP(dynamics, process.view), Budget())
    if not isinstance(proof, complete.BasisProof):
        raise AssertionError(f"the checker's region of {hidden} fails where the search's passed")
    named = [(var.kind, var.name) for var in helpers]
    return format.RegionRecord(hidden, named, process.names, *stored_bases(proof))


def _basis(proof: complete.BasisProof) -> format.BasisEvidence:
    dynamics = proof.observed.dynamics
    rows = {ENDED: None, **{label: k for k, label in enumerate(proof.bases)}}
    # A proof may be worked out only when its bases are read, and that numbers more rewards.
    rewards = list(map(probability, dynamics.rewards))
    table = [
        [
            (value_json(action), [(rewards[r], rows[seen], p) for (r, seen), p in outcomes.items()])
            for action, outcomes in proof.table[label].items()
        ]
        for label in proof.bases
    ]
    return format.BasisEvidence(dynamics.names, *stored_bases(proof), table)


def stored_bases(proof: complete.BasisProof) -> tuple[list[Json], format.StoredBases]:
    """The states, and the bases over their numbers. A vector's first state is its pivot."""
    numbers: dict[int, int] = {}
    bases = []
    for basis in proof.bases.values():
        holders = Counter(state for vector in basis for state in vector)
        vectors = []
        for vector in basis:
            pivot = next(s for s, weight in vector.items() if weight == 1 and holders[s] == 1)
            entries = ({pivot: vector[pivot]} | vector).items()
            vectors.append([(numbers.setdefault(s, len(numbers)), w) for s, w in entries])
        bases.append(vectors)
    return [value_json(proof.observed.dynamics.states[state]) for state in numbers], bases


def _witness(witness: Witness, labels: Mapping[str, str]) -> format.WitnessEvidence:
    def shown(seen: Mapping[str, Value]) -> dict[str, Json]:
        return {labels[label]: value_json(item) for label, item in seen.items()}

    def history(one: History) -> format.HistoryRecord:
        steps = [
            format.StepRecord(value_json(s.action), probability(s.reward), shown(s.state))
            for s in one.steps
        ]
        return format.HistoryRecord(shown(one.start), steps, probability(one.forecast))

    def event(one: Mapping[str, Value]) -> format.EventRecord:
        if one.get("available") or one.get("mean_reward"):
            return format.EventRecord(
                available="available" in one, mean_reward="mean_reward" in one
            )
        reward = probability(one["reward"]) if "reward" in one else None
        return format.EventRecord(shown(one.get("state", {})) or None, reward, one.get("ended"))

    histories = list(map(history, witness.histories))
    return format.WitnessEvidence(value_json(witness.action), event(witness.event), histories)
