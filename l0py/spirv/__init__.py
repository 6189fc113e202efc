"""Read, check and rewrite SPIR-V compute modules. Nothing here needs a device or a driver."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from l0py.spirv._records import (
        Constant,
        GlobalVariable,
        ModuleInfo,
        NamedConstant,
        Parameter,
        Scalar,
        Signature,
    )
    from l0py.spirv._source import Source
else:
    # Making dataclasses takes milliseconds, which `import l0py` shouldn't pay for.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from l0py.spirv import _records

        return getattr(_records, name)

    def __dir__():
        return __all__


__all__ = [
    "Constant",
    "GlobalVariable",
    "ModuleInfo",
    "NamedConstant",
    "Parameter",
    "Scalar",
    "Signature",
    "reflect",
    "specialize",
]


def reflect(path_or_bytes: Source) -> ModuleInfo:
    """Check a module, given as a path or a bytes-like object, and describe what it holds.

    Raises `InvalidModuleError` for anything but a whole, 64-bit SPIR-V compute module.
    """
    from l0py.spirv import _reflect, _source

    return _reflect.parse(*_source.read(path_or_bytes))


def specialize(
    source: Source,
    *,
    constants: Mapping[Any, object] | None = None,
    sub_group_size: int | Mapping[str, int] | None = None,
) -> bytes:
    """Return a copy of a module with constants and sub-group sizes written into it.

    `constants` has values by name or SpecId, each of which becomes a new default. `sub_group_size` is
    one size for every kernel that doesn't require its own, or a size per kernel name.
    """
    from l0py.spirv import _reflect, _rewrite, _source

    code, label = _source.read(source)
    info = _reflect.parse(code, label)
    sizes = _rewrite.requested_sizes(info, sub_group_size)
    return _rewrite.specialize(code, info, constants=constants, sub_group_sizes=sizes)
