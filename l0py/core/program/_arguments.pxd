cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_CheckExact
from cpython.ref cimport PyObject
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from l0py.backends._interface cimport Argument, Launch, Native, NativeKernel, NativeMemory
from l0py.core._resource cimport ContextScope, Guard
from l0py.core.memory._buffer cimport Buffer


cdef extern from "_integers.h":
    # It takes an exact int, and returns False if that needs more than 64 bits.
    bint read_integer "l0py_read_integer"(PyObject* value, int64_t* result) noexcept


cdef type FLOAT32  # These are NumPy's scalar types, whose value follows the object's header.
cdef type INT32


cdef enum Takes:
    INTEGER
    FLOAT
    DOUBLE
    VALUE  # Any other value: l0py.spirv converts it.
    BUFFER
    LOCAL_SIZE
    OBJECT


cdef struct Slot:
    Takes takes
    uint32_t size
    int64_t lowest
    int64_t highest
    uint32_t elements  # The dtypes that a buffer may have, as a mask of `Buffer.element` bits.
    bint may_write
    size_t misalignment  # The address bits that must be zero.


cdef struct Packed:
    Launch launch
    uint64_t reach
    bint large
    PyObject* extents  # For a checked kernel, a list of what its pointers may reach. Otherwise NULL.


@cython.final
cdef class Local:
    cdef readonly size_t nbytes
    """The number of bytes that each work-group gets."""


@cython.final
cdef class KernelHandle(Guard):
    cdef NativeKernel native
    cdef Native variables
    cdef ContextScope scope
    cdef uint64_t reach
    cdef readonly object device
    cdef readonly object signature
    cdef readonly object properties
    cdef object checker  # A Checker if the kernel is a checked one, and otherwise None.
    cdef object make_twin
    cdef object make_large
    cdef KernelHandle large
    cdef uint64_t holder  # The serial of the last Holdings that it was added to, as in `Native.holder`.
    cdef bint kept  # A command block has stored a launch of it, and may encode that later.
    cdef bint shared  # Other code has its handle, and what that code sets on it applies to launches.
    cdef KernelHandle stand_in  # An unshared copy, for the launches that were stored before this was shared.
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef bint plain  # It isn't checked, and takes only buffers, local memory, integers, floats and doubles.
    cdef uint64_t local_room  # The bytes of local memory that the kernel leaves for its Local arguments.
    cdef uint64_t max_group_size
    cdef uint64_t max_group_shape[3]
    cdef uint64_t max_groups[3]
    cdef uint64_t required[3]
    cdef uint64_t suggested_for[3]
    cdef uint64_t suggestion[3]


cdef bint pack_number(const Slot* slot, value, Argument* argument) except -1
cdef int pack_arguments(
    KernelHandle handle, PyObject** values, Py_ssize_t count, object uses, Packed* packed
) except -1
cdef void unpack(Packed* packed) noexcept
cdef object refusal(KernelHandle handle, str problem)


cdef inline bint pack_plain_number(const Slot* slot, PyObject* value, Argument* argument) noexcept:
    # Pack the most common numbers without running Python code. Returns False for any other, valid or not.
    cdef int64_t integer
    cdef double number
    cdef float single
    if slot.takes == INTEGER:
        if PyLong_CheckExact(<object>value):
            if not read_integer(value, &integer):
                return False
        elif <PyObject*>value.ob_type == <PyObject*>INT32:
            integer = (<int32_t*>(value + 1))[0]
        else:
            return False
        argument.word = integer
        return slot.lowest <= integer <= slot.highest
    if <PyObject*>value.ob_type == <PyObject*>FLOAT32:
        number = (<float*>(value + 1))[0]
    elif PyFloat_Check(<object>value):
        number = PyFloat_AS_DOUBLE(<object>value)
    else:
        return False
    if slot.takes == DOUBLE:
        memcpy(&argument.word, &number, 8)
        return True
    single = <float>number
    memcpy(&argument.word, &single, 4)
    return fabs(number) <= FLT_MAX


cdef inline bint is_plain_buffer(KernelHandle handle, const Slot* slot, Buffer buffer) noexcept:
    # Return whether the buffer suits the parameter, so that no error or warning is due.
    return not (
        buffer.scope is not handle.scope
        or not buffer.reach & handle.reach
        or not buffer.element & slot.elements
        or buffer.readonly & slot.may_write
        or ((<NativeMemory>buffer.native).address + buffer.offset) & slot.misalignment
    )
