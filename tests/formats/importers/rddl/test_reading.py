"""RDDL as a user meets it: names, patterns and faults."""

from pathlib import Path

import pytest
from hypothesis import given, settings

from absel_verify import InputError, check, load, save
from support.imported import assert_loads_or_is_refused, behaviour_of, mutated

DOMAIN, INSTANCE = (
    Path(__file__).parent / name for name in ("workshop.rddl", "three-benches.rddl")
)
SYSADMIN = "rddl:SysAdmin_MDP_ippc2011/1"


def test_fluents_keep_their_names_and_the_instance_its_settings():
    model = load(SYSADMIN)
    assert list(model.components)[:2] == ["running(c1)", "running(c2)"]
    assert {"noop", "reboot(c4)"} <= set(model.actions)
    assert (len(model.actions), model.horizon, model.criterion) == (11, 40, "horizon")


@pytest.mark.parametrize(
    ("option", "names", "kept", "verdict"),
    [
        ("--keep", "running", 10, "proved"),
        ("--drop", "running(c4)", 9, "refuted"),
        ("--drop", "running(c1*)", 8, "refuted"),
        ("--keep", "running(c1),running(c2)", 2, "refuted"),
    ],
)
def test_a_whole_fluent_one_grounding_or_a_pattern(cli, option, names, kept, verdict):
    [result] = cli("check", SYSADMIN, option, names, "--verdict-only", "--json").json[
        "abstractions"
    ]
    assert (len(result["keep"]), result["markov"]) == (kept, verdict)


def test_leave_one_out_is_decided_and_certified(cli, tmp_path):
    source = "rddl:SkillTeaching_MDP_ippc2011/1"
    run = cli(
        "check", source, "--leave-one-out", "--verdict-only", "--certificates", tmp_path, "--json"
    )
    assert sorted({result["markov"] for result in run.json["abstractions"]}) == [
        "proved",
        "refuted",
    ]
    for result in run.json["abstractions"][::3]:
        assert cli("recheck", source, result["certificate"]).status == 0


def test_an_import_can_be_saved_as_a_model_file(tmp_path):
    save(model := load(SYSADMIN), tmp_path / "saved.yaml")
    saved = load(tmp_path / "saved.yaml")
    assert [part.next.expr for part in saved.components.values()] == [
        part.next.expr for part in model.components.values()
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stock : { state-fluent, int", "stock : { state-fluent, real", "'stock' is real-valued"),
        ("surge : { interm-fluent", "surge : { observ-fluent", "observ-fluent 'surge' is read"),
        ("Bernoulli(0.3)", "Normal(0, 1) > 0", "Normal draws from infinitely many values"),
        ("if (hone(?b))", "if (hoen(?b))", "Did you mean 'hone'"),
        ("Bernoulli(0.3);", "Bernoulli(0.3)", "is not expected here"),
        ("Bernoulli(0.3)", "!closed", "Write ~ for not"),
        ("order <= 2;\n        order + stock <= SHELF + 1;", "", "'order' is not seen to stay"),
    ],
)
def test_a_fault_is_placed_and_named(cli, tmp_path, old, new, message):
    (domain := tmp_path / "changed.rddl").write_text(DOMAIN.read_text().replace(old, new))
    run = cli("classify", domain, "--instance", INSTANCE)
    assert run.status == 2
    assert message in run.err
    assert "changed.rddl:" in run.err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("rddl:SysAdmin_MDP_ipc2011/1", "Did you mean 'SysAdmin_MDP_ippc2011'"),
        ("rddl:SysAdmin_MDP_ippc2011/11", "with N one of 1, 2"),
        (DOMAIN, "--instance"),
    ],
)
def test_a_source_that_cannot_be_read_says_why(cli, source, message):
    run = cli("classify", source)
    assert run.status == 2
    assert message in run.err


SMALL = """
domain small {{
  types {{ size : {{@1, @2}}; }};
  pvariables {{
    P : {{non-fluent, real, default = 0.5}};
    x : {{state-fluent, bool, default = false}};
    n : {{state-fluent, int, default = 0}};
    s : {{state-fluent, size, default = @1}};
    act : {{action-fluent, bool, default = false}};
    {declared}
  }};
  cpfs {{ x' = {x}; n' = {n}; s' = {s}; {cpfs} }};
  reward = {reward};
  {sections}
}}
non-fluents nf {{ domain = small; {fixed} }}
instance i {{ domain = small; non-fluents = nf; horizon = 5; discount = 1.0; {instance} }}
"""
COUNT = "k : {action-fluent, int, default = 0};"


def small_text(x="x", n="min[n + 1, 2]", s="s", reward="1", **more):
    rest = dict.fromkeys(["declared", "cpfs", "sections", "fixed", "instance"], "") | more
    return SMALL.format(x=x, n=n, s=s, reward=reward, **rest)


@pytest.fixture
def small(tmp_path):
    def model_of(**parts):
        (tmp_path / "small.rddl").write_text(small_text(**parts))
        return load(tmp_path / "small.rddl")

    return model_of


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"reward": "s == 1"}, "the types int and size"),
        ({"reward": "s + 1"}, "of type size, not a number"),
        ({"reward": "s < @2"}, "of type size, not a number"),
        ({"reward": "~n == 2"}, "of type int, not of type bool"),
        ({"reward": "if (n) then 1 else 0"}, "condition of if is of type int"),
        ({"reward": "if (false) then (x ^ P) else 0"}, "of type real, not of type bool"),
        ({"reward": "mod[P, 2]"}, "of type real, not of type int"),
        ({"reward": "switch (s) { case @1 : 1, case @1 : 2, default : 0 }"}, "a case twice"),
        ({"reward": "Binomial(x - 1, 0.5)"}, "-1 is out of range"),
        ({"n": "n / 2"}, "cpf of n is of type real"),
        ({"x": "n"}, "cpf of x is of type int"),
        ({"s": "1"}, "cpf of s is of type int"),
        ({"s": "UnnormDiscrete(size, @1 : -1, @2 : -3)"}, "-1/4 is out of range"),
        ({"fixed": "non-fluents { P = 0.1; P = 0.2; };"}, "P is set twice"),
        ({"instance": "init-state { x; }; init-state { ~x; };"}, "x is set twice"),
        ({"instance": "horizon = 9;"}, "horizon is given twice"),
        ({"sections": "reward = 2;"}, "reward is given twice"),
        ({"sections": "termination { n; };"}, "a condition is of type int"),
        ({"sections": "types { size : {@3}; };"}, "'size' is declared twice"),
        (
            {
                "declared": COUNT,
                "sections": "action-preconditions { k >= 0; mod[k, 100] == 0; k <= 5000; };",
            },
            "'k' is not seen to stay",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(small, parts, message):
    with pytest.raises(InputError, match=message) as caught:
        check(small(**parts), ["x,n,s"])
    assert caught.value.place.line


@pytest.mark.parametrize(
    ("parts", "value"),
    [
        ({"x": "true", "sections": "state-invariants { ~x; };"}, 1),
        ({"n": "n + 1", "reward": "n'", "sections": "state-invariants { n >= 0; n <= 2; };"}, 6),
        ({"sections": "termination { ~x; };"}, 0),
        ({"sections": "termination { n == 2; }; termination { x; };"}, 2),
        ({"reward": "act", "sections": "action-preconditions { ~act; };" * 2}, 0),
        (
            {
                "reward": "act",
                "sections": "action-preconditions { ~act; }; action-preconditions {};",
            },
            0,
        ),
        ({"reward": "x + n", "instance": "init-state { x; }; init-state { n = 2; };"}, 15),
        *(
            (
                {"reward": "k", "declared": COUNT, "sections": f"action-preconditions {{ {c}; }};"},
                15,
            )
            for c in ("abs[k] <= 3", "k * k <= 9", "-k <= 0 ^ k / 2 < 2", "k == 0 | k == 3")
        ),
    ],
)
def test_every_section_counts(small, parts, value):
    assert check(small(**parts), ["x,n,s"]).optimal_value == pytest.approx(value)


def test_an_invariant_matters_only_if_it_can_break(small):
    bounded = "state-invariants { n >= 0; n <= 2; };"
    assert check(small(n="n + 1", sections=bounded), ["x"])["x"].markov == "refuted"
    kept = small(sections=bounded)
    assert (check(kept, ["x"])["x"].markov, kept.notes) == ("proved", ())


SENSORS = {
    "x": "Bernoulli(P)",
    "reward": "x == act",
    "declared": "glow : {observ-fluent, bool}; twice : {observ-fluent, int};",
    "cpfs": "glow = x' ^ Bernoulli(0.9); twice = 2 * n';",
}


def test_observation_fluents_are_components_that_start_hidden(small, tmp_path):
    model = small(**SENSORS)
    assert model.components["twice"].values == (0, 2, 4, "#")
    assert behaviour_of(model)[0] == {(0, 0, "@1", "#", "#"): 1}
    assert model.abstractions["observed"].keep == ("glow", "twice")
    assert check(model)["observed"].markov == "proved"


@settings(max_examples=80)
@given(mutated(small_text(**SENSORS, sections="state-invariants { n <= 2; };"), ["~", "@2", "?x"]))
def test_a_mutated_file_loads_or_is_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "mutated.rddl").write_text(text)
    assert_loads_or_is_refused(path)


def test_too_many_joint_actions_are_refused_before_they_are_listed(small):
    """In the declared order, each set of pushed boxes would have to be told from the others."""

    def with_boxes(count):
        fluent = "(box) : {action-fluent, bool, default = false};"
        return small(
            declared=f"push{fluent} pull{fluent}",
            sections="types { box : object; }; "
            "action-preconditions { forall_{?b : box} [push(?b) + pull(?b) <= 1]; };",
            fixed=f"objects {{ box : {{{', '.join(f'b{k}' for k in range(count))}}}; }};",
        )

    assert len(with_boxes(7).actions) == 2 * 3**7
    with pytest.raises(InputError, match=f"there are {2 * 3**22:,} joint actions"):
        with_boxes(22)
