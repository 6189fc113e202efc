"""The public Fence class, which marks the end of one `Queue.execute`.

A driver's commands can wait only for events. So when a command first waits for an unfinished fence, the
fence's queue is given a command that signals a hidden event, and the ordering rules treat that like any other
signal. An execution that no command waits for pays nothing.
"""

cimport cython
from libc.math cimport INFINITY

from l0py.backends._interface cimport NativeEvent, NativeList
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport Resource, deadline_after, usable
from l0py.core.sync._command cimport Command, EventState
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._submission cimport hand_over, submit_behind
from l0py.core.sync._timeline cimport Step, Timeline, Work, raise_faults


@cython.final
cdef class FenceSignal(Command):
    """Signals the event that stands for a fence."""

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        to.barrier(signal, wait)
        return 0


@cython.final
cdef class Fence(Resource):
    """The end of one `Queue.execute`. The host can wait for it, and so can a command, through `wait=`."""

    cdef Work submitted_work(self, double deadline):
        """Wait until the driver has all the lists, and return their Work, or None if it has been retired."""
        if self.native is None:
            self.open_native()
        usable(self.scope)
        cdef Step step = self.step
        if step is None:
            return self.work
        step.await_submission(deadline)
        step.raise_if_failed()
        return step.work

    cdef bint is_held(self) except -1:
        self.open_native()
        return self.step is not None and not self.step.submitted and not self.step.done

    cdef EventState as_event(self):
        """Return an event that is signalled once the lists finish, or None if they already have."""
        cdef Step step = self.step
        cdef Work work = None
        if self.event is not None:
            return self.event
        if not self.is_held():
            work = self.submitted_work(INFINITY)
            if work is None or work.poll():
                return None
        cdef Timeline timeline = step.timeline if work is None else work.timeline
        # Since a handle was read, a later wait may be blocking the engine. A signal that was submitted behind
        # it might never fire, so wait on the host instead.
        if work is not None and work.will_end() and timeline.schedule.open_waits:
            work.wait(INFINITY)
            return None
        cdef FenceSignal command = FenceSignal.__new__(FenceSignal)
        command.signal = EventState(f"a fence of {timeline.lane.name}")
        command.follows_all = command.precedes_all = command.list_in_order = True
        command.pool = timeline.schedule.pool
        event = command.signal
        submit_behind(timeline, command, step)
        self.event = event
        return event

    def wait(self, timeout: float | None = None) -> None:
        """Wait until the lists of this execution have finished.

        Raises `WaitTimeoutError` after `timeout` seconds, and the work goes on.
        """
        lock_until_return(CORE)
        cdef double deadline = deadline_after(timeout)
        scope = self.scope
        cdef Work work = self.submitted_work(deadline)
        if work is not None:
            work.wait(deadline)
        raise_faults(<Schedule>scope.schedule)

    @property
    def done(self) -> bool:
        """Whether the lists of this execution have finished. Reading it never waits for them."""
        lock_until_return(CORE)
        scope = self.scope
        if self.is_held():
            return False
        cdef Work work = self.submitted_work(INFINITY)
        if work is not None and not work.poll():
            return False
        raise_faults(<Schedule>scope.schedule)
        return True

    @property
    def handle(self) -> int:
        """The driver's handle of the fence, as an integer.

        The driver's fence exists only once the lists are submitted, so reading this submits them even if
        held.
        """
        lock_until_return(CORE)
        cdef Step step = self.step
        cdef Timeline timeline = step.timeline if self.is_held() else None
        if timeline is not None:
            hand_over(timeline)
        self.submitted_work(INFINITY)
        if step is not None and step.fence is not None and self.native is not None:
            self.native = step.fence
        return Resource.handle.__get__(self)

    def close(self) -> None:
        """Release the fence. Returns at once, and the lists still run."""
        lock_until_return(CORE)
        Resource.close(self)
        self.work = self.step = self.event = None
