"""The shapes in which users hold an MDP, brought to one: a row for each state and action."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from absel_verify.core.errors import InputError, Place

MAX_STATES = 5_000_000
MAX_PAIRS = 50_000_000
MAX_ENTRIES = 100_000_000

Matrix = Any  # dense or sparse; row `state * n_actions + action`, and a column for each next state

LAYOUTS = {"SAS": "(state, action, next state)", "ASS": "(action, state, next state)"}


def array_error(name: str, cause: str, fix: str) -> InputError:
    return InputError(cause, fix, Place(part=name))


def numeric(data: object, name: str) -> np.ndarray:
    """`data` as an array of real numbers, in the width that it has."""
    try:
        array = np.asarray(data)
        array = array.astype(float) if array.dtype == object else array
    except (ValueError, TypeError, OverflowError):
        fix = "Give numbers, in rows of equal length."
        raise array_error(name, "this is not an array of numbers", fix) from None
    if array.dtype.kind not in "biuf":
        cause = f"it holds {'text' if array.dtype.kind in 'SU' else array.dtype}, not real numbers"
        raise array_error(name, cause, "Convert it with astype(float).")
    return array


def check_size(n_states: int, n_actions: int, n_entries: int = 0) -> None:
    if not n_states or not n_actions:
        raise array_error("transitions", "it is empty", "Give at least one state and one action.")
    for what, count, limit in (
        ("states", n_states, MAX_STATES),
        ("state-action pairs", n_states * n_actions, MAX_PAIRS),
        ("transitions that can happen", n_entries, MAX_ENTRIES),
    ):
        if count > limit:
            cause = f"there are {count:,} {what}, over the limit of {limit:,}"
            raise array_error("transitions", cause, "Write the model in factored form.")


def is_list_of_matrices(data: Matrix) -> bool:
    """Whether `data` is a sequence of arrays, which nested lists are not."""
    is_sequence = isinstance(data, list | tuple) or (
        isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1
    )
    return is_sequence and any(getattr(item, "ndim", 0) == 2 for item in data)


def stacked(data: Matrix, name: str, layout: str | None) -> Matrix:
    """`data` is (S, A, S), (A, S, S) or a list of A matrices. `layout` says which it is."""
    if layout is not None and str(layout).upper() not in LAYOUTS:
        raise array_error("layout", f"'{layout}' is no layout", "Give SAS or ASS.")
    layout = layout and layout.upper()
    if is_list_of_matrices(data) and (layout != "SAS" or any(map(sparse.issparse, data))):
        if layout == "SAS":
            raise array_error(name, "sparse matrices are one for each action", "Leave out layout.")
        return _interleaved([_dense_or_sparse(item, name) for item in data], name)
    array = _dense_or_sparse(data, name)
    if array.ndim != 3 or array.shape[2] not in array.shape[:2]:
        fix = "Give (states, actions, states), or a list with a square matrix for each action."
        raise array_error(name, f"the shape {array.shape} fits no layout", fix)
    first, second, n_states = array.shape
    check_size(n_states, first * second // max(n_states, 1))
    if layout and array.shape[layout == "ASS"] != n_states:
        raise array_error(
            name, f"the shape {array.shape} is not {LAYOUTS[layout]}", "Check layout."
        )
    if not layout and first == second and _differs_when_swapped(array):
        cause = "with as many actions as states it fits both layouts, and they differ"
        choices = " or ".join(f"layout={key} for {axes}" for key, axes in LAYOUTS.items())
        raise array_error(name, cause, f"Give {choices}, with --set or as a keyword.")
    if layout == "ASS" or first != n_states:
        array = array.transpose((1, 0, 2))
    rows = array.reshape((-1, n_states))
    return sparse.csr_array(rows) if sparse.issparse(rows) else rows


def _differs_when_swapped(cube: Matrix) -> bool:
    return sparse.issparse(cube) or not np.array_equal(cube, cube.swapaxes(0, 1), equal_nan=True)


def _dense_or_sparse(data: Matrix, name: str) -> Matrix:
    if not sparse.issparse(data):
        return numeric(data, name)
    numeric(np.empty(0, data.dtype), name)
    return data


def _interleaved(matrices: list[Matrix], name: str) -> Matrix:
    n_states, n_actions = (*matrices[0].shape, 0)[0], len(matrices)
    for action, matrix in enumerate(matrices):
        if matrix.shape != (n_states, n_states):
            cause = f"the matrix of action {action} has shape {matrix.shape}"
            raise array_error(name, cause, "Give square matrices of one size.")
    check_size(n_states, n_actions, sum(getattr(matrix, "nnz", 0) for matrix in matrices))
    if not any(map(sparse.issparse, matrices)):
        return np.stack(matrices, axis=1).reshape(-1, n_states)
    by_action = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return by_action[np.arange(n_states * n_actions).reshape(n_actions, n_states).T.ravel()]


def reward_rows(data: Matrix, n_states: int, n_actions: int, layout: str | None) -> Matrix:
    """Like `stacked` or, if the next state does not matter, a vector with a reward for each row."""
    wanted = (n_states, n_actions)
    fix = f"Give {wanted[:1]}, {wanted} by action, or {(*wanted, n_states)} by next state too."
    if not is_list_of_matrices(data):
        array = _dense_or_sparse(data, "rewards")
        if array.shape in (wanted, wanted[:1]):
            paid = (array.toarray() if sparse.issparse(array) else array).ravel()
            return paid if array.shape == wanted else np.repeat(paid, n_actions)
        if array.shape not in ((*wanted, n_states), (n_actions, n_states, n_states)):
            raise array_error("rewards", f"the shape {array.shape} fits no layout", fix)
    rows = stacked(data, "rewards", layout)
    if rows.shape != (n_states * n_actions, n_states):
        raise array_error("rewards", "the matrices do not match those of transitions", fix)
    return rows


def mask(data: Matrix, name: str, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    array = numeric(data.toarray() if sparse.issparse(data) else data, name)
    fix = f"Give a mask of shape {shape}, which is true where it holds, and not a list of numbers."
    if array.shape != shape:
        raise array_error(name, f"it has shape {array.shape}", fix)
    if not np.isin(array, (0, 1)).all():
        raise array_error(name, "it holds other values than true and false", fix)
    return array.astype(bool)


def start_weights(data: Matrix, n_states: int) -> np.ndarray:
    """`data` has a probability for each state, or is the number of the one to start in."""
    array = numeric(data, "start")
    if array.shape == (n_states,):
        return array
    if array.ndim == 0 and array.dtype.kind in "iu" and 0 <= array < n_states:
        return np.arange(n_states) == array
    cause = f"it has shape {array.shape}" if array.ndim else f"{array} is no state"
    raise array_error("start", cause, f"Give {n_states:,} probabilities, or one state's number.")
