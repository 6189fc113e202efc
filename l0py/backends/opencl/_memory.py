"""The process's own memory for CPUs, and plain OpenCL buffers for other devices."""

from __future__ import annotations

import ctypes
import itertools

import numpy as np
import pyopencl as cl

from l0py._errors import UnsupportedError
from l0py.backends._interface import NativeContext, NativeMemory
from l0py.backends.opencl._budget import MemoryBudget
from l0py.backends.opencl._commands import KeepAlive
from l0py.backends.opencl._driver import call, error, translated

_LARGEST_TYPE = 128  # double16
_PAGE = 4096
_LARGE = 1 << 17
_SKEWS = 1024, 3072, 2048
_large_allocations = itertools.count()


class ProcessMemory(NativeMemory):
    """Memory of this process, which `owner` keeps valid."""

    def __init__(self, address: int, owner: object) -> None:
        self.handle = self.address = address
        self._owner = owner


def allocate(budget: MemoryBudget, nbytes: int, alignment: int) -> ProcessMemory:
    """With fine-grained system SVM any memory will do, and clSVMAlloc would limit size and alignment."""
    alignment, skew = max(alignment, _LARGEST_TYPE), 0
    if nbytes >= _LARGE and alignment < _PAGE:
        # Large arrays begin 16 bytes into a page, and memcpy is four times slower on AMD processors when the
        # destination is just ahead of the source within their pages. A kernel's loads also stall on its
        # stores to another buffer at the same place in a page, so buffers take turns among several places.
        alignment, skew = _PAGE, _SKEWS[next(_large_allocations) % len(_SKEWS)] // alignment * alignment
    reservation = budget.take(nbytes, "malloc")
    try:
        storage = np.empty(nbytes + alignment, np.uint8)
    except MemoryError:
        raise error("malloc", cl.status_code.OUT_OF_HOST_MEMORY) from None
    start = storage.ctypes.data
    return ProcessMemory(start + (skew - start) % alignment, KeepAlive(storage, reservation))


class PlainBuffer(NativeMemory):
    """A cl_mem. It has no address."""

    @translated()
    def __init__(
        self, context: NativeContext, queue: cl.CommandQueue, budget: MemoryBudget, nbytes: int
    ) -> None:
        """`queue` is on the buffer's device, and never has to wait for the user's work."""
        reservation = budget.take(nbytes, "clCreateBuffer")
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, nbytes)
        self.handle = buffer.int_ptr
        self._nbytes = nbytes
        self._alignment = queue.device.mem_base_addr_align // 8
        self._context = context
        self._buffer = buffer
        self._tails: dict[int, cl.Buffer] = {}
        self._keep_alive = KeepAlive(buffer, self._tails, reservation)
        # The runtime would put off the allocation, and its failure, until the first command that uses it.
        done = cl.enqueue_migrate_mem_objects(queue, [buffer], cl.mem_migration_flags.CONTENT_UNDEFINED)
        # PyOpenCL's own waits abort the process when Python, at its exit, ends the thread that is in one.
        if result := call("clWaitForEvents", 1, ctypes.byref(ctypes.c_size_t(done.int_ptr))):
            raise error("clWaitForEvents", result)

    def lend(self, lease: object) -> PlainBuffer:
        lent = PlainBuffer.__new__(PlainBuffer)
        vars(lent).update(vars(self), _lease=lease)
        lent.handle = self.handle
        return lent

    def handle_at(self, offset: int) -> int:
        """A kernel argument for the memory from `offset` on."""
        if offset >= self._nbytes:
            return 0  # An empty slice at the end, of which a kernel can touch nothing.
        if offset not in self._tails:
            if offset % self._alignment:
                raise UnsupportedError(
                    f"A slice that starts at byte {offset} of its buffer can't be a kernel argument on this "
                    f"OpenCL device. Start it at a multiple of {self._alignment} bytes, or pass the whole "
                    "buffer and an offset."
                )
            with translated():
                self._tails.setdefault(offset, self._buffer.get_sub_region(offset, self._nbytes - offset))
        return self._tails[offset].int_ptr
