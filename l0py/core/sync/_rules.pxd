cimport cython


cdef extern from "Python.h":
    """
    #define l0py_pause_collector() (PY_VERSION_HEX < 0x030C0000 && PyGC_Disable())
    """
    # Up to Python 3.11, any allocation can start the garbage collector. It is paused while the ledger
    # changes, so that no finalizer finds that half changed. Later versions collect between bytecodes.
    bint pause_collector "l0py_pause_collector"()
    int PyGC_Enable()


cdef inline void resume_collector(bint was_enabled) noexcept:
    if was_enabled:
        PyGC_Enable()


cdef class Node


cdef class Signal:
    cdef str event_name
    cdef bint given
    cdef bint withdrawn  # The call that made it was undone, so it will never be given.
    cdef Node source  # The command that gives it. None for the host, and until it is given.
    cdef list waiters  # The commands that it holds, or None.
    cdef object carrier  # What stands for it in the driver. The rules never look at this.


cdef inline bint is_pending(Signal signal) noexcept:
    return not signal.given or signal.source is not None and signal.source.held


cdef class SignalRow:
    cdef str name
    cdef Signal current  # The signal that a wait would get now.
    cdef list lacking  # The signals that commands wait for and nothing has given, oldest first.


@cython.final
cdef class Lane:
    cdef str name
    cdef Node gate  # The latest held command that all later ones are behind, or None.
    cdef dict loose  # The other held commands that no barrier is behind yet, or None.


cdef class Node:
    cdef Lane lane  # None for a call on the host.
    cdef bint follows_all  # It is behind every earlier command of its lane.
    cdef bint precedes_all  # Every later command of its lane is behind it.
    cdef tuple waits
    cdef Signal gives
    cdef bint held
    cdef Py_ssize_t blockers  # How many held commands and pending signals it is directly behind.
    cdef list followers  # The commands of its lane that are directly behind it, or None.
    cdef list ahead  # Held commands of its lane through which it is behind a wait, or None.


@cython.no_gc
cdef class Change:
    cdef Node node
    cdef tuple waited_rows
    cdef list predecessors
    cdef Node old_gate
    cdef dict old_loose
    cdef SignalRow row  # The event that the node signals or resets.
    cdef Signal old_current
    cdef Signal given  # The node forgets it once it has finished, which can be before the commit.
    cdef Py_ssize_t answered  # The place in `row.lacking` that its signal had, or -1.


@cython.final
@cython.no_gc
cdef class Journal(Change):
    cdef list later  # The changes after the first, or None.


@cython.final
cdef class Ledger:
    cdef Journal journal
    cdef list released

    cdef Journal begin(self)
    cdef int add(self, Node node, tuple waits, SignalRow reset, SignalRow signal) except -1
    cdef Journal begin_on_host(self, Node node, SignalRow reset, SignalRow signal)
    cdef bint undo(self, Journal journal) except -1
    cdef int commit(self) except -1
    cdef int release_nodes(self) except -1
