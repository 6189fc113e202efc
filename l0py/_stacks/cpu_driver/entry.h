// The wrapper around every entry point: it takes the lock, counts calls, checks the threading rules and
// injects faults. build.py puts each function of namespace `api` into its slot of the loader's tables. A
// function that returns void reports success unless it throws.
#pragma once

#include <type_traits>

#include "intel.h"
#include "violation.h"

namespace cpu_driver {

enum Trait : uint32_t {
    RELEASES = 1,      // does its work even when a fault is injected
    NEEDS_DEVICE = 2,  // fails once the device is lost
    EXCLUSIVE = 4,     // only one thread at a time may use the handle in its first argument
    LAUNCHES = 8,      // reads the kernel in its second argument
    SYSMAN = 16,
    WATCHES = 32,  // waits or queries a status, and decides for itself whether it notices a hang
    INITIALIZES = 64,
    EXTENSION = 128,  // zeDriverGetExtensionFunctionAddress finds it
};

struct Function {
    Function(const char* name, uint32_t since, uint32_t traits, const Feature* feature);
    bool offered(ze_api_version_t loader_version) const;

    const char* name;
    uint32_t since, traits;
    const Feature* feature;  // if not null, decides whether it is offered, instead of the API version
    uint64_t calls = 0;
    void* address = nullptr;  // null unless it is offered
    Function* next;
};

void* extension_function(const char* name);

ze_result_t dispatch(Function& function, const void* first, const void* second, ze_result_t (*body)(void*),
                     void* closure);

template <class T>
const void* as_handle(T value) {
    if constexpr (std::is_convertible_v<T, const void*>) return value;
    return nullptr;
}

template <auto implementation, Function& function, class Result, class... Arguments>
Result entry(Arguments... arguments) {
    const void* handles[] = {as_handle(arguments)..., nullptr};
    Result returned{};
    auto body = [&] {
        if constexpr (std::is_void_v<decltype(implementation(arguments...))>)
            implementation(arguments...);
        else
            returned = implementation(arguments...);
        if constexpr (std::is_pointer_v<Result>)
            return ZE_RESULT_SUCCESS;
        else
            return returned;
    };
    auto run = [](void* closure) { return (*static_cast<decltype(body)*>(closure))(); };
    ze_result_t result = dispatch(function, handles[0], handles[1], run, &body);
    if constexpr (std::is_pointer_v<Result>)
        return returned;
    else
        return result;
}

}  // namespace cpu_driver
