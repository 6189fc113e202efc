cimport cython
from libc.stdint cimport uint32_t

from l0py.core._resource cimport Resource


@cython.final
cdef class Contents:
    cdef public bint followed
    cdef readonly size_t nbytes
    cdef readonly size_t start
    cdef readonly size_t end
    cdef public object shadow


cdef Contents new_contents(size_t nbytes, bint unwritten)


@cython.final
cdef class Buffer(Resource):
    cdef Contents contents
    cdef object state
    cdef size_t offset
    cdef object module  # For a global variable, which its module's kernels use without naming it.
    cdef uint32_t element
    cdef bint large
    cdef readonly tuple shape
    """The number of elements along each axis."""
    cdef readonly object dtype
    """The NumPy type of the elements."""
    cdef readonly size_t nbytes
    """The size in bytes."""
    cdef readonly str kind
    """The kind of memory that it is in: `device`, `host` or `shared`."""
    cdef readonly object device
    """The device that it was allocated for."""
    cdef readonly bint readonly
    """Whether writing to it is refused, as for a buffer made from a read-only array."""

    cdef Buffer part(self, size_t offset, tuple shape, object dtype)
    cdef object array(self, size_t address)
    cdef object host_array(self)
    cdef Buffer like(self, object array)
    cdef object wait(self, object timeout)


cpdef note_write(Buffer buffer)
