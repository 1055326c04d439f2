"""A flat model in NumPy's .npz: the arguments of `from_arrays`, by their names.

SciPy's sparse matrices would need pickles, so a large model has the three arrays of one CSR matrix
in place of `transitions`. What is no array is JSON text in `model_settings`.
"""

from __future__ import annotations

import contextlib
import io
import json
import math
import re
import zipfile
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from absel_verify.core import budget
from absel_verify.core.errors import InputError, Place, TooLarge, near_name
from absel_verify.core.files import PathLike, is_stream, replacing
from absel_verify.formats.importers.tabular import ARRAYS, layouts, model_of_rows
from absel_verify.formats.importers.tabular.layouts import array_error, numeric
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.numbers import Number, Value, simplest_near, tidy
from absel_verify.model.expressions.tree import Expr, now
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.flat_model import STATE
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.model.spec.builder import CRITERION_KEYS, SETTINGS, with_criterion
from absel_verify.model.spec.located import blaming
from absel_verify.model.transition_kernel import TransitionKernel

MAX_UNPACKED_BYTES = 4_000_000_000

_CSR = ("transitions_data", "transitions_indices", "transitions_indptr")
_ENTRY_REWARDS, _EXTRAS = "rewards_data", "model_settings"
_KNOWN = (*ARRAYS, *CRITERION_KEYS, *_CSR, _ENTRY_REWARDS, _EXTRAS)
_LIKE_START = re.compile(r"start|init|^isd$|^(p|mu|rho|d|s)_?0$", re.IGNORECASE)
_LIKE_TERMINAL = re.compile(r"termin|^(is_)?(dones?|ends?)$", re.IGNORECASE)
_LIKE_AVAILABLE = re.compile(r"avail|mask|legal|valid|allowed", re.IGNORECASE)
_MOST_CELLS_WRITTEN_DENSE = 1_000_000


def holds_model(path: PathLike) -> bool:
    """Logs come as .npz too, and have no transitions."""
    if is_stream(path) or not zipfile.is_zipfile(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return not {"transitions.npy", f"{_CSR[0]}.npy"}.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False


def read_npz(path: PathLike, constants: Mapping[str, object]) -> Model:
    place, settings = Place(str(path)), dict(constants)
    with blaming(place):
        model = _model(_arrays(path), settings.pop("layout", None), Path(path).stem, place)
    return with_criterion(model, settings, place)


def _arrays(path: PathLike) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as stream:
            whole = stream if stream.seekable() else io.BytesIO(stream.read(MAX_UNPACKED_BYTES))
            with zipfile.ZipFile(whole) as archive:
                _check_unpacked_size(sum(member.file_size for member in archive.infolist()))
                return {
                    m.filename.removesuffix(".npy"): _array(archive, m) for m in archive.filelist
                }
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen kinds for a damaged file
        cause = f"cannot read it as an .npz file ({str(error)[:100]})"
        raise InputError(cause, "Write it with numpy.savez.") from None


def _check_unpacked_size(n_bytes: int) -> None:
    if n_bytes > MAX_UNPACKED_BYTES:
        cause = f"unpacked, it is over the limit of {MAX_UNPACKED_BYTES:,} bytes"
        raise InputError(cause, "Give sparse matrices to from_arrays, and save that model.")
    try:
        budget.enclosing().reserve(n_bytes)
    except TooLarge:
        cause = f"its arrays take {n_bytes / 2**20:,.0f} MB"
        raise InputError(cause, "Raise --memory, or make the model smaller.") from None


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    name, npy = member.filename.removesuffix(".npy"), np.lib.format
    with archive.open(member) as stream:
        is_first = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            stream
        )
        if dtype.hasobject:
            fix = "Give numbers or astype(str); pass sparse matrices to from_arrays, and save that."
            raise array_error(name, "it is a pickle, and those are not read", fix)
        # NumPy allocates what the header says before it reads.
        if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
            raise array_error(name, "it is cut short", "Write the file again.")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    budget.checkpoint()
    return array.astype(str) if array.dtype.kind == "S" else array


def _model(arrays: dict[str, np.ndarray], asked: object, name: str, place: Place) -> Model:
    extras = _extras(arrays.get(_EXTRAS))
    notes = [str(note) for note in extras.pop("notes", [])]
    stated = "SAS" if extras else asked  # that is how `save` lays them out
    if "layout" in arrays and not arrays["layout"].ndim:
        stated = str(arrays.pop("layout"))
    if asked is not None and str(asked).upper() != str(stated).upper():
        raise array_error("layout", f"the file says that it is {stated}", "Leave out --set layout.")
    layout = None if stated is None else str(stated)
    if _CSR[0] in arrays and "transitions" not in arrays:
        rows = _csr(arrays, _CSR[0])
    else:
        rows = layouts.stacked(_needed(arrays, "transitions"), "transitions", layout)
    n_states, n_actions = rows.shape[1], rows.shape[0] // rows.shape[1]
    if _ENTRY_REWARDS in arrays and sparse.issparse(rows):
        rewards = _csr(arrays, _ENTRY_REWARDS)
    else:
        rewards = layouts.reward_rows(_needed(arrays, "rewards"), n_states, n_actions, layout)
    features = {key: array for key, array in arrays.items() if key not in _KNOWN}
    for key, array in features.items():
        if array.shape[:1] != (n_states,):
            cause = f"the name is unknown, and a feature would have {n_states:,} labels"
            raise array_error(key, cause, near_name(key, (*ARRAYS, *CRITERION_KEYS, "layout")))
        if not extras and (like := _mistaken_for(key, array)) and like not in arrays:
            fix = f"Call it {like}. If it is a feature, give {like} too, or rename it."
            raise array_error(key, f"it looks like {like}, and would be read as a feature", fix)
    criterion = {key: _scalar(arrays[key], key) for key in CRITERION_KEYS if key in arrays}
    features |= extras.pop("features", {})
    meant = _fractions(extras.pop("fractions", {}))
    actions, settings = extras.pop("actions", None), {"name": name, **extras, **criterion}
    model = model_of_rows(rows, rewards, arrays, features, actions, settings, place, meant)
    return model.with_notes(notes)


def _fractions(texts: Mapping[str, str]) -> dict[float, Number]:
    """The exact numbers of those floats that would otherwise be read as others."""
    try:
        return {float(text): tidy(Fraction(number)) for text, number in texts.items()}
    except (ValueError, TypeError, ArithmeticError):
        raise array_error(_EXTRAS, "this is not what `save` writes", "Leave it out.") from None


def _mistaken_for(key: str, array: np.ndarray) -> str | None:
    """The array of the model that this one probably is, under another name."""
    if array.dtype.kind not in "biuf":
        return None
    is_mask = np.isin(array, (0, 1)).all()
    is_distribution = (
        array.ndim == 1 and array.min() >= 0 and math.isclose(array.sum(), 1, rel_tol=1e-4)
    )
    if is_distribution and (not is_mask or _LIKE_START.search(key)):
        return "start"
    if is_mask and _LIKE_TERMINAL.search(key) and array.ndim == 1:
        return "terminal"
    return "available" if is_mask and _LIKE_AVAILABLE.search(key) and array.ndim == 2 else None


def _needed(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    if name not in arrays:
        is_log = "observations" in arrays and name == "transitions"
        has = ", ".join(list(arrays)[:8])[:200] or "nothing"
        fix = "A log goes to `audit`." if is_log else f"It has {has}; save one as {name}=..."
        raise InputError(f"there is no array '{name}'", fix)
    return arrays[name]


def _scalar(array: np.ndarray, name: str) -> np.ndarray:
    if numeric(array, name).size != 1:
        raise array_error(name, f"it has shape {array.shape}", "Give one number.")
    return array.reshape(())


def _csr(arrays: Mapping[str, np.ndarray], data: str) -> layouts.Matrix:
    parts = tuple(numeric(_needed(arrays, name), name) for name in (data, *_CSR[1:]))
    n_states = len(np.atleast_1d(_needed(arrays, "start")))
    n_actions, left_over = divmod(parts[2].size - 1, max(n_states, 1))
    layouts.check_size(n_states, n_actions, parts[0].size)
    try:
        if left_over or any(part.dtype.kind not in "iu" for part in parts[1:]):
            raise ValueError("its rows are not whole states of whole numbers")
        matrix = sparse.csr_array(parts, shape=(n_states * n_actions, n_states))
        matrix.check_format(full_check=True)
    except ValueError as error:
        fix = "Give the CSR arrays of a matrix with a row for each state and action."
        raise array_error(data, f"this is no sparse matrix ({error})", fix) from None
    return matrix


def _extras(text: np.ndarray | None) -> dict[str, Any]:
    try:
        found = {} if text is None else json.loads(str(text))
    except (ValueError, RecursionError):
        found = None
    kinds = dict.fromkeys(SETTINGS, object) | {
        "notes": list,
        "features": dict,
        "fractions": dict,
        "actions": list,
    }
    if not isinstance(found, dict) or not all(
        isinstance(found[k], kinds.get(k, ())) for k in found
    ):
        raise array_error(_EXTRAS, "this is not what `save` writes", "Leave it out.")
    return found


def write_npz(model: Model, path: PathLike) -> None:
    if model.kernel is None or model.selection:
        cause = "only a flat model without a selection task can be written as arrays"
        raise InputError(cause, "End the name in .yaml.", Place(str(path)))
    arrays = _kernel_arrays(model.kernel)
    extras: dict[str, Value] = {
        "name": model.name,
        "actions": list(model.actions),
        "notes": list(model.notes),
        "estimated": model.estimated,
        "reward_noise": str(model.reward_noise),
        "discount": str(model.discount),
        "abstractions": {k: _abstraction(model, a, path) for k, a in model.abstractions.items()},
        "features": {},
    }
    if model.kernel.meant:
        extras["fractions"] = {repr(k): str(number) for k, number in model.kernel.meant.items()}
    for name, rule in model.features.items():
        labels = _labels(rule.expr, model)
        as_array = np.array(labels)
        if name not in _KNOWN and as_array.dtype != object and as_array.tolist() == labels:
            arrays[name] = as_array
        else:
            extras["features"][name] = labels
    if simplest_near(float(model.discount)) == model.discount:
        del extras["discount"]
        arrays["discount"] = np.array(float(model.discount))
    if model.horizon is not None:
        arrays["horizon"] = np.array(model.horizon)
    if not model.episodic:
        del arrays["terminal"]
    arrays[_EXTRAS] = np.array(json.dumps(extras))
    # Not numpy.savez, whose own keywords a feature may be named like.
    with replacing(path) as scratch, _archive(scratch) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)


def _archive(path: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)


def _kernel_arrays(kernel: TransitionKernel) -> dict[str, np.ndarray]:
    shape = (kernel.n_states, kernel.n_actions, kernel.n_states)
    structure = kernel.next_state, kernel.first_entry

    def dense(entries: np.ndarray) -> np.ndarray:
        rows = sparse.csr_array((entries, *structure), shape=(shape[0] * shape[1], shape[2]))
        return rows.toarray().reshape(shape)

    if math.prod(shape) <= _MOST_CELLS_WRITTEN_DENSE:
        arrays = {"transitions": dense(kernel.weight)}
    else:
        arrays = dict(zip(_CSR, (kernel.weight, *structure), strict=True))
    if not kernel.reward_reads_next_state:
        arrays["rewards"] = kernel.reward[kernel.first_entry[:-1]].reshape(shape[:2])
    elif "transitions" in arrays:
        arrays["rewards"] = dense(kernel.reward)
    else:
        arrays[_ENTRY_REWARDS] = kernel.reward
    masks = {"terminal": kernel.terminal, "available": kernel.available}
    return arrays | {"start": kernel.start_weight} | masks


def _labels(expr: Expr, model: Model) -> list[Value]:
    return [value(expr, {now(STATE): state}) for state in model.components[STATE].values]


def _abstraction(model: Model, abstraction: Abstraction, path: PathLike) -> list[Value]:
    """Its entries as text, if they read back as they are, and else its labels."""
    exprs = [rule.expr for rule in abstraction.entries.values()]
    with contextlib.suppress(InputError):
        again = abstraction_of(model, list(abstraction.keep))
        if [rule.expr for rule in again.entries.values()] == exprs:
            return list(abstraction.keep)
    if len(exprs) > 1 or abstraction.memory:
        cause = f"the abstraction {abstraction.name} cannot be written as arrays"
        raise InputError(cause, "End the name in .yaml.", Place(str(path)))
    return _labels(exprs[0], model)
