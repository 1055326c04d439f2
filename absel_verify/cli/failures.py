"""What goes wrong in a command, as one message and an exit status that is never 0 or 1."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import traceback
from collections.abc import Iterator

import typer

from absel_verify.cli.status_line import erase_progress
from absel_verify.core.errors import ExitStatus, InputError
from absel_verify.report.documents import printable

TRACEBACK_VARIABLE = "ABSEL_VERIFY_TRACEBACK"

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.EBADF)
_LONGEST_CAUSE = 200


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    """It has to sit inside Typer, which gives status 1 to a closed pipe and to an EOFError."""
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (typer.Exit, KeyboardInterrupt):
        raise
    except BrokenPipeError:
        _discard_output()
        raise typer.Exit(ExitStatus.CLOSED_PIPE) from None
    except BaseException as error:
        status, message = _explained(error)
        with contextlib.suppress(OSError):
            erase_progress()
            if os.environ.get(TRACEBACK_VARIABLE):
                traceback.print_exception(error)
            print(printable(f"error: {message}"), file=sys.stderr, flush=True)
        if isinstance(error, OSError):
            _discard_output()
        raise typer.Exit(status) from None


def _explained(error: BaseException) -> tuple[ExitStatus, str]:
    if isinstance(error, InputError):
        return ExitStatus.BAD_INPUT, str(error)
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        cause = f"cannot write {error.filename or 'the output'} ({error.strerror})"
        return ExitStatus.BAD_INPUT, f"{cause}. Make room, or write it elsewhere."
    if isinstance(error, SystemExit):
        cause = f"code that was loaded called exit({error.code!r}) before the work was done"
        return ExitStatus.BAD_INPUT, f'{cause}. Put that under if __name__ == "__main__".'
    if isinstance(error, MemoryError):
        return ExitStatus.CRASHED, "the machine ran out of memory. Give a lower --memory."
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_CAUSE]
    return ExitStatus.CRASHED, (
        f"this is a bug in absel-verify, and no verdict ({cause}). "
        f"Set {TRACEBACK_VARIABLE}=1 to see the traceback."
    )


def _discard_output() -> None:
    """Python flushes standard output once more as it exits, and would fail again."""
    with contextlib.suppress(OSError, AttributeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
