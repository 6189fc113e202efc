"""Pack the arguments that a kernel takes by value."""

import ctypes
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from l0py._errors import ArgumentError
from l0py.spirv._flatten import as_array, flatten, is_filler
from l0py.spirv._records import Parameter, value_type
from l0py.spirv._scalar_type import Scalar, WrappedFloat
from l0py.spirv._scalars import Refusal, describe, encode, is_bits
from l0py.spirv._types import SHOWN_RUNS, Leaf, Type

AddressOf = Callable[[Any], int | None]


def pack_argument(parameter: Parameter, value: object, address_of: AddressOf) -> bytes:
    """Return the bytes of a scalar, vector or struct argument.

    `address_of` returns the address of a buffer, and None for any other object. The text of an ArgumentError
    starts with "is", and the caller puts the parameter's name in front of it.
    """
    type_, alignment = value_type(parameter)
    try:
        if type_ is None:
            raise Refusal("such a parameter can't be passed by value.")
        if type_.scalar:
            return encode(type_.scalar, value)
        return _pack_aggregate(type_, alignment, value, address_of)
    except Refusal as refusal:
        raise ArgumentError(f"is `{parameter.declaration}`, but {refusal}") from None


def _pack_aggregate(type_: Type, alignment: int, value: object, address_of: AddressOf) -> bytes:
    array = None if isinstance(value, tuple | list) else as_array(value)
    if array is None and isinstance(value, memoryview) and value.format not in ("B", "b", "c"):
        value = array = np.asarray(value)
    if array is None:
        # A ctypes struct with bit fields or typed pointers has no dtype, so it is passed as raw bytes too.
        if isinstance(value, bytes | bytearray | memoryview | ctypes.Structure | ctypes.Union | ctypes.Array):
            return _exactly(type_, bytes(value))
    elif is_filler(array.dtype):
        return _exactly(type_, array.tobytes())
    elif array.nbytes == type_.size and array.dtype.names and type_.has_union and not array.dtype.hasobject:
        # A module declares a union by just one of its members. If the caller set another member, converting
        # the value to the declared type would change its bits.
        return _native_bytes(array)

    leaves = type_.leaves(alignment)
    scalars = flatten(value, len(leaves))
    members = [leaf for leaf in leaves if not leaf.padding]
    if scalars is not None:
        scalars = [part for item in scalars for part in _real_parts(item)]
        if len(scalars) in (len(leaves), len(members)):
            filled = leaves if len(scalars) == len(leaves) else members
            if array is None:
                _warn_of_bits(type_, filled, scalars)
            return _convert(type_, filled, scalars, address_of)
    if array is not None and array.nbytes == type_.size and _has_layout(array, members):
        return _native_bytes(array)

    got = describe(value) if array is None else f"{array.dtype} data of shape {array.shape}"
    count = f"more than {len(leaves)}" if scalars is None else len(scalars)
    raise Refusal(
        f"got {got}, which is {count} value{'s' * (count != 1)}. "
        f"Pass {len(members)} ({summarize_members(type_, alignment)}), or exactly {type_.size} bytes."
    )


def _real_parts(item: Any) -> tuple[Any, ...]:
    """Split a complex number into its real and imaginary parts, which fill two scalars as in memory."""
    is_complex = isinstance(item, complex | np.complexfloating) or (
        isinstance(item, np.ndarray) and item.dtype.kind == "c"
    )
    return (item.real, item.imag) if is_complex else (item,)


def _warn_of_bits(type_: Type, leaves: list[Leaf], scalars: list[Any]) -> None:
    """Warn if a single np.uint16 or np.int16 is taken as the bits of a 16-bit float.

    An array or record of such integers clearly holds bits, but a single one may have been meant as a number.
    """
    for leaf, item in zip(leaves, scalars, strict=True):
        if is_bits(leaf.scalar, item) and item:
            warnings.warn(
                f"`{type_.name}` got {describe(item)}, which is taken as the bits of a {leaf.scalar}. Pass "
                "float(value) for the number, or an array of uint16 for the bits.",
                RuntimeWarning,
                stacklevel=4,
            )
            return


def _exactly(type_: Type, data: bytes) -> bytes:
    if len(data) != type_.size:
        raise Refusal(f"got {len(data)} bytes. Pass exactly {type_.size}, padding included.")
    return data


def _convert(type_: Type, leaves: list[Leaf], scalars: list[Any], address_of: AddressOf) -> bytes:
    data = bytearray(type_.size)
    for index, ((offset, scalar, _), item) in enumerate(zip(leaves, scalars, strict=True)):
        holds_address = type_.kind != "vector" and scalar.size == 8 and scalar.kind != "float"
        if holds_address and (address := address_of(item)) is not None:
            item = address
        try:
            data[offset : offset + scalar.size] = encode(scalar, item)
        except Refusal as refusal:
            raise Refusal(f"for its value {index} (`{scalar}`, at byte {offset}) it {refusal}") from None
    return bytes(data)


def _native_bytes(array: np.ndarray[Any, Any]) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _has_layout(array: np.ndarray[Any, Any], leaves: list[Leaf]) -> bool:
    """Tell whether an array is plain bytes, or has a number of the right size and kind at each leaf.

    Such an array differs from the parameter only by including its padding, like four floats for a float3.
    """
    if array.dtype.hasobject:
        return False
    if array.dtype == np.uint8:
        return True
    present = set(_fields(np.dtype((array.dtype, array.size)), 0))

    def has(offset: int, scalar: Scalar) -> bool:
        as_bits = isinstance(scalar, WrappedFloat) and (offset, scalar.size, False) in present
        return as_bits or (offset, scalar.size, scalar.kind == "float") in present

    return all(has(offset, scalar) for offset, scalar, _ in leaves)


def _fields(dtype: np.dtype[Any], offset: int) -> Iterator[tuple[int, int, bool]]:
    """Yield the offset and size of each number in a dtype, and whether it is a float."""
    if dtype.subdtype:
        for start in range(0, dtype.itemsize, dtype.base.itemsize or 1):
            yield from _fields(dtype.base, offset + start)
    elif dtype.fields:
        for field in dtype.fields.values():
            yield from _fields(field[0], offset + field[1])
    elif dtype.kind in "biuf" or dtype.name == "bfloat16":
        yield offset, dtype.itemsize, dtype.kind == "f"


def summarize_members(type_: Type, alignment: int) -> str:
    """List the types of the scalars that aren't padding, as in "9 x float, int"."""
    runs = type_.runs(max(alignment, type_.alignment))
    texts = [f"{count} x {scalar}" if count > 1 else str(scalar) for count, scalar in runs[:SHOWN_RUNS]]
    return ", ".join(texts + ["..."] * (len(runs) > SHOWN_RUNS))
