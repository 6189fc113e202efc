#include "violation.h"

#include <atomic>
#include <cstdarg>

namespace cpu_driver {

static std::atomic<uint64_t> violations, warnings;

void fail(ze_result_t result) { throw Failure{result}; }

void report(const Rule& rule, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_violation, sizeof last_violation, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cpu_driver: %s: %s. Rule (%s): %s.\n", current_function, last_violation,
            rule.source ? rule.source : current_function, rule.text);
    ++violations;
}

void report(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_violation, sizeof last_violation, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cpu_driver: %s: %s\n", current_function, last_violation);
    ++violations;
}

void warn(const char* format, ...) {
    if (settings.lenient && !settings.verbose) return;
    char message[sizeof last_violation];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cpu_driver %s: %s: %s\n", settings.lenient ? "note" : "warning", current_function,
            message);
    warnings += !settings.lenient;
}

void check_extensions(uint32_t stype, const void* next, bool is_descriptor) {
    // The SYCL runtime passes this without checking for support. It only permits the use of a copy engine.
    constexpr uint32_t INTEL_COPY_OFFLOAD_HINT = 0x0003001b;
    // Intel's GPU driver announces no extension for this query. Untouched flags mean no 2D block loads.
    constexpr uint32_t INTEL_BLOCK_ARRAY_PROPERTIES = 0x00030007;
    constexpr std::pair<uint32_t, uint32_t> supported[] = {
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ZE_STRUCTURE_TYPE_EU_COUNT_EXT},
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT},
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, ZE_STRUCTURE_TYPE_EU_COUNT_EXT},
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT},
        {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC},
        {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC},
        {ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES, ZE_STRUCTURE_TYPE_FLOAT_ATOMIC_EXT_PROPERTIES},
        {ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES, ZE_STRUCTURE_TYPE_DRIVER_MEMORY_FREE_EXT_PROPERTIES},
        {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC},
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, INTEL_BLOCK_ARRAY_PROPERTIES},
        {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, INTEL_COPY_OFFLOAD_HINT},
        {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, INTEL_COPY_OFFLOAD_HINT},
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES},
        {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES},
        {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC},
        {ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC, ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC},
        {ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC, ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC},
        {ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC, ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC},
        {ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC, ZE_STRUCTURE_TYPE_MUTABLE_GLOBAL_OFFSET_EXP_DESC},
        {LAUNCH_PARAMETERS, ZE_STRUCTURE_TYPE_COMMAND_LIST_APPEND_PARAM_COOPERATIVE_DESC},
        {ZE_STRUCTURE_TYPE_MODULE_DESC, ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC},
        {ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES, ZE_STRUCTURE_TYPE_KERNEL_PREFERRED_GROUP_SIZE_PROPERTIES},
        {ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES, ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES},
        {ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES, ZES_STRUCTURE_TYPE_DEVICE_EXT_PROPERTIES},
        {ZES_STRUCTURE_TYPE_POWER_PROPERTIES, ZES_STRUCTURE_TYPE_POWER_EXT_PROPERTIES},
    };
    while (auto link = static_cast<const ze_base_desc_t*>(next)) {
        next = link->pNext;
        std::pair<uint32_t, uint32_t> pair{stype, link->stype};
        if (std::count(std::begin(supported), std::end(supported), pair)) continue;
        warn("the extension with stype %#x is not supported here", pair.second);
        if (is_descriptor) FAIL(UNSUPPORTED_FEATURE);
    }
}

CPU_DRIVER_EXPORT uint64_t l0pyCpuDriverViolations() { return violations; }

CPU_DRIVER_EXPORT uint64_t l0pyCpuDriverWarnings() { return warnings; }

}  // namespace cpu_driver
