"""A Level Zero context."""

cimport cython
from libc.stdint cimport uint32_t

from l0py.backends._interface cimport NativeContext
from l0py.backends.level_zero cimport _releases as releases
from l0py.backends.level_zero._calls cimport describe, device_handle, ok
from l0py.raw cimport capi as ze

from typing import TYPE_CHECKING

from l0py.backends.level_zero import _commands, _event, _memory, _module, _queries, _queue, _releases, _waits
from l0py.backends.level_zero._editor import editor_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    from l0py.backends._device import NativeDevice


@cython.final
@cython.no_gc
cdef class ContextHandle(NativeContext):
    """Owns the driver's context, and is the parent that the back end's other objects keep alive.

    They can't refer to Context instead, because that owns event pools, and the references would form a cycle.
    """

    cdef object owner
    cdef bint borrowed

    def __init__(self, devices: Sequence[NativeDevice], size_t borrowed, owner: object) -> None:
        cdef ze.ze_context_desc_t desc
        cdef ze.ze_context_handle_t handle = <ze.ze_context_handle_t>borrowed
        cdef ze.ze_driver_handle_t driver = <ze.ze_driver_handle_t><size_t>devices[0].driver_handle
        cdef uint32_t i, count = len(devices)
        cdef bytearray room = bytearray(count * sizeof(void*))
        cdef ze.ze_device_handle_t* handles = <ze.ze_device_handle_t*><char*>room
        if not borrowed:
            for i in range(count):
                handles[i] = device_handle(devices[i])
            describe(desc, ze.ZE_STRUCTURE_TYPE_CONTEXT_DESC)
            # For all devices, both calls give the same context, but the loader's leak checker counts only
            # zeContextCreate.
            if {device.handle for device in devices} >= set(_queries.devices(<size_t>driver)):
                ok(self, ze.zeContextCreate(driver, &desc, &handle), "zeContextCreate")
            else:
                ok(self, ze.zeContextCreateEx(driver, &desc, count, handles, &handle), "zeContextCreateEx")
        self.borrowed = borrowed != 0
        self.owner = owner
        self.handle = <size_t>handle

    def __dealloc__(self):
        if not self.borrowed:
            releases.release(releases.CONTEXT, self.handle, None)


@cython.final
cdef class Context(NativeContext):
    cdef ContextHandle parent
    cdef object waiter
    cdef object events

    def __init__(self, devices: Sequence[NativeDevice], borrowed: int = 0, owner: object = None) -> None:
        self.parent = ContextHandle(devices, borrowed, owner)
        self.handle = self.parent.handle
        self.waiter = _waits.Waiter(self.parent, devices)
        self.events = _event.EventSource(self.waiter)

    def root(self):
        return self.parent

    def alloc(self, device, kind, nbytes, alignment):
        return _releases.allocate(_memory.Allocation, self.parent, device, kind, nbytes, alignment)

    def borrow(self, address, nbytes, owner):
        return _memory.borrow(self.parent, address, nbytes, owner)

    def build(self, device, codes, options):
        return _module.Module(self.parent, device, codes, options, False)

    def load_native(self, device, binary, options):
        return _module.Module(self.parent, device, (binary,), options, True)

    def create_list(self, device, group, in_order):
        return _commands.List(self.parent, self.events, device, group, in_order)

    def create_mutable_list(self, device, group, in_order):
        editor = editor_for(self.parent, device) if group.compute else None
        native = _commands.List(self.parent, self.events, device, group, in_order, mutable=editor is not None)
        return native, editor

    def create_immediate_list(self, device, group, index, priority, in_order):
        _releases.throttle_lists()
        return _commands.List(self.parent, self.events, device, group, in_order, index, priority)

    def create_queue(self, device, group, index, priority):
        return _queue.Queue(self.waiter, device, group, index, priority)

    def create_event(self, timestamp):
        return self.events.reusable(timestamp)

    def create_image(self, device, extent, layers, format):
        return _releases.allocate(_memory.Image, self.parent, device, extent, layers, format)

    def create_sampler(self, device, addressing, filter, normalized):
        return _memory.Sampler(self.parent, device, addressing, filter, normalized)
