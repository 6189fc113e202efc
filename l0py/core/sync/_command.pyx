"""The base classes through which the ordering code sees commands, and the lists that take them."""

cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport NativeEvent, NativeList
from l0py.backends._locks cimport add_one, disown
from l0py.core._resource cimport Guard
from l0py.core.sync._rules cimport SignalRow

cdef uint64_t last_serial = 0


cdef class Holdings:
    """A set of native objects that is kept alive for some commands.

    Each object remembers the `serial` of the last set that it joined, so adding it again costs one
    comparison.
    """

    def __cinit__(self):
        self.serial = add_one(&last_serial)
        disown(self)


@cython.final
cdef class EventState(SignalRow):
    """The state of an Event. Commands refer to this, since the program may close the Event itself."""


cdef class Command(Holdings):
    """A command on the host, with its arguments packed, which can be given to the driver at any later time.

    This base class does nothing in the driver, and only takes a place in the order.
    """

    def __cinit__(self):
        self.waits = ()

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        """Append the command to a native list. `signal` is the event that it signals or resets."""
        return 0

    cdef NativeList whole_list(self):
        """Return the closed native list that already contains the command, or None."""
        return None


cdef class CommandSink(Guard):
    """The part of a recorded or an immediate list that commands without events use.

    Such a command takes the guard, adds what it uses to `batch`, and goes straight to `native`. `position`
    counts commands, and once it reaches `limit`, the next one goes through `begin` first. While the list is
    `diverted`, as it is when earlier commands are held, every command takes the path of those with events.
    """

    cdef int begin(self) except -1:
        """Take the guard for one command without events, and make sure that `batch` exists."""
        raise NotImplementedError
