"""Operations on the unfinished work of all timelines: retiring what has finished, and waiting for some.

To *retire* work is to drop its references to the objects that it used. To *seal* an immediate list's newest
work is to append a fence for it, without which nothing can tell that it has finished.
"""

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
    """Seal the timeline's newest work when its list or queue is closed, since no later command will."""
    lock_until_return(CORE)
    timeline.abandoned = True
    timeline.schedule.shared_timelines.pop(timeline, None)
    sweep(timeline, True)


def throttle_abandoned() -> None:
    """Limit the work in flight for a program that drops each queue or list right after submitting to it."""
    lock_until_return(CORE)
    cdef Timeline timeline
    if len(_timeline.active) > MOST_ABANDONED:
        for timeline in [timeline for timeline in list(_timeline.active) if timeline.abandoned][
            :-MOST_ABANDONED
        ]:
            finish_quietly(timeline)


cdef int finish_quietly(Timeline timeline) except -1:
    """Wait for the work that is sure to end. Errors are left for the program's next wait to raise."""
    cdef Work work
    try:
        for work in timeline.works():
            if work.will_end():
                work.wait(INFINITY)
    except Error:
        pass
    return 0


cdef int sweep(Timeline timeline, bint seal) except -1:
    """Retire the timeline's finished work. Errors are left for the next wait for that work to raise."""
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
        # After a device loss, retire everything. That includes the unsealed work, which needs the guard.
        while timeline.scope.root.lost and timeline.last is not None and try_acquire(timeline):
            work = timeline.last
            try:
                retire(work)
            finally:
                release(timeline)
    return 0


def collect(bint seal=False) -> None:
    """Retire all finished work.

    With `seal`, also seal the newest work, so that a later call can retire it.
    """
    lock_until_return(CORE)
    for timeline in list(_timeline.active):
        sweep(timeline, seal)


def collect_in_turn() -> bool:
    """Run `collect` on behalf of a frequent call, or skip it. Returns whether it ran.

    With many busy lists, only some calls collect, so that the average cost of a call stays bounded.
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
    """Call `allocate`. If memory runs out, wait for the work in flight and try once more.

    That work may be all that keeps dropped buffers alive.
    """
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
    """Wait for every command so far that uses one of the objects. Returns what is left of `timeout`."""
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
    """Wait for every command so far. If a held command failed when it was submitted, raise its error once."""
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
    """Trace later commands into `records`, or stop tracing if that is None. Returns the previous list.

    Each finished command adds (category, name, details, native device, lane, start, duration) to the list.
    """
    lock_until_return(CORE)
    previous, _timeline.trace = _timeline.trace, records
    return previous


def wait_for_traced(timeout: float | None) -> None:
    """Wait for traced commands, so that their times get recorded. Work that might never end is skipped."""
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
