"""Recorded and immediate command lists."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyTypeObject
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from cpython.type cimport PyType_Modified
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from l0py.backends cimport _process as process
from l0py.backends._interface cimport POINTER, Argument, Launch, NativeList
from l0py.core._resource cimport ContextScope, Resource, acquire, deadline_after, release, usable
from l0py.core.commands._block cimport CommandBlock, add_launch, hold_launch, new_block
from l0py.core.commands._packed_transfers cimport PackedTransfer, usual_copy, usual_fill
from l0py.core.commands._recording cimport Recording
from l0py.core.program._arguments cimport KernelHandle, Packed, refusal, unpack
from l0py.core.program._kernel cimport Binding, BoundKernel, Kernel, Options, prepare
from l0py.core.sync cimport _submission, _timeline
from l0py.core.sync._command cimport CommandSink, EventState, Holdings, begin_at_once
from l0py.core.sync._event cimport Event
from l0py.core.sync._fence cimport Fence
from l0py.core.sync._timeline cimport Timeline, raise_faults

from typing import TYPE_CHECKING

from l0py._errors import ArgumentError, UnsupportedError
from l0py.core.commands import _transfers
from l0py.core.device._device import native_device
from l0py.core.sync._housekeeping import abandon

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TypeAlias, TypeVar

    from numpy.typing import NDArray

    from l0py.core.device._device import Device
    from l0py.core.memory._buffer import Buffer
    from l0py.core.memory._elements import Shape
    from l0py.core.memory._image import Image
    from l0py.core.program._kernel import _Sizes
    from l0py.properties import QueueGroup

    _T = TypeVar("_T", bound=Commands)
    _End: TypeAlias = Buffer | Image | NDArray[Any]
    _Events: TypeAlias = Event | Fence | Iterable[Event | Fence]

cdef extern from "Python.h":
    """
    #define L0PY_FAST_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)
    """
    ctypedef void* PyCFunction
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    int L0PY_FAST_KEYWORDS
    object PyDescr_NewMethod(PyTypeObject* type, PyMethodDef* method)

cdef enum:
    ON_STACK = 32  # A launch with more arguments makes one allocation for them all.
    OPTIONS = 9
    OWN_HANDLE_AFTER = 256  # Launches of one bound kernel. By then, a new handle pays for itself.

cdef PyObject* NONE = <PyObject*>None

# In the order of Options.
cdef tuple KEYWORDS = (
    "groups", "global_size", "group_size", "uses", "cooperative", "signal", "wait", "round_up",
    "global_offset",
)


cdef inline CommandSink sink_of(Commands commands):
    if commands.sink is None:
        commands.open_native()
    usable(commands.sink.scope)
    return commands.sink


cdef EventState state_of(CommandSink sink, event, str role):
    if type(event) is not Event:
        raise ArgumentError(f"{role} takes an Event from Context.event(), but got {event!r}.")
    if (<Event>event).scope is not sink.scope:
        (<Event>event).claim(sink.scope, <uint64_t>-1, f"The event in `{role}`")
    return (<Event>event).state


cdef tuple awaited(CommandSink sink, item):
    """The event that stands for one item of `wait=`, or nothing for a fence that has finished."""
    if type(item) is Event:
        return (state_of(sink, item, "wait"),)
    if type(item) is not Fence:
        raise ArgumentError(
            f"wait takes an Event from Context.event() or a Fence from Queue.execute(), but got {item!r}."
        )
    if (<Fence>item).scope is not sink.scope:
        (<Fence>item).claim(sink.scope, <uint64_t>-1, "The fence in `wait`")
    event = (<Fence>item).as_event()
    return () if event is None else (event,)


cdef CommandBlock block_with_events(CommandSink sink, signal, wait):
    """An empty block for one command that has these keyword arguments."""
    cdef CommandBlock block = new_block(sink.in_order)
    if signal is not None:
        block.signal = state_of(sink, signal, "signal")
    if wait is None:
        return block
    if type(wait) is Event or type(wait) is not list and not hasattr(wait, "__iter__"):
        block.waits = awaited(sink, wait)
    else:
        block.waits = tuple([event for item in wait for event in awaited(sink, item)])
    return block


cdef int append_block(CommandSink sink, CommandBlock block) except -1:
    """Appends a command that the ordering rules must see."""
    if sink.records:
        return (<Recording>sink).add(block)
    if sink.position >= sink.limit:
        (<Timeline>sink).throttle(INFINITY)
    return _submission.submit(<Timeline>sink, [_submission.new_step(<Timeline>sink, block)], INFINITY)


cdef inline int issue(CommandSink sink, KernelHandle handle, const Launch* launch) except -1:
    """Appends a launch without events. The caller has begun the command."""
    cdef PyObject* batch = <PyObject*>sink.batch  # Borrowed, as it can't change under the guard.
    hold_launch(<Holdings>batch, handle, launch)
    acquire(handle)
    try:
        sink.native.launch(handle.native, launch, None, ())
    finally:
        release(handle)
    return add_launch(<CommandBlock>batch, handle, launch) if sink.records else 0


cdef inline int submit(
    Commands commands, KernelHandle handle, const Packed* packed, const Options* options
) except -1:
    cdef CommandSink sink = sink_of(commands)
    if handle.scope is not sink.scope or not packed.reach & commands.reach or not commands.computes or (
        packed.launch.cooperative and not commands.engine.cooperative
    ):
        refuse_launch(commands, sink, handle, packed)
    if not packed.launch.groups[0]:
        return append(commands, _transfers.nothing, (), <object>options.signal, <object>options.wait)
    if packed.extents:
        return submit_checked(commands, sink, handle, packed, <object>options.signal, <object>options.wait)
    if options.signal != NONE or options.wait != NONE or _timeline.trace is not None or handle.shared or (
        not begin_at_once(sink)
    ):
        return submit_in_full(sink, handle, &packed.launch, <object>options.signal, <object>options.wait)
    try:
        issue(sink, handle, &packed.launch)
    finally:
        release(sink)
    return 0


cdef int submit_in_full(CommandSink sink, KernelHandle handle, const Launch* launch, signal, wait) except -1:
    # What other code has set on a kernel's handle can't be kept for later, so the driver gets the launch now.
    if handle.shared and sink.records and not (<Recording>sink).fixed:
        (<Recording>sink).fix(False)
    if signal is None and wait is None and _timeline.trace is None and not sink.diverted:
        sink.begin()
        try:
            return issue(sink, handle, launch)
        finally:
            release(sink)
    cdef CommandBlock block = block_with_events(sink, signal, wait)
    if _timeline.trace is not None:
        sizes = {"groups": (<Launch*>launch).groups, "group_size": (<Launch*>launch).group_size}
        if launch.counts:
            del sizes["groups"]
        if launch.has_offset:
            sizes["global_offset"] = (<Launch*>launch).offset
        block.label = ("kernel", handle.signature.name, sizes)
    block.timed, block.urgent = True, handle.shared
    hold_launch(block, handle, launch)
    add_launch(block, handle, launch)
    return append_block(sink, block)


cdef int submit_checked(
    Commands commands, CommandSink sink, KernelHandle handle, const Packed* packed, signal, wait
) except -1:
    """Appends the commands that set a checked launch's table up, and the launch with its hidden arguments."""
    cdef Launch launch = packed.launch
    cdef bytearray room = bytearray((launch.count + 2) * sizeof(Argument))
    launch.arguments = <Argument*><char*>room
    memcpy(launch.arguments, packed.launch.arguments, launch.count * sizeof(Argument))
    groups = None if launch.counts else <object>launch.groups[0] * launch.groups[1] * launch.groups[2]
    may_be_held = sink.records or sink.diverted or wait is not None
    with handle.checker.launching(commands, sink.in_order, <list>packed.extents, groups, may_be_held) as run:
        append(commands, _transfers.set_up_checks, (run.scratch,), None, None)
        for memory in run.hidden_arguments:
            launch.arguments[launch.count] = Argument(POINTER, 0, 0, <PyObject*>memory)
            launch.count += 1
        uses = [run, *(<list>launch.uses if launch.uses else ())]
        launch.uses = <PyObject*>uses
        submit_in_full(sink, handle, &launch, signal, wait)
    return 0


cdef int refuse_launch(
    Commands commands, CommandSink sink, KernelHandle handle, const Packed* packed
) except -1:
    if handle.scope is not sink.scope:
        raise refusal(
            handle, "the kernel belongs to another context than the list. Load its module in the same one."
        )
    if not handle.reach & commands.reach:
        raise refusal(
            handle,
            f"the kernel was built for {handle.device!r}, but the list is for {commands.device!r}. "
            "Load its module with that `device=`.",
        )
    if not packed.reach & commands.reach:
        raise refusal(handle, f"an argument is in memory that {commands.device!r} can't reach.")
    if not commands.computes:
        raise UnsupportedError('A copy engine runs no kernels. Launch on a list with engine="compute".')
    raise UnsupportedError(
        "This list's engine takes no cooperative launches. Choose `engine=` from the device's queue_groups."
    )


@cython.boundscheck(False)
@cython.wraparound(False)
cdef object launch(Commands commands, PyObject** args, Py_ssize_t count, PyObject* names):
    # A `def` with *args would build a tuple and a dict, which costs a quarter of the driver's own time.
    cdef PyObject* given[OPTIONS]
    cdef PyObject** keywords = PySequence_Fast_ITEMS(KEYWORDS)
    cdef PyObject* name
    cdef Py_ssize_t i, j
    cdef bint more
    for j in range(OPTIONS):
        given[j] = NONE
    for i in range(PyTuple_GET_SIZE(<object>names) if names else 0):
        name = PyTuple_GET_ITEM(<object>names, i)
        for j in range(OPTIONS):
            if name == keywords[j]:
                break
        else:
            j = find_option(<object>name)
        given[j] = args[count + i]
    if count and type(<object>args[0]) is BoundKernel:
        more = count > 1 or names != NULL and has_more_than_events(<const Options*>given)
        launch_bound(commands, <BoundKernel>args[0], more, <const Options*>given)
    elif count and type(<object>args[0]) is Kernel:
        launch_kernel(commands, <Kernel>args[0], args + 1, count - 1, <const Options*>given)
    else:
        commands.open_native()
        found = <object>args[0] if count else None
        raise ArgumentError(f"launch takes a Kernel from Module.kernel(), or a bound one, but got {found!r}.")


cdef Py_ssize_t find_option(name) except -1:
    if name not in KEYWORDS:
        raise ArgumentError(
            f"launch has no option {name!r}. It has {', '.join(KEYWORDS)}; "
            "a kernel's arguments go by position."
        )
    return KEYWORDS.index(name)


cdef bint has_more_than_events(const Options* options) noexcept:
    cdef PyObject** option = <PyObject**>options
    cdef int i
    for i in range(OPTIONS):
        if option[i] != NONE and option + i != &options.signal and option + i != &options.wait:
            return True
    return False


cdef inline int launch_bound(
    Commands commands, BoundKernel bound, bint more, const Options* options
) except -1:
    cdef Binding binding = bound.binding
    if binding is None:
        bound.open_native()
    if more:
        raise refusal(
            binding.kernel_handle, "a bound launch takes only signal= and wait=. The rest goes to bind()."
        )
    binding.launches += 1
    if binding.launches == OWN_HANDLE_AFTER:
        binding.take_own_handle()
    cdef KernelHandle handle = binding.kernel_handle
    return submit(commands, handle, &binding.packed, options)


# GCC clears a struct of this size with `rep stos`, which takes several times as long as a copy.
cdef Packed NOTHING_PACKED
memset(&NOTHING_PACKED, 0, sizeof(Packed))


cdef inline int launch_kernel(
    Commands commands, Kernel kernel, PyObject** values, Py_ssize_t count, const Options* options
) except -1:
    cdef Argument room[ON_STACK]
    cdef Packed packed
    cdef KernelHandle handle = kernel.kernel_handle
    if handle is None:
        kernel.open_native()
    usable(handle.scope)
    packed = NOTHING_PACKED
    packed.launch.arguments = &room[0]
    if count > ON_STACK:
        packed.launch.arguments = <Argument*>PyMem_Malloc(count * sizeof(Argument))
        if not packed.launch.arguments:
            raise MemoryError
    try:
        handle = prepare(handle, values, count, options, &packed)
        submit(commands, handle, &packed, options)
    finally:
        unpack(&packed)
        if count > ON_STACK:
            PyMem_Free(packed.launch.arguments)
    return 0


cdef int append(Commands commands, plan, tuple arguments, signal, wait, reset=None) except -1:
    """Appends the Transfer that `plan` makes of the arguments."""
    cdef CommandSink sink = sink_of(commands)
    target = _transfers.Target(sink.scope, commands.reach, commands.device, commands.engine)
    return append_transfer(sink, plan(target, *arguments), signal, wait, reset)


cdef int append_transfer(CommandSink sink, PackedTransfer transfer, signal, wait, reset) except -1:
    cdef bint traced = _timeline.trace is not None and transfer.name
    # A recorded list that is out of order must know its barriers, in case it gets events later.
    cdef bint orders = sink.records and not sink.in_order and transfer.precedes_all
    cdef bint apart = traced or orders or sink.records and transfer.read_when_encoded
    if signal is None and wait is None and reset is None and not apart and not sink.diverted:
        return append_directly(sink, transfer)
    cdef CommandBlock block = block_with_events(sink, signal, wait)
    if reset is not None:
        block.reset = state_of(sink, reset, "reset_event")
    if traced:
        block.label = ("transfer", transfer.name, {"bytes": transfer.nbytes})
    block.follows_all |= transfer.follows_all
    block.precedes_all |= transfer.precedes_all
    block.timed, block.read_when_encoded = transfer.timed, transfer.read_when_encoded
    block.holds_array = transfer.holds_array
    transfer.hold_in(block)
    block.add_transfer(transfer)
    return append_block(sink, block)


cdef int append_directly(CommandSink sink, PackedTransfer transfer) except -1:
    if not begin_at_once(sink):
        sink.begin()
    try:
        transfer.hold_in(sink.batch)
        transfer.encode(sink.native, None, ())
        if sink.records:
            (<CommandBlock>sink.batch).add_transfer(transfer)
    except BaseException:
        if sink.records:  # The native list may have a part of the command, but the blocks have none.
            (<Recording>sink).incomplete = not (<Recording>sink).fixed
        raise
    finally:
        release(sink)
    return 0


cdef class Commands(Resource):
    """The base of `CommandList` and `ImmediateList`, with the commands that both take.

    A command starts once the events in `wait=` are signalled and the fences in it have finished. It signals
    `signal=` when it has finished.
    """

    device: Device
    engine: QueueGroup

    if False:  # For the stub only. The method is LAUNCH, below.
        def launch(
            self,
            kernel: Kernel | BoundKernel,
            /,
            *args: object,
            groups: _Sizes | Buffer | None = None,
            global_size: _Sizes | None = None,
            group_size: _Sizes | None = None,
            round_up: bool = False,
            global_offset: _Sizes | None = None,
            uses: Sequence[Buffer] | None = None,
            cooperative: bool = False,
            signal: Event | None = None,
            wait: _Events | None = None,
        ) -> None: ...

    def copy(self, dst: _End, src: _End, *, signal: Event | None = None, wait: _Events | None = None) -> None:
        """Copies between buffers, images and NumPy arrays of one size.

        An array is read or written when the copy executes.
        """
        cdef CommandSink sink = sink_of(self)
        cdef PackedTransfer usual = usual_copy(self, dst, src)
        if usual is None:
            append(self, _transfers.copy, (dst, src), signal, wait)
        else:
            append_transfer(sink, usual, signal, wait, None)

    def copy_region(
        self,
        dst: _End,
        src: _End,
        shape: Shape,
        *,
        dst_origin: Shape | None = None,
        src_origin: Shape | None = None,
        signal: Event | None = None,
        wait: _Events | None = None,
    ) -> None:
        """Copies a box of up to three axes, given in elements or pixels, in NumPy's order."""
        append(self, _transfers.copy_region, (dst, src, shape, dst_origin, src_origin), signal, wait)

    def fill(
        self, dst: Buffer, value: object, *, signal: Event | None = None, wait: _Events | None = None
    ) -> None:
        """Sets every element of a buffer to `value`."""
        cdef CommandSink sink = sink_of(self)
        cdef PackedTransfer usual = usual_fill(self, self.largest_pattern, dst, value)
        if usual is None:
            append(self, _transfers.fill, (dst, value), signal, wait)
        else:
            append_transfer(sink, usual, signal, wait, None)

    def prefetch(self, buffer: Buffer) -> None:
        """Hints that a shared buffer should move to this list's device."""
        append(self, _transfers.prefetch, (buffer,), None, None)

    def advise(self, buffer: Buffer, advice: str) -> None:
        """Hints how this list's device uses a shared buffer, such as `read_mostly` or `prefer_device`."""
        append(self, _transfers.advise, (buffer, advice), None, None)

    def barrier(self, *, signal: Event | None = None, wait: _Events | None = None) -> None:
        """Holds later commands back until all earlier ones have finished."""
        append(self, _transfers.barrier, (), signal, wait)

    def signal(self, event: Event) -> None:
        """Signals the event: after the earlier commands in a list that runs in order, else at once."""
        state_of(sink_of(self), event, "signal")
        append(self, _transfers.signal, (), event, None)

    def wait(self, events: _Events) -> None:
        """Holds later commands back until the event or fence, or each of several, is done."""
        append(self, _transfers.wait, (), None, [None] if events is None else events)

    def reset_event(self, event: Event) -> None:
        """Makes later waits for the event wait for a new signal. It is also a barrier on this list."""
        state_of(sink_of(self), event, "reset_event")
        append(self, _transfers.reset_event, (), None, None, event)

    def close(self) -> None:
        """Gives up this claim, without waiting. Submitted and held work still runs."""
        sink = self.sink
        self.sink = self.alone = None
        Resource.close(self)
        if type(sink) is Timeline:
            abandon(sink)

    def _describe(self):
        return f"on {self.device.name}"


cdef class CommandList(Commands):
    """Records commands for `Queue.execute`. It comes from `Context.command_list`."""

    def reset(self) -> None:
        """Forgets the commands and what they use, so that the list can record anew.

        It first waits for the list's last run, and is an error while that run is held.
        """
        cdef Recording recording = <Recording>sink_of(self)
        recording.reset()

    @property
    def handle(self) -> int:
        """The driver's handle, as an integer. From then on, the list's events are native ones, as in C."""
        cdef Recording recording = <Recording>sink_of(self)
        handle = Resource.handle.__get__(self)
        recording.fix(True)
        return handle


@cython.final
cdef class ImmediateList(Commands):
    """Submits each command as it is appended. It comes from `Context.immediate_list`."""

    def synchronize(self, timeout: float | None = None) -> None:
        """Blocks until every command has finished. Raises WaitTimeoutError after `timeout` seconds."""
        cdef Timeline timeline = <Timeline>sink_of(self)
        timeline.drain(deadline_after(timeout))
        raise_faults(timeline.schedule)

    @property
    def handle(self) -> int:
        """The driver's handle, as an integer. From then on, the driver gets even held commands at once."""
        cdef Timeline timeline = <Timeline>sink_of(self)
        handle = Resource.handle.__get__(self)
        _submission.share_timeline(timeline)
        return handle

    def __del__(self):
        if not process.leaking:  # At exit, the globals that `close` uses may be gone.
            self.close()

    def _describe(self):
        return f"{(<Timeline>self.sink).lane.name.rpartition(' ')[2]} on {self.device.name}"


cdef PyMethodDef LAUNCH = PyMethodDef(
    "launch",
    <PyCFunction>launch,
    L0PY_FAST_KEYWORDS,
    """launch($self, kernel, /, *args, groups=None, global_size=None, group_size=None, round_up=False, \
global_offset=None, uses=None, cooperative=False, signal=None, wait=None)
--

Launches a kernel, or a bound one, with arguments that are checked against its signature.

Sizes are an integer or up to three, x first. Give `groups` or `global_size`. With `round_up`, `global_size`
grows to whole groups, and the kernel must skip the extra work-items. A size of 0 runs nothing, but still
waits and signals. `global_offset` is added to each global id. A buffer of three uint32 as `groups` is read
when the launch executes. `uses` lists the buffers that the kernel reaches only through stored addresses.
""",
)
# On the final types too, as the interpreter's fastest call needs a method of the object's exact type.
for kind in (Commands, CommandList, ImmediateList):
    (<dict>(<PyTypeObject*>kind).tp_dict)["launch"] = PyDescr_NewMethod(<PyTypeObject*>kind, &LAUNCH)
    PyType_Modified(kind)
del kind


def drain(ImmediateList commands not None, timeout: float | None) -> None:
    """`synchronize` for l0py's own lists. It leaves the faults of kernels to the waits of the user."""
    cdef Timeline timeline = <Timeline>sink_of(commands)
    timeline.drain(deadline_after(timeout))


def new_list(
    kind: type[_T],
    NativeList native,
    ContextScope scope,
    uint64_t bit,
    device: Device,
    engine: QueueGroup,
    bint in_order,
    name: str,
    bint copies_only,
) -> _T:
    """With `copies_only`, it refuses launches as a copy engine does, even if `engine` could run them."""
    cdef Commands commands = kind.__new__(kind)
    if kind is not ImmediateList:
        commands.sink = Recording(native, scope, native_device(device), in_order)
        commands.alone = (commands.sink,)
    else:
        commands.sink = Timeline(native, scope, native_device(device), engine, in_order, name)
    commands.adopt(native, scope, bit)
    commands.device, commands.engine, commands.largest_pattern = device, engine, engine.max_fill_pattern_size
    commands.computes, commands.in_order = engine.compute and not copies_only, in_order
    return commands
