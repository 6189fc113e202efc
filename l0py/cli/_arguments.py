"""Turns the command line into a kernel's arguments and a module's constants."""

import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from l0py._names import demangle
from l0py._tuning._trials import Configuration
from l0py._tuning._workload import HostImage, HostSampler, PointerTarget, label
from l0py.cli import _arrays
from l0py.cli._expressions import Expression
from l0py.cli._output import print_warning
from l0py.core.memory._elements import element_bit, pointee
from l0py.core.program._arguments import Local
from l0py.spirv import ModuleInfo, Parameter, Signature
from l0py.spirv._byte_pointers import erased_parameters
from l0py.spirv._source import read

HELP = """
\b
Each ARGUMENT is VALUE, NAME=VALUE or POSITION=VALUE:
  number          2.5   -1   0xff   true   2**20
  vector, struct  5,4   record.npy   bytes:0a00ff00   zeros:16:float32,16
  pointer         x.npy   x.npy:float32   1,2,3   null
                  FILL:SHAPE[:DTYPE], such as zeros:5x4 or random:n:uint8,
                  where FILL is zeros, ones, arange, random or a number
  local pointer   local:BYTES, such as local:4*group_size
  image           in.png   in.png:normalized   zeros:600x800:uint8
  sampler         sampler[:ADDRESSING][:linear][:normalized]

Sizes go x first, shapes in NumPy's order. Both can be arithmetic on the number arguments and the constants.
"""

_GROUP_NAMES = ("group_size", "group_x", "group_y", "group_z", "sub_group_size")


def split(text: str) -> tuple[str | None, str]:
    """Split NAME=VALUE into its two parts. For a bare value, the name is None."""
    match = re.fullmatch(r"(\w+(?:\.\w+)*)=(?!=)(.*)", text, re.DOTALL)
    return (match[1], match[2]) if match else (None, text)


def constant_key(info: ModuleInfo, text: str, option: str) -> tuple[int | str, str]:
    name, value = split(text)
    if name is None:
        raise click.UsageError(f"{option}: {text!r} is not NAME=VALUE or ID=VALUE.")
    number = name.removeprefix("id")
    return int(number) if number.isdecimal() and name not in info.named_constants else name, value


def shaped(info: ModuleInfo, key: int | str, value: object) -> object:
    """Reshape a flat list of values to the shape of the named constant, if that is an array of that size."""
    name, _, member = str(key).partition(".")
    constant = info.named_constants.get(name)
    if constant and member:
        constant = next((each for each in constant.members if each.name == member), None)
    if constant and constant.shape and isinstance(value, tuple) and len(value) == math.prod(constant.shape):
        return np.fromiter(value, object).reshape(constant.shape).tolist()
    return value


def constants(info: ModuleInfo, texts: Sequence[str]) -> dict[int | str, Any]:
    values: dict[int | str, Any] = {}
    for text in texts:
        key, source = constant_key(info, text, "--constant")
        role = f"The constant {key}"
        value = (
            _arrays.ArrayParser({}).parse(source, role, None)
            if _arrays.is_file(source)
            else Expression(source, role).value({})
        )
        name, _, member = str(key).partition(".")
        within = values.setdefault(name, {}) if member else values
        if not isinstance(within, dict) or (member or key) in within:
            raise click.UsageError(f"{role} is given twice.")
        within[member or key] = shaped(info, key, value)
    return values


class ExpressionNames:
    """The names that expressions on the command line can use: constants, arguments and group sizes.

    `fixed` has those whose values are known now. Those in `varying` depend on the Configuration.
    """

    def __init__(
        self, info: ModuleInfo, fixed: Mapping[Any, object], swept: Sequence[int | str] = ()
    ) -> None:
        defaults = {name: constant.default for name, constant in info.named_constants.items()}
        self.varying = {*_GROUP_NAMES, *map(self._name, swept)}
        self.fixed = self._numbers({**defaults, **fixed})
        for name in self.varying:
            self.fixed.pop(name, None)
        self.arrays = _arrays.ArrayParser(self.fixed)

    @staticmethod
    def _name(key: int | str) -> str:
        return key if isinstance(key, str) else f"id{key}"

    def _numbers(self, constants: Mapping[Any, object]) -> dict[str, object]:
        return {self._name(key): value for key, value in constants.items() if isinstance(value, int | float)}

    def at(self, configuration: Configuration) -> dict[str, object]:
        sizes = math.prod(configuration.group_size), *configuration.group_size, configuration.sub_group_size
        known = {name: size for name, size in zip(_GROUP_NAMES, sizes, strict=True) if size}
        return {**known, **self._numbers(configuration.constants), **self.fixed}

    def resolve(self, expression: Expression, evaluate: Callable[[Mapping[str, object]], Any]) -> Any:
        """Evaluate the expression now if possible. Otherwise return a function of the Configuration."""
        if expression.names & self.varying - self.fixed.keys():
            return lambda configuration: evaluate(self.at(configuration))
        return evaluate(self.fixed)


def parse(
    source: Path | bytes, signature: Signature, texts: Sequence[str], names: ExpressionNames
) -> list[object]:
    """Return a value for each parameter. Scalars are added to `names`, so that shapes can refer to them."""
    given = _assign(signature, texts)
    erased = erased_parameters(read(source)[0], signature)
    values: dict[int, object] = {}
    for parameter in sorted(signature.parameters, key=lambda parameter: parameter.kind != "scalar"):
        value = _value(parameter, given[parameter.index], names, parameter.index in erased)
        values[parameter.index] = value
        if parameter.name and isinstance(value, int | float):
            names.fixed[parameter.name] = value
    return [values[parameter.index] for parameter in signature.parameters]


def _role(parameter: Parameter) -> str:
    return f"{label(parameter)} (`{parameter.declaration}`)"


def _assign(signature: Signature, texts: Sequence[str]) -> dict[int, str]:
    """Map each parameter's index to its text. Unnamed arguments fill the parameters that no name took."""
    parameters = signature.parameters
    declared = f"{demangle(signature.name)}({', '.join(map(str, parameters))})"
    indices = {key: each.index for each in parameters for key in (str(each.index), label(each))}
    given: dict[int, str] = {}
    unnamed = []
    for name, value in map(split, texts):
        if name is None:
            unnamed.append(value)
        elif name not in indices:
            raise click.UsageError(f"There is no parameter {name} in {declared}.")
        elif indices[name] in given:
            raise click.UsageError(f"{_role(parameters[indices[name]])} is given twice.")
        else:
            given[indices[name]] = value
    free = [each for each in parameters if each.index not in given]
    if len(unnamed) > len(free):
        raise click.UsageError(f"{declared} takes {len(parameters)} argument(s), but got {len(texts)}.")
    if missing := ", ".join(label(each) for each in free[len(unnamed) :]):
        raise click.UsageError(f"No value was given for {missing} of {declared}.")
    return given | {each.index: value for each, value in zip(free, unnamed, strict=True)}


def _value(parameter: Parameter, text: str, names: ExpressionNames, erased: bool) -> object:
    role = _role(parameter)
    array = partial(names.arrays.parse, role=role, seed=zlib.crc32(label(parameter).encode()))
    match parameter.kind:
        case "pointer" if text == "null":
            return None
        case "pointer" if erased:
            return array(text, role=f"{role}, where char may stand for any type", default=None)
        case "pointer":
            declared = _arrays.element_type(parameter.declaration)
            values = array(text, default=declared)
            _check_type(parameter, text, values, declared)
            return values
        case "local":
            size = Expression(text.removeprefix("local:"), role)
            return names.resolve(size, lambda known: Local(math.prod(size.sizes(known))))
        case "image":
            pixels = array(text.removesuffix(":normalized"), default=None)
            return _image(parameter, pixels, text)
        case "sampler":
            return _sampler(role, text)
        case "other":
            raise click.ClickException(f"{role} is of a type that only l0py.raw can pass.")
    if text.startswith("bytes:"):
        try:
            return bytes.fromhex(text.removeprefix("bytes:"))
        except ValueError:
            raise click.UsageError(
                f"{role}: {text!r} is not `bytes:` followed by pairs of hexadecimal digits."
            ) from None
    items = text.split(",")
    pointers = [":" in item or _arrays.is_file(item) for item in items]
    if parameter.kind == "struct" and any(pointers) and (len(items) > 1 or ":" in text):
        return [
            PointerTarget(array(item, default=None)) if pointer else Expression(item, role).value(names.fixed)
            for item, pointer in zip(items, pointers, strict=True)
        ]
    if _arrays.is_file(text):
        return array(text, default=None)
    expression = Expression(text, role)

    def number(known: Mapping[str, object]) -> object:
        value = expression.value(known)
        return int(value) if "/" in text and isinstance(value, float) and value.is_integer() else value

    return names.resolve(expression, number)


def _check_type(
    parameter: Parameter, text: str, values: NDArray[Any], declared: np.dtype[Any] | None
) -> None:
    if declared is None or values.dtype.names:
        return
    dtype, wanted = values.dtype.newbyteorder("="), declared.base
    problem = f"{_role(parameter)} got {dtype} values."
    if _arrays.is_file(text):
        problem += f" To convert them, write {text.partition(':')[0]}:{wanted}."
    if not pointee(parameter.source_type)[0] & element_bit(dtype):
        raise click.UsageError(problem)
    # Without a source type, the pointer's type is only the compiler's choice. The launch may be right, so
    # just warn.
    if parameter.source_type is None and wanted.kind == "f" and dtype != wanted and dtype.kind != "c":
        print_warning(problem)
    elif wanted.itemsize == 1 and dtype.itemsize > 1 and _arrays.is_picture(text):
        print_warning(f"{_role(parameter)} got a picture of {dtype}, and will read each value as several.")


def _image(parameter: Parameter, pixels: NDArray[Any], text: str) -> HostImage:
    normalized = text.endswith(":normalized")
    dimensions = parameter.image_dimensions or pixels.ndim
    if pixels.ndim == dimensions:
        from_file = _arrays.is_file(text.removesuffix(":normalized"))
        pixels = pixels[..., None].repeat(1 if from_file else 4, axis=-1)
    if pixels.ndim != dimensions + 1:
        raise click.UsageError(
            f"{_role(parameter)} takes {dimensions} side(s) and then the channels, but got {pixels.shape}."
        )
    if pixels.shape[-1] == 3:
        opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
        pixels = np.insert(pixels, 3, opaque, axis=-1)
    return HostImage(pixels, normalized)


def _sampler(role: str, text: str) -> HostSampler:
    settings: dict[str, object] = {}
    first, *words = text.split(":")
    if first != "sampler":
        raise click.UsageError(f"{role}: {text!r} is not sampler[:ADDRESSING][:linear][:normalized].")
    for word in words:
        if word == "normalized":
            settings["normalized"] = True
        else:
            settings["filter" if word in ("nearest", "linear") else "addressing"] = word
    return HostSampler(settings)


def expectations(
    signature: Signature, texts: Sequence[str], names: ExpressionNames, arguments: Sequence[object]
) -> dict[str, NDArray[Any]]:
    """Parse the --expect options. An array with no dtype of its own gets that of the kernel's argument."""
    types = {
        key: value.dtype
        for parameter, value in zip(signature.parameters, arguments, strict=True)
        if isinstance(value, np.ndarray)
        for key in (label(parameter), str(parameter.index))
    }
    expected = {}
    for name, text in map(split, texts):
        if name is None:
            raise click.UsageError(f"--expect: {text!r} is not NAME=ARRAY, such as y=right.npy.")
        dtype = types.get(name, np.dtype(np.float64))
        expected[name] = names.arrays.parse(text, f"--expect {name}", dtype)
    return expected
