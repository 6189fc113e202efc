"""Read the records that <l0py/constants.h> leaves in a module. docs/spirv.md gives their layout."""

import math
import struct
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from l0py.spirv import _limits
from l0py.spirv._generated.grammar import Op
from l0py.spirv._records import Constant, NamedConstant
from l0py.spirv._scalar_type import Scalar, ScalarKind
from l0py.spirv._scalars import decode
from l0py.spirv._structure import Structure
from l0py.spirv._types import Type, Types

_TAG = b"l0py.constant."
_VERSION = b"1"
_HEADER = struct.Struct("<16sIII3I")
_KINDS: dict[int, tuple[ScalarKind, tuple[int, ...]]] = {
    ord("b"): ("bool", (1,)),
    ord("i"): ("int", (1, 2, 4, 8)),
    ord("u"): ("uint", (1, 2, 4, 8)),
    ord("f"): ("float", (2, 4, 8)),
}
# A variable that is larger or more deeply nested than this can't be a record, and is not read.
_MAX_SIZE = 4096
_MAX_DEPTH = 8


def read_named_constants(
    structure: Structure, types: Types, initializers: Iterable[int]
) -> dict[str, NamedConstant]:
    """Return the named constants, given the initializers of the module's `constant` variables."""
    binary = structure.binary
    tagged = []
    for id_ in dict.fromkeys(initializers):
        index = structure.definition(id_)
        if binary.opcodes[index] != Op.ConstantComposite:
            continue
        type_ = types[binary.operands(index)[0]]
        fits = type_.kind == "struct" and _HEADER.size < type_.size <= _MAX_SIZE and type_.depth <= _MAX_DEPTH
        if fits and _first_bytes(structure, type_, id_, len(_TAG)) == _TAG:
            tagged.append((type_, id_))
    binary.check_count(len(tagged), _limits.NAMED_CONSTANTS, "named constants and members of them")
    records = [_parse(structure, _first_bytes(structure, type_, id_, type_.size)) for type_, id_ in tagged]

    ids = [id_ for record in records for id_ in record.ids]
    groups: dict[str, list[NamedConstant]] = {}
    for record in sorted(records, key=lambda record: record.ids[0]):
        name, _, member = record.name.partition(".")
        groups.setdefault(name, []).append(replace(record, name=member))
    clashes = (len({part.name for part in parts} - {""}) < len(parts) > 1 for parts in groups.values())
    if any(clashes) or len(set(ids)) < len(ids):
        raise binary.error(
            "has named constants that share a name or an id. "
            "Modules that use <l0py/constants.h> can't be merged into one file; link them when loading."
        )
    return {name: _whole(name, parts) for name, parts in groups.items()}


def with_current_defaults(named: NamedConstant, constants: Mapping[int, Constant]) -> NamedConstant:
    """Return `named` with its defaults taken from the module's OpSpecConstant instructions.

    Specialization rewrites those instructions but not the record. A scalar that no kernel reads has no
    instruction, and keeps the record's default.
    """
    if named.members:
        return _whole(named.name, [with_current_defaults(member, constants) for member in named.members])
    values = [named.default]
    for _ in named.shape:
        values = [value for row in values for value in row]
    values = [
        constants[id_].default if id_ in constants else old
        for id_, old in zip(named.ids, values, strict=True)
    ]
    return replace(named, default=_nest(values, named.shape))


def _nest(values: list[Any], shape: tuple[int, ...]) -> Any:
    for length in reversed(shape):
        values = [tuple(values[at : at + length]) for at in range(0, len(values), length)]
    return values[0]


def _whole(name: str, parts: list[NamedConstant]) -> NamedConstant:
    """Combine the records of one name: a single one for a scalar or array, or one per struct member."""
    if not parts[0].name:
        return replace(parts[0], name=name)
    ids = tuple(id_ for part in parts for id_ in part.ids)
    return NamedConstant(name, ids, (), tuple(part.default for part in parts), members=tuple(parts))


def _first_bytes(structure: Structure, type_: Type, id_: int, count: int) -> bytes:
    """Return the first `count` bytes of a constant's memory image. Null and undefined parts are zero."""
    binary = structure.binary
    index = structure.definition(id_)
    opcode, start = binary.opcodes.item(index), binary.starts.item(index)
    parts = binary.words[start + 3 : start + binary.lengths.item(index)][:count]
    data = bytearray(count)
    if opcode == Op.Constant and type_.scalar:
        return parts.tobytes()[:count].ljust(count, b"\0")
    if opcode == Op.ConstantComposite:
        members: Iterable[tuple[int, Type]] = type_.members
        if type_.kind == "array" and (element := type_.element):
            members = ((place * element.size, element) for place in range(type_.count))
        for (offset, member), part in zip(members, parts.tolist(), strict=False):
            if offset >= count:
                break
            if size := min(member.size, count - offset):
                data[offset : offset + size] = _first_bytes(structure, member, part, size)
    return bytes(data)


def _parse(structure: Structure, data: bytes) -> NamedConstant:
    binary = structure.binary
    tag, first_id, code, size, *lengths = _HEADER.unpack_from(data)
    version = tag[len(_TAG) :].rstrip(b"\0")
    if version != _VERSION:
        raise binary.error(
            f"names its constants in format {version.decode(errors='replace')!r}, from a newer "
            "<l0py/constants.h>. Upgrade l0py, or compile the module again with this version."
        )
    shape = tuple(filter(None, lengths))
    count = math.prod(shape)
    end = _HEADER.size + count * size
    name = data[end:].partition(b"\0")[0].decode(errors="replace")
    if code not in _KINDS or size not in _KINDS[code][1] or not name:
        raise binary.damaged("the record of a named constant is malformed")
    scalar = Scalar(_KINDS[code][0], size)
    values = [decode(scalar, data[at : at + size]) for at in range(_HEADER.size, end, size)]
    return NamedConstant(name, tuple(range(first_id, first_id + count)), shape, _nest(values, shape), scalar)
