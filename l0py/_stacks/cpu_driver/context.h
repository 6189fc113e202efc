#pragma once

#include "device.h"

namespace cpu_driver {

struct Context : Object {
    static constexpr const char* KIND = "context";
    Context() { context = this; }

    std::vector<Ref<Device>> devices;

    // Looks up a device, which must be one of the context's devices or a sub-device of one.
    Ref<Device> member(ze_device_handle_t handle) const;
};

}  // namespace cpu_driver
