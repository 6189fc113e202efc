"""Typed memory."""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBuffer_FillInfo, PyObject_GetBuffer
from cpython.ref cimport Py_DECREF
from libc.stdint cimport uint64_t

from l0py.backends._interface cimport NativeMemory
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport Resource

import math
from typing import TYPE_CHECKING

import numpy as np

from l0py._errors import ArgumentError
from l0py._features import missing
from l0py.core.memory._elements import checked_dtype, element_bit
from l0py.core.sync._housekeeping import wait_for_users

if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import EllipsisType
    from typing import Any, Literal, TypeAlias

    from numpy.typing import DTypeLike, NDArray

    from l0py.backends._interface import NativeModule
    from l0py.core._state import ContextState
    from l0py.core.device._device import Device

    _Index: TypeAlias = int | np.integer[Any] | slice | EllipsisType | None

cdef size_t NOWHERE = 4096  # The address of arrays that exist only for NumPy to work out a view's layout.


@cython.final
cdef class ViewBase:
    """The base of a NumPy view. It has its own claim on the memory."""

    cdef Buffer buffer
    cdef size_t address

    def __getbuffer__(self, Py_buffer* view, int flags):
        if self.buffer is None:
            raise BufferError
        PyBuffer_FillInfo(view, self, <void*>self.address, self.buffer.nbytes, self.buffer.readonly, flags)


cdef bint has_format(dtype) except -1:
    """NumPy drops the padding at a record's end from its format, and then refuses to read that back."""
    try:
        return np.asarray(memoryview(np.empty(1, dtype))).dtype == dtype
    except (RuntimeError, ValueError):
        return False


def buffer_behind(array: object) -> Buffer | None:
    """The Buffer that a NumPy array is a view of, or None."""
    while isinstance(array, (np.ndarray, memoryview)):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return (<ViewBase>array).buffer if type(array) is ViewBase else None


@cython.final
@cython.no_gc
cdef class Contents:
    """Which bytes of an allocation may have been written, for kernels that look for uninitialized reads.

    While it is `followed`, only two things have written it: copies and fills, between `start` and `end`, and
    such kernels, which mark each byte in `shadow`. Any other use that could write ends that for good.
    """

    shadow: Buffer | None


cdef Contents new_contents(size_t nbytes, bint unwritten):
    cdef Contents contents = Contents.__new__(Contents)
    contents.followed, contents.nbytes = unwritten, nbytes
    return contents


cdef Contents UNKNOWN_CONTENTS = new_contents(0, False)


@cython.final
cdef class Buffer(Resource):
    """A C-contiguous array in `device`, `host` or `shared` memory. It comes from `Context.alloc`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    kind: Literal["device", "host", "shared"]
    device: Device

    cdef Buffer part(self, size_t offset, tuple shape, object dtype):
        lock_until_return(CORE)
        cdef Buffer part = Buffer.__new__(Buffer)
        part.adopt(self.open_native(), self.scope, self.reach)
        part.state, part.kind, part.device = self.state, self.kind, self.device
        part.readonly, part.large, part.module = self.readonly, self.large, self.module
        part.contents = self.contents
        part.offset, part.shape, part.dtype = self.offset + offset, shape, dtype
        part.nbytes = math.prod(shape) * dtype.itemsize
        part.element = element_bit(dtype)
        return part

    cdef object array(self, size_t address):
        cdef ViewBase exporter = ViewBase.__new__(ViewBase)
        exporter.buffer = self.part(0, self.shape, self.dtype)
        exporter.address = address
        return np.ndarray(self.shape, self.dtype, exporter)

    cdef object host_array(self):
        self.open_native()
        if self.kind == "device":
            raise ArgumentError(
                'The host can\'t address device memory. Copy it with numpy(), or allocate with kind="shared".'
            )
        return self.array(self.address)

    cdef Buffer like(self, object array):
        """The part that `array`, a view of `self.array(NOWHERE)`, covers."""
        if not array.flags.c_contiguous:
            raise ArgumentError(
                f"That part of a buffer of shape {self.shape} isn't contiguous. Slice the first axis with a "
                "step of 1, or use copy_region()."
            )
        offset = array.__array_interface__["data"][0] - NOWHERE if array.size else 0
        return self.part(offset, array.shape, array.dtype)

    @property
    def address(self) -> int:
        """The address of the first byte, as kernels see it."""
        lock_until_return(CORE)
        cdef NativeMemory memory = self.open_native()
        if not memory.address:
            raise missing("addresses", self.device.name)
        self.contents.followed = False
        return memory.address + self.offset

    @property
    def handle(self) -> int:
        """The driver's handle, as an integer. It is valid until this object is closed."""
        lock_until_return(CORE)
        self.contents.followed = False
        return Resource.handle.__get__(self)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A buffer with no axes has no length.")
        return self.shape[0]

    def __bool__(self) -> bool:
        """The truth of its one element, read as by `numpy()`. A buffer of any other size is true."""
        return self.size != 1 or bool(self.numpy())

    def __getitem__(self, key: _Index | tuple[_Index, ...]) -> Buffer:
        """A contiguous part that shares this memory."""
        keys = key if isinstance(key, tuple) else (key,)
        for item in keys:
            # Any other index would make NumPy read the memory.
            if isinstance(item, bool) or not isinstance(
                item, (int, np.integer, slice, type(...), type(None))
            ):
                raise ArgumentError(f"A buffer takes integers and slices as indices, but got {item!r}.")
        return self.like(self.array(NOWHERE)[keys if ... in keys else (*keys, ...)])

    def view(self, dtype: DTypeLike) -> Buffer:
        """The same bytes as another type. As in NumPy, the last axis takes up a change of size."""
        array = self.array(NOWHERE)
        dtype = checked_dtype(dtype)
        try:
            array = array.view(dtype)
        except ValueError:
            raise ArgumentError(
                f"A {self.dtype} buffer of shape {self.shape} can't be viewed as {dtype}: "
                f"its last axis must hold a multiple of {dtype.itemsize} bytes."
            ) from None
        return self.like(array)

    def reshape(self, *shape: int | Sequence[int]) -> Buffer:
        """The same elements in another shape."""
        array = self.array(NOWHERE)
        try:
            array = array.reshape(*shape)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"A buffer of shape {self.shape} can't be reshaped so: {error}.") from None
        return self.like(array)

    cdef object wait(self, object timeout):
        """Waits for the commands that use this memory, and returns what is left of the timeout."""
        lock_until_return(CORE)
        native = self.open_native()
        natives = (native,) if self.module is None else (native, self.module)
        return wait_for_users(natives, self.scope, timeout)

    def numpy(self, timeout: float | None = None) -> NDArray[Any]:
        """Waits for submitted work that uses this memory, and returns a copy of it."""
        cdef Buffer own = self.part(0, self.shape, self.dtype)
        timeout = own.wait(timeout)
        # The device's copy would first move shared memory there, and the host's next read moves it back.
        if own.kind != "device" and not own.open_native().prefers_device():
            return own.host_array().copy()
        array = np.empty(own.shape, own.dtype)
        own.state.transfer(own.device, array, own, timeout)
        return array

    def item(self, *, timeout: float | None = None) -> Any:
        """Waits as `numpy()` does, and returns the buffer's one element as a Python scalar."""
        self.open_native()
        if self.size != 1:
            raise ArgumentError(
                f"item() needs a buffer of one element, but this one has the shape {self.shape}. "
                "Index it first, or copy it all with numpy()."
            )
        return self.numpy(timeout).item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.host_array(), dtype=dtype, copy=copy)

    def __getbuffer__(self, Py_buffer* view, int flags):
        # The array exports in this object's place, so that the view outlives close().
        cdef Py_buffer inner
        if flags & PyBUF_FORMAT and self.dtype.names and not has_format(self.dtype):
            raise BufferError(f"The buffer protocol has no format for {self.dtype}. Use np.asarray(buffer).")
        try:
            PyObject_GetBuffer(self.host_array(), &inner, flags)
        except ValueError as error:
            raise BufferError(str(error)) from None
        Py_DECREF(view.obj)
        view[0] = inner

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Waits for submitted work that uses this memory, and lends it out as a DLPack capsule."""
        return exports(self).export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's device type and id: the CPU wherever the host can address this memory."""
        return exports(self).dlpack_device(self)

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        """Waits for submitted work that uses this memory, and describes it for SYCL libraries."""
        return exports(self).sycl_interface(self)

    def close(self) -> None:
        """Gives up this claim, without waiting. Slices, NumPy views and work keep the memory."""
        lock_until_return(CORE)
        Resource.close(self)
        self.state, self.module, self.contents = None, None, UNKNOWN_CONTENTS

    def _describe(self):
        return f"{self.dtype} {self.shape} in {self.kind} memory"


cdef object exports(Buffer buffer):
    lock_until_return(CORE)
    state = buffer.state
    buffer.open_native()
    return state.exports()


def new_buffer(
    NativeMemory memory,
    state: ContextState,
    tuple shape: tuple[int, ...],
    dtype: np.dtype[Any],
    str kind,
    device: Device,
    uint64_t reach,
    bint readonly=False,
    module: NativeModule | None = None,
    bint unwritten=False,
) -> Buffer:
    """A buffer over all of `memory`. For a global variable, `module` is the native module that has it."""
    cdef Buffer whole = Buffer.__new__(Buffer)
    whole.adopt(memory, state.scope, reach)
    whole.state, whole.kind, whole.device, whole.readonly = state, kind, device, readonly
    whole.module = module
    whole.large = memory.is_large()
    whole.contents = new_contents(math.prod(shape) * dtype.itemsize, unwritten)
    return whole.part(0, shape, dtype)


def buffer_at(
    Buffer buffer not None, size_t address, tuple shape: tuple[int, ...], dtype: np.dtype[Any], bint readonly
) -> Buffer:
    """The array at `address`, which lies in `buffer`, as a buffer that shares its memory."""
    cdef Buffer part = buffer.part(address - buffer.address if 0 not in shape else 0, shape, dtype)
    part.readonly |= readonly
    return part


def state_of(Buffer buffer not None) -> ContextState:
    """The ContextState of an open buffer."""
    lock_until_return(CORE)
    return buffer.state


def offset_of(Buffer buffer not None) -> int:
    """The position of the buffer's first byte in its allocation."""
    return buffer.offset


cpdef note_write(Buffer buffer):
    """Notes that a copy or a fill may write any of the buffer's bytes."""
    lock_until_return(CORE)
    cdef Contents contents = buffer.contents
    if buffer.nbytes:
        contents.start = min(contents.start, buffer.offset) if contents.end else buffer.offset
        contents.end = max(contents.end, buffer.offset + buffer.nbytes)


def wait_for_buffer(Buffer buffer not None, timeout: float | None) -> None:
    """Waits for the submitted work that uses the buffer's memory."""
    buffer.wait(timeout)
