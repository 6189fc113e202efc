cimport cython

from l0py.backends._interface cimport NativeList
from l0py.core.commands._block cimport CommandBlock
from l0py.core.sync._command cimport Command, CommandSink
from l0py.core.sync._timeline cimport Timeline


@cython.final
@cython.no_gc_clear
cdef class WholeList(Command):
    cdef NativeList native
    cdef list blocks
    cdef bint closed


@cython.final
@cython.no_gc_clear
cdef class Recording(CommandSink):
    cdef list blocks
    cdef list debris  # Blocks whose append failed. `native` may have a part of their commands.
    cdef CommandBlock spare  # An emptied block, kept for its storage.
    cdef bint incomplete  # `native` lacks events or commands, so executions are encoded from the blocks.
    cdef bint fixed  # `native` has every command with its native events, and is never encoded again.
    cdef bint shared  # Its handle has been read.
    cdef tuple script  # The commands that an execution appends to a queue, once the list is sealed.
    cdef tuple plain  # `(native,)` if an execution is just that list and uses no events, or else None.
    cdef object run  # The latest execution: its Work if it was `plain`, or else its last Step.
    cdef object edits  # The Edits of a mutable list, or None.

    cdef int add(self, CommandBlock block) except -1
    cdef int fix(self, bint share) except -1
    cdef int reset(self) except -1


cdef int check_open(Recording recording) except -1
cdef bint needs_native_events(Command command) noexcept
cdef bint is_idle(Recording recording) except -1
cdef object execute(Timeline timeline, tuple recordings, double deadline)
