"""Builds prepared SPIR-V on a device, or takes it from an archive or the cache, and creates its kernels."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from l0py._errors import (
    ArgumentError,
    BuildError,
    DriverError,
)
from l0py.backends._exit import call_driver
from l0py.backends._interface import NativeMemory, NativeModule
from l0py.core._state import ContextState
from l0py.core.device._device import Device, native_device, require_feature
from l0py.core.memory._buffer import Buffer, new_buffer
from l0py.core.program import (
    _cache,
    _machine_code,
    _matrix_built_ins,
    _provenance,
    _refusals,
)
from l0py.core.program._arguments import KernelHandle
from l0py.core.program._preparation import SpirvUnit, stored_code
from l0py.spirv import _specialized

if TYPE_CHECKING:
    from l0py._compiler._zebin import KernelFigures
    from l0py.core.program._checked._checker import Checker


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
        signature = _refusals.look_up("kernel", name, self.kernels)
        wanted = _refusals.wanted_size(signature, self.sizes)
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
        _refusals.confirm_size(name, wanted, handle.properties, log)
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
        declared = _refusals.look_up("global variable", name, self._declared)
        require_feature(self.device, "global_variables")
        if name not in self._variables:
            memory, size = self.native.global_variable(name)
            if size < declared.size:
                raise BuildError(f"The built {name} has {size} bytes, but its SPIR-V says {declared.size}.")
            self._variables.setdefault(name, memory)  # Another thread may have asked first.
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
