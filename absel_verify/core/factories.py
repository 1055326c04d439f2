"""Finding a user's function from its `module:factory` name."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from absel_verify.core.errors import InputError, Place, near_name


def is_factory_name(text: str) -> bool:
    return re.fullmatch(r"[\w.-]+:\w+", text) is not None


def find_object(spec: str) -> object:
    """What `module:name` names. The current folder is searched first."""
    module_name, _, name = spec.rpartition(":")
    module_name, place = module_name.removesuffix(".py"), Place(spec)
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # a user's module may raise anything
        raise InputError(
            f"cannot import '{module_name}' ({type(error).__name__}: {error})",
            "Write module:function, and run from the folder that holds the module.",
            place,
        ) from error
    if (found := getattr(module, name, None)) is None:
        names = [key for key, item in vars(module).items() if callable(item) and key[0] != "_"]
        raise InputError(f"'{module_name}' has no function '{name}'", near_name(name, names), place)
    return found


def find_factory(spec: str) -> Callable[..., Any]:
    if not callable(factory := find_object(spec)):
        cause = f"it is a {type(factory).__name__}, and no function"
        raise InputError(cause, "Name a function that returns it.", Place(spec))
    return factory


def call_factory(spec: str, arguments: Mapping[str, Any]) -> Any:
    """What the function that `spec` names returns for these keyword arguments."""
    factory = find_factory(spec)
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise InputError(str(error), "Give arguments with --set name=value.", Place(spec)) from None
    try:
        return factory(**arguments)
    except InputError as error:
        place = Place(error.place.file or spec, error.place.line, error.place.part)
        raise InputError(error.cause, error.fix, place) from None
    except Exception as error:  # a user's function may raise anything
        cause = f"it raised {type(error).__name__}: {error}"
        raise InputError(cause, "Call it in Python to see where.", Place(spec)) from error
