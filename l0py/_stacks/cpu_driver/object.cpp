#include "object.h"

#include <cstring>
#include <deque>
#include <unordered_map>

namespace cpu_driver {

// Handles lie outside the address space of a process, so that code which dereferences one faults.
constexpr uintptr_t FIRST_HANDLE = uintptr_t(0x0c90) << 48;
static uintptr_t next_handle = FIRST_HANDLE;
static auto& objects = immortal<std::unordered_map<uintptr_t, Ref<Object>>>();
// For error messages: the most recently destroyed objects, oldest first, each with the call that destroyed
// it.
constexpr size_t REMEMBERED = 4096;
static auto& destroyed = immortal<std::deque<std::pair<uintptr_t, CallName>>>();

static std::string destroyer_of(uintptr_t id) {
    for (auto& [other, call] : destroyed)
        if (other == id) return call.text();
    return "a call long ago";
}

uintptr_t next_id() { return next_handle; }

void enrol(const Ref<Object>& object, const char* kind, Ref<Object> parent) {
    object->kind = kind;
    object->id = next_handle;
    next_handle += 16;
    if (parent) {
        object->context = parent->context;
        parent->children += !object->owned_by_driver;
        object->parent = std::move(parent);
    }
    objects.emplace(object->id, object);
}

const Ref<Object>& look_up(const void* handle, const char* kind) {
    REQUIRE(handle, INVALID_NULL_HANDLE, HANDLE, "the %s handle is null", kind);
    auto id = reinterpret_cast<uintptr_t>(handle);
    auto found = objects.find(id);
    if (found == objects.end()) {
        REQUIRE(id >= FIRST_HANDLE && id < next_handle, INVALID_ARGUMENT, HANDLE,
                "%s %p is not a handle of this driver", kind, handle);
        report(rule::RELEASED, "%s %p was already destroyed, by %s", kind, handle, destroyer_of(id).c_str());
        FAIL(INVALID_ARGUMENT);
    }
    REQUIRE(!strcmp(found->second->kind, kind), INVALID_ARGUMENT, HANDLE, "handle %p is of kind %s, not %s",
            handle, found->second->kind, kind);
    Object* context = found->second->context;
    REQUIRE_IF_STRICT(!context || context->alive, INVALID_ARGUMENT, DEAD_CONTEXT,
                      "the %s's context was already destroyed, by %s", kind,
                      context->released_by.text().c_str());
    return found->second;
}

void destroy(Object& object) {
    // The specification requires that queues, event pools and modules outlive their children, but not
    // contexts.
    REQUIRE_IF_STRICT(!object.children || object.context == &object, HANDLE_OBJECT_IN_USE, CHILDREN,
                      "the %s still has %zu live object(s) made from it", object.kind, object.children);
    REQUIRE_IF_STRICT(!object.in_flight || device_lost, HANDLE_OBJECT_IN_USE, IN_USE,
                      "the %s is in use by work in flight", object.kind);
    REQUIRE(!object.host_waiters, HANDLE_OBJECT_IN_USE, THREADS, "another thread is waiting on the %s",
            object.kind);
    object.alive = false;
    object.released_by = {current_function, current_call};
    destroyed.emplace_back(object.id, object.released_by);
    if (destroyed.size() > REMEMBERED) destroyed.pop_front();
    if (object.parent) object.parent->children -= !object.owned_by_driver;
    objects.erase(uintptr_t(object.id));
}

bool is_busy(const Object& context) {
    return !device_lost && std::any_of(objects.begin(), objects.end(), [&](auto& item) {
        return item.second->context == &context && item.second->in_flight;
    });
}

void check_same_context(const Object& user, const Object& used) {
    REQUIRE_IF_STRICT(user.context == used.context, INVALID_ARGUMENT, SAME_CONTEXT,
                      "the %s belongs to another context than the %s", used.kind, user.kind);
}

void list_leaks() {
    std::lock_guard guard(driver_lock);
    for (auto& [id, object] : objects)
        if (!object->owned_by_driver)
            fprintf(stderr, "cpu_driver: leaked %s %p\n", object->kind, object->handle());
}

CPU_DRIVER_EXPORT uint64_t l0pyCpuDriverLiveObjects() {
    std::lock_guard guard(driver_lock);
    return std::count_if(objects.begin(), objects.end(),
                         [](auto& item) { return !item.second->owned_by_driver; });
}

}  // namespace cpu_driver
