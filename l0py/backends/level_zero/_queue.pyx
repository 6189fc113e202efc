"""Queues and fences."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native, NativeContext, NativeFence, NativeQueue
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.backends.level_zero cimport _releases as releases
from l0py.backends.level_zero._calls cimport context_handle, describe, device_handle, ok
from l0py.backends.level_zero._waits cimport Wait, Waiter, describe_wait, end_wait
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from l0py.backends._device import NativeDevice
    from l0py.properties import QueueGroup

PRIORITIES: dict[str, int] = {
    "low": ze.ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_LOW,
    "normal": ze.ZE_COMMAND_QUEUE_PRIORITY_NORMAL,
    "high": ze.ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH,
}


cdef void** gather(bytearray room, tuple natives) except NULL:
    """Return the objects' handles as a C array in `room`. It is valid until `room` is used again."""
    cdef Py_ssize_t i, missing = (len(natives) + 1) * sizeof(void*) - len(room)
    if missing > 0:
        room.extend(bytes(missing))
    cdef void** handles = <void**><char*>room
    for i in range(len(natives)):
        handles[i] = <void*>(<Native>natives[i]).handle
    return handles


cdef ze.ze_command_queue_desc_t describe_queue(group, index, priority) except *:
    cdef ze.ze_command_queue_desc_t desc
    describe(desc, ze.ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC)
    desc.ordinal = group.ordinal
    desc.index = index
    desc.mode = ze.ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS
    desc.priority = PRIORITIES[priority]
    return desc


cdef ze.ze_result_t synchronize(size_t fence, uint64_t nanoseconds) noexcept nogil:
    return ze.zeFenceHostSynchronize(<ze.ze_fence_handle_t>fence, nanoseconds)


@cython.final
@cython.no_gc
cdef class Fence(NativeFence):
    cdef Queue queue
    cdef Wait waiting

    def __dealloc__(self):
        lock_until_return(CORE)
        if self.handle:
            end_wait(self.queue.waiter, &self.waiting)
            self.queue.take_back(self.handle)

    cpdef bint wait(self, uint64_t nanoseconds) except -1:
        return self.queue.waiter.wait(&self.waiting, nanoseconds)


@cython.final
@cython.no_gc
cdef class Queue(NativeQueue):
    cdef NativeContext context
    cdef Waiter waiter
    cdef list spare  # The handles of fences that nothing waits for.
    cdef size_t first_spare  # One more such handle, or 0. A loop that executes and waits needs no other.
    cdef bytearray room

    def __init__(
        self, Waiter waiter, device: NativeDevice, group: QueueGroup, index: int, priority: str
    ) -> None:
        cdef NativeContext context = waiter.context
        cdef ze.ze_command_queue_desc_t desc = describe_queue(group, index, priority)
        cdef ze.ze_command_queue_handle_t handle = NULL
        self.spare = []
        self.room = bytearray()
        ok(
            context,
            ze.zeCommandQueueCreate(context_handle(context), device_handle(device), &desc, &handle),
            "zeCommandQueueCreate",
        )
        self.context, self.waiter = context, waiter
        self.handle = <size_t>handle

    def __dealloc__(self):
        if self.handle and not process.leaking:
            if self.first_spare:
                ze.zeFenceDestroy(<ze.ze_fence_handle_t>self.first_spare)
            for fence in self.spare:
                ze.zeFenceDestroy(<ze.ze_fence_handle_t><size_t>fence)
            releases.release(releases.QUEUE, self.handle, self.context)

    def share(self):
        process.exit_may_block = True

    cdef int take_back(self, size_t fence) except -1:
        if self.first_spare:
            self.spare.append(fence)
        else:
            self.first_spare = fence
        return 0

    cpdef NativeFence execute(self, tuple lists):
        cdef ze.ze_command_queue_handle_t queue = <ze.ze_command_queue_handle_t>self.handle
        cdef ze.ze_command_list_handle_t* handles = <ze.ze_command_list_handle_t*>gather(self.room, lists)
        cdef uint32_t count = len(lists)
        cdef ze.ze_fence_desc_t desc
        cdef ze.ze_fence_handle_t handle = NULL
        cdef ze.ze_result_t result
        cdef Fence fence = Fence.__new__(Fence)
        fence.queue = self
        if self.first_spare:
            fence.handle, self.first_spare = self.first_spare, 0
        elif self.spare:
            fence.handle = self.spare.pop()
        if fence.handle:
            handle = <ze.ze_fence_handle_t>fence.handle
            ok(self.context, ze.zeFenceReset(handle), "zeFenceReset")
        else:
            describe(desc, ze.ZE_STRUCTURE_TYPE_FENCE_DESC)
            ok(self.context, ze.zeFenceCreate(queue, &desc, &handle), "zeFenceCreate")
            fence.handle = <size_t>handle
        describe_wait(&fence.waiting, synchronize, "zeFenceHostSynchronize", fence.handle)
        with nogil:
            result = ze.zeCommandQueueExecuteCommandLists(queue, count, handles, handle)
        ok(self.context, result, "zeCommandQueueExecuteCommandLists")
        return fence
