"""`classify`: the component types of van Seijen, Whiteson and Kester (Definitions 2 to 8).

Relative to a kept set S, a component k outside it is *irrelevant* if changing k alone never changes
the distribution of (S', reward, end, available actions), or if S fixes k on the reachable states.
An irrelevant one is *constant* with one value, *empty* if it changes nothing but itself, and
*redundant* otherwise. It is *independent* if its next value has one distribution, whatever the
state, action and reward.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from msgspec import field

from absel_verify.analysis.relevance import Influence
from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.budget import Budget, StoppedBy, budgeted, enclosing
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError, Place, TooLarge
from absel_verify.core.progress import announce
from absel_verify.core.results import Outcome, Record, Result, listed
from absel_verify.formats.sources import load
from absel_verify.markov.invariant import find_violation, fixing
from absel_verify.markov.workspace import Workspace
from absel_verify.model.factored_mdp import END, REWARD, ModelSummary
from absel_verify.model.flat.exact import ExactMDP
from absel_verify.model.graph.summary import NetworkNode, Relevance, describe_network
from absel_verify.model.spec.abstractions import abstraction_of

_WORK_TO_ENUMERATE = 2_000_000


class ComponentType(Record, frozen=True, kw_only=True):
    """`settled` is False where the effort did not rule out that a component is irrelevant or
    independent. It is then called relevant or dependent, which is the safe side."""

    name: str
    kept: bool
    relevance: Relevance
    reason: str
    independent: bool
    iid_noise: bool = field(name="fresh")
    independence_reason: str
    settled: bool

    @property
    def fresh(self) -> bool:
        """`iid_noise`, under its name in the JSON."""
        return self.iid_noise


class ClassifyResult(Result, frozen=True, kw_only=True):
    """What `classify` found. Its `outcome` is undecided unless every type is settled.

    Attributes:
        keep: The components that the types are relative to.
        components: For each component its `relevance`, whether it is `independent` or `iid_noise`,
            the reasons, and whether all that is `settled`.
        network: The arcs of the two-slice network, for drawing.
    """

    kind: ClassVar[str] = "classify"

    model: ModelSummary
    seed: int
    keep: tuple[str, ...]
    components: tuple[ComponentType, ...]
    network: tuple[NetworkNode, ...] = ()
    stopped_by: StoppedBy | None = None

    @property
    def outcome(self) -> Outcome:
        return Outcome.of(all(component.settled for component in self.components) or None)

    def __getitem__(self, name: str) -> ComponentType:
        return {component.name: component for component in self.components}[name]


@budgeted
def classify(
    model: ModelLike,
    keep: AbstractionLike | None = None,
    *,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
) -> ClassifyResult:
    """The answer for a model. `questions.classify` describes the arguments."""
    model = load(model)
    workspace = Workspace(model, seed)
    structure = workspace.structure
    if keep is None:
        kept = structure.upstream([REWARD, END])
    else:
        abstraction = abstraction_of(model, keep)
        if abstraction.memory or len(abstraction.kept_components) < len(abstraction.keep):
            cause = "types are relative to a set of components"
            raise InputError(
                cause, "Keep components, not expressions or prev(...).", Place(model.name)
            )
        kept = structure.ordered(abstraction.kept_components)
    classifier, types = _Classifier(workspace, frozenset(kept)), dict[str, ComponentType]()
    unsettled = list(model.components)
    for budget in enclosing().rounds():
        types |= {name: classifier.type_of(name, part) for name, part in budget.shared(unsettled)}
        if not (unsettled := [name for name in unsettled if not types[name].settled]):
            break
    return ClassifyResult(
        model=model.summary,
        seed=seed,
        keep=kept,
        components=tuple(types.values()),
        network=describe_network(structure),
        stopped_by=budget.stopped_by(settled=not unsettled),
    )


class _Finding(NamedTuple):
    relevance: Relevance
    reason: str
    settled: bool = True


class _Classifier:
    def __init__(self, workspace: Workspace, kept: frozenset[str]) -> None:
        self.workspace, self.structure, self.kept = workspace, workspace.structure, kept
        self.model = workspace.structure.model
        self.influence = Influence(workspace)
        self.everything = frozenset(self.model.components)
        self.noise = self.structure.iid_noise(self.everything)
        self.noise_after_the_start = self.structure.iid_noise(self.everything, from_the_start=False)

    def type_of(self, name: str, budget: Budget) -> ComponentType:
        announce(f"classifying {name}")
        found = self._relevance(name, budget.part(share=0.7))
        independence = self.influence.independence(name, budget)
        varies, why = found.relevance is not Relevance.CONSTANT, independence.reason
        if is_noise := name in self.noise and varies:
            why = "drawn anew at each step, and at the start, by itself"
        elif independence.holds and varies:
            late = name in self.noise_after_the_start
            fault = "it does not start that way" if late else "its rule or draw is tied to others"
            why += f"; not i.i.d. noise, since {fault}"
        return ComponentType(
            name=name,
            kept=name in self.kept,
            relevance=found.relevance,
            reason=found.reason,
            independent=independence.holds or is_noise,
            iid_noise=is_noise,
            independence_reason=why,
            settled=found.settled and (independence.settled or is_noise),
        )

    def _relevance(self, name: str, budget: Budget) -> _Finding:
        if len(self.model.components[name].values) == 1:
            return _Finding(Relevance.CONSTANT, "it has one value")
        on_kept = self.influence.effect(name, self.kept, budget)
        on_any = on_kept or self.influence.effect(name, self.everything, budget)
        if on_any is None:
            return _Finding(Relevance.EMPTY, "it changes nothing but itself")
        if name in self.kept:
            reason = on_any.arc if on_kept else f"it is kept; {on_any.arc}"
            return _Finding(Relevance.RELEVANT, reason, on_any.shown)
        if on_kept is None:
            return _Finding(Relevance.REDUNDANT, f"{on_any.arc}, which is not kept", on_any.shown)
        try:
            twins = self._fixed_by(name, budget)
        except (TooLarge, InputError):
            reason = f"{on_kept.arc} (too many states to rule out a twin)"
            return _Finding(Relevance.RELEVANT, reason, settled=False)
        if twins is None:
            return _Finding(Relevance.RELEVANT, on_kept.arc, on_kept.shown)
        fixed = f"it is fixed by its twin {listed(twins)}" if twins else "it never leaves one value"
        return _Finding(Relevance.REDUNDANT, f"{on_kept.arc}, but {fixed}")

    def _fixed_by(self, name: str, budget: Budget) -> Sequence[str] | None:
        """A few kept components that fix `name` in every reachable state; None if all do not."""
        if name in self.noise and len(self.model.components[name].start.distribution({})) > 1:
            return None
        budget.spend(10 * self.workspace.n_rules)
        if self.influence.is_seen_to_vary(name, self.kept, budget):
            return None
        with contextlib.suppress(TooLarge):
            trial = budget.part(work=_WORK_TO_ENUMERATE / 8)
            if near := fixing(self.workspace, self.kept, [name], trial):
                return self._fewest(near, name, budget)
        whole = self.workspace.dynamics(
            self.structure.cone_of_influence([name, *self.kept]), budget
        )
        if (
            find_violation(
                whole, self.kept, [name], budget.part(work=_WORK_TO_ENUMERATE * budget.effort)
            )
            is None
        ):
            return self._fewest(whole, name, budget)
        return None

    def _fewest(self, dynamics: ExactMDP, name: str, budget: Budget) -> Sequence[str]:
        twins = [other for other in dynamics.names if other in self.kept]
        with contextlib.suppress(TooLarge):
            for other in twins[:]:
                fewer = [twin for twin in twins if twin != other]
                twins = twins if find_violation(dynamics, fewer, [name], budget) else fewer
        return twins
