"""A user's model and candidates, as trials and tasks."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from absel_verify.core.argument_types import AbstractionLike
from absel_verify.core.progress import announce
from absel_verify.learners import average_reward, episodes
from absel_verify.learners.checks.harness import goals
from absel_verify.learners.checks.harness.result import CandidateFacts, EpisodeFacts, ProblemFacts
from absel_verify.learners.checks.harness.tasks import Task, always
from absel_verify.learners.checks.regret.premises import Truth, truth_of
from absel_verify.learners.checks.regret.trials import Trial, UcbMsOptions
from absel_verify.learners.from_model import EnumeratedStates, problem_and_models
from absel_verify.learners.interface import Interface
from absel_verify.learners.problem import Array
from absel_verify.learners.state_models import last_observations, of_observation
from absel_verify.learners.world import Arena, continuing_arena, episodic_arena
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.abstractions import abstraction_of

_STEPS = 2**18
# Below this share of random play's loss, one action for ever is as good as a learner need be.
_NEGLIGIBLE = 0.05
_NO_BETTER = 0.9


class UserModel:
    """A selector chooses among the candidates, by default the model's own abstractions.

    Any other learner is run on each candidate that was asked for, or else on the whole state.
    """

    def __init__(self, model: Model, candidates: Sequence[AbstractionLike], history: int) -> None:
        self.model, self._history = model, history
        candidates = [candidates] if isinstance(candidates, str) else candidates
        self._asked = list(
            {a.name: a for a in (abstraction_of(model, c) for c in candidates)}.values()
        )
        self.candidates = self._asked or list(model.abstractions.values())
        self._among: Truth | None = None
        self._episodes: EpisodeFacts | None = None

    @cached_property
    def _states(self) -> EnumeratedStates:
        announce(f"solving {self.model.name}")
        return EnumeratedStates(self.model, [])

    @cached_property
    def _asked_states(self) -> EnumeratedStates:
        return EnumeratedStates(self.model, self._asked) if self._asked else self._states

    @cached_property
    def whole(self) -> Truth:
        return truth_of(self._states.continuing)

    @property
    def has_episodes(self) -> bool:
        return self._states.episodic is not None

    @property
    def notes(self) -> Sequence[str]:
        episodic = self._episodes and self._states.episodic
        return (episodic.steps if episodic else self.whole.problem).notes

    def tasks(self, interface: Interface, *, by_episode: bool) -> list[Task]:
        """Raises `TooLarge` if episodes are too long to be solved."""
        states = self._asked_states
        if interface.candidates and not self._asked:
            states = EnumeratedStates(self.model, self.candidates)
        labels = {name: np.array(row) for name, row in states.labels}
        if by_episode and (problem := states.episodic):
            values = episodes.whole_episode_values(problem)
            arena = episodic_arena(problem, values, shows_ends=interface.terminated)
            constant = episodes.constant_losses(problem, values) / (values.random_loss or 1)
            self._episodes = EpisodeFacts(
                criterion=self.model.criterion,
                optimal_value=values.value,
                random_loss=values.random_loss,
                limit=len(values.gaps),
            )
            ends = problem.steps.n_states - states.continuing.n_states
            labels = {
                name: np.append(row, [row.max() + 1] * ends).astype(int)
                for name, row in labels.items()
            }
            costs_to_go_on = problem.rewards[~problem.ends].max(initial=-1) < 0
            must_end = costs_to_go_on and problem.horizon is None and problem.discount == 1
        else:
            best = average_reward.long_run(states.continuing)
            arena, must_end = continuing_arena(best), False
            constant = average_reward.constant_losses(best) / (best.random_loss or 1)
        goal = functools.partial(
            goals.learns, objection=functools.partial(_objection, constant, must_end)
        )
        claim = "its loss fell to a quarter of random play's"

        def task(name: str, own: Arena, yardsticks: Sequence[Arena]) -> Task:
            return Task(f"learns/{name}", claim, always(own), goal, _STEPS, 1, yardsticks)

        views = {name: arena.seen_through(row) for name, row in labels.items()}
        if interface.candidates and views:
            among = replace(arena, candidates=list(labels.values()))
            return [task(self.model.name, among, list(views.values()))]
        return [task(name, one, [one]) for name, one in (views or {self.model.name: arena}).items()]

    def ucrl2_trials(self, *, on_candidates: bool) -> list[Trial]:
        if not on_candidates or not self._asked:
            return [Trial(self.model.name, self.whole)]
        states = self._asked_states
        return [
            Trial(
                name,
                truth_of(states.continuing.seen_through(row), [of_observation(int, name=name)]),
            )
            for name, row in states.labels
        ]

    def ucb_ms_trial(self, options: UcbMsOptions) -> Trial:
        """Unless `options` say how to treat the diameter, it is given the true one."""
        problem, models = problem_and_models(self.model, self.candidates)
        models = models or [of_observation(int, name="the whole state")]
        models += [last_observations(n, of=m) for n in range(2, self._history + 1) for m in models]
        self._among = truth = truth_of(problem, models)
        if not options and truth.diameter < math.inf:
            options = {"diameter": truth.diameter}
        return Trial(self.model.name, truth, models, options)

    def facts(self) -> ProblemFacts:
        best, among = self.whole.best, self._among
        candidates = []
        if among:
            rows = zip(among.lifted.names, among.lifted.sizes, among.diameters, strict=True)
            candidates = [
                CandidateFacts(name=name, states=size, markov=d is not None, diameter=d)
                for name, size, d in rows
            ]
        return ProblemFacts(
            states=best.problem.n_states,
            gain=best.gain,
            span=best.span,
            diameter=self.whole.diameter,
            random_loss=best.random_loss,
            reward_range=best.problem.reward_range,
            candidates=tuple(candidates),
            effective_size=among.lifted.effective_size if among else None,
            episodes=self._episodes,
        )


def _objection(constant_losses: Array, must_end: bool, window: goals.RunWindow) -> str | None:
    """Where random play is ruinous, a quarter of its loss can be had without learning."""
    latest, seen = window.latest, window.arena.problem.observation
    if must_end and 2 * latest.cut > latest.episodes:
        return "most of its episodes never end, and each step costs"
    plays = np.zeros((seen.max() + 1, latest.plays.shape[1]))
    np.add.at(plays, seen, latest.plays)
    # What its usual actions lose, so that a constant ε is not held against it.
    usual = window.share(float(latest.losses[np.arange(len(seen)), plays.argmax(1)[seen]].sum()))
    if _NEGLIGIBLE <= constant_losses.min() <= usual / _NO_BETTER:
        return f"it does no better than playing action {constant_losses.argmin()} for ever"
    return None
