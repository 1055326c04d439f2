"""From whatever a user names as a model to a `Model`. A new format is an entry in `FORMATS`."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.budget import loading
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.factories import call_factory, find_factory, is_factory_name
from absel_verify.core.files import PathLike, read_text, shipped_folder, write_text
from absel_verify.model.expressions.limits import MAX_FILE_BYTES
from absel_verify.model.factored_mdp import Model
from absel_verify.model.selection_task import task_of
from absel_verify.model.spec.builder import (
    CRITERION_KEYS,
    build_model,
    read_model_file,
    read_model_text,
    with_criterion,
)
from absel_verify.model.spec.located import blaming
from absel_verify.model.spec.selection import selection_of

Constants = Mapping[str, object]


class SourceFormat(NamedTuple):
    """A file is known by its suffix or, as a pipe has none, by `scheme:` before its path.

    `read(path, constants)` and `named(name, constants)`, for a `scheme:name` that is no file, are
    `module:function`, and are imported on first use. They take the `option` of `load` too.
    """

    shown: str
    suffixes: tuple[str, ...]
    read: str | None
    named: str | None = None
    option: str | None = None


_IN = "absel_verify.formats.importers"
FORMATS = {
    "yaml": SourceFormat(
        "model files (.yaml, .json)",
        (".yaml", ".yml", ".json"),
        "absel_verify.model.spec.builder:read_model_file",
    ),
    "npz": SourceFormat("arrays (.npz)", (".npz",), f"{_IN}.tabular.npz:read_npz"),
    "pomdp": SourceFormat("Cassandra's .pomdp", (".pomdp", ".mdp"), f"{_IN}.pomdp:read_pomdp"),
    "spudd": SourceFormat("SPUDD (.spudd)", (".spudd", ".sperseus"), f"{_IN}.spudd:read_spudd"),
    "rddl": SourceFormat(
        "RDDL (.rddl)", (".rddl",), f"{_IN}.rddl:read_rddl", f"{_IN}.rddl:load_rddl", "instance"
    ),
    "prism": SourceFormat(
        "PRISM and JANI (.prism, .jani)",
        (".prism", ".nm", ".pm", ".jani", ".sm", ".ma", ".smg"),
        f"{_IN}.prism:read_prism",
    ),
    "gym": SourceFormat("Gymnasium (gym:ID)", (), None, f"{_IN}.gymnasium:load_gymnasium", "state"),
}
_FORMATS_READ = f"Models are read from {', '.join(known.shown for known in FORMATS.values())}."
_OPTIONS_GO_WITH = {"instance": "an RDDL domain file", "state": "an environment"}
_SELECT, _LOG_SCHEME = "select:", "minari:"
_LOG_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".hdf5", ".h5")
# A DataFrame, a replay buffer and a Minari dataset have one of these.
_OF_LOGS = ("columns", "observations", "iterate_episodes")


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
    source: ModelLike,
    *,
    constants: Constants | None = None,
    instance: PathLike | None = None,
    state: str | Callable[..., Mapping[str, object]] | None = None,
) -> Model:
    """The model that `source` names.

    Args:
        source: A model file, a .npz, .pomdp, .spudd, .rddl, .prism or .jani file, a bundled
            model's name, `gym:ID`, `rddl:DOMAIN/INSTANCE` or `module:factory`. With `select:`
            before it, a name gives its selection task. It may also be what a factory returns: a
            model, its description or its arrays as a dict, a pgmpy network or an environment.
        constants: Values that override a model file's constants, or keyword arguments to an
            environment or a factory. In the other formats they set `discount` and `horizon`.
        instance: The instance file of an RDDL domain.
        state: A function, or its `module:function`, from an environment to its state as a dict.

    Returns:
        The model.

    Raises:
        InputError: If the source cannot be found or read.

    Example:
        >>> list(load("ring", constants={"n": 3}).components)
        ['up_0', 'up_1', 'up_2']
    """
    constants = dict(constants or {})
    options = {k: v for k, v in (("instance", instance), ("state", state)) if v is not None}
    if isinstance(source, str | os.PathLike):
        with loading(Place(text := os.fspath(source))):
            return _named(text, constants, options)
    if constants:
        cause = f"a model that is already built has no constant '{next(iter(constants))}'"
        raise InputError(cause, "Leave it out.")
    with loading(Place()):
        return _converted(source, options)


def is_simulator(source: object) -> bool:
    """Whether `source` is a model or an environment, and not a log. No pipe is read to tell."""
    if isinstance(source, Mapping):
        return "components" in source or "transitions" in source
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Model) or _is_environment(source) or _is_network(source)
    if (known := _by_suffix(text := os.fspath(source))) is FORMATS["npz"]:
        return resolve_name(f"{_IN}.tabular.npz:holds_model")(text)
    if known or _is_file(text) or text.startswith(_LOG_SCHEME):
        return known is not None
    by_name = text.startswith(_SELECT) or text in bundled_models() or is_factory_name(text)
    return by_name or _by_scheme(text) is not None


def is_log(source: object) -> bool:
    """Whether `source` is plainly a log. What is neither that nor a model is left to `load`."""
    if not isinstance(source, str | os.PathLike):
        is_table = isinstance(source, Mapping | list) or any(hasattr(source, k) for k in _OF_LOGS)
        return is_table and not is_simulator(source)
    path = Path(source)
    if (suffix := path.suffix.lower()) == ".json" and os.path.isfile(path):
        with contextlib.suppress(OSError), path.open("rb") as file:
            start = file.read(MAX_FILE_BYTES)
            return b'"components"' not in start and b"reward" in start.lower()
    if suffix == ".npz":
        return os.path.isfile(path) and zipfile.is_zipfile(path) and not is_simulator(source)
    if os.path.isdir(path) and not is_simulator(source):
        return any(
            next(path.glob(f"{'*/' * k}*{s}"), None) for k in range(3) for s in _LOG_SUFFIXES
        )
    return suffix in _LOG_SUFFIXES or os.fspath(source).startswith(_LOG_SCHEME)


def simulator_of(
    source: ModelLike, constants: Constants | None = None, instance: PathLike | None = None
) -> Any:
    """The running environment that `source` names if there is one, and else its `Model`."""
    constants = dict(constants or {})
    if isinstance(source, str) and instance is None and not _is_file(source):
        if (known := _by_scheme(source)) is FORMATS["gym"]:
            run = resolve_name(f"{_IN}.gymnasium:running_environment")
            return run(source.partition(":")[2], constants)
        if not known and is_factory_name(source) and not source.startswith(_SELECT):
            source, constants = call_factory(source, constants), {}
    is_whole = _is_environment(source) and not constants and instance is None
    if is_whole and resolve_name(f"{_IN}.environments:can_step")(source):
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
    if (known := _by_suffix(os.fspath(path))) is FORMATS["npz"]:
        resolve_name(f"{_IN}.tabular.npz:write_npz")(load(model), path)
    elif known in (None, FORMATS["yaml"]):
        write_text(path, resolve_name("absel_verify.model.spec.writer:model_text")(load(model)))
    else:
        cause = f"{known and known.shown} is read, but not written"
        raise InputError(cause, "End the name in .yaml.", Place(os.fspath(path)))


def _is_file(path: str) -> bool:
    """Whether `path` can be read as a file, as a pipe can."""
    return os.path.exists(path) and not os.path.isdir(path)


def _by_suffix(path: str) -> SourceFormat | None:
    suffix = Path(path).suffix.lower()
    return next((known for known in FORMATS.values() if suffix in known.suffixes), None)


def _by_scheme(source: str) -> SourceFormat | None:
    """`pomdp:make` is a user's module and function, unless there is a file called make."""
    scheme, colon, name = source.partition(":")
    found = FORMATS.get(scheme) if colon else None
    return found if found and (found.named or _is_file(name)) else None


def _named(text: str, constants: Constants, options: Constants) -> Model:
    if text.startswith(_SELECT):
        return selection_task(_named(text.removeprefix(_SELECT), constants, options))
    known, name = _by_scheme(text), text.partition(":")[2]
    if _is_file(text) or not known:
        known, name = _by_suffix(text) if _is_file(text) else None, text
    if known:
        _refuse_options(options, known.option, Place(name))
        reader = known.read if known.read and _is_file(name) else known.named
        return resolve_name(str(reader))(name, constants, **options)
    if (Path(text).suffix.lower() in _LOG_SUFFIXES and _is_file(text)) or text.startswith(
        _LOG_SCHEME
    ):
        fix = f"{_FORMATS_READ} A log goes to `audit`, `classify`, `suggest`, `cost` or `fit`."
        raise InputError("models are not read from this format", fix, Place(text))
    if _is_file(text) or text in bundled_models():
        _refuse_options(options, None, Place(text))
        if _is_file(text):
            return _of_unknown_format(text, constants)
        return read_model_file(shipped_folder("models") / f"{text}.yaml", constants)
    if is_factory_name(text):
        with blaming(Place(text)):
            return _from_factory(text, constants, options)
    raise _not_found(text)


def _from_factory(spec: str, constants: Constants, options: Constants) -> Model:
    """A discount or horizon that the factory does not take is set on what it makes."""
    taken = inspect.signature(find_factory(spec)).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    ours = {
        k: v
        for k, v in constants.items()
        if k in CRITERION_KEYS and k not in taken and not takes_all
    }
    made = call_factory(spec, {k: v for k, v in constants.items() if k not in ours})
    if _is_environment(made):
        return _converted(made, options, **ours)
    model = _converted(made, options)
    return with_criterion(model, ours, Place()) if ours else model


def _refuse_options(options: Constants, allowed: str | None, place: Place) -> None:
    for name in sorted(options.keys() - {allowed}):
        raise InputError(f"--{name} goes with {_OPTIONS_GO_WITH[name]}", "Leave it out.", place)


def _of_unknown_format(path: str, constants: Constants) -> Model:
    """A model file may have any name, and a pipe has no suffix."""
    too_large = os.path.getsize(path) > MAX_FILE_BYTES
    text = "" if too_large else read_text(path, max_bytes=MAX_FILE_BYTES, errors="replace")
    if "\ufffd" not in text and re.search(r"""\bcomponents["']?\s*:""", text):
        return read_model_text(text, path, constants)
    if Path(path).suffix.lower() == ".dat":  # SPUDD's own suffix, which logs have too
        return _named(f"spudd:{path}", constants, {})
    fix = f"{_FORMATS_READ} Without its suffix, name a file as in pomdp:FILE."
    raise InputError("this is not in a format that is read", fix, Place(path))


def _not_found(text: str) -> InputError:
    if os.path.isdir(text):
        return InputError("this is a folder", "Name the model's file in it.", Place(text))
    folder = Path(text).parent
    files = map(str, folder.glob("*.*")) if os.path.isdir(folder) else ()
    fix = near_name(text, [*bundled_models(), *sorted(filter(_by_suffix, files))])
    return InputError("there is no such model file or bundled model", fix, Place(text))


def _is_environment(item: object) -> bool:
    has_table = isinstance(getattr(item, "P", None), Mapping | list | tuple)
    return has_table or callable(getattr(item, "step", None))


def _is_network(item: object) -> bool:
    return any(kind.__module__.startswith("pgmpy.") for kind in type(item).__mro__)


def _converted(item: object, options: Constants, **criterion: object) -> Model:
    is_environment = not isinstance(item, Mapping) and _is_environment(item)
    _refuse_options(options, "state" if is_environment else None, Place())
    if isinstance(item, Model):
        return item
    if isinstance(item, Mapping) and "transitions" in item:
        return resolve_name(f"{_IN}.tabular:from_arrays")(**{"rewards": (), **item})
    if isinstance(item, Mapping):
        return build_model(**item)
    if is_environment:
        return resolve_name(f"{_IN}.gymnasium:from_gymnasium")(item, **options, **criterion)
    if _is_network(item):
        return resolve_name(f"{_IN}.pgmpy:from_pgmpy")(item)
    raise InputError(
        f"a {type(item).__name__} is not a model",
        "Give a model, a pgmpy DynamicBayesianNetwork or a Gymnasium environment.",
    )
