"""The rules mean in Coq what they mean in Python."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify.certificates.coq import rules as coq_rules
from absel_verify.model.expressions import operators as ops
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.strategies import abstractions, bandits, models
from support.certificates import answers_in_coq, needs_coq
from support.coq_evaluator import expressions_source, model_source

pytestmark = needs_coq


def test_every_operator_gives_the_same_distribution():
    source, used = expressions_source(300, seed=0)
    assert used == {op.name for op in vars(ops).values() if isinstance(op, ops.Operator)} | {"row"}
    [answers] = answers_in_coq([source])
    assert len(answers) == 300 and all(answers.values()), answers


def test_a_mistranslated_operator_is_noticed():
    sources = []
    for op, wrong in [(ops.LESS, "Binary at_most"), (ops.FLOOR_DIVIDE, "Binary divide")]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(coq_rules._FIXED_ARITY, op, wrong)
            sources.append(expressions_source(300, seed=0)[0])
    assert [all(answers.values()) for answers in answers_in_coq(sources)] == [False, False]


def test_random_models_have_the_same_start_steps_and_views():
    sources = []

    @settings(max_examples=25, phases=["generate"])
    @given(st.data())
    def collect(data):
        model = data.draw(models(min_components=2) | bandits(offers=True))
        keep = data.draw(abstractions(model, kinds=("subset", "expression", "context")))
        sources.append(model_source(model, abstraction_of(model, keep), most_states=4))

    collect()
    assert answers_in_coq(sources) == [{"agrees": True}] * len(sources)
