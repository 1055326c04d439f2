"""What was measured with a trained agent, in words, for `cost` and `suggest` alike."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.analysis.values.gate import Gate
from absel_verify.core.results import listed
from absel_verify.live.agent.results import AgentResult, Measurement
from absel_verify.report.page import Block, Mark, Paragraph, Tone
from absel_verify.report.wording.phrases import count

COLUMNS = ("Agent", "Return", "Loss", "95% interval", "Within the limit", "Episodes", "Way")

_GATES = {
    Gate.WITHIN: Mark("yes", Tone.GOOD),
    Gate.EXCEEDED: Mark("no", Tone.BAD),
    Gate.NOT_SHOWN: Mark("not shown", Tone.UNDECIDED),
}
_WAYS = {
    "constant": "a constant stands in for each dropped sensor",
    "observer": "an observer infers the dropped sensors, and the agent acts on that",
    "student": "a student copies the agent's actions",
    "retrained": "your trainer made a new agent",
}


def amount(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number + 0.0:.4g}"


def loss(result: AgentResult, lost: float) -> str:
    """In the unit of the limit."""
    if not result.advice_limit.percent or not result.agent.return_:
        return amount(lost)
    return f"{round(100 * lost / abs(result.agent.return_), 1) + 0.0:,g}%"


def sensors(result: AgentResult, names: Sequence[str], most: int = 6) -> str:
    meanings = result.simulator.meanings if len(names) <= 2 else {}
    return listed([f"{k} ({meanings[k]})" if k in meanings else k for k in names], most)


def frames(number: int) -> str:
    return f", {number} frames" * (number > 1)


def agent_row(result: AgentResult) -> list[str | Mark]:
    return [
        "as trained",
        amount(result.agent.return_),
        "",
        "",
        "",
        f"{result.agent.episodes:,}",
        "",
    ]


def row(result: AgentResult, label: str, measured: Measurement) -> list[str | Mark]:
    return [
        label + frames(measured.frames),
        amount(measured.return_),
        loss(result, measured.loss),
        " to ".join(loss(result, end) for end in measured.loss_interval),
        _GATES[measured.max_loss_outcome],
        f"{measured.episodes:,}",
        measured.way,
    ]


def opening(result: AgentResult) -> list[Block]:
    simulator, agent = result.simulator, result.agent
    lines = [
        f"{count(len(simulator.sensors), 'sensor')}. With all of them {agent.name} earns "
        f"{amount(agent.return_)} an episode ({' to '.join(map(amount, agent.interval))}), and "
        f"random play earns {amount(result.random_play_return)}."
        + f" Rewards are discounted by {simulator.discount:g}."
        * (simulator.discount < 1)
    ]
    if simulator.time_limit:
        lines.append(
            f"It states no time limit, so episodes are cut at {simulator.time_limit:,} steps. "
            "For another limit, use --set max_episode_steps=N or Gymnasium's TimeLimit."
        )
    if result.stopped_by in ("timeout", "memory"):
        lines.append(f"The run was cut short by --{result.stopped_by}.")
    return list(map(Paragraph, lines))


def evidence(measured: Measurement) -> str:
    """What a loss that is within the limit rests on."""
    if not measured.worst_loss:
        return "It drops no sensor, so it is the agent itself."
    return (
        f"That rests on {measured.episodes:,} pairs of fresh episodes, and allows for unseen ones "
        f"that lose up to {amount(measured.worst_loss)}. A worse event may be missed if it is "
        f"rarer than 1 in {measured.episodes // 3:,} episodes."
    )


def notes(rows: Sequence[Measurement]) -> list[Block]:
    used = {measured.way for measured in rows}
    ways = "; ".join(text for way, text in _WAYS.items() if way in used)
    return [
        Paragraph(
            "Each policy was chosen on some seeds, and then played beside the agent on fresh "
            "ones. The loss is against this agent, and a better policy may exist than any that "
            f"was found. The ways: {ways}."
        )
    ]
