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
    # The record classes are imported on first use: creating dataclasses takes milliseconds, which
    # `import l0py` shouldn't pay for.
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
    """Check a SPIR-V module and return a `ModuleInfo` that describes its kernels, constants and variables.

    `path_or_bytes` is the path of a `.spv` file or of an archive from `l0py.build`, or a bytes-like object
    that holds either. The path of a `.cl` file is also accepted, and compiled first.

    Raises `InvalidModuleError` if the input is not a complete 64-bit SPIR-V compute module, `BuildError` if a
    `.cl` file doesn't compile, and `OSError` if the file can't be read.
    """
    from l0py.spirv import _reflect, _source

    return _reflect.parse(*_source.read(path_or_bytes))


def specialize(
    source: Source,
    *,
    constants: Mapping[Any, object] | None = None,
    sub_group_size: int | Mapping[str, int] | None = None,
) -> bytes:
    """Return the bytes of a SPIR-V module with specialization constants and sub-group sizes written into it.

    `source` is anything that `reflect` takes, and is not changed. The result is ordinary SPIR-V, which any
    loader can use.

    `constants` maps the names or SpecIds of specialization constants to values. Each value becomes that
    constant's new default. `sub_group_size` is either one size, which applies to every kernel that doesn't
    already require one, or a mapping from kernel names to sizes.

    Raises `ArgumentError` for an unknown constant or kernel, for a value that doesn't fit its constant's
    type, and for a kernel in the mapping that already requires a different size. A bad module raises the same
    errors as in `reflect`.
    """
    from l0py.spirv import _reflect, _rewrite, _source

    code, label = _source.read(source)
    info = _reflect.parse(code, label)
    sizes = _rewrite.requested_sizes(info, sub_group_size)
    return _rewrite.specialize(code, info, constants=constants, sub_group_sizes=sizes)
