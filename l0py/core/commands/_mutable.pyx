"""Mutable lists: recorded lists whose launches can be updated.

A launch, and each update of it, is first appended to a *draft*, which is a recorded list that no driver sees.
That applies every check of a launch, and packs it into command blocks. The new blocks replace the launch's
old ones. The driver then changes the native list in place if it can. Otherwise the next execution records the
native list again from the blocks.

Invariant: blocks and native lists change only while no execution of the list is held or in flight. Until then
an update is `pending`. An execution waits for the previous one, so it can always apply the pending updates.
"""

cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._editor cimport NativeEditor
from l0py.backends._interface cimport Argument, Launch, NativeEvent, NativeKernel, NativeList
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport ContextScope, Guard, Resource, acquire, release
from l0py.core.commands._block cimport LAUNCH, CommandBlock, Record
from l0py.core.commands._lists cimport CommandList
from l0py.core.commands._recording cimport Recording, WholeList, check_open, is_idle, needs_native_events
from l0py.core.program._arguments cimport refusal
from l0py.core.program._kernel cimport BoundKernel, Kernel
from l0py.core.program._revision cimport Revision, first_revision
from l0py.core.sync._schedule cimport Schedule

from collections import Counter
from typing import TYPE_CHECKING

from l0py._errors import ArgumentError, ClosedError, UnsupportedError
from l0py.core.commands._lists import new_list
from l0py.core.device._device import native_device

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from l0py.core.commands._lists import _Events
    from l0py.core.device._device import Device
    from l0py.core.memory._buffer import Buffer
    from l0py.core.program._kernel import _Sizes
    from l0py.core.sync._event import Event
    from l0py.properties import QueueGroup

cdef frozenset BIND_OPTIONS = frozenset(
    ["groups", "global_size", "group_size", "round_up", "global_offset", "uses", "cooperative"]
)


cdef class IgnoresLaunches(NativeList):
    cdef int launch(
        self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        return 0


class DraftList(IgnoresLaunches):
    """The draft's native list. It accepts every call that appending a launch can make, and does nothing."""

    def ignore(self, *arguments: object) -> None:
        pass

    copy = fill = barrier = ignore


@cython.final
cdef class RecordedLaunch:
    cdef Revision revision  # The launch's state after every accepted update, including a pending one.
    cdef Py_ssize_t start  # Its blocks are `recording.blocks[start:end]`. The last one has its events.
    cdef Py_ssize_t end
    cdef object identity  # What `NativeEditor.identify` returned, or None if it can't change in place.
    cdef bint traced


cdef const Record* only_launch(list blocks) noexcept:
    """Return the launch's record, or NULL unless the blocks are a single launch call to the driver."""
    cdef Record* record = <Record*>(<CommandBlock>blocks[0]).records
    if len(blocks) > 1 or record.kind != LAUNCH:
        return NULL
    record.launch.arguments = <Argument*>(record + 1)
    return record


@cython.final
cdef class Edits(Guard):
    """The launches of a mutable list, and their updates.

    This guard protects the draft and the revisions. The recording's guard protects everything else.
    """

    cdef CommandList draft
    cdef NativeEditor editor  # None if the native list can't be changed in place.
    cdef list launches
    cdef dict pending  # The new blocks of each launch whose update has yet to be applied.
    cdef uint64_t generation  # How often the list was reset.
    cdef bint stale  # The native list lacks commands, and is recorded again before it is executed.
    cdef object users  # For each native object, how many blocks hold it. None until an update needs it.

    cdef list drafted(self, kernel, tuple arguments, dict options):
        cdef Recording sink = <Recording>self.draft.sink
        try:
            self.draft.launch(kernel, *arguments, **options)
            return sink.blocks
        finally:
            sink.blocks = []

    cdef NativeList plain_list(self, Recording recording):
        return (<Schedule>recording.scope.schedule).context.create_list(
            recording.device, self.draft.engine, recording.in_order
        )

    cdef LaunchNode append(self, Recording recording, Revision revision, list blocks):
        cdef RecordedLaunch launch = RecordedLaunch.__new__(RecordedLaunch)
        cdef LaunchNode node = LaunchNode.__new__(LaunchNode)
        cdef CommandBlock block
        acquire(recording)
        try:
            check_open(recording)
            if not self.encode(recording, launch, blocks):
                self.encode(recording, launch, blocks)
            launch.revision, launch.start = revision, len(recording.blocks)
            for block in blocks:
                block.list_serial = recording.native.serial
                recording.incomplete |= needs_native_events(block)
                launch.traced = block.label is not None
            recording.blocks += blocks
            recording.batch, launch.end = None, len(recording.blocks)
            node.index, node.generation = len(self.launches), self.generation
            self.launches.append(launch)
        finally:
            release(recording)
        return node

    cdef bint encode(self, Recording recording, RecordedLaunch launch, list blocks) except -1:
        """Append a launch to the native list, and return True.

        If the driver refuses the kernel only because the list is mutable, replace the native list with an
        empty one that isn't, and return False.
        """
        cdef const Record* record = only_launch(blocks)
        cdef CommandBlock block
        try:
            launch.identity = None
            if record and self.editor is not None:
                launch.identity = self.editor.identify(recording.native, &record.launch)
            for block in blocks:
                block.encode(recording.native, None, ())
        except BaseException as error:
            # The native list may now have a part of the launch, or a command id that no launch has taken.
            self.discard(recording)
            if self.editor is None or not self.editor.needs_plain_list(error):
                raise
            recording.native, self.editor = self.plain_list(recording), None
            return False
        return True

    cdef int discard(self, Recording recording) except -1:
        """Empty the native list and drop the cached encodings, so that both are rebuilt from the blocks."""
        cdef CommandBlock block
        self.stale, self.users = True, None
        if recording.script is not None:
            for block in recording.blocks:
                block.encodings = None
        recording.native.reset()
        return 0

    cdef int update(self, Recording recording, LaunchNode node, Revision revision, list blocks) except -1:
        cdef RecordedLaunch launch
        cdef NativeList scratch
        cdef CommandBlock last = blocks[-1]
        if last.may_be_refused():
            scratch = self.plain_list(recording)
            try:
                last.encode(scratch, None, ())
            finally:
                scratch.reset()
        acquire(recording)
        try:
            launch = self.launch_of(node)
            if is_idle(recording):
                self.apply_pending(recording)
                self.apply(recording, launch, blocks)
            else:
                self.pending[launch] = blocks
            launch.revision = revision
        finally:
            release(recording)
        return 0

    cdef RecordedLaunch launch_of(self, LaunchNode node):
        if node.generation != self.generation:
            raise ArgumentError(
                "This node's launch is gone, as its list has been reset. Use a node of the new recording."
            )
        return self.launches[node.index]

    cdef int apply_pending(self, Recording recording) except -1:
        for launch in list(self.pending):
            self.apply(recording, launch, self.pending[launch])
            del self.pending[launch]
        return 0

    cdef int apply(self, Recording recording, RecordedLaunch launch, list blocks) except -1:
        """Replace the launch's blocks. If this raises, the launch keeps its old ones."""
        cdef list replaced = recording.blocks[launch.start:launch.end]
        cdef CommandBlock old = replaced[-1], new = blocks[-1], block
        cdef Py_ssize_t growth = len(blocks) - len(replaced)
        cdef RecordedLaunch other
        new.waits, new.signal, new.pool = old.waits, old.signal, old.pool
        for block in blocks:
            block.list_serial = old.list_serial
            if not launch.traced:
                block.label = None
        if self.change_in_place(recording, launch, only_launch(replaced), only_launch(blocks)):
            self.exchange(recording.script[0], launch.start, old, new)
        # Otherwise the native list has been emptied already, and nothing was made from the blocks since.
        elif not self.stale or recording.limit or recording.script is not None:
            self.discard(recording)
            recording.script = recording.plain = None
        recording.blocks[launch.start:launch.end] = blocks
        if growth:
            launch.end += growth
            for other in self.launches:
                if other.start > launch.start:
                    other.start, other.end = other.start + growth, other.end + growth
        return 0

    cdef bint change_in_place(
        self, Recording recording, RecordedLaunch launch, const Record* old, const Record* new
    ) except -1:
        if self.stale or launch.identity is None or recording.plain is None or recording.script is None:
            return False
        if not new or new.subject != old.subject or not (<WholeList>recording.script[0]).closed:
            return False
        self.stale = True
        if self.editor.change(recording.native, launch.identity, &old.launch, &new.launch):
            self.stale = False
        return not self.stale

    cdef int exchange(self, WholeList whole, Py_ssize_t index, CommandBlock old, CommandBlock new) except -1:
        """Swap a block of `whole`, and update the set of objects that `whole` keeps alive.

        Counting the users of each object keeps the cost independent of the list's length.
        """
        cdef CommandBlock block
        if old.natives != new.natives:
            if self.users is None:
                self.users = Counter([native for block in whole.blocks for native in block.natives])
            for native in new.natives:
                self.users[native] += 1
                whole.natives.add(native)
            for native in old.natives:
                self.users[native] -= 1
                if not self.users[native]:
                    self.users.pop(native)
                    whole.natives.remove(native)
        whole.blocks[index] = new
        return 0

    def prepare(self, Recording recording) -> None:
        """Apply pending updates before an execution. The caller has waited for the previous execution."""
        if self.pending:
            self.apply_pending(recording)
        while self.stale and not recording.incomplete:
            recording.script = recording.plain = None
            self.discard(recording)
            self.stale = not self.record_again(recording)

    cdef bint record_again(self, Recording recording) except -1:
        cdef RecordedLaunch launch
        cdef CommandBlock block
        cdef Py_ssize_t done = 0
        for launch in self.launches:
            for block in recording.blocks[done:launch.start]:
                block.encode(recording.native, None, ())
            if not self.encode(recording, launch, recording.blocks[launch.start:launch.end]):
                return False
            done = launch.end
        for block in recording.blocks[done:]:
            block.encode(recording.native, None, ())
        return True

    def forget(self) -> None:
        """Forget all launches, which invalidates their nodes. Called when the recording is reset."""
        self.generation += 1
        self.stale = False
        self.launches, self.pending, self.users = [], {}, None


@cython.final
cdef class MutableList(CommandList):
    """A recorded list whose launches can be updated. It comes from `Context.command_list(mutable=True)`."""

    cdef Edits edits(self):
        self.open_native()
        return (<Recording>self.sink).edits

    def launch(  # type: ignore[override]
        self,
        kernel: Kernel | BoundKernel,
        /,
        *args: object,
        signal: Event | None = None,
        wait: _Events | None = None,
        **options: Any,
    ) -> LaunchNode:
        """Record a launch, and return the `LaunchNode` through which it can be updated.

        The arguments are those of `Commands.launch`. Raises `ArgumentError` if the kernel's `handle` has been
        read.
        """
        lock_until_return(CORE)
        cdef Edits edits = self.edits()
        cdef Recording recording = <Recording>self.sink
        cdef tuple arguments = None
        uses = options.get("uses")
        if type(kernel) is Kernel and BIND_OPTIONS.issuperset(options):
            kernel, arguments, args, options = kernel.bind(*args, **options), args, (), {}
        cdef Revision revision = None
        if type(kernel) is BoundKernel:
            (<BoundKernel>kernel).open_native()
            revision = first_revision((<BoundKernel>kernel).binding, arguments, uses)
            if revision.binding.kernel_handle.shared:
                raise refusal(
                    revision.binding.kernel_handle,
                    "its handle has been read, and a mutable list can't keep what other code sets on that. "
                    "Launch another Kernel from Module.kernel(), or use a plain list.",
                )
            # `hold_all` sets this for other launches, but a launch of zero groups never gets there.
            revision.binding.kernel_handle.kept = True
        acquire(edits)
        try:
            # If `revision` is None, the arguments are invalid, and the draft raises here.
            blocks = edits.drafted(kernel, args, {**options, "signal": signal, "wait": wait})
            node = edits.append(recording, revision, blocks)
        finally:
            release(edits)
        node.commands, node.name = self, revision.binding.kernel_handle.signature.name
        node.adopt(edits.draft.native, recording.scope, self.reach)
        return node

    @property
    def handle(self) -> int:
        """Always raises `UnsupportedError`.

        An update can make l0py record the list again, which would lose the commands that other code appended.
        """
        self.open_native()
        raise UnsupportedError(
            "A mutable list has no handle, since an update may record it again. Use a plain list."
        )


@cython.final
cdef class LaunchNode(Resource):
    """One launch of a mutable list. It comes from `MutableList.launch`.

    A node is valid until its list is reset or closed.
    """

    cdef MutableList commands
    cdef Py_ssize_t index
    cdef uint64_t generation
    cdef str name

    def update(
        self,
        arguments: Mapping[Any, object] | None = None,
        /,
        *,
        groups: _Sizes | Buffer | None = None,
        global_size: _Sizes | None = None,
        group_size: _Sizes | None = None,
        uses: Sequence[Buffer] | None = None,
    ) -> None:
        """Change the launch for all later executions. Earlier ones are neither affected nor waited for.

        `arguments` maps parameter names or positions to new values. The other options are those of
        `Commands.launch`. Whatever you leave out stays as it is, except that `groups` and `global_size`
        replace each other.

        The update is checked like a launch. If it raises, the list is unchanged. It also raises
        `ArgumentError` if the list has been reset since the launch, and `ClosedError` if it is closed.
        """
        lock_until_return(CORE)
        self.open_native()
        cdef MutableList commands = self.commands
        if commands.sink is None:
            raise ClosedError("This node's list is closed.")
        cdef Edits edits = commands.edits()
        cdef Recording recording = <Recording>commands.sink
        cdef BoundKernel bound = BoundKernel.__new__(BoundKernel)
        cdef Revision revision
        acquire(edits)
        try:
            revision = edits.launch_of(self).revision
            revision = revision.revised(arguments, groups, global_size, group_size, uses)
            bound.binding = revision.binding
            edits.update(recording, self, revision, edits.drafted(bound, (), {}))
        finally:
            release(edits)

    def close(self) -> None:
        """Release this node. The launch stays in its list."""
        lock_until_return(CORE)
        Resource.close(self)
        self.commands = None

    def _describe(self):
        return self.name


def new_mutable_list(
    ContextScope scope, uint64_t bit, device: Device, engine: QueueGroup, bint in_order, bint copies_only
) -> MutableList:
    """The arguments are those of `new_list`."""
    cdef Edits edits = Edits.__new__(Edits)
    native, edits.editor = (<Schedule>scope.schedule).context.create_mutable_list(
        native_device(device), engine, in_order
    )
    cdef MutableList commands = new_list(
        MutableList, native, scope, bit, device, engine, in_order, "", copies_only
    )
    edits.draft = new_list(CommandList, DraftList(), scope, bit, device, engine, in_order, "", copies_only)
    edits.draft.sink.diverted = 1  # This gives each of the draft's commands a block of its own.
    edits.forget()
    (<Recording>commands.sink).edits = edits
    return commands
