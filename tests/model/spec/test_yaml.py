"""A model file means what YAML 1.2 says, and text pasted from a page is named as the cause."""

import pytest
from ruamel.yaml import YAML

from absel_verify.core.errors import InputError
from absel_verify.model.spec.builder import read_model_text
from absel_verify.model.spec.yaml_reader import read_yaml

MODEL = "discount: 0.5\ncomponents:\n  x: {values: [0, 1], start: 0}\nreward: x + 1\n"


@pytest.mark.parametrize(
    "text",
    [
        "[0x1F, 0o17, 017, +3, .inf, -.Inf, +.INF, '0x1F', 0xZZ, on, ~, TRUE]",
        "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\nd: {<<: *b}",
    ],
)
def test_it_reads_what_the_library_reads(text):
    assert read_yaml(text, "m.yaml") == YAML(typ="safe", pure=True).load(text)


def test_a_pair_of_escapes_is_one_character():
    assert read_yaml(r'"\ud83d\ude00"', "m.yaml") == "😀"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + r'name: "\ud8zz\udczz"', "m.yaml:5: this is not valid YAML"),
        (MODEL + r'name: "\ud800"', "m.yaml:5: this is not valid YAML"),
        (MODEL + "horizon: .inf", "m.yaml:5: horizon: inf is not a finite number"),
        (MODEL + "constants: {<<: [1]}", "m.yaml:5: << merges only maps"),
        (
            MODEL.replace("reward: ", "reward:\xa0"),
            r"m.yaml:4: there is a no-break space \(U\+00A0",
        ),
        (MODEL.replace("start: ", "start:\xa0"), "m.yaml:3: there is a no-break space"),
        (MODEL.replace("  x", "\xa0\xa0x"), "m.yaml:3: there is a no-break space"),
        (MODEL.replace("discount: ", "discount:\u2009"), "m.yaml:1: there is a thin space"),
        (f"```yaml\n{MODEL}```\n", "m.yaml:1: the model is inside a Markdown fence"),
        (f"# a\xa0remark\n{MODEL}horizn: 3", "m.yaml:6: unknown key 'horizn'"),
    ],
)
def test_the_cause_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read_model_text(text, "m.yaml")
