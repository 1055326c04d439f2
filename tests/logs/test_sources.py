"""Each way to hand over a log gives the result of the plain table."""

import json

import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from absel_verify import InputError, audit, simulate
from absel_verify.logs.data.reading import read_log

TABLE = simulate("inventory", 1200, seed=0)
FEATURES = ["stock", "season", "weekday"]
ARRAYS = {
    "observations": TABLE[FEATURES].to_numpy(),
    "actions": TABLE.action.to_numpy(),
    "rewards": TABLE.reward.to_numpy(),
    "terminals": TABLE.terminated.to_numpy(),
    "timeouts": TABLE.truncated.to_numpy(),
}
LISTS = TABLE.drop(columns=FEATURES).assign(observations=ARRAYS["observations"].tolist())


def outcome(source, first="observations_0", every="observations", **options):
    result = audit(source, abstractions=[first, every], **options)
    return result.log.episodes, [(one.p_value, one.effect) for one in result.abstractions]


@pytest.fixture(scope="module")
def plain():
    return outcome(TABLE, "stock", FEATURES)


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.update(ARRAYS | {"infos/qpos": np.zeros(3)})


def parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for k in range(12):
        LISTS[100 * k : 100 * k + 100].drop(columns=["episode", "step"]).to_parquet(
            path / f"part-{k}.parquet"
        )


SAVED = {
    "log.npz": lambda path: np.savez(path, **ARRAYS),
    "log.hdf5": hdf5,
    "log.jsonl": lambda path: LISTS.to_json(path, orient="records", lines=True),
    "log.parquet": LISTS.to_parquet,
    "log.csv": LISTS.to_csv,
    "parts": parts,
    "partitions": lambda path: LISTS.to_parquet(path, partition_cols=["episode"]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_or_folder(tmp_path, plain, name):
    SAVED[name](tmp_path / name)
    assert outcome(tmp_path / name) == plain


def test_a_dict_of_arrays_and_a_column_of_lists(plain):
    assert outcome(ARRAYS) == outcome(LISTS) == plain
    assert outcome(LISTS.assign(observations=list(ARRAYS["observations"]))) == plain


def test_a_minari_dataset(tmp_path, monkeypatch, plain):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def buffer(rows):
        seen = np.vstack([rows[FEATURES], [0, 0, 0]])
        return EpisodeBuffer(
            observations={"a": seen[:, 0], "b": (seen[:, 1:],)},
            actions=rows.action.to_numpy(),
            rewards=rows.reward.tolist(),
            terminations=rows.terminated.tolist(),
            truncations=rows.truncated.tolist(),
        )

    space = spaces.Dict(a=spaces.Discrete(5), b=spaces.Tuple([spaces.Box(0, 9, (2,), int)]))
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers(
            "shop/random-v0",
            [buffer(rows) for _, rows in TABLE.groupby("episode")],
            observation_space=space,
            action_space=spaces.Discrete(5),
        )
    assert outcome("minari:shop/random-v0", "observations_a") == plain
    assert read_log(tmp_path / "shop/random-v0").summary.features[1] == "observations_b_0_0"
    with pytest.raises(InputError, match="minari download shop/other-v0"):
        audit("minari:shop/other-v0")


def test_next_observations_show_where_episodes_end():
    x = np.arange(60.0).reshape(-1, 1)
    arrays = {"observations": x % 10, "next_observations": x % 10 + 1, "actions": x, "rewards": x}
    assert read_log(arrays).summary.episodes == 6
    with pytest.raises(InputError, match="order of time"):
        read_log({name: array[::-1] for name, array in arrays.items()})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.zeros(5)}, "array 'rewards' has 5 rows and 'observations' has 1,200"),
        ({"rewards": np.zeros((1200, 4))}, "array 'rewards' has 4 numbers a row"),
        ({"actions": 3}, "array 'actions' is a single value"),
        ({"observations": [[1], [1, 2]]}, "cannot read array 'observations'"),
        ({"terminals": np.full(1200, 2)}, "'2' in column 'terminals' is not a flag"),
        ({"observations": np.zeros((1200, 101, 100), bool)}, "over the limit"),
    ],
)
def test_a_faulty_array_is_named(change, message):
    with pytest.raises(InputError, match=message):
        audit(ARRAYS | change)


def test_pickles_and_ragged_lists_are_refused(tmp_path):
    np.savez(tmp_path / "log.npz", **ARRAYS | {"actions": np.full(1200, None)})
    with pytest.raises(InputError, match="cannot read array 'actions'"):
        audit(tmp_path / "log.npz")
    rows = [{"o": [0] * (2 + (k == 2)), "action": 0, "reward": 0} for k in range(5)]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(
        InputError, match=r"log\.jsonl:3: column 'o' has a list of 3, and most have 2"
    ):
        audit(tmp_path / "log.jsonl")


def test_json_lines_take_pythons_nan_and_name_a_faulty_line(tmp_path):
    rows = [json.dumps({"x": x, "action": 0, "reward": 0}) for x in (1.5, np.nan, 2)]
    (log := tmp_path / "log.jsonl").write_text("\n\n".join(rows))
    assert read_log(log).summary.missing_cells == 1
    log.write_text("\n".join([*rows, "{,}"]))
    with pytest.raises(InputError, match=r"log\.jsonl:4: cannot read the line"):
        read_log(log)


def test_an_action_of_several_columns(cli, tmp_path, plain):
    split = TABLE.drop(columns="action").assign(a0=TABLE.action // 2, a1=TABLE.action % 2)
    split.to_csv(log := tmp_path / "log.csv")
    assert outcome(log, "stock", FEATURES, columns={"action": "a0, a1"}) == plain
    split.rename(columns={"a0": "action_0", "a1": "action_1"}).to_csv(log)
    assert outcome(log, "stock", FEATURES) == plain


def test_a_plain_sequence(cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("symbol\n" + "a\na\nb\nb\n" * 30)
    assert "--action none" in cli("audit", log).err
    assert cli("audit", log, "--action", "none", "--reward", "none").status == 1


class Nested(gymnasium.Env):
    observation_space = spaces.Dict()
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        return {"a": np.array([[1, 2]]), "a_0": 3, "b": (4, {"c": 5})}, {}

    def step(self, action):
        return self.reset()[0], float(action[0]), False, False, {}


def test_nested_observations_lose_no_feature():
    log = read_log(simulate(Nested(), 5, policy=lambda seen, rng: [0.25, 0.5]))
    assert [column[0] for column in log.features.values()] == [1, 2, 3, 4, 5]
    assert [column[0] for column in log.actions.values()] == [0.25, 0.5]


def test_a_vector_environment_is_refused_by_name():
    with pytest.raises(InputError, match="vector environment"):
        audit(gymnasium.make_vec("CartPole-v1", 2), steps=10)


def test_a_policy_gives_the_actions(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop_rule.py").write_text(
        "def top_up(seen, rng):\n    return int(seen['stock'] < 2)"
    )
    cli("simulate", "inventory", "--steps", 100, "--policy", "shop_rule:top_up", "--out", "a.csv")
    log = pd.read_csv("a.csv")
    assert (log.action == (log.stock < 2)).all() and log.action.nunique() == 2
    error = cli("audit", "gym:Taxi-v4", "--policy", "shop_rule:top_up").err
    assert "shop_rule:top_up: the policy raised TypeError" in error
    for source in ("inventory", "gym:Taxi-v4"):
        with pytest.raises(InputError, match="the policy chose 9"):
            simulate(source, 5, policy=lambda seen, rng: 9)


def test_simulate_does_not_replace_its_model(cli, tmp_path):
    (model := tmp_path / "m.yaml").write_text(text := "components: {x: {values: [0], start: 0}}")
    (tmp_path / "log.csv").symlink_to(model)
    assert "it is an input" in cli("simulate", model, "--out", tmp_path / "log.csv").err
    assert model.read_text() == text
