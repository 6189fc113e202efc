"""Recorded lists, and their execution.

A recorded list gives each command to its native list at once, so that the driver's errors come from the call
that caused them, and also keeps it in a block on the host. A list without events is executed as that native
list. A list with events is executed by appending its blocks to the queue, under the ordering rules, so that
it can be split wherever a wait is held.

The commands that an execution appends are the list's *script*. Executing a list *seals* it, which means that
it takes no more commands until it is reset.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT64_MAX

from l0py.backends._interface cimport NativeEvent, NativeList
from l0py.backends._locks cimport disown
from l0py.core._resource cimport ContextScope, acquire, await_turn, release, try_acquire
from l0py.core.commands._block cimport CommandBlock, new_block
from l0py.core.sync._command cimport Command, CommandSink, EventState
from l0py.core.sync._rules cimport pause_collector, resume_collector
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._shared cimport SharedEvent
from l0py.core.sync._submission cimport new_step, share_event, submit
from l0py.core.sync._timeline cimport Step, Timeline, Work

from typing import TYPE_CHECKING

from l0py._errors import ArgumentError

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice

cdef enum:
    POLL_FROM = 8  # With this many executions in flight, `execute` first polls for finished ones.


@cython.final
@cython.no_gc_clear
cdef class WholeList(Command):
    """A recorded list's own native list, as one command."""

    cdef NativeList whole_list(self):
        if not self.closed:
            self.native.close()
            self.closed = True
        return self.native


@cython.final
@cython.no_gc_clear
cdef class Recording(CommandSink):
    """The commands of a recorded list.

    `batch` is the last block, as long as that can take more commands. `limit` is 0 once the list is sealed.
    """

    def __init__(self, NativeList native, ContextScope scope, device: NativeDevice, bint in_order) -> None:
        self.native, self.scope, self.device, self.in_order = native, scope, device, in_order
        self.records, self.limit, self.blocks, self.debris = True, UINT64_MAX, [], []
        disown(self)

    def __dealloc__(self):
        # Release the native list before the buffers and kernels that its commands refer to.
        self.native = self.plain = None

    cdef int begin(self) except -1:
        cdef CommandBlock block
        acquire(self)
        try:
            check_open(self)
            if self.batch is None:
                block = new_block(self.in_order)
                if self.spare is not None:
                    block.take_storage(self.spare)
                block.list_serial, self.spare = self.native.serial, None
                self.blocks.append(block)
                self.batch = block
        except BaseException:
            release(self)
            raise
        return 0

    cdef int add(self, CommandBlock block) except -1:
        """Append a command that needs a block of its own, such as one with events."""
        acquire(self)
        try:
            check_open(self)
            block.list_serial = self.native.serial
            try:
                encode_in_place(self, block) if self.fixed else block.encode(self.native, None, ())
            except BaseException:
                self.debris.append(block)
                self.incomplete = not self.fixed
                raise
            self.blocks.append(block)
            self.batch = None
            self.incomplete |= not self.fixed and (needs_native_events(block) or block.read_when_encoded)
        finally:
            release(self)
        return 0

    cdef int fix(self, bint share) except -1:
        """Make the native list hold every command with its events, and execute only that list from now on.

        With `share`, also tell the back end that other code is getting the handle.
        """
        cdef CommandBlock block
        acquire(self)
        try:
            if self.incomplete:
                self.native.reset()
                for block in self.blocks:
                    encode_in_place(self, block)
                self.incomplete, self.script = False, None
            self.fixed = True
            if share and not self.shared:
                self.native.share()
                self.shared = True
            if not self.limit:
                self.script = self.script or new_script(self)
                (<WholeList>self.script[0]).whole_list()
        finally:
            release(self)
        return 0

    cdef int reset(self) except -1:
        cdef Work work
        acquire(self)
        try:
            run, work = self.run, work_of(self.run)
            if is_on_host(run) or work is not None and not work.will_end() and not work.poll():
                raise ArgumentError(
                    "The list can't be reset while it is in flight and held by a wait that lacks its signal. "
                    "Signal that event first."
                )
            if work is not None:
                work.wait(INFINITY)
            self.native.reset()
            blocks = self.blocks
            self.blocks, self.debris, self.batch, self.run = [], [], None, None
            self.script = self.plain = None
            self.incomplete, self.fixed, self.limit = False, self.shared, UINT64_MAX
            if self.edits is not None:
                self.edits.forget()
            if blocks:
                self.spare = new_block(True)
                self.spare.take_storage(blocks[0])
        finally:
            release(self)
        return 0


cdef int check_open(Recording recording) except -1:
    if not recording.limit:
        raise ArgumentError(
            "This list has been executed, which seals it. Call its reset() to record it anew."
        )
    return 0


cdef bint needs_native_events(Command command) noexcept:
    return (
        len(command.waits) > 0 or command.signal is not None or command.reset is not None
        or command.label is not None
    )


cdef NativeEvent native_event(Recording recording, EventState event):
    if event.shared is None:
        share_event(recording.scope.schedule, event)
    return (<SharedEvent>event.shared).lease.native


cdef int encode_in_place(Recording recording, CommandBlock block) except -1:
    """Append a block to the list's own native list.

    That list names fixed native events, so the block's events become shared, as if their handles were read.
    """
    cdef tuple wait = tuple([native_event(recording, event) for event in block.waits])
    cdef EventState event = block.signal or block.reset
    cdef NativeEvent signal = None
    if event is not None:
        signal = native_event(recording, event)
    elif block.label is not None:
        block.probe = (<Schedule>recording.scope.schedule).pool.lease(True)
        signal = block.probe.native
    return block.encode(recording.native, signal, wait)


cdef tuple new_script(Recording recording):
    """Return the commands that an execution appends to a queue.

    The last one is behind all the others, and the queue's next list is behind it.
    """
    cdef Command block, end
    recording.batch = None  # An execution may keep encodings of this block, so it mustn't grow.
    recording.plain = None
    if recording.incomplete:
        if recording.in_order and recording.blocks:
            return tuple(recording.blocks)
        end = Command.__new__(Command)
        end.follows_all = end.precedes_all = True
        end.list_serial, end.list_in_order = recording.native.serial, recording.in_order
        return (*recording.blocks, end)
    cdef WholeList whole = WholeList.__new__(WholeList)
    whole.native, whole.blocks = recording.native, recording.blocks + recording.debris
    whole.natives = set().union(*[block.natives for block in whole.blocks])
    whole.follows_all = whole.precedes_all = True
    if any([needs_native_events(block) for block in recording.blocks]):
        return (whole, *[outline(block) for block in recording.blocks])
    recording.plain = (recording.native,)
    return (whole,)


cdef Command outline(Command block):
    """Return a command that has only the block's events, so that the ordering code can track them.

    The block's real work is submitted as a part of its WholeList.
    """
    cdef Command command = Command.__new__(Command)
    command.waits, command.signal, command.reset = block.waits, block.signal, block.reset
    command.follows_all, command.precedes_all = block.follows_all, block.precedes_all
    command.timed, command.label, command.probe = block.timed, block.label, block.probe
    command.in_whole_list = True
    return command


cdef inline bint is_on_host(run) noexcept:
    return type(run) is Step and not (<Step>run).submitted and not (<Step>run).done


cdef inline Work work_of(run):
    """Return the Work that ends an execution, or None if that is still on the host or has finished."""
    if type(run) is not Step:
        return None if run is None or (<Work>run).timeline is None else <Work>run
    # If the last step failed, earlier steps of the execution can still be running.
    return (<Step>run).work if (<Step>run).error is None else (<Step>run).timeline.last


cdef bint is_idle(Recording recording) except -1:
    """Return whether the list's last execution has finished, without waiting."""
    cdef Work work = work_of(recording.run)
    return not is_on_host(recording.run) and (work is None or work.poll())


cdef int take_all(tuple recordings, double deadline) except -1:
    """Wait until none of the lists is in flight or in use by another thread, and take all their guards."""
    cdef Recording recording
    cdef Work work
    cdef bint clear = False
    while not clear:
        clear = True
        for recording in recordings:
            run, work = recording.run, work_of(recording.run)
            if recording.owner:
                await_turn(recording, deadline)
            elif is_on_host(run):
                (<Step>run).await_submission(deadline)
            elif work is not None:
                work.wait(deadline)  # The specification forbids a list to overlap with itself.
            else:
                continue
            clear = False
        clear = clear and try_acquire_all(recordings)
    return 0


cdef bint try_acquire_all(tuple recordings) except -1:
    """Take the guards of all the lists, or of none.

    Without the GIL, a launch can take a list's guard just after `take_all` saw it free.
    """
    cdef Py_ssize_t taken
    for taken in range(len(recordings)):
        if not try_acquire(<Recording>recordings[taken]):
            for recording in recordings[:taken]:
                release(<Recording>recording)
            return False
    return True


cdef bint make_scripts(tuple recordings) except -1:
    """Make the scripts that are missing, and return whether every list is `plain`."""
    cdef Recording recording
    cdef bint plain = True
    # Making the scripts of thousands of lists would trigger full garbage collections that free nothing.
    cdef bint collecting = len(recordings) > 1 and pause_collector()
    try:
        for recording in recordings:
            if recording.limit or recording.script is None:
                recording.script = new_script(recording)
            plain &= recording.plain is not None
    finally:
        resume_collector(collecting)
    return plain


cdef object execute(Timeline timeline, tuple recordings, double deadline):
    """Append the lists to a queue and seal them. Returns the new `run` of the last list."""
    cdef Recording recording
    if timeline.count >= POLL_FROM:
        timeline.throttle(deadline)
    take_all(recordings, deadline)
    try:
        for recording in recordings:
            if recording.edits is not None:
                recording.edits.prepare(recording)
        if make_scripts(recordings) and not timeline.diverted:
            return execute_plain(timeline, recordings, deadline)
        return execute_scripts(timeline, recordings, deadline)
    except BaseException:
        for recording in recordings:
            # A list stays open after a failure, unless the driver has closed it already.
            if recording.script and is_closed(recording.script[0]):
                recording.limit = 0
            elif recording.limit:
                recording.script = None
        raise
    finally:
        for recording in recordings:
            release(recording)


cdef Work execute_plain(Timeline timeline, tuple recordings, double deadline):
    cdef Recording recording = recordings[0]
    cdef tuple natives = recording.plain, lists = recording.script
    if len(recordings) > 1 or not (<WholeList>lists[0]).closed:
        lists = tuple([recording.script[0] for recording in recordings])
        natives = tuple([(<WholeList>whole).whole_list() for whole in lists])
    cdef Work work = timeline.execute_at_once(natives, lists, deadline)
    for recording in recordings:
        recording.run, recording.limit = work, 0
    return work


cdef Step execute_scripts(Timeline timeline, tuple recordings, double deadline):
    cdef Recording recording
    cdef list steps = []
    for recording in recordings:
        steps += [new_step(timeline, command) for command in recording.script]
    cdef Step last = steps[-1]
    cdef Py_ssize_t end = 0
    try:
        submit(timeline, steps, deadline)
    finally:
        # Ctrl-C can also come after the steps were accepted, while the call submits what they released.
        if last.dispatched or last in timeline.backlog:
            for recording in recordings:
                end += len(recording.script)
                recording.run, recording.limit = steps[end - 1], 0
    return last


cdef bint is_closed(Command command) noexcept:
    return type(command) is WholeList and (<WholeList>command).closed
