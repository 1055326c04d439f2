"""Each theorem as it holds, and as it is printed where that differs. docs/theory.md words them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from absel_verify.analysis.off_policy import noise_conditions as noise
from absel_verify.paper.theory import generators as cases
from absel_verify.paper.theory import hypotheses as h
from absel_verify.paper.theory.case import TheoremCase

Condition = Callable[[TheoremCase], h.Fault]


def _drops_something(case: TheoremCase) -> bool:
    """Some states that can be reached look alike, under the kept set or under a candidate."""
    ground = case.ground
    views = case.selection.candidates if case.model.selection else [case.seen]
    return any(ground.unfixed(view, ground.states) for view in views)


@dataclass(frozen=True)
class Statement:
    """A case *qualifies* if it meets the hypotheses, and is `telling` rather than trivial."""

    name: str
    text: str
    cases: cases.Cases
    hypotheses: Mapping[str, Condition]
    conclusion: Condition
    telling: Callable[[TheoremCase], bool] = _drops_something
    coq: str | None = None  # its name in proofs/

    def unmet(self, case: TheoremCase, without: str | None = None) -> h.Fault:
        return h.first(holds(case) for name, holds in self.hypotheses.items() if name != without)


def _noise_conditions(apart: bool = False) -> dict[str, Condition]:
    return {
        "A": lambda c: noise.outputs_violation(c.ground, c.seen, c.noise),
        "B at each step": lambda c: noise.step_violation(c.ground, c.seen, c.noise, apart),
        "B at the start": lambda c: noise.start_violation(c.ground, c.seen, c.noise, apart),
    }


def _kept_markov(case: TheoremCase) -> h.Fault:
    return h.markov(case.ground, case.seen)


def _gathering_markov(case: TheoremCase) -> h.Fault:
    return h.first(
        _kept_markov(TheoremCase(case.model, policy.columns)) for policy in case.policies
    )


def _candidates_markov(case: TheoremCase) -> h.Fault:
    return h.candidates_markov(case.ground, case.selection)


def _varies(case: TheoremCase) -> bool:
    return len(case.ground.states) > 1


_BANDIT: dict[str, Condition] = {
    "bandit": lambda c: h.bandit(c.model),
    "candidates fix the actions": lambda c: h.candidates_fix_actions(c.ground, c.selection),
}
_BLIND: dict[str, Condition] = {"blind switch": lambda c: h.blind_switch(c.selection)}
_NESTED: dict[str, Condition] = {"nested": lambda c: h.nested(c.selection)}

STATEMENTS = (
    Statement(
        "theorem-1",
        "With (A) and (B), the kept components are Markov.",
        cases.splits,
        _noise_conditions(),
        _kept_markov,
        coq="theorem_1",
    ),
    Statement(
        "theorem-2",
        "A bandit's selection task is Markov, if the switch is blind.",
        cases.selection_tasks(bandit_share=5, context_share=1),
        _BLIND | _BANDIT,
        h.task_markov,
        coq="theorem_2",
    ),
    Statement(
        "theorem-3-condition-1",
        "Acting on part of a Markov abstraction for a whole episode leaves its updates unbiased.",
        cases.updates(exploratory=False, switching=False),
        {"subset": h.acts_within, "Markov": _kept_markov},
        h.unbiased,
        coq="theorem_3_subset",
    ),
    Statement(
        "theorem-3-condition-1-switching",
        "With (A) and (B), acting on part of it is unbiased whatever was done before.",
        cases.updates(exploratory=False, switching=True),
        {"subset": h.acts_within, **_noise_conditions()},
        h.unbiased,
        coq="theorem_3_condition_1",
    ),
    Statement(
        "theorem-3-condition-2",
        "With (A) and (B), steps on which the ε-coin fired are unbiased.",
        cases.updates(exploratory=True, switching=True),
        _noise_conditions(),
        h.unbiased,
        coq="theorem_3_condition_2",
    ),
    Statement(
        "theorem-4",
        "With Markov candidates and a blind switch, the selection task is Markov.",
        cases.selection_tasks(bandit_share=0, context_share=1),
        _BLIND | {"Markov candidates": _candidates_markov},
        h.task_markov,
        coq="theorem_4",
    ),
    Statement(
        "theorem-4-converse",
        "If the selection task is Markov, so is every candidate that is always available.",
        cases.selection_tasks(bandit_share=0, context_share=3),
        {"always available": h.always_available, "Markov task": h.task_markov},
        _candidates_markov,
        coq="theorem_4_converse",
    ),
    Statement(
        "theorem-5",
        "With nesting, a context fixed by S0, (A), and (B) given H too, Definition 9 holds.",
        cases.context_tasks,
        _NESTED
        | {"context fixed": lambda c: h.context_fixed(c.ground, c.selection)}
        | _noise_conditions(apart=True),
        h.relevant_part_markov,
        coq="theorem_5",
    ),
    Statement(
        "theorem-6",
        "With nesting, and available switches that S0 fixes, a bandit's task is Markov.",
        cases.selection_tasks(bandit_share=5, context_share=6),
        _NESTED
        | _BANDIT
        | {"switches fixed": lambda c: h.context_fixed(c.ground, c.selection, offers_only=True)},
        h.task_markov,
        coq="theorem_6",
    ),
    Statement(
        "switch-update",
        "Equation 12 is unbiased for a deterministic policy, on its own steps or the coin's.",
        cases.switch_updates,
        {
            "own or coin": h.own_or_coin,
            "deterministic": h.deterministic,
            "equally many actions": h.equally_many_actions,
        },
        h.switch_unbiased,
        _varies,
        coq="switch_update_unbiased",
    ),
    Statement(
        "component-types",
        "If all that is dropped is irrelevant, the rest is a bisimulation; noise is independent.",
        cases.subsets,
        {"all irrelevant": h.all_irrelevant},
        h.types_agree,
    ),
)

# Each of these has counterexamples. No action is withheld in them, so that none fails only on our
# own clause that an abstraction fixes the available actions.
_ALL_AVAILABLE: dict[str, Condition] = {
    "all actions available": lambda c: (
        "actions are withheld" if c.model.available.expr.reads else None
    )
}
_BOTH_MARKOV: dict[str, Condition] = {"Markov": _kept_markov, "other Markov": _gathering_markov}
AS_PRINTED = (
    Statement(
        "theorem-1",
        "Dropping components that are each irrelevant or independent is Markov.",
        cases.splits,
        _ALL_AVAILABLE | {"irrelevant or independent": h.irrelevant_or_independent},
        _kept_markov,
    ),
    Statement(
        "theorem-3-condition-1",
        "Between Markov abstractions, data from a subset is unbiased.",
        cases.updates(exploratory=False, switching=True),
        _ALL_AVAILABLE | {"subset": h.acts_within} | _BOTH_MARKOV,
        h.unbiased,
    ),
    Statement(
        "theorem-3-condition-2",
        "Between Markov abstractions, exploratory steps are unbiased.",
        cases.updates(exploratory=True, switching=False),
        _ALL_AVAILABLE | _BOTH_MARKOV,
        h.unbiased,
    ),
    Statement(
        "theorem-5",
        "With Markov candidates that hold a Markov switch abstraction, Definition 9 holds.",
        cases.context_tasks,
        _ALL_AVAILABLE | _NESTED | {"Markov switch": _kept_markov, "Markov": _candidates_markov},
        h.task_meets_definition_9,
    ),
    Statement(
        "switch-update",
        "Equation 12 is unbiased for data from a subset, or when the coin fired.",
        cases.switch_updates,
        _ALL_AVAILABLE | {"subset": lambda c: h.acts_within(c) if c.behaviour else None},
        h.switch_unbiased,
        _varies,
    ),
)
