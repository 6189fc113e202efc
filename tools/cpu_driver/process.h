// Exit and fork.
#pragma once

namespace cpu_driver {

inline bool in_forked_child = false;

// Has the engines stopped at exit, ahead of every destructor that the OpenCL runtime has registered so far.
void guard_exit();

}  // namespace cpu_driver
