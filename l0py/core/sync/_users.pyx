"""Finds the unfinished work that uses some objects, at a cost that doesn't grow with the work in flight.

Each signal on an immediate list ends a Work, so a list can have thousands. Appending keeps no index of them.
The first search builds an index, and each later search adds the work that is new.

Invariant: the indexed work is a list's oldest, and has its fence, so nothing more is added to it.
"""

cimport cython

from l0py.backends._interface cimport Native
from l0py.core.sync cimport _timeline
from l0py.core.sync._command cimport Holdings
from l0py.core.sync._rules cimport pause_collector, resume_collector
from l0py.core.sync._timeline cimport Step, Timeline, Work

cdef enum:
    INDEX_FROM = 16  # With fewer Work items or steps than this, a linear search is used.


@cython.final
cdef class WorkIndex:
    """Maps objects to the work that uses them, for one timeline.

    It is stored as the timeline's value in `active`, and so is dropped when the timeline has no more work.
    """

    cdef set works  # The indexed Work items. Retired ones stay, but keep nothing alive.
    cdef dict users  # Maps an object's serial to the Work items to wait for.

    def __cinit__(self):
        self.works, self.users = set(), {}

    cdef int add(self, Work work) except -1:
        cdef Native native
        for held in held_sets(work):
            for native in held:
                if work.alone:
                    self.users.setdefault(native.serial, []).append(work)
                else:
                    self.users[native.serial] = [work]
        self.works.add(work)
        return 0


cdef list held_sets(Work work):
    cdef Holdings each
    holdings = (work, *(work.lists or ()), *[(<Step>step).command for step in work.steps or ()])
    return [each.natives for each in holdings if each is not None and each.natives]


cdef WorkIndex updated_index(Timeline timeline):
    cdef WorkIndex index = _timeline.active[timeline]
    cdef Work work = timeline.last
    cdef list new = []
    if index is None or len(index.works) > 2 * timeline.count:
        index = _timeline.active[timeline] = WorkIndex()
    while work is not None and work not in index.works:
        if work is not timeline.batch:
            new.append(work)
        work = work.previous
    for work in reversed(new):
        index.add(work)
    return index


cdef bint uses(Work work, tuple natives) except -1:
    if work.timeline.queue is not None:  # An execution never grows, so a long one's sets are merged once.
        if work.natives is None and len(work.steps or work.lists) >= INDEX_FROM:
            work.natives = set().union(*held_sets(work))
        if work.natives is not None:
            return not work.natives.isdisjoint(natives)
    return any([not held.isdisjoint(natives) for held in held_sets(work)])


cdef list search(Timeline timeline, tuple natives):
    cdef Work work = timeline.last
    cdef list found = []
    cdef Native native
    if timeline.queue is not None or timeline.count < INDEX_FROM:
        while work is not None:
            if uses(work, natives):
                found.append(work)
                if not work.alone:
                    break
            work = work.previous
        return found
    if timeline.batch is not None and uses(timeline.batch, natives):
        return [timeline.batch]
    cdef WorkIndex index = updated_index(timeline)
    for native in natives:
        found += index.users.get(native.serial, ())
    return found


def users_on(Timeline timeline not None, tuple natives: tuple[Native, ...]) -> list[object]:
    """Return the Work items to wait for, after which no command so far on the timeline uses the objects."""
    cdef bint collecting = pause_collector()  # A finalizer could retire work, or append some.
    try:
        return search(timeline, natives)
    finally:
        resume_collector(collecting)
