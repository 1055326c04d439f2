"""Sampled ground runs for the witness search: steered, and grown from what was new.

Any outcome with positive probability will do, so draws need not follow their probabilities.
"""

from __future__ import annotations

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.evaluation import Environment
from absel_verify.model.expressions.numbers import Number, Value
from absel_verify.model.expressions.tree import Var
from absel_verify.model.factored_mdp import END, REWARD, Model, State
from absel_verify.simulation.sampler import Chooser, Sampler

_NARROW = 10


@dataclass(frozen=True, eq=False)
class TrajectoryNode:
    """A ground history, by its last step."""

    state: State
    before: TrajectoryNode | None = None
    action: Value = None
    reward: Number = 0
    depth: int = 0

    def line(self) -> list[TrajectoryNode]:
        """The nodes from the start to this one."""
        nodes = [self]
        while nodes[-1].before:
            nodes.append(nodes[-1].before)
        return nodes[::-1]


class Stepper:
    """The sampler's steered draws, as nodes of histories."""

    def __init__(self, model: Model) -> None:
        self.model, self._sampler = model, Sampler(model)
        network = model.step_network
        self.random_names = [var.name for var in network if network[var].expr.random] or [""]
        # The sampler remembers what narrow rules give, and works the others out each time.
        sizes = (rule.expr.size for rule in network.values() if len(rule.expr.reads) > _NARROW)
        self._work = 10 + 2 * len(network) + sum(sizes) // 4

    def available_actions(self, node: TrajectoryNode) -> tuple[Value, ...]:
        return self._sampler.available_actions(node.state)

    def start(self, choose: Chooser, budget: Budget) -> tuple[TrajectoryNode, Environment]:
        budget.spend(10 + len(self.model.start_network))
        drawn = self._sampler.draw_start(choose)
        return TrajectoryNode(self._sampler.state_of(drawn)), drawn

    def step(
        self, node: TrajectoryNode, action: Value, choose: Chooser, budget: Budget
    ) -> tuple[TrajectoryNode | None, Environment]:
        """The next node, or None if the episode ended; and all that was drawn."""
        budget.spend(self._work)
        drawn = self._sampler.draw_step(node.state, action, choose)
        if drawn[END]:
            return None, drawn
        state = self._sampler.next_state_of(drawn)
        return TrajectoryNode(state, node, action, drawn[REWARD], node.depth + 1), drawn


def leading(rng: random.Random, focus: Collection[str], restless: float) -> Chooser:
    """Any value for what is named in `focus`, and for a share `restless` of the rest.

    The others take their likeliest value, which makes different runs meet in the same state.
    """

    def choose(var: Var, values: Sequence[Value], thresholds: Sequence[float]) -> Value:
        if var.name in focus or var is REWARD or rng.random() < restless:
            return rng.choice(values)
        if len(values) == 2:
            return values[thresholds[0] < 0.5]
        chances = [b - a for a, b in zip([0, *thresholds], [*thresholds, 1], strict=True)]
        return values[chances.index(max(chances))]

    return choose


def following(
    rng: random.Random, leader: Environment, otherwise: Chooser, contrary: Collection[str]
) -> Chooser:
    """The leader's value wherever it is possible; for what is named in `contrary`, another."""

    def choose(var: Var, values: Sequence[Value], thresholds: Sequence[float]) -> Value:
        if var.name in contrary:
            return rng.choice([item for item in values if item != leader[var]])
        return leader[var] if leader[var] in values else otherwise(var, values, thresholds)

    return choose
