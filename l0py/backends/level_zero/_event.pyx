"""Events, and the pools that they come from."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native, NativeContext, NativeEvent
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.backends.level_zero cimport _releases as releases
from l0py.backends.level_zero._calls cimport context_handle, describe, device_handle, ok, ready
from l0py.backends.level_zero._waits cimport Waiter, describe_wait, end_wait
from l0py.raw cimport capi as ze

from l0py._errors import UnsupportedError

cdef enum:
    POOL_SIZE = 256


@cython.final
@cython.no_gc
cdef class Pool(Native):
    def __init__(self, Waiter waiter, bint timestamp) -> None:
        cdef NativeContext context = waiter.context
        cdef ze.ze_event_pool_desc_t desc
        cdef ze.ze_event_pool_handle_t handle = NULL
        # A pool that names no device spans all the driver's cards, and takes its layout from the first.
        cdef uint32_t i, count = len(waiter.devices)
        cdef bytearray room = bytearray(count * sizeof(void*))
        cdef ze.ze_device_handle_t* devices = <ze.ze_device_handle_t*><char*>room
        for i in range(count):
            devices[i] = device_handle(waiter.devices[i])
        describe(desc, ze.ZE_STRUCTURE_TYPE_EVENT_POOL_DESC)
        desc.flags = ze.ZE_EVENT_POOL_FLAG_HOST_VISIBLE
        if timestamp:
            desc.flags |= ze.ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP
        desc.count = POOL_SIZE
        ok(
            context, ze.zeEventPoolCreate(context_handle(context), &desc, count, devices, &handle),
            "zeEventPoolCreate",
        )
        self.context, self.waiter = context, waiter
        self.handle = <size_t>handle
        self.free = list(range(POOL_SIZE))

    def __dealloc__(self):
        releases.release(releases.EVENT_POOL, self.handle, self.context)


cdef inline ze.ze_event_handle_t event_handle(Event event) noexcept nogil:
    return <ze.ze_event_handle_t>event.handle


cdef ze.ze_result_t synchronize(size_t event, uint64_t nanoseconds) noexcept nogil:
    return ze.zeEventHostSynchronize(<ze.ze_event_handle_t>event, nanoseconds)


@cython.final
@cython.no_gc
cdef class Event(NativeEvent):
    def __init__(self, Pool pool, uint32_t index) -> None:
        cdef ze.ze_event_desc_t desc
        cdef ze.ze_event_handle_t handle = NULL
        self.pool, self.index = pool, index
        describe(desc, ze.ZE_STRUCTURE_TYPE_EVENT_DESC)
        desc.index = self.index
        # With a narrower scope, the host and the device don't see each other's writes.
        desc.signal = desc.wait = ze.ZE_EVENT_SCOPE_FLAG_HOST
        ok(
            pool.context, ze.zeEventCreate(<ze.ze_event_pool_handle_t>pool.handle, &desc, &handle),
            "zeEventCreate",
        )
        self.handle = <size_t>handle
        describe_wait(&self.waiting, synchronize, "zeEventHostSynchronize", self.handle)

    def __dealloc__(self):
        lock_until_return(CORE)
        if self.handle:
            end_wait(self.pool.waiter, &self.waiting)
        # A leaked event keeps its index, because daemon threads and exit handlers can still make new events.
        if self.handle and (process.leaking or ze.zeEventDestroy(event_handle(self)) != ze.ZE_RESULT_SUCCESS):
            return
        if self.pool is not None:
            self.pool.free.append(self.index)

    def share(self):
        self.exposed = True

    cdef void remember(self, object list_handle) noexcept:
        """Keep alive the immediate list that is about to signal or reset this event.

        Intel's driver stores a pointer to that list in the event until a host reset, and writes through it
        when the host uses the event. The previous list is kept too, in case the append fails.
        """
        if list_handle is not self.last_list:
            self.last_list, self.earlier_list = list_handle, self.last_list

    cdef bint remembers(self, object list_handle) noexcept:
        return list_handle is self.last_list or list_handle is self.earlier_list

    cpdef bint wait(self, uint64_t nanoseconds) except -1:
        return self.pool.waiter.wait(&self.waiting, nanoseconds)

    def query(self):
        return ready(self.pool.context, ze.zeEventQueryStatus(event_handle(self)), "zeEventQueryStatus")

    def signal(self):
        ok(self.pool.context, ze.zeEventHostSignal(event_handle(self)), "zeEventHostSignal")

    cpdef reset(self):
        end_wait(self.pool.waiter, &self.waiting)
        ok(self.pool.context, ze.zeEventHostReset(event_handle(self)), "zeEventHostReset")
        self.host_resets += 1
        self.last_list = self.earlier_list = None

    cdef ze.ze_kernel_timestamp_data_t ticks(self, device) except *:
        cdef ze.ze_kernel_timestamp_result_t found
        cdef ze.ze_result_t result = ze.ZE_RESULT_NOT_READY
        # Intel's driver spins for 5 seconds on a timestamp that never comes, as in capture mode.
        if self.query():
            result = ze.zeEventQueryKernelTimestamp(event_handle(self), &found)
        if not ready(self.pool.context, result, "zeEventQueryKernelTimestamp") or not tick(device):
            raise UnsupportedError(f"{device.properties().name} recorded no timestamps for the command.")
        return found.global_

    def duration(self, device):
        cdef ze.ze_kernel_timestamp_data_t ticks = self.ticks(device)
        return wrap(device, ticks.kernelEnd - ticks.kernelStart) * tick(device)

    def start_time(self, device):
        # A kernel's timestamps wrap within minutes. The device's clock is the same one with more bits.
        cdef uint64_t start = self.ticks(device).kernelStart, host = 0, now = 0
        ok(
            self.pool.context,
            ze.zeDeviceGetGlobalTimestamps(device_handle(device), &host, &now),
            "zeDeviceGetGlobalTimestamps",
        )
        return (<object>now - wrap(device, now - start)) * tick(device)


cdef object tick(device):
    return device.properties().timer_resolution


cdef object wrap(device, ticks):
    return ticks % 2 ** <object>(device.timestamp_bits or 64)


@cython.final
@cython.no_gc
cdef class EventSource:
    """Makes a context's events."""

    def __init__(self, Waiter waiter) -> None:
        device = waiter.devices[0]
        self.context, self.waiter = waiter.context, waiter
        self.pools = ([], [])
        self.device = device_handle(device)
        self.ordinal = max(device.queue_groups(), key=_computes).ordinal
        self.converts = device.traits.counter_based_events

    def __dealloc__(self):
        releases.release(releases.RECORDED_LIST, <size_t>self.scratch, self.context)

    cpdef Event single_use(self, bint timestamp):
        """An event that is signalled once and never reset."""
        cdef list pools = self.pools[timestamp]
        cdef Pool pool
        # Take the index before allocating anything, since an allocation can run finalizers and other threads.
        for pool in reversed(pools):
            if pool.free:
                return Event(pool, pool.free.pop())
        pool = Pool(self.waiter, timestamp)
        event = Event(pool, pool.free.pop())
        pools.append(pool)
        return event

    cdef Event passed(self):
        """An event that is always signalled."""
        if self.signalled is None:
            event = self.single_use(False)
            event.signal()
            # Never replace one that another thread has made, as a list may be using it.
            if self.signalled is None:
                self.signalled = event
        return self.signalled

    cpdef Event reusable(self, bint timestamp):
        # An in-order immediate list turns an event that it signals into a counter-based one, which ignores
        # resets. The driver spares any event for which a reset was ever appended, so append one to a list
        # that never runs.
        cdef Event event = self.single_use(timestamp)
        cdef ze.ze_command_list_desc_t desc
        cdef ze.ze_command_list_handle_t scratch = NULL
        if not self.converts:
            return event
        if not self.scratch:
            describe(desc, ze.ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC)
            desc.commandQueueGroupOrdinal = self.ordinal
            ok(
                self.context,
                ze.zeCommandListCreate(context_handle(self.context), self.device, &desc, &scratch),
                "zeCommandListCreate",
            )
            self.scratch = scratch
        ok(
            self.context,
            ze.zeCommandListAppendEventReset(self.scratch, event_handle(event)),
            "zeCommandListAppendEventReset",
        )
        ok(self.context, ze.zeCommandListReset(self.scratch), "zeCommandListReset")
        return event


def _computes(group):
    return group.compute
