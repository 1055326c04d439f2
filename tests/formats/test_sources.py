import os
import pkgutil

import gymnasium
import pandas as pd
import pytest

from absel_verify import (
    InputError,
    Model,
    from_arrays,
    from_pgmpy,
    load,
    save,
    selection_task,
    to_pgmpy,
)
from absel_verify.formats.sources import FORMATS, is_simulator, simulator_of

LAMP = "components: {lamp: {values: [0, 1], start: 0, next: 1 - lamp}}\n"
CHAIN = "discount: 0.5 states: 2 actions: 1 T: 0 identity"


def piped(text):
    reading, writing = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    return f"/dev/fd/{reading}"


def test_every_entry_names_functions_that_exist():
    for name in filter(None, [name for f in FORMATS.values() for name in (f.read, f.named)]):
        assert callable(pkgutil.resolve_name(name))


def test_a_pipe_is_a_model_file_unless_its_format_is_named():
    assert list(load(piped(LAMP)).components) == ["lamp"]
    assert list(load(f"pomdp:{piped(CHAIN)}").components) == ["state"]
    with pytest.raises(InputError, match="as in pomdp:FILE"):
        load(piped(CHAIN))
    with pytest.raises(InputError, match=r":1: .*unknown key 'strat'"):
        load(piped(LAMP.replace("start", "strat")))


@pytest.mark.parametrize(("name", "text"), [("m.txt", LAMP), ("m", LAMP), ("M.POMDP", CHAIN)])
def test_files_by_other_names(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert len(load(tmp_path / name).components) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.hdf5", b"\x89HDF\r\n\x1a\n\0\0"),
        ("m.pm2", b"mdp\nmodule m\n  x : [0..1] init 0;\nendmodule\n"),
        ("m.pkl", b"\x80\x04\x95"),
        ("log.csv", b"x,action,reward\n"),
    ],
)
def test_other_formats_get_the_list_of_those_that_are_read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as caught:
        load(tmp_path / name)
    assert all(known.shown in caught.value.fix for known in FORMATS.values())


def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(InputError, match="not written"):
        save(load("inventory"), tmp_path / "m.pomdp")
    assert not list(tmp_path.iterdir())


def test_a_module_may_be_named_like_a_format(tmp_path, monkeypatch):
    (tmp_path / "pomdp.py").write_text(
        "import absel_verify\nmake = lambda: absel_verify.load('ring')"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert load("pomdp:make").name == "ring"


def test_models_are_told_from_logs():
    models = ["m.yaml", "m.pomdp", "ring", "gym:Taxi-v4", "rddl:a/1", "select:ring", "mine:make"]
    models += [load("inventory"), {"components": {}}, gymnasium.make("CartPole-v1")]
    logs = ["log.csv", "log.hdf5", "minari:pointmaze", "minari:D4RL/door/human-v2", piped(LAMP)]
    logs += [{"observations": []}, pd.DataFrame({"step": [0], "P": [1]})]
    assert all(map(is_simulator, models))
    assert not any(map(is_simulator, logs))


def test_a_simulator_is_the_environment_itself_unless_it_is_read_as_a_model():
    assert isinstance(simulator_of("gym:FrozenLake-v1", {"is_slippery": False}), gymnasium.Env)
    assert isinstance(simulator_of("gym:FrozenLake-v1", {"horizon": 5}), Model)
    assert isinstance(simulator_of("select:two-arm-bandit"), Model)


def test_an_estimated_model_stays_one_wherever_it_goes(tmp_path):
    model = from_arrays([[[1.0]]], [1], estimated="from 9 steps", abstractions={"all": ["state"]})
    copies = [from_pgmpy(to_pgmpy(model)), selection_task(model)]
    for name in ("m.yaml", "m.npz"):
        save(model, tmp_path / name)
        copies.append(load(tmp_path / name, constants={"horizon": 2} if "npz" in name else {}))
    assert {copy.summary.estimated for copy in copies} == {"from 9 steps"}
