"""The launches, copies and fills of recorded and immediate command lists.

Invariant: an append never waits for the device, and never touches memory ahead of the commands before it.
Intel's driver breaks that in zeCommandListAppendMemoryCopy. On an immediate list, it can perform a copy to or
from host memory inside the append, at sizes that change between releases. So that function is used for such a
copy only if the copy has nothing to wait for. Otherwise it becomes a region copy, which the driver always
queues.
"""

cimport cython
from libc.stdint cimport UINT32_MAX, uint32_t

from l0py.backends._interface cimport (
    HANDLE,
    HostArray,
    Launch,
    Native,
    NativeEvent,
    NativeKernel,
    NativeMemory,
)
from l0py.backends.level_zero._calls cimport context_handle, device_handle
from l0py.backends.level_zero._memory cimport DriverMemory
from l0py.backends.level_zero._module cimport Kernel, set_up
from l0py.backends.level_zero._ordered cimport Command, OrderedList, begin, finish
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

from l0py._errors import UnsupportedError

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice
    from l0py.backends._interface import NativeContext
    from l0py.backends.level_zero._event import EventSource
    from l0py.properties import QueueGroup

ADVICE: dict[str, int] = {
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
    # A linear copy is split into regions of this width and at most this height, whose sizes fit in 32 bits.
    ROW_BYTES = 16 << 10
    MOST_ROWS = 128 << 10
    CARRIERS_PER_FENCE = 16
    CARRIER_PAUSE_NANOSECONDS = 50_000_000


cdef struct Side:
    # One end of a region copy.
    void* start
    ze.ze_copy_region_t region
    uint32_t row
    uint32_t slice


cdef ze.ze_image_region_t image_region(origin, extent) except *:
    return ze.ze_image_region_t(origin[0], origin[1], origin[2], extent[0], extent[1], extent[2])


cdef bint has_gaps(NativeMemory memory, layout, extent) except -1:
    """Return whether the memory is a host array in which the region's rows aren't contiguous."""
    return type(memory) is HostArray and (
        extent[1] > 1 and layout[1] != extent[0] or extent[2] > 1 and layout[2] != extent[0] * extent[1]
    )


cdef bint is_on_host(NativeMemory memory) except -1:
    return type(memory) is HostArray or (<DriverMemory>memory).kind == "host"


cdef bint exceeds_32_bits(NativeMemory memory) noexcept:
    return type(memory) is not HostArray and (<DriverMemory>memory).allocation_size > UINT32_MAX


cdef bint has_image(const Launch* launch) noexcept:
    cdef uint32_t i
    for i in range(launch.count):
        if launch.arguments[i].kind == HANDLE:
            return True
    return False


cdef list regions_of_run(size_t dst_offset, size_t src_offset, size_t nbytes):
    """Return regions that cover a linear copy. The largest comes last, as an event times only the last."""
    cdef list regions = []
    cdef size_t done = 0, width, rows
    while done < nbytes:
        width = min(nbytes - done, <size_t>ROW_BYTES)
        rows = min((nbytes - done) // width, <size_t>MOST_ROWS)
        regions.append(((dst_offset + done, width, 0), (src_offset + done, width, 0), (width, rows, 0)))
        done += width * rows
    return regions[::-1]


def _rows_of_region(dst_layout, src_layout, extent):
    for z in range(extent[2] or 1):
        for y in range(extent[1]):
            yield (
                (dst_layout[0] + y * dst_layout[1] + z * dst_layout[2], extent[0], 0),
                (src_layout[0] + y * src_layout[1] + z * src_layout[2], extent[0], 0),
                (extent[0], 1, 0),
            )


@cython.final
@cython.no_gc
cdef class List(OrderedList):
    cdef bint hangs_on_shared_counts
    cdef bint ignores_region_offsets
    cdef bint ignores_pixel_offsets
    cdef bint ignores_image_waits
    cdef bint copies_wait_for_engine  # A copy inside the append would wait for other lists' work too.
    cdef bint carries_images  # Each command with an image goes through a carrier. See `carry`.
    cdef list carriers  # The carriers that were appended since the last fence.
    cdef list fenced_carriers  # Pairs of a fence and the carriers ahead of it, oldest first.
    cdef list spare_carriers

    def __init__(
        self,
        context: NativeContext,
        events: EventSource,
        device: NativeDevice,
        group: QueueGroup,
        in_order: bool,
        index: int | None = None,
        priority: str | None = None,
        mutable: bool = False,
    ) -> None:
        OrderedList.__init__(self, context, events, device, group, in_order, index, priority, mutable)
        self.hangs_on_shared_counts = not (
            self.traits.counts_in_shared_memory or device.properties().integrated
        )
        self.ignores_region_offsets = not (self.traits.region_offsets or group.compute)
        self.ignores_pixel_offsets = not (self.traits.image_copy_offsets or group.compute)
        self.ignores_image_waits = not (self.traits.image_copy_waits or group.compute)
        if self.immediate:
            self.copies_wait_for_engine = (self.by_barriers or not in_order) and (
                not device.properties().integrated
            )
            self.carries_images = device.needs_image_carriers and group.compute
            self.carriers, self.fenced_carriers, self.spare_carriers = [], [], []

    cdef int launch(
        self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        cdef Command c
        cdef ze.ze_kernel_handle_t handle = <ze.ze_kernel_handle_t>kernel.handle
        cdef const ze.ze_group_count_t* groups = <const ze.ze_group_count_t*>&launch.groups[0]
        cdef ze.ze_result_t result
        if launch.has_offset:
            return self.launch_at_offset(<Kernel>kernel, launch, signal, wait)
        if self.carries_images and has_image(launch):
            return self.launch_in_carrier(kernel, launch, signal, wait)
        if launch.counts or launch.cooperative:
            return self.launch_indirect_or_cooperative(<Kernel>kernel, launch, signal, wait)
        set_up(<Kernel>kernel, launch)
        begin(self, &c, signal, wait)
        if self.immediate:
            with nogil:
                result = ze.zeCommandListAppendLaunchKernel(c.to, handle, groups, c.signal, c.count, c.wait)
        else:  # Recording can't block, so it keeps the GIL.
            result = ze.zeCommandListAppendLaunchKernel(c.to, handle, groups, c.signal, c.count, c.wait)
        return finish(self, &c, result, "zeCommandListAppendLaunchKernel")

    cdef int launch_in_carrier(
        self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        cdef List carrier = self.empty_carrier()
        carrier.launch(kernel, launch, None, ())
        return self.carry(carrier, signal, wait)

    cdef int launch_indirect_or_cooperative(
        self, Kernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        cdef Command c
        cdef ze.ze_kernel_handle_t handle = <ze.ze_kernel_handle_t>kernel.handle
        cdef const ze.ze_group_count_t* groups = <const ze.ze_group_count_t*>&launch.groups[0]
        cdef ze.ze_result_t result
        if launch.counts:
            self.check_counts(<DriverMemory>launch.counts)
        set_up(kernel, launch)
        begin(self, &c, signal, wait)
        if launch.counts:
            groups = <const ze.ze_group_count_t*>(
                (<NativeMemory>launch.counts).address + launch.counts_offset
            )
            with nogil:
                result = ze.zeCommandListAppendLaunchKernelIndirect(
                    c.to, handle, groups, c.signal, c.count, c.wait
                )
            return finish(self, &c, result, "zeCommandListAppendLaunchKernelIndirect")
        with nogil:
            result = ze.zeCommandListAppendLaunchCooperativeKernel(
                c.to, handle, groups, c.signal, c.count, c.wait
            )
        return finish(self, &c, result, "zeCommandListAppendLaunchCooperativeKernel")

    cdef int launch_at_offset(
        self, Kernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        """Launch with a global offset.

        The offset is a part of the kernel's state, which the driver copies during an append. It is cleared
        afterwards, so that it affects neither later launches nor other code that has the kernel's handle.
        """
        cdef Launch plain = launch[0]
        plain.has_offset = False
        kernel.set_offset(&plain.offset[0])
        try:
            return self.launch(kernel, &plain, signal, wait)
        finally:
            kernel.clear_offset()

    cdef int check_counts(self, DriverMemory counts) except -1:
        if self.hangs_on_shared_counts and counts.kind == "shared":
            raise UnsupportedError(
                "This driver hangs when an indirect launch has its counts in shared memory. "
                "Keep them in device or host memory."
            )
        return 0

    cpdef copy(
        self, NativeMemory dst, size_t dst_offset, NativeMemory src, size_t src_offset, size_t nbytes,
        NativeEvent signal, tuple wait,
    ):
        cdef Command c
        cdef ze.ze_result_t result
        cdef char* target = <char*>dst.address + dst_offset
        cdef char* source = <char*>src.address + src_offset
        if self.immediate or type(dst) is HostArray or type(src) is HostArray:
            self.copy_without_gil(dst, dst_offset, src, src_offset, nbytes, signal, wait)
            return
        begin(self, &c, signal, wait)
        result = ze.zeCommandListAppendMemoryCopy(c.to, target, source, nbytes, c.signal, c.count, c.wait)
        finish(self, &c, result, "zeCommandListAppendMemoryCopy")

    cdef int copy_without_gil(
        self, NativeMemory dst, size_t dst_offset, NativeMemory src, size_t src_offset, size_t nbytes,
        NativeEvent signal, tuple wait,
    ) except -1:
        """Append a copy whose driver call can be slow, as the driver submits it or pins an array for it."""
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_event_handle_t passed
        cdef bint has_to_wait = len(wait) or not self.idle or self.copies_wait_for_engine
        # On a copy engine, the 2022 driver's region copies can't reach all of an allocation over 4 GB.
        cdef bint fits = not (self.ignores_region_offsets and (exceeds_32_bits(dst) or exceeds_32_bits(src)))
        if self.immediate and has_to_wait and fits and (is_on_host(dst) or is_on_host(src)):
            regions = regions_of_run(dst_offset, src_offset, nbytes)
            return self.copy_regions(dst, src, regions, len(regions), signal, wait)
        begin(self, &c, signal, wait)
        # From Xe2 on, the driver copies to a host array through a staging buffer, and waits in the append for
        # the engine to fill that. It doesn't if the copy waits for an event, so give it one that is
        # signalled.
        if self.immediate and type(dst) is HostArray and not c.count:
            event = self.events.passed()
            passed = <ze.ze_event_handle_t>event.handle
            c.count, c.wait = 1, &passed
        cdef char* target = <char*>dst.address + dst_offset
        cdef char* source = <char*>src.address + src_offset
        with nogil:
            result = ze.zeCommandListAppendMemoryCopy(c.to, target, source, nbytes, c.signal, c.count, c.wait)
        return finish(self, &c, result, "zeCommandListAppendMemoryCopy")

    cdef Side side(self, NativeMemory memory, layout, extent) except *:
        cdef size_t address = memory.address + <size_t>layout[0]
        cdef void* base = NULL
        cdef Side side
        side.start, side.row, side.slice = <void*>address, layout[1], layout[2]
        side.region = ze.ze_copy_region_t(0, 0, 0, extent[0], extent[1], extent[2])
        # On a copy engine, the 2022 driver starts a region at the allocation's base, wherever the pointer is.
        if self.ignores_region_offsets and ze.ZE_RESULT_SUCCESS == ze.zeMemGetAddressRange(
            context_handle(self.context), <void*>address, &base, NULL
        ):
            if address - <size_t>base > UINT32_MAX:
                raise UnsupportedError(
                    "On a copy engine, this driver can't start a region over 4 GB into an allocation. "
                    'Use a list with engine="compute".'
                )
            side.start, side.region.originX = base, address - <size_t>base
        return side

    cdef int copy_regions(
        self, NativeMemory dst, NativeMemory src, regions, size_t count, signal, tuple wait
    ) except -1:
        """Append `count` region copies as one command. Each is (layout in `dst`, layout in `src`, extent)."""
        cdef Command c
        cdef Side into, out_of
        cdef ze.ze_result_t result
        cdef size_t done = 0
        for dst_layout, src_layout, extent in regions:
            into, out_of = self.side(dst, dst_layout, extent), self.side(src, src_layout, extent)
            done += 1
            if done == 1:
                begin(self, &c, signal if count == 1 else None, wait)
            elif done == count and signal is not None:
                self.fence(None)
                begin(self, &c, signal, ())
            with nogil:
                result = ze.zeCommandListAppendMemoryCopyRegion(
                    c.to, into.start, &into.region, into.row, into.slice,
                    out_of.start, &out_of.region, out_of.row, out_of.slice, c.signal, c.count, c.wait,
                )
            finish(self, &c, result, "zeCommandListAppendMemoryCopyRegion")
        return 0

    def copy_region(self, NativeMemory dst, dst_layout, NativeMemory src, src_layout, extent, signal, wait):
        if extent[2] == 1:  # A depth of 0 asks for a 2D copy, which has no slice pitch.
            extent, dst_layout, src_layout = [(*triple[:2], 0) for triple in (extent, dst_layout, src_layout)]
        if max(*extent, *dst_layout[1:], *src_layout[1:]) > UINT32_MAX:
            raise UnsupportedError(
                "Level Zero can't copy a region whose sides, row pitch or slice pitch reach 4 GB. "
                "Copy contiguous parts with copy() instead."
            )
        # Intel's older drivers pin only as many bytes of an array as the region would take without gaps. So
        # copy it row by row.
        if not self.traits.pins_region_gaps and (
            has_gaps(dst, dst_layout, extent) or has_gaps(src, src_layout, extent)
        ):
            rows = _rows_of_region(dst_layout, src_layout, extent)
            self.copy_regions(dst, src, rows, extent[1] * (extent[2] or 1), signal, wait)
        else:
            self.copy_regions(dst, src, ((dst_layout, src_layout, extent),), 1, signal, wait)

    cdef int carry(self, List carrier, signal, tuple wait) except -1:
        """Append a *carrier*: a recorded list that holds one command with an image.

        On Arc A and Meteor Lake, an immediate list reserves too little of its engine's heap for a kernel with
        images, the driver's own copy kernels included, and the driver aborts. A recorded list has a heap of
        its own. A carrier is kept until a fence behind it has finished, or this list is idle.
        """
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_command_list_handle_t handle = <ze.ze_command_list_handle_t>carrier.handle
        carrier.close()
        self.carriers.append(carrier)
        begin(self, &c, signal, wait)
        with nogil:
            result = ze.zeCommandListImmediateAppendCommandListsExp(
                c.to, 1, &handle, c.signal, c.count, c.wait
            )
        return finish(self, &c, result, "zeCommandListImmediateAppendCommandListsExp")

    cdef List empty_carrier(self):
        if len(self.carriers) >= CARRIERS_PER_FENCE:
            self.fenced_carriers.append((self.mark(0), self.carriers))
            self.carriers = []
        # Each carrier takes megabytes, so a program that runs far ahead of the device is slowed down.
        while self.fenced_carriers and self.fenced_carriers[0][0].wait(
            CARRIER_PAUSE_NANOSECONDS if len(self.fenced_carriers) > 2 else 0
        ):
            self.recycle(self.fenced_carriers.pop(0)[1])
        if self.spare_carriers:
            return self.spare_carriers.pop()
        return List(self.context, self.events, self.device, self.engine[0], False)

    cdef int recycle(self, list carriers) except -1:
        while carriers:
            carrier = carriers.pop()
            carrier.reset()  # This unpins the array of a copy.
            self.spare_carriers.append(carrier)
        return 0

    cpdef tidy(self):
        OrderedList.tidy(self)
        if self.carries_images and self.idle:
            while self.fenced_carriers:
                self.recycle(self.fenced_carriers.pop()[1])
            self.recycle(self.carriers)

    cdef int check_pixels(self, size_t address) except -1:
        cdef void* base = NULL
        if self.ignores_pixel_offsets and ze.ZE_RESULT_SUCCESS == ze.zeMemGetAddressRange(
            context_handle(self.context), <void*>address, &base, NULL
        ) and <size_t>base != address:
            raise UnsupportedError(
                "On a copy engine, this driver would copy the image's pixels at the start of the allocation, "
                'and not at this part of it. Use a list with engine="compute".'
            )
        return 0

    cdef int begin_image_copy(self, Command* command, signal, tuple wait) except -1:
        if wait and self.ignores_image_waits:
            self.wait(wait)
            wait = ()
        return begin(self, command, signal, wait)

    def write_image(self, Native image, origin, extent, NativeMemory src, size_t src_offset, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_image_region_t region = image_region(origin, extent)
        self.check_pixels(src.address + src_offset)
        if self.carries_images:
            carrier = self.empty_carrier()
            carrier.write_image(image, origin, extent, src, src_offset, None, ())
            self.carry(carrier, signal, wait)
            return
        self.begin_image_copy(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendImageCopyFromMemory(
                c.to, <ze.ze_image_handle_t>image.handle, <char*>src.address + src_offset, &region,
                c.signal, c.count, c.wait,
            )
        finish(self, &c, result, "zeCommandListAppendImageCopyFromMemory")

    def read_image(self, Native image, origin, extent, NativeMemory dst, size_t dst_offset, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_image_region_t region = image_region(origin, extent)
        self.check_pixels(dst.address + dst_offset)
        if self.carries_images:
            carrier = self.empty_carrier()
            carrier.read_image(image, origin, extent, dst, dst_offset, None, ())
            self.carry(carrier, signal, wait)
            return
        self.begin_image_copy(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendImageCopyToMemory(
                c.to, <char*>dst.address + dst_offset, <ze.ze_image_handle_t>image.handle, &region,
                c.signal, c.count, c.wait,
            )
        finish(self, &c, result, "zeCommandListAppendImageCopyToMemory")

    def copy_image(self, Native dst, dst_origin, Native src, src_origin, extent, signal, wait):
        cdef Command c
        cdef ze.ze_result_t result
        cdef ze.ze_image_region_t dst_region = image_region(dst_origin, extent)
        cdef ze.ze_image_region_t src_region = image_region(src_origin, extent)
        if self.carries_images:
            carrier = self.empty_carrier()
            carrier.copy_image(dst, dst_origin, src, src_origin, extent, None, ())
            self.carry(carrier, signal, wait)
            return
        self.begin_image_copy(&c, signal, wait)
        with nogil:
            result = ze.zeCommandListAppendImageCopyRegion(
                c.to, <ze.ze_image_handle_t>dst.handle, <ze.ze_image_handle_t>src.handle,
                &dst_region, &src_region, c.signal, c.count, c.wait,
            )
        finish(self, &c, result, "zeCommandListAppendImageCopyRegion")

    cpdef fill(
        self, NativeMemory dst, size_t offset, size_t nbytes, bytes pattern, NativeEvent signal, tuple wait
    ):
        cdef Command c
        cdef ze.ze_result_t result
        cdef const char* data = pattern
        cdef size_t size = len(pattern)
        cdef char* target = <char*>dst.address + offset
        begin(self, &c, signal, wait)
        if self.immediate:
            with nogil:
                result = ze.zeCommandListAppendMemoryFill(
                    c.to, target, data, size, nbytes, c.signal, c.count, c.wait
                )
        else:
            result = ze.zeCommandListAppendMemoryFill(
                c.to, target, data, size, nbytes, c.signal, c.count, c.wait
            )
        finish(self, &c, result, "zeCommandListAppendMemoryFill")

    def prefetch(self, NativeMemory memory, size_t offset, size_t nbytes):
        cdef Command c
        cdef ze.ze_result_t result
        begin(self, &c, None, ())
        with nogil:
            result = ze.zeCommandListAppendMemoryPrefetch(c.to, <char*>memory.address + offset, nbytes)
        finish(self, &c, result, "zeCommandListAppendMemoryPrefetch")

    def advise(self, DriverMemory memory, size_t offset, size_t nbytes, advice):
        cdef Command c
        cdef ze.ze_result_t result
        if advice.endswith("prefer_system") and not self.traits.prefer_system:
            raise UnsupportedError(f"The advice {advice!r} needs API 1.7, or Intel's driver from 23.35.")
        memory.advised_to_device |= advice == "prefer_device"
        begin(self, &c, None, ())
        result = ze.zeCommandListAppendMemAdvise(
            c.to, device_handle(self.device), <char*>memory.address + offset, nbytes, ADVICE[advice]
        )
        finish(self, &c, result, "zeCommandListAppendMemAdvise")
