"""No output costs the user a file, and outputs go where other tools would put them."""

import os
import shutil
import stat
import threading

import pytest

from absel_verify.core.errors import InputError
from absel_verify.core.files import protecting, read_text, replacing, shipped_folder, write_text

LOG = "x,action,reward\n" + "0,a,1\n1,a,0\n" * 50


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("pump.yaml", "pump", "pump.md"):
        shutil.copy(shipped_folder("models") / "two-arm-bandit.yaml", name)
    for name in ("log.csv", "log.txt"):
        (tmp_path / name).write_text(LOG)
    (tmp_path / "policy.csv").write_text("action\na1\n")
    (tmp_path / "proof.json").write_text('{\n "format": 1,\n "kind": "certificate"}')
    (tmp_path / "maker.py").write_text("def make():\n    raise AssertionError\n")
    (tmp_path / "notes.md").write_text("Run absel-verify before each release.")
    os.symlink("pump.yaml", "link.html")
    os.link("pump.yaml", "hard.html")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check pump.yaml --html pump.yaml", "it is an input"),
        ("check pump.yaml --html ./sub/../pump.yaml", "it is an input"),
        ("check pump.yaml --html link.html", "it is an input"),
        ("check pump.yaml --html hard.html", "it is an input"),
        ("check select:pump.yaml --junit pump.yaml", "it is an input"),
        ("check maker:make --html maker.py", "it is an input"),
        ("audit log.csv --markdown log.csv", "it is an input"),
        ("fit log.csv --out log.csv", "it is an input"),
        ("evaluate pump.yaml --policy policy.csv --junit policy.csv", "it is an input"),
        ("recheck pump.yaml proof.json --coq-file proof.json", "it is an input"),
        ("report proof.json --html proof.json", "it is an input"),
        ("check pump.yaml --html x --junit ./x", "--html and --junit would both write it"),
        ("fit log.csv --out new.yaml --html new.yaml", "would both write it"),
        ("check --markdown pump.yaml inventory", "--force"),
        ("check --markdown pump inventory", "--force"),
        ("check --markdown pump.md inventory", "--force"),
        ("check --html link.html inventory", "--force"),
        ("check --html log.txt inventory", "--force"),
        ("check --junit policy.csv inventory", "--force"),
        ("check --junit proof.json inventory", "--force"),
        ("check inventory --markdown notes.md", "--force"),
        ("regress --learner q-learning --save-baseline proof.json", "--force"),
        ("fit log.csv --out pump.yaml", "--force"),
        ("simulate pump.yaml --steps 5 --out log.csv", "--force"),
        ("suggest pump.yaml --labels-out policy.csv", "--force"),
        ("check inventory --html pump.yaml --set x=1 --instance pump.yaml --force", "an input"),
        ("check inventory --html .", "it is a folder"),
    ],
)
def test_it_is_refused_and_no_file_changes(cli, folder, command, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    run = cli(*command.split())
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("option", ["--html", "--markdown", "--junit"])
def test_a_report_replaces_a_report_whatever_it_is_called(cli, option):
    for _ in range(2):
        assert cli("check", "pump.yaml", "--verdict-only", option, "out.json").status == 0


def test_a_command_can_be_repeated_but_replaces_other_content_only_by_force(cli, folder):
    command = "simulate", "pump.yaml", "--steps", 20, "--out", "new.csv"
    assert [cli(*command).status for _ in range(2)] == [0, 0]
    first = (folder / "new.csv").read_text()
    assert (cli(*command, "--seed", 1).status, (folder / "new.csv").read_text()) == (2, first)
    assert cli(*command, "--seed", 1, "--force").status == 0
    assert (folder / "new.csv").read_text() != first


def test_a_file_that_is_named_late_is_protected_too(folder):
    with protecting(["log.csv", "no such file", 7]), pytest.raises(InputError, match="an input"):
        write_text(folder / "log.csv", "")
    assert (folder / "log.csv").read_text() == LOG


def test_a_link_is_written_through_and_the_mode_stays(folder):
    (target := folder / "private.html").write_text("old")
    target.chmod(0o600)
    os.symlink(target, "latest.html")
    write_text("latest.html", "new")
    assert (os.path.islink("latest.html"), target.read_text()) == (True, "new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_written_into_and_read_from():
    os.mkfifo("pipe")
    (writer := threading.Thread(target=write_text, args=("pipe", "through"))).start()
    assert read_text("pipe", max_bytes=100) == "through"
    writer.join()
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_an_endless_input_is_refused():
    with pytest.raises(InputError, match="over the limit of 100 bytes"):
        read_text("/dev/zero", max_bytes=100)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(folder):
    before = set(folder.iterdir())
    with pytest.raises(ZeroDivisionError), replacing("log.csv") as scratch:
        scratch.write_text("half")
        raise ZeroDivisionError
    assert (set(folder.iterdir()), (folder / "log.csv").read_text()) == (before, LOG)
