"""Leaving out the checks that a learner does not claim to pass."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from absel_verify.core.errors import InputError, near_name
from absel_verify.core.results import Check
from absel_verify.learners.checks.harness.result import CheckGroup, Findings, Settings

_ON_REQUEST = "left out on request (--skip)"


def names_in(given: str | Sequence[str]) -> list[str]:
    """Each item may hold several names, with commas between them."""
    items = [given] if isinstance(given, str) else given
    return [name.strip() for item in items for name in item.split(",") if name.strip()]


def to_skip(patterns: Sequence[str], groups: Sequence[CheckGroup]) -> frozenset[str]:
    """A pattern is a name, with or without its learner or its problem, and may hold a `*`."""
    spellings = {}
    for name in (name for group in groups for name in group.names):
        own = name.partition("/")[2] or name
        spellings[name] = (name, own, own.partition("/")[0])
    skipped: set[str] = set()
    for pattern in patterns:
        matching = {
            name
            for name, forms in spellings.items()
            if any(form == pattern or fnmatchcase(form.lower(), pattern.lower()) for form in forms)
        }
        if not matching:
            known = dict.fromkeys(own for _, own, _ in spellings.values())
            raise InputError(f"there is no check '{pattern}' to skip", near_name(pattern, known))
        skipped |= matching
    return frozenset(skipped)


def skipping(group: CheckGroup) -> CheckGroup:
    return CheckGroup(group.names, functools.partial(_find, group))


def _find(group: CheckGroup, settings: Settings) -> Findings:
    left_out = [Check(n, "skipped", 0, _ON_REQUEST) for n in group.names if n in settings.skip]
    found = Findings() if len(left_out) == len(group.names) else group.find(settings)
    kept = [check for check in found.checks if check.name not in settings.skip]
    return replace(found, checks=[*kept, *left_out])
