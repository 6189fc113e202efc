// The settings that choose how the driver behaves, as opposed to which features it offers (settings.h).
// Unlike those, a test can change these while the process runs.
#pragma once

#include <cstdint>

#include "intel.h"  // `pose` must be initialized first, since some defaults here depend on it.

namespace cpu_driver {

// A quirk is something that Intel's GPU driver does, and that the specification wouldn't lead you to expect.
// This driver imitates those that L0PY_CPU_DRIVER_QUIRKS names.
enum Quirk : uint32_t {
    DROPPED_WAITS,
    DROPPED_BARRIERS,
    DEAD_LISTS,
    BLOCKING_RELEASES,
    BLOCKING_EXIT,
    SPINNING_FENCES,
    INLINE_COPIES,
    UNPINNED_SOURCES,
    MIGRATION,
    QUIRKS
};

struct Behaviour {
    Behaviour();  // reads the environment

    bool serial_engines = false;
    uint32_t quirks = 0;         // one bit for each Quirk
    uint32_t mutable_flags = 0;  // what the device can update in a mutable list
    // The largest copies, in bytes, that are made inside the append. The first index is 0 for system memory
    // and 1 for host allocations. The second is 0 for copies to the device and 1 for copies from it.
    uint64_t copy_limits[2][2] = {{4 << 20, 1 << 10}, {50 << 10, 128}};
};

inline Behaviour behaviour;

inline bool has_quirk(Quirk quirk) { return behaviour.quirks >> quirk & 1; }

}  // namespace cpu_driver
