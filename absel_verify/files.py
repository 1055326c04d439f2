"""Reading text, writing outputs atomically, and finding the files that ship in the wheel."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from absel_verify.errors import InputError, Place

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, *, max_bytes: int, errors: str = "strict") -> str:
    """The text of a UTF-8 file of at most `max_bytes`. `errors` is as for `open`."""
    place = Place(str(path))
    try:
        if Path(path).stat().st_size > max_bytes:
            raise InputError(f"the file is over the limit of {max_bytes:,} bytes", place=place)
        return Path(path).read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror})", "Check the path.", place) from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text", "Save it as UTF-8.", place) from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block finishes."""
    target = Path(path)
    scratch = target.parent / f".{secrets.token_hex(4)}.{target.name}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = f"cannot write it ({error.strerror or error})"
        raise InputError(cause, "Choose another path.", Place(str(path))) from None


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def shipped_folder(name: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package / "shipped" if (package / "shipped").is_dir() else package.parent) / name
