// Telemetry. Memory in use is real; frequency, power and temperature are constants.
#include <map>

#include "driver.h"
#include "settings.h"

namespace cpu_driver {

constexpr double CELSIUS = 45;
constexpr uint64_t WATTS = 25;

// Each kind of sysman handle is a view of a root device.
struct View : Object {
    Ref<Device> device;
};
struct MemoryModule : View {
    static constexpr const char* KIND = "memory module";
};
struct FrequencyDomain : View {
    static constexpr const char* KIND = "frequency domain";
};
struct PowerDomain : View {
    static constexpr const char* KIND = "power domain";
};
struct TemperatureSensor : View {
    static constexpr const char* KIND = "temperature sensor";
};
struct SysmanDevice : View {
    static constexpr const char* KIND = "sysman device";
};
struct SysmanDriver : Object {
    static constexpr const char* KIND = "sysman driver";
};

static auto& sysman_driver = immortal<Ref<SysmanDriver>>();

template <class T>
static Ref<T> view_of(const Ref<Device>& device) {
    static auto& views = immortal<std::map<Device*, Ref<T>>>();
    auto& view = views[device.get()];
    if (!view) {
        view = make_permanent<T>();
        view->device = device;
    }
    return view;
}

// Before zesInit existed, ZES_ENABLE_SYSMAN=1 made core device handles valid as sysman handles.
static Ref<Device> managed_device(zes_device_handle_t handle) {
    static bool by_core_handle = number_from("ZES_ENABLE_SYSMAN", 0);
    if (sysman_driver) return get<SysmanDevice>(handle)->device;
    if (!by_core_handle) FAIL(UNINITIALIZED);
    return std::static_pointer_cast<Device>(get<Device>(handle)->root->shared_from_this());
}

template <class T, class Handle>
static void enumerate(zes_device_handle_t device, uint32_t* count, Handle* out) {
    write_handles<T>({view_of<T>(managed_device(device))}, count, out);
}

namespace api {

void zesInit(zes_init_flags_t flags) {
    check_flags(flags, ZES_INIT_FLAG_PLACEHOLDER);
    start_driver();
    if (!sysman_driver) sysman_driver = make_permanent<SysmanDriver>();
}

void zesDriverGet(uint32_t* count, zes_driver_handle_t* out) {
    if (!sysman_driver) FAIL(UNINITIALIZED);
    write_handles<SysmanDriver>({sysman_driver}, count, out);
}

void zesDriverGetExtensionProperties(zes_driver_handle_t driver, uint32_t* count,
                                     zes_driver_extension_properties_t* out) {
    get<SysmanDriver>(driver);
    if (to_write(count, out, 1))
        *out = {ZES_SYSMAN_DEVICE_MAPPING_EXP_NAME, ZES_SYSMAN_DEVICE_MAPPING_EXP_VERSION_1_0};
}

void zesDeviceGet(zes_driver_handle_t driver, uint32_t* count, zes_device_handle_t* out) {
    get<SysmanDriver>(driver);
    std::vector<Ref<SysmanDevice>> views;
    for (auto& device : start_driver()->devices) views.push_back(view_of<SysmanDevice>(device));
    write_handles(views, count, out);
}

void zesDriverGetDeviceByUuidExp(zes_driver_handle_t driver, zes_uuid_t uuid, zes_device_handle_t* out,
                                 ze_bool_t* on_sub_device, uint32_t* sub_device_id) {
    get<SysmanDriver>(driver);
    for (auto& root : start_driver()->devices) {
        auto family = root->sub_devices;
        family.push_back(root);
        for (auto& device : family) {
            ze_device_properties_t properties{};
            device->describe(properties);
            if (memcmp(properties.uuid.id, uuid.id, sizeof uuid.id)) continue;
            DEREF(on_sub_device) = device != root;
            DEREF(sub_device_id) = properties.subdeviceId;
            return view_of<SysmanDevice>(root)->write_handle(&DEREF(out));
        }
    }
    FAIL(INVALID_ARGUMENT);
}

void zesDeviceGetProperties(zes_device_handle_t handle, zes_device_properties_t* out) {
    auto device = managed_device(handle);
    BLANK(out, ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES).core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
    device->describe(out->core);
    out->numSubdevices = device->sub_devices.size();
    for (char* text :
         {out->serialNumber, out->boardNumber, out->brandName, out->vendorName, out->driverVersion})
        strcpy(text, "unknown");
    strcpy(out->modelName, "l0py cpu_driver");
    if (auto more =
            extension<zes_device_ext_properties_t>(out->pNext, ZES_STRUCTURE_TYPE_DEVICE_EXT_PROPERTIES)) {
        blank(*more).type = ZES_DEVICE_TYPE_CPU;
        memcpy(more->uuid.id, out->core.uuid.id, sizeof more->uuid.id);
    }
}

void zesDeviceEnumMemoryModules(zes_device_handle_t device, uint32_t* count, zes_mem_handle_t* out) {
    enumerate<MemoryModule>(device, count, out);
}

void zesMemoryGetProperties(zes_mem_handle_t memory, zes_mem_properties_t* out) {
    get<MemoryModule>(memory);
    BLANK(out, ZES_STRUCTURE_TYPE_MEM_PROPERTIES).type = ZES_MEM_TYPE_DDR;
    out->location = ZES_MEM_LOC_DEVICE;
    out->physicalSize = DEVICE_MEMORY;
    out->busWidth = out->numChannels = -1;
}

void zesMemoryGetState(zes_mem_handle_t memory, zes_mem_state_t* out) {
    uint64_t used = get<MemoryModule>(memory)->device->memory_used;
    BLANK(out, ZES_STRUCTURE_TYPE_MEM_STATE).health = ZES_MEM_HEALTH_OK;
    out->size = DEVICE_MEMORY;
    out->free = DEVICE_MEMORY - used;
}

void zesDeviceEnumFrequencyDomains(zes_device_handle_t device, uint32_t* count, zes_freq_handle_t* out) {
    enumerate<FrequencyDomain>(device, count, out);
}

void zesFrequencyGetProperties(zes_freq_handle_t domain, zes_freq_properties_t* out) {
    get<FrequencyDomain>(domain);
    BLANK(out, ZES_STRUCTURE_TYPE_FREQ_PROPERTIES).type = ZES_FREQ_DOMAIN_GPU;
    out->min = out->max = CLOCK_MHZ;
}

void zesFrequencyGetState(zes_freq_handle_t domain, zes_freq_state_t* out) {
    get<FrequencyDomain>(domain);
    BLANK(out, ZES_STRUCTURE_TYPE_FREQ_STATE);
    out->request = out->actual = CLOCK_MHZ;
    out->currentVoltage = out->tdp = out->efficient = -1;  // not known
}

void zesDeviceEnumPowerDomains(zes_device_handle_t device, uint32_t* count, zes_pwr_handle_t* out) {
    enumerate<PowerDomain>(device, count, out);
}

void zesPowerGetProperties(zes_pwr_handle_t domain, zes_power_properties_t* out) {
    get<PowerDomain>(domain);
    BLANK(out, ZES_STRUCTURE_TYPE_POWER_PROPERTIES);
    out->defaultLimit = out->minLimit = out->maxLimit = -1;
    if (auto more =
            extension<zes_power_ext_properties_t>(out->pNext, ZES_STRUCTURE_TYPE_POWER_EXT_PROPERTIES))
        more->domain = ZES_POWER_DOMAIN_CARD;
}

void zesPowerGetEnergyCounter(zes_pwr_handle_t domain, zes_power_energy_counter_t* out) {
    get<PowerDomain>(domain);
    uint64_t microseconds = host_nanoseconds() / 1000;
    DEREF(out) = {microseconds * WATTS, microseconds};
}

void zesDeviceEnumTemperatureSensors(zes_device_handle_t device, uint32_t* count, zes_temp_handle_t* out) {
    enumerate<TemperatureSensor>(device, count, out);
}

void zesTemperatureGetProperties(zes_temp_handle_t sensor, zes_temp_properties_t* out) {
    get<TemperatureSensor>(sensor);
    BLANK(out, ZES_STRUCTURE_TYPE_TEMP_PROPERTIES).type = ZES_TEMP_SENSORS_GLOBAL;
    out->maxTemperature = 100;
}

void zesTemperatureGetState(zes_temp_handle_t sensor, double* celsius) {
    get<TemperatureSensor>(sensor);
    DEREF(celsius) = CELSIUS;
}

}  // namespace api
}  // namespace cpu_driver
