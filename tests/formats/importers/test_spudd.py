import itertools
import math
import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import InputError, check, load, save
from absel_verify.formats.importers.spudd import diagrams
from support.imported import assert_loads_or_is_refused, behaviour_of, mutated, start_of, step_of

OLD = """\
// A kettle, and the weather outside.
(variables (water cold warm hot) (rain true false))
action wait
  water (water (cold (1 0 0)) (warm (0.5 0.5 0)) (hot (0 1 0)))
  rain (rain (true (0.7 0.3)) (false (0.2 0.8)))
endaction
action heat 0.25
  water (water (cold (0 1 0)) (warm (0 0.1 0.9)) (hot (0 0 1)))
  rain (rain (true (0.7 0.3)) (false (0.2 0.8)))
endaction
reward (water (cold (0)) (warm (1)) (hot (2)))
discount 0.9
tolerance 0.1
"""
NEW = """\
(variables (water cold warm hot) (rain true false))
unnormalized
dd weather (rain (false (rain' (true (1)) (false (4)))) (true (rain' (true (7)) (false (3))))) enddd
init [* (rain (true (0.5)) (false (0.5)))]
action wait
  water (water (cold (SAMEwater)) (warm [+ (SAMEwater) (watercold)]) (hot (waterwarm)))
  rain (weather)
endaction
action heat
  water [# water' (water (cold (waterwarm)) (warm (0 1 9)) (hot (water' (hot (5.0E-1)))))]
  rain (weather)
  cost [+ (0.125) [* (0.5) (0.25)]]
endaction
reward [+ (water (warm (1)) (hot (1))) (water (hot (1)))]
discount 0.9
"""
SEEN = """\
(variables (door left right))
(observations (sound left right))
init (door (left (1)))
action knock
  door (0.5 0.5)
  observe sound (door' (left (sound' (left (0.8)) (right (0.2)))) (right (soundright))) endobserve
endaction
reward (door (left (1)))
horizon 3
"""


@pytest.fixture
def read(tmp_path):
    def model_of(text, name="m.spudd", **constants):
        (tmp_path / name).write_text(text)
        return load(tmp_path / name, constants=constants)

    return model_of


def test_both_dialects_give_the_same_model(read):
    old = read(OLD, "kettle.dat")
    assert behaviour_of(old) == behaviour_of(read(NEW))
    assert step_of(old)(("cold", 1), "heat") == {
        (("warm", 1), Fraction(-1, 4), 0): Fraction(7, 10),
        (("warm", 0), Fraction(-1, 4), 0): Fraction(3, 10),
    }
    assert "no init" in old.notes[0]
    result = check(old, leave_one_out=True)
    assert [one.markov for one in result.abstractions] == ["refuted", "proved"]


def test_observations_are_components(read):
    model = read(SEEN)
    assert (start_of(model), model.horizon) == ({("left", "#"): 1}, 3)
    assert step_of(model)(("left", "#"), "knock") == {
        (("left", "left"), 1, 0): Fraction(2, 5),
        (("left", "right"), 1, 0): Fraction(1, 10),
        (("right", "right"), 1, 0): Fraction(1, 2),
    }
    assert model.abstractions["observed"].keep == ("sound",)
    sensor = SEEN[SEEN.index("(door'") : SEEN.index(" endobserve")]
    old = SEEN.replace(sensor, "(door (left (0.8 0.2)) (right (0 1)))")
    old = old.replace("init (door (left (1)))", "belief door (1 0) endbelief")
    assert behaviour_of(read(old)) == behaviour_of(model)


SIZES = {"x": 2, "y": 6, "z": 3}


def random_diagram(rng, names, depth):
    """Its text, and the function of an assignment that it stands for, which is positive."""
    if not depth or rng.random() < 0.15:
        number = rng.randint(1, 4)
        return f"({number})", lambda _: number
    if rng.random() < 0.3:
        sign, combine = rng.choice([("+", sum), ("*", math.prod)])
        texts, parts = zip(*(random_diagram(rng, names, depth - 1) for _ in "ab"), strict=True)
        return f"[{sign} {' '.join(texts)}]", lambda given: combine(f(given) for f in parts)
    name = rng.choice(names)
    children = [random_diagram(rng, names, depth - 1) for _ in range(SIZES[name[0]])]
    branches = rng.sample([f"({k} {text})" for k, (text, _) in enumerate(children)], len(children))
    return f"({name} {' '.join(branches)})", lambda given: children[given[name]][1](given)


@pytest.mark.parametrize("seed", range(12))
def test_random_diagrams_mean_what_they_say(read, tmp_path, seed):
    rng, names = random.Random(seed), list(SIZES)
    init, reward, cost = (random_diagram(rng, names, 3) for _ in range(3))
    rules = {
        name: random_diagram(rng, [*names, *(f"{n}'" for n in names[: k + 1])], 3)
        for k, name in enumerate(names)
    }
    declared = " ".join(f"({n} {' '.join(map(str, range(size)))})" for n, size in SIZES.items())
    body = " ".join(f"{name} {text}" for name, (text, _) in rules.items())
    model = read(
        f"(variables {declared}) unnormalised init {init[0]} action a {body} cost {cost[0]} "
        f"endaction action b {body} endaction reward {reward[0]} discount 0.5"
    )
    states = list(itertools.product(*map(range, SIZES.values())))
    weights = {state: init[1](dict(zip(names, state, strict=True))) for state in states}
    start = {state: Fraction(weight, sum(weights.values())) for state, weight in weights.items()}
    save(model, tmp_path / "m.yaml")

    def chance(name, given):
        row = [rules[name][1](given | {f"{name}'": k}) for k in range(SIZES[name])]
        return Fraction(row[given[f"{name}'"]], sum(row))

    for version in (model, load(tmp_path / "m.yaml")):
        assert start_of(version) == start
        for state, action in itertools.product(rng.sample(states, 3), "ab"):
            now, expected = dict(zip(names, state, strict=True)), {}
            for entered in states:
                given = now | {f"{name}'": k for name, k in zip(names, entered, strict=True)}
                paid = reward[1](now) - cost[1](now) * (action == "a")
                expected[entered, paid, 0] = math.prod(chance(name, given) for name in names)
            assert step_of(version)(state, action) == expected


def test_wide_sums_and_products_are_not_multiplied_out(read):
    names = [f"up{k}" for k in range(60)]
    each = " ".join(f"({name} (true (0.9)) (false (0.1)))" for name in names)
    model = read(
        f"(variables {' '.join(f'({name} true false)' for name in names)}) init [* {each}] "
        f"action idle {' '.join(f'{n} (SAME{n})' for n in names)} cost [+ {each}] endaction "
        "reward (0.0) discount 1.0 horizon 40"
    )
    assert [len(term.expr.reads) for term in model.reward] == [1] * 60


def test_rounded_rows_are_rescaled_with_a_note(read):
    model = read(OLD.replace("(0.5 0.5 0)", "(0.333333 0.333333 0.333333)"), horizon=2)
    assert sum(step_of(model)(("warm", 1), "wait").values()) == 1
    assert "rescaled" in model.notes[1] and model.horizon == 2


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("0.1 0.9", "0.1 0.8", 8, "water under heat: the probabilities sum to 0.9"),
        ("0.1 0.9", "-0.1 1.1", 8, "negative"),
        ("0.1 0.9", "0.1 nan", 8, "not 'nan'"),
        ("(0 0.1 0.9)", "(0.1 0.9)", 8, "2 numbers for 3 values"),
        ("(hot (0 0 1))", "", 8, "sum to 0,"),
        ("(hot (0 0 1))", "(hoot (0 0 1))", 8, "Did you mean 'hot'"),
        ("(hot (0 0 1))", "(warm (0 0 1))", 8, "two branches"),
        ("(hot (0 0 1)))", "(hot (0 0 1))", 9, "each bracket"),
        ("water (water (cold (0 1", "water (watr (cold (0 1", 8, "Did you mean 'water'"),
        ("  water (water (cold (0 1", "//", 7, "action heat has no diagram for 'water'"),
        ("action heat", "action wait", 7, "defined twice"),
        ("endaction\nreward", "reward", 10, "the block's end"),
        ("(hot (2))", "(hot (2 3))", 11, "several numbers"),
        ("discount 0.9", "discount 1.5", 12, "out of range"),
        ("discount 0.9", "", None, "discount is missing"),
        ("tolerance 0.1", "discount 0.1", 13, "given twice"),
        ("tolerance 0.1", "init (0)", 13, "no state has a positive"),
        ("tolerance 0.1", "init (raintrue)", 13, "without primes"),
        ("tolerance 0.1", "dd d " + "[+ " * 200, 13, "nesting is over the limit"),
        ("(rain true false)", "(water a b)", 2, "is taken"),
    ],
)
def test_bad_files_get_the_line_and_the_cause(read, old, new, line, message):
    with pytest.raises(InputError, match=message) as caught:
        read(OLD.replace(old, new))
    assert caught.value.place.line == line


def test_too_many_nodes_are_refused(read, monkeypatch):
    monkeypatch.setattr(diagrams, "MAX_NODES", 5)
    with pytest.raises(InputError, match="limit of 5 nodes"):
        read(NEW)


@settings(max_examples=120)
@given(st.one_of([mutated(text, ["observe", "belief", "cost"]) for text in (OLD, NEW, SEEN)]))
def test_a_mutated_file_loads_or_is_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "mutated.spudd").write_text(text)
    assert_loads_or_is_refused(path)


def test_block_comments_are_passed_over_and_keep_their_lines(tmp_path):
    text = (
        "/* a\n// b */ (variables (x on/**/off)) //* c\naction a x (SAMEx) endaction discount 0.5"
    )
    (path := tmp_path / "m.spudd").write_text(text)
    assert load(path).components["x"].values == ("on", "off")
    path.write_text(text + " /* d")
    with pytest.raises(InputError, match=":3: this comment never ends"):
        load(path)
