"""Trying a statement on generated cases."""

from __future__ import annotations

import contextlib
import random
import warnings
from collections.abc import Iterator
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import HypothesisWarning, NoSuchExample

from absel_verify.core.progress import announce
from absel_verify.core.results import Check
from absel_verify.paper.theory.case import TheoremCase
from absel_verify.paper.theory.statements import Statement

_MAX_DRAWS_A_CASE = 30


class _Enough(BaseException):
    """Stops Hypothesis, which would take an `Exception` for a failure."""


def _settings(examples: int, *phases: Phase) -> Any:
    return hypothesis.settings(
        max_examples=examples,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore", category=HypothesisWarning):
        yield


def try_statement(statement: Statement, examples: int, seed: int) -> Check:
    """Passed only after `examples` different qualifying cases; with fewer it is vacuous."""
    qualifying: set[int] = set()
    tried: set[int] = set()
    failed = False

    def fails(case: TheoremCase) -> bool:
        nonlocal failed
        if len(qualifying) >= examples and not failed:
            raise _Enough
        if (key := hash(case.key)) in tried or statement.unmet(case):
            tried.add(key)
            return False
        if statement.conclusion(case):
            failed = True
            return True
        tried.add(key)
        if not failed and statement.telling(case):
            qualifying.add(key)
            announce(f"{statement.name}: {len(qualifying):,} of {examples:,} cases")
        return False

    with contextlib.suppress(_Enough):
        if case := _first(statement, fails, _MAX_DRAWS_A_CASE * examples + 100, seed, shrink=True):
            detail = f"{statement.text} But {statement.conclusion(case)}, in:\n{case!r}"
            return Check(statement.name, "failed", len(qualifying), detail)
    if len(qualifying) < examples:
        detail = f"Only {len(qualifying)} of the {examples} cases asked for met the hypotheses."
        return Check(statement.name, "vacuous", len(qualifying), detail)
    return Check(statement.name, "passed", len(qualifying), statement.text)


def find_counterexample(
    statement: Statement,
    *,
    without: str | None = None,
    draws: int = 20_000,
    seed: int = 0,
    shrink: bool = True,
) -> TheoremCase | None:
    """A case that meets the hypotheses, all but `without`, and not the conclusion."""

    def fails(case: TheoremCase) -> bool:
        return not statement.unmet(case, without) and bool(statement.conclusion(case))

    return _first(statement, fails, draws, seed, shrink)


def _first(
    statement: Statement, fails: Any, draws: int, seed: int, shrink: bool
) -> TheoremCase | None:
    settings = _settings(draws, Phase.generate, *[Phase.shrink] * shrink)
    with contextlib.suppress(NoSuchExample), _quietly():
        return hypothesis.find(
            statement.cases, fails, settings=settings, random=random.Random(seed)
        )
    return None
