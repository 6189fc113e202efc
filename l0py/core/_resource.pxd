cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native, NativeContext
from l0py.backends._locks cimport publish, set_if_zero


@cython.final
cdef class ContextScope:
    cdef NativeContext root
    cdef readonly object schedule
    cdef public bint prints  # One of the context's kernels may call `printf`.

    cdef int refuse(self) except -1


cdef inline int usable(ContextScope scope) except -1:
    return scope.refuse() if process.forked or scope.root.lost else 0


cdef class Resource:
    cdef object __weakref__
    cdef Native native
    cdef ContextScope scope
    cdef uint64_t reach  # A bit for each of the context's devices that can use the object.
    cdef bint is_open  # What code without the core lock tests before it reads a field. See `mark_closed`.

    cdef Native open_native(self)
    cdef Native claim(self, ContextScope scope, uint64_t device, str role)
    cdef void adopt(self, Native native, ContextScope scope, uint64_t reach) noexcept


cdef void mark_closed(Resource resource) noexcept


cdef class Guard:
    cdef unsigned long owner  # The thread that holds it, or 0.
    cdef unsigned long heir  # The thread that gets it next, or 0. It changes only under the core lock.


cdef extern from "<pthread.h>" nogil:
    unsigned long pthread_self()


cdef enum Patience:
    INTERRUPTIBLE  # Ctrl-C and the deadline end the wait.
    UNLESS_NEEDED  # The wait also ends if the guard's owner is in a FIRM wait for a guard of this thread's.
    FIRM  # Nothing ends the wait early.


cdef int refuse_reentry(Guard guard) except -1
cdef bint await_turn(Guard guard, double deadline=*, Patience patience=*) except -1
cdef void hand_to_heir(Guard guard) noexcept


cdef inline bint try_acquire(Guard guard) noexcept:
    return set_if_zero(&guard.owner, pthread_self())


cdef inline int acquire_before(Guard guard, double deadline) except -1:
    while not try_acquire(guard):
        await_turn(guard, deadline)
    return 0


cdef inline int acquire(Guard guard) except -1:
    return acquire_before(guard, INFINITY)


cdef inline bint acquire_firmly(Guard guard) except -1:
    # Take the guard and ignore Ctrl-C, for work that can't be left half done. Returns False if this thread
    # already holds the guard, and the caller must then not release it.
    while not try_acquire(guard):
        if guard.owner == pthread_self():
            return False
        await_turn(guard, INFINITY, FIRM)
    return True


cdef inline void release(Guard guard) noexcept:
    if guard.heir:
        hand_to_heir(guard)
    else:
        publish(&guard.owner, 0)


cdef double deadline_after(object timeout) except? -1
cdef uint64_t next_slice(double deadline) noexcept
cdef int keep_waiting(double deadline) except -1
