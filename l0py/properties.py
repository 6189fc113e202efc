"""The read-only records that describe devices and kernels, such as `Device.properties`.

Sizes are in bytes. A field is None if the driver doesn't report it. Later releases may add fields, so don't
construct these records yourself.
"""

from dataclasses import dataclass
from typing import Literal

__all__ = [
    "CacheProperties",
    "ComputeProperties",
    "DeviceProperties",
    "ExternalMemoryProperties",
    "ImageFormat",
    "ImageProperties",
    "KernelProperties",
    "MemoryAccessProperties",
    "MemoryProperties",
    "ModuleProperties",
    "Occupancy",
    "PciProperties",
    "QueueGroup",
    "Recommended",
    "Telemetry",
    "Topology",
]


@dataclass(frozen=True, kw_only=True)
class DeviceProperties:
    """A device's identity and general limits.

    A device with the feature `large_allocations` can allocate more than `max_alloc_size` at once.
    """

    name: str
    type: str
    vendor_id: int
    device_id: int | None = None
    uuid: str | None = None
    ip_version: int | None = None
    integrated: bool
    ecc: bool
    on_demand_paging: bool | None = None
    clock_mhz: int
    max_alloc_size: int
    max_hardware_contexts: int | None = None
    timer_resolution: float | None = None
    """The length of one tick of the device's timer, in seconds."""


@dataclass(frozen=True, kw_only=True)
class Topology:
    """How the device's compute hardware is arranged. An Xe core is what Level Zero calls a sub-slice."""

    slices: int | None = None
    xe_cores_per_slice: int | None = None
    xe_cores: int | None = None
    vector_engines_per_xe_core: int | None = None
    vector_engines: int | None = None
    threads_per_vector_engine: int | None = None
    threads_per_xe_core: int | None = None
    hardware_threads: int | None = None
    simd_width: int | None = None


@dataclass(frozen=True, kw_only=True)
class Recommended:
    """The sub-group and work-group sizes with which one work-group fills as much of an Xe core as it can."""

    sub_group_size: int | None
    group_size: int


@dataclass(frozen=True, kw_only=True)
class ComputeProperties:
    """The limits of a launch.

    `max_group_size` is the most work-items in a work-group, and `max_group_shape` the most along x, y and z.
    `max_groups` is the most work-groups along each axis. `local_memory_size` is for one work-group.
    """

    max_group_size: int
    max_group_shape: tuple[int, int, int]
    max_groups: tuple[int, int, int]
    local_memory_size: int
    sub_group_sizes: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class ModuleProperties:
    """What a module may use on the device.

    `fp16`, `fp32` and `fp64` hold the capabilities of each precision, such as `denorm` and `fma`.
    `max_arguments_size` limits the total size of a kernel's arguments.
    """

    spirv_version: tuple[int, int] | None
    fp16: frozenset[str]
    fp32: frozenset[str]
    fp64: frozenset[str]
    max_arguments_size: int
    printf_buffer_size: int


@dataclass(frozen=True, kw_only=True)
class MemoryProperties:
    """One of the device's own memories."""

    name: str
    size: int
    clock_mhz: int | None = None
    bus_width: int | None = None


@dataclass(frozen=True, kw_only=True)
class MemoryAccessProperties:
    """What kernels can do with each kind of memory.

    Each set holds some of `rw`, `atomic`, `concurrent` and `concurrent_atomic`. `system` is ordinary process
    memory, as from malloc.
    """

    host: frozenset[str]
    device: frozenset[str]
    shared: frozenset[str]
    shared_cross_device: frozenset[str]
    system: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class CacheProperties:
    """One of the device's caches."""

    size: int | None
    user_control: bool = False


@dataclass(frozen=True)
class ImageFormat:
    """A pixel format: each channel's NumPy type, the number of channels, and whether it is normalized.

    Kernels see the integers of a normalized image as fractions.
    """

    dtype: str
    channels: int
    normalized: bool

    def __str__(self) -> str:
        return f"{self.dtype}x{self.channels}{' normalized' if self.normalized else ''}"


@dataclass(frozen=True, kw_only=True)
class ImageProperties:
    """The device's limits for images. `max_extents` has the longest side of a 1D, a 2D and a 3D image."""

    max_extents: tuple[int, int, int]
    max_buffer_size: int
    max_array_slices: int
    max_samplers: int
    max_read_arguments: int
    max_write_arguments: int
    formats: tuple[ImageFormat, ...]


@dataclass(frozen=True, kw_only=True)
class ExternalMemoryProperties:
    """The handle types, such as `dma_buf`, through which l0py.raw can share memory with other APIs."""

    memory_import: frozenset[str] = frozenset()
    memory_export: frozenset[str] = frozenset()
    image_import: frozenset[str] = frozenset()
    image_export: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class PciProperties:
    """The device's PCI address and link. `bandwidth` is in bytes per second."""

    address: str
    generation: int | None = None
    lanes: int | None = None
    bandwidth: int | None = None


@dataclass(frozen=True, kw_only=True)
class QueueGroup:
    """A group of `count` identical engines, which queues and command lists run on.

    A group with `copy` but not `compute` holds copy engines. `ordinal` is Level Zero's index of the group.
    """

    ordinal: int
    count: int
    compute: bool
    copy: bool
    cooperative: bool
    max_fill_pattern_size: int


@dataclass(frozen=True, kw_only=True)
class Telemetry:
    """One reading of the device's sensors."""

    memory_used: int | None = None
    memory_size: int | None = None
    frequency_mhz: float | None = None
    power_watts: float | None = None
    temperature_celsius: float | None = None


@dataclass(frozen=True, kw_only=True)
class KernelProperties:
    """The resources and limits of a built kernel. `local_memory_size` doesn't include `Local` arguments."""

    sub_group_size: int | None
    max_group_size: int
    local_memory_size: int
    private_memory_size: int | None
    spill_memory_size: int | None
    registers: int | None = None
    """The general registers that each hardware thread is given, on an Intel GPU."""
    threads_per_vector_engine: int | None = None
    """How many hardware threads with that many registers fit into one vector engine."""


@dataclass(frozen=True, kw_only=True)
class Occupancy:
    """An estimate of how well a launch fills the device."""

    fraction: float
    """The fraction of an Xe core's SIMD lanes that the work-groups resident on it use, from 0 to 1."""
    limit: Literal["threads", "group size", "local memory", "registers"]
    """What stops more groups from being resident. `threads` means that the core is full."""
    threads_per_group: int
    groups_per_xe_core: int
    waves: float | None
    """The launch's work-groups divided by the number that the device runs at once.

    Below 1, part of the device stays idle. It is None if no number of groups was given.
    """
