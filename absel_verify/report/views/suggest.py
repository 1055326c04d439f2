from __future__ import annotations

import shlex

from absel_verify.core.results import Document, listed
from absel_verify.report.page import Block, Case, Heading, Mark, Page, Paragraph, Tone
from absel_verify.report.wording import abstraction_text, phrases, value_text
from absel_verify.report.wording.refinement_text import refinement_lines


def page(document: Document) -> Page:
    front, lossless, markov = document["front"], document["lossless"], document["lossless_markov"]
    findings = {
        "Smallest that loses nothing": lossless,
        "Smallest Markov one that loses nothing": markov if markov != lossless else None,
        "Smallest Markov one": next(iter(document["smallest_markov"]), None),
    }
    blocks: list[Block] = [
        Paragraph(f"Next: {_next_step(document)}."),
        *phrases.model_blocks(document),
    ]
    blocks += [Paragraph(f"{what}: {_described(one)}.") for what, one in findings.items() if one]
    blocks += map(Paragraph, _bisimulation(document))
    whole = "exhaustive" if document["exhaustive"] else "not exhaustive"
    blocks.append(Paragraph(f"The search was {whole}: {document['search']}."))
    for title, results in (
        ("Size against value", front),
        ("Markov, with no smaller part that is", document["smallest_markov"]),
        ("Your candidates", document["candidates"]),
    ):
        if results:
            blocks += [Heading(title), abstraction_text.summary(document, results)]
            blocks += abstraction_text.front_figure(document, results, joined=True) * (
                results is front
            )
            blocks += [
                Paragraph(f"{result['name']}: {line[0].lower()}{line[1:]}")
                for result in results
                for line in refinement_lines(result)
            ]
    blocks += value_text.range_blocks(document, [*front, *document["candidates"]])
    shown = {result["name"]: result for result in (*front, *document["smallest_markov"])}
    cases = [
        Case(name, Tone.UNDECIDED if one["markov"] == "unknown" else Tone.GOOD, _described(one))
        for name, one in shown.items()
    ]
    if document.get("labels_wanted") and not document["labels_file"]:
        cases.append(Case("labels", Tone.UNDECIDED, _bisimulation(document)[0]))
    decision = Mark("no abstraction is known to lose nothing", Tone.UNDECIDED)
    if markov:
        most = value_text.loss_ends(markov)[1]
        loses = f"at most {most:.2g}" if most else "nothing"
        decision = Mark(
            f"keep {listed(markov['keep'], 8)}: Markov, and it loses {loses}", Tone.GOOD
        )
    else:
        cases.append(Case("lossless", Tone.UNDECIDED, decision.text))
    return Page(f"Suggestions for {document['model']['name']}", decision, blocks, cases)


def _bisimulation(document: Document) -> list[str]:
    if not (quotient := document.get("bisimulation")):
        reason = document.get("bisimulation_reason")
        unwritten = ", so no labels were written" * bool(document.get("labels_wanted"))
        return [f"The coarsest bisimulation is {reason}{unwritten}."] if reason else []
    path = document["labels_file"]
    where = f"Its labels are in {path}, for --labels" if path else "Write it with --labels-out FILE"
    return [
        f"The coarsest bisimulation merges the {quotient['reachable_states']:,} reachable states "
        f"of {listed(quotient['components'])} into {quotient['size']:,}. It is Markov and loses "
        f"nothing. {where}."
    ]


def _next_step(document: Document) -> str:
    if not (markov := document["lossless_markov"]):
        return "raise --timeout, or give candidates of your own with --keep"
    keep = ",".join(markov["keep"])
    option = f"--keep {shlex.quote(keep)}" if len(markov["keep"]) <= 8 else "--keep"
    return f"guard it in CI with `check {option}` and --max-loss"


def _described(result: Document) -> str:
    verdict = {"proved": "Markov", "refuted": "not Markov", "unknown": "Markov unknown"}
    size, loss = phrases.size(result["log10_states"]), phrases.number(result["value_loss"])
    return (
        f"{listed(result['keep'], 8)} ({verdict[result['markov']]}; states: {size}; loss: {loss})"
    )
