from __future__ import annotations

from absel_verify.core.results import Outcome, listed
from absel_verify.logs.audit_result import AuditVerdict
from absel_verify.logs.fitting.result import FitResult, FittedRule
from absel_verify.report.page import Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.report.wording import phrases
from absel_verify.report.wording.audit_text import chance
from absel_verify.report.wording.log_text import log_blocks

_TONES = {Outcome.PASSED: Tone.GOOD, Outcome.FAILED: Tone.BAD, Outcome.UNDECIDED: Tone.UNDECIDED}


def page(result: FitResult) -> Page:
    rules = result.rules
    undecided = sum(len(rule.undecided) for rule in rules)
    headline = f"{phrases.count(sum(len(rule.parents) for rule in rules), 'arc')} found"
    headline += f", {undecided:,} more could not be seen or ruled out" if undecided else ""
    headline += f"; wrote {result.out}" if result.out else ""
    warnings = result.warnings
    headline += f", with {phrases.count(len(warnings), 'warning')}" if warnings else ""
    columns = ["Rule", "Reads", "Could not be seen", "Rows", "Combinations seen"]
    how = (
        f"Found by {result.method}. An arc could not be seen if the log leaves room for it "
        f"to move a probability by {result.resolution:g} on average, or if its source never "
        "varies apart from the other parents. Weaker arcs may be missing anywhere, and so may "
        "three or more that matter only together. Combinations that were not seen get the rule's "
        "overall frequencies."
    )
    blocks = [
        Paragraph(_next_step(result)),
        *phrases.model_paragraphs(result.model),
        Table(columns, [_row(rule) for rule in rules]),
        *map(Paragraph, [*_tests(result), how, *result.notes]),
        *log_blocks(result.log),
    ]
    cases = [Case(rule.name, Tone.GOOD, f"reads {listed(rule.parents)}") for rule in rules]
    tone = _TONES[result.outcome]
    cases.append(Case("the model fits the log", tone, "; ".join(warnings)))
    title = f"Model fitted to {result.log.name}"
    return Page(title, Mark(headline, Tone.NEUTRAL if tone is Tone.GOOD else tone), blocks, cases)


def _next_step(result: FitResult) -> str:
    if result.outcome is Outcome.FAILED:
        return (
            "The log contradicts this model: see its warnings below, and in the model file. "
            "Log the features that are missing, and fit again."
        )
    if result.outcome is Outcome.UNDECIDED:
        return "It is open whether this model fits the log: see its warnings below."
    return "Add the discount to the model, read its rules, and then `check` abstractions on it."


def _tests(result: FitResult) -> list[str]:
    audited, tested = result.audit, result.model_test
    if audited is None or tested is None:
        return []
    markov = "not rejected" if audited.conclusive else "cannot tell"
    markov = "rejected" if audited.markov is AuditVerdict.REJECTED else markov
    return [
        f"That the model's state is Markov in the log: {markov} "
        f"(p {chance(audited.p_value)}). That its rules fit the log: "
        f"{'rejected' if tested.rejected else 'not rejected'} (p {chance(tested.p_value)}, "
        f"on the {tested.coverage:.0%} of the steps whose state and action recur)."
    ]


def _row(rule: FittedRule) -> list[str]:
    return [
        rule.name,
        listed(rule.parents, 12),
        listed(rule.undecided, 12) if rule.undecided else "–",
        f"{rule.rows:,}",
        f"{rule.combinations_seen:,} of {rule.combinations:,}",
    ]
