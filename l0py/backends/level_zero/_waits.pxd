cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport NativeContext
from l0py.backends.level_zero._background cimport Call, Function


cdef struct Wait:
    # The state of the host's waits for one fence or event. It starts afresh for each signal.
    Function synchronize  # The driver's wait, which takes the handle and a timeout.
    const char* name  # The name of that function, for errors.
    size_t handle
    uint64_t blocked  # The nanoseconds that threads have spent in it so far.
    uint64_t check_at  # The time of the next check for a hang, or 0 until a wait first times out.


@cython.final
cdef class Waiter:
    cdef NativeContext context
    cdef tuple devices
    cdef bint status_sees_hangs
    cdef Call probe
    cdef Wait* probed

    cdef bint wait(self, Wait* wait, uint64_t nanoseconds) except -1
    cdef int look_for_hang(self, Wait* wait) except -1
    cdef int end_probe(self) except -1


cdef inline void describe_wait(Wait* wait, Function synchronize, const char* name, size_t handle) noexcept:
    wait.synchronize, wait.name, wait.handle = synchronize, name, handle


cdef inline int end_wait(Waiter waiter, Wait* wait) except -1:
    """Call this before the fence or event is reset or destroyed, as a probe may still be waiting for it."""
    wait.blocked = wait.check_at = 0
    return waiter.end_probe() if waiter.probed == wait else 0
