"""Reads drivers' and devices' properties into Python values."""

from libc.stdint cimport uint32_t

from l0py.backends.level_zero._calls cimport describe
from l0py.raw cimport capi as ze
from l0py.raw._loader cimport check, has_function, load_error

from typing import TYPE_CHECKING

from l0py import properties as records

if TYPE_CHECKING:
    from typing import TypeAlias

    _Layout: TypeAlias = tuple[int | None, int | None, int | None, int | None, int | None]

cdef enum:
    MOST = 256  # Far more drivers, devices, memories or extensions than any system has.

# From ze_intel_gpu.h, which comes with Intel's driver and not with the loader.
cdef enum:
    INTEL_BLOCK_ARRAY_PROPERTIES = 0x00030007
    INTEL_BLOCK_STORE_AND_LOAD = 0b11
    INTEL_DOT_PRODUCT_PROPERTIES = 0x00030013
    INTEL_DPAS = 0b10

cdef struct IntelFlags:
    uint32_t stype
    void* pNext
    uint32_t flags

DEVICE_TYPES: dict[int, str] = {
    ze.ZE_DEVICE_TYPE_GPU: "gpu",
    ze.ZE_DEVICE_TYPE_CPU: "cpu",
    ze.ZE_DEVICE_TYPE_FPGA: "fpga",
    ze.ZE_DEVICE_TYPE_MCA: "mca",
    ze.ZE_DEVICE_TYPE_VPU: "npu",
}
MODULE_FLAGS: dict[int, str] = {
    ze.ZE_DEVICE_MODULE_FLAG_FP16: "fp16",
    ze.ZE_DEVICE_MODULE_FLAG_FP64: "fp64",
    ze.ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS: "int64_atomics",
    ze.ZE_DEVICE_MODULE_FLAG_DP4A: "dp4a",
}
FLOAT_FLAGS: dict[int, str] = {
    ze.ZE_DEVICE_FP_FLAG_DENORM: "denorm",
    ze.ZE_DEVICE_FP_FLAG_INF_NAN: "inf_nan",
    ze.ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST: "round_to_nearest",
    ze.ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO: "round_to_zero",
    ze.ZE_DEVICE_FP_FLAG_ROUND_TO_INF: "round_to_inf",
    ze.ZE_DEVICE_FP_FLAG_FMA: "fma",
    ze.ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT: "rounded_divide_sqrt",
    ze.ZE_DEVICE_FP_FLAG_SOFT_FLOAT: "soft_float",
}
ACCESS_FLAGS: dict[int, str] = {
    ze.ZE_MEMORY_ACCESS_CAP_FLAG_RW: "rw",
    ze.ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC: "atomic",
    ze.ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT: "concurrent",
    ze.ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC: "concurrent_atomic",
}
EXTERNAL_FLAGS: dict[int, str] = {
    ze.ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD: "opaque_fd",
    ze.ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF: "dma_buf",
}


cdef frozenset names(dict table, uint32_t flags):
    return frozenset([name for flag, name in table.items() if flags & flag])


cdef inline uint32_t room(uint32_t count) noexcept:
    # Callers ask for the count first, because the 2022 driver fills in as many items as it is told to, even
    # if it has fewer.
    return min(count, <uint32_t>MOST)


cdef inline ze.ze_device_handle_t device_at(size_t handle) noexcept:
    return <ze.ze_device_handle_t>handle


def loader_problem() -> str | None:
    return load_error()


def drivers() -> list[int]:
    # This uses zeInit, because zeInitDrivers leaves out older drivers. It asks for every type of driver,
    # because the first call's flags apply to the whole process.
    cdef ze.ze_driver_handle_t found[MOST]
    cdef uint32_t count = 0
    cdef ze.ze_result_t result
    with nogil:
        result = ze.zeInit(0)
    check(result, "zeInit")
    check(ze.zeDriverGet(&count, NULL), "zeDriverGet")
    count = room(count)
    check(ze.zeDriverGet(&count, found), "zeDriverGet")
    return [<size_t>found[i] for i in range(count)]


def gpu_drivers() -> list[int]:
    """The GPU drivers that support zeInitDrivers, whatever flags the process's first zeInit had."""
    cdef ze.ze_driver_handle_t found[MOST]
    cdef ze.ze_init_driver_type_desc_t desc
    cdef uint32_t count = 0
    cdef ze.ze_result_t result
    describe(desc, ze.ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC)
    desc.flags = ze.ZE_INIT_DRIVER_TYPE_FLAG_GPU
    with nogil:
        result = ze.zeInitDrivers(&count, NULL, &desc)
    check(result, "zeInitDrivers")
    count = room(count)
    if count:
        check(ze.zeInitDrivers(&count, found, &desc), "zeInitDrivers")
    return [<size_t>found[i] for i in range(count)]


def driver(size_t handle) -> tuple[int, int, frozenset[str]]:
    """The driver's API version, its own version number and its extensions."""
    cdef ze.ze_driver_handle_t at = <ze.ze_driver_handle_t>handle
    cdef ze.ze_api_version_t api
    cdef ze.ze_driver_properties_t found
    cdef ze.ze_driver_extension_properties_t extensions[MOST]
    cdef uint32_t count = 0
    describe(found, ze.ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES)
    check(ze.zeDriverGetApiVersion(at, &api), "zeDriverGetApiVersion")
    check(ze.zeDriverGetProperties(at, &found), "zeDriverGetProperties")
    check(ze.zeDriverGetExtensionProperties(at, &count, NULL), "zeDriverGetExtensionProperties")
    count = room(count)
    check(ze.zeDriverGetExtensionProperties(at, &count, extensions), "zeDriverGetExtensionProperties")
    return <uint32_t>api, found.driverVersion, frozenset([extensions[i].name.decode() for i in range(count)])


def default_context(size_t driver) -> int:
    """The handle of the driver's default context, or 0 if it has none."""
    if not has_function("zeDriverGetDefaultContext"):
        return 0
    return <size_t>ze.zeDriverGetDefaultContext(<ze.ze_driver_handle_t>driver)


def devices(size_t driver) -> list[int]:
    cdef ze.ze_device_handle_t found[MOST]
    cdef uint32_t count = 0
    check(ze.zeDeviceGet(<ze.ze_driver_handle_t>driver, &count, NULL), "zeDeviceGet")
    count = room(count)
    check(ze.zeDeviceGet(<ze.ze_driver_handle_t>driver, &count, found), "zeDeviceGet")
    return [<size_t>found[i] for i in range(count)]


def sub_devices(size_t handle) -> list[int]:
    cdef ze.ze_device_handle_t found[MOST]
    cdef uint32_t count = 0
    check(ze.zeDeviceGetSubDevices(device_at(handle), &count, NULL), "zeDeviceGetSubDevices")
    count = room(count)
    check(ze.zeDeviceGetSubDevices(device_at(handle), &count, found), "zeDeviceGetSubDevices")
    return [<size_t>found[i] for i in range(count)]


def can_access(size_t handle, size_t peer) -> bool:
    cdef ze.ze_bool_t answer = False
    check(ze.zeDeviceCanAccessPeer(device_at(handle), device_at(peer), &answer), "zeDeviceCanAccessPeer")
    return bool(answer)


def general(size_t handle, bint with_ip_version) -> tuple[records.DeviceProperties, _Layout, int]:
    """The DeviceProperties, the counts from slices down to SIMD lanes, and kernel timestamps' valid bits."""
    cdef ze.ze_device_properties_t found
    cdef ze.ze_device_ip_version_ext_t ip
    # With this type, timerResolution is exact: ticks per second, not whole nanoseconds per tick.
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2)
    describe(ip, ze.ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT)
    if with_ip_version:
        found.pNext = &ip
    check(ze.zeDeviceGetProperties(device_at(handle), &found), "zeDeviceGetProperties")
    properties = records.DeviceProperties(
        name=found.name.decode(errors="replace"),
        type=DEVICE_TYPES.get(found.type, "other"),
        vendor_id=found.vendorId,
        device_id=found.deviceId,
        uuid=(<char*>found.uuid.id)[:sizeof(found.uuid.id)].hex(),
        ip_version=ip.ipVersion or None,
        integrated=bool(found.flags & ze.ZE_DEVICE_PROPERTY_FLAG_INTEGRATED),
        ecc=bool(found.flags & ze.ZE_DEVICE_PROPERTY_FLAG_ECC),
        on_demand_paging=bool(found.flags & ze.ZE_DEVICE_PROPERTY_FLAG_ONDEMANDPAGING),
        clock_mhz=found.coreClockRate,
        max_alloc_size=found.maxMemAllocSize,
        max_hardware_contexts=found.maxHardwareContexts,
        timer_resolution=1.0 / found.timerResolution if found.timerResolution else None,
    )
    layout = (
        found.numSlices,
        found.numSubslicesPerSlice,
        found.numEUsPerSubslice,
        found.numThreadsPerEU,
        found.physicalEUSimdWidth,
    )
    return properties, tuple([figure or None for figure in layout]), found.kernelTimestampValidBits


def compute(size_t handle) -> records.ComputeProperties:
    cdef ze.ze_device_compute_properties_t found
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES)
    check(ze.zeDeviceGetComputeProperties(device_at(handle), &found), "zeDeviceGetComputeProperties")
    return records.ComputeProperties(
        max_group_size=found.maxTotalGroupSize,
        max_group_shape=(found.maxGroupSizeX, found.maxGroupSizeY, found.maxGroupSizeZ),
        max_groups=(found.maxGroupCountX, found.maxGroupCountY, found.maxGroupCountZ),
        local_memory_size=found.maxSharedLocalMemory,
        sub_group_sizes=tuple(sorted([found.subGroupSizes[i] for i in range(found.numSubGroupSizes)])),
    )


def modules(size_t handle) -> tuple[records.ModuleProperties, frozenset[str]]:
    """ModuleProperties, and the features that come with them."""
    cdef ze.ze_device_module_properties_t found
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES)
    check(ze.zeDeviceGetModuleProperties(device_at(handle), &found), "zeDeviceGetModuleProperties")
    cdef uint32_t version = found.spirvVersionSupported
    properties = records.ModuleProperties(
        spirv_version=(ze.ZE_MAJOR_VERSION(version), ze.ZE_MINOR_VERSION(version)) if version else None,
        fp16=names(FLOAT_FLAGS, found.fp16flags),
        fp32=names(FLOAT_FLAGS, found.fp32flags),
        fp64=names(FLOAT_FLAGS, found.fp64flags),
        max_arguments_size=found.maxArgumentsSize,
        printf_buffer_size=found.printfBufferSize,
    )
    return properties, names(MODULE_FLAGS, found.flags)


def has_xmx(size_t handle) -> bool:
    """Whether the device has XMX. The driver must have ZE_intel_experimental_device_module_dp_properties."""
    cdef ze.ze_device_module_properties_t found
    cdef IntelFlags products
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES)
    describe(products, INTEL_DOT_PRODUCT_PROPERTIES)
    found.pNext = &products
    check(ze.zeDeviceGetModuleProperties(device_at(handle), &found), "zeDeviceGetModuleProperties")
    return bool(products.flags & INTEL_DPAS)


def has_block_2d(size_t handle) -> bool:
    """Whether the device has 2D block loads and stores. Call this only on Intel's GPU driver.

    A release that doesn't know the query leaves the flags at 0.
    """
    cdef ze.ze_device_properties_t found
    cdef IntelFlags blocks
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES)
    describe(blocks, INTEL_BLOCK_ARRAY_PROPERTIES)
    found.pNext = &blocks
    check(ze.zeDeviceGetProperties(device_at(handle), &found), "zeDeviceGetProperties")
    return blocks.flags & INTEL_BLOCK_STORE_AND_LOAD == INTEL_BLOCK_STORE_AND_LOAD


def memories(size_t handle) -> tuple[records.MemoryProperties, ...]:
    cdef ze.ze_device_memory_properties_t found[MOST]
    cdef uint32_t count = 0
    check(ze.zeDeviceGetMemoryProperties(device_at(handle), &count, NULL), "zeDeviceGetMemoryProperties")
    count = room(count)
    for i in range(count):
        describe(found[i], ze.ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES)
    check(ze.zeDeviceGetMemoryProperties(device_at(handle), &count, found), "zeDeviceGetMemoryProperties")
    return tuple([
        records.MemoryProperties(
            name=found[i].name.decode(errors="replace"),
            size=found[i].totalSize,
            clock_mhz=found[i].maxClockRate or None,
            bus_width=found[i].maxBusWidth or None,
        )
        for i in range(count)
    ])


def memory_access(size_t handle) -> records.MemoryAccessProperties:
    cdef ze.ze_device_memory_access_properties_t found
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES)
    check(
        ze.zeDeviceGetMemoryAccessProperties(device_at(handle), &found), "zeDeviceGetMemoryAccessProperties"
    )
    return records.MemoryAccessProperties(
        host=names(ACCESS_FLAGS, found.hostAllocCapabilities),
        device=names(ACCESS_FLAGS, found.deviceAllocCapabilities),
        shared=names(ACCESS_FLAGS, found.sharedSingleDeviceAllocCapabilities),
        shared_cross_device=names(ACCESS_FLAGS, found.sharedCrossDeviceAllocCapabilities),
        system=names(ACCESS_FLAGS, found.sharedSystemAllocCapabilities),
    )


def caches(size_t handle) -> tuple[records.CacheProperties, ...]:
    cdef ze.ze_device_cache_properties_t found[MOST]
    cdef uint32_t count = 0
    check(ze.zeDeviceGetCacheProperties(device_at(handle), &count, NULL), "zeDeviceGetCacheProperties")
    count = room(count)
    for i in range(count):
        describe(found[i], ze.ZE_STRUCTURE_TYPE_DEVICE_CACHE_PROPERTIES)
    check(ze.zeDeviceGetCacheProperties(device_at(handle), &count, found), "zeDeviceGetCacheProperties")
    return tuple([
        records.CacheProperties(
            size=found[i].cacheSize or None,
            user_control=bool(found[i].flags & ze.ZE_DEVICE_CACHE_PROPERTY_FLAG_USER_CONTROL),
        )
        for i in range(count)
    ])


def images(size_t handle, tuple formats: tuple[records.ImageFormat, ...]) -> records.ImageProperties:
    cdef ze.ze_device_image_properties_t found
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_IMAGE_PROPERTIES)
    check(ze.zeDeviceGetImageProperties(device_at(handle), &found), "zeDeviceGetImageProperties")
    return records.ImageProperties(
        max_extents=(found.maxImageDims1D, found.maxImageDims2D, found.maxImageDims3D),
        max_buffer_size=found.maxImageBufferSize,
        max_array_slices=found.maxImageArraySlices,
        max_samplers=found.maxSamplers,
        max_read_arguments=found.maxReadImageArgs,
        max_write_arguments=found.maxWriteImageArgs,
        formats=formats if found.maxImageDims2D else (),
    )


def external_memory(size_t handle) -> records.ExternalMemoryProperties:
    cdef ze.ze_device_external_memory_properties_t found
    describe(found, ze.ZE_STRUCTURE_TYPE_DEVICE_EXTERNAL_MEMORY_PROPERTIES)
    check(
        ze.zeDeviceGetExternalMemoryProperties(device_at(handle), &found),
        "zeDeviceGetExternalMemoryProperties",
    )
    return records.ExternalMemoryProperties(
        memory_import=names(EXTERNAL_FLAGS, found.memoryAllocationImportTypes),
        memory_export=names(EXTERNAL_FLAGS, found.memoryAllocationExportTypes),
        image_import=names(EXTERNAL_FLAGS, found.imageImportTypes),
        image_export=names(EXTERNAL_FLAGS, found.imageExportTypes),
    )


def pci(size_t handle) -> records.PciProperties | None:
    cdef ze.ze_pci_ext_properties_t found
    describe(found, ze.ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES)
    cdef ze.ze_result_t result = ze.zeDevicePciGetPropertiesExt(device_at(handle), &found)
    if result in (ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, ze.ZE_RESULT_ERROR_UNINITIALIZED):
        return None
    check(result, "zeDevicePciGetPropertiesExt")
    return records.PciProperties(
        address="{domain:04x}:{bus:02x}:{device:02x}.{function:x}".format(**found.address),
        generation=found.maxSpeed.genVersion if found.maxSpeed.genVersion > 0 else None,
        lanes=found.maxSpeed.width if found.maxSpeed.width > 0 else None,
        bandwidth=found.maxSpeed.maxBandwidth if found.maxSpeed.maxBandwidth > 0 else None,
    )


def queue_groups(size_t handle) -> tuple[records.QueueGroup, ...]:
    cdef ze.ze_command_queue_group_properties_t found[MOST]
    cdef uint32_t count = 0
    check(
        ze.zeDeviceGetCommandQueueGroupProperties(device_at(handle), &count, NULL),
        "zeDeviceGetCommandQueueGroupProperties",
    )
    count = room(count)
    for i in range(count):
        describe(found[i], ze.ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES)
    check(
        ze.zeDeviceGetCommandQueueGroupProperties(device_at(handle), &count, found),
        "zeDeviceGetCommandQueueGroupProperties",
    )
    return tuple([
        records.QueueGroup(
            ordinal=i,
            count=found[i].numQueues,
            compute=bool(found[i].flags & ze.ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE),
            copy=bool(found[i].flags & ze.ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY),
            cooperative=bool(found[i].flags & ze.ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS),
            max_fill_pattern_size=found[i].maxMemoryFillPatternSize,
        )
        for i in range(count)
    ])
