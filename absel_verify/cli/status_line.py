"""Progress on standard error: one changing line on a terminal, an occasional one in a log."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from absel_verify.core.progress import listening

_QUIET_SECONDS = 1.5
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def showing_progress() -> Iterator[None]:
    due = time.monotonic() + _QUIET_SECONDS

    def show(message: str) -> None:
        nonlocal due
        if (now := time.monotonic()) < due:
            return
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(_ERASE_LINE + message[:width], end="", file=sys.stderr, flush=True)
            due = now + 0.1
        else:
            print(message, file=sys.stderr, flush=True)
            due = now + 5

    with listening(show):
        try:
            yield
        finally:
            erase_progress()


def erase_progress() -> None:
    if sys.stderr.isatty():
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
