"""From whatever a user names as a model to a `Model`. importers/registry.py lists the formats."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.budget import loading
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.factories import call_factory, is_factory_name
from absel_verify.core.files import PathLike, read_text, shipped_folder, write_text
from absel_verify.formats.importers import registry
from absel_verify.formats.importers.registry import SourceFormat, is_file
from absel_verify.model.expressions.limits import MAX_FILE_BYTES
from absel_verify.model.factored_mdp import Model
from absel_verify.model.selection_task import task_of
from absel_verify.model.spec.builder import build_model, read_model_file, read_model_text
from absel_verify.model.spec.selection import selection_of

Constants = Mapping[str, Any]

_SELECT = "select:"


def bundled_models() -> tuple[str, ...]:
    """The names of the models that come with the package.

    Returns:
        The names in alphabetical order. `load` takes each.

    Example:
        >>> "inventory" in bundled_models()
        True
    """
    return tuple(sorted(path.stem for path in shipped_folder("models").glob("*.yaml")))


def load(
    source: ModelLike, *, constants: Constants | None = None, instance: PathLike | None = None
) -> Model:
    """The model that `source` names.

    Args:
        source: A model file, a .npz, .pomdp, .spudd or .rddl file, a bundled model's name,
            `gym:ID`, `rddl:DOMAIN/INSTANCE` or `module:factory`. With `select:` before it, a name
            gives its selection task. It may also be what a factory returns: a model, its
            description or its arrays as a dict, a pgmpy network or a Gymnasium environment.
        constants: Values that override a model file's constants, or keyword arguments to an
            environment or a factory. In the other formats they set `discount` and `horizon`.
        instance: The instance file of an RDDL domain.

    Returns:
        The model.

    Raises:
        InputError: If the source cannot be found or read.

    Example:
        >>> list(load("ring", constants={"n": 3}).components)
        ['up_0', 'up_1', 'up_2']
    """
    constants = dict(constants or {})
    if isinstance(source, str | os.PathLike):
        with loading(Place(text := os.fspath(source))):
            return _named(text, constants, instance)
    if constants:
        cause = f"a model that is already built has no constant '{next(iter(constants))}'"
        raise InputError(cause, "Leave it out.")
    with loading(Place()):
        return _converted(source)


def is_simulator(source: object) -> bool:
    """Whether `source` is a model or an environment, and not a log. No pipe is read to tell."""
    if isinstance(source, Mapping):
        return "components" in source or "transitions" in source
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Model) or _steps(source) or bool(_importer(source))
    text = os.fspath(source)
    if known := registry.format_by_suffix(text):
        return not known.holds_model or bool(resolve_name(known.holds_model)(text))
    if is_file(text) or _names_a_log(text):
        return False
    by_name = text.startswith(_SELECT) or text in bundled_models() or is_factory_name(text)
    return by_name or registry.format_by_scheme(text) is not None


def simulator_of(
    source: ModelLike, constants: Constants | None = None, instance: PathLike | None = None
) -> Any:
    """The running environment that `source` names if there is one, and else its `Model`."""
    constants = dict(constants or {})
    if isinstance(source, str) and instance is None and not is_file(source):
        if known := registry.format_by_scheme(source):
            if known.run:
                return resolve_name(known.run)(source.partition(":")[2], constants)
        elif is_factory_name(source) and not source.startswith(_SELECT):
            source, constants = call_factory(source, constants), {}
    if _steps(source) and not constants and instance is None:
        from absel_verify.formats.importers.environments import can_step

        if can_step(source):
            return source
    return load(source, constants=constants, instance=instance)


def selection_task(model: ModelLike, **selection: Any) -> Model:
    """The task of choosing among abstractions, as an ordinary model.

    It is the task M+ of van Seijen, Whiteson and Kester (2014), and its one abstraction is μ+.

    Args:
        model: A model, or anything that `load` takes.
        **selection: Keys of the model file's `selection`, which take their place.

    Returns:
        The model with an action to switch to each candidate.

    Raises:
        InputError: If there are no candidates, or one cannot be read.

    Example:
        >>> list(selection_task("two-arm-bandit", candidates=["first"]).actions)
        ['a1', 'a2', 'switch to first']
    """
    loaded = load(model)
    return task_of(loaded, selection_of(loaded, **selection))


def save(model: ModelLike, path: PathLike) -> None:
    """Write a model to a file that `load` reads back.

    Args:
        model: A model, or anything that `load` takes.
        path: Where to write. If it ends in .npz, a flat model is written as its arrays. Otherwise
            the result is a model file.

    Raises:
        InputError: If the model does not fit the format, or the path cannot be written.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save("inventory", f"{folder}/shop.yaml")
        ...     load(f"{folder}/shop.yaml").horizon
        12
    """
    known = registry.format_by_suffix(os.fspath(path)) or registry.MODEL_FILE
    if known.write is None:
        cause = f"{known.shown} is read, but not written"
        raise InputError(cause, "End the name in .yaml.", Place(os.fspath(path)))
    resolve_name(known.write)(load(model), path)


def write_model_file(model: Model, path: PathLike) -> None:
    from absel_verify.model.spec.writer import model_text

    write_text(path, model_text(model))


def _named(text: str, constants: Constants, instance: PathLike | None) -> Model:
    if text.startswith(_SELECT):
        return selection_task(_named(text.removeprefix(_SELECT), constants, instance))
    known, name = registry.format_by_scheme(text), text.partition(":")[2]
    if known and known.read and is_file(name) and not is_file(text):
        return _read(known, known.read, name, constants, instance)
    if known and known.named and not is_file(text):
        return _read(known, known.named, name, constants, instance)
    if (known := registry.format_by_suffix(text)) and known.read and is_file(text):
        return _read(known, known.read, text, constants, instance)
    if is_file(text) or text in bundled_models() or is_factory_name(text):
        _refuse_instance(instance, text)
    if is_file(text):
        return _of_unknown_format(text, constants)
    if text in bundled_models():
        return read_model_file(shipped_folder("models") / f"{text}.yaml", constants)
    if _names_a_log(text):
        raise _log_for_a_model(text)
    if is_factory_name(text):
        return _from_factory(text, constants)
    raise _not_found(text)


def _read(
    known: SourceFormat, reader: str, name: str, constants: Constants, instance: PathLike | None
) -> Model:
    if known.takes_instance:
        return resolve_name(reader)(name, constants, instance)
    _refuse_instance(instance, name)
    return resolve_name(reader)(name, constants)


def _refuse_instance(instance: PathLike | None, source: str) -> None:
    if instance is not None:
        cause = "an instance goes with an RDDL domain file"
        raise InputError(cause, "Leave it out.", Place(source))


def _of_unknown_format(path: str, constants: Constants) -> Model:
    """A model file may have any name, and a pipe has no suffix."""
    if Path(path).suffix.lower() in registry.LOG_SUFFIXES:
        raise _log_for_a_model(path)
    too_large = os.path.getsize(path) > MAX_FILE_BYTES
    text = "" if too_large else read_text(path, max_bytes=MAX_FILE_BYTES, errors="replace")
    if "\ufffd" not in text and re.search(r"""\bcomponents["']?\s*:""", text):
        return read_model_text(text, path, constants)
    for known in registry.FORMATS:
        if known.read and Path(path).suffix.lower() in known.shared_suffixes:
            return _read(known, known.read, path, constants, None)
    fix = f"{registry.formats_read()} Without its suffix, name a file as in pomdp:FILE."
    raise InputError("this is not in a format that is read", fix, Place(path))


def _names_a_log(text: str) -> bool:
    return text.startswith(tuple(f"{scheme}:" for scheme in registry.LOG_SCHEMES))


def _log_for_a_model(source: str) -> InputError:
    fix = f"{registry.formats_read()} A log goes to `audit` or `fit`."
    return InputError("models are not read from this format", fix, Place(source))


def _not_found(text: str) -> InputError:
    if os.path.isdir(text):
        return InputError("this is a folder", "Name the model's file in it.", Place(text))
    folder = Path(text).parent
    files = map(str, folder.glob("*.*")) if os.path.isdir(folder) else ()
    fix = near_name(text, [*bundled_models(), *sorted(filter(registry.format_by_suffix, files))])
    return InputError("there is no such model file or bundled model", fix, Place(text))


def _from_factory(spec: str, constants: Constants) -> Model:
    made = call_factory(spec, constants)
    try:
        return _converted(made)
    except InputError as error:
        place = Place(error.place.file or spec, error.place.line, error.place.part)
        raise InputError(error.cause, error.fix, place) from None


def _steps(item: object) -> bool:
    return callable(getattr(item, "step", None))


def _importer(item: object) -> str | None:
    libraries = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
    if isinstance(getattr(item, "P", None), Mapping | list | tuple):
        libraries.add("gymnasium")
    return next((read for name, read in registry.OBJECT_READERS.items() if name in libraries), None)


def _converted(item: Any) -> Model:
    if isinstance(item, Model):
        return item
    if isinstance(item, Mapping) and "transitions" in item:
        from absel_verify.formats.importers.tabular import from_arrays

        return from_arrays(**{"rewards": (), **item})
    if isinstance(item, Mapping):
        return build_model(**item)
    if reader := _importer(item):
        return resolve_name(reader)(item)
    raise InputError(
        f"a {type(item).__name__} is not a model",
        "Give a model, a pgmpy DynamicBayesianNetwork or a Gymnasium environment.",
    )
