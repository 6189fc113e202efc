// Handles and lifetimes. A handle is a number that is never reused, so a stale one is always recognised.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "violation.h"

namespace cpu_driver {

template <class T>
using Ref = std::shared_ptr<T>;

// Creates an object that is never destroyed, for state that the engine threads may still use during exit.
template <class T>
T& immortal() {
    return *new T();
}

// Guards all state. Every entry point holds it, except while it waits or compiles.
inline std::mutex driver_lock;

struct Unlocked {
    Unlocked() { driver_lock.unlock(); }
    ~Unlocked() { driver_lock.lock(); }
};

inline bool device_lost = false;
// A hung device runs nothing. It counts as lost only once a call has noticed the hang.
inline bool device_hung = false;

struct Ring;

// One call of an entry point, as a report names it: "call 3 of zeMemFree".
struct CallName {
    const char* function = "";
    uint64_t number = 0;

    std::string text() const { return "call " + std::to_string(number) + " of " + function; }
};

struct Object : std::enable_shared_from_this<Object> {
    virtual ~Object() = default;

    const char* kind = nullptr;
    uintptr_t id = 0;
    Ref<Object> parent;
    Object* context = nullptr;
    bool alive = true;
    CallName released_by;
    bool owned_by_driver = false;
    size_t children = 0;
    size_t in_flight = 0;  // references from submitted commands that have not finished
    size_t host_waiters = 0;
    // each ring's last task that used it; see note_submission()
    std::map<Ref<Ring>, uint64_t> last_submissions;

    void* handle() const { return reinterpret_cast<void*>(id); }

    template <class Handle>
    void write_handle(Handle* out) const {
        *out = static_cast<Handle>(handle());
    }
};

// The id that the next object will get. It is above that of every object so far.
uintptr_t next_id();
void enrol(const Ref<Object>& object, const char* kind, Ref<Object> parent);
const Ref<Object>& look_up(const void* handle, const char* kind);
void destroy(Object& object);
// Whether work in flight uses any object of this context.
bool is_busy(const Object& context);
void check_same_context(const Object& user, const Object& used);
void list_leaks();

// Gives a fully built object its handle. Nothing may fail after this, or the object would leak.
template <class T, class Handle>
void publish(const Ref<T>& object, Ref<Object> parent, Handle* out) {
    REQUIRE(out, INVALID_NULL_POINTER, POINTER, "the pointer for the new handle is null");
    enrol(object, T::KIND, std::move(parent));
    object->write_handle(out);
}

template <class T>
Ref<T> make_permanent() {
    auto object = std::make_shared<T>();
    object->owned_by_driver = true;
    enrol(object, T::KIND, nullptr);
    return object;
}

template <class T>
Ref<T> get(const void* handle) {
    return std::static_pointer_cast<T>(look_up(handle, T::KIND));
}

template <class T, class Handle>
void write_handles(const std::vector<Ref<T>>& objects, uint32_t* count, Handle* out) {
    for (uint32_t i = 0, n = to_write(count, out, objects.size()); i < n; ++i)
        objects[i]->write_handle(out + i);
}

}  // namespace cpu_driver
