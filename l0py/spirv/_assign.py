"""Convert the user's `constants` argument into the bytes to store under each SpecId."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from l0py._errors import ArgumentError
from l0py.spirv._flatten import as_array, flatten, parts
from l0py.spirv._records import ModuleInfo, NamedConstant, composite_last_id
from l0py.spirv._scalar_type import Scalar
from l0py.spirv._scalars import Refusal, describe, encode


def assign(info: ModuleInfo, constants: Mapping[Any, object]) -> dict[int, bytes]:
    if not isinstance(constants, Mapping):
        raise ArgumentError(
            f"constants must be a mapping from SpecIds or names to values, but got {describe(constants)}."
        )
    values: dict[int, bytes] = {}
    setters: dict[int, object] = {}
    ids = list(info.constants)
    for key, value in constants.items():
        if isinstance(key, str) and key in info.named_constants:
            pairs = _by_name(info.named_constants[key], key, value)
        elif isinstance(key, int | np.integer) and not isinstance(key, bool) and int(key) in info.constants:
            pairs = _by_id(info, ids, int(key), value)
        else:
            raise ArgumentError(f"The module has no constant {key!r}. {_known(info)}")
        for id_, data in pairs:
            if setters.setdefault(id_, key) != key:
                raise ArgumentError(
                    f"The constants {setters[id_]!r} and {key!r} both set the id {id_}. Pass only one of "
                    "them."
                )
            values[id_] = data
    return values


def _known(info: ModuleInfo) -> str:
    named = {id_ for constant in info.named_constants.values() for id_ in constant.ids}
    ids = _ranges(id_ for id_ in info.constants if id_ not in named)
    known = [*map(repr, info.named_constants), *([f"the ids {ids}"] if ids else [])]
    return f"It has {', '.join(known)}." if known else "It has no specialization constants."


def _ranges(ids: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for id_ in ids:
        if runs and runs[-1][1] == id_ - 1:
            runs[-1][1] = id_
        else:
            runs.append([id_, id_])
    return ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in runs)


def _encode(name: str, scalar: Scalar, value: object) -> bytes:
    try:
        return encode(scalar, value)
    except Refusal as refusal:
        raise ArgumentError(f"The constant {name} is `{scalar}`, but {refusal}") from None


def _by_id(info: ModuleInfo, ids: list[int], first: int, value: object) -> Iterator[tuple[int, bytes]]:
    """Flatten `value` onto the SpecIds from `first` on. `ids` is all the module's SpecIds, sorted.

    The scalars fill the rest of the composite constant that `first` belongs to or, if there is none, the run
    of consecutive SpecIds that starts there.
    """
    start, last = bisect_left(ids, first), composite_last_id(info.constants[first])
    if last is not None:
        # A composite's ids can have gaps: DPC++ numbers each run of padding in a struct, but leaves those ids
        # out of the module.
        end = bisect_right(ids, last)
    else:
        end = bisect_right(range(len(ids)), first - start, start, key=lambda place: ids[place] - place)
    try:
        scalars = flatten(value, end - start)
    except Refusal as refusal:
        raise ArgumentError(f"The constant {first} {refusal}") from None
    if not scalars:
        room = f"1 to {end - start} values, for the ids {_ranges(ids[start:end])}"
        room = room if end - start > 1 else "one value"
        raise ArgumentError(f"The constant {first} takes {room}, but got {describe(value)}.")
    for place, item in enumerate(scalars):
        id_ = ids[start + place]
        name = f"{id_} (value {place} of those given for {first})" if place else str(id_)
        yield id_, _encode(name, info.constants[id_].type, item)


def _by_name(constant: NamedConstant, path: str, value: object) -> Iterator[tuple[int, bytes]]:
    if constant.type is None:
        for member, item in _members(constant, path, value):
            yield from _by_name(member, f"{path}.{member.name}", item)
        return
    # A struct around an array, like C++'s std::array, is passed as a record of one field.
    while (
        (record := as_array(value)) is not None
        and not record.ndim
        and len(fields := parts(record) or ()) == 1
    ):
        value = fields[0]
    items = [value]
    for length in constant.shape:
        rows = [parts(item) for item in items]
        if any(row is None or len(row) != length for row in rows):
            declaration = str(constant.type) + "".join(f"[{each}]" for each in constant.shape)
            raise ArgumentError(
                f"The constant {path!r} is `{declaration}`, but got {describe(value)}. "
                f"Pass an array or nested sequences of shape {constant.shape}."
            )
        items = [item for row in rows for item in row or ()]
    for id_, place, item in zip(constant.ids, np.ndindex(constant.shape), items, strict=True):
        yield id_, _encode(repr(path + "".join(f"[{each}]" for each in place)), constant.type, item)


def _members(constant: NamedConstant, path: str, value: object) -> list[tuple[NamedConstant, object]]:
    """Pair a struct's members with their values. Only a mapping may leave members out."""
    members = {member.name: member for member in constant.members}
    record = as_array(value)
    if record is not None and record.dtype.names and record.size == 1:
        value = record.reshape(())
    fields = dict(_paths(value, "", members))
    if isinstance(value, Mapping):
        for name in fields.keys() - members.keys():
            raise ArgumentError(f"The constant {path!r} has no member {name!r}. It has {', '.join(members)}.")
    if isinstance(value, Mapping) or members.keys() <= fields.keys():
        return [(members[name], item) for name, item in fields.items() if name in members]
    if len(members) == 1 and _depth(value) <= len(constant.members[0].shape):
        return [(constant.members[0], value)]
    items = parts(value)
    if items is None or len(items) != len(members):
        raise ArgumentError(
            f"The constant {path!r} is a struct of {', '.join(members)}, but got {describe(value)}. "
            "Pass a tuple or a record with a value for each member, or a dict of those to set."
        )
    return list(zip(constant.members, items, strict=True))


def _paths(value: object, prefix: str, members: Collection[str]) -> Iterator[tuple[str, object]]:
    """Yield the (path, value) entries of a mapping or record. Nested structs give paths like "inner.x"."""
    entries = value if isinstance(value, Mapping) else {}
    if (record := as_array(value)) is not None and not record.ndim:
        entries = {name: record[name] for name in record.dtype.names or ()}
    for key, item in entries.items():
        name = f"{prefix}{key}"
        is_struct = any(member.startswith(f"{name}.") for member in members)
        yield from (is_struct and list(_paths(item, f"{name}.", members))) or [(name, item)]


def _depth(value: object) -> int:
    depth = 0
    while depth <= 64 and (items := parts(value)):
        depth, value = depth + 1, items[0]
    return depth
