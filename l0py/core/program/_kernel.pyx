"""The public Kernel and BoundKernel classes, and the checks of a launch's sizes."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport INT64_MAX, UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from l0py.backends._interface cimport Argument, Launch
from l0py.backends._locks cimport CORE, add_one, disown, lock_until_return
from l0py.core.program._arguments cimport KernelHandle, Packed, pack_arguments, refusal, unpack
from l0py.core.memory._buffer cimport Buffer
from l0py.core._resource cimport Resource, acquire, release

import operator
import warnings
from typing import TYPE_CHECKING

import numpy as np

from l0py._features import missing
from l0py.core.device._device import native_device
from l0py.core.program._checked import unchecked_only

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, TypeAlias

    from l0py.core.device._device import Device
    from l0py.properties import KernelProperties, Occupancy
    from l0py.spirv import Signature

    _Sizes: TypeAlias = int | np.integer[Any] | Sequence[int]


cdef enum:
    OWN_HANDLE_AFTER = 256  # After this many launches of a bound kernel, a handle of its own pays off.

cdef uint64_t last_identity = 0


cdef tuple triple(const uint64_t* sizes):
    return sizes[0], sizes[1], sizes[2]


cdef object shown(const uint64_t* sizes):
    return triple(sizes)[:3 if sizes[2] > 1 else 2] if sizes[1] > 1 or sizes[2] > 1 else sizes[0]


cdef inline int64_t read_size(value) except? -1:
    cdef int overflow
    cdef int64_t size
    if not PyLong_CheckExact(value):
        if not isinstance(value, (int, np.integer)) or value is False:
            return -1
        value = operator.index(value)
    size = PyLong_AsLongLongAndOverflow(value, &overflow)
    return INT64_MAX if overflow > 0 else size


cdef inline int read_sizes(
    KernelHandle handle, value, str role, uint64_t* sizes, int64_t least, uint64_t rest
) except -1:
    """Read one to three integers of at least `least`. The axes that are left out get `rest`."""
    cdef Py_ssize_t i
    cdef tuple items
    sizes[0] = sizes[1] = sizes[2] = rest
    if PyLong_CheckExact(value) or not isinstance(value, (tuple, list, np.ndarray)):
        sizes[0] = read_size(value)
    else:
        items = tuple(np.ravel(value) if isinstance(value, np.ndarray) else value)
        sizes[0] = <uint64_t>-1
        if len(items) <= 3:
            for i in range(len(items)):
                sizes[i] = read_size(items[i])
    if <int64_t>sizes[0] < least or <int64_t>sizes[1] < least or <int64_t>sizes[2] < least:
        raise refusal(handle, f"{role} is one to three integers from {least} up, x first, but got {value!r}.")
    return 0


cdef inline int read_group_size(KernelHandle handle, value, uint64_t* size) except -1:
    cdef const uint64_t* most = handle.max_group_shape
    if value is None:
        if not handle.required[0]:
            raise refusal(
                handle, "give group_size=, or global_size= alone for the size that the driver suggests."
            )
        memcpy(size, handle.required, sizeof(handle.required))
    else:
        read_sizes(handle, value, "group_size", size, 1, 1)
        if handle.required[0] and memcmp(size, handle.required, sizeof(handle.required)):
            raise refusal(
                handle, f"the kernel requires group_size={shown(handle.required)}, but got {value!r}."
            )
    if size[0] > most[0] or size[1] > most[1] or size[2] > most[2] or (
        size[0] * size[1] * size[2] > handle.max_group_size
    ):
        raise refusal(
            handle,
            f"group_size={shown(size)} is too large. On {handle.device.name}, "
            "a group of this kernel has at most "
            f"{handle.max_group_size} work-items, and sides of at most {triple(most)}.",
        )
    return 0


cdef tuple largest_dividing_group(KernelHandle handle, const uint64_t* total):
    """Return the largest group size that divides `total` and is within the kernel's declared maximum.

    Drivers' suggestions ignore that maximum, and Triton's kernels need a group of exactly that size.
    """
    cdef uint64_t size[3]
    cdef uint64_t room = handle.max_group_size
    for i in range(3):
        size[i] = min(total[i], handle.max_group_shape[i], room)
        while total[i] % size[i]:
            size[i] -= 1
        room //= size[i]
    return triple(size)


cdef int suggest(KernelHandle handle, const uint64_t* total, uint64_t* size) except -1:
    if memcmp(total, handle.suggested_for, sizeof(handle.suggested_for)):
        if max(total[0], total[1], total[2]) > UINT32_MAX:
            raise refusal(
                handle, f"the driver suggests no size for global_size={shown(total)}. Give group_size=."
            )
        acquire(handle)
        try:
            if handle.signature.max_group_shape:
                handle.suggestion = largest_dividing_group(handle, total)
            else:
                handle.suggestion = handle.native.suggest_group_size(total[0], total[1], total[2])
            memcpy(handle.suggested_for, total, sizeof(handle.suggested_for))
        finally:
            release(handle)
    memcpy(size, handle.suggestion, sizeof(handle.suggestion))
    return 0


cdef int suggest_rounded(KernelHandle handle, const uint64_t* total, uint64_t* size) except -1:
    """Suggest a group size for `round_up=True`.

    A driver suggests only divisors of the global size, which for a prime means groups of 1. So this asks the
    driver about a size that has been rounded up.
    """
    cdef uint64_t rounded[3]
    cdef uint64_t steps[3]
    cdef int i
    steps[0], steps[1], steps[2] = 32 if total[1] > 1 or total[2] > 1 else 256, 8, 4
    for i in range(3):
        while steps[i] > 1 and steps[i] // 2 >= total[i]:
            steps[i] //= 2
        rounded[i] = (total[i] + steps[i] - 1) // steps[i] * steps[i]
        if rounded[i] > UINT32_MAX:
            rounded[i] = total[i]
    return suggest(handle, rounded, size)


cdef int pack_counts(KernelHandle handle, Buffer counts, Packed* packed) except -1:
    if "indirect_launch" not in handle.device.features:
        raise missing(
            "indirect_launch", handle.device.name, "Read the counts with numpy() and pass them as groups=."
        )
    if counts.dtype not in (np.uint32, np.int32) or counts.nbytes != 12 or counts.offset % 4:
        raise refusal(
            handle, f"an indirect launch's groups= is a buffer of three uint32, but got {counts!r}."
        )
    native = counts.claim(handle.scope, handle.reach, "groups")
    Py_INCREF(native)
    packed.launch.counts, packed.launch.counts_offset = <PyObject*>native, counts.offset
    packed.reach &= counts.reach
    return 0


cdef int pack_sizes(
    KernelHandle handle, groups, global_size, group_size, bint round_up, Packed* packed
) except -1:
    cdef uint64_t size[3]
    cdef uint64_t count[3]
    cdef uint64_t total[3]
    cdef int i
    if (groups is None) == (global_size is None):
        raise refusal(handle, "give either groups= or global_size=.")
    if groups is not None:
        if round_up:
            raise refusal(handle, "round_up= rounds global_size= up to whole groups, but got groups=.")
        read_group_size(handle, group_size, size)
        if type(groups) is Buffer:
            pack_counts(handle, groups, packed)
            groups = 1
        read_sizes(handle, groups, "groups", count, 0, 1)
    else:
        read_sizes(handle, global_size, "global_size", total, 0, 1)
        if group_size is not None or handle.required[0]:
            read_group_size(handle, group_size, size)
        elif not (total[0] and total[1] and total[2]):
            size[0] = size[1] = size[2] = 1
        elif round_up:
            suggest_rounded(handle, total, size)
        else:
            suggest(handle, total, size)
        for i in range(3):
            count[i] = total[i] // size[i]
            if total[i] % size[i] == 0:
                continue
            count[i] += 1
            if not round_up:
                raise refusal(
                    handle,
                    f"group_size={shown(size)} doesn't divide global_size={global_size!r}. "
                    f"Round {total[i]} up to {count[i] * size[i]}, as round_up=True does, "
                    "and have the kernel skip the work-items beyond it.",
                )
    for i in range(3):
        if count[i] > handle.max_groups[i] or count[i] > UINT32_MAX:
            raise refusal(
                handle,
                f"{shown(count)} groups are too many: the device takes at most {triple(handle.max_groups)}."
            )
        packed.launch.groups[i], packed.launch.group_size[i] = count[i], size[i]
    if not count[1] or not count[2]:
        packed.launch.groups[0] = 0  # Lists look only at x to tell that a launch is empty.
    return 0


cdef int pack_offset(KernelHandle handle, value, Launch* launch) except -1:
    cdef uint64_t offset[3]
    read_sizes(handle, value, "global_offset", offset, 0, 0)
    if max(offset[0], offset[1], offset[2]) > UINT32_MAX:
        raise refusal(
            handle,
            f"global_offset is at most {UINT32_MAX} along each axis, but got {value!r}. "
            "Pass a larger offset to the kernel as an argument.",
        )
    launch.offset[0], launch.offset[1], launch.offset[2] = offset[0], offset[1], offset[2]
    launch.has_offset = "global_offset" in handle.device.features
    if not launch.has_offset and (offset[0] or offset[1] or offset[2]):
        raise missing("global_offset", handle.device.name, "Pass the offset to the kernel as an argument.")
    return 0


cdef int warn_of_wrapped_size(KernelHandle handle, uint64_t size, int axis) except -1:
    # This is only a warning, since a kernel that never reads the global size runs correctly.
    if native_device(handle.device).wraps_global_size:
        warnings.warn(
            f"{handle.signature.name}: the launch has {size} work-items along {'xyz'[axis]}, but the driver "
            f"of {handle.device.name} keeps that number in 32 bits. get_global_size({axis}) will return "
            f"{size & UINT32_MAX}, and get_global_linear_id() can be wrong too. Use "
            f"get_num_groups({axis}) * get_local_size({axis}) in the kernel, or launch fewer work-items.",
            RuntimeWarning,
        )
    return 0


cdef inline int check_global_size(KernelHandle handle, const Launch* launch) except -1:
    cdef uint64_t size
    cdef int axis
    for axis in range(3):
        size = <uint64_t>launch.groups[axis] * launch.group_size[axis]
        if size > UINT32_MAX:
            warn_of_wrapped_size(handle, size, axis)
    return 0


cdef uint32_t resident_groups(KernelHandle handle, const Launch* launch) except? 0:
    if "cooperative_launch" not in handle.device.features:
        raise missing("cooperative_launch", handle.device.name)
    acquire(handle)
    try:
        return handle.native.max_cooperative_groups(launch)
    finally:
        release(handle)


cdef int check_cooperative(KernelHandle handle, Launch* launch) except -1:
    most = resident_groups(handle, launch)
    groups = <object>launch.groups[0] * launch.groups[1] * launch.groups[2]
    if launch.counts:
        raise refusal(handle, "a launch can't be both cooperative and indirect. Give groups= as integers.")
    if groups > most:
        raise refusal(
            handle, f"a cooperative launch has at most {most} groups of this size, but got {groups}."
        )
    launch.cooperative = True
    return 0


cdef KernelHandle prepare(
    KernelHandle handle, PyObject** values, Py_ssize_t count, const Options* options, Packed* packed
):
    """Check and pack a launch, and return the kernel handle to launch."""
    pack_arguments(handle, values, count, <object>options.uses, packed)
    if packed.large and handle.make_large is not None:
        if handle.large is None:
            handle.large = handle.make_large()
        handle = handle.large
    if not pack_plain_sizes(handle, options, &packed.launch):
        pack_sizes(
            handle, <object>options.groups, <object>options.global_size, <object>options.group_size,
            <object>options.round_up, packed,
        )
        check_global_size(handle, &packed.launch)
    if <object>options.global_offset is not None:
        pack_offset(handle, <object>options.global_offset, &packed.launch)
    if options.cooperative != NONE and <object>options.cooperative:
        check_cooperative(handle, &packed.launch)
    return handle


@cython.final
cdef class Binding:
    """A launch that has been checked and packed. It keeps its arguments alive."""

    def __dealloc__(self):
        unpack(&self.packed)
        PyMem_Free(self.packed.launch.arguments)


cdef Binding bind(
    KernelHandle handle, tuple args, groups, global_size, group_size, uses, cooperative, round_up,
    global_offset,
):
    cdef Binding binding = Binding.__new__(Binding)
    cdef Options options = Options(
        <PyObject*>groups, <PyObject*>global_size, <PyObject*>group_size, <PyObject*>uses,
        <PyObject*>cooperative, NULL, NULL, <PyObject*>round_up, <PyObject*>global_offset,
    )
    binding.packed.launch.arguments = <Argument*>PyMem_Calloc(handle.count, sizeof(Argument))
    if not binding.packed.launch.arguments:
        raise MemoryError
    binding.kernel_handle = prepare(handle, PySequence_Fast_ITEMS(args), len(args), &options, &binding.packed)
    binding.global_size = global_size.copy() if isinstance(global_size, (list, np.ndarray)) else global_size
    binding.has_group_size, binding.round_up = group_size is not None, round_up
    disown(binding)
    return binding


cdef object share(KernelHandle handle):
    """Return the driver's handle for other code to use, and mark the kernel as shared."""
    if handle.checker is not None:
        raise unchecked_only(f"The handle of {handle.signature.name}")
    if not handle.shared and handle.native.share():
        if handle.kept:
            handle.stand_in = handle.make_twin()
        handle.shared = True
    return handle.native.handle


cdef void settle(BoundKernel bound) noexcept:
    lock_until_return(<PyObject*>bound)
    bound.settled = True


@cython.final
cdef class BoundKernel(Resource):
    """A kernel with checked arguments and sizes, for `launch(bound)`. It comes from `Kernel.bind`."""

    cdef int count_launch(self, Binding binding) except -1:
        """Count a launch. A much-used binding gets its own kernel handle, on which its arguments stay set."""
        cdef KernelHandle handle = binding.kernel_handle
        cdef const Launch* launch = &binding.packed.launch
        self.launches += 1
        if self.launches != OWN_HANDLE_AFTER:
            return 0
        # Not if the kernel uses private memory, which a driver allocates per handle for the whole device.
        if not handle.properties.private_memory_size:
            binding.kernel_handle = handle.make_twin()
        if handle.plain and launch.groups[0] and not launch.cooperative and not launch.has_offset:
            settle(self)
        return 0

    def close(self) -> None:
        """Release the kernel and the bound arguments. Returns at once, and unfinished launches still run."""
        lock_until_return(CORE)
        Resource.close(self)
        self.binding = self.kernel_handle = None

    @property
    def handle(self) -> int:
        """The driver's handle of the kernel, as an integer. Reading it is like reading `Kernel.handle`."""
        lock_until_return(CORE)
        self.open_native()
        return share(self.kernel_handle)

    def _describe(self):
        return self.binding.kernel_handle.signature.name


@cython.final
cdef class Kernel(Resource):
    """An entry point of a module. It comes from `Module.kernel`, and threads can share it."""

    signature: Signature
    properties: KernelProperties
    device: Device

    cdef KernelHandle open(self):
        lock_until_return(CORE)
        self.open_native()
        return self.kernel_handle

    @property
    def handle(self) -> int:
        """The driver's handle of the kernel, as an integer.

        Other code can change the kernel's state once this has been read, so every launch then sets all its
        arguments again. Raises `UnsupportedError` for a kernel of a checked module.
        """
        lock_until_return(CORE)
        return share(self.open())

    @property
    def sub_group_size(self) -> int | None:
        """The sub-group size that the kernel was built with, or None where the driver doesn't say."""
        return self.open().properties.sub_group_size

    def bind(
        self,
        *args: object,
        groups: _Sizes | Buffer | None = None,
        global_size: _Sizes | None = None,
        group_size: _Sizes | None = None,
        round_up: bool = False,
        global_offset: _Sizes | None = None,
        uses: Sequence[Buffer] | None = None,
        cooperative: bool = False,
    ) -> BoundKernel:
        """Check and pack a launch once, and return a `BoundKernel` to pass to `launch` any number of times.

        The arguments and the errors are those of `Commands.launch`. The result keeps its buffers alive.
        """
        lock_until_return(CORE)
        cdef Binding binding = bind(
            self.open(), args, groups, global_size, group_size, uses, cooperative, round_up, global_offset
        )
        cdef BoundKernel bound = BoundKernel.__new__(BoundKernel)
        binding.packed.launch.identity = add_one(&last_identity)
        bound.adopt(binding.kernel_handle.native, binding.kernel_handle.scope, binding.packed.reach)
        bound.binding, bound.kernel_handle = binding, binding.kernel_handle
        return bound

    def suggest_group_size(self, global_size: _Sizes, *, round_up: bool = False) -> tuple[int, int, int]:
        """Return the group size (x, y, z) that `launch` uses with these options and no `group_size`."""
        lock_until_return(CORE)
        cdef Packed packed
        memset(&packed, 0, sizeof(packed))
        pack_sizes(self.open(), None, global_size, None, round_up, &packed)
        return packed.launch.group_size[0], packed.launch.group_size[1], packed.launch.group_size[2]

    def max_cooperative_groups(self, *args: object, group_size: _Sizes | None = None) -> int:
        """Return the largest number of groups that a launch with `cooperative=True` can have.

        `args` and `group_size` are those of the launch. Raises `UnsupportedError` if the device lacks the
        feature `cooperative_launch`.
        """
        lock_until_return(CORE)
        cdef Binding binding = bind(self.open(), args, 1, None, group_size, None, False, False, None)
        return resident_groups(binding.kernel_handle, &binding.packed.launch)

    def occupancy(
        self, group_size: _Sizes | None = None, *, groups: _Sizes | None = None, local_memory: int = 0
    ) -> Occupancy:
        """Estimate how well a launch fills the device, and what limits it.

        `group_size` defaults to the size that the kernel requires. Give `groups` to also get the number of
        waves. `local_memory` is the total size of the launch's `Local` arguments, in bytes.

        Raises `UnsupportedError` if the device doesn't report its topology.
        """
        from l0py.core.device._occupancy import estimate

        cdef KernelHandle handle = self.open()
        cdef uint64_t size[3]
        cdef uint64_t count[3]
        read_group_size(handle, group_size, size)
        if groups is not None:
            read_sizes(handle, groups, "groups", count, 1, 1)
            groups = <object>count[0] * count[1] * count[2]
        if not isinstance(local_memory, (int, np.integer)) or not 0 <= local_memory <= handle.local_room:
            raise refusal(
                handle, f"local_memory is from 0 to {handle.local_room} bytes, but got {local_memory!r}."
            )
        device = handle.device
        return estimate(
            device.name, device.topology, device.compute_properties, handle.properties,
            size[0] * size[1] * size[2], groups, int(local_memory)
        )

    def assembly(self) -> str:
        """Return the kernel's machine code as text, disassembled by Intel's offline compiler ocloc.

        Raises `UnsupportedError` unless the device is an Intel GPU with a driver from 2023 or later.
        """
        from l0py.core.program._machine_code import assembly

        return assembly(self.device, self.open().native, self.name)

    def close(self) -> None:
        """Release the kernel. Returns at once, and recorded, unfinished and bound launches keep it alive."""
        lock_until_return(CORE)
        Resource.close(self)
        self.kernel_handle = None

    def _describe(self):
        return self.name


def new_kernel(KernelHandle handle) -> Kernel:
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.adopt(handle.native, handle.scope, handle.reach)
    kernel.kernel_handle, kernel.device, kernel.properties = handle, handle.device, handle.properties
    kernel.signature, kernel.name = handle.signature, handle.signature.name
    return kernel
