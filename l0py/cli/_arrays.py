"""Arrays on the command line: from a file, filled, or listed."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from l0py.cli._expressions import Expression

# NumPy has some of these names too, with other widths.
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


def element_type(declaration: str) -> np.dtype[Any] | None:
    """What a pointer is declared to point to. A vector is a dtype with an axis."""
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


def parse(
    text: str, role: str, default: np.dtype[Any] | None, names: Mapping[str, object], seed: int = 0
) -> NDArray[Any]:
    """`default` is the type of an array that neither names one nor comes from a file."""
    if file := _FILE.fullmatch(text):
        values = _load(Path(file[1]), default)
        return _convert(values, _dtype(file[2], role), role) if file[2] else values
    fill, *rest = text.split(":")
    listed = "," in fill
    if len(rest) not in ((0, 1) if listed else (1, 2)):
        raise click.UsageError(f"{role}: {text!r} is not an array. Expected {_FORMS}.")
    dtype = _dtype(rest.pop(), role) if len(rest) == (1 if listed else 2) else default
    if dtype is None:
        raise click.UsageError(f"{role}: the module doesn't say its type. Add one, as in {text}:float32.")
    if listed:
        return _convert(Expression(fill, role).items(names), dtype.base, role)
    shape, dtype = Expression(rest[0], role).sizes(names) + dtype.shape, dtype.base
    try:
        return _filled(fill, shape, dtype, role, names, seed)
    except (ValueError, MemoryError):
        raise click.UsageError(f"{role}: an array of shape {shape} doesn't fit in memory.") from None


def _filled(
    fill: str, shape: tuple[int, ...], dtype: np.dtype[Any], role: str, names: Mapping[str, object], seed: int
) -> NDArray[Any]:
    if fill == "arange":
        return np.arange(math.prod(shape)).astype(dtype).reshape(shape)
    if fill == "random":
        generator = np.random.default_rng(seed)
        whole = dtype.kind in "biu"
        return (generator.integers(0, 100, shape) if whole else generator.random(shape)).astype(dtype)
    if fill.isidentifier() and fill not in {"zeros", "ones", "nan", "inf", "true", "false", *names}:
        raise click.UsageError(f"{role}: {fill!r} is no way to fill an array. Expected {_FORMS}.")
    value = Expression({"zeros": "0", "ones": "1"}.get(fill, fill), role).value(names)
    return np.full(shape, _convert(value, dtype, role))


def _convert(values: object, dtype: np.dtype[Any], role: str) -> NDArray[Any]:
    """Real numbers are rounded, but a value that an integer type can't hold is refused."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            converted = np.array(values, dtype)
        if values is not None and (dtype.kind not in "biu" or np.array_equal(converted, np.asarray(values))):
            return converted
    except (ArithmeticError, TypeError, ValueError):
        pass
    raise click.UsageError(f"{role}: {dtype} can't hold these values.")


def _load(path: Path, declared: np.dtype[Any] | None) -> NDArray[Any]:
    from l0py.cli import _pictures

    values, alpha = _pictures.load(path)
    if values.dtype == np.dtype("V2") and declared is not None and declared.base.itemsize == 2:
        return values.view(_BFLOAT16)  # A .npy file has no name for it.
    return np.dstack([values, np.asarray(alpha)]) if alpha else values
