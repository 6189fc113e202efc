// How a call fails, and the checks that every kind of object shares.
#pragma once

#include <level_zero/zes_api.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

#include "rules.h"
#include "settings.h"

#define CPU_DRIVER_EXPORT extern "C" __attribute__((visibility("default")))

// Checks a rule of the specification. If the caller broke it: print a report, count it, and fail the call.
#define REQUIRE(condition, error, name, ...) \
    ((condition) ? void() : (cpu_driver::report(cpu_driver::rule::name, __VA_ARGS__), FAIL(error)))

// Like REQUIRE, for a rule that Intel's driver doesn't enforce. The lenient mode only warns and continues, so
// the code that follows must be safe even if the condition is false.
#define REQUIRE_IF_STRICT(condition, error, name, ...) \
    ((condition) ? void()                              \
     : cpu_driver::settings.lenient                    \
         ? cpu_driver::warn(__VA_ARGS__)               \
         : (cpu_driver::report(cpu_driver::rule::name, __VA_ARGS__), FAIL(error)))

#define WARN_UNLESS(condition, ...) ((condition) ? void() : cpu_driver::warn(__VA_ARGS__))

// Fails the call without a violation, for errors that a correct program can meet, such as running out of
// memory.
#define FAIL(error) cpu_driver::fail(ZE_RESULT_ERROR_##error)

// Dereferences a pointer to a structure, after checking that it isn't null and has the given stype.
#define TYPED(pointer, stype) cpu_driver::typed(pointer, stype, #stype)
#define BLANK(pointer, stype) cpu_driver::blank(TYPED(pointer, stype))
#define DEREF(pointer) cpu_driver::deref(pointer, #pointer)

namespace cpu_driver {

struct Failure {
    ze_result_t result;
};

inline thread_local const char* current_function = "";
inline thread_local uint64_t current_call = 0;  // counts the calls of that function, from 1
inline thread_local char last_violation[512];

[[noreturn]] void fail(ze_result_t result);
[[gnu::format(printf, 2, 3)]] void report(const Rule& rule, const char* format, ...);
// For a fault that no rule covers: a mistyped setting, or an error of the OpenCL runtime.
[[gnu::format(printf, 1, 2)]] void report(const char* format, ...);
// For something that the specification allows, but that often causes races or wrong results. The lenient mode
// doesn't count warnings, and prints them only with L0PY_CPU_DRIVER_VERBOSE.
[[gnu::format(printf, 1, 2)]] void warn(const char* format, ...);

template <class T>
T& deref(T* pointer, const char* name) {
    REQUIRE(pointer, INVALID_NULL_POINTER, POINTER, "%s is null", name);
    return *pointer;
}

// Checks a pNext chain. An unsupported extension gives a warning. On a descriptor it also fails the call; on
// a structure that the driver fills in, it is left untouched.
void check_extensions(uint32_t stype, const void* next, bool is_descriptor);
// Placeholder stypes for a pNext chain that is passed as a function's argument, and not in a structure.
constexpr uint32_t OTHER_PARAMETERS = 0, LAUNCH_PARAMETERS = UINT32_MAX;

template <class T>
T& typed(T* pointer, uint32_t stype, const char* name) {
    REQUIRE(pointer, INVALID_NULL_POINTER, POINTER, "the structure of type %s is null", name);
    REQUIRE_IF_STRICT(uint32_t(pointer->stype) == stype, INVALID_ARGUMENT, STYPE, "stype is %#x, not %s",
                      pointer->stype, name);
    // A caller who left stype uninitialized may have left pNext uninitialized too.
    if (uint32_t(pointer->stype) == stype) check_extensions(stype, pointer->pNext, std::is_const_v<T>);
    return *pointer;
}

// Clears an output structure, except for the two fields that belong to the caller.
template <class T>
T& blank(T& output) {
    T cleared{};
    cleared.stype = output.stype;
    cleared.pNext = output.pNext;
    return output = cleared;
}

template <class T>
T* extension(const void* next, uint32_t stype) {
    auto link = static_cast<const ze_base_desc_t*>(next);
    while (link && uint32_t(link->stype) != stype) link = static_cast<const ze_base_desc_t*>(link->pNext);
    return static_cast<T*>(const_cast<void*>(static_cast<const void*>(link)));
}

// Implements Level Zero's two-call enumeration: updates *count, and returns how many items to write.
inline uint32_t to_write(uint32_t* count, const void* items, size_t available) {
    bool asks_count = DEREF(count) == 0;
    if (asks_count || *count > available) *count = available;
    return asks_count || !items ? 0 : *count;
}

// The same for a string. The size includes the terminator.
template <class Size>
void write_text(const std::string& text, Size* size, char* out) {
    if (out && DEREF(size)) snprintf(out, *size, "%s", text.c_str());
    if (!out || DEREF(size) == 0 || *size > text.size()) DEREF(size) = text.size() + 1;
}

inline void check_flags(uint32_t flags, uint32_t known) {
    REQUIRE(!(flags & ~known), INVALID_ENUMERATION, ENUMERATION, "unknown flags %#x", flags & ~known);
}

inline bool is_power_of_two(size_t value) { return value && !(value & (value - 1)); }

}  // namespace cpu_driver
