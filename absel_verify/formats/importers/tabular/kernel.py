"""A flat MDP's numbers: widened to the floats that were meant, checked at once, and as a kernel."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.tabular.layouts import Matrix, array_error, check_size
from absel_verify.model.expressions.numbers import Rounding
from absel_verify.model.transition_kernel import Floats, Integers, TransitionKernel

_EXAMPLES_TRIED = 100
_FITS_THE_CACHE = 16_384
_ROW_TOLERANCE = 1e-6
_WIDEST_ROW_TOLERANCE = 2e-3
_WORTH_A_NOTE = 1e-11


def is_narrow(dtype: np.dtype) -> bool:
    return dtype.kind == "f" and dtype.itemsize < 8


def widened(numbers: np.ndarray, rounding: Rounding) -> Floats:
    """A copy of finite `numbers`. A 32-bit 0.1 becomes one tenth, and 0.33333334 one third."""
    if is_narrow(numbers.dtype):
        rounding.note(f"Each {numbers.dtype} is read as a short fraction that rounds to it.")
        pieces = np.array_split(numbers, 1 + len(numbers) // _FITS_THE_CACHE)
        return np.concatenate(list(map(_meant, pieces)))
    wide = numbers.astype(float)
    with np.errstate(over="ignore"):
        for example in wide[wide.round(4) != wide][:_EXAMPLES_TRIED].tolist():
            rounding.exact(example)
    return wide


def _meant(narrow: np.ndarray) -> Floats:
    """For each float, a small fraction or else a short decimal that rounds to it, or itself."""
    checkpoint()
    digits, wide = np.finfo(narrow.dtype).precision, narrow.astype(float)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(wide))))
        decimal = np.round(wide * scale) / scale
        meant = np.where((decimal.astype(narrow.dtype) == narrow) & (wide % 1 != 0), decimal, wide)
        # The convergents of all continued fractions at once, while their denominators are small.
        position, rest = np.arange(len(wide)), wide
        top, bottom, earlier_top, earlier_bottom = (np.full(len(wide), k) for k in (1.0, 0, 0, 1))
        while len(position):
            whole = np.floor(rest)
            top, earlier_top = whole * top + earlier_top, top
            bottom, earlier_bottom = whole * bottom + earlier_bottom, bottom
            small = bottom <= 10 ** (digits // 2)
            found = small & ((top / bottom).astype(narrow.dtype) == narrow[position])
            meant[position[found]] = top[found] / bottom[found]
            parts = position, 1 / (rest - whole), top, bottom, earlier_top, earlier_bottom
            going = np.flatnonzero(small & ~found)
            position, rest, top, bottom, earlier_top, earlier_bottom = (p[going] for p in parts)
    return meant


def checked_rows(
    weights: np.ndarray, first_entry: Integers, name_of: Callable[[int], str], rounding: Rounding
) -> Floats:
    """`weights` widened, if each row of them is a distribution but for rounding."""
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        row = int(first_entry.searchsorted(bad[0], side="right")) - 1
        raise InputError(f"{name_of(row)} holds {weights[bad[0]]}", "Give probabilities.")
    tolerance = _ROW_TOLERANCE
    if is_narrow(weights.dtype):
        tolerance = min(100 * float(np.finfo(weights.dtype).eps), _WIDEST_ROW_TOLERANCE)
    wide, totals = widened(weights, rounding), np.zeros(len(first_entry) - 1)
    filled = np.diff(first_entry) > 0
    totals[filled] = np.add.reduceat(wide, first_entry[:-1][filled])
    errors = np.abs(totals - 1)
    if len(bad := np.flatnonzero(errors > tolerance)):
        total, others = totals[bad[0]], f" ({len(bad):,} rows are off)" * (len(bad) > 1)
        fix = "Divide each row by its sum" if total else "Give it probabilities"
        cause = f"{name_of(int(bad[0]))} sums to {total:.12g}, not 1"
        raise InputError(cause + others, f"{fix}.")
    if errors.max(initial=0) > _WORTH_A_NOTE:
        rounding.note(f"Probabilities that summed to 1 only within {tolerance:.0e} were rescaled.")
    return wide


def kernel_of(
    transitions: Matrix,
    rewards: Matrix,
    start: np.ndarray,
    terminal: NDArray[np.bool_],
    available: NDArray[np.bool_],
    rounding: Rounding,
) -> TransitionKernel:
    """The rows of terminal states and of unavailable actions are not read, and may hold NaN."""
    n_states, n_actions = available.shape
    stuck = np.count_nonzero(available, axis=1) == 0
    if len(bad := np.flatnonzero(stuck & ~terminal)):
        fix = "Make an action available there, or mark it as terminal."
        raise array_error("available", f"state {bad[0]} has no action", fix)
    is_live = (available & ~terminal[:, None]).ravel()
    live = np.flatnonzero(is_live)

    def pair(position: int) -> str:
        return "state {}, action {}".format(*divmod(int(live[position]), n_actions))

    moves, stored_as = _live_rows(transitions, live, n_actions)
    try:
        weights = checked_rows(
            moves.data.astype(stored_as, copy=False),
            moves.indptr,
            lambda position: f"the row of {pair(position)}",
            rounding,
        )
    except InputError as error:
        fix = f"{error.fix} A row is not read if its state is terminal or its action unavailable."
        raise array_error("transitions", error.cause, fix) from None
    checkpoint()
    paid = widened(_entry_rewards(rewards, live, moves, pair), rounding)
    start = checked_rows(start, np.array([0, n_states]), lambda _: "start", rounding)
    if start[terminal].any():
        rounding.note("An episode that starts in a terminal state ends at once, and earns nothing.")
    checkpoint()
    lengths = np.ones(len(is_live), np.int64)
    lengths[live] = np.diff(moves.indptr)
    is_read = np.repeat(is_live, lengths)

    def with_loops(entries: np.ndarray, filler: np.ndarray | int) -> np.ndarray:
        """Each row that is not read stays where it is, and earns nothing."""
        if is_live.all():
            return entries
        whole = np.empty(len(is_read), entries.dtype)
        whole[is_read], whole[~is_read] = entries, filler
        return whole

    return TransitionKernel(
        first_entry=np.append(0, np.cumsum(lengths)),
        next_state=with_loops(moves.indices, np.flatnonzero(~is_live) // n_actions),
        weight=with_loops(weights, 1),
        reward=with_loops(paid + 0.0, 0),  # adding 0 turns -0.0 into 0.0
        start_weight=start,
        terminal=terminal,
        available=available | stuck[:, None],
    )


def _live_rows(transitions: Matrix, live: Integers, n_actions: int) -> tuple[Matrix, np.dtype]:
    """A sparse copy of those rows, and the type of their numbers, which SciPy may not have."""
    is_sparse, dtype = sparse.issparse(transitions), transitions.dtype
    count = transitions.nnz if is_sparse else int(np.count_nonzero(transitions))
    check_size(transitions.shape[1], n_actions, count)
    held = transitions.astype(np.float32) if dtype == np.float16 else transitions
    moves = sparse.csr_array(held)[live]
    moves.sum_duplicates()
    moves.eliminate_zeros()
    return moves, dtype


def _entry_rewards(
    rewards: Matrix, live: Integers, moves: Matrix, pair: Callable[[int], str]
) -> np.ndarray:
    counts = np.diff(moves.indptr)
    if rewards.ndim == 1:
        paid = np.repeat(rewards[live], counts)
    elif not len(live):
        paid = np.zeros(0)
    elif sparse.issparse(rewards):
        paid = sparse.csr_array(rewards)[np.repeat(live, counts), moves.indices]
    else:
        paid = rewards[np.repeat(live, counts), moves.indices]
        # A NaN shows a mistake even where the transition cannot happen.
        paid = np.where(np.repeat(np.isnan(rewards).any(axis=1)[live], counts), np.nan, paid)
    if len(bad := np.flatnonzero(~np.isfinite(paid))):
        position = int(moves.indptr.searchsorted(bad[0], side="right")) - 1
        fix = "Give finite rewards; to forbid an action, use available."
        raise array_error("rewards", f"{pair(position)} has the reward {paid[bad[0]]}", fix)
    return paid
