from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from absel_verify.analysis.results import AbstractionResult, CheckResult
from absel_verify.analysis.values.gate import Gate
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.core.results import Outcome, listed
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    Block,
    Case,
    Heading,
    Mark,
    Page,
    Paragraph,
)
from absel_verify.report.wording.abstraction_text import (
    front_figure,
    network_figure,
    refinement_lines,
    summary,
)
from absel_verify.report.wording.estimate_text import estimate_blocks
from absel_verify.report.wording.off_policy_text import off_policy_blocks
from absel_verify.report.wording.value_text import (
    gate_text,
    loss_text,
    next_step_if_open,
    optimum_blocks,
    range_blocks,
)
from absel_verify.report.wording.witness_text import witness_blocks, witness_text

_MOST_WITNESSES = 12


def page(result: CheckResult) -> Page:
    abstractions = result.abstractions
    cases = [_case(result, one) for one in abstractions]
    blocks: list[Block] = [Paragraph(f"Next: {_next_step(result)}.")]
    blocks += [*optimum_blocks(result), summary(result, abstractions)]
    blocks += [
        *range_blocks(result, abstractions),
        *estimate_blocks(result, abstractions),
        *_remarks(result),
    ]
    blocks += [*front_figure(result, abstractions, joined=False)]
    failed = [one for one in abstractions if one.markov != "proved"]
    for one in failed[:_MOST_WITNESSES]:
        blocks += _details(one)
    if len(failed) > _MOST_WITNESSES:
        rest = len(failed) - _MOST_WITNESSES
        blocks.append(Paragraph(f"The JSON and JUnit reports explain the other {rest:,}."))
    blocks += off_policy_blocks(result.off_policy) if result.off_policy else ()
    blocks.append(network_figure(result.network))
    decision = Mark(_headline(result), TONE_OF_OUTCOME[result.outcome])
    return Page(f"Abstractions of {result.model.name}", decision, blocks, cases)


def _headline(result: CheckResult) -> str:
    counts = Counter(one.markov.value for one in result.abstractions)
    words = {"proved": "proved Markov", "refuted": "refuted", "unknown": "unknown"}
    verdicts = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    abstractions = result.abstractions
    if not result.max_loss:
        if result.doubt:
            return f"{verdicts}; but {result.doubt}"
        if free := [one.name for one in abstractions if _is_free(one)]:
            return f"{verdicts}; Markov at no loss: {listed(free, 3)}"
        if (best := _least_loss(abstractions)) is None:
            return verdicts
        which = "loss" if len(abstractions) == 1 else f"least loss: {best.name},"
        return f"{verdicts}; {which} {loss_text(result, best)}"
    if len(abstractions) == 1:
        return f"{abstractions[0].name} is {gate_text(result, abstractions[0])}; {verdicts}"
    gates = Counter(one.max_loss_outcome for one in abstractions)
    within = f"{gates[Gate.WITHIN]:,} of {len(abstractions):,} shown to lose at most"
    more = f", {gates[Gate.EXCEEDED]:,} to lose more" * bool(gates[Gate.EXCEEDED])
    doubt = f"; {result.doubt}" * bool(result.doubt)
    return f"{within} {result.max_loss}{more}; {verdicts}{doubt}"


def _is_free(one: AbstractionResult) -> bool:
    return one.markov == "proved" and one.value_loss == 0


def _least_loss(abstractions: Sequence[AbstractionResult]) -> AbstractionResult | None:
    valued = [one for one in abstractions if one.loss_range[1] is not None]
    return min(
        valued,
        key=lambda one: (one.value_loss or 0, one.markov != "proved", one.log10_states),
        default=None,
    )


def _next_step(result: CheckResult) -> str:
    abstractions = result.abstractions
    if result.doubt:
        return next_step_if_open(result)
    if result.max_loss:
        failed = [one for one in abstractions if one.max_loss_outcome != Gate.WITHIN]
        return _after_the_gate(result, failed[0]) if failed else "keep this command as a gate in CI"
    if free := list(filter(_is_free, abstractions)):
        return f"use '{min(free, key=lambda one: one.log10_states).name}'"
    if (best := _least_loss(abstractions)) is None:
        best = min(abstractions, key=lambda one: one.markov != "proved")
    name = f"'{best.name}'"
    if best.markov == "unknown":
        return f"{next_step_if_open(result)} to decide {name}, or `audit` a simulated log of it"
    if best.value_status == ValueStatus.NOT_ASKED_FOR:
        return "leave out --verdict-only to see what is lost"
    if best.markov == "proved":
        if best.value_loss is None:
            return f"{name} can be learned as an MDP; run `cost` for its loss"
        return f"use {name} if that loss will do, or let `suggest` find one that loses nothing"
    run_cost = "run `cost` to see whether memory or one more feature would win the loss back"
    if best.value_status == ValueStatus.NOT_COMPUTED:
        run_cost = "run `cost`, which spends its effort on the loss"
    elif best.value_loss == 0:
        run_cost = "run `cost` to see whether a learner would find the policy that loses nothing"
    if best.mend:
        return f"add {listed(best.mend, 4)} to {name} to make it Markov, or {run_cost}"
    return run_cost


def _after_the_gate(result: CheckResult, one: AbstractionResult) -> str:
    name = f"'{one.name}'"
    if one.max_loss_outcome == Gate.EXCEEDED or one.value_status == ValueStatus.NO_POLICY:
        return f"{name} has to see more; `cost` ranks what to add"
    if result.gate_outcome(one) == Outcome.UNDECIDED:
        return (
            f"the loss of {name} has no bound; {next_step_if_open(result)}, or use a smaller model"
        )
    return (
        f"the best policy found for {name} loses too much, but a better one may exist; "
        f"{next_step_if_open(result)}, or let `cost` rank what to add"
    )


def _remarks(result: CheckResult) -> list[Block]:
    """Why abstractions are Markov and why values are missing, once for all that share a reason."""
    names: dict[str, list[str]] = {}
    for one in result.abstractions:
        if one.markov == "proved":
            names.setdefault(f"Markov, since {one.reason}", []).append(one.name)
        if one.value_reason not in (None, result.optimal_value_reason):
            names.setdefault(f"the value is {one.value_reason}", []).append(one.name)
    remarks = [f"{listed(group, 4)}: {remark}." for remark, group in names.items()]
    if paths := [one.certificate for one in result.abstractions if one.certificate]:
        remarks.append(f"Certificates, for `recheck`: {listed(paths, 3)}.")
    if paths := [one.policy for one in result.abstractions if one.policy]:
        remarks.append(f"Policies, for `evaluate` and `load_policy`: {listed(paths, 3)}.")
    return [Paragraph(remark) for remark in remarks[-_MOST_WITNESSES:]]


def _details(one: AbstractionResult) -> list[Block]:
    if not one.witness:
        return [Heading(f"{one.name}: unknown"), Paragraph(f"There is {one.reason}.")]
    return [
        Heading(f"{one.name}: not Markov"),
        *witness_blocks(one.witness),
        *map(Paragraph, refinement_lines(one)),
    ]


def _case(result: CheckResult, one: AbstractionResult) -> Case:
    message = f"{one.markov}: {one.reason}"
    if result.max_loss:
        loss = f"loss {loss_text(result, one)}, allowed {result.max_loss}"
        message = f"{loss}: {gate_text(result, one)}; {message}"
    elif result.doubt:
        message += f"; but {result.doubt}"
    detail = [witness_text(one.witness), *refinement_lines(one)] if one.witness else []
    return Case(one.name, TONE_OF_OUTCOME[result.outcome_of(one)], message, "\n".join(detail))
