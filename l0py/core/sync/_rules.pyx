"""The ordering rules: which signal a wait gets, which commands are held, and which calls are refused.

This module calls no driver and reads no clock, so its answers depend on the order of the calls alone.
docs/ordering.md states the rules, and docs/ordering-design.md explains how the core follows them.

Commands are the nodes of a graph. A node is behind earlier nodes of its lane, which is an immediate list or a
queue, and behind the signals that it waits for. Only held nodes have edges.

Invariant: the graph has no cycle, and after a commit, a node is held exactly when some path leads from it to
a signal that hasn't been given. `released` lists each node after all those that it was behind.
"""

cimport cython

from l0py._errors import ArgumentError


@cython.freelist(16)
cdef class Signal:
    """One signal of an event, which has been given or is still to come."""


cdef Signal next_signal(SignalRow row):
    cdef Signal signal = Signal.__new__(Signal)
    signal.event_name = row.name
    return signal


cdef class SignalRow:
    """An event as the rules see it: a sequence of signals."""

    def __init__(self, str name) -> None:
        self.name, self.lacking = name, []
        self.current = next_signal(self)


@cython.final
cdef class Lane:
    """The held commands of an immediate list or a queue."""

    def __init__(self, str name) -> None:
        self.name = name


@cython.trashcan(True)
cdef class Node:
    """A command, or a signal from the host."""


@cython.no_gc
cdef class Change:
    """What adding a node changed, so that it can be undone. It lives no longer than its call."""


@cython.final
@cython.no_gc
cdef class Journal(Change):
    """The changes of one call. Most calls add a single node, so the journal is itself the first change."""


cdef inline Change next_change(Journal journal):
    if journal.node is None:
        return journal
    cdef Change change = Change.__new__(Change)
    if journal.later is None:
        journal.later = []
    journal.later.append(change)
    return change


cdef inline list changes_in(Journal journal):
    return [] if journal.node is None else [journal, *(journal.later or ())]


@cython.final
cdef class Ledger:
    """Applies the rules for one context.

    A call begins a journal, adds its nodes, and then commits or undoes them all. A commit appends the nodes
    that are no longer held to `released`, from which the caller takes them.
    """

    def __cinit__(self):
        self.released = []

    cdef Journal begin(self):
        """Start a call's journal. If a finalizer has interrupted another call, commit that one first."""
        self.commit()
        self.journal = Journal.__new__(Journal)
        return self.journal

    cdef int add(self, Node node, tuple waits, SignalRow reset, SignalRow signal) except -1:
        """Add a command that waits for some events, and then resets or signals one.

        Raises `ArgumentError` if that would deadlock (rule 5).
        """
        cdef Change change = next_change(self.journal)
        cdef Lane lane = node.lane
        change.node, change.waited_rows, change.answered = node, waits, -1
        if len(waits) == 1:
            node.waits = (await_signal(node, waits[0]),)
        else:
            node.waits = tuple([await_signal(node, row) for row in waits]) if waits else ()
        if lane is not None and (node.blockers or lane.gate is not None or lane.loose):
            join_lane(node, lane, change)
        if reset is not None:
            change.row, change.old_current = reset, reset.current
            clear(reset)
        elif signal is not None:
            give(node, signal, change)
        return 0

    cdef Journal begin_on_host(self, Node node, SignalRow reset, SignalRow signal):
        """Start a journal that holds one reset or signal from the host.

        Raises if rule 5 refuses the reset.
        """
        if reset is not None and reset.lacking:
            raise ArgumentError(
                f"{reset.name.capitalize()} can't be reset while "
                f"{(<Node>(<Signal>reset.lacking[0]).waiters[0]).lane.name} waits for a signal of it that "
                "nothing has given. Signal it first, or reset it behind that wait, with reset_event()."
            )
        cdef bint collecting = pause_collector()
        try:
            journal = self.begin()
            self.add(node, (), reset, signal)
        finally:
            resume_collector(collecting)
        return journal

    cdef bint undo(self, Journal journal) except -1:
        """Remove a call's nodes. Returns False if they have been committed already."""
        if journal is not self.journal:
            return False
        cdef bint collecting = pause_collector()
        try:
            self.journal = None
            for change in reversed(changes_in(journal)):
                revert(change)
        finally:
            resume_collector(collecting)
        return True

    cdef int commit(self) except -1:
        cdef Journal journal = self.journal
        if journal is None or journal.later is None and (journal.given is None or not journal.given.waiters):
            self.journal = None  # The call gave no signal that a command waits for, so it releases nothing.
            return 0
        cdef bint collecting = pause_collector()
        try:
            return self.release_nodes()
        finally:
            resume_collector(collecting)

    cdef int release_nodes(self) except -1:
        cdef list changes = changes_in(self.journal), free = None
        cdef Change change
        cdef Node node
        self.journal = None
        for change in changes:
            if not change.node.held and change.given is not None:
                free = unblock(change.given.waiters, free)
                change.given.waiters = None
        # Depth first, with a node's own lane on top, so that a lane's commands come out in long runs.
        while free:
            node = free.pop()
            node.held = False
            self.released.append(node)
            if node.lane.gate is node:
                node.lane.gate = None
            elif node.lane.loose:
                node.lane.loose.pop(node, None)
            if node.gives is not None:
                unblock(node.gives.waiters, free)
                node.gives.waiters = None
            unblock(node.followers, free)
            node.followers = node.ahead = None
        return 0


cdef list unblock(list nodes, list free):
    """Decrement each node's blockers, and push the nodes that reach zero onto `free`, oldest on top."""
    cdef Node node
    if nodes is None:
        return free
    if free is None:
        free = []
    for node in reversed(nodes):
        node.blockers -= 1
        if not node.blockers:
            free.append(node)
    return free


cdef Signal await_signal(Node node, SignalRow row):
    """Rule 2: a wait is for the latest signal since the last reset, or else for one still to come."""
    cdef Signal signal = row.current
    if is_pending(signal):
        if not signal.waiters:
            signal.waiters = []
            if not signal.given:
                row.lacking.append(signal)
        signal.waiters.append(node)
        node.blockers += 1
    return signal


cdef int join_lane(Node node, Lane lane, Change change) except -1:
    """Rule 6: a command is held by its own waits, and by the held commands that it is behind."""
    cdef list predecessors = [] if lane.gate is None else [lane.gate]
    cdef Node earlier
    if node.follows_all and lane.loose:
        predecessors.extend(lane.loose)
    if not predecessors and not node.blockers:
        return 0
    change.predecessors, change.old_gate, change.old_loose = predecessors, lane.gate, lane.loose
    node.held, node.ahead = True, predecessors
    for earlier in predecessors:
        if earlier.followers is None:
            earlier.followers = []
        earlier.followers.append(node)
        node.blockers += 1
    if len(predecessors) == 1 and not (<Node>predecessors[0]).waits:
        node.ahead = (<Node>predecessors[0]).ahead  # A search for waits can skip a command that has none.
    if not node.precedes_all:
        if lane.loose is None:
            lane.loose = {}
        lane.loose[node] = None
        return 0
    lane.gate = node
    if node.follows_all:
        lane.loose = None
    return 0


cdef int clear(SignalRow row) except -1:
    """Rule 3: a reset affects only later waits. Earlier ones keep their signal, or their place in line."""
    if row.current.given or row.current.waiters:
        row.current = next_signal(row)
    return 0


cdef int give(Node node, SignalRow row, Change change) except -1:
    """Rule 4: a signal goes to the oldest waits that lack one and that it isn't behind."""
    cdef Signal signal = None
    cdef dict behind = None
    cdef Py_ssize_t place
    if row.lacking and node.held:
        behind = search(node, row)
        if behind is not None and not row.current.given and row.current in behind:
            raise ArgumentError(describe_cycle(node, row.current, behind))
    change.row, change.old_current = row, row.current
    for place in range(len(row.lacking)):
        if behind is None or row.lacking[place] not in behind:
            signal, change.answered = row.lacking.pop(place), place
            break
    else:
        if row.current.given:
            row.current = next_signal(row)
        signal = row.current
    signal.given, signal.source = True, None if node.lane is None else node
    node.gives = change.given = signal
    return 0


cdef dict search(Node node, SignalRow row):
    """Search for the waits that `node` is behind, and return the result of `trace_back`.

    It may return None instead if the node is behind neither the oldest lacking signal of `row` nor the
    current one. A backward search from the node and a forward search from those signals can each visit all
    the held work. So they take turns with a growing budget, and the first to finish decides.
    """
    cdef Py_ssize_t budget = 8
    cdef dict behind
    while True:
        behind = trace_back(node, budget)
        if behind is not None:
            return behind
        if is_out_of_reach(node, (row.lacking[0], row.current), budget):
            return None
        budget *= 4


cdef bint is_out_of_reach(Node target, tuple signals, Py_ssize_t budget) except -1:
    """Search forwards from the signals, and return True if none of them holds `target`.

    Returns False if one does, or if the search visits more than `budget` commands.
    """
    cdef list stack = []
    cdef set seen = set()
    cdef Signal signal
    cdef Node node
    for signal in signals:
        if not signal.given and signal.waiters:
            stack += signal.waiters
    while stack:
        node = stack.pop()
        if node is target or len(seen) > budget:
            return False
        if node not in seen:
            seen.add(node)
            stack += node.followers or ()
            if node.gives is not None:
                stack += node.gives.waiters or ()
    return True


cdef dict trace_back(Node start, Py_ssize_t budget):
    """Search backwards for all the pending signals and held commands that `start` is behind.

    The result maps each of them to the next link on the path to `start`. It is None if there are more than
    `budget` of them.
    """
    cdef dict behind = {}
    cdef list stack = [start]
    cdef Node node, earlier
    cdef Signal signal
    while stack:
        if len(behind) > budget:
            return None
        node = stack.pop()
        for signal in node.waits:
            if is_pending(signal) and signal not in behind:
                behind[signal] = node
                if signal.given and signal.source not in behind:
                    behind[signal.source] = signal
                    stack.append(signal.source)
        for earlier in node.ahead:
            if earlier.held and earlier not in behind:
                behind[earlier] = node
                stack.append(earlier)
    return behind


cdef str describe_cycle(Node start, Signal missing, dict behind):
    cdef list chain = []
    link = missing
    while link is not start:
        if isinstance(link, Signal):
            chain.append(link)
        link = behind[link]
    cdef str text = f"{start.lane.name.capitalize()} would signal {missing.event_name}"
    cdef Signal signal
    for signal in reversed(chain):
        text += f" only after its wait for {signal.event_name}"
        if signal is not missing:
            text += f", which {signal.source.lane.name} signals"
    return (
        f"{text}. That wait lacks a signal, so neither would ever happen. "
        f"Signal {missing.event_name} from the host, or from a list that isn't behind that wait."
    )


cdef int revert(Change change) except -1:
    cdef Node node = change.node, earlier
    cdef Signal signal
    cdef SignalRow row = change.row
    if node.gives is not None:
        node.gives.given, node.gives.source = False, None
        if change.answered >= 0:
            row.lacking.insert(change.answered, node.gives)
        node.gives = None
    if row is not None and row.current is not change.old_current:
        row.current.withdrawn = True
        row.current = change.old_current
    if change.predecessors is not None:
        for earlier in change.predecessors:
            earlier.followers.pop()
        if node.lane.loose:
            node.lane.loose.pop(node, None)
        node.lane.gate, node.lane.loose = change.old_gate, change.old_loose
    for row, signal in zip(change.waited_rows, node.waits):
        if signal.waiters and signal.waiters[-1] is node:
            signal.waiters.pop()
            if not signal.waiters and not signal.given:
                row.lacking.pop()
    node.held, node.ahead = False, None
    return 0
