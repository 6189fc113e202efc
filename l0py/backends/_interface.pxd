from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t


cdef enum ArgumentKind:
    WORD  # `size` bytes, at most 8, at the start of `word`.
    BYTES  # `owner` is a bytes object.
    POINTER  # `owner` is a NativeMemory and `word` an offset into it, or `owner` is NULL.
    LOCAL  # `size` bytes of local memory.
    HANDLE  # `owner` is an image or a sampler.


cdef struct Argument:
    ArgumentKind kind
    uint32_t size
    uint64_t word
    PyObject* owner


cdef struct Launch:
    Argument* arguments
    uint64_t identity  # Launches with the same nonzero value have the same arguments and group size.
    uint32_t count
    uint32_t groups[3]
    uint32_t group_size[3]
    bint cooperative
    bint has_offset
    uint32_t offset[3]  # Added to each global id, in this launch alone. Without `has_offset`, it is 0.
    PyObject* counts  # A NativeMemory with the group counts of an indirect launch, or NULL.
    size_t counts_offset
    PyObject* uses  # A list of each NativeMemory that is reached through stored addresses, or NULL.


cdef class Native:
    cdef public size_t handle
    cdef readonly uint64_t serial
    cdef uint64_t holder


cdef class NativeContext(Native):
    cdef public bint lost


cdef class NativeMemory(Native):
    cdef public size_t address


cdef class HostArray(NativeMemory):
    cdef readonly object owner


cdef class NativeModule(Native):
    pass


cdef class NativeKernel(Native):
    cdef uint32_t max_cooperative_groups(self, const Launch* launch) except? 0


cdef class NativeFence(Native):
    cpdef bint wait(self, uint64_t nanoseconds) except -1


cdef class NativeEvent(NativeFence):
    cpdef reset(self)


cdef class NativeList(Native):
    cdef int launch(self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait) except -1
    cpdef copy(
        self, NativeMemory dst, size_t dst_offset, NativeMemory src, size_t src_offset, size_t nbytes,
        NativeEvent signal, tuple wait,
    )
    cpdef fill(
        self, NativeMemory dst, size_t offset, size_t nbytes, bytes pattern, NativeEvent signal, tuple wait
    )
    cpdef NativeFence mark(self, uint64_t patience)
    cpdef tidy(self)


cdef class NativeQueue(Native):
    cpdef NativeFence execute(self, tuple lists)
