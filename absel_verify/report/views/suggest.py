from __future__ import annotations

import shlex

from absel_verify.analysis.results import AbstractionResult, SuggestResult
from absel_verify.core.results import listed
from absel_verify.report.page import Block, Case, Heading, Mark, Page, Paragraph, Tone
from absel_verify.report.wording import abstraction_text, phrases, value_text


def page(result: SuggestResult) -> Page:
    front, lossless, markov = result.front, result.lossless, result.lossless_markov
    findings = {
        "Smallest that loses nothing": lossless,
        "Smallest Markov one that loses nothing": markov if markov != lossless else None,
        "Smallest Markov one": next(iter(result.smallest_markov), None),
    }
    blocks: list[Block] = [
        Paragraph(f"Next: {_next_step(result)}."),
        *value_text.optimum_blocks(result),
    ]
    known = ((what, one) for what, one in findings.items() if one is not None)
    blocks += [Paragraph(f"{what}: {_described(one)}.") for what, one in known]
    blocks += map(Paragraph, _bisimulation(result))
    whole = "exhaustive" if result.exhaustive else "not exhaustive"
    blocks.append(Paragraph(f"The search was {whole}: {result.search}."))
    for title, abstractions in (
        ("Size against value", front),
        ("Markov, with no smaller part that is", result.smallest_markov),
        ("Your candidates", result.candidates),
    ):
        if abstractions:
            blocks += [Heading(title), abstraction_text.summary(result, abstractions)]
            blocks += abstraction_text.front_figure(result, abstractions, joined=True) * (
                abstractions is front
            )
            blocks += [
                Paragraph(f"{one.name}: {line[0].lower()}{line[1:]}")
                for one in abstractions
                for line in abstraction_text.refinement_lines(one)
            ]
    blocks += value_text.range_blocks(result, [*front, *result.candidates])
    shown = {one.name: one for one in (*front, *result.smallest_markov)}
    cases = [
        Case(name, Tone.UNDECIDED if one.markov == "unknown" else Tone.GOOD, _described(one))
        for name, one in shown.items()
    ]
    if result.labels_wanted and not result.labels_file:
        cases.append(Case("labels", Tone.UNDECIDED, _bisimulation(result)[0]))
    decision = Mark("no abstraction is known to lose nothing", Tone.UNDECIDED)
    if markov is not None:
        most = markov.loss_range[1]
        loses = f"at most {most:.2g}" if most else "nothing"
        decision = Mark(f"keep {listed(markov.keep, 8)}: Markov, and it loses {loses}", Tone.GOOD)
        if result.doubt:
            decision = Mark(f"{decision.text}; but {result.doubt}", Tone.NEUTRAL)
    else:
        cases.append(Case("lossless", Tone.UNDECIDED, decision.text))
    return Page(f"Suggestions for {result.model.name}", decision, blocks, cases)


def _bisimulation(result: SuggestResult) -> list[str]:
    if not (quotient := result.bisimulation):
        reason = result.bisimulation_reason
        unwritten = ", so no labels were written" * result.labels_wanted
        return [f"The coarsest bisimulation is {reason}{unwritten}."] if reason else []
    path = result.labels_file
    where = f"Its labels are in {path}, for --labels" if path else "Write it with --labels-out FILE"
    return [
        f"The coarsest bisimulation merges the {quotient.reachable_states:,} reachable states "
        f"of {listed(quotient.components)} into {quotient.size:,}. It is Markov and loses "
        f"nothing. {where}."
    ]


def _next_step(result: SuggestResult) -> str:
    if result.doubt:
        return value_text.next_step_if_open(result)
    if (markov := result.lossless_markov) is None:
        return f"{value_text.next_step_if_open(result)}, or give your own candidates with --keep"
    keep = ",".join(markov.keep)
    option = f"--keep {shlex.quote(keep)}" if len(markov.keep) <= 8 else "--keep"
    return f"guard it in CI with `check {option}` and --max-loss"


def _described(one: AbstractionResult) -> str:
    verdict = {"proved": "Markov", "refuted": "not Markov", "unknown": "Markov unknown"}
    size, loss = phrases.size(one.log10_states), phrases.number(one.value_loss)
    return f"{listed(one.keep, 8)} ({verdict[one.markov]}; states: {size}; loss: {loss})"
