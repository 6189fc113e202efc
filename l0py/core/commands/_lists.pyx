"""Recorded and immediate command lists, with every command but the launch, which `_launch` adds."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport NativeList
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport ContextScope, Resource, deadline_after, mark_closed, release
from l0py.core.commands._block cimport CommandBlock, new_block
from l0py.core.commands._packed_transfers cimport PackedTransfer, usual_copy, usual_fill
from l0py.core.commands._recording cimport Recording
from l0py.core.sync cimport _submission, _timeline
from l0py.core.sync._command cimport CommandSink, EventState, begin_command
from l0py.core.sync._event cimport Event
from l0py.core.sync._fence cimport Fence
from l0py.core.sync._timeline cimport Timeline, raise_faults

from typing import TYPE_CHECKING

from l0py._errors import ArgumentError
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
    from l0py.core.program._kernel import BoundKernel, Kernel, _Sizes
    from l0py.properties import QueueGroup

    _T = TypeVar("_T", bound=Commands)
    _End: TypeAlias = Buffer | Image | NDArray[Any]
    _Events: TypeAlias = Event | Fence | Iterable[Event | Fence]


cdef EventState state_of(CommandSink sink, event, str role):
    if type(event) is not Event:
        raise ArgumentError(f"{role} takes an Event from Context.event(), but got {event!r}.")
    if (<Event>event).scope is not sink.scope:
        (<Event>event).claim(sink.scope, <uint64_t>-1, f"The event in `{role}`")
    return (<Event>event).state


cdef tuple awaited(CommandSink sink, item):
    """Return a tuple of the event to wait for, given one item of `wait=`.

    It is empty for a finished fence.
    """
    if type(item) is Event:
        state_of(sink, item, "wait")
        return (<Event>item).alone
    if type(item) is not Fence:
        raise ArgumentError(
            f"wait takes an Event from Context.event() or a Fence from Queue.execute(), but got {item!r}."
        )
    if (<Fence>item).scope is not sink.scope:
        (<Fence>item).claim(sink.scope, <uint64_t>-1, "The fence in `wait`")
    event = (<Fence>item).as_event()
    return () if event is None else (event,)


cdef CommandBlock block_with_events(CommandSink sink, signal, wait):
    """Return an empty block for one command, with the events from its `signal=` and `wait=`."""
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
    """Append a command that the ordering rules must see."""
    if sink.records:
        return (<Recording>sink).add(block)
    if sink.position >= sink.limit:
        (<Timeline>sink).throttle(INFINITY)
    return _submission.submit(<Timeline>sink, [_submission.new_step(<Timeline>sink, block)], INFINITY)


cdef int append(Commands commands, plan, tuple arguments, signal, wait, reset=None) except -1:
    """Call `plan`, a function of `_transfers`, with the arguments, and append the resulting Transfer."""
    cdef CommandSink sink = sink_of(commands)
    target = _transfers.Target(sink.scope, commands.reach, commands.device, commands.engine)
    return append_transfer(sink, plan(target, *arguments), signal, wait, reset)


cdef int append_transfer(CommandSink sink, PackedTransfer transfer, signal, wait, reset) except -1:
    cdef bint traced = _timeline.trace is not None and transfer.name
    # On an out-of-order recorded list, a barrier needs a block of its own. If the list gets events later, the
    # ordering rules must see which commands it orders.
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
    begin_command(sink)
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

    These methods append a command and return without waiting for it. `wait=` takes an event, a fence or a
    list of them, and the command starts once all are signalled or finished. The command signals the event in
    `signal=` when it has finished.
    """

    device: Device
    engine: QueueGroup

    if False:  # For the stub only. The method itself is in `_launch`.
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
        """Copy `src` to `dst`. Each is a buffer, an image or a C-contiguous NumPy array.

        An array is read or written when the copy runs, so leave it alone until you have waited for the copy.

        Raises `ArgumentError` if the two differ in size or overlap. A copy converts nothing, so it also
        refuses different dtypes, unless they differ only in signedness, or one is structured or a single
        byte.
        """
        lock_until_return(CORE)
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
        """Copy a box of up to three dimensions from `src` to `dst`, which are as for `copy`.

        `shape` is the size of the box. `dst_origin` and `src_origin` are the indices of its first element,
        and default to zeros. All three count elements or pixels, in NumPy's order of axes. In a copy between
        an image and memory, the memory must hold exactly the box's pixels.

        Raises `ArgumentError` if the box lies outside either side, or if the two regions overlap.
        """
        lock_until_return(CORE)
        append(self, _transfers.copy_region, (dst, src, shape, dst_origin, src_origin), signal, wait)

    def fill(
        self, dst: Buffer, value: object, *, signal: Event | None = None, wait: _Events | None = None
    ) -> None:
        """Set every element of the buffer `dst` to `value`.

        Raises `ArgumentError` if the buffer's dtype can't hold the value.
        """
        lock_until_return(CORE)
        cdef CommandSink sink = sink_of(self)
        cdef PackedTransfer usual = usual_fill(self, self.largest_pattern, dst, value)
        if usual is None:
            append(self, _transfers.fill, (dst, value), signal, wait)
        else:
            append_transfer(sink, usual, signal, wait, None)

    def prefetch(self, buffer: Buffer) -> None:
        """Hint that a shared buffer should move to this list's device.

        Raises `ArgumentError` for other kinds of memory, and `UnsupportedError` if the device lacks the
        feature `memory_hints`.
        """
        lock_until_return(CORE)
        append(self, _transfers.prefetch, (buffer,), None, None)

    def advise(self, buffer: Buffer, advice: str) -> None:
        """Hint how this list's device uses a shared buffer. It raises as `prefetch` does.

        `advice` is `"read_mostly"`, `"prefer_device"`, `"prefer_system"`, `"non_atomic_mostly"`, `"cached"`
        or `"uncached"`. To withdraw one of the first four, put `clear_` before its name.
        """
        lock_until_return(CORE)
        append(self, _transfers.advise, (buffer, advice), None, None)

    def barrier(self, *, signal: Event | None = None, wait: _Events | None = None) -> None:
        """Delay the list's later commands until all earlier ones, and everything in `wait`, have finished."""
        lock_until_return(CORE)
        append(self, _transfers.barrier, (), signal, wait)

    def signal(self, event: Event) -> None:
        """Append a command that signals the event.

        On an in-order list, the signal fires after the earlier commands have finished. Otherwise it doesn't
        wait for them, so use `barrier(signal=event)` for that.
        """
        lock_until_return(CORE)
        state_of(sink_of(self), event, "signal")
        append(self, _transfers.signal, (), event, None)

    def wait(self, events: _Events) -> None:
        """Delay the list's later commands until `events`, an event, a fence or a list of them, are done.

        The host doesn't wait.
        """
        lock_until_return(CORE)
        append(self, _transfers.wait, (), None, [None] if events is None else events)

    def reset_event(self, event: Event) -> None:
        """Reset the event, so that waits appended after this need a new signal.

        Earlier waits are not affected. The reset is also a barrier on this list.
        """
        lock_until_return(CORE)
        state_of(sink_of(self), event, "reset_event")
        append(self, _transfers.reset_event, (), None, None, event)

    def close(self) -> None:
        """Release the list. Returns at once, and commands that were submitted or are held still run."""
        lock_until_return(CORE)
        sink = self.sink
        mark_closed(self)
        self.sink = self.alone = None
        Resource.close(self)
        if type(sink) is Timeline:
            abandon(sink)

    def _describe(self):
        return f"on {self.device.name}"


cdef class CommandList(Commands):
    """A recorded list, which stores commands for `Queue.execute`. It comes from `Context.command_list`."""

    def reset(self) -> None:
        """Remove all commands and release what they use, so that the list can be recorded again.

        It first waits for the list's last execution. Raises `ArgumentError` if that execution is held by a
        wait for an event that nothing has signalled.
        """
        lock_until_return(CORE)
        cdef Recording recording = <Recording>sink_of(self)
        recording.reset()

    @property
    def handle(self) -> int:
        """The driver's handle of the list, as an integer.

        Once this has been read, the list is always executed whole, and each event that it uses behaves as if
        its own `handle` had been read.
        """
        lock_until_return(CORE)
        cdef Recording recording = <Recording>sink_of(self)
        handle = Resource.handle.__get__(self)
        recording.fix(True)
        return handle


@cython.final
cdef class ImmediateList(Commands):
    """A list that submits each command as it is appended. It comes from `Context.immediate_list`."""

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait until every command that was appended so far has finished.

        Raises `WaitTimeoutError` after `timeout` seconds, and the work goes on.
        """
        lock_until_return(CORE)
        cdef Timeline timeline = <Timeline>sink_of(self)
        timeline.drain(deadline_after(timeout))
        raise_faults(timeline.schedule)

    @property
    def handle(self) -> int:
        """The driver's handle of the list, as an integer.

        Other code can append to the list once this has been read. So l0py then submits each command at once,
        even one that waits for an event that nothing has signalled.
        """
        lock_until_return(CORE)
        cdef Timeline timeline = <Timeline>sink_of(self)
        handle = Resource.handle.__get__(self)
        _submission.share_timeline(timeline)
        return handle

    def __del__(self):
        if not process.leaking:  # At exit, the globals that `close` uses may be gone.
            self.close()

    def _describe(self):
        return f"{(<Timeline>self.sink).lane.name.rpartition(' ')[2]} on {self.device.name}"


def drain(ImmediateList commands not None, timeout: float | None) -> None:
    """Synchronize one of l0py's internal lists. A `KernelError` is left for the program's own next wait."""
    lock_until_return(CORE)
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
    """Make a list of class `kind`. With `copies_only`, it refuses launches even if `engine` can run them."""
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
