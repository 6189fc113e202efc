"""What the ordering code needs to know of commands, and of the lists that take them."""

cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport NativeEvent, NativeList
from l0py.backends._locks cimport add_one, disown
from l0py.core._resource cimport Guard
from l0py.core.sync._rules cimport SignalRow

cdef uint64_t last_serial = 0


cdef class Holdings:
    """Keeps the native objects that some commands use alive. Adding one again costs a comparison."""

    def __cinit__(self):
        self.serial = add_one(&last_serial)
        disown(self)


@cython.final
cdef class EventState(SignalRow):
    """What commands keep of an Event, which its user may have closed."""


cdef class Command(Holdings):
    """A command on the host, with its arguments packed, which can be given to the driver at any later time.

    This base class does nothing in the driver, and only takes a place in the order.
    """

    def __cinit__(self):
        self.waits = ()

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        """Appends it to a native list. `signal` is the event that it signals, or the one that it resets."""
        return 0

    cdef NativeList whole_list(self):
        """The closed native list that already holds it, or None."""
        return None


cdef class CommandSink(Guard):
    """A recorded or an immediate list, as a command without events sees it.

    Such a command takes the guard, adds what it uses to `batch`, and goes straight to `native`. It may do so
    while `position` is below `limit`, unless the list is `diverted` because earlier commands are held.
    """

    cdef int begin(self) except -1:
        """Takes the guard for one command without events, and sees to it that there is a batch."""
        raise NotImplementedError
