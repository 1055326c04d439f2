"""Assertions about abstractions. They fail with the witness, and "unknown" never passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from absel_verify.analysis.check import check
from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.results import Document, Outcome
from absel_verify.formats.sources import load
from absel_verify.model.spec.candidates import read_candidates
from absel_verify.report.page import Tone
from absel_verify.report.views import page_of


def assert_markov(model: ModelLike, keep: AbstractionLike, **options: Any) -> None:
    """Fail unless the abstraction `keep` is proved Markov.

    Args:
        model: Anything that `load` takes.
        keep: The abstraction, as `check` takes it.
        options: Further arguments of `check`, such as `effort`.

    Raises:
        AssertionError: It is refuted or unknown. The message holds the witness.

    Example:
        >>> assert_markov("reversed-controls", ["position"])
    """
    __tracebackhide__ = True
    model = load(model)
    if check(model, keep, verdict_only=True, **options).outcome != "passed":
        _assert_all_hold(check(model, keep, **options).to_dict())


def assert_max_loss(
    model: ModelLike, keep: AbstractionLike, max_loss: float | str, **options: Any
) -> None:
    """Fail unless `keep`, Markov or not, is shown to lose at most `max_loss`.

    Args:
        model: Anything that `load` takes.
        keep: The abstraction, as `check` takes it.
        max_loss: An amount, or a percentage of the optimum such as "5%".
        options: Further arguments of `check`, such as `effort`.

    Raises:
        AssertionError: The loss is shown to be larger, or is not shown to be within the limit.

    Example:
        >>> assert_max_loss("inventory", ["stock"], "5%")
    """
    __tracebackhide__ = True
    _assert_all_hold(check(model, keep, max_loss=max_loss, **options).to_dict())


def abstraction_tests(
    model: ModelLike, *, max_loss: float | str | None = None, **options: Any
) -> Callable[[str], None]:
    """A pytest test with one case for each abstraction of the model.

    Args:
        model: Anything that `load` takes.
        max_loss: What each may lose at most. Without it, each has to be Markov.
        options: Further arguments of `check`, such as `effort`.

    Returns:
        The test. Give it a name that begins with test in a test module.

    Raises:
        InputError: The model cannot be read, or has no abstractions.

    Example:
        >>> test_shop = abstraction_tests("inventory", max_loss="5%")
    """
    import pytest

    loaded = load(model)

    @pytest.mark.parametrize(
        "abstraction", [one.name for one in read_candidates(loaded).abstractions]
    )
    def test(abstraction: str) -> None:
        __tracebackhide__ = True
        if max_loss is None:
            assert_markov(loaded, loaded.abstractions[abstraction], **options)
        else:
            assert_max_loss(loaded, loaded.abstractions[abstraction], max_loss, **options)

    return test


def _assert_all_hold(document: Document) -> None:
    __tracebackhide__ = True
    page = page_of(document)
    for case in page.cases:
        if case.tone is not Tone.GOOD:
            where = f"{case.name} of {document['model']['name']}"
            raise AssertionError(f"{where}: {case.message}\n{case.detail}".strip())
    if page.outcome != Outcome.PASSED:
        raise AssertionError(page.decision.text)
