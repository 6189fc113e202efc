"""Recorded and immediate command lists."""

cimport cython
from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport (
    HostArray,
    Launch,
    Native,
    NativeContext,
    NativeEvent,
    NativeKernel,
    NativeList,
    NativeMemory,
)
from l0py.backends.level_zero._calls cimport context_handle, describe, device_handle, has_api, ok, ready
from l0py.backends.level_zero._module cimport Kernel
from l0py.backends.level_zero._queue cimport describe_queue, gather
from l0py.raw cimport capi as ze

from l0py._errors import UnsupportedError

ADVICE = {
    "read_mostly": ze.ZE_MEMORY_ADVICE_SET_READ_MOSTLY,
    "clear_read_mostly": ze.ZE_MEMORY_ADVICE_CLEAR_READ_MOSTLY,
    "prefer_device": ze.ZE_MEMORY_ADVICE_SET_PREFERRED_LOCATION,
    "clear_prefer_device": ze.ZE_MEMORY_ADVICE_CLEAR_PREFERRED_LOCATION,
    "prefer_system": ze.ZE_MEMORY_ADVICE_SET_SYSTEM_MEMORY_PREFERRED_LOCATION,
    "clear_prefer_system": ze.ZE_MEMORY_ADVICE_CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION,
    "non_atomic_mostly": ze.ZE_MEMORY_ADVICE_SET_NON_ATOMIC_MOSTLY,
    "clear_non_atomic_mostly": ze.ZE_MEMORY_ADVICE_CLEAR_NON_ATOMIC_MOSTLY,
    "cached": ze.ZE_MEMORY_ADVICE_BIAS_CACHED,
    "uncached": ze.ZE_MEMORY_ADVICE_BIAS_UNCACHED,
}

cdef enum:
    # Intel's driver makes copies up to these sizes on the host: with an array, and with host memory.
    MOST_ARRAY_BYTES_ON_HOST = 4 << 20
    MOST_BYTES_ON_HOST = 64 << 10
    SETTLE_NANOSECONDS = 2_000_000


cdef struct Command:
    # The arguments that every append shares.
    ze.ze_command_list_handle_t to
    ze.ze_event_handle_t signal
    uint32_t count
    ze.ze_event_handle_t* wait


cdef ze.ze_image_region_t image_region(origin, extent) except *:
    return ze.ze_image_region_t(origin[0], origin[1], origin[2], extent[0], extent[1], extent[2])


cdef bint has_gaps(NativeMemory memory, layout, extent) except -1:
    """Whether it is an array, and the region's rows don't follow one another in it."""
    return type(memory) is HostArray and (
        extent[1] > 1 and layout[1] != extent[0] or extent[2] > 1 and layout[2] != extent[0] * extent[1]
    )


@cython.final
@cython.no_gc
cdef class List(NativeList):
    cdef NativeContext context
    cdef object device
    cdef object events
    cdef bytearray room
    cdef bint immediate
    cdef bint in_order
    cdef bint by_barriers  # The list is in order, but the driver can't make it so.
    cdef bint unfenced  # The next command could overtake an earlier one.
    cdef bint gated  # A command that may be unfinished waits for an event.
    cdef bint writes_array  # A command that may be unfinished writes to an array.
    cdef NativeEvent passed  # Always signalled.
    cdef NativeEvent end  # The latest mark, if no command follows it.

    def __init__(
        self, NativeContext context, events, device, group, bint in_order, index=None, priority=None
    ):
        """With an index and a priority, it is immediate."""
        cdef ze.ze_command_list_desc_t desc
        cdef ze.ze_command_queue_desc_t queue
        cdef ze.ze_command_list_handle_t handle = NULL
        cdef ze.ze_device_handle_t at = device_handle(device)
        # Older drivers accept the in-order flag and ignore it.
        cdef bint by_flag = in_order and has_api(device, 7)
        self.immediate = index is not None
        self.in_order = in_order
        self.by_barriers = in_order and not by_flag
        if self.immediate:
            queue = describe_queue(group, index, priority)
            queue.flags = ze.ZE_COMMAND_QUEUE_FLAG_IN_ORDER if by_flag else 0
            ok(
                context,
                ze.zeCommandListCreateImmediate(context_handle(context), at, &queue, &handle),
                "zeCommandListCreateImmediate",
            )
        else:
            describe(desc, ze.ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC)
            desc.commandQueueGroupOrdinal = group.ordinal
            desc.flags = ze.ZE_COMMAND_LIST_FLAG_IN_ORDER if by_flag else 0
            ok(
                context, ze.zeCommandListCreate(context_handle(context), at, &desc, &handle),
                "zeCommandListCreate",
            )
        self.context = context
        self.handle = <size_t>handle
        self.device = device
        self.events = events
        self.room = bytearray()

    def __dealloc__(self):
        if self.handle and not process.leaking:
            with nogil:
                ze.zeCommandListDestroy(<ze.ze_command_list_handle_t>self.handle)

    cdef inline int address(self, Command* command, NativeEvent signal, tuple wait) except -1:
        command.to = <ze.ze_command_list_handle_t>self.handle
        command.signal = NULL if signal is None else <ze.ze_event_handle_t>signal.handle
        command.count = len(wait)
        command.wait = <ze.ze_event_handle_t*>gather(self.room, wait) if command.count else NULL
        self.gated |= command.count != 0
        self.end = None
        return 0

    cdef inline int begin(self, Command* command, NativeEvent signal, tuple wait) except -1:
        if self.by_barriers:
            if self.unfenced:
                self.fence(None)
            self.unfenced = True
        return self.address(command, signal, wait)

    cdef int fence(self, NativeEvent signal) except -1:
        cdef Command c
        cdef ze.ze_result_t result
        self.address(&c, signal, ())
        with nogil:
            result = ze.zeCommandListAppendBarrier(c.to, c.signal, 0, NULL)
        ok(self.context, result, "zeCommandListAppendBarrier")
        self.unfenced = False
        return 0

    cdef int launch(
        self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        cdef Command c
        cdef ze.ze_kernel_handle_t handle = <ze.ze_kernel_handle_t>kernel.handle
        cdef const ze.ze_group_count_t* groups = <const ze.ze_group_count_t*>&launch.groups[0]
        cdef ze.ze_result_t result
        (<Kernel>kernel).apply(launch)
        self.begin(&c, signal, wait)
        if launch.counts:
            groups = <const ze.ze_group_count_t*>(
                (<NativeMemory>launch.counts).address + launch.counts_offset
            )
            self.check_counts(groups)
            with nogil:
                result = ze.zeCommandListAppendLaunchKernelIndirect(
                    c.to, handle, groups, c.signal, c.count, c.wait
                )
            return ok(self.context, result, "zeCommandListAppendLaunchKernelIndirect")
        if launch.cooperative:
            with nogil:
                result = ze.zeCommandListAppendLaunchCooperativeKernel(
                    c.to, handle, groups, c.signal, c.count, c.wait
                )
            return ok(self.context, result, "zeCommandListAppendLaunchCooperativeKernel")
        if self.immediate:
            with nogil:
                result = ze.zeCommandListAppendLaunchKernel(c.to, handle, groups, c.signal, c.count, c.wait)
        else:  # Recording can't block, so it keeps the GIL.
            result = ze.zeCommandListAppendLaunchKernel(c.to, handle, groups, c.signal, c.count, c.wait)
        return ok(self.context, result, "zeCommandListAppendLaunchKernel")

    cdef int check_counts(self, const void* counts) except -1:
        cdef ze.ze_memory_allocation_properties_t found
        properties = self.device.properties()
        if has_api(self.device, 4) or properties.integrated or properties.type != "gpu":
            return 0
        describe(found, ze.ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES)
        ok(
            self.context,
            ze.zeMemGetAllocProperties(context_handle(self.context), counts, &found, NULL),
            "zeMemGetAllocProperties",
        )
        if found.type == ze.ZE_MEMORY_TYPE_SHARED:
            raise UnsupportedError(
                "This driver hangs when an indirect launch has its counts in shared memory. "
                "Keep them in device or host memory."
            )
        return 0

    def copy(self, NativeMemory dst, size_t dst_offset, NativeMemory src, size_t src_offset, size_t nbytes,
             signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef bint of_array = type(dst) is HostArray or type(src) is HostArray
        cdef bint too_early = self.immediate and of_array and not wait and (self.gated or self.writes_array)
        cdef ze.ze_event_handle_t passed
        if too_early and self.passed is None:
            event = self.events.single_use(False)
            event.signal()
            self.passed = event
        self.writes_array |= type(dst) is HostArray
        self.begin(&c, signal, wait)
        # On a discrete GPU, Intel's driver makes a small copy inside this call, after it has waited for the
        # events and for the earlier commands. The caller would never get to signal them. A region is queued.
        if self.immediate and self.gated and nbytes <= <size_t>(
            MOST_ARRAY_BYTES_ON_HOST if of_array else MOST_BYTES_ON_HOST
        ):
            self.copy_row(&c, dst.address + dst_offset, src.address + src_offset, nbytes)
            return
        # From Xe2 on, it also reads or writes an array inside this call, through a staging buffer, unless
        # the copy has an event to wait for.
        if too_early:
            passed = <ze.ze_event_handle_t>self.passed.handle
            c.count, c.wait = 1, &passed
        with nogil:
            result = ze.zeCommandListAppendMemoryCopy(
                c.to, <char*>dst.address + dst_offset, <char*>src.address + src_offset, nbytes,
                c.signal, c.count, c.wait,
            )
        ok(self.context, result, "zeCommandListAppendMemoryCopy")

    cdef int copy_row(self, Command* c, size_t dst, size_t src, uint32_t nbytes) except -1:
        cdef ze.ze_copy_region_t row = ze.ze_copy_region_t(0, 0, 0, nbytes, 1, 0)
        cdef ze.ze_result_t result
        with nogil:
            result = ze.zeCommandListAppendMemoryCopyRegion(
                c.to, <void*>dst, &row, nbytes, 0, <void*>src, &row, nbytes, 0, c.signal, c.count, c.wait
            )
        return ok(self.context, result, "zeCommandListAppendMemoryCopyRegion")

    cdef int copy_rows(
        self, size_t dst, dst_layout, size_t src, src_layout, extent, NativeEvent signal, tuple wait
    ) except -1:
        cdef Command c
        cdef size_t y, z, height = extent[1], depth = extent[2] or 1
        self.begin(&c, None, wait)
        for z in range(depth):
            for y in range(height):
                if signal is not None and z == depth - 1 and y == height - 1:
                    self.fence(None)
                    self.begin(&c, signal, ())
                self.copy_row(
                    &c,
                    dst + dst_layout[0] + y * dst_layout[1] + z * dst_layout[2],
                    src + src_layout[0] + y * src_layout[1] + z * src_layout[2],
                    extent[0],
                )
        return 0

    def copy_region(self, NativeMemory dst, dst_layout, NativeMemory src, src_layout, extent, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_copy_region_t region
        cdef size_t dst_offset, src_offset
        cdef uint32_t dst_row, dst_slice, src_row, src_slice
        if extent[2] == 1:  # A depth of 0 asks for a 2D copy, which has no slice pitch.
            extent, dst_layout, src_layout = [(*triple[:2], 0) for triple in (extent, dst_layout, src_layout)]
        if max(*extent, *dst_layout[1:], *src_layout[1:]) > UINT32_MAX:
            raise UnsupportedError(
                "Level Zero copies regions only of arrays whose rows and slices are below 4 GB."
            )
        self.writes_array |= type(dst) is HostArray
        # Intel's earlier drivers pin only as much of an array as the region would take without gaps.
        if not has_api(self.device, 15) and (
            has_gaps(dst, dst_layout, extent) or has_gaps(src, src_layout, extent)
        ):
            self.copy_rows(dst.address, dst_layout, src.address, src_layout, extent, signal, wait)
            return
        region = ze.ze_copy_region_t(0, 0, 0, extent[0], extent[1], extent[2])
        dst_offset, dst_row, dst_slice = dst_layout
        src_offset, src_row, src_slice = src_layout
        self.begin(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendMemoryCopyRegion(
                c.to, <char*>dst.address + dst_offset, &region, dst_row, dst_slice,
                <char*>src.address + src_offset, &region, src_row, src_slice, c.signal, c.count, c.wait,
            )
        ok(self.context, result, "zeCommandListAppendMemoryCopyRegion")

    def write_image(self, Native image, origin, extent, NativeMemory src, size_t src_offset, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_image_region_t region = image_region(origin, extent)
        self.begin(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendImageCopyFromMemory(
                c.to, <ze.ze_image_handle_t>image.handle, <char*>src.address + src_offset, &region,
                c.signal, c.count, c.wait,
            )
        ok(self.context, result, "zeCommandListAppendImageCopyFromMemory")

    def read_image(self, Native image, origin, extent, NativeMemory dst, size_t dst_offset, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_image_region_t region = image_region(origin, extent)
        self.writes_array |= type(dst) is HostArray
        self.begin(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendImageCopyToMemory(
                c.to, <char*>dst.address + dst_offset, <ze.ze_image_handle_t>image.handle, &region,
                c.signal, c.count, c.wait,
            )
        ok(self.context, result, "zeCommandListAppendImageCopyToMemory")

    def copy_image(self, Native dst, dst_origin, Native src, src_origin, extent, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_image_region_t dst_region = image_region(dst_origin, extent)
        cdef ze.ze_image_region_t src_region = image_region(src_origin, extent)
        self.begin(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendImageCopyRegion(
                c.to, <ze.ze_image_handle_t>dst.handle, <ze.ze_image_handle_t>src.handle,
                &dst_region, &src_region, c.signal, c.count, c.wait,
            )
        ok(self.context, result, "zeCommandListAppendImageCopyRegion")

    def fill(self, NativeMemory dst, size_t offset, size_t nbytes, bytes pattern, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef const char* data = pattern
        cdef size_t size = len(pattern)
        self.begin(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendMemoryFill(
                c.to, <char*>dst.address + offset, data, size, nbytes, c.signal, c.count, c.wait
            )
        ok(self.context, result, "zeCommandListAppendMemoryFill")

    def prefetch(self, NativeMemory memory, size_t offset, size_t nbytes):
        cdef Command c
        cdef ze.ze_result_t result
        self.begin(&c, None, ())
        with nogil:
            result = ze.zeCommandListAppendMemoryPrefetch(c.to, <char*>memory.address + offset, nbytes)
        ok(self.context, result, "zeCommandListAppendMemoryPrefetch")

    def advise(self, NativeMemory memory, size_t offset, size_t nbytes, advice):
        cdef Command c
        if advice.endswith("prefer_system") and not has_api(self.device, 7):
            raise UnsupportedError(f"The advice {advice!r} needs a driver with API 1.7 or later.")
        self.begin(&c, None, ())
        ok(
            self.context,
            ze.zeCommandListAppendMemAdvise(
                c.to, device_handle(self.device), <char*>memory.address + offset, nbytes, ADVICE[advice]
            ),
            "zeCommandListAppendMemAdvise",
        )

    def barrier(self, signal, wait):
        # A barrier that has events to wait for doesn't wait for earlier commands, so these are two.
        if wait:
            self.wait(wait)
        self.fence(signal)

    def signal(self, event):
        cdef Command c
        cdef ze.ze_result_t result
        self.begin(&c, event, ())
        with nogil:
            result = ze.zeCommandListAppendSignalEvent(c.to, c.signal)
        ok(self.context, result, "zeCommandListAppendSignalEvent")

    def wait(self, events):
        cdef Command c
        cdef ze.ze_result_t result
        self.begin(&c, None, events)
        with nogil:
            result = ze.zeCommandListAppendWaitOnEvents(c.to, c.count, c.wait)
        ok(self.context, result, "zeCommandListAppendWaitOnEvents")

    def reset_event(self, event):
        cdef Command c
        cdef ze.ze_result_t result
        # A reset takes no events to order it by. Out of order, it could overtake a signal or be overtaken.
        if not self.in_order:
            self.fence(None)
        self.begin(&c, event, ())
        with nogil:
            result = ze.zeCommandListAppendEventReset(c.to, c.signal)
        ok(self.context, result, "zeCommandListAppendEventReset")
        if not self.in_order:
            self.fence(None)

    def close(self):
        # Lists on a queue only start in order. This makes each finish before the next begins.
        self.fence(None)
        ok(
            self.context, ze.zeCommandListClose(<ze.ze_command_list_handle_t>self.handle),
            "zeCommandListClose",
        )

    def reset(self):
        ok(
            self.context, ze.zeCommandListReset(<ze.ze_command_list_handle_t>self.handle),
            "zeCommandListReset",
        )
        self.unfenced = False

    def mark(self):
        event = self.events.single_use(False)
        self.fence(event)
        self.end = event
        return event

    def tidy(self):
        # Intel's driver prints kernels' output, and unpins the host memory of copies, only in this call.
        # It learns of the list's end a little after the last event is signalled.
        cdef ze.ze_result_t result
        cdef uint64_t patience = 0
        if self.end is not None and ready(
            self.context, ze.zeEventQueryStatus(<ze.ze_event_handle_t>self.end.handle), "zeEventQueryStatus"
        ):
            self.end, patience = None, SETTLE_NANOSECONDS
            self.gated = self.writes_array = False
        if has_api(self.device, 6):
            with nogil:
                result = ze.zeCommandListHostSynchronize(<ze.ze_command_list_handle_t>self.handle, patience)
            if result != ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE:  # The loader is older than the driver.
                ready(self.context, result, "zeCommandListHostSynchronize")
