"""Every command but a launch, as data that a native list can be given now or later.

`_transfers` checks any such command, and makes every refusal. The usual copy and the usual fill are also
recognized here, without Python code. Whatever isn't plainly one of those, right or wrong, is left to it.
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
    """One with a `name` is traced.

    On a list that is out of order, `follows_all` puts it behind every earlier command, and `precedes_all`
    puts every later one behind it. With `read_when_encoded`, the driver may copy the source when it gets the
    command, so a recorded list must give it the command anew at each execution.
    """

    cdef int hold_in(self, Holdings holdings) except -1:
        raise NotImplementedError

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        """No Python code runs here, so Ctrl-C can't leave the list with half of a command."""
        raise NotImplementedError


@cython.final
cdef class Transfer(PackedTransfer):
    """`calls` names methods of a native list, with the arguments before their events.

    The first call waits, and the last signals.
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
                # The driver hears of a reset only if the event's handle has been read.
                to.barrier(None, ()) if signal is None else to.reset_event(signal)
            elif method in ("prefetch", "advise"):
                getattr(to, method)(*arguments)
            else:
                getattr(to, method)(*arguments, signal if i == last else None, () if i else wait)
        return 0


@cython.final
cdef class Copy(PackedTransfer):
    """The collector must see into this and into `Fill`, as borrowed memory can lead back to the list."""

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


cdef inline NativeMemory usual_buffer(Resource commands, value, bint written):
    """The memory of an open buffer that the list can use and that isn't empty, or None."""
    if type(value) is not Buffer:
        return None
    cdef Buffer buffer = <Buffer>value
    if buffer.scope is not commands.scope or not buffer.reach & commands.reach or not buffer.nbytes:
        return None
    return None if written and buffer.readonly else <NativeMemory>buffer.native


cdef inline bint same_type(first, second) except -1:
    return first is second or first == second


cdef HostArray usual_array(value, Buffer like):
    """The memory of a contiguous, writable array of the buffer's type and size, or None."""
    cdef Py_buffer view
    if type(value) is not ndarray or not same_type(value.dtype, like.dtype) or not value.flags.carray:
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


cdef PackedTransfer usual_copy(Resource commands, dst, src):
    """A copy between two buffers, or a buffer and an array, of one type and size. Any other gives None."""
    cdef NativeMemory into = usual_buffer(commands, dst, True), out_of = usual_buffer(commands, src, False)
    if into is None and out_of is None:
        return None
    cdef Buffer buffer = <Buffer>(src if into is None else dst)
    cdef size_t dst_offset = 0 if into is None else (<Buffer>dst).offset
    cdef size_t src_offset = 0 if out_of is None else (<Buffer>src).offset
    if into is None:
        into = usual_array(dst, buffer)
    elif out_of is None:
        out_of = usual_array(src, buffer)
    elif not same_type((<Buffer>src).dtype, buffer.dtype) or (<Buffer>src).nbytes != buffer.nbytes:
        return None
    if into is None or out_of is None:
        return None
    cdef size_t first = into.address + dst_offset, second = out_of.address + src_offset
    if max(first, second) - min(first, second) < buffer.nbytes and (
        into is out_of or into.address and out_of.address
    ):
        return None
    if buffer is dst:
        note_write(buffer)
    cdef Copy copy = Copy.__new__(Copy)
    copy.dst, copy.dst_offset, copy.src, copy.src_offset = into, dst_offset, out_of, src_offset
    copy.name, copy.nbytes, copy.timed = "copy", buffer.nbytes, True
    copy.holds_array = type(into) is HostArray or type(out_of) is HostArray
    return copy


@cython.final
cdef class NumberType:
    """The values that an element takes, as those of a kernel's parameter are described."""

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
    """Hashing a dtype is a tenth of a fill's cost, and most fills have the type of the one before."""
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
    """A fill with a plain number that the engine can make itself. Any other gives None."""
    cdef NativeMemory memory = usual_buffer(commands, dst, True)
    cdef Argument element
    if memory is None:
        return None
    cdef Buffer buffer = <Buffer>dst
    cdef NumberType kind = number_type(buffer.dtype)
    if kind is None or not (type(value) is float or type(value) is int or type(value) is kind.scalar):
        return None
    if not pack_number(&kind.slot, value, &element):
        return None
    cdef const char* pattern = <const char*>&element.word
    cdef size_t period = kind.slot.size  # It ends as the shortest: zeros are one byte.
    while period > 1 and not memcmp(pattern, pattern + period // 2, period // 2):
        period //= 2
    if not engine_can_fill(largest_pattern, period, memory.address + buffer.offset):
        return None
    note_write(buffer)
    cdef Fill fill = Fill.__new__(Fill)
    fill.dst, fill.offset, fill.pattern = memory, buffer.offset, PyBytes_FromStringAndSize(pattern, period)
    fill.name, fill.nbytes, fill.timed = "fill", buffer.nbytes, True
    return fill
