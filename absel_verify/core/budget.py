"""The work, time and memory of a whole command, and smaller allowances cut from it.

Only work is shared out, so one seed gives one answer on any machine. The deadline and the limit on
memory are safety stops, and a result says when one of them cut it short.
"""

from __future__ import annotations

import copy
import functools
import inspect
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, ParamSpec, TypeVar

from absel_verify.core.errors import InputError, Limit, Place, TooLarge

P = ParamSpec("P")
T = TypeVar("T")

StoppedBy = Literal["done", "effort", "timeout", "memory"]

# A unit of work is about a microsecond of one idle core. It is counted, and never timed.
WORK_A_SECOND = 1_000_000
# What `--effort 1` buys.
DEFAULT_WORK = 50 * WORK_A_SECOND

_SECONDS_BETWEEN_MEMORY_CHECKS = 0.05
# A tiny budget asks for quick answers, and should not refuse an ordinary model.
_LEAST_SECONDS_TO_LOAD = 3.0
_LEAST_MEGABYTES_TO_LOAD = 100

_enclosing: ContextVar[Budget | None] = ContextVar("enclosing_budget", default=None)
_load: ContextVar[_Load | None] = ContextVar("load", default=None)


@dataclass
class _Allowance:
    work: float
    spent: float = 0


class Budget:
    """One that is made inside `limited` counts time and memory from where that began."""

    def __init__(
        self, seconds: float = math.inf, megabytes: float = math.inf, work: float = math.inf
    ) -> None:
        moment, outer = time.monotonic(), _enclosing.get()
        self._seconds, self._megabytes = seconds, megabytes
        self._deadline: float = moment + seconds
        self._next_memory_check = moment + _SECONDS_BETWEEN_MEMORY_CHECKS
        self._allowances: tuple[_Allowance, ...] = (_Allowance(work),)
        self._safety_stops: list[StoppedBy] = outer._safety_stops if outer else []
        self._memory_at_start: float = 0.0
        if outer and seconds < math.inf:
            self._deadline = min(self._deadline, outer._deadline)
        if outer and outer._megabytes < math.inf:
            self._memory_at_start = outer._memory_at_start
        elif megabytes < math.inf:
            self._memory_at_start = _megabytes_in_use()

    @property
    def work_left(self) -> float:
        return max(0, min(allowance.work - allowance.spent for allowance in self._allowances))

    @property
    def work_spent(self) -> float:
        return self._allowances[-1].spent

    def stopped_by(self, *, settled: bool) -> StoppedBy:
        """Why a search ended. A safety stop comes first, since it may have changed the answer."""
        return self._safety_stops[0] if self._safety_stops else "done" if settled else "effort"

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def megabytes_left(self) -> float:
        if self._megabytes == math.inf:
            return math.inf
        return self._megabytes - (_megabytes_in_use() - self._memory_at_start)

    def part(self, *, share: float = 1.0, work: float = math.inf) -> Budget:
        """A budget with at most `share` of the work that is left, and at most `work`.

        What the part spends is charged to this budget too.
        """
        part = copy.copy(self)
        part._deadline = min(self._deadline, time.monotonic() + share * self.seconds_left)
        allowed = min(work, share * self.work_left) if share else 0
        part._allowances = (*self._allowances, _Allowance(allowed))
        return part

    def shared(
        self, items: Sequence[T], share: float = 1.0, work: float = math.inf
    ) -> Iterator[tuple[T, Budget]]:
        """Each item with its part. Early ones get more, since later ones reuse what they found."""
        stage = self.part(share=share)
        for k, item in enumerate(items):
            yield item, stage.part(share=min(1, 3 / (len(items) - k + 1)), work=work)

    def spend(self, work: float = 0) -> None:
        """Count `work`, and raise `TooLarge` if anything has run out."""
        for allowance in self._allowances:
            allowance.spent += work
        for allowance in self._allowances:
            if allowance.spent > allowance.work:
                raise TooLarge("its share of the effort ran out (raise --effort)", Limit.WORK)
        moment = time.monotonic()
        if moment >= self._deadline:
            self._safety_stops[:] = self._safety_stops or ["timeout"]
            cause = f"its share of {self._seconds:g} s ran out (raise --timeout)"
            raise TooLarge(cause, Limit.TIME)
        if moment > self._next_memory_check:
            self.reserve(0)
            self._next_memory_check = moment + _SECONDS_BETWEEN_MEMORY_CHECKS

    def reserve(self, n_bytes: float) -> None:
        """Raise `TooLarge` unless so many more bytes fit. Call it before a large allocation."""
        if n_bytes / 2**20 > self.megabytes_left:
            self._safety_stops[:] = self._safety_stops or ["memory"]
            raise TooLarge(f"it needs over {self._megabytes:g} MB (raise --memory)", Limit.MEMORY)


@contextmanager
def limited(seconds: float, megabytes: float, work: float = DEFAULT_WORK) -> Iterator[Budget]:
    """The budget of all that the block does, loading included."""
    token = _enclosing.set(budget := Budget(seconds, megabytes, work))
    try:
        yield budget
    finally:
        _enclosing.reset(token)


def enclosing() -> Budget:
    """The budget of the command or public function that is running; else an unlimited one."""
    return _enclosing.get() or Budget()


def budgeted(function: Callable[P, T]) -> Callable[P, T]:
    """Runs a function `limited` by its keywords `timeout` and `memory`."""
    declared = inspect.signature(function).parameters

    @functools.wraps(function)
    def within_budget(*args: P.args, **keywords: P.kwargs) -> T:
        seconds, megabytes = (keywords.get(k, declared[k].default) for k in ("timeout", "memory"))
        with limited(float(seconds), float(megabytes)):  # type: ignore[arg-type]
            return function(*args, **keywords)

    return within_budget


class _Load:
    """The enclosing budget as a load sees it. The least that a load gets counts from its first
    checkpoint, because importing a library can take as much by itself."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.began: float | None = None
        self.memory_at_start = self.next_check = 0.0

    def check(self) -> None:
        if time.monotonic() < self.next_check:
            return
        self.next_check = time.monotonic() + _SECONDS_BETWEEN_MEMORY_CHECKS
        moment = time.process_time()
        if self.began is None:
            self.began, self.memory_at_start = moment, _megabytes_in_use()
        budget = self.budget
        if not budget.seconds_left and moment - self.began > _LEAST_SECONDS_TO_LOAD:
            raise _Overrun(f"loading it takes over {budget._seconds:g} s", "--timeout")
        grown = _megabytes_in_use() - self.memory_at_start
        if grown > _LEAST_MEGABYTES_TO_LOAD and budget.megabytes_left < 0:
            raise _Overrun(f"loading it needs over {budget._megabytes:g} MB", "--memory")


class _Overrun(BaseException):
    """Not an `Exception`, since readers catch those to try something else."""


@contextmanager
def loading(place: Place) -> Iterator[None]:
    """In the block, `checkpoint` refuses the input once the enclosing budget has run out."""
    budget = _enclosing.get()
    token = _load.set(_load.get() or (_Load(budget) if budget else None))
    try:
        yield
    except _Overrun as overrun:
        cause, option = overrun.args
        raise InputError(cause, f"Raise {option}, or make the model smaller.", place) from None
    finally:
        _load.reset(token)


def checkpoint() -> None:
    """Call it in the long loops of a reader. Outside `loading` it does nothing."""
    if load := _load.get():
        load.check()


def _megabytes_in_use() -> float:
    import psutil  # --help does not wait for it

    return psutil.Process().memory_info().rss / 2**20
