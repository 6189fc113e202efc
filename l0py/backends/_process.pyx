"""Whether this process may still talk to its drivers."""

import os

from l0py._errors import ClosedError

forked = False
leaking = False
cdef bint started = False


cdef int refuse_fork() except -1:
    raise ClosedError(
        "This process was forked after l0py had started a driver, and drivers don't survive a fork. "
        "Start children with the `spawn` method: multiprocessing.get_context('spawn')."
    )


def start():
    """Called before a driver is first used."""
    global started
    if forked:
        refuse_fork()
    started = True


def start_leaking():
    """Called at exit: handles destroyed after the loader's teardown crash."""
    global leaking
    leaking = True


def is_leaking():
    return leaking


def _after_fork():
    global forked, leaking
    if started:
        forked = leaking = True


os.register_at_fork(after_in_child=_after_fork)
