"""`regress`: which checks a learner gets, and running them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.defaults import DEFAULT_TIMEOUT
from absel_verify.core.errors import InputError, TooLarge, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.parallel import RunOptions
from absel_verify.core.progress import announce
from absel_verify.core.results import Check
from absel_verify.formats.sources import load
from absel_verify.learners.checks.behaviour import baseline as baselines
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.behaviour.compiled_parity import agreement_group
from absel_verify.learners.checks.behaviour.known_bugs import ON_REQUEST, known_bug_tasks
from absel_verify.learners.checks.behaviour.selection import selection_tasks
from absel_verify.learners.checks.behaviour.tasks import Task, standard_tasks
from absel_verify.learners.checks.harness.assumptions import not_communicating
from absel_verify.learners.checks.harness.interface import Interface
from absel_verify.learners.checks.harness.learners import (
    SWITCHING,
    SWITCHING_SELECTOR,
    AnyLearner,
    LearnerLike,
    UserLearner,
    learner_of,
    trainer_of,
)
from absel_verify.learners.checks.harness.result import (
    CheckGroup,
    Findings,
    RegressResult,
    Settings,
)
from absel_verify.learners.checks.harness.skipping import names_in, skipping, to_skip
from absel_verify.learners.checks.regret.checks import theory_group, ucb_ms_entries, ucrl2_entries
from absel_verify.learners.checks.regret.growth_rate import growth_group
from absel_verify.learners.checks.regret.trials import UcbMsOptions
from absel_verify.learners.checks.regret.user_episodes import exposed_group
from absel_verify.learners.checks.user_model import UserModel
from absel_verify.learners.optimistic import UcbMs, Ucrl2
from absel_verify.learners.tabular import require

_SOUND = ("ucrl2", "ucb-ms", "posterior-sampling", "q-learning", "optimal")
_MAX_STEPS, _MAX_SEEDS, _MAX_HISTORY = 10**12, 10_000, 12


@dataclass
class Suite:
    """What is to be run, before anything has been."""

    settings: Settings
    own: UserModel | None
    names: Sequence[str]  # of the learners
    groups: list[CheckGroup] = field(default_factory=list)
    pairings: list[baselines.Pairing] = field(default_factory=list)


def regress(
    learner: LearnerLike | None = None,
    *,
    model: ModelLike | None = None,
    candidates: Sequence[AbstractionLike] = (),
    history: int = 1,
    diameter: float | None = None,
    guess: str | None = None,
    doubling: str | None = None,
    steps: int | None = None,
    seeds: int | None = None,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    baseline: PathLike | None = None,
    save_baseline: PathLike | None = None,
    workers: int | None = 1,
    scheduler: str | None = None,
    resume: PathLike | None = None,
    trainer: LearnerLike | None = None,
    one_hot: bool = False,
    discount: float | None = None,
    skip: Sequence[str] = (),
    also: Sequence[str] = (),
) -> RegressResult:
    """Hold a learner against theory; by default, every sound one that is built in.

    Args:
        learner: A built-in name, `module:factory`, or a function of `(n_states, n_actions, rng)`.
        model: A model to run on, in place of the built-in problems.
        candidates: Abstractions of that model.
        history: Give UCB-MS also this many last observations of each candidate.
        diameter: UCB-MS's bound on the diameter; by default the true one.
        guess: Let UCB-MS guess the "diameter", or the "diameter-times-size".
        doubling: How a guess doubles: "patient" or "poster".
        steps: The length of a run; by default each check's own.
        seeds: The runs for each problem; by default each check's own.
        seed: The seed of all runs.
        timeout: The seconds that 1,000 steps may take.
        baseline: A file of saved regrets to compare with.
        save_baseline: A file to save today's regrets in.
        workers: The number of processes; None is one for each core.
        scheduler: The address of a Dask scheduler to run on.
        resume: A file that keeps finished seeds.
        trainer: A function of `(env, steps, seed)` that runs its own loop, in place of a learner.
        one_hot: Show a trainer each state as a one-hot vector.
        discount: The discount that the learner claims.
        skip: Checks to leave out.
        also: Checks to add that run only on request.

    Returns:
        Each check with its status, and the regret curves.

    Raises:
        InputError: If the learner cannot be loaded, or the arguments do not fit together.

    Example:
        >>> regress("optimal", seeds=1).failed
        ()
    """
    suite = suite_for(
        learner,
        Settings(seed, seeds, steps, RunOptions(workers, scheduler, resume)),
        model=model,
        candidates=candidates,
        history=history,
        diameter=diameter,
        guess=guess,
        doubling=doubling,
        timeout=timeout,
        baseline=baseline,
        trainer=trainer,
        one_hot=one_hot,
        discount=discount,
        skip=skip,
        also=also,
    )
    if save_baseline is not None:
        _require_pairings(suite)
    found = [group.find(suite.settings) for group in suite.groups]
    if save_baseline is not None:
        found.append(baselines.save_baseline(save_baseline, suite.pairings, suite.settings))
    checks = tuple(check for one in found for check in one.checks)
    skipped = tuple(check.name for check in checks if check.name in suite.settings.skip)
    if skipped and len(skipped) == len(checks):
        raise InputError("every check is skipped, so nothing was tested", "Skip fewer.")
    own, given = suite.own, learner or trainer
    notes = [*(own.notes if own else ()), *(note for one in found for note in one.notes)]
    return RegressResult(
        learner=given if given is None or isinstance(given, str) else suite.names[0],
        seed=seed,
        model=own.model.summary if own else None,
        problem=own.facts() if own else None,
        checks=checks,
        unmet_premises=tuple(dict.fromkeys(one for part in found for one in part.unmet_premises)),
        notes=tuple(dict.fromkeys(notes)),
        curves=tuple(curve for one in found for curve in one.curves),
        skipped=skipped,
        false_alarm_rate=min(1.0, sum(one.false_alarm for one in found)),
    )


def suite_for(
    learner: LearnerLike | None,
    settings: Settings,
    *,
    model: ModelLike | None = None,
    candidates: Sequence[AbstractionLike] = (),
    history: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    baseline: PathLike | None = None,
    diameter: float | None = None,
    guess: str | None = None,
    doubling: str | None = None,
    trainer: LearnerLike | None = None,
    one_hot: bool = False,
    discount: float | None = None,
    skip: Sequence[str] = (),
    also: Sequence[str] = (),
) -> Suite:
    given = {"diameter": diameter, "guess": guess, "doubling": doubling}
    options = cast(UcbMsOptions, {key: value for key, value in given.items() if value is not None})
    candidates = [candidates] if isinstance(candidates, str) else list(candidates)
    also = names_in(also)
    _check_learner(learner, trainer, one_hot, discount, also, model is not None)
    _check_arguments(
        learner or trainer, settings, model is not None, bool(candidates), history, options
    )
    own = None if model is None else UserModel(load(model), candidates, history)
    chosen: Sequence[LearnerLike] = _SOUND
    if learner is not None or trainer is not None:
        chosen = [] if learner is None or learner == SWITCHING else [learner]
    elif own:
        chosen = ["ucrl2", *(["ucb-ms"] if own.candidates or options or history > 1 else [])]
    tested = [learner_of(one, timeout, discount) for one in chosen]
    tested += [trainer_of(trainer, timeout, discount, one_hot=one_hot)] if trainer else []
    suite = Suite(settings, own, [one.name for one in tested])
    for one in tested:
        if also and not one.interface.terminated and len(tested) == 1:
            raise InputError(f"{also[0]} has episodes", "Let observe take terminated.")
        if own:
            _add_own_model(suite, one, own, options, was_named=learner is not None)
        else:
            suite.pairings.append(baselines.Pairing(one, standard_tasks()))
            suite.groups += _on_our_problems(one, also)
    if own is None and trainer is None and learner in (None, SWITCHING):
        suite.groups += _switching_groups()
    if baseline is not None:
        _require_pairings(suite)
        suite.groups += baselines.comparison_groups(baseline, suite.pairings)
    suite.settings = replace(settings, skip=to_skip(names_in(skip), suite.groups))
    suite.groups = [skipping(group) for group in suite.groups]
    return suite


def _check_learner(
    learner: LearnerLike | None,
    trainer: LearnerLike | None,
    one_hot: bool,
    discount: float | None,
    also: Sequence[str],
    has_model: bool,
) -> None:
    if learner is not None and trainer is not None:
        raise InputError("there is both a learner and a trainer", "Test them one at a time.")
    if one_hot and trainer is None:
        raise InputError("--one-hot goes with a trainer", "Add --trainer module:function.")
    is_built_in = learner is None or (isinstance(learner, str) and ":" not in learner)
    if discount is not None and is_built_in and trainer is None:
        raise InputError("--discount says what your own learner uses", "Leave it out.")
    for name in also:
        if name not in ON_REQUEST:
            raise InputError(f"'{name}' is no check to ask for", near_name(name, ON_REQUEST))
        if has_model:
            raise InputError(f"{name} has a problem of its own", "Leave out --model or --also.")


def _check_arguments(
    learner: LearnerLike | None,
    settings: Settings,
    has_model: bool,
    has_candidates: bool,
    history: int,
    options: UcbMsOptions,
) -> None:
    for name, value, least, most in (
        ("steps", settings.steps, 10, _MAX_STEPS),
        ("seeds", settings.seeds, 1, _MAX_SEEDS),
        ("history", history, 1, _MAX_HISTORY),
    ):
        holds = value is None or (isinstance(value, int) and least <= value <= most)
        require(holds, name, value, f"a whole number from {least} to {most:,}")
    require(settings.seed >= 0, "seed", settings.seed, "0 or more")
    of_ucb_ms = [*options, *(["history"] if history > 1 else [])]
    if not has_model and (has_candidates or of_ucb_ms):
        what = f"--{of_ucb_ms[0]} goes" if of_ucb_ms else "candidates go"
        raise InputError(f"{what} with a model", "Add --model SOURCE.")
    if of_ucb_ms and learner not in (None, "ucb-ms"):
        raise InputError(f"--{of_ucb_ms[0]} is an option of UCB-MS", "Use --learner ucb-ms.")
    if "diameter" in options and len(options) > 1:
        raise InputError("a diameter that is given is not guessed", "Leave out one of the two.")
    if has_model and learner == SWITCHING:
        raise InputError(
            "the checks of the switching learners have their own models", "Leave out --model."
        )


def _require_pairings(suite: Suite) -> None:
    if not suite.pairings:
        raise InputError("the switching checks have no baseline", "Name another --learner.")


def tasks_for(interface: Interface, also: Sequence[str] = ()) -> list[Task]:
    """The black-box tasks that a learner's signatures allow."""
    tasks = [*standard_tasks(), *known_bug_tasks(interface)]
    tasks += selection_tasks() if interface.candidates else []
    return [task for task in tasks if task.name in also or task.name not in ON_REQUEST]


def _on_our_problems(learner: AnyLearner, also: Sequence[str]) -> list[CheckGroup]:
    black_box = black_box_group(learner, tasks_for(learner.interface, also))
    if isinstance(learner, UserLearner):
        return [black_box] if learner.is_trainer else [black_box, exposed_group(learner)]
    groups = [black_box, agreement_group(learner)]
    kinds = {"ucrl2": Ucrl2, "ucb-ms": UcbMs}
    if learner.name in kinds:
        return [*optimistic_groups(learner.name, kinds[learner.name]), *groups]
    return groups


def optimistic_groups(name: str, kind: type[Any]) -> list[CheckGroup]:
    """What theory says of `kind`, a subclass of `Ucrl2` or `UcbMs`."""
    several = issubclass(kind, UcbMs)
    entries = ucb_ms_entries() if several else ucrl2_entries()
    return [theory_group(name, kind, entries), growth_group(name, kind, several_models=several)]


def _add_own_model(
    suite: Suite, learner: AnyLearner, own: UserModel, options: UcbMsOptions, *, was_named: bool
) -> None:
    is_users = isinstance(learner, UserLearner)
    if not is_users and learner.name in ("ucrl2", "ucb-ms"):
        # Their bounds are about the average reward, whatever the model's criterion.
        suite.pairings.append(baselines.Pairing(learner, own.tasks(Interface(), by_episode=False)))
        if learner.name == "ucrl2":
            entries = own.ucrl2_entries(on_candidates=was_named)
            suite.groups.append(theory_group(learner.name, Ucrl2, entries))
        else:
            suite.groups.append(theory_group(learner.name, UcbMs, [own.ucb_ms_entry(options)]))
        return
    continuing = functools.partial(own.tasks, learner.interface, by_episode=False)
    communicates = own.whole.best.gain_is_constant
    premise = None if communicates or own.has_episodes else not_communicating(own.whole.problem)
    try:
        tasks = own.tasks(learner.interface, by_episode=True)
    except TooLarge as error:
        tasks, premise = (
            continuing(),
            f"the model has no regret per episode: {error}. Set a horizon",
        )
    suite.pairings.append(baselines.Pairing(learner, tasks, continuing))
    group = black_box_group(learner, tasks)
    if premise:
        group = CheckGroup(group.names, functools.partial(_skipped, group.names, premise))
    suite.groups.append(group)
    if isinstance(learner, UserLearner) and not learner.is_trainer and communicates and not premise:
        suite.groups.append(exposed_group(learner, own.tasks(Interface(), by_episode=False)))


def _skipped(names: Sequence[str], premise: str, _: Settings) -> Findings:
    return Findings([Check(name, "skipped", 0, premise) for name in names], [], [premise])


def _switching_groups() -> list[CheckGroup]:
    from absel_verify.learners.checks.behaviour.switching import (
        FALSE_ALARM,
        PROBES,
        switching_check,
    )

    def find(name: str, settings: Settings) -> Findings:
        announce(name)
        return Findings([switching_check(name, settings.seed)], false_alarm=FALSE_ALARM)

    groups = [CheckGroup((name,), functools.partial(find, name)) for name in PROBES]
    return [*groups, black_box_group(SWITCHING_SELECTOR, selection_tasks())]
