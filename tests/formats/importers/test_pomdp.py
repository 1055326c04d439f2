import itertools
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings

from absel_verify import InputError, check, load, save
from support.imported import assert_loads_or_is_refused, behaviour_of, mutated, start_of, step_of

TOP = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: go stay\nobservations: dark lit\n"
BODY = "T: * identity\nO: * uniform\n"
DOORS = """\
# A prize is behind one of two doors, and a knock hints at which.
discount: 0.75
values: reward
states: left right
actions: knock open-left open-right
observations: hollow-left hollow-right
start: 0.5 0.5
T: knock identity
T: open-left uniform
T: open-right : * reset
O: * uniform
O: knock
0.8 0.2
0.2 0.8
R: knock : * : * : * -1
R: open-left : left : * : * 4
R: open-right : right : * : * 4
"""


@pytest.fixture
def read(tmp_path):
    def model_of(text, **constants):
        (tmp_path / "m.pomdp").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "m.pomdp", constants=constants)

    return model_of


def test_the_observation_is_a_component_and_an_abstraction(read):
    model = read(DOORS)
    assert list(model.components) == ["state", "observation"]
    assert start_of(model) == {("left", "#"): 0.5, ("right", "#"): 0.5}
    result = check(model)
    assert result.optimal_value == pytest.approx(16)
    assert result["observed"].markov == "refuted"


def random_file(rng, observed):
    """Lines of every form, and the arrays that they set one after another."""
    sizes = {"action": 2, "state": 3, "seen": 2 if observed else 1}
    start = [Fraction(1, 4), 0, Fraction(3, 4)]
    arrays = {
        "T": np.full((2, 3, 3), Fraction(1, 3), object),
        "O": np.full((2, 3, sizes["seen"]), Fraction(1, sizes["seen"]), object),
        "R": np.zeros((2, 3, 3, *[2] * observed), object),
    }
    kinds = {"T": "action state state", "O": "action state seen", "R": "action state state seen"}
    lines = ["discount: 0.5 values: reward states: state0 state1 state2 actions: action0 action1"]
    lines += ["observations: seen0 seen1"] * observed + ["start: 0.25 0 .75", "T: * uniform"]
    lines += ["O: * uniform"] * observed

    def selectors(letter, count):
        picks = [(k, rng.randrange(-1, sizes[k])) for k in kinds[letter].split()[:count]]
        words = ["*" if n < 0 else rng.choice([str(n), f"{k}{n}"]) for k, n in picks]
        index = tuple(slice(None) if n < 0 else n for _, n in picks)
        return f"{letter}: {rng.choice([':', ' : ']).join(words)}", index

    def row(width):
        cuts = [0, *sorted(rng.choices(range(9), k=width - 1)), 8]
        return [Fraction(b - a, 8) for a, b in itertools.pairwise(cuts)]

    def written(numbers):
        return " ".join(str(float(number)) for number in np.ravel(numbers))

    for _ in range(10):
        letter = rng.choice("TOR" if observed else "TR")
        array, form = arrays[letter], rng.choice(["entries", "row", "matrix", "word"])
        width = array.shape[-1]
        if letter == "R":
            head, index = selectors("R", count := rng.randint(array.ndim - 2, array.ndim))
            amounts = np.resize(rng.choices(range(-2, 3), k=7), array.shape[count:])
            array[index] = amounts.tolist()
            lines.append(f"{head}\n{written(amounts)}")
        elif form == "entries":
            head, index = selectors(letter, 2)
            array[index] = chances = row(width)
            lines.append(f"{head} : * 0")
            lines += [f"{head} : {k} {float(p)}" for k, p in enumerate(chances) if p]
        elif form == "word" and letter == "T":
            head, index = selectors("T", count := rng.randint(1, 2))
            array[index] = np.eye(3, dtype=int) if count == 1 else start
            lines.append(f"{head} {'identity' if count == 1 else 'reset'}")
        else:
            head, index = selectors(letter, 2 if form == "row" else 1)
            array[index] = chances = row(width) if form == "row" else [row(width) for _ in "abc"]
            lines.append(f"{head}\n{written(chances)}")
    return "\n".join(lines), arrays


@pytest.mark.parametrize("observed", [True, False])
def test_later_lines_override_earlier_ones_in_every_form(read, observed):
    for seed in range(60):
        text, arrays = random_file(random.Random(seed), observed)
        step = step_of(read(text))
        for a, s in itertools.product(range(2), range(3)):
            expected = {
                (
                    (f"state{t}", *[f"seen{o}"] * observed),
                    arrays["R"][a, s, t, *[o] * observed],
                    0,
                ): p
                for t, o in itertools.product(range(3), range(1 + observed))
                if (p := arrays["T"][a, s, t] * arrays["O"][a, t, o])
            }
            assert step((f"state{s}", *"#" * observed), f"action{a}") == expected, text


@pytest.mark.parametrize(
    ("line", "states"),
    [
        ("", "abc"),
        ("start: uniform", "abc"),
        ("start: b", "b"),
        ("start: 2", "c"),
        ("start: 0 1 0", "b"),
        ("start include: a 2", "ac"),
        ("start exclude: a", "bc"),
    ],
)
def test_each_way_to_start(read, line, states):
    expected = {(state, "#"): Fraction(1, len(states)) for state in states}
    assert start_of(read(f"{TOP}{line}\n{BODY}")) == expected


def test_costs_are_negative_rewards(read):
    model = read(TOP.replace("reward", "cost") + BODY + "R: * : * : * : * 2 R: go : * : * : * + 1")
    assert check(model).optimal_value == pytest.approx(-10)
    assert "costs" in model.notes[0]


def test_rounded_rows_are_rescaled_with_a_note(read):
    model = read(TOP + "start: 0.3333 0.3333 0.3333\n" + BODY)
    assert set(start_of(model).values()) == {Fraction(1, 3)}
    assert "0.9999" in model.notes[0]
    assert read(DOORS).notes == ()


def test_the_criterion_can_be_set(read):
    assert check(read(DOORS, horizon=3, discount=1)).optimal_value == pytest.approx(12)
    with pytest.raises(InputError, match="Did you mean 'horizon'"):
        read(DOORS, horizn=3)
    with pytest.raises(InputError, match="out of range"):
        read(DOORS, discount=2)


@pytest.mark.parametrize(
    "saved",
    [
        DOORS.replace("\n", "\r\n").encode("utf-8-sig"),
        DOORS.replace("prize", "prîze").encode("latin-1"),
        DOORS.replace(" ", "\t").replace("\n", "  # remark\n\n"),
        DOORS.replace("T:", "t :").replace("uniform", "Uniform").replace("discount", "Discount"),
    ],
)
def test_a_file_as_people_save_it(read, saved):
    assert behaviour_of(read(saved)) == behaviour_of(read(DOORS))


def test_names_may_be_keywords(read):
    model = read("discount: 0.5 states: T start actions: R O\nT: R identity T: O : * : T 1")
    assert step_of(model)(("start",), "O") == {(("T",), 0, 0): 1}


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (TOP + BODY + "T: go : a\n0.5 0.4 0", 9, "'T: go : a' sum to 0.9, not 1"),
        (TOP + BODY + "T: go : a\n0.33 0.33 0.33", 9, "sum to 0.99"),
        (TOP + BODY + "O: go : b : lit 0.7", 8, "'O: go : b' sum to 1.2"),
        (TOP + "start: 0.5 0.2 0.2\n" + BODY, 6, "start probabilities sum to 0.9"),
        (TOP + BODY + "T: go : a 1.5 -0.5 0", 8, "out of range"),
        (TOP + BODY + "T: go : a nan 0 1", 8, "expected a probability, not 'nan'"),
        (TOP + BODY + "T: go : a 0,5 0,5 0", 8, "not '0,5'"),
        (TOP + BODY + "T: go : a 1 0\nR: * : * : * : * 1", 8, "after 2 of its 3"),
        (TOP + BODY + "T: go : a 1 0 0 0", 8, "one too many"),
        (TOP + BODY + "T: stya identity", 8, "Did you mean 'stay'"),
        (TOP + BODY + "T: go : 3 uniform", 8, "from 0 to 2"),
        (TOP + BODY + "O: go : a reset", 8, "reset is a row of T"),
        (TOP + BODY + "O: go identity", 8, "square"),
        (TOP + BODY + "R: go 1 2 3", 8, "R needs a state"),
        (TOP + BODY + "start: a", 8, "out of place"),
        (TOP + "start exclude: *\n" + BODY, 6, "no state is left"),
        (TOP + "T: go identity O: * uniform", None, "no line sets 'T: stay : a'"),
        (TOP.replace("a b c", "a b a") + BODY, 3, "listed twice"),
        (TOP.replace("a b c", "a, b, c") + BODY, 3, "spaces between"),
        (TOP.replace("0.9", "1.1") + BODY, 1, "discount is out of range"),
        (TOP.replace("discount: 0.9", "") + BODY, None, "discount is missing"),
        (TOP.replace("observations: dark lit", "") + BODY, 7, "O needs observations"),
        (TOP.replace("a b c", "900000") + BODY, 5, "over the limit"),
        (TOP.replace("a b c", "9" * 12) + BODY, 3, "the limit"),
        ("", 1, "states are not declared"),
    ],
)
def test_bad_files_get_the_line_and_the_cause(read, text, line, message):
    with pytest.raises(InputError, match=message) as caught:
        read(text)
    assert caught.value.place.file.endswith("m.pomdp")
    assert caught.value.place.line == line


def test_it_is_saved_as_a_model_file(read, tmp_path):
    model = read(DOORS + "R: knock : left : * : hollow-left 0.5")
    save(model, tmp_path / "m.yaml")
    again = load(tmp_path / "m.yaml")
    assert behaviour_of(again) == behaviour_of(model)
    assert again.abstractions["observed"].keep == ("observation",)


@settings(max_examples=120)
@given(mutated(DOORS, ["identity", "include", "cost", "start"]))
def test_a_mutated_file_loads_or_is_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "mutated.pomdp").write_text(text)
    assert_loads_or_is_refused(path)
