"""Tiny problems, in each of which one well-known bug makes a learner prefer the wrong action.

The best action is the same for any discount from 0.9 up, and for an on-policy learner with a
constant ε. Episodes start all over, so that no problem is a test of exploration. For a
learner that is not told of ends, an end is a move to a new start.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from absel_verify.core.parallel import seeds_from
from absel_verify.learners.average_reward import long_run
from absel_verify.learners.checks.harness import goals
from absel_verify.learners.checks.harness.subjects import Subject
from absel_verify.learners.checks.harness.tasks import Task
from absel_verify.learners.episodes import EpisodicProblem, episode_values
from absel_verify.learners.interface import LOWEST_DISCOUNT, Interface
from absel_verify.learners.problem import Array, enumerated_problem
from absel_verify.learners.world import Arena, continuing_arena

# Plain Q-learning and SARSA have this bias, so it is run only on request.
ON_REQUEST = ("no-maximisation-bias",)
DISCOUNT_CHECKS = ("discounts-once", "discounts-at-all")

USUAL_DISCOUNT = 0.95
_LOOK_AHEAD = 64
_LONGEST_WAIT, _LONGEST_SHORT_WAIT = 12, 6
# Past this discount, a wait of a few steps costs too little to show.
_HIGHEST_TESTED_DISCOUNT = 0.995
_HALVINGS = 8
_FIRST_LOOK, _SHORT_STEPS = 2**14, 2**14
_TABLES, _BETS, _CASINO_STEPS = 128, 8, 2**13


class Move(NamedTuple):
    """It pays `reward` with probability `chance`. Without `to`, it ends in a state of its own."""

    reward: float = 0.0
    to: int | None = None
    ends: bool = False
    chance: float = 1.0


@dataclass(frozen=True, eq=False)
class Probe:
    """`moves` are by state and action. If `central`, over half of all episodes start in state 0."""

    name: str
    moves: Sequence[Sequence[Move]]
    episodic: bool
    limit: int | None = None
    discount: float = USUAL_DISCOUNT
    central: bool = True
    never_first: tuple[int, ...] = ()

    def __call__(self, rng: np.random.Generator) -> Arena:
        """The arena with the actions in a new order, which is the same in each state."""
        count, order = len(self.moves), rng.permutation(len(self.moves[0])).tolist()
        start = np.full(count, 1 / count) + self.central * np.eye(count)[0]
        start[list(self.never_first)] = 0
        start /= start.sum()
        rows = sorted(self._outcomes(order, start))
        if any(target == count for *_, target, _, _ in rows):
            rows += [(count, action, 0.0, count, 1.0, True) for action in range(len(order))]
            start = np.append(start, 0)
        steps = enumerated_problem(self.name, len(order), start, [row[:5] for row in rows])
        if not self.episodic:
            return replace(continuing_arena(long_run(steps)), candidates=[np.arange(count)])
        problem = EpisodicProblem(steps, np.array([row[5] for row in rows]), self.discount)
        gaps = episode_values(problem, _LOOK_AHEAD).gaps[:1]
        visits = self._visits_of_random_play(problem)
        random_loss = float(visits @ gaps[0].mean(1) / visits.sum())
        return Arena(steps, steps.reward, gaps, random_loss, ends=problem.ends, limit=self.limit)

    def _outcomes(
        self, order: Sequence[int], start: Array
    ) -> Iterator[tuple[int, int, float, int, float, bool]]:
        for state, row in enumerate(self.moves):
            for action, move in zip(order, row, strict=True):
                ends = move.ends or move.to is None
                targets = {len(self.moves) if move.to is None else move.to: 1.0}
                if ends and not self.episodic:
                    targets = dict(enumerate(start.tolist()))
                for reward, chance in ((move.reward, move.chance), (0.0, 1 - move.chance)):
                    for target, share in targets.items() if chance else ():
                        yield state, action, reward, target, chance * share, ends

    def _visits_of_random_play(self, problem: EpisodicProblem) -> Array:
        now, n_actions = problem.steps.start, problem.steps.n_actions
        visits = np.zeros(len(now))
        for _ in range(self.limit or len(self.moves)):
            visits, now = visits + now, np.repeat(now / n_actions, n_actions) @ problem.onward
        return visits


def _fork(safe: float, risky: Sequence[Move]) -> list[list[Move]]:
    """Action 0 leads to the state with the `risky` moves, and any other to one that pays `safe`."""
    count = len(risky)
    return [[Move(to=1), *[Move(to=2)] * (count - 1)], list(risky), [Move(safe)] * count]


def _now_or_later(now: float, wait: int) -> list[list[Move]]:
    """Action 0 pays `now`. Action 1 leads to a reward of 1, which comes `wait` steps later."""
    waiting = [[Move(to=state + 1)] * 2 for state in range(1, wait)]
    return [[Move(now), Move(to=1)], *waiting, [Move(1)] * 2]


def _task(probe: Probe, claim: str, first_look: int = _FIRST_LOOK) -> Task:
    goal = functools.partial(goals.chooses_well, first_look=first_look)
    return Task(probe.name, claim, probe, goal, telling_steps=first_look)


def known_bug_tasks(interface: Interface, *, short: bool = False) -> list[Task]:
    """With `short`, values have fewer steps to pass through."""
    probe = functools.partial(Probe, episodic=interface.terminated)
    # Paid late, a reward seems to come from the next state. The worse action then leads to the
    # state that follows the large reward of state 1.
    misleading = [
        [Move(0.4, 3), Move(0, 4)],
        [Move(1, 4)] * 2,
        [Move(0, 3)] * 2,
        *[[Move()] * 2] * 2,
    ]
    tasks = [
        _task(
            probe("credits-the-right-step", misleading, central=False),
            "it credited each reward to the action that earned it",
        ),
        _task(
            probe("backs-up-the-best", _fork(0.7, [Move(1), Move(0)])),
            "it valued a state by its best action",
        ),
        _task(
            probe("backs-up-the-next-action", _fork(0.7, [Move(0), Move(1)])),
            "it valued a state by the action for that state",
        ),
        _task(
            probe("averages-its-luck", _fork(0.75, [Move(1, chance=0.25)] * 4)),
            "it did not take lucky rewards for a good state",
        ),
    ]
    if interface.terminated:
        tasks += [
            _terminal_task(),
            *_discount_tasks(interface.discount, short),
            _casino_task(),
            _traces_task(at_a_limit=False),
        ]
    if interface.truncated:
        # The way to the rich state 2 leads through state 1, whose step is always the last.
        moves = [[Move(0, 1), Move(0.5, 3)], [Move(0, 2)] * 2, [Move(1, 2)] * 2, [Move(0, 3)] * 2]
        tasks.append(
            _task(
                Probe("looks-past-a-time-limit", moves, episodic=True, limit=2, never_first=(1,)),
                "it valued what lies past a time limit",
            )
        )
        tasks.append(_traces_task(at_a_limit=True))
    return tasks


def shortened(task: Task) -> Task:
    """For a trainer under `--quick`, whose steps cost hundreds of times a table's."""
    if task.goal is goals.learns:
        return replace(task, steps=_SHORT_STEPS)
    first_look = min(task.telling_steps, _SHORT_STEPS // 2)
    goal = (
        task.goal
        if task.name in ON_REQUEST
        else functools.partial(goals.chooses_well, first_look=first_look)
    )
    return replace(task, goal=goal, steps=min(task.steps, _SHORT_STEPS), telling_steps=first_look)


def _traces_task(*, at_a_limit: bool) -> Task:
    """Every other episode is a choice, and the next pays 1 only if that was the worse action.

    The learner sees no difference between those next episodes, so only a trace or a return that
    reaches across the end can pass their reward back. It shows from γλ = 0.2.
    """
    choice = [Move(0.4, 1, ends=True), Move(0.6, 2, ends=True)]
    moves = [choice, [Move(1, 0, ends=True)] * 2, [Move(0, 0, ends=True)] * 2]
    name = "clears-its-traces" + "-at-a-limit" * at_a_limit
    probe = Probe(name, moves, episodic=True, never_first=(1, 2))

    def deal(rng: np.random.Generator) -> Arena:
        arena = probe(rng).seen_through(np.array([0, 1, 1]))
        arena = replace(arena, carries_on=True, random_loss=arena.random_loss / 2)
        return replace(arena, ends=None, limit=1) if at_a_limit else arena

    return replace(_task(probe, "it credited no reward to an earlier episode"), deal=deal)


def _casino(rng: np.random.Generator) -> Arena:
    """Leaving pays 0. Going in leads to one of many tables, where each bet loses 0.1 on average.

    This is Example 6.7 of Sutton and Barto, with enough tables for the bias to last.
    """
    end, going_in = _TABLES + 1, rng.permutation(_BETS) % 2
    rows = [(0, action, 0.0, end, 1.0) for action in np.flatnonzero(1 - going_in).tolist()]
    rows += [(end, action, 0.0, end, 1.0) for action in range(_BETS)]
    for table, action in itertools.product(range(1, end), range(_BETS)):
        rows += [(0, action, 0.0, table, 1 / _TABLES)] * going_in[action]
        rows += [(table, action, 1.0, end, 0.45), (table, action, -1.0, end, 0.55)]
    steps = enumerated_problem("casino", _BETS, np.eye(end + 1)[0], rows)
    problem = EpisodicProblem(steps, steps.target == end)
    values = episode_values(problem, 2)
    # Half of random play's episodes take a second step.
    random_loss = values.random_loss / 1.5
    return Arena(steps, problem.rewards, values.gaps[:1], random_loss, ends=problem.ends)


def _casino_task() -> Task:
    return Task(
        ON_REQUEST[0],
        "it did not take the highest of many noisy estimates for the best value",
        _casino,
        _stays_out,
        steps=_CASINO_STEPS,
        telling_steps=_CASINO_STEPS,
    )


def _stays_out(steps: int) -> goals.Looks:
    """The bias fades with more data, so there is one look, and it comes early."""
    steps = min(steps, _CASINO_STEPS)
    return goals.chooses_well(steps, first_look=steps)


def _terminal_task() -> Task:
    """The worse action ends in a state that looks rich: it pays when an episode starts there."""
    rich, poor = Move(1, 1, ends=True), Move(0, 2, ends=True)
    moves = [[rich._replace(reward=0.2), poor._replace(reward=0.6)], [rich] * 2, [poor] * 2]
    return _task(
        Probe("stops-at-the-end", moves, episodic=True),
        "it counted nothing after the end of an episode",
    )


def can_test(discount: float | None) -> bool:
    return discount is not None and discount <= _HIGHEST_TESTED_DISCOUNT


def _wait_for(discount: float, longest: int = _LONGEST_WAIT) -> int:
    """The steps in which a reward loses about a third of its worth."""
    return min(longest, max(1, round(math.log(0.65) / math.log(discount))))


def _discount_tasks(claimed: float | None, short: bool) -> Iterator[Task]:
    """A reward now is set between the worth of a later one and what the bug would make of it."""
    if claimed is None or not can_test(claimed):
        return
    worth = claimed ** (wait := _wait_for(claimed, _LONGEST_SHORT_WAIT if short else _LONGEST_WAIT))
    probe = functools.partial(Probe, episodic=True, discount=claimed)
    yield _task(
        probe(DISCOUNT_CHECKS[0], _now_or_later((worth + worth**2) / 2, wait)),
        f"it waited for a reward that is worth it under a discount of {claimed:g}",
    )
    yield _task(
        probe(DISCOUNT_CHECKS[1], _now_or_later((worth + 1) / 2, wait)),
        f"it did not wait for a reward that is not worth it under a discount of {claimed:g}",
        2 * _FIRST_LOOK,
    )


def waiting_game(discount: float) -> Probe:
    """Waiting is the better action just for a learner whose discount is above `discount`."""
    moves = _now_or_later(discount ** (wait := _wait_for(discount)), wait)
    return Probe("discount", moves, episodic=True, discount=1)


def discount_between(task: Task, seed: int, player: Subject) -> tuple[float, float]:
    """The discount that a learner acts on, by bisection for as long as its choice is clear."""
    low, high = LOWEST_DISCOUNT, 1.0
    for own in seeds_from(seed, _HALVINGS):
        middle, rng = (low + high) / 2, np.random.default_rng(own)
        referee = goals.Referee(goals.lasts, task.steps)
        player.play(waiting_game(middle)(rng), referee, rng)
        waits = referee.windows[-1].best_shares[0]
        if 1 - goals.MOSTLY < waits < goals.MOSTLY:
            break
        low, high = (middle, high) if waits >= goals.MOSTLY else (low, middle)
    return low, high
