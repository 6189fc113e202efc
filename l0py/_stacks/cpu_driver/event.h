#pragma once

#include <unordered_set>

#include "device.h"
#include "printf_buffer.h"

namespace cpu_driver {

struct EventPool : Object {
    static constexpr const char* KIND = "event pool";
    ze_event_pool_flags_t flags = 0;
    uint32_t capacity = 0;
    bool counter_based = false;
    std::unordered_set<uint32_t> taken;
    std::vector<Ref<Device>> devices;  // empty for all
};

struct CommandList;

struct Event : Object {
    static constexpr const char* KIND = "event";
    uint32_t index = 0;
    bool host_visible = false, has_timestamps = false;
    bool signalled = false;
    size_t coming_signals = 0;  // from submitted commands that have not finished
    ze_kernel_timestamp_data_t timestamp{};
    // The immediate list to which a signal or reset of this event was last appended. A host reset clears it.
    Ref<CommandList> last_list;
    Ref<PrintfBuffer> output;  // of the launch that signals it

    // Intel's driver converts an ordinary event to a counter-based one if an in-order immediate list is the
    // first to use it. The event then refers to a position in that list. A host reset only drops that
    // reference: the event still reads as signalled, and a command can't wait for it.
    enum { UNDECIDED, PLAIN, COUNTER_BASED, COUNTER_BASED_AND_RESET } mode = UNDECIDED;
    bool counter_based() const { return mode >= COUNTER_BASED; }

    // An event that was created counter-based has no state of its own: it refers to the completion of the
    // last submitted command that signals it. `point` is that completion, as an internal event that has no
    // handle and is signalled only once. It is null for other events.
    Ref<Event> point;
    void make_counter_based();
    Ref<Event> current();  // what a wait or a query looks at
    Ref<Event> next();     // what a command that is submitted now signals

    Ref<EventPool> pool;  // null for a counter-based event that was made without one
};

// Lets zeDriverGetExtensionFunctionAddress find zexCounterBasedEventCreate2, which the SYCL runtime calls.
void offer_intel_counter_events();

}  // namespace cpu_driver
