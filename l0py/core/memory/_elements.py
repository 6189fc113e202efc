"""Checks shapes and dtypes, and decides which dtypes a kernel's pointer parameter accepts."""

from __future__ import annotations

import math
import operator
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from l0py._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from l0py.spirv import Parameter

Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

# By the OpenCL C type that a pointer points to: its size in bytes, and the dtypes that the pointer accepts. A
# pointer to any other type accepts every dtype.
_POINTEES = {
    "short": (2, ("int16", "bfloat16")),
    "ushort": (2, ("uint16", "bfloat16", "float16")),
    "int": (4, ("int32",)),
    "uint": (4, ("uint32",)),
    "long": (8, ("int64",)),
    "ulong": (8, ("uint64",)),
    "half": (2, ("float16",)),
    "float": (4, ("float32", "complex64")),
    "double": (8, ("float64", "complex128")),
    "bfloat16": (2, ("bfloat16", "uint16")),
}
_DTYPES = sorted({name for _, names in _POINTEES.values() for name in names})
_BITS = {name: 2 << index for index, name in enumerate(_DTYPES)}
_ANY = 0xFFFFFFFF


@lru_cache(maxsize=256)
def element_bit(dtype: np.dtype[Any]) -> int:
    """Return the dtype's bit, for testing against a mask from `pointee`.

    A structured dtype has every bit set, since a kernel may read it field by field.
    """
    return _ANY if issubclass(dtype.type, np.void) else _BITS.get(dtype.name, 1)


def pointee(source_type: str | None) -> tuple[int, int, str]:
    """For an OpenCL C pointer type, return its mask of accepted dtypes, alignment and usual dtype."""
    text = re.sub(r"\b(const|volatile|restrict)\b|\s", "", source_type or "").replace("unsigned", "u")
    match = re.fullmatch(rf"({'|'.join(_POINTEES)})(2|3|4|8|16)?\*", text)
    if not match:
        return _ANY, 1, ""
    size, names = _POINTEES[match[1]]
    width = int(match[2] or 1)
    return sum(_BITS[name] for name in names), size * (4 if width == 3 else width), names[0]


def real_pointee(parameter: Parameter) -> tuple[int, int, str]:
    """Like `pointee`, but fall back on the SPIR-V types if the source type is missing or is a typedef."""
    from l0py.spirv._records import pointer_use

    elements, alignment, dtype = pointee(parameter.source_type)
    use = pointer_use(parameter)
    # A pointer that was declared as char* or void* accepts every dtype, even if an optimizer has changed its
    # SPIR-V type to match the accesses through it.
    if not dtype and use.element and not re.search(r"\b(u?char\d*|void)\b", parameter.source_type or ""):
        # SPIR-V's integers have no sign.
        names = [str(use.element), f"u{use.element}"]
        dtypes = [each for name in names if name in _POINTEES for each in _POINTEES[name][1]]
        if dtypes:
            elements, dtype = sum(_BITS[each] for each in set(dtypes)), dtypes[0]
        # An optimizer turns an access to a few bytes, such as a typedef of uchar4, into one to an integer. So
        # an integer pointer accepts uint8 too.
        if use.element.kind == "integer":
            elements |= element_bit(np.dtype(np.uint8))
    return elements, max(alignment, use.alignment), dtype


def checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        result = np.dtype(dtype)
    except (TypeError, ValueError):
        raise ArgumentError(f"{dtype!r} is not a NumPy dtype.") from None
    if dtype is None or result.hasobject or not result.itemsize:
        raise ArgumentError(f"A device can't hold elements of type {result if dtype else dtype}.")
    if not result.base.isnative:
        raise ArgumentError(f"{result} is byte-swapped. Devices use {result.newbyteorder('=')}.")
    return result


def checked_indices(value: Shape, role: str) -> tuple[int, ...]:
    try:
        items = value if isinstance(value, Iterable) and np.ndim(value) else (value,)  # type: ignore[arg-type]
        indices = tuple(map(operator.index, items))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ArgumentError(f"{role} is an integer or a sequence of them, but got {value!r}.") from None
    if any(index < 0 for index in indices):
        raise ArgumentError(f"{role} can't be negative, but is {value!r}.")
    return indices


def checked_layout(shape: Shape, dtype: DTypeLike) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """The shape, the dtype and the size in bytes. A sub-array dtype adds its axes, as in NumPy."""
    element = checked_dtype(dtype)
    axes = checked_indices(shape, "shape") + element.shape
    if len(axes) > 32 or math.prod(filter(None, axes)) * element.base.itemsize > sys.maxsize:
        raise ArgumentError(f"An array of shape {axes} and type {element.base} is beyond any address space.")
    return axes, element.base, math.prod(axes) * element.base.itemsize


def element_bytes(dtype: np.dtype[Any], value: Any) -> bytes:
    """Encode a fill value as one element of `dtype`. Rounding is allowed, but any other change is refused."""
    from l0py.spirv._scalar_type import Scalar
    from l0py.spirv._scalars import Refusal, encode

    kinds: dict[str, Any] = {"i": "int", "u": "uint", "b": "bool", "f": "float"}
    try:
        if dtype.type.__name__ == "bfloat16":
            return encode(Scalar("bfloat", 2), value)
        if dtype.kind in kinds and dtype.itemsize <= 8 and dtype.isbuiltin != 2:
            return encode(Scalar(kinds[dtype.kind], dtype.itemsize), value)
        is_record = isinstance(value, tuple | list) or (isinstance(value, np.void) and value.dtype.names)
        if dtype.fields and is_record and len(value) == len(dtype.names or ()):
            element = bytearray(dtype.itemsize)
            for index, name in enumerate(dtype.names or ()):
                field, offset = dtype.fields[name][:2]
                items = np.broadcast_to(np.array(value[index], object), field.shape).flat
                data = b"".join(element_bytes(field.base, item) for item in items)
                element[offset : offset + field.itemsize] = data
            return bytes(element)
        if value is None or (isinstance(value, str) and dtype.kind not in "SUM"):
            raise ValueError
        with np.errstate(over="raise"):
            return np.array(value, dtype).reshape(()).tobytes()
    except Refusal as refusal:
        raise ArgumentError(f"The buffer holds {dtype}, but fill {refusal}") from None
    except (TypeError, ValueError, ArithmeticError) as error:
        if isinstance(error, ArgumentError):
            raise
        raise ArgumentError(
            f"The buffer holds {dtype}, but fill got {value!r}, which is not a value of that type."
        ) from None


def checked_address(value: Any, role: str) -> int:
    if not hasattr(value, "__index__") or not 0 < operator.index(value) < 1 << 64:
        raise ArgumentError(f"{role} is a positive 64-bit integer, but got {value!r}.")
    return operator.index(value)
