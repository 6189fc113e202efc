#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <map>

#include "access_fault.h"
#include "behaviour.h"
#include "migration.h"
#include "scheduler.h"
#include "settings.h"

namespace cpu_driver {

// The addresses of this many freed allocations stay reserved, so that a stale pointer is recognised and not
// mistaken for new memory.
constexpr size_t QUARANTINED = 256;
// New memory is filled with FRESH_BYTE, to expose reads of unwritten bytes. Only this much at each end is
// filled, so that a huge allocation costs no physical memory.
constexpr size_t DIRTIED = 16 << 20;
constexpr int ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

static const size_t page_size = sysconf(_SC_PAGESIZE);
static auto& allocations = immortal<std::map<const char*, Ref<Allocation>>>();
static auto& quarantine = immortal<std::deque<const char*>>();
static auto& exposed = immortal<std::vector<Ref<Allocation>>>();
static bool all_exposed = false;
static size_t resident_allocations = 0;

Allocation::~Allocation() {
    if (mapping) munmap(mapping, mapping_size);
}

Ref<Allocation> allocation_near(const void* pointer) {
    auto address = static_cast<const char*>(pointer);
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return nullptr;
    auto& found = std::prev(next)->second;
    const char* end = found->mapping ? found->mapping + found->mapping_size : found->base + found->size;
    return address < end ? found : nullptr;
}

Ref<Allocation> live_allocation_at(const void* pointer) {
    auto found = allocation_near(pointer);
    return found && found->alive && pointer < found->base + found->size ? found : nullptr;
}

Ref<Allocation> locate(const void* pointer, size_t size) {
    REQUIRE(pointer, INVALID_NULL_POINTER, POINTER, "the memory pointer is null");
    auto found = allocation_near(pointer);
    if (!found) return nullptr;
    REQUIRE(found->alive, INVALID_ARGUMENT, RELEASED, "the memory at %p was already freed, by %s", pointer,
            found->released_by.text().c_str());
    size_t offset = static_cast<const char*>(pointer) - found->base;
    REQUIRE(offset <= found->size && size <= found->size - offset, INVALID_SIZE, ACCESSIBLE,
            "%zu bytes at offset %zu run past the end of an allocation of %zu", size, offset, found->size);
    return found;
}

Ref<Allocation> locate_unified(const void* pointer, size_t size) {
    auto found = locate(pointer, size);
    REQUIRE(found, INVALID_ARGUMENT, ALLOCATED, "%p is not host, device or shared memory of this driver",
            pointer);
    return found;
}

Ref<Allocation> locate_accessible(const void* pointer, size_t size) {
    auto found = locate(pointer, size);
    REQUIRE_IF_STRICT(found, INVALID_ARGUMENT, SYSTEM_MEMORY,
                      "%p is not host, device or shared memory of this driver", pointer);
    return found;
}

Ref<Allocation> adopt_global(void* pointer, size_t size, Ref<Object> module, Ref<Device> device) {
    auto& global = allocations[static_cast<char*>(pointer)];
    if (global) return global;
    global = std::make_shared<Allocation>();
    global->base = static_cast<char*>(pointer);
    global->size = size;
    global->device = std::move(device);
    global->owned_by_driver = true;
    enrol(global, "global variable", std::move(module));
    return global;
}

void drop_global(Allocation& global) {
    destroy(global);
    allocations.erase(global.base);
}

static void conceal(Allocation& allocation) {
    allocation.concealed = !mprotect(allocation.base, allocation.size, PROT_NONE);
}

void expose(const Ref<Allocation>& allocation) {
    if (!allocation->concealed) return;
    mprotect(allocation->base, allocation->size, PROT_READ | PROT_WRITE);
    allocation->concealed = false;
    exposed.push_back(allocation);
}

void expose_unnamed(bool indirect_access) {
    if (all_exposed || !(indirect_access || resident_allocations)) return;
    for (auto& [base, allocation] : allocations)
        if (allocation->alive && (indirect_access || allocation->resident)) expose(allocation);
    all_exposed = indirect_access;
}

void conceal_device_memory() {
    for (auto& allocation : exposed) conceal(*allocation);
    exposed.clear();
    all_exposed = false;
}

static bool lifts_size_limit(const void* next) {
    auto desc = extension<ze_relaxed_allocation_limits_exp_desc_t>(
        next, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
    return desc && desc->flags & ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
}

static bool relaxed(const ze_device_mem_alloc_desc_t* desc) {
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC).flags, 0x7);
    REQUIRE(desc->ordinal == 0, INVALID_ARGUMENT, MEMORY_ORDINAL,
            "memory ordinal %u, but the device has one memory", desc->ordinal);
    return lifts_size_limit(desc->pNext);
}

static bool relaxed(const ze_host_mem_alloc_desc_t* desc) {
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC).flags, 0x1f);
    return lifts_size_limit(desc->pNext);
}

static void allocate(const Ref<Context>& context, ze_memory_type_t type, Ref<Device> device, size_t size,
                     size_t alignment, bool unlimited, void** out) {
    DEREF(out) = nullptr;
    REQUIRE(size, UNSUPPORTED_SIZE, NOT_ZERO, "the size is 0");
    REQUIRE(!alignment || is_power_of_two(alignment), UNSUPPORTED_ALIGNMENT, ALIGNMENT,
            "alignment %zu is not a power of two", alignment);
    if (alignment > MAX_ALLOCATION) FAIL(UNSUPPORTED_ALIGNMENT);
    if (size > MAX_ALLOCATION && !unlimited) FAIL(UNSUPPORTED_SIZE);
    auto exhausted = device ? ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    if (size > DEVICE_MEMORY - (device ? device->root->memory_used : 0)) fail(exhausted);

    alignment = std::max(alignment, page_size);
    size_t mapping_size = (size + page_size - 1) / page_size * page_size + alignment;  // leaves a guard page
    void* mapping = mmap(nullptr, mapping_size, PROT_NONE, ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) fail(exhausted);
    auto allocation = std::make_shared<Allocation>();
    allocation->mapping = static_cast<char*>(mapping);
    allocation->mapping_size = mapping_size;
    char* base = allocation->base = allocation->mapping + -reinterpret_cast<uintptr_t>(mapping) % alignment;
    if (mprotect(base, size, PROT_READ | PROT_WRITE)) fail(exhausted);
    size_t head = std::min(size, DIRTIED), tail = std::min(size - head, DIRTIED);
    memset(base, FRESH_BYTE, head);
    memset(base + size - tail, FRESH_BYTE, tail);

    allocation->size = size;
    allocation->type = type;
    if (device) device->root->memory_used += size;
    allocation->device = std::move(device);
    if (type == ZE_MEMORY_TYPE_DEVICE && settings.protect_memory) {
        conceal(*allocation);
        // A kernel with indirect access that is running now may be handed this address.
        if (all_exposed) expose(allocation);
    }
    explain_access_faults();
    if (type == ZE_MEMORY_TYPE_SHARED && has_quirk(MIGRATION)) start_migrating(*allocation);
    enrol(allocation, Allocation::KIND, context);
    allocations.emplace(base, allocation);
    *out = base;
}

static void set_resident(Allocation& allocation, bool resident) {
    resident_allocations += int(resident) - int(allocation.resident);
    allocation.resident = resident;
}

static void change_residency(ze_context_handle_t handle, ze_device_handle_t device, void* pointer,
                             size_t size, bool resident) {
    auto context = get<Context>(handle);
    context->member(device);
    auto allocation = locate_unified(pointer, size);
    check_same_context(*context, *allocation);
    set_resident(*allocation, resident);
}

static void release(ze_context_handle_t handle, void* pointer, bool blocking) {
    auto context = get<Context>(handle);
    auto allocation = locate_unified(pointer, 0);
    REQUIRE(allocation->mapping, INVALID_ARGUMENT, ALLOCATED, "%p is not the start of an allocation",
            pointer);
    REQUIRE_IF_STRICT(pointer == allocation->base, INVALID_ARGUMENT, ALLOCATED,
                      "%p is not the start of an allocation", pointer);
    check_same_context(*context, *allocation);
    // Intel's driver waits for the last submission that used the memory.
    bool waits_anyway = settings.lenient && allocation->in_flight && !blocking;
    if (waits_anyway) warn("the allocation is in use by work in flight");
    if (blocking || waits_anyway) {
        await_users(*allocation);
        locate(pointer, 0);  // Another thread may have freed it meanwhile.
    }
    destroy(*allocation);
    await_last_submissions(*allocation);
    set_resident(*allocation, false);
    stop_migrating(*allocation);
    if (allocation->device) allocation->device->root->memory_used -= allocation->size;
    // On a lost device a kernel may still be running on the memory.
    if (!allocation->in_flight)
        mmap(allocation->mapping, allocation->mapping_size, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0);
    exposed.erase(std::remove(exposed.begin(), exposed.end(), allocation), exposed.end());
    quarantine.push_back(allocation->base);
    if (quarantine.size() > QUARANTINED) {
        allocations.erase(quarantine.front());
        quarantine.pop_front();
    }
}

namespace api {

void zeMemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* desc, size_t size,
                    size_t alignment, void** out) {
    allocate(get<Context>(context), ZE_MEMORY_TYPE_HOST, nullptr, size, alignment, relaxed(desc), out);
}

void zeMemAllocDevice(ze_context_handle_t handle, const ze_device_mem_alloc_desc_t* desc, size_t size,
                      size_t alignment, ze_device_handle_t device, void** out) {
    auto context = get<Context>(handle);
    allocate(context, ZE_MEMORY_TYPE_DEVICE, context->member(device), size, alignment, relaxed(desc), out);
}

void zeMemAllocShared(ze_context_handle_t handle, const ze_device_mem_alloc_desc_t* device_desc,
                      const ze_host_mem_alloc_desc_t* host_desc, size_t size, size_t alignment,
                      ze_device_handle_t device, void** out) {
    auto context = get<Context>(handle);
    bool on_device = relaxed(device_desc), on_host = relaxed(host_desc);
    allocate(context, ZE_MEMORY_TYPE_SHARED, device ? context->member(device) : nullptr, size, alignment,
             on_device || on_host, out);
}

void zeMemFree(ze_context_handle_t context, void* pointer) { release(context, pointer, false); }

void zeMemFreeExt(ze_context_handle_t context, const ze_memory_free_ext_desc_t* desc, void* pointer) {
    check_flags(TYPED(desc, ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC).freePolicy, 0x3);
    if (desc->freePolicy & ~FREE_POLICIES) FAIL(UNSUPPORTED_ENUMERATION);
    release(context, pointer, desc->freePolicy);
}

void zeMemGetAllocProperties(ze_context_handle_t handle, const void* pointer,
                             ze_memory_allocation_properties_t* out, ze_device_handle_t* device) {
    auto context = get<Context>(handle);
    BLANK(out, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
    if (device) *device = nullptr;
    auto allocation = live_allocation_at(pointer);
    if (!allocation || allocation->context != context.get()) return;
    out->type = allocation->type;
    out->id = allocation->id;
    out->pageSize = page_size;
    if (device && allocation->device) allocation->device->write_handle(device);
}

void zeMemGetAddressRange(ze_context_handle_t handle, const void* pointer, void** base, size_t* size) {
    auto context = get<Context>(handle);
    auto allocation = live_allocation_at(pointer);
    if (!allocation || allocation->context != context.get()) FAIL(ADDRESS_NOT_FOUND);
    if (base) *base = allocation->base;
    if (size) *size = allocation->size;
}

void zeContextMakeMemoryResident(ze_context_handle_t context, ze_device_handle_t device, void* pointer,
                                 size_t size) {
    change_residency(context, device, pointer, size, true);
}

void zeContextEvictMemory(ze_context_handle_t context, ze_device_handle_t device, void* pointer,
                          size_t size) {
    change_residency(context, device, pointer, size, false);
}

}  // namespace api
}  // namespace cpu_driver
