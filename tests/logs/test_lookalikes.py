"""The two pieces of a log that show a rejection."""

import numpy as np
import pytest

from absel_verify import audit
from support.known_logs import framed


def delayed(real):
    rng = np.random.default_rng(0)
    cue = rng.normal(size=2000) if real else rng.choice(["left", "right"], 2000)
    reward = np.roll(cue if real else cue == "left", 2) * 1.0
    return framed({"cue": cue}, rng.integers(2, size=2000), reward, 20)


@pytest.mark.parametrize("real", [False, True])
def test_the_rows_are_those_of_the_table_as_given(real):
    log = delayed(real).sample(frac=1, random_state=0)
    result = audit(log)
    found = result.abstractions[0].lookalikes
    assert (found.past, found.outcome) == ("cue", "reward")
    first, second = (
        {step.offset: log.iloc[step.row - 1] for step in piece} for piece in found.pieces
    )
    assert [step.offset for step in found.pieces[0] if step.is_cause] == [-2]
    assert first[0].action == second[0].action
    assert first[0].cue == (pytest.approx(second[0].cue, abs=0.05) if real else second[0].cue)
    assert first[-2].cue != second[-2].cue
    assert abs(first[0].reward - second[0].reward) >= 1
    assert (first[-2].episode, first[-2].step) == (first[0].episode, first[0].step - 2)
    assert "steps from now" in result._repr_html_()


def test_a_log_that_is_not_rejected_has_none():
    assert audit(delayed(False).assign(reward=0)).abstractions[0].lookalikes is None
