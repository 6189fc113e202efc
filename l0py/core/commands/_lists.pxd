cimport cython

from l0py.core._resource cimport Resource, usable
from l0py.core.commands._block cimport CommandBlock
from l0py.core.sync._command cimport CommandSink


cdef class Commands(Resource):
    cdef CommandSink sink
    cdef tuple alone  # For a recorded list, `(sink,)`, so that executing it alone needn't build a tuple.
    cdef bint computes
    cdef size_t largest_pattern  # The largest fill pattern that its engine accepts, in bytes.
    cdef readonly object device
    """The device that runs the list's commands."""
    cdef readonly object engine
    """The queue group that runs the list's commands. It is one of the device's `queue_groups`."""
    cdef readonly bint in_order
    """Whether each command starts only when the one before it has finished."""


cdef class CommandList(Commands):
    pass


@cython.final
cdef class ImmediateList(Commands):
    pass


cdef inline CommandSink sink_of(Commands commands):
    if commands.sink is None:
        commands.open_native()
    usable(commands.sink.scope)
    return commands.sink


cdef CommandBlock block_with_events(CommandSink sink, signal, wait)
cdef int append_block(CommandSink sink, CommandBlock block) except -1
cdef int append(Commands commands, plan, tuple arguments, signal, wait, reset=*) except -1
