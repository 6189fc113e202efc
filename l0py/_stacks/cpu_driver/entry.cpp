#include "entry.h"

#include "fault.h"
#include "object.h"
#include "process.h"
#include "settings.h"

namespace cpu_driver {

static Function* functions = nullptr;

Function::Function(const char* name, uint32_t since, uint32_t traits, const Feature* feature)
    : name(name), since(since), traits(traits), feature(feature), next(functions) {
    functions = this;
}

bool Function::offered(ze_api_version_t loader_version) const {
    if (since > ZE_MINOR_VERSION(loader_version)) return false;
    return feature ? works(*feature) : since <= settings.minor_version;
}

void* extension_function(const char* name) {
    for (Function* function = functions; function; function = function->next)
        if (!strcmp(function->name, name) && function->traits & EXTENSION) return function->address;
    return nullptr;
}

// Marks a handle as being used by a call, to detect two threads that use it at once. Claims are made before
// driver_lock is taken, under a lock of their own, since driver_lock would serialize the calls and hide that.
class Claim {
public:
    Claim(const void* handle, bool exclusive)
        : handle(handle), exclusive(exclusive), function(current_function) {
        if (!handle) return;
        std::lock_guard guard(lock);
        for (Claim* other : claims)
            REQUIRE_IF_STRICT(other->handle != handle || !(exclusive || other->exclusive),
                              HANDLE_OBJECT_IN_USE, THREADS, "another thread is in %s with the same handle",
                              other->function);
        claims.push_back(this);
    }

    ~Claim() {
        if (!handle) return;
        std::lock_guard guard(lock);
        claims.erase(std::find(claims.begin(), claims.end(), this));
    }

private:
    static inline std::mutex lock;
    static inline auto& claims = immortal<std::vector<Claim*>>();
    const void* handle;
    bool exclusive;
    const char* function;
};

ze_result_t dispatch(Function& function, const void* first, const void* second, ze_result_t (*body)(void*),
                     void* closure) try {
    Call call;
    current_function = function.name;
    if (in_forked_child && function.traits & INITIALIZES) {
        warn("the OpenCL runtime under this driver can't start again in a forked child");
        return ZE_RESULT_ERROR_UNINITIALIZED;
    }
    REQUIRE(!in_forked_child, UNINITIALIZED, FORK, "called in a forked child");
    Claim own(function.traits & EXCLUSIVE ? first : nullptr, true);
    Claim kernel(function.traits & LAUNCHES ? second : nullptr, false);
    std::lock_guard guard(driver_lock);
    current_call = ++function.calls;
    if (ze_result_t injected = injected_fault(function.name)) {
        if (function.traits & RELEASES) body(closure);
        return injected;
    }
    if (function.traits & SYSMAN && !settings.sysman) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    if (function.traits & NEEDS_DEVICE && device_lost && !(function.traits & WATCHES && device_hung))
        return ZE_RESULT_ERROR_DEVICE_LOST;
    return body(closure);
} catch (const Failure& failure) {
    return failure.result;
} catch (const std::bad_alloc&) {
    return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
}

CPU_DRIVER_EXPORT uint64_t l0pyCpuDriverCalls(const char* name) {
    std::lock_guard guard(driver_lock);
    uint64_t calls = 0;
    for (Function* function = functions; function; function = function->next)
        if (!name || !strcmp(function->name, name)) calls += function->calls;
    return calls;
}

}  // namespace cpu_driver
