"""`regress`: which checks a learner gets, and running them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TypedDict, Unpack, cast

from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.errors import InputError, TooLarge, near_name
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions
from absel_verify.core.results import Check, Outcome, listed
from absel_verify.formats.sources import load
from absel_verify.learners.average_reward import no_way
from absel_verify.learners.checks.behaviour import baseline as baselines
from absel_verify.learners.checks.behaviour import known_bugs
from absel_verify.learners.checks.behaviour.black_box import black_box_group, discount_group
from absel_verify.learners.checks.behaviour.switching import switching_groups
from absel_verify.learners.checks.behaviour.tasks import selection_tasks, standard_tasks
from absel_verify.learners.checks.harness import isolation, subjects
from absel_verify.learners.checks.harness.groups import (
    CheckGroup,
    Findings,
    Settings,
    names_in,
    to_skip,
)
from absel_verify.learners.checks.harness.result import DEFAULT_TIMEOUT, RegressResult
from absel_verify.learners.checks.harness.subjects import AnySubject, LearnerLike, UserSubject
from absel_verify.learners.checks.harness.tasks import Task
from absel_verify.learners.checks.regret.checks import optimistic_groups, theory_group
from absel_verify.learners.checks.regret.claims import FAMILIES, claim_groups
from absel_verify.learners.checks.regret.formula import Formula
from absel_verify.learners.checks.regret.premises import not_communicating
from absel_verify.learners.checks.regret.trials import UcbMsOptions
from absel_verify.learners.checks.regret.user_episodes import exposed_group
from absel_verify.learners.checks.user_model import UserModel
from absel_verify.learners.interface import Interface
from absel_verify.learners.optimistic import UcbMs, Ucrl2
from absel_verify.learners.problem import require

_OPTIMISTIC: dict[str, tuple[type[Ucrl2 | UcbMs], str]] = {
    "ucrl2": (Ucrl2, "paper"),
    "ucb-ms": (UcbMs, "paper"),
    "ucrl2-kl": (Ucrl2, "kl"),
    "ucb-ms-kl": (UcbMs, "kl"),
}
_BY_DEFAULT = ("ucrl2", "ucb-ms", "posterior-sampling", "q-learning", "optimal", "switching")
_BY_LUCK = "a bug misses its goal only in some runs, so it takes many"
_LONG = "it takes long runs"
# What `--quick` leaves out, and why.
_NOT_QUICK = {
    **dict.fromkeys(("*/explores-after-bad-luck", "*/explores-past-good-enough"), _BY_LUCK),
    **dict.fromkeys((f"*/{family.name}" for family in FAMILIES), _LONG),
}
_NOT_QUICK_FOR_A_TRAINER = dict.fromkeys(
    ("*/stops-exploring*", "*/explores-deeply", "*-at-a-limit", "*/growth/T"), _LONG
)
_RANGES = {"steps": (10, 10**12), "seeds": (1, 10_000), "history": (1, 12)}


class _OfALearner(TypedDict, total=False):
    trainer: LearnerLike | None
    one_hot: bool
    discount: float | None
    bound: str | None
    timeout: float


class _OfAModel(TypedDict, total=False):
    model: ModelLike | None
    candidates: Sequence[AbstractionLike]
    history: int
    diameter: float | None
    guess: str | None
    doubling: str | None


class Options(_OfALearner, _OfAModel, total=False):
    """What decides the checks. `regress` describes each."""

    quick: bool
    skip: Sequence[str]
    also: Sequence[str]
    baseline: PathLike | None
    steps: int | None
    seeds: int | None
    seed: int


def regress(
    learner: LearnerLike | None = None,
    *,
    save_baseline: PathLike | None = None,
    force: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    resume: PathLike | None = None,
    **options: Unpack[Options],
) -> RegressResult:
    """Hold a learner against theory; by default, the sound ones that are built in.

    Args:
        learner: A built-in name, `module:factory`, or a function of `(n_states, n_actions, rng)`.
        save_baseline: A file to save today's regrets in. A run that fails replaces none.
        force: Let that replace a file that is no baseline.
        workers: The number of processes; None is one for each core.
        scheduler: The address of a Dask scheduler to run on.
        resume: A file that keeps finished seeds.
        **options: About the learner: `trainer`, a function of `(env, steps, seed)` to test in its
            place, and `one_hot`, which shows that each state as a vector; `discount`, the one that
            it claims; `bound`, its claimed regret as a formula in S, A, D, T and delta, or "ucrl2"
            or "ucb-ms"; and `timeout`, the seconds for 1,000 steps past which a run is cut.

            About the checks: the `quick` tier; those to `skip`, and to run `also`; a `baseline` to
            compare with; the `steps` of a run and the number of `seeds`, by default each check's
            own; and the `seed`.

            About a `model` to run on: its `candidates`; and for UCB-MS a `history` of so many
            observations of each, a bound on the `diameter` (by default the true one), or else the
            `guess` and `doubling` that `UcbMs` takes.

    Returns:
        Each check with its status, and the regret curves.

    Raises:
        InputError: If the learner cannot be loaded, or the arguments do not fit together.

    Example:
        >>> regress("optimal", seeds=1).failed
        ()
    """
    try:
        with protecting([options.get("model")], [save_baseline], force=force):
            suite = Suite(learner, options, RunOptions(workers, scheduler, resume))
            return suite.run(save_baseline)
    finally:
        isolation.release()


class Suite:
    """What is to be run, before anything has been."""

    def __init__(
        self, learner: LearnerLike | None, options: Options, runs: RunOptions = IN_THIS_PROCESS
    ) -> None:
        _check_options(learner, options)
        self._options, self._also = options, names_in(options.get("also", ()))
        self._own: UserModel | None = None
        if (model := options.get("model")) is not None:
            candidates = options.get("candidates", ())
            self._own = UserModel(load(model), candidates, options.get("history", 1))
        self._is_named = learner is not None or options.get("trainer") is not None
        self._tested = self._subjects(learner)
        self._quick, self._too_long = options.get("quick", False), list[CheckGroup]()
        self._pairings: list[baselines.Pairing] = []
        self.groups: list[CheckGroup] = []
        for one in self._tested:
            self.groups += self._on_own_model(one, self._own) if self._own else self._on_ours(one)
            if (bound := options.get("bound")) is not None:
                self.groups += self._on_claim(one, bound)
            if isinstance(one, UserSubject):
                self.groups.append(_parameters_group(one))
        if (baseline := options.get("baseline")) is not None:
            self.groups += baselines.comparison_groups(baseline, self._paired())
        skip = self._not_quick() | to_skip(names_in(options.get("skip", ())), self.groups)
        if skip and all(name in skip for group in self.groups for name in group.names):
            raise InputError("every check is skipped, so nothing was tested", "Skip fewer.")
        sizes = options.get("seeds"), options.get("steps")
        self.settings = Settings(options.get("seed", 0), *sizes, runs, skip, self._quick)

    def run(self, save_baseline: PathLike | None = None) -> RegressResult:
        pairings = [] if save_baseline is None else self._paired()
        result = self._result(found := [group.run(self.settings) for group in self.groups])
        if save_baseline is None:
            return result
        # What an undecided comparison saved might be worse than what it replaced.
        is_gate = self._options.get("baseline") is not None or result.stopped_by == "timeout"
        is_good = not result.failed and (result.outcome is Outcome.PASSED or not is_gate)
        if is_good or not os.path.isfile(save_baseline):
            saving = baselines.save_baseline(save_baseline, pairings, self.settings)
        else:
            saving = Findings(notes=[f"This run did not pass, so {save_baseline} is as it was."])
        return self._result([*found, saving])

    def _result(self, found: Sequence[Findings]) -> RegressResult:
        own, checks = self._own, tuple(check for one in found for check in one.checks)
        notes = [*(own.notes if own else ()), *(note for one in found for note in one.notes)]
        left_out = {*self.settings.skip, *(name for one in found for name in one.left_out)}
        return RegressResult(
            learner=self._tested[0].name if self._is_named else None,
            seed=self.settings.seed,
            model=own.model.summary if own else None,
            problem=own.facts() if own else None,
            checks=checks,
            unmet_premises=tuple(dict.fromkeys(p for one in found for p in one.unmet_premises)),
            notes=tuple(dict.fromkeys(notes)),
            curves=tuple(curve for one in found for curve in one.curves),
            skipped=tuple(check.name for check in checks if check.name in left_out),
            false_alarm_rate=min(1.0, sum(one.false_alarm for one in found)),
            measured_discount=next((one.discount for one in found if one.discount), None),
            causes=tuple(cause for one in found for cause in one.causes),
            bound=self._options.get("bound"),
            quick=self._quick,
            stopped_by="timeout" if any(one.timed_out for one in found) else "done",
        )

    def _subjects(self, learner: LearnerLike | None) -> list[AnySubject]:
        options = self._options
        claims = options.get("timeout", DEFAULT_TIMEOUT), options.get("discount")
        if (trainer := options.get("trainer")) is not None:
            one_hot = options.get("one_hot", False)
            return [subjects.users_own(trainer, *claims, is_trainer=True, one_hot=one_hot)]
        if learner is not None:
            is_ours = _is_built_in(learner)
            return [
                subjects.built_in(str(learner)) if is_ours else subjects.users_own(learner, *claims)
            ]
        names: Sequence[str] = _BY_DEFAULT
        if self._own:
            names = (
                ["ucrl2", "ucb-ms"] if self._own.candidates or _of_ucb_ms(options) else ["ucrl2"]
            )
        return list(map(subjects.built_in, names))

    def _not_quick(self) -> dict[str, str]:
        if not self._quick:
            return {}
        reasons = _NOT_QUICK | (_NOT_QUICK_FOR_A_TRAINER if self._options.get("trainer") else {})
        left_out = {name: _LONG for group in self._too_long for name in group.names}
        for pattern, why in reasons.items():
            names = (name for group in self.groups for name in group.names)
            left_out |= {name: why for name in names if fnmatchcase(name, pattern)}
        return {name: f"left out by --quick: {why}" for name, why in left_out.items()}

    def _on_claim(self, learner: AnySubject, bound: str) -> list[CheckGroup]:
        steps, own = self._options.get("steps"), self._own
        if own is None:
            return claim_groups(learner, bound, steps)
        selects = isinstance(learner, UserSubject) and learner.interface.candidates
        arena = (
            own.tasks(learner.interface, by_episode=False)[0].example
            if selects
            else own.whole.arena
        )
        if no_way(arena.problem):
            name = f"{learner.name}/bound/{own.model.name}"
            return [_unmet((name,), not_communicating(arena.problem))]
        return claim_groups(learner, bound, steps, arena)

    def _paired(self) -> list[baselines.Pairing]:
        if not self._pairings:
            raise InputError("the switching checks have no baseline", "Name another --learner.")
        return self._pairings

    def _on_ours(self, learner: AnySubject) -> list[CheckGroup]:
        interface = learner.interface
        if self._also and self._is_named and not interface.terminated:
            raise InputError(f"{self._also[0]} has episodes", "Let observe take terminated.")
        if learner is subjects.BUILT_IN["switching"]:
            return [*switching_groups(), black_box_group(learner, selection_tasks())]
        self._pairings.append(baselines.Pairing(learner, standard_tasks()))
        is_short = self._quick and isinstance(learner, UserSubject) and learner.is_trainer
        groups = [black_box_group(learner, tasks_for(interface, self._also, short=is_short))]
        if not isinstance(learner, UserSubject):
            kind = _OPTIMISTIC.get(learner.name)
            theory = optimistic_groups(learner.name, *kind) if kind else []
            self._too_long += theory
            return [*theory, *groups]
        if interface.terminated and not known_bugs.can_test(interface.discount):
            groups.append(discount_group(learner))
            self._too_long += groups[-1:] if is_short else []
        return groups if learner.is_trainer else [*groups, exposed_group(learner)]

    def _on_own_model(self, learner: AnySubject, own: UserModel) -> list[CheckGroup]:
        def continuing(interface: Interface = learner.interface) -> list[Task]:
            return own.tasks(interface, by_episode=False)

        if not isinstance(learner, UserSubject) and learner.name in _OPTIMISTIC:
            kind, sets = _OPTIMISTIC[learner.name]
            # Their bounds are about the average reward, whatever the model's criterion.
            self._pairings.append(baselines.Pairing(learner, continuing(Interface())))
            if issubclass(kind, Ucrl2):
                trials = own.ucrl2_trials(on_candidates=self._is_named)
            else:
                given = {k: v for k, v in _of_ucb_ms(self._options).items() if k != "history"}
                trials = [own.ucb_ms_trial(cast(UcbMsOptions, given))]
            return [theory_group(learner.name, kind, [replace(t, sets=sets) for t in trials])]
        communicates = own.whole.best.gain_is_constant
        premise = None if communicates or own.has_episodes else not_communicating(own.whole.problem)
        try:
            tasks = own.tasks(learner.interface, by_episode=True)
        except TooLarge as error:
            tasks = continuing()
            premise = f"the model has no regret per episode: {error}. Set a horizon"
        self._pairings.append(baselines.Pairing(learner, tasks, continuing))
        group = black_box_group(learner, tasks)
        if premise:
            return [_unmet(group.names, premise)]
        if isinstance(learner, UserSubject) and not learner.is_trainer and communicates:
            return [group, exposed_group(learner, continuing(Interface()))]
        return [group]


def tasks_for(interface: Interface, also: Sequence[str] = (), *, short: bool = False) -> list[Task]:
    """The black-box tasks that a learner's signatures allow."""
    tasks = [*standard_tasks(), *known_bugs.known_bug_tasks(interface, short=short)]
    tasks += selection_tasks() if interface.candidates else []
    tasks = list(map(known_bugs.shortened, tasks)) if short else tasks
    return [task for task in tasks if task.name in also or task.name not in known_bugs.ON_REQUEST]


def _unmet(names: tuple[str, ...], premise: str) -> CheckGroup:
    skipped = [Check(name, "skipped", 0, premise) for name in names]
    return CheckGroup(names, lambda _: Findings(skipped, unmet_premises=[premise]))


def _parameters_group(learner: UserSubject) -> CheckGroup:
    """A learner that waits in vain for the end of an episode would pass without those checks."""
    interface, found = learner.interface, Findings()
    if interface.unfilled:
        found.notes.append(f"These parameters are never given: {', '.join(interface.unfilled)}.")
    if interface.unknown_flags:
        detail = (
            f"observe takes {listed(interface.unknown_flags)}, which is never given. If that marks "
            "the end of an episode, name it terminated; if not, skip this check"
        )
        found.checks.append(Check(f"{learner.name}/parameters", "vacuous", 0, detail))
    return CheckGroup(tuple(check.name for check in found.checks), lambda _: found)


def _is_built_in(learner: LearnerLike | None) -> bool:
    return learner is None or (isinstance(learner, str) and ":" not in learner)


def _of_ucb_ms(options: Options) -> dict[str, object]:
    """Those of its options that were given."""
    defaults = {"diameter": None, "guess": None, "doubling": None, "history": 1}
    return {
        key: options.get(key) for key, usual in defaults.items() if options.get(key, usual) != usual
    }


def _check_options(learner: LearnerLike | None, options: Options) -> None:
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(
                f"there is no option '{name}'. {near_name(name, Options.__annotations__)}"
            )
        if name in _RANGES and value is not None:
            least, most = _RANGES[name]
            holds = isinstance(value, int) and least <= value <= most
            require(holds, name, value, f"a whole number from {least} to {most:,}")
    require(options.get("seed", 0) >= 0, "seed", options.get("seed"), "0 or more")
    has_trainer, has_model = options.get("trainer") is not None, options.get("model") is not None
    if has_trainer and learner is not None:
        raise InputError("there is both a learner and a trainer", "Test them one at a time.")
    if options.get("one_hot") and not has_trainer:
        raise InputError("--one-hot goes with a trainer", "Add --trainer module:function.")
    if options.get("discount") is not None and _is_built_in(learner) and not has_trainer:
        raise InputError("--discount says what your own learner uses", "Leave it out.")
    if (bound := options.get("bound")) is not None:
        Formula(bound)
        if not has_trainer and learner in (None, "switching"):
            raise InputError("--bound is the claim of one learner", "Add --learner or --trainer.")
    for name in names_in(options.get("also", ())):
        if name not in (known := known_bugs.ON_REQUEST):
            raise InputError(f"'{name}' is no check to ask for", near_name(name, known))
        if has_model:
            raise InputError(f"{name} has a problem of its own", "Leave out --model or --also.")
    if options.get("candidates") and not has_model:
        raise InputError("candidates go with a model", "Add --model SOURCE.")
    for name in (of_ucb_ms := _of_ucb_ms(options)):
        if not has_model:
            raise InputError(f"--{name} goes with a model", "Add --model SOURCE.")
        if has_trainer or learner not in (None, "ucb-ms", "ucb-ms-kl"):
            raise InputError(f"--{name} is an option of UCB-MS", "Use --learner ucb-ms.")
        if name in ("guess", "doubling") and "diameter" in of_ucb_ms:
            raise InputError("a diameter that is given is not guessed", "Leave out one of the two.")
    if has_model and learner == "switching":
        cause = "the checks of the switching learners have their own models"
        raise InputError(cause, "Leave out --model.")
