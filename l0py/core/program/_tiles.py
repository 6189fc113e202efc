"""Chooses how a module that uses <l0py/matrix.h> does its matrix operations on a device.

The header compiles every implementation, or "path", into the module: XMX instructions, 2D block loads and
plain code. Four specialization constants select among them.

Invariant: each kernel that uses tiles runs in full sub-groups of `tile_columns` work-items, and the driver
sees a call of one of Intel's built-ins only if the device has that built-in.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from l0py._errors import ArgumentError, UnsupportedValueError
from l0py.core.device._device import Device, require_feature
from l0py.core.program._refusals import available_sizes
from l0py.spirv import _matrix_calls
from l0py.spirv._records import ModuleInfo, Signature
from l0py.spirv._rewrite import checked_size

_COLUMNS, _SHUFFLES = "tile_columns", "tile_shuffles"
_SIZES = (8, 16, 32)
# For each constant that turns a path on: the device feature that the path needs, and the sub-group sizes that
# its built-ins exist for.
_PATHS = {"tile_xmx": ("xmx", (8, 16)), "tile_block_2d": ("block_2d", (16,))}


def _has_tiles(info: ModuleInfo) -> bool:
    return all(name in info.named_constants for name in (_COLUMNS, _SHUFFLES, *_PATHS))


def choose_path(
    device: Device,
    modules: Sequence[tuple[bytes, ModuleInfo]],
    constants: Mapping[Any, object] | None,
    sizes: dict[str, int],
) -> tuple[Mapping[Any, object] | None, dict[str, int]]:
    """Add the header's constants and sub-group size to those that the caller gave, which take precedence."""
    if not any(_has_tiles(info) for _, info in modules) or not isinstance(constants, Mapping | None):
        return constants, sizes
    given = dict(constants or {})
    kernels = _kernels_with_tiles(modules)
    asked = {kernel.name: kernel.required_sub_group_size or sizes.get(kernel.name) for kernel in kernels}
    if _COLUMNS in given:
        asked[_COLUMNS] = checked_size(given[_COLUMNS])
    columns = _columns(device, kernels, {name: size for name, size in asked.items() if size})

    chosen: dict[Any, object] = {_COLUMNS: columns, _SHUFFLES: device.type != "cpu"}
    for constant, (feature, defined) in _PATHS.items():
        # A device has the built-ins only at its smallest sub-group size.
        usable = (min(device.sub_group_sizes),) if feature in device.features else defined
        chosen[constant] = feature in device.features and columns in usable and columns in defined
        if given.get(constant) and columns not in usable:
            require_feature(device, feature, f"Leave {constant} out of the constants.")
            raise ArgumentError(
                f"{constant} needs a sub-group size of {usable[0]} on {device.name}, but it is {columns}."
            )
    return chosen | given, {kernel.name: columns for kernel in kernels} | sizes


def _kernels_with_tiles(modules: Sequence[tuple[bytes, ModuleInfo]]) -> list[Signature]:
    # Calls are not followed across modules, so assume that any function exported by a module with tiles uses
    # them.
    exported = {name for _, info in modules if _has_tiles(info) for name in info.exports}
    return [
        info.kernels[name]
        for code, info in modules
        for name in _matrix_calls.kernels_using(code, info, _COLUMNS, exported)
    ]


def _columns(device: Device, kernels: Sequence[Signature], asked: Mapping[str, int]) -> int:
    if len(set(asked.values())) > 1:
        sizes = ", ".join(f"{size} for {name}" for name, size in asked.items())
        raise ArgumentError(f"A module's kernels that use tiles share one sub-group size, but got {sizes}.")
    # On a GPU, prefer narrow tiles, which leave each work-item the most registers. On a CPU, prefer 16, the
    # number of floats in its widest vector.
    wanted = list(asked.values()) or ((16, 8, 32) if device.type == "cpu" else _SIZES)
    possible = [size for size in wanted if size in _SIZES and size in device.sub_group_sizes]
    if not possible:
        got = f", but {wanted[0]} was asked for" if asked else ""
        raise UnsupportedValueError(
            f"<l0py/matrix.h> needs a sub-group size of 8, 16 or 32{got}. {available_sizes(device)}"
        )
    for kernel in kernels:
        shape = kernel.required_group_size
        if not shape or shape[0] % min(possible):
            declared = f"a work-group that is {shape[0]} wide" if shape else "no work-group size"
            raise ArgumentError(
                f"{kernel.name} uses tiles, which need full sub-groups of {min(possible)} on {device.name}, "
                f"but it declares {declared}. Give it a width that is a multiple of 32, as in "
                "__attribute__((reqd_work_group_size(32, 1, 1)))."
            )
        possible = [size for size in possible if shape[0] % size == 0]
    return possible[0]


def without_other_paths(code: bytes, info: ModuleInfo, constants: Mapping[Any, object] | None) -> bytes:
    """Remove the calls of Intel's built-ins from the paths that `choose_path` turned off."""
    if not _has_tiles(info) or not constants:
        return code
    in_use = {
        "l0py_xmx8_": constants["tile_xmx"] and constants[_COLUMNS] == 8,
        "l0py_xmx16_": constants["tile_xmx"] and constants[_COLUMNS] == 16,
        "l0py_block_2d_": constants["tile_block_2d"],
    }
    return _matrix_calls.without_calls(code, [prefix for prefix, used in in_use.items() if not used])
