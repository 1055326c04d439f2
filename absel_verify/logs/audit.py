"""Testing abstractions on a log or a simulator. The result is statistical, never a proof."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from absel_verify.core.argument_types import AbstractionLike, AbstractionsLike, ModelLike
from absel_verify.core.defaults import DEFAULT_ALPHA, DEFAULT_DEPTH, DEFAULT_FLOOR, MAX_DEPTH
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.core.parallel import RunOptions, run_all
from absel_verify.core.progress import announce
from absel_verify.formats.sources import is_simulator
from absel_verify.logs.audit_result import AuditedAbstraction, AuditResult
from absel_verify.logs.data.log import Log
from absel_verify.logs.examiner import Examiner, FramedAbstraction, judged, with_frames_needed
from absel_verify.logs.features.encoder import EncoderLike, encoded
from absel_verify.logs.features.expressions import log_scope
from absel_verify.logs.independence.e_values import holm
from absel_verify.logs.independence.findings import AuditSettings, TestKind
from absel_verify.logs.simulate import LoggingPolicy, policy_name
from absel_verify.logs.sources import LogLike, read_log, sample_log
from absel_verify.model.factored_mdp import Abstraction, Model, keeping
from absel_verify.model.memory import with_frames
from absel_verify.model.spec.candidates import candidates_in, read_candidates

# Each thread holds several arrays as long as the log, so more would cost too much memory.
_THREADS = 2
_ROWS_WORTH_THREADS = 20_000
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
    bins: int | None = None,
    tolerance: float | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    steps: int | None = None,
    constants: Mapping[str, Any] | None = None,
    instance: PathLike | None = None,
    seed: int = 0,
    floor: float = DEFAULT_FLOOR,
    encoder: EncoderLike | None = None,
    policy: LoggingPolicy | None = None,
    frames: int = 1,
    find_frames: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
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
        depth: How many earlier steps to try.
        bins: Cut real values into this many ranges and use the strata test, not the regression.
        tolerance: A rejection is within it if the effect is shown to be at most this.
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
        frames: Add to each abstraction its `frames` − 1 earlier values and the actions between.
        find_frames: Also find the fewest frames, up to `depth`, that are not rejected.
        workers: How many processes share the abstractions. By default two threads do.
        scheduler: The address of a Dask scheduler to use instead.

    Returns:
        For each abstraction its verdict, "rejected" or "not_rejected", the effect and what to add.

    Raises:
        InputError: The log, an abstraction or an option cannot be used.

    Example:
        >>> audit("inventory", ["stock"], steps=20_000).abstractions[0].markov == "rejected"
        True
    """
    _check_options(alpha, depth, tolerance, floor)
    options = RunOptions(workers=workers, scheduler=scheduler)
    if simulated := is_simulator(source):
        log, model = sample_log(source, steps, seed, constants, instance, ignore, policy)  # type: ignore[arg-type]
    elif steps is not None or constants or instance or policy:
        cause = "steps, constants, an instance and a policy go with a simulator"
        raise InputError(cause, "Leave them out.")
    else:
        log, model = read_log(source, columns, ignore), None  # type: ignore[arg-type]
    chosen = _chosen(log, model, (keep, drop, abstractions), leave_one_out)
    if encoder is not None:
        log, encoding = encoded(log, encoder)
        chosen.append(encoding)
    chosen = chosen or list(model.abstractions.values() if model else ())
    chosen = chosen or [keeping(log.features, "all features")]
    settings = AuditSettings(alpha=alpha, depth=depth, floor=floor, seed=seed)
    searched = range(1, depth + 1) if find_frames else ()
    tasks = [_framed(one, frames, searched, log) for one in chosen]
    found = _examined(Examiner(log, bins, settings), tasks, options)
    adjusted = holm([result.p_value for result in found])
    used = [kind for kind in TestKind if any(result.test is kind for result in found)]
    return AuditResult(
        log=log.summary,
        model=model.summary if model else None,
        simulated=simulated,
        method=f"{'; '.join(map(_METHODS.__getitem__, used))}, with Holm's correction",
        alpha=alpha,
        depth=depth,
        bins=bins,
        tolerance=tolerance,
        seed=seed,
        abstractions=tuple(
            with_frames_needed(judged(one, p, settings, tolerance), frames)
            for one, p in zip(found, adjusted, strict=True)
        ),
        floor=floor,
        frames=frames,
        policy=None if policy is None else policy_name(policy),
    )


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
        return run_all(examiner.examine_frames, tasks, name="abstractions", options=options)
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


def _check_options(alpha: float, depth: int, tolerance: float | None, floor: float) -> None:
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
    if several is not None and not isinstance(several, Sized):
        several = list(several)
    is_asked = (
        by_model
        or keep is not None
        or drop is not None
        or (isinstance(several, Sized) and len(several) > 0)
    )
    found = read_candidates(model, keep, drop, several, by_model).abstractions if is_asked else []
    return found + candidates_in(scope, place, leave_one_out=leave_one_out and not by_model)
