"""The types of a log's features, and what a log lacks, in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from absel_verify.logs.study.results import FeatureType, Lack, Shortfall
from absel_verify.report.page import Block, Paragraph, Table

_MOST_SHORTFALLS = 4
# Why the log cannot tell, and what to log next.
_LACKS = {
    Lack.ROWS: "The log has too few rows to rule out an effect on {about}. Log {rows} rows.",
    Lack.REWARDS: "The reward never varies and no episode ends, so the log does not show what "
    "matters. Log a policy that sometimes succeeds and sometimes fails.",
    Lack.ACTIONS: "The log lacks an action, or hardly shows it. Log every action.",
    Lack.EXPLORATION: "The features all but fix the logged action, so the log does not show what "
    "other actions do. Log the policy with noise, as `simulate --action-noise 0.3` does.",
    Lack.CONFOUNDED: "The logged action gives {about} away, so their effects cannot be told apart. "
    "Log actions that depend less on it.",
    Lack.VARIATION: "{about} changes too seldom. Log episodes in which it takes other values.",
    Lack.ENDS: "The log does not say which episodes end in a terminal state. Log that, or name "
    "its column with --terminated.",
    Lack.EPISODES: "Few episodes leave open where one may start. Log more, even short ones.",
    Lack.STATES: "The states and steps are too many for this effort. Raise --effort, or --ignore "
    "the features that `classify` finds irrelevant.",
}


def shortfall(found: Shortfall) -> str:
    rows = f"about {found.rows_needed:,}" if found.rows_needed else "more"
    return _LACKS[found.lack].format(about=found.about or "anything", rows=rows)


def next_steps(types: Iterable[FeatureType]) -> list[Block]:
    lines = dict.fromkeys(shortfall(one.shortfall) for one in types if one.shortfall)
    return [Paragraph(line) for line in list(lines)[:_MOST_SHORTFALLS]]


def type_blocks(types: Sequence[FeatureType]) -> list[Block]:
    rows = [[one.name, one.relevance, one.reason + _noise(one), effect(one)] for one in types]
    return [
        Table(["Feature", "Relevance", "Why", "Effect"], rows),
        Paragraph(
            "The types are statistical, and hold for the states and actions that the log shows. "
            "An effect is a share of the variance of the reward, the end or a relevant feature's "
            "next value. Those of the size shown are ruled out for a feature alone, in a context, "
            "with one or two others, and up to 16 steps later."
        ),
    ]


def effect(found: FeatureType) -> str:
    if found.effect is not None:
        return f"≥ {100 * found.effect:.2g}%" if found.effect < 0.99 else "100%"
    return f"< {found.ruled_out:.1%}" if found.ruled_out else "–"


def _noise(found: FeatureType) -> str:
    return "; i.i.d. noise" if found.iid_noise else "; independent" if found.independent else ""
