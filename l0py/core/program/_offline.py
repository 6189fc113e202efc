"""Builds a module with ocloc, for a product that need not be present."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from l0py._compiler import _ocloc, _zebin
from l0py._compiler._archive import NativeCode, digest
from l0py._errors import ArgumentError, BuildError
from l0py.backends._device import NativeDevice
from l0py.backends.level_zero._product import Product
from l0py.core.device._device import Device
from l0py.core.program import _matrix_built_ins, _preparation, _refusals
from l0py.properties import KernelProperties

if TYPE_CHECKING:
    from l0py.spirv._source import Source


class AbsentDevice(Device):
    """Stands in for an absent GPU while a module is checked and rewritten. Users never see one."""

    def __init__(self, product: Product) -> None:
        vars(self).update(_native=product, backend="level_zero", selector="absent", parent=None, _path=())

    def _ask(self) -> NativeDevice:
        return self._native  # Unlike Device, start no driver, so that the process can still fork.


def absent_devices(targets: Iterable[str] | str) -> list[AbsentDevice]:
    """Return a device for each distinct product in `targets`. A string may list several, with commas."""
    items = list(targets) if isinstance(targets, Iterable) and not isinstance(targets, str) else [targets]
    if not items or not all(isinstance(item, str) for item in items):
        raise ArgumentError(f'targets is a list of products, such as ["bmg-g21"], but got {targets!r}.')
    ocloc = _ocloc.find()
    names = dict.fromkeys(ocloc.target(name).name for item in items for name in item.split(","))
    return [AbsentDevice(Product(ocloc, name)) for name in names]


class OfflineModule:
    """The machine code that `load_module` would get with these arguments, from an archive or from ocloc."""

    def __init__(
        self,
        device: AbsentDevice,
        source: Source,
        constants: Mapping[Any, object] | None = None,
        sub_group_size: int | Mapping[str, int] | None = None,
        options: str = "",
    ) -> None:
        self.device, self._ocloc = device, _ocloc.find()
        units = _preparation.read_units(device, [source])
        self._unit = unit = units[0]
        # ocloc reports no error for an unresolved import.
        if imports := _refusals.unresolved([each.info for each in units]):
            raise BuildError(
                f"{unit.label} imports {', '.join(imports)}, but a build for a target takes one whole "
                "module. Link it first, as with spirv-link, or load it on the device with link=[...]."
            )
        codes, self._sizes, options = _preparation.prepare(
            device, units, constants, sub_group_size, options, True
        )
        self.code = _preparation.stored_code(device, units, codes, options) or self._compile(codes, options)
        self.log = self.code.log
        self._figures = _zebin.kernels(self.code.binary)
        defined = _matrix_built_ins.defined_sizes(device, [(codes[0], unit.info)])
        for name, figures in self._figures.items():
            _matrix_built_ins.warn_if_undefined(device, name, figures.sub_group_size, defined)
            # The driver refuses the whole module if one kernel uses too much local memory.
            _refusals.check_local_memory(device, name, figures.local_memory_size, self.log)

    def _compile(self, modules: Sequence[bytes], options: str) -> NativeCode:
        target = self._ocloc.target(self.device.name)
        binary, log = self._ocloc.to_native(modules, target, options)
        if not binary:
            error = BuildError("ocloc refused it.", log)
            raise _refusals.build_failure(self.device, [self._unit.info], self._unit.label, error)
        return NativeCode(*target, self._ocloc.version, digest(*modules), options, log, binary)

    def check_sub_group_sizes(self) -> None:
        """Check that the kernels got the sub-group sizes that the caller asked for.

        The other kernels are not checked, since they may be meant for other products.
        """
        for name in self._sizes:
            self.properties(name)

    def properties(self, name: str) -> KernelProperties:
        """Return a kernel's properties, or raise the error that `Module.kernel` would."""
        signature = self._unit.info.kernels[name]
        wanted = _refusals.wanted_size(signature, self._sizes)
        _refusals.check_kernel(self.device, signature)
        if name not in self._figures:
            raise BuildError(f"ocloc {self.code.compiler} doesn't describe its code for {name}.", self.log)
        figures = self._figures[name]
        largest = min(self._largest_group(figures), math.prod(signature.max_group_shape or [1 << 32]))
        properties = KernelProperties(max_group_size=largest, **figures._asdict())
        _refusals.confirm_size(name, wanted, properties, self.log)
        return properties

    def _largest_group(self, figures: _zebin.KernelFigures) -> int:
        """The kernel's largest work-group, computed as the driver does: its threads must fit one Xe core."""
        topology, lanes = self.device.topology, figures.sub_group_size or 1
        threads = figures.threads_per_vector_engine or topology.threads_per_vector_engine or 1
        resident = lanes * threads * (topology.vector_engines_per_xe_core or 1)
        is_halved = figures.registers == 256 and lanes < 32
        return min(resident, self.device.max_group_size // (2 if is_halved else 1))

    def assembly(self, name: str) -> str:
        return self._ocloc.assembly(self.code.binary, name)
