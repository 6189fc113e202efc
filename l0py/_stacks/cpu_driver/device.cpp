#include "device.h"

#include <chrono>

#include "behaviour.h"
#include "intel.h"
#include "scheduler.h"
#include "settings.h"

namespace cpu_driver {

constexpr uint32_t ENGINES_PER_CORE = 16;

static Limits query_limits() {
    Limits found;
    found.cores = device_info<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS);
    found.group_size = std::min<size_t>(device_info<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE), 1024);
    found.local_memory = std::min<cl_ulong>(device_info<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE), 64 << 10);
    size_t bytes = 0;
    cl->clGetDeviceInfo(opencl_device, CL_DEVICE_SUB_GROUP_SIZES_INTEL, 0, nullptr, &bytes);
    std::vector<size_t> sizes(bytes / sizeof(size_t));
    cl->clGetDeviceInfo(opencl_device, CL_DEVICE_SUB_GROUP_SIZES_INTEL, bytes, sizes.data(), nullptr);
    // PoCL lists every size as supported, but runs only powers of two correctly.
    for (uint32_t size = 4; size <= 64; size *= 2)
        if (std::count(sizes.begin(), sizes.end(), size)) found.sub_group_sizes.push_back(size);
    return found;
}

const Limits& limits() {
    static const Limits& found = *new Limits(query_limits());
    return found;
}

std::vector<Ref<Device>> make_devices() {
    std::vector<Ref<Device>> roots;
    for (uint32_t i = 0; i < settings.devices; ++i) {
        auto root = roots.emplace_back(make_permanent<Device>());
        root->index = i;
        for (uint32_t j = 0; j < settings.sub_devices; ++j) {
            auto sub_device = root->sub_devices.emplace_back(make_permanent<Device>());
            sub_device->index = j;
            sub_device->root = root.get();
        }
    }
    return roots;
}

uint64_t host_nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t device_ticks(uint32_t valid_bits, uint64_t nanoseconds) {
    return nanoseconds / NANOSECONDS_PER_TICK % (uint64_t(1) << valid_bits);
}

Ref<Device> get_unless_npu(ze_device_handle_t handle) {
    auto device = get<Device>(handle);
    if (device->npu) FAIL(UNSUPPORTED_FEATURE);
    return device;
}

bool Device::is_among(const std::vector<Ref<Device>>& devices) const {
    return std::any_of(devices.begin(), devices.end(),
                       [&](auto& other) { return other.get() == this || other.get() == root; });
}

static void describe_npu(ze_device_properties_t& properties) {
    properties.type = ZE_DEVICE_TYPE_VPU;
    properties.vendorId = INTEL_VENDOR_ID;
    properties.flags = ZE_DEVICE_PROPERTY_FLAG_INTEGRATED;
    memcpy(properties.uuid.id, "l0py npu_dev", 12);
    strcpy(properties.name, "l0py cpu_driver as an NPU");
}

void Device::describe(ze_device_properties_t& properties) const {
    if (npu) return describe_npu(properties);
    bool is_sub_device = root != this;
    properties.type = pose.product || settings.lenient ? ZE_DEVICE_TYPE_GPU : ZE_DEVICE_TYPE_CPU;
    properties.vendorId = pose.product ? INTEL_VENDOR_ID : device_info<cl_uint>(CL_DEVICE_VENDOR_ID);
    properties.flags = is_sub_device ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0;
    if (pose.product && pose.product->integrated) properties.flags |= ZE_DEVICE_PROPERTY_FLAG_INTEGRATED;
    properties.subdeviceId = is_sub_device ? index : 0;
    properties.coreClockRate = CLOCK_MHZ;
    properties.maxMemAllocSize = MAX_ALLOCATION;
    properties.maxHardwareContexts = 1 << 16;
    properties.maxCommandQueuePriority = ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH;
    properties.numThreadsPerEU = 8;
    properties.physicalEUSimdWidth = 8;
    properties.numEUsPerSubslice = ENGINES_PER_CORE;
    properties.numSubslicesPerSlice = limits().cores;
    properties.numSlices = std::max<size_t>(sub_devices.size(), 1);
    bool per_second = properties.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    properties.timerResolution = per_second ? 1'000'000'000 / NANOSECONDS_PER_TICK : NANOSECONDS_PER_TICK;
    properties.timestampValidBits = TIMESTAMP_BITS;
    properties.kernelTimestampValidBits = KERNEL_TIMESTAMP_BITS;
    memcpy(properties.uuid.id, "l0py cpu_dev  ", 14);
    properties.uuid.id[14] = root->index;
    properties.uuid.id[15] = is_sub_device ? index + 1 : 0;
    snprintf(properties.name, sizeof properties.name, "l0py cpu_driver on %s",
             device_text(CL_DEVICE_NAME).c_str());
}

static ze_device_fp_flags_t fp_flags(cl_device_info name) {
    // OpenCL's flags and Level Zero's agree in the first six bits, and have the next two swapped.
    auto config = device_info<cl_device_fp_config>(name);
    return (config & 0x3f) | (config & CL_FP_SOFT_FLOAT ? ZE_DEVICE_FP_FLAG_SOFT_FLOAT : 0) |
           (config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT : 0);
}

namespace api {

void zeDeviceGetSubDevices(ze_device_handle_t device, uint32_t* count, ze_device_handle_t* out) {
    write_handles(get<Device>(device)->sub_devices, count, out);
}

void zeDeviceGetRootDevice(ze_device_handle_t handle, ze_device_handle_t* out) {
    auto device = get<Device>(handle);
    DEREF(out) = nullptr;
    if (device->root != device.get()) device->root->write_handle(out);
}

void zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t* out) {
    if (DEREF(out).stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2)
        TYPED(out, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
    else
        TYPED(out, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    get<Device>(device)->describe(blank(*out));
    if (auto count = extension<ze_eu_count_ext_t>(out->pNext, ZE_STRUCTURE_TYPE_EU_COUNT_EXT))
        count->numTotalEUs = out->numSlices * out->numSubslicesPerSlice * out->numEUsPerSubslice;
    if (auto ip = extension<ze_device_ip_version_ext_t>(out->pNext, ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT))
        ip->ipVersion = out->type == ZE_DEVICE_TYPE_GPU && pose.product ? pose.product->ip_version : 0;
    if (auto lists = extension<ze_mutable_command_list_exp_properties_t>(
            out->pNext, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES))
        blank(*lists).mutableCommandFlags = works(MUTABLE_LISTS) ? behaviour.mutable_flags : 0;
}

void zeDeviceGetComputeProperties(ze_device_handle_t device, ze_device_compute_properties_t* out) {
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
    if (get<Device>(device)->npu) return;
    out->maxTotalGroupSize = out->maxGroupSizeX = out->maxGroupSizeY = out->maxGroupSizeZ =
        limits().group_size;
    out->maxGroupCountX = out->maxGroupCountY = out->maxGroupCountZ = UINT32_MAX;
    out->maxSharedLocalMemory = limits().local_memory;
    for (uint32_t size : limits().sub_group_sizes) out->subGroupSizes[out->numSubGroupSizes++] = size;
}

void zeDeviceGetModuleProperties(ze_device_handle_t device, ze_device_module_properties_t* out) {
    get_unless_npu(device);
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
    std::string versions = device_text(CL_DEVICE_IL_VERSION);
    for (uint32_t minor = 0; minor <= 6; ++minor)
        if (versions.find("SPIR-V_1." + std::to_string(minor)) != versions.npos)
            out->spirvVersionSupported = ZE_MAKE_VERSION(1, minor);
    out->fp16flags = fp_flags(CL_DEVICE_HALF_FP_CONFIG);
    out->fp32flags = fp_flags(CL_DEVICE_SINGLE_FP_CONFIG);
    out->fp64flags = fp_flags(CL_DEVICE_DOUBLE_FP_CONFIG);
    if (out->fp16flags) out->flags |= ZE_DEVICE_MODULE_FLAG_FP16;
    if (out->fp64flags) out->flags |= ZE_DEVICE_MODULE_FLAG_FP64;
    if (device_text(CL_DEVICE_EXTENSIONS).find("cl_khr_int64_base_atomics") != std::string::npos)
        out->flags |= ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS;
    out->maxArgumentsSize = device_info<size_t>(CL_DEVICE_MAX_PARAMETER_SIZE);
    out->printfBufferSize = device_info<size_t>(CL_DEVICE_PRINTF_BUFFER_SIZE);
    memcpy(out->nativeKernelSupported.id, "l0py cpu native", ZE_MAX_NATIVE_KERNEL_UUID_SIZE);
    if (auto atomics = extension<ze_float_atomic_ext_properties_t>(
            out->pNext, ZE_STRUCTURE_TYPE_FLOAT_ATOMIC_EXT_PROPERTIES)) {
        // The queries of cl_ext_float_atomics, whose bits are the same as Level Zero's.
        atomics->fp32Flags = device_info<cl_bitfield>(0x4231);
        atomics->fp64Flags = device_info<cl_bitfield>(0x4232);
        atomics->fp16Flags = device_info<cl_bitfield>(0x4233);
    }
}

void zeDeviceGetVectorWidthPropertiesExt(ze_device_handle_t device, uint32_t* count,
                                         ze_device_vector_width_properties_ext_t* out) {
    get_unless_npu(device);
    if (!to_write(count, out, 1)) return;
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_VECTOR_WIDTH_PROPERTIES_EXT);
    out->preferred_vector_width_char = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR);
    out->preferred_vector_width_short = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT);
    out->preferred_vector_width_int = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT);
    out->preferred_vector_width_long = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG);
    out->preferred_vector_width_float = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT);
    out->preferred_vector_width_double = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE);
    out->preferred_vector_width_half = device_info<cl_uint>(CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF);
    out->native_vector_width_char = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR);
    out->native_vector_width_short = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT);
    out->native_vector_width_int = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_INT);
    out->native_vector_width_long = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG);
    out->native_vector_width_float = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    out->native_vector_width_double = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE);
    out->native_vector_width_half = device_info<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF);
    out->vector_width_size = out->native_vector_width_int;
}

void zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t device, uint32_t* count,
                                            ze_command_queue_group_properties_t* out) {
    get<Device>(device);
    for (uint32_t i = 0, n = to_write(count, out, QUEUE_GROUPS); i < n; ++i) {
        auto& group = BLANK(out + i, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
        group.flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        if (i == COMPUTE_GROUP)
            group.flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE |
                           ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS;
        group.maxMemoryFillPatternSize = MAX_FILL_PATTERN[i];
        group.numQueues = QUEUES_PER_GROUP;
    }
}

void zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t* count,
                                 ze_device_memory_properties_t* out) {
    get<Device>(device);
    if (!to_write(count, out, 1)) return;
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    out->maxClockRate = CLOCK_MHZ;
    out->maxBusWidth = 64;
    out->totalSize = DEVICE_MEMORY;
    strcpy(out->name, "DDR");
}

void zeDeviceGetMemoryAccessProperties(ze_device_handle_t device, ze_device_memory_access_properties_t* out) {
    get<Device>(device);
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES);
    out->hostAllocCapabilities = out->deviceAllocCapabilities = out->sharedSingleDeviceAllocCapabilities =
        out->sharedCrossDeviceAllocCapabilities =
            ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
}

void zeDeviceGetCacheProperties(ze_device_handle_t device, uint32_t* count,
                                ze_device_cache_properties_t* out) {
    get_unless_npu(device);
    if (!to_write(count, out, 1)) return;
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_CACHE_PROPERTIES).cacheSize =
        device_info<cl_ulong>(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
}

void zeDeviceGetImageProperties(ze_device_handle_t device, ze_device_image_properties_t* out) {
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_IMAGE_PROPERTIES);
    if (get<Device>(device)->npu) return;
    out->maxImageDims1D = out->maxImageDims2D = device_info<size_t>(CL_DEVICE_IMAGE2D_MAX_WIDTH);
    out->maxImageDims3D = device_info<size_t>(CL_DEVICE_IMAGE3D_MAX_WIDTH);
    out->maxImageArraySlices = device_info<size_t>(CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
    out->maxSamplers = device_info<cl_uint>(CL_DEVICE_MAX_SAMPLERS);
    out->maxReadImageArgs = device_info<cl_uint>(CL_DEVICE_MAX_READ_IMAGE_ARGS);
    out->maxWriteImageArgs = device_info<cl_uint>(CL_DEVICE_MAX_WRITE_IMAGE_ARGS);
}

void zeDeviceGetExternalMemoryProperties(ze_device_handle_t device,
                                         ze_device_external_memory_properties_t* out) {
    get<Device>(device);
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_EXTERNAL_MEMORY_PROPERTIES);
}

void zeDeviceGetP2PProperties(ze_device_handle_t device, ze_device_handle_t peer,
                              ze_device_p2p_properties_t* out) {
    get_unless_npu(device);
    get_unless_npu(peer);
    BLANK(out, ZE_STRUCTURE_TYPE_DEVICE_P2P_PROPERTIES).flags =
        ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS | ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS;
}

void zeDeviceCanAccessPeer(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t* value) {
    get_unless_npu(device);
    DEREF(value) = !get<Device>(peer)->npu;
}

void zeDeviceGetStatus(ze_device_handle_t device) {
    get<Device>(device);
    if (!device_hung || !works(STATUS_SEES_HANGS)) return;
    lose_device();
    FAIL(DEVICE_LOST);
}

ze_result_t zeDeviceSynchronize(ze_device_handle_t device) {
    return await_tasks(get<Device>(device)->root->unfinished);
}

void zeDeviceGetGlobalTimestamps(ze_device_handle_t device, uint64_t* host_time, uint64_t* device_time) {
    get<Device>(device);
    DEREF(host_time) = host_nanoseconds();
    DEREF(device_time) = device_ticks(TIMESTAMP_BITS);
}

}  // namespace api
}  // namespace cpu_driver
