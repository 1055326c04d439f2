"""`cost` for a trained agent: what it loses without some sensors, and what would win that back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import msgspec

from absel_verify.analysis.values.gate import Advice, Gate, advise
from absel_verify.core.argument_types import ModelLike
from absel_verify.core.errors import InputError, Place
from absel_verify.core.results import listed
from absel_verify.live.agent.results import (
    CONFIDENCE,
    AgentCostResult,
    Measurement,
    SensorCost,
    SensorRemedy,
)
from absel_verify.live.agent.retraining import Trainer, retrained
from absel_verify.live.agent.sensors import chosen
from absel_verify.live.agent.setting import Setting
from absel_verify.live.agent.stand_ins import Blinded
from absel_verify.live.agent.study import AgentStudy, Depth, Kept
from absel_verify.simulation.agents import AgentFailed
from absel_verify.simulation.spaces import Layout

Sensors = str | Iterable[str]
Asked = Sensors | Mapping[str, Sensors]

_MOST_FRAMES = 64
_SENSORS_TRIED, _MOST_REMEDIES = 6, 3


def cost_of_agent(
    source: ModelLike,
    keep: Sensors | None = None,
    *,
    drop: Sensors | None = None,
    abstractions: Mapping[str, Asked] | Iterable[Asked] | None = None,
    leave_one_out: bool = False,
    frames: int = 1,
    trainer: Trainer | None = None,
    setting: Setting,
) -> AgentCostResult:
    if not isinstance(frames, int) or not 1 <= frames <= _MOST_FRAMES:
        raise InputError(f"frames is {frames}", f"Give a whole number from 1 to {_MOST_FRAMES}.")
    simulator = setting.simulator(source)
    try:
        asked = _asked(simulator.sensors, keep, drop, abstractions, leave_one_out)
    except InputError as error:
        raise error.at(Place(simulator.name)) from None
    with setting.studying(simulator) as study:
        costs = tuple(
            _cost(study, setting, name, kept, frames, trainer, f"{simulator.name}.{name}.{number}")
            for number, (name, kept) in enumerate(asked.items(), 1)
        )
        rows = [row for one in costs for row in (one.memoryless, one.with_memory)]
        settled = all(row.max_loss_outcome != Gate.NOT_SHOWN for row in rows)
        return AgentCostResult(abstractions=costs, **setting.heading(study, settled=settled))


def _asked(
    sensors: Layout,
    keep: Sensors | None,
    drop: Sensors | None,
    several: Mapping[str, Asked] | Iterable[Asked] | None,
    leave_one_out: bool,
) -> dict[str, dict[int, str]]:
    """By its name, each abstraction's sensors as they were called."""
    every = dict(enumerate(feature.name for feature in sensors.features))
    unnamed: list[Asked] = [] if keep is None else [keep]
    unnamed += [] if drop is None else [{"drop": drop}]
    named = dict(several) if isinstance(several, Mapping) else {}
    unnamed += [several] if isinstance(several, str) else [] if named else several or []
    unnamed += [{"drop": [name]} for name in every.values() if leave_one_out]
    found = {}
    for name, spec in [*(("", spec) for spec in unnamed), *named.items()]:
        if isinstance(spec, Mapping) and set(spec) not in ({"keep"}, {"drop"}):
            raise InputError(f"{spec} is no abstraction", "Give it one key, keep or drop.")
        if isinstance(spec, Mapping) and "drop" in spec:
            dropped = chosen(sensors, spec["drop"])
            kept = {k: sensor for k, sensor in every.items() if k not in dropped}
            found[name or f"without {listed([*dropped.values()], 99)}"] = kept
        else:
            entries = spec["keep"] if isinstance(spec, Mapping) else spec
            kept = chosen(sensors, entries)
            text = entries.strip() if isinstance(entries, str) else ",".join(kept.values())
            found[name or text or "nothing"] = kept
    if not found:
        fix = "Use --keep a,b, --drop c or --leave-one-out, or let `suggest` find some."
        raise InputError("there is no abstraction to price", fix)
    return found


def _cost(
    study: AgentStudy,
    setting: Setting,
    name: str,
    called: Mapping[int, str],
    frames: int,
    trainer: Trainer | None,
    stem: str,
) -> SensorCost:
    kept = tuple(called)
    own = trainer and retrained(trainer, study.comparison.simulator, study.window(kept, frames))
    best = study.best(kept, frames)
    if own:
        best = study.race([best.player, own])
    memoryless = study.measure(best.player, study.steps_to_judge)
    with_memory = memoryless = setting.saved(memoryless, best.player, f"{stem}.memoryless")
    tried = [best]
    if memoryless.max_loss_outcome != Gate.WITHIN:
        tried += study.with_more_frames(kept, frames)
        player = tried[-1].player
        if not study.is_enough(player):
            player = study.race([one.player for one in tried]).player
        if player is not best.player:
            with_memory = study.measure(player, study.steps_to_judge)
            with_memory = setting.saved(with_memory, player, f"{stem}.with-memory")
    # The memoryless policy is one with memory too, so it keeps an open question open.
    is_open = memoryless.max_loss_outcome == Gate.NOT_SHOWN
    gate = with_memory.max_loss_outcome
    advice = advise(
        memoryless.max_loss_outcome, Gate.NOT_SHOWN if is_open and gate == Gate.EXCEEDED else gate
    )

    def measured(player: Blinded) -> Measurement | None:
        try:
            return memoryless if player is best.player else study.measure(player)
        except AgentFailed:
            return None

    frames_tried = [frames, *study.frames_worth_trying(kept, frames)] if tried[1:] else [frames]
    remedy_frames = frames + 2 * (advice != Advice.ADD_MEMORY)
    return SensorCost(
        name=name,
        keep=tuple(called.values()),
        as_is=measured(study.as_is(kept)),
        memoryless=memoryless,
        with_memory=with_memory,
        retrained=measured(own) if own else None,
        remedies=() if advice == Advice.KEEP else _remedies(study, kept, frames, remedy_frames),
        by_frames=tuple(map(study.trial, tried, frames_tried)),
        confidence=CONFIDENCE,
        advice=advice,
        policy=with_memory.policy,
    )


def _remedies(
    study: AgentStudy, kept: Kept, frames: int, most_frames: int
) -> tuple[SensorRemedy, ...]:
    """Single sensors to keep as well, the best first. Each gets more frames if it needs them."""
    more = {k: tuple(sorted((*kept, k))) for k in study.everything if k not in kept}
    likely = sorted(more, key=lambda k: study.disagreement(more[k], most_frames))[:_SENSORS_TRIED]
    likely.sort(key=lambda k: study.best(more[k], most_frames, Depth.LINEAR).pairs.loss)
    found = []
    for k in likely[:_MOST_REMEDIES]:
        if study.comparison.budget.has_run_out:
            break
        best = study.best(more[k], frames, Depth.ONE_FIT)
        if most_frames > frames and not study.is_enough(best.player):
            other = study.best(more[k], most_frames, Depth.ONE_FIT)
            best = study.race([best.player, other.player], Depth.LINEAR)
        fields = msgspec.structs.asdict(study.measure(best.player))
        found.append(SensorRemedy(add=study.names([k]), **fields))
    return tuple(sorted(found, key=lambda remedy: (remedy.loss, remedy.frames)))
