"""Playing policies beside the agent on the same seeds, and judging what they lose."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from absel_verify.analysis.values.gate import Gate, MaxLoss
from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, Place
from absel_verify.core.parallel import RunOptions, run_all
from absel_verify.live.agent.intervals import lower_bound, upper_bound
from absel_verify.live.agent.results import CONFIDENCE, AgentReturn, Interval
from absel_verify.live.agent.simulator import Experience, Played, RandomPlayer, Simulator
from absel_verify.simulation.agents import Agent, OneByOne, Player
from absel_verify.simulation.spaces import Rows

# A batch has episodes of about so many steps in all. It is the unit of parallel work, so the
# number of workers changes no result.
_STEPS_A_BATCH = 4000
_FEWEST_IN_A_BATCH, _MOST_IN_A_BATCH = 6, 64
_FEWEST_JUDGED = 18
# No pass before so many steps of the agent, within these numbers of episodes. An event that is
# worse than any that was seen is met with chance 95% if it is in 3 of those episodes.
_STEPS_TO_PASS = 60_000
_FEWEST_TO_PASS, _MOST_TO_PASS = 60, 10_000
_EPISODES_A_RATIO = 4  # of the worst loss to the limit, for a pass
_MOST_BATCHES_AGAINST_RANDOM_PLAY = 8
# A pass is wrong if the loss's upper end fails, or the size of the agent's return.
_ALPHA = 1 - CONFIDENCE
_ALPHA_ABOVE, _ALPHA_OTHERS = 0.8 * _ALPHA, 0.2 * _ALPHA


class Seeds(IntEnum):
    """Streams of seeds. Nothing is chosen on those that judge."""

    TRAINING = 0
    CHOOSING = 1
    JUDGING = 2


class Pairs(NamedTuple):
    """The returns of the agent and of a policy, seed by seed."""

    agent: Rows
    policy: Rows
    experience: Experience | None = None

    @property
    def losses(self) -> Rows:
        return self.agent - self.policy

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def error(self) -> float:
        return standard_error(self.losses)

    def favour_the_agent(self, errors: float) -> bool:
        """By so many standard errors. A rare disaster swells those, so the signs count too."""
        signs = np.sign(self.losses)
        wins_more = self.loss > 0 and signs.sum() > (errors + 1) * math.sqrt(np.abs(signs).sum())
        return bool(wins_more or self.loss > errors * self.error)


def standard_error(samples: Rows) -> float:
    return float(samples.std(ddof=1)) / math.sqrt(len(samples))


class Judgement(NamedTuple):
    pairs: Pairs
    interval: Interval
    gate: Gate
    worst_loss: float


@dataclass(frozen=True)
class _Job:
    player: Player
    seeds: Sequence[int]
    adviser: Player | None


def _play(simulator: Simulator, job: _Job) -> Played:
    return simulator.play(job.player, job.seeds, job.adviser)


class Comparison:
    """One agent on one simulator, as the yardstick of every other policy."""

    def __init__(
        self,
        simulator: Simulator,
        agent: Agent,
        limit: MaxLoss,
        seed: int,
        budget: Budget,
        options: RunOptions,
    ) -> None:
        self.simulator, self.agent, self.limit, self.budget = simulator, agent, limit, budget
        self._seed, self._options = seed, options
        self.steps = 0
        self._lowest, self._highest, self._worst_loss = math.inf, -math.inf, 0.0
        self._yardstick: dict[tuple[Seeds, int], Rows] = {}
        self._length = self._pilot()
        self.width = _within(_STEPS_A_BATCH / self._length, _FEWEST_IN_A_BATCH, _MOST_IN_A_BATCH)
        self.random_play = self._against_random_play()

    def batches_for(self, steps: float, most: int) -> int:
        """How many hold about so many steps of the agent."""
        return _within(steps / (self.width * self._length), 1, most)

    @property
    def allowed(self) -> float:
        """An estimate of the limit as an amount, for choosing."""
        chosen_on = [r for (seeds, _), r in self._yardstick.items() if seeds != Seeds.JUDGING]
        return self._amount(abs(float(np.concatenate(chosen_on).mean())))

    @property
    def steps_to_pass(self) -> float:
        """About how many steps it takes to pass a policy that loses nothing."""
        episodes = _EPISODES_A_RATIO * self._worst_loss / (self.allowed or math.ulp(1))
        return 2 * self._length * episodes

    def demonstrations(self, batches: range) -> Experience:
        jobs = [self._job(self.agent, Seeds.TRAINING, k, record=True) for k in batches]
        played = self._run(jobs, "watching the agent")
        for k, one in zip(batches, played, strict=True):
            self._yardstick[Seeds.TRAINING, k] = one.returns
        return Experience.joined([one.experience for one in played if one.experience])

    def play(
        self, players: Sequence[Player], seeds: Seeds, batches: range, title: str
    ) -> list[Pairs]:
        """On the seeds for training, the steps are recorded too."""
        new = [k for k in batches if (seeds, k) not in self._yardstick]
        record = seeds == Seeds.TRAINING
        jobs = [self._job(self.agent, seeds, k) for k in new]
        jobs += [self._job(player, seeds, k, record=record) for player in players for k in batches]
        played = iter(self._run(jobs, title))
        self._yardstick |= {(seeds, k): next(played).returns for k in new}
        yardstick, found = np.concatenate([self._yardstick[seeds, k] for k in batches]), []
        for _ in players:
            own = [next(played) for _ in batches]
            recorded = [one.experience for one in own if one.experience]
            returns = np.concatenate([one.returns for one in own])
            found.append(Pairs(yardstick, returns, Experience.joined(recorded) if record else None))
            self._worst_loss = max(self._worst_loss, float(np.abs(found[-1].losses).max()))
        return found

    def judge(self, player: Player, steps: float, title: str, share: float = 1.0) -> Judgement:
        """Play fresh seeds until the loss is clearly on one side of the limit, or about `steps`
        are spent. It passes wrongly with at most `share` of the chance that is allowed."""
        began, played, batches = self.steps, list[Pairs](), range(0)
        while True:
            more = max(batches.stop // 8, 2) if played else math.ceil(_FEWEST_JUDGED / self.width)
            batches = range(batches.stop, batches.stop + more)
            played += self.play([player], Seeds.JUDGING, batches, title)
            found = self._judgement(joined(played), share)
            if found.gate != Gate.NOT_SHOWN or self.steps - began >= steps:
                return found
            if self.budget.has_run_out:
                return found

    def agent_return(self) -> AgentReturn:
        if (Seeds.JUDGING, 0) not in self._yardstick:
            self.play([], Seeds.JUDGING, range(3), "playing the agent")
        fresh = [r for (seeds, _), r in self._yardstick.items() if seeds == Seeds.JUDGING]
        returns = np.concatenate(fresh)
        return AgentReturn(
            name=self.agent.name,
            return_=float(returns.mean()),
            interval=self._interval_of(returns, _ALPHA / 2),
            episodes=len(returns),
        )

    def _judgement(self, pairs: Pairs, share: float) -> Judgement:
        # At best for the policy, the agent does as badly as any player ever did.
        least = max(-self._worst_loss, self._lowest - float(pairs.policy.max()))
        low = lower_bound(pairs.losses, least, share * _ALPHA_OTHERS)
        high = upper_bound(pairs.losses, self._worst_loss, share * _ALPHA_ABOVE)
        below, above = self._interval_of(pairs.agent, share * _ALPHA_OTHERS)
        enough = _within(_STEPS_TO_PASS / self._length, _FEWEST_TO_PASS, _MOST_TO_PASS)
        gate = Gate.NOT_SHOWN
        if high <= self._amount(max(below, -above, 0)) and len(pairs.agent) >= enough:
            gate = Gate.WITHIN
        elif low > self._amount(max(-below, above)):
            gate = Gate.EXCEEDED
        return Judgement(pairs, (low, high), gate, self._worst_loss)

    def _interval_of(self, returns: Rows, alpha: float) -> Interval:
        return lower_bound(returns, self._lowest, alpha), upper_bound(returns, self._highest, alpha)

    def _amount(self, size_of_return: float) -> float:
        return size_of_return - self.limit.least_value(size_of_return)

    def _job(self, player: Player, seeds: Seeds, batch: int, *, record: bool = False) -> _Job:
        drawn = np.random.SeedSequence([self._seed, seeds, batch]).generate_state(self.width)
        return _Job(player, (drawn >> 1).tolist(), self.agent if record else None)

    def _run(self, jobs: Sequence[_Job], title: str) -> list[Played]:
        played = run_all(partial(_play, self.simulator), jobs, name=title, options=self._options)
        for one in played:
            self.steps += one.steps
            self._lowest = min(self._lowest, float(one.returns.min()))
            self._highest = max(self._highest, float(one.returns.max()))
        return played

    def _pilot(self) -> float:
        """The mean length of an episode. The first and the last share a seed, and differ if the
        agent carries something from one call to the next."""
        seeds = [self._seed % 2**30 + k for k in (0, 1, 2, 0)]
        # A batch of a network may round each of its rows in its own way.
        is_alone = isinstance(self.agent.player, OneByOne)
        played = self.simulator.play(self.agent, seeds, self.agent)
        assert played.experience
        starts = np.flatnonzero(played.experience.times == 0)
        first, *_, last = np.split(played.experience.actions, starts[1:])
        if is_alone and not np.array_equal(first, last):
            raise InputError(
                "the same seed gave two different episodes of the agent",
                "Let it draw only from the rng that it is given, and the environment only from "
                "self.np_random. If it has a memory, make it an object with reset().",
                Place(self.agent.name),
            )
        self.steps += played.steps
        return played.steps / len(seeds)

    def _against_random_play(self) -> float:
        """Random play also shows how much one episode can lose."""
        played = list[Pairs]()
        for k in range(_MOST_BATCHES_AGAINST_RANDOM_PLAY):
            players = [RandomPlayer(self.simulator.actions)]
            played += self.play(players, Seeds.CHOOSING, range(k, k + 1), "playing at random")
            pairs = joined(played)
            is_seen_enough = k + 1 >= self.batches_for(_STEPS_A_BATCH, 8)
            if is_seen_enough and pairs.favour_the_agent(3):
                break
        if not pairs.favour_the_agent(2.5):
            raise InputError(
                f"the agent earns {pairs.agent.mean():.4g}, which is not clearly more than "
                f"random play's {pairs.policy.mean():.4g}, so it is no yardstick",
                "Check that it was trained on this environment. If it was trained with "
                "VecNormalize, give that file as --vecnormalize.",
                Place(self.agent.name),
            )
        return float(pairs.policy.mean())


def joined(several: Iterable[Pairs]) -> Pairs:
    agent, policy, _ = zip(*several, strict=True)
    return Pairs(np.concatenate(agent), np.concatenate(policy))


def _within(amount: float, least: int, most: int) -> int:
    return max(least, math.ceil(min(amount, most)))
