// The settings that are read from the environment once, when the driver is loaded.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace cpu_driver {

inline uint32_t number_from(const char* variable, uint32_t fallback) {
    const char* text = getenv(variable);
    return text && *text ? strtoul(text, nullptr, 10) : fallback;
}

inline uint32_t minor_version_from(const char* variable, uint32_t newest) {
    const char* text = getenv(variable);
    return text && !strncmp(text, "1.", 2) ? std::min<uint32_t>(atoi(text + 2), newest) : newest;
}

inline bool is_set_to(const char* variable, const char* value) {
    const char* text = getenv(variable);
    return text && !strcmp(text, value);
}

inline const struct Settings {
    // The lenient mode, `gpu`: the device reports itself as a GPU, and the driver accepts what Intel's
    // accepts. The default is the strict mode.
    bool lenient = is_set_to("L0PY_CPU_DRIVER_MODE", "gpu");
    bool verbose = number_from("L0PY_CPU_DRIVER_VERBOSE", 0);
    uint32_t minor_version = minor_version_from("L0PY_CPU_DRIVER_API", 17);
    uint32_t devices = number_from("L0PY_CPU_DRIVER_DEVICES", 1);
    uint32_t sub_devices = number_from("L0PY_CPU_DRIVER_SUB_DEVICES", 0);
    bool npu = number_from("L0PY_CPU_DRIVER_NPU", 0);
    bool sysman = number_from("L0PY_CPU_DRIVER_SYSMAN", 1);
    bool list_leaks = number_from("L0PY_CPU_DRIVER_LEAKS", 0);
    bool protect_memory = number_from("L0PY_CPU_DRIVER_PROTECT", 1);
} settings;

}  // namespace cpu_driver
