"""A memoryless agent under a horizon, as an agent with memory that sees nothing.

Its policy is a list of *rules* from label to action, one for each step, and choosing that list is
planning blind, with rules for actions. Randomising gains nothing here: no step comes twice, so the
value is linear in each row of the table. Where the rules are many, a step is cut into *stages*,
each of which decides a few labels. See Dibangoye, Amato, Buffet and Charpillet, "Optimally solving
Dec-POMDPs as continuous-state MDPs", 2016.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.beliefs.hidden_model import MAX_ENTRIES, HiddenModel

_RULES_A_STAGE = 32
_MAX_STAGES = 12


class RuleModel(NamedTuple):
    model: HiddenModel
    rules: Array  # stages × rules × labels: an action, or -1 for a label of another stage


def rule_model(model: HiddenModel) -> RuleModel:
    """A state of a stage is an arrival that waits for its action or, after these, one that has
    been reached by it. Each label of `model` has to show which actions are available."""
    rules, arrivals = _rules(model), len(model.label)
    stages, count, _ = rules.shape
    width = arrivals if stages == 1 else 2 * arrivals
    size = 1 + stages * width
    if count * (model.moves.nnz + size) * stages > MAX_ENTRIES:
        raise TooLarge("there are too many memoryless policies")
    reward, reward_error = np.zeros((size, count)), np.zeros((size, count))
    start = model.moves[[0]].tocoo()
    parts = [(np.full(start.nnz, rule), start.col, start.data) for rule in range(count)]
    for stage, rule in np.ndindex(stages, count):
        here, there = 1 + stage * width, (stage + 1) % stages * width
        action = np.full(width, -1)
        action[:arrivals] = rules[stage, rule, model.label]
        acting, idle = np.flatnonzero(action >= 0), np.flatnonzero(action < 0)
        played = model.state[acting], action[acting]
        reward[here + acting, rule] = model.reward[played]
        reward_error[here + acting, rule] = model.reward_error[played]
        moves = model.moves[played[0] * model.actions + played[1]].tocoo()
        source, target = np.append(acting[moves.row], idle), np.append(moves.col + arrivals, idle)
        if stage == stages - 1:
            target %= arrivals
        chances = np.append(moves.data, np.ones(len(idle)))
        parts.append(((here + source) * count + rule, there + target, chances))
    rows, columns, chances = map(np.concatenate, zip(*parts, strict=True))
    label = np.arange(size - 1, dtype=np.int32) // width
    blind = HiddenModel(
        block=np.append(0, 1 + label),
        available=np.ones((size, count), bool),
        reward=reward,
        reward_error=reward_error,
        moves=sparse.csr_array((chances, (rows, columns)), (size * count, size - 1)),
        label=label,
        state=np.arange(1, size, dtype=np.int32),
        error=4 * model.error,
    )
    return RuleModel(blind, rules)


def _rules(model: HiddenModel) -> Array:
    options = [np.flatnonzero(row) for row in model.available_by_label]
    stages: list[list[int]] = [[]]
    count = 1
    for label, actions in enumerate(options):
        if count > 1 and count * len(actions) > _RULES_A_STAGE:
            stages.append([])
            count = 1
        stages[-1].append(label)
        count *= len(actions)
    if len(stages) > _MAX_STAGES:
        raise TooLarge("there are too many memoryless policies")
    choices = [list(itertools.product(*(options[label] for label in stage))) for stage in stages]
    rules = np.full((len(stages), max(map(len, choices)), len(options)), -1)
    for table, labels, listed in zip(rules, stages, choices, strict=True):
        table[:, labels] = np.resize(listed, (len(table), len(labels)))
    return rules
