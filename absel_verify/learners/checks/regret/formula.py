"""A claimed bound on regret, as a formula in S, A, D, T and delta."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.learners.checks.regret import bounds
from absel_verify.learners.optimistic import DELTA

_NAMED = ("ucrl2", "ucb-ms")
_VARIABLES = ("S", "A", "D", "T", "delta")
_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sqrt", "log", "log2", "log10", "exp")},
    "ln": math.log,
    "min": min,
    "max": max,
}
_PARTS = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.Constant)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd)
_LONGEST = 400
_PLACE, _EXAMPLE = Place(part="--bound"), "Write it like 34*D*S*sqrt(A*T*log(T/delta))."


@dataclass(frozen=True)
class Formula:
    """`text` is an expression, or "ucrl2" or "ucb-ms" for those learners' own bounds."""

    text: str

    def __post_init__(self) -> None:
        if self.text not in _NAMED:
            _compiled(self.text)

    @property
    def is_in_time_alone(self) -> bool:
        """Whether it names no size of the problem, and so claims only a rate in T."""
        return self.text not in _NAMED and {"S", "A", "D"}.isdisjoint(_compiled(self.text).co_names)

    def __call__(self, states: int, actions: int, diameter: float, steps: float) -> float:
        if self.text == "ucrl2":
            return bounds.ucrl2_bound(steps, states, actions, diameter, DELTA)
        if self.text == "ucb-ms":
            return bounds.ucb_ms_bound(steps, states, states, actions, diameter, DELTA, endings=2)
        numbers = map(float, (states, actions, diameter, steps, DELTA))
        names = _FUNCTIONS | dict(zip(_VARIABLES, numbers, strict=True))
        try:
            # It holds only numbers, arithmetic and these names.
            if not math.isnan(value := float(eval(_compiled(self.text), {}, names))):
                return value
            cause = "it is no number"
        except OverflowError:
            return math.inf
        except (ArithmeticError, TypeError, ValueError) as error:
            cause = str(error)
        at = f"S = {states}, A = {actions}, D = {diameter:.3g} and T = {steps:.3g}"
        raise InputError(f"it has no value at {at} ({cause})", _EXAMPLE, _PLACE)


@functools.cache
def _compiled(text: str) -> CodeType:
    if len(text) > _LONGEST:
        raise InputError(f"it has over {_LONGEST} characters", _EXAMPLE, _PLACE)
    try:
        tree = ast.parse(text.strip().replace("^", "**").replace("δ", "delta"), mode="eval")
    except (SyntaxError, ValueError):
        raise InputError(f"'{text}' is no formula", _EXAMPLE, _PLACE) from None
    known = [*_VARIABLES, *_FUNCTIONS]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in known:
            fix = near_name(node.id, [*known, *_NAMED])
            raise InputError(f"'{node.id}' is none of {', '.join(known)}", fix, _PLACE)
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            node.value = float(str(node.value + 0))  # a power of integers could take for ever
        elif isinstance(node, ast.Constant) or not isinstance(node, _PARTS + _OPERATORS):
            raise InputError(f"'{text}' holds more than arithmetic", _EXAMPLE, _PLACE)
    return compile(tree, "<bound>", "eval")
