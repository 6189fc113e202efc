#pragma once

#include "memory.h"
#include "program.h"

namespace cpu_driver {

struct Module : Object {
    static constexpr const char* KIND = "module";
    Ref<Device> device;
    Program program;
    std::string native_binary;  // cached, so that the call for its size and the call for its bytes agree
    std::set<Ref<Allocation>> globals;
    std::vector<Ref<Module>> libraries;  // linked dynamically

    cl_program linked() const;
};

}  // namespace cpu_driver
