"""Gives each signal a native event of its own, so that reusing an l0py event never waits for the device."""

cimport cython

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeContext

from l0py._errors import Error

cdef enum:
    MOST_SPARE = 1024


@cython.final
@cython.no_gc
cdef class EventLease:
    """The use of a native event for one signal.

    Unfinished work holds the leases that it signals or waits for. So when the last reference goes, the driver
    has no more use for the event, and it can be reset and leased again.
    """

    def __dealloc__(self):
        if self.pool is None or process.leaking:
            return
        try:
            self.native.reset()
        except Error:
            return  # The event is destroyed instead. A lost device is reported by the next call.
        cdef list spare = self.pool.spare[self.timestamp]
        if len(spare) < MOST_SPARE:
            spare.append(self.native)


@cython.final
@cython.no_gc
cdef class EventPool:
    def __init__(self, NativeContext context) -> None:
        self.context, self.spare = context, ([], [])

    cdef EventLease lease(self, bint timestamp):
        cdef list spare = self.spare[timestamp]
        cdef EventLease lease = EventLease.__new__(EventLease)
        lease.native = spare.pop() if spare else self.context.create_event(timestamp)
        lease.pool, lease.timestamp = self, timestamp
        return lease
