cimport cython
from cpython.long cimport PyLong_CheckExact
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_CheckExact, PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t

from l0py.backends._interface cimport Launch
from l0py.core.program._arguments cimport KernelHandle, Packed, read_integer
from l0py.core._resource cimport Resource


cdef extern from "Python.h":
    PyObject* NONE "Py_None"
    PyObject* TRUE "Py_True"


cdef struct Options:
    # A launch's keyword arguments, borrowed. Each is None where it isn't given.
    PyObject* groups
    PyObject* global_size
    PyObject* group_size
    PyObject* uses
    PyObject* cooperative
    PyObject* signal
    PyObject* wait
    PyObject* round_up
    PyObject* global_offset


@cython.final
cdef class Kernel(Resource):
    cdef KernelHandle kernel_handle
    cdef readonly str name
    """The kernel's name in its module."""
    cdef readonly object signature
    """The kernel's parameters and required sizes, as its module declares them."""
    cdef readonly object properties
    """What the driver reports about the compiled kernel, such as its use of memory."""
    cdef readonly object device
    """The device that the kernel was built for."""

    cdef KernelHandle open(self)


@cython.final
cdef class Binding:
    cdef KernelHandle kernel_handle
    cdef Packed packed
    # How the caller gave the sizes. An update that changes only some of them needs this.
    cdef object global_size
    cdef bint has_group_size
    cdef bint round_up


@cython.final
cdef class BoundKernel(Resource):
    cdef Binding binding
    cdef KernelHandle kernel_handle  # The Kernel's handle, even after the binding has got one of its own.
    cdef size_t launches
    cdef bint settled  # The fast path may launch it, as it is plain and the binding's handle is final.

    cdef int count_launch(self, Binding binding) except -1


cdef Binding bind(
    KernelHandle handle, tuple args, groups, global_size, group_size, uses, cooperative, round_up,
    global_offset,
)
cdef int check_cooperative(KernelHandle handle, Launch* launch) except -1
cdef KernelHandle prepare(
    KernelHandle handle, PyObject** values, Py_ssize_t count, const Options* options, Packed* packed
)


cdef inline bint read_plain_size(PyObject* value, uint32_t* size) noexcept:
    cdef int64_t integer = 0
    if not PyLong_CheckExact(<object>value) or not read_integer(value, &integer):
        return False
    size[0] = <uint32_t>integer
    return 0 < integer <= <int64_t>UINT32_MAX


cdef inline int read_plain_sizes(PyObject* value, uint32_t* sizes) noexcept:
    # Read a positive int, or a tuple of up to three, and return how many. Returns 0 for any other value.
    cdef int i
    sizes[1] = sizes[2] = 1
    if not PyTuple_CheckExact(<object>value):
        return read_plain_size(value, sizes)
    if PyTuple_GET_SIZE(<object>value) > 3:
        return 0
    for i in range(PyTuple_GET_SIZE(<object>value)):
        if not read_plain_size(PyTuple_GET_ITEM(<object>value, i), sizes + i):
            return 0
    return PyTuple_GET_SIZE(<object>value)


cdef inline bint same_sizes(const uint32_t* sizes, const uint64_t* others) noexcept:
    return sizes[0] == others[0] and sizes[1] == others[1] and sizes[2] == others[2]


cdef inline int copy_sizes(uint32_t* sizes, const uint64_t* others) noexcept:
    sizes[0], sizes[1], sizes[2] = others[0], others[1], others[2]
    return 3


@cython.cdivision(True)
cdef inline bint pack_plain_sizes(KernelHandle handle, const Options* options, Launch* launch) noexcept:
    # Pack the most common sizes without running Python code. Returns False for any others, valid or not.
    cdef uint32_t* groups = &launch.groups[0]
    cdef uint32_t* size = &launch.group_size[0]
    cdef bint by_total = options.groups == NONE
    cdef int i, size_axes = 0
    cdef int axes = read_plain_sizes(options.global_size if by_total else options.groups, groups)
    cdef uint64_t items = 1
    if not axes or not by_total and (options.global_size != NONE or options.round_up != NONE):
        return False
    if options.group_size != NONE:
        size_axes = read_plain_sizes(options.group_size, size)
    elif handle.required[0]:
        size_axes = copy_sizes(size, handle.required)
    elif by_total and options.round_up == NONE and same_sizes(groups, handle.suggested_for):
        size_axes = copy_sizes(size, handle.suggestion)
    if not size_axes or handle.required[0] and not same_sizes(size, handle.required):
        return False
    for i in range(max(axes, size_axes)):
        if by_total:
            if groups[i] % size[i] and options.round_up != TRUE:
                return False
            groups[i] = (groups[i] - 1) // size[i] + 1
        items *= size[i]
        if size[i] > handle.max_group_shape[i] or groups[i] > handle.max_groups[i] or (
            <uint64_t>groups[i] * size[i] > UINT32_MAX
        ):
            return False
    return items <= handle.max_group_size
