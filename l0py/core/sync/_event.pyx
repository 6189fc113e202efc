"""The public Event class: waiting for, signalling, resetting and timing an event from the host."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdio cimport fflush, stdout

from l0py.backends._interface cimport NativeEvent
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport ContextScope, Resource, deadline_after, keep_waiting, next_slice, usable
from l0py.core.sync._command cimport EventState
from l0py.core.sync._native_events cimport EventLease
from l0py.core.sync._rules cimport Signal
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._shared cimport Round, SharedEvent, note_signalled, wait_for
from l0py.core.sync._submission cimport enter, leave, reset_from_host, share_event, signal_from_host
from l0py.core.sync._timeline cimport Step, Timeline, Work, raise_faults

from l0py._errors import ArgumentError, UnsupportedError, WaitTimeoutError


cdef inline bint has_reached_driver(Signal signal) noexcept:
    cdef Step source = <Step>signal.source
    return signal.given and (source is None or source.submitted or source.done)


cdef int wait_for_signal(ContextScope scope, EventState state, Signal signal, double deadline) except -1:
    """Wait for `signal`, which was the event's current one, even if the event is reset or signalled again."""
    while state.shared is None and not has_reached_driver(signal):
        (<Schedule>scope.schedule).sleep(deadline)
        usable(scope)
        if signal.withdrawn:
            signal = state.current
    if state.shared is not None:
        return wait_for_shared(scope, state.shared, deadline)
    cdef Step source = signal.source
    if source is None:
        return 0
    source.raise_if_failed()
    cdef EventLease lease = signal.carrier
    if not source.done:
        wait_for_native(scope, lease.native, deadline)
    return settle(scope, source, deadline) if state.shared is None else note_signalled(source)


cdef int wait_for_shared(ContextScope scope, SharedEvent event, double deadline) except -1:
    cdef Round round_ = event.current()
    if round_.stale and round_.opener is not None and not round_.opener.seems_done:
        wait_for(round_.opener, deadline)
    cdef Step source = round_.source
    if source is not None:
        source.raise_if_failed()
    wait_for_native(scope, event.lease.native, deadline)
    if source is None:
        return 0
    note_signalled(source)
    cdef Work work = source.work
    if scope.prints and work is not None and work.will_end():
        work.wait(deadline)  # Drivers write `printf` output when a fence finishes.
    return 0


cdef int wait_for_native(ContextScope scope, NativeEvent native, double deadline) except -1:
    while not native.wait(next_slice(deadline)):
        usable(scope)
        keep_waiting(deadline)
    return 0


cdef int settle(ContextScope scope, Step step, double deadline) except -1:
    """After a step's signal has fired, retire the work that must have finished, and flush `printf` output."""
    cdef Work work = step.work
    cdef Timeline timeline = step.timeline
    if work is None:
        return 0
    # If the step ends a queue's execution, the fence follows at once, so waiting for it costs little.
    cdef bint ends_work = timeline.queue is not None and work.steps[-1] is step and step.command.follows_all
    step.seen_done()
    try:
        if ends_work:
            work.wait(deadline)
        elif scope.prints and timeline.queue is None and not timeline.shared and is_idle(timeline, step):
            # Intel's driver writes `printf` output only in a wait for the whole list.
            timeline.fence_all(deadline).wait(deadline)
    except WaitTimeoutError:
        pass
    if scope.prints:
        fflush(stdout)
    return 0


cdef bint is_idle(Timeline timeline, Step step) except -1:
    """Return whether the immediate list has nothing in flight other than this step's work."""
    return not timeline.schedule.open_waits and (timeline.last is None or timeline.last is step.work)


cdef bint is_signalled(ContextScope scope, EventState state) except -1:
    cdef Signal signal = state.current
    cdef EventLease lease = signal.carrier
    cdef Round round_
    cdef Work work
    if state.shared is not None:
        signal = round_ = (<SharedEvent>state.shared).current()
        lease = (<SharedEvent>state.shared).lease
        if round_.stale and round_.opener is not None and not round_.opener.seems_done:
            work = round_.opener.work
            if work is not None:
                work.seal()
                work.poll()
            if not round_.opener.done:
                return False
        if not signal.given:
            return lease.native.query()
    if not has_reached_driver(signal):
        return False
    cdef Step source = signal.source
    if source is not None:
        source.raise_if_failed()
    if state.shared is None and (source is None or source.done):
        return True
    # In capture mode a wait succeeds, though a query never does.
    if not lease.native.wait(0):
        return False
    if source is not None:
        source.seen_done() if state.shared is None else note_signalled(source)
    return True


cdef Step signal_shared(SharedEvent event):
    """Signal a shared event from the host and return None, or return a step that must finish first."""
    cdef Round round_ = event.next_to_signal(None)
    cdef Step step = round_.source
    if not round_.given:
        step = event.before_signal(None)
        if step is not None:
            return step
    elif step is not None and not step.done and not event.lease.native.wait(0):
        raise ArgumentError(
            f"A command on {step.lane.name} has yet to signal {event.name}. The event's handle has been "
            "read, so it is one native event, and a signal from the host would end its waits early."
        )
    if not event.lease.native.query():
        event.lease.native.signal()
    round_.given = True
    return None


cdef Step reset_shared(SharedEvent event):
    """Reset a shared event from the host and return None, or return a step that must finish first."""
    cdef Round round_
    for round_ in event.rounds:
        if round_.waiters and not round_.given:
            raise ArgumentError(
                f"{event.name.capitalize()} can't be reset while {(<Step>round_.waiters[0]).lane.name} "
                "waits for a signal of it that nothing has given. Signal it first."
            )
    cdef Step step = event.any_user()
    if step is None:
        event.clear()
    return step


cdef int change(Event event, bint signal) except -1:
    """Signal the event from the host, or reset it if `signal` is false."""
    cdef EventState state = open_state(event)
    cdef Schedule schedule = event.scope.schedule
    cdef SharedEvent shared
    cdef Step obstacle
    cdef bint outermost
    while True:
        outermost = enter(schedule, INFINITY)
        try:
            shared = state.shared
            if shared is None:
                _journal = signal_from_host(schedule, state) if signal else reset_from_host(schedule, state)
                return 0
            shared.refresh()
            obstacle = signal_shared(shared) if signal else reset_shared(shared)
            if obstacle is None:
                return 0
        finally:
            leave(schedule, outermost)
        wait_for(obstacle, INFINITY)


cdef EventState open_state(Event event):
    event.open_native()
    return event.state


cdef tuple timing(Event event):
    """Wait for the event's current signal, and return the EventLease and the device that timed it."""
    cdef EventState state = open_state(event)
    cdef ContextScope scope = event.scope
    cdef SharedEvent shared = state.shared
    cdef Signal signal = state.current if shared is None else shared.current()
    cdef Step source = signal.source
    if not event.timestamp:
        raise ArgumentError("This event has no timestamps. Make it with `event(timestamp=True)`.")
    if source is None or source.timed_on is None:
        raise ArgumentError("This event has timed nothing. Give it to a launch, copy or fill as `signal=`.")
    cdef Work work = source.work
    if source.held or work is not None and not work.will_end() and not is_signalled(scope, state):
        raise ArgumentError(
            "The command that signals this event hasn't finished, and is held by a wait that lacks its "
            "signal. Wait for the event first."
        )
    wait_for_signal(scope, state, signal, INFINITY)
    # The signal came from another thread's call, which has since failed and been undone.
    if signal.source is not source:
        return timing(event)
    raise_faults(<Schedule>scope.schedule)
    return signal.carrier, source.timed_on


@cython.final
cdef class Event(Resource):
    """An event, which orders commands across lists and lets the host wait. It comes from `Context.event`.

    Commands name it in `signal=` and `wait=`. It can be signalled any number of times without a reset. Each
    wait is for the latest signal before it in the order of the program's calls, or for the next signal if
    there has been none since the last reset.
    """

    def close(self) -> None:
        """Release the event. Returns at once, and commands that use the event are not affected."""
        lock_until_return(CORE)
        Resource.close(self)
        self.state = self.alone = None

    def wait(self, timeout: float | None = None) -> None:
        """Wait until the event's latest signal has fired, which is when the command that gives it finishes.

        If nothing has signalled the event since it was made or reset, wait for the next signal. Raises
        `WaitTimeoutError` after `timeout` seconds.
        """
        lock_until_return(CORE)
        cdef double deadline = deadline_after(timeout)
        cdef EventState state = open_state(self)
        cdef ContextScope scope = self.scope
        cdef Signal signal = state.current
        wait_for_signal(scope, state, signal, deadline)
        raise_faults(<Schedule>scope.schedule)

    @property
    def done(self) -> bool:
        """Whether the latest signal has fired, so that `wait()` would return at once."""
        lock_until_return(CORE)
        cdef EventState state = open_state(self)
        cdef ContextScope scope = self.scope
        if not is_signalled(scope, state):
            return False
        raise_faults(<Schedule>scope.schedule)
        return True

    def signal(self) -> None:
        """Signal the event from the host.

        If commands are waiting for a signal that nothing has given yet, this releases the oldest of those
        waits.
        """
        lock_until_return(CORE)
        change(self, True)

    def reset(self) -> None:
        """Reset the event, so that later waits need a new signal. Earlier waits are not affected.

        Raises `ArgumentError` while a command waits for a signal of this event that nothing has given.
        """
        lock_until_return(CORE)
        change(self, False)

    @property
    def duration(self) -> float:
        """The time in seconds that the device took for the command that gave the latest signal.

        Reading it waits for that command. Raises `ArgumentError` if the event was made without
        `timestamp=True`, if the latest signal isn't a command's `signal=`, or if the command is held.
        """
        lock_until_return(CORE)
        lease, device = timing(self)
        return (<EventLease>lease).native.duration(device)

    @property
    def start_time(self) -> float:
        """The time at which the command that gave the latest signal began, in seconds on the device's clock.

        It waits and raises as `duration` does.
        """
        lock_until_return(CORE)
        lease, device = timing(self)
        return (<EventLease>lease).native.start_time(device)

    @property
    def handle(self) -> int:
        """The driver's handle of the event, as an integer.

        Once this has been read, the event behaves as in C: it is one flag, which a signal sets and a reset
        clears. Raises `UnsupportedError` if the back end has no single handle for an event.
        """
        lock_until_return(CORE)
        cdef EventState state = open_state(self)
        cdef Schedule schedule = self.scope.schedule
        if state.shared is None:
            if not schedule.pool.lease(state.timestamp).native.handle:
                raise UnsupportedError(
                    "This Event has no handle, because on this back end it isn't a single "
                    "object of the driver's."
                )
            share_event(schedule, state)
        return (<SharedEvent>state.shared).lease.native.handle

    def _describe(self):
        return self.state.name.rpartition(" ")[2] + (" with timestamps" if self.timestamp else "")


def new_event(ContextScope scope, bint timestamp) -> Event:
    cdef Schedule schedule = scope.schedule
    cdef Event event = Event.__new__(Event)
    event.adopt(schedule.context, scope, <uint64_t>-1)
    event.state = EventState(schedule.next_name("event"))
    event.alone = (event.state,)
    event.timestamp = event.state.timestamp = timestamp
    return event
