"""Finding a user's function from its `module:factory` name."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from absel_verify.errors import InputError, Place, near_name


def find_factory(spec: str) -> Callable[..., Any]:
    """The function that `module:factory` names. The current folder is searched first."""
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
    factory = getattr(module, name, None)
    if not callable(factory):
        names = [key for key, item in vars(module).items() if callable(item) and key[0] != "_"]
        raise InputError(f"'{module_name}' has no function '{name}'", near_name(name, names), place)
    return factory
