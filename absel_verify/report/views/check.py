from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from absel_verify.core.results import Document, listed
from absel_verify.report.page import (
    TONE_OF_TRUTH,
    Block,
    Case,
    Heading,
    Mark,
    Page,
    Paragraph,
    Tone,
    overall_tone,
)
from absel_verify.report.wording import phrases
from absel_verify.report.wording.abstraction_text import (
    TONES,
    front_figure,
    network_figure,
    summary,
)
from absel_verify.report.wording.estimate_text import estimate_blocks
from absel_verify.report.wording.off_policy_text import off_policy_blocks
from absel_verify.report.wording.refinement_text import refinement_lines
from absel_verify.report.wording.value_text import (
    gate_text,
    loss_ends,
    loss_text,
    random_play_distance,
    range_blocks,
    share_of_distance,
    status_of,
)
from absel_verify.report.wording.witness_text import witness_blocks, witness_text

_MOST_WITNESSES = 12


def page(document: Document) -> Page:
    results = document["abstractions"]
    cases = [_case(document, result) for result in results]
    blocks: list[Block] = [Paragraph(f"Next: {_next_step(document)}.")]
    blocks += [*phrases.model_blocks(document), summary(document, results)]
    blocks += [*range_blocks(document, results), *estimate_blocks(document), *_remarks(document)]
    blocks += [*front_figure(document, results, joined=False)]
    failed = [result for result in results if result["markov"] != "proved"]
    for result in failed[:_MOST_WITNESSES]:
        blocks += _details(result)
    if len(failed) > _MOST_WITNESSES:
        rest = len(failed) - _MOST_WITNESSES
        blocks.append(Paragraph(f"The JSON and JUnit reports explain the other {rest:,}."))
    blocks += off_policy_blocks(document["off_policy"]) if document["off_policy"] else ()
    blocks.append(network_figure(document, {}))
    decision = Mark(_headline(document, cases), overall_tone(cases))
    return Page(f"Abstractions of {document['model']['name']}", decision, blocks, cases)


def _headline(document: Document, cases: list[Case]) -> str:
    counts = Counter(result["markov"] for result in document["abstractions"])
    words = {"proved": "proved Markov", "refuted": "refuted", "unknown": "unknown"}
    verdicts = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    results = document["abstractions"]
    if not document["max_loss"]:
        if free := [one["name"] for one in results if _is_free(one)]:
            return f"{verdicts}; Markov at no loss: {listed(free, 3)}"
        if (best := _least_loss(results)) is None:
            return verdicts
        which = "loss" if len(results) == 1 else f"least loss: {best['name']},"
        if best["value_loss"] and (distance := random_play_distance(document)):
            share = share_of_distance(best, distance)
            return f"{verdicts}; {which} {share} of the way to random play"
        return f"{verdicts}; {which} {loss_text(document, best)}"
    if len(results) == 1:
        return f"{results[0]['name']} is {gate_text(document, results[0])}; {verdicts}"
    within = sum(case.tone is Tone.GOOD for case in cases)
    exceeded = sum(one.get("max_loss_outcome") == "exceeded" for one in results)
    limit, more = (
        phrases.max_loss(document["max_loss"]),
        f", {exceeded:,} to lose more" * bool(exceeded),
    )
    return f"{within:,} of {len(cases):,} shown to lose at most {limit}{more}; {verdicts}"


def _is_free(result: Document) -> bool:
    return bool(result["markov"] == "proved" and result["value_loss"] == 0)


def _least_loss(results: Sequence[Document]) -> Document | None:
    valued = [one for one in results if loss_ends(one)[1] is not None]
    return min(
        valued,
        key=lambda one: (one["value_loss"] or 0, one["markov"] != "proved", one["log10_states"]),
        default=None,
    )


def _next_step(document: Document) -> str:
    results = document["abstractions"]
    if document["max_loss"]:
        failed = [one for one in results if not one["within_max_loss"]]
        return (
            _after_the_gate(document, failed[0]) if failed else "keep this command as a gate in CI"
        )
    if free := list(filter(_is_free, results)):
        return f"use '{min(free, key=lambda one: one['log10_states'])['name']}'"
    best = _least_loss(results) or min(results, key=lambda one: one["markov"] != "proved")
    name = f"'{best['name']}'"
    if best["markov"] == "unknown":
        return f"raise --timeout to decide {name}, or `audit` a simulated log of it"
    if status_of(best) == "not_asked_for":
        return "leave out --verdict-only to see what is lost"
    if best["markov"] == "proved":
        if best["value_loss"] is None:
            return f"{name} can be learned as an MDP, though its loss is not known"
        return f"use {name} if that loss will do, or let `suggest` find one that loses nothing"
    run_cost = "run `cost` to see whether memory or one more feature would win the loss back"
    if best["value_loss"] == 0:
        run_cost = "run `cost` to see whether a learner would find the policy that loses nothing"
    if best["mend"]:
        return f"add {listed(best['mend'], 4)} to {name} to make it Markov, or {run_cost}"
    return run_cost


def _after_the_gate(document: Document, result: Document) -> str:
    name, outcome = f"'{result['name']}'", result.get("max_loss_outcome")
    if result["within_max_loss"] is None and status_of(result) in ("computed", "not_computed"):
        return f"the loss of {name} has no bound yet; raise --timeout, or use a smaller instance"
    if outcome == "exceeded" or result["markov"] == "proved" or status_of(result) == "no_policy":
        return f"{name} has to see more; `cost` ranks what to add"
    return (
        f"the best policy found for {name} loses too much, but a better one may exist; run `cost`"
    )


def _remarks(document: Document) -> list[Block]:
    """Why abstractions are Markov and why values are missing, once for all that share a reason."""
    names: dict[str, list[str]] = {}
    for result in document["abstractions"]:
        if result["markov"] == "proved":
            names.setdefault(f"Markov, since {result['reason']}", []).append(result["name"])
        if result["value_reason"] not in (None, document["optimal_value_reason"]):
            names.setdefault(f"the value is {result['value_reason']}", []).append(result["name"])
    remarks = [f"{listed(group, 4)}: {remark}." for remark, group in names.items()]
    if paths := [one["certificate"] for one in document["abstractions"] if one["certificate"]]:
        remarks.append(f"Certificates, for `recheck`: {listed(paths, 3)}.")
    if paths := [one["policy"] for one in document["abstractions"] if one.get("policy")]:
        remarks.append(f"Policies, for `evaluate` and `load_policy`: {listed(paths, 3)}.")
    return [Paragraph(remark) for remark in remarks[-_MOST_WITNESSES:]]


def _details(result: Document) -> list[Block]:
    if not result["witness"]:
        return [Heading(f"{result['name']}: unknown"), Paragraph(f"There is {result['reason']}.")]
    return [
        Heading(f"{result['name']}: not Markov"),
        *witness_blocks(result["witness"]),
        *map(Paragraph, refinement_lines(result)),
    ]


def _case(document: Document, result: Document) -> Case:
    message, tone = f"{result['markov']}: {result['reason']}", TONES[result["markov"]]
    if document["max_loss"]:
        tone = TONE_OF_TRUTH[result["within_max_loss"]]
        loss, limit = loss_text(document, result), phrases.max_loss(document["max_loss"])
        message = f"loss {loss}, allowed {limit}: {gate_text(document, result)}; {message}"
    detail = (
        [witness_text(result["witness"]), *refinement_lines(result)] if result["witness"] else []
    )
    return Case(result["name"], tone, message, "\n".join(detail))
