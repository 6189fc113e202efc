"""The public Buffer class: an allocation, or a part of one, with a NumPy shape and dtype."""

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

# A dummy address, for arrays that are never read and only let NumPy work out a view's layout.
cdef size_t NOWHERE = 4096


@cython.final
cdef class ViewBase:
    """The `base` of a NumPy view. It has a Buffer of its own, so the view outlives the original's close."""

    cdef Buffer buffer
    cdef size_t address

    def __getbuffer__(self, Py_buffer* view, int flags):
        if self.buffer is None:
            raise BufferError
        PyBuffer_FillInfo(view, self, <void*>self.address, self.buffer.nbytes, self.buffer.readonly, flags)


cdef bint has_format(dtype) except -1:
    """Return whether the dtype survives a round trip through the buffer protocol.

    NumPy leaves a record's trailing padding out of the format string, and then refuses to read that back.
    """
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
    """Tracks which bytes of an allocation may have been written, for the check for uninitialized reads.

    While `followed` is true, all writes are known. Copies and fills have written only between `start` and
    `end`, and kernels with that check mark each byte that they write in `shadow`. Any other use that could
    write, such as an unchecked launch, clears `followed` for good.
    """

    shadow: Buffer | None


cdef Contents new_contents(size_t nbytes, bint unwritten):
    cdef Contents contents = Contents.__new__(Contents)
    contents.followed, contents.nbytes = unwritten, nbytes
    return contents


cdef Contents UNKNOWN_CONTENTS = new_contents(0, False)


@cython.final
cdef class Buffer(Resource):
    """A C-contiguous array in `device`, `host` or `shared` memory. It comes from `Context.alloc`.

    Indexing with integers and slices gives a buffer that shares the memory, and must select a contiguous
    part. For host and shared memory, `np.asarray(buffer)` gives a NumPy view, without waiting for any work.
    """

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
        """Return the part of this buffer that `array` covers. It is a view of `self.array(NOWHERE)`."""
        if not array.flags.c_contiguous:
            raise ArgumentError(
                f"That part of a buffer of shape {self.shape} isn't contiguous. Slice the first axis with a "
                "step of 1, or use copy_region()."
            )
        offset = array.__array_interface__["data"][0] - NOWHERE if array.size else 0
        return self.part(offset, array.shape, array.dtype)

    @property
    def address(self) -> int:
        """The address of the first byte, as kernels see it.

        Raises `UnsupportedError` if the device lacks the feature `addresses`.
        """
        lock_until_return(CORE)
        cdef NativeMemory memory = self.open_native()
        if not memory.address:
            raise missing("addresses", self.device.name)
        self.contents.followed = False
        return memory.address + self.offset

    @property
    def handle(self) -> int:
        """The driver's handle of the memory, as an integer. It is valid until this buffer is closed."""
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
        """For a buffer of one element, wait as `numpy()` does and test that element. Any other is true."""
        return self.size != 1 or bool(self.numpy())

    def __getitem__(self, key: _Index | tuple[_Index, ...]) -> Buffer:
        """Return a buffer that shares a part of this memory.

        Raises `ArgumentError` unless it is contiguous.
        """
        keys = key if isinstance(key, tuple) else (key,)
        for item in keys:
            # Any other index would make NumPy read the memory.
            if isinstance(item, bool) or not isinstance(
                item, (int, np.integer, slice, type(...), type(None))
            ):
                raise ArgumentError(f"A buffer takes integers and slices as indices, but got {item!r}.")
        return self.like(self.array(NOWHERE)[keys if ... in keys else (*keys, ...)])

    def view(self, dtype: DTypeLike) -> Buffer:
        """Return a buffer that shares this memory and reads its bytes as `dtype`.

        As in NumPy, the length of the last axis changes if the item size does. Raises `ArgumentError` if that
        axis doesn't hold a whole number of the new items.
        """
        array = self.array(NOWHERE)
        dtype = checked_dtype(dtype)
        try:
            array = array.view(dtype)
        except ValueError:
            raise ArgumentError(
                f"This {self.dtype} buffer of shape {self.shape} can't be viewed as {dtype}: "
                f"its last axis must hold a multiple of {dtype.itemsize} bytes."
            ) from None
        return self.like(array)

    def reshape(self, *shape: int | Sequence[int]) -> Buffer:
        """Return a buffer that shares this memory and has another shape. As in NumPy, one axis may be -1.

        Raises `ArgumentError` if the number of elements differs.
        """
        array = self.array(NOWHERE)
        try:
            array = array.reshape(*shape)
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"A buffer of shape {self.shape} can't be reshaped as requested: {error}."
            ) from None
        return self.like(array)

    cdef object wait(self, object timeout):
        """Wait for the commands that use this memory, and return what is left of the timeout."""
        lock_until_return(CORE)
        native = self.open_native()
        natives = (native,) if self.module is None else (native, self.module)
        return wait_for_users(natives, self.scope, timeout)

    def numpy(self, timeout: float | None = None) -> NDArray[Any]:
        """Wait for all commands so far that use this memory, and return a copy of it as a NumPy array.

        Raises `WaitTimeoutError` after `timeout` seconds.
        """
        cdef Buffer own = self.part(0, self.shape, self.dtype)
        timeout = own.wait(timeout)
        # Read on the host where possible. A copy command would migrate shared memory to the device, and the
        # host's next access would migrate it back.
        if own.kind != "device" and not own.open_native().prefers_device():
            return own.host_array().copy()
        array = np.empty(own.shape, own.dtype)
        own.state.transfer(own.device, array, own, timeout)
        return array

    def item(self, *, timeout: float | None = None) -> Any:
        """Wait as `numpy()` does, and return the buffer's only element as a Python scalar.

        Raises `ArgumentError` unless the buffer has exactly one element.
        """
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
        # A NumPy array is the exporter instead of this object, so that the view outlives close().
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
        """Wait for the commands that use this memory, and export it as a DLPack capsule."""
        return exports(self).export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Return DLPack's device type and id. The type is the CPU if the host can address this memory."""
        return exports(self).dlpack_device(self)

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        """A description of this memory for SYCL libraries. Reading it waits for the commands that use it."""
        return exports(self).sycl_interface(self)

    def close(self) -> None:
        """Release the buffer. Returns at once.

        The memory is freed when no slice, NumPy view or unfinished work uses it any more.
        """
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
    """Record in `Contents` that a copy or a fill may write any of the buffer's bytes."""
    lock_until_return(CORE)
    cdef Contents contents = buffer.contents
    if buffer.nbytes:
        contents.start = min(contents.start, buffer.offset) if contents.end else buffer.offset
        contents.end = max(contents.end, buffer.offset + buffer.nbytes)


def wait_for_buffer(Buffer buffer not None, timeout: float | None) -> None:
    """Wait for the commands that use the buffer's memory."""
    buffer.wait(timeout)
