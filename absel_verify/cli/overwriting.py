"""Refusing, before any work, an output that would cost the user a file."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import protecting, same_file

REPORT_OPTIONS = ("html", "markdown", "junit")
# Every other option that names an existing file is an input.
_OUTPUT_OPTIONS = (*REPORT_OPTIONS, "out", "coq_file", "save_baseline", "resume", "labels_out")
# A baseline may be renewed in place, after it has been compared with.
_RENEWED = {"baseline": "save_baseline"}

_DATA_SUFFIXES = frozenset(
    [
        ".yaml",
        ".yml",
        ".json",
        ".jsonl",
        ".csv",
        ".tsv",
        ".gz",
        ".parquet",
        ".pq",
        ".npz",
        ".npy",
        ".h5",
        ".hdf5",
        ".rddl",
        ".pomdp",
        ".spudd",
        ".py",
        ".v",
    ]
)
_LOOKS_LIKE_DATA = re.compile(
    rb"""^["{\s]{0,9}(components|format)"?\s*:"""  # a model, a certificate or a result
    rb"""|(^|[,;\t])"?action"?([,;\t]|\r?$)"""  # the header of a log or a policy
    rb"|^(states|observations)\s*:|^domain\s+\S+\s*\{|^\(variables|\0",
    re.MULTILINE | re.IGNORECASE,
)
_LOOKS_LIKE_A_REPORT = re.compile(
    rb"\A(<!DOCTYPE html>|<\?xml )|^<sub>Version: absel-verify ", re.MULTILINE
)
_BYTES_LOOKED_AT = 1_000_000


@contextmanager
def guarding(options: Mapping[str, object]) -> Iterator[None]:
    """Check a command's `options`, and protect the files that they name while it runs."""
    outputs = {k: path for k in _OUTPUT_OPTIONS if isinstance(path := options.get(k), Path)}
    for (first, path), (second, other) in itertools.combinations(outputs.items(), 2):
        if same_file(path, other):
            cause = f"{_flag(first)} and {_flag(second)} would both write it"
            raise InputError(cause, "Give each a file of its own.", Place(str(path)))
    inputs = [
        file
        for name, given in options.items()
        if name not in outputs and not _is_renewed(name, given, outputs)
        for item in (given if isinstance(given, list | tuple) else [given])
        for file in _files_named_by(item)
    ]
    with protecting(inputs, outputs.values()):
        for name, path in outputs.items():
            if os.path.isdir(path):
                raise InputError("it is a folder", "Name a file in it.", Place(str(path)))
            if name in REPORT_OPTIONS and _holds_data(path):
                raise InputError(
                    f"{_flag(name)} would overwrite it, and it is not a report",
                    f"Write the report's own path after {_flag(name)}.",
                    Place(str(path)),
                )
        yield


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _is_renewed(option: str, given: object, outputs: Mapping[str, Path]) -> bool:
    renewal = outputs.get(_RENEWED.get(option, ""))
    return renewal is not None and isinstance(given, Path) and same_file(given, renewal)


def _files_named_by(item: object) -> list[object]:
    """A path, what follows `select:`, and the module of `module:function`."""
    if not isinstance(item, str):
        return [item]
    text = item.removeprefix("select:")
    module = text.rpartition(":")[0].removesuffix(".py").replace(".", "/")
    return [text, f"{module}.py"]


def _holds_data(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        head = stream.read(_BYTES_LOOKED_AT)
    if not head or _LOOKS_LIKE_A_REPORT.search(head):
        return False
    suffixes = {Path(name).suffix.lower() for name in (path, os.path.realpath(path))}
    return bool(suffixes & _DATA_SUFFIXES or _LOOKS_LIKE_DATA.search(head))
