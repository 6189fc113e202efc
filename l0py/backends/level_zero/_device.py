"""A Level Zero device."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from l0py import properties as records
from l0py.backends._device import NativeDevice
from l0py.backends._interface import NativeContext, NativeMemory
from l0py.backends.level_zero import _queries
from l0py.backends.level_zero._context import Context
from l0py.backends.level_zero._memory import IMAGE_FORMATS, BorrowedMemory
from l0py.backends.level_zero._versions import DriverTraits
from l0py.raw._loader import loader_version

if TYPE_CHECKING:
    from l0py.spirv._records import UnusualForm

_INTEL = 0x8086
_EXTENSION_FEATURES = {
    "ZE_experimental_global_offset": "global_offset",
    "ZE_experimental_module_program": "linking",
    "ZE_experimental_relaxed_allocation_limits": "large_allocations",
    "ZE_extension_relaxed_allocation_limits": "large_allocations",
}
# The first IP version with bfloat16 conversion, 12.50. The extension alone isn't proof: a driver lists its
# extensions for all its devices together.
_FIRST_WITH_BFLOAT16 = 12 << 22 | 50 << 14
# The first IP versions of Arc A, Data Center GPU Max, Meteor Lake and Arc B.
_XE_HPG, _XE_HPC, _XE_LPG, _XE2 = 12 << 22 | 55 << 14, 12 << 22 | 60 << 14, 12 << 22 | 70 << 14, 20 << 22
# The PCI ids of Arc A and Data Center GPU Max, except the one model without XMX.
_FIRST_IDS_WITH_XMX = {*range(0x4F80, 0x4F89), *range(0x5690, 0x56C3), *range(0x0BD0, 0x0BDC)} - {0x0BD4}
# The SPIR-V extensions that Intel's compiler accepts for every product. It calls exit() on an extension that
# it lacks, and Level Zero has no way to ask which it has.
_ALWAYS_READ = frozenset(
    f"SPV_{name}"
    for name in """EXT_shader_atomic_float_add EXT_shader_atomic_float_min_max KHR_bit_instructions
    KHR_expect_assume KHR_integer_dot_product KHR_linkonce_odr KHR_no_integer_wrap_decoration
    KHR_non_semantic_info KHR_uniform_group_instructions INTEL_arbitrary_precision_integers
    INTEL_bfloat16_conversion INTEL_cache_controls INTEL_fp_fast_math_mode INTEL_function_pointers
    INTEL_global_variable_decorations INTEL_inline_assembly INTEL_kernel_attributes
    INTEL_memory_access_aliasing INTEL_optnone INTEL_split_barrier INTEL_subgroups
    INTEL_unstructured_loop_controls INTEL_variable_length_array INTEL_vector_compute""".split()  # noqa: SIM905
)


class Device(NativeDevice):
    # Copy an image array one layer at a time. The specification doesn't say how a region spans layers, and
    # Intel's driver, at least until 2024, pins only enough of the memory for one layer.
    copies_one_layer = True

    def __init__(self, driver: int, handle: int) -> None:
        self.handle = handle
        self.driver_handle = driver
        api, version, self.extensions = _queries.driver(driver)
        self.api_version = f"{api >> 16}.{api & 0xFFFF}"
        self.driver_version = f"{version >> 24}.{version >> 16 & 0xFF}.{version & 0xFFFF}"
        self.loader_version = loader_version()
        self._properties, self._layout, self.timestamp_bits = _queries.general(
            handle, "ZE_extension_device_ip_version" in self.extensions
        )
        self._intel_gpu = self._properties.type == "gpu" and self._properties.vendor_id == _INTEL
        self.traits = DriverTraits(api, version, intel_gpu=self._intel_gpu)
        self.wraps_global_size = self._intel_gpu
        ip = (self._properties.ip_version or 0) if self._intel_gpu else 0
        # Xe-HPC, and all from Xe2 on, are always compiled with 64-bit offsets. Any other device may not be.
        if not (_XE_HPC <= ip < _XE_LPG or ip >= _XE2):
            self.large_buffer_option = "-ze-opt-greater-than-4GB-buffer-required"
        self.needs_image_carriers = (
            _XE_HPG <= ip < _XE2
            and self.traits.short_image_heaps
            and "ZE_experimental_immediate_command_list_append" in self.extensions
        )

    def properties(self) -> records.DeviceProperties:
        return self._properties

    def features(self) -> frozenset[str]:
        return self._features

    @cached_property
    def _features(self) -> frozenset[str]:  # Cached, since both discovery and the core ask for it.
        modules, named = _queries.modules(self.handle)
        access = self.memory_access()
        groups = self.queue_groups()
        present = {
            "spirv": modules.spirv_version,
            "host_memory": "rw" in access.host,
            "shared_memory": "rw" in access.shared,
            "images": self.images().formats,
            "bfloat16_conversion": "ZE_extension_bfloat16_conversions" in self.extensions
            and (not self._intel_gpu or (self._properties.ip_version or 0) >= _FIRST_WITH_BFLOAT16),
            "xmx": self._has_xmx(),
            "block_2d": self._intel_gpu and _queries.has_block_2d(self.handle),
            "esimd": self.traits.esimd,
            "cooperative_launch": any(group.cooperative for group in groups),
            "copy_engine": any(group.copy and not group.compute for group in groups),
            "default_context": self.default_context(),
        }
        return named.union(
            ("addresses", "global_variables", "indirect_launch", "memory_hints"),
            ("native_binaries", "priorities"),
            (feature for feature, has in present.items() if has),
            (feature for name, feature in _EXTENSION_FEATURES.items() if name in self.extensions),
        )

    def _has_xmx(self) -> bool:
        if "ZE_intel_experimental_device_module_dp_properties" in self.extensions:
            return _queries.has_xmx(self.handle)
        # A driver too old for that query supports no product after these, and may report no IP version.
        return self._intel_gpu and self._properties.device_id in _FIRST_IDS_WITH_XMX

    def layout(self) -> tuple[int | None, int | None, int | None, int | None, int | None]:
        return self._layout

    def compute(self) -> records.ComputeProperties:
        return _queries.compute(self.handle)

    def modules(self) -> records.ModuleProperties:
        return _queries.modules(self.handle)[0]

    def memories(self) -> tuple[records.MemoryProperties, ...]:
        return _queries.memories(self.handle)

    def memory_access(self) -> records.MemoryAccessProperties:
        return _queries.memory_access(self.handle)

    def caches(self) -> tuple[records.CacheProperties, ...]:
        return _queries.caches(self.handle)

    def images(self) -> records.ImageProperties:
        return _queries.images(self.handle, IMAGE_FORMATS)

    def external_memory(self) -> records.ExternalMemoryProperties:
        return _queries.external_memory(self.handle)

    def pci(self) -> records.PciProperties | None:
        return _queries.pci(self.handle) if "ZE_extension_pci_properties" in self.extensions else None

    def queue_groups(self) -> tuple[records.QueueGroup, ...]:
        return _queries.queue_groups(self.handle)

    def sub_devices(self) -> Sequence[NativeDevice]:
        return [Device(self.driver_handle, handle) for handle in _queries.sub_devices(self.handle)]

    def can_access(self, peer: NativeDevice) -> bool:
        return _queries.can_access(self.handle, peer.handle)

    def create_context(self, devices: Sequence[NativeDevice]) -> NativeContext:
        return Context(devices)

    def borrow_context(self, handle: int, devices: Sequence[NativeDevice], owner: object) -> NativeContext:
        return Context(devices, handle, owner)

    def telemetry(self) -> records.Telemetry:
        # Imported here, because it loads the Python side of l0py.raw.
        from l0py.backends.level_zero import _telemetry

        if not self.traits.sysman:
            return records.Telemetry()
        # For an integrated GPU, Intel's driver gives the system's MemAvailable as the size and its MemFree as
        # the free part. Their difference is roughly the page cache, and can be negative.
        with_memory = not (self._intel_gpu and self._properties.integrated)
        return _telemetry.read(self._properties.uuid, with_memory=with_memory)

    def mishandled_parameters(self) -> Collection["UnusualForm"]:
        forms: tuple[UnusualForm, ...] = ("array", "indirect value", "bool vector", "generic pointer")
        passes_bare_structs = self._properties.type == "gpu" and self.traits.bare_structs
        return forms if passes_bare_structs else (*forms, "bare struct")

    def options_for(self, *, esimd: bool, variables: bool) -> Sequence[str]:
        return ["-vc-codegen"] * esimd + ["-ze-take-global-address"] * variables

    def takes_code_for(self, ip_version: int, compiler_build: int) -> bool:
        # Refuse code from a compiler newer than the driver. A driver only warns about kernel attributes that
        # it doesn't know, and then launches without them.
        return ip_version == self._properties.ip_version and 0 < compiler_build <= self.traits.build

    def refusal(self, extensions: Sequence[str]) -> str | None:
        ip = (self._properties.ip_version or 0) if self._intel_gpu else 0
        # The driver exits on this extension where the product lacks it.
        if "SPV_INTEL_media_block_io" in extensions and (_XE_HPC <= ip < _XE_LPG or ip >= _XE2):
            return "It reads or writes media blocks, which this GPU lacks. Use 2D blocks of a buffer."
        return None

    def may_exit_on(self, extensions: Collection[str]) -> bool:
        return not _ALWAYS_READ.issuperset(extensions)

    def misplaces_pixels(self, group: records.QueueGroup, memory: NativeMemory, offset: int) -> bool:
        # Borrowed memory may itself be a slice of a larger allocation.
        starts_inside = offset > 0 or isinstance(memory, BorrowedMemory)
        return starts_inside and not (group.compute or self.traits.image_copy_offsets)

    def default_context(self) -> int:
        return _queries.default_context(self.driver_handle) if self.traits.default_context else 0
