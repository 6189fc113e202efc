"""Turns the arguments of `load_module` into the compiler's input: finished SPIR-V and build options.

Nothing here calls a driver, so a build for a device and a build with ocloc share all of it.
"""

from __future__ import annotations

import dataclasses
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

from l0py._errors import (
    ArgumentError,
    InvalidModuleError,
    UnsupportedError,
    UnsupportedValueError,
)
from l0py.core.device._device import Device, native_device
from l0py.core.program import (
    _adaptation,
    _cache,
    _matrix_built_ins,
    _refusals,
    _remembered,
    _tiles,
)
from l0py.core.program._options import check_options, with_optimization
from l0py.spirv import _reflect, _rewrite, _source
from l0py.spirv._records import ModuleInfo

if TYPE_CHECKING:
    from l0py._compiler._archive import Archive, NativeCode
    from l0py.spirv._source import Source

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_SYCL_BFLOAT16 = ("__devicelib_ConvertFToBF16INTEL", "__devicelib_ConvertBF16ToFINTEL")


@dataclasses.dataclass(frozen=True)
class SpirvUnit:
    """One SPIR-V module that has passed l0py's checks. `label` is its name in messages."""

    code: bytes
    label: str
    info: ModuleInfo
    archive: Archive | None

    @staticmethod
    def read(source: Source, device: Device, cache: bool = False, debug: bool = False) -> SpirvUnit:
        code, label, archive = _source.read_with_archive(source, debug)
        info = (_remembered if cache and _cache.is_enabled() else _reflect).parse(code, label)
        _refusals.check_module(device, info, label)
        # A CPU's compiler would parse Intel's GPU assembly, vISA, as its own assembly language. vISA is
        # recognized by the constraint `=rw`, which no other has.
        if (
            "SPV_INTEL_inline_assembly" in info.extensions
            and b"=rw" in code
            and "esimd" not in device.features
        ):
            raise UnsupportedError(f"{label} has inline vISA, which needs an Intel GPU, not {device.name}.")
        return SpirvUnit(code, label, info, archive)


def read_units(
    device: Device, sources: Sequence[Source], cache: bool = False, debug: bool = False
) -> list[SpirvUnit]:
    """Read and check the modules. Add l0py's own bfloat16 conversions if a SYCL module needs them."""
    units = [SpirvUnit.read(source, device, cache, debug) for source in sources]
    missing = _refusals.unresolved([unit.info for unit in units])
    if "linking" in device.features and any(name.startswith(_SYCL_BFLOAT16) for name in missing):
        library = SpirvUnit.read(
            (resources.files("l0py._kernels") / "sycl_bfloat16.spv").read_bytes(), device
        )
        if not any(set(unit.info.exports) & set(library.info.exports) for unit in units):
            units.append(library)
    return units


def prepare(
    device: Device,
    units: Sequence[SpirvUnit],
    constants: Mapping[Any, object] | None,
    sub_group_size: int | Mapping[str, int] | None,
    options: str,
    check: bool,
) -> tuple[list[bytes], dict[str, int], str]:
    """Return the compiler's input: each unit's SPIR-V, the sub-group sizes by kernel, and the options."""
    check_given_options(options, check)
    if any(unit.archive for unit in units):
        from l0py.core.program import _archives

        for unit in units:
            if unit.archive:
                constants = _archives.constants(unit.archive, unit.info, constants)
                sub_group_size = _archives.sub_group_size(unit.archive, sub_group_size)
                options = _archives.options(unit.archive, options)
    codes, sizes = specialize(device, units, constants, sub_group_size)
    return codes, sizes, full_options(device, units, _keeping_sub_groups(device, units, options))


def _keeping_sub_groups(device: Device, units: Sequence[SpirvUnit], options: str) -> str:
    """Return the options without -ze-opt-disable and its like, if they would break the modules' sub-groups.

    Without optimization, Intel's CPU runtime runs sub-groups of 1 while it reports another size, and gets a
    broadcast wrong even for that size. PoCL ignores the size that `load_module` was asked for.
    """
    optimized = with_optimization(options)
    if optimized == options or device.type != "cpu":
        return options
    from l0py.spirv._sub_groups import uses_sub_groups

    for unit in units:
        if uses_sub_groups(unit.code, unit.info):
            warnings.warn(
                f"{unit.label} uses sub-groups, which {device.name} runs wrongly without optimization. "
                f"l0py therefore builds it with optimization, in spite of options={options!r}.",
                RuntimeWarning,
                stacklevel=4,
            )
            return optimized
    return options


def stored_code(
    device: Device, units: Sequence[SpirvUnit], codes: Sequence[bytes], options: str
) -> NativeCode | None:
    """Return the archive's machine code for the `codes` and `options` from `prepare`, or None."""
    if units[0].archive is None:
        return None
    from l0py.core.program import _archives

    return _archives.native_code(units[0].archive, device, codes, options)


def check_given_options(options: str, check: bool) -> None:
    if not isinstance(options, str) or "\0" in options:
        raise ArgumentError(f'options is one string, such as "-ze-opt-disable", but got {options!r}.')
    if check:
        check_options(options)


def full_options(device: Device, units: Sequence[SpirvUnit], options: str) -> str:
    """Return the caller's options plus those that the modules need on this device."""
    needed = native_device(device).options_for(
        esimd=any(kernel.esimd for unit in units for kernel in unit.info.kernels.values()),
        variables=any(unit.info.globals for unit in units),
    )
    return " ".join([options, *(option for option in needed if option not in options)]).strip()


def read_binary(source: Source) -> bytes:
    binary, label = _source.read_bytes(source)
    if _source.is_archive(binary):
        raise InvalidModuleError(
            f"{label} is an archive, which goes to load_module. Expected a native binary."
        )
    if not binary or binary.startswith(_SPIRV_MAGIC):
        found = "SPIR-V, which goes to load_module" if binary else "empty"
        raise InvalidModuleError(f"{label} is {found}. Expected a device's native binary.")
    return binary


def specialize(
    device: Device,
    units: Sequence[SpirvUnit],
    constants: Mapping[Any, object] | None,
    sub_group_size: int | Mapping[str, int] | None,
) -> tuple[list[bytes], dict[str, int]]:
    """Write constants and sub-group sizes into each unit. Return the SPIR-V, and the sizes by kernel."""
    names = [name for unit in units for name in unit.info.kernels]
    counts = Counter(names)
    if len(counts) < len(names):
        raise ArgumentError(f"Two of the linked modules have a kernel named {counts.most_common(1)[0][0]}.")
    if isinstance(sub_group_size, Mapping):
        for name in sub_group_size:
            _refusals.look_up("kernel", name, counts)
        sizes = {name: _rewrite.checked_size(size) for name, size in sub_group_size.items()}
    else:
        sizes = {} if sub_group_size is None else dict.fromkeys(names, _rewrite.checked_size(sub_group_size))
    kernels = [kernel for unit in units for kernel in unit.info.kernels.values()]
    for kernel in kernels:
        size = sizes.get(kernel.name)
        if size is not None and not kernel.esimd and size not in device.sub_group_sizes:
            raise UnsupportedValueError(
                f"The sub-group size {size} isn't available: {_refusals.available_sizes(device)}"
            )
    if kernels and all(_refusals.size_problem(device, kernel) for kernel in kernels):
        raise UnsupportedValueError(_refusals.size_problem(device, kernels[0]))
    modules = [(unit.code, unit.info) for unit in units]
    constants, sizes = _tiles.choose_path(device, modules, constants, sizes)
    sizes = _matrix_built_ins.default_sizes(device, modules) | sizes
    codes = [
        _rewrite.specialize(
            unit.code,
            unit.info,
            constants=_constants_of(unit, units, constants),
            sub_group_sizes={name: size for name, size in sizes.items() if name in unit.info.kernels},
        )
        for unit in units
    ]
    for index, unit in enumerate(units):
        codes[index] = _tiles.without_other_paths(codes[index], unit.info, constants)
        _matrix_built_ins.require_features(device, codes[index], unit.info, unit.label)
    return _adaptation.adapted(device, codes, [unit.info for unit in units]), sizes


def _constants_of(
    unit: SpirvUnit, units: Sequence[SpirvUnit], constants: Mapping[Any, object] | None
) -> Mapping[Any, object] | None:
    """The constants that `unit` declares. The first unit also gets the unknown ones, and so refuses them."""
    if len(units) == 1 or not isinstance(constants, Mapping):
        return constants

    def declares(unit: SpirvUnit, key: Any) -> bool:
        return key in unit.info.constants or key in unit.info.named_constants

    return {
        key: value
        for key, value in constants.items()
        if declares(unit, key) or (unit is units[0] and not any(declares(other, key) for other in units))
    }
