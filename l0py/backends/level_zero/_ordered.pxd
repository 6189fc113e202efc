from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from l0py.backends._interface cimport NativeContext, NativeEvent, NativeList
from l0py.backends.level_zero._calls cimport ok
from l0py.backends.level_zero._event cimport Event, EventSource
from l0py.raw cimport capi as ze


cdef struct Command:
    # The arguments that every append shares. `event` is the Event behind `signal`.
    ze.ze_command_list_handle_t to
    ze.ze_event_handle_t signal
    uint32_t count
    ze.ze_event_handle_t* wait
    PyObject* event


cdef class OrderedList(NativeList):
    cdef object owner  # The ListHandle. It is released first, so that a list never outlives its events.
    cdef NativeContext context
    cdef EventSource events
    cdef object device
    cdef object traits  # The DriverTraits of the device.
    cdef tuple engine  # The queue group, index and priority.
    cdef bytearray room
    cdef bint immediate
    cdef bint in_order
    cdef bint by_barriers  # The list is in order, but the driver lacks in-order lists, so barriers do it.
    cdef bint drops_barriers  # It is recorded, and the driver drops a barrier that has no event.
    cdef bint shared  # Other code can append to it.
    cdef bint closed
    cdef bint unfenced  # The next command could overtake an earlier one.
    cdef bint idle  # It is immediate, and all its commands are known to have finished.
    cdef bint tidied  # The last zeCommandListHostSynchronize succeeded.
    cdef bint synchronizes  # The driver has that function.
    cdef bint counts_commands  # The device reports each command's end, so that function can replace a fence.
    cdef bint is_remembered  # The events that it signals must keep it alive.
    cdef Event end  # An event that fires when all of l0py's commands so far have finished, or None.
    cdef uint64_t end_resets  # Its `host_resets` when it became `end`.
    cdef list relays
    cdef bint relay_is_idle

    cdef int prepare(self, Command* command, NativeEvent signal, tuple wait) except -1
    cdef int address(self, Command* command, NativeEvent signal, tuple wait) except -1
    cdef int follow_up(self, Command* command) except -1
    cdef int fence(self, NativeEvent signal) except -1
    cdef int append_wait(self, Command* command) except -1
    cdef bint would_drop(self, tuple wait) except -1
    cdef int relay(self, tuple wait) except -1
    cdef bint synchronize(self, uint64_t patience) except -1


cdef inline int begin(OrderedList to, Command* command, NativeEvent signal, tuple wait) except -1:
    """Call this before each append. It fills in the arguments that all appends share."""
    to.idle = False
    if signal is not None or len(wait) or to.by_barriers or to.end is not None:
        return to.prepare(command, signal, wait)
    command[0] = Command(<ze.ze_command_list_handle_t>to.handle, NULL, 0, NULL, NULL)
    return 0


cdef inline int finish(OrderedList to, Command* command, ze.ze_result_t result, const char* name) except -1:
    """Call this after each append. It checks the result."""
    if result != ze.ZE_RESULT_SUCCESS:
        ok(to.context, result, name)
    return to.follow_up(command) if command.event or to.shared else 0
