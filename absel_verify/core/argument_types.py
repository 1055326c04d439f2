"""What the public functions accept, as NumPy has `ArrayLike`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Protocol, TypeAlias, Union

if TYPE_CHECKING:
    import gymnasium
    import numpy as np
    import pandas as pd
    from pgmpy.models import DynamicBayesianNetwork

    from absel_verify.model.factored_mdp import Abstraction, Model
    from absel_verify.model.policy import Policy


class TransitionTable(Protocol):
    """An environment that states its dynamics as Gymnasium's toy-text ones do."""

    P: object


# `Union`, because the names in quotes are not imported when the program runs.
ModelLike: TypeAlias = Union[
    "Model",
    str,
    os.PathLike[str],
    Mapping[str, object],
    "gymnasium.Env",
    "DynamicBayesianNetwork",
    TransitionTable,
]
"""A model, or anything that `load` makes one of."""

AbstractionLike: TypeAlias = Union[
    "Abstraction",
    str,
    os.PathLike[str],
    Sequence[object],
    Set[str],
    Mapping[str, object],
    Mapping[int, object],
    Mapping[object, object],
    Callable[..., object],
    "np.ndarray",
]
"""Text such as "row,col", a list of entries, a map with `keep` or `drop`, or labels of states."""

AbstractionsLike: TypeAlias = Mapping[str, AbstractionLike] | Iterable[AbstractionLike]
"""Several abstractions, named or not."""

PolicyLike: TypeAlias = Union[
    "Policy", str, os.PathLike[str], "pd.DataFrame", Iterable[Mapping[str, object]]
]
"""A policy table: its file, a DataFrame, or its rows as dicts."""
