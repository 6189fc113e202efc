// An update changes a copy of the launch. The next zeCommandListClose builds a new command from that copy.
#include "mutable_list.h"

#include <optional>

#include "behaviour.h"

namespace cpu_driver {

struct MutableLaunch {
    ze_mutable_command_exp_flags_t flags = 0;
    std::vector<Ref<Kernel>> kernels;  // the kernels that an update may switch to
    size_t index = 0;                  // among the list's commands
    std::optional<Launch> launch;      // empty until it is appended
    ze_group_count_t groups{};
    Ref<Event> signal;
    std::vector<Ref<Event>> waits;
};

// Collects the changes of one update call. They reach the list only in finish(), so a refused call changes
// nothing.
class Update {
public:
    explicit Update(ze_command_list_handle_t handle) : list(get<CommandList>(handle)) {
        REQUIRE(list->is_mutable, INVALID_ARGUMENT, MUTABLE, "the list is not mutable");
        REQUIRE_IF_STRICT(list->closed, INVALID_ARGUMENT, MUTABLE_CLOSED, "the list is still open");
        REQUIRE_IF_STRICT(!list->in_flight, HANDLE_OBJECT_IN_USE, IN_USE, "the list is still in flight");
    }

    MutableLaunch& edit(uint64_t id, ze_mutable_command_exp_flags_t flag) {
        REQUIRE(id - 1 < list->identified.size() && list->identified[id - 1]->launch, INVALID_ARGUMENT,
                MUTABLE, "no launch of the list has the id %lu", id);
        MutableLaunch& copy = copies.try_emplace(id, *list->identified[id - 1]).first->second;
        REQUIRE(copy.flags & flag, INVALID_ARGUMENT, MUTABLE_FLAGS,
                "the id %lu was taken without the flag %#x", id, flag);
        REQUIRE_IF_STRICT(behaviour.mutable_flags & flag, UNSUPPORTED_FEATURE, MUTABLE_FLAGS,
                          "the device doesn't report the flag %#x", flag);
        return copy;
    }

    void finish() {
        for (auto& [id, copy] : copies) {
            *list->identified[id - 1] = std::move(copy);
            list->updated.insert(id);
        }
    }

private:
    Ref<CommandList> list;
    std::map<uint64_t, MutableLaunch> copies;
};

static void check_named(const MutableLaunch& command, const Ref<Kernel>& kernel) {
    REQUIRE(std::count(command.kernels.begin(), command.kernels.end(), kernel), INVALID_KERNEL_NAME, MUTABLE,
            "%s was not named when the id was taken", kernel->name.c_str());
}

void identify_launch(Append& append, const Launch& launch, const ze_group_count_t& groups) {
    MutableLaunch& command = *append.list->identified.back();
    if (command.flags & ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION) check_named(command, launch.kernel);
    command.index = append.list->commands.size();
    command.launch = launch;
    command.groups = groups;
    command.signal = append.command->signal;
    command.waits = append.command->waits;
    append.list->awaits_launch = false;
}

void commit_updates(const Ref<CommandList>& list) {
    for (uint64_t id : list->updated) {
        MutableLaunch& command = *list->identified[id - 1];
        REQUIRE(command.launch->group_size[0], INVALID_ARGUMENT, MUTABLE,
                "the launch with the id %lu has a new kernel, but no new group size", id);
        Append append(list);
        append.command->function = list->commands[command.index]->function;
        auto use = [&](auto& event) { return append.use_event(ze_event_handle_t(event->handle())); };
        if (command.signal) append.command->signal = use(command.signal);
        for (auto& event : command.waits) append.command->waits.push_back(use(event));
        command.launch->join(append);
        append.command->work = [launch = *command.launch, groups = command.groups](cl_command_queue queue) {
            launch.enqueue(queue, groups);
        };
        list->commands[command.index] = append.command;
    }
    list->updated.clear();
}

static void apply_descriptor(Update& update, const ze_base_desc_t* link) {
    switch (link->stype) {
    case ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC: {
        auto desc = reinterpret_cast<const ze_mutable_kernel_argument_exp_desc_t*>(link);
        Launch& launch = *update.edit(desc->commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS).launch;
        Argument argument = launch.kernel->checked_argument(desc->argIndex, desc->argSize, desc->pArgValue);
        launch.arguments[desc->argIndex] = std::move(argument);
        break;
    }
    case ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC: {
        auto desc = reinterpret_cast<const ze_mutable_group_count_exp_desc_t*>(link);
        update.edit(desc->commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT).groups =
            DEREF(desc->pGroupCount);
        auto [x, y, z] = *desc->pGroupCount;
        WARN_UNLESS(x && y && z, "a group count is 0");
        break;
    }
    case ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC: {
        auto desc = reinterpret_cast<const ze_mutable_group_size_exp_desc_t*>(link);
        Launch& launch = *update.edit(desc->commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE).launch;
        launch.group_size =
            launch.kernel->checked_group_size(desc->groupSizeX, desc->groupSizeY, desc->groupSizeZ);
        break;
    }
    case ZE_STRUCTURE_TYPE_MUTABLE_GLOBAL_OFFSET_EXP_DESC: {
        auto desc = reinterpret_cast<const ze_mutable_global_offset_exp_desc_t*>(link);
        Launch& launch = *update.edit(desc->commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET).launch;
        launch.global_offset = {desc->offsetX, desc->offsetY, desc->offsetZ};
        break;
    }
    default:  // TYPED has refused any other.
        break;
    }
}

namespace api {

void zeCommandListGetNextCommandIdWithKernelsExp(ze_command_list_handle_t handle,
                                                 const ze_mutable_command_id_exp_desc_t* desc, uint32_t count,
                                                 ze_kernel_handle_t* kernels, uint64_t* id) {
    constexpr uint32_t KERNELS = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;
    auto list = get<CommandList>(handle);
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC).flags, 0xff);
    REQUIRE(list->is_mutable, INVALID_ARGUMENT, MUTABLE, "the list is not mutable");
    REQUIRE(!list->closed, INVALID_ARGUMENT, OPEN_AND_CLOSED, "the list is closed");
    REQUIRE(kernels || !count, INVALID_SIZE, COUNT, "the kernel count is %u, but the array is null", count);
    REQUIRE_IF_STRICT(!(desc->flags & ~behaviour.mutable_flags), UNSUPPORTED_FEATURE, MUTABLE_FLAGS,
                      "the device doesn't report the flags %#x", desc->flags & ~behaviour.mutable_flags);
    auto command = std::make_shared<MutableLaunch>();
    command->flags = desc->flags ? desc->flags : ~KERNELS;
    REQUIRE(count || !(command->flags & KERNELS), INVALID_ARGUMENT, MUTABLE,
            "the id allows changing the kernel, but no kernels are given");
    for (uint32_t i = 0; i < count; ++i) command->kernels.push_back(get<Kernel>(kernels[i]));
    DEREF(id) = list->identified.size() + 1;
    list->identified.push_back(command);
    list->awaits_launch = true;
}

void zeCommandListGetNextCommandIdExp(ze_command_list_handle_t list,
                                      const ze_mutable_command_id_exp_desc_t* desc, uint64_t* id) {
    api::zeCommandListGetNextCommandIdWithKernelsExp(list, desc, 0, nullptr, id);
}

void zeCommandListUpdateMutableCommandsExp(ze_command_list_handle_t list,
                                           const ze_mutable_commands_exp_desc_t* desc) {
    Update update(list);
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC).flags, 0);
    for (const void* next = desc->pNext; auto link = static_cast<const ze_base_desc_t*>(next);
         next = link->pNext)
        apply_descriptor(update, link);
    update.finish();
}

void zeCommandListUpdateMutableCommandSignalEventExp(ze_command_list_handle_t list, uint64_t id,
                                                     ze_event_handle_t signal) {
    Update update(list);
    MutableLaunch& command = update.edit(id, ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT);
    REQUIRE(command.signal, INVALID_ARGUMENT, MUTABLE, "the launch was appended without a signal");
    command.signal = get<Event>(signal);
    update.finish();
}

void zeCommandListUpdateMutableCommandWaitEventsExp(ze_command_list_handle_t list, uint64_t id,
                                                    uint32_t count, ze_event_handle_t* waits) {
    Update update(list);
    MutableLaunch& command = update.edit(id, ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS);
    REQUIRE(count == command.waits.size(), INVALID_SIZE, MUTABLE,
            "the launch was appended with %zu waits, not %u", command.waits.size(), count);
    for (uint32_t i = 0; i < count; ++i) command.waits[i] = get<Event>((&DEREF(waits))[i]);
    update.finish();
}

void zeCommandListUpdateMutableCommandKernelsExp(ze_command_list_handle_t list, uint32_t count, uint64_t* ids,
                                                 ze_kernel_handle_t* kernels) {
    Update update(list);
    for (uint32_t i = 0; i < count; ++i) {
        MutableLaunch& command =
            update.edit((&DEREF(ids))[i], ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION);
        auto kernel = get<Kernel>((&DEREF(kernels))[i]);
        check_named(command, kernel);
        // Changing the kernel invalidates the launch's arguments and sizes, whatever is set on the new
        // kernel.
        command.launch = Launch(kernel);
        command.launch->arguments.assign(kernel->arguments.size(), {});
        command.launch->group_size = command.launch->global_offset = {};
        command.groups = {};
    }
    update.finish();
}

}  // namespace api
}  // namespace cpu_driver
