#pragma once

#include "context.h"
#include "device.h"

namespace cpu_driver {

struct Driver : Object {
    static constexpr const char* KIND = "driver";
    std::vector<Ref<Device>> devices;
    Ref<Context> default_context;
    bool npu = false;
};

// Returns the driver that runs kernels, and starts it on the first call. Fails with UNINITIALIZED if there is
// no OpenCL runtime.
const Ref<Driver>& start_driver();

}  // namespace cpu_driver
