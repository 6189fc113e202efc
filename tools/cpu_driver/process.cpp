#include "process.h"

#include <pthread.h>
#include <unistd.h>

#include "scheduler.h"
#include "settings.h"

namespace cpu_driver {

[[gnu::destructor]] static void list_leaks_on_request() {
    if (settings.list_leaks && !in_forked_child) list_leaks();
}

static void at_exit(int status, void*) {
    if (!in_forked_child && stop_engines()) return;
    // The OpenCL runtime's destructors crash under a running kernel, and in a child wait for threads it
    // lacks.
    list_leaks_on_request();
    fflush(nullptr);
    _exit(status);
}

void guard_exit() {
    [[maybe_unused]] static int once = pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
    on_exit(at_exit, nullptr);
}

}  // namespace cpu_driver
