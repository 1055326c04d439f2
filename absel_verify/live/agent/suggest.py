"""`suggest` for a trained agent: few sensors that lose little, without memory and with."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from absel_verify.analysis.values.gate import Gate
from absel_verify.core.argument_types import ModelLike
from absel_verify.live.agent.results import CONFIDENCE, AgentSuggestResult, Importance, Measurement
from absel_verify.live.agent.setting import Setting
from absel_verify.live.agent.study import AgentStudy, Candidate, Depth, Kept

_FRAMES_OF_MEMORY = 3
_REMOVALS_TRIED, _REMOVALS_TRAINED = 4, 2
# Above so many sensors, they are dropped several at a time.
_MANY_SENSORS = 24
# A set that looks within this share of the limit is worth judging.
_SHARE_OF_THE_LIMIT = 0.6
# The sets that are judged in turn share the chance of a wrong pass so.
_SHARES_OF_ALPHA = (0.6, 0.25, 0.15)


def suggest_for_agent(
    source: ModelLike, *, leave_one_out: bool = False, setting: Setting
) -> AgentSuggestResult:
    simulator = setting.simulator(source)
    with setting.studying(simulator) as study:
        front, not_shown, shown = [], [], list[Measurement]()
        for frames, kind in ((1, "memoryless"), (_FRAMES_OF_MEMORY, "with-memory")):
            within, beyond = _shrinking(study, frames)
            front += [study.trial(one, frames) for one in (*within, *beyond)]
            fewer = [
                one for one in within if not shown or len(one.window.kept) < len(shown[0].keep)
            ]
            for one, share in zip(_to_judge(fewer), (*_SHARES_OF_ALPHA, 0), strict=False):
                one = _with_fewest_frames(study, one)
                measured = study.measure(one.player, study.steps_to_judge, share)
                if measured.max_loss_outcome == Gate.WITHIN:
                    shown.append(setting.saved(measured, one.player, f"{simulator.name}.{kind}"))
                    break
                not_shown.append(measured)
        settled = all(one.max_loss_outcome == Gate.EXCEEDED for one in not_shown)
        return AgentSuggestResult(
            memoryless=shown[0],
            with_memory=shown[-1],
            not_shown=tuple(not_shown),
            front=tuple(front),
            ranking=_ranking(study) if leave_one_out else (),
            confidence=CONFIDENCE,
            **setting.heading(study, settled=settled),
        )


def _shrinking(study: AgentStudy, frames: int) -> tuple[list[Candidate], list[Candidate]]:
    """Ever smaller sets, by backward elimination: those that look within the limit, and then
    the rest of the front, which is only sketched."""
    within, beyond = [study.best(study.everything, 1)], list[Candidate]()
    kept, at_once = study.everything, len(study.everything)
    while kept and not study.comparison.budget.has_run_out:
        needless_first = sorted(kept, key=lambda k: study.disagreement(_without(kept, [k]), frames))
        at_once = min(at_once, math.ceil(len(kept) / 6)) if len(kept) > _MANY_SENSORS else 1
        if at_once > 1:
            smaller = [_without(kept, needless_first[:at_once])]
        else:
            smaller = [_without(kept, [k]) for k in needless_first[:_REMOVALS_TRIED]]
        best, is_within = _best_of(study, smaller, frames, is_hopeless=bool(beyond))
        if not (is_within or beyond or at_once == 1):
            at_once //= 2
            continue
        (within if is_within else beyond).append(best)
        kept, at_once = best.window.kept, at_once if is_within else len(kept)
    return within, beyond


def _best_of(
    study: AgentStudy, sets: Sequence[Kept], frames: int, *, is_hopeless: bool
) -> tuple[Candidate, bool]:
    """The first set that looks within the limit, by the cheap ways if it can; else the best."""
    if is_hopeless:
        return study.best(sets[0], frames, Depth.LINEAR), False
    for depth in (Depth.LINEAR, Depth.FULL):
        tried = []
        for kept in sets:
            tried.append(study.best(kept, frames, depth))
            if study.is_enough(tried[-1].player, _SHARE_OF_THE_LIMIT):
                return tried[-1], True
        tried.sort(key=lambda one: one.pairs.loss)
        sets = [one.window.kept for one in tried[:_REMOVALS_TRAINED]]
    return tried[0], False


def _to_judge(within: Sequence[Candidate]) -> list[Candidate]:
    """The smallest, the next, one halfway back, and the full set, which needs no judging."""
    last = len(within) - 1
    positions = dict.fromkeys(k for k in (last, last - 1, last // 2, 0) if 0 <= k <= last)
    sets = [within[k] for k in positions]
    return sets[:3] + [one for one in sets[3:] if not one.window.dropped]


def _with_fewest_frames(study: AgentStudy, found: Candidate) -> Candidate:
    for frames in range(2, found.window.frames):
        if study.is_enough((fewer := study.best(found.window.kept, frames)).player):
            return fewer
    return found


def _ranking(study: AgentStudy) -> tuple[Importance, ...]:
    found = []
    for k, name in enumerate(study.names(study.everything)):
        best = study.best(_without(study.everything, [k]), 1, Depth.ONE_FIT)
        found.append(Importance(sensor=name, **msgspec.structs.asdict(study.measure(best.player))))
    return tuple(sorted(found, key=lambda one: -one.loss))


def _without(kept: Kept, dropped: Sequence[int]) -> Kept:
    return tuple(k for k in kept if k not in dropped)
