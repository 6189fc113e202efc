// Imitates the migration of shared memory between the host and a discrete GPU. No byte really moves. While an
// allocation counts as being on the device and the device is idle, its pages are protected. The host's next
// access then faults, and the handler counts a migration back to the host.
#pragma once

#include "memory.h"

namespace cpu_driver {

void start_migrating(const Allocation& allocation);
void stop_migrating(const Allocation& allocation);

// Called just before a command that uses the allocation runs.
void migrate_to_device(const Allocation& allocation);
void conceal_migrated_memory();

}  // namespace cpu_driver
