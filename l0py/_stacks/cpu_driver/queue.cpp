#include "queue.h"

#include "behaviour.h"
#include "command_list.h"

namespace cpu_driver {

void Stream::configure(const Context& owner, ze_device_handle_t handle, const ze_command_queue_desc_t* desc) {
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC).flags, 0x7);
    check_group(desc->ordinal);
    REQUIRE(desc->index < QUEUES_PER_GROUP, INVALID_ARGUMENT, QUEUE_GROUP, "the queue group has no queue %u",
            desc->index);
    REQUIRE(desc->mode <= ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, INVALID_ENUMERATION, ENUMERATION,
            "unknown mode %u", desc->mode);
    REQUIRE(desc->priority <= ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH, INVALID_ENUMERATION, ENUMERATION,
            "unknown priority %u", desc->priority);
    device = owner.member(handle);
    group = desc->ordinal;
    index = desc->index;
    ring = ring_for(*device, *desc);
    synchronous = desc->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
}

ze_result_t Stream::synchronize(uint64_t timeout) {
    auto idle = [this] { return !in_flight && !(lost_work && device_hung); };
    ze_result_t result = host_wait(*this, timeout, idle);
    if (result != ZE_RESULT_NOT_READY) print_outputs();
    return result;
}

void Stream::print_outputs() {
    for (auto& output : outputs) output->print();
    if (!in_flight) outputs.clear();
}

static void check_executable(const Stream& queue, const CommandList& list) {
    check_same_context(queue, list);
    REQUIRE(!list.immediate, INVALID_COMMAND_LIST_TYPE, KIND_OF_LIST, "an immediate list can't be executed");
    REQUIRE(list.group == queue.group, INVALID_COMMAND_LIST_TYPE, MATCHING_QUEUE,
            "the list is for queue group %u, the queue for %u", list.group, queue.group);
    REQUIRE_IF_STRICT(list.device == queue.device, INVALID_ARGUMENT, MATCHING_QUEUE,
                      "the list is for another device than the queue");
    REQUIRE(list.closed, INVALID_ARGUMENT, OPEN_AND_CLOSED, "the list is still open");
    REQUIRE_IF_STRICT(list.updated.empty(), INVALID_ARGUMENT, MUTABLE_CLOSED,
                      "the list was not closed after its update");
    REQUIRE_IF_STRICT(!list.in_flight, HANDLE_OBJECT_IN_USE, IN_USE, "the list is still in flight");
    for (auto& command : list.commands)
        for (auto& object : command->uses)
            REQUIRE(object->alive, INVALID_ARGUMENT, RELEASED,
                    "the %s that %s recorded has since been released, by %s", object->kind, command->function,
                    object->released_by.text().c_str());
}

static std::vector<Ref<CommandList>> executable_lists(const Stream& queue, uint32_t count,
                                                      ze_command_list_handle_t* handles) {
    REQUIRE(count, INVALID_SIZE, NOT_ZERO, "there is no list to execute");
    DEREF(handles);
    std::vector<Ref<CommandList>> lists;
    for (uint32_t i = 0; i < count; ++i) {
        auto list = get<CommandList>(handles[i]);
        check_executable(queue, *list);
        REQUIRE_IF_STRICT(!std::count(lists.begin(), lists.end(), list), HANDLE_OBJECT_IN_USE, IN_USE,
                          "a list is given twice");
        lists.push_back(list);
    }
    return lists;
}

static void submit_lists(const Ref<Stream>& queue, const std::vector<Ref<CommandList>>& lists,
                         const Ref<Fence>& fence) {
    for (auto& list : lists) {
        if (!queue->ring->overtakable.empty()) {
            auto start = std::make_shared<Command>();
            start->starts_list = true;
            submit(queue, list, start, fence);
        }
        for (auto& command : list->commands) submit(queue, list, command, fence);
        if (list->commands.empty()) submit(queue, list, std::make_shared<Command>(), fence);
    }
    for (auto& list : lists)
        for (auto& command : list->commands) note_submission(queue->ring, *command);
}

namespace api {

void zeCommandQueueCreate(ze_context_handle_t handle, ze_device_handle_t device,
                          const ze_command_queue_desc_t* desc, ze_command_queue_handle_t* out) {
    auto context = get<Context>(handle);
    auto queue = std::make_shared<Queue>();
    queue->configure(*context, device, desc);
    publish(queue, context, out);
}

void zeCommandQueueDestroy(ze_command_queue_handle_t queue) { destroy(*get<Queue>(queue)); }

ze_result_t zeCommandQueueExecuteCommandLists(ze_command_queue_handle_t handle, uint32_t count,
                                              ze_command_list_handle_t* handles,
                                              ze_fence_handle_t fence_handle) {
    auto queue = get<Queue>(handle);
    auto lists = executable_lists(*queue, count, handles);
    auto fence = fence_handle ? get<Fence>(fence_handle) : nullptr;
    if (fence) {
        REQUIRE_IF_STRICT(fence->parent == queue, INVALID_SYNCHRONIZATION_OBJECT, MATCHING_QUEUE,
                          "the fence belongs to another queue");
        if (fence->in_flight) warn("the fence is in use by work in flight");
        if (fence->signalled) warn("the fence was not reset since its last signal");
    }
    // Although Intel's driver drops some barriers, it still stalls between two executions that both have a
    // fence.
    if (has_quirk(DROPPED_BARRIERS) && fence && queue->last_had_fence) {
        auto stall = std::make_shared<Command>();
        stall->waits_for_earlier = stall->blocks_later = true;
        submit(queue, lists.front(), stall, fence);
    }
    queue->last_had_fence = bool(fence);
    submit_lists(queue, lists, fence);
    return queue->synchronous ? queue->synchronize(UINT64_MAX) : ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandQueueSynchronize(ze_command_queue_handle_t queue, uint64_t timeout) {
    return get<Queue>(queue)->synchronize(timeout);
}

void zeCommandQueueGetOrdinal(ze_command_queue_handle_t queue, uint32_t* ordinal) {
    DEREF(ordinal) = get<Queue>(queue)->group;
}

void zeCommandQueueGetIndex(ze_command_queue_handle_t queue, uint32_t* index) {
    DEREF(index) = get<Queue>(queue)->index;
}

// The lists run between two barriers. The first waits for the events, and the second signals.
void zeCommandListImmediateAppendCommandListsExp(ze_command_list_handle_t handle, uint32_t count,
                                                 ze_command_list_handle_t* handles, ze_event_handle_t signal,
                                                 uint32_t wait_count, ze_event_handle_t* waits) {
    Append before(handle, nullptr, wait_count, waits), after(handle, signal, 0, nullptr);
    auto& immediate = before.list;
    REQUIRE(immediate->immediate, INVALID_ARGUMENT, KIND_OF_LIST, "the list is not immediate");
    auto lists = executable_lists(*immediate, count, handles);
    before.command->blocks_later = after.command->blocks_later = after.command->waits_for_earlier = true;
    before.finish();
    submit_lists(immediate, lists, nullptr);
    after.finish();
}

void zeCommandListImmediateAppendCommandListsWithParameters(ze_command_list_handle_t handle, uint32_t count,
                                                            ze_command_list_handle_t* handles,
                                                            const void* next, ze_event_handle_t signal,
                                                            uint32_t wait_count, ze_event_handle_t* waits) {
    check_extensions(OTHER_PARAMETERS, next, true);
    api::zeCommandListImmediateAppendCommandListsExp(handle, count, handles, signal, wait_count, waits);
}

}  // namespace api
}  // namespace cpu_driver
