"""Keeps the objects that submitted work uses alive until the work has finished.

Each queue and immediate list has a Timeline: a sequence of Work items that finish in order. On a queue, each
Work is one native execution. On an immediate list, a Work ends with a command that signals an event, whose
native event is then its fence. The newest Work, the *batch*, gets no fence until something needs one, so a
plain launch only adds to a set. To *seal* a Work is to give it a fence, and to *retire* it is to drop its
references once it has finished.

Invariant: every object that the driver may still use is held by a Work of a timeline in `active`.
"""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.math cimport INFINITY
from libc.stdint cimport UINT64_MAX, uint64_t
from libc.stdio cimport fflush, stdout

from l0py.backends._interface cimport Native, NativeFence, NativeQueue
from l0py.backends._locks cimport disown
from l0py.core._resource cimport (
    ContextScope,
    acquire,
    acquire_before,
    keep_waiting,
    next_slice,
    release,
    try_acquire,
    usable,
)
from l0py.core.sync._command cimport CommandSink, Holdings
from l0py.core.sync._native_events cimport EventLease
from l0py.core.sync._rules cimport Lane, Node, Signal
from l0py.core.sync._schedule cimport Schedule

from typing import TYPE_CHECKING

from l0py._errors import Error

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice
    from l0py.properties import QueueGroup

cdef enum:
    COMMANDS_PER_WORK = 512
    # Appending to an immediate list waits once the work in flight exceeds both of these.
    MOST_COMMANDS = 4096
    MOST_IMMEDIATE_WORKS = 8
    # A copy that keeps a NumPy array alive and signals an event counts as this many commands, so that at most
    # 24 are in flight. A loop that streams arrays could otherwise pile up thousands of them.
    ARRAY_WEIGHT = 170
    MOST_QUEUED_WORKS = 64

trace = None
active = {}
Py_INCREF(active)  # Work in flight outlives the interpreter, as the device may still write to its memory.


cdef int raise_again(error) except -1:
    """Raise a copy of the error with which the driver refused a held command when it was submitted."""
    import copy  # Here, so that `import l0py` doesn't pay for it.

    again = copy.copy(error)
    again.add_note(
        "This error came from a held command, when its wait ended and the driver got it. Its list or queue "
        "runs no more commands, and neither does any that waited for it. Make new ones."
    )
    raise again


@cython.final
cdef class Step(Node):
    """One run of a command. It is on the host, then submitted, then done; or it fails, and is done too."""

    cdef int await_submission(self, double deadline) except -1:
        cdef Timeline timeline = self.timeline
        while not self.submitted and not self.done:
            usable(timeline.scope)
            timeline.schedule.sleep(deadline)
        return 0

    cdef int raise_if_failed(self) except -1:
        return 0 if self.error is None else raise_again(self.error)

    cdef int seen_done(self) except -1:
        """Retire the work that must have finished, now that this step's signal has fired."""
        cdef Work work = finished_with(self)
        return 0 if work is None else retire(work)

    cdef bint is_answered(self) except -1:
        """Return whether every signal that this submitted step waits for is sure to fire."""
        if self.done:
            return True
        if self.held or self.shared_waits is not None and self.rounds is None:
            return False
        return all([round_.is_answered() for round_ in self.rounds or ()])


cdef Work finished_with(Step step):
    """Mark a step as done, and return the latest Work that must therefore have finished, or None."""
    cdef Work work = step.work
    if work is None or step.done:
        return None
    step.done = True
    if work.lease is not None and work.lease is step.lease:
        return work
    if not step.command.follows_all:
        return None
    while work.steps[work.steps_done] is not step:
        (<Step>work.steps[work.steps_done]).done = True
        work.steps_done += 1
    # A queue's fence may be reused only after the host has seen it signalled, so poll it even so.
    if work.previous is None or work.timeline.queue is not None and not work.previous.fence.wait(0):
        return None
    return work.previous


@cython.final
cdef class Work(Holdings):
    """Consecutive commands that share one fence. `timeline` is None once they have been retired.

    Work that is `alone` is a single command of an out-of-order list, whose end says nothing about earlier
    work.
    """

    cdef int seal(self, double deadline=INFINITY, uint64_t patience=0) except -1:
        cdef Timeline timeline = self.timeline
        if timeline is None or self.fence is not None:
            return 0
        acquire_before(timeline, deadline)
        try:
            if timeline.batch is self:
                timeline.mark(patience)
        finally:
            release(timeline)
        return 0

    cdef bint can_be_sealed(self) except -1:
        """Return whether a fence can be appended unasked.

        On an out-of-order list, it would put later commands behind a wait that may lack its signal.
        """
        return self.timeline is None or self.timeline.in_order or self.will_end()

    cdef bint poll(self) except -1:
        cdef NativeFence fence = self.fence
        if self.timeline is not None and fence is not None and fence.wait(0):
            retire(self)
        return self.timeline is None

    cdef int wait(self, double deadline) except -1:
        cdef Timeline timeline = self.timeline
        cdef NativeFence fence
        # Keep the lease, or another thread that retires the work would reset the fence during this wait.
        cdef EventLease _lease = self.lease
        if timeline is None:
            return 0
        usable(timeline.scope)
        if self.fence is None:
            self.seal(deadline, next_slice(deadline))
        fence = self.fence
        if self.timeline is not None and not fence.wait(0):
            while self.timeline is not None:
                fence = self.fence
                if fence.wait(next_slice(deadline)):
                    break
                usable(timeline.scope)
                keep_waiting(deadline)
        usable(timeline.scope)
        return retire(self)

    cdef bint will_end(self) except -1:
        """Return whether the work ends without further calls, so that l0py may wait for it unasked.

        That is always so unless a handle has been read. The driver can then have a wait without its signal.
        This blocks a whole engine, so no work that was submitted after it is sure to end.
        """
        if self.timeline is None:
            return True
        cdef dict open_waits = self.timeline.schedule.open_waits
        cdef Step oldest
        while open_waits:
            oldest = next(iter(open_waits))
            if not oldest.is_answered():
                return oldest.number > self.number
            open_waits.pop(oldest, None)
        return True


@cython.final
cdef class Timeline(CommandSink):
    def __init__(
        self,
        Native native,
        ContextScope scope,
        device: NativeDevice,
        engine: QueueGroup,
        bint in_order,
        str name,
    ) -> None:
        if isinstance(native, NativeQueue):
            self.queue = native
        else:
            self.native = native
        self.scope, self.schedule, self.device, self.engine = scope, scope.schedule, device, engine
        self.in_order, self.lane, self.serial = in_order, Lane(name), native.serial
        self.backlog = {}
        self.limit = COMMANDS_PER_WORK
        disown(self)

    cdef int begin(self) except -1:
        if self.position >= self.limit:
            self.throttle(INFINITY)
        acquire(self)
        try:
            self.open_batch()
        except BaseException:
            release(self)
            raise
        self.position += 1
        return 0

    cdef list works(self):
        cdef list works = []
        cdef Work work = self.first
        while work is not None:
            works.append(work)
            work = work.next
        return works

    cdef Work link(self, Work before):
        """Make a new Work, and put it ahead of `before`, or at the end."""
        cdef Work work = Work.__new__(Work)
        if before is not None and before.timeline is None:
            before = None  # The allocation ran a finalizer, which retired it.
        work.timeline, work.start, work.number = self, self.position, UINT64_MAX
        work.next, work.previous = before, self.last if before is None else before.previous
        if work.previous is None:
            self.first = work
        else:
            work.previous.next = work
        if before is None:
            self.last = work
        else:
            before.previous = work
        self.count += 1
        if not self.listed:
            active[self] = None
            self.listed = True
        return work

    cdef Work open_batch(self):
        """The immediate list's newest work, which has no fence yet. The caller holds the guard."""
        cdef set natives
        if self.batch is None:
            natives = set()
            disown(natives)
            self.batch = self.link(None)
            self.batch.natives = natives
        return self.batch

    cdef int attach(self, list steps) except -1:
        """Record the one step that was just appended to the immediate list. The caller holds the guard."""
        cdef Step step = steps[0]
        cdef Work work
        # Other code can reset a shared event, so that one can't serve as a fence.
        cdef bint is_fence = step.submitted and step.lease is not None and step.lease.pool is not None
        if not is_fence:
            work = self.open_batch()
        elif step.command.follows_all:
            work = self.link(None) if self.batch is None else self.batch
            self.batch = None
        else:
            work = self.link(self.batch)
            work.alone = True
        if work.steps is None:  # Work that has its fence never grows, so it can share the caller's list.
            work.steps = steps if is_fence else [step]
        else:
            work.steps.append(step)
        step.work = work
        self.position += 1
        if is_fence:
            self.position += ARRAY_WEIGHT if step.command.holds_array else 0
            work.lease, work.fence, work.number = step.lease, step.lease.native, self.schedule.submissions
        return 0

    cdef int add_execution(self, list steps, NativeFence fence) except -1:
        """Record the steps that the queue was given in one call."""
        cdef Work work = self.link(None)
        cdef Step step
        for step in steps:
            step.work, step.fence = work, fence
        work.steps, work.fence, work.number = steps, fence, self.schedule.submissions
        return 0

    cdef Work execute_at_once(self, tuple natives, tuple lists, double deadline):
        """Execute lists without events on a queue that has no held steps, bypassing the ledger."""
        cdef Work work
        acquire_before(self, deadline)
        try:
            fence = self.queue.execute(natives)
            work = self.link(None)
            work.lists, work.fence, work.number = lists, fence, self.schedule.submissions
        finally:
            release(self)
        return work

    cdef int mark(self, uint64_t patience) except -1:
        """Seal an immediate list's batch. The caller holds the guard.

        `patience` is the time in nanoseconds for which the caller is about to wait for the new fence.
        """
        cdef Work work = self.batch
        work.fence = self.native.mark(patience)
        work.number = self.schedule.submissions
        self.batch = None
        return 0

    cdef Work fence_all(self, double deadline):
        """Return a Work that ends after all that was submitted to this timeline, by l0py or other code."""
        cdef Work work
        if self.queue is not None:
            empty = self.schedule.context.create_list(self.device, self.engine, True)
            empty.close()
            natives = {empty}
            work = self.execute_at_once((empty,), (), deadline)
            work.natives = natives
            return work
        acquire_before(self, deadline)
        try:
            work = self.open_batch()
            self.mark(next_slice(deadline))
        finally:
            release(self)
        return work

    cdef int poll(self) except -1:
        cdef Work work = self.last  # A reference of its own, as another thread may retire it meanwhile.
        if self.count > 2:  # If the newest fence has finished, the older ones needn't be polled.
            work = work.previous if work is self.batch else work
            work.poll()
        while self.first is not None:
            work = self.first
            if not work.poll():
                break
        return 0

    cdef int throttle(self, double deadline) except -1:
        """Limit the work in flight, in l0py and in the driver, for a program that never waits."""
        cdef Work work
        self.poll()
        while is_crowded(self):
            work = self.first
            if not work.will_end():
                break
            work.wait(deadline)
        work = self.batch
        if work is not None and work.can_be_sealed():
            work.seal(deadline)
        self.limit = self.position + COMMANDS_PER_WORK
        return 0

    cdef int drain(self, double deadline) except -1:
        """Wait for every command that has been appended so far."""
        cdef Step step
        if self.backlog:
            for step in list(self.backlog):
                step.await_submission(deadline)
        self.wait_for_submitted(deadline)
        return 0 if self.failure is None else raise_again(self.failure)

    cdef int wait_for_submitted(self, double deadline) except -1:
        cdef Work work = self.last
        if self.shared or work is not None and work.alone:
            work = self.fence_all(deadline)
        return 0 if work is None else work.wait(deadline)

    cdef int unlist_if_idle(self) except -1:
        if self.listed and self.first is None:
            self.listed = False
            del active[self]
        return 0


cdef bint is_crowded(Timeline timeline) noexcept:
    if timeline.queue is not None:
        return timeline.count > MOST_QUEUED_WORKS
    return timeline.count > MOST_IMMEDIATE_WORKS and (
        timeline.position - timeline.first.start > MOST_COMMANDS or timeline.count > MOST_COMMANDS
    )


cdef int retire(Work work) except -1:
    """Retire finished work, the work before it, and the work on other timelines that it waited for."""
    cdef list sources = retire_on_timeline(work, None)
    while sources:
        work = finished_with(sources.pop())
        if work is not None:
            retire_on_timeline(work, sources)
    return 0


cdef list retire_on_timeline(Work last, list sources):
    """Retire `last` and the work before it on its timeline.

    The steps that they waited for have finished too. Those are added to `sources`, which is returned.
    """
    cdef Timeline timeline = last.timeline
    if timeline is None:
        return sources
    # Any allocation can run finalizers, and any destructor can let other threads run. So unlink the work from
    # the timeline first, after which only this call can reach it.
    cdef Work work = cut_out(timeline, last), following
    cdef Step step
    try:
        if trace is not None and not timeline.scope.root.lost:
            report(work, timeline)
        if timeline.schedule.faults is not None and not timeline.scope.root.lost:
            collect_faults(work, timeline.schedule.faults)
    finally:
        while work is not None:
            if work.steps is not None:
                for step in work.steps:
                    sources = let_go(step, sources)
            following, work.next = work.next, None
            if work.lists is None:  # Otherwise a Fence object may yet be made of it.
                work.fence = None
            work.lease = work.natives = work.steps = work.lists = None
            work = following
    if timeline.scope.root.lost:
        return None
    if timeline.native is not None and try_acquire(timeline):
        try:
            timeline.native.tidy()
        finally:
            release(timeline)
    if timeline.scope.prints:
        fflush(stdout)
    return sources


cdef Work cut_out(Timeline timeline, Work last):
    """Take `last` and the work that ends before it off the timeline, and return the first of them."""
    cdef Work first = last if last.alone else timeline.first, work = first
    cdef Step step
    if first.previous is None:
        timeline.first = last.next
    else:
        first.previous.next = last.next
    if last.next is None:
        timeline.last = first.previous
    else:
        last.next.previous = first.previous
    last.next = None
    while work is not None:
        work.timeline = work.previous = None
        timeline.count -= 1
        if work is timeline.batch:
            timeline.batch = None
        if work.steps is not None:
            for step in work.steps:
                step.work, step.done = None, True
        work = work.next
    if timeline.queue is None or timeline.abandoned:  # A queue is likely to be used again at once.
        timeline.unlist_if_idle()
    return first


cdef inline bint is_private(Signal signal) noexcept:
    """Return whether only its source can signal its native event, so that a wait proves the source done."""
    return signal.carrier is not None and (<EventLease>signal.carrier).pool is not None


cdef list let_go(Step step, list sources):
    cdef Signal signal
    cdef Step source
    if step.submitted and step.waits:
        for signal in step.waits:
            source = signal.source
            if source is not None and source.work is not None and not source.done and is_private(signal):
                if sources is None:
                    sources = []
                sources.append(source)
    if step.timeline.schedule.open_waits:
        step.timeline.schedule.open_waits.pop(step, None)
    if not step.held:  # In capture mode every wait succeeds, so work can seem to end while it is held.
        step.waits = step.gives = None
    step.command = step.lease = step.rounds = step.shared_waits = None
    if step.error is None:
        step.timeline = None
    return sources


cdef int collect_faults(Work work, faults) except -1:
    """Collect the reports of the checked launches in a chain of finished work."""
    cdef Holdings holdings
    while work is not None:
        for holdings in (work, *(work.lists or ()), *[(<Step>step).command for step in work.steps or ()]):
            if holdings is not None and holdings.natives:
                faults.collect(holdings.natives)
        work = work.next
    return 0


cdef int deliver_faults(Schedule schedule) except -1:
    """Raise the faults of the checked launches that have finished.

    That includes a step whose event has fired while the rest of its Work is still running.
    """
    cdef Timeline timeline
    cdef Work work
    cdef Step step
    for timeline in list(active):
        for work in timeline.works() if timeline.schedule is schedule else ():
            for step in work.steps or ():
                if (step.done or step.seems_done) and step.command is not None and step.command.natives:
                    schedule.faults.collect(step.command.natives)
    schedule.faults.deliver()
    return 0


cdef int report(Work work, Timeline timeline) except -1:
    cdef list records = trace
    cdef Step step
    while work is not None:
        for step in work.steps or ():
            if step.traced and step.submitted:
                times = times_of(step, timeline.device)
                records.append((*step.command.label, timeline.device, timeline.serial, *times))
        work = work.next
    return 0


cdef tuple times_of(Step step, device):
    try:
        if step.lease is not None and step.lease.timestamp:
            return step.lease.native.start_time(device), step.lease.native.duration(device)
    except Error:
        pass
    return None, None
