"""Checks SPIR-V against a device, and builds it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeVar

from l0py._errors import (
    ArgumentError,
    BuildError,
    DriverError,
    InvalidModuleError,
    UnsupportedError,
    UnsupportedValueError,
)
from l0py.backends._exit import call_driver
from l0py.backends._interface import NativeMemory, NativeModule
from l0py.core._state import ContextState
from l0py.core.device._device import Device, native_device, require_feature
from l0py.core.memory._buffer import Buffer, new_buffer
from l0py.core.program import (
    _adaptation,
    _cache,
    _machine_code,
    _matrix_built_ins,
    _provenance,
    _refusals,
    _remembered,
    _tiles,
)
from l0py.core.program._arguments import KernelHandle
from l0py.core.program._options import check_options
from l0py.spirv import _reflect, _rewrite, _source, _specialized
from l0py.spirv._records import ModuleInfo, Signature

if TYPE_CHECKING:
    from l0py._compiler._archive import Archive, NativeCode
    from l0py._compiler._zebin import KernelFigures
    from l0py.core.program._checked._checker import Checker
    from l0py.properties import KernelProperties
    from l0py.spirv._source import Source

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_SYCL_BFLOAT16 = ("__devicelib_ConvertFToBF16INTEL", "__devicelib_ConvertBF16ToFINTEL")
_T = TypeVar("_T")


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


@dataclasses.dataclass
class BuiltModule:
    """A module that the driver has built, with all that is needed to build it again.

    The public Module and its kernels share it. Constructing one runs the build.
    """

    state: ContextState
    device: Device
    units: Sequence[SpirvUnit]
    codes: Sequence[bytes]
    sizes: Mapping[str, int]
    options: str
    cache: bool
    isolated: bool
    timeout: float | None
    binary: bytes | None = None
    checkers: Mapping[str, Checker] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._infos = [unit.info for unit in self.units]
        self.kernels = {name: kernel for unit in self.units for name, kernel in unit.info.kernels.items()}
        for code in self.codes:
            for name, size in _specialized.group_sizes(code).items():
                if not all(0 < side < 1 << 31 for side in size):
                    raise ArgumentError(
                        f"The constants give {name} the group size {size}. Make each side a positive int."
                    )
                self.kernels[name] = dataclasses.replace(
                    self.kernels[name], required_group_size=size, max_group_shape=None
                )
        self._declared = {name: value for unit in self.units for name, value in unit.info.globals.items()}
        self._variables: dict[str, NativeMemory] = {}
        self._rebuilt: BuiltModule | None = None
        self.target: str | None = None
        if self.binary is not None and _provenance.has_other_source(self.binary, self.units[0].code):
            raise BuildError(
                f"The native binary wasn't built from {self.units[0].label}, or is damaged. Launches would "
                "be checked against the wrong kernels. Pass its own SPIR-V, or build it again."
            )
        try:
            self.native, self.log = call_driver(self._build)
        except (BuildError, DriverError) as error:
            raise _refusals.build_failure(self.device, self._infos, self.units[0].label, error) from None

    def _build(self) -> tuple[NativeModule, str]:
        context, device = self.state.native, native_device(self.device)
        if stored := stored_code(self.device, self.units, self.codes, self.options):
            # If the driver refuses the archive's machine code, fall through and build the SPIR-V.
            with contextlib.suppress(BuildError):
                if self.isolated:
                    self._build_in_child(stored.binary)
                module = context.load_native(device, stored.binary, self.options)
                self.target = stored.target
                return module, stored.log
        cache_entry = None
        if self.cache and "native_binaries" in self.device.features and _cache.is_enabled():
            cache_entry = _cache.CacheEntry(self.device, self.codes, self.options)
            if cached := cache_entry.read():
                with contextlib.suppress(BuildError):
                    return context.load_native(device, cached[0], self.options), cached[1]
        binary, log = self.binary, ""
        if self.isolated or (binary is None and _refusals.may_end_process(self.device, self._infos)):
            binary, log = self._build_in_child(binary)
        if binary is None:
            module = context.build(device, self.codes, self.options)
            log = module.log()
        else:
            module = context.load_native(device, binary, self.options)
        # Don't cache a binary with unresolved imports: loading it later would report no error.
        if cache_entry and not _refusals.unresolved(self._infos):
            cache_entry.write(binary or module.binary(), log)
        return module, log

    def _build_in_child(self, binary: bytes | None) -> tuple[bytes | None, str]:
        from l0py.core.program import _isolated

        codes = self.codes if binary is None else [binary]
        job = _isolated.BuildJob(self.device, codes, binary is not None, self.options, list(self.kernels))
        return _isolated.build(job, self.timeout if self.isolated else None)

    def native_binary(self) -> bytes:
        binary = self.native.binary()
        if self.binary is not None:
            return _provenance.with_stamp_of(binary, self.binary)
        return _provenance.with_sources(binary, [unit.code for unit in self.units])

    @functools.cached_property
    def _figures(self) -> dict[str, KernelFigures]:
        return _machine_code.figures(self.device, self.native)

    @functools.cached_property
    def _built_in_sizes(self) -> dict[str, set[int]]:
        # `codes` is empty for a module that was loaded from a native binary.
        return _matrix_built_ins.defined_sizes(self.device, zip(self.codes, self._infos, strict=False))

    def kernel_handle(self, name: str) -> KernelHandle:
        signature = _look_up("kernel", name, self.kernels)
        wanted = wanted_size(signature, self.sizes)
        _refusals.check_kernel(self.device, signature)
        module, log = self.native, self.log
        try:
            native = module.create_kernel(name)
        except DriverError as error:
            log = "\n".join(filter(None, (log, module.link_log())))
            raise _refusals.kernel_failure(self._infos, name, error, log) from None
        checker = self.checkers.get(name)
        if (count := native.argument_count() - (checker.hidden_count if checker else 0)) != len(
            signature.parameters
        ):
            raise BuildError(f"The built {name} takes {count} argument(s), but its SPIR-V says: {signature}")
        option = native_device(self.device).large_buffer_option
        handle = KernelHandle(
            native,
            self.state.scope,
            self.state.family(self.device),
            self.device,
            signature,
            _machine_code.with_registers(native.properties(), self._figures.get(name)),
            module if self._declared else None,
            lambda: self.kernel_handle(name),
            None
            if not option or option in self.options
            else lambda: self._for_large_buffers(name).kernel_handle(name),
            checker,
        )
        _refusals.check_local_memory(self.device, name, handle.properties.local_memory_size, log)
        confirm_size(name, wanted, handle.properties, log)
        size = handle.properties.sub_group_size
        _matrix_built_ins.warn_if_undefined(self.device, name, size, self._built_in_sizes)
        return handle

    def _for_large_buffers(self, name: str) -> BuiltModule:
        """Rebuild the module for buffers over 4 GB. By default, kernels truncate offsets to 32 bits."""
        if self.binary is not None or self._declared:
            raise ArgumentError(
                f"{name} got a buffer over 4 GB, which it would misread. A native binary, or a module with "
                "global variables, can't be rebuilt: "
                f'load it with options="{native_device(self.device).large_buffer_option}".'
            )
        if self._rebuilt is None:
            options = f"{self.options} {native_device(self.device).large_buffer_option}"
            self._rebuilt = dataclasses.replace(self, options=options)
        return self._rebuilt

    def variable(self, name: str) -> Buffer:
        declared = _look_up("global variable", name, self._declared)
        require_feature(self.device, "global_variables")
        if name not in self._variables:
            memory, size = self.native.global_variable(name)
            if size < declared.size:
                raise BuildError(f"The built {name} has {size} bytes, but its SPIR-V says {declared.size}.")
            self._variables[name] = memory
        reach = self.state.family(self.device)
        return new_buffer(
            self._variables[name],
            self.state,
            declared.shape,
            declared.dtype,
            "device",
            self.device,
            reach,
            readonly=declared.read_only,
            module=self.native,
        )


def wanted_size(kernel: Signature, sizes: Mapping[str, int]) -> int | None:
    """The sub-group size that the kernel's source requires or the caller asked for, if either did."""
    required = kernel.required_sub_group_size
    wanted = sizes.get(kernel.name, required)
    if required not in (None, wanted):
        raise ArgumentError(
            f"{kernel.name} requires a sub-group size of {required}, but the module was loaded with "
            f"sub_group_size={wanted}. Ask for {required}, or give sizes by kernel name."
        )
    return wanted


def confirm_size(name: str, wanted: int | None, built: KernelProperties, log: str) -> None:
    # A driver has been seen to ignore a required size.
    if wanted and built.sub_group_size not in (None, wanted):
        raise BuildError(
            f"{name} was to have a sub-group size of {wanted}, but the driver built it with "
            f"{built.sub_group_size}.",
            log,
        )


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
    return codes, sizes, full_options(device, units, options)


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
            _look_up("kernel", name, counts)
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


def _look_up(what: str, name: object, known: Mapping[str, _T]) -> _T:
    if not isinstance(name, str) or name not in known:
        raise ArgumentError(f"The module has no {what} {name!r}. It has: {', '.join(known) or 'none'}.")
    return known[name]
