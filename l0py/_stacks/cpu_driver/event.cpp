#include "event.h"

#include <utility>

#include "behaviour.h"
#include "command_list.h"

namespace cpu_driver {

static uint64_t pools_without_devices = 0;

CPU_DRIVER_EXPORT uint64_t l0pyCpuDriverPoolsWithoutDevices() {
    std::lock_guard guard(driver_lock);
    return pools_without_devices;
}

static void check_last_list(const Event& event) {
    WARN_UNLESS(!has_quirk(DEAD_LISTS) || !event.last_list || event.last_list->alive,
                "the immediate list that last signalled or reset the event was destroyed, so Intel's driver "
                "would write to freed memory");
}

static Ref<Event> host_visible_event(ze_event_handle_t handle) {
    auto event = get<Event>(handle);
    REQUIRE_IF_STRICT(event->host_visible, INVALID_SYNCHRONIZATION_OBJECT, HOST_VISIBLE,
                      "the event's pool is not host-visible");
    check_last_list(*event);
    return event;
}

static ze_result_t wait_for_event(ze_event_handle_t handle, uint64_t timeout) {
    auto event = host_visible_event(handle)->current();
    return host_wait(*event, timeout, [&] { return event->signalled; });
}

static Ref<Event> timestamp_event(ze_event_handle_t handle) {
    auto event = get<Event>(handle);
    REQUIRE_IF_STRICT(event->has_timestamps, INVALID_SYNCHRONIZATION_OBJECT, TIMESTAMPS,
                      "the event's pool has no kernel timestamps");
    return event;
}

static void check_plain(const Event& event) {
    REQUIRE(!event.point, UNSUPPORTED_FEATURE, COUNTER_BASED, "the event is counter-based");
}

namespace api {

void zeEventPoolCreate(ze_context_handle_t handle, const ze_event_pool_desc_t* desc, uint32_t count,
                       ze_device_handle_t* devices, ze_event_pool_handle_t* out) {
    auto context = get<Context>(handle);
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC).flags, 0xf);
    REQUIRE(desc->count, INVALID_SIZE, NOT_ZERO, "the pool's count of events is 0");
    REQUIRE(devices || !count, INVALID_SIZE, COUNT, "the device count is %u, but the array is null", count);
    if (desc->flags & (ZE_EVENT_POOL_FLAG_IPC | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP))
        FAIL(UNSUPPORTED_FEATURE);
    auto pool = std::make_shared<EventPool>();
    for (uint32_t i = 0; i < count; ++i) pool->devices.push_back(context->member(devices[i]));
    pool->flags = desc->flags;
    pool->capacity = desc->count;
    if (auto counter = extension<ze_event_pool_counter_based_exp_desc_t>(
            desc->pNext, ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC)) {
        check_flags(counter->flags, 0x3);
        if (settings.minor_version < 8) FAIL(UNSUPPORTED_FEATURE);
        pool->counter_based = true;
    }
    publish(pool, context, out);
    pools_without_devices += !count;
}

void zeEventPoolDestroy(ze_event_pool_handle_t handle) {
    auto pool = get<EventPool>(handle);
    destroy(*pool);
    await_last_submissions(*pool);
}

void zeEventCreate(ze_event_pool_handle_t handle, const ze_event_desc_t* desc, ze_event_handle_t* out) {
    auto pool = get<EventPool>(handle);
    uint32_t index = TYPED(desc, ZE_STRUCTURE_TYPE_EVENT_DESC).index;
    check_flags(desc->signal | desc->wait, 0x7);
    REQUIRE(index < pool->capacity, INVALID_ARGUMENT, POOL_INDEX, "index %u is outside a pool of %u", index,
            pool->capacity);
    REQUIRE_IF_STRICT(!pool->taken.count(index), INVALID_ARGUMENT, POOL_INDEX,
                      "index %u belongs to a live event", index);
    auto event = std::make_shared<Event>();
    event->pool = pool;
    event->index = index;
    event->host_visible = pool->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
    event->has_timestamps = pool->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
    if (pool->counter_based) event->make_counter_based();
    publish(event, pool, out);
    pool->taken.insert(index);
}

void zeEventDestroy(ze_event_handle_t handle) {
    auto event = get<Event>(handle);
    destroy(*event);
    if (event->pool) event->pool->taken.erase(event->index);
}

void zeEventHostSignal(ze_event_handle_t handle) {
    auto event = host_visible_event(handle);
    check_plain(*event);
    if (event->counter_based()) FAIL(UNSUPPORTED_FEATURE);
    if (event->signalled) warn("the event is already signalled");
    uint64_t now = device_ticks(KERNEL_TIMESTAMP_BITS);
    signal_event(*event, now, now);
}

void zeEventHostReset(ze_event_handle_t handle) {
    auto event = host_visible_event(handle);
    check_plain(*event);
    if (event->in_flight && !device_lost) warn("the event is in use by work in flight");
    if (event->counter_based()) event->mode = Event::COUNTER_BASED_AND_RESET;
    event->signalled = event->counter_based();
    event->last_list = nullptr;
}

ze_result_t zeEventHostSynchronize(ze_event_handle_t handle, uint64_t timeout) {
    auto event = get<Event>(handle)->current();
    ze_result_t result = wait_for_event(handle, timeout);
    if (result == ZE_RESULT_SUCCESS && event->output) std::exchange(event->output, nullptr)->print();
    return result;
}

ze_result_t zeEventQueryStatus(ze_event_handle_t event) { return wait_for_event(event, 0); }

ze_result_t zeEventQueryKernelTimestamp(ze_event_handle_t handle, ze_kernel_timestamp_result_t* out) {
    auto event = timestamp_event(handle);
    check_last_list(*event);
    event = event->current();
    if (!event->signalled) return ZE_RESULT_NOT_READY;
    DEREF(out) = {event->timestamp, event->timestamp};
    return ZE_RESULT_SUCCESS;
}

void zeCommandListAppendSignalEvent(ze_command_list_handle_t list, ze_event_handle_t event) {
    get<Event>(event);
    Append append(list, event, 0, nullptr);
    // Intel's GPUs finish earlier commands before the signal, and programs rely on that.
    append.command->waits_for_earlier = append.command->blocks_later = settings.lenient;
    append.finish();
}

void zeCommandListAppendWaitOnEvents(ze_command_list_handle_t list, uint32_t count,
                                     ze_event_handle_t* events) {
    DEREF(events);
    Append append(list, nullptr, count, events);
    append.command->blocks_later = true;
    append.finish();
}

void zeCommandListAppendEventReset(ze_command_list_handle_t list, ze_event_handle_t event) {
    Append append(list, nullptr, 0, nullptr);
    append.command->reset = append.use_event(event);
    check_plain(*append.command->reset);
    append.finish();
}

void zeCommandListAppendQueryKernelTimestamps(ze_command_list_handle_t list, uint32_t count,
                                              ze_event_handle_t* events, void* destination,
                                              const size_t* offsets, ze_event_handle_t signal,
                                              uint32_t wait_count, ze_event_handle_t* waits) {
    Append append(list, signal, wait_count, waits);
    DEREF(events);
    std::vector<std::pair<Ref<Event>, char*>> queries;
    for (uint32_t i = 0; i < count; ++i) {
        timestamp_event(events[i]);
        constexpr size_t size = sizeof(ze_kernel_timestamp_result_t);
        char* target = static_cast<char*>(destination) + (offsets ? offsets[i] : i * size);
        append.touch(locate_accessible(target, size));
        auto event = append.use_event(events[i]);
        queries.emplace_back(append.list->immediate ? event->current() : event, target);
    }
    append.finish([queries](cl_command_queue) {
        std::lock_guard guard(driver_lock);
        for (auto& [queried, target] : queries) {
            auto event = queried->current();
            ze_kernel_timestamp_result_t result{event->timestamp, event->timestamp};
            if (!event->signalled) {
                warn("a queried event is not signalled yet");
                memset(&result, FRESH_BYTE, sizeof result);
            }
            memcpy(target, &result, sizeof result);
        }
    });
}

}  // namespace api
}  // namespace cpu_driver
