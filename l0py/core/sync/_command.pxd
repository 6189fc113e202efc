cimport cython
from cpython.set cimport PySet_Add
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport Native, NativeEvent, NativeList
from l0py.core._resource cimport ContextScope, Guard, release, try_acquire
from l0py.core.sync._native_events cimport EventLease, EventPool
from l0py.core.sync._rules cimport SignalRow


cdef class Holdings:
    cdef uint64_t serial
    cdef set natives


cdef inline int hold(Holdings holdings, Native native) except -1:
    if native.holder != holdings.serial:
        PySet_Add(holdings.natives, native)
        native.holder = holdings.serial
    return 0


@cython.final
cdef class EventState(SignalRow):
    cdef bint timestamp
    cdef object shared  # A SharedEvent once its handle has been read. The rules no longer see it then.


cdef class Command(Holdings):
    cdef tuple waits
    cdef EventState signal
    cdef EventState reset
    cdef bint follows_all
    cdef bint precedes_all
    cdef bint timed  # An event that it signals can report a duration.
    cdef bint urgent  # It can't be held on the host, as it uses what other code has set on a kernel's handle.
    cdef tuple label  # The category, name and details under which a trace shows it, or None.
    cdef bint holds_array  # It is a copy that keeps a NumPy array alive.
    cdef bint read_when_encoded  # The driver may take a snapshot of its source, so no encoding is reused.

    # The rest is for the commands of a recorded list.
    cdef uint64_t list_serial
    cdef bint list_in_order
    cdef bint in_whole_list  # It only stands for one command of a WholeList, which an earlier step submits.
    cdef EventLease probe  # In a whole list, the native event that times it for a trace, or None.
    cdef EventPool pool  # A pool of its own, so that the same native events recur and cached encodings match.
    cdef list encodings
    cdef list wait_encodings

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1
    cdef NativeList whole_list(self)


cdef class CommandSink(Guard):
    cdef NativeList native
    cdef Holdings batch
    cdef ContextScope scope
    cdef object device
    cdef uint64_t position
    cdef uint64_t limit
    cdef Py_ssize_t diverted
    cdef bint in_order
    cdef bint records

    cdef int begin(self) except -1


cdef inline bint acquire_if_ready(CommandSink sink) noexcept:
    # Take the guard if it is free and a command without events can go straight to the driver.
    if not try_acquire(sink):
        return False
    if sink.diverted or sink.batch is None or sink.position >= sink.limit:
        release(sink)
        return False
    return True


cdef inline int begin_command(CommandSink sink) except -1:
    # This is `sink.begin()`, without the call when nothing stands in the way.
    if not acquire_if_ready(sink):
        return sink.begin()
    sink.position += 1
    return 0
