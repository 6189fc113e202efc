"""Gives each signal a native event of its own, so that reusing an l0py event never waits for the device."""

cimport cython

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeContext
from l0py.backends._locks cimport CORE, disown, lock_until_return

from l0py._errors import Error

cdef enum:
    MOST_SPARE = 1024


@cython.final
@cython.no_gc
cdef class PooledEvent:
    """A native event of a pool. This object is reused from one lease to the next."""


@cython.final
@cython.no_gc
cdef class EventLease:
    """The use of a native event for one signal.

    Unfinished work holds the leases that it signals or waits for. So when the last reference goes, the driver
    has no more use for the event, and it can be reset and leased again.
    """

    def __dealloc__(self):
        lock_until_return(CORE)
        cdef EventPool pool = self.pool
        if pool is None or process.leaking:
            return
        try:
            self.native.reset()
        except Error:
            return  # The event is destroyed instead. A lost device is reported by the next call.
        if pool.spare_count >= MOST_SPARE:
            return
        pool.spare_count += 1
        if self.timestamp:
            self.pooled.next_spare, pool.spare_with_timestamp = pool.spare_with_timestamp, self.pooled
        else:
            self.pooled.next_spare, pool.spare = pool.spare, self.pooled


@cython.final
@cython.no_gc
cdef class EventPool:
    def __init__(self, NativeContext context) -> None:
        self.context = context

    def __dealloc__(self):
        # This unlinks the events one by one, as each would otherwise release the next in a deep recursion.
        cdef PooledEvent event
        for event in (self.spare, self.spare_with_timestamp):
            while event is not None:
                following, event.next_spare = event.next_spare, None
                event = following

    cdef EventLease lease(self, bint timestamp):
        cdef EventLease lease = EventLease.__new__(EventLease)
        cdef PooledEvent event = self.spare_with_timestamp if timestamp else self.spare
        if event is None:
            event = PooledEvent.__new__(PooledEvent)
            event.native = self.context.create_event(timestamp)
            event.alone = (event.native,)
        else:
            if timestamp:
                self.spare_with_timestamp = event.next_spare
            else:
                self.spare = event.next_spare
            event.next_spare = None
            self.spare_count -= 1
        lease.pooled, lease.native, lease.pool, lease.timestamp = event, event.native, self, timestamp
        disown(lease)
        return lease
