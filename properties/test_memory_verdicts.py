"""Verdicts and refinements with `prev`, against an oracle that looks back along the history."""

import re
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import check
from absel_verify.core.budget import Budget
from absel_verify.core.results import plain
from absel_verify.markov.procedure import Decider
from absel_verify.markov.refinement import by_frames
from absel_verify.model import memory
from absel_verify.model.spec.candidates import read_candidates
from absel_verify.strategies import models
from properties.oracle import Oracle, replay_in


class LookingBack(Oracle):
    """Its state is the model's, with the last few states, actions and rewards, newest first."""

    def __init__(self, model, keep):
        super().__init__(model, [])
        self.abstraction = SimpleNamespace(entries=keep)
        found = (re.fullmatch(r"prev\((\w+)(?:, (\d))?\)", entry) or entry for entry in keep)
        self.reads = [(m, 0) if isinstance(m, str) else (m[1], int(m[2] or 1)) for m in found]
        self.depth = max((back for _, back in self.reads), default=0)
        self.plain = Oracle(model, [])

    def _view(self, state):
        present, past = state
        moments = [dict(zip(self.model.components, present, strict=True)), *map(dict, past)]
        return tuple(moments[k][name] if k < len(moments) else "#" for name, k in self.reads)

    def offers(self, state):
        return self.plain.offers(state[0])

    def _outcomes(self, state, action):
        present, past = state
        known = dict(zip(self.model.components, present, strict=True), action=action)
        remembered = {name for name, back in self.reads if back}

        def after(reward, entered):
            moment = tuple(
                (k, v) for k, v in (known | {"reward": reward}).items() if k in remembered
            )
            return entered and (entered, (moment, *past)[: self.depth])

        return [(r, after(r, s), p) for r, s, p in self.plain.outcomes(present, action)]

    def first_beliefs(self):
        parts = {}
        for state, chance in self.plain.first_beliefs()[()].items():
            parts.setdefault(self.view((state, ())), {})[state, ()] = chance
        return {
            view: {state: chance / sum(part.values()) for state, chance in part.items()}
            for view, part in parts.items()
        }


@st.composite
def cases(draw):
    model = draw(models(min_components=2, max_values=2))
    names = list(model.components)
    present = draw(st.lists(st.sampled_from(names), unique=True, max_size=2))
    past = [f"prev({name})" for name in [*names, "action", "reward"]] + [f"prev({names[0]}, 2)"]
    return model, present + draw(
        st.lists(st.sampled_from(past), unique=True, min_size=1, max_size=2)
    )


def held_against_looking_back(examples, **options):
    verdicts = Counter()

    @settings(max_examples=examples, report_multiple_bugs=False, **options)
    @given(cases())
    def agrees(case):
        model, [abstraction] = read_candidates(*case, None, None, False)
        [decision] = Decider(model).decide([abstraction], Budget())
        oracle = LookingBack(case[0], list(abstraction.entries))
        shortest, tried = oracle.shortest_mismatch(max_beliefs=60)
        if decision.verdict == "refuted":
            length = decision.evidence.length
            assert shortest == length or length > tried, "the oracle disagrees"
            replay_in(oracle, plain(decision.evidence))
        else:
            assert decision.verdict == "proved" and shortest is None, "the oracle disagrees"
        verdicts[decision.verdict] += 1

    agrees()
    return verdicts


def test_verdicts_with_memory_agree_with_brute_force():
    verdicts = held_against_looking_back(200)
    assert min(verdicts["proved"], verdicts["refuted"]) >= 25, verdicts


def test_a_memory_that_stays_empty_is_caught(monkeypatch):
    real = memory.component
    monkeypatch.setattr(
        memory,
        "component",
        lambda name, values, start, step, place: real(name, values, start, start, place),
    )
    with pytest.raises(AssertionError, match=r"the oracle disagrees|cannot happen"):
        held_against_looking_back(500, phases=["generate"])


def test_the_frames_that_are_named_are_markov():
    found = Counter()

    @settings(max_examples=150)
    @given(models(min_components=2, max_values=2, start_correlations=False))
    def holds(model):
        keep = list(model.components)[1:]
        decider, (_, [abstraction]) = (
            Decider(model),
            read_candidates(model, keep, None, None, False),
        )
        if check(model, keep, verdict_only=True).abstractions[0].markov == "refuted":
            refinement = by_frames(decider, abstraction, Budget())
            found[refinement is not None] += 1
            if refinement:
                frames, remembered = refinement
                oracle = LookingBack(model, [*keep, *remembered])
                assert oracle.shortest_mismatch(60)[0] is None
                assert oracle.depth < frames

    holds()
    assert found[True] >= 20 and found[False], found
