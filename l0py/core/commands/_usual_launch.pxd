# The fast path for the kind of launch that programs repeat. It has plain arguments and sizes and no events,
# and the list's current batch already holds its kernel and buffers. For any other launch, valid or not, the
# functions here return False and change nothing, and `_launch.pyx` takes over.
#
# An object that the batch holds has already passed this list's checks. The batch also keeps it alive, so the
# arguments need no references of their own.
#
# Invariant: in free-threaded Python this runs without the core lock, so that threads with their own lists
# launch at the same time. It therefore touches only three kinds of state: what never changes, what the guards
# of the list and of the kernel cover, and fields that `close` clears. It reads those last ones under their
# object's own lock, and only while the object `is_open`.

from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport LOCAL, POINTER, WORD, Argument, Launch
from l0py.backends._locks cimport lock_until_return
from l0py.core._resource cimport release, try_acquire
from l0py.core.commands._block cimport (
    CommandBlock,
    Record,
    add_launch,
    end_launch,
    holds_arguments,
    room_for_launch,
)
from l0py.core.commands._lists cimport Commands
from l0py.core.memory._buffer cimport Buffer
from l0py.core.program._arguments cimport (
    BUFFER,
    LOCAL_SIZE,
    KernelHandle,
    Local,
    Slot,
    is_plain_buffer,
    pack_plain_number,
)
from l0py.core.program._kernel cimport NONE, Binding, BoundKernel, Kernel, Options, pack_plain_sizes
from l0py.core.sync cimport _timeline
from l0py.core.sync._command cimport CommandSink, acquire_if_ready

cdef enum:
    ON_STACK = 32  # A launch with more arguments than this allocates room for them.


cdef inline CommandSink sink_if_open(Commands commands):
    lock_until_return(<PyObject*>commands)
    if commands.is_open:
        return commands.sink


cdef inline KernelHandle handle_if_open(Kernel kernel):
    lock_until_return(<PyObject*>kernel)
    if kernel.is_open:
        return kernel.kernel_handle


cdef inline Binding binding_if_settled(BoundKernel bound):
    lock_until_return(<PyObject*>bound)
    if bound.is_open and bound.settled:
        return bound.binding


cdef inline bint take_guards(CommandSink sink, KernelHandle handle) noexcept:
    if sink is None or not acquire_if_ready(sink):
        return False
    if (
        handle.holder == sink.batch.serial and not handle.shared and _timeline.trace is None
        and not process.forked and not sink.scope.root.lost and try_acquire(handle)
    ):
        return True
    release(sink)
    return False


cdef inline bint pack_held_buffer(
    KernelHandle handle, const Slot* slot, Buffer buffer, uint64_t batch, Argument* argument
) noexcept:
    lock_until_return(<PyObject*>buffer)
    if not buffer.is_open or buffer.native.holder != batch or buffer.large:
        return False
    if not is_plain_buffer(handle, slot, buffer):
        return False
    argument.word, argument.owner = buffer.offset, <PyObject*>buffer.native
    return not buffer.contents.followed


cdef inline bint pack_plain_arguments(
    KernelHandle handle, PyObject** values, uint64_t batch, Argument* argument
) noexcept:
    cdef const Slot* slot = handle.slots
    cdef const Slot* end = slot + handle.count
    cdef uint64_t local = 0
    while slot != end:
        argument[0] = Argument(WORD, slot.size, 0, NULL)
        if slot.takes == BUFFER:
            argument.kind = POINTER
            if type(<object>values[0]) is Buffer:
                if not pack_held_buffer(handle, slot, <Buffer>values[0], batch, argument):
                    return False
            elif values[0] != NONE:
                return False
        elif slot.takes == LOCAL_SIZE:
            if type(<object>values[0]) is not Local or not (<Local>values[0]).nbytes:
                return False
            argument.kind, argument.size = LOCAL, (<Local>values[0]).nbytes
            local += argument.size
        elif not pack_plain_number(slot, values[0], argument):
            return False
        slot += 1
        values += 1
        argument += 1
    return local <= handle.local_room


cdef inline bint launch_usual(
    Commands commands, Kernel kernel, PyObject** values, Py_ssize_t count, const Options* options
) except -1:
    cdef Launch on_stack
    cdef Argument room[ON_STACK]
    cdef Launch* launch = &on_stack
    cdef Argument* arguments = &room[0]
    cdef Record* record = NULL
    if options.signal != NONE or options.wait != NONE or options.uses != NONE:
        return False
    if options.cooperative != NONE or options.global_offset != NONE or count > ON_STACK:
        return False
    cdef KernelHandle handle = handle_if_open(kernel)
    if handle is None or not handle.plain or count != handle.count:
        return False
    cdef CommandSink sink = sink_if_open(commands)
    if not take_guards(sink, handle):
        return False
    try:
        if sink.records:  # A recorded list keeps a copy of the launch, so pack it straight into the block.
            record = room_for_launch(<CommandBlock>sink.batch, count)
            launch, arguments = &record.launch, <Argument*>(record + 1)
        launch.arguments, launch.count, launch.identity = arguments, count, 0
        launch.cooperative = launch.has_offset = False
        launch.offset[0] = launch.offset[1] = launch.offset[2] = launch.counts_offset = 0
        launch.counts = launch.uses = NULL
        if not pack_plain_arguments(handle, values, sink.batch.serial, arguments):
            return False
        if not pack_plain_sizes(handle, options, launch):
            return False
        sink.position += 1
        sink.native.launch(handle.native, launch, None, ())
        if record:
            end_launch(<CommandBlock>sink.batch, record, handle, False)
    finally:
        release(handle)
        release(sink)
    return True


cdef inline bint launch_usual_bound(Commands commands, BoundKernel bound) except -1:
    cdef Binding binding = binding_if_settled(bound)
    if binding is None:
        return False
    cdef const Launch* launch = &binding.packed.launch
    cdef KernelHandle handle = binding.kernel_handle
    cdef CommandSink sink = sink_if_open(commands)
    if not take_guards(sink, handle):
        return False
    try:
        if not holds_arguments(sink.batch, launch):
            return False
        sink.position += 1
        sink.native.launch(handle.native, launch, None, ())
        if sink.records:
            add_launch(<CommandBlock>sink.batch, handle, launch, False)
    finally:
        release(handle)
        release(sink)
    return True
