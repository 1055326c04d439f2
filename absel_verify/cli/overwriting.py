"""Which of a command's options are inputs and which are outputs, so that no file is lost."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import protecting, refuse_to_replace, same_file

REPORT_OPTIONS = ("html", "markdown", "junit")
# These write signed files, so what they may replace is known before any work.
_SIGNED_OPTIONS = (*REPORT_OPTIONS, "coq_file", "save_baseline")
# Every other option that names an existing file is an input.
_OUTPUT_OPTIONS = (*_SIGNED_OPTIONS, "out", "labels_out", "resume")


@contextmanager
def guarding(options: Mapping[str, object], *, force: bool) -> Iterator[None]:
    """Check a command's `options`, and protect the files that they name while it runs."""
    outputs = {k: path for k in _OUTPUT_OPTIONS if isinstance(path := options.get(k), Path)}
    for (first, path), (second, other) in itertools.combinations(outputs.items(), 2):
        if same_file(path, other):
            cause = f"{_flag(first)} and {_flag(second)} would both write it"
            raise InputError(cause, "Give each a file of its own.", Place(str(path)))
    inputs = [
        file
        for name, given in options.items()
        # A baseline may be renewed in place, after it has been compared with.
        if name not in outputs and not (name == "baseline" and _renews(given, outputs))
        for item in (given if isinstance(given, list | tuple) else [given])
        for file in _files_named_by(item)
    ]
    with protecting(inputs, outputs.values(), force=force):
        for name, path in outputs.items():
            if os.path.isdir(path):
                raise InputError("it is a folder", "Name a file in it.", Place(str(path)))
            if name in _SIGNED_OPTIONS:
                refuse_to_replace(path)
        yield


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _renews(baseline: object, outputs: Mapping[str, Path]) -> bool:
    renewal = outputs.get("save_baseline")
    return renewal is not None and isinstance(baseline, Path) and same_file(baseline, renewal)


def _files_named_by(item: object) -> list[object]:
    """A path, what follows `select:`, and the module of `module:function`."""
    if not isinstance(item, str):
        return [item]
    text = item.removeprefix("select:")
    module = text.rpartition(":")[0].removesuffix(".py").replace(".", "/")
    return [text, f"{module}.py"]
