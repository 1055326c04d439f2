"""A witness marks what differs, leads with decimals, and is shown once."""

from fractions import Fraction

import pytest

from absel_verify.markov.witness import History, HistoryStep, Witness
from absel_verify.report.page import Figure, Table
from absel_verify.report.wording.witness_text import predictions_text, witness_blocks, witness_text


def history(prediction, start, *steps):
    moves = [HistoryStep(action=a, reward=Fraction(r), state=seen) for a, r, seen in steps]
    return History(start=start, steps=tuple(moves), prediction=Fraction(prediction))


def witness(*histories, event=None):
    return Witness(action="go", event=event or {"ended": True}, histories=histories, shortest=True)


def rows(shown):
    blocks = witness_blocks(shown)
    [table] = [block for block in blocks if isinstance(block, Table | Figure)]
    assert {len(row) for row in table.rows} == {len(table.columns)}
    return [[getattr(cell, "text", cell) for cell in row] for row in table.rows]


@pytest.mark.parametrize(
    ("exact", "shown"),
    [
        (["73/200", "4237/9800"], ["0.365", "0.4323"]),
        (["1/3", "1"], ["0.3333 (1/3)", "1"]),
        (["1/2", "5000001/10000000"], ["0.5", "0.5000001"]),
        (["0", Fraction(1, 10**5000)], ["0", "1e-5000"]),
        (["-2501/2", "120000"], ["-1250 (-2501/2)", "120000"]),
    ],
)
def test_decimals_lead_and_tell_the_two_apart(exact, shown):
    assert predictions_text(list(map(Fraction, exact))) == shown


def test_each_step_says_what_differs():
    here, there = {"x": 0, "y": 0}, {"x": 1, "y": 0}
    first = history("1/4", here, ("a", "0", there), ("a", "1/2", here))
    second = history("3/4", here, ("a", "0", here), ("b", "0", here), ("a", "1", here))
    assert [row[-1] for row in rows(witness(first, second))] == [
        "A has not begun",
        "how it got here",
        "the action, x",
        "the reward",
        "by 0.5",
    ]
    assert "[differs: the action, x]" in witness_text(witness(first, second))


def test_a_difference_deep_in_a_long_state_is_spelled_out():
    state = {f"x{k}": 0 for k in range(50)}
    first, second = (history(str(k), state | {"x41": k}, ("a", "0", state)) for k in (0, 1))
    assert rows(witness(first, second))[0][-1] == "x41 (0 or 1)"


def test_one_long_history_is_cut_in_the_middle():
    long = history("1/2", {"x": 0}, *[("a", "0", {"x": 0})] * 99)
    assert ["…", "84 more steps, in the JSON"] in rows(witness(long, event={"available": True}))


def test_a_difference_the_size_of_rounding_is_pointed_out():
    def text(other):
        return witness_text(witness(history("1/2", {"x": 0}), history(other, {"x": 0})))

    assert "rounding" in text(f"{5 * 10**12 + 1}/{10**13}") and "rounding" not in text("1/3")
