"""A witness in words: the question, then its histories side by side."""

from __future__ import annotations

from absel_verify.report import phrases
from absel_verify.report.page import Block, Figure, Paragraph, Table
from absel_verify.results import Document, listed

_FEW_ENTRIES = 8
_MOST_STEPS = 30


def event_text(witness: Document) -> str:
    """What the forecasts are of."""
    event, action = witness["event"], witness["action"]
    if event.get("available"):
        return f"the chance that action {action} is on offer"
    if event.get("mean_reward"):
        return f"the mean reward of action {action}"
    parts = [f"next {name} = {value}" for name, value in event.get("state", {}).items()]
    parts += [f"the reward is {event['reward']}"] if "reward" in event else []
    parts += ["the episode ends"] if event.get("ended") else []
    return f"the chance that {' and '.join(parts)} under action {action}"


def state_text(state: Document, before: Document | None = None) -> str:
    """A short state whole; of a long one, what changed or else how it begins."""
    shown = {name: value for name, value in state.items() if value != "#"}
    if before is not None and len(shown) > _FEW_ENTRIES:
        changes = [f"{name}={value}" for name, value in state.items() if before[name] != value]
        return f"as before, but {listed(changes)}" if changes else "as before"
    return listed([f"{name}={value}" for name, value in shown.items()], _FEW_ENTRIES)


def states_seen(witness: Document) -> list[list[str]]:
    """For each history, its states in words."""
    found, first_start = [], None
    for history in witness["histories"]:
        states = [history["start"], *(step["state"] for step in history["steps"])]
        start = state_text(states[0], first_start).replace("as before", "as in A")
        found.append([start, *map(state_text, states[1:], states)])
        first_start = states[0]
    return found


def _all_lines(witness: Document) -> list[list[str]]:
    def lines(history: Document, seen: list[str]) -> list[str]:
        moves = [f"does {step['action']}, gets {step['reward']}, " for step in history["steps"]]
        return [f"{move}sees {state}" for move, state in zip(["", *moves], seen, strict=True)]

    return list(map(lines, witness["histories"], states_seen(witness)))


def question(witness: Document) -> str:
    if len(witness["histories"]) == 1:
        return f"After this history, {event_text(witness)} is neither 0 nor 1:"
    return f"Both histories end in the same abstract state, but {event_text(witness)} differs:"


def witness_blocks(witness: Document) -> list[Block]:
    """The histories are aligned at their ends, where they look the same."""
    histories = _all_lines(witness)
    length = max(map(len, histories))
    padded = ([""] * (length - len(lines)) + lines for lines in histories)
    rows = [
        [f"{length - 1 - k} back" if k < length - 1 else "now", *cells]
        for k, cells in enumerate(zip(*padded, strict=True))
    ]
    if length > _MOST_STEPS:
        rows[8:-8] = [["…", *[""] * (len(histories) - 1), f"{length - 16} more steps, in the JSON"]]
    rows.append(["forecast", *(phrases.fraction(h["forecast"]) for h in witness["histories"])])
    columns = ["", "History A", "History B"][: len(histories) + 1]

    def draw() -> str:
        from absel_verify.report.pictures.witness import draw_witness

        return draw_witness(witness)

    picture = Figure("The shaded band is now; below it stands each history's forecast.", draw)
    return [Paragraph(question(witness)), Table(columns, rows), picture]


def witness_text(witness: Document) -> str:
    """The witness as plain lines, for a failed test."""
    lines = [question(witness)]
    for name, history, steps in zip("AB", witness["histories"], _all_lines(witness), strict=False):
        lines.append(f"History {name}, forecast {phrases.fraction(history['forecast'])}")
        lines += [f"  {step}" for step in steps]
    return "\n".join(lines)
