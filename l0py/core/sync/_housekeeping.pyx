"""What the rest of the core asks about unfinished work: to let it go, or to wait for a part of it."""

from libc.math cimport INFINITY

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport ContextScope, deadline_after, release, try_acquire, usable
from l0py.core.sync cimport _timeline
from l0py.core.sync._schedule cimport Schedule
from l0py.core.sync._timeline cimport Step, Timeline, Work, raise_again, raise_faults, retire

import atexit
from typing import TYPE_CHECKING

from l0py._errors import Error, OutOfMemoryError
from l0py.backends import _process
from l0py.core.sync._users import users_on

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _T = TypeVar("_T")

cdef enum:
    MOST_ABANDONED = 32
    SWEEPS_PER_CALL = 64

cdef Py_ssize_t sweeps_due = 0


def abandon(Timeline timeline) -> None:
    """Notes that the timeline's list or queue is closed, so that no later command will end its open work."""
    lock_until_return(CORE)
    timeline.abandoned = True
    timeline.schedule.shared_timelines.pop(timeline, None)
    sweep(timeline, True)


def throttle_abandoned() -> None:
    """Bounds the work in flight for a program that drops each queue or list once it has submitted to it."""
    lock_until_return(CORE)
    cdef Timeline timeline
    if len(_timeline.active) > MOST_ABANDONED:
        for timeline in [timeline for timeline in list(_timeline.active) if timeline.abandoned][
            :-MOST_ABANDONED
        ]:
            finish_quietly(timeline)


cdef int finish_quietly(Timeline timeline) except -1:
    """Waits for as much as is sure to end. The next wait that is asked for reports any error."""
    cdef Work work
    try:
        for work in timeline.works():
            if work.will_end():
                work.wait(INFINITY)
    except Error:
        pass
    return 0


cdef int sweep(Timeline timeline, bint seal) except -1:
    """Retires what has finished, and never fails: the next wait for the work reports its errors."""
    cdef Work work = timeline.batch
    timeline.unlist_if_idle()
    if process.leaking or timeline.first is None or timeline.owner:
        return 0
    try:
        usable(timeline.scope)
        if work is not None and (timeline.abandoned or seal and work.can_be_sealed()):
            work.seal()
        timeline.poll()
    except Error:
        # This retires the open work too, which only the holder of the guard may touch.
        while timeline.scope.root.lost and timeline.last is not None and try_acquire(timeline):
            work = timeline.last
            try:
                retire(work)
            finally:
                release(timeline)
    return 0


def collect(bint seal=False) -> None:
    """Lets go of finished work. With `seal`, open work gets a fence, so that a later call can let it go."""
    lock_until_return(CORE)
    for timeline in list(_timeline.active):
        sweep(timeline, seal)


def collect_in_turn() -> bool:
    """`collect` for a call that a program makes often. Returns whether it was this call's turn.

    With many busy lists, only some calls sweep them, so that a call's share of the cost stays bounded.
    """
    lock_until_return(CORE)
    global sweeps_due
    sweeps_due += SWEEPS_PER_CALL
    if sweeps_due < len(_timeline.active):
        return False
    sweeps_due = 0
    collect()
    return True


def with_room(allocate: Callable[..., _T], *arguments: object) -> _T:
    """Calls `allocate`, and again after work in flight has ended, which may hold dropped memory."""
    lock_until_return(CORE)
    try:
        return allocate(*arguments)
    except OutOfMemoryError:
        if not any([(<Timeline>timeline).count for timeline in list(_timeline.active)]):
            raise
    for timeline in list(_timeline.active):
        finish_quietly(timeline)
    return allocate(*arguments)


def wait_for_users(
    tuple natives: tuple[Native, ...], ContextScope scope, timeout: float | None
) -> float | None:
    """Waits for every command so far that uses one of the objects. Returns what is left of `timeout`."""
    lock_until_return(CORE)
    cdef double deadline = deadline_after(timeout)
    cdef Schedule schedule = scope.schedule
    cdef Native native
    cdef Timeline timeline
    cdef Step step
    cdef Work work
    for native in natives:
        for step in list(schedule.backlog_uses.get(native, ())):
            step.await_submission(deadline)
        if native.serial in schedule.spoiled:
            raise_again(schedule.spoiled.pop(native.serial))
    users = []
    for timeline in list(_timeline.active):
        if timeline.scope is scope:
            users += users_on(timeline, natives)
    for work in users:
        work.wait(deadline)
    raise_faults(schedule)
    return None if timeout is None else max(0.0, deadline - deadline_after(0))


def wait_for_context(ContextScope scope, timeout: float | None) -> None:
    """Waits for every command so far. Raises, once, if the driver has refused a held one."""
    lock_until_return(CORE)
    cdef double deadline = deadline_after(timeout)
    cdef Schedule schedule = scope.schedule
    cdef Timeline timeline
    cdef Step step
    for step in list(schedule.backlog):
        step.await_submission(deadline)
    for timeline in _timeline.active | schedule.shared_timelines:
        if timeline.scope is scope:
            timeline.wait_for_submitted(deadline)
    failure, schedule.failure = schedule.failure, None
    if failure is not None:
        raise_again(failure)
    raise_faults(schedule)


def set_trace(list records: list[Any] | None) -> list[Any] | None:
    """Times the commands appended from now on, or stops with None. Returns the list that it replaces.

    Each finished command adds (category, name, details, native device, lane, start, duration) to the list.
    """
    lock_until_return(CORE)
    previous, _timeline.trace = _timeline.trace, records
    return previous


def wait_for_traced(timeout: float | None) -> None:
    """Waits for the work that has yet to report to the trace, except where it might never finish."""
    lock_until_return(CORE)
    cdef double deadline = deadline_after(timeout)
    cdef Timeline timeline
    cdef Work work
    for timeline in list(_timeline.active):
        if not (timeline.scope.root.lost or process.forked):
            for work in timeline.works():
                if any([(<Step>step).traced for step in work.steps or ()]) and work.will_end():
                    work.wait(deadline)
    collect()


@atexit.register
def _leak_from_now_on():
    lock_until_return(CORE)
    collect()
    _process.start_leaking(bool(_timeline.active))
