"""Allocations, images and samplers."""

cimport cython
from libc.stdint cimport uint32_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native, NativeContext, NativeMemory
from l0py.backends.level_zero cimport _releases as releases
from l0py.backends.level_zero._calls cimport context_handle, describe, device_handle, ok
from l0py.raw cimport capi as ze

import faulthandler
from typing import TYPE_CHECKING

from l0py._errors import ArgumentError, OutOfMemoryError, ResultCode
from l0py.properties import ImageFormat

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice

KINDS: dict[int, str] = {
    ze.ZE_MEMORY_TYPE_HOST: "host",
    ze.ZE_MEMORY_TYPE_HOST_IMPORTED: "host",
    ze.ZE_MEMORY_TYPE_DEVICE: "device",
    ze.ZE_MEMORY_TYPE_SHARED: "shared",
}
# By the bytes in a channel and the number of channels.
LAYOUTS: dict[tuple[int, int], int] = {
    (1, 1): ze.ZE_IMAGE_FORMAT_LAYOUT_8,
    (1, 2): ze.ZE_IMAGE_FORMAT_LAYOUT_8_8,
    (1, 4): ze.ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8,
    (2, 1): ze.ZE_IMAGE_FORMAT_LAYOUT_16,
    (2, 2): ze.ZE_IMAGE_FORMAT_LAYOUT_16_16,
    (2, 4): ze.ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16,
    (4, 1): ze.ZE_IMAGE_FORMAT_LAYOUT_32,
    (4, 2): ze.ZE_IMAGE_FORMAT_LAYOUT_32_32,
    (4, 4): ze.ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32,
}
# By dtype, and whether it is normalized.
CHANNELS: dict[tuple[str, bool], tuple[int, int]] = {
    ("uint8", False): (1, ze.ZE_IMAGE_FORMAT_TYPE_UINT),
    ("uint8", True): (1, ze.ZE_IMAGE_FORMAT_TYPE_UNORM),
    ("int8", False): (1, ze.ZE_IMAGE_FORMAT_TYPE_SINT),
    ("int8", True): (1, ze.ZE_IMAGE_FORMAT_TYPE_SNORM),
    ("uint16", False): (2, ze.ZE_IMAGE_FORMAT_TYPE_UINT),
    ("uint16", True): (2, ze.ZE_IMAGE_FORMAT_TYPE_UNORM),
    ("int16", False): (2, ze.ZE_IMAGE_FORMAT_TYPE_SINT),
    ("int16", True): (2, ze.ZE_IMAGE_FORMAT_TYPE_SNORM),
    ("uint32", False): (4, ze.ZE_IMAGE_FORMAT_TYPE_UINT),
    ("int32", False): (4, ze.ZE_IMAGE_FORMAT_TYPE_SINT),
    ("float16", False): (2, ze.ZE_IMAGE_FORMAT_TYPE_FLOAT),
    ("float32", False): (4, ze.ZE_IMAGE_FORMAT_TYPE_FLOAT),
}
IMAGE_FORMATS: tuple[ImageFormat, ...] = tuple([
    ImageFormat(dtype, channels, normalized) for dtype, normalized in CHANNELS for channels in (1, 2, 4)
])
IMAGE_TYPES: tuple[int, int, int] = (ze.ZE_IMAGE_TYPE_1D, ze.ZE_IMAGE_TYPE_2D, ze.ZE_IMAGE_TYPE_3D)
ARRAY_TYPES: tuple[int, int] = (ze.ZE_IMAGE_TYPE_1DARRAY, ze.ZE_IMAGE_TYPE_2DARRAY)
ADDRESS_MODES: dict[str, int] = {
    "none": ze.ZE_SAMPLER_ADDRESS_MODE_NONE,
    "repeat": ze.ZE_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirror": ze.ZE_SAMPLER_ADDRESS_MODE_MIRROR,
    "edge": ze.ZE_SAMPLER_ADDRESS_MODE_CLAMP,
    "border": ze.ZE_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
}
FILTER_MODES: dict[str, int] = {
    "nearest": ze.ZE_SAMPLER_FILTER_MODE_NEAREST,
    "linear": ze.ZE_SAMPLER_FILTER_MODE_LINEAR,
}

# Without the 4 GB build option, a kernel reaches this far from the base of an allocation: 4 GiB less 8 KiB.
cdef size_t MOST_SMALL_BYTES = 4_294_959_104

cdef bint faulthandler_at_start = faulthandler.is_enabled()  # This module is imported as the driver starts.


cdef int allocated(NativeContext context, ze.ze_result_t result, const char* function) except -1:
    # Intel's driver returns this for a size larger than all of the device's memory.
    if result == ze.ZE_RESULT_ERROR_UNSUPPORTED_SIZE:
        code = ResultCode(<int>result, "ZE_RESULT_ERROR_UNSUPPORTED_SIZE")
        raise OutOfMemoryError(function.decode(), code, code.name)
    return ok(context, result, function)


cdef class DriverMemory(NativeMemory):
    """Memory in one of the driver's allocations."""

    def is_large(self):
        return self.allocation_size > MOST_SMALL_BYTES

    def prefers_device(self):
        # If the memory is also advised `read_mostly`, Intel's driver stops migrating it to the host, and a
        # read on the host finds stale data.
        if self.advised_to_device:
            return True
        # The driver migrates shared memory in its SIGSEGV handler, which is removed when faulthandler is
        # switched on or off.
        return self.kind == "shared" and faulthandler.is_enabled() != faulthandler_at_start


@cython.final
@cython.no_gc
cdef class Allocation(DriverMemory):
    cdef NativeContext context

    def __init__(
        self, NativeContext context, device: NativeDevice, kind: str, size_t nbytes, size_t alignment
    ) -> None:
        cdef ze.ze_device_mem_alloc_desc_t on_device
        cdef ze.ze_host_mem_alloc_desc_t on_host
        cdef ze.ze_relaxed_allocation_limits_exp_desc_t relaxed
        cdef ze.ze_context_handle_t owner = context_handle(context)
        cdef ze.ze_device_handle_t at = device_handle(device)
        cdef ze.ze_result_t result
        cdef void* address = NULL
        describe(on_device, ze.ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC)
        describe(on_host, ze.ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC)
        describe(relaxed, ze.ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC)
        relaxed.flags = ze.ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE
        if nbytes > device.properties().max_alloc_size:
            on_device.pNext = on_host.pNext = &relaxed
        alignment = max(alignment, <size_t>128)  # The size of long16.
        if kind == "device":
            with nogil:
                result = ze.zeMemAllocDevice(owner, &on_device, nbytes, alignment, at, &address)
            allocated(context, result, "zeMemAllocDevice")
        elif kind == "host":
            with nogil:
                result = ze.zeMemAllocHost(owner, &on_host, nbytes, alignment, &address)
            allocated(context, result, "zeMemAllocHost")
        else:
            with nogil:
                result = ze.zeMemAllocShared(owner, &on_device, &on_host, nbytes, alignment, at, &address)
            allocated(context, result, "zeMemAllocShared")
        self.context, self.kind, self.allocation_size = context, str(kind), nbytes
        self.handle = self.address = <size_t>address

    def lend(self, lease):
        cdef LentMemory lent = LentMemory.__new__(LentMemory)
        lent.handle = lent.address = self.address
        lent.kind, lent.allocation_size = self.kind, self.allocation_size
        lent.advised_to_device, lent.allocation, lent.lease = self.advised_to_device, self, lease
        return lent

    def __dealloc__(self):
        releases.release(releases.MEMORY, self.handle, self.context)


@cython.final
@cython.no_gc
cdef class LentMemory(DriverMemory):
    """A pool's block, for the life of one buffer."""

    cdef Allocation allocation
    cdef object lease

    def __dealloc__(self):
        if self.allocation is not None:  # The driver keeps the advice for the next buffer.
            self.allocation.advised_to_device = self.advised_to_device


@cython.final
cdef class BorrowedMemory(DriverMemory):
    """Memory that lives as long as `owner`."""

    cdef object owner

    def __init__(self, size_t address, str kind, size_t allocation_size, owner: object) -> None:
        self.handle = self.address = address
        self.kind, self.allocation_size, self.owner = kind, allocation_size, owner


def borrow(
    NativeContext context, size_t address, size_t nbytes, owner: object
) -> tuple[NativeMemory, str, int] | None:
    cdef ze.ze_memory_allocation_properties_t found
    cdef ze.ze_device_handle_t device = NULL
    cdef void* base = NULL
    cdef size_t size = 0
    cdef ze.ze_context_handle_t handle = context_handle(context)
    describe(found, ze.ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES)
    ok(
        context, ze.zeMemGetAllocProperties(handle, <void*>address, &found, &device),
        "zeMemGetAllocProperties",
    )
    if found.type not in KINDS:
        return None
    ok(context, ze.zeMemGetAddressRange(handle, <void*>address, &base, &size), "zeMemGetAddressRange")
    cdef size_t left = <size_t>base + size - address
    if nbytes > left:
        raise ArgumentError(f"The allocation ends {left} bytes after {address:#x}, but {nbytes} are needed.")
    kind = KINDS[found.type]
    return BorrowedMemory(address, kind, size, (context, owner)), kind, <size_t>device


@cython.final
@cython.no_gc
cdef class Image(Native):
    cdef NativeContext context

    def __init__(
        self,
        NativeContext context,
        device: NativeDevice,
        extent: tuple[int, ...],
        layers: int | None,
        format: ImageFormat,
    ) -> None:
        cdef ze.ze_image_desc_t desc
        cdef ze.ze_image_handle_t handle = NULL
        cdef uint32_t channels = format.channels
        describe(desc, ze.ZE_STRUCTURE_TYPE_IMAGE_DESC)
        desc.flags = ze.ZE_IMAGE_FLAG_KERNEL_WRITE
        desc.type = (ARRAY_TYPES if layers else IMAGE_TYPES)[len(extent) - 1]
        desc.arraylevels = layers or 0
        size, desc.format.type = CHANNELS[format.dtype, format.normalized]
        desc.format.layout = LAYOUTS[size, channels]
        # Missing channels read as they do in OpenCL.
        desc.format.x = ze.ZE_IMAGE_FORMAT_SWIZZLE_R
        desc.format.y = ze.ZE_IMAGE_FORMAT_SWIZZLE_G if channels > 1 else ze.ZE_IMAGE_FORMAT_SWIZZLE_0
        desc.format.z = ze.ZE_IMAGE_FORMAT_SWIZZLE_B if channels > 2 else ze.ZE_IMAGE_FORMAT_SWIZZLE_0
        desc.format.w = ze.ZE_IMAGE_FORMAT_SWIZZLE_A if channels > 2 else ze.ZE_IMAGE_FORMAT_SWIZZLE_1
        desc.width, desc.height, desc.depth = (*extent, 1, 1)[:3]
        ok(
            context,
            ze.zeImageCreate(context_handle(context), device_handle(device), &desc, &handle),
            "zeImageCreate",
        )
        self.context = context
        self.handle = <size_t>handle

    def __dealloc__(self):
        releases.release(releases.IMAGE, self.handle, self.context)


@cython.final
@cython.no_gc
cdef class Sampler(Native):
    cdef NativeContext context

    def __init__(
        self, NativeContext context, device: NativeDevice, addressing: str, filter: str, bint normalized
    ) -> None:
        cdef ze.ze_sampler_desc_t desc
        cdef ze.ze_sampler_handle_t handle = NULL
        describe(desc, ze.ZE_STRUCTURE_TYPE_SAMPLER_DESC)
        desc.addressMode = ADDRESS_MODES[addressing]
        desc.filterMode = FILTER_MODES[filter]
        desc.isNormalized = normalized
        ok(
            context,
            ze.zeSamplerCreate(context_handle(context), device_handle(device), &desc, &handle),
            "zeSamplerCreate",
        )
        self.context = context
        self.handle = <size_t>handle

    def __dealloc__(self):
        if self.handle and not process.leaking:
            ze.zeSamplerDestroy(<ze.ze_sampler_handle_t>self.handle)
