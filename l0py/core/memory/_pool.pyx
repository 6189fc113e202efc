"""Memory pools, which keep released memory for later allocations.

A *block* is one allocation from the driver. Idle blocks of one size lie on a *shelf*, which is a free list.
Each buffer gets a new native object for its block, and that object has the only reference to the block's
Lease. Every user of the memory holds the native object: a slice, a NumPy view, a DLPack capsule, a bound
launch, and recorded, held or unfinished work. So the Lease is destroyed when the last user goes.

Invariant: a block is either on a shelf or in one Lease, and only that Lease's destructor puts it back.

While a Stock's shelves and counts change, nothing calls a driver, runs Python code or drops a last reference.
So no other thread, finalizer or signal handler ever finds them half changed.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from l0py.backends._interface cimport NativeMemory
from l0py.backends._locks cimport CORE, disown, lock_until_return
from l0py.core._resource cimport Resource
from l0py.core.memory._buffer cimport Buffer, new_contents

from typing import TYPE_CHECKING

import numpy as np

from l0py._errors import OutOfMemoryError, UnsupportedError
from l0py.core.device._device import native_device
from l0py.core.memory import _allocation
from l0py.core.memory._elements import checked_layout, element_bit
from l0py.core.sync._housekeeping import collect

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from l0py.core._state import ContextState
    from l0py.core.device._device import Device
    from l0py.core.memory._allocation import Kind
    from l0py.core.memory._elements import Shape

cdef enum:
    SMALLEST_BLOCK = 256
    SIZES_PER_DOUBLING = 8  # So a block is at most an eighth larger than its buffer.
    # Larger sizes aren't rounded up, since that could cross the size at which kernels need 64-bit offsets.
    LARGEST_ROUNDED = 1 << 30
    MOST_AXES = 32

cdef type DTYPE = type(np.dtype)  # Each dtype's class is an instance of it.


@cython.final
cdef class Element:
    """A dtype that has been checked, and that has no fields or axes of its own."""

    cdef object dtype
    cdef size_t size
    cdef uint32_t bit


@cython.final
cdef class Place:
    """A valid combination of memory kind, device and alignment, with a shelf for each block size."""

    cdef str kind
    cdef object device
    cdef size_t alignment
    cdef uint64_t reach
    cdef size_t largest_rounded
    cdef dict shelves

    cdef size_t block_size(self, size_t nbytes) noexcept:
        cdef size_t step = SMALLEST_BLOCK, size
        while nbytes // step >= 2 * SIZES_PER_DOUBLING:
            step *= 2
        size = (max(nbytes, <size_t>1) + step - 1) // step * step
        return size if size <= self.largest_rounded else nbytes


@cython.final
cdef class Stock:
    """A pool's shelves and byte counts. Leases refer to it, so it can outlive the Pool."""

    cdef object __weakref__
    cdef dict places
    cdef size_t idle
    cdef size_t used
    cdef bint closed

    cdef Lease take(self, list shelf, size_t size):
        """A lease on an idle block, or None."""
        cdef Lease lease = Lease.__new__(Lease)
        if not shelf:
            return None
        lease.block = shelf.pop()
        self.idle -= size
        self.used += size
        lease.stock, lease.shelf, lease.size = self, shelf, size
        return lease

    cdef Lease add(self, NativeMemory block, list shelf, size_t size):
        """Return a lease on a new block. If `shelf` is None, the block is freed when the lease ends."""
        cdef Lease lease = Lease.__new__(Lease)
        self.used += size
        lease.stock, lease.block, lease.shelf, lease.size = self, block, shelf, size
        return lease

    def free_idle(self) -> int:
        """Free the idle blocks, and return their total size in bytes."""
        lock_until_return(CORE)
        cdef Place place
        cdef Lease lease
        cdef size_t freed = 0
        for place in self.places.copy().values():
            for size, shelf in place.shelves.copy().items():
                for _ in range(len(shelf)):
                    lease = self.take(shelf, size)
                    if lease is not None:
                        lease.shelf = None
                        freed += lease.size
        return freed


@cython.final
@cython.no_gc
cdef class Lease:
    """The use of a block by one buffer and all that is made from it."""

    cdef Stock stock
    cdef NativeMemory block
    cdef list shelf
    cdef size_t size

    def __dealloc__(self):
        lock_until_return(CORE)
        cdef Stock stock = self.stock
        if stock is None:
            return
        stock.used -= self.size
        if self.shelf is not None and not stock.closed:
            self.shelf.append(self.block)
            stock.idle += self.size


cdef dict elements = {}  # Cached Elements, keyed by the `dtype` argument as the caller gave it.


cdef Element known_element(dtype):
    if type(dtype) is type or type(dtype) is str or type(type(dtype)) is DTYPE and dtype.isbuiltin:
        return elements.get(dtype)
    return None


cdef Element new_element(given, dtype):
    cdef Element element = Element.__new__(Element)
    element.dtype, element.size, element.bit = dtype, dtype.itemsize, element_bit(dtype)
    # NumPy has a fixed number of these, so the table stays small.
    if np.dtype(given).isbuiltin and (type(given) is type or type(given) is str or given is dtype):
        elements[given] = element
    return element


cdef size_t plain_size(tuple axes, size_t nbytes) except? 0:
    """Return an array's size in bytes, given its item size, or 0 if the shape needs the full checks."""
    if len(axes) > MOST_AXES:
        return 0
    for axis in axes:
        if type(axis) is not int or not 0 < axis < 1 << 31 or nbytes >> 31:
            return 0
        nbytes *= <size_t>axis
    return nbytes


@cython.final
cdef class Pool(Resource):
    """A memory pool, which reuses the memory of released buffers. It comes from `Context.pool`."""

    cdef object state
    cdef Stock stock

    def alloc(
        self,
        shape: Shape,
        dtype: DTypeLike,
        kind: Kind = "device",
        *,
        device: Device | None = None,
        alignment: int = 0,
    ) -> Buffer:
        """Allocate a buffer with undefined contents. The arguments are those of `Context.alloc`.

        The memory returns to the pool once the buffer and its views are closed or collected, and all work
        that uses it has finished. This call never waits for such work. It raises `OutOfMemoryError` if
        neither the pool nor the driver has enough memory free.
        """
        lock_until_return(CORE)
        state = self.state
        self.open_native()
        cdef Buffer buffer = Buffer.__new__(Buffer)
        cdef Element element = known_element(dtype)
        if element is not None:
            buffer.shape = shape if type(shape) is tuple else (shape,)
            buffer.nbytes = plain_size(buffer.shape, element.size)
        if not buffer.nbytes:
            buffer.shape, checked, buffer.nbytes = checked_layout(shape, dtype)
            element = new_element(dtype, checked)
        cdef Place place = self.place(state, kind, device, alignment)
        cdef Lease lease = self.lease(state, place, buffer.nbytes)
        disown(lease)
        cdef NativeMemory memory = lease.block.lend(lease)
        buffer.adopt(memory, state.scope, place.reach)
        buffer.state, buffer.kind, buffer.device = state, place.kind, place.device
        buffer.dtype, buffer.element = element.dtype, element.bit
        buffer.contents = new_contents(buffer.nbytes, True)
        buffer.large = lease.size > LARGEST_ROUNDED and memory.is_large()
        return buffer

    cdef Place place(self, state, kind, device, alignment):
        cdef Place place = None
        if device is not None:
            state.choose(device)
        if type(kind) is str and type(alignment) is int:
            place = self.stock.places.get((kind, device, alignment))
        if place is not None:
            return place
        place = Place.__new__(Place)
        place.device = state.choose(device)
        _allocation.check_place(place.device, kind, alignment)
        place.kind, place.alignment, place.shelves = str(kind), alignment, {}
        place.reach = state.reach(place.device, place.kind)
        place.largest_rounded = min(LARGEST_ROUNDED, place.device.properties.max_alloc_size)
        # The default device has one set of shelves, whether or not it is named.
        place = self.stock.places.setdefault((place.kind, place.device, place.alignment), place)
        return self.stock.places.setdefault((place.kind, device, place.alignment), place)

    cdef Lease lease(self, state, Place place, size_t nbytes):
        cdef size_t size = place.block_size(nbytes)
        cdef list shelf = place.shelves.get(size)
        if shelf is None:
            shelf = place.shelves.setdefault(size, [])
        cdef Lease lease = self.stock.take(shelf, size)
        if lease is None:
            _allocation.check_size(place.device, nbytes)
            _allocation.collect_before(size)
            lease = self.stock.take(shelf, size)
        if lease is not None:
            return lease
        try:
            return self.stock.add(new_block(state, place, size), shelf, size)
        except OutOfMemoryError:
            pass
        # The buffer may still fit without the rounding, or in memory that finished work has released
        # meanwhile.
        collect(True)
        nbytes = max(nbytes, <size_t>1)
        try:
            return self.stock.add(new_block(state, place, nbytes), shelf if nbytes == size else None, nbytes)
        except OutOfMemoryError as error:
            remedy = (
                f". The pool has {self.used:,} bytes in use and never waits for work. "
                "If unfinished work holds them, call synchronize() and try again"
            )
            raise _allocation.lack_of_memory(error, place.device, place.kind, nbytes, remedy) from None

    @property
    def handle(self) -> int:
        """Always raises `UnsupportedError`, because a pool is no object of the driver's."""
        self.open_native()
        raise UnsupportedError("A Pool has no handle, as the driver knows nothing of it. Use a buffer's.")

    @property
    def size(self) -> int:
        """The number of bytes that the pool has allocated from the driver, whether in use or idle."""
        lock_until_return(CORE)
        self.open_native()
        return self.stock.used + self.stock.idle

    @property
    def used(self) -> int:
        """The number of the pool's bytes that buffers, views or unfinished work still use."""
        lock_until_return(CORE)
        self.open_native()
        collect()
        return self.stock.used

    def trim(self) -> int:
        """Give the idle memory back to the driver, without waiting for work. Returns the bytes freed."""
        self.open_native()
        collect(True)
        return self.stock.free_idle()

    def close(self) -> None:
        """Release the pool and free its idle memory, without waiting for work.

        Its buffers stay usable, and the memory of each is freed when that buffer is released.
        """
        lock_until_return(CORE)
        if self.stock is None:
            return
        self.stock.closed = True
        Resource.close(self)
        self.state = None
        self.stock.free_idle()

    def __del__(self):
        self.close()

    def _describe(self):
        return f"with {self.stock.used:,} of {self.stock.used + self.stock.idle:,} bytes in use"


cdef NativeMemory new_block(state, Place place, size_t size):
    return _allocation.or_after_trim(
        state.native.alloc, native_device(place.device), place.kind, size, place.alignment
    )


def new_pool(state: ContextState) -> Pool:
    cdef Pool pool = Pool.__new__(Pool)
    pool.state, pool.stock = state, Stock.__new__(Stock)
    pool.stock.places = {}
    pool.adopt(state.native, state.scope, 0)
    _allocation.stocks[id(pool.stock)] = pool.stock
    return pool
