from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from absel_verify.learners.checks.harness.result import (
    Curve,
    EpisodeFacts,
    ProblemFacts,
    RegressResult,
)
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    TONE_OF_STATUS,
    Block,
    Case,
    Figure,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
    Tone,
)
from absel_verify.report.wording import phrases

_CURVES_A_FIGURE = 8


def page(result: RegressResult) -> Page:
    checks, premises = result.checks, result.unmet_premises
    cases = [Case(c.name, TONE_OF_STATUS[c.status], f"{c.status}: {c.detail}") for c in checks]
    cases += [Case("premises", Tone.UNDECIDED, premise) for premise in premises]
    counts = Counter[str](check.status for check in checks)
    headline = ", ".join(
        f"{counts[status]} {status}" for status in TONE_OF_STATUS if counts[status]
    )
    failures_first = sorted(checks, key=lambda check: check.status != "failed")
    rows: list[Sequence[str | Mark]] = [
        [c.name, Mark(c.status, TONE_OF_STATUS[c.status]), c.detail] for c in failures_first
    ]
    blocks = [
        *(Paragraph(f"A premise fails: {premise}.") for premise in premises),
        *(phrases.model_paragraphs(result.model) if result.model else ()),
        *(_problem_blocks(result.problem) if result.problem else ()),
        *_cause_blocks(result),
        Table(["Check", "Status", "Detail"], rows),
        *map(Paragraph, result.notes),
        *_closing_blocks(result),
        *_curve_blocks(result.curves),
    ]
    title = f"Regression checks of {result.learner or 'the built-in learners'}"
    if result.model:
        title += f" on {result.model.name}"
    title += f", against {result.bound}" if result.bound else ""
    decision = Mark(
        headline + "; a premise fails" * bool(premises), TONE_OF_OUTCOME[result.outcome]
    )
    return Page(title, decision, blocks, cases)


def _cause_blocks(result: RegressResult) -> Iterator[Block]:
    if result.causes:
        rows = [
            [str(k), one.text, ", ".join(one.explains)] for k, one in enumerate(result.causes, 1)
        ]
        yield Table(["Rank", "Likely cause, by all the checks together", "It would explain"], rows)


def _closing_blocks(result: RegressResult) -> Iterator[Block]:
    if skipped := result.skipped:
        yield Paragraph(f"Left out, and so not tested: {', '.join(skipped)}.")
    if result.measured_discount:
        yield Paragraph(
            f"By its choices, the learner's discount is about {result.measured_discount:.2f}. "
            "If you meant another, say so with --discount."
        )
    if result.stopped_by == "timeout":
        yield Paragraph("A run was cut short, so this result depends on --timeout.")
    if result.quick:
        yield Paragraph(
            "This is the quick tier: a check passes at the first run that meets its goal."
        )
    text = f"These are tests on runs from seed {result.seed}, not proofs."
    if rate := result.false_alarm_rate:
        text += f" The false-alarm rate of the whole suite is at most {100 * rate:.2g}%."
    yield Paragraph(text)


def _episodes_text(episodes: EpisodeFacts) -> str:
    number = phrases.number
    return (
        f"It is judged by the {episodes.criterion} criterion, in episodes of at most "
        f"{phrases.count(episodes.limit, 'step')}. The best policy earns "
        f"{number(episodes.optimal_value)} an episode, and random play loses "
        f"{number(episodes.random_loss)} an episode."
    )


def _problem_blocks(problem: ProblemFacts) -> Iterator[Block]:
    number = phrases.number
    if episodes := problem.episodes:
        yield Paragraph(_episodes_text(episodes))
        return
    text = (
        f"Over the {phrases.count(problem.states, 'reachable state')} that rewards depend on: "
        f"gain {number(problem.gain)}, span of the bias {number(problem.span)}, diameter "
        f"{_diameter(problem.diameter)}. "
        f"Random play loses {number(problem.random_loss)} a step."
    )
    low, high = problem.reward_range
    if (low, high) != (0, 1):
        text += f" Below, rewards are rescaled from [{low:g}, {high:g}] to [0, 1]."
    yield Paragraph(text)
    if problem.candidates:
        rows = [
            [
                c.name,
                f"{c.states:,}",
                *(["yes", _diameter(c.diameter)] if c.markov else ["no", "–"]),
            ]
            for c in problem.candidates
        ]
        yield Table(["Candidate", "States", "Bisimulation", "Diameter"], rows)
        total = sum(candidate.states for candidate in problem.candidates)
        yield Paragraph(
            f"Their {total:,} states have an effective size of {problem.effective_size:,}."
        )


def _diameter(steps: float | None) -> str:
    return "infinite" if steps is None else phrases.number(steps)


def _curve_blocks(curves: Sequence[Curve]) -> Iterator[Block]:
    rows = [
        [
            curve.name,
            f"{gone.time:,}",
            gone.model,
            f"{gone.diameter:.4g}",
            "eliminated" if gone.eliminated else "its guess doubles",
        ]
        for curve in curves
        for gone in curve.eliminations
    ]
    drawn = [curve for curve in curves if curve.times]
    for first in range(0, len(drawn), _CURVES_A_FIGURE):
        yield Figure(
            "Regret of the worst run, on log axes. Where it is shaded, the bound is above what "
            "random play loses, and so says nothing.",
            functools.partial(_draw, drawn[first : first + _CURVES_A_FIGURE]),
        )
    if rows:
        yield Heading("Models that fell short in the run with the most regret")
        yield Table(["Run", "Step", "Model", "Held to diameter", "Outcome"], rows)


def _draw(curves: Sequence[Curve]) -> str:
    from absel_verify.report.pictures.regret import draw_regret

    return draw_regret(curves)
