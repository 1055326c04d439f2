"""Flat MDPs from arrays. Gymnasium's tables and .npz files come through here too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from absel_verify.core.budget import loading
from absel_verify.core.errors import NOWHERE, InputError, Place, near_name
from absel_verify.formats.importers.tabular import layouts
from absel_verify.formats.importers.tabular.floats import FloatReader
from absel_verify.formats.importers.tabular.kernel import kernel_of
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat_model import flat_model
from absel_verify.model.spec.labels import label_values

__all__ = ["from_arrays"]

ARRAYS = ("transitions", "rewards", "start", "terminal", "available")
SETTINGS = ("discount", "horizon", "name", "abstractions", "selection", "reward_noise", "estimated")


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
    **keys: Any,
) -> Model:
    """The flat model of S states and A actions. Its one component is `state`.

    Args:
        transitions: An array of shape (S, A, S), or a list of A matrices, dense or sparse.
        rewards: An array of shape (S, A), or one laid out like `transitions`.
        start: The probability of each first state, or one state's number. By default it is uniform.
        terminal: A mask of S. The episode ends on entering such a state.
        available: A mask of (S, A), with the actions that can be taken in each state.
        features: A map from names to arrays of S labels. Each can be kept by its name.
        discount: The discount, which is 1 by default.
        horizon: The number of steps, if it is finite.
        actions: A name for each action. By default they count from 0.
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
        fix = near_name(key, [*ARRAYS, "features", "actions", *SETTINGS])
        raise InputError(f"from_arrays has no argument '{key}'", fix)
    notes: list[str] = []
    with loading(NOWHERE):
        rows = layouts.stacked(transitions, "transitions", notes)
        n_states = rows.shape[1]
        return model_of_rows(
            rows,
            layouts.reward_rows(rewards, n_states, rows.shape[0] // n_states, notes),
            start=start,
            terminal=terminal,
            available=available,
            features=features,
            actions=actions,
            notes=notes,
            settings={"discount": discount, "horizon": horizon, **keys},
        )


def model_of_rows(
    transitions: layouts.Matrix,
    rewards: layouts.Matrix,
    *,
    start: Any = None,
    terminal: Any = None,
    available: Any = None,
    features: Any = None,
    actions: Any = None,
    notes: Sequence[str] = (),
    settings: Mapping[str, Any],
    place: Place = NOWHERE,
) -> Model:
    """The same, from a row for each state and action."""
    n_states, floats = transitions.shape[1], FloatReader()
    pairs = (n_states, transitions.shape[0] // n_states)
    first = np.full(n_states, 1 / n_states) if start is None else start
    ends = np.zeros(n_states, bool) if terminal is None else terminal
    allowed = np.ones(pairs, bool) if available is None else available
    kernel = kernel_of(
        transitions,
        rewards,
        layouts.start_weights(first, n_states),
        layouts.mask(ends, "terminal", (n_states,)),
        layouts.mask(allowed, "available", pairs),
        floats,
    )
    return flat_model(
        kernel,
        actions=None if actions is None else _action_names(actions, pairs[1]),
        features=_features(features),
        episodic=terminal is not None,
        notes=tuple(dict.fromkeys([*notes, *floats.notes])),
        place=place,
        **{key: value for key, value in settings.items() if value is not None},
    )


def _action_names(actions: Any, count: int) -> list[Any]:
    names = label_values(actions, Place(part="actions")) if np.iterable(actions) else []
    if not len(names) == len(set(names)) == count or {"", "_", "#"} & set(names):
        fix = f"Give {count} different words or whole numbers."
        raise layouts.array_error("actions", "these are not names for the actions", fix)
    return names


def _features(features: Any) -> dict[str, Any]:
    if features is None:
        return {}
    if not hasattr(features, "items") or not all(np.iterable(v) for _, v in features.items()):
        fix = 'Give a label for each state, as in {"cluster": labels}.'
        raise layouts.array_error("features", "this is not a map from names to arrays", fix)
    return {
        str(name): labels if isinstance(labels, list | tuple) else np.asarray(labels)
        for name, labels in features.items()
    }
