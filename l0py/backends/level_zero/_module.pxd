cimport cython
from libc.stdint cimport uint32_t, uint64_t

from l0py.backends._interface cimport Launch, NativeContext, NativeKernel, NativeModule


cdef struct Setting:
    # What an argument was last set to. `owner` is a serial, since a new allocation can reuse an address.
    bint known
    uint64_t word
    uint64_t owner


@cython.final
@cython.no_gc
cdef class Kernel(NativeKernel):
    cdef NativeContext context
    cdef NativeModule module
    cdef object device
    cdef Setting* settings
    cdef uint32_t count
    cdef uint32_t group_size[3]
    cdef uint64_t applied  # The identity of the launch whose arguments and group size are set, or 0.
    cdef bint shared
    cdef bint offset_remains  # The driver failed to clear the last launch's global offset.

    cdef int apply(self, const Launch* launch) except -1
    cdef int set_offset(self, const uint32_t* offset) except -1
    cdef void clear_offset(self) noexcept


cdef inline int set_up(Kernel kernel, const Launch* launch) except -1:
    if launch.identity and launch.identity == kernel.applied and not kernel.shared:
        return 0
    return kernel.apply(launch)
