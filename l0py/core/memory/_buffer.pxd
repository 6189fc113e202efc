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
    cdef object module  # For a global variable, its native module, whose kernels use it without an argument.
    cdef uint32_t element  # The dtype as one bit, which is tested against a parameter's `Slot.elements`.
    cdef bint large  # Its allocation is so large that kernels need 64-bit offsets.
    cdef readonly tuple shape
    """The number of elements along each axis."""
    cdef readonly object dtype
    """The NumPy type of the elements."""
    cdef readonly size_t nbytes
    """The size in bytes."""
    cdef readonly str kind
    """The kind of memory: `"device"`, `"host"` or `"shared"`."""
    cdef readonly object device
    """The device that the buffer was allocated for."""
    cdef readonly bint readonly
    """Whether copies and fills refuse to write the buffer, as for one that borrows a read-only array."""

    cdef Buffer part(self, size_t offset, tuple shape, object dtype)
    cdef object array(self, size_t address)
    cdef object host_array(self)
    cdef Buffer like(self, object array)
    cdef object wait(self, object timeout)


cpdef note_write(Buffer buffer)
