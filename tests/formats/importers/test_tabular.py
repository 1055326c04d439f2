import io
import itertools
import os
import zipfile
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from absel_verify import InputError, check, load, save
from absel_verify.formats.importers.tabular import from_arrays, layouts, npz
from absel_verify.formats.importers.tabular.kernel import widened
from absel_verify.formats.sources import is_simulator
from absel_verify.model.expressions.numbers import Rounding
from support.imported import assert_loads_or_is_refused, behaviour_of, start_of, step_of

RNG = np.random.default_rng(0)
COUNTS = RNG.multinomial(7, [0.25] * 4, size=(4, 3))
MOVES, PAID = COUNTS / 7, RNG.integers(-9, 9, size=(4, 3, 4)) / 10
REWARDS = PAID[:, :, 0]
ENDS, ALLOWED = np.arange(4) == 3, np.arange(12).reshape(4, 3) != 1


def by_action(array, kind=np.asarray):
    return [kind(array[:, action]) for action in range(array.shape[1])]


def changed(array, index, item):
    copy = np.array(array, float)
    copy[index] = item
    return copy


@pytest.mark.parametrize(
    "layout",
    [
        np.asarray,
        np.ndarray.tolist,
        np.asfortranarray,
        sparse.coo_array,
        by_action,
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.float16),
        lambda array: array.swapaxes(0, 1),
        lambda array: by_action(array, sparse.csc_matrix),
        lambda array: by_action(array.astype(np.float32), sparse.lil_array),
        lambda array: np.array(by_action(array, sparse.csr_matrix)),
    ],
)
def test_every_layout_gives_the_exact_model(layout):
    step = step_of(from_arrays(layout(MOVES), layout(PAID)))
    for s, a in itertools.product(range(4), range(3)):
        assert step((s,), a) == {
            ((t,), Fraction(round(PAID[s, a, t] * 10), 10), 0): Fraction(int(count), 7)
            for t, count in enumerate(COUNTS[s, a])
            if count
        }


def test_the_optimum_is_that_of_value_iteration():
    start, values = np.array([0.5, 0.2, 0.3, 0]), np.zeros(4)
    for _ in range(400):
        worth = (MOVES * (PAID + 0.9 * values * ~ENDS)).sum(axis=2)
        values = np.where(ALLOWED, worth, -np.inf).max(axis=1)
    model = from_arrays(MOVES, PAID, start=start, terminal=ENDS, available=ALLOWED, discount=0.9)
    assert check(model, ["state"]).optimal_value == pytest.approx(start @ values)


def test_rows_that_cannot_be_played_are_not_read():
    moves = changed(changed(MOVES, 3, np.nan), (0, 1), 0)
    model = from_arrays(moves, changed(REWARDS, (0, 1), -np.inf), terminal=ENDS, available=ALLOWED)
    clean = from_arrays(MOVES, REWARDS, terminal=ENDS, available=ALLOWED)
    assert behaviour_of(model) == behaviour_of(clean)
    assert step_of(model)((3,), 0) == {((3,), 0, 1): 1}
    assert any("starts in a terminal state" in note for note in model.notes)


def test_the_start_is_uniform_or_given():
    assert start_of(from_arrays(MOVES, REWARDS)) == {(s,): Fraction(1, 4) for s in range(4)}
    assert start_of(from_arrays(MOVES, sparse.csr_array(REWARDS), start=2)) == {(2,): 1}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_features_are_kept_by_name_whatever_the_rounding(dtype):
    moves = np.array([[[1, 1, 1]], [[2, 0, 1]], [[0, 3, 0]]], dtype) / dtype(3)
    features = {"side": ["in", "in", "out"], "odd": np.arange(3) % 2}
    result = check(
        from_arrays(moves, [[0], [0], [1]], features=features), abstractions=["side", "odd"]
    )
    assert [one.markov for one in result.abstractions] == ["proved", "refuted"]


def test_narrow_floats_never_move_past_their_rounding():
    narrow = (RNG.normal(size=20_000) * 10.0 ** RNG.integers(-30, 30, 20_000)).astype(np.float32)
    assert (widened(narrow, Rounding()).astype(np.float32) == narrow).all()
    meant = [0.1234, 1 / 81, -2 / 3, 1e-9, 0, 123456789 - 123456789 % 8]
    assert widened(np.float32(meant), Rounding()) == pytest.approx(meant, rel=1e-15, abs=0)


def test_the_users_arrays_are_neither_changed_nor_kept():
    twice = sparse.csr_array(([0.5, 0.0, 0.5, 1], [1, 0, 1, 0], [0, 3, 4]))
    start, rewards = np.array([1.0, 0]), np.ones((2, 1))
    model = from_arrays([twice], rewards, start=start)
    assert twice.nnz == 4
    twice.data[:], start[:], rewards[:] = 0, 0, 0
    assert behaviour_of(model)[2][(0,), 0] == {((1,), 1, 0): 1}


CUBE = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])  # by action: action a leads to state a


@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, sparse.coo_array])
def test_a_cube_needs_its_layout_where_the_readings_differ(kind):
    listed = behaviour_of(from_arrays(list(CUBE), [0, 1]))
    assert behaviour_of(from_arrays(kind(CUBE), [0, 1], layout="ASS")) == listed
    assert behaviour_of(from_arrays(kind(CUBE.swapaxes(0, 1)), [0, 1], layout="SAS")) == listed
    for moves, rewards in [(kind(CUBE), [0, 1]), (list(CUBE), kind(CUBE))]:
        with pytest.raises(InputError, match=r"both layouts.*layout=ASS"):
            from_arrays(moves, rewards)


def test_a_layout_is_not_needed_where_it_cannot_matter_and_has_to_fit():
    assert from_arrays(np.full((2, 2, 2), 0.5), np.ones((2, 2, 2))).actions == (0, 1)
    with pytest.raises(InputError, match=r"is not \(action, state"):
        from_arrays(MOVES, REWARDS, layout="ASS")
    with pytest.raises(InputError, match="is no layout"):
        from_arrays(MOVES, REWARDS, layout="SSA")


def test_the_layout_of_a_file_is_set_or_stored(cli, tmp_path):
    arrays = {"transitions": CUBE, "rewards": [[0, 0], [1, 1]], "discount": 0.9}
    np.savez(path := tmp_path / "square.npz", **arrays)
    assert cli("check", path, "--keep", "state").status == 2
    run = cli("check", path, "--keep", "state", "--set", "layout=ASS", "--json")
    assert run.json["optimal_value"] == pytest.approx(9.5)
    model = load(path, constants={"layout": "ASS"})
    np.savez(path, **arrays, layout="ASS")
    save(model, tmp_path / "saved.npz")
    assert (
        behaviour_of(load(path))
        == behaviour_of(load(tmp_path / "saved.npz"))
        == behaviour_of(model)
    )
    with pytest.raises(InputError, match="the file says"):
        load(path, constants={"layout": "SAS"})


def test_a_reward_for_each_state_is_paid_under_every_action():
    each = np.repeat(REWARDS[:, :1], 3, axis=1)
    assert behaviour_of(from_arrays(MOVES, each[:, 0])) == behaviour_of(from_arrays(MOVES, each))


@pytest.mark.parametrize(
    ("name", "array", "meant"),
    [
        ("terminals", ENDS, "terminal"),
        ("done", ENDS, "terminal"),
        ("mu", [0.5, 0.5, 0, 0], "start"),
        ("initial", [1, 0, 0, 0], "start"),
        ("action_mask", ALLOWED, "available"),
    ],
)
def test_an_array_under_another_name_is_not_taken_for_a_feature(tmp_path, name, array, meant):
    (path := tmp_path / "m.npz").write_bytes(packed(**{name: array}))
    with pytest.raises(InputError, match=f"Call it {meant}"):
        load(path)
    path.write_bytes(packed(**{name: array, meant: array}))
    assert name in load(path).features


BAD = [
    ({"transitions": changed(MOVES, (2, 1), [0.5, 0.4, 0, 0])}, "state 2, action 1 sums to 0.9,"),
    ({"transitions": changed(MOVES, (2, 1), 0)}, "state 2, action 1 sums to 0,"),
    ({"transitions": changed(MOVES, (3, 0, 1), np.nan)}, "state 3, action 0 holds nan"),
    ({"transitions": changed(MOVES, (0, 2), [1.5, -0.5, 0, 0])}, "action 2 holds -0.5"),
    ({"transitions": MOVES.swapaxes(1, 2)}, r"transitions: the shape \(4, 4, 3\) fits no layout"),
    ({"transitions": MOVES[:, 0]}, "fits no layout"),
    ({"transitions": np.zeros((0, 2, 0))}, "empty"),
    ({"transitions": MOVES.astype(complex)}, "not real numbers"),
    ({"rewards": REWARDS.T}, r"rewards: the shape \(3, 4\) fits no layout"),
    (
        {"rewards": changed(REWARDS, (1, 2), np.inf)},
        "rewards: state 1, action 2 has the reward inf",
    ),
    ({"rewards": changed(PAID, (1, 2, 0), np.nan)}, "state 1, action 2 has the reward nan"),
    ({"rewards": REWARDS.astype(str)}, "rewards: it holds text"),
    ({"start": [0.5, 0.2, 0.2, 0]}, "start sums to 0.9"),
    ({"start": [0.5, 0.5]}, "start: it has shape"),
    ({"start": 4}, "4 is no state"),
    ({"terminal": [3]}, "terminal: it has shape"),
    ({"terminal": [0, 1, 2, 3]}, "other values than true and false"),
    ({"available": np.zeros((4, 3))}, "state 0 has no action"),
    ({"discount": 1.5}, "discount: 3/2 is out of range"),
    ({"horizon": 0}, "horizon: 0 is out of range"),
    ({"dicount": 0.9}, "Did you mean 'discount'"),
]


@pytest.mark.parametrize(("arrays", "message"), BAD)
def test_bad_arrays_are_named_in_python_and_in_a_file(tmp_path, arrays, message):
    arrays = {"transitions": MOVES, "rewards": REWARDS} | arrays
    with pytest.raises(InputError, match=message):
        from_arrays(**arrays)
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(InputError, match=rf"m\.npz: .*{message}"):
        load(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": [np.eye(4), np.eye(3)]}, "action 1 has shape"),
        ({"transitions": [[[1]], [[1, 0]]]}, "rows of equal length"),
        ({"transitions": [sparse.coo_array((10**7, 10**7))]}, "over the limit"),
        ({"rewards": [np.eye(4)]}, "do not match"),
        ({"features": {"f": [1, 2]}}, "2 labels for 4 states"),
        ({"features": [1, 2, 3, 4]}, "not a map"),
        ({"actions": ["a", "a", "b"]}, "3 different words"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        from_arrays(**{"transitions": MOVES, "rewards": REWARDS} | arguments)


def test_too_many_transitions_are_refused(monkeypatch):
    monkeypatch.setattr(layouts, "MAX_ENTRIES", 20)
    with pytest.raises(InputError, match="over the limit of 20"):
        from_arrays(MOVES, REWARDS)


def packed(**more):
    np.savez(stream := io.BytesIO(), **{"transitions": MOVES, "rewards": REWARDS} | more)
    return stream.getvalue()


def test_an_npz_file_is_a_source_with_its_other_arrays_as_features(cli, tmp_path):
    content = packed(discount=np.float32(0.9), half=[0, 0, 1, 1])
    (path := tmp_path / "m.npz").write_bytes(content)
    result = cli("check", path, "--keep", "half", "--set", "horizon=1", "--json").json
    assert result["optimal_value"] == pytest.approx(REWARDS.max(axis=1).mean())
    assert load(path).discount == Fraction(9, 10)
    assert is_simulator(path)
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    assert behaviour_of(load(f"npz:/dev/fd/{reading}")) == behaviour_of(load(path))


def test_files_that_are_no_model(tmp_path, monkeypatch):
    path = tmp_path / "m.npz"
    np.savez(path, observations=np.zeros((5, 2)), rewards=np.zeros(5))
    assert not is_simulator(path)
    with pytest.raises(InputError, match="A log goes to"):
        load(path)
    path.write_bytes(packed(names=np.array([{}] * 4)))
    with pytest.raises(InputError, match="names: it is a pickle"):
        load(path)
    with zipfile.ZipFile(path, "w") as archive, archive.open("transitions.npy", "w") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 3}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match="cut short"):
        load(path)
    monkeypatch.setattr(npz, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        load(path)


@pytest.mark.parametrize("rewards", [REWARDS, PAID])
@pytest.mark.parametrize(("name", "most_cells"), [("m.npz", 100), ("m.npz", 1), ("m.yaml", 1)])
def test_a_saved_model_reads_back_alike(tmp_path, monkeypatch, rewards, name, most_cells):
    monkeypatch.setattr(npz, "_MOST_CELLS_WRITTEN_DENSE", most_cells)
    model = from_arrays(
        MOVES,
        rewards,
        terminal=ENDS,
        available=ALLOWED,
        actions=["wait", "push", 7],
        features={"file": [0, 0, 1, 1], "start": list("abab"), "mixed": [1, "x", 1, 2]},
        abstractions={"kept": ["file", "state % 2"], "labelled": np.array([5, 6, 6, 6])},
        discount=0.95,
        horizon=6,
    )
    save(model, tmp_path / name)
    again = load(tmp_path / name)
    assert behaviour_of(again) == behaviour_of(model)
    assert (again.name, again.notes, again.actions) == (model.name, model.notes, model.actions)
    assert {k: rule.expr for k, rule in again.features.items()} == {
        k: rule.expr for k, rule in model.features.items()
    }
    for key, abstraction in model.abstractions.items():
        for state in ({model.state_vars[0]: s} for s in range(4)):
            assert again.abstractions[key].view(state) == abstraction.view(state)


def test_a_factored_model_is_not_saved_as_arrays(tmp_path):
    with pytest.raises(InputError, match="only a flat model"):
        save(load("inventory"), tmp_path / "m.npz")


@settings(max_examples=80)
@given(st.data(), st.booleans())
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, data, inside):
    """Damage `inside` an array's bytes gets past the archive's checksums."""

    def damaged(content):
        place = data.draw(st.integers(0, len(content) - 1))
        return content[:place] + data.draw(st.binary(max_size=2)) + content[place + 1 :]

    path, content = tmp_path_factory.getbasetemp() / "damaged.npz", packed(terminal=ENDS, f=ENDS)
    path.write_bytes(damaged(content))
    if inside:
        with zipfile.ZipFile(io.BytesIO(content)) as good, zipfile.ZipFile(path, "w") as bad:
            chosen = data.draw(st.sampled_from(good.namelist()))
            for name in good.namelist():
                bad.writestr(name, damaged(good.read(name)) if name == chosen else good.read(name))
    assert_loads_or_is_refused(path)
