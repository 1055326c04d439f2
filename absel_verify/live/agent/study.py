"""The best policy that can be found for a set of sensors, and what it is then shown to lose."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from absel_verify.analysis.values.gate import Gate
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.live.agent.comparison import Comparison, Pairs, Seeds, joined, standard_error
from absel_verify.live.agent.imitation import Imitator, constant
from absel_verify.live.agent.results import Measurement, Trial
from absel_verify.live.agent.stand_ins import Blinded, StandIn, Window
from absel_verify.simulation.agents import AgentFailed
from absel_verify.simulation.spaces import MAX_COLUMNS

Kept = tuple[int, ...]

# At an effort of 1, in steps of the simulator.
_STEPS_TO_JUDGE = 600_000
_STEPS_A_SENSOR, _FEWEST_STEPS, _MOST_STEPS = 1000, 3000, 12_000
_STEPS_TO_CHOOSE = 16_000

_ROUNDS = 4
_UPDATES_A_STEP = 0.15
_LOSS_AFTER_PROGRESS = 0.9
_LEAST_SHARE = 0.1
_HOPELESS = 8  # times the limit
_MOST_BATCHES_TO_WATCH, _MOST_BATCHES_A_ROUND, _MOST_BATCHES_TO_CHOOSE = 64, 4, 32
_MOST_FRAMES = 16
_STATES_COMPARED = 300
_MOST_SENSORS_TO_REGRESS = 40


class Depth(IntEnum):
    """How hard to try: a constant and a linear observer; one fit of a network too; or several
    fits, each also on the states that the last one got into (DAgger)."""

    LINEAR = 0
    ONE_FIT = 1
    FULL = _ROUNDS


@dataclass(frozen=True)
class Candidate:
    """A policy, and its episodes on the seeds for choosing."""

    player: Blinded
    pairs: Pairs

    @property
    def window(self) -> Window:
        return self.player.stand_in.window


class AgentStudy:
    """Each question is asked of a set of sensors, as their positions in order."""

    def __init__(self, comparison: Comparison, seed: int, effort: float, *, endless: bool) -> None:
        """If `endless`, judging goes on until the question is settled or the time is up."""
        self.comparison, self._seed, self._effort = comparison, seed, effort
        self.sensors = comparison.simulator.sensors
        self.steps_to_judge = math.inf if endless else effort * _STEPS_TO_JUDGE
        wanted = _STEPS_A_SENSOR * len(self.sensors.features)
        self._steps_a_round = min(effort, 8) * min(max(wanted, _FEWEST_STEPS), _MOST_STEPS)
        self._watched = comparison.batches_for(self._steps_a_round, _MOST_BATCHES_TO_WATCH)
        self._demonstrations = comparison.demonstrations(range(self._watched))
        self._best: dict[tuple[Kept, int, Depth], Candidate] = {}
        self._constants: dict[Kept, Blinded] = {}
        self._chosen_on: dict[int, tuple[Blinded, list[Pairs]]] = {}

    @property
    def everything(self) -> Kept:
        return tuple(range(len(self.sensors.features)))

    def names(self, kept: Collection[int]) -> tuple[str, ...]:
        return tuple(self.sensors.features[k].name for k in kept)

    def window(self, kept: Kept, frames: int) -> Window:
        return Window(self.sensors, self.comparison.simulator.actions, kept, frames)

    def as_is(self, kept: Kept) -> Blinded:
        if kept not in self._constants:
            stand_in = constant(self.window(kept, 1), self._demonstrations)
            self._constants[kept] = Blinded(stand_in, self.comparison.agent)
        return self._constants[kept]

    def best(self, kept: Kept, frames: int, depth: Depth = Depth.FULL) -> Candidate:
        """The ways are tried from the cheapest on, until one is clearly good enough."""
        if (kept, frames, depth) not in self._best:
            self._best[kept, frames, depth] = self._search(self.window(kept, frames), depth)
        return self._best[kept, frames, depth]

    def with_more_frames(self, kept: Kept, frames: int) -> list[Candidate]:
        """The best for several larger numbers of frames, up to the first that is enough."""
        found = []
        for more in self.frames_worth_trying(kept, frames):
            found.append(self.best(kept, more))
            if self.is_enough(found[-1].player) or self.comparison.budget.has_run_out:
                break
        return found

    def frames_worth_trying(self, kept: Kept, frames: int) -> list[int]:
        """The next two, and a longer window if it clearly tells more of what is dropped."""
        window = self.window(kept, frames)
        most = min(_MOST_FRAMES, 2 * MAX_COLUMNS // (window.shown.width + window.actions.width))
        longer = range(frames + 2, most + 1)
        missed = [self.imitator(replace(window, frames=k)).unexplained() for k in longer]
        if not missed or min(missed) > 0.7 * missed[0] - 0.01:
            return [frames + 1, frames + 2]
        nearly_least = 0.9 * min(missed) + 0.1 * missed[0]
        fewest = next(k for k, one in zip(longer, missed, strict=True) if one <= nearly_least)
        return [frames + 1, frames + 2, fewest]

    def is_enough(self, player: Blinded, share: float = 0.5) -> bool:
        """Whether its loss looks within that share of the limit. The rest is room for judging,
        and there has to be more where a fall costs so much that judging takes many episodes."""
        affordable = 1 - 1.2 * self.comparison.steps_to_pass / max(self.steps_to_judge, 1)
        allowed = max(min(share, affordable), _LEAST_SHARE) * self.comparison.allowed
        for batches in self._growing_batches():
            if (
                pairs := self._pairs(player, batches)
            ) is None or pairs.loss > allowed + pairs.error:
                return False
        return pairs is not None and pairs.loss + pairs.error <= allowed

    def race(self, players: Sequence[Blinded], depth: Depth = Depth.FULL) -> Candidate:
        """The one that earns most. Those that are clearly behind leave early, and of equals the
        first wins."""
        running = list({id(player): player for player in players}.values())
        for batches in self._growing_batches()[: None if depth == Depth.FULL else 1]:
            tried = ((player, self._pairs(player, batches)) for player in running)
            field = [Candidate(player, pairs) for player, pairs in tried if pairs]
            leader = min(field, key=lambda one: one.pairs.loss)
            running = [one.player for one in field if not _is_behind(one.pairs, leader.pairs)]
            is_hopeless = self._is_hopeless(leader.pairs)
            if len(running) == 1 or is_hopeless or self.comparison.budget.has_run_out:
                break
        return leader

    def disagreement(self, kept: Kept, frames: int) -> float:
        """How far a cheap observer moves the agent's actions. It takes no step of the simulator,
        and only orders the sets to try."""
        window, (observations, actions, _, times) = self.window(kept, frames), self._demonstrations
        stand_in = self.as_is(kept).stand_in
        if window.dropped and len(self.everything) <= _MOST_SENSORS_TO_REGRESS:
            stand_in = self.imitator(window).linear_observer()
        rows = np.linspace(0, len(times) - 1, _STATES_COMPARED).astype(int)
        inputs = stand_in.window.inputs_along(observations, actions, times)[rows]
        episodes, chosen = range(len(rows)), []
        for shown in observations[rows], stand_in.filled(observations[rows][:, kept], inputs):
            act = self.comparison.agent.start(episodes)
            try:
                acted = act(self.sensors.items(shown), episodes)
            except AgentFailed:
                return math.inf
            chosen.append(window.actions.one_hot(window.actions.rows(acted)))
        return float(np.square(chosen[0] - chosen[1]).mean())

    def measure(self, player: Blinded, steps: float = 0, share: float = 1.0) -> Measurement:
        """With no `steps`, it gets the few episodes that show roughly what it earns."""
        stand_in = player.stand_in
        window = stand_in.window
        if window.dropped or stand_in.way != "constant":
            title = f"judging {_described(stand_in)}"
            pairs, interval, gate, worst = self.comparison.judge(player, steps, title, share)
            earned, loss, episodes = float(pairs.policy.mean()), pairs.loss, len(pairs.policy)
        else:  # it is the agent itself
            agent = self.comparison.agent_return()
            earned, episodes = agent.return_, agent.episodes
            loss, interval, gate, worst = 0.0, (0.0, 0.0), Gate.WITHIN, 0.0
        return Measurement(
            keep=self.names(window.kept),
            frames=window.frames,
            return_=earned,
            way=stand_in.way,
            loss=loss,
            loss_interval=interval,
            max_loss_outcome=gate,
            episodes=episodes,
            worst_loss=worst,
        )

    def trial(self, candidate: Candidate, frames: int) -> Trial:
        earned = float(candidate.pairs.policy.mean())
        return Trial(keep=self.names(candidate.window.kept), frames=frames, return_=earned)

    def _search(self, window: Window, depth: Depth) -> Candidate:
        agent, budget = self.comparison.agent, self.comparison.budget
        tried = [self.as_is(window.kept)]
        if not window.dropped or self.is_enough(tried[0]):
            return self.race(tried[:1], Depth.LINEAR)
        imitator = self.imitator(window)
        tried.append(Blinded(imitator.linear_observer(), agent))
        if self.is_enough(tried[-1]):
            return self.race(tried[-1:], Depth.LINEAR)
        # An agent that fails on made-up readings leaves only the student.
        rounds = depth or int(not any(self._pairs(player, 1) for player in tried))
        updates, latest = int(_UPDATES_A_STEP * self._steps_a_round), tried[1:]
        for number in range(rounds):
            if number or depth == Depth.FULL:
                self._explore(latest, number, imitator)
            announce(f"fitting a network to {listed(self.names(window.kept))}")
            latest = [Blinded(stand_in, agent) for stand_in in imitator.fitted(updates)]
            if enough := next(filter(self.is_enough, latest), None):
                return self.race([enough], Depth.LINEAR)
            before, better = self.race(tried, Depth.LINEAR), self.race(latest, Depth.LINEAR)
            tried, latest = [before.player, *tried[-1:], better.player], [better.player]
            is_stuck = better.pairs.loss > _LOSS_AFTER_PROGRESS * before.pairs.loss
            if (number and is_stuck and self._is_hopeless(better.pairs)) or budget.has_run_out:
                break
        return self.race(tried, depth)

    def _is_hopeless(self, pairs: Pairs) -> bool:
        """Whether it is so far from the limit that a little more return would change nothing."""
        return pairs.loss - 2 * pairs.error > _HOPELESS * self.comparison.allowed

    def _explore(self, players: Sequence[Blinded], number: int, imitator: Imitator) -> None:
        count = self.comparison.batches_for(self._steps_a_round, _MOST_BATCHES_A_ROUND)
        first = self._watched + number * count
        batches = range(first, first + count)
        try:
            played = self.comparison.play(players, Seeds.TRAINING, batches, "gathering states")
        except AgentFailed:
            return
        for pairs in played:
            assert pairs.experience
            imitator.add(pairs.experience)

    def imitator(self, window: Window) -> Imitator:
        return Imitator(window, self._demonstrations, self._seed % 2**32)

    def _growing_batches(self) -> list[int]:
        steps = min(self._effort, 8) * _STEPS_TO_CHOOSE
        most = self.comparison.batches_for(steps, _MOST_BATCHES_TO_CHOOSE)
        return [min(2**k, most) for k in range((most - 1).bit_length() + 1)]

    def _pairs(self, player: Blinded, batches: int) -> Pairs | None:
        """Its first so many batches for choosing, or None if the agent fails in it."""
        _, played = self._chosen_on.setdefault(id(player), (player, []))
        title = f"trying {_described(player.stand_in)}"
        done = sum(len(pairs.agent) for pairs in played) // self.comparison.width
        try:
            if done < batches:
                played += self.comparison.play(
                    [player], Seeds.CHOOSING, range(done, batches), title
                )
        except AgentFailed:
            return None
        agent, policy, _ = joined(played)
        episodes = batches * self.comparison.width
        return Pairs(agent[:episodes], policy[:episodes])


def _is_behind(pairs: Pairs, leader: Pairs) -> bool:
    gaps = leader.policy - pairs.policy
    return float(gaps.mean()) > 2 * standard_error(gaps)


def _described(stand_in: StandIn) -> str:
    window = stand_in.window
    sensors = listed([feature.name for feature in window.shown.features], 4)
    return f"the {stand_in.way} on {sensors}" + f", {window.frames} frames" * (window.frames > 1)
