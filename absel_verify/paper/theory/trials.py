"""Trying a statement on generated cases."""

from __future__ import annotations

import contextlib
import math
import random
import warnings
from collections.abc import Callable

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import HypothesisWarning, NoSuchExample

from absel_verify.core.budget import limited
from absel_verify.core.progress import announce
from absel_verify.core.results import Check
from absel_verify.paper.theory.case import TheoremCase
from absel_verify.paper.theory.statements import STATEMENTS, Statement

_MAX_DRAWS_A_CASE = 30


class _Enough(BaseException):
    """Stops Hypothesis, which would take an `Exception` for a failure."""


def try_numbered(number: int, examples: int, seed: int) -> Check:
    """A number can be sent to another process, and a statement cannot."""
    # A budget that ran out would leave components unclassified, and so fail true statements.
    with limited(math.inf, effort=math.inf):
        return try_statement(STATEMENTS[number], examples, seed)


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

    draws = _MAX_DRAWS_A_CASE * examples + 100
    with contextlib.suppress(_Enough):
        if case := first_case(statement, fails, draws, seed, shrink=True):
            detail = f"{statement.text} But {statement.conclusion(case)}, in:\n{case!r}"
            return Check(statement.name, "failed", len(qualifying), detail)
    if len(qualifying) < examples:
        detail = f"Only {len(qualifying)} of the {examples} cases asked for met the hypotheses."
        return Check(statement.name, "vacuous", len(qualifying), detail)
    return Check(statement.name, "passed", len(qualifying), statement.text)


def first_case(
    statement: Statement, fails: Callable[[TheoremCase], bool], draws: int, seed: int, shrink: bool
) -> TheoremCase | None:
    settings = hypothesis.settings(
        max_examples=draws,
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    quietly = warnings.catch_warnings(action="ignore", category=HypothesisWarning)
    with contextlib.suppress(NoSuchExample), quietly:
        return hypothesis.find(
            statement.cases, fails, settings=settings, random=random.Random(seed)
        )
    return None
