cimport cython

from l0py.core._resource cimport Resource
from l0py.core.sync._command cimport EventState
from l0py.core.sync._timeline cimport Step, Work


@cython.final
cdef class Fence(Resource):
    cdef Work work  # Set if the lists had no events and went straight to the driver. `native` is its fence.
    cdef Step step  # Otherwise, the last step of the execution.
    cdef EventState event  # The hidden event that commands wait for instead. The first such wait makes it.

    cdef Work submitted_work(self, double deadline)
    cdef bint is_held(self) except -1
    cdef EventState as_event(self)
