#include "context.h"

#include "driver.h"

namespace cpu_driver {

Ref<Device> Context::member(ze_device_handle_t handle) const {
    auto device = get<Device>(handle);
    REQUIRE_IF_STRICT(device->is_among(devices), INVALID_ARGUMENT, CONTEXT_DEVICES,
                      "the device is not one of the context's");
    return device;
}

static void create_context(ze_driver_handle_t driver_handle, const ze_context_desc_t* desc, uint32_t count,
                           ze_device_handle_t* devices, ze_context_handle_t* out) {
    auto driver = get<Driver>(driver_handle);
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_CONTEXT_DESC).flags, ZE_CONTEXT_FLAG_TBD);
    REQUIRE(devices || !count, INVALID_SIZE, COUNT, "the device count is %u, but the array is null", count);
    auto context = std::make_shared<Context>();
    if (!count) context->devices = driver->devices;
    for (uint32_t i = 0; i < count; ++i) context->devices.push_back(get<Device>(devices[i]));
    for (auto& device : context->devices)
        REQUIRE(device->is_among(driver->devices), INVALID_ARGUMENT, CONTEXT_DEVICES,
                "a device belongs to another driver");
    publish(context, nullptr, out);
}

namespace api {

void zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t* desc, ze_context_handle_t* out) {
    create_context(driver, desc, 0, nullptr, out);
}

void zeContextCreateEx(ze_driver_handle_t driver, const ze_context_desc_t* desc, uint32_t count,
                       ze_device_handle_t* devices, ze_context_handle_t* out) {
    create_context(driver, desc, count, devices, out);
}

void zeContextDestroy(ze_context_handle_t handle) {
    auto context = get<Context>(handle);
    REQUIRE(!context->owned_by_driver, INVALID_ARGUMENT, OWNERSHIP,
            "the default context belongs to the driver");
    if (context->children) {
        REQUIRE_IF_STRICT(!is_busy(*context), HANDLE_OBJECT_IN_USE, IN_USE,
                          "the context is in use by work in flight");
        warn("the context still has %zu live object(s) made from it", context->children);
    }
    destroy(*context);
}

void zeContextGetStatus(ze_context_handle_t context) { get<Context>(context); }

}  // namespace api
}  // namespace cpu_driver
