// Each allocation is a separate mmap() region, which the OpenCL runtime uses as ordinary system memory.
#pragma once

#include "context.h"

namespace cpu_driver {

constexpr uint8_t FRESH_BYTE = 0xcd;
constexpr uint32_t FREE_POLICIES = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE;

struct Allocation : Object {
    static constexpr const char* KIND = "allocation";
    ~Allocation() override;

    char* base = nullptr;
    size_t size = 0;
    ze_memory_type_t type = ZE_MEMORY_TYPE_DEVICE;
    Ref<Device> device;
    char* mapping = nullptr;  // null for a module's global variable
    size_t mapping_size = 0;
    bool concealed = false;
    bool resident = false;
};

// Returns the allocation that holds a range, or null for system memory. Fails the call if the allocation was
// freed, or if the range runs past its end.
Ref<Allocation> locate(const void* pointer, size_t size);
// Like locate(), but system memory fails the call too.
Ref<Allocation> locate_unified(const void* pointer, size_t size);
// Like locate_unified(), for memory that the device accesses. The lenient mode accepts system memory here.
Ref<Allocation> locate_accessible(const void* pointer, size_t size);
// These return null instead of failing. allocation_near() also finds an allocation that was freed, and one
// whose padding or guard page holds the address.
Ref<Allocation> allocation_near(const void* pointer);
Ref<Allocation> live_allocation_at(const void* pointer);

// Registers a module's global variable as device memory, until drop_global() when the module is destroyed.
Ref<Allocation> adopt_global(void* pointer, size_t size, Ref<Object> module, Ref<Device> device);
void drop_global(Allocation& global);

// Device memory is accessible (exposed) only while the device works on it, and otherwise protected
// (concealed), so that a host access faults as it does on a discrete GPU. expose_unnamed() exposes what a
// kernel may reach besides its arguments: resident allocations or, with indirect access, all of them.
void expose(const Ref<Allocation>& allocation);
void expose_unnamed(bool indirect_access);
void conceal_device_memory();

}  // namespace cpu_driver
