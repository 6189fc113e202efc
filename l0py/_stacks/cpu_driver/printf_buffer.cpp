#include "printf_buffer.h"

#include <utility>

#include "object.h"

namespace cpu_driver {

// Set only while `stdout` is diverted. Guarded by the driver's lock.
static FILE* real_stdout = nullptr;

// The runtime prints through the C library's `stdout`. Redirecting that stream, and not file descriptor 1,
// avoids capturing what Python prints meanwhile.
void PrintfBuffer::collect(const std::function<void()>& run) {
    static std::mutex one_at_a_time;
    std::lock_guard turn(one_at_a_time);
    static char* bytes;
    static size_t size;
    // Never closed, since another thread may still be writing to it.
    static FILE* memory = open_memstream(&bytes, &size);
    struct Diversion {
        std::string& text;
        Diversion(std::string& text) : text(text) {
            std::lock_guard guard(driver_lock);
            real_stdout = std::exchange(stdout, memory);
        }
        ~Diversion() {
            std::lock_guard guard(driver_lock);
            stdout = std::exchange(real_stdout, nullptr);
            fflush(memory);
            text.append(bytes, size);
            rewind(memory);
        }
    } diversion(text);
    run();
}

void PrintfBuffer::print() {
    FILE* out = real_stdout ? real_stdout : stdout;
    fwrite(text.data(), 1, text.size(), out);
    fflush(out);
    text.clear();
}

}  // namespace cpu_driver
