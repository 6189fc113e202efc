#include "access_fault.h"

#include <signal.h>
#include <unistd.h>

#include "memory.h"

namespace cpu_driver {

static struct sigaction program_handler;

// Formats into a stack buffer and calls write(), since the fault may have interrupted malloc or stdio.
static void explain_access(const char* address) {
    auto found = allocation_near(address);
    if (!found) return;
    char line[256];
    int length = 0;
    auto [function, number] = found->released_by;
    if (!found->alive)
        length = snprintf(line, sizeof line,
                          "cpu_driver: SIGSEGV: the memory at %p was already freed, by call %zu of %s\n",
                          address, size_t(number), function);
    else if (address >= found->base + found->size)
        length = snprintf(line, sizeof line,
                          "cpu_driver: SIGSEGV: offset %td is past the end of an allocation of %zu\n",
                          address - found->base, found->size);
    else if (found->concealed)
        length = snprintf(line, sizeof line,
                          "cpu_driver: SIGSEGV: %p is device memory, which neither the host nor a kernel "
                          "without indirect access may dereference\n",
                          address);
    [[maybe_unused]] auto written = write(STDERR_FILENO, line, length);
}

static void on_access_fault(int number, siginfo_t* fault, void* state) {
    // The thread that faulted may hold the lock itself, so the wait for it has a limit.
    for (int attempt = 0; fault->si_code > 0 && attempt < 100; ++attempt, usleep(1000)) {
        if (std::unique_lock lock(driver_lock, std::try_to_lock); lock) {
            explain_access(static_cast<const char*>(fault->si_addr));
            break;
        }
    }
    if (program_handler.sa_flags & SA_SIGINFO) return program_handler.sa_sigaction(number, fault, state);
    // A real fault happens again when this handler returns. A signal sent with kill() must be raised again.
    sigaction(number, &program_handler, nullptr);
    if (fault->si_code <= 0) raise(number);
}

void explain_access_faults() {
    static std::once_flag once;
    std::call_once(once, [] {
        struct sigaction handler{};
        handler.sa_sigaction = on_access_fault;
        handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
        sigaction(SIGSEGV, &handler, &program_handler);
    });
}

}  // namespace cpu_driver
