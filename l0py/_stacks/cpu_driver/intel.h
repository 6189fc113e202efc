// With L0PY_CPU_DRIVER_INTEL=product:build, this driver poses as that build of Intel's driver on that GPU.
// This file describes the pose, and which features work in which version of a driver.
#pragma once

#include <cstdint>

namespace cpu_driver {

constexpr uint32_t INTEL_VENDOR_ID = 0x8086;

struct Product {
    const char* name;
    uint32_t ip_version;
    bool integrated;
    bool cuts_offsets;  // truncates offsets to 32 bits, unless the module was built for buffers over 4 GB
    uint32_t mutable_flags;
};

struct Pose {
    Pose();  // reads the environment

    const Product* product = nullptr;  // null unless the driver poses
    uint32_t build = 0;                // 0 poses as a driver that was packaged without its build number
};

inline const Pose pose;

struct Feature {
    uint32_t build;      // the first build of Intel's driver in which the feature works
    uint32_t intel_api;  // without a build number: the lowest minor API version that implies such a build
    uint32_t api;        // when not posing: the first minor API version in which it works
};

constexpr uint32_t NEVER = UINT32_MAX;
constexpr Feature SYSMAN_INIT{25812, 5, 5};
constexpr Feature LIST_SYNCHRONIZE{26516, 5, 6};
constexpr Feature IN_ORDER_IMMEDIATE_LISTS{26918, 5, 7};
constexpr Feature STATUS_SEES_HANGS{26918, 5, 5};
constexpr Feature IN_ORDER_RECORDED_LISTS{27191, 5, 7};
constexpr Feature PREFER_SYSTEM{27191, 5, 0};
constexpr Feature COUNTER_BASED_CONVERSION{27912, 5, NEVER};
constexpr Feature PRINTF_AT_HOST_WAITS{27912, 5, NEVER};
constexpr Feature MUTABLE_LISTS{34303, 13, 9};
constexpr Feature DEFAULT_CONTEXT{36015, 14, 14};

bool works(const Feature& feature);

}  // namespace cpu_driver
