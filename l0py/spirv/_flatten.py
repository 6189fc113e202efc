"""Take nested sequences, arrays and records apart into their scalars."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from l0py.spirv._scalars import Refusal

# Deeper than any type that a module may have, but well below Python's recursion limit.
_MAX_DEPTH = 300


def as_array(value: object) -> np.ndarray[Any, Any] | None:
    """Return a NumPy array or record, or a ctypes struct, union or array, as a NumPy array.

    Returns None for any other value, and for a ctypes type that no dtype can describe.
    """
    if isinstance(value, np.ndarray | np.void):
        return np.asarray(value)
    if isinstance(value, ctypes.Structure | ctypes.Union | ctypes.Array):
        try:
            dtype = np.dtype(type(value))
        except (TypeError, ValueError, NotImplementedError):
            return None
        if dtype.itemsize == ctypes.sizeof(value) != 0:
            return np.frombuffer(bytes(value), dtype).reshape(dtype.shape)
    return None


def is_filler(dtype: np.dtype[Any]) -> bool:
    """Tell whether a dtype is untyped bytes, which in a record stand for padding."""
    return dtype.base.type is np.void and dtype.base.names is None


def parts(value: object) -> Sequence[Any] | None:
    """Return the items of a sequence or an array, or the fields of a record; None for a scalar."""
    if isinstance(value, tuple | list):
        return value
    array = as_array(value)
    if array is None:
        is_text = isinstance(value, str | bytes | bytearray | memoryview)
        return value if isinstance(value, Sequence) and not is_text else None
    if array.ndim:
        return list(array)
    if array.dtype.names is None:
        return None
    fields = [array[name] for name in array.dtype.names if not is_filler(array.dtype[name])]
    return [field if field.ndim else field[()] for field in fields]


def flatten(value: object, limit: int) -> list[Any] | None:
    """Return the scalars of a value in C order, or None if there are more than `limit`."""
    scalars: list[Any] = []
    return scalars if _visit(value, 0, scalars, limit) else None


# This is not nested in `flatten`: a recursive closure is a reference cycle, which would keep the value's
# buffers alive until the next garbage collection.
def _visit(item: object, depth: int, scalars: list[Any], limit: int) -> bool:
    if depth > _MAX_DEPTH:
        raise Refusal("got a sequence that contains itself or is nested too deeply.")
    if isinstance(item, np.ndarray) and item.size > limit:
        return False
    items = None if isinstance(item, int | float) else parts(item)
    if items is None:
        scalars.append(item)
        return len(scalars) <= limit
    for each in items:  # noqa: SIM110 - all() would take a second stack frame for each level
        if not _visit(each, depth + 1, scalars, limit):
            return False
    return True
