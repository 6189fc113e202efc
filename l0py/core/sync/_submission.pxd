from l0py.core.sync._command cimport Command, EventState
from l0py.core.sync._rules cimport Journal
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._timeline cimport Step, Timeline


cdef bint enter(Schedule schedule, double deadline) except -1
cdef int leave(Schedule schedule, bint outermost) except -1
cdef Step new_step(Timeline timeline, Command command)
cdef int submit(Timeline timeline, list steps, double deadline) except -1
cdef int submit_behind(Timeline timeline, Command command, Step earlier) except -1
cdef Journal signal_from_host(Schedule schedule, EventState event)
cdef Journal reset_from_host(Schedule schedule, EventState event)
cdef int share_event(Schedule schedule, EventState event) except -1
cdef int hand_over(Timeline timeline) except -1
cdef int share_timeline(Timeline timeline) except -1
