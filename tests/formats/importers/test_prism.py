from fractions import Fraction

import pytest

from absel_verify import InputError, check, load, save
from support.imported import behaviour_of

stormpy = pytest.importorskip("stormpy")

FERRY = """\
mdp // Überfahrt
const double p;
const int fare = 3;
module ferry
  side : [0..2] init 0;
  wet : bool init false;
  [swim] side=0 -> p : (side'=1) & (wet'=true) + 1-p : (side'=2);
  [pay]  side=0 -> 1/2 : (side'=1) + 1/2 : true;
endmodule
label "across" = side=1;
rewards "money" [pay] true : fare; endrewards
rewards "time" side=0 : 1; endrewards
"""
DOORS = """\
pomdp
observables stage endobservables
module doors
  stage : [0..2];
  prize : [0..1];
  won : bool;
  [] stage=0 -> 1/2 : (stage'=1) + 1/2 : (stage'=1) & (prize'=1);
  [left] stage=1 -> (stage'=2) & (won'=prize=0);
  [right] stage=1 -> (stage'=2) & (won'=prize=1);
endmodule
"""


@pytest.fixture
def read(tmp_path):
    def model(text=FERRY, name="m.prism", **constants):
        (tmp_path / name).write_text(text)
        usual = {"p": Fraction(1, 4)} if "p;" in text else {}
        return load(tmp_path / name, constants=usual | constants)

    return model


@pytest.mark.parametrize(
    ("wanted", "best"),
    [
        ({"goal": "across"}, 1),
        ({"goal": "across", "horizon": 1}, 0.5),
        ({"goal": "across", "minimise": True}, -0.25),
        ({"goal": "side=2"}, 0.75),
        ({"goal": "wet"}, 0.25),
        ({"goal": "across", "reward": "money", "minimise": True}, -6),  # drowning is not free
        ({"goal": "side>0", "reward": "time", "minimise": True}, -1),
        ({"reward": "money", "discount": 0.5}, 4),
    ],
)
def test_what_is_wanted(read, wanted, best):
    assert check(read(**wanted), "side,wet").optimal_value == pytest.approx(best)


def test_numbers_are_exact_also_when_saved(read, tmp_path):
    model = read(goal="across", p=Fraction(123456789, 10**13 + 37))
    assert Fraction(123456789, 10**13 + 37) in behaviour_of(model)[2][(0,), "swim"].values()
    for name in ("m.npz", "m.yaml"):
        save(model, tmp_path / name)
        assert behaviour_of(load(tmp_path / name)) == behaviour_of(model)


@pytest.mark.parametrize("seen", ["observables stage endobservables", 'observable "s" = stage;'])
def test_a_pomdp_has_what_is_observed(read, seen):
    model = read(DOORS.replace("observables stage endobservables", seen), goal="won")
    result = check(model)
    assert (result.optimal_value, result["observed"].value) == pytest.approx((1, 0.5))
    assert check(model, "stage,prize")["stage,prize"].markov == "proved"


def test_jani_gives_the_same_values(read, tmp_path):
    (tmp_path / "f.nm").write_text(FERRY.replace("Ü", "U"))
    jani = str(stormpy.parse_prism_program(tmp_path / "f.nm").to_jani([])[0])
    model = read(jani, "m.jani", p="1/4", goal="across", reward="money", minimise=True)
    assert check(model, "side").optimal_value == pytest.approx(-6)


@pytest.mark.parametrize(
    ("text", "wanted", "cause"),
    [
        ("ctmc module m x : bool; [] !x -> 2 : (x'=true); endmodule", {}, "continuous-time Markov"),
        ("smg player a m endplayer module m x : bool; [] !x -> (x'=true); endmodule", {}, "game"),
        (FERRY, {}, "not said what pays.*reward=money.*goal=across"),
        (FERRY, {"goal": "acros"}, "Did you mean 'across'"),
        (FERRY, {"goal": "across", "fare": 2}, "defines fare"),
        (FERRY.replace("p;", "p ;"), {"goal": "across"}, "--set p="),
        (FERRY.replace("[pay]  side", "[pay side"), {}, r"m\.prism:8: Storm cannot read"),
        (FERRY.replace("side'=2", "side'=3"), {"goal": "across"}, "out-of-bounds"),
        (FERRY.replace("1-p", "p"), {"goal": "across"}, "sum"),
        (FERRY, {"goal": "across", "reward": "x"}, "no reward 'x'"),
        (
            FERRY.replace("endmodule", "[wait] side=0 -> true; endmodule"),
            {"goal": "across", "reward": "money", "minimise": True},
            "for ever at no cost",
        ),
    ],
)
def test_refusals_name_the_cause(read, capfd, text, wanted, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **wanted)
    assert capfd.readouterr() == ("", "")
