"""Transfers: all commands except launches, packed so that they can be appended now or later.

`_transfers.py` can check and pack any transfer, and raises all the errors. This module also has fast paths
for the most common copies and fills, which run no Python code. They return None for anything else, valid or
not, and the caller then turns to `_transfers.py`.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX
from libc.string cimport memcmp

from l0py.backends._interface cimport Argument, HostArray, Native, NativeEvent, NativeList, NativeMemory
from l0py.core._resource cimport Resource
from l0py.core.memory._buffer cimport Buffer, note_write
from l0py.core.program._arguments cimport DOUBLE, FLOAT, INTEGER, Slot, pack_number
from l0py.core.sync._command cimport Holdings, hold

import numpy as np

from l0py.core.memory._buffer import buffer_behind

cdef object ndarray = np.ndarray


cdef class PackedTransfer:
    """A command other than a launch, with its arguments checked. Only one with a `name` appears in traces.

    On an out-of-order list, `follows_all` puts it behind every earlier command, and `precedes_all` puts every
    later one behind it. `read_when_encoded` means that the driver may read the source during the append, so a
    recorded list must append the command again for each execution.
    """

    cdef int hold_in(self, Holdings holdings) except -1:
        raise NotImplementedError

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        """Append the transfer. This runs no Python code, so Ctrl-C can't leave half of it in the list."""
        raise NotImplementedError


@cython.final
cdef class Transfer(PackedTransfer):
    """A transfer that is a sequence of calls to a native list.

    Each item of `calls` is a method's name and its arguments, without the events. The first call gets the
    events to wait for, and the last gets the event to signal.
    """

    calls: tuple[tuple[str, tuple[object, ...]], ...]
    held: tuple[Native, ...]

    def __init__(
        self,
        tuple calls: tuple[tuple[str, tuple[object, ...]], ...],
        tuple held: tuple[Native, ...] = (),
        str name="",
        size_t nbytes=0,
        *,
        bint timed=True,
        bint follows_all=False,
        bint precedes_all=False,
        bint read_when_encoded=False,
    ) -> None:
        self.calls, self.held, self.name, self.nbytes, self.timed = calls, held, name, nbytes, timed
        self.follows_all, self.precedes_all = follows_all, precedes_all
        self.read_when_encoded = read_when_encoded
        for native in held:
            self.holds_array |= type(native) is HostArray

    cdef int hold_in(self, Holdings holdings) except -1:
        cdef Native native
        for native in self.held:
            hold(holdings, native)
        return 0

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        cdef tuple arguments
        cdef Py_ssize_t i, last = len(self.calls) - 1
        cdef str method
        for i in range(last + 1):
            method, arguments = self.calls[i]
            if method == "signal":
                if signal is not None:
                    to.signal(signal)
            elif method == "wait":
                if wait:
                    to.wait(wait)
            elif method == "reset_event":
                # The driver gets a reset only if the event's handle has been read. Otherwise it gets a
                # barrier.
                to.barrier(None, ()) if signal is None else to.reset_event(signal)
            elif method in ("prefetch", "advise"):
                getattr(to, method)(*arguments)
            else:
                getattr(to, method)(*arguments, signal if i == last else None, () if i else wait)
        return 0


@cython.final
cdef class Copy(PackedTransfer):
    """A plain copy.

    This class and `Fill` must support garbage collection, as the owner of borrowed memory can refer to the
    list.
    """

    cdef NativeMemory dst
    cdef NativeMemory src
    cdef size_t dst_offset
    cdef size_t src_offset

    cdef int hold_in(self, Holdings holdings) except -1:
        hold(holdings, self.dst)
        return hold(holdings, self.src)

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        to.copy(self.dst, self.dst_offset, self.src, self.src_offset, self.nbytes, signal, wait)
        return 0


@cython.final
cdef class Fill(PackedTransfer):
    cdef NativeMemory dst
    cdef size_t offset
    cdef bytes pattern

    cdef int hold_in(self, Holdings holdings) except -1:
        return hold(holdings, self.dst)

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        to.fill(self.dst, self.offset, self.nbytes, self.pattern, signal, wait)
        return 0


cdef inline bint is_usual_buffer(Resource commands, value, bint written) noexcept:
    """Whether it is an open buffer that the list can use and that isn't empty."""
    return type(value) is Buffer and not (
        (<Buffer>value).scope is not commands.scope or not (<Buffer>value).reach & commands.reach
        or not (<Buffer>value).nbytes or written and (<Buffer>value).readonly
    )


cdef HostArray usual_array(value, Buffer like):
    """The memory of a contiguous, writable array of the buffer's type and size, or None."""
    cdef Py_buffer view
    if type(value) is not ndarray or value.dtype != like.dtype or not value.flags.carray:
        return None
    if value.base is not None and buffer_behind(value) is not None:
        return None
    cdef HostArray memory = HostArray.__new__(HostArray)
    memory.owner = value.view()  # Its reference stops ndarray.resize() from moving the data.
    PyObject_GetBuffer(value, &view, PyBUF_STRIDES)
    memory.address = <size_t>view.buf
    cdef bint fits = <size_t>view.len == like.nbytes
    PyBuffer_Release(&view)
    return memory if fits else None


cdef inline Copy new_copy(
    NativeMemory into, size_t dst_offset, NativeMemory out_of, size_t src_offset, size_t nbytes
):
    """Returns None if the two ends overlap."""
    cdef size_t first = into.address + dst_offset, second = out_of.address + src_offset
    cdef bint comparable = into is out_of or into.address and out_of.address
    if comparable and max(first, second) - min(first, second) < nbytes:
        return None
    cdef Copy copy = Copy.__new__(Copy)
    copy.dst, copy.dst_offset, copy.src, copy.src_offset = into, dst_offset, out_of, src_offset
    copy.name, copy.nbytes, copy.timed = "copy", nbytes, True
    return copy


cdef inline Copy copy_between_buffers(Buffer dst, Buffer src):
    if src.nbytes != dst.nbytes or src.dtype is not dst.dtype and src.dtype != dst.dtype:
        return None
    return new_copy(<NativeMemory>dst.native, dst.offset, <NativeMemory>src.native, src.offset, dst.nbytes)


cdef Copy copy_with_array(Buffer buffer, value, bint into_buffer):
    cdef NativeMemory memory = <NativeMemory>buffer.native
    cdef HostArray array = usual_array(value, buffer)
    cdef Copy copy
    if array is None:
        return None
    if into_buffer:
        copy = new_copy(memory, buffer.offset, array, 0, buffer.nbytes)
    else:
        copy = new_copy(array, 0, memory, buffer.offset, buffer.nbytes)
    if copy is not None:
        copy.holds_array = True
    return copy


cdef PackedTransfer usual_copy(Resource commands, dst, src):
    """Pack a copy between two buffers, or a buffer and an array, of one dtype and size. Else return None."""
    cdef Copy copy
    if not is_usual_buffer(commands, dst, True):
        if is_usual_buffer(commands, src, False):
            return copy_with_array(<Buffer>src, dst, False)
        return None
    if is_usual_buffer(commands, src, False):
        copy = copy_between_buffers(<Buffer>dst, <Buffer>src)
    else:
        copy = copy_with_array(<Buffer>dst, src, True)
    if copy is not None:
        note_write(<Buffer>dst)
    return copy


@cython.final
cdef class NumberType:
    """Describes a dtype as a kernel parameter's Slot, so that `pack_number` can pack a fill's value."""

    cdef Slot slot
    cdef object dtype
    cdef object scalar

    def __init__(self, dtype: object) -> None:
        self.dtype, self.scalar, self.slot.size = dtype, dtype.type, dtype.itemsize
        if dtype.kind == "f":
            self.slot.takes = FLOAT if dtype.itemsize == 4 else DOUBLE
        else:
            self.slot.takes, self.slot.lowest = INTEGER, np.iinfo(dtype).min
            self.slot.highest = min(np.iinfo(dtype).max, <object>INT64_MAX)


cdef dict NUMBER_TYPES = {
    np.dtype(code): NumberType(np.dtype(code))
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}


cdef NumberType last_type = NUMBER_TYPES[np.dtype("f4")]


cdef inline NumberType number_type(dtype):
    """Return the dtype's NumberType, or None.

    The last one is cached, since hashing a dtype is a tenth of a fill's cost and most fills repeat the dtype.
    """
    global last_type
    if dtype is not last_type.dtype:
        found = NUMBER_TYPES.get(dtype)
        if found is None:
            return None
        last_type = found
    return last_type


cpdef bint engine_can_fill(size_t largest_pattern, size_t pattern_size, size_t position) noexcept:
    # Intel's 2022 driver writes a two-byte pattern in 32-bit words, even from an address between two words.
    cdef size_t alignment = 4 if pattern_size == 2 else pattern_size
    if pattern_size > largest_pattern:
        return False
    return not (pattern_size & pattern_size - 1 or position & alignment - 1)


cdef PackedTransfer usual_fill(Resource commands, size_t largest_pattern, dst, value):
    """Pack a fill with a plain number whose pattern the engine accepts. Else return None."""
    cdef Argument element
    if not is_usual_buffer(commands, dst, True):
        return None
    cdef Buffer buffer = <Buffer>dst
    cdef NativeMemory memory = <NativeMemory>buffer.native
    cdef NumberType kind = number_type(buffer.dtype)
    if kind is None or not (type(value) is float or type(value) is int or type(value) is kind.scalar):
        return None
    if not pack_number(&kind.slot, value, &element):
        return None
    cdef const char* pattern = <const char*>&element.word
    # The loop finds the shortest repeating part, such as one byte for zeros.
    cdef size_t period = kind.slot.size
    while period > 1 and not memcmp(pattern, pattern + period // 2, period // 2):
        period //= 2
    if not engine_can_fill(largest_pattern, period, memory.address + buffer.offset):
        return None
    note_write(buffer)
    cdef Fill fill = Fill.__new__(Fill)
    fill.dst, fill.offset, fill.pattern = memory, buffer.offset, PyBytes_FromStringAndSize(pattern, period)
    fill.name, fill.nbytes, fill.timed = "fill", buffer.nbytes, True
    return fill
