"""Write specialization constants and sub-group sizes into a module.

l0py edits the SPIR-V instead of asking the driver, because no driver call sets a sub-group size, and because
drivers silently accept a constant of the wrong width.
"""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from l0py._errors import ArgumentError
from l0py.spirv._assign import assign
from l0py.spirv._binary import HEADER_WORDS, instruction
from l0py.spirv._generated.grammar import Capability, ExecutionMode, Op
from l0py.spirv._records import Constant, ModuleInfo, declaration_sites, function_id, modes_site
from l0py.spirv._scalars import describe


def specialize(
    code: bytes,
    info: ModuleInfo,
    *,
    constants: Mapping[Any, object] | None,
    sub_group_sizes: Mapping[str, int],
) -> bytes:
    """Return `code`, which `info` describes, with new defaults and required sub-group sizes.

    A kernel that already requires a size keeps it.
    """
    values = {} if constants is None else assign(info, constants)
    modes = _modes(info, sub_group_sizes)
    if not values and not modes:
        return code
    module = bytearray(code)
    for id_, data in values.items():
        # A named constant that no kernel reads has no instruction.
        if id_ in info.constants:
            _set_default(module, info.constants[id_], data)
    if modes:
        start = 4 * modes_site(info)
        module[start:start] = modes
        if "SubgroupDispatch" not in info.capabilities:
            start = 4 * HEADER_WORDS
            module[start:start] = instruction(Op.Capability, Capability.SubgroupDispatch)
        # The SubgroupSize execution mode needs SPIR-V 1.1. Byte 5 of the header is the minor version.
        module[5] = max(info.version[1], 1)
    return bytes(module)


def requested_sizes(info: ModuleInfo, request: int | Mapping[str, int] | None) -> Mapping[str, int]:
    """Turn the user's `sub_group_size` argument into a mapping from kernel names to sizes.

    Raises ArgumentError if the user names a kernel that already requires a different size.
    """
    if not isinstance(request, Mapping):
        return {} if request is None else dict.fromkeys(info.kernels, checked_size(request))
    for name, size in request.items():
        required = info.kernels[name].required_sub_group_size if name in info.kernels else None
        if required not in (None, checked_size(size)):
            raise ArgumentError(
                f"The kernel {name!r} requires a sub-group size of {required}, not {size}. Leave it out of "
                "sub_group_size, or change the size in its source."
            )
    return request


def checked_size(size: object) -> int:
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 0 < int(size) < 1 << 32:
        raise ArgumentError(f"A sub-group size is a positive integer such as 16, but got {describe(size)}.")
    return int(size)


def _modes(info: ModuleInfo, sizes: Mapping[str, int]) -> bytes:
    chosen: dict[int, tuple[str, int]] = {}
    for name, size in sizes.items():
        if name not in info.kernels:
            known = ", ".join(map(repr, info.kernels)) or "none"
            raise ArgumentError(f"sub_group_size names the kernel {name!r}, but the module has {known}.")
        kernel, size = info.kernels[name], checked_size(size)
        if kernel.required_sub_group_size is None:
            other, other_size = chosen.setdefault(function_id(kernel), (name, size))
            if other_size != size:
                raise ArgumentError(
                    f"The kernels {other!r} and {name!r} are the same function, so they can't have "
                    "different sub-group sizes. Give both the same size."
                )
    return b"".join(
        instruction(Op.ExecutionMode, function, ExecutionMode.SubgroupSize, size)
        for function, (_, size) in chosen.items()
    )


def _set_default(module: bytearray, constant: Constant, data: bytes) -> None:
    # A literal narrower than a word is zero-extended, since integer types are all unsigned in a compute
    # module.
    literal = data.ljust(4, b"\0")
    for site in declaration_sites(constant):
        if constant.type.kind == "bool":
            struct.pack_into("<H", module, 4 * site, Op.SpecConstantTrue if data[0] else Op.SpecConstantFalse)
        else:
            module[4 * site + 12 : 4 * site + 12 + len(literal)] = literal
