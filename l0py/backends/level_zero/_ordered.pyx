"""The base class of command lists, which orders commands where the driver doesn't."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeContext, NativeEvent, NativeFence, NativeList
from l0py.backends.level_zero cimport _releases as releases
from l0py.backends.level_zero._calls cimport context_handle, describe, device_handle, ok, ready
from l0py.backends.level_zero._event cimport Event, EventSource
from l0py.backends.level_zero._queue cimport describe_queue, gather
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice
    from l0py.properties import QueueGroup

cdef enum:
    SETTLE_NANOSECONDS = 2_000_000
    # The limit for a whole-list wait. Next to a longer wait, a fence costs little.
    BRIEF_NANOSECONDS = 200_000


@cython.final
@cython.no_gc
cdef class Finished(NativeFence):
    cpdef bint wait(self, uint64_t nanoseconds) except -1:
        return True


cdef Finished FINISHED = Finished()


@cython.final
@cython.no_gc
cdef class ListHandle:
    """Owns the driver's list.

    Events refer to this, since the list refers to events and would form a cycle.
    """

    cdef NativeContext context
    cdef releases.Kind kind
    cdef size_t handle

    def __dealloc__(self):
        releases.release(self.kind, self.handle, self.context)


@cython.no_gc
cdef class OrderedList(NativeList):
    """Barriers, signals, waits and resets. Every other append goes between `begin` and `finish`.

    No append runs Python code, so a signal handler can't interrupt a command that takes several calls.
    """

    def __init__(
        self,
        NativeContext context,
        EventSource events,
        device: NativeDevice,
        group: QueueGroup,
        bint in_order,
        index: int | None = None,
        priority: str | None = None,
        bint mutable=False,
    ) -> None:
        """Create an immediate list if `index` and `priority` are given, and else a recorded one."""
        cdef ze.ze_command_list_desc_t desc
        cdef ze.ze_mutable_command_list_exp_desc_t extension
        cdef ze.ze_command_queue_desc_t queue
        cdef ze.ze_command_list_handle_t handle = NULL
        cdef ze.ze_device_handle_t at = device_handle(device)
        cdef ListHandle owner = ListHandle.__new__(ListHandle)
        self.traits = device.traits
        self.immediate = self.idle = index is not None
        cdef bint by_flag = in_order and (
            self.traits.in_order_immediate_lists if self.immediate else self.traits.in_order_recorded_lists
        )
        self.in_order = in_order
        self.by_barriers = in_order and not by_flag
        if self.immediate:
            self.counts_commands = by_flag and group.compute and self.traits.in_order_synchronize_flushes
            self.synchronizes = self.traits.list_synchronize
            # Older drivers' pointer from an event to its list is harmless, and they destroy lists slowly.
            self.is_remembered = self.traits.in_order_immediate_lists
            queue = describe_queue(group, index, priority)
            queue.flags = ze.ZE_COMMAND_QUEUE_FLAG_IN_ORDER if by_flag else 0
            ok(
                context,
                ze.zeCommandListCreateImmediate(context_handle(context), at, &queue, &handle),
                "zeCommandListCreateImmediate",
            )
        else:
            self.drops_barriers = by_flag and device.properties().type == "gpu"
            describe(desc, ze.ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC)
            if mutable:
                describe(extension, ze.ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC)
                desc.pNext = &extension
            desc.commandQueueGroupOrdinal = group.ordinal
            desc.flags = ze.ZE_COMMAND_LIST_FLAG_IN_ORDER if by_flag else 0
            ok(
                context, ze.zeCommandListCreate(context_handle(context), at, &desc, &handle),
                "zeCommandListCreate",
            )
        owner.kind = releases.IMMEDIATE_LIST if self.immediate else releases.RECORDED_LIST
        owner.context, owner.handle = context, <size_t>handle
        self.owner = owner
        self.context = context
        self.handle = <size_t>handle
        self.device = device
        self.engine = group, index, priority
        self.events = events
        self.room = bytearray()

    def share(self):
        if self.unfenced and not self.closed:
            self.fence(None)
        self.shared = process.exit_may_block = True
        self.idle = False

    cdef int prepare(self, Command* command, NativeEvent signal, tuple wait) except -1:
        if self.by_barriers:
            if self.unfenced or self.shared:
                self.fence(None)
            self.unfenced = True
        elif wait and self.would_drop(wait):
            self.relay(wait)
            wait = ()
        return self.address(command, signal, wait)

    cdef int address(self, Command* command, NativeEvent signal, tuple wait) except -1:
        command[0] = Command(<ze.ze_command_list_handle_t>self.handle, NULL, len(wait), NULL, NULL)
        if signal is not None:
            command.signal, command.event = <ze.ze_event_handle_t>signal.handle, <PyObject*>signal
            if self.is_remembered:
                (<Event>signal).remember(self.owner)
        if wait:
            command.wait = <ze.ze_event_handle_t*>gather(self.room, wait)
        self.end, self.idle = None, False
        return 0

    cdef int follow_up(self, Command* command) except -1:
        if self.shared and self.by_barriers:  # The next command could come from other code.
            self.fence(None)
        if command.event and self.immediate and self.in_order:
            ends_with(self, <Event>command.event)
        return 0

    cdef int fence(self, NativeEvent signal) except -1:
        cdef Command c
        cdef ze.ze_result_t result
        self.address(&c, signal, ())
        with nogil:
            result = ze.zeCommandListAppendBarrier(c.to, c.signal, 0, NULL)
        ok(self.context, result, "zeCommandListAppendBarrier")
        self.unfenced = False
        if signal is not None and self.immediate:
            ends_with(self, <Event>signal)
        return 0

    cdef int append_wait(self, Command* command) except -1:
        cdef ze.ze_result_t result
        with nogil:
            result = ze.zeCommandListAppendWaitOnEvents(command.to, command.count, command.wait)
        return finish(self, command, result, "zeCommandListAppendWaitOnEvents")

    cdef bint would_drop(self, tuple wait) except -1:
        """Whether Intel's driver could leave out one of these waits although it is needed.

        An in-order immediate list assumes that an event is signalled if it was the last immediate list to
        signal or reset that event. That is wrong after a reset by this list or by a recorded one.
        """
        cdef Event event
        if self.immediate and self.in_order:
            for event in wait:
                if event.exposed and (self.shared or event.remembers(self.owner)):
                    return True
        return False

    cdef int relay(self, tuple wait) except -1:
        """Wait through a second, out-of-order list on the same engine, from which the driver drops no wait.

        This list signals `reached`. The second list then waits for the events and signals `released`, which
        this list waits for. Each list resets the event that it has waited for, so one relay serves every
        wait.
        """
        cdef Command c
        cdef OrderedList other
        if not self.relay_is_idle:  # A relay that failed midway is kept, as it may still be running.
            group, index, priority = self.engine
            other = OrderedList(self.context, self.events, self.device, group, False, index, priority)
            self.relays = [*(self.relays or ()), (other, self.events.reusable(0), self.events.reusable(0))]
        other, reached, released = self.relays[-1]
        self.relay_is_idle = False
        self.fence(reached)
        other.wait((reached,))
        other.reset_event(reached)
        other.barrier(released, wait)
        self.address(&c, None, (released,))
        self.append_wait(&c)
        self.reset_event(released)
        self.relay_is_idle = True
        return 0

    def barrier(self, signal, wait):
        # A barrier that has events to wait for doesn't wait for earlier commands, so append the wait
        # separately.
        if wait:
            self.wait(wait)
        self.fence(signal)

    def signal(self, event):
        cdef Command c
        cdef ze.ze_result_t result
        begin(self, &c, event, ())
        with nogil:
            result = ze.zeCommandListAppendSignalEvent(c.to, c.signal)
        finish(self, &c, result, "zeCommandListAppendSignalEvent")

    def wait(self, events):
        cdef Command c
        begin(self, &c, None, events)
        if c.count:
            self.append_wait(&c)

    def reset_event(self, Event event):
        cdef Command c
        cdef ze.ze_result_t result
        event.exposed = True
        # A reset has no wait list. On an out-of-order list, barriers keep it from overtaking or being
        # overtaken.
        if not self.in_order:
            self.fence(None)
        begin(self, &c, event, ())
        with nogil:
            result = ze.zeCommandListAppendEventReset(c.to, c.signal)
        finish(self, &c, result, "zeCommandListAppendEventReset")
        if not self.in_order:
            self.fence(None)

    def close(self):
        # Lists on a queue only start in order. This barrier makes each finish before the next begins.
        cdef ze.ze_command_list_handle_t handle = <ze.ze_command_list_handle_t>self.handle
        cdef ze.ze_event_handle_t none = NULL
        self.fence(None)
        # Intel's driver drops that barrier from an in-order list, but finishes the earlier commands before
        # any wait. A wait for zero events has that effect, and adds no event that each execution must make
        # resident.
        if self.drops_barriers:
            ok(
                self.context, ze.zeCommandListAppendWaitOnEvents(handle, 0, &none),
                "zeCommandListAppendWaitOnEvents",
            )
        ok(self.context, ze.zeCommandListClose(handle), "zeCommandListClose")
        self.closed = True

    def reset(self):
        ok(
            self.context, ze.zeCommandListReset(<ze.ze_command_list_handle_t>self.handle),
            "zeCommandListReset",
        )
        self.unfenced = self.closed = False

    cpdef NativeFence mark(self, uint64_t patience):
        # Waiting for the whole list takes one driver call, and a fence takes five. But no other thread can
        # append during that wait, so it is kept brief.
        patience = min(patience, <uint64_t>BRIEF_NANOSECONDS)
        if patience and self.counts_commands and not self.shared and self.synchronize(patience):
            self.end, self.idle = None, True
            return FINISHED
        event = self.events.single_use(False)
        self.fence(event)
        return event

    cpdef tidy(self):
        # Intel's driver prints kernels' output, and unpins the host memory of copies, only in a wait for the
        # whole list. It learns of the list's end a little after the last event is signalled.
        cdef uint64_t patience = 0
        cdef Event end = self.end
        if self.idle and self.tidied:
            return
        # The host resets an event only when the command that signals it has finished.
        if end is not None and not end.exposed and (end.host_resets != self.end_resets or end.query()):
            self.end, patience = None, SETTLE_NANOSECONDS
            self.idle = not self.shared
        self.synchronize(patience)

    cdef bint synchronize(self, uint64_t patience) except -1:
        """Wait up to `patience` nanoseconds for the whole list, and return whether it has finished."""
        cdef ze.ze_result_t result
        self.tidied = False
        if self.synchronizes:
            with nogil:
                result = ze.zeCommandListHostSynchronize(<ze.ze_command_list_handle_t>self.handle, patience)
            if result != ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE:  # The loader is older than the driver.
                self.tidied = ready(self.context, result, "zeCommandListHostSynchronize")
        return self.tidied


cdef inline void ends_with(OrderedList commands, Event event) noexcept:
    commands.end, commands.end_resets = event, event.host_resets
