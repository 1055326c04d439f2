import pytest

from absel_verify import build_model, evaluate


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ({"#": 1, ".": 0}, 2),  # as version 0.2.0 wrote it, with one mark for two things
        ({"#": 1, ".": 0, "##": 0}, 1),
        ({"#": 1, "_": 0}, 1),
    ],
)
def test_a_table_tells_the_value_hash_from_the_mark_where_it_can(rows, value):
    cell = {"values": ["#", "."], "start": "'#'"}
    model = build_model(actions=[0, 1], components={"cell": cell}, reward="action", horizon=2)
    table = [{"prev(cell)": seen, "action": action} for seen, action in rows.items()]
    assert evaluate(model, table).value == pytest.approx(value)
