"""What `theorems` says of a selection task, against a brute-force walk over histories."""

import itertools

import pytest
from hypothesis import strategies as st

from absel_verify import build_model, selection_task, theorems
from absel_verify.markov.procedure import Decision
from absel_verify.model.selection_task import TASK_ABSTRACTION
from absel_verify.paper.theory import hypotheses
from absel_verify.paper.theory.applicability import Coverage
from absel_verify.paper.theory.definition_9 import SpanningPredictions
from absel_verify.strategies import models, selections
from properties.oracle import Oracle
from properties.test_certificates import counted


@st.composite
def with_selection(draw):
    model = draw(models())
    setup = draw(selections(model, nested=draw(st.booleans()), contexts=draw(st.booleans())))
    return build_model(**model.description, selection=setup)


@pytest.fixture(autouse=True)
def undecided_task(monkeypatch):
    """As on a large model, so that only Theorem 4 and Definition 9's own search can prove."""
    monkeypatch.setattr(Coverage, "task_decision", property(lambda self: Decision(self._view)))


def agrees_with_brute_force(model):
    found, task = theorems(model).selection, selection_task(model)
    oracle = Oracle(task, task.abstractions[TASK_ABSTRACTION])
    entries = list(oracle.abstraction.entries)

    def holds(relevant):
        return oracle.shortest_mismatch(60, relevant)[0] is None

    if found.markov == "proved":
        assert holds(entries), "a wrong proof"
        yield "Markov by Theorem 4"
    if found.definition_9 == "proved":
        assert holds(found.relevant), "a wrong proof"
        yield "all are relevant" if len(found.relevant) == len(entries) else "some are relevant"
    else:
        assert found.definition_9 == "refuted"
        sizes = range(len(entries) + 1)
        assert not any(holds(s) for k in sizes for s in itertools.combinations(entries, k))
        yield "refuted"


def test_verdicts_on_the_task_agree_with_brute_force():
    counts = counted(150, [with_selection()], agrees_with_brute_force)
    assert len(counts) == 4 and min(counts.values()) >= 4, counts


@pytest.mark.parametrize(
    ("owner", "name"),
    [(SpanningPredictions, "fault"), (hypotheses, "blind_switch")],
    ids=["no predictions differ", "every switch is blind"],
)
def test_brute_force_catches_a_planted_bug(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *arguments: None)
    with pytest.raises(AssertionError, match="a wrong proof"):
        counted(3_000, [with_selection()], agrees_with_brute_force)
