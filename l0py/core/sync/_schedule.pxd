cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport NativeContext
from l0py.core._resource cimport Guard
from l0py.core.sync._native_events cimport EventPool
from l0py.core.sync._rules cimport Ledger


@cython.final
cdef class Schedule(Guard):
    cdef NativeContext context
    cdef Ledger ledger
    cdef EventPool pool
    cdef dict backlog  # The steps that the driver doesn't have yet, in the order of their calls.
    cdef dict backlog_uses  # For each native object, the steps on the host that use it.
    cdef dict spoiled  # For the serial of each native object that a failed step used, the error.
    cdef dict open_waits  # The steps in the driver that may wait for a signal which hasn't been given.
    cdef dict shared_timelines  # The queues and immediate lists whose handle has been read, until closed.
    cdef object failure  # The first error of a held step since the context was last synchronized, or None.
    cdef public object faults  # A FaultLog once a checked module has been loaded, and None before.
    cdef uint64_t submissions
    cdef bint has_shared_events
    cdef list sleepers
    cdef dict counts

    cpdef str next_name(self, str kind)
    cdef int sleep(self, double deadline) except -1
    cdef int wake(self) except -1
