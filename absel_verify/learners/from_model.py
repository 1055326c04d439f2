"""From a model to a `Problem`, or to an `EpisodicProblem`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, Place, TooLarge
from absel_verify.formats.sources import load
from absel_verify.learners.episodes import EpisodicProblem
from absel_verify.learners.problem import Outcome, Problem, check_size, enumerated_problem
from absel_verify.learners.state_models import StateModel, of_observation
from absel_verify.model.expressions.numbers import show
from absel_verify.model.factored_mdp import CriterionKind, Model
from absel_verify.model.flat.exact import ENDED, model_dynamics, observed_through
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.memory import remembering
from absel_verify.model.spec.abstractions import abstraction_of

_MAX_OUTCOMES = 1_000_000
_THE_END = "the end"


def problem_of(source: ModelLike, keep: AbstractionLike | None = None) -> Problem:
    """The continuing problem of a model, which is anything that `load` takes.

    A learner sees the abstraction `keep`, or else all that the reward depends on.

    Args:
        source: The model.
        keep: The abstraction that a learner sees.

    Returns:
        The problem, in which an episode that ends starts again.

    Raises:
        InputError: If the model is not valid, or too large to enumerate.

    Example:
        >>> problem_of("inventory", "stock").n_observations
        5
    """
    states = EnumeratedStates(load(source), [] if keep is None else [keep])
    problem = states.continuing
    return problem if keep is None else problem.seen_through(states.labels[0][1])


def problem_and_models(
    source: ModelLike, candidates: Sequence[AbstractionLike]
) -> tuple[Problem, list[StateModel]]:
    """The continuing problem of a model, and a state model for each candidate abstraction.

    Args:
        source: The model.
        candidates: Its abstractions.

    Returns:
        The problem with its whole state shown, and the state models.

    Raises:
        InputError: If the model is not valid, or too large to enumerate.

    Example:
        >>> [model.name for model in problem_and_models("inventory", ["stock"])[1]]
        ['stock']
    """
    states = EnumeratedStates(load(source), candidates)
    return states.continuing, [of_observation(row, name=name) for name, row in states.labels]


class EnumeratedStates:
    """The reachable states of all that the reward and the candidates depend on."""

    def __init__(self, model: Model, candidates: Sequence[AbstractionLike]) -> None:
        self._abstractions = [abstraction_of(model, spec) for spec in candidates]
        self.model = remembering(model, self._abstractions)
        graph = DependencyGraph(self.model)
        self._names = graph.cone_of_influence(
            name for one in self._abstractions for name in one.reads
        )
        self._dynamics = model_dynamics(graph.model, self._names)
        try:
            self._outcomes = list(self._walk())
        except (TooLarge, OverflowError) as error:
            raise self._too_large(str(error)) from None
        self._count = len(self._dynamics.states)

    @cached_property
    def labels(self) -> list[tuple[str, list[int]]]:
        """Each candidate's name, and the number that it gives each state."""
        views = ((one, observed_through(self._dynamics, one)) for one in self._abstractions)
        return [
            (one.name, [view.observation_id[s] for s in range(self._count)]) for one, view in views
        ]

    @cached_property
    def continuing(self) -> Problem:
        """An episode that ends starts again."""
        start = self._start
        ends = sum(target == ENDED for *_, target, _ in self._outcomes)
        if len(self._outcomes) + ends * (len(start) - 1) > _MAX_OUTCOMES:
            raise self._too_large(f"there are over {_MAX_OUTCOMES:,} outcomes")
        outcomes = [
            (state, action, reward, following, chance * share)
            for state, action, reward, target, chance in self._outcomes
            for following, share in (start if target == ENDED else {target: 1.0}).items()
        ]
        restarts = (
            "Regret is about the average reward per step: an episode that ends starts again, "
            "and the discount and the horizon play no part."
        )
        is_average = self.model.criterion == CriterionKind.AVERAGE
        return self._problem(outcomes, [], [] if is_average else [restarts])

    @cached_property
    def episodic(self) -> EpisodicProblem | None:
        """None unless there is an end or a horizon. An end leads to one more state, which stays."""
        end, model = self._count, self.model
        outcomes = [(*step, end if to == ENDED else to, p) for *step, to, p in self._outcomes]
        has_end = any(target == end for *_, target, _ in outcomes)
        if not has_end and model.horizon is None:
            return None
        outcomes += [(end, action, 0.0, end, 1.0) for action in range(len(model.actions) * has_end)]
        steps = self._problem(outcomes, [_THE_END] * has_end, [])  # type: ignore[arg-type]
        return EpisodicProblem(steps, steps.target == end, float(model.discount), model.horizon)

    @cached_property
    def _start(self) -> Mapping[int, float]:
        return {state: float(chance) for state, chance in self._dynamics.starts()[0].items()}

    def _problem(
        self, outcomes: Sequence[Outcome], more_states: Sequence[str], notes: Sequence[str]
    ) -> Problem:
        names = [
            f"({', '.join(f'{n} = {show(v)}' for n, v in zip(self._names, state, strict=True))})"
            for state in self._dynamics.states
        ]
        start = np.array([self._start.get(s, 0.0) for s in range(self._count + len(more_states))])
        problem = enumerated_problem(self.model.name, len(self.model.actions), start, outcomes)
        return replace(problem, state_names=[*names, *more_states], notes=(*notes, *self._notes()))

    def _walk(self) -> Iterator[Outcome]:
        model, dynamics, budget, count = self.model, self._dynamics, Budget(), 0
        for state in dynamics.reachable(budget):
            check_size(model.name, len(dynamics.states), len(model.actions))
            moves = dynamics.moves(state, budget)
            for number, action in enumerate(model.actions):
                for reward, following, chance in moves.get(action) or next(iter(moves.values())):
                    if (count := count + 1) > _MAX_OUTCOMES:
                        raise TooLarge(f"there are over {_MAX_OUTCOMES:,} outcomes")
                    yield state, number, float(dynamics.rewards[reward]), following, float(chance)

    def _too_large(self, cause: str) -> InputError:
        fix = "Use a smaller instance (--set name=value)."
        return InputError(f"it is too large to enumerate: {cause}", fix, Place(self.model.name))

    def _notes(self) -> Iterator[str]:
        budget = Budget()
        available = (len(self._dynamics.moves(state, budget)) for state in range(self._count))
        if min(available) < len(self.model.actions):
            yield "An action that is not available plays the first one that is."
        if self.model.reward_noise:
            yield "The Gaussian reward noise is left out, since the bounds need bounded rewards."
