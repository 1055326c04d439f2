"""Flat MDPs from arrays. Gymnasium's tables and .npz files come through here too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from absel_verify.core.budget import loading
from absel_verify.core.errors import NOWHERE, InputError, Place, near_name
from absel_verify.formats.importers.tabular import layouts
from absel_verify.formats.importers.tabular.kernel import kernel_of
from absel_verify.model.expressions.numbers import Number, Rounding, Value
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat_model import flat_model
from absel_verify.model.spec.builder import SETTINGS
from absel_verify.model.spec.labels import label_values

ARRAYS = ("transitions", "rewards", "start", "terminal", "available")


def from_arrays(
    transitions: ArrayLike | Sequence[ArrayLike],
    rewards: ArrayLike | Sequence[ArrayLike],
    *,
    start: ArrayLike | None = None,
    terminal: ArrayLike | None = None,
    available: ArrayLike | None = None,
    features: Mapping[str, ArrayLike] | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    actions: Sequence[str | int] | None = None,
    layout: Literal["SAS", "ASS"] | None = None,
    **keys: object,
) -> Model:
    """The flat model of S states and A actions. Its one component is `state`.

    Args:
        transitions: An array of shape (S, A, S) or (A, S, S), or A dense or sparse matrices.
        rewards: An array of shape (S,) or (S, A), or one laid out like `transitions`.
        start: The probability of each first state, or one state's number. By default it is uniform.
        terminal: A mask of S. The episode ends on entering such a state.
        available: A mask of (S, A), with the actions that can be taken in each state.
        features: A map from names to arrays of S labels. Each can be kept by its name.
        discount: The discount, which is 1 by default.
        horizon: The number of steps, if it is finite.
        actions: A name for each action. By default they count from 0.
        layout: "SAS" or "ASS": the order of the axes. It is needed where S equals A.
        **keys: Further keys of the model file, such as `name` and `abstractions`.

    Returns:
        The model.

    Raises:
        InputError: If a shape fits no layout, a row is no distribution, or a reward is not finite.

    Example:
        >>> stay, swap = np.eye(2), np.eye(2)[::-1]
        >>> from_arrays([stay, swap], [[0, 0], [1, 0]], discount=0.9, name="lamp")
        <Model lamp: 1 components, 2 actions>
    """
    for key in keys.keys() - SETTINGS:
        fix = near_name(key, [*ARRAYS, "features", "actions", "layout", *SETTINGS])
        raise InputError(f"from_arrays has no argument '{key}'", fix)
    with loading(NOWHERE):
        rows = layouts.stacked(transitions, "transitions", layout)
        paid = layouts.reward_rows(rewards, rows.shape[1], rows.shape[0] // rows.shape[1], layout)
        masks = {"start": start, "terminal": terminal, "available": available}
        settings = {"discount": discount, "horizon": horizon, **keys}
        return model_of_rows(rows, paid, masks, features, actions, settings)


def model_of_rows(
    transitions: layouts.Matrix,
    rewards: layouts.Matrix,
    arrays: Mapping[str, ArrayLike | None],
    features: Mapping[str, ArrayLike] | None,
    actions: Sequence[str | int] | None,
    settings: Mapping[str, object],
    place: Place = NOWHERE,
    meant: Mapping[float, Number] | None = None,
) -> Model:
    """The same, from a row for each state and action, and the other `arrays` by their names."""
    n_states, rounding = transitions.shape[1], Rounding()
    pairs = (n_states, transitions.shape[0] // n_states)
    given = {name: array for name, array in arrays.items() if array is not None}
    kernel = kernel_of(
        transitions,
        rewards,
        layouts.start_weights(given.get("start", np.full(n_states, 1 / n_states)), n_states),
        layouts.mask(given.get("terminal", np.zeros(n_states, bool)), "terminal", (n_states,)),
        layouts.mask(given.get("available", np.ones(pairs, bool)), "available", pairs),
        rounding,
    )
    model = flat_model(
        replace(kernel, meant=meant or {}),
        actions=None if actions is None else _action_names(actions, pairs[1]),
        features=_features(features),
        episodic="terminal" in given,
        families={},
        place=place,
        **settings,
    )
    return model if meant else model.with_notes(rounding.notes)


def _action_names(actions: Sequence[str | int], count: int) -> list[Value]:
    names = label_values(actions, Place(part="actions")) if np.iterable(actions) else []
    if not len(names) == len(set(names)) == count or {"", "_"} & set(names):
        fix = f"Give {count} different words or whole numbers."
        raise layouts.array_error("actions", "these are not names for the actions", fix)
    return names


def _features(features: Mapping[str, ArrayLike] | None) -> dict[str, Sequence[object] | np.ndarray]:
    if features is None:
        return {}
    if not hasattr(features, "items") or not all(np.iterable(v) for _, v in features.items()):
        fix = 'Give a label for each state, as in {"cluster": labels}.'
        raise layouts.array_error("features", "this is not a map from names to arrays", fix)
    return {
        str(name): labels if isinstance(labels, list | tuple) else np.asarray(labels)
        for name, labels in features.items()
    }
