"""Writes the table that l0py/raw/_namespace.py reads, and the switch through which _call.pyx calls."""

from collections.abc import Iterator
from typing import Any

from . import model, overrides, plan

# These only make a C compiler choose 32 bits. As members they would spoil every flag's repr.
PADDING = "_FORCE_UINT32"


def _function(api: model.Api, function: model.Function, index: int) -> tuple[Any, ...]:
    parameters = plan.parameters(api, function)
    names = [p.name for p in parameters]
    signature = plan.signature(parameters)
    rows = tuple(
        (
            p.name,
            p.declared,
            p.role,
            p.type,
            names.index(p.link) if p.link else -1,
            p.optional,
            p.returned,
            p.capacity,
        )
        for p in parameters
    )
    given = tuple(p.name for p, _ in signature)
    required = sum(not default for _, default in signature)
    answers = overrides.listed(overrides.ANSWERING, function.name)
    quick = overrides.listed(overrides.QUICK, function.name)
    return "function", index, function.result.base, answers, quick, given, required, rows


def _entries(api: model.Api, name: str) -> Iterator[tuple[str, tuple[Any, ...]]]:
    indices = {function.name: index for index, function in enumerate(api.all(model.Function))}
    for item in (item for item in api.declarations.values() if item.api == name):
        match item:
            case model.Constant():
                yield item.name, ("constant", item.value)
            case model.StructConstant():
                yield item.name, ("instance", item.type, item.values)
            case model.Handle():
                yield item.name, ("handle",)
            case model.Alias():
                yield item.name, ("alias", item.type.base, plan.enum_of(api, item))
            case model.Enum():
                yield item.name, ("enum", item.name.endswith("_flag_t"))
                for key, value in item.values.items():
                    yield (
                        key,
                        ("constant", value) if key.endswith(PADDING) else ("enumerator", item.name, value),
                    )
            case model.Struct():
                yield item.name, ("struct", item.union, plan.stype(api, item), tuple(plan.members(api, item)))
            case model.Callback():
                assert item.result.declare() == "void"
                yield item.name, ("callback", tuple(plan.single(api, p.type) for p in item.parameters))
            case model.Function():
                yield item.name, _function(api, item, indices[item.name])


def table(api: model.Api) -> Iterator[str]:
    yield "from typing import Any"
    yield ""
    yield "TABLE: dict[str, dict[str, Any]] = {"
    for name in model.APIS:
        yield f"    {name!r}: {{"
        yield from (f"        {key!r}: {entry!r}," for key, entry in _entries(api, name))
        yield "    },"
    yield "}"


def namespace(name: str) -> Iterator[str]:
    yield "from l0py.raw._namespace import publish as _publish"
    yield ""
    yield f'_publish(globals(), "{name}")'


def _argument(api: model.Api, ctype: model.CType, slot: str) -> str:
    cast = ctype.declare(prefix="ze.")
    if not ctype.pointers and isinstance(api.declarations.get(ctype.base), model.Struct):
        return f"(<{cast}*>{slot}.pointer)[0]"
    if ctype.pointers or isinstance(
        api.declarations.get(api.resolve(ctype.base)), model.Handle | model.Callback
    ):
        return f"<{cast}>{slot}.pointer"
    return f"{slot}.real" if ctype.base == "double" else f"<{cast.removeprefix('const ')}>{slot}.integer"


def dispatch(api: model.Api) -> Iterator[str]:
    yield "cdef uint64_t dispatch(int function, Slot* a) noexcept nogil:"
    for index, function in enumerate(api.all(model.Function)):
        arguments = (_argument(api, p.type, f"a[{i}]") for i, p in enumerate(function.parameters))
        yield f"    {'elif' if index else 'if'} function == {index}:"
        yield f"        return <uint64_t>ze.{function.name}({', '.join(arguments)})"
