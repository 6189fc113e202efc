"""Converts constants, arguments and configurations to and from JSON values, for results files."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from l0py._tuning._trials import Configuration
from l0py._tuning._workload import HostImage, HostSampler, PointerTarget
from l0py.core.memory._buffer import Buffer
from l0py.core.memory._image import Image, Sampler, sampler_settings
from l0py.core.program._arguments import Local


def encoded(value: object) -> Any:
    """Convert to a JSON value.

    JSON has no infinity or NaN, so they become {"float": "inf"} and the like. That can't be mistaken for a
    struct, because no C struct has a member named `float`.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): encoded(item) for key, item in value.items()}
    if isinstance(value, tuple | list | range):
        return list(map(encoded, value))
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if value is None or isinstance(value, int | float | str) else str(value)


def decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return float(value["float"]) if "float" in value else {k: decoded(v) for k, v in value.items()}
    return tuple(map(decoded, value)) if isinstance(value, list) else value


def canonical(value: object) -> str:
    """Return a text for comparing values, which stays the same after a round trip through a results file."""
    return json.dumps(encoded(value), sort_keys=True)


def checked(value: Any, *kinds: type | None) -> Any:
    """Return a value that was read from a file, or raise ValueError if it has none of these types."""
    if (None if value is None else type(value)) not in kinds:
        raise ValueError(f"{str(value)[:40]} is of the wrong type")
    return value


def encoded_configuration(configuration: Configuration) -> dict[str, Any]:
    return {name: encoded(value) for name, value in vars(configuration).items()}


def decoded_configuration(entry: Any) -> Configuration:
    x, y, z = (checked(side, int) for side in entry["group_size"])
    if min(x, y, z) < 1:
        raise ValueError(f"{[x, y, z]} is no group size")
    constants, defines = (checked(entry[name], dict).items() for name in ("constants", "defines"))
    return Configuration(
        group_size=(x, y, z),
        sub_group_size=checked(entry["sub_group_size"], int, None),
        constants=MappingProxyType({int(k) if k.isdecimal() else k: decoded(v) for k, v in constants}),
        defines=MappingProxyType({name: decoded(value) for name, value in defines}),
        options=checked(entry["options"], str),
    )


def outline(argument: object) -> Any:
    """Describe an argument by its type and shape, without its contents. A function gives None."""
    match argument:
        case tuple() | list():
            return list(map(outline, argument))
        case PointerTarget():
            return outline(argument.values)
        case np.ndarray():
            return {"dtype": str(argument.dtype), "shape": list(argument.shape)}
        case Buffer():
            return {"dtype": str(argument.dtype), "shape": list(argument.shape), "kind": argument.kind}
        case HostImage():
            return {**outline(argument.pixels), "normalized": argument.normalized}
        case Image():
            shape = [*argument.shape, argument.channels]
            return {"dtype": str(argument.dtype), "shape": shape, "normalized": argument.normalized}
        case HostSampler():
            return encoded(argument.settings)
        case Sampler():
            return sampler_settings(argument)
        case Local():
            return {"local": argument.nbytes}
        case bytes() | bytearray() | memoryview():
            return {"bytes": argument.hex()}
    return None if callable(argument) else encoded(argument)


def contents_digest(argument: object, timeout: float | None) -> str | None:
    """The SHA-256 of the contents of an argument's arrays, buffers and images, or None if it has none."""
    digest, found = hashlib.sha256(), False
    for array in _arrays(argument, timeout):
        digest.update(array.tobytes())
        found = True
    return digest.hexdigest() if found else None


def _arrays(argument: object, timeout: float | None) -> Iterator[np.ndarray[Any, Any]]:
    match argument:
        case tuple() | list():
            for item in argument:
                yield from _arrays(item, timeout)
        case PointerTarget(array) | HostImage(array):
            yield from _arrays(array, timeout)
        case Buffer() | Image():
            yield from _arrays(argument.numpy(timeout), timeout)
        case np.ndarray() if argument.dtype.names:  # Go field by field, since padding is undefined.
            yield from _arrays([argument[name] for name in argument.dtype.names], timeout)
        case np.ndarray():
            yield argument
