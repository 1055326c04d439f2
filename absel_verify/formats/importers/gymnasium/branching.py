"""Running an environment's code down every way that its draws and its step counter can take it.

The code gets a `Symbol` in place of a random number or of the counter. Comparing one splits the
range that it may lie in. Any other use settles it to a single number.
"""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from flint import fmpq

from absel_verify.model.expressions.numbers import ONE, ZERO, Probability, probability
from absel_verify.model.transition_kernel import as_meant

T = TypeVar("T")
Operand = Any  # whatever the environment computes with: a number, an array or a symbol
Size = int | tuple[int, ...] | None

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal)


class CannotBranch(BaseException):
    """The draws have to be sampled. It is no `Exception`, which the environment might catch."""


class Unknown(Protocol):
    is_whole: bool

    def is_below(self, bound: fmpq, or_equal: bool) -> bool: ...

    def settled(self) -> fmpq: ...


class Time:
    """The steps taken are `now`. All that was asked of them has the same answer until `last`."""

    is_whole = True

    def __init__(self, now: int) -> None:
        self.now, self.last = now, math.inf

    def is_below(self, bound: fmpq, or_equal: bool) -> bool:
        last = int(bound.floor()) if or_equal else int(bound.ceil()) - 1
        if self.now <= last:
            self.last = min(self.last, last)
        return self.now <= last

    def settled(self) -> fmpq:
        self.last = self.now
        return fmpq(self.now)


class Tally:
    """What earlier episodes have added to a number. It is taken to be 0, if anything asks."""

    is_whole = is_read = False

    def is_below(self, bound: fmpq, or_equal: bool) -> bool:
        return self.settled() <= bound if or_equal else self.settled() < bound

    def settled(self) -> fmpq:
        self.is_read = True
        return ZERO


class _Uniform:
    is_whole = False

    def __init__(self, draws: Draws) -> None:
        self._draws, self._low, self._high = draws, ZERO, ONE

    def is_below(self, bound: fmpq, or_equal: bool) -> bool:
        if not self._low < bound < self._high:
            return bound >= self._high
        width = self._high - self._low
        share = (bound - self._low) / width
        is_below = not self._draws.pick(2, (share, 1 - share), is_new=width == 1)
        self._low, self._high = (self._low, bound) if is_below else (bound, self._high)
        return is_below

    def settled(self) -> fmpq:
        raise CannotBranch("uses a real-valued draw for more than comparisons")


@functools.lru_cache(maxsize=2**16, typed=True)
def _exact(number: Operand) -> fmpq:
    if isinstance(number, numbers.Rational):
        return fmpq(int(number.numerator), int(number.denominator))
    near = float(str(number))  # by its text, a 32-bit 0.1 is one tenth too
    # A running sum of chances ends just short of 1, and no outcome is meant to lie beyond it.
    return ONE if math.isclose(near, 1, rel_tol=1e-12) else probability(as_meant(near))


def _is_finite(number: object) -> bool:
    return type(number) is int or (isinstance(number, numbers.Real) and math.isfinite(number))


def _plain(operand: Operand) -> Operand:
    return operand.number() if isinstance(operand, Symbol) else operand


def _settling(function: Callable[..., Operand], reflected: bool = False) -> Callable[..., Operand]:
    def method(*operands: Operand) -> Operand:
        return function(*map(_plain, reversed(operands) if reflected else operands))

    return method


def _comparing(compare: Callable[[Operand, Operand], bool]) -> Callable[..., Operand]:
    holds_below, holds_at = compare(0, 1), compare(0, 0)

    def method(self: Symbol, other: Operand) -> Operand:
        if isinstance(other, np.ndarray):
            return np.array([method(self, item) for item in other.flat]).reshape(other.shape)
        if other is self:
            return holds_at
        if not _is_finite(other) or not self.scale:
            is_infinite = isinstance(other, float) and self.scale
            return compare(0 if is_infinite else self.number(), _plain(other))
        wants_below = holds_below == (self.scale > 0)
        bound = (_exact(other) - self.offset) / self.scale
        return self.unknown.is_below(bound, or_equal=holds_at == wants_below) == wants_below

    return method


class Symbol:
    """`offset + scale * unknown`. It is no `int` or `float`, which C code could read unseen."""

    __slots__ = ("offset", "scale", "unknown")

    def __init__(self, unknown: Unknown, scale: fmpq = ONE, offset: fmpq = ZERO) -> None:
        self.unknown, self.scale, self.offset = unknown, scale, offset

    def number(self) -> int | float:
        exact = self.offset + self.scale * self.unknown.settled()
        return int(exact.p) if exact.q == 1 else float(exact)

    def _stays_exact(self, other: object) -> bool:
        return isinstance(other, int | np.integer) if self.unknown.is_whole else _is_finite(other)

    def __add__(self, other: Operand) -> Operand:
        if not self._stays_exact(other):
            return self.number() + _plain(other)
        return Symbol(self.unknown, self.scale, self.offset + _exact(other))

    def __mul__(self, other: Operand) -> Operand:
        if not self._stays_exact(other):
            return self.number() * _plain(other)
        return Symbol(self.unknown, self.scale * _exact(other), self.offset * _exact(other))

    def __neg__(self) -> Symbol:
        return self * -1

    def __sub__(self, other: Operand) -> Operand:
        return -(-self + other)

    def __rsub__(self, other: Operand) -> Operand:
        return -self + other

    def __eq__(self, other: object) -> bool:
        if not _is_finite(other):
            return isinstance(other, Symbol | np.ndarray) and self.number() == _plain(other)
        return not isinstance(self.unknown, _Uniform) and self >= other and self <= other

    def __bool__(self) -> bool:
        return self != 0

    def __int__(self) -> int:
        """`int(n * random())` is a choice among n."""
        if not isinstance(self.unknown, _Uniform) or self.offset < 0 or self.scale < 0:
            return int(self.number())
        wholes = range(int(self.offset.floor()), int((self.offset + self.scale).ceil()) + 1)
        return next(whole for whole in wholes if self < whole + 1)

    def __array_ufunc__(
        self, ufunc: np.ufunc, how: str, *given: Operand, **more: object
    ) -> Operand:
        if how == "__call__" and not more and ufunc in _COMPARISONS:
            return ufunc(*(np.asarray(operand, object) for operand in given))
        return getattr(ufunc, how)(*map(_plain, given), **more)

    def __reduce__(self) -> tuple[object, ...]:
        return type(number := self.number()), (number,)

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__ = _comparing(operator.lt), _comparing(operator.le)
    __gt__, __ge__ = _comparing(operator.gt), _comparing(operator.ge)
    __truediv__, __rtruediv__ = _settling(operator.truediv), _settling(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _settling(operator.floordiv), _settling(operator.floordiv, True)
    __mod__, __rmod__ = _settling(operator.mod), _settling(operator.mod, True)
    __pow__, __rpow__ = _settling(operator.pow), _settling(operator.pow, True)
    __abs__, __round__, __float__ = _settling(abs), _settling(round), _settling(float)
    __index__, __hash__ = _settling(operator.index), _settling(hash)
    __repr__, __format__ = _settling(repr), _settling(format)


def _branched(method: Callable[..., Operand]) -> Callable[..., Operand]:
    """Outside `Draws.paths`, NumPy's own method of that name is used."""

    def either(self: Draws, *arguments: object, **keywords: object) -> Operand:
        real = getattr(np.random.Generator, method.__name__)
        return (method if self.is_branching else real)(self, *arguments, **keywords)

    return either


def _filled(size: Size, draw: Callable[[], Operand], dtype: Operand = None) -> Operand:
    if size is None:
        return draw()
    shape = np.empty(size, bool).shape
    return np.array([draw() for _ in range(math.prod(shape))], dtype).reshape(shape)


class Draws(np.random.Generator):
    """Stands in for a generator. A method that is not listed here draws, and moves its state."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))
        self.is_branching = False
        self._script: list[list[int]] = []  # for each pick of the path: which, and of how many
        self._picks, self._chance, self._room = 0, ONE, 0.0

    def paths(self, run: Callable[[], T], most: int) -> Iterator[tuple[T, Probability]]:
        """What `run` gives along each way that its draws can fall, with that way's chance."""
        self._script, self.is_branching = [], True
        try:
            for _ in range(most):
                self._picks, self._chance, self._room = 0, ONE, most
                yield run(), self._chance
                while self._script and self._script[-1][0] + 1 == self._script[-1][1]:
                    self._script.pop()
                if not self._script:
                    return
                self._script[-1][0] += 1
            raise CannotBranch("has too many ways to draw")
        finally:
            self.is_branching = False

    def pick(self, count: int, chances: Sequence[fmpq] = (), is_new: bool = True) -> int:
        if count < 1:
            raise ValueError("there is nothing to choose from")
        self._room /= count if is_new else 1
        if self._room < 1 - 1e-9:
            raise CannotBranch("draws until something fits, or has too many ways to draw")
        if self._picks == len(self._script):
            self._script.append([0, count])
        chosen, self._picks = self._script[self._picks][0], self._picks + 1
        self._chance *= chances[chosen] if chances else fmpq(1, count)
        return chosen

    def _positions(self, weights: Sequence[fmpq], replace: bool) -> Iterator[int]:
        left = [k for k, weight in enumerate(weights) if weight]
        while True:
            total = sum((weights[k] for k in left), ZERO)
            chosen = self.pick(len(left), [weights[k] / total for k in left])
            yield left[chosen] if replace else left.pop(chosen)

    @_branched
    def random(self, size: Size = None, dtype: object = None) -> Operand:
        return _filled(size, lambda: Symbol(_Uniform(self)), object)

    @_branched
    def uniform(self, low: float = 0.0, high: float = 1.0, size: Size = None) -> Operand:
        return _filled(size, lambda: Symbol(_Uniform(self)) * (high - low) + low, object)

    @_branched
    def integers(
        self,
        low: Operand,
        high: Operand = None,
        size: Size = None,
        dtype: Operand = np.int64,
        endpoint: bool = False,
    ) -> Operand:
        low, high = (0, low) if high is None else (low, high)
        if size is None and not hasattr(low, "__len__") and not hasattr(high, "__len__"):
            whole = int(low) + self.pick(int(high) + endpoint - int(low))
            return dtype(whole) if callable(dtype) else np.dtype(dtype).type(whole)
        bounds = np.broadcast(low, high, np.empty(() if size is None else size))
        drawn = [int(a) + self.pick(int(b) + endpoint - int(a)) for a, b, _ in bounds]
        return np.array(drawn, dtype).reshape(bounds.shape)[()]

    @_branched
    def choice(
        self, a: Operand, size: Size = None, replace: bool = True, p: Operand = None
    ) -> Operand:
        items = np.asarray(a)
        count = len(items) if items.ndim else int(items)
        if p is None and (replace or size is None):
            chosen = _filled(size, lambda: self.pick(count), np.int64)
        else:
            weights = [ONE] * count if p is None else list(map(_exact, p))
            if len(weights) != count or min(weights) < 0 or abs(float(sum(weights)) - 1) > 1e-4:
                raise CannotBranch("draws with chances that are no distribution")
            chosen = _filled(size, self._positions(weights, replace).__next__, np.int64)
        return items[chosen] if items.ndim else chosen

    @_branched
    def binomial(self, n: int, p: float, size: Size = None) -> Operand:
        hit, trials = _exact(p), int(n)
        weights = [math.comb(n, k) * hit**k * (1 - hit) ** (n - k) for k in range(trials + 1)]
        return _filled(size, self._positions(weights, replace=True).__next__, np.int64)

    @_branched
    def shuffle(self, x: Operand) -> None:
        left = list(range(len(x)))
        order = [left.pop(self.pick(len(left))) for _ in range(len(x))]
        x[:] = x[order] if isinstance(x, np.ndarray) else [x[k] for k in order]

    @_branched
    def permutation(self, x: Operand) -> Operand:
        self.shuffle(items := np.array(x) if np.ndim(x) else np.arange(x))
        return items
