"""`theorems`: the statements on generated models, or which of them cover a user's model."""

from __future__ import annotations

import math
from functools import partial

from absel_verify.core.argument_types import AbstractionsLike, ModelLike
from absel_verify.core.budget import budgeted, enclosing, limited
from absel_verify.core.defaults import DEFAULT_EXAMPLES, DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError
from absel_verify.core.parallel import RunOptions, run_all
from absel_verify.formats.sources import load
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.theory.applicability import Coverage, solve_selection
from absel_verify.paper.theory.results import TheoremsResult


@budgeted
def theorems(
    model: ModelLike | None = None,
    *,
    candidates: AbstractionsLike | None = None,
    examples: int = DEFAULT_EXAMPLES,
    workers: int | None = 1,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
) -> TheoremsResult:
    """Test the theorems on generated models, or say which of them cover a model's candidates.

    Args:
        model: Anything that `load` takes. Its selection task is solved too. Without one, each
            theorem is tested on generated models and the known counterexamples are confirmed.
        candidates: Abstractions, in place of those of the model's selection set-up.
        examples: How many generated cases have to meet each theorem's hypotheses.
        workers: How many processes test the generated cases; None for one a core.
        effort: Scales the work on a model. What it does not settle is marked so.
        timeout: Seconds after which the run on a model is cut short.
        memory: Megabytes, likewise.
        seed: For the generated cases and the search for witnesses.

    Returns:
        A check for each theorem, which has passed, failed, been skipped or been vacuous.

    Raises:
        InputError: If the model or a candidate cannot be read, or candidates come without a model.

    Example:
        >>> theorems("two-arm-bandit").selection.values
        {'first': 1.5, 'second': 0.5}
    """
    if model is None:
        if candidates:
            raise InputError("candidates belong to a model", "Name one.")
        return _on_generated_models(examples, workers, seed)
    model = load(model)
    selection = selection_of(model, candidates or None)
    for budget in enclosing().rounds():
        coverage = Coverage(model, selection, seed, budget)
        checks = coverage.checks()
        if not coverage.unsettled:
            break
    return TheoremsResult(
        model=model.summary,
        seed=seed,
        checks=checks,
        selection=solve_selection(coverage, budget),
        unsettled=tuple(coverage.unsettled),
        stopped_by=budget.stopped_by(settled=not coverage.unsettled),
    )


def _on_generated_models(examples: int, workers: int | None, seed: int) -> TheoremsResult:
    # A run on a model does not wait for Hypothesis.
    from absel_verify.paper.theory.counterexamples import counterexamples
    from absel_verify.paper.theory.statements import STATEMENTS
    from absel_verify.paper.theory.trials import try_numbered

    if examples < 1:
        raise InputError(f"examples is {examples}", "Ask for 1 or more.")
    trial, numbers = partial(try_numbered, examples=examples, seed=seed), range(len(STATEMENTS))
    checks = run_all(trial, numbers, name="statements tested", options=RunOptions(workers))
    with limited(math.inf, effort=math.inf):  # as for the statements
        checks += [example.confirm() for example in counterexamples()]
    proofs = {statement.name: statement.coq for statement in STATEMENTS if statement.coq}
    return TheoremsResult(
        model=None, seed=seed, checks=tuple(checks), coq=proofs, unsettled=(), stopped_by="done"
    )
