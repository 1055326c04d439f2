"""The arrays that RLlib packs into text: a pickle, compressed with LZ4, in Base64.

Loading a pickle can run any code. Here it can only fill in a description of one array.
"""

from __future__ import annotations

import base64
import io
import pickle

import numpy as np
import pyarrow as pa

from absel_verify.core.errors import InputError
from absel_verify.logs.data.columns import Array

# How an LZ4 frame begins, in Base64.
PACKED = "BCJNG"

_MOST_BYTES = 2**30
_NUMPY_CALLS = ("_frombuffer", "_reconstruct", "ndarray", "dtype")


class _Call:
    """Stands in for one of NumPy's constructors, and only notes what it is given."""

    def __init__(self, *arguments: object) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: tuple[()]) -> None:
        self.state = state


class _Describer(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Call]:
        if module.partition(".")[0] != "numpy" or name not in _NUMPY_CALLS:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return _Call


def unpack(text: str) -> Array:
    try:
        with pa.CompressedInputStream(pa.BufferReader(base64.b64decode(text)), "lz4") as stream:
            pickled = bytearray()
            while len(pickled) < _MOST_BYTES and (block := stream.read(2**16)):
                pickled += block
        call = _Describer(io.BytesIO(pickled)).load()
        if call.state:
            _, shape, kind, is_fortran, data = call.state
            order = "F" if is_fortran else "C"
        else:
            data, kind, shape, order = call.arguments
        numbers = np.frombuffer(data, np.dtype(kind.state[1] + kind.arguments[0]))
        return numbers.reshape(shape, order="F" if order == "F" else "C")
    except Exception as error:  # a damaged pickle raises anything
        cause = f"a packed column holds no plain array of numbers ({error})"
        raise InputError(cause, "Have RLlib write it with output_compress_columns=[].") from None
