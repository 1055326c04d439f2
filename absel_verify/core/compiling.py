"""Numba's compiler, with a cache on disk wherever one can be written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def cached_njit(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit(cache=True, **options)`, which would refuse a read-only install and home."""

    def compiled(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:
            return cast(Function, numba.njit(**options)(function))

    return compiled
