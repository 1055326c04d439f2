"""Each step stops when its budget has run out, and its memory follows the model's size."""

import tracemalloc

import pytest

from absel_verify import build_model, classify, load, theorems
from absel_verify.core.budget import Budget, limited
from absel_verify.core.errors import TooLarge
from absel_verify.markov.procedure import SCHEDULE, Decider, Decision, Method
from absel_verify.markov.quotient.coarsest import quotient_of
from absel_verify.model.flat.exact import model_dynamics
from absel_verify.model.graph import pruning
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.spec.abstractions import abstraction_of
from support.rings import ring

RING = build_model(**ring(300))


def test_the_schedule_has_every_method():
    assert {stage.method for stage in SCHEDULE} == set(Method) - {Method.NONE}


@pytest.mark.parametrize("stage", SCHEDULE, ids=lambda stage: stage.method)
def test_no_stage_enumerates_or_searches_without_time(stage):
    decider, decision = Decider(RING), Decision(abstraction_of(RING, {"drop": "up_3"}))
    decider.run(stage, decision, Budget(0))
    assert decision.verdict == "unknown" and not decider.searches and not decider._dynamics


def test_many_walks_over_a_large_graph_are_not_free():
    everything = [abstraction_of(RING, "up") for _ in range(100)]
    verdicts = [decision.verdict for decision in Decider(RING).decide(everything, Budget(0))]
    assert (verdicts[0], verdicts[-1]) == ("proved", "unknown")


def test_pruning_without_time_keeps_the_arcs(monkeypatch):
    bit = {"values": [0, 1], "start": 0}
    model = build_model(components={"x": bit, "y": bit}, reward="x + y * y - y > 0")
    assert DependencyGraph(model).core == ("x",)
    monkeypatch.setattr(pruning, "_EFFORT_NEVER_CUT", 0)
    with limited(0, 1_000):
        assert DependencyGraph(model).core == ("x", "y")


def test_the_plan_of_a_step_grows_with_the_components_and_not_their_square():
    def peak(machines):
        model = build_model(**ring(machines))
        tracemalloc.start()
        model_dynamics(model, tuple(model.components))
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert peak(1_000) < 6 * peak(250)


def test_a_step_that_ran_out_of_time_is_tried_again():
    dynamics = model_dynamics(model := build_model(**ring(10)), tuple(model.components))
    [start] = dynamics.starts()[0]
    with pytest.raises(TooLarge, match="--timeout"):
        dynamics.moves(start, Budget(0))
    assert dynamics.starts() and len(dynamics.moves(start, Budget())) == 11


def test_types_that_had_no_time_are_on_the_safe_side_and_say_so():
    for part in classify(RING, "up_0", timeout=0).components:
        assert not part.settled and not part.independent and part.relevance != "empty"


def test_hypotheses_that_had_no_time_are_named_and_undecided(cli):
    assert not theorems("inventory").unsettled
    run = cli("theorems", "inventory", "--timeout", 0, "--json")
    assert run.status == 3 and "theorem-1 stock" in run.json["unsettled"]


def test_the_coarsest_bisimulation_keeps_to_its_budget():
    with pytest.raises(TooLarge, match="--timeout"):
        quotient_of(Decider(load("inventory")), Budget(0))


def test_evidence_depends_neither_on_the_other_abstractions_nor_on_the_effort():
    model = load("inventory")
    abstractions = [abstraction_of(model, keep) for keep in ("stock", "season", "stock,season")]
    model_of_nine = build_model(**ring(9))
    dropping = [abstraction_of(model_of_nine, {"drop": f"up_{k}"}) for k in range(9)]

    def evidence(decisions):
        return [(d.method, d.evidence if d.verdict == "refuted" else d.reason) for d in decisions]

    for source, all_of_them in ((model, abstractions), (model_of_nine, dropping)):
        together = Decider(source).decide(all_of_them, Budget())
        alone = [Decider(source).decide([one], Budget(work=10**6))[0] for one in all_of_them]
        assert evidence(together) == evidence(alone)


def test_states_count_as_much_when_they_are_known_but_once_in_one_decision():
    def work(decider, count):
        folded = [abstraction_of(model, "t % 100") for _ in range(count)]
        decisions = decider.decide(folded, budget := Budget())
        assert {decision.method for decision in decisions} == {"complete"}
        return budget.work_spent

    counter = {"values": "range(200)", "start": 0, "next": "(t + 1) % 200"}
    decider = Decider(model := build_model(components={"t": counter}, reward="t % 100 == 0"))
    cold, warm = work(decider, 1), work(decider, 1)
    assert cold == warm and cold < work(decider, 2) < 1.8 * cold
