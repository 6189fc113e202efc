"""Shared events, which are events whose handle has been read.

Other code can signal, wait for and reset such an event, so it must be one native event that behaves as in C.
Its waits go to the driver at once, its resets run on the device, and the ordering rules no longer see it.

Its uses must still take effect in the order of the calls. So a call first waits on the host for any earlier
use that it could overtake. Each `before_` method returns the next step to wait for, or None. The parameter
`by` is the timeline that the new command is for, or None for the host.
"""

cimport cython
from libc.math cimport INFINITY

from l0py.core.sync cimport _timeline
from l0py.core.sync._command cimport Command, EventState
from l0py.core.sync._native_events cimport EventLease
from l0py.core.sync._rules cimport Signal, is_pending
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._timeline cimport Step, Timeline, Work

from l0py._errors import ArgumentError

cdef enum Use:  # What an execution has done with an event so far.
    UNUSED
    RESET_FIRST
    RESET
    WAITED_OR_SIGNALLED


@cython.final
cdef class Round(Signal):
    """The life of a shared event from one reset to the next. `waiters` has all its unfinished waits."""

    def __init__(self, EventLease lease, Step opener=None, bint stale=False) -> None:
        self.carrier, self.opener, self.stale, self.waiters = lease, opener, stale, []

    def is_answered(self) -> bool:
        """Return whether l0py has submitted this round's signal, or other code has signalled the event."""
        if self.given:
            return not is_pending(self)
        return not (self.stale and is_unfinished(self.opener)) and (<EventLease>self.carrier).native.query()


cdef inline bint is_unfinished(Step step) noexcept:
    return step is not None and not step.done and not step.seems_done


cdef bint can_be_awaited(Step step, Timeline by) except -1:
    """Return whether the step is unfinished, is on another timeline than `by`, and is sure to end."""
    return is_unfinished(step) and step.timeline is not by and step.submitted and step.work.will_end()


cdef int wait_for(Step step, double deadline) except -1:
    step.await_submission(deadline)
    cdef Work work = step.work
    return 0 if work is None else work.wait(deadline)


@cython.final
cdef class SharedEvent:
    """A shared event's state. The last of `rounds` is current, and others stay until their commands end."""

    cdef Round current(self):
        return self.rounds[-1]

    cdef int refresh(self) except -1:
        """Forget finished commands, and check whether other code has signalled or reset the native event."""
        cdef Round round_
        cdef Step step
        for round_ in list(self.rounds):
            while round_.waiters:
                step = round_.waiters[0]
                if is_unfinished(step) and (step.work is None or not step.work.poll()):
                    break
                round_.given |= step.error is None
                del round_.waiters[:1]
        while len(self.rounds) > 1 and user_of(self.rounds[0]) is None:
            del self.rounds[0]
        round_ = self.current()
        if len(self.rounds) > 1 or is_unfinished(round_.opener) or is_unfinished(round_.source):
            return 0
        if not round_.given:
            round_.given = self.lease.native.query()
        elif not round_.waiters and not self.lease.native.wait(0):
            self.rounds = [Round(self.lease)]
        return 0

    cdef Round next_to_signal(self, Timeline by):
        """Return the round that a new signal belongs to.

        As in rule 4, that is the oldest round whose waits lack a signal and aren't on `by`, or else the
        current one.
        """
        cdef Round round_
        for round_ in self.rounds:
            if round_.waiters and not round_.given and not is_waiting(round_, by):
                return round_
        return self.current()

    cdef Step before_wait(self, Timeline by):
        """Return the reset that must finish first, so that the wait doesn't see the last round's signal."""
        cdef Round round_ = self.current()
        return round_.opener if round_.stale and can_be_awaited(round_.opener, by) else None

    cdef Step before_signal(self, Timeline by):
        """Return an unfinished reset that would undo the signal.

        If the event is signalled already, the host must reset it first, so return any command that uses it.
        """
        cdef Round round_ = self.next_to_signal(by)
        if round_.given:
            return self.any_user()
        if is_waiting(round_, by):
            raise ArgumentError(
                f"{by.lane.name.capitalize()} would signal {self.name} only after its own wait for it, "
                "which lacks a signal. Signal it from the host, or from another list or queue."
            )
        return round_.opener if can_be_awaited(round_.opener, by) else None

    cdef Step before_reset(self, Timeline by):
        """A signal or a wait that the reset must not overtake."""
        cdef Round round_ = self.current()
        for step in (round_.source, *round_.waiters):
            if can_be_awaited(step, by):
                return step
        return None

    cdef Step any_user(self):
        """A command that must finish before the host resets the native event."""
        cdef Step step
        for round_ in reversed(self.rounds):
            step = user_of(round_)
            if step is not None and is_stuck(step):
                raise ArgumentError(
                    f"{self.name.capitalize()} can't be reset or signalled again, because a held command on "
                    f"{step.lane.name} has yet to use it. Its handle has been read, so it is one native "
                    "event. Release that command first, or use another event."
                )
            if step is not None:
                return step
        return None

    cdef int clear(self) except -1:
        """Reset the event from the host. No unfinished command may use it."""
        self.lease.native.reset()
        self.rounds = [Round(self.lease)]
        return 0

    cdef int note_wait(self, Step step) except -1:
        cdef Round round_ = self.current()
        round_.waiters.append(step)
        step.rounds = (*(step.rounds or ()), round_)
        return 0

    cdef int note_signal(self, Step step, Timeline by) except -1:
        cdef Round round_ = self.next_to_signal(by)
        round_.given, round_.source = True, step
        return 0

    cdef int note_reset(self, Step step) except -1:
        cdef Round round_ = self.current()
        self.rounds.append(Round(self.lease, step, round_.given or round_.stale or bool(round_.waiters)))
        return 0


cdef bint is_waiting(Round round_, Timeline timeline) except -1:
    return timeline is not None and any([(<Step>step).lane is timeline.lane for step in round_.waiters])


cdef bint is_stuck(Step step) except -1:
    """Whether the step is held, or behind a wait of its own list or queue that lacks its signal."""
    cdef Step waiter
    if step.held or not step.submitted:
        return True
    for waiter in list(step.timeline.schedule.open_waits):
        if waiter.lane is step.lane and waiter.number <= step.number and not waiter.is_answered():
            return True
    return False


cdef int note_signalled(Step step) except -1:
    """Record that the shared event which this step signals was seen signalled.

    Other code may have signalled it, so the step only `seems_done`. It takes a fence to retire its work.
    """
    cdef Work work = step.work
    cdef Step earlier
    if work is None:
        return 0
    step.seems_done = True
    for earlier in work.steps if step.command.follows_all else ():
        if earlier is step:
            break
        earlier.seems_done = True
    return work.poll()


cdef Step user_of(Round round_):
    for step in (*round_.waiters[::-1], round_.source, round_.opener):
        if is_unfinished(step):
            return step
    return None


cdef Step obstacle(list commands, Timeline by, list to_clear):
    """A step that must finish before these commands are appended, or None.

    Events that the commands signal, but that are signalled already, are added to `to_clear` for the caller to
    reset.
    """
    cdef dict uses = {}
    cdef Command command
    cdef EventState state
    cdef SharedEvent event
    cdef Step step = None
    for command in commands:
        for state in (*command.waits, command.reset, command.signal):
            if state is not None and state.shared is not None and state.shared not in uses:
                (<SharedEvent>state.shared).refresh()
                uses[state.shared] = UNUSED
        for state in command.waits:
            event = state.shared
            if event is not None:
                step = step or (event.before_wait(by) if uses[event] == UNUSED else None)
                uses[event] = WAITED_OR_SIGNALLED
        event = None if command.reset is None else command.reset.shared
        if event is not None:
            step = step or event.before_reset(by)
            uses[event] = RESET_FIRST if uses[event] in (UNUSED, RESET_FIRST) else RESET
        event = None if command.signal is None else command.signal.shared
        if event is not None:
            if uses[event] == WAITED_OR_SIGNALLED:
                raise ArgumentError(
                    f"{by.lane.name.capitalize()} would signal {event.name} after it has signalled it or "
                    "waited for it. The event's handle has been read, so it is one native event. "
                    "Append reset_event() in between, or use another event."
                )
            # If the list resets the event before it signals it, the host resets it too, provided that this
            # needs no waiting. Otherwise a later `Event.wait` would have to wait for the list's reset, so as
            # not to see the old signal.
            if uses[event] == UNUSED or uses[event] == RESET_FIRST and is_signalled_for_good(event):
                step = step or event.before_signal(by)
                if event.next_to_signal(by).given:
                    to_clear.append(event)
            uses[event] = WAITED_OR_SIGNALLED
    return step


cdef bint is_signalled_for_good(SharedEvent event) except -1:
    return event.current().given and all([user_of(round_) is None for round_ in event.rounds])


cdef bint is_used_by(Command command) except -1:
    """Whether the command waits for, signals or resets a shared event."""
    cdef EventState state
    for state in (*command.waits, command.reset, command.signal):
        if state is not None and state.shared is not None:
            return True
    return False


cdef bint may_block(list commands) except -1:
    """Whether one of the commands waits for a shared event that may lack its signal by then."""
    cdef Command command
    cdef EventState state
    cdef set reset = set()
    for command in commands:
        for state in command.waits:
            if state.shared is not None and (
                state in reset or not (<SharedEvent>state.shared).current().is_answered()
            ):
                return True
        reset.add(command.reset)
    return False


cdef int note(Step step, Timeline timeline, Command command) except -1:
    """Record the waits, reset and signal of shared events by a command that was just appended."""
    cdef EventState state
    for state in command.waits:
        if state.shared is not None:
            (<SharedEvent>state.shared).note_wait(step)
    state = command.reset
    if state is not None and state.shared is not None:
        (<SharedEvent>state.shared).note_reset(step)
    state = command.signal
    if state is not None and state.shared is not None:
        (<SharedEvent>state.shared).note_signal(step, timeline)
    return 0


cdef int share(EventState state, Schedule schedule) except -1:
    """Turn an event into a shared one, which keeps the native event of its current signal.

    The caller holds the schedule's guard. Afterwards it must release the commands that were held for the
    event's missing signals.
    """
    cdef Signal signal, current = state.current
    cdef Step step
    for signal in state.lacking:
        if signal is not current and signal.carrier is not None:
            raise ArgumentError(
                f"The handle of {state.name} can't be read now: the driver has a wait for it from before a "
                "reset, which still lacks its signal. Read the handle before the event is first used."
            )
    cdef EventLease lease = current.carrier or schedule.pool.lease(state.timestamp)
    lease.native.share()
    step = current.source
    if current.carrier is None and current.given and step is None:
        lease.native.signal()
    if step is not None and step.work is not None and step.work.lease is lease:
        replace_fence(step.work)
    cdef SharedEvent event = SharedEvent.__new__(SharedEvent)
    cdef Round round_
    cdef dict rounds = {}
    for signal in (*state.lacking, current):
        round_ = rounds[signal] = Round(lease)
        round_.given, round_.source, signal.carrier = signal.given, signal.source, lease
    event.lease, event.name, event.rounds, lease.pool = lease, state.name, list(rounds.values()), None
    for step in unfinished_steps(schedule):
        for signal in step.waits or ():
            if signal in rounds:
                round_ = rounds[signal]
                round_.waiters.append(step)
                step.rounds = (*(step.rounds or ()), round_)
        # A reset that is still on the host will now run on the device, and begins the next round.
        if not step.submitted and step.command.reset is state:
            for round_ in event.rounds:
                if not round_.waiters and round_.opener is None or round_ is event.current():
                    round_.opener, round_.stale = step, True
                    break
    state.shared, schedule.has_shared_events = event, True
    return 0


cdef list unfinished_steps(Schedule schedule):
    cdef list steps = []
    cdef Timeline timeline
    cdef Work work
    for timeline in list(_timeline.active):
        if timeline.schedule is schedule:
            for work in timeline.works():
                steps += work.steps or ()
    return steps + list(schedule.backlog)


cdef int replace_fence(Work work) except -1:
    """Give the work a new fence, because other code is about to get the native event that served as one."""
    cdef Timeline timeline = work.timeline
    cdef Work later
    if not work.poll():
        later = timeline.fence_all(INFINITY)
        if work.timeline is not None and later.timeline is not None:
            work.fence, work.lease, work.number = later.fence, None, later.number
    return 0
