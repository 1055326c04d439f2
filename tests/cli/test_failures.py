"""Status 1 means that something was refuted, and never that the program failed."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from absel_verify.cli.failures import TRACEBACK_VARIABLE
from absel_verify.core.compiling import cached_njit
from absel_verify.core.files import shipped_folder

ROOT = Path(__file__).parents[2]
CHECK = [sys.executable, "-m", "absel_verify", "check", "--verdict-only"]


def run(*arguments, **streams):
    return subprocess.run(
        [*CHECK, *arguments], stderr=subprocess.PIPE, text=True, cwd=ROOT, **streams
    )


def plant(monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("absel_verify.cli.output.page_of", fail)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyError("planted\nbug"), 4, f"Set {TRACEBACK_VARIABLE}=1"),
        (EOFError(), 4, "a bug in absel-verify"),
        (RecursionError(), 4, "a bug in absel-verify"),
        (FileNotFoundError(2, "planted"), 4, "a bug in absel-verify"),
        (MemoryError(), 4, "out of memory"),
        (SystemExit(0), 2, "called exit(0)"),
        (SystemExit(1), 2, "called exit(1)"),
    ],
)
def test_a_crash_is_one_line_and_no_verdict(cli, monkeypatch, error, status, message):
    plant(monkeypatch, error)
    done = cli("check", "two-arm-bandit", "--verdict-only")
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert message in done.err


def test_the_traceback_can_be_seen(cli, monkeypatch):
    plant(monkeypatch, KeyError("planted"))
    monkeypatch.setenv(TRACEBACK_VARIABLE, "1")
    done = cli("check", "two-arm-bandit", "--verdict-only")
    assert (done.status, "Traceback" in done.err) == (4, True)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize("arguments", [["--json"], [], ["--junit", "/dev/full"]])
def test_a_full_disk_is_status_2(arguments):
    with open(os.devnull if "--junit" in arguments else "/dev/full", "w") as output:
        done = run("inventory", *arguments, stdout=output)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize("arguments", [["--json"], []])
def test_a_closed_pipe_ends_it_quietly_and_the_files_are_written(arguments, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = run("inventory", *arguments, "--junit", tmp_path / "out.xml", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")
    assert "<failure" in (tmp_path / "out.xml").read_text()


def test_a_model_comes_from_a_pipe_and_a_report_goes_to_one():
    model = (shipped_folder("models") / "two-arm-bandit.yaml").read_text()
    done = run("/dev/stdin", "--markdown", "/dev/stdout", input=model, stdout=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, "")
    assert "<sub>Version" in done.stdout


@pytest.mark.parametrize("on_a_terminal", [True, False])
def test_progress_is_for_terminals_only(cli, monkeypatch, on_a_terminal):
    monkeypatch.setattr("absel_verify.cli.status_line._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_a_terminal)
    assert bool(cli("check", "inventory", "--verdict-only").err) == on_a_terminal


@pytest.mark.parametrize("command", [[], ["check"]])
def test_a_flag_is_shown_with_no_value(cli, command):
    shown = cli(*command, "--help").out
    assert "--help" in shown
    assert "bool" not in shown.lower()


def test_compiled_code_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    def double(x):
        return 2 * x

    with pytest.raises(RuntimeError):
        numba.njit(cache=True)(double)
    assert cached_njit()(double)(21) == 42
