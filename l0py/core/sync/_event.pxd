cimport cython

from l0py.core._resource cimport Resource
from l0py.core.sync._command cimport EventState


@cython.final
cdef class Event(Resource):
    cdef EventState state
    cdef tuple alone  # `(state,)`, so that a command that waits only for this event needn't build a tuple.
    cdef readonly bint timestamp
    """Whether the event was made with `timestamp=True`, which `duration` and `start_time` need."""
