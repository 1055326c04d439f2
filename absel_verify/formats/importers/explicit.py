"""A flat model from a list of all its transitions, whose numbers are already exact."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from absel_verify.core.errors import Place
from absel_verify.formats.importers.tabular.kernel import kernel_of
from absel_verify.model.expressions.numbers import Number, Rounding, Value
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat_model import STATE, flat_model
from absel_verify.model.transition_kernel import Floats, Integers, as_meant


class ExactFloats:
    """Gives each exact number a float of its own, so that arrays can hold it."""

    def __init__(self) -> None:
        self.meant: dict[float, Number] = {}  # where `as_meant` would give another number
        self._floats: dict[Number, float] = {0: 0.0, 1: 1.0}
        self._taken = {0.0, 1.0}

    def __call__(self, number: Number) -> float:
        if (found := self._floats.get(number)) is None:
            found = float(number)
            while found in self._taken:
                found = math.nextafter(found, math.inf if number > float(number) else -math.inf)
            self._floats[number] = found
            self._taken.add(found)
            if as_meant(found) != number:
                self.meant[found] = number
        return found

    def exact(self, number: float) -> Number:
        return self.meant.get(number) or as_meant(number)


class ExplicitMDP(NamedTuple):
    """No two transitions have the same source, action and target. An action that has none in a
    state is not available there."""

    actions: Sequence[Value]
    start: Floats  # by state
    terminal: NDArray[np.bool_]  # by state
    source: Integers  # this and the next four by transition
    action: Integers
    target: Integers
    chance: Floats
    reward: Floats
    floats: ExactFloats


def explicit_model(
    mdp: ExplicitMDP,
    features: Mapping[str, Sequence[Value] | np.ndarray],
    settings: Mapping[str, object],
    place: Place,
    families: Mapping[str, tuple[str, ...]] | None = None,
) -> Model:
    """A feature that is called `state` or `action` gets an underscore after its name."""
    shape = len(mdp.start), len(mdp.actions)
    rows = mdp.source.astype(np.int64) * shape[1] + mdp.action
    chances, rewards = (
        sparse.csr_array((numbers, (rows, mdp.target)), shape=(math.prod(shape), shape[0]))
        for numbers in (mdp.chance, mdp.reward)
    )
    available = (np.diff(chances.indptr) > 0).reshape(shape)
    kernel = kernel_of(chances, rewards, mdp.start, mdp.terminal, available, Rounding())
    return flat_model(
        replace(kernel, meant=mdp.floats.meant),
        actions=mdp.actions,
        features={feature_name(name): labels for name, labels in features.items()},
        families={name: members for name, members in (families or {}).items() if name != STATE},
        place=place,
        episodic=False,
        **settings,
    )


def feature_name(name: str) -> str:
    return f"{name}_" if name in (STATE, "action") else name
