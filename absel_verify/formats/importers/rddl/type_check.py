"""RDDL's types. Grounding forgets them, and would read `size == 1` as false for ever."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum

from absel_verify.core.errors import InputError
from absel_verify.formats.importers.rddl.parsing import Parts, Tree
from absel_verify.formats.importers.rddl.problem import RddlProblem


class Numeric(IntEnum):
    """Each may stand where a later one is wanted."""

    BOOL = 0
    INT = 1
    REAL = 2


# A set names the object types that a value may have: two enumerations can share a literal.
# None is the type of what grounding will refuse, with a better message.
Type = Numeric | frozenset[str] | None
Variables = Mapping[str, str]

_LOGICAL = ("^", "&", "|", "~", "=>", "<=>")
_ARITHMETIC = ("+", "-", "*")
_ORDERS = ("<", "<=", ">", ">=")
_WHOLE_FUNCTIONS = ("sgn", "round", "floor", "ceil")
_CLOSED_FUNCTIONS = ("abs", "min", "max", "pow", "fmod")
_FIXES = {
    Numeric.BOOL: "Compare it, as in x > 0; and bracket what ~ applies to.",
    Numeric.INT: "Make it whole with floor[...], round[...] or div[..., ...].",
    Numeric.REAL: "An enumerated value or object can only be compared, with == or ~=.",
}


def check_types(problem: RddlProblem) -> None:
    """Refuses what pyRDDLGym refuses, and does so in branches that no run has taken too."""
    checker, domain = _TypeChecker(problem), problem.domain
    for name, cpf in problem.cpfs.items():
        fluent = problem.fluents[name]
        variables = dict(zip(cpf.pvar[1][1] or (), fluent.param_types or (), strict=True))
        checker.require(cpf.expr, variables, _declared(fluent.range), f"the cpf of {name}")
    checker.require(domain.reward, {}, Numeric.REAL, "the reward")
    for tree in [*domain.preconds, *domain.constraints, *domain.invariants, *problem.endings]:
        checker.require(tree, {}, Numeric.BOOL, "a condition")


def _declared(name: str) -> Type:
    return Numeric[name.upper()] if name in ("bool", "int", "real") else frozenset({name})


def _shown(kind: Numeric | frozenset[str]) -> str:
    return kind.name.lower() if isinstance(kind, Numeric) else " or ".join(sorted(kind))


class _TypeChecker:
    def __init__(self, problem: RddlProblem) -> None:
        self.problem = problem

    def require(self, tree: Tree, variables: Variables, wanted: Type, what: str) -> Type:
        found = self.of(tree, variables)
        if found is None or wanted is None:
            return found
        if isinstance(wanted, Numeric):
            if isinstance(found, Numeric) and found <= wanted:
                return found
            fix = _FIXES[wanted if isinstance(found, Numeric) else Numeric.REAL]
        elif not isinstance(found, Numeric) and found & wanted:
            return found
        else:
            fix = "Use a value of that type; enumerated values begin with @."
        needed = "a number" if wanted is Numeric.REAL else f"of type {_shown(wanted)}"
        raise self.problem.error(tree, f"{what} is of type {_shown(found)}, not {needed}", fix)

    def of(self, tree: Tree, variables: Variables) -> Type:
        if isinstance(tree, str):
            return self._named(tree, (), variables)
        try:
            return self._of(tree, tree[0], tree[1], variables)
        except InputError as error:
            raise error.at(self.problem.place(tree)) from None

    def _numbers(self, trees: Sequence[Tree], variables: Variables, what: str) -> Type:
        found = [self.require(tree, variables, Numeric.REAL, what) for tree in trees]
        known = [kind for kind in found if isinstance(kind, Numeric)]
        return max([Numeric.INT, *known]) if len(known) == len(found) else None

    def _of(self, tree: Tree, kind: str, args: Parts, variables: Variables) -> Type:
        operand = f"an operand of {kind}"
        if kind in ("number", "boolean"):
            return {bool: Numeric.BOOL, int: Numeric.INT}.get(type(args), Numeric.REAL)
        if kind == "pvar_expr":
            return self._named(args[0], args[1] or (), variables)
        if kind in _LOGICAL:
            for arg in _operands(tree, _LOGICAL):
                self.require(arg, variables, Numeric.BOOL, "an operand of a logical operator")
            return Numeric.BOOL
        if kind in _ARITHMETIC:
            return self._numbers(_operands(tree, _ARITHMETIC), variables, operand)
        if kind == "/" or kind in _ORDERS:
            self._numbers(args, variables, operand)
            return Numeric.REAL if kind == "/" else Numeric.BOOL
        match kind:
            case "==" | "~=":
                self._common(args, variables, f"the two sides of {kind}")
                return Numeric.BOOL
            case "forall" | "exists":
                self.require(args[-1], _within(args, variables), Numeric.BOOL, operand)
                return Numeric.BOOL
            case "sum" | "prod" | "min" | "max" | "avg" | "argmin" | "argmax":
                found = self._numbers(args[-1:], _within(args, variables), operand)
                if kind.startswith("arg"):
                    return frozenset({args[0][1][1]})
                return Numeric.REAL if kind == "avg" else found
            case "if":
                return self._if(tree, variables)
            case "switch":
                return self._switch(args[0], args[1:], variables)
            case "func":
                return self._function(args[0], args[1], variables)
            case "randomvar":
                return self._draw(args[0], args[1], variables)
        return None

    def _named(self, name: str, args: Parts, variables: Variables) -> Type:
        problem = self.problem
        if name.startswith("?"):
            return frozenset({variables[name]}) if variables.get(name) in problem.types else None
        if (fluent := problem.fluents.get(name.removesuffix("'"))) is None:
            return problem.types_with(name) or None
        if len(args) == len(fluent.param_types or ()):
            for arg, kind in zip(args, fluent.param_types or (), strict=True):
                self.require(arg, variables, _declared(kind), f"an argument of {fluent.name}")
        return _declared(fluent.range)

    def _common(self, trees: Sequence[Tree], variables: Variables, what: str) -> Type:
        found = [self.of(tree, variables) for tree in trees]
        numbers = [kind for kind in found if isinstance(kind, Numeric)]
        objects = [kind for kind in found if isinstance(kind, frozenset)]
        if None in found:
            return None
        if not objects:
            return max(numbers)
        if not numbers and (shared := frozenset.intersection(*objects)):
            return shared
        kinds = " and ".join(sorted({*map(_shown, numbers), *map(_shown, objects)}))
        fix = "Give them one type; enumerated values begin with @."
        raise InputError(f"{what} are of the types {kinds}", fix)

    def _if(self, tree: Tree, variables: Variables) -> Type:
        branches = []
        while tree[0] == "if":
            condition, then, tree = tree[1]
            self.require(condition, variables, Numeric.BOOL, "the condition of if")
            branches.append(then)
        return self._common([*branches, tree], variables, "the branches of if")

    def _switch(self, subject: Tree, cases: Parts, variables: Variables) -> Type:
        labels = [case[0] for kind, case in cases if kind == "case"]
        self._common([subject, *labels], variables, "the subject and the cases of switch")
        branches = [case[1] if kind == "case" else case for kind, case in cases]
        return self._common(branches, variables, "the branches of switch")

    def _function(self, name: str, args: Parts, variables: Variables) -> Type:
        what = f"an argument of {name}"
        if name in ("div", "mod"):
            for arg in args:
                self.require(arg, variables, Numeric.INT, what)
            return Numeric.INT
        found = self._numbers(args, variables, what)
        if name in _WHOLE_FUNCTIONS:
            return Numeric.INT
        return found if name in _CLOSED_FUNCTIONS else Numeric.REAL

    def _draw(self, name: str, args: Parts, variables: Variables) -> Type:
        what = f"an argument of {name.removesuffix('(p)')}"
        if name in ("KronDelta", "DiracDelta"):
            return self.of(args[0], variables)
        if name == "Bernoulli":
            self._numbers(args, variables, what)
            return Numeric.BOOL
        if name == "Binomial":
            self.require(args[0], variables, Numeric.INT, "the count of Binomial")
            self._numbers(args[1:], variables, what)
            return Numeric.INT
        if name.endswith("Discrete(p)"):
            self._numbers(args[-1], _within(args, variables), what)
            return frozenset({args[0][1][1]})
        if name.endswith("Discrete"):
            weights = [tree for _, (_, tree) in args[1:] if tree != "otherwise"]
            self._numbers(weights, variables, what)
            return frozenset({args[0][1]}) if args[0][1] in self.problem.types else None
        return None


def _within(args: Parts, variables: Variables) -> Variables:
    return {**variables, **dict(declaration for _, declaration in args[:-1])}


def _operands(tree: Tree, kinds: Sequence[str]) -> list[Tree]:
    """The leaves of a chain of such operators, which may be too long to recurse through."""
    leaves, pending = [], [tree]
    while pending:
        if (part := pending.pop())[0] in kinds:
            pending += reversed(part[1])
        else:
            leaves.append(part)
    return leaves
