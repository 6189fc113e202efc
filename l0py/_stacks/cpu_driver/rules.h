// The rules that the driver enforces, each with the place in the specification that states it. Only breaking
// one of these counts as a violation. Any other mistake gives a warning, or just fails the call.
#pragma once

namespace cpu_driver {

struct Rule {
    const char* source;  // null if the rule is in the description of the function that was called
    const char* text;
};

namespace rule {

constexpr const char* THIS_CALL = nullptr;

// Calls of any kind.
constexpr Rule POINTER{THIS_CALL, "a pointer that isn't marked optional must not be null"};
constexpr Rule COUNT{THIS_CALL, "a count must be 0 where its array is null"};
constexpr Rule NOT_ZERO{THIS_CALL, "the function lists a value of 0 among its errors"};
constexpr Rule ENUMERATION{"ZE_RESULT_ERROR_INVALID_ENUMERATION",
                           "flags and enumerators must be defined ones"};
constexpr Rule STYPE{"ze_base_desc_t", "stype must be the type of the structure"};
constexpr Rule THREADS{"Introduction, Multithreading and Concurrency",
                       "one thread at a time may use a handle, unless the function says otherwise"};
constexpr Rule FORK{"zeInit", "a forked process must initialize the driver before any other call"};

// Handles and lifetimes.
constexpr Rule HANDLE{"ZE_RESULT_ERROR_INVALID_NULL_HANDLE", "a handle must be a valid one of its type"};
constexpr Rule RELEASED{"Introduction, Multithreading and Concurrency",
                        "nothing is reference-counted, so what was released must not be used"};
constexpr Rule OWNERSHIP{"Introduction, Multithreading and Concurrency",
                         "the application may release only the objects that it created"};
constexpr Rule DEAD_CONTEXT{"zeContextDestroy", "all that belongs to a context may be freed with it"};
constexpr Rule CHILDREN{THIS_CALL, "the objects that were created from this one must be destroyed first"};
constexpr Rule IN_USE{THIS_CALL, "the device must not be referencing the object"};
constexpr Rule SAME_CONTEXT{THIS_CALL, "the objects and memory of one call must belong to one context"};
constexpr Rule CONTEXT_DEVICES{"zeContextCreateEx",
                               "a context sees the listed devices of its own driver only"};

// Queues, lists and events.
constexpr Rule QUEUE_GROUP{"ze_command_queue_group_properties_t",
                           "an ordinal and an index must name a group and a queue that the device reports"};
constexpr Rule OPEN_AND_CLOSED{
    "zeCommandListReset; Programming Guide, Command Lists",
    "a list takes commands while it is open, and is closed before it is submitted"};
constexpr Rule KIND_OF_LIST{THIS_CALL, "an immediate list and a regular list can't stand in for each other"};
constexpr Rule MATCHING_QUEUE{"zeCommandQueueExecuteCommandLists",
                              "a list must be for the queue's device and group, and a fence from that queue"};
constexpr Rule POOL_DEVICES{"zeEventPoolCreate", "an event serves only the devices that its pool names"};
constexpr Rule POOL_INDEX{"zeEventCreate",
                          "an index must be within the pool, and not in use by another event"};
constexpr Rule HOST_VISIBLE{"ze_event_pool_flag_t", "the host sees signals and waits only with HOST_VISIBLE"};
constexpr Rule TIMESTAMPS{THIS_CALL, "the event must have been created with a timestamp flag"};
constexpr Rule COUNTER_BASED{"ZE_experimental_event_pool_counter_based",
                             "only in-order lists signal a counter-based event, and nothing resets it"};
constexpr Rule MUTABLE{
    "ZE_experimental_mutable_command_list",
    "an update names a launch by the id taken just before it, and changes only what that launch has"};
constexpr Rule MUTABLE_FLAGS{"ze_mutable_command_exp_flag_t",
                             "only what the device reports, and what the id was taken for, can be updated"};
constexpr Rule MUTABLE_CLOSED{"ZE_experimental_mutable_command_list",
                              "a list is closed before an update, and again after it"};

// Memory and images.
constexpr Rule ACCESSIBLE{THIS_CALL, "all of the memory must be accessible by the device"};
constexpr Rule SYSTEM_MEMORY{"ze_device_memory_access_properties_t",
                             "without sharedSystemAllocCapabilities, a device can't access system memory"};
constexpr Rule ALLOCATED{THIS_CALL, "the pointer must be one that the driver allocated"};
constexpr Rule ALIGNMENT{THIS_CALL, "an alignment is 0 or a power of two, and a pointer must be aligned"};
constexpr Rule MEMORY_ORDINAL{"ze_device_mem_alloc_desc_t",
                              "the ordinal must be below the count of memories"};
constexpr Rule OVERLAP{"ZE_RESULT_ERROR_OVERLAPPING_REGIONS", "a copy's two sides must not overlap"};
constexpr Rule SAME_SHAPE{THIS_CALL, "a copy's two sides must have the same size and format"};
constexpr Rule PATTERN{"zeCommandListAppendMemoryFill",
                       "a pattern is a power of two within the limit, and divides the size and the address"};
constexpr Rule IMAGE_LIMITS{"ze_image_desc_t", "an image is within the device's limits, and has no mipmaps"};
constexpr Rule IMAGE_REGION{"ze_image_region_t",
                            "a region is part of the image, with a depth of 1 in 1D and 2D"};
constexpr Rule IMAGE_PITCH{THIS_CALL, "a pitch is 0, or at least the size of a row or slice"};
constexpr Rule IMAGE_WRITE{"ze_image_desc_t", "an image is read-only for kernels by default"};

// Modules and kernels.
constexpr Rule MODULE_INPUT{"ze_module_desc_t", "the input must be a whole module in the stated format"};
constexpr Rule SPIRV_KERNELS{"SPIR-V Programming Guide", "the execution model must be Kernel"};
constexpr Rule BINARY_SIZE{"zeModuleGetNativeBinary", "the caller's buffer receives the whole binary"};
constexpr Rule MODULE_DEVICE{"zeModuleCreate", "a module runs only on its device and on its sub-devices"};
constexpr Rule ARGUMENTS{"zeKernelSetArgumentValue",
                         "a launch uses a value of the right type for each parameter"};
constexpr Rule ARGUMENT_SIZE{"ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE",
                             "the size must match the kernel"};
constexpr Rule GROUP_SIZE{"ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION",
                          "a group size must be valid for the kernel and the device"};
constexpr Rule GLOBAL_SIZE{"ZE_RESULT_ERROR_INVALID_GLOBAL_WIDTH_DIMENSION", "a global size must be valid"};
constexpr Rule COMPUTE_LIST{THIS_CALL, "only a list of a compute group launches kernels"};
constexpr Rule LOCAL_MEMORY{"ze_device_compute_properties_t",
                            "a group has at most maxSharedLocalMemory bytes"};
constexpr Rule COOPERATIVE{"zeKernelSuggestMaxCooperativeGroupCount",
                           "the device supports at most the suggested count of cooperative groups"};

}  // namespace rule
}  // namespace cpu_driver
