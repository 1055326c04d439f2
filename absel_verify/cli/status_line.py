"""Progress as one changing line on standard error, if that is a terminal."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from absel_verify.core.progress import listening
from absel_verify.report.documents import printable

_QUIET_SECONDS = 1.5
_SECONDS_BETWEEN_LINES = 0.1


@contextmanager
def showing_progress() -> Iterator[None]:
    due = time.monotonic() + _QUIET_SECONDS

    def show(message: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            _replace_line(printable(message)[: shutil.get_terminal_size().columns - 1])
            due = now + _SECONDS_BETWEEN_LINES

    with listening(show):
        try:
            yield
        finally:
            erase_progress()


def erase_progress() -> None:
    _replace_line("")


def _replace_line(text: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
