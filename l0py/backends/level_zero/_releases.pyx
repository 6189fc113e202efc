"""Destroys handles and frees memory, without waiting for the device.

Intel's driver can wait inside these calls, with no time limit, for work that has nothing to do with the
object. Destroying an immediate list waits for its whole engine, and a free waits for the last submission that
could access the memory. Events, fences and samplers own no device memory, and are destroyed directly.

Invariant: none of the program's threads makes such a call. A destructor hands it to a worker and waits
briefly, so that on an idle device the object is gone when `close()` returns. A release that takes longer is
*late*. It keeps the object's parent alive, and an allocation that runs out of memory waits for it.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.backends.level_zero._background cimport Call, Workers, now
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

from l0py._errors import OutOfMemoryError

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    _Made = TypeVar("_Made")

cdef enum:
    # Nanoseconds. However many objects are dropped at once, their waits for one busy engine stay below 0.2 s.
    PATIENCE = 100_000_000
    PATIENCE_BEHIND_OTHERS = 10_000_000
    ALLOCATION_PATIENCE = 1_000_000_000
    SLICE = 50_000_000  # The interval between checks for Ctrl-C.

cdef enum:
    MOST_LATE_LISTS = 32

# On a busy engine, every destroy of an immediate list blocks. Those get their own worker, so that they can't
# occupy the ones that free memory.
cdef Workers for_lists = Workers(1), for_others = Workers(8)


cdef ze.ze_result_t destroy(size_t handle, uint64_t kind) noexcept nogil:
    if kind == CONTEXT:
        return ze.zeContextDestroy(<ze.ze_context_handle_t>handle)
    if kind == EVENT_POOL:
        return ze.zeEventPoolDestroy(<ze.ze_event_pool_handle_t>handle)
    if kind == IMAGE:
        return ze.zeImageDestroy(<ze.ze_image_handle_t>handle)
    if kind == KERNEL:
        return ze.zeKernelDestroy(<ze.ze_kernel_handle_t>handle)
    if kind == MODULE:
        return ze.zeModuleDestroy(<ze.ze_module_handle_t>handle)
    if kind == QUEUE:
        return ze.zeCommandQueueDestroy(<ze.ze_command_queue_handle_t>handle)
    return ze.zeCommandListDestroy(<ze.ze_command_list_handle_t>handle)


cdef ze.ze_result_t free_memory(size_t address, uint64_t context) noexcept nogil:
    return ze.zeMemFree(<ze.ze_context_handle_t>context, <void*>address)


cdef void release(Kind kind, size_t handle, object parent) noexcept:
    """Destroy a handle on a worker, for a destructor. `parent` is kept alive until that is done.

    For memory, `parent` must be the context.
    """
    lock_until_return(CORE)
    if not handle or process.leaking:
        return
    cdef Workers workers = for_lists if kind == IMMEDIATE_LIST else for_others
    cdef size_t ahead = workers.queue.unfinished
    cdef bint alone = not for_lists.queue.unfinished and not for_others.queue.unfinished
    cdef Call call
    if kind == MEMORY:
        call = workers.start(free_memory, handle, (<Native>parent).handle, parent)
    else:
        call = workers.start(destroy, handle, kind, parent)
    if ahead < workers.most_threads:
        call.wait(now() + (PATIENCE if alone else PATIENCE_BEHIND_OTHERS))
    for_lists.collect()
    for_others.collect()


cdef bint catch_up(Workers workers, size_t unfinished, uint64_t deadline) except -1:
    """Wait until at most `unfinished` releases are left. Returns False at the deadline."""
    while not workers.wait_until_at_most(unfinished, min(deadline, now() + SLICE)):
        PyErr_CheckSignals()
        if now() >= deadline:
            return False
    return True


def finish_late_releases(uint64_t nanoseconds) -> None:
    """Wait up to `nanoseconds` for the late releases, and for the releases of their parents."""
    lock_until_return(CORE)
    cdef uint64_t deadline = now() + nanoseconds
    cdef bint in_time = True
    while in_time and (for_lists.calls or for_others.calls) and not process.leaking:
        in_time = catch_up(for_others, 0, deadline) and catch_up(for_lists, 0, deadline) and now() < deadline
        for_lists.collect()
        for_others.collect()


def throttle_lists() -> None:
    """Before an immediate list is created, wait if too many are still being destroyed.

    Each destroy waits for a busy engine, so a loop could otherwise drop lists faster than they are destroyed.
    If the worker has been stuck for ALLOCATION_PATIENCE, this doesn't wait.
    """
    lock_until_return(CORE)
    if for_lists.queue.unfinished > MOST_LATE_LISTS:
        catch_up(for_lists, MOST_LATE_LISTS, for_lists.queue.moved_at + ALLOCATION_PATIENCE)


def allocate(make: Callable[..., _Made], *arguments: object) -> _Made:
    """Call `make`, which allocates device memory. If it runs out, wait for late releases and try again."""
    lock_until_return(CORE)
    # A loop must not drop memory faster than the driver frees it. Workers that are stuck are not waited for.
    if for_others.queue.first:
        catch_up(for_others, for_others.most_threads, for_others.queue.moved_at + ALLOCATION_PATIENCE)
    cdef bint any_late = len(for_others.calls) + len(for_lists.calls)
    try:
        return make(*arguments)
    except OutOfMemoryError:
        if not any_late:
            raise
    finish_late_releases(ALLOCATION_PATIENCE)
    return make(*arguments)
