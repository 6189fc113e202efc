cimport cython
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native, NativeContext


@cython.final
cdef class Scope:
    cdef NativeContext root
    cdef Py_ssize_t gates
    cdef public bint prints

    cdef int refuse(self) except -1


cdef inline int usable(Scope scope) except -1:
    return scope.refuse() if process.forked or scope.root.lost else 0


cdef class Resource:
    cdef object __weakref__
    cdef Native _native
    cdef Scope _scope
    cdef uint64_t _reach

    cpdef Native _open(self)
    cpdef Native _claim(self, Scope scope, uint64_t device, str role)
    cpdef _adopt(self, Native native, Scope scope, uint64_t reach)


cdef class Guard:
    cdef unsigned long owner
    cdef unsigned long heir


cdef extern from "<pthread.h>" nogil:
    unsigned long pthread_self()


cdef int await_turn(Guard guard) except -1


cdef inline int acquire(Guard guard) except -1:
    if guard.owner:
        await_turn(guard)
    guard.owner = pthread_self()
    return 0


cdef inline void release(Guard guard) noexcept:
    guard.owner, guard.heir = guard.heir, 0


cdef double deadline_after(object timeout) except? -1
cdef uint64_t next_slice(double deadline) noexcept
cdef int keep_waiting(double deadline) except -1
