"""Turns steps into back-end calls, with the native events that their signals have been assigned.

A native list names fixed native events, but an l0py event has a different one for each signal. So a recorded
list with events is encoded when it is executed. It is encoded in *pieces*, each a native list of consecutive
commands, which are cached for later executions that have the same native events.

Each command leases from a small pool of its own, so after two executions the same native events recur. The
native event of another list's signal can differ every time. A wait for it therefore gets a native list of its
own, so that the commands behind it needn't be encoded again.
"""

cimport cython

from l0py.backends._interface cimport NativeEvent, NativeList
from l0py.core.sync._command cimport Command, EventState
from l0py.core.sync._native_events cimport EventLease, EventPool
from l0py.core.sync._rules cimport Signal
from l0py.core.sync._shared cimport SharedEvent
from l0py.core.sync._timeline cimport Step, Timeline

cdef enum:
    MOST_ENCODINGS = 4  # The most encodings that are cached for one piece.


@cython.final
@cython.no_gc_clear
cdef class Encoding:
    """A closed native list. `native` is the first field, so it is released before the objects it names."""

    cdef NativeList native
    cdef list key  # For each command, its serial, its native event, and those that it waits for.
    cdef list natives


cdef NativeEvent own_event(Step step, EventPool pool):
    """Return the native event that the step signals or resets, or None. It is leased if necessary."""
    cdef Command command = step.command
    cdef EventState event = command.signal
    if step.gives is not None and step.gives.carrier is not None:
        step.lease = step.gives.carrier
    elif step.gives is not None:
        step.lease = pool.lease(event.timestamp or step.traced)
    elif event is not None:
        step.lease = (<SharedEvent>event.shared).lease
    elif command.reset is not None and command.reset.shared is not None:
        return (<SharedEvent>command.reset.shared).lease.native
    elif command.probe is not None:
        command.probe.native.reset()
        step.lease = command.probe
    elif step.traced:
        step.lease = pool.lease(True)
    if step.lease is not None:
        return step.lease.native


cdef inline EventLease awaited_event(Step step, Signal signal):
    """Return the lease of the native event that the step must wait for because of this signal, or None.

    The result doesn't depend on whether the signal has fired, so timing never changes what the driver gets.
    """
    cdef Step source = signal.source
    cdef EventLease lease = signal.carrier
    if source is not None and source.lane is step.lane and step.command.follows_all:
        return None
    if lease is None and source is not None:
        lease = source.lease  # The source is being encoded in the same call, so it has no carrier yet.
    if lease is None and (source is not None or not signal.given):
        # The driver gets this wait before its signal. Whoever gives the signal later uses this native event.
        lease = signal.carrier = step.timeline.schedule.pool.lease(True)
    return lease


cdef int append_to_list(Timeline timeline, Step step) except -1:
    """Append the step to an immediate list, whose guard the caller holds."""
    cdef tuple wait = step.shared_waits or ()
    cdef EventLease lease
    if len(step.waits) == 1 and not wait:
        lease = awaited_event(step, <Signal>step.waits[0])
        if lease is not None:
            wait = lease.pooled.alone
    elif step.waits:
        leases = [awaited_event(step, signal) for signal in step.waits]
        wait += tuple([lease.native for lease in leases if lease is not None])
    cdef NativeEvent native = own_event(step, timeline.schedule.pool)
    return step.command.encode(timeline.native, native, wait)


cdef int rehearse(Timeline timeline, Command command) except -1:
    """Append a held command to a list that never runs, so that a back end's refusal is raised right away."""
    if timeline.scratch is None:
        timeline.scratch = timeline.schedule.context.create_list(timeline.device, timeline.engine, False)
    cdef NativeList scratch = timeline.scratch
    timeline.scratch = None  # A list that can't be emptied is dropped.
    try:
        return command.encode(scratch, None, ())
    finally:
        scratch.reset()
        timeline.scratch = scratch


cdef tuple native_lists(Timeline timeline, list steps):
    """The closed native lists that carry out these steps of a queue, in order."""
    cdef Step step
    cdef NativeList whole
    cdef list natives = [], piece = [], key = [], inner, outer
    cdef Command command
    cdef Signal signal
    cdef EventLease lease
    for step in steps:
        command = step.command
        if command.in_whole_list:
            own_event(step, None)
            continue
        inner, outer = list(step.shared_waits or ()), []
        for signal in step.waits or ():
            lease = awaited_event(step, signal)
            if lease is not None:
                is_inner = signal.source is not None and signal.source.lane is step.lane
                (inner if is_inner else outer).append(lease.native)
        whole = command.whole_list()
        if piece and (outer or whole is not None or command.list_serial != (<Command>piece[0]).list_serial):
            natives.append(encoded_piece(timeline, piece, key))
            piece, key = [], []
        if whole is not None:
            natives.append(whole)
            continue
        if outer:
            natives.append(encoded_wait(timeline, command, outer))
        if command.pool is None:
            command.pool = EventPool(timeline.schedule.context)
        piece.append(command)
        identity = object() if command.read_when_encoded else command.serial
        key += (identity, own_event(step, command.pool), tuple(inner))
    if piece:
        natives.append(encoded_piece(timeline, piece, key))
    return tuple(natives)


cdef NativeList encoded_piece(Timeline timeline, list piece, list key):
    cdef Command command = piece[0]
    cdef Py_ssize_t i
    if command.encodings is None:
        command.encodings = []
    cdef list encodings = command.encodings
    cdef Encoding encoding = take_encoding(timeline, encodings, key, command.list_in_order)
    if encoding.key is not key:
        encoding.natives = [key, *[command.natives for command in piece]]
        for i in range(len(piece)):
            (<Command>piece[i]).encode(encoding.native, key[3 * i + 1], key[3 * i + 2])
        encoding.native.close()
        encoding.key = key
    encodings.append(encoding)
    return encoding.native


cdef NativeList encoded_wait(Timeline timeline, Command command, list events):
    if command.wait_encodings is None:
        command.wait_encodings = []
    cdef Encoding encoding = take_encoding(timeline, command.wait_encodings, events, True)
    if encoding.key is not events:
        encoding.natives = events
        encoding.native.wait(tuple(events))
        encoding.native.close()
        encoding.key = events
    command.wait_encodings.append(encoding)
    return encoding.native


cdef Encoding take_encoding(Timeline timeline, list encodings, list key, bint in_order):
    """Remove and return the encoding with this key, or else an empty one, whose key is None.

    None of them is in flight, because a list is executed again only after its earlier run has finished.
    """
    cdef Encoding encoding
    for encoding in encodings:
        if encoding.key == key:
            encodings.remove(encoding)
            encoding.key = key
            return encoding
    if len(encodings) < MOST_ENCODINGS:
        encoding = Encoding.__new__(Encoding)
        encoding.native = timeline.schedule.context.create_list(timeline.device, timeline.engine, in_order)
    else:
        encoding = encodings.pop(0)
        encoding.native.reset()
        encoding.key = None
    return encoding
