#pragma once

#include <array>

#include "context.h"

namespace cpu_driver {

struct Image : Object {
    static constexpr const char* KIND = "image";
    ~Image() override;

    cl_mem opencl = nullptr;
    cl_image_format format{};
    size_t pixel_size = 0;
    uint32_t dimensions = 0;
    bool arrayed = false;
    std::array<size_t, 3> extent{1, 1, 1};  // in an image array, the next axis counts the layers
    bool writable = false;
};

}  // namespace cpu_driver
