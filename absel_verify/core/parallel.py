"""One piece of work on many seeds or items: here, on several cores, or on a Dask cluster."""

from __future__ import annotations

import json
import queue
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from absel_verify.core import seed_store
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.version import __version__

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10.0
_NO_WORKER_SECONDS = 60.0

Work = Callable[[int], Any]
Finished = Generator[tuple[int, R], None, None]  # each item's position and result, as it finishes


@dataclass(frozen=True)
class RunOptions:
    """Where runs happen. None of this changes a result.

    `workers` counts local processes, and None is one for each core. `scheduler` is the address of
    a Dask scheduler to use instead. `resume` is a file that keeps each seed as it finishes.
    """

    workers: int | None = 1
    scheduler: str | None = None
    resume: PathLike | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}", "Use 1 or more.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("the scheduler's address is empty", "Write tcp://HOST:PORT.")


IN_THIS_PROCESS = RunOptions()


def seeds_from(seed: int, count: int) -> list[int]:
    """`count` unrelated 64-bit seeds. A larger count begins with the same ones."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist()


def run_seeds(
    work: Work,
    seeds: Iterable[int],
    *,
    name: str,
    inputs: Any,
    options: RunOptions = IN_THIS_PROCESS,
) -> list[Any]:
    """`[work(seed) for seed in seeds]`, with progress under `name`.

    `work` draws only from its seed and returns JSON data, in which NumPy values may stand. Results
    always come back as JSON data (tuples and arrays as lists), so a stored one equals a fresh one.
    `inputs` is JSON data for all else that decides them: a store that holds `name` with other
    inputs is refused. One store can hold many names.
    """
    wanted = [int(seed) for seed in seeds]
    distinct = list(dict.fromkeys(wanted))
    with seed_store.opened(options.resume) as store:
        results = seed_store.claim(store, name, inputs, options.resume)
        missing = [seed for seed in distinct if seed not in results]
        done = len(distinct) - len(missing)
        if missing:
            announce(f"{name}: {done:,} of {len(distinct):,}")
            with closing(_finish(partial(_as_text, work), missing, options)) as finished:
                for position, text in finished:
                    seed = missing[position]
                    seed_store.keep(store, name, seed, text)
                    results[seed] = json.loads(text)
                    done += 1
                    announce(f"{name}: {done:,} of {len(distinct):,}")
    return [results[seed] for seed in wanted]


def run_all(
    work: Callable[[T], R], items: Sequence[T], *, name: str, options: RunOptions = IN_THIS_PROCESS
) -> list[R]:
    """`[work(item) for item in items]`, with progress under `name`. All three may be pickled."""
    results: dict[int, R] = {}
    with closing(_finish(work, items, options)) as finished:
        for position, result in finished:
            results[position] = result
            announce(f"{name}: {len(results):,} of {len(items):,}")
    return [results[position] for position in range(len(items))]


def _as_text(work: Work, seed: int) -> str:
    return seed_store.as_json(work(seed))


def _run_one(work: Callable[[T], R], position: int, item: T) -> tuple[int, R]:
    return position, work(item)


def _finish(work: Callable[[T], R], items: Sequence[T], options: RunOptions) -> Finished[R]:
    if options.scheduler:
        return _on_cluster(work, items, options.scheduler)
    if options.workers == 1 or len(items) <= 1:
        return (_run_one(work, *pair) for pair in enumerate(items))
    return _on_cores(work, items, options.workers)


def _on_cores(work: Callable[[T], R], items: Sequence[T], workers: int | None) -> Finished[R]:
    import warnings
    from concurrent.futures import BrokenExecutor

    from joblib import Parallel, delayed

    parallel = Parallel(workers or -1, return_as="generator_unordered")
    try:
        with warnings.catch_warnings():
            # After Ctrl-C joblib would advise on the tasks that it has dropped.
            warnings.filterwarnings("ignore", r"\d+ tasks", UserWarning)
            yield from parallel(delayed(_run_one)(work, *pair) for pair in enumerate(items))
    except BrokenExecutor as error:
        raise InputError(
            "a worker process died, perhaps for lack of memory",
            "Use fewer --workers; --resume FILE keeps the finished seeds.",
        ) from error


def _on_cluster(work: Callable[[T], R], items: Sequence[T], address: str) -> Finished[R]:
    # Not joblib's Dask backend: that waits for ever once the scheduler gives up on a task.
    place = Place(part=f"scheduler {address}")
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        fix = "Install it with: pip install 'dask[distributed]'"
        raise InputError("Dask is not installed", fix, place) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        fix = "Give the address that `dask scheduler` prints, as tcp://HOST:PORT."
        raise InputError(f"cannot connect ({error})", fix, place) from None
    again = "Mend the cluster and run again; --resume FILE keeps the finished seeds."
    with client:
        arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        futures = [
            client.submit(_run_there, partial(_run_one, work, *pair), __version__, pure=False)
            for pair in enumerate(items)
        ]
        for future in futures:
            future.add_done_callback(arrived.put)
        for _ in futures:
            future = _next_arrival(arrived, client, again, place)
            if future.cancelled():
                raise InputError("the cluster went away or cancelled the work", again, place)
            try:
                yield future.result()
            except KilledWorker:
                raise InputError("workers keep dying on the same seed", again, place) from None


def _run_there(task: Callable[[], R], version: str) -> R:
    if version != __version__:
        cause = f"a worker has absel-verify {__version__}, and this is {version}"
        raise InputError(cause, "Install the same version on the cluster.")
    return task()


def _next_arrival(arrived: queue.SimpleQueue[Any], client: Any, fix: str, place: Place) -> Any:
    staffed_at = time.monotonic()
    while True:
        try:
            return arrived.get(timeout=min(1.0, _NO_WORKER_SECONDS))
        except queue.Empty:
            try:
                staffed = client.status == "running" and client.nthreads()
            except (OSError, RuntimeError):
                staffed = False
        if staffed:
            staffed_at = time.monotonic()
        elif time.monotonic() - staffed_at > _NO_WORKER_SECONDS:
            raise InputError(f"no worker for {_NO_WORKER_SECONDS:g} seconds", fix, place)
        else:
            announce("waiting for the cluster to have a worker")
