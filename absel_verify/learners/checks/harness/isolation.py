"""Running a user's learner in a process of its own, so that whatever it does has a stated cause.

This is no way to run in parallel: each worker of `core.parallel` keeps one such process. A pool
could not say where a learner hangs or why it died, and would lose the other jobs with it.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import cloudpickle

from absel_verify.core.errors import InputError
from absel_verify.learners.interface import LearnerFault
from absel_verify.learners.world import World

T = TypeVar("T")

SECONDS_TO_LOAD = 120.0
STEPS_A_TIMEOUT = 1_000

_PACKAGE = str(Path(__file__).parents[3])
_LONGEST_MESSAGE = 300
_TOO_SLOW = 75  # an exit status
_CHILD = f"import sys; sys.path[:0] = sys.argv[1:]; from {__name__} import _serve; _serve()"

_this_thread = threading.local()


class LearnerHangs(LearnerFault):
    """It took no step in all the time allowed. The phrase says where it was."""


class LearnerIsSlow(LearnerFault):
    """It was still taking steps when its time ran out."""


class Watchdog:
    """Ends the process of a learner that is stuck, or too slow.

    For the first it relies on `faulthandler`, which needs no help from Python code.
    """

    def __init__(self, stack: BinaryIO) -> None:
        self._stack, self._lock = stack, threading.Lock()
        self.world: World | None = None
        threading.Thread(target=self._keep_watch, daemon=True).start()

    def allow(self, seconds: float, world: World | None = None, timeout: float = 0) -> None:
        """Wait so long for the first step in `world`, and then `timeout` for each thousand."""
        with self._lock:
            self.world, self._timeout, self._steps, self._due = world, timeout, 0, 1
            faulthandler.dump_traceback_later(seconds, exit=True, file=self._stack)

    def rest(self) -> None:
        with self._lock:
            self.world = None
            faulthandler.cancel_dump_traceback_later()

    def _keep_watch(self) -> None:
        deadline = 0.0
        while True:
            time.sleep(0.1)
            with self._lock:
                if self.world is None or self.world.time == self._steps:
                    continue
                self._steps = self.world.time
                faulthandler.dump_traceback_later(self._timeout, exit=True, file=self._stack)
                if self._steps >= self._due:
                    self._due = self._steps + STEPS_A_TIMEOUT
                    deadline = time.monotonic() + self._timeout
                elif time.monotonic() > deadline:
                    os._exit(_TOO_SLOW)


class _Child:
    """A process that serves one learner, so that its libraries are imported once."""

    def __init__(self, owner: str) -> None:
        resources = ExitStack()
        self.owner, self.end = owner, weakref.finalize(self, resources.close)
        self.stack = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command, pipe = [sys.executable, "-P", "-c", _CHILD, *sys.path], subprocess.PIPE
        resources.enter_context(suppress(BrokenPipeError))
        self.process = resources.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.stack)
        )
        resources.callback(self.process.kill)

    def ask(self, work: Callable[[Watchdog], T]) -> T | InputError:
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(cloudpickle.dumps(work), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            status = self.process.wait()
        except BaseException:
            self.end()
            raise
        self.stack.seek(0)
        text = self.stack.read().decode(errors="replace")
        frames = re.findall(r'File "(.*)", line (\d+) in (.*)', text.split("\n\n")[-1])
        if status == _TOO_SLOW:
            return LearnerIsSlow("it is slow")
        if text.startswith("Timeout"):
            return LearnerHangs(f"it hangs{_where(frames)}")
        cause = text.partition("\n")[0] or f"exit status {status}"
        return LearnerFault(f"its process died ({cause}){_where(frames)}")


def is_child() -> bool:
    """Whether this is the new process, which imports the learner's module once more."""
    return _CHILD in sys.orig_argv


def guarded(work: Callable[[Watchdog], T], owner: str) -> T:
    """`work(watchdog)` in the process of `owner`, whose output is dropped."""
    if is_child():
        raise LearnerFault('it calls regress when imported; guard that with __name__ == "__main__"')
    child = getattr(_this_thread, "child", None)
    if child is None or child.owner != owner or child.process.poll() is not None:
        release()
        child = _this_thread.child = _Child(owner)
    if isinstance(answer := child.ask(work), InputError):
        raise answer
    return answer


def release() -> None:
    if child := vars(_this_thread).pop("child", None):
        child.end()


def phrase_of(error: BaseException) -> str:
    if isinstance(error, LearnerFault):
        return str(error).removesuffix(".")
    frames = [(f.filename, f.lineno, f.name) for f in traceback.extract_tb(error.__traceback__)]
    message = " ".join(traceback.format_exception_only(error)[-1].split())
    return f"it raised {message[:_LONGEST_MESSAGE]}{_where(frames[::-1])}"


def _where(frames: Sequence[tuple[str, object, str]]) -> str:
    """The innermost of the frames, newest first, in the file that this package called."""
    theirs = [frame for frame in frames if not frame[0].startswith((_PACKAGE, "<"))]
    if not theirs:
        return ""
    file, line, function = next(frame for frame in theirs if frame[0] == theirs[-1][0])
    return f" in {function} ({Path(file).name}:{line})"


def _serve() -> None:
    jobs, answers, stack = (os.fdopen(os.dup(k), mode) for k, mode in enumerate(("rb", "wb", "wb")))
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if hasattr(os, "register_at_fork"):
        # A process that the learner forks would hold the pipe open, and hide this one's death.
        os.register_at_fork(after_in_child=answers.close)
    stack.truncate(stack.seek(0))
    faulthandler.enable(stack)
    watchdog = Watchdog(stack)  # type: ignore[arg-type]
    try:
        while True:
            job = pickle.load(jobs)
            watchdog.allow(SECONDS_TO_LOAD)
            try:
                answer = pickle.loads(job)(watchdog)
            except InputError as error:
                answer = error
            except BaseException as error:  # a learner may raise anything, SystemExit too
                answer = LearnerFault(phrase_of(error))
            watchdog.rest()
            pickle.dump(answer, answers)
            answers.flush()
    finally:
        os._exit(0)  # threads that a learner left running must not keep the process alive
