"""Captures commands, with their arguments, for a stream to run now or to replay later.

Nothing here needs the core lock. The core lets one thread at a time into a list, a queue or a kernel, and
streams and events have a mutex of their own.
"""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from l0py.backends cimport _interface, _process
from l0py.backends._interface cimport (
    Argument, Launch, Native, NativeEvent, NativeFence, NativeKernel, NativeList, NativeMemory, NativeQueue,
)
from l0py.backends.opencl._stream cimport (
    ADDRESS, CALL, COPY_ROWS, FILL, INLINE, LAUNCH, NOTHING, OFFSET_WORD, OUTSIDE, REPLAY, SIGNAL, WAIT,
    Chain, Command, Event, KernelState, Operation, CommandStream, Value, add_command, free_commands,
    move_commands, pthread_mutex_init, pthread_mutex_lock, pthread_mutex_unlock,
)

from l0py.backends.opencl._driver import address_of

ctypedef int (*Release)(size_t) noexcept nogil
cdef Release clReleaseKernel = <Release><size_t>address_of("clReleaseKernel")
cdef dict functions = {}  # The address and C name of each function. Commands point into the names.


@cython.no_gc
cdef class KeepAlive:
    """Holds PyOpenCL's objects. At exit or after a fork it leaks them, as their destructors call drivers."""

    cdef tuple objects

    def __cinit__(self, *objects: object) -> None:
        self.objects = objects

    def __dealloc__(self):
        if _process.leaking:
            Py_INCREF(self.objects)


cdef class KernelBase(NativeKernel):
    """Owns an OpenCL kernel. A stream sets its arguments just before each launch, under the kernel's lock."""

    cdef KernelState* state
    cdef uint32_t count

    def __init__(self, size_t handle, uint32_t count) -> None:
        self.handle = handle
        self.count = count
        self.state = <KernelState*>calloc(1, sizeof(KernelState) + count * sizeof(Value))
        if not self.state:
            raise MemoryError
        pthread_mutex_init(&self.state.lock, NULL)
        self.state.handle = handle
        self.state.current = <Value*>(self.state + 1)

    def __dealloc__(self):
        if _process.leaking or not self.state:
            return
        if self.state.handle != self.handle:
            clReleaseKernel(self.state.handle)
        clReleaseKernel(self.handle)
        free(self.state)

    def argument_count(self):
        return self.count

    def launch_through(self, size_t twin) -> None:
        """Launch through `twin`, a second handle of the kernel, so that other code has `handle` to itself."""
        with nogil:
            pthread_mutex_lock(&self.state.lock)
            self.state.handle = twin
            memset(self.state.current, 0, self.count * sizeof(Value))
            pthread_mutex_unlock(&self.state.lock)


cdef int capture(Value* value, const Argument* argument, char** spare) except -1:
    value.kind = INLINE
    value.size = argument.size
    if argument.kind == _interface.WORD:
        value.word = argument.word
    elif argument.kind == _interface.LOCAL:
        value.kind = OUTSIDE
    elif argument.kind == _interface.BYTES:
        value.kind = OUTSIDE
        value.size = len(<bytes>argument.owner)
        value.word = <size_t>memcpy(spare[0], <char*><bytes>argument.owner, value.size)
        spare[0] += value.size
    else:
        value.size = sizeof(void*)
        if not argument.owner:
            return 0
        value.serial = (<Native>argument.owner).serial
        value.word = (<Native>argument.owner).handle
        if argument.kind == _interface.HANDLE:
            return 0
        if (<NativeMemory>argument.owner).address:
            value.kind = ADDRESS
            value.word = (<NativeMemory>argument.owner).address + argument.word
        elif argument.word:
            value.word = (<object>argument.owner).handle_at(argument.word)
    return 0


cdef class ListBase(NativeList):
    """An immediate list if it has a stream, and otherwise a recorded one.

    An append builds its commands in `draft` and then commits them, so one that raises adds nothing.
    """

    cdef CommandStream stream
    cdef Chain recorded
    cdef Chain draft

    def __init__(self, CommandStream stream: CommandStream | None) -> None:
        self.stream = stream

    def __dealloc__(self):
        if not _process.leaking:
            free_commands(&self.recorded)
            free_commands(&self.draft)

    cdef int begin(self, tuple wait) except -1:
        if self.draft.first:
            free_commands(&self.draft)
        if wait:
            for event in wait:
                add_command(&self.draft, WAIT, (<Event?>event).flag, 0)
        return 0

    cdef int commit(self, Event signal) except -1:
        if signal is not None:
            self.draft.last.timed = signal.timestamp
            add_command(&self.draft, SIGNAL, signal.flag, 0)
        if self.stream is None:
            move_commands(&self.recorded, &self.draft)
        else:
            self.stream.submit(&self.draft)
        return 0

    cdef int launch(
        self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        cdef size_t extra = launch.count * sizeof(Value)
        cdef uint32_t i
        cdef NativeMemory counts
        cdef Command* read = NULL
        self.begin(wait)
        if launch.counts:
            counts = <NativeMemory>launch.counts
            if not counts.address:
                read = self.add_call("clEnqueueReadBuffer", (counts.handle, 0, launch.counts_offset, 12, 0))
        for i in range(launch.count):
            if launch.arguments[i].kind == _interface.BYTES:
                extra += len(<bytes>launch.arguments[i].owner)
        cdef Command* command = add_command(&self.draft, LAUNCH, (<KernelBase>kernel).state, extra)
        cdef Value* values = <Value*>(command + 1)
        cdef char* spare = <char*>(values + launch.count)
        command.count = launch.count
        for i in range(launch.count):
            capture(&values[i], &launch.arguments[i], &spare)
        for i in range(3):
            command.words[i] = launch.group_size[i]
            command.words[3 + i] = launch.groups[i]
            command.words[OFFSET_WORD + i] = launch.offset[i]
        if read:
            # The counts are read into the launch's own spare words.
            read.words[4] = command.words[6] = <size_t>&command.words[7]
        elif launch.counts:
            command.words[6] = counts.address + launch.counts_offset
        return self.commit(<Event>signal)

    cdef Command* add(self, Operation operation, tuple arguments) except NULL:
        """Draft a command with one word for each argument: an integer, or the address of a copy of bytes."""
        cdef size_t extra = 0
        for argument in arguments:
            if type(argument) is bytes:
                extra += len(<bytes>argument)
        cdef Command* command = add_command(&self.draft, operation, NULL, extra)
        cdef char* spare = <char*>(command + 1)
        for argument in arguments:
            if type(argument) is bytes:
                command.words[command.count] = <size_t>memcpy(spare, <char*>argument, len(<bytes>argument))
                spare += len(<bytes>argument)
            else:
                command.words[command.count] = argument
            command.count += 1
        return command

    cdef Command* add_call(self, str name, tuple arguments) except NULL:
        if name not in functions:
            functions.setdefault(name, (address_of(name), name.encode()))
        address, encoded = functions[name]
        cdef Command* command = self.add(CALL, arguments)
        command.target = <void*><size_t>address
        command.function = <bytes>encoded
        return command

    def call(
        self,
        str name,
        tuple arguments: tuple[int | bytes, ...],
        Event signal: NativeEvent | None,
        tuple wait: tuple[NativeEvent, ...],
    ) -> None:
        """Append a call of a clEnqueue function. `arguments` come between its queue and its wait list."""
        self.begin(wait)
        self.add_call(name, arguments)
        self.commit(signal)

    def copy_on_host(
        self,
        tuple words: tuple[int, ...],
        Event signal: NativeEvent | None,
        tuple wait: tuple[NativeEvent, ...],
    ) -> None:
        """`words` is the destination's address and two pitches, the same for the source, and the extent."""
        self.begin(wait)
        self.add(COPY_ROWS, words)
        self.commit(signal)

    def fill_on_host(
        self,
        address: int,
        nbytes: int,
        bytes pattern,
        Event signal: NativeEvent | None,
        tuple wait: tuple[NativeEvent, ...],
    ) -> None:
        self.begin(wait)
        self.add(FILL, (address, nbytes, pattern, len(pattern)))
        self.commit(signal)

    def barrier(self, Event signal, tuple wait):
        self.begin(wait)
        add_command(&self.draft, NOTHING, NULL, 0)
        self.commit(signal)

    def share(self):
        self.stream.share()

    def reset(self):
        free_commands(&self.recorded)

    cpdef NativeFence mark(self, uint64_t patience):
        self.begin(())
        return self.stream.submit_with_fence(&self.draft)


cdef class Queue(NativeQueue):
    cdef CommandStream stream
    cdef object parent

    def __init__(self, size_t handle, CommandStream stream, parent: object) -> None:
        self.handle = handle
        self.stream = stream
        self.parent = parent

    def share(self):
        self.stream.share()

    cpdef NativeFence execute(self, tuple lists):
        cdef Chain chain = Chain(NULL, NULL)
        try:
            for commands in lists:
                add_command(&chain, REPLAY, (<ListBase?>commands).recorded.first, 0)
            return self.stream.submit_with_fence(&chain)
        finally:
            free_commands(&chain)
