cimport cython
from libc.stdint cimport uint64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from l0py.raw cimport capi as ze

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_cond_t:
        pass

ctypedef ze.ze_result_t (*Function)(size_t first, uint64_t second) noexcept nogil


cdef struct Job:
    Function function
    size_t first
    uint64_t second
    ze.ze_result_t result
    bint ended
    Job* next


cdef struct JobQueue:
    pthread_cond_t arrived
    Job* first  # The jobs that no thread has taken yet.
    Job* last
    size_t unfinished  # The number of jobs that are waiting or running.
    uint64_t ended
    uint64_t moved_at  # When a thread last took a job.


@cython.final
cdef class Workers:
    cdef JobQueue queue
    cdef size_t threads
    cdef size_t most_threads
    cdef set calls  # The Calls that `collect` hasn't released yet.
    cdef uint64_t collected_at  # The number of jobs that had ended at the last `collect`.

    cdef Call start(self, Function function, size_t first, uint64_t second, object needs)
    cdef int collect(self) except -1
    cdef bint wait_until_at_most(self, size_t unfinished, uint64_t deadline) noexcept


@cython.final
cdef class Call:
    cdef Job job
    cdef object needs

    cdef bint wait(self, uint64_t deadline) noexcept


cdef inline uint64_t now() noexcept nogil:
    """The monotonic time in nanoseconds, which is the unit of every time and deadline here."""
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * 1_000_000_000ULL + time.tv_nsec
