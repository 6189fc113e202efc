// Events that are created counter-based: they need no reset, and may be signalled again at any time.
#include <level_zero/ze_ddi.h>

#include "context.h"
#include "entry.h"
#include "event.h"

namespace cpu_driver {

void Event::make_counter_based() {
    mode = PLAIN;  // `mode` only tracks the conversion of ordinary events.
    point = std::make_shared<Event>();
    point->signalled = true;
}

Ref<Event> Event::current() { return point ? point : std::static_pointer_cast<Event>(shared_from_this()); }

Ref<Event> Event::next() {
    if (point) point = std::make_shared<Event>();
    return current();
}

// Intel's zexCounterBasedEventCreate2 is older than the standard function. Its descriptor differs only in
// having this stype.
constexpr uint32_t INTEL_COUNTER_BASED_DESC = 0x0003001c;

static void create_counter_based(ze_context_handle_t handle, ze_device_handle_t device,
                                 const ze_event_counter_based_desc_t& desc, ze_event_handle_t* out) {
    auto context = get<Context>(handle);
    context->member(device);
    check_flags(desc.flags, 0x7f);
    check_flags(desc.signal | desc.wait, 0x7);
    if (desc.flags & (ZE_EVENT_COUNTER_BASED_FLAG_IPC | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP |
                      ZE_EVENT_COUNTER_BASED_FLAG_GRAPH_EXTERNAL))
        FAIL(UNSUPPORTED_FEATURE);
    auto event = std::make_shared<Event>();
    event->host_visible = desc.flags & ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE;
    event->has_timestamps = desc.flags & ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP;
    event->make_counter_based();
    publish(event, context, out);
}

static void create_as_intel(ze_context_handle_t context, ze_device_handle_t device,
                            const ze_event_counter_based_desc_t* desc, ze_event_handle_t* out) {
    create_counter_based(context, device, TYPED(desc, INTEL_COUNTER_BASED_DESC), out);
}

static Function intel_create_info("zexCounterBasedEventCreate2", 8, NEEDS_DEVICE | EXTENSION, nullptr);

void offer_intel_counter_events() {
    ze_pfnEventCounterBasedCreate_t function = entry<create_as_intel, intel_create_info>;
    if (intel_create_info.offered(ZE_API_VERSION_CURRENT))
        intel_create_info.address = reinterpret_cast<void*>(function);
}

namespace api {

void zeEventCounterBasedCreate(ze_context_handle_t context, ze_device_handle_t device,
                               const ze_event_counter_based_desc_t* desc, ze_event_handle_t* out) {
    create_counter_based(context, device, TYPED(desc, ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC), out);
}

}  // namespace api
}  // namespace cpu_driver
