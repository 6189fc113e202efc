"""Convert numbers to and from the bytes of a scalar type.

Floats are rounded to the type. A value that would overflow, or lose its fraction, is refused.
"""

import math
import numbers
import reprlib
import struct
from typing import Any

import numpy as np

from l0py.spirv._scalar_type import Scalar, WrappedFloat

_FLOATS = {2: struct.Struct("<e"), 4: struct.Struct("<f"), 8: struct.Struct("<d")}
# An integer given for a `WrappedFloat` could be a number or a bit pattern. Up to this magnitude it is taken
# as a number, because the bit pattern would be implausible: a half below 1e-4, a bfloat16 below 1e-35 or
# beyond -1e36, an infinity or a NaN.
_SURELY_A_NUMBER = 1024


class Refusal(Exception):
    """A value doesn't fit its type. The text completes a sentence that starts "NAME is `TYPE`, but "."""


def describe(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, np.ndarray):
        return f"a NumPy array of shape {value.shape}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, numbers.Number | np.generic):
        return f"the {type(value).__name__} {value}"
    if isinstance(value, str | bytes | tuple | list):
        return f"the {type(value).__name__} {reprlib.repr(value)}"
    return f"an object of type {type(value).__name__}"


def _is_bfloat16(value: object) -> bool:
    # The type is compared by name, so that a program that doesn't use ml_dtypes never imports it.
    return isinstance(value, np.generic) and type(value).__name__ == "bfloat16"


def _is_real(value: object) -> bool:
    if isinstance(value, np.generic):
        return value.dtype.kind in "biuf" or type(value).__module__ == "ml_dtypes"
    return isinstance(value, numbers.Real)


def encode(scalar: Scalar, value: Any) -> bytes:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(scalar, WrappedFloat):
        return _encode_wrapped(scalar, value)
    if scalar.kind in ("float", "bfloat"):
        return _encode_float(scalar, value)
    if scalar.size == 2 and _is_bfloat16(value):
        return bytes(value.tobytes())
    return _encode_integer(scalar, value)


def is_bits(scalar: Scalar, value: object) -> bool:
    """Tell whether a value stands for the bits of a wrapped float, rather than for a number."""
    return isinstance(scalar, WrappedFloat) and isinstance(value, np.uint16 | np.int16)


def _encode_wrapped(scalar: Scalar, value: Any) -> bytes:
    if is_bits(scalar, value):
        return bytes(value.tobytes())
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64)
    if is_integer and abs(int(value)) > _SURELY_A_NUMBER and -(1 << 15) <= int(value) < 1 << 16:
        raise Refusal(
            f"got {describe(value)}, which could be a number or the bits of one. "
            f"Pass {float(value)} for the number, or np.uint16([{int(value) & 0xFFFF}]) for the bits."
        )
    return _encode_float(scalar, value)


def _encode_integer(scalar: Scalar, value: Any) -> bytes:
    if scalar.kind == "pointer" and value is None:
        value = 0
    if not isinstance(value, int | np.integer | np.bool_ | numbers.Integral) or isinstance(
        value, np.timedelta64
    ):
        remedy = "Pass an integer."
        if scalar.kind == "pointer":
            remedy = "Pass a Buffer, an address or None."
        elif scalar.kind == "bool":
            remedy = "Pass True or False."
        elif _is_real(value):
            remedy = "Pass an integer; int(value) drops the fraction."
        raise Refusal(f"got {describe(value)}. {remedy}")
    number, bits = int(value), 8 * scalar.size
    low = -(1 << bits - 1) if scalar.kind in ("int", "integer") else 0
    high = 1 if scalar.kind == "bool" else (1 << bits - (scalar.kind == "int")) - 1
    if not low <= number <= high:
        raise Refusal(f"got {describe(value)}, which is out of its range, {low} to {high}.")
    return number.to_bytes(scalar.size, "little", signed=number < 0)


def _encode_float(scalar: Scalar, value: Any) -> bytes:
    if not _is_real(value):
        raise Refusal(f"got {describe(value)}. Pass a real number.")
    if scalar.kind == "bfloat" and _is_bfloat16(value):
        return bytes(value.tobytes())
    if scalar.kind == "bfloat" and isinstance(value, np.uint16):
        raise Refusal(
            f"got {describe(value)}, which could be a number or its bits. "
            "Pass float(value) or value.view(ml_dtypes.bfloat16)."
        )
    try:
        number = float(value)
        if math.isinf(number) and value != number:
            raise OverflowError
        return _bfloat16(number) if scalar.kind == "bfloat" else _FLOATS[scalar.size].pack(number)
    except OverflowError:
        raise Refusal(
            f"got {describe(value)}, which is out of its range and would become infinite."
        ) from None


def _bfloat16(number: float) -> bytes:
    # Going through float32 would round twice.
    if math.isfinite(number):
        last_place = max(math.frexp(number)[1] - 8, -133)
        number = math.copysign(math.ldexp(round(math.ldexp(number, -last_place)), last_place), number)
    return _FLOATS[4].pack(number)[2:]


def decode(scalar: Scalar, data: bytes) -> bool | int | float:
    if scalar.kind in ("float", "bfloat"):
        data = b"\0\0" + data if scalar.kind == "bfloat" else data
        return float(_FLOATS[len(data)].unpack(data)[0])
    if scalar.kind == "bool":
        return any(data)
    return int.from_bytes(data, "little", signed=scalar.kind in ("int", "integer"))
