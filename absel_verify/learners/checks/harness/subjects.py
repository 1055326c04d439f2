"""The learner under test: one of ours by name, or a user's behind a guard."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.machinery
import pickle
import random
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import cloudpickle
import numpy as np

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.factories import find_factory
from absel_verify.core.results import CheckStatus
from absel_verify.learners.checks.harness import isolation, problems
from absel_verify.learners.checks.harness.goals import Referee
from absel_verify.learners.checks.harness.isolation import Watchdog
from absel_verify.learners.interface import (
    LOWEST_DISCOUNT,
    Factory,
    Interface,
    Learner,
    LearnerFault,
    Observer,
    interface_of,
    made_by,
)
from absel_verify.learners.optimistic import UcbMs, Ucrl2
from absel_verify.learners.planning import OptimalPlay, PosteriorSampling, by_observation
from absel_verify.learners.problem import UNIT, Array, require
from absel_verify.learners.running import Match
from absel_verify.learners.state_models import of_observation
from absel_verify.learners.switching import Scheme, SwitchingLearner
from absel_verify.learners.tabular import QLearning, RandomPlay
from absel_verify.learners.world import Arena
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.selection import selection_of

T = TypeVar("T")
LearnerLike = str | Callable[..., object]

OF_A_TRAINER = Interface(terminated=True, truncated=True)

# Those that ran out of time in this process. Each further check would wait as long again.
_timed_out: set[str] = set()


class Breakdown(NamedTuple):
    """Why a job gave nothing. It travels as a JSON list."""

    detail: str
    status: CheckStatus = "failed"
    timed_out: bool = False


@dataclass(frozen=True)
class Subject:
    """Makes a new learner for each run. Finished seeds are resumed only for the same `version`."""

    name: str
    make: Callable[[Arena, np.random.Generator], Learner]
    interface: Interface = field(default_factory=Interface)
    version: str = ""

    def carry_out(self, job: Callable[[Subject], T]) -> T | Breakdown:
        return job(self)

    def start(self, arena: Arena, rng: np.random.Generator, *, endless: bool = False) -> Match:
        own, of_world = rng.spawn(2)
        learner = self.make(arena, own)
        is_cut = not endless and Observer(learner).truncated
        return Match(learner, arena.with_time_limit() if is_cut else arena, of_world)

    def play(self, arena: Arena, referee: Referee, rng: np.random.Generator) -> None:
        match = self.start(arena, rng)
        while referee.due is not None:
            match.play_until(referee.due)
            referee.look(match.world)


def of_factory(factory: Factory, arena: Arena, rng: np.random.Generator) -> Learner:
    return made_by(factory, arena.n_states, arena.problem.n_actions, rng, arena.candidates)


def _q_learning(discount: float, arena: Arena, rng: np.random.Generator) -> QLearning:
    low, high = float(arena.rewards.min()), float(arena.rewards.max())
    rewards = UNIT if low >= 0 else (low, max(0.0, high))
    sizes = arena.n_states, arena.problem.n_actions
    return QLearning(*sizes, rng, discount=discount, reward_range=rewards)


def _ucb_ms(sets: str, arena: Arena, rng: np.random.Generator) -> UcbMs:
    if not arena.candidates:
        return UcbMs(problems.full_and_blind(), arena.problem, sets=sets)
    models = [of_observation(labels.tolist()) for labels in arena.candidates]
    return UcbMs(models, n_actions=arena.problem.n_actions, sets=sets)


class _OptimalEpisodes:
    """The action without a gap, by the time within an episode."""

    def __init__(self, arena: Arena) -> None:
        self._policy, self._time = by_observation(arena.problem, arena.gaps.argmin(2)), 0

    def act(self, state: int) -> int:
        return int(self._policy[self._time % len(self._policy), state])

    def observe(
        self, state: int, action: int, reward: float, next_state: int, done: bool = False
    ) -> None:
        self._time = 0 if done else self._time + 1


def _optimal(arena: Arena, rng: np.random.Generator) -> Learner:
    return OptimalPlay(arena.problem) if arena.is_plain else _OptimalEpisodes(arena)


class _SwitchingSelector:
    """The n-step scheme, which picks a candidate for each step. A component holds each label."""

    def __init__(
        self, n_states: int, n_actions: int, rng: np.random.Generator, candidates: Sequence[Array]
    ) -> None:
        components = {
            f"label_{k}": {"values": list(range(labels.max() + 1)), "start": 0}
            for k, labels in enumerate(candidates)
        }
        model = build_model(actions=list(range(n_actions)), components=components)
        selection = selection_of(model, [[name] for name in components], always=True)
        scheme = Scheme(
            "n-step", step_size=0.05, decay=0, switch_step_size=0.05, switch_decay=0, discount=0.9
        )
        self._learner = SwitchingLearner(model, scheme, selection, int(rng.integers(2**63)))
        self._labels = np.transpose(candidates)

    def act(self, state: int) -> int:
        return int(self._learner.act(self._labels[state].tolist()))

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        self._learner.observe((), action, reward, self._labels[next_state].tolist())


_SELECTOR, _DISCOUNTING = Interface(candidates=True), Interface(terminated=True, discount=0.95)
BUILT_IN = {
    one.name: one
    for one in (
        Subject("ucrl2", functools.partial(of_factory, Ucrl2)),
        Subject("ucrl2-kl", functools.partial(of_factory, functools.partial(Ucrl2, sets="kl"))),
        Subject("ucb-ms", functools.partial(_ucb_ms, "paper"), _SELECTOR),
        Subject("ucb-ms-kl", functools.partial(_ucb_ms, "kl"), _SELECTOR),
        Subject("posterior-sampling", functools.partial(of_factory, PosteriorSampling)),
        Subject("q-learning", functools.partial(_q_learning, 0.95), _DISCOUNTING),
        Subject("optimal", _optimal, replace(_DISCOUNTING, truncated=True)),
        Subject("switching", functools.partial(of_factory, _SwitchingSelector), _SELECTOR),
        Subject("random", functools.partial(of_factory, RandomPlay)),
    )
}
PATIENT_Q_LEARNING = Subject("q-learning", functools.partial(_q_learning, 0.99))


@dataclass(frozen=True)
class UserSubject:
    """A user's learner or trainer. It is only ever loaded and run in another process."""

    name: str
    factory: str | bytes  # its name, or itself pickled
    module: str
    timeout: float
    is_trainer: bool
    one_hot: bool
    interface: Interface = OF_A_TRAINER
    version: str = ""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def carry_out(self, job: Callable[[Subject], T]) -> T | Breakdown:
        if self.token in _timed_out:
            return Breakdown("not run, since another check ran out of time", "vacuous", True)
        allowed = f"{self.timeout:g} s (--timeout)"
        try:
            return isolation.guarded(functools.partial(self._inside, job), self.token)
        except isolation.LearnerHangs as fault:
            found = Breakdown(f"{fault.cause}: it took no step in {allowed}", "failed", True)
        except isolation.LearnerIsSlow:
            steps = f"{isolation.STEPS_A_TIMEOUT:,} steps"
            found = Breakdown(f"it was cut short: {steps} took over {allowed}", "vacuous", True)
        except LearnerFault as fault:
            return Breakdown(fault.cause)
        _timed_out.add(self.token)
        return found

    def _inside(self, job: Callable[[Subject], T], watchdog: Watchdog) -> T:
        with self._loaded() as factory:
            try:
                return job(_Watched(self, factory, watchdog))
            except BaseException as error:  # a learner may raise anything, SystemExit too
                world = watchdog.world
                when = f"at step {world.time + 1:,}" if world else "when it was made"
                raise LearnerFault(f"{when}, {isolation.phrase_of(error)}") from None

    @contextlib.contextmanager
    def _loaded(self) -> Iterator[Factory]:
        """Its module is loaded anew for each job, so that no job sees what another left there."""
        is_new = self.module not in sys.modules
        try:
            given = self.factory
            yield find_factory(given) if isinstance(given, str) else pickle.loads(given)
        finally:
            if is_new:
                sys.modules.pop(self.module, None)

    def _digest(self, _: Watchdog) -> str:
        """Of the factory and of the files that came in with it, installed packages aside."""
        before = set(sys.modules)
        digest = hashlib.sha256(repr((self.factory, self.one_hot, self.timeout)).encode())
        with self._loaded():
            for name in sorted(set(sys.modules) - before):
                file = Path(getattr(sys.modules[name], "__file__", None) or sys.prefix)
                is_installed = any(map(file.is_relative_to, (sys.prefix, sys.base_prefix)))
                if file.is_file() and (name == self.module or not is_installed):
                    digest.update(file.read_bytes())
        return digest.hexdigest()[:16]

    def _interface(self, watchdog: Watchdog) -> Interface:
        with self._loaded() as factory:
            watchdog.allow(self.timeout)
            return interface_of(factory)


class _Watched(Subject):
    """A user's learner or trainer, inside the process that is timed."""

    def __init__(self, user: UserSubject, factory: Factory, watchdog: Watchdog) -> None:
        super().__init__(user.name, functools.partial(of_factory, factory), user.interface)
        self._user, self._factory, self._watchdog = user, factory, watchdog

    def start(self, arena: Arena, rng: np.random.Generator, *, endless: bool = False) -> Match:
        timeout = self._user.timeout
        self._watchdog.allow(timeout)
        _seed_shared_generators(rng)
        match = super().start(arena, rng, endless=endless)
        self._watchdog.allow(timeout, match.world, timeout)
        return match

    def play(self, arena: Arena, referee: Referee, rng: np.random.Generator) -> None:
        if not (user := self._user).is_trainer:
            super().play(arena, referee, rng)
            return
        from absel_verify.learners.checks.harness.recording_env import RecordingEnv

        _seed_shared_generators(rng)
        env = RecordingEnv(arena, rng, one_hot=user.one_hot)
        # Before its first step a trainer may import a large library.
        self._watchdog.allow(max(user.timeout, isolation.SECONDS_TO_LOAD), env.world, user.timeout)
        env.train(self._factory, referee, int(rng.integers(2**31)))


def _seed_shared_generators(rng: np.random.Generator) -> None:
    """For a learner that draws from them, and not from its `rng`."""
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


AnySubject = Subject | UserSubject


def built_in(name: str) -> Subject:
    if name not in BUILT_IN:
        fix = f"{near_name(name, BUILT_IN)} Your own is module:factory."
        raise InputError(f"there is no learner '{name}'", fix)
    return BUILT_IN[name]


def users_own(
    given: LearnerLike,
    timeout: float,
    discount: float | None = None,
    *,
    is_trainer: bool = False,
    one_hot: bool = False,
) -> UserSubject:
    """`given` is a factory or a trainer, or its name as `module:function`."""
    if not (":" in given if isinstance(given, str) else callable(given)):
        takes = "env, steps, seed" if is_trainer else "n_states, n_actions, rng"
        fix = f"Give a function of ({takes}), or its name as module:function."
        raise InputError(f"{given!r:.60} is no {'trainer' if is_trainer else 'factory'}", fix)
    require(0 < timeout <= 86_400, "timeout", timeout, "more than 0 seconds and at most a day")
    discount = claimed_discount(discount)
    if isinstance(given, str):
        user = UserSubject(given, given, given.rpartition(":")[0], timeout, is_trainer, one_hot)
    else:
        name = getattr(given, "__name__", "learner")
        module = getattr(getattr(given, "func", given), "__module__", "")
        user = UserSubject(name, _pickled(given, module), module, timeout, is_trainer, one_hot)
    try:
        version = isolation.guarded(user._digest, user.token)
    except LearnerFault as fault:
        raise InputError(f"cannot load it: {fault.cause}", place=Place(user.name)) from None
    interface = OF_A_TRAINER if is_trainer else Interface()
    if not is_trainer:
        # A learner that breaks when it is made does so again in each check, which gives the cause.
        with contextlib.suppress(InputError):
            interface = isolation.guarded(user._interface, user.token)
    interface = replace(interface, discount=discount or interface.discount)
    return replace(user, interface=interface, version=version)


def claimed_discount(given: float | None) -> float | None:
    holds = given is None or LOWEST_DISCOUNT <= given <= 1
    require(holds, "discount", given, f"the learner's own, from {LOWEST_DISCOUNT} to 1")
    return given


def _pickled(factory: Callable[..., object], home: str) -> bytes:
    """By value where another process could not import it, as with a test module."""
    module, top = sys.modules.get(home), home.partition(".")[0]
    by_value = (
        module and top != "absel_verify" and not importlib.machinery.PathFinder.find_spec(top)
    )
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(factory))
    except Exception as error:  # pickling runs a user's code
        raise InputError(
            f"the factory cannot be sent to another process ({error})",
            "Put it in a module and give its name, as module:factory.",
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
