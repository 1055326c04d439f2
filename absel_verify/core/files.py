"""Reading text, writing outputs atomically, and finding the files that ship in the wheel."""

from __future__ import annotations

import filecmp
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from absel_verify.core.errors import InputError, Place

PathLike = str | os.PathLike[str]

# What marks a file that is ours, and that nobody edits: a report, a baseline or a Coq file.
_SIGNATURE = re.compile(
    rb"^<dt>Version</dt><dd>absel-verify |^<sub>Version: absel-verify "
    rb'|^<testsuites [^>]*name="absel-verify"|^ "kind": "regress-baseline"'
    rb"|^Definition model_hash := ",
    re.MULTILINE,
)
_BYTES_SEARCHED = 50_000_000


class _Protection(NamedTuple):
    inputs: tuple[PathLike, ...]
    outputs: tuple[PathLike, ...]
    force: bool


_UNPROTECTED = _Protection((), (), force=False)
_protection: ContextVar[_Protection] = ContextVar("protection", default=_UNPROTECTED)


def read_text(path: PathLike, *, max_bytes: int, errors: str = "strict") -> str:
    """The text of a UTF-8 file or pipe of at most `max_bytes`. `errors` is as for `open`."""
    place = Place(str(path))
    try:
        with open(path, encoding="utf-8-sig", errors=errors) as stream:
            # A pipe has no size, and may have no end.
            size = os.fstat(stream.fileno()).st_size
            text = "" if size > max_bytes else stream.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror})", "Check the path.", place) from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text", "Save it as UTF-8.", place) from None
    if max(size, len(text)) > max_bytes:
        raise InputError(f"the file is over the limit of {max_bytes:,} bytes", place=place)
    return text


def read_bytes(path: PathLike, *, max_bytes: int) -> bytes:
    place = Place(str(path))
    try:
        if os.path.getsize(path) > max_bytes:
            raise InputError(f"the file is over the limit of {max_bytes:,} bytes", place=place)
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror})", "Check the path.", place) from None


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe or a device, which can be read once and cannot be replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def same_file(first: PathLike, second: PathLike) -> bool:
    """Whether writing one would change the other, under any spelling or link."""
    if is_stream(first) or is_stream(second):
        return False
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def protecting(
    inputs: Iterable[object], outputs: Iterable[PathLike | None] = (), *, force: bool = False
) -> Iterator[None]:
    """In the block nothing is written over those `inputs` that name files.

    Nor is an existing file among `outputs` changed, unless it bears our signature or there is
    `force`, here or in an enclosing block. Outputs that are inputs are refused before any work.
    """
    outer, paths = _protection.get(), tuple(filter(None, outputs))
    files = (
        item for item in inputs if isinstance(item, str | os.PathLike) and os.path.isfile(item)
    )
    token = _protection.set(
        _Protection((*outer.inputs, *files), (*outer.outputs, *paths), force or outer.force)
    )
    try:
        for path in paths:
            _refuse_input(path)
        yield
    finally:
        _protection.reset(token)


def refuse_to_replace(path: PathLike, content: Path | None = None) -> None:
    """Raise if `path` is a protected output, and giving it `content` might lose a user's work."""
    protection = _protection.get()
    if protection.force or not any(same_file(path, output) for output in protection.outputs):
        return
    if _is_written_in_place(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return
    with suppress(OSError), open(path, "rb") as stream:
        if _SIGNATURE.search(stream.read(_BYTES_SEARCHED)):
            return
        if content and filecmp.cmp(path, content, shallow=False):
            return
    fix = "Choose another path, or give --force to replace it."
    raise InputError("it exists, and may be your own work", fix, Place(str(path)))


def _refuse_input(path: PathLike) -> None:
    if any(same_file(path, source) for source in _protection.get().inputs):
        cause = "it is an input, and would be overwritten"
        raise InputError(cause, "Choose another path for the output.", Place(str(path)))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path whose content `path` gets only if the block finishes.

    A link is followed, a pipe or device is written into, and a file keeps its mode.
    """
    _refuse_input(path)
    try:
        with _into_stream(path) if _is_written_in_place(path) else _into_file(path) as scratch:
            yield scratch
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"cannot write it ({error.strerror or error})"
        raise InputError(cause, "Choose another path.", Place(str(path))) from None


def _is_written_in_place(path: PathLike) -> bool:
    # /dev/stdout may lead to a plain file, which the shell holds open.
    return is_stream(path) or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/"))


@contextmanager
def _into_stream(path: PathLike) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (scratch := Path(folder, Path(path).name))
        with scratch.open("rb") as content, open(path, "ab") as stream:
            shutil.copyfileobj(content, stream)


@contextmanager
def _into_file(path: PathLike) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    # The suffixes are those that were asked for, since writers choose the format by them.
    scratch = target.parent / f".{secrets.token_hex(4)}.{Path(path).name[-100:]}"
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if target.is_file():
            scratch.touch(0o600)
        yield scratch
        if target.is_file():
            refuse_to_replace(path, scratch)
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def shipped_folder(name: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return (package / "shipped" if (package / "shipped").is_dir() else package.parent) / name
