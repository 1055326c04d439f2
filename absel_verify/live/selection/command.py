"""`select`: run several seeds of a selector, set baselines beside them, and decide."""

from __future__ import annotations

import functools
import hashlib
import inspect
import itertools
import os
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.analysis.values.gate import MaxLoss
from absel_verify.analysis.values.policy_files import make_folder, write_policies
from absel_verify.core.argument_types import AbstractionLike, AbstractionsLike, ModelLike
from absel_verify.core.errors import InputError
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import RunOptions, run_seeds, seeds_from
from absel_verify.formats.importers.environments import layers_of
from absel_verify.formats.importers.sensor_names import Names
from absel_verify.formats.sources import load, simulator_of
from absel_verify.learners.switching.scheme import require_whole
from absel_verify.live.selection.candidates import DEFAULT_TILES
from absel_verify.live.selection.decision import FEWEST_SEEDS, Tally
from absel_verify.live.selection.learning import TooManyStates
from absel_verify.live.selection.methods import method_named
from absel_verify.live.selection.results import (
    CONFIDENCE,
    Baseline,
    CandidateResult,
    Doubt,
    SelectResult,
)
from absel_verify.live.selection.run import Plan, Run, Table, run_once, state_of
from absel_verify.live.selection.task import Task, task_of
from absel_verify.logs.features.observed import EncoderLike
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, Const, Expr, nodes
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.spec.candidates import LabelsLike, asked_for

# The steps of a first try, and of a second if that leaves a doubt.
_STEPS_IN_PYTHON, _STEPS_COMPILED = (200_000, 1_000_000), (1_000_000, 10_000_000)
_FEWEST_STEPS = 100


def select(
    source: ModelLike,
    keep: AbstractionLike | None = None,
    *,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    labels: LabelsLike | None = None,
    encoder: EncoderLike | Sequence[EncoderLike] = (),
    frames: int = 1,
    tiles: int = DEFAULT_TILES,
    names: Names | None = None,
    method: str = "switching",
    steps: float | None = None,
    seeds: int = 5,
    tolerance: float | str | None = None,
    baselines: bool = True,
    policies: PathLike | None = None,
    constants: Mapping[str, object] | None = None,
    instance: PathLike | None = None,
    seed: int = 0,
    workers: int | None = 1,
    scheduler: str | None = None,
    resume: PathLike | None = None,
) -> SelectResult:
    """Learn on several candidate abstractions at once, and choose the smallest of the best.

    With no candidate given, a model's own abstractions are the candidates.

    Args:
        source: Anything that `load` takes, or any Gymnasium environment with discrete actions.
        keep: One candidate: a list, or text such as "row,col".
        drop: One candidate that keeps all but these.
        abstractions: Several, named or not. One may be a function of the episode so far, which
            gets `[observation, action, reward, …, observation]` and returns a hashable state.
        leave_one_out: Drop each feature in turn.
        labels: One file of a model's labels, or several. Each is a candidate.
        encoder: A function from rows × features to rows × outputs, its name, or several.
        frames: Stack so many values of each candidate, with the actions between them.
        tiles: How many tiles a real value is cut into.
        names: Names for the entries of an observation: a list, text with commas, or a file.
        method: "switching" or "ucb-ms".
        steps: The steps that each seed learns for. By default 200,000, and then a million if that
            leaves a doubt. On a model, a million and then ten.
        seeds: How many runs there are. A choice needs three or more.
        tolerance: Returns that differ by less count as the same: an amount, or a percentage.
        baselines: Whether to train each candidate alone too, and the full state.
        policies: A folder to write each candidate's policy to.
        constants: Values for a model's constants, or the arguments of an environment.
        instance: The instance file of an RDDL domain.
        seed: The seed of everything random.
        workers: Processes to share the runs among; None for one on each core.
        scheduler: The address of a Dask scheduler to use instead.
        resume: A file that keeps each run as it finishes. Those that it holds are not repeated.

    Returns:
        The choice or the doubt, the return of the final policy, and each candidate's record.

    Raises:
        InputError: The actions are continuous, or a candidate fails or has too many states.

    Example:
        >>> select("two-arm-bandit", abstractions=["x1", "x2", "x1,x2"], steps=20_000).chosen
        'x1'
    """
    method_named(method)
    for name, given, least in (("seeds", seeds, 1), ("tiles", tiles, 2), ("seed", seed, 0)):
        require_whole(name, given, least)
    if steps is not None and not (steps >= _FEWEST_STEPS and float(steps).is_integer()):
        raise InputError(f"steps is {steps:g}", f"Give a whole number from {_FEWEST_STEPS} up.")
    options, limit = RunOptions(workers, scheduler, resume), MaxLoss.parse(tolerance)
    files = [labels] if isinstance(labels, str | os.PathLike) else list(labels or ())
    several = [abstractions] if hasattr(abstractions, "state_after") else abstractions
    task = task_of(
        (load if files else simulator_of)(source, constants=constants, instance=instance),
        [*asked_for(keep, drop, several), *((None, Path(file)) for file in files)],  # type: ignore[arg-type]
        leave_one_out=leave_one_out,
        encoders=[encoder] if isinstance(encoder, str) or callable(encoder) else encoder,
        frames=frames,
        tiles=tiles,
        names=names,
    )
    if policies is not None:
        make_folder(policies)
    in_python = not isinstance(task.source, Model) or task.senses.encoders or task.senses.functions
    tries = [int(steps)] if steps else _STEPS_IN_PYTHON if in_python else _STEPS_COMPILED
    inputs = _fingerprint(task) | {"constants": repr(constants), "seed": seed}
    for length in tries:
        plan = Plan(method, length, limit, keeps_tables=policies is not None)
        runs = run_seeds(
            functools.partial(_selecting, task, plan),
            seeds_from(seed, seeds),
            name=f"seeds of {length:,} steps",
            inputs=inputs | {"method and options": repr(plan)},
            options=options,
        )
        tally = Tally(msgspec.convert(runs, list[Run]), (1 - CONFIDENCE) / 2)
        if not tally.objection() or seeds < FEWEST_SEEDS:
            break
    fixed = [*task.candidates, task.everything]
    alone: list[Baseline | None] = [None] * len(fixed)
    if baselines:
        work = functools.partial(_alone, task, fixed, Plan("switching", length), seed)
        name = f"baselines of {length:,} steps"
        found = run_seeds(work, range(len(fixed)), name=name, inputs=inputs, options=options)
        alone = msgspec.convert(found, list[Baseline | None])
    with protecting([source, names, *files]):
        paths = [None] * len(fixed) if policies is None else _write(task, tally.best, policies)
    return _result(task, plan, tally, alone, paths, seed)


def _selecting(task: Task, plan: Plan, seed: int) -> object:
    return msgspec.to_builtins(run_once(task, plan, seed))


def _alone(
    task: Task, fixed: Sequence[Abstraction | None], plan: Plan, seed: int, k: int
) -> object:
    """None for a full state that no table can hold."""
    with suppress(TooManyStates):
        if one := fixed[k]:
            run = run_once(replace(task, candidates=[one]), plan, seed)
            found = Baseline(return_=run.earned, interval=run.interval, curve=tuple(run.curve))
            return msgspec.to_builtins(found)
    return None


def _fingerprint(task: Task) -> dict[str, object]:
    """What tells this task from another in a file of finished runs."""

    def text_of(code: object) -> str:
        try:
            text = inspect.getsource(code if inspect.isroutine(code) else type(code))
        except (OSError, TypeError):
            text = getattr(code, "__qualname__", type(code).__qualname__)
        return hashlib.sha256(text.encode()).hexdigest()

    source, senses = task.source, task.senses
    called = [*senses.functions.values(), *(one.function for one in senses.encoders)]
    exprs = nodes(rule.expr for one in task.candidates for rule in one.entries.values())
    constants = repr([expr.value for expr in exprs if isinstance(expr, Const)])
    return {
        "source": source.summary.hash
        if isinstance(source, Model)
        else [repr(getattr(source.spec, "kwargs", None)), *map(text_of, layers_of(source))],
        "rules": repr(task.rules),
        "candidates": [(one.name, one.keep) for one in task.candidates],
        "labels": hashlib.sha256(constants.encode()).hexdigest(),
        "functions": list(map(text_of, called)),
    }


def _write(task: Task, run: Run, folder: PathLike) -> Sequence[str | None]:
    actions = tuple(a if isinstance(a, int) else str(np.ravel(a).tolist()) for a in task.actions)
    model = task.source if isinstance(task.source, Model) else Model(task.name, actions, {})
    pairs = zip(task.candidates, run.tables, strict=True)
    return write_policies(model, [_policy(model, *pair) for pair in pairs], folder)


def _policy(model: Model, seen: Abstraction, table: Table) -> tuple[Abstraction, FoundPolicy]:
    """As it was measured: even among the best actions on offer, and among all in a new state.

    So it also reads the components that decide which are on offer.
    """
    deciding = sorted(model.available.expr.reads - {ACTION})
    shown = [rule.expr for rule in seen.entries.values()]
    added = {var.name: Rule(var) for var in deciding if var not in shown}
    rows = [*zip(map(state_of, table.states), table.values, strict=True)]
    rows.append((("_",) * len(shown), [0.0] * len(model.actions)))
    states, chances = [], []
    for given in itertools.product(*(model.components[var.name].values for var in deciding)):
        known = dict(zip(deciding, given, strict=True))
        fixed = dict[Expr, Value](known.items())
        with suppress(InputError):  # a combination that no state has may offer nothing
            offered = [action in model.available_actions(known) for action in model.actions]
            for state, values in rows:
                cells = [fixed.get(expr, cell) for expr, cell in zip(shown, state, strict=True)]
                if state is rows[-1][0] or tuple(cells) == state:
                    states.append((*cells, *(fixed[rule.expr] for rule in added.values())))
                    best = (scores := np.where(offered, values, -np.inf)) == scores.max()
                    chances.append(best / best.sum())
    seen = replace(seen, entries={**seen.entries, **added})
    return seen, FoundPolicy(seen, lambda: states, lambda _: np.array(chances))


def _result(
    task: Task,
    plan: Plan,
    tally: Tally,
    alone: Sequence[Baseline | None],
    paths: Sequence[str | None],
    seed: int,
) -> SelectResult:
    runs, best, names = tally.runs, tally.best, [one.name for one in task.candidates]
    doubt, rival = tally.objection(alone[:-1]) or (None, None)
    candidates = tuple(
        CandidateResult(
            name=one.name,
            keep=one.keep,
            states=round(tally.states[k]),
            chosen_share=tally.share(k),
            return_=statistics.fmean(run.returns[k] for run in runs),
            lead_interval=tally.lead(k) if k != tally.leading and len(runs) > 1 else None,
            tells_more=tally.tells_more(k),
            eliminated_at=tally.eliminated_at(k),
            alone=alone[k],
            policy=paths[k],
        )
        for k, one in enumerate(task.candidates)
    )
    is_unfinished = doubt == Doubt.UNFINISHED and rival is not None
    return SelectResult(
        source=task.name,
        method=plan.method,
        criterion=task.criterion,
        chosen=None if doubt else names[tally.leading],
        leading=names[tally.leading],
        doubt=doubt,
        rival=None if rival is None else names[rival],
        return_=best.earned,
        interval=best.interval,
        confidence=CONFIDENCE,
        episodes=best.episodes,
        policy=paths[tally.leading],
        tolerance=tally.tolerance,
        random_play_return=statistics.fmean(run.random_play for run in runs),
        candidates=candidates,
        full_state=alone[-1],
        checkpoints=tuple(plan.checkpoints),
        curve=tuple(np.mean([run.curve for run in runs], axis=0).tolist()),
        steps=plan.steps,
        steps_needed=max(best.steps_needed[rival or 0], 2 * plan.steps) if is_unfinished else None,
        time_limit=task.rules.limit,
        seeds=len(runs),
        seed=seed,
        compiled=best.compiled,
    )
