"""A ceiling on stationary memoryless policies that may randomise, by branch and bound.

A *box* gives each label and action an interval of probability. Two bounds hold in a box:

- The *relaxed* one lets each state choose its own probabilities from its label's intervals, which
  is an MDP. Its excess shrinks like the box's width.
- The *expanded* one takes the values and their slopes at the box's centre for a guess at the
  values of all its policies. It charges the guess's Bellman error, which shrinks like the square
  of the width, as a reward in the relaxed MDP.

Linear solves only make guesses. Each bound comes from one backup of a guess, rounded up. The ends
of the intervals are short binary fractions, so sums of them are exact.
"""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.beliefs.hidden_model import HiddenModel, pushed
from absel_verify.solvers.criterion import Criterion

_MAX_ARRIVALS = 150
_MAX_FREE_PROBABILITIES = 60
_MAX_STORED = 8_000_000  # numbers in open boxes
_NARROWEST = 2.0**-30
_IMPROVEMENTS = 5
# Discounts that keep the guesses finite, where the criterion has none.
_GUIDES = {CriterionKind.AVERAGE: 1 - 1e-7, CriterionKind.TOTAL: 1 - 1e-13}


class Boxes(NamedTuple):
    low: Array  # boxes × labels × actions
    high: Array

    def take(self, which: Array) -> Boxes:
        return Boxes(self.low[which], self.high[which])

    def best(self, scores: Array) -> Array:
        """The distributions within the intervals that have the highest mean score."""
        order = np.argsort(-scores, axis=-1)
        room = np.take_along_axis(self.high - self.low, order, -1)
        left = 1 - self.low.sum(-1, keepdims=True) - (np.cumsum(room, -1) - room)
        extra = np.empty_like(room)
        np.put_along_axis(extra, order, np.clip(left, 0, room), -1)
        return self.low + extra

    def centre(self) -> Array:
        room = self.high - self.low
        left = 1 - self.low.sum(-1, keepdims=True)
        return self.low + room * left / np.maximum(room.sum(-1, keepdims=True), _NARROWEST**2)

    def halved(self, cell: Array) -> Boxes:
        """All lower halves, then all upper ones, less what no distribution reaches."""
        count = len(cell)
        low, high = (np.tile(end.reshape(count, -1), (2, 1)) for end in self)
        box = np.arange(count)
        middle = np.round((low[box, cell] + high[box, cell]) / _NARROWEST * 8) * _NARROWEST / 16
        high[box, cell] = low[count + box, cell] = middle
        low, high = (end.reshape(-1, *self.low.shape[1:]) for end in (low, high))
        spare, excess = 1 - low.sum(-1, keepdims=True), high.sum(-1, keepdims=True) - 1
        return Boxes(np.maximum(low, high - excess), np.minimum(high, low + spare))


class BoxResult(NamedTuple):
    ceiling: float
    policy: Array | None  # labels × actions, if one seems to beat the floor


class Relaxation:
    """Its states are the arrivals of a model whose labels show the available actions."""

    def __init__(self, model: HiddenModel, criterion: Criterion) -> None:
        self.kind, self.leak, self.label = criterion.name, criterion.leak, model.label
        arrivals, actions = len(model.label), model.actions
        moves = model.moves.toarray().reshape(model.size, actions, arrivals)
        self.start, self.moves = moves[0, 0], criterion.discount * moves[model.state]
        self.guide = _GUIDES.get(self.kind, 1.0)
        self.error = model.error + (model.available_by_label.size + 64) * 2.0**-50
        self.reward = pushed(model.reward + model.reward_error, self.error)[model.state]
        self.of_label = np.eye(model.label[-1] + 1)[model.label]

    def _system(self, policy: Array) -> Array:
        chain = (policy.transpose(1, 0, 2) @ self.moves).transpose(1, 0, 2)
        return np.eye(len(self.start)) - self.guide * chain

    def _ahead(self, values: Array) -> Array:
        return np.tensordot(values, self.moves, (1, 2))

    def _values(self, policy: Array, reward: Array) -> Array:
        return np.linalg.solve(self._system(policy), (policy * reward).sum(-1)[..., None])[..., 0]

    def guessed_value(self, policy: Array) -> Array:
        """Of policies by label."""
        value = self._values(policy[:, self.label], self.reward) @ self.start
        return value * (1 - self.guide) if self.kind is CriterionKind.AVERAGE else value

    def relaxed(self, boxes: Boxes, reward: Array, guess: Array) -> tuple[Array, Array, Array]:
        """The relaxed bounds, with the policies by state that they come from and their scores."""
        by_state = Boxes(boxes.low[:, self.label], boxes.high[:, self.label])
        # A total is bounded only by values that a backup lowers, and a bonus makes them so.
        bonus = 0.0
        if self.kind is CriterionKind.TOTAL:
            size = abs(guess).max(1) + abs(reward).max((-1, -2))
            bonus = (100 * self.error * size + 1e-200)[:, None, None]
        values, policy = guess, None
        for _ in range(_IMPROVEMENTS):
            policy, earlier = by_state.best(reward + self._ahead(values)), policy
            if earlier is not None and np.array_equal(policy, earlier):
                break
            values = self._values(policy, reward + bonus)
        scores = pushed(reward, self.error) + self._ahead(pushed(values, 2 * self.error))
        scores = pushed(scores, self.error)
        policy = by_state.best(scores)
        rise = pushed(((policy * scores).sum(-1) - values).max(1), self.error)
        if self.kind is CriterionKind.AVERAGE:
            return rise, policy, scores
        bound = pushed(values, 2 * self.error) @ self.start
        if self.kind is CriterionKind.TOTAL:
            return np.where(rise < 0, bound, np.inf), policy, scores
        return bound + pushed(np.maximum(rise, 0) / self.leak, self.error), policy, scores

    def expanded(self, boxes: Boxes) -> tuple[Array, Array]:
        """The expanded bounds, and the values at the centres."""
        count, (arrivals, actions) = len(boxes.low), self.reward.shape
        centre = boxes.centre()
        radius = np.maximum(boxes.high - centre, centre - boxes.low)
        policy, flat_radius = centre[:, self.label], radius.reshape(count, -1, 1)
        inverse = np.linalg.inv(self._system(policy))
        values = (inverse @ (policy * self.reward).sum(-1)[..., None])[..., 0]
        scores = self.reward + self._ahead(values)

        # A policy is the centre and a change. `direct` is what the change earns in one step.
        advantage = scores - (policy * scores).sum(-1, keepdims=True)
        direct = (self.of_label[..., None] * advantage[:, :, None]).reshape(count, arrivals, -1)
        slopes = inverse @ direct
        ahead = (self.moves.reshape(-1, arrivals) @ slopes).reshape(count, arrivals, actions, -1)
        mean_ahead = (policy[:, :, None] @ ahead)[:, :, 0]
        linear, constant = direct + mean_ahead - slopes, (policy * scores).sum(-1) - values
        if self.kind is CriterionKind.AVERAGE:
            gradient, base = self.start @ linear, np.zeros(count)
            linear -= gradient[:, None]
        else:
            gradient, base = self.start @ slopes, values @ self.start
        swing = (abs(ahead - mean_ahead[:, :, None]) @ flat_radius[:, None])[..., 0]
        charge = constant + (abs(linear) @ flat_radius)[..., 0]
        charge += (radius[:, self.label] * swing).sum(-1)

        # Each figure above is a sum of products of these, with probabilities.
        size = abs(values).max(1) + abs(self.reward).max() + abs(slopes).sum(-1).max(1)
        allowance = 32 * actions * self.error * size
        gradient = gradient.reshape(centre.shape)
        base += ((boxes.best(gradient) - centre) * gradient).sum((1, 2)) + allowance
        charge = (charge + allowance[:, None])[..., None]
        charged = self.relaxed(boxes, charge, (inverse @ charge)[..., 0])[0]
        return base + pushed(charged, self.error), values

    def examine(self, boxes: Boxes) -> tuple[Array, Array, Array]:
        """Each box's bound, the interval to halve next, and a promising policy."""
        expanded, values = self.expanded(boxes)
        relaxed, policy, scores = self.relaxed(boxes, self.reward, values)
        start = np.broadcast_to(self.start, values.shape)[..., None]
        visits = abs(np.linalg.solve(self._system(policy).transpose(0, 2, 1), start)) + 1e-12
        mean = self.of_label.T @ (visits * policy)
        mean /= mean.sum(-1, keepdims=True)
        # Halve where look-alike states disagree most, to their profit.
        stakes = visits * abs(scores - (mean[:, self.label] * scores).sum(-1, keepdims=True))
        width = boxes.high - boxes.low
        dispute = self.of_label.T @ (stakes * abs(policy - mean[:, self.label]))
        dispute += width * (0.05 * (self.of_label.T @ stakes) + 1e-100)
        cell = np.where(width > _NARROWEST, dispute, -1).reshape(len(mean), -1)
        bounds = np.nan_to_num(np.fmin(expanded, relaxed), nan=np.inf, posinf=np.inf, neginf=np.inf)
        return bounds, np.where(cell.max(1) > 0, cell.argmax(1), -1), mean


def branch_and_bound(
    model: HiddenModel,
    criterion: Criterion,
    budget: Budget,
    *,
    floor: float,
    ceiling: float,
    goal: float,
    threshold: float | None = None,
) -> BoxResult:
    """Halve the most hopeful boxes, until none is above the best policy by more than `goal`.

    It stops early once a policy is above `threshold`, or no box is.
    """
    available = model.available_by_label
    if len(model.label) > _MAX_ARRIVALS or (available.sum(1) - 1).sum() > _MAX_FREE_PROBABILITIES:
        raise TooLarge("there are too many memoryless policies")
    relaxation, best = Relaxation(model, criterion), None
    batch = int(np.clip(1e6 / (available.size * relaxation.reward.size), 2, 256))
    arrivals, cells_a_box = len(model.label), relaxation.reward.size * available.size
    work_a_box = 15 + arrivals**2 / 6 + cells_a_box * (1 + arrivals / 100) / 90
    whole = Boxes(1.0 * (available & (available.sum(1, keepdims=True) == 1)), 1.0 * available)
    halves, inherited = Boxes(whole.low[None], whole.high[None]), np.array([ceiling])
    boxes, bounds, cells = halves.take(np.zeros(0, int)), np.zeros(0), np.zeros(0, int)
    closed = -math.inf  # the highest bound of a box that was set aside
    with contextlib.suppress(TooLarge, np.linalg.LinAlgError), np.errstate(all="ignore"):
        while boxes.low.size < _MAX_STORED:
            budget.spend(1_500 + len(halves.low) * work_a_box)
            found, cell, policies = relaxation.examine(halves)
            values = np.nan_to_num(relaxation.guessed_value(policies), nan=-np.inf)
            if values.max() > floor + 1e-3 * goal:
                floor, best = float(values.max()), policies[values.argmax()]
            boxes = Boxes(*map(np.concatenate, zip(boxes, halves, strict=True)))
            bounds, cells = np.append(bounds, np.minimum(found, inherited)), np.append(cells, cell)
            ceiling = max(closed, float(bounds.max()))
            announce(f"memoryless value: {floor:.6g} to {ceiling:.6g}")
            is_open = (bounds > floor + goal) & (cells >= 0)
            closed = max(closed, float(bounds[~is_open].max(initial=-np.inf)))
            order = np.flatnonzero(is_open)[np.argsort(-bounds[is_open], kind="stable")]
            if not len(order) or (
                threshold is not None and not floor - goal < threshold <= ceiling
            ):
                break
            chosen, waiting = order[:batch], order[batch:]
            halves, inherited = boxes.take(chosen).halved(cells[chosen]), np.tile(bounds[chosen], 2)
            boxes, bounds, cells = boxes.take(waiting), bounds[waiting], cells[waiting]
    return BoxResult(ceiling, best)
