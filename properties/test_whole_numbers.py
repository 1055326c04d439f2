"""Rules that are evaluated on arrays give what they give row by row."""

import itertools
import random

import numpy as np
import pytest

from absel_verify.model.expressions import evaluation, whole_numbers
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.tree import Const, make, now

VALUES = {
    now("x"): range(-40, 41),
    now("y"): (-3, 0, 2, 2**20),
    now("word"): ("left", "right"),
}
ROWS = np.array([*itertools.product(*(range(len(values)) for values in VALUES.values()))])
COLUMNS = {var: (ROWS[:, k], values) for k, (var, values) in enumerate(VALUES.items())}
ARITIES = {ops.NOT: 1, ops.ABS: 1, ops.IF: 3, ops.DIVIDE: 2, ops.ANY: 3, ops.ALL: 2}
ARITIES |= dict.fromkeys(whole_numbers._OF_TWO, 2) | {ops.ADD: 3, ops.MULTIPLY: 4}


def expression(rng, depth):
    if not depth:
        turns_left = make(ops.EQUAL, now("word"), Const("left"))
        return rng.choice([*VALUES, now("x"), now("y"), turns_left, Const(7), Const(-2)])
    op = rng.choice([*ARITIES])
    return make(op, *(expression(rng, rng.randrange(depth)) for _ in range(ARITIES[op])))


def agreements():
    rng = random.Random(0)
    for expr in (expression(rng, 3) for _ in range(400)):
        if (found := whole_numbers.whole_values(expr, COLUMNS)) is not None:
            rows = itertools.product(*VALUES.values())
            exact = [evaluation.value(expr, dict(zip(VALUES, row, strict=True))) for row in rows]
            yield found.tolist() == exact


def test_arrays_give_the_exact_values_or_none():
    found = list(agreements())
    assert all(found) and 100 < len(found) < 350


@pytest.mark.parametrize("bug", ["remainder", "overflow"])
def test_a_planted_bug_is_noticed(bug, monkeypatch):
    if bug == "remainder":
        monkeypatch.setitem(whole_numbers._OF_TWO, ops.MODULO, np.fmod)
    else:
        monkeypatch.setattr(whole_numbers, "_LIMIT", 2**64)
    wide = make(ops.MULTIPLY, now("x"), *[now("y")] * 3)
    assert not all(agreements()) or whole_numbers.whole_values(wide, COLUMNS) is not None
