"""Writes the type stubs of ze, zes, zet and zer."""

import re
from collections.abc import Iterator

from . import model, overrides, plan
from .python_side import PADDING

# What a variable of each type gives when it is read, and what it takes.
_WORDS = {
    "address": ("int", "_Address"),
    "const address": ("int", "_Address"),
    "chain": ("Any", "Struct | int"),
    "double": ("float", "float"),
    "float": ("float", "float"),
    "text": ("str", "_Text"),
    "value": ("int", "_Value"),
    "ze_bool_t": ("bool", "int"),
}
_NULLABLE = ("address", "const address", "chain", "text", "value", "reference", "sequence")
_EXTRAS = ("memory_at", "ZE_BIT", "ZE_MAJOR_VERSION", "ZE_MAKE_VERSION", "ZE_MINOR_VERSION")
_PREAMBLE = """\
import os
from collections.abc import Callable, Sequence
from enum import IntEnum, IntFlag
from typing import Any, Final, Never, TypeAlias

import numpy as np
from _typeshed import ReadableBuffer

from l0py.raw._struct import Handle, Member, Struct

_Memory: TypeAlias = ReadableBuffer | Struct | np.ndarray[Any, Any] | np.generic
_Address: TypeAlias = int | _Memory
_Value: TypeAlias = float | _Memory
_Text: TypeAlias = str | bytes | os.PathLike[str]
"""


def _docstring(*paragraphs: str) -> str:
    return '    """' + "\n\n    ".join(paragraphs) + '"""'


class _Writer:
    def __init__(self, api: model.Api, name: str) -> None:
        self.api = api
        self.name = name

    def named(self, name: str) -> str:
        home = self.api.declarations[name].api
        return name if home == self.name else f"_{home}.{name}"

    def types(self, spec: plan.Spec) -> tuple[str, str]:
        match spec:
            case str() if spec in _WORDS:
                return _WORDS[spec]
            case str() if spec in self.api.declarations:
                match self.api.declarations.get(self.api.resolve(spec)):
                    case model.Struct():
                        return self.named(spec), self.named(spec)
                    case model.Callback():
                        return "int", f"{self.named(spec)} | int"
                return self.named(spec), "int"
            case ("chars", _):
                return "str", "_Text"
            case ("bytes", _):
                return "bytes", "_Memory"
            case ("reference", target):
                return self.named(target), f"{self.named(target)} | int"
            case ("argument", inner):
                return self.types(inner)
            case (_, element, *_):
                gives, takes = self.member(element)
                return f"tuple[{gives}, ...]", f"Sequence[{takes}]"
        return "int", "int"

    def member(self, spec: plan.Spec) -> tuple[str, str]:
        gives, takes = self.types(spec)
        form = spec if isinstance(spec, str) else spec[0]
        if form in ("text", "reference", "sequence"):
            gives += " | None"
        if form in _NULLABLE or isinstance(self.api.declarations.get(form), model.Callback | model.Handle):
            takes += " | None"
        return gives, takes

    def parameter(self, parameter: plan.Parameter) -> tuple[str, str]:
        gives, takes = self.types(parameter.type)
        if parameter.role == "items" or parameter.role.endswith("results"):
            whole = {"char": "str", "uint8_t": "bytes"}.get(str(parameter.type))
            if parameter.role == "items":
                takes = "_Memory" if whole else f"Sequence[{takes}]"
            else:
                takes = f"int | Sequence[{takes}]" if takes == gives and not whole else "int"
            gives = whole or f"list[{gives}]"
        return gives, takes + " | None" * parameter.optional

    def function(self, function: model.Function) -> Iterator[str]:
        parameters = plan.parameters(self.api, function)
        given = (f"{p.name}: {self.parameter(p)[1]}{' = None' * d}" for p, d in plan.signature(parameters))
        results = [self.parameter(p)[0] for p in parameters if p.returned]
        outputs = [p.name for p in parameters if p.returned]
        if function.result.base != "ze_result_t" or overrides.listed(overrides.ANSWERING, function.name):
            results.insert(0, self.types(function.result.base)[0])
            outputs.insert(0, "the result")
        result = f"tuple[{', '.join(results)}]" if len(results) > 1 else "".join(results) or "None"
        prototype = ", ".join(f"{p.declared} {p.name}" for p in parameters)
        yield f"def {function.name}({', '.join(given)}) -> {result}:"
        yield _docstring(
            f"{function.result.base} {function.name}({prototype})", f"Returns {', '.join(outputs) or None}."
        )

    def struct(self, struct: model.Struct) -> Iterator[str]:
        members = {name: self.member(spec) for name, spec, _ in plan.members(self.api, struct)}
        yield f"class {struct.name}(Struct):"
        kind = "union" if struct.union else "struct"
        declarations = " ".join(f"{member.type.declare(member.name)};" for member in struct.members)
        yield _docstring(f"A C {kind} of {self.name}_api.h.", f"{kind} {{ {declarations} }}")
        yield from (f"    {name}: Member[{gives}, {takes}]" for name, (gives, takes) in members.items())
        given = {name: f"{name}: {takes} = ..." for name, (_, takes) in members.items()}
        by_name = [given.pop(name) for name in ("stype", "pNext") if name in given]
        arguments = ["self", *given.values(), *["*" if given else "*values: Never"] * bool(by_name), *by_name]
        yield f"    def __init__({', '.join(arguments)}) -> None: ..."

    def declaration(self, item: model.Declaration) -> Iterator[str]:
        match item:
            case model.Constant():
                yield f"{item.name}: Final[{type(item.value).__name__}]"
            case model.StructConstant():
                yield f"{item.name}: Final[{self.named(item.type)}]"
            case model.Handle():
                yield f"class {item.name}(Handle):"
                yield _docstring(f"A handle of {self.name}_api.h. It is an int, and false when it is null.")
            case model.Alias():
                target = plan.enum_of(self.api, item) or item.type.base
                yield f"{item.name} = {'bool' if item.name == 'ze_bool_t' else self.types(target)[0]}"
            case model.Enum():
                values = {key: value for key, value in item.values.items() if not key.endswith(PADDING)}
                flags = item.name.endswith("_flag_t")
                yield f"class {item.name}({'IntFlag' if flags else 'IntEnum'}):"
                yield _docstring(
                    f"Flags of {self.name}_api.h, which combine with `|`."
                    if flags
                    else f"An enumeration of {self.name}_api.h."
                )
                yield from (f"    {key} = {value}" for key, value in values.items())
                yield from (f"{key}: Final[{item.name if key in values else 'int'}]" for key in item.values)
            case model.Struct():
                yield from self.struct(item)
            case model.Callback():
                arguments = (self.types(plan.single(self.api, p.type))[0] for p in item.parameters)
                yield f"{item.name} = Callable[[{', '.join(arguments)}], None]"
            case model.Function():
                yield from self.function(item)


def stub(api: model.Api, name: str) -> Iterator[str]:
    writer = _Writer(api, name)
    lines = [
        line for item in api.declarations.values() if item.api == name for line in writer.declaration(item)
    ]
    names = re.findall(r"^(?:class |def )?(\w+)", "\n".join(lines), re.M)
    for other in sorted(set(re.findall(r"\b_(ze\w?)\.", " ".join(lines)))):
        yield f"from l0py.raw._generated import {other} as _{other}"
    if name == "ze":
        yield f"from l0py.raw._extras import {', '.join(_EXTRAS)}"
        names += ["Handle", "Struct", *_EXTRAS]
    yield _PREAMBLE
    yield "__all__ = ["
    yield from (f'    "{exported}",' for exported in names)
    yield "]"
    yield from lines
