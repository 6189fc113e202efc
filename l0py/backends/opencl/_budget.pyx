"""Counts a device's allocations: Linux and OpenCL grant memory lazily, and fail when it is used.

The count changes only under the core lock. This module is compiled because Python code would need a lock of
its own, on which a signal handler that allocates would deadlock, and because a destructor written in Python
would swallow Ctrl-C.
"""

cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._locks cimport CORE, lock_until_return

from l0py.backends.opencl._driver import error


cdef enum:
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4


@cython.final
cdef class MemoryBudget:
    cdef uint64_t size
    cdef uint64_t free

    def __init__(self, uint64_t size) -> None:
        self.size = self.free = size

    def take(self, nbytes: int, str function) -> Reservation:
        lock_until_return(CORE)
        # Making an object can run the garbage collector and other threads, so it comes before the comparison.
        cdef Reservation reservation = Reservation()
        if nbytes > self.free:
            detail = f"Only {self.free:,} of {self.size:,} bytes were left"
            raise error(function, CL_MEM_OBJECT_ALLOCATION_FAILURE, detail)
        reservation.nbytes, reservation.budget = nbytes, self
        self.free -= reservation.nbytes
        return reservation


@cython.final
@cython.no_gc
cdef class Reservation:
    """Bytes of a budget, which go back to it when this is dropped."""

    cdef MemoryBudget budget
    cdef uint64_t nbytes

    def __dealloc__(self):
        lock_until_return(CORE)
        if self.budget is not None:
            self.budget.free += self.nbytes
