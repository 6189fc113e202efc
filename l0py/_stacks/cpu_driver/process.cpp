#include "process.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "behaviour.h"
#include "scheduler.h"
#include "settings.h"

namespace cpu_driver {

[[gnu::destructor]] static void list_leaks_on_request() {
    if (settings.list_leaks && !in_forked_child) list_leaks();
}

static std::atomic<int> calls_in_progress;
static std::atomic<bool> exiting;
static thread_local bool is_exiting_thread;

Call::Call() {
    ++calls_in_progress;
    if (!exiting || is_exiting_thread) return;
    --calls_in_progress;
    for (;;) pause();
}

Call::~Call() { --calls_in_progress; }

static void at_exit(int status, void*) {
    if (has_quirk(BLOCKING_EXIT) && !in_forked_child) {
        std::lock_guard guard(driver_lock);
        drain_shared_rings();
    }
    is_exiting_thread = exiting = true;
    if (!in_forked_child && stop_engines() && !calls_in_progress) return;
    // Skip the OpenCL runtime's destructors. They crash if a kernel is running or another thread is in a
    // call, and in a forked child they wait for threads that don't exist there.
    list_leaks_on_request();
    fflush(nullptr);
    _exit(status);
}

void guard_exit() {
    [[maybe_unused]] static int once = pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
    on_exit(at_exit, nullptr);
}

}  // namespace cpu_driver
