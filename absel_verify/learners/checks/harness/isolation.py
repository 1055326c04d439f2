"""Running a user's learner in a process of its own, so that whatever it does has a stated cause.

The child times itself with `faulthandler`, whose watchdog needs no help from Python code: it
writes where the learner is stuck and ends the process.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import re
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from absel_verify.core.errors import InputError
from absel_verify.learners.environment import BadActionError

SECONDS_TO_LOAD = 60.0

# Work calls this to show that it is alive, with the seconds that may pass until the next call.
Heartbeat = Callable[[float], None]

_PACKAGE = str(Path(__file__).parent.parent)
_LONGEST_MESSAGE = 300
_CHILD = (
    f"import sys; sys.path[:0] = sys.argv[2:]; from {__name__} import _serve; _serve(sys.argv[1])"
)


class LearnerFault(Exception):
    """What went wrong in a learner, as a phrase."""


class LearnerHangs(LearnerFault):
    """It missed a beat. The phrase says where it was."""


def is_child() -> bool:
    """Whether this is the new process, which imports the learner's module once more."""
    return _CHILD in sys.orig_argv


def guarded(work: Callable[[Heartbeat], Any]) -> Any:
    """`work(beat)` in a new process, whose output is dropped. An `InputError` passes through."""
    if is_child():
        raise LearnerFault('it calls regress when imported; guard that with __name__ == "__main__"')
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "work").write_bytes(cloudpickle.dumps(work))
        status = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD, name, *sys.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=False,
        ).returncode
        if (folder / "answer").exists():
            answer = pickle.loads((folder / "answer").read_bytes())
            if isinstance(answer, Exception):
                raise answer
            return answer
        stack = folder / "stack"
        text = stack.read_text(encoding="utf-8", errors="replace") if stack.exists() else ""
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', text.split("\n\nThread")[-1])
    if text.startswith("Timeout"):
        raise LearnerHangs(_where(frames))
    cause = text.partition("\n")[0] or f"exit status {status}"
    raise LearnerFault(f"its process died ({cause}){_where(frames)}")


def fault_of(error: BaseException) -> LearnerFault:
    if isinstance(error, LearnerFault):
        return error
    if isinstance(error, BadActionError):
        return LearnerFault(str(error).removesuffix("."))
    frames = [(f.filename, f.lineno, f.name) for f in traceback.extract_tb(error.__traceback__)]
    message = " ".join(traceback.format_exception_only(error)[-1].split())
    return LearnerFault(f"it raised {message[:_LONGEST_MESSAGE]}{_where(frames[::-1])}")


def _where(frames: list[Any]) -> str:
    """The innermost of the frames, newest first, in the file that this package called."""
    theirs = [frame for frame in frames if not frame[0].startswith((_PACKAGE, "<"))]
    if not theirs:
        return ""
    file, line, function = next(frame for frame in theirs if frame[0] == theirs[-1][0])
    return f" in {function} ({Path(file).name}:{line})"


def _serve(name: str) -> None:
    folder = Path(name)
    with (folder / "stack").open("w") as stack:

        def beat(seconds: float) -> None:
            faulthandler.dump_traceback_later(seconds, exit=True, file=stack)

        faulthandler.enable(stack)
        beat(SECONDS_TO_LOAD)
        try:
            answer = pickle.loads((folder / "work").read_bytes())(beat)
        except InputError as error:
            answer = error
        except BaseException as error:  # a learner may raise anything, SystemExit too
            answer = fault_of(error)
        faulthandler.cancel_dump_traceback_later()
        (folder / "answer").write_bytes(pickle.dumps(answer))
    # Threads that a learner left running must not keep the process alive.
    os._exit(0)
