cimport cython

from l0py.core.sync._command cimport Command, EventState
from l0py.core.sync._native_events cimport EventLease
from l0py.core.sync._rules cimport Signal
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._timeline cimport Step, Timeline


@cython.final
cdef class Round(Signal):
    cdef Step opener  # The command whose reset begins this round, or None.
    cdef bint stale  # Until that reset has run, the native event may still show the previous round's signal.


@cython.final
cdef class SharedEvent:
    cdef EventLease lease
    cdef str name
    cdef list rounds

    cdef Round current(self)
    cdef int refresh(self) except -1
    cdef Round next_to_signal(self, Timeline by)
    cdef Step before_wait(self, Timeline by)
    cdef Step before_signal(self, Timeline by)
    cdef Step before_reset(self, Timeline by)
    cdef Step any_user(self)
    cdef int clear(self) except -1
    cdef int note_wait(self, Step step) except -1
    cdef int note_signal(self, Step step, Timeline by) except -1
    cdef int note_reset(self, Step step) except -1


cdef int share(EventState event, Schedule schedule) except -1
cdef Step obstacle(list commands, Timeline by, list to_clear)
cdef bint is_used_by(Command command) except -1
cdef bint may_block(list commands) except -1
cdef int note(Step step, Timeline timeline, Command command) except -1
cdef int note_signalled(Step step) except -1
cdef int wait_for(Step step, double deadline) except -1
