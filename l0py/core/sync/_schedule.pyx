"""The ordering state that a context's lists, queues and events share."""

cimport cython

from l0py.backends._interface cimport NativeContext
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport Guard, keep_waiting, next_slice, refuse_reentry
from l0py.core.sync._native_events cimport EventPool
from l0py.core.sync._rules cimport Ledger

from _thread import allocate_lock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from l0py.core.sync._faults import FaultLog


@cython.final
cdef class Schedule(Guard):
    """A context's ordering state.

    Its guard serializes the calls that use events. No thread waits for the device while it holds the guard.
    """

    faults: FaultLog | None

    def __init__(self, NativeContext context) -> None:
        self.context, self.ledger, self.pool = context, Ledger(), EventPool(context)
        self.backlog, self.backlog_uses, self.spoiled, self.open_waits = {}, {}, {}, {}
        self.sleepers, self.counts, self.shared_timelines = [], {}, {}

    cpdef str next_name(self, str kind):
        """A name such as `event 3`, by which messages tell the context's objects apart."""
        lock_until_return(CORE)
        number = self.counts[kind] = self.counts.get(kind, 0) + 1
        return f"{kind} {number}"

    cdef int sleep(self, double deadline) except -1:
        """Sleep for one slice, or until another thread may have given a signal or released a command."""
        keep_waiting(deadline)
        refuse_reentry(self)
        bell = allocate_lock()
        bell.acquire()
        self.sleepers.append(bell)
        try:
            bell.acquire(True, next_slice(deadline) * 1e-9)
        finally:
            if bell in self.sleepers:
                self.sleepers.remove(bell)
        return 0

    cdef int wake(self) except -1:
        while self.sleepers:
            self.sleepers.pop().release()
        return 0
