cimport cython
from cpython.ref cimport PyObject

from l0py.backends._interface cimport Launch
from l0py.core.program._arguments cimport KernelHandle, Packed
from l0py.core._resource cimport Resource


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
    """Its name in the module."""
    cdef readonly object signature
    """Its parameters and required sizes, as the module declares them."""
    cdef readonly object properties
    """What the driver reports of the compiled kernel, such as its use of memory."""
    cdef readonly object device
    """The device that it was built for."""

    cdef KernelHandle open(self)


@cython.final
cdef class Binding:
    cdef KernelHandle kernel_handle
    cdef Packed packed
    cdef size_t launches
    # How its sizes were asked for, which an update of some of them goes by.
    cdef object global_size
    cdef bint has_group_size
    cdef bint round_up

    cdef int take_own_handle(self) except -1


@cython.final
cdef class BoundKernel(Resource):
    cdef Binding binding
    cdef KernelHandle kernel_handle  # The kernel's own, though the binding may move to a twin.


cdef Binding bind(
    KernelHandle handle, tuple args, groups, global_size, group_size, uses, cooperative, round_up,
    global_offset,
)
cdef int check_cooperative(KernelHandle handle, Launch* launch) except -1
cdef KernelHandle prepare(
    KernelHandle handle, PyObject** values, Py_ssize_t count, const Options* options, Packed* packed
)
