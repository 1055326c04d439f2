"""Holding an enumeration against other copies of the environment, and against seeded runs."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from absel_verify.core.errors import InputError
from absel_verify.core.results import listed
from absel_verify.formats.importers.environments import USE_ANOTHER_COMMAND
from absel_verify.formats.importers.gymnasium.enumeration import (
    End,
    Enumeration,
    Move,
    Node,
    Outcome,
)
from absel_verify.formats.importers.gymnasium.frozen import text_of
from absel_verify.formats.importers.gymnasium.simulator import Seen
from absel_verify.formats.importers.gymnasium.trial_runs import most_unlikely

_STEPS, _LONGEST_EPISODE = 4_000, 500
_FAR = 0.16  # five standard errors of the difference of two shares, in the least sample
_SLACK_FOR_SAMPLES = 50  # how many more unseen outcomes than twice their bound are let pass


def check_given_state(found: Enumeration) -> None:
    """Copies with one state have to have the same future."""
    for (node, _), twin in found.twins.items():
        for action, moves in twin.moves.items():
            for ours, theirs in itertools.product(node.moves.get(action, ()), moves):
                overlap = ours.first <= theirs.last and theirs.first <= ours.last
                if overlap and _are_apart(ours, theirs):
                    raise _incomplete(found, action, (node, ours), (twin, theirs))


def _are_apart(first: Move, second: Move) -> bool:
    if not first.is_sampled and not second.is_sampled:
        return first.outcomes != second.outcomes
    shares: Counter[tuple[int, End]] = Counter()
    for sign, move in ((1, first), (-1, second)):
        for outcome, chance in move.outcomes.items():
            shares[outcome.sight, outcome.end] += sign * float(chance)  # type: ignore[assignment]
    return max(map(abs, shares.values())) > _FAR


def _incomplete(found: Enumeration, action: int, *copies: tuple[Node, Move]) -> InputError:
    (first, ours), (second, theirs) = copies
    names, sights = list(found.simulator.actions), list(found.sights)
    outcome = next(
        one
        for one in (*ours.outcomes, *theirs.outcomes)
        if ours.outcomes.get(one) != theirs.outcomes.get(one)
    )

    def way(node: Node) -> str:
        steps = []
        while node.came_by:
            node, played = node.came_by
            steps.append(str(names[played]))
        return f"after the actions {listed(steps[::-1], 30)}" if steps else "at the start"

    ways = f"one {way(first)} and one {way(second)}"
    if way(first) == way(second):
        ways = f"both {way(first)}, with different luck"
    differing = sorted({name for (_, name), _ in first.key ^ second.key})
    entered, observation = sights[outcome.sight]
    return InputError(
        f"the state is not complete. Two copies have the state {_short(first.state)}, "
        f"{ways}. Action {names[action]} leads to "
        f"{_short(entered.state)} with observation {_short(observation)} and reward "
        f"{outcome.reward:g}{' and the end' * bool(outcome.end)} with chance "
        f"{ours.outcomes.get(outcome, 0)} in the first, and {theirs.outcomes.get(outcome, 0)} in "
        "the second",
        f"They differ in {listed(differing, 6)}. Add what matters to the state.",
    )


def _short(value: Hashable) -> str:
    return text if len(text := text_of(value)) <= 120 else text[:117] + "..."


def check_against_runs(found: Enumeration) -> None:
    """Plays seeded episodes with real draws and counters, and nothing taken away or put back."""
    copies, counts = found.copies, defaultdict[int, Counter[Hashable]](Counter)
    moves: dict[int, Move] = {}
    seeds, steps, unseen, expected = itertools.count(10**6), 0, 0, 0.0
    copies.start_afresh(strictly=False)
    while steps < _STEPS:
        copies.restore(copies.at_first)
        node, played = None, []
        longest = min(_LONGEST_EPISODE, found.limit or _LONGEST_EPISODE)
        for action, seen in found.simulator.episode(next(seeds), longest):
            steps += 1
            move = found.start if node is None or action is None else node.move(action, len(played))
            played += [] if action is None else [action]
            node, outcome = _recognised(found, seen)
            if move and move.is_sampled:
                expected += found.unseen["step" if played else "reset"]
                if not any(one[::2] == outcome[::2] for one in move.outcomes):
                    unseen += 1
                    break
            elif move is None or outcome not in move.outcomes:
                copies.watch(thoroughly=True)
                names = [str(list(found.simulator.actions)[k]) for k in played]
                way = f"after the actions {listed(names, 30)}" if names else "at the start"
                shown = f"{_short(seen.observation)} with reward {seen.reward:g}"
                raise _differs(found, f"{way} it showed {shown}, which no copy did")
            else:
                counts[id(move)][outcome] += 1
                moves[id(move)] = move
        copies.watch(thoroughly=True)
    chances: Mapping[int, Mapping[Hashable, float]] = {
        k: {outcome: float(p) for outcome, p in move.outcomes.items()} for k, move in moves.items()
    }
    if unseen > 2 * expected + _SLACK_FOR_SAMPLES or most_unlikely(counts, chances) is not None:
        raise _differs(found, "its outcomes have other frequencies than those of the copies")


def _recognised(found: Enumeration, seen: Seen) -> tuple[Node | None, Outcome]:
    node = found.nodes.get((found.simulator.state(found.copies.state()[0]), seen.offered))
    sight = found.sights.get((node, seen.observation), -1) if node else -1
    return node, Outcome(sight, seen.reward, End.of(seen))


def _differs(found: Enumeration, how: str) -> InputError:
    fix = "Is --state complete? " * bool(found.twins) + USE_ANOTHER_COMMAND
    return InputError(f"a seeded run does not follow the enumerated model: {how}", fix)
