"""A witness in words: the question, then its histories side by side, with what differs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from absel_verify.core.results import listed
from absel_verify.markov.quotient.results import ClusterSplit
from absel_verify.markov.witness import Event, History, Witness
from absel_verify.model.expressions.numbers import Value
from absel_verify.report.page import Block, Mark, Paragraph, Table, Tone

_FEW_ENTRIES, _MOST_NAMED = 8, 10
_MOST_STEPS, _STEPS_AT_EACH_END = 30, 8
_FEWEST_DIGITS, _MOST_DIGITS = 4, 15
_LONGEST_FRACTION = 7
_LIKE_ROUNDING = Fraction(1, 10**9)  # a relative difference


class _Moment(NamedTuple):
    """A state that was seen, the one before it, and the step between them."""

    state: Mapping[str, Value]
    before: Mapping[str, Value] | None = None
    action: object = None
    reward: Fraction = Fraction(0)


def _decimal(number: Fraction, digits: int = _FEWEST_DIGITS) -> str:
    if number.denominator == 1 and abs(number) < 10**_MOST_DIGITS:
        return str(number)
    rounded = Decimal(f"{Decimal(number.numerator) / number.denominator:.{digits}g}").normalize()
    return f"{rounded:f}" if -5 < rounded.adjusted() < _MOST_DIGITS else f"{rounded:e}"


def decimals(numbers: Sequence[Fraction]) -> list[str]:
    """Exact numbers as decimals, with as many digits as it takes to tell them apart."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
        shown = [_decimal(number, digits) for number in numbers]
        if len(set(shown)) == len(set(numbers)):
            break
    return shown


def predictions_text(numbers: Sequence[Fraction]) -> list[str]:
    """Each as a decimal, and then as a fraction if that is short and says more."""
    return [
        f"{shown} ({exact})" if _is_short(exact) and Fraction(shown) != exact else shown
        for exact, shown in zip(numbers, decimals(numbers), strict=True)
    ]


def _is_short(number: Fraction) -> bool:
    # `str` refuses integers of over 4,300 digits.
    largest = max(abs(number.numerator), number.denominator)
    return largest < 10**_LONGEST_FRACTION and len(str(number)) <= _LONGEST_FRACTION


def event_text(event: Event, action: Value) -> str:
    """What the predictions are of."""
    if event.get("available"):
        return f"the probability that action {action} is available"
    if event.get("mean_reward"):
        return f"the mean reward of action {action}"
    parts = [f"next {name} = {value}" for name, value in event.get("state", {}).items()]
    parts += [f"the reward is {decimals([event['reward']])[0]}"] if "reward" in event else []
    parts += ["the episode ends"] if event.get("ended") else []
    return f"the probability that {' and '.join(parts)} under action {action}"


def state_text(state: Mapping[str, Value], before: Mapping[str, Value] | None = None) -> str:
    """A short state whole; of a long one, what changed or else how it begins."""
    if before is not None and len(state) > _FEW_ENTRIES:
        changes = [f"{name}={value}" for name, value in state.items() if before[name] != value]
        return f"as before, but {listed(changes)}" if changes else "as before"
    return listed([f"{name}={value}" for name, value in state.items()], _FEW_ENTRIES)


def _question(witness: Witness) -> str:
    event = event_text(witness.event, witness.action)
    if len(witness.histories) == 1:
        return f"After this history, {event} is neither 0 nor 1:"
    return f"Both histories end in the same abstract state, but {event} differs:"


def witness_blocks(witness: Witness) -> list[Block]:
    """The histories are aligned at their ends, where they look the same."""
    histories = witness.histories
    moments = _aligned(histories)
    rows: list[list[str | Mark]] = [
        [f"{back} back" if back else "now", *_cells(moment)]
        for back, moment in zip(reversed(range(len(moments))), moments, strict=True)
    ]
    columns = ["", "History A", "History B", "What differs"][: len(rows[0])]
    if len(rows) > _MOST_STEPS:
        left_out = f"{len(rows) - 2 * _STEPS_AT_EACH_END} more steps, in the JSON"
        gap: list[str | Mark] = ["…", left_out, "", ""]
        rows[_STEPS_AT_EACH_END:-_STEPS_AT_EACH_END] = [gap[: len(columns)]]
    rows.append([_quantity(witness), *predictions_text([h.prediction for h in histories])])
    if len(histories) > 1:
        rows[-1].append(Mark(f"by {_decimal(_gap(witness), 3)}", Tone.BAD))
    return [Paragraph(_question(witness)), Table(columns, rows), *map(Paragraph, _caveats(witness))]


def witness_text(witness: Witness) -> str:
    """The witness as plain lines, for a failed test."""
    histories, lines = witness.histories, [_question(witness)]
    rows = list(map(_cells, _aligned(histories)))
    for k, shown in enumerate(predictions_text([history.prediction for history in histories])):
        lines.append(f"History {'AB'[k]}, {_quantity(witness)} {shown}")
        for row in (row for row in rows if row[k]):
            marked = k and row[0] and row[2]
            lines.append(f"  {row[k]}" + (f"  [differs: {row[2]}]" if marked else ""))
    return "\n".join([*lines, *_caveats(witness)])


def _quantity(witness: Witness) -> str:
    return "mean reward" if witness.event.get("mean_reward") else "probability"


def _gap(witness: Witness) -> Fraction:
    predictions = [history.prediction for history in witness.histories]
    return max(predictions) - min(predictions)


def _caveats(witness: Witness) -> list[str]:
    size = abs(witness.histories[0].prediction)
    if not 0 < _gap(witness) <= _LIKE_ROUNDING * size:
        return []
    return [
        "The difference is tiny. If the model was given in floats, their rounding may be its "
        "only cause; the loss says whether it matters."
    ]


def _aligned(histories: Sequence[History]) -> list[tuple[_Moment | None, ...]]:
    """For each time, oldest first, each history's moment; None before it began."""
    length = max(len(history.steps) for history in histories)

    def moments(history: History) -> list[_Moment | None]:
        found = [_Moment(history.start)]
        for step in history.steps:
            found.append(_Moment(step.state, found[-1].state, step.action, step.reward))
        return [*[None] * (length - len(history.steps)), *found]

    return list(zip(*map(moments, histories), strict=True))


def _cells(moments: Sequence[_Moment | None]) -> list[str]:
    """Each history's moment in words and, if there are two, what differs between them."""
    rewards = iter(decimals([m.reward for m in moments if m and m.before is not None]))

    def text(moment: _Moment | None) -> str:
        if moment is None:
            return ""
        if moment.before is None:
            return f"starts, sees {state_text(moment.state)}"
        seen = state_text(moment.state, moment.before)
        return f"does {moment.action}, gets {next(rewards)}, sees {seen}"

    return [*map(text, moments), *([_difference(*moments)] if len(moments) > 1 else [])]


def _difference(first: _Moment | None, second: _Moment | None) -> str:
    if first is None or second is None:
        return f"{'A' if first is None else 'B'} has not begun"
    changed = [name for name, value in first.state.items() if second.state[name] != value]
    if len(first.state) > _FEW_ENTRIES:  # the cells do not show all of a long state
        changed = [f"{name} ({first.state[name]} or {second.state[name]})" for name in changed]
    if (first.before is None) != (second.before is None):
        changed.insert(0, "how it got here")
    else:
        changed[:0] = ["the reward"] * (first.reward != second.reward)
        changed[:0] = ["the action"] * (first.action != second.action)
    return listed(changed) if changed else ""


def split_text(split: ClusterSplit) -> str:
    states, [first, *_] = split.states, split.states
    if len(first) == 1:
        [component] = first
        named = f"{component} {listed([str(state[component]) for state in states], _MOST_NAMED)}"
    else:
        named = listed([f"({state_text(state)})" for state in states], _MOST_NAMED // 2)
    ends = decimals([*split.their_range, *split.others_range])
    theirs, others = (" to ".join(dict.fromkeys(pair)) for pair in (ends[:2], ends[2:]))
    event = event_text(split.event, split.action)
    return (
        f"Split {len(states):,} of the {split.size:,} states off from "
        f"{state_text(split.cluster)}: {named}. There, {event} is {theirs}; in the "
        f"rest it is {others}. Check again afterwards, since more splits may be needed."
    )
