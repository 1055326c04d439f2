"""Testing abstractions on a log or a simulator. The result is statistical, never a proof."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial

import msgspec
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from absel_verify.core.argument_types import AbstractionLike, AbstractionsLike, ModelLike
from absel_verify.core.defaults import (
    DEFAULT_ALPHA,
    DEFAULT_DEPTH,
    DEFAULT_FLOOR,
    DEFAULT_STEPS,
    MAX_DEPTH,
)
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.core.parallel import RunOptions, run_all
from absel_verify.core.progress import announce
from absel_verify.formats.importers.sensor_names import Names
from absel_verify.formats.sources import is_simulator, simulator_of
from absel_verify.logs.audit_result import AuditedAbstraction, AuditResult, TestKind
from absel_verify.logs.data.log import Log
from absel_verify.logs.data.reading import LogLike, read_log
from absel_verify.logs.examiner import Examiner, FramedAbstraction, finished, judged
from absel_verify.logs.features.expressions import log_scope
from absel_verify.logs.features.observed import EncoderLike, encoded
from absel_verify.logs.independence.e_values import holm
from absel_verify.logs.independence.findings import AuditSettings
from absel_verify.logs.rollouts import PolicyLike, logging_policy, policy_name
from absel_verify.logs.simulate import renamed, simulated_log
from absel_verify.model.factored_mdp import Abstraction, Model, keeping
from absel_verify.model.memory import with_frames
from absel_verify.model.spec.candidates import candidates_in, read_candidates
from absel_verify.simulation.agents import AgentLike

# Each thread holds several arrays as long as the log, so more would cost too much memory.
_THREADS = 2
_ROWS_WORTH_THREADS = 20_000
# A run this long shows whether a policy explores. If it does not, it gets this much noise.
_PILOT_STEPS = 10_000
_ACTION_NOISE = 0.3
_METHODS = {
    TestKind.STRATA: "sequential e-values and Pearson's test within strata",
    TestKind.REGRESSION: "cross-fitted kernel ridge regression against a placebo",
}


def audit(
    source: LogLike | ModelLike,
    keep: AbstractionLike | None = None,
    *,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    alpha: float = DEFAULT_ALPHA,
    depth: int = DEFAULT_DEPTH,
    tolerance: float | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    steps: int | None = None,
    constants: Mapping[str, object] | None = None,
    instance: PathLike | None = None,
    seed: int = 0,
    floor: float = DEFAULT_FLOOR,
    encoder: EncoderLike | None = None,
    policy: PolicyLike | None = None,
    frames: int = 1,
    find_frames: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    agent: AgentLike | None = None,
    vecnormalize: PathLike | None = None,
    names: Names | None = None,
) -> AuditResult:
    """Test whether earlier steps help to predict what follows an abstract state and action.

    Without an abstraction, a model's own are tested, or else all features together.

    Args:
        source: A log (a DataFrame, a dict of arrays, a file or folder, or "minari:ID"), or a
            model or an environment to sample.
        keep: An abstraction, by the features or expressions that it keeps.
        drop: An abstraction, by the features that it leaves out.
        abstractions: Several abstractions, in a list or by name.
        leave_one_out: Also drop each feature in turn.
        alpha: The level: the chance allowed of any false alarm.
        depth: How many earlier steps to try together. Older ones are tried one by one.
        tolerance: The largest effect that passes. Larger ones have to be ruled out.
        columns: The column of each role, such as "episode", that is named otherwise. The action
            may be "a0,a1", and the action or the reward may be "none".
        ignore: Columns that are not features.
        steps: How long to run a simulator; 100,000 by default.
        constants: Constants of a model file, or arguments of an environment or a factory.
        instance: The instance of an RDDL domain file.
        seed: The seed of everything random.
        floor: The share of variance that history must exceed for the regression test to reject.
        encoder: A function from an array of rows × features to rows × d, or its name as
            "module:function". What it returns is one more abstraction.
        policy: On a simulator, `function(observation, rng)` or its name. It gives the action.
            Noise is added to its actions if they give away what an abstraction drops.
        frames: Add to each abstraction its `frames` − 1 earlier values and the actions between.
        find_frames: Also find the fewest frames, up to `depth`, that are not rejected.
        workers: How many processes share the abstractions. By default two threads do.
        scheduler: The address of a Dask scheduler to use instead.
        agent: A trained agent, as `cost` takes it, in place of `policy`.
        vecnormalize: The file of the `VecNormalize` that the agent was trained with.
        names: Names for the features, in order: a list, text with commas, or a file.

    Returns:
        For each abstraction its verdict, the effect, what to add, and what size was ruled out or
        why the log cannot tell. The `outcome` is "passed" only if every one was cleared.

    Raises:
        InputError: The log, an abstraction or an option cannot be used.

    Example:
        >>> audit("inventory", ["stock"], steps=20_000).abstractions[0].markov == "rejected"
        True
    """
    settings = AuditSettings(alpha=alpha, depth=depth, floor=floor, seed=seed, tolerance=tolerance)
    _check_options(settings)
    options = RunOptions(workers=workers, scheduler=scheduler)
    simulator = simulator_of(source, constants, instance) if is_simulator(source) else None  # type: ignore[arg-type]
    if simulator is None and (steps is not None or constants or instance or policy or agent):
        cause = "steps, constants, an instance and a policy go with a simulator"
        raise InputError(cause, "Leave them out.")
    model = simulator if isinstance(simulator, Model) else None
    if model and names is not None:
        raise InputError("a model's components have their names", "Leave out --names.")
    playing = logging_policy(simulator, policy, agent, vecnormalize)

    def prepared(log: Log, noise: float = 0) -> tuple[Examiner, list[FramedAbstraction]]:
        chosen = _chosen(log, model, (keep, drop, abstractions), leave_one_out)
        if encoder is not None:
            log, encoding = encoded(log, encoder)
            chosen.append(encoding)
        chosen = chosen or list(model.abstractions.values() if model else ())
        chosen = chosen or [keeping(log.features, "all features")]
        searched = range(1, depth + 1) if find_frames else ()
        examiner = Examiner(log, replace(settings, abstractions=len(chosen), explored=noise > 0))
        return examiner, [_framed(one, frames, searched, log) for one in chosen]

    if abstractions is not None and not isinstance(abstractions, Sized):
        abstractions = list(abstractions)
    noise = 0.0
    if simulator is None:
        examiner, tasks = prepared(_named(read_log(source, columns, ignore), names))  # type: ignore[arg-type]
    else:
        steps = DEFAULT_STEPS if steps is None else steps
        pilot = min(steps, _PILOT_STEPS) if playing else steps
        examiner, tasks = prepared(simulated_log(simulator, pilot, seed, playing, 0, ignore, names))
        with threadpool_limits(1):
            if playing and any(examiner.needs_exploration(task.asked) for task in tasks):
                noise = _ACTION_NOISE
        if noise or pilot < steps:
            log = simulated_log(simulator, steps, seed, playing, noise, ignore, names)
            examiner, tasks = prepared(log, noise)
    found = _examined(examiner, tasks, options)
    adjusted = holm([result.p_value for result in found])
    used = [kind for kind in TestKind if any(result.test is kind for result in found)]
    return AuditResult(
        log=examiner.log.summary,
        model=model.summary if model else None,
        simulated=simulator is not None,
        method=f"{'; '.join(map(_METHODS.__getitem__, used))}, with Holm's correction",
        alpha=alpha,
        depth=depth,
        tolerance=tolerance,
        seed=seed,
        abstractions=tuple(
            finished(judged(one, p, settings), frames)
            for one, p in zip(found, adjusted, strict=True)
        ),
        floor=floor,
        frames=frames,
        policy=policy_name(playing) if playing else None,
        action_noise=noise,
    )


def _named(log: Log, names: Names | None) -> Log:
    if names is None:
        return log
    features = renamed(log.features, names)
    summary = msgspec.structs.replace(log.summary, features=tuple(features))
    return replace(log, summary=summary, features=features, families={})


def _framed(
    abstraction: Abstraction, frames: int, searched: Iterable[int], log: Log
) -> FramedAbstraction:
    asked, *others = (with_frames(abstraction, k, taken=log.features) for k in (frames, *searched))
    return FramedAbstraction(asked=asked, frames=frames, searched=tuple(others))


def _examined(
    examiner: Examiner, tasks: Sequence[FramedAbstraction], options: RunOptions
) -> list[AuditedAbstraction]:
    """Unless processes are asked for, threads share the log, which may be too large to copy."""
    if options.workers or options.scheduler:
        return run_all(
            partial(_on_one_thread, examiner), tasks, name="abstractions", options=options
        )
    threads = _THREADS if len(examiner.log.reward) >= _ROWS_WORTH_THREADS else 1
    found: list[AuditedAbstraction] = []
    # The limit is the process's, so threads that each set it would not put it back.
    with threadpool_limits(1):
        for result in Parallel(min(threads, len(tasks)), "threading", return_as="generator")(
            delayed(examiner.examine_frames)(task) for task in tasks
        ):
            found.append(result)
            announce(f"{len(found)} of {len(tasks)} abstractions tested")
    return found


def _on_one_thread(examiner: Examiner, task: FramedAbstraction) -> AuditedAbstraction:
    """Sums over several threads round otherwise, and one seed has to give one answer."""
    with threadpool_limits(1):
        return examiner.examine_frames(task)


def _check_options(settings: AuditSettings) -> None:
    alpha, depth, floor = settings.alpha, settings.depth, settings.floor
    tolerance = settings.tolerance
    if not 0 < floor < 1:
        raise InputError(f"the floor is {floor}", "Give a share between 0 and 1, such as 0.01.")
    if not 1e-100 <= alpha < 1:
        raise InputError(f"alpha is {alpha}", "Give a chance between 0 and 1, such as 0.05.")
    if not isinstance(depth, int) or not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"the depth is {depth}", f"Give a whole number from 1 to {MAX_DEPTH}.")
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise InputError(
            f"the tolerance is {tolerance}", "Give a number from 0 to 1, such as 0.02."
        )


def _chosen(
    log: Log,
    model: Model | None,
    asked: tuple[AbstractionLike | None, AbstractionLike | None, AbstractionsLike | None],
    leave_one_out: bool,
) -> list[Abstraction]:
    """The abstractions that were asked for. It may be none."""
    scope, place = log_scope(log), Place(log.summary.name)
    if model is None:
        return candidates_in(scope, place, *asked, leave_one_out)
    # A component that is ignored is not there to be left out.
    by_model = leave_one_out and len(log.features) == len(model.components)
    keep, drop, several = asked
    is_asked = (
        by_model
        or keep is not None
        or drop is not None
        or (isinstance(several, Sized) and len(several) > 0)
    )
    found = read_candidates(model, keep, drop, several, by_model).abstractions if is_asked else []
    return found + candidates_in(scope, place, leave_one_out=leave_one_out and not by_model)
