# The worker thread of a stream. It never runs Python.

cdef enum:
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3
    CL_PROFILING_COMMAND_START = 0x1282
    CL_PROFILING_COMMAND_END = 0x1283
    FILL_BLOCK = 65536  # A fill copies from its own first bytes. This many stay in the processor's cache.


# One type serves every clEnqueue function. Each parameter takes one integer register or stack slot, and the
# calling convention lets a function ignore surplus arguments.
ctypedef int (*Enqueue)(
    size_t, size_t, size_t, size_t, size_t, size_t, size_t,
    size_t, size_t, size_t, size_t, size_t, size_t, size_t,
) noexcept nogil
ctypedef int (*Act)(size_t) noexcept nogil
ctypedef int (*Ask)(size_t, uint32_t, size_t, void*, size_t*) noexcept nogil
ctypedef int (*SetValue)(size_t, uint32_t, size_t, const void*) noexcept nogil
ctypedef int (*SetAddress)(size_t, uint32_t, size_t) noexcept nogil
ctypedef int (*Mark)(size_t, uint32_t, void*, size_t*) noexcept nogil
ctypedef int (*Run)(
    size_t, size_t, uint32_t, size_t*, size_t*, size_t*, uint32_t, void*, size_t*
) noexcept nogil

cdef Act clFinish = <Act><size_t>address_of("clFinish")
cdef Act clReleaseEvent = <Act><size_t>address_of("clReleaseEvent")
cdef Act clRetainCommandQueue = <Act><size_t>address_of("clRetainCommandQueue")
cdef Act clReleaseCommandQueue = <Act><size_t>address_of("clReleaseCommandQueue")
cdef Ask clGetEventInfo = <Ask><size_t>address_of("clGetEventInfo")
cdef Ask clGetEventProfilingInfo = <Ask><size_t>address_of("clGetEventProfilingInfo")
cdef SetValue clSetKernelArg = <SetValue><size_t>address_of("clSetKernelArg")
cdef SetAddress clSetKernelArgSVMPointer = <SetAddress><size_t>address_of("clSetKernelArgSVMPointer")
cdef Mark clEnqueueMarkerWithWaitList = <Mark><size_t>address_of("clEnqueueMarkerWithWaitList")
cdef Run clEnqueueNDRangeKernel = <Run><size_t>address_of("clEnqueueNDRangeKernel")


cdef bint succeeded(Worker* worker, int result, const char* function) noexcept nogil:
    if result < 0 and not worker.failure.result:
        worker.failure.result = result
        worker.failure.function = function
    return result >= 0


cdef void drain(Worker* worker) noexcept nogil:
    """Wait for all submitted commands. clFinish doesn't report their failures, so ask each one's event."""
    cdef int status
    cdef uint32_t i
    if not worker.submitted and not worker.shared:
        return
    succeeded(worker, clFinish(worker.queue), "clFinish")
    for i in range(worker.submitted):
        status = 0
        clGetEventInfo(worker.events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, NULL)
        succeeded(worker, status, worker.functions[i])
        clReleaseEvent(worker.events[i])
    worker.submitted = 0


cdef inline size_t* next_event(Worker* worker) noexcept nogil:
    return &worker.events[worker.submitted]


cdef void track(Worker* worker, int result, const char* function, bint timed) noexcept nogil:
    """Record the result of an enqueue that was given `next_event`, and read its times if it is `timed`."""
    cdef size_t event = worker.events[worker.submitted]
    if not succeeded(worker, result, function):
        return
    worker.functions[worker.submitted] = function
    worker.submitted += 1
    if timed:
        clFinish(worker.queue)
        result = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &worker.start, NULL)
        result = result or clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &worker.end, NULL)
    if timed or worker.submitted == worker.depth:
        drain(worker)
        succeeded(worker, result, "clGetEventProfilingInfo")


cdef uint64_t read_clock(Worker* worker) noexcept nogil:
    cdef int result = clEnqueueMarkerWithWaitList(worker.queue, 0, NULL, next_event(worker))
    track(worker, result, "clEnqueueMarkerWithWaitList", True)
    worker.start = worker.end
    return worker.end


cdef bint set_arguments(Worker* worker, KernelState* kernel, Value* values, uint32_t count) noexcept nogil:
    cdef Value* value
    cdef Value* current
    cdef void* data
    cdef uint32_t i
    cdef int result
    for i in range(count):
        value, current = &values[i], &kernel.current[i]
        if (
            value.kind == current.kind and value.word == current.word and value.serial == current.serial
            and value.size == current.size and value.kind != OUTSIDE
        ):
            continue
        current.kind = UNSET
        if value.kind == ADDRESS:
            if not succeeded(
                worker, clSetKernelArgSVMPointer(kernel.handle, i, value.word), "clSetKernelArgSVMPointer"
            ):
                return False
        else:
            data = <void*>&value.word if value.kind == INLINE else <void*>value.word
            result = clSetKernelArg(kernel.handle, i, value.size, data)
            if not succeeded(worker, result, "clSetKernelArg"):
                return False
        current[0] = value[0]
    return True


cdef void launch(Worker* worker, Command* command) noexcept nogil:
    cdef KernelState* kernel = <KernelState*>command.target
    cdef const uint32_t* counts = <const uint32_t*>command.words[6]
    cdef size_t size[3]
    cdef int i, result = 0
    if counts:
        drain(worker)
    for i in range(3):
        size[i] = command.words[i] * (counts[i] if counts else command.words[3 + i])
        if not size[i]:
            if command.timed:
                read_clock(worker)
            return
    pthread_mutex_lock(&kernel.lock)
    if set_arguments(worker, kernel, <Value*>(command + 1), command.count):
        result = clEnqueueNDRangeKernel(
            worker.queue, kernel.handle, 3, command.words + OFFSET_WORD, size, command.words, 0, NULL,
            next_event(worker),
        )
        pthread_mutex_unlock(&kernel.lock)
        track(worker, result, "clEnqueueNDRangeKernel", command.timed)
    else:
        pthread_mutex_unlock(&kernel.lock)


cdef void call(Worker* worker, Command* command) noexcept nogil:
    cdef size_t w[CALL_WORDS]
    memcpy(w, command.words, sizeof(w))
    # The two words in between are the empty wait list.
    w[command.count + 2] = <size_t>next_event(worker)
    cdef int result = (<Enqueue>command.target)(
        worker.queue, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12]
    )
    track(worker, result, command.function, command.timed)


cdef void fill(char* destination, size_t size, const char* pattern, size_t period) noexcept nogil:
    cdef size_t step, done = period
    if period == 1:
        memset(destination, pattern[0], size)
        return
    memcpy(destination, pattern, period)
    while done < size:
        step = min(done, size - done, <size_t>FILL_BLOCK)
        memcpy(destination + done, destination, step)
        done += step


cdef void transfer(Worker* worker, Command* command) noexcept nogil:
    """Copy or fill on this thread. Intel's clEnqueueSVMMemcpy is slower, and PoCL's fill would crash."""
    cdef size_t* w = command.words
    cdef size_t y, z
    cdef uint64_t start = read_clock(worker) if command.timed else 0
    drain(worker)
    if worker.failure.result:
        return
    if command.operation == FILL:
        fill(<char*>w[0], w[1], <char*>w[2], w[3])
    else:
        for z in range(w[8]):
            for y in range(w[7]):
                memcpy(<void*>(w[0] + y * w[1] + z * w[2]), <void*>(w[3] + y * w[4] + z * w[5]), w[6])
    if command.timed:
        read_clock(worker)
        worker.start = start


cdef void sleep_on(pthread_cond_t* condition) noexcept nogil:
    """Call with the lock held and nothing left in the driver. An exit doesn't wait for a sleeping worker."""
    set_busy(-1)
    pthread_cond_wait(condition, &lock)
    while exiting:
        pthread_cond_wait(condition, &lock)
    set_busy(1)


cdef void meet(Worker* worker, Operation operation, Flag* flag) noexcept nogil:
    drain(worker)
    pthread_mutex_lock(&lock)
    if operation == WAIT:
        while not flag.signalled:
            sleep_on(&flag.changed)
        succeeded(worker, flag.failure.result, flag.failure.function)
    else:
        raise_flag(flag, worker.failure, worker.start, worker.end)
    pthread_mutex_unlock(&lock)


cdef void run(Worker* worker, Command* command) noexcept nogil:
    """Work after a failure is dropped, and every later event and fence reports the failure."""
    if command.operation == REPLAY:
        command = <Command*>command.target
        while command and not exiting:
            run(worker, command)
            command = command.next
    elif command.operation >= WAIT:
        meet(worker, command.operation, <Flag*>command.target)
    elif worker.failure.result:
        pass
    elif command.operation == LAUNCH:
        launch(worker, command)
    elif command.operation == CALL:
        call(worker, command)
    elif command.operation in (COPY_ROWS, FILL):
        transfer(worker, command)
    elif command.timed:
        read_clock(worker)


cdef void* work(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Command* command
    cdef Command* following
    cdef int tries
    while True:
        pthread_mutex_lock(&lock)
        tries = 0
        while not worker.backlog.first and not worker.closed and not worker.submitted:
            if tries < YIELDS:
                tries += 1
                give_way()
            else:
                sleep_on(&worker.wake)
        command = worker.backlog.first
        worker.backlog.first = worker.backlog.last = NULL
        pthread_mutex_unlock(&lock)
        if exiting or not command:
            if not worker.submitted:
                break
            drain(worker)
        while command and not exiting:
            following = command.next
            run(worker, command)
            free_command(command)
            command = following
    if not exiting:
        clReleaseCommandQueue(worker.queue)
        pthread_cond_destroy(&worker.wake)
        free(worker)
    pthread_mutex_lock(&lock)
    set_busy(-1)
    pthread_mutex_unlock(&lock)
    return NULL
