"""Parses arrays on the command line: a file, a fill such as zeros:5x4, or a list of values."""

import math
import os
import re
import resource
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from l0py.cli._expressions import Expression, quoted

MAX_AXES = 32
_PIECE = 1 << 20

# OpenCL C's type names. They take precedence over NumPy's, in which `float` and `int` have 64 bits.
_C_TYPES = {
    **{name: f"int{8 << index}" for index, name in enumerate(("char", "short", "int", "long"))},
    **{name: f"uint{8 << index}" for index, name in enumerate(("uchar", "ushort", "uint", "ulong"))},
    **{name: f"float{16 << index}" for index, name in enumerate(("half", "float", "double"))},
    **{name: name for name in ("bool", "bfloat16")},
}
_BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
_FILE = re.compile(r"(.+\.(?:npy|png|jpe?g|bmp|ppm|pgm|tiff?))(?::(\w+))?", re.IGNORECASE)
_FORMS = "FILE.npy, zeros:SHAPE, ones:SHAPE, arange:SHAPE, random:SHAPE, NUMBER:SHAPE or a list such as 1,2,3"


def is_file(text: str) -> bool:
    return bool(_FILE.fullmatch(text))


def is_picture(text: str) -> bool:
    """Whether the text names a picture file, with no :DTYPE to convert it to."""
    file = _FILE.fullmatch(text)
    return bool(file and not file[2] and not file[1].lower().endswith(".npy"))


def element_type(declaration: str) -> np.dtype[Any] | None:
    """The dtype that a pointer is declared to point to, or None. A vector type gives a sub-array dtype."""
    match = re.search(rf"\b({'|'.join(_C_TYPES)})x?(2|3|4|8|16)?\*\Z", declaration.replace("unsigned ", "u"))
    if not match:
        return None
    scalar = _dtype(match[1], declaration)
    return np.dtype((scalar, 4 if match[2] == "3" else int(match[2]))) if match[2] else scalar


def _dtype(name: str, role: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(_C_TYPES.get(name, name))
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "biufc" and dtype != _BFLOAT16:
        raise click.UsageError(f"{role}: {name!r} is not a type of number, such as float32 or uint8.")
    return dtype


class ArrayParser:
    """Makes the arrays of one command, and refuses them once their total would exhaust the memory."""

    def __init__(self, names: Mapping[str, object]) -> None:
        self._names = names
        self._bytes = 0

    def parse(self, text: str, role: str, default: np.dtype[Any] | None, seed: int = 0) -> NDArray[Any]:
        """Parse one array. `default` is its dtype if it neither names one nor comes from a file."""
        if file := _FILE.fullmatch(text):
            values = self._load(Path(file[1]), role, default)
            return _convert(values, _dtype(file[2], role), role) if file[2] else values
        fill, *rest = text.split(":")
        listed = "," in fill
        if len(rest) not in ((0, 1) if listed else (1, 2)):
            raise click.UsageError(f"{role}: {quoted(text)} is not an array. Expected {_FORMS}.")
        dtype = _dtype(rest.pop(), role) if len(rest) == (1 if listed else 2) else default
        if dtype is None:
            raise click.UsageError(
                f"{role}: the module doesn't say the type of its elements. Add it, as in {text}:float32."
            )
        if listed:
            return _convert(Expression(fill, role).items(self._names), dtype.base, role)
        shape, dtype = Expression(rest[0], role).sizes(self._names, least=0) + dtype.shape, dtype.base
        if len(shape) > MAX_AXES:
            raise click.UsageError(f"{role}: the shape has {len(shape):,} axes, and the limit is {MAX_AXES}.")
        what = f"{role}: an array of shape {shape}"
        self._reserve(math.prod(shape) * dtype.itemsize, what)
        try:
            return self._filled(fill, shape, dtype, role, seed)
        except (ValueError, MemoryError):
            raise click.UsageError(f"{what} doesn't fit in memory.") from None

    def _reserve(self, size: int, what: str) -> None:
        """Count an array against the limit. Linux overcommits, and would kill the process later on."""
        self._bytes += size
        if self._bytes > (limit := max_bytes()):
            raise click.UsageError(
                f"{what} doesn't fit in memory. The arrays would take {self._bytes:,} bytes, and the limit "
                f"is {limit:,}, half of what this process can have. Make them smaller."
            )

    def _filled(
        self, fill: str, shape: tuple[int, ...], dtype: np.dtype[Any], role: str, seed: int
    ) -> NDArray[Any]:
        if fill in ("arange", "random"):
            return _sequence(fill, math.prod(shape), dtype, seed).reshape(shape)
        if fill.isidentifier() and fill not in {"zeros", "ones", "nan", "inf", "true", "false", *self._names}:
            raise click.UsageError(
                f"{role}: {quoted(fill)} is not a way to fill an array. Expected {_FORMS}."
            )
        value = Expression({"zeros": "0", "ones": "1"}.get(fill, fill), role).value(self._names)
        return np.full(shape, _convert(value, dtype, role))

    def _load(self, path: Path, role: str, declared: np.dtype[Any] | None) -> NDArray[Any]:
        from l0py.cli import _pictures

        self._reserve(path.stat().st_size, f"{role}: {path}")
        values = _pictures.load(path)
        if values.dtype == np.dtype("V2") and declared is not None and declared.base.itemsize == 2:
            return values.view(_BFLOAT16)  # NumPy saves bfloat16 as the opaque type V2.
        return values


def max_bytes() -> int:
    """The most bytes that a command's arrays may take.

    It is half of the memory, because a second copy of each array is kept to restore it before every run.
    """
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(size for size in (memory, *caps) if size != resource.RLIM_INFINITY) // 2


def _sequence(fill: str, size: int, dtype: np.dtype[Any], seed: int) -> NDArray[Any]:
    """Make an `arange` or `random` array.

    NumPy generates 64-bit values, so this works in pieces. A large array of bytes would otherwise take eight
    times its size.
    """
    values, generator = np.empty(size, dtype), np.random.default_rng(seed)
    for start in range(0, size, _PIECE):
        piece = values[start : start + _PIECE]
        if fill == "arange":
            piece[:] = np.arange(start, start + piece.size)
        elif dtype.kind in "biu":
            piece[:] = generator.integers(0, 100, piece.size)
        else:
            piece[:] = generator.random(piece.size)
    return values


def _convert(values: object, dtype: np.dtype[Any], role: str) -> NDArray[Any]:
    """Convert to `dtype`. Floating-point values are rounded, but integers must fit exactly."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            converted = np.array(values, dtype)
        if values is not None and (dtype.kind not in "biu" or np.array_equal(converted, np.asarray(values))):
            return converted
    except (ArithmeticError, TypeError, ValueError):
        pass
    raise click.UsageError(f"{role}: {dtype} can't hold these values.")
