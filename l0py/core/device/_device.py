"""Devices and their properties."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from l0py._errors import ArgumentError
from l0py._features import missing
from l0py.backends import _process

if TYPE_CHECKING:
    from l0py import properties as records
    from l0py.backends._device import NativeDevice


class Device:
    """A GPU or CPU that can run kernels, as `l0py.device` and `l0py.devices` return it.

    Each device has exactly one object, so devices can be compared with `is`. A device can be pickled.
    """

    __module__ = "l0py"

    backend: str
    """The back end that drives the device: `level_zero` or `opencl`."""
    selector: str
    """The string with which `l0py.device` selects this device. A sub-device has that of its root device."""
    parent: Device | None
    """The device that this is a sub-device of, or None for a root device."""
    _native: NativeDevice
    _path: tuple[int, ...]

    def __init__(self) -> None:
        raise TypeError("Devices come from l0py.device() and l0py.devices().")

    def _ask(self) -> NativeDevice:
        _process.start()
        return self._native

    @property
    def name(self) -> str:
        """The product's name."""
        return self.properties.name

    @property
    def type(self) -> str:
        """The kind of device, such as `gpu` or `cpu`."""
        return self.properties.type

    @property
    def handle(self) -> int:
        """The `ze_device_handle_t` or `cl_device_id`, as an integer."""
        return self._native.handle

    @property
    def driver_handle(self) -> int:
        """The handle of the Level Zero driver or the OpenCL platform."""
        return self._native.driver_handle

    @property
    def driver_version(self) -> str:
        """The driver's own version."""
        return self._native.driver_version

    @property
    def api_version(self) -> str:
        """The version of Level Zero or OpenCL that the driver implements."""
        return self._native.api_version

    @property
    def loader_version(self) -> str | None:
        """The version of the Level Zero loader, or None if it is unknown or the back end is OpenCL."""
        return self._native.loader_version

    @property
    def extensions(self) -> frozenset[str]:
        """The names of the driver's extensions."""
        return self._native.extensions

    @cached_property
    def features(self) -> frozenset[str]:
        """What the device can do, as names from `l0py.FEATURES`."""
        return self._ask().features()

    @property
    def sub_group_sizes(self) -> tuple[int, ...]:
        """The sub-group sizes that kernels can be built with, in rising order."""
        return self.compute_properties.sub_group_sizes

    @property
    def max_group_size(self) -> int:
        """The largest number of work-items in a work-group. A kernel's own limit can be lower."""
        return self.compute_properties.max_group_size

    @property
    def memory_size(self) -> int:
        """The size of the device's own memory, in bytes."""
        return sum(memory.size for memory in self.memory_properties)

    @property
    def local_memory_size(self) -> int:
        """The most local memory that one work-group can use, in bytes."""
        return self.compute_properties.local_memory_size

    @cached_property
    def topology(self) -> records.Topology:
        """The numbers of Xe cores, vector engines and threads."""
        from l0py.properties import Topology

        slices, cores, engines, threads, simd_width = self._ask().layout()
        return Topology(
            slices=slices,
            xe_cores_per_slice=cores,
            xe_cores=_product(slices, cores),
            vector_engines_per_xe_core=engines,
            vector_engines=_product(slices, cores, engines),
            threads_per_vector_engine=threads,
            threads_per_xe_core=_product(engines, threads),
            hardware_threads=_product(slices, cores, engines, threads),
            simd_width=simd_width,
        )

    @cached_property
    def recommended(self) -> records.Recommended:
        """A sub-group size and a work-group size with which one work-group fills an Xe core."""
        from l0py.core.device._occupancy import recommend

        return recommend(self.topology, self.compute_properties)

    @cached_property
    def properties(self) -> records.DeviceProperties:
        """The device's name, ids, clock rate and largest allocation."""
        return self._ask().properties()

    @cached_property
    def compute_properties(self) -> records.ComputeProperties:
        """The limits of a launch: work-group sizes and counts, local memory and sub-group sizes."""
        return self._ask().compute()

    @cached_property
    def module_properties(self) -> records.ModuleProperties:
        """What modules may use: the SPIR-V version, floating-point capabilities and the size of arguments."""
        return self._ask().modules()

    @cached_property
    def memory_properties(self) -> tuple[records.MemoryProperties, ...]:
        """A record for each of the device's own memories."""
        return self._ask().memories()

    @cached_property
    def memory_access_properties(self) -> records.MemoryAccessProperties:
        """What kernels can do with each kind of memory."""
        return self._ask().memory_access()

    @cached_property
    def cache_properties(self) -> tuple[records.CacheProperties, ...]:
        """A record for each of the device's caches."""
        return self._ask().caches()

    @cached_property
    def image_properties(self) -> records.ImageProperties:
        """The limits and formats of images."""
        return self._ask().images()

    @cached_property
    def external_memory_properties(self) -> records.ExternalMemoryProperties:
        """How memory can be shared with other APIs."""
        return self._ask().external_memory()

    @cached_property
    def pci_properties(self) -> records.PciProperties | None:
        """The PCI address and link speed, or None if the driver doesn't report them."""
        return self._ask().pci()

    @cached_property
    def queue_groups(self) -> tuple[records.QueueGroup, ...]:
        """The device's groups of identical engines. Each can be passed as `engine=` for a queue or a list."""
        return self._ask().queue_groups()

    @cached_property
    def sub_devices(self) -> tuple[Device, ...]:
        """The parts, such as tiles, that can be used as devices of their own."""
        parts = tuple(
            new_device(native, self.backend, self.selector, self, index)
            for index, native in enumerate(self._ask().sub_devices())
        )
        # Devices are compared by identity, so threads that ask at the same time must get the same objects.
        kept: tuple[Device, ...] = vars(self).setdefault("sub_devices", parts)
        return kept

    def can_access(self, peer: Device) -> bool:
        """Whether commands on this device can access the device memory of `peer`, in a context with both."""
        if not isinstance(peer, Device):
            raise ArgumentError(f"can_access takes a Device, but got {peer!r}.")
        if is_within(self, peer) or is_within(peer, self):
            return True
        return share_driver(self, peer) and self._ask().can_access(native_device(peer))

    def telemetry(self) -> records.Telemetry:
        """Read the device's sensors: memory in use, frequency, power and temperature.

        A field is None if its sensor can't be read. Measuring the power takes 50 ms.
        """
        return self._ask().telemetry()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A device's {name} can't be set.")

    def __repr__(self) -> str:
        return f"<l0py.Device {self.selector}{''.join(f'.{index}' for index in self._path)} {self.name}>"


def new_device(
    native: NativeDevice, backend: str, selector: str, parent: Device | None = None, index: int = 0
) -> Device:
    device = Device.__new__(Device)
    path = (*sub_device_path(parent), index) if parent else ()
    vars(device).update(_native=native, backend=backend, selector=selector, parent=parent, _path=path)
    return device


def native_device(device: Device) -> NativeDevice:
    """The back end's object for the device."""
    return device._native  # noqa: SLF001


def sub_device_path(device: Device) -> tuple[int, ...]:
    """The indices into `sub_devices` that lead to the device from its root."""
    return device._path  # noqa: SLF001


def require_feature(device: Device, feature: str, remedy: str = "") -> None:
    if feature not in device.features:
        raise missing(feature, device.name, remedy)


def is_intel_gpu(device: Device) -> bool:
    return device.type == "gpu" and device.properties.vendor_id == 0x8086


def is_within(device: Device, other: Device) -> bool:
    """Whether `device` is `other` or one of its sub-devices, at any depth."""
    return device is other or (device.parent is not None and is_within(device.parent, other))


def share_driver(device: Device, other: Device) -> bool:
    return (device.backend, device.driver_handle) == (other.backend, other.driver_handle)


def _product(*figures: int | None) -> int | None:
    return math.prod(figure or 0 for figure in figures) or None
