#include "driver.h"

#include <optional>

#include "entry.h"
#include "intel.h"
#include "process.h"
#include "scheduler.h"
#include "settings.h"

namespace cpu_driver {

constexpr uint32_t INTEL_VERSION_BASE = 0x01030000;

static Ref<Driver> make_driver(std::vector<Ref<Device>> devices) {
    auto driver = make_permanent<Driver>();
    driver->default_context = make_permanent<Context>();
    driver->default_context->devices = driver->devices = std::move(devices);
    return driver;
}

const Ref<Driver>& start_driver() {
    static bool usable = open_opencl();
    static auto& driver = immortal<Ref<Driver>>();
    if (!usable) FAIL(UNINITIALIZED);
    if (!driver) {
        start_engines();
        guard_exit();
        offer_intel_counter_events();
        driver = make_driver(make_devices());
    }
    return driver;
}

static const Ref<Driver>& npu_driver() {
    static auto& driver = immortal<Ref<Driver>>();
    if (!driver) {
        driver = make_driver({make_permanent<Device>()});
        driver->npu = driver->devices[0]->npu = true;
    }
    return driver;
}

// The CPU device stands in for a GPU. The NPU's driver is listed first, to catch programs that just take the
// first driver.
static std::vector<Ref<Driver>> drivers_of_type(bool gpu, bool npu) {
    auto& driver = start_driver();
    std::vector<Ref<Driver>> drivers;
    if (npu && settings.npu) drivers.push_back(npu_driver());
    if (gpu) drivers.push_back(driver);
    return drivers;
}

// The first zeInit decides for the whole process what zeDriverGet lists. It has no effect on zeInitDrivers.
static std::optional<ze_init_flags_t> first_init_flags;

static std::vector<Ref<Driver>> initialized_drivers() {
    ze_init_flags_t flags = first_init_flags.value_or(0);
    auto drivers = drivers_of_type(flags != ZE_INIT_FLAG_VPU_ONLY, flags != ZE_INIT_FLAG_GPU_ONLY);
    if (drivers.empty()) FAIL(UNINITIALIZED);
    return drivers;
}

using Extensions = std::vector<ze_driver_extension_properties_t>;

static Extensions extensions() {
    Extensions all = {
        {ZE_MODULE_PROGRAM_EXP_NAME, ZE_MODULE_PROGRAM_EXP_VERSION_1_0},
        {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, ZE_RELAXED_ALLOCATION_LIMITS_EXP_VERSION_1_0},
        {ZE_GLOBAL_OFFSET_EXP_NAME, ZE_GLOBAL_OFFSET_EXP_VERSION_1_0},
        {ZE_IMAGE_COPY_EXT_NAME, ZE_IMAGE_COPY_EXT_VERSION_1_0},
        {ZE_EU_COUNT_EXT_NAME, ZE_EU_COUNT_EXT_VERSION_1_0},
        {ZE_FLOAT_ATOMICS_EXT_NAME, ZE_FLOAT_ATOMICS_EXT_VERSION_1_0},
    };
    auto add_from = [&](uint32_t minor, ze_driver_extension_properties_t extension) {
        if (settings.minor_version >= minor) all.push_back(extension);
    };
    add_from(3, {ZE_MEMORY_FREE_POLICIES_EXT_NAME, ZE_MEMORY_FREE_POLICIES_EXT_VERSION_1_0});
    add_from(8, {ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME, ZE_EVENT_POOL_COUNTER_BASED_EXP_VERSION_1_0});
    add_from(13, {ZE_DEVICE_VECTOR_SIZES_EXT_NAME, ZE_DEVICE_VECTOR_SIZES_EXT_VERSION_1_0});
    // Programs infer the age of Intel's driver from this extension. So it is left out when posing as that
    // driver, where it could contradict the chosen build.
    if (!pose.product)
        add_from(
            9, {ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_VERSION_1_0});
    if (works(MUTABLE_LISTS))
        all.push_back({ZE_MUTABLE_COMMAND_LIST_EXP_NAME, settings.minor_version >= 10
                                                             ? ZE_MUTABLE_COMMAND_LIST_EXP_VERSION_1_1
                                                             : ZE_MUTABLE_COMMAND_LIST_EXP_VERSION_1_0});
    if (pose.product) all.push_back({ZE_DEVICE_IP_VERSION_EXT_NAME, ZE_DEVICE_IP_VERSION_VERSION_1_0});
    return all;
}

namespace api {

void zeInit(ze_init_flags_t flags) {
    check_flags(flags, ZE_INIT_FLAG_GPU_ONLY | ZE_INIT_FLAG_VPU_ONLY);
    if (!first_init_flags) first_init_flags = flags;
    initialized_drivers();
}

void zeInitDrivers(uint32_t* count, ze_driver_handle_t* out, ze_init_driver_type_desc_t* desc) {
    auto flags = TYPED(desc, ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC).flags;
    REQUIRE(flags, INVALID_ENUMERATION, NOT_ZERO, "the flags select no type of driver");
    auto drivers =
        drivers_of_type(flags & ZE_INIT_DRIVER_TYPE_FLAG_GPU, flags & ZE_INIT_DRIVER_TYPE_FLAG_NPU);
    write_handles(drivers, count, out);
}

void zeDriverGet(uint32_t* count, ze_driver_handle_t* out) {
    write_handles(initialized_drivers(), count, out);
}

void zeDriverGetApiVersion(ze_driver_handle_t driver, ze_api_version_t* version) {
    get<Driver>(driver);
    DEREF(version) = ze_api_version_t(ZE_MAKE_VERSION(1, settings.minor_version));
}

void zeDriverGetProperties(ze_driver_handle_t driver, ze_driver_properties_t* out) {
    bool npu = get<Driver>(driver)->npu;
    auto& properties = BLANK(out, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
    memcpy(properties.uuid.id, npu ? "l0py npu_driver" : "l0py cpu_driver", ZE_MAX_DRIVER_UUID_SIZE);
    properties.driverVersion =
        pose.product && !npu ? INTEL_VERSION_BASE + pose.build : 1 << 24 | settings.minor_version << 16 | 1;
    if (auto freeing = extension<ze_driver_memory_free_ext_properties_t>(
            out->pNext, ZE_STRUCTURE_TYPE_DRIVER_MEMORY_FREE_EXT_PROPERTIES))
        freeing->freePolicies = FREE_POLICIES;
}

void zeDriverGetIpcProperties(ze_driver_handle_t driver, ze_driver_ipc_properties_t* out) {
    get<Driver>(driver);
    BLANK(out, ZE_STRUCTURE_TYPE_DRIVER_IPC_PROPERTIES);
}

void zeDriverGetExtensionProperties(ze_driver_handle_t driver, uint32_t* count,
                                    ze_driver_extension_properties_t* out) {
    auto offered = get<Driver>(driver)->npu ? Extensions() : extensions();
    std::copy_n(offered.begin(), to_write(count, out, offered.size()), out);
}

void zeDriverGetExtensionFunctionAddress(ze_driver_handle_t driver, const char* name, void** address) {
    bool npu = get<Driver>(driver)->npu;
    DEREF(address) = npu ? nullptr : extension_function(&DEREF(name));
    if (!*address) FAIL(INVALID_ARGUMENT);
}

void zeDriverGetLastErrorDescription(ze_driver_handle_t driver, const char** text) {
    get<Driver>(driver);
    DEREF(text) = last_violation;
}

ze_context_handle_t zeDriverGetDefaultContext(ze_driver_handle_t driver) {
    return static_cast<ze_context_handle_t>(get<Driver>(driver)->default_context->handle());
}

void zeDeviceGet(ze_driver_handle_t driver, uint32_t* count, ze_device_handle_t* out) {
    write_handles(get<Driver>(driver)->devices, count, out);
}

}  // namespace api
}  // namespace cpu_driver
