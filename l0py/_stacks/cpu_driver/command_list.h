#pragma once

#include "scheduler.h"

namespace cpu_driver {

struct MutableLaunch;

struct CommandList : Stream {
    static constexpr const char* KIND = "command list";
    bool immediate = false;
    bool closed = false;
    // Lists with this id or a higher one were created after this one was destroyed. See drops_wait().
    uintptr_t first_heir = UINTPTR_MAX;
    std::vector<Ref<const Command>> commands;

    bool is_mutable = false;
    bool awaits_launch = false;                  // a command id was taken, and its launch is not yet appended
    std::vector<Ref<MutableLaunch>> identified;  // indexed by command id - 1
    std::set<uint64_t> updated;                  // the ids that were updated since the last close
};

// Builds one command. Nothing reaches the list before finish(), so a failed check leaves the list unchanged.
struct Append {
    Append(ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t wait_count,
           ze_event_handle_t* waits);
    explicit Append(Ref<CommandList> list) : list(std::move(list)) {}  // for a command that replaces another

    void hold(Ref<Object> object);
    void touch(const Ref<Allocation>& allocation);  // null for system memory
    Ref<Event> use_event(ze_event_handle_t handle);
    void finish(std::function<void(cl_command_queue)> work = nullptr);

    template <class T>
    Ref<T> use(const void* handle) {
        auto object = get<T>(handle);
        hold(object);
        return object;
    }

    Ref<CommandList> list;
    Ref<Command> command = std::make_shared<Command>();
};

}  // namespace cpu_driver
