"""SPUDD's format for factored MDPs, with the observations of Symbolic Perseus."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.formats.importers.spudd.diagrams import (
    Combination,
    Diagram,
    Variable,
    operands_of,
    tested_in,
)
from absel_verify.formats.importers.spudd.parsing import Placed, SpuddParser
from absel_verify.formats.importers.tables import among, drawn, lookup
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    Const,
    Expr,
    Kind,
    make,
    next_value,
    substitute,
)
from absel_verify.model.factored_mdp import HIDDEN, OBSERVED, Component, Model, component, keeping
from absel_verify.model.spec.builder import CRITERION_KEYS, with_criterion
from absel_verify.model.spec.located import blaming
from absel_verify.model.validation import refuse_cycles


def read_spudd(path: PathLike, constants: Mapping[str, object]) -> Model:
    """The model of a file. `constants` may set its `discount` and `horizon`."""
    parser, place = SpuddParser(path), Place(str(path))
    try:
        file = parser.parse()
        assembly = _SpuddAssembly(parser, place)
        components, reward = assembly.components(), assembly.reward()
    except RecursionError:
        cause = "a diagram depends on too many variables"
        raise InputError(cause, "Write it as a sum or product of smaller ones.", place) from None
    if {*file.settings, *constants}.isdisjoint(CRITERION_KEYS):
        raise InputError("the discount is missing", "Add a line such as 'discount 0.9'.", place)
    seen = file.observations
    model = Model(
        name=parser.tokens.name,
        actions=tuple(file.actions),
        components=components,
        reward=reward,
        abstractions={OBSERVED: keeping(seen, OBSERVED)} if seen else {},
        notes=parser.tokens.rounding.notes,
    )
    refuse_cycles(model)
    for key in sorted(file.settings.keys() & CRITERION_KEYS):
        number, line = file.settings[key]
        model = with_criterion(model, {key: number}, line)
    return with_criterion(model, constants, place)


class _SpuddAssembly:
    def __init__(self, parser: SpuddParser, place: Place) -> None:
        self.file, self.diagrams, self.tokens = parser.file, parser.diagrams, parser.tokens
        self.place, self.note = place, parser.tokens.rounding.note
        self._draws: dict[tuple[Diagram, Variable], Expr] = {}

    def components(self) -> dict[str, Component]:
        starts, found = self._starts(), {}
        for name, own in self.file.entered.items():
            values = (*own.values, *[HIDDEN] * (name not in self.file.current))
            start, place = starts.get(name, Const(HIDDEN)), replace(self.place, part=name)
            found[name] = component(name, values, start, self._next(name), place)
        return found

    def _next(self, name: str) -> Expr:
        rules: dict[tuple[Value, ...], Expr] = {}
        is_observed = name not in self.file.current
        for label, action in self.file.actions.items():
            if name not in action.rules:
                fix = "Add it under observe." if is_observed else f"Add '{name} (SAME{name})'."
                raise InputError(f"action {label} has no diagram for '{name}'", fix, action.place)
            with blaming(replace(action.rules[name].place, part=f"{name} under {label}")):
                diagram = self.diagrams.worked_out(action.rules[name].diagram)
                rule = self._draw(diagram, self.file.entered[name])
            is_old = any(variable.var is None for variable in tested_in(diagram))
            if is_observed and is_old and {var.kind for var in rule.reads} == {Kind.NOW}:
                self.note("Observations with no primed variable are of the state entered.")
                rule = substitute(rule, {var: next_value(var.name) for var in rule.reads})
            rules[label,] = rule
        return lookup([ACTION], rules)

    def _draw(self, diagram: Diagram, own: Variable) -> Expr:
        def leaf(weights: Sequence[Number]) -> Expr:
            _refuse_negative(weights)
            if not (self.file.unnormalized and any(weights)):
                self.tokens.check_row(weights, "the probabilities")
            return drawn(dict(zip(own.values, weights, strict=True)))

        if (diagram, own) not in self._draws:
            weights = self.diagrams.weights(diagram, own)
            self._draws[diagram, own] = self.diagrams.expression(weights, leaf)
        return self._draws[diagram, own]

    def _starts(self) -> dict[str, Expr]:
        file = self.file
        starts = {name: drawn(dict.fromkeys(v.values, 1)) for name, v in file.current.items()}
        stated = {}
        for name, (diagram, place) in file.belief.items():
            with blaming(replace(place, part=f"belief of {name}")):
                stated[name] = self._draw(self.diagrams.worked_out(diagram), file.current[name])
                if any(var.kind != Kind.NOW for var in stated[name].reads):
                    raise InputError("it reads a primed variable", "Take off the prime.")
        if file.init:
            with blaming(replace(file.init.place, part="init")):
                stated = self._conditionals(file.init)
        elif not file.belief:
            self.note("The file gives no init, so every state is as likely to start.")
        return starts | stated

    def _conditionals(self, init: Placed) -> dict[str, Expr]:
        """Each variable given the earlier ones, by summing the later ones out of the product."""
        diagrams, found = self.diagrams, {}
        factors = list(map(diagrams.worked_out, operands_of(init.diagram, operator.mul)))
        if frozenset().union(*map(tested_in, factors)) - set(self.file.current.values()):
            fix = "Branch on the variables without primes, down to single numbers."
            raise InputError("it is no distribution of the first state", fix)
        for name, own in reversed(self.file.current.items()):
            if not (reading := tuple(factor for factor in factors if own in tested_in(factor))):
                continue

            def leaf(weights: Sequence[Number], own: Variable = own) -> Expr:
                _refuse_negative(weights)
                is_possible = any(weights)  # else the earlier variables never come to this
                chances = weights if is_possible else [1] * len(weights)
                return drawn(dict(zip(own.values, chances, strict=True)))

            joint = diagrams.worked_out(Combination(operator.mul, reading))
            found[name] = self.diagrams.expression(diagrams.cases(joint, own), leaf)
            factors = [factor for factor in factors if own not in tested_in(factor)]
            factors.append(diagrams.summed_over(joint, own))
        if not all(isinstance(factor, Number) and factor > 0 for factor in factors):
            raise InputError("no state has a positive probability", "Correct it.")
        return found

    def reward(self) -> tuple[Rule, ...]:
        """A term for each of those of the reward and the costs, however many actions share it."""
        paying: dict[tuple[Expr, int], list[Value]] = defaultdict(list)
        earned = self._terms(self.file.reward, "reward", sign=1)
        for label, action in self.file.actions.items():
            seen: Counter[Expr] = Counter()
            for term in [*earned, *self._terms(action.cost, f"cost of {label}", sign=-1)]:
                seen[term] += 1
                paying[term, seen[term]].append(label)
        terms = (
            term if len(labels) == len(self.file.actions) else _only_under(labels, term)
            for (term, _), labels in paying.items()
            if term is not FALSE
        )
        return tuple(Rule(term, replace(self.place, part="reward"), numeric=True) for term in terms)

    def _terms(self, given: Placed | None, part: str, sign: int) -> list[Expr]:
        if given is None:
            return []
        with blaming(replace(given.place, part=part)):
            return [
                self.diagrams.expression(
                    [self.diagrams.worked_out(term)], lambda amounts: Const(sign * amounts[0])
                )
                for term in operands_of(given.diagram, operator.add)
            ]


def _only_under(actions: Sequence[Value], term: Expr) -> Expr:
    return make(ops.IF, among(ACTION, actions), term, FALSE)


def _refuse_negative(weights: Sequence[Number]) -> None:
    if min(weights) < 0:
        raise InputError("a probability is negative", "Keep it within 0 to 1.")
