"""The abstraction-selection task (van Seijen, Whiteson and Kester, sections 5.2.2, 6.1 and 7.2).

M+ is an ordinary model: the old one with a selector and one switch action a candidate. A switch
pays nothing and moves only the selector. μ+ is an ordinary context-specific abstraction of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from absel_verify.core.errors import InputError, Place
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    make,
    next_value,
    now,
    substitute,
)
from absel_verify.model.factored_mdp import (
    HIDDEN,
    Abstraction,
    Component,
    CriterionKind,
    Model,
    Selection,
)

TASK_ABSTRACTION = "selection"
CHOOSING, ENDED = "nothing yet", "ended"
MAX_CANDIDATES = 250


def selector_of(task: Model) -> str:
    return next(iter(task.components))


def switch_to(candidate: Abstraction) -> str:
    return f"switch to {candidate.name}"


def task_of(model: Model, selection: Selection, *, timed: bool = True) -> Model:
    """M+, whose one abstraction is μ+ and whose first component is the selector.

    Without `timed` the discount and the horizon, which change no verdict, are left out.
    """
    if len(selection.candidates) > MAX_CANDIDATES:
        cause = f"there are over the limit of {MAX_CANDIDATES} candidates"
        raise InputError(cause, "List fewer under selection.", Place(model.name))
    return _Extender(model if timed else replace(model, discount=1, horizon=None), selection).task()


def _one_of(expr: Expr, values: Sequence[object]) -> Expr:
    return make(ops.IN, expr, Const(tuple(values)))


class _Extender:
    def __init__(self, model: Model, selection: Selection) -> None:
        self.model, self.selection = model, selection
        self.name = "selected"
        while any(
            self.name in names for names in (model.components, model.locals, model.constants)
        ):
            self.name += "_"
        self.switches = tuple(map(switch_to, selection.candidates))
        self.using = tuple(f"using {candidate.name}" for candidate in selection.candidates)
        self.switching = _one_of(ACTION, self.switches)

    def _regular(self, rule: Rule, otherwise: Expr) -> Rule:
        return rule.rewritten(make(ops.IF, self.switching, otherwise, rule.expr))

    def task(self) -> Model:
        model = self.model
        values = (CHOOSING, *self.using, ENDED)
        selector = Component(self.name, values, Rule(Const(CHOOSING)), Rule(self._next_selector()))
        components = {
            name: replace(part, next=self._regular(part.next, now(name)))
            for name, part in model.components.items()
        }
        horizon, notes = self._timing()
        ends = model.episodic or model.discount < 1
        return Model(
            name=f"the selection task of {model.name}",
            actions=(*model.actions, *self.switches),
            components={self.name: selector, **components},
            locals={name: self._regular(rule, FALSE) for name, rule in model.locals.items()},
            reward=tuple(self._regular(term, FALSE) for term in model.reward),
            terminal=Rule(make(ops.EQUAL, next_value(self.name), Const(ENDED)) if ends else FALSE),
            available=model.available.rewritten(self._available()),
            episodic=ends,
            horizon=horizon,
            reward_noise=model.reward_noise,
            abstractions={TASK_ABSTRACTION: self._abstraction()},
            families=model.families,
            constants=model.constants,
            estimated=model.estimated,
            hidden=model.hidden,
            notes=(*model.notes, *notes),
        )

    def _timing(self) -> tuple[int | None, list[str]]:
        """Switches take no time in the paper, and a step here; make up for it where one can."""
        model, selection, notes = self.model, self.selection, []
        horizon = model.horizon if model.discount else 1
        if 0 < model.discount < 1:
            notes.append("The discount is a chance of ending after each regular action.")
        if selection.always and model.criterion == CriterionKind.AVERAGE:
            notes.append("Every other step is a switch, which halves the average reward.")
        elif selection.context and model.criterion in (
            CriterionKind.AVERAGE,
            CriterionKind.HORIZON,
        ):
            notes.append("Switches at borders count as steps, which can lower the value.")
        if horizon is None:
            return None, notes
        return 2 * horizon if selection.always else horizon + 1, notes

    def _next_selector(self) -> Expr:
        context, discount = self.selection.context, self.model.discount
        resets: Expr = TRUE if self.selection.always else FALSE
        if context and not self.selection.always:
            entered = substitute(
                context.expr, {var: next_value(var.name) for var in context.expr.reads}
            )
            resets = make(ops.NOT, make(ops.EQUAL, context.expr, entered))
        stops = make(ops.BERNOULLI, Const(1 - discount)) if discount else FALSE
        result = make(ops.IF, resets, Const(CHOOSING), now(self.name))
        result = make(ops.IF, make(ops.ANY, self.model.terminal.expr, stops), Const(ENDED), result)
        for switch, using in zip(self.switches, self.using, strict=True):
            result = make(ops.IF, make(ops.EQUAL, ACTION, Const(switch)), Const(using), result)
        return result

    def _available(self) -> Expr:
        context, offered = self.selection.context, self.switching
        for value, positions in (self.selection.offers or {}).items():
            assert context is not None
            listed = _one_of(ACTION, [self.switches[k] for k in positions])
            offered = make(ops.IF, make(ops.EQUAL, context.expr, Const(value)), listed, offered)
        regular = self._regular(self.model.available, FALSE).expr
        return make(ops.IF, make(ops.EQUAL, now(self.name), Const(CHOOSING)), offered, regular)

    def _abstraction(self) -> Abstraction:
        views = [self.selection.switch, *self.selection.candidates]
        labels = dict.fromkeys([*self.model.components, *(k for v in views for k in v.entries)])
        entries = {self.name: Rule(now(self.name))}
        for label in labels:
            first, *others = (
                view.entries[label].expr if label in view.entries else Const(HIDDEN)
                for view in views
            )
            for using, shown in reversed(list(zip(self.using, others, strict=True))):
                first = make(ops.IF, make(ops.EQUAL, now(self.name), Const(using)), shown, first)
            entries[label] = Rule(first)
        return Abstraction(TASK_ABSTRACTION, entries)
