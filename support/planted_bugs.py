"""UCRL2 and UCB-MS, each with one mistake that an implementer could make."""

import math

import numpy as np

from absel_verify.learners import UcbMs, Ucrl2
from absel_verify.learners.planning import NEVER


class NoBonus(Ucrl2):
    def _radii(self, visits, time):
        # Not quite 0, so that planning still settles where the estimates do not communicate.
        return np.zeros_like(visits), np.full_like(visits, 1e-3)


class NoTransitionBonus(Ucrl2):
    def _radii(self, visits, time):
        return super()._radii(visits, time)[0], np.full_like(visits, 1e-3)


class WrongSign(Ucrl2):
    def _radii(self, visits, time):
        for_rewards, for_moves = super()._radii(visits, time)
        return -for_rewards, for_moves


class RadiiOverN(Ucrl2):
    def _radii(self, visits, time):
        return tuple(radius / np.sqrt(visits) for radius in super()._radii(visits, time))


class RadiiTimesPointThree(Ucrl2):
    def _radii(self, visits, time):
        return tuple(0.3 * radius for radius in super()._radii(visits, time))


class RadiiTimesSix(Ucrl2):
    def _radii(self, visits, time):
        return tuple(6 * radius for radius in super()._radii(visits, time))


class RadiiByCubeRoot(Ucrl2):
    """Optimistic, and quick on large gaps. On the worst gap its regret is T^(2/3)."""

    def _radii(self, visits, time):
        return tuple(0.3 * radius * visits ** (1 / 6) for radius in super()._radii(visits, time))


class GivesUpOnItsPlan(Ucrl2):
    """Its books are right, but from step 100,000 on it plays action 0."""

    def _follow(self, outlook):
        return super()._follow(outlook._replace(policy=outlook.policy * (self._time < 10**5)))


class NeverReplans(Ucrl2):
    def _new_plan(self):
        plan = super()._new_plan()
        plan.room[:] = NEVER
        return plan


class ReplansEvery100Steps(Ucrl2):
    def _new_plan(self):
        plan = super()._new_plan()
        plan.room[:], plan.deadline = NEVER, self._time + 100
        return plan


class LeastOptimisticModel(UcbMs):
    def _choose(self, outlooks):
        return min(outlooks, key=lambda outlook: outlook.promise)


class NeverEliminates(UcbMs):
    def _new_plan(self):
        plan = super()._new_plan()
        plan.errors[:] = np.inf
        return plan


class LiteralThreshold(UcbMs):
    """Γ as the poster prints it, tested each time that the run has grown by a twentieth."""

    def _new_plan(self):
        plan = super()._new_plan()
        plan.errors[:], self._room = np.inf, plan.room.copy()
        return plan

    def _advance(self, world, steps, watch):
        end = world.time + steps
        while world.time < end:
            super()._advance(world, min(end - world.time, 1 + world.time // 20), watch)
            plan, (length, shortfall, _) = self._plan, self._plan.ledger
            errors = math.sqrt(((self._room - plan.room) / np.sqrt(self._room)).sum())
            if shortfall >= plan.diameter * (len(plan.room) * errors + math.sqrt(length)):
                self._promise_broke()


class CountsOnlyTheModelInPlay(UcbMs):
    def _new_plan(self):
        for model, (counts, before) in enumerate(zip(self._counts, self._kept, strict=False)):
            if model != self.episodes[-1].model:
                counts.visits, counts.rewards, counts.moves = before
        self._kept = [(c.visits.copy(), c.rewards.copy(), c.moves.copy()) for c in self._counts]
        return super()._new_plan()

    _kept = ()


class PosterDoubling(UcbMs):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options, doubling="poster")


# Each bug, with the check that is meant to catch it.
BUGS = {
    "no bonus": (NoBonus, "confidence-set"),
    "no transition bonus": (NoTransitionBonus, "confidence-set"),
    "bonus with the wrong sign": (WrongSign, "optimism"),
    "picks the least optimistic model": (LeastOptimisticModel, "optimism"),
    "never replans": (NeverReplans, "episode-length"),
    "replans every 100 steps": (ReplansEvery100Steps, "episode-count"),
    "never eliminates": (NeverEliminates, "shortfall"),
    "the poster's literal Γ": (LiteralThreshold, "markov-kept"),
    "radii ∝ 1/N": (RadiiOverN, "promise-reference"),
    "radii × 0.3": (RadiiTimesPointThree, "promise-reference"),
    "counts only for the model in play": (CountsOnlyTheModelInPlay, "promise-reference"),
    "the poster's doubling rule": (PosterDoubling, "unknown-diameter"),
}
