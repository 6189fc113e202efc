from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

cdef PyObject* CORE


cdef extern from "_locks.h":
    # Holds the object's critical section until the calling function returns. It must be that function's first
    # statement.
    void lock_until_return "L0PY_LOCK_UNTIL_RETURN"(PyObject* subject) noexcept

    # Lets any thread free the object at once. Call it on a new object, before another thread can see it.
    void disown "l0py_disown"(object subject) noexcept

    # These are atomic without the GIL.
    uint64_t add_one "l0py_add_one"(uint64_t* counter) noexcept
    bint set_if_zero "l0py_set_if_zero"(unsigned long* word, unsigned long value) noexcept
    void publish "l0py_publish"(unsigned long* word, unsigned long value) noexcept
