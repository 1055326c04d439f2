"""Models from the files and objects of other tools."""

import importlib.util

from absel_verify.core.errors import InputError, Place


def require(module: str, packages: str, place: Place) -> None:
    """Refuses a source whose optional library is not installed."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f"reading it needs {module}", f"Run: pip install {packages}", place)
