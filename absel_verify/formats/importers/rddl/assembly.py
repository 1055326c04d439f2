"""Putting the grounded rules, the joint actions and the settings together as a model."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from absel_verify.formats.importers.rddl import problem as kinds
from absel_verify.formats.importers.rddl.actions import (
    Choice,
    JointAction,
    conjuncts,
    joint_actions,
)
from absel_verify.formats.importers.rddl.functions import gathered, negation
from absel_verify.formats.importers.rddl.grounding import Grounder
from absel_verify.formats.importers.rddl.integers import (
    MAX_INTEGER,
    Bounds,
    allowed_integers,
    closed_values,
)
from absel_verify.formats.importers.rddl.parsing import Tree
from absel_verify.formats.importers.rddl.problem import RddlProblem, ground_name
from absel_verify.formats.importers.rddl.type_check import check_types
from absel_verify.formats.importers.tables import among
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    make,
    next_value,
    now,
    substitute,
    table,
)
from absel_verify.model.expressions.value_sets import Ranges
from absel_verify.model.factored_mdp import HIDDEN, OBSERVED, Component, Model, keeping
from absel_verify.model.spec.builder import with_criterion
from absel_verify.model.spec.located import blaming
from absel_verify.model.validation import refuse_cycles
from absel_verify.simulation.sampler import Sampler

_TRIAL_STEPS = 8


def model_of(problem: RddlProblem, name: str | None) -> Model:
    check_types(problem)
    model = _Assembly(problem).model(name or problem.instance.name)
    _try_out(model)
    return model


def _try_out(model: Model) -> None:
    """An RDDL rule need only be valid where it is reached, so it is checked as it is used."""
    sampler, rng = Sampler(model), random.Random(0)
    state = sampler.start(rng.random)
    for _ in range(_TRIAL_STEPS):
        state, _, ended = sampler.step(
            state, rng.choice(sampler.available_actions(state)), rng.random
        )
        if ended:
            return


class _Assembly:
    def __init__(self, problem: RddlProblem) -> None:
        self.problem, self.instance = problem, problem.instance
        self.states, self.sensors, self.choices = (
            {ground_name(fluent.name, objects): (fluent, objects) for fluent, objects in found}
            for found in map(problem.of_kind, (kinds.STATE, kinds.OBSERVATION, kinds.ACTION))
        )
        if not self.states:
            raise problem.error(problem.domain, "there is no state-fluent", "Declare one.")
        self.starts = {name: problem.initial(*ground) for name, ground in self.states.items()}
        self.values: dict[str, Sequence[Value]] = {
            name: values
            for name, (fluent, _) in (self.states | self.choices).items()
            if (values := problem.values_of(fluent))
        }
        self.grounder = Grounder(problem, self.values)
        self.note = problem.rounding.note
        self.preconditions: list[Expr] = []
        domain = problem.domain
        self.assumptions = self._constraints([*domain.preconds, *domain.constraints])
        self.invariants = self._constraints(domain.invariants)
        self._bound_integers()
        for name, (fluent, _) in self.sensors.items():
            self.starts[name] = HIDDEN
            if values := problem.values_of(fluent):
                self.values[name] = (*values, HIDDEN)

    def model(self, name: str) -> Model:
        problem, grounder = self.problem, self.grounder
        # First, so that too many of them are refused before the rules are grounded.
        actions = self._actions()
        rules = {k: grounder.rule(*ground) for k, ground in (self.states | self.sensors).items()}
        place = replace(problem.place(problem.domain.reward), part="reward")
        reward = Rule(grounder.section(problem.domain.reward, "reward"), place, numeric=True)
        endings = [self._condition(tree, "termination", [Kind.NOW]) for tree in problem.endings]
        played, done = self._played(actions), dict[Expr, Expr]()

        def acting(rule: Rule) -> Rule:
            return rule.rewritten(substitute(rule.expr, played, done))

        def values_of(var: Var) -> Sequence[Value]:
            return tuple(actions) if var is ACTION else self.values[var.name]

        rules = {name: acting(rule) for name, rule in rules.items()}
        local_rules = {name: acting(rule) for name, rule in grounder.locals.items()}
        available = self._available(actions)
        guarded = {var.name for part in self.invariants for var in part.reads}
        self.values |= closed_values(
            {name: start for name, start in self.starts.items() if name not in self.values},
            {
                name: self.values[name]
                for name, (fluent, _) in self.states.items()
                if fluent.range == "int" and name in guarded and name in self.values
            },
            rules,
            local_rules,
            available.expr,
            values_of,
        )
        model = Model(
            name=name,
            actions=tuple(actions),
            components={name: self._component(name, rule) for name, rule in rules.items()},
            locals=local_rules,
            reward=(acting(reward),),
            available=available,
            families=self._families(),
            abstractions={OBSERVED: keeping(self.sensors, OBSERVED)} if self.sensors else {},
        )
        refuse_cycles(model)
        horizon = getattr(self.instance, "horizon", None)
        criterion = {
            "discount": problem.exact(getattr(self.instance, "discount", 1)),
            "horizon": horizon if type(horizon) is int else None,
        }
        model = with_criterion(model, criterion, problem.place(self.instance))
        model = self._ending(model, endings)
        return model.with_notes(problem.rounding.notes)

    def _ending(self, model: Model, endings: Sequence[Expr]) -> Model:
        """`model` with its terminal condition, which a broken invariant meets as well."""
        place = replace(self.problem.place([*self.problem.endings, None][0]), part="termination")
        if self._at_start(gathered(ops.ANY, endings)) is TRUE:
            self.note("The first state is terminal, so nothing happens or is earned.")
            idle = {
                name: replace(part, next=part.next.rewritten(now(name)))
                for name, part in model.components.items()
            }
            over = Rule(TRUE, place, numeric=True)
            return replace(
                model, components=idle, reward=(), available=over, terminal=over, episodic=True
            )
        if breakable := _not_shown_to_hold(self.invariants, model):
            self.note("A step that breaks a state-invariant ends the episode.")
        if _not_shown_to_hold(self.assumptions, model):
            self.note("Constraints that read no action are taken to hold in every state.")
        ends = gathered(ops.ANY, [*endings, *map(negation, breakable)])
        ends = substitute(ends, {var: next_value(var.name) for var in ends.reads})
        return replace(model, terminal=Rule(ends, place, numeric=True), episodic=ends is not FALSE)

    def _at_start(self, condition: Expr) -> Expr:
        start = {var: Const(self.starts[var.name]) for var in condition.reads}
        return substitute(condition, start)

    def _condition(self, tree: Tree, section: str, kinds_read: Sequence[str]) -> Expr:
        expr, rules = self.grounder.section(tree, section), self.grounder.locals
        while named := {v: rules[v.name].expr for v in expr.reads if v.kind == Kind.LOCAL}:
            expr = substitute(expr, named)
        if expr.random:
            raise self.problem.error(tree, f"{section} may not draw", "Draw into a state-fluent.")
        for var in sorted(expr.reads):
            if var.kind not in kinds_read:
                cause = f"{section} cannot read {var.name}" + "'" * (var.kind == Kind.NEXT)
                raise self.problem.error(tree, cause, "It can read the current state.")
        return expr

    def _constraints(self, trees: Sequence[Tree]) -> list[Expr]:
        """The parts that read only the state. Those that read an action are preconditions."""
        on_states = []
        for tree in trees:
            for part in conjuncts([self._condition(tree, "a constraint", (Kind.NOW, Kind.CHOICE))]):
                if any(var.kind == Kind.CHOICE for var in part.reads):
                    self.preconditions.append(part)
                elif self._at_start(part) is FALSE:
                    cause = "this constraint does not hold at the start"
                    raise self.problem.error(tree, cause, "Check the instance's values.")
                else:
                    on_states.append(part)
        return on_states

    def _bounds(self) -> Bounds:
        return Bounds(lambda var: self.values.get(var.name))

    def _bound_integers(self) -> None:
        """One integer's bounds can follow from another's, so go on while any are found."""
        on_states = [*self.assumptions, *self.invariants]
        every = [(now(name), on_states) for name in self.states]
        every += [(Var(Kind.CHOICE, name), self.preconditions) for name in self.choices]
        known = -1
        while known < (known := len(self.values)):
            bounds = self._bounds()
            for var, conditions in every:
                if var.name not in self.values and (
                    values := allowed_integers(var, conditions, bounds)
                ):
                    self.values[var.name] = values
        for name, (fluent, _) in self.choices.items():
            if name not in self.values:
                cause = f"the action-fluent '{name}' is not seen to stay within ±{MAX_INTEGER:,}"
                fix = "Bound it on both sides under action-preconditions."
                raise self.problem.error(fluent, cause, fix)

    def _actions(self) -> dict[str, JointAction]:
        choices = []
        for name, ground in self.choices.items():
            default = self.problem.initial(*ground)
            values = sorted(self.values[name], key=default.__ne__)
            choices.append(Choice(Var(Kind.CHOICE, name), [*values[:1], *values[:0:-1]], default))
        if not choices:
            return {"noop": JointAction({}, TRUE)}
        limit = getattr(self.instance, "max_nondef_actions", "pos-inf")
        concurrency = math.inf if limit == "pos-inf" else int(limit)
        with blaming(self.problem.place(self.instance)):
            found = joint_actions(choices, self.preconditions, concurrency, self._bounds())
        if not found:
            cause = "no action meets the preconditions and max-nondef-actions"
            raise self.problem.error(self.instance, cause, "Relax one of them.")
        return {self._action_name(action): action for action in found}

    def _action_name(self, action: JointAction) -> str:
        def shown(name: str, value: Value) -> str:
            if self.choices[name][0].range != "bool":
                return f"{name}={value}"
            return name if value else f"~{name}"

        idle = "noop()" if "noop" in self.choices else "noop"
        return "+".join(shown(var.name, value) for var, value in action.changed.items()) or idle

    def _played(self, actions: dict[str, JointAction]) -> dict[Var, Expr]:
        """Each action fluent's value, as an expression of the joint action."""
        setting: dict[Var, dict[Value, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, action in actions.items():
            for var, value in action.changed.items():
                setting[var][value].append(name)
        played = {}
        for name, (fluent, objects) in self.choices.items():
            expr: Expr = Const(self.problem.initial(fluent, objects))
            for value, names in setting[Var(Kind.CHOICE, name)].items():
                if fluent.range == "bool":
                    expr = among(ACTION, names) if value else negation(among(ACTION, names))
                else:
                    expr = make(ops.IF, among(ACTION, names), Const(value), expr)
            played[Var(Kind.CHOICE, name)] = expr
        return played

    def _available(self, actions: dict[str, JointAction]) -> Rule:
        place = replace(self.problem.place(self.problem.domain), part="action-preconditions")
        rows = [((name,), a.condition) for name, a in actions.items() if a.condition is not TRUE]
        expr = table([ACTION], [*rows, ((ops.ANYTHING,), TRUE)]) if rows else TRUE
        return Rule(expr, place, numeric=True)

    def _component(self, name: str, rule: Rule) -> Component:
        values = tuple(self.values[name])
        allowed = frozenset(values)
        start = Rule(Const(self.starts[name]), rule.place, allowed)
        return Component(name, values, start, replace(rule, values=allowed))

    def _families(self) -> dict[str, tuple[str, ...]]:
        families = defaultdict(list)
        for name, (fluent, objects) in (self.states | self.sensors).items():
            if objects:
                families[fluent.name].append(name)
        return {name: tuple(members) for name, members in families.items()}


def _not_shown_to_hold(conditions: Sequence[Expr], model: Model) -> list[Expr]:
    """The conditions that might fail among the values that the components' rules can give."""

    def entered(var: Var) -> Iterable[Value]:
        part = model.components[var.name]
        return set(part.values).intersection(model.ranges.of(part.next.expr).values or part.values)

    ranges = Ranges(entered)
    return [condition for condition in conditions if ranges.of(condition) != ({1}, True)]
