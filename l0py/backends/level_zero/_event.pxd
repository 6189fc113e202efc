cimport cython
from libc.stdint cimport uint32_t, uint64_t

from l0py.backends._interface cimport Native, NativeContext, NativeEvent
from l0py.backends.level_zero._waits cimport Wait, Waiter
from l0py.raw cimport capi as ze


@cython.final
cdef class Pool(Native):
    cdef NativeContext context
    cdef Waiter waiter
    cdef list free  # The pool's unused indices.


@cython.final
cdef class Event(NativeEvent):
    cdef Pool pool
    cdef uint32_t index
    cdef Wait waiting
    cdef uint64_t host_resets
    cdef bint exposed  # Other code or a list can reset it, so its state doesn't tell what has finished.
    cdef object last_list
    cdef object earlier_list

    cdef void remember(self, object list_handle) noexcept
    cdef bint remembers(self, object list_handle) noexcept
    cdef ze.ze_kernel_timestamp_data_t ticks(self, device) except *


@cython.final
cdef class EventSource:
    cdef NativeContext context
    cdef Waiter waiter
    cdef tuple pools
    cdef Event signalled
    cdef ze.ze_command_list_handle_t scratch
    cdef ze.ze_device_handle_t device
    cdef uint32_t ordinal
    cdef bint converts

    cpdef Event single_use(self, bint timestamp)
    cpdef Event reusable(self, bint timestamp)
    cdef Event passed(self)
