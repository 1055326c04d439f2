"""Finite RDDL. pyRDDLGym parses it; grounding it exactly is done here."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.formats.importers import require
from absel_verify.formats.importers.rddl.assembly import model_of
from absel_verify.formats.importers.rddl.parsing import parse_files
from absel_verify.formats.importers.rddl.problem import RddlProblem
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import with_criterion

_LIBRARIES = "pyRDDLGym rddlrepository ply"


def read_rddl(
    path: str, constants: Mapping[str, object], instance: PathLike | None = None
) -> Model:
    """The model of a domain file and its `instance`, which the file may also hold."""
    return _model(path, [path, *([] if instance is None else [instance])], None, constants)


def load_rddl(
    name: str, constants: Mapping[str, object], instance: PathLike | None = None
) -> Model:
    """The model of `DOMAIN/N` in rddlrepository."""
    source = f"rddl:{name}"
    return _model(source, _in_repository(source, instance), None if instance else name, constants)


def _model(
    source: str, files: Sequence[PathLike], name: str | None, constants: Mapping[str, object]
) -> Model:
    require("pyRDDLGym", _LIBRARIES, Place(source))
    try:
        model = model_of(RddlProblem(parse_files(files)), name)
    except RecursionError:
        cause = "an expression is nested too deeply"
        raise InputError(cause, "Split it with interm-fluents.", Place(source)) from None
    return with_criterion(model, constants, Place(source))


def _in_repository(source: str, instance: PathLike | None) -> list[PathLike]:
    require("rddlrepository", _LIBRARIES, Place(source))
    domain, _, number = source.removeprefix("rddl:").partition("/")
    folders, place = repository_folders(), Place(source)
    if domain not in folders:
        raise InputError(f"there is no domain '{domain}'", near_name(domain, folders), place)
    if instance is not None and number:
        raise InputError("two instances are given", f"Leave out /{number} or --instance.", place)
    numbers = instance_numbers(folders[domain])
    if instance is None and number not in numbers:
        cause = f"there is no instance '{number}'" if number else "the instance is missing"
        fix = f"Write rddl:{domain}/N, with N one of {', '.join(numbers)}."
        raise InputError(cause, fix, place)
    return [folders[domain] / "domain.rddl", instance or folders[domain] / f"instance{number}.rddl"]


def repository_folders() -> dict[str, Path]:
    """The folder of each domain, under the name that rddlrepository gives it.

    Its own manager writes a list into its package at first use, which fails where that is
    read-only, and keeps absolute paths there, which fails once the environment is moved.
    """
    archive = Path(importlib.import_module("rddlrepository.archive").__path__[0])
    folders = {}
    for path in sorted(archive.rglob("domain.rddl")):
        module = ".".join(["rddlrepository.archive", *path.parent.relative_to(archive).parts])
        if info := getattr(importlib.import_module(module), "info", None):
            folders["_".join(filter(None, (info["name"], info["context"])))] = path.parent
    return folders


def instance_numbers(folder: Path) -> list[str]:
    numbers = [path.stem.removeprefix("instance") for path in folder.glob("instance*.rddl")]
    return sorted(numbers, key=lambda number: (len(number), number))
