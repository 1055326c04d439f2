"""Prove or refute that a state abstraction is Markov, and say what it costs.

The names exported here and by the modules in docs/api.md are the public API; the rest is internal.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from absel_verify.version import __version__

if TYPE_CHECKING:
    from absel_verify.analysis.check import AbstractionResult, CheckResult, check
    from absel_verify.analysis.classify import ClassifyResult, classify
    from absel_verify.analysis.decision import Verdict
    from absel_verify.analysis.witness import Witness
    from absel_verify.errors import InputError
    from absel_verify.model.builder import build_model
    from absel_verify.model.model import Model
    from absel_verify.sources import bundled_models, load, save

# Each name is imported when it is first used, since some need libraries that load slowly.
_HOMES = {
    "Witness": "analysis.witness",
    "Verdict": "analysis.decision",
    "classify": "analysis.classify",
    "ClassifyResult": "analysis.classify",
    "check": "analysis.check",
    "CheckResult": "analysis.check",
    "AbstractionResult": "analysis.check",
    "InputError": "errors",
    "Model": "model.model",
    "build_model": "model.builder",
    "bundled_models": "sources",
    "load": "sources",
    "save": "sources",
}

__all__ = [
    "AbstractionResult",
    "CheckResult",
    "ClassifyResult",
    "InputError",
    "Model",
    "Verdict",
    "Witness",
    "__version__",
    "build_model",
    "bundled_models",
    "check",
    "classify",
    "load",
    "save",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
