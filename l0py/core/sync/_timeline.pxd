cimport cython
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport NativeFence, NativeList, NativeQueue
from l0py.core.sync._command cimport Command, CommandSink, Holdings
from l0py.core.sync._native_events cimport EventLease
from l0py.core.sync._rules cimport Lane, Node
from l0py.core.sync._schedule cimport Schedule

cdef list trace  # Where finished commands report their times, or None.
cdef dict active  # Every Timeline that has unfinished work, and idle queues until the next sweep.


cdef class Timeline
cdef class Work


@cython.final
cdef class Step(Node):
    cdef Command command
    cdef Timeline timeline
    cdef bint traced
    cdef object timed_on  # The device whose clock times it, or None if its signal has no duration.
    cdef tuple shared_waits  # The native events of the shared events that it waits for, or None.
    cdef tuple rounds  # The Rounds of the shared events that it waits for, or None.
    cdef EventLease lease  # The native event that it signals.
    cdef bint dispatched  # It is on its way to the driver, or there.
    cdef bint submitted
    cdef uint64_t number  # Its place among the context's submissions.
    cdef Work work  # From its submission until that work is retired.
    cdef NativeFence fence  # On a queue, the fence of that work.
    cdef bint done
    cdef bint seems_done  # Its shared event was seen signalled, but other code may have done that.
    cdef object error

    cdef int await_submission(self, double deadline) except -1
    cdef int raise_if_failed(self) except -1
    cdef int seen_done(self) except -1
    cdef bint is_answered(self) except -1


@cython.final
cdef class Work(Holdings):
    cdef Timeline timeline
    cdef Work previous
    cdef Work next
    cdef NativeFence fence
    cdef EventLease lease  # The fence's lease, if the fence is the event that its last command signals.
    cdef list steps
    cdef Py_ssize_t steps_done  # The number of steps at the start of `steps` that are known to be done.
    cdef tuple lists  # For an execution of lists without events, their WholeLists. It then has no steps.
    cdef bint alone
    cdef uint64_t start  # The timeline's position before its first command.
    cdef uint64_t number  # The value of `Schedule.submissions` when it got its fence.

    cdef int seal(self, double deadline=*, uint64_t patience=*) except -1
    cdef bint can_be_sealed(self) except -1
    cdef bint poll(self) except -1
    cdef int wait(self, double deadline) except -1
    cdef bint will_end(self) except -1


@cython.final
cdef class Timeline(CommandSink):
    cdef NativeQueue queue
    cdef NativeList scratch  # A recorded list on the same engine, which is never executed.
    cdef Schedule schedule
    cdef Lane lane
    cdef object engine
    cdef uint64_t serial
    cdef dict backlog  # Its steps that are still on the host, in order.
    cdef Work first
    cdef Work last
    cdef Py_ssize_t count
    cdef object failure
    cdef bint shared  # Its handle has been read.
    cdef bint abandoned
    cdef bint listed

    cdef list works(self)
    cdef Work link(self, Work before)
    cdef Work open_batch(self)
    cdef int attach(self, list steps) except -1
    cdef int add_execution(self, list steps, NativeFence fence) except -1
    cdef Work execute_at_once(self, tuple natives, tuple lists, double deadline)
    cdef int mark(self, uint64_t patience) except -1
    cdef Work fence_all(self, double deadline)
    cdef int poll(self) except -1
    cdef int throttle(self, double deadline) except -1
    cdef int drain(self, double deadline) except -1
    cdef int wait_for_submitted(self, double deadline) except -1
    cdef int unlist_if_idle(self) except -1


cdef int retire(Work work) except -1
cdef int raise_again(object error) except -1
cdef int deliver_faults(Schedule schedule) except -1


cdef inline int raise_faults(Schedule schedule) except -1:
    # Raise what checked kernels have reported. Every wait that the program asks for ends with this.
    return 0 if schedule.faults is None else deliver_faults(schedule)
