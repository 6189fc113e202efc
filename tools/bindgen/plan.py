"""Decides how each C parameter and member appears in Python. docs/raw.md states the conventions."""

from dataclasses import dataclass, replace
from typing import Any

from . import model, overrides

# A type as l0py/raw/_namespace.py reads it: a C type's name, one of a few words, or (form, argument, ...).
Spec = str | tuple[Any, ...]


@dataclass(frozen=True)
class Parameter:
    """The roles are those of l0py/raw/_call.pyx. For an array, `type` is that of its elements."""

    name: str
    declared: str
    role: str
    type: Spec
    link: str | None = None  # the parameter that holds this one's length
    given: bool = True
    optional: bool = False
    returned: bool = False
    capacity: int = 0


def _corrected(owner: str, variable: model.Variable) -> model.Variable:
    tags = overrides.find(overrides.TAGS, owner, variable.name, " ".join(variable.tags))
    length = overrides.find(overrides.LENGTHS, owner, variable.name, variable.length)
    return replace(variable, tags=frozenset(tags.split()), length=length)


def _is_struct(api: model.Api, name: str) -> bool:
    return isinstance(api.declarations.get(api.resolve(name)), model.Struct)


def _pointee(ctype: model.CType) -> model.CType:
    return replace(ctype, pointers=ctype.pointers - 1)


def single(api: model.Api, ctype: model.CType) -> Spec:
    """The type of a variable that is not a pointer to an array."""
    if ctype.shape:
        (length,) = ctype.shape
        form = {"char": "chars", "uint8_t": "bytes"}.get(ctype.base)
        return (form, length) if form else ("array", ctype.base, length)
    if not ctype.pointers:
        return ctype.base
    if ctype.pointers == 1 and ctype.base == "char":
        return "text"
    if ctype.pointers == 1 and _is_struct(api, ctype.base):
        return ("reference", ctype.base)
    return "const address" if ctype.const else "address"


def _element(api: model.Api, ctype: model.CType) -> Spec:
    # These lists point at a common header, and hold any of the structs that begin with it.
    if ctype.pointers == 2 and "_geometry_info_" in ctype.base:
        return "chain"
    return single(api, _pointee(ctype))


def _untyped(api: model.Api, owner: str, variable: model.Variable) -> Spec | None:
    """The type of a pointer that says nothing about what it points to."""
    if special := overrides.find(overrides.TYPES, owner, variable.name, ""):
        return special
    if variable.name in ("pNext", "pObjDesc"):
        return "chain"
    if variable.type.base == "void" and variable.type.pointers == 1:
        return single(api, variable.type)
    return None


def members(api: model.Api, struct: model.Struct) -> list[tuple[str, Spec, str | None]]:
    """The name and type of each member, and the member that holds its length."""
    # A tracing callback gets a pointer to each argument of the traced call.
    traced = any(
        callback.name.endswith("Cb_t") and callback.parameters[0].type.base == struct.name
        for callback in api.all(model.Callback)
    )
    by_value = {member.name for member in struct.members if not member.type.pointers}
    found: list[tuple[str, Spec, str | None]] = []
    for member in (_corrected(struct.name, member) for member in struct.members):
        ctype = member.type
        if traced:
            spec: Spec = ("argument", single(api, _pointee(ctype)))
        elif untyped := _untyped(api, struct.name, member):
            spec = untyped
        elif ctype.pointers == 1 and ctype.base == "uint8_t":
            spec = "const address"
        elif member.length or (ctype.pointers and single(api, ctype) == "address"):
            spec = ("sequence", _element(api, ctype))
        else:
            spec = single(api, ctype)
        found.append((member.name, spec, member.length if member.length in by_value else None))
    return found


def stype(api: model.Api, struct: model.Struct) -> int | None:
    """None for a struct that has no stype, or is only the common beginning of others."""
    if struct.members[0].name != "stype" or "_base_" in struct.name:
        return None
    enum = api.enum(struct.members[0].type.base)
    prefix, rest = struct.name.removesuffix("_t").upper().split("_", 1)
    named = f"{prefix}_STRUCTURE_TYPE_{rest}"
    if named in enum.values:
        return enum.values[named]
    (value,) = {enum.values[name] for name, of in enum.subjects.items() if api.resolve(of) == struct.name}
    return value


def _parameter(api: model.Api, owner: str, variable: model.Variable, names: set[str]) -> Parameter:
    ctype, tags = variable.type, variable.tags
    optional = "optional" in tags
    base = Parameter(variable.name, ctype.declare(), "input", "", optional=optional)
    capacity = overrides.find(overrides.CAPACITIES, owner, variable.name, 0)

    if untyped := _untyped(api, owner, variable):
        link = overrides.find(overrides.BYTE_COUNTS, owner, variable.name, "")
        return replace(base, type=untyped, link=link if link in names else None)
    if not ctype.pointers:
        return replace(base, type=("reference", ctype.base) if _is_struct(api, ctype.base) else ctype.base)
    if variable.length or capacity:
        array = replace(base, type=_element(api, ctype), link=variable.length)
        if "out" not in tags or (tags == {"in", "out"} and not capacity):
            return replace(array, role="items", returned="out" in tags)
        # The caller provides the memory behind these pointers as well.
        if ctype.pointers == 2 and not ctype.const:
            array = replace(array, role="pointed results", type=ctype.base)
        else:
            array = replace(array, role="nonnull results" if "nonnull" in tags else "results")
        return replace(array, returned=True, capacity=capacity, given=not capacity)
    if "out" not in tags or (ctype.const and ctype.pointers == 1) or variable.name == "desc":
        return replace(base, type=single(api, ctype))
    if _is_struct(api, ctype.base):
        return replace(base, role="record", type=ctype.base, optional=True, returned=True)
    spec = single(api, _pointee(ctype))
    return replace(base, role="output", type=spec, given="given" in tags, optional=True, returned=True)


def parameters(api: model.Api, function: model.Function) -> list[Parameter]:
    """In the order of the C function."""
    variables = {p.name: _corrected(function.name, p) for p in function.parameters}
    plan = {name: _parameter(api, function.name, p, set(variables)) for name, p in variables.items()}
    for array in [p for p in plan.values() if p.role == "items"]:
        assert array.link
        length = variables[array.link].type
        role = "pointed length" if length.pointers else "length"
        plan[array.link] = replace(plan[array.link], role=role, type=length.base, given=False)
    for array in [p for p in plan.values() if p.role.endswith("results") and p.link]:
        assert array.link
        if plan[array.link].role == "output":
            plan[array.link] = replace(plan[array.link], role="count", returned=False)
        else:
            assert plan[array.link].role == "length"
            plan[array.name] = replace(array, optional=True, given=_is_struct(api, str(array.type)))
    return list(plan.values())


def signature(plan: list[Parameter]) -> list[tuple[Parameter, bool]]:
    """What the caller gives, inputs before outputs, and whether each can be left out."""
    given = sorted((p for p in plan if p.given), key=lambda p: p.role not in ("input", "items"))
    required = max((i for i, p in enumerate(given) if not p.optional), default=-1)
    return [(p, i > required) for i, p in enumerate(given)]


def enum_of(api: model.Api, alias: model.Alias) -> str | None:
    """The enumeration whose values an integer typedef holds."""
    name = alias.name.replace("_packed_", "_").replace("_flags_t", "_flag_t")
    return name if isinstance(api.declarations.get(name), model.Enum) else None
