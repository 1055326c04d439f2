"""On random models, certified values and faults agree with the solvers and with brute force."""

import math
import shutil
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import strategies as st

from absel_verify import InputError, build_model, check
from absel_verify.certificates import values
from absel_verify.certificates.format import read_document, require
from absel_verify.certificates.process import model_process
from absel_verify.certificates.recheck import recheck
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import fraction
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import Const, make, next_value, now
from absel_verify.model.factored_mdp import keeping
from absel_verify.model.spec.candidates import read_candidates
from absel_verify.strategies import models
from properties.test_certificates import RANDOMS, cases, counted
from support.certificates import advised, answers_in_coq, exported, forged

CRITERIA = st.sampled_from([{"discount": 0.9}, {"horizon": 4}, {"discount": 0.5, "horizon": 2}])
FALSE_BOUND = "a false bound was accepted"


def certified_and_forged(folder):
    def body(case, criterion):
        plain = {k: v for k, v in case[0].description.items() if k not in ("discount", "horizon")}
        model = build_model(**plain | criterion)
        result = check(model, abstractions=[case[1]], certificates=folder)
        [found] = result.abstractions
        document = read_document(found.certificate)
        bounds = recheck(model, document).values
        low, high = bounds.optimal_range
        assert result.optimal_range[0] <= high == pytest.approx(result.optimal_value, abs=1e-7)
        if low is not None:
            assert found.value_range[1] >= low == pytest.approx(found.value, abs=1e-7)
            yield "with a policy"
        # Lowering one vector and its bound together leaves the backups to notice.
        optimum, by = document["values"]["optimum"], Fraction(1, 1000)
        optimum["bound"] = str(Fraction(optimum["bound"]) - by)
        optimum["vectors"][0] = [[k, str(Fraction(v) - by)] for k, v in optimum["vectors"][0]]
        assert recheck(model, document).status == "refused", FALSE_BOUND
        yield found.markov

    return body


def test_certified_values_agree_with_the_solvers(tmp_path):
    counts = counted(30, [cases(), CRITERIA], certified_and_forged(tmp_path))
    assert min(counts["proved"], counts["refuted"]) >= 3 and counts["with a policy"] >= 20, counts


def test_that_catches_a_checker_that_skips_the_backups(tmp_path, monkeypatch):
    monkeypatch.setattr(
        values, "require", lambda holds, why: require(holds or "backup" in why, why)
    )
    with pytest.raises(AssertionError, match=FALSE_BOUND):
        counted(10, [cases(), CRITERIA], certified_and_forged(tmp_path))


def best_with_memory(model, keep):
    """By trying every available action after every abstract history, in exact arithmetic."""
    model, [abstraction] = read_candidates(model, abstractions=[keep])
    process = model_process(model, abstraction, list(model.components))

    def by_view(weights):
        parts = defaultdict(lambda: defaultdict(Fraction))
        for state, weight in weights:
            parts[process.view(state)][state] += weight
        return parts.values()

    def worth(belief, action, steps):
        moves = [
            (r, x, w * fraction(p))
            for s, w in belief.items()
            for r, x, p in process.moves(s)[action]
        ]
        later = by_view((x, w * model.discount) for _, x, w in moves if x is not None and steps > 1)
        return sum(r * w for r, _, w in moves) + sum(best(part, steps - 1) for part in later)

    def best(belief, steps):
        shared = (a for a in model.actions if all(a in process.moves(s) for s in belief))
        return max((worth(belief, a, steps) for a in shared), default=-math.inf)

    start = ((state, fraction(p)) for state, p in process.starts[0].items())
    return sum(best(part, model.horizon) for part in by_view(start))


@st.composite
def with_two_actions(draw):
    model = draw(models(min_components=2).filter(lambda one: one.actions == (0, 1)))
    return model, list(model.components)[: draw(st.integers(0, len(model.components) - 1))]


def test_the_bounds_with_memory_hold_the_best_agent_closely_and_cannot_be_moved_past_it():
    def body(case, discount):
        # A bonus for guessing a component makes it matter what is seen.
        guessed = f"action == {list(case[0].components)[-1]}"
        keys = {"horizon": 3, "discount": discount, "reward": guessed}
        model = build_model(**case[0].description | keys)
        if (truth := best_with_memory(model, case[1])) == -math.inf:
            return
        for advice, end in (("add_memory", 0), ("add_feature", 1)):
            document = advised(model, case[1], advice, "0", float(truth))
            result = recheck(model, document)
            bound = result.values.memory_range[end]
            assert bound >= truth if end else bound <= truth, FALSE_BOUND
            yield advice, result.status, bound == pytest.approx(float(truth), abs=0.05)
            record = (
                document["values"]["ceiling"] if end else document["values"]["controller"]["earns"]
            )
            record["bound"] = str(truth + Fraction(1 - 2 * end, 10**9))
            assert recheck(model, document).status == "refused", FALSE_BOUND

    counts = counted(25, [with_two_actions(), st.sampled_from([1, 0.5])], body)
    assert counts["add_feature", "accepted", True] >= 3, counts
    assert sum(n for (*_, is_close), n in counts.items() if not is_close) <= 2, counts


def test_a_fault_is_refused_exactly_if_it_can_be_reached():
    sources = []

    def body(case, rng):
        model = case[0]
        one, other = (rng.choice(list(model.components)) for _ in range(2))
        total = make(ops.ADD, now(one), next_value(other), Const(-rng.randrange(-1, 7)))
        reward = Rule(make(ops.DIVIDE, Const(1), total), numeric=True)
        planted, names = replace(model, reward=(reward,)), list(model.components)
        try:
            model_process(planted, keeping(names), names).reachable(10_000)
            is_sound = True
        except InputError:
            is_sound = False
        document = forged(planted, names, kind="graph", components=names, fresh=[])
        assert recheck(planted, document).status == ("accepted" if is_sound else "refused")
        if is_sound and len(sources) < 15:
            sources.append(exported(planted, document).source)
        yield is_sound

    counts = counted(60, [cases(), RANDOMS], body)
    assert min(counts[True], counts[False]) >= 10, counts
    if shutil.which("coqc"):
        assert all(one["no_fault"] for one in answers_in_coq(sources))
