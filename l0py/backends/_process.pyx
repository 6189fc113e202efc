"""Whether this process may still talk to its drivers, and a limit on how long they can delay its exit."""

from libc.stdio cimport fflush
from posix.unistd cimport _exit, sleep, usleep

import os

from l0py._errors import ClosedError

cdef extern from "_process.h" nogil:
    int background_calls "l0py_background_calls"
    int l0py_add "atomic_fetch_add"(int* counter, int change)
    bint l0py_start_quiet_thread(ThreadFunction function, void* argument)

cdef extern from "_on_exit.h" nogil:
    void l0py_on_exit(void (*handler)(int, void*) noexcept nogil)

cdef enum:
    EXIT_SECONDS = 2

forked = False
leaking = False
exit_may_block = False
cdef bint started = False


cdef int refuse_fork() except -1:
    raise ClosedError(
        "This process was forked after l0py had started a driver, and drivers don't survive a fork. "
        "Start children with the `spawn` method: multiprocessing.get_context('spawn')."
    )


cdef bint start_thread(ThreadFunction function, void* argument) noexcept nogil:
    """Start a thread that runs no Python and takes no signals. Returns whether the system allowed it."""
    return l0py_start_quiet_thread(function, argument)


cdef void count_background_calls(int change) noexcept nogil:
    """Count the driver calls on l0py's own threads, which must end before the driver shuts down."""
    l0py_add(&background_calls, change)


cdef void* end_process_later(void* status) noexcept nogil:
    sleep(EXIT_SECONDS)
    fflush(NULL)
    _exit(<int><size_t>status)
    return NULL


cdef void limit_exit(int status, void* unused) noexcept nogil:
    """End the process after EXIT_SECONDS, and meanwhile wait for l0py's background calls.

    This runs after Python has shut down, and before the drivers' exit handlers. Intel's handler waits for all
    its work, which may never end, and a thread that is still inside the driver afterwards crashes.
    """
    if start_thread(end_process_later, <void*><size_t>status):
        while background_calls:
            usleep(1000)


def start() -> None:
    """Called before a driver is first used."""
    global started
    if forked:
        refuse_fork()
    started = True


def start_leaking(bint unfinished_work=False) -> None:
    """Stop destroying handles. Called at exit, since a destroy crashes once the loader has shut down."""
    global leaking
    leaking = True
    # The limit would also cut other libraries' exit handlers short, so it is set only where it is needed.
    if unfinished_work or exit_may_block or background_calls:
        l0py_on_exit(limit_exit)


def is_leaking() -> bool:
    return leaking


def _after_fork():
    global background_calls, forked, leaking
    background_calls = 0
    if started:
        forked = leaking = True


os.register_at_fork(after_in_child=_after_fork)
