// Reads the kernels' signatures and the linkage from SPIR-V, since OpenCL can't describe such a module's
// parameters.
#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "violation.h"

namespace cpu_driver {

using Words = std::vector<uint32_t>;
using Size3 = std::array<uint32_t, 3>;

struct Parameter {
    enum Kind { VALUE, GLOBAL, LOCAL, IMAGE, SAMPLER } kind = VALUE;
    size_t size = 0;  // 0 where the module doesn't fix it
    uint32_t image_dimensions = 0;
    bool image_array = false, writes_image = false;
};

struct Signature {
    std::vector<Parameter> parameters;
    Size3 group_size{};  // zeros unless required
    uint32_t sub_group_size = 0;
};

struct Spirv {
    // Copies a module, with the constants' values written over their defaults.
    Spirv(const uint8_t* bytes, size_t size, const ze_module_constants_t* constants);

    // The module without the declarations that only a GPU's compiler accepts.
    Words for_opencl();

    Words words;
    std::map<std::string, Signature> kernels;
    std::set<std::string> imports, exports;
    bool prints = false;  // some function of the module calls printf
    bool esimd = false;
};

}  // namespace cpu_driver
