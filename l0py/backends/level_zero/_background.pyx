"""Runs uninterruptible driver calls on worker threads, so that the caller can stop waiting for them.

Invariant: the object that a call `needs` stays alive until the call has ended, even if nobody waits for it.

The workers run no Python. They touch only a Job and its JobQueue, under `lock`. So they can't drop that
reference themselves, and the next `collect` does it on one of the program's threads.
"""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t
from posix.time cimport CLOCK_MONOTONIC, timespec

from l0py.backends cimport _process as process

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_condattr_t:
        pass
    int pthread_mutex_init(pthread_mutex_t* mutex, const void* attributes)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_condattr_init(pthread_condattr_t* attributes)
    int pthread_condattr_setclock(pthread_condattr_t* attributes, int clock)
    int pthread_cond_init(pthread_cond_t* condition, const pthread_condattr_t* attributes)
    int pthread_cond_signal(pthread_cond_t* condition)
    int pthread_cond_broadcast(pthread_cond_t* condition)
    int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex)
    int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline)

cdef pthread_mutex_t lock
cdef pthread_cond_t job_ended
cdef pthread_condattr_t monotonic
pthread_mutex_init(&lock, NULL)
pthread_condattr_init(&monotonic)
pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC)
pthread_cond_init(&job_ended, &monotonic)


cdef void run_first(JobQueue* queue) noexcept nogil:
    """Run the first job of the queue. The caller holds the lock, which is released during the job."""
    cdef Job* job = queue.first
    queue.first, queue.moved_at = job.next, now()
    pthread_mutex_unlock(&lock)
    job.result = job.function(job.first, job.second)
    process.count_background_calls(-1)
    pthread_mutex_lock(&lock)
    job.ended = True
    queue.unfinished -= 1
    queue.ended += 1
    pthread_cond_broadcast(&job_ended)


cdef void* work(void* argument) noexcept nogil:
    cdef JobQueue* queue = <JobQueue*>argument
    pthread_mutex_lock(&lock)
    while True:
        if queue.first:
            run_first(queue)
        else:
            pthread_cond_wait(&queue.arrived, &lock)


cdef bint await_any_end(uint64_t deadline) noexcept nogil:
    """Wait for any job to end. Returns False at the deadline. The caller holds the lock."""
    cdef timespec until
    until.tv_sec, until.tv_nsec = deadline // 1_000_000_000, deadline % 1_000_000_000
    return pthread_cond_timedwait(&job_ended, &lock, &until) == 0


@cython.final
@cython.no_gc
cdef class Workers:
    """Threads that take calls in order. Another is started when all are busy, up to `most_threads`."""

    def __init__(self, size_t most_threads) -> None:
        self.most_threads, self.calls = most_threads, set()
        pthread_cond_init(&self.queue.arrived, NULL)
        Py_INCREF(self)  # Its threads never end.

    cdef Call start(self, Function function, size_t first, uint64_t second, object needs):
        cdef Call call = Call.__new__(Call)
        cdef JobQueue* queue = &self.queue
        call.job.function, call.job.first, call.job.second, call.needs = function, first, second, needs
        self.calls.add(call)
        process.count_background_calls(1)
        pthread_mutex_lock(&lock)
        if queue.first:
            queue.last.next = &call.job
        else:
            queue.first = &call.job
        queue.last = &call.job
        queue.unfinished += 1
        if self.threads < min(queue.unfinished, self.most_threads):
            self.threads += process.start_thread(work, queue)
        if not self.threads:  # No thread could be started, so make the call on this one.
            run_first(queue)
        pthread_mutex_unlock(&lock)
        pthread_cond_signal(&queue.arrived)
        return call

    cdef int collect(self) except -1:
        """Release the objects that finished calls needed. Their destructors can start new calls."""
        cdef Call call
        cdef bint ended
        if self.collected_at == self.queue.ended:
            return 0
        self.collected_at = self.queue.ended
        for call in list(self.calls):
            pthread_mutex_lock(&lock)
            ended = call.job.ended
            pthread_mutex_unlock(&lock)
            if ended:
                self.calls.discard(call)
                call.needs = None
        return 0

    cdef bint wait_until_at_most(self, size_t unfinished, uint64_t deadline) noexcept:
        cdef bint reached
        with nogil:
            pthread_mutex_lock(&lock)
            while self.queue.unfinished > unfinished and await_any_end(deadline):
                pass
            reached = self.queue.unfinished <= unfinished
            pthread_mutex_unlock(&lock)
        return reached


@cython.final
@cython.no_gc
cdef class Call:
    cdef bint wait(self, uint64_t deadline) noexcept:
        """Wait until the deadline at most, and return whether the call has ended and so has a result."""
        cdef bint ended
        with nogil:
            pthread_mutex_lock(&lock)
            while not self.job.ended and await_any_end(deadline):
                pass
            ended = self.job.ended
            pthread_mutex_unlock(&lock)
        return ended
