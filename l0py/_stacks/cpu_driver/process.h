// Handles process exit and fork().
#pragma once

namespace cpu_driver {

inline bool in_forked_child = false;

// Registers an exit handler that stops the engines. It runs before every destructor that the OpenCL runtime
// has registered so far.
void guard_exit();

// Exists for the duration of each call of an entry point. Once the process is exiting, its constructor blocks
// every other thread forever.
struct Call {
    Call();
    ~Call();
};

}  // namespace cpu_driver
