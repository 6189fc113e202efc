"""Gives commands to the driver when the ordering rules release them, and keeps them on the host until then.

Invariant: the driver gets a wait only after it has got that wait's signal. So all submitted work ends by
itself, in whatever order the engines run it. Only reading a `handle` makes exceptions to this.

A call takes the schedule's guard, has the ledger decide, gives its own commands to the driver unless they are
held, and commits. When it leaves, it gives the driver the commands that it has released. If a finalizer
interrupts a call and appends commands, they only go into the ledger, and the interrupted call submits them.
"""

from libc.math cimport INFINITY

from l0py.backends._interface cimport Native, NativeFence
from l0py.backends._locks cimport disown
from l0py.core._resource cimport (
    UNLESS_NEEDED,
    acquire,
    acquire_firmly,
    await_turn,
    pthread_self,
    refuse_reentry,
    release,
)
from l0py.core.sync cimport _shared, _timeline
from l0py.core.sync._command cimport Command, EventState
from l0py.core.sync._encoding cimport append_to_list, native_lists, rehearse
from l0py.core.sync._native_events cimport EventLease
from l0py.core.sync._rules cimport Journal, Lane, Node, Signal, pause_collector, resume_collector
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._shared cimport SharedEvent
from l0py.core.sync._timeline cimport Step, Timeline, raise_again

from l0py._errors import Error

cdef enum:
    MOST_INTERRUPTS = 8  # After this many exceptions in a row, assume that no signal handler is the cause.


cdef bint enter(Schedule schedule, double deadline) except -1:
    """Take the schedule's guard, and return True.

    Returns False, without the guard, if its holder can't go on until this call returns. That happens in a
    finalizer. Pass the result to `leave` in either case.
    """
    if schedule.owner and (schedule.owner == pthread_self() or await_turn(schedule, deadline, UNLESS_NEEDED)):
        return False
    schedule.owner = pthread_self()
    return True


cdef int leave(Schedule schedule, bint outermost) except -1:
    if not outermost:
        return 0
    try:
        if schedule.ledger.released:
            submit_released(schedule)
    finally:
        release(schedule)
        if schedule.sleepers:
            schedule.wake()
    return 0


cdef Step new_step(Timeline timeline, Command command):
    cdef Step step = Step.__new__(Step)
    disown(step)
    step.command, step.timeline, step.lane = command, timeline, timeline.lane
    # A WholeList is submitted in one piece, so the steps that stand for its commands must form a chain.
    step.follows_all = command.follows_all or command.in_whole_list
    step.precedes_all = command.precedes_all or command.in_whole_list
    step.traced = command.label is not None and _timeline.trace is not None
    if command.timed:
        step.timed_on = timeline.device
    return step


cdef int submit(Timeline timeline, list steps, double deadline) except -1:
    """Append new steps to the timeline, all of them or none."""
    cdef Schedule schedule = timeline.schedule
    cdef list to_clear = None
    # Kept until the guard is released, as dropping its signals can call the driver.
    cdef Journal journal = None
    cdef Step obstacle = None
    cdef bint outermost
    refuse_reentry(timeline)
    while True:
        outermost = enter(schedule, deadline)
        try:
            if timeline.failure is not None:
                raise_again(timeline.failure)
            if schedule.has_shared_events:
                to_clear = []
                obstacle = _shared.obstacle(commands_of(steps), timeline, to_clear)
            if obstacle is None:
                journal = decide(schedule, steps)
                return carry_out(timeline, steps, journal, to_clear, outermost)
        finally:
            leave(schedule, outermost)
        _shared.wait_for(obstacle, deadline)


cdef int submit_behind(Timeline timeline, Command command, Step earlier) except -1:
    """Add a command to a queue, behind `earlier` but ahead of the steps that have been held since.

    If `earlier` is None, the command is behind only what the driver already has. It gets a lane of its own,
    so that no later command is behind it. It must not use shared events.
    """
    cdef Schedule schedule = timeline.schedule
    cdef Step step = new_step(timeline, command)
    cdef list steps = [step]
    cdef Journal journal
    step.lane = Lane(timeline.lane.name)
    refuse_reentry(timeline)
    cdef bint outermost = enter(schedule, INFINITY)
    try:
        schedule.ledger.commit()  # A call that this one interrupts may be about to release `earlier`.
        if earlier is not None and earlier.held:
            step.lane.gate = earlier
        journal = decide(schedule, steps)
        carry_out(timeline, steps, journal, None, outermost)
        if step.held:  # The driver is to get it ahead of the queue's later lists.
            earlier.followers.remove(step)
            earlier.followers.insert(0, step)
    finally:
        leave(schedule, outermost)
    return 0


cdef list commands_of(list steps):
    return [(<Step>step).command for step in steps]


cdef Journal decide(Schedule schedule, list steps):
    """Add the steps to the ledger, and return the journal with which they can be undone."""
    cdef bint collecting = pause_collector()
    cdef Journal journal = schedule.ledger.begin()
    cdef Step step
    cdef Command command
    try:
        for step in steps:
            command = step.command
            if schedule.has_shared_events:
                add_without_shared_events(schedule, step)
            else:
                schedule.ledger.add(step, command.waits, command.reset, command.signal)
    except BaseException:
        schedule.ledger.undo(journal)
        raise
    finally:
        resume_collector(collecting)
    return journal


cdef int add_without_shared_events(Schedule schedule, Step step) except -1:
    cdef Command command = step.command
    cdef EventState event
    cdef list waits = [], natives = []
    for event in command.waits:
        if event.shared is None:
            waits.append(event)
        else:
            natives.append((<SharedEvent>event.shared).lease.native)
    step.shared_waits = tuple(natives) or None
    reset, signal = unless_shared(command.reset), unless_shared(command.signal)
    return schedule.ledger.add(step, tuple(waits), reset, signal)


cdef inline EventState unless_shared(EventState event):
    return None if event is None or event.shared is not None else event


cdef int carry_out(Timeline timeline, list steps, Journal journal, list to_clear, bint outermost) except -1:
    """Submit the first run of steps that aren't held, put the others in the backlog, and commit."""
    cdef Schedule schedule = timeline.schedule
    cdef Step step
    cdef SharedEvent event
    cdef list free = not_held(steps), first = None
    # A step forgets its command when it finishes, which can be before this call returns.
    cdef Command command = (<Step>steps[0]).command
    cdef list commands = commands_of(steps) if len(steps) > 1 or schedule.has_shared_events else None
    cdef Py_ssize_t place = len(schedule.ledger.released)
    cdef bint urgent
    try:
        if to_clear is not None:
            for event in to_clear:
                event.clear()
        urgent = is_urgent(timeline, steps)
        if outermost and free and failed_source(free[0]) is None:
            if not (urgent and schedule.backlog and _shared.may_block(commands_of(steps))):
                first = free if len(free) == 1 else free[:end_of_run(free, 0)]
        if first is not None:
            give_to_driver(timeline, first)
        elif timeline.queue is None and command.may_be_refused():
            rehearse(timeline, command)
    except BaseException as error:
        if not schedule.ledger.undo(journal):
            for step in steps:
                fail(step, error)
        raise
    if first is None or len(first) < len(steps):
        for step in steps:
            if not step.submitted:
                add_to_backlog(step)
        schedule.ledger.released[place:place] = list(schedule.backlog) if urgent else free
    if schedule.has_shared_events:
        for step, command in zip(steps, commands or [command]):
            _shared.note(step, timeline, command)
    return schedule.ledger.commit()


cdef inline list not_held(list steps):
    if len(steps) == 1 and not (<Step>steps[0]).held:
        return steps
    return [step for step in steps if not (<Step>step).held]


cdef inline bint is_urgent(Timeline timeline, list steps) except -1:
    """Return whether the driver must get one of these steps' waits before its signal, due to a read handle.

    Such a wait blocks its engine. Earlier commands must not get stuck behind it, so the caller submits the
    context's whole backlog first.
    """
    cdef bint has_shared_events = timeline.schedule.has_shared_events
    cdef Step step
    for step in steps:
        if step.held and (
            timeline.shared or step.command.urgent or has_shared_events and _shared.is_used_by(step.command)
        ):
            return True
    return has_shared_events and _shared.may_block(commands_of(steps))


cdef Journal signal_from_host(Schedule schedule, EventState event):
    """Signal the event. Call this between `enter` and `leave`, and keep the journal until after `leave`."""
    cdef Node node = Node.__new__(Node)
    cdef Journal journal = schedule.ledger.begin_on_host(node, None, event)
    cdef EventLease lease = node.gives.carrier
    try:
        if lease is not None:  # The driver already has a wait for it.
            lease.native.signal()
    except BaseException:
        schedule.ledger.undo(journal)
        raise
    schedule.ledger.commit()
    return journal


cdef Journal reset_from_host(Schedule schedule, EventState event):
    """Reset the event. Call this between `enter` and `leave`, and keep the journal until after `leave`."""
    cdef Journal journal = schedule.ledger.begin_on_host(Node.__new__(Node), event, None)
    schedule.ledger.commit()
    return journal


cdef int share_event(Schedule schedule, EventState event) except -1:
    """Turn the event into a shared one, and submit the commands that were held for its signals."""
    cdef bint outermost = enter(schedule, INFINITY)
    try:
        if event.shared is None:
            _shared.share(event, schedule)
            if any([_shared.is_used_by((<Step>step).command) for step in list(schedule.backlog)]):
                schedule.ledger.released.extend(schedule.backlog)
            while event.lacking:  # Other code may give these signals, so they can't hold anything.
                schedule.ledger.begin_on_host(Node.__new__(Node), None, event)
                schedule.ledger.commit()
    finally:
        leave(schedule, outermost)
    return 0


cdef int hand_over(Timeline timeline) except -1:
    """Submit the timeline's held steps before their signals. In the ledger, they stay held.

    The held steps of other timelines are submitted too, in the order of their calls. `is_urgent` says why.
    """
    cdef bint outermost = enter(timeline.schedule, INFINITY)
    try:
        if timeline.backlog:
            timeline.schedule.ledger.released.extend(timeline.schedule.backlog)
    finally:
        leave(timeline.schedule, outermost)
    return 0


cdef int share_timeline(Timeline timeline) except -1:
    """Prepare for other code to use the timeline's handle, by submitting all the commands appended so far."""
    if not timeline.shared:
        acquire(timeline)
        try:
            (timeline.queue or timeline.native).share()
            timeline.shared = True
            timeline.schedule.shared_timelines[timeline] = None
        finally:
            release(timeline)
    return hand_over(timeline)


cdef int submit_released(Schedule schedule) except -1:
    """Submit the steps that the ledger has released.

    If the driver refuses one, the error is stored for whoever waits for that step. It isn't raised here,
    since the call that released the step did nothing wrong.
    """
    cdef list steps, run, interrupts = []
    cdef Step step
    cdef Py_ssize_t start
    while schedule.ledger.released:
        steps, start = [], 0
        released, schedule.ledger.released = schedule.ledger.released, []
        for step in released:
            if not step.dispatched:
                step.dispatched = True
                steps.append(step)
        while start < len(steps):
            step = steps[start]
            failure = step.timeline.failure or failed_source(step)
            run = steps[start:start + 1 if failure is not None else end_of_run(steps, start)]
            start += len(run)
            failure = failure or try_to_give(step.timeline, run, interrupts)
            for step in run if failure is not None else ():
                fail(step, failure)
    if interrupts:
        raise interrupts[0]
    return 0


cdef object try_to_give(Timeline timeline, list steps, list interrupts):
    """Submit the steps, and return the driver's error or None.

    After Ctrl-C, it adds the exception to `interrupts` and tries again.
    """
    for _ in range(MOST_INTERRUPTS):
        try:
            give_to_driver(timeline, steps)
            return None
        except Error as error:
            return error
        except BaseException as error:  # Python code runs only before the driver gets any of the steps.
            interrupts.append(error)
    return Error(f"A held command couldn't be given to the driver: {interrupts[-1]!r}.")


cdef object failed_source(Step step):
    cdef Signal signal
    for signal in step.waits:
        if signal.source is not None and (<Step>signal.source).error is not None:
            return (<Step>signal.source).error
    return None


cdef inline bint has_open_wait(Step step) noexcept:
    """Return whether the driver may get one of this step's waits without that wait's signal."""
    return step.held and len(step.waits) > 0 or step.shared_waits is not None or step.rounds is not None


cdef Py_ssize_t end_of_run(list steps, Py_ssize_t start) except -1:
    """Return the index after the last step that can be submitted in one call with `steps[start]`."""
    cdef Timeline timeline = (<Step>steps[start]).timeline
    cdef Py_ssize_t end = start + 1
    cdef Step step
    while timeline.queue is not None and end < len(steps):
        step = steps[end]
        if step.timeline is not timeline or not step.command.in_whole_list and (
            failed_source(step) is not None or has_open_wait(step)
        ):
            break
        end += 1
    return end


cdef int give_to_driver(Timeline timeline, list steps) except -1:
    """Execute the steps on a queue, or append the one step to an immediate list."""
    cdef bint acquired = acquire_firmly(timeline)
    try:
        if timeline.queue is None:
            return append(timeline, steps)
        return add_to_timeline(timeline, steps, timeline.queue.execute(native_lists(timeline, steps)))
    finally:
        if acquired:
            release(timeline)


cdef int append(Timeline timeline, list steps) except -1:
    cdef Step step = steps[0], remnant
    if has_open_wait(step) and timeline.batch is not None:
        timeline.mark(0)  # Fence the earlier work, so that it can be waited for even if this wait blocks.
    try:
        append_to_list(timeline, step)
    except BaseException:
        # A command can take several driver calls, and some may have succeeded. So keep its objects alive.
        remnant = new_step(timeline, step.command)
        remnant.waits, remnant.lease = step.waits, step.lease
        timeline.attach([remnant])
        raise
    add_to_timeline(timeline, steps, None)
    if timeline.in_order and timeline.batch is not None and step.lease is not None:
        timeline.limit = 0  # A shared event can't serve as a fence, so have the next command append one.
    return 0


cdef int add_to_timeline(Timeline timeline, list steps, NativeFence fence) except -1:
    cdef bint collecting = pause_collector()
    try:
        for step in steps:
            accept(step)
        return timeline.attach(steps) if fence is None else timeline.add_execution(steps, fence)
    finally:
        resume_collector(collecting)


cdef int accept(Step step) except -1:
    """Record that the driver has the step."""
    cdef Schedule schedule = step.timeline.schedule
    schedule.submissions += 1
    step.dispatched, step.submitted, step.number = True, True, schedule.submissions
    if step.gives is not None:
        step.gives.carrier = step.lease
    if has_open_wait(step):
        schedule.open_waits[step] = None
    return remove_from_backlog(step) if step.timeline.diverted else 0


cdef int fail(Step step, error) except -1:
    """Drop a step that failed. Waits for the step, for its timeline or for its memory raise the error."""
    cdef Timeline timeline = step.timeline
    cdef Native native
    import copy  # Here, so that `import l0py` doesn't pay for it.

    error = copy.copy(error)  # Without the traceback, which would keep the caller's objects alive.
    step.dispatched, step.done, step.error = True, True, error
    if timeline.schedule.failure is None:
        timeline.schedule.failure = error
    if timeline.failure is None:
        timeline.failure = error
        # This is never undone, so every later command reaches `submit` and is refused.
        timeline.diverted += 1
    for native in step.command.natives or ():
        timeline.schedule.spoiled[native.serial] = error
    remove_from_backlog(step)
    step.command = step.lease = None
    return 0


cdef int add_to_backlog(Step step) except -1:
    cdef Timeline timeline = step.timeline
    cdef dict backlog_uses = timeline.schedule.backlog_uses
    for native in step.command.natives or ():
        backlog_uses.setdefault(native, {})[step] = None
    timeline.backlog[step] = timeline.schedule.backlog[step] = None
    timeline.diverted += 1
    return 0


cdef int remove_from_backlog(Step step) except -1:
    cdef Timeline timeline = step.timeline
    cdef dict backlog_uses = timeline.schedule.backlog_uses, users
    if step not in timeline.backlog:
        return 0
    del timeline.backlog[step], timeline.schedule.backlog[step]
    timeline.diverted -= 1
    for native in step.command.natives or ():
        users = backlog_uses.get(native)
        if users is not None:
            users.pop(step, None)
            if not users:
                del backlog_uses[native]
    return 0
