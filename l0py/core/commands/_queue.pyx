"""The public Queue class, which executes recorded lists."""

cimport cython
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeQueue
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport ContextScope, Resource, deadline_after
from l0py.core.commands._lists cimport CommandList
from l0py.core.commands._recording cimport execute
from l0py.core.sync._fence cimport Fence
from l0py.core.sync._submission cimport share_timeline
from l0py.core.sync._timeline cimport Step, Timeline, Work, raise_faults

from typing import TYPE_CHECKING

from l0py._errors import ArgumentError
from l0py.core.device._device import native_device
from l0py.core.sync._housekeeping import abandon

if TYPE_CHECKING:
    from l0py.core.device._device import Device
    from l0py.properties import QueueGroup


@cython.final
cdef class Queue(Resource):
    """Runs recorded lists on one engine, one after another. It comes from `Context.queue`."""

    cdef Timeline timeline
    cdef readonly object device
    """The device that runs the queue's lists."""
    cdef readonly object engine
    """The queue group that runs the queue's lists. It is one of the device's `queue_groups`."""

    device: Device
    engine: QueueGroup

    def execute(self, *lists: CommandList, timeout: float | None = None) -> Fence:
        """Submit recorded lists to run in the given order, and return a `Fence` for their end.

        A list that has been executed takes no more commands until its `reset()`. For the ordering of events,
        executing a list counts as appending its commands now.

        A list can't overlap with itself, so the call first waits for any unfinished execution of these lists.
        It also waits if the queue has too many executions in flight. It raises `WaitTimeoutError` if that
        takes more than `timeout` seconds.

        Raises `ArgumentError` if a list is given twice, or was made for another device or engine.
        """
        lock_until_return(CORE)
        cdef double deadline = deadline_after(timeout)
        self.open_native()
        cdef Timeline timeline = self.timeline
        cdef tuple recordings
        if len(lists) == 1:
            recordings = self.checked(lists[0], timeline).alone
        else:
            recordings = tuple([self.checked(item, timeline).sink for item in lists])
            if not recordings:
                raise ArgumentError("execute needs at least one command list.")
            if len(set(recordings)) < len(recordings):
                raise ArgumentError("A list can't be in flight twice. Call execute once for each run.")
        cdef Fence fence = Fence.__new__(Fence)
        run = execute(timeline, recordings, deadline)
        if type(run) is Work:
            fence.work, fence.native = <Work>run, (<Work>run).fence
        else:
            fence.step, fence.native = <Step>run, timeline.queue
        fence.scope = timeline.scope
        return fence

    cdef CommandList checked(self, item, Timeline timeline):
        if not isinstance(item, CommandList):
            raise ArgumentError(f"execute takes lists from Context.command_list(), but got {item!r}.")
        cdef CommandList commands = <CommandList>item
        if commands.scope is not timeline.scope:
            commands.claim(timeline.scope, <uint64_t>-1, "The list")
        if commands.reach != self.reach or commands.engine is not self.engine:
            raise ArgumentError(
                f"The list is for queue group {commands.engine.ordinal} of {commands.device!r}, "
                f"but the queue is on group {self.engine.ordinal} of {self.device!r}. "
                "Make both with the same `device=` and `engine=`."
            )
        return commands

    @property
    def handle(self) -> int:
        """The driver's handle of the queue, as an integer.

        Other code can use the queue once this has been read. So l0py then submits each list at once, even one
        that waits for an event that nothing has signalled.
        """
        lock_until_return(CORE)
        cdef Timeline timeline = self.timeline
        handle = Resource.handle.__get__(self)
        share_timeline(timeline)
        return handle

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait until every list that was executed so far has finished.

        Raises `WaitTimeoutError` after `timeout` seconds, and the work goes on.
        """
        lock_until_return(CORE)
        self.open_native()
        cdef Timeline timeline = self.timeline
        timeline.drain(deadline_after(timeout))
        raise_faults(timeline.schedule)

    def close(self) -> None:
        """Release the queue. Returns at once, and the lists that it was given still run, even held ones."""
        lock_until_return(CORE)
        cdef Timeline timeline = self.timeline
        Resource.close(self)
        self.timeline = None
        if timeline is not None:
            abandon(timeline)

    def __del__(self):
        if not process.leaking:  # At exit, the globals that `close` uses may be gone.
            self.close()

    def _describe(self):
        return f"{self.timeline.lane.name.rpartition(' ')[2]} on {self.device.name}"


def new_queue(
    NativeQueue native, ContextScope scope, uint64_t bit, device: Device, engine: QueueGroup
) -> Queue:
    cdef Queue queue = Queue.__new__(Queue)
    queue.adopt(native, scope, bit)
    name = scope.schedule.next_name("queue")
    queue.timeline = Timeline(native, scope, native_device(device), engine, True, name)
    queue.device, queue.engine = device, engine
    return queue
