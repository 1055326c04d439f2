"""From the whole pattern of failures to their likely causes.

One bug often fails several checks, and the first of those may be there for another. So each cause
is weighed by all checks: those that it fails, and those that it would have failed and did not.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from absel_verify.learners.checks.harness.result import LikelyCause

# How often a check fails: if the cause shows in it, if it may, and otherwise.
_SHOWS, _MAY, _BY_CHANCE = 0.9, 0.4, 0.0002
# The chance of any one cause, and how much less likely than the best an account may be.
_PRIOR, _LEAST_ODDS = 0.03, 0.1
_MOST_AT_ONCE = 3


class Cause(NamedTuple):
    """`shows` and `may` are patterns of the names of checks, with spaces between them."""

    name: str
    text: str
    shows: str
    may: str = ""

    def chance_to_fail(self, check: str) -> float:
        for patterns, chance in ((self.shows, _SHOWS), (self.may, _MAY)):
            if any(fnmatchcase(check, pattern) for pattern in patterns.split()):
                return chance
        return 0.0


_AHEAD = "plans-ahead explores-deeply discounts-once looks-past-*"
# Among causes that hold together, the earlier is named first.
CAUSES = (
    Cause(
        "through-the-end",
        "it bootstraps through a terminal state; use the reward alone where `terminated` is true",
        "stops-at-the-end",
        "credits-* backs-up-* averages-* discounts-*",
    ),
    Cause(
        "limit-as-end",
        "it takes a time limit for the end; bootstrap unless `terminated` is true",
        "looks-past-*",
        "*explor* uses-the-state plans-ahead",
    ),
    Cause(
        "traces",
        "its traces or returns reach across episodes; clear them whenever one is over",
        "clears-its-traces*",
    ),
    Cause(
        "traces-at-a-limit",
        "its traces or returns reach across a time limit; clear them on `truncated` too",
        "clears-its-traces-at-a-limit",
    ),
    Cause(
        "late-reward",
        "it pairs a reward with the step after the one that earned it",
        "credits-* uses-the-state",
        "*explor* plans-ahead backs-up-* discounts-* clears-* stops-at-*",
    ),
    Cause(
        "mean-backup",
        "its backup takes the mean or the minimum of the next state's values",
        "backs-up-the-best backs-up-the-next-action",
        _AHEAD,
    ),
    Cause(
        "no-backup",
        "values do not pass from one state to the one before, or pass too slowly",
        "plans-ahead",
        f"backs-up-* {_AHEAD}",
    ),
    Cause(
        "stale-action",
        "its backup reads the next state at a stale action, such as the one just played",
        "backs-up-the-next-action",
        f"{_AHEAD} uses-the-state",
    ),
    Cause(
        "keeps-its-luck",
        "it keeps the highest samples, or learns more from good surprises",
        "averages-*",
        "*explor* uses-the-state no-max* clears-*",
    ),
    Cause(
        "maximisation-bias",
        "maximisation bias: the same estimates pick the next action and value it",
        "no-max*",
    ),
    Cause(
        "doubled-discount",
        "it applies the discount twice, or its discount is lower than it claims",
        "discounts-once",
    ),
    Cause(
        "no-discount",
        "its backup leaves out the discount, or that is higher than it claims",
        "discounts-at-all",
        "*explor* uses-the-state plans-ahead looks-past-* clears-its-traces-at-*",
    ),
    Cause(
        "keeps-exploring",
        "its exploration or its step size never fades",
        "stops-exploring*",
        "explores-*",
    ),
    Cause(
        "explores-too-little",
        "it explores too little, or its step size is too large for noisy rewards",
        "explores-after-* explores-past-*",
        "*explor* uses-the-state plans-ahead backs-up-*",
    ),
    Cause(
        "noisy-values", "its step size is too large for noisy rewards", "uses-the-state", "*explor*"
    ),
    Cause(
        "explores-shallowly",
        "it does not explore far from where it has been paid",
        "explores-deeply",
    ),
    Cause(
        "ignores-the-state",
        "it ignores the state, or credits a reward to another state or action",
        "uses-the-state backs-up-the-next-action explores-deeply plans-ahead",
        "backs-up-* discounts-* stops-at-* looks-past-* credits-*",
    ),
    Cause(
        "learns-nothing",
        "it learns next to nothing: the values are not updated, or not acted on",
        "*explor* uses-* plans-* backs-* credits-* discounts-* stops-at-* looks-* clears-*",
        "*",
    ),
    Cause(
        "trusts-a-boast",
        "it selects by a candidate's own estimates, or its position, and not by what it earns",
        "drops-a-boastful-*",
        "drops-* beats-*",
    ),
    Cause(
        "commits-early",
        "it commits to a candidate too early, or prefers the smallest",
        "drops-a-modest-*",
        "drops-* beats-*",
    ),
    Cause(
        "full-state",
        "it learns on the full state, prefers the largest candidate, or never settles on one",
        "beats-*",
    ),
)
LIKE_SLOWNESS = ("no-backup", "learns-nothing")


def likely_causes(failed: Mapping[str, bool]) -> list[LikelyCause]:
    """Given whether each check failed: the causes that together fit best, and then their rivals."""

    def log_chance(causes: Sequence[Cause]) -> float:
        total = len(causes) * math.log(_PRIOR)
        for check, fails in failed.items():
            passes = (1 - _BY_CHANCE) * math.prod(1 - one.chance_to_fail(check) for one in causes)
            total += math.log(1 - passes if fails else passes)
        return total

    failures = [check for check, fails in failed.items() if fails]
    suspects = [one for one in CAUSES if _SHOWS in map(one.chance_to_fail, failures)]
    accounts = (itertools.combinations(suspects, size + 1) for size in range(_MOST_AT_ONCE))
    ranked = sorted(((log_chance(one), one) for one in itertools.chain(*accounts)), reverse=True)
    plausible = (one for score, one in ranked if score >= ranked[0][0] + math.log(_LEAST_ODDS))
    return [
        LikelyCause(
            name=one.name, text=one.text, explains=tuple(filter(one.chance_to_fail, failures))
        )
        for one in dict.fromkeys(itertools.chain(*plausible))
    ]
