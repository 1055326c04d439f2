"""The optimum of a model and its abstractions' values, each on as few components as will do."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from absel_verify.analysis.values.enumerations import Enumerations, ObservedMDP, only
from absel_verify.analysis.values.found_policy import FoundPolicy, as_read_back
from absel_verify.analysis.values.markov_value import InducedMDP, markov_value
from absel_verify.analysis.values.max_loss import Gate, MaxLoss
from absel_verify.analysis.values.tensor_fallback import TensorFallback
from absel_verify.analysis.values.valuation import Loss, Valuation, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.markov.decision import Decision, Verdict
from absel_verify.markov.procedure import Decider
from absel_verify.model.expressions.tree import Expr
from absel_verify.model.factored_mdp import Abstraction, keeping
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.solvers.ceilings import informed_ceiling
from absel_verify.solvers.planning.dynamic_programming import evaluate_in_floats, evaluate_policy
from absel_verify.solvers.planning.rational import evaluate_exactly
from absel_verify.solvers.policies.memoryless_policies import NoCommonAction, find_memoryless_policy
from absel_verify.solvers.policies.policy_space import PolicySpace
from absel_verify.solvers.ranges import WIDE
from absel_verify.solvers.solution import PairPolicy, Solution

_POLICIES_REMEMBERED = 256
_MOST_ENTRIES_IN_A_START = 50_000_000
_WIDE_LOSS = 1e-8
# The work allowed in rationals: to tidy a loss, and where the gate hangs on it.
_WORK_ON_A_LOSS, _WORK_ON_THE_GATE = 150_000, 30_000_000


def attempted(*ways: Callable[[], Valuation]) -> Valuation:
    """What the first of the `ways` that fits gives, or why the very first does not fit."""
    obstacles = []
    for compute in ways:
        try:
            return compute()
        except TooLarge as error:
            obstacles.append(error.cause)
        except NoCommonAction:
            return Valuation(ValueStatus.NO_POLICY)
        except (np.linalg.LinAlgError, OverflowError):
            obstacles.append("it is beyond floating point")
    return Valuation.not_computed(obstacles[0])


class Valuer:
    """Value coarse abstractions first: a later search starts from the policies found so far."""

    def __init__(self, decider: Decider) -> None:
        self._decider, self._structure = decider, decider.structure
        self.enumerations = Enumerations(decider.structure)
        self.criterion = self.enumerations.criterion
        self.tensors = TensorFallback(decider.structure, self.enumerations)
        self._optimum: Valuation | None = None
        self._work_tried_on_optimum = 0
        self._found: deque[Valuation] = deque(maxlen=_POLICIES_REMEMBERED)
        self._searched: set[frozenset[Expr]] = set()
        self._bisimulations: list[Decision] = []

    def optimum(self, budget: Budget) -> Valuation:
        """Only the first call works it out. Later ones may give a narrower range."""
        if self._optimum is None:
            ways = [lambda: self._solved(budget), lambda: self.tensors.optimum(budget)]
            self._optimum = attempted(*(ways[::-1] if self.tensors.is_preferred(budget) else ways))
        return self._optimum

    def _solved(self, budget: Budget) -> Valuation:
        core = self._structure.core
        listing, seen = self.enumerations.listing(core, budget), keeping(core)
        labelling = functools.cache(lambda: listing.labelling(seen))
        whole = InducedMDP(
            listing.mdp, seen, lambda: labelling().views(), lambda: labelling().labels
        )
        return whole.valuation(self.enumerations.solution(core, budget), self.criterion)

    def random_play(self, budget: Budget) -> float | None:
        """What uniform play over the available actions earns, where some reward is negative.

        The optimum may then be near 0, and a loss says more as a share of the distance to this.
        """
        with contextlib.suppress(TooLarge):
            mdp = self.enumerations.listing(self._structure.core, budget).mdp
            if mdp.reward.min() >= 0:
                return None
            found = evaluate_in_floats(mdp, np.ones(len(mdp.action)), self.criterion, budget)
            if found.range.width <= 1e-6 * abs(found.value - self.optimum(budget).earned.low):
                return Valuation.of(found).finite
        return None

    def loses_nothing(self, abstraction: Abstraction, bisimulation: bool | None) -> bool:
        """Whether it is known without a number that the best policy loses nothing."""
        is_whole = abstraction.kept_components.issuperset(self._structure.core)
        return bisimulation is True or is_whole or self._bisimulation_in(abstraction) is not None

    def _bisimulation_in(self, abstraction: Abstraction) -> Decision | None:
        shown = _shown(abstraction)
        return next((d for d in self._bisimulations if _shown(d.abstraction) <= shown), None)

    def value(
        self, decision: Decision, bisimulation: bool | None, budget: Budget, *, effort: float = 1.0
    ) -> Valuation:
        """The best value if the abstraction is Markov; else that of the best policy found."""
        abstraction = decision.abstraction
        if self.loses_nothing(abstraction, bisimulation):
            if bisimulation and self._bisimulation_in(abstraction) is None:
                self._bisimulations.append(decision)
            return replace(self.optimum(budget), policy=None)
        if decision.verdict == Verdict.PROVED:
            found = attempted(lambda: self._of_markov(decision, budget.part(share=0.8)))
            if found.status != ValueStatus.NOT_COMPUTED:
                self._found.append(found)
                return found.capped(self.optimum(budget).range.high)
        return self.searched(abstraction, budget, effort=effort)

    def adopt(self, abstraction: Abstraction, value: Valuation) -> None:
        """Later searches start from `value`, which another `Valuer` found for `abstraction`."""
        self._found.append(value)
        self._searched.add(_shown(abstraction))

    def with_ceiling(self, value: Valuation, abstraction: Abstraction, budget: Budget) -> Valuation:
        """`value` under a quick ceiling on all agents that see only `abstraction`."""
        if (
            value.ceiling is not None
            and value.finite is not None
            and not value.range.is_within(WIDE)
        ):
            with contextlib.suppress(TooLarge):
                observed = self.enumerations.observed(abstraction, budget)
                if observed.is_whole:
                    mdp, labels, optimal = observed.mdp, observed.labels, observed.optimal
                    return value.capped(
                        informed_ceiling(mdp, labels, self.criterion, budget, optimal=optimal)
                    )
        return value

    def _of_markov(self, decision: Decision, budget: Budget) -> Valuation:
        return markov_value(self._decider, self.enumerations, decision, budget)

    def policy(self, decision: Decision, value: Valuation, budget: Budget) -> FoundPolicy | None:
        """The policy that earns `value`. Where nothing is lost, it is only now looked for."""
        if value.policy or value.number is None:
            return value.policy
        is_whole = decision.abstraction.kept_components.issuperset(self._structure.core)
        if is_whole and (optimal := self.optimum(budget).policy):
            return optimal
        coarse = self._bisimulation_in(decision.abstraction) or decision
        return attempted(
            lambda: self._solved(budget) if is_whole else self._of_markov(coarse, budget),
            lambda: self.tensors.memoryless(decision.abstraction, budget),
        ).policy

    def searched(
        self,
        abstraction: Abstraction,
        budget: Budget,
        *,
        effort: float = 1.0,
        starts: Sequence[Array] = (),
    ) -> Valuation:
        """The best memoryless policy found, under the optimum as its ceiling.

        `starts` are policies by pair in `enumerations.observed(abstraction)`. The result is no
        worse than they are, or than the policy of a coarser abstraction that was valued before.
        """
        earlier = _with_one_frame_less(abstraction)
        if earlier is not None and _shown(earlier) not in self._searched:
            self.searched(earlier, budget.part(share=0.4), effort=effort)
        shown, ceiling = _shown(abstraction), self.optimum(budget).range.high
        ways = [
            lambda: self._search(abstraction, budget, effort, starts),
            lambda: self.tensors.memoryless(abstraction, budget),
        ]
        tensors_first = not starts and self.tensors.is_preferred(budget)
        found = attempted(*(ways[::-1] if tensors_first else ways))
        coarser = (one for one in self._found if one.policy and _shown(one.policy.seen) <= shown)
        found = replace(max([found, *coarser], key=_worth), ceiling=math.inf).capped(ceiling)
        self._found.append(found)
        self._searched.add(shown)
        return found

    def _search(
        self, abstraction: Abstraction, budget: Budget, effort: float, starts: Sequence[Array]
    ) -> Valuation:
        budget.spend()
        observed = self.enumerations.observed(abstraction, budget)
        tables = find_memoryless_policy(
            observed.mdp,
            observed.labels,
            self.criterion,
            budget.part(share=0.7),
            optimal=observed.optimal,
            starts=[*starts, *self._coarser_policy(observed)],
            seed=self._decider.seed,
            effort=effort,
        ).probabilities
        return self.of_tables(observed, tables, budget)

    def _coarser_policy(self, observed: ObservedMDP) -> Iterator[Array]:
        """The best policy so far that can be played on what `observed` shows."""
        for one in sorted(self._found, key=_worth, reverse=True):
            seen = one.policy.seen if one.policy else None
            if seen is None or not seen.reads <= observed.seen.reads:
                continue
            if not _shown(seen) <= _shown(observed.seen):
                coarse, by_label = (
                    observed.listing.labels(seen),
                    np.zeros(len(observed.labels), int),
                )
                by_label[observed.labels] = coarse
                if not np.array_equal(by_label[observed.labels], coarse):
                    continue
            assert one.policy
            if len(one.policy.changes) * len(observed.mdp.action) <= _MOST_ENTRIES_IN_A_START:
                yield one.policy.by_pair(observed.listing, self.criterion.horizon)
            return

    def of_tables(self, observed: ObservedMDP, tables: Array, budget: Budget) -> Valuation:
        """What a policy by step, label and action earns. A single step stands for all."""
        played = functools.partial(as_read_back, PolicySpace(observed.mdp, observed.labels), tables)
        policy = FoundPolicy.of_tables(observed.seen, observed.labelling, tables)
        return self.of_policy(observed.mdp, lambda exact: played(exact=exact), budget, policy)

    def of_policy(
        self,
        mdp: SparseMDP,
        weights: Callable[[bool], PairPolicy],
        budget: Budget,
        table: FoundPolicy | None = None,
    ) -> Valuation:
        """What a policy earns. `weights` gives it by pair: in floats, or if asked exactly."""

        def valuation(solution: Solution) -> Valuation:
            return replace(Valuation.of(solution), policy=table, exactly=exactly)

        def exactly(budget: Budget) -> Valuation:
            return valuation(evaluate_exactly(mdp, weights(True), self.criterion, budget))

        found = evaluate_policy(mdp, weights(False), self.criterion, budget, lambda: weights(True))
        return valuation(found)

    def priced(
        self, value: Valuation, budget: Budget, limit: MaxLoss | None = None
    ) -> tuple[Valuation, Loss]:
        """`value` and its loss, in rationals if rounding blurs that and the model is small."""
        optimum = self.optimum(budget)
        loss = Loss.between(optimum, value)
        of_policy = replace(loss, range=loss.of_policy)
        work = _WORK_ON_A_LOSS * (not loss.of_policy.is_within(_WIDE_LOSS))
        if limit and limit.judge(of_policy, optimum) == Gate.NOT_SHOWN:
            work = _WORK_ON_THE_GATE
        if not work or value.exactly is None or loss.exact is not None or loss.number is None:
            return value, loss
        with contextlib.suppress(TooLarge):
            optimum = self._exact_optimum(budget.part(share=0.5, work=work), work)
            if value.exact is None:
                exact = value.exactly(budget.part(share=0.8, work=work))
                value = replace(exact, ceiling=value.ceiling)
        value = value.capped(optimum.range.high)
        return value, Loss.between(optimum, value)

    def _exact_optimum(self, budget: Budget, work: int) -> Valuation:
        optimum = self.optimum(budget)
        if optimum.exact is not None:
            return optimum
        if optimum.exactly is None or work <= self._work_tried_on_optimum:
            raise TooLarge("it is too large to solve in rationals", Limit.WORK)
        self._work_tried_on_optimum = work
        self._optimum = optimum.exactly(budget)
        return self._optimum


def _shown(abstraction: Abstraction) -> frozenset[Expr]:
    return frozenset(rule.expr for rule in abstraction.entries.values() if rule.expr.reads)


def _worth(value: Valuation) -> tuple[bool, float]:
    return value.number is not None, value.number or 0.0


def _with_one_frame_less(abstraction: Abstraction) -> Abstraction | None:
    """Without the entries that look back furthest; None if none looks back."""
    lags = {name: memory.steps for name, memory in abstraction.memory.items()}
    if not (oldest := max((lags.get(name, 0) for name in abstraction.reads), default=0)):
        return None
    return only(abstraction, lambda reads: all(lags.get(name, 0) < oldest for name in reads))
