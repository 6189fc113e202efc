"""The public Module class."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from l0py.core._resource import Resource, adopt, open_native
from l0py.core.device._device import require_feature
from l0py.core.memory._buffer import Buffer
from l0py.core.program._checked import unchecked_only
from l0py.core.program._kernel import Kernel, new_kernel

if TYPE_CHECKING:
    from l0py.core.device._device import Device
    from l0py.core.program._built_module import BuiltModule
    from l0py.spirv import ModuleInfo


class Module(Resource):
    """A set of kernels and global variables, built for one device. Make one with `Context.load_module`."""

    __module__ = "l0py"
    __slots__ = ("_built",)
    _built: BuiltModule | None

    def _held(self) -> BuiltModule:
        built = getattr(self, "_built", None)
        open_native(self)
        return cast("BuiltModule", built)

    @property
    def device(self) -> Device:
        """The device that the module was built for."""
        return self._held().device

    @property
    def info(self) -> ModuleInfo:
        """What `l0py.spirv.reflect` reports for the module's SPIR-V. Linked modules are left out."""
        return self._held().units[0].info

    @property
    def kernel_names(self) -> list[str]:
        """The names of the module's kernels, including those of linked modules."""
        return list(self._held().kernels)

    @property
    def log(self) -> str:
        """What the driver's compiler printed, such as warnings."""
        return self._held().log

    @property
    def target(self) -> str | None:
        """The product, such as `bmg-g21`, whose machine code was loaded from an archive, or None."""
        return self._held().target

    @property
    def handle(self) -> int:
        """The `ze_module_handle_t` or `cl_program`, as an integer. It is valid until `close()`.

        Raises `UnsupportedError` if the module is checked.
        """
        if self._held().checkers:
            raise unchecked_only("The handle")
        return super().handle

    def kernel(self, name: str) -> Kernel:
        """Return the kernel with this name.

        Raises `ArgumentError` if the module has no such kernel, or if the kernel's source requires another
        `sub_group_size` than `load_module` got. Raises `UnsupportedError` if the device can't run it. Raises
        `BuildError` if it has an unresolved import or too much local memory, or if the driver didn't give it
        the sub-group size that was asked for.
        """
        return new_kernel(self._held().kernel_handle(name))

    def global_variable(self, name: str) -> Buffer:
        """Return a program-scope `global` variable as a buffer. The buffer keeps the module alive.

        Raises `ArgumentError` if the module has no variable with this name, and `UnsupportedError` if the
        device lacks the feature `global_variables`.
        """
        return self._held().variable(name)

    def native_binary(self) -> bytes:
        """Return the module's machine code, for `Context.load_native_module` or a disassembler.

        Raises `UnsupportedError` if the module is checked, or the device lacks the feature `native_binaries`.
        """
        require_feature(self.device, "native_binaries")
        if self._held().checkers:
            raise unchecked_only("The native binary")
        return self._held().native_binary()

    def close(self) -> None:
        """Release the module. Kernels and global variables that were taken from it stay usable."""
        super().close()
        self._built = None

    def _describe(self) -> str:
        return ", ".join(self._built.kernels) if self._built else ""


def new_module(built: BuiltModule) -> Module:
    module = Module.__new__(Module)
    adopt(module, built.native, built.state.scope, built.state.family(built.device))
    module._built = built  # noqa: SLF001
    if any(unit.info.uses_printf for unit in built.units):
        built.state.scope.prints = True
    return module
