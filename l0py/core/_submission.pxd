from l0py.core._event cimport Latch
from l0py.core._timeline cimport Batch, Probe, Recording, Stream, Timeline, Work


cdef Batch begin(Stream stream, Latch signal, tuple wait, Latch reset)
cdef int commit(Stream stream, Latch signal, tuple wait, Latch reset, bint timed, Probe probe) except -1
cdef Work execute(Timeline timeline, tuple recordings, double deadline)
cdef int forget(Recording recording) except -1
