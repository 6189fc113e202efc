// On a GPU, a kernel's printf writes to a buffer, which the driver prints only at certain host calls.
#pragma once

#include <functional>
#include <string>

namespace cpu_driver {

class PrintfBuffer {
public:
    // Calls `run`, and captures what the OpenCL runtime prints meanwhile. Called without the driver's lock.
    void collect(const std::function<void()>& run);
    // Prints the captured text, and clears it.
    void print();

private:
    std::string text;  // guarded by the driver's lock
};

}  // namespace cpu_driver
