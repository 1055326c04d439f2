from __future__ import annotations

from absel_verify.live.selection.results import CandidateResult, Doubt, SelectResult
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    Block,
    Case,
    Figure,
    Mark,
    Page,
    Paragraph,
    Table,
    Tone,
)
from absel_verify.report.wording.phrases import CRITERIA, count

_COLUMNS = ("Candidate", "States", "Picked", "Return", "Lead", "Left at", "Alone")


def page(result: SelectResult) -> Page:
    headline, tone = _decision(result), TONE_OF_OUTCOME[result.outcome]
    low, high = result.interval
    blocks: list[Block] = [
        Paragraph(
            f"The final policy, on {result.leading}, earns {result.return_:.4g} ({low:.4g} to "
            f"{high:.4g} at {result.confidence:.0%} confidence) over "
            f"{count(result.episodes, 'fresh episode')}. Random play earns about "
            f"{result.random_play_return:.3g}.{_full_state(result)}"
        ),
        Table(_COLUMNS, [_row(result, one) for one in result.candidates]),
        Paragraph(
            f"The method was {result.method}, with {count(result.seeds, 'seed')} of "
            f"{result.steps:,} steps. Returns are estimates of the {CRITERIA[result.criterion]}, "
            f"in episodes of at most {count(result.time_limit, 'step')}. Those within "
            f"{result.tolerance:.2g} count as the same. A lead is over {result.leading}, as an "
            f"interval across seeds at {result.confidence:.0%}. Alone is one run of Q-learning on "
            "that candidate only."
        ),
    ]
    if result.policy:
        blocks.append(Paragraph(f"The policy is in {result.policy}, and the others beside it."))
    caption = (
        "The selector's curve is that of the candidate that it favoured at the time, averaged "
        "over seeds. Each other curve is one run. A point rests on few episodes."
    )
    blocks.append(Figure(caption, lambda: _curves(result), heading="Learning curves"))
    title = f"Selection in {result.source}"
    return Page(title, Mark(headline, tone), blocks, [Case("selection", tone, headline)])


def _decision(result: SelectResult) -> str:
    leading, rival = result.leading, result.rival
    picked = f"{round(result[leading].chosen_share * result.seeds)} of {result.seeds} seeds"
    match result.doubt:
        case None:
            return f"Choose {leading}: {picked} picked it as the smallest of those that earn most."
        case Doubt.FEW_SEEDS:
            why = f"{leading} leads, but a choice needs 3 seeds or more."
        case Doubt.NOTHING_LEARNED:
            why = "no policy is shown to beat random play. Give more --steps, or other candidates."
        case Doubt.UNFINISHED:
            why = (
                f"{leading} leads, but {rival} may see more that matters, and is still learning. "
                f"Give --steps {result.steps_needed} or more, or leave that one out."
            )
        case Doubt.SEEDS_DISAGREE:
            why = f"only {picked} picked {leading}, and others {rival}. Give more --steps."
        case Doubt.TOO_CLOSE:
            why = (
                f"{leading} leads, but the seeds do not settle how {rival} compares. "
                "Give more --steps or --seeds, or a wider --tolerance."
            )
        case Doubt.BETTER_ALONE:
            why = f"{leading} leads, but {rival} earned more when trained alone. Give more --steps."
    return f"Undecided: {why}"


def _full_state(result: SelectResult) -> str:
    if not (full := result.full_state):
        return ""
    is_better = full.interval[0] > result.interval[1] + result.tolerance
    lesson = ", so it has something that is worth adding" if is_better else ""
    return f" Q-learning on the full state gets to {full.return_:.4g}{lesson}."


def _row(result: SelectResult, one: CandidateResult) -> list[str | Mark]:
    return [
        Mark(one.name, Tone.GOOD) if one.name == result.chosen else one.name,
        f"{one.states:,}",
        f"{one.chosen_share:.0%}",
        f"{one.return_:.4g}",
        " to ".join(f"{end:+.3g}" for end in one.lead_interval) if one.lead_interval else "–",
        f"{one.eliminated_at:,}" if one.eliminated_at else "–",
        f"{one.alone.return_:.4g}" if one.alone else "–",
    ]


def _curves(result: SelectResult) -> str:
    from absel_verify.report.pictures.selection import selection_curves

    return selection_curves(result)
