"""Level Zero's queues, events and fences on top of OpenCL.

OpenCL's events can't be reset, or waited for before they exist. So each queue and immediate list is a stream:
a backlog of commands, and a thread that feeds them to an in-order OpenCL queue and itself carries out waits
and signals when their turn comes. The driver never holds a command that is blocked.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from l0py.backends cimport _process
from l0py.backends._exit cimport skip_exit_handlers
from l0py.backends._interface cimport NativeEvent, NativeFence

from l0py.backends.opencl._driver import address_of, error


cdef extern from "_threads.h" nogil:
    bint exiting "l0py_exiting"
    void init_condition "l0py_init_condition"(pthread_cond_t*)
    int start_thread "l0py_start_thread"(void* (*)(void*) noexcept nogil, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_timedwait(pthread_cond_t*, pthread_mutex_t*, const timespec*)
    int pthread_cond_broadcast(pthread_cond_t*)
    int pthread_cond_destroy(pthread_cond_t*)
    int sched_yield()


cdef extern from "Python.h":
    int Py_AtExit(void (*)() noexcept nogil)


cdef enum:
    BILLION = 1000000000
    CL_OUT_OF_HOST_MEMORY = -6
    YIELDS = 64  # How often a thread yields before it sleeps. Waking it takes longer than a small kernel.

# This mutex guards every flag and backlog. No thread calls a driver or runs Python while holding it.
cdef pthread_mutex_t lock
cdef pthread_cond_t all_idle
cdef int busy_workers = 0
pthread_mutex_init(&lock, NULL)
init_condition(&all_idle)

include "_worker.pxi"


cdef void set_busy(int change) noexcept nogil:
    global busy_workers
    busy_workers += change
    if not busy_workers:
        pthread_cond_broadcast(&all_idle)


cdef void give_way() noexcept nogil:
    pthread_mutex_unlock(&lock)
    sched_yield()
    pthread_mutex_lock(&lock)


cdef timespec deadline_in(uint64_t nanoseconds) noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    time.tv_nsec += nanoseconds % BILLION
    time.tv_sec += nanoseconds // BILLION + time.tv_nsec // BILLION
    time.tv_nsec %= BILLION
    return time


cdef uint64_t milliseconds() noexcept nogil:
    cdef timespec time = deadline_in(0)
    return time.tv_sec * 1000 + time.tv_nsec // 1000000


cdef void stop_workers() noexcept nogil:
    """Runs last in Python's shutdown. Runtimes crash or hang if their exit handlers find kernels running."""
    global exiting
    if _process.forked:
        skip_exit_handlers()  # The handlers of Intel's runtime would wait for the parent's threads.
        return
    cdef timespec deadline = deadline_in(BILLION)
    pthread_mutex_lock(&lock)
    exiting = True
    while busy_workers:
        if pthread_cond_timedwait(&all_idle, &lock, &deadline):
            skip_exit_handlers()
            break
    pthread_mutex_unlock(&lock)


Py_AtExit(stop_workers)


cdef Flag* new_flag() except NULL:
    cdef Flag* flag = <Flag*>calloc(1, sizeof(Flag))
    if not flag:
        raise error("calloc", CL_OUT_OF_HOST_MEMORY)
    init_condition(&flag.changed)
    flag.references = 1
    return flag


cdef void release_flag(Flag* flag) noexcept nogil:
    pthread_mutex_lock(&lock)
    flag.references -= 1
    if not flag.references:
        pthread_cond_destroy(&flag.changed)
        free(flag)
    pthread_mutex_unlock(&lock)


cdef void raise_flag(Flag* flag, Failure failure, uint64_t start, uint64_t end) noexcept nogil:
    flag.signalled = True
    flag.failure = failure
    flag.start = start
    flag.end = end
    pthread_cond_broadcast(&flag.changed)


cdef Command* add_command(Chain* chain, Operation operation, void* target, size_t extra) except NULL:
    cdef Command* command = <Command*>calloc(1, sizeof(Command) + extra)
    if not command:
        raise error("calloc", CL_OUT_OF_HOST_MEMORY)
    command.operation = operation
    command.target = target
    if operation >= WAIT:
        pthread_mutex_lock(&lock)
        (<Flag*>target).references += 1
        pthread_mutex_unlock(&lock)
    cdef Chain single = Chain(command, command)
    move_commands(chain, &single)
    return command


cdef void move_commands(Chain* destination, Chain* source) noexcept nogil:
    if not source.first:
        return
    if destination.last:
        destination.last.next = source.first
    else:
        destination.first = source.first
    destination.last = source.last
    source.first = source.last = NULL


cdef void free_command(Command* command) noexcept nogil:
    if command.operation >= WAIT:
        release_flag(<Flag*>command.target)
    free(command)


cdef void free_commands(Chain* chain) noexcept nogil:
    cdef Command* command
    while chain.first:
        command = chain.first
        chain.first = command.next
        free_command(command)
    chain.last = NULL


cdef class Event(NativeEvent):
    """An event, or a fence, which is an event that is signalled once."""

    def __cinit__(self, bint timestamp=False) -> None:
        self.flag = new_flag()
        self.timestamp = timestamp

    def __dealloc__(self):
        if self.flag and not _process.leaking:
            release_flag(self.flag)

    cpdef bint wait(self, uint64_t nanoseconds) except -1:
        cdef timespec deadline
        cdef uint64_t start
        if nanoseconds:
            with nogil:
                deadline = deadline_in(nanoseconds)
                pthread_mutex_lock(&lock)
                start = milliseconds()
                for _ in range(YIELDS):
                    # On a busy machine each yield lasts a time slice, and could overrun the timeout.
                    if self.flag.signalled or milliseconds() > start + 1:
                        break
                    give_way()
                while not self.flag.signalled:
                    if pthread_cond_timedwait(&self.flag.changed, &lock, &deadline):
                        break
                pthread_mutex_unlock(&lock)
        pthread_mutex_lock(&lock)
        cdef bint signalled = self.flag.signalled
        cdef Failure failure = self.flag.failure
        pthread_mutex_unlock(&lock)
        if signalled and failure.result:
            raise error(
                failure.function.decode(),
                failure.result,
                "Its queue or immediate list has run nothing since, and never will. Make a new one.",
            )
        return signalled

    def query(self):
        return self.wait(0)

    def signal(self):
        pthread_mutex_lock(&lock)
        raise_flag(self.flag, Failure(0, NULL), 0, 0)
        pthread_mutex_unlock(&lock)

    cpdef reset(self):
        pthread_mutex_lock(&lock)
        self.flag.signalled = False
        pthread_mutex_unlock(&lock)

    def duration(self, device):
        return (self.flag.end - self.flag.start) * 1e-9

    def start_time(self, device):
        return self.flag.start * 1e-9


cdef class CommandStream:
    """The owner of a worker thread, which ends when the stream has been dropped and its commands have run."""

    def __cinit__(self, size_t queue, uint32_t depth) -> None:
        cdef Worker* worker = <Worker*>calloc(1, sizeof(Worker))
        if not worker:
            raise error("calloc", CL_OUT_OF_HOST_MEMORY)
        init_condition(&worker.wake)
        worker.queue = queue
        worker.depth = min(depth, <uint32_t>MAX_DEPTH)
        clRetainCommandQueue(queue)
        pthread_mutex_lock(&lock)
        if start_thread(work, worker) == 0:
            set_busy(1)
            self.worker = worker
        pthread_mutex_unlock(&lock)
        if not self.worker:
            clReleaseCommandQueue(queue)
            free(worker)
            raise error("pthread_create", CL_OUT_OF_HOST_MEMORY)

    def __dealloc__(self):
        if self.worker and not _process.leaking:
            pthread_mutex_lock(&lock)
            self.worker.closed = True
            pthread_cond_broadcast(&self.worker.wake)
            pthread_mutex_unlock(&lock)

    cdef void share(self) noexcept:
        pthread_mutex_lock(&lock)
        self.worker.shared = True
        pthread_mutex_unlock(&lock)

    cdef void submit(self, Chain* chain) noexcept:
        pthread_mutex_lock(&lock)
        move_commands(&self.worker.backlog, chain)
        pthread_mutex_unlock(&lock)
        pthread_cond_broadcast(&self.worker.wake)

    cdef NativeFence submit_with_fence(self, Chain* chain):
        cdef Event fence = Event()
        add_command(chain, SIGNAL, fence.flag, 0)
        self.submit(chain)
        return fence
