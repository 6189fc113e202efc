"""The `launch` method of command lists.

It is written against the vectorcall protocol, because a `def` with *args would build a tuple and a dict,
which takes a quarter as long as the driver's own call. It first tries the fast path in `_usual_launch.pxd`.
Every other launch, and every refusal, goes through the functions here.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyTypeObject
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from cpython.type cimport PyType_Modified
from libc.string cimport memcpy, memset

from l0py.backends._interface cimport POINTER, Argument, Launch
from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core._resource cimport acquire, release, usable
from l0py.core.commands._block cimport CommandBlock, add_launch, hold_launch
from l0py.core.commands._lists cimport (
    CommandList,
    Commands,
    ImmediateList,
    append,
    append_block,
    block_with_events,
    sink_of,
)
from l0py.core.commands._recording cimport Recording
from l0py.core.commands._usual_launch cimport ON_STACK, launch_usual, launch_usual_bound
from l0py.core.program._arguments cimport KernelHandle, Packed, refusal, unpack
from l0py.core.program._kernel cimport NONE, Binding, BoundKernel, Kernel, Options, prepare
from l0py.core.sync cimport _timeline
from l0py.core.sync._command cimport CommandSink, Holdings, begin_command

from l0py._errors import ArgumentError, UnsupportedError
from l0py.core.commands import _transfers

cdef extern from "Python.h":
    """
    #define L0PY_FAST_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)
    """
    ctypedef void* PyCFunction
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    int L0PY_FAST_KEYWORDS
    object PyDescr_NewMethod(PyTypeObject* type, PyMethodDef* method)

cdef enum:
    OPTIONS = 9

# These are in the order of the fields of Options.
cdef tuple KEYWORDS = (
    "groups", "global_size", "group_size", "uses", "cooperative", "signal", "wait", "round_up",
    "global_offset",
)


cdef inline int submit(
    Commands commands, KernelHandle handle, const Packed* packed, const Options* options
) except -1:
    cdef CommandSink sink = sink_of(commands)
    if handle.scope is not sink.scope or not packed.reach & commands.reach or not commands.computes or (
        packed.launch.cooperative and not commands.engine.cooperative
    ):
        refuse_launch(commands, sink, handle, packed)
    if not packed.launch.groups[0]:
        return append(commands, _transfers.nothing, (), <object>options.signal, <object>options.wait)
    if packed.extents:
        return submit_checked(commands, sink, handle, packed, <object>options.signal, <object>options.wait)
    return append_launch(sink, handle, &packed.launch, <object>options.signal, <object>options.wait)


cdef inline int append_directly(CommandSink sink, KernelHandle handle, const Launch* launch) except -1:
    """Append a launch that has no events to a list that has no held commands."""
    cdef PyObject* batch
    begin_command(sink)
    try:
        # A borrowed reference is enough, as the guard keeps the batch from changing.
        batch = <PyObject*>sink.batch
        hold_launch(<Holdings>batch, handle, launch)
        acquire(handle)
        try:
            sink.native.launch(handle.native, launch, None, ())
        finally:
            release(handle)
        return add_launch(<CommandBlock>batch, handle, launch, handle.shared) if sink.records else 0
    finally:
        release(sink)


cdef int append_launch(CommandSink sink, KernelHandle handle, const Launch* launch, signal, wait) except -1:
    # l0py can't save what other code has set on a kernel's handle, so it couldn't encode this launch again.
    # The list must therefore be executed as its own native list from now on.
    if handle.shared and sink.records and not (<Recording>sink).fixed:
        (<Recording>sink).fix(False)
    if signal is None and wait is None and _timeline.trace is None and not sink.diverted:
        return append_directly(sink, handle, launch)
    cdef CommandBlock block = block_with_events(sink, signal, wait)
    if _timeline.trace is not None:
        sizes = {"groups": (<Launch*>launch).groups, "group_size": (<Launch*>launch).group_size}
        if launch.counts:
            del sizes["groups"]
        if launch.has_offset:
            sizes["global_offset"] = (<Launch*>launch).offset
        block.label = ("kernel", handle.signature.name, sizes)
    block.timed, block.urgent = True, handle.shared
    hold_launch(block, handle, launch)
    add_launch(block, handle, launch, handle.shared)
    return append_block(sink, block)


cdef int submit_checked(
    Commands commands, CommandSink sink, KernelHandle handle, const Packed* packed, signal, wait
) except -1:
    """Append the commands that set up a checked launch's table, then the launch with its hidden arguments."""
    cdef Launch launch = packed.launch
    cdef bytearray room = bytearray((launch.count + 2) * sizeof(Argument))
    launch.arguments, launch.identity = <Argument*><char*>room, 0
    memcpy(launch.arguments, packed.launch.arguments, launch.count * sizeof(Argument))
    groups = None if launch.counts else <object>launch.groups[0] * launch.groups[1] * launch.groups[2]
    may_be_held = sink.records or sink.diverted or wait is not None
    with handle.checker.launching(commands, sink.in_order, <list>packed.extents, groups, may_be_held) as run:
        append(commands, _transfers.set_up_checks, (run.scratch,), None, None)
        for memory in run.hidden_arguments:
            launch.arguments[launch.count] = Argument(POINTER, 0, 0, <PyObject*>memory)
            launch.count += 1
        uses = [run, *(<list>launch.uses if launch.uses else ())]
        launch.uses = <PyObject*>uses
        append_launch(sink, handle, &launch, signal, wait)
    return 0


cdef int refuse_launch(
    Commands commands, CommandSink sink, KernelHandle handle, const Packed* packed
) except -1:
    if handle.scope is not sink.scope:
        raise refusal(
            handle, "the kernel belongs to another context than the list. Load its module in the same one."
        )
    if not handle.reach & commands.reach:
        raise refusal(
            handle,
            f"the kernel was built for {handle.device!r}, but the list is for {commands.device!r}. "
            "Load its module with that `device=`.",
        )
    if not packed.reach & commands.reach:
        raise refusal(
            handle,
            f"an argument is in memory that {commands.device!r} can't reach. "
            "Allocate it on that device, or move the data through a host buffer.",
        )
    if not commands.computes:
        raise UnsupportedError('A copy engine runs no kernels. Launch on a list with engine="compute".')
    raise UnsupportedError(
        "This list's engine takes no cooperative launches. Choose `engine=` from the device's queue_groups."
    )


cdef object launch(Commands commands, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef bint is_bound = count == 1 and not names and type(<object>args[0]) is BoundKernel
    if not is_bound or not launch_usual_bound(commands, <BoundKernel>args[0]):
        launch_with_options(commands, args, count, names)


cdef int launch_with_options(Commands commands, PyObject** args, Py_ssize_t count, PyObject* names) except -1:
    cdef PyObject* given[OPTIONS]
    cdef PyObject** keywords = PySequence_Fast_ITEMS(KEYWORDS)
    cdef PyObject* name
    cdef Py_ssize_t i, j
    for j in range(OPTIONS):
        given[j] = NONE
    for i in range(PyTuple_GET_SIZE(<object>names) if names else 0):
        name = PyTuple_GET_ITEM(<object>names, i)
        for j in range(OPTIONS):
            if name == keywords[j]:
                break
        else:
            j = find_option(<object>name)
        given[j] = args[count + i]
    if count and type(<object>args[0]) is Kernel:
        if launch_usual(commands, <Kernel>args[0], args + 1, count - 1, <const Options*>given):
            return 0
    return launch_any(commands, args, count, <const Options*>given)


cdef int launch_any(Commands commands, PyObject** args, Py_ssize_t count, const Options* options) except -1:
    lock_until_return(CORE)
    if count and type(<object>args[0]) is BoundKernel:
        launch_bound(commands, <BoundKernel>args[0], count > 1 or has_more_than_events(options), options)
    elif count and type(<object>args[0]) is Kernel:
        launch_kernel(commands, <Kernel>args[0], args + 1, count - 1, options)
    else:
        commands.open_native()
        found = <object>args[0] if count else None
        raise ArgumentError(f"launch takes a Kernel from Module.kernel(), or a bound one, but got {found!r}.")
    return 0


cdef Py_ssize_t find_option(name) except -1:
    if name not in KEYWORDS:
        raise ArgumentError(
            f"launch has no option {name!r}. It has {', '.join(KEYWORDS)}; "
            "a kernel's arguments go by position."
        )
    return KEYWORDS.index(name)


cdef bint has_more_than_events(const Options* options) noexcept:
    cdef PyObject** option = <PyObject**>options
    cdef int i
    for i in range(OPTIONS):
        if option[i] != NONE and option + i != &options.signal and option + i != &options.wait:
            return True
    return False


cdef inline int launch_bound(
    Commands commands, BoundKernel bound, bint more, const Options* options
) except -1:
    cdef Binding binding = bound.binding
    if binding is None:
        bound.open_native()
    if more:
        raise refusal(
            binding.kernel_handle, "a bound launch takes only signal= and wait=. The rest goes to bind()."
        )
    bound.count_launch(binding)
    cdef KernelHandle handle = binding.kernel_handle
    return submit(commands, handle, &binding.packed, options)


# GCC clears a struct of this size with `rep stos`, which takes several times as long as a copy.
cdef Packed NOTHING_PACKED
memset(&NOTHING_PACKED, 0, sizeof(Packed))


cdef inline int launch_kernel(
    Commands commands, Kernel kernel, PyObject** values, Py_ssize_t count, const Options* options
) except -1:
    cdef Argument room[ON_STACK]
    cdef Packed packed
    cdef KernelHandle handle = kernel.kernel_handle
    if handle is None:
        kernel.open_native()
    usable(handle.scope)
    packed = NOTHING_PACKED
    packed.launch.arguments = &room[0]
    if count > ON_STACK:
        packed.launch.arguments = <Argument*>PyMem_Malloc(count * sizeof(Argument))
        if not packed.launch.arguments:
            raise MemoryError
    try:
        handle = prepare(handle, values, count, options, &packed)
        submit(commands, handle, &packed, options)
    finally:
        unpack(&packed)
        if count > ON_STACK:
            PyMem_Free(packed.launch.arguments)
    return 0


cdef PyMethodDef LAUNCH = PyMethodDef(
    "launch",
    <PyCFunction>launch,
    L0PY_FAST_KEYWORDS,
    """launch($self, kernel, /, *args, groups=None, global_size=None, group_size=None, round_up=False, \
global_offset=None, uses=None, cooperative=False, signal=None, wait=None)
--

Launch a kernel. `args` are its arguments by position, which are checked against its signature.

Give either `groups`, the number of work-groups, or `global_size`, the number of work-items. Each size is an
integer, or a tuple of up to three with x first. `group_size` is the number of work-items in a group. It
defaults to the size that the kernel requires, or else, with `global_size`, to the driver's suggestion.
A launch with a 0 in `groups` or `global_size` runs nothing, but still waits for and signals its events.

`global_size` must be a multiple of the group size, unless `round_up` is true. It is then rounded up, and the
kernel must skip the extra work-items. `global_offset` is added to every global id. `groups` can also be a
buffer of three `uint32`, which the device reads when the launch runs.

`uses` lists buffers that the kernel reaches only through stored addresses, so that they stay alive.
`cooperative` has all groups run at the same time, so that they can wait for each other. A `BoundKernel`
already has its arguments and sizes, and takes only `signal` and `wait`.

Raises `ArgumentError` if an argument or a size doesn't fit the kernel or the device, and `UnsupportedError`
if the device or the list's engine can't run such a launch.
""",
)
# Add the method to the subclasses too. CPython's fastest call path needs a method that was defined on the
# object's exact type.
for kind in (Commands, CommandList, ImmediateList):
    (<dict>(<PyTypeObject*>kind).tp_dict)["launch"] = PyDescr_NewMethod(<PyTypeObject*>kind, &LAUNCH)
    PyType_Modified(kind)
del kind
