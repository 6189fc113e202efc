cimport cython

from l0py.backends._interface cimport NativeContext, NativeEvent


cdef class EventPool


@cython.final
@cython.no_gc
cdef class PooledEvent:
    cdef NativeEvent native
    cdef tuple alone  # `(native,)`, so that a wait for this event alone needn't build a tuple.
    cdef PooledEvent next_spare


@cython.final
@cython.no_gc
cdef class EventLease:
    cdef NativeEvent native
    cdef PooledEvent pooled
    cdef EventPool pool  # None once the event's handle has been given out, as it is then never reused.
    cdef bint timestamp


@cython.final
@cython.no_gc
cdef class EventPool:
    cdef NativeContext context
    # These are two stacks of unsignalled events, linked through `next_spare`.
    cdef PooledEvent spare
    cdef PooledEvent spare_with_timestamp
    cdef size_t spare_count

    cdef EventLease lease(self, bint timestamp)
