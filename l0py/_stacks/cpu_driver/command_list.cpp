#include "command_list.h"

#include "behaviour.h"
#include "intel.h"
#include "mutable_list.h"
#include "queue.h"

namespace cpu_driver {

// On an in-order immediate list, Intel's driver drops a wait for an event that the same list last signalled
// or reset, assuming that the list's order makes the wait redundant. It recognizes the list by its address,
// so after that list is destroyed, any list created later may be mistaken for it.
static bool drops_wait(const CommandList& list, const Event& event) {
    if (!has_quirk(DROPPED_WAITS) || !list.immediate || !list.in_order || !event.last_list) return false;
    return event.last_list.get() == &list || list.id >= event.last_list->first_heir;
}

Append::Append(ze_command_list_handle_t handle, ze_event_handle_t signal, uint32_t wait_count,
               ze_event_handle_t* waits)
    : list(get<CommandList>(handle)) {
    REQUIRE(!list->closed, INVALID_ARGUMENT, OPEN_AND_CLOSED, "the list is closed");
    REQUIRE(waits || !wait_count, INVALID_SIZE, COUNT, "the event count is %u, but the array is null",
            wait_count);
    if (signal) {
        command->signal = use_event(signal);
        REQUIRE(!command->signal->point || list->in_order, INVALID_ARGUMENT, COUNTER_BASED,
                "the event is counter-based, and the list is not in-order");
    }
    for (uint32_t i = 0; i < wait_count; ++i) {
        WARN_UNLESS(!signal || waits[i] != signal || command->signal->point,
                    "the command waits for the event that it signals");
        auto event = use_event(waits[i]);
        if (event->mode == Event::COUNTER_BASED_AND_RESET) FAIL(INVALID_ARGUMENT);
        if (!drops_wait(*list, *event)) command->waits.push_back(event);
    }
}

void Append::hold(Ref<Object> object) {
    check_same_context(*list, *object);
    command->uses.push_back(std::move(object));
}

void Append::touch(const Ref<Allocation>& allocation) {
    if (!allocation) return;
    hold(allocation);
    command->memory.push_back(allocation);
}

Ref<Event> Append::use_event(ze_event_handle_t handle) {
    auto event = get<Event>(handle);
    // A command holds only a counter-based event's `point`, so the event itself may be destroyed at any time.
    if (event->point) {
        check_same_context(*list, *event);
        return event;
    }
    hold(event);
    auto& named = event->pool->devices;
    REQUIRE_IF_STRICT(named.empty() || list->device->is_among(named), INVALID_ARGUMENT, POOL_DEVICES,
                      "the event's pool was not made for the list's device");
    return event;
}

static void choose_event_modes(const CommandList& list, const Command& command) {
    if (!works(COUNTER_BASED_CONVERSION)) return;
    if (command.reset) command.reset->mode = Event::PLAIN;
    Event* event = command.signal.get();
    if (!event || event->mode == Event::PLAIN) return;
    event->mode = list.immediate && list.in_order ? Event::COUNTER_BASED : Event::PLAIN;
    if (event->counter_based()) event->signalled = false;
}

void Append::finish(std::function<void(cl_command_queue)> work) {
    REQUIRE(!list->awaits_launch, UNSUPPORTED_FEATURE, MUTABLE,
            "an id was taken for this command, but it is not a direct launch");
    command->work = std::move(work);
    choose_event_modes(*list, *command);
    if (!list->immediate) return list->commands.push_back(command);
    for (auto& event : {command->signal, command->reset})
        if (event && !event->point) event->last_list = list;
    auto done = command->on_host ? std::make_shared<Fence>() : nullptr;
    submit(list, list, command, done);
    if (!done)
        note_submission(list->ring, *command);
    else if (ze_result_t result = host_wait(*list, UINT64_MAX, [&] { return done->signalled; }))
        fail(result);
    // Intel's older drivers wait inside the append for a kernel that calls printf, and then print its output.
    if (list->synchronous || (command->output && !works(PRINTF_AT_HOST_WAITS)))
        if (ze_result_t result = list->synchronize(UINT64_MAX)) fail(result);
}

static void finish_barrier(Append& append, uint32_t wait_count) {
    // On Intel's GPUs, a barrier with events waits for earlier commands too.
    append.command->waits_for_earlier = !wait_count || settings.lenient;
    append.command->blocks_later = true;
    append.finish();
}

namespace api {

void zeCommandListCreate(ze_context_handle_t handle, ze_device_handle_t device,
                         const ze_command_list_desc_t* desc, ze_command_list_handle_t* out) {
    auto context = get<Context>(handle);
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC).flags, 0x3f);
    check_group(desc->commandQueueGroupOrdinal);
    auto list = std::make_shared<CommandList>();
    list->device = context->member(device);
    list->group = desc->commandQueueGroupOrdinal;
    list->in_order = desc->flags & ZE_COMMAND_LIST_FLAG_IN_ORDER && works(IN_ORDER_RECORDED_LISTS);
    list->is_mutable = extension<void>(desc->pNext, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
    if (list->is_mutable && !works(MUTABLE_LISTS)) FAIL(UNSUPPORTED_FEATURE);
    publish(list, context, out);
}

void zeCommandListCreateImmediate(ze_context_handle_t handle, ze_device_handle_t device,
                                  const ze_command_queue_desc_t* desc, ze_command_list_handle_t* out) {
    auto context = get<Context>(handle);
    auto list = std::make_shared<CommandList>();
    list->configure(*context, device, desc);
    list->immediate = true;
    list->in_order = desc->flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER && works(IN_ORDER_IMMEDIATE_LISTS);
    publish(list, context, out);
}

void zeCommandListDestroy(ze_command_list_handle_t handle) {
    auto list = get<CommandList>(handle);
    if (list->immediate && list->ring->shared) {
        if (list->in_flight && !device_lost) warn("the list is in use by work in flight");
        drain(*list->ring);
    }
    destroy(*list);
    list->first_heir = next_id();
}

void zeCommandListClose(ze_command_list_handle_t handle) {
    auto list = get<CommandList>(handle);
    commit_updates(list);
    list->closed = !list->immediate;
}

void zeCommandListReset(ze_command_list_handle_t handle) {
    auto list = get<CommandList>(handle);
    REQUIRE_IF_STRICT(!list->in_flight || device_lost, HANDLE_OBJECT_IN_USE, IN_USE,
                      "the list is still in flight");
    list->commands.clear();
    list->identified.clear();
    list->updated.clear();
    list->closed = list->awaits_launch = false;
}

void zeCommandListGetDeviceHandle(ze_command_list_handle_t list, ze_device_handle_t* device) {
    get<CommandList>(list)->device->write_handle(&DEREF(device));
}

void zeCommandListGetContextHandle(ze_command_list_handle_t list, ze_context_handle_t* context) {
    get<CommandList>(list)->context->write_handle(&DEREF(context));
}

void zeCommandListGetOrdinal(ze_command_list_handle_t list, uint32_t* ordinal) {
    DEREF(ordinal) = get<CommandList>(list)->group;
}

void zeCommandListIsImmediate(ze_command_list_handle_t list, ze_bool_t* immediate) {
    DEREF(immediate) = get<CommandList>(list)->immediate;
}

void zeCommandListImmediateGetIndex(ze_command_list_handle_t handle, uint32_t* index) {
    auto list = get<CommandList>(handle);
    if (!list->immediate) FAIL(INVALID_ARGUMENT);
    DEREF(index) = list->index;
}

ze_result_t zeCommandListHostSynchronize(ze_command_list_handle_t handle, uint64_t timeout) {
    auto list = get<CommandList>(handle);
    REQUIRE(list->immediate, INVALID_ARGUMENT, KIND_OF_LIST, "the list is not immediate");
    return list->synchronize(timeout);
}

void zeCommandListAppendBarrier(ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t wait_count,
                                ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    if (has_quirk(DROPPED_BARRIERS) && append.list->in_order && !signal && append.command->waits.empty())
        return;
    finish_barrier(append, wait_count);
}

void zeCommandListAppendMemoryRangesBarrier(ze_command_list_handle_t list, uint32_t count,
                                            const size_t* sizes, const void** ranges,
                                            ze_event_handle_t signal, uint32_t wait_count,
                                            ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    DEREF(sizes);
    DEREF(ranges);
    for (uint32_t i = 0; i < count; ++i) append.touch(locate(ranges[i], sizes[i]));
    finish_barrier(append, wait_count);
}

void zeCommandListAppendWriteGlobalTimestamp(ze_command_list_handle_t list, uint64_t* destination,
                                             ze_event_handle_t signal, uint32_t wait_count,
                                             ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    append.touch(locate(destination, sizeof *destination));
    REQUIRE(reinterpret_cast<uintptr_t>(destination) % 8 == 0, UNSUPPORTED_ALIGNMENT, ALIGNMENT,
            "the destination is not aligned to 8 bytes");
    append.finish([destination](cl_command_queue) { *destination = device_ticks(TIMESTAMP_BITS); });
}

void zeCommandListAppendHostFunction(ze_command_list_handle_t list, ze_host_function_callback_t function,
                                     void* data, const void* next, ze_event_handle_t signal,
                                     uint32_t wait_count, ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    REQUIRE(function, INVALID_NULL_POINTER, POINTER, "the function is null");
    check_extensions(OTHER_PARAMETERS, next, true);
    append.finish([=](cl_command_queue) { function(data); });
}

}  // namespace api
}  // namespace cpu_driver
