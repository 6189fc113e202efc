#include "migration.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>

namespace cpu_driver {

struct Pages {
    size_t size;
    enum { ON_HOST, ON_DEVICE, CONCEALED } state = ON_HOST;
};

// A thread may fault while it holds driver_lock, so the handler uses this separate lock. It can't deadlock on
// it, because no thread touches the program's memory while holding it.
static std::mutex migration_lock;
static auto& migrating = immortal<std::map<char*, Pages>>();
static std::atomic<uint64_t> migrations;
static struct sigaction previous_handler;

static void migrate_to_host(int number, siginfo_t* fault, void*) {
    std::lock_guard guard(migration_lock);
    auto address = static_cast<char*>(fault->si_addr);
    if (auto next = migrating.upper_bound(address); next != migrating.begin()) {
        if (auto& [base, pages] = *std::prev(next); address < base + pages.size) {
            if (pages.state != Pages::CONCEALED) return;  // Another thread has just mapped them.
            mprotect(base, pages.size, PROT_READ | PROT_WRITE);
            pages.state = Pages::ON_HOST;
            ++migrations;
            return;
        }
    }
    // This is not a migration. The fault happens again on return, and then goes to the previous handler.
    sigaction(number, &previous_handler, nullptr);
    if (fault->si_code <= 0) raise(number);  // A signal sent with kill() doesn't repeat by itself.
}

void start_migrating(const Allocation& allocation) {
    static std::once_flag once;
    std::call_once(once, [] {
        struct sigaction handler{};
        handler.sa_sigaction = migrate_to_host;
        handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
        sigaction(SIGSEGV, &handler, &previous_handler);
    });
    size_t page = sysconf(_SC_PAGESIZE);
    std::lock_guard guard(migration_lock);
    migrating[allocation.base] = {(allocation.size + page - 1) / page * page};
}

void stop_migrating(const Allocation& allocation) {
    std::lock_guard guard(migration_lock);
    migrating.erase(allocation.base);
}

void migrate_to_device(const Allocation& allocation) {
    std::lock_guard guard(migration_lock);
    auto found = migrating.find(allocation.base);
    if (found == migrating.end()) return;
    Pages& pages = found->second;
    if (pages.state == Pages::ON_HOST) ++migrations;
    if (pages.state == Pages::CONCEALED) mprotect(allocation.base, pages.size, PROT_READ | PROT_WRITE);
    pages.state = Pages::ON_DEVICE;
}

void conceal_migrated_memory() {
    std::lock_guard guard(migration_lock);
    for (auto& [base, pages] : migrating)
        if (pages.state == Pages::ON_DEVICE && !mprotect(base, pages.size, PROT_NONE))
            pages.state = Pages::CONCEALED;
}

CPU_DRIVER_EXPORT uint64_t l0pyCpuDriverMigrations() { return migrations; }

}  // namespace cpu_driver
