// Every device is the same OpenCL CPU device, described as a discrete GPU would describe itself.
#pragma once

#include <set>

#include "object.h"
#include "opencl.h"

namespace cpu_driver {

constexpr uint64_t MAX_ALLOCATION = uint64_t(4) << 30;
constexpr uint64_t DEVICE_MEMORY = uint64_t(16) << 30;
constexpr uint32_t CLOCK_MHZ = 1000;
constexpr uint32_t QUEUES_PER_GROUP = 2;

// As on a GPU, timestamps are neither in nanoseconds nor 64 bits wide, so code that assumes either fails
// here.
constexpr uint64_t NANOSECONDS_PER_TICK = 40;
constexpr uint32_t TIMESTAMP_BITS = 36, KERNEL_TIMESTAMP_BITS = 32;

enum QueueGroup : uint32_t { COMPUTE_GROUP, COPY_GROUP, QUEUE_GROUPS };
constexpr size_t MAX_FILL_PATTERN[QUEUE_GROUPS] = {128, 1};

struct Device : Object {
    static constexpr const char* KIND = "device";
    uint32_t index = 0;  // among the root devices, or among its root's sub-devices
    Device* root = this;
    std::vector<Ref<Device>> sub_devices;
    uint64_t memory_used = 0;       // kept on the root
    std::set<uint64_t> unfinished;  // the numbers of its unfinished tasks, also kept on the root
    bool npu = false;

    // Whether this device or its root is in `devices`.
    bool is_among(const std::vector<Ref<Device>>& devices) const;
    void describe(ze_device_properties_t& properties) const;
};

struct Limits {
    uint32_t cores, group_size, local_memory;
    std::vector<uint32_t> sub_group_sizes;
};

const Limits& limits();
std::vector<Ref<Device>> make_devices();
uint64_t host_nanoseconds();
uint64_t device_ticks(uint32_t valid_bits, uint64_t nanoseconds = host_nanoseconds());
// Looks up a device, and fails the call with UNSUPPORTED_FEATURE if it is the NPU.
Ref<Device> get_unless_npu(ze_device_handle_t handle);

}  // namespace cpu_driver
