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
# Without a timeout, the deadline leaves room for a slow, busy machine that has to compile first.
_SECONDS_AN_EFFORT = 600.0
# With a timeout alone, each round has this many times the effort of the last, between these two.
_GROWTH, _LEAST_EFFORT, _MOST_EFFORT = 4, 4.0**-5, 4.0**6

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
    """One that is made inside `limited` counts time and memory from where that began.

    `effort` is that of the whole run or its present round, for a search that sizes itself by it.
    """

    def __init__(
        self, seconds: float = math.inf, megabytes: float = math.inf, work: float = math.inf
    ) -> None:
        moment, outer = time.monotonic(), _enclosing.get()
        self._seconds, self._megabytes = seconds, megabytes
        self.effort = work / DEFAULT_WORK if work < math.inf else 1.0
        self._later_efforts: Sequence[float] = ()
        self._deadline: float = moment + seconds
        self._next_memory_check = moment + _SECONDS_BETWEEN_MEMORY_CHECKS
        self._allowances: tuple[_Allowance, ...] = (_Allowance(work),)
        self._safety_stops: set[StoppedBy] = outer._safety_stops if outer else set()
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

    @property
    def has_run_out(self) -> bool:
        """Whether a loop should stop, for lack of work or at the deadline."""
        try:
            self.afford(1)
        except TooLarge:
            return True
        return False

    def rounds(self) -> Iterator[Budget]:
        """This budget once; or, given a timeout and no effort, again and again with more work.

        In each round keep what is settled, try the rest, and break when nothing is open.
        """
        yield self
        for effort in self._later_efforts:
            if time.monotonic() >= self._deadline:
                self._safety_stops.add("timeout")
                return
            whole, self.effort = self._allowances[0], effort
            whole.work = whole.spent + effort * DEFAULT_WORK
            yield self

    def stopped_by(self, *, settled: bool) -> StoppedBy:
        """Why a search ended. The deadline comes first, since it may have changed the answer."""
        if "timeout" in self._safety_stops:
            return "timeout"
        return "done" if settled else "memory" if self._safety_stops else "effort"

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

    def apart(self, work: float) -> Budget:
        """A part that is charged to this budget only by `charge`, so it can run in any process."""
        part = copy.copy(self)
        part._allowances, part._safety_stops = (_Allowance(work),), set()
        return part

    def charge(self, part: Budget) -> None:
        self._safety_stops |= part._safety_stops
        for allowance in self._allowances:
            allowance.spent += part.work_spent

    def __copy__(self) -> Budget:
        """Not by way of the state that is pickled, which asks the system for the memory in use."""
        twin = object.__new__(Budget)
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, object]:
        """Another machine has its own monotonic clock, so the deadline goes by the time of day."""
        return vars(self) | {"_deadline": self._deadline - time.monotonic() + time.time()}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _next_memory_check=0.0, _memory_at_start=_megabytes_in_use())
        self._deadline += time.monotonic() - time.time()

    def spend(self, work: float = 0) -> None:
        """Count `work`, and raise `TooLarge` if anything has run out.

        Work that does not fit uses up this budget, and no more of those that it was cut from.
        """
        counted = min(work, self.work_left + 1)
        for allowance in self._allowances:
            allowance.spent += counted
        self.afford(0)

    def afford(self, work: float) -> None:
        """Raise `TooLarge` unless `work` would fit. It counts nothing, so ask before a long job."""
        for allowance in self._allowances:
            if allowance.spent + work > allowance.work:
                raise TooLarge("its share of the effort ran out (raise --effort)", Limit.WORK)
        moment = time.monotonic()
        if moment >= self._deadline:
            self._safety_stops.add("timeout")
            raise TooLarge(f"the {self._seconds:g} s ran out (raise --timeout)", Limit.TIME)
        if moment > self._next_memory_check:
            self.reserve(0)
            self._next_memory_check = moment + _SECONDS_BETWEEN_MEMORY_CHECKS

    def reserve(self, n_bytes: float) -> None:
        """Raise `TooLarge` unless so many more bytes fit. Call it before a large allocation."""
        if n_bytes / 2**20 > self.megabytes_left:
            self._safety_stops.add("memory")
            raise TooLarge(f"it needs over {self._megabytes:g} MB (raise --memory)", Limit.MEMORY)


@contextmanager
def limited(
    timeout: float | None = None, memory: float = math.inf, effort: float | None = None
) -> Iterator[Budget]:
    """The budget of all that the block does, loading included, from the options of these names."""
    for name, given in (("timeout", timeout), ("memory", memory), ("effort", effort)):
        if given is not None and not given >= 0:
            raise InputError(f"{name} is {given}", "Give a number that is 0 or more.")
    first, *later = [effort] if effort is not None else _efforts_within(timeout)
    seconds = _SECONDS_AN_EFFORT * max(first, 1) if timeout is None else timeout
    budget = Budget(seconds, memory, first * DEFAULT_WORK)
    budget._later_efforts = later
    token = _enclosing.set(budget)
    try:
        yield budget
    finally:
        _enclosing.reset(token)


def _efforts_within(timeout: float | None) -> list[float]:
    """The first fits twice into the time, so that its late stages are not starved, and is at most
    the default. The last is more than a fast machine gets through."""
    if timeout is None:
        return [1.0]
    fits, efforts = timeout * WORK_A_SECOND / DEFAULT_WORK, [1.0]
    while efforts[0] > max(fits / 2, _LEAST_EFFORT):
        efforts[0] /= 2
    while efforts[-1] < min(_GROWTH * fits, _MOST_EFFORT):
        efforts.append(_GROWTH * efforts[-1])
    return efforts


def enclosing() -> Budget:
    """The budget of the command or public function that is running; else an unlimited one."""
    return _enclosing.get() or Budget()


def budgeted(function: Callable[P, T]) -> Callable[P, T]:
    """Runs a function `limited` by its keywords `timeout`, `memory` and `effort`.

    Inside, `enclosing()` gives the budget.
    """
    declared = inspect.signature(function).parameters

    @functools.wraps(function)
    def within_budget(*args: P.args, **keywords: P.kwargs) -> T:
        names = declared.keys() & {"timeout", "memory", "effort"}
        with limited(**{k: keywords.get(k, declared[k].default) for k in names}):  # type: ignore[arg-type]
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
