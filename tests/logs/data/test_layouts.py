"""One run of FrozenLake, written as each tool would, is read as the same steps."""

import base64
import json
import os
import pickle

import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from minari.data_collector import EpisodeBuffer

from absel_verify import InputError, audit, fit
from absel_verify.logs.data.reading import read_log


def play(steps, seed=0, name="FrozenLake-v1", limit=8):
    env, rows, episode, step = gymnasium.make(name, max_episode_steps=limit), [], 0, 0
    env.action_space.seed(seed)
    state = env.reset(seed=seed)[0]
    while len(rows) < steps or step:
        action = int(env.action_space.sample())
        after, reward, terminated, truncated, _ = env.step(action)
        rows.append((episode, step, state, action, float(reward), after, terminated, truncated))
        state, step = after, step + 1
        if terminated or truncated:
            state, episode, step = env.reset()[0], episode + 1, 0
    names = "episode step state action reward after terminated truncated"
    return pd.DataFrame(rows, columns=names.split())


LAKE = play(1200)
DONE, TIMEOUT = LAKE.terminated | LAKE.truncated, LAKE.truncated & ~LAKE.terminated
FIRST, STEPS = LAKE.step == 0, LAKE[["state", "action", "reward"]]
EPISODES = [rows for _, rows in LAKE.groupby("episode")]
ARRAYS = {"observations": LAKE[["state"]].values, "actions": LAKE.action, "rewards": LAKE.reward}
BUFFER = ARRAYS | {"next_observations": LAKE[["after"]].values, "dones": DONE, "timeouts": TIMEOUT}


def assert_is_the_lake(source, terminals=True, finals=False, **options):
    """`terminals`: the log tells them from time limits. `finals`: it shows each last state."""
    log = read_log(source, **options)
    [state], [action], is_step = log.features.values(), log.actions.values(), log.ended >= 0
    assert (log.summary.rows, log.summary.episodes) == (len(LAKE), len(EPISODES))
    assert (log.summary.missing_cells, log.summary.gaps) == (0, 0)
    assert state[is_step].tolist() == LAKE.state.tolist()
    assert action[is_step].tolist() == LAKE.action.tolist()
    assert log.reward[is_step].tolist() == LAKE.reward.tolist()
    assert log.starts[is_step].tolist() == FIRST.tolist()
    assert log.ended[is_step].tolist() == (LAKE.terminated & terminals).tolist()
    shown = (TIMEOUT if terminals else DONE) & finals
    assert state[~is_step].tolist() == LAKE.after[shown].tolist()
    assert log.continues[is_step].tolist() == (~DONE | shown).tolist()
    assert bool(log.summary.unknown_ends) != terminals


def seen(rows):
    return np.append(rows.state, rows.after.iloc[-1])[:, None]


def rlds_steps():
    during = STEPS.assign(is_first=FIRST, is_last=False, is_terminal=False)
    last = during.assign(state=LAKE.after, action=0, reward=0.0, is_first=False, is_last=True)
    last = last.assign(is_terminal=LAKE.terminated)[DONE]
    return pd.concat([during, last]).sort_index(kind="stable").assign(discount=1.0)


def with_next(name, state="state"):
    table = STEPS.assign(done=DONE, timeout=TIMEOUT).rename(columns={"state": state})
    return table.assign(**{name: LAKE.after})


REAGENT = STEPS.drop(columns="state").assign(
    mdp_id=LAKE.episode,
    sequence_number=1000 + 37 * LAKE.index,
    action_probability=0.25,
    ds="2024-01-01",
)
LEROBOT = pd.DataFrame(
    {
        "observation.state": LAKE.state,
        "action": LAKE.action,
        "next.reward": LAKE.reward,
        "next.done": DONE | DONE.shift(-1, fill_value=False),
        "next.success": LAKE.reward > 0,
        "episode_index": LAKE.episode,
        "frame_index": LAKE.step,
        "timestamp": LAKE.step / 10,
        "index": LAKE.index,
        "task_index": 0,
    }
)
RLLIB_NAMES = "eps_id t obs actions rewards new_obs terminateds truncateds"
RLLIB = LAKE.set_axis(RLLIB_NAMES.split(), axis=1)
RLLIB = RLLIB.assign(dones=DONE, vf_preds=LAKE.after / 7, prev_actions=0, agent_index=0)

# Each with whether it tells terminal states, and whether it shows the last observations.
TABLES = {
    "done": (STEPS.assign(done=DONE), False, False),
    "Is Done": (STEPS.assign(**{"Is Done": DONE}), False, False),
    "done and timeout": (STEPS.assign(dones=DONE, timeouts=TIMEOUT), True, False),
    "done beside both flags": (LAKE.drop(columns="after").assign(done=DONE), True, False),
    "terminals that include timeouts": (
        STEPS.assign(terminals=DONE, timeouts=TIMEOUT),
        True,
        False,
    ),
    "a start flag": (STEPS.assign(episode_start=FIRST), False, False),
    "other names": (STEPS.assign(traj_id=LAKE.episode, timestep=LAKE.step)[::-1], False, False),
    "next_state": (with_next("next_state"), True, True),
    "nextObs": (with_next("nextObs", "obs"), True, True),
    "cell_new": (with_next("cell_new", "cell"), True, True),
    "s'": (with_next("s'", "s"), True, True),
    "obs2": (with_next("obs2", "obs"), True, True),
    "next_place beside cell": (with_next("next_place", "cell"), True, True),
    "the next start as next state": (
        with_next("x").assign(x=LAKE.state.shift(-1)).rename(columns={"x": "next_state"}),
        True,
        False,
    ),
    "RLDS": (rlds_steps(), True, True),
    "RLlib": (RLLIB, True, True),
    "LeRobot": (LEROBOT, False, False),
    "ReAgent": (REAGENT.assign(state_features_7=LAKE.state)[::-1], False, False),
}
FORMATS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "json": lambda table, path: table.to_json(path, orient="records", indent=1),
    "npz": lambda table, path: np.savez(path, **{k: [*table[k]] for k in table}),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_in_every_format(tmp_path, name):
    table, terminals, finals = TABLES[name]
    assert_is_the_lake(table, terminals, finals)
    for suffix, save in FORMATS.items():
        save(table, path := tmp_path / f"log.{suffix}")
        assert_is_the_lake(path, terminals, finals)


def test_a_buffer_with_a_tail_that_was_never_filled():
    padded = {k: np.concatenate([v, np.zeros_like(v)[:500]]) for k, v in BUFFER.items()}
    assert_is_the_lake(padded, finals=True)


@pytest.mark.parametrize("flag", ["is_first", "opens"])
def test_a_start_flag_given_as_the_episode(flag):
    assert_is_the_lake(STEPS.assign(**{flag: FIRST}), False, columns={"episode": flag})


def test_the_user_may_say_what_done_means():
    log = read_log(STEPS.assign(done=DONE), {"terminated": "done"})
    assert log.ended.tolist() == DONE.tolist()
    assert "done" in read_log(STEPS.assign(done=DONE), {"terminated": "none"}).features


def test_an_array_of_one_return_an_episode_is_not_read():
    returns = LAKE.groupby("episode").reward.sum()
    arrays = {"obs": LAKE.state, "actions": LAKE.action, "rewards": LAKE.reward}
    assert_is_the_lake(arrays | {"episode_starts": FIRST, "scores": returns, "seed": 3}, False)


def test_observations_with_one_more_row_an_episode():
    flags = {"terminations": LAKE.terminated, "truncations": LAKE.truncated}
    observations = np.concatenate([seen(rows) for rows in EPISODES])
    assert_is_the_lake(ARRAYS | flags | {"observations": observations}, finals=True)


def test_next_observations_are_matched_by_key():
    now, later = ({"row": x.values // 4, "column": x.values % 4} for x in (LAKE.state, LAKE.after))
    log = read_log(
        BUFFER | {"observations": now, "next_observations": dict(reversed(later.items()))}
    )
    assert (log.summary.episodes, log.summary.gaps) == (len(EPISODES), 0)
    assert log.features["observations_row"][log.ended < 0].tolist() == [*LAKE.after[TIMEOUT] // 4]


def test_a_d4rl_timeout_may_hide_a_terminal_state():
    flags = {"terminals": LAKE.terminated & ~LAKE.truncated, "timeouts": LAKE.truncated}
    log = read_log(ARRAYS | flags | {"next_observations": BUFFER["next_observations"]})
    assert log.end_known.tolist() == (~LAKE.truncated).tolist()


def packed(array, protocol):
    squeezed = pa.compress(pickle.dumps(array, protocol), "lz4", asbytes=True)
    return base64.b64encode(squeezed).decode()


@pytest.mark.parametrize("protocol", [None, 4, 5])
def test_rllibs_batches(tmp_path, protocol):
    for start in range(0, len(RLLIB), 200):
        batch = {"type": "SampleBatch"} | RLLIB[start : start + 200].to_dict("list")
        batch["infos"] = [{} for _ in batch["t"]]
        for key in ("obs", "new_obs") if protocol else ():
            batch[key] = packed(np.array(batch[key], np.float32)[:, None], protocol)
        with open(tmp_path / f"output-worker-1_{start // 1000}.json", "a") as file:
            print(json.dumps(batch), file=file)
    assert_is_the_lake(tmp_path, finals=True)
    assert read_log(tmp_path / "output-worker-1_0.json").summary.rows == 1000


def test_rllibs_packed_rows_are_read_and_run_no_code(tmp_path):
    rows = RLLIB.assign(
        **{k: [packed(np.array([x]), 5) for x in RLLIB[k]] for k in ("obs", "new_obs")}
    )
    assert_is_the_lake(rows, finals=True)

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="no plain array"):
        read_log(rows.assign(obs=packed(Trap(), 5)))
    assert not (tmp_path / "ran").exists()


def test_rlds_episodes_of_steps():
    steps = rlds_steps().rename(columns={"state": "observation"})
    episodes = [
        {"steps": one.to_dict("records")}
        for _, one in steps.groupby(steps.is_first.cumsum().values)
    ]
    assert_is_the_lake(episodes, finals=True)


def test_rewards_that_are_all_on_last_rows_are_not_thrown_away():
    table = STEPS.assign(
        reward=DONE * 1.0, is_first=FIRST, is_last=DONE, is_terminal=LAKE.terminated
    )
    assert read_log(table).reward.sum() == len(EPISODES)


def test_a_lerobot_folder(tmp_path):
    for folder in ("meta/episodes", "data/chunk-000", "videos"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "meta/info.json").write_text("{}")
    LAKE[:3].to_parquet(tmp_path / "meta/episodes/file-000.parquet")
    frames = LEROBOT.assign(
        **{"observation.images.top": [{"path": f"{k}.png"} for k in LAKE.index]}
    )
    for k in range(4):
        frames[400 * k : 400 * k + 400].to_parquet(tmp_path / f"data/chunk-000/file-00{k}.parquet")
    assert_is_the_lake(tmp_path, False)
    assert not read_log(LEROBOT.drop(columns="next.reward")).reward.any()


def test_reagents_maps_and_lists(tmp_path):
    features = pa.array([[(7, x)] for x in LAKE.state], pa.map_(pa.int64(), pa.float64()))
    table = pa.Table.from_pandas(REAGENT).append_column("state_features", features)
    table = table.append_column("possible_actions", [[["a"] * (1 + x % 3) for x in LAKE.state]])
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    assert_is_the_lake(tmp_path / "log.parquet", False)


def test_a_sparse_action():
    log = read_log(STEPS.assign(action=[{f"go{a}": 1.0} for a in LAKE.action]))
    assert log.actions["action"].codes.tolist() == LAKE.action.tolist()
    with pytest.raises(InputError, match="a part of the action is missing, most often 'action_go"):
        read_log(STEPS.assign(action=[{f"go{a}": k} for k, a in enumerate(LAKE.action)]))


def test_a_d3rlpy_dump(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update(columns=["observations", "actions", "rewards", "terminated"], version="2.1")
        file["num_episodes"] = len(EPISODES)
        for k, rows in enumerate(EPISODES):
            file[f"observations_{k}_0"], file[f"terminated_{k}"] = (
                rows.state.values[:, None],
                rows.terminated.any(),
            )
            file[f"actions_{k}"], file[f"rewards_{k}"] = (
                rows.action.values[:, None],
                rows.reward.values[:, None],
            )
    assert_is_the_lake(tmp_path / "log.h5")
    assert_is_the_lake(ARRAYS | {"terminals": LAKE.terminated, "episode_terminals": DONE})


def test_what_d3rlpy_writes(tmp_path):
    d3rlpy = pytest.importorskip("d3rlpy")
    arrays = [np.asarray(one) for one in (*ARRAYS.values(), LAKE.terminated, TIMEOUT)]
    with open(tmp_path / "log.h5", "w+b") as file:
        d3rlpy.dataset.MDPDataset(*arrays).dump(file)
    assert_is_the_lake(tmp_path / "log.h5")


def test_imitations_rollouts(tmp_path):
    rollouts = [
        {"obs": seen(rows).tolist(), "acts": [*rows.action], "rews": [*rows.reward]}
        | {"infos": ["{}"] * len(rows), "terminal": True}
        for rows in EPISODES
    ]
    table = pa.Table.from_pylist(rollouts)
    with pa.ipc.new_stream(tmp_path / "data-00000-of-00001.arrow", table.schema) as stream:
        stream.write_table(table)
    assert_is_the_lake(tmp_path, False, True)
    joined = {
        key: np.concatenate([one[key] for one in rollouts]) for key in ("obs", "acts", "rews")
    }
    others = {"terminal": [True] * len(EPISODES), "infos": np.full(len(LAKE), {})}
    np.savez(tmp_path / "log.npz", **joined, **others, indices=LAKE.index[FIRST][1:])
    assert_is_the_lake(tmp_path / "log.npz", False, True)


def test_what_imitation_writes(tmp_path):
    serialize = pytest.importorskip("imitation.data.serialize")
    rollouts = [
        serialize.TrajectoryWithRew(seen(rows), rows.action.values, None, True, rows.reward.values)
        for rows in EPISODES
    ]
    serialize.save(tmp_path, rollouts)
    assert_is_the_lake(tmp_path, False, True)
    assert_is_the_lake(rollouts, False, True)


@pytest.mark.filterwarnings("ignore")
def test_what_minari_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            observations=seen(rows)[:, 0],
            actions=rows.action.values,
            rewards=[*rows.reward],
            terminations=[*rows.terminated],
            truncations=[*rows.truncated],
        )
        for rows in EPISODES[:20]
    ]
    dataset = minari.create_dataset_from_buffers("lake/random-v0", buffers, "FrozenLake-v1")
    some = LAKE[LAKE.episode < 20]
    for source in (dataset, "minari:lake/random-v0"):
        log = read_log(source)
        assert (log.summary.rows, log.summary.episodes) == (len(some), 20)
        assert log.features["observations_0"][log.ended < 0].tolist() == [*some.after[TIMEOUT]]


def vector_run(name, mode, steps=400):
    envs = gymnasium.make_vec(
        name, 3, "sync", vector_kwargs={"autoreset_mode": mode}, max_episode_steps=12
    )
    envs.action_space.seed(0)
    observation, rows = envs.reset(seed=0)[0], []
    for _ in range(steps):
        after, *outcome, _ = envs.step(action := envs.action_space.sample())
        rows.append((observation, action, *outcome, after))
        observation = after
    names = "observations actions rewards terminations truncations next_observations"
    return dict(zip(names.split(), map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CartPole-v1", "Pendulum-v1", "Taxi-v4"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_what_a_vector_environment_gives(name, mode):
    arrays = vector_run(name, mode)
    ends = (arrays["terminations"] | arrays["truncations"])[:-1]
    steps = arrays["rewards"].size - ends.sum() * (mode == "NextStep")
    finals = (ends & ~arrays["terminations"][:-1]).sum() * (mode == "NextStep")
    in_turns = {key: one.reshape(-1, *one.shape[2:]) for key, one in arrays.items()}
    in_turns["env"] = np.resize(range(3), arrays["rewards"].size)
    for source in (arrays, in_turns):
        for ignore in ([], ["next_observations"]):
            log = read_log(source, ignore=ignore)
            assert (log.summary.rows, log.summary.gaps, (log.ended < 0).sum()) == (steps, 0, finals)
            assert log.starts.sum() == log.summary.episodes


def test_arrays_of_episodes_by_steps_are_not_taken_for_environments():
    cells = np.tile(np.arange(6), (50, 1))
    arrays = {"observations": cells, "actions": 0 * cells, "rewards": cells}
    assert read_log(arrays | {"dones": cells == 5}).features["observations_0"][:6].tolist() == [
        *range(6)
    ]
    with pytest.raises(InputError, match="which way time runs"):
        read_log(arrays)


@pytest.mark.parametrize("envs", [1, 3])
def test_what_stable_baselines3_writes(tmp_path, envs):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env

    def lakes():
        return make_vec_env(lambda: gymnasium.make("FrozenLake-v1", max_episode_steps=8), envs, 0)

    buffer = sb3.DQN("MlpPolicy", lakes(), buffer_size=2000, learning_starts=999, seed=0)
    buffer = buffer.learn(600).replay_buffer
    names = "observations next_observations actions rewards dones timeouts"
    np.savez(tmp_path / "log.npz", **{name: getattr(buffer, name) for name in names.split()})
    for source in (buffer, tmp_path / "log.npz"):
        log = read_log(source)
        assert (log.summary.gaps, len(log.features)) == (0, 1)
        assert log.summary.rows == pytest.approx(600, abs=envs)
        assert (log.ended == 1).sum() == buffer.dones.sum() - buffer.timeouts.sum()
    agent = sb3.PPO("MlpPolicy", lakes(), n_steps=128, n_epochs=1, seed=0).learn(1)
    log = read_log(agent.rollout_buffer)
    assert log.summary.episodes == agent.rollout_buffer.episode_starts.sum()
    assert not log.features["observations_0"][log.starts].any()
    assert set(log.reward[log.ended >= 0]) <= {0, 1}  # none with the critic's value added


@pytest.mark.parametrize("name", ["env", "worker", "env_id"])
@pytest.mark.parametrize("left_out", [[], ["episode"], ["step"], ["episode", "step"]])
def test_environments_in_turns(name, left_out):
    runs = [play(300, seed)[:300].assign(**{name: seed}) for seed in range(2)]
    log = read_log(pd.concat(runs).sort_index(kind="stable").drop(columns=["after", *left_out]))
    assert list(log.features) == ["state"]
    assert log.features["state"].tolist() == pd.concat(runs).state.tolist()
    assert log.starts.tolist() == (pd.concat(runs).step == 0).tolist()


def test_environments_in_no_fixed_turn_need_a_word_from_the_user():
    table = STEPS.assign(done=DONE, env=np.random.default_rng(0).integers(3, size=len(LAKE)))
    with pytest.raises(InputError, match="pass --episode 'env'"):
        read_log(table)
    assert "env" in read_log(table, {"episode": "none"}).features


def echo(rows=3000):
    """The next value tends to repeat the one before the current."""
    x, rng = [0, 1], np.random.default_rng(0)
    for _ in range(rows):
        x.append(x[-2] if rng.random() < 0.8 else 1 - x[-2])
    return pd.DataFrame({"state": x[:-1], "action": 0, "reward": 0, "next_state": x[1:]})


def test_the_future_does_not_make_a_log_markov():
    assert audit(echo()).abstractions[0].markov == "rejected"
    assert fit(echo()).log.features == ("state",)
    assert list(read_log(echo().assign(x=0, next_x=0), ignore=["x"]).features) == ["state"]


@pytest.mark.parametrize("table", [echo(), with_next("next_state"), RLLIB.drop(columns="t")])
def test_shuffled_rows_are_refused(table):
    with pytest.raises(InputError, match="out of order"):
        read_log(table.sample(frac=1, random_state=0))


def test_a_violation_that_only_the_last_observation_shows():
    cues = np.random.default_rng(0).integers(1, 3, size=500)
    episodes = [
        {"observations": [cue, 0, cue], "actions": [0, 0], "rewards": [0, 0], "truncations": [0, 1]}
        for cue in cues.tolist()
    ]
    assert audit(episodes).abstractions[0].markov == "rejected"


def test_time_limits_are_not_taken_for_terminal_states():
    """They come at a fixed step, so the step number would predict them."""
    lake = play(6000)
    arrays = {"observations": lake.state, "actions": lake.action, "rewards": lake.reward}
    done = lake.terminated | lake.truncated
    buffer = {"dones": done, "timeouts": done & ~lake.terminated, "next_observations": lake.after}
    assert audit(arrays | {"dones": done}).abstractions[0].markov != "rejected"
    assert audit(arrays | buffer).abstractions[0].markov != "rejected"
    assert audit(arrays | {"terminals": done}).abstractions[0].markov == "rejected"


def test_ends_of_unknown_kind_pass_where_known_ones_do():
    lake = play(20_000)
    steps, done = lake[["state", "action", "reward"]], lake.terminated | lake.truncated
    assert audit(lake.drop(columns="after")).outcome == "passed"
    assert audit(steps.assign(done=done)).outcome == "passed"


def test_a_few_open_rewards_at_ends_of_unknown_kind_give_no_tick():
    rng, cell = np.random.default_rng(0), np.tile(np.arange(200), 60)
    is_last, action = cell == 199, rng.integers(2, size=len(cell))
    reward = is_last * rng.integers(2, size=len(cell))
    log = {"place": cell // 50 + is_last, "action": action, "reward": reward, "done": is_last}
    assert audit(log).outcome != "passed"


def test_features_with_telling_names_stay_features():
    rng = np.random.default_rng(0)
    names = ["done", "terminal", "first", "env", "new_orders", "next_pipe", "timestep", "t"]
    drawn = {name: rng.integers(2, size=len(LAKE)) for name in [*names, "orders"]}
    table = LAKE.drop(columns="after").assign(
        **drawn, previous_state=LAKE.state.shift(fill_value=0)
    )
    assert set(read_log(table).features) == {"state", "previous_state", *drawn}


def test_starts_that_earn_nothing_are_no_reset_rows():
    cell, cue = np.resize(range(4), 2000), np.random.default_rng(0).integers(5, 9, size=2000)
    table = pd.DataFrame({"seen": np.where(cell, cell, cue), "action": 0, "reward": cell > 0})
    assert read_log(table.assign(terminated=cell == 3)).summary.rows == 2000


def test_a_log_that_begins_midway_has_no_reset_rows_either():
    """Its first row pays and no start does, but each start goes on into the next row."""
    cell, cue = np.resize(range(4), 2000), np.random.default_rng(0).integers(9, size=500).repeat(4)
    table = pd.DataFrame({"cue": cue, "action": 0, "reward": cell > 0, "terminated": cell == 3})
    assert read_log(table[2:]).summary.rows == 1998


def test_a_shift_register_is_not_the_future():
    bits = np.random.default_rng(0).integers(2, size=300)
    table = pd.DataFrame({f"s{k}": np.roll(bits, -k) for k in (1, 2, 3)})
    assert len(read_log(table.assign(action=0, reward=0)).features) == 3


def test_round_rewards_at_a_rollout_buffers_longest_ends_are_used():
    arrays = ARRAYS | {"episode_starts": FIRST, "advantages": LAKE.reward}
    assert_is_the_lake(arrays, False)
    log = read_log(arrays | {"rewards": LAKE.reward + 0.123456 * TIMEOUT})
    assert set(log.reward[log.ended >= 0]) <= {0, 1}
