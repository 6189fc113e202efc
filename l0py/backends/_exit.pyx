"""Keeps the exit status of a process that ends while a daemon thread is inside a driver.

Python doesn't wait for such a thread. C's exit handlers then destroy the compiler that it is running, and the
process ends with SIGSEGV or SIGABRT.
"""

from libc.stdio cimport fflush
from posix.unistd cimport _exit

from l0py.backends._locks cimport CORE, lock_until_return

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar, TypeVarTuple, Unpack

    _Arguments = TypeVarTuple("_Arguments")
    _T = TypeVar("_T")


cdef extern from "_on_exit.h" nogil:
    void l0py_on_exit(void (*handler)(int, void*) noexcept nogil)


cdef extern from "Python.h":
    int Py_AtExit(void (*)() noexcept nogil)


cdef int unfinished_calls = 0


cdef void count_calls(int change) noexcept:
    lock_until_return(CORE)
    global unfinished_calls
    unfinished_calls += change


def call_driver(function: Callable[[Unpack[_Arguments]], _T], *arguments: Unpack[_Arguments]) -> _T:
    """Call a function that releases the GIL in a driver.

    If the process exits during the call, C's exit handlers are skipped.
    """
    count_calls(1)
    try:
        return function(*arguments)
    finally:
        count_calls(-1)


cdef void exit_now(int status, void* unused) noexcept nogil:
    fflush(NULL)
    _exit(status)


cdef void skip_exit_handlers() noexcept nogil:
    l0py_on_exit(exit_now)


cdef void spare_unfinished_calls() noexcept nogil:
    """Runs last in Python's shutdown, when no other thread can take the GIL to start or end a call."""
    if unfinished_calls:
        skip_exit_handlers()


Py_AtExit(spare_unfinished_calls)
