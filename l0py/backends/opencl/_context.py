"""An OpenCL context, which creates the back end's memory, modules, lists, queues and events."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyopencl as cl

from l0py.backends._device import NativeDevice
from l0py.backends._interface import NativeContext, NativeMemory
from l0py.backends.opencl import _memory, _module
from l0py.backends.opencl._commands import KeepAlive, Queue
from l0py.backends.opencl._driver import translated
from l0py.backends.opencl._images import Image, Sampler
from l0py.backends.opencl._list import List
from l0py.backends.opencl._stream import CommandStream, Event
from l0py.backends.opencl._traits import DeviceTraits
from l0py.properties import ImageFormat, QueueGroup


class Context(NativeContext):
    def __init__(self, context: cl.Context, devices: Sequence[DeviceTraits], owner: object) -> None:
        self.cl = context
        self.handle = context.int_ptr
        self._devices = devices
        self._owner = owner
        self._service_queues: dict[int, cl.CommandQueue] = {}
        self._keep_alive = KeepAlive(context, self._service_queues)

    @translated()
    def _service_queue(self, device: DeviceTraits) -> cl.CommandQueue:
        """A queue that never has to wait for the user's work."""
        if device.handle not in self._service_queues:
            self._service_queues.setdefault(device.handle, cl.CommandQueue(self.cl, device.cl))
        return self._service_queues[device.handle]

    def alloc(self, device: NativeDevice, kind: str, nbytes: int, alignment: int) -> NativeMemory:
        own = cast(DeviceTraits, device)
        if own.addressable:
            return _memory.allocate(own.budget, nbytes, alignment)
        return _memory.PlainBuffer(self, self._service_queue(own), own.budget, nbytes)

    def borrow(self, address: int, nbytes: int, owner: object) -> tuple[NativeMemory, str, int] | None:
        if not all(device.addressable for device in self._devices):
            return None
        return _memory.ProcessMemory(address, owner), "host", 0

    def build(self, device: NativeDevice, codes: Sequence[bytes], options: str) -> _module.Module:
        return _module.build(self, cast(DeviceTraits, device), codes, options)

    def load_native(self, device: NativeDevice, binary: bytes, options: str) -> _module.Module:
        return _module.load_native(self, cast(DeviceTraits, device), binary, options)

    @translated()
    def _stream(self, device: NativeDevice) -> tuple[int, CommandStream]:
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        own = cast(DeviceTraits, device)
        queue = cl.CommandQueue(self.cl, own.cl, profiling)
        return queue.int_ptr, CommandStream(queue.int_ptr, own.queue_depth)

    def create_list(self, device: NativeDevice, group: QueueGroup, in_order: bool) -> List:
        return List(0, None, self)

    def create_immediate_list(
        self, device: NativeDevice, group: QueueGroup, index: int, priority: str, in_order: bool
    ) -> List:
        return List(*self._stream(device), self)

    def create_queue(self, device: NativeDevice, group: QueueGroup, index: int, priority: str) -> Queue:
        return Queue(*self._stream(device), self)

    def create_event(self, timestamp: bool) -> Event:
        return Event(timestamp)

    @translated()
    def create_image(
        self, device: NativeDevice, extent: tuple[int, ...], layers: int | None, format: ImageFormat
    ) -> Image:
        nbytes = math.prod(extent) * (layers or 1) * format.channels * np.dtype(format.dtype).itemsize
        reservation = cast(DeviceTraits, device).budget.take(nbytes, "clCreateImage")
        return Image(self.cl, extent, layers, format, (self, reservation))

    @translated()
    def create_sampler(self, device: NativeDevice, addressing: str, filter: str, normalized: bool) -> Sampler:
        return Sampler(self.cl, addressing, filter, normalized, self)
