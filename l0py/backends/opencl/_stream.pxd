from libc.stdint cimport uint32_t, uint64_t

from l0py.backends._interface cimport NativeEvent, NativeFence


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)


cdef enum:
    CALL_WORDS = 13  # What the longest clEnqueue function takes after its queue.
    OFFSET_WORD = 10  # Where a launch's three words of global offset begin.
    MAX_DEPTH = 256


cdef enum Operation:
    LAUNCH  # `target` is a KernelState. `words` has the group size, then the counts or their address.
    CALL  # `target` is a clEnqueue function, and `words` are the first `count` arguments after its queue.
    COPY_ROWS  # `words` has an address and two pitches for destination and source, then the extent.
    FILL  # `words` has an address and a size for the destination and for the pattern.
    NOTHING
    REPLAY  # `target` is the first command of a recorded list.
    # For the rest, `target` is a Flag.
    WAIT
    SIGNAL


cdef struct Failure:
    int result
    const char* function


# The state of an event or a fence.
cdef struct Flag:
    pthread_cond_t changed
    size_t references
    bint signalled
    Failure failure
    uint64_t start
    uint64_t end


cdef enum ValueKind:
    UNSET
    INLINE  # `word` holds the bytes.
    OUTSIDE  # `word` is the address of the bytes, or 0 for local memory.
    ADDRESS


cdef struct Value:
    ValueKind kind
    size_t size
    uint64_t word
    uint64_t serial


cdef struct KernelState:
    pthread_mutex_t lock
    size_t handle
    Value* current


cdef struct Command:
    Command* next
    Operation operation
    bint timed
    uint32_t count
    void* target
    const char* function
    size_t words[CALL_WORDS]
    # A launch's values follow, and then the bytes to which values or words point.


cdef struct Chain:
    Command* first
    Command* last


cdef struct Worker:
    pthread_cond_t wake
    Chain backlog
    bint closed
    bint shared  # Other code has the queue's handle, so it may hold commands that the worker didn't submit.
    size_t queue
    size_t events[MAX_DEPTH]
    const char* functions[MAX_DEPTH]
    uint32_t submitted
    uint32_t depth  # When the driver has this many commands, the worker waits for them.
    Failure failure
    uint64_t start
    uint64_t end


cdef class CommandStream:
    cdef Worker* worker
    cdef void share(self) noexcept
    cdef void submit(self, Chain* chain) noexcept
    cdef NativeFence submit_with_fence(self, Chain* chain)


cdef class Event(NativeEvent):
    cdef Flag* flag
    cdef bint timestamp


cdef Command* add_command(Chain* chain, Operation operation, void* target, size_t extra) except NULL
cdef void move_commands(Chain* destination, Chain* source) noexcept nogil
cdef void free_commands(Chain* chain) noexcept nogil
