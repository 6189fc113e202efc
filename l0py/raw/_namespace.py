"""Makes each name of ze, zes, zet and zer from the generated table, the first time that it is used."""

import enum
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from l0py.raw import _extras, _types
from l0py.raw._call import make_function
from l0py.raw._generated.table import TABLE
from l0py.raw._struct import Handle, Record, Type

_HOMES = {name: api for api, entries in TABLE.items() for name in entries}

# Every name is made under this lock, since two threads must not each make a class for one C type.
_LOCK = threading.RLock()

_BASIC: dict[str, Type] = {
    **{f"int{8 * size}_t": _types.Integer(size, True) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}_t": _types.Integer(size) for size in (1, 2, 4, 8)},
    "char": _types.Integer(1),
    "int": _types.Integer(4, True),
    "unsigned int": _types.Integer(4),
    "size_t": _types.Integer(8),
    "float": _types.Real(4),
    "double": _types.Real(8),
    "ze_bool_t": _types.Enumeration(1, bool),
    "address": _types.Address(True),
    "const address": _types.Address(False),
    "chain": _types.Reference(None),
    "text": _types.Text(),
    "value": _types.Value(False),
}


def _entry(name: str) -> Any:
    return TABLE[_HOMES[name]][name]


def _module(name: str) -> str:
    return f"l0py.raw.{_HOMES[name]}"


def _make_type(spec: Any) -> Any:
    match spec:
        case ("chars" | "bytes" as form, size):
            return _types.Characters(size, form == "chars")
        case ("array", element, count):
            return _types.Array(_type(element), count)
        case ("reference", target):
            return _types.Reference(_type(target))
        case ("sequence", element):
            return _types.Sequence(_type(element))
        case ("argument", target):
            return _types.Argument(_type(target))
    return _BASIC.get(spec) or _named_type(spec)


def _named_type(name: str) -> Any:
    match _entry(name):
        case ("handle",):
            return _types.HandleType(_object(name))
        case ("enum", _):
            return _types.Enumeration(4, _object(name))
        case ("alias", target, values):
            return _types.Enumeration(_type(target).size, _object(values)) if values else _type(target)
        case ("callback", parameters):
            return _types.Callback(tuple(map(_type, parameters)))
    _, union, stype, members = _entry(name)
    return Record(name, _module(name), union, stype, [(key, _type(spec), n) for key, spec, n in members])


def _make_object(name: str) -> Any:
    match _entry(name):
        case ("constant", value):
            return value
        case ("enumerator", owner, _):
            return _object(owner)[name]
        case ("enum", flags):
            base: Any = enum.IntFlag if flags else enum.IntEnum
            entries = TABLE[_HOMES[name]].items()
            values = {key: entry[2] for key, entry in entries if entry[:2] == ("enumerator", name)}
            return base(name, values, module=_module(name))
        case ("handle",):
            return type(name, (Handle,), {"__slots__": (), "__module__": _module(name)})
        case ("alias", target, values):
            return bool if name == "ze_bool_t" else _object(values or target)
        case ("callback", parameters):
            return Callable[[Any] * len(parameters), None]
        case ("struct", *_):
            return _type(name).python_type
    _, index, result, answers, quick, given, required, rows = _entry(name)
    parameters = [(*row[:3], _type(row[3]), *row[4:]) for row in rows]
    details = {"index": index, "answers": answers, "quick": quick, "given": given, "required": required}
    return make_function(name, _module(name), _type(result), parameters, returns=result, **details)


_type = cache(_make_type)
_object = cache(_make_object)


def publish(namespace: dict[str, Any], api: str) -> None:
    """Gives a module the names of one header."""
    extras = _extras.__all__ if api == "ze" else []

    def lookup(name: str) -> Any:
        if name not in TABLE[api]:
            hint = f"; it is in {_module(name)}" if name in _HOMES else ""
            raise AttributeError(f"module 'l0py.raw.{api}' has no attribute {name!r}{hint}")
        with _LOCK:
            match TABLE[api][name]:
                # Each lookup makes a new struct, since C declares it const and Python code could change it.
                case ("instance", struct, values):
                    members = (member[0] for member in _entry(struct)[3])
                    return _object(struct)(**dict(zip(members, values, strict=True)))
            return namespace.setdefault(name, _object(name))

    namespace.update({name: getattr(_extras, name) for name in extras})
    namespace.update(
        __all__=[*TABLE[api], *extras], __getattr__=lookup, __dir__=lambda: [*TABLE[api], *extras]
    )
