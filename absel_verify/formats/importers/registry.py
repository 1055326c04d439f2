"""The one list of what can be named as a model. A new format is a module and an entry here."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SourceFormat:
    """A kind of source. Its functions are `module:function`, and are imported on first use.

    `read(name, constants)` gives the model. A file is known by its suffix or, as a pipe has none,
    by `scheme:` before its path.
    """

    shown: str
    scheme: str
    read: str | None = None
    suffixes: tuple[str, ...] = ()
    shared_suffixes: tuple[str, ...] = ()  # logs and model files may have these too
    named: str | None = None  # read(name, constants) for a `scheme:name` that is no file
    run: str | None = None  # run(name, constants) gives a simulator, which need have no model
    write: str | None = None  # write(model, path)
    holds_model: str | None = None  # holds_model(path), where logs have the same suffix
    takes_instance: bool = False  # the readers get the instance file as a third argument


_HERE = "absel_verify.formats.importers"

MODEL_FILE = SourceFormat(
    shown="model files (.yaml, .json)",
    scheme="yaml",
    suffixes=(".yaml", ".yml", ".json"),
    read="absel_verify.model.spec.builder:read_model_file",
    write="absel_verify.formats.sources:write_model_file",
)
FORMATS = (
    MODEL_FILE,
    SourceFormat(
        shown="arrays (.npz)",
        scheme="npz",
        suffixes=(".npz",),
        read=f"{_HERE}.tabular.npz:read_npz",
        write=f"{_HERE}.tabular.npz:write_npz",
        holds_model=f"{_HERE}.tabular.npz:holds_model",
    ),
    SourceFormat(
        shown="Cassandra's .pomdp",
        scheme="pomdp",
        suffixes=(".pomdp", ".mdp"),
        read=f"{_HERE}.pomdp:read_pomdp",
    ),
    SourceFormat(
        shown="SPUDD (.spudd)",
        scheme="spudd",
        suffixes=(".spudd", ".sperseus"),
        shared_suffixes=(".dat",),
        read=f"{_HERE}.spudd:read_spudd",
    ),
    SourceFormat(
        shown="RDDL (.rddl)",
        scheme="rddl",
        suffixes=(".rddl",),
        read=f"{_HERE}.rddl:read_rddl",
        named=f"{_HERE}.rddl:load_rddl",
        takes_instance=True,
    ),
    SourceFormat(
        shown="Gymnasium (gym:ID)",
        scheme="gym",
        named=f"{_HERE}.gymnasium:load_gymnasium",
        run=f"{_HERE}.gymnasium:running_environment",
    ),
)

# By the library that an object's class comes from.
OBJECT_READERS = {
    "pgmpy": f"{_HERE}.pgmpy:from_pgmpy",
    "gymnasium": f"{_HERE}.gymnasium:from_gymnasium",
}

LOG_SCHEMES = ("minari",)
LOG_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".hdf5", ".h5")


def is_file(path: str) -> bool:
    """Whether `path` can be read as a file, as a pipe can."""
    return os.path.exists(path) and not os.path.isdir(path)


def format_by_suffix(path: str) -> SourceFormat | None:
    suffix = Path(path).suffix.lower()
    return next((known for known in FORMATS if suffix in known.suffixes), None)


def format_by_scheme(source: str) -> SourceFormat | None:
    """`pomdp:make` is a user's module and function, unless there is a file called make."""
    scheme, colon, name = source.partition(":")
    found = next((known for known in FORMATS if colon and known.scheme == scheme), None)
    return found if found and (found.named or is_file(name)) else None


def formats_read() -> str:
    *others, last = (known.shown for known in FORMATS)
    return f"Models are read from {', '.join(others)} and {last}."
