import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

from absel_verify import InputError
from absel_verify.core import parallel as runs
from absel_verify.core.parallel import RunOptions, run_seeds, seeds_from
from absel_verify.core.progress import listening

SEEDS = seeds_from(0, 6)
EXPECTED = [np.random.default_rng(seed).random(2).tolist() for seed in SEEDS]


def drawing(first=lambda seed: None):
    """Work as a closure, which is sent by value: workers cannot import this file."""

    def work(seed):
        first(seed)
        return np.random.default_rng(seed).random(2)

    return work


def run(work=None, seeds=SEEDS, name="draws", inputs=None, **options):
    inputs = inputs or {"size": 2}
    return run_seeds(
        work or drawing(), seeds, name=name, inputs=inputs, options=RunOptions(**options)
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_results_depend_on_the_seed_alone(workers):
    assert run(workers=workers) == EXPECTED
    assert run(seeds=[*SEEDS[::-1], SEEDS[0]], workers=workers) == [*EXPECTED[::-1], EXPECTED[0]]


def test_more_seeds_begin_with_the_same_ones():
    assert seeds_from(0, 9)[:6] == SEEDS and not set(seeds_from(1, 9)) & set(SEEDS)


def test_progress_counts_the_seeds():
    heard = []
    with listening(heard.append):
        run()
    assert heard == [f"draws: {done} of 6" for done in range(7)]


def test_a_killed_run_keeps_its_seeds_and_resumes(tmp_path):
    store = tmp_path / "new folder" / "seeds.db"
    script = f"""
import os, signal, numpy
from absel_verify.core.parallel import RunOptions, run_seeds
def work(seed):
    if seed == {SEEDS[4]}:
        os.kill(os.getpid(), signal.SIGKILL)
    return numpy.random.default_rng(seed).random(2)
options = RunOptions(resume={str(store)!r})
run_seeds(work, {SEEDS}, name="draws", inputs={{"size": 2}}, options=options)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    ran = []
    assert run(drawing(ran.append), resume=store) == EXPECTED
    assert ran == SEEDS[4:]


def test_a_store_refuses_other_work_and_keeps_names_apart(tmp_path, monkeypatch):
    store = tmp_path / "seeds.db"
    run(resume=store)
    assert run(lambda seed: 0, name="zeros", resume=store) == [0] * 6
    with pytest.raises(InputError, match=r"other work \(it differs in: size\)"):
        run(inputs={"size": 3}, resume=store)
    monkeypatch.setattr("absel_verify.core.seed_store.__version__", "0.0.0")
    with pytest.raises(InputError, match="differs in: absel-verify version"):
        run(resume=store)


def test_a_store_of_another_format_is_refused(tmp_path):
    run(resume=tmp_path / "seeds.db")
    with closing(sqlite3.connect(tmp_path / "seeds.db")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99"):
        run(resume=tmp_path / "seeds.db")


@pytest.mark.parametrize("kind", ["text", "one byte", "database", "cut short", "damaged row"])
def test_another_file_is_refused_and_left_alone(tmp_path, kind):
    path = tmp_path / "file"
    if kind in ("cut short", "damaged row"):
        run(resume=path)
    if kind == "cut short":
        path.write_bytes(path.read_bytes()[:6000])
    elif kind in ("database", "damaged row"):
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute(
                "CREATE TABLE t (x)" if kind == "database" else "UPDATE results SET result = '['"
            )
    else:
        path.write_text("x" if kind == "one byte" else "my notes\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match="Give --resume a new file"):
        run(resume=path)
    assert path.read_bytes() == before


def test_a_folder_is_no_store(tmp_path):
    with pytest.raises(InputError, match="cannot keep finished seeds"):
        run(resume=tmp_path)


def test_a_local_worker_that_dies_is_reported():
    with pytest.raises(InputError, match="a worker process died"):
        run(drawing(lambda seed: os._exit(1)), workers=2)


def test_a_cluster_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"dask\[distributed\]"):
        run(scheduler="tcp://127.0.0.1:0")


def local_cluster(workers, **options):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", **options},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2, allowed_failures=1) as started:
        yield started


def test_a_cluster_gives_the_same_results(cluster, cli):
    address = cluster.scheduler_address
    assert run(scheduler=address) == EXPECTED
    assert os.getpid() not in run(lambda seed: os.getpid(), scheduler=address)
    command = ("reproduce", "bandits", "--runs", 3, "--json")
    assert cli(*command, "--scheduler", address).json["rows"] == cli(*command).json["rows"]


def test_an_error_on_a_worker_reaches_the_caller(cluster):
    with pytest.raises(ZeroDivisionError):
        run(lambda seed: 1 // 0, scheduler=cluster.scheduler_address)


def test_a_worker_that_dies_costs_no_result(cluster, tmp_path):
    died, fatal = tmp_path / "died", SEEDS[3]

    def die_once(seed):
        if seed == fatal and not died.exists():
            died.touch()
            os._exit(1)

    assert run(drawing(die_once), scheduler=cluster.scheduler_address) == EXPECTED
    assert died.exists()


def test_a_seed_that_kills_every_worker_ends_the_run(cluster):
    with pytest.raises(InputError, match="workers keep dying"):
        run(lambda seed: os._exit(1), seeds=[1], scheduler=cluster.scheduler_address)


def test_a_cluster_without_workers_ends_the_run(monkeypatch):
    monkeypatch.setattr(runs, "_NO_WORKER_SECONDS", 0.2)
    with local_cluster(0) as empty, pytest.raises(InputError, match="no worker for"):
        run(scheduler=empty.scheduler_address)


def test_a_scheduler_that_goes_away_ends_the_run(monkeypatch):
    monkeypatch.setattr(runs, "_CONNECT_SECONDS", 2)
    with local_cluster(0) as leaving:
        closer = threading.Thread(target=leaving.close)

        def close_once_waiting(message):
            if message.startswith("waiting") and closer.ident is None:
                closer.start()

        with listening(close_once_waiting), pytest.raises(InputError, match="went away"):
            run(scheduler=leaving.scheduler_address)
        closer.join()


def test_an_address_without_a_scheduler_is_bad_input(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(runs, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot connect"):
            run(scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


@pytest.mark.parametrize("workers", [1, 2])
def test_any_items_come_back_in_order_and_as_they_are(workers):
    items = [{3}, {1}, {3}, set()]
    found = runs.run_all(frozenset, items, name="sets", options=runs.RunOptions(workers))
    assert found == list(map(frozenset, items))
