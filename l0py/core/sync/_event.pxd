cimport cython

from l0py.core._resource cimport Resource
from l0py.core.sync._command cimport EventState


@cython.final
cdef class Event(Resource):
    cdef EventState state
    cdef tuple alone  # `state` as the waits of a command that waits for nothing else.
    cdef readonly bint timestamp
    """Whether it was made with `timestamp=True`, which `duration` and `start_time` need."""
