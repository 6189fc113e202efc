"""Checks a launch's arguments against the kernel's signature, and packs them for a back end."""

cimport cython
from cpython.long cimport PyLong_CheckExact
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport INT64_MAX, uint32_t, uint64_t
from libc.string cimport memcpy

from l0py.backends._interface cimport (
    BYTES,
    HANDLE,
    LOCAL,
    POINTER,
    WORD,
    Argument,
    NativeKernel,
    NativeMemory,
)
from l0py.backends._locks cimport disown
from l0py.core.memory._buffer cimport Buffer
from l0py.core._resource cimport Guard, Resource, ContextScope

import math
import operator
import warnings
from typing import TYPE_CHECKING

import numpy as np

from l0py._errors import ArgumentError, UnsupportedError
from l0py.core.memory._elements import checked_layout, pointee, real_pointee
from l0py.core.memory._image import Image, Sampler, image_mismatch

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import SupportsIndex, overload

    from numpy.typing import DTypeLike

    from l0py.backends._interface import NativeModule
    from l0py.core.device._device import Device
    from l0py.core.memory._elements import Shape
    from l0py.properties import KernelProperties
    from l0py.spirv import Signature

FLOAT32, INT32 = np.float32, np.int32
cdef object np_integer = np.integer, pack_argument = None, pointer_use = None

# In an update, the placeholder for an unchanged value or image, which is copied in after the packing.
KEPT: object = object()


@cython.final
cdef class Local:
    """The argument for a kernel's `local` pointer: an amount of local memory in each work-group.

    `Local(nbytes)` gives the size in bytes. `Local(count, dtype)` has room for `count` elements of that
    dtype, where `count` can also be a shape. Raises `ArgumentError` unless the size is at least 1 byte and
    below 4 GB.
    """

    if False:  # For the stub only.
        @overload
        def __init__(self, nbytes: SupportsIndex) -> None: ...

        @overload
        def __init__(self, count: Shape, dtype: DTypeLike | None = None) -> None: ...

    def __init__(self, count=None, dtype=None, *, nbytes=None):
        if nbytes is None:
            nbytes = count if dtype is None else checked_layout(count, dtype)[2]
        elif count is not None or dtype is not None:
            raise ArgumentError("Local takes either nbytes, or a count and a dtype.")
        if not isinstance(nbytes, (int, np.integer)) or not 0 < nbytes < 2 ** 32:
            raise ArgumentError(f"Local takes a number of bytes from 1 up to 4 GB, but got {nbytes!r}.")
        self.nbytes = nbytes

    def __repr__(self):
        return f"l0py.Local({self.nbytes})"


@cython.final
cdef class KernelHandle(Guard):
    """A native kernel, with the signature and the limits that its launches are checked against.

    The guard is held while a launch sets the kernel's arguments and appends it.
    """

    device: Device
    signature: Signature
    properties: KernelProperties

    def __init__(
        self,
        NativeKernel native,
        ContextScope scope,
        uint64_t reach,
        device: Device,
        signature: Signature,
        properties: KernelProperties,
        variables: NativeModule | None,
        make_twin: Callable[[], KernelHandle],
        make_large: Callable[[], KernelHandle] | None,
        checker: object,
    ) -> None:
        """`variables` is the native module if that has global variables, and else None.

        `make_twin` creates another KernelHandle for the same kernel. `make_large` creates one that is built
        for buffers over 4 GB.
        """
        global pack_argument, pointer_use
        from l0py.spirv._records import pointer_use
        from l0py.spirv._values import pack_argument  # Here, so that `import l0py` doesn't pay for it.
        self.native, self.scope, self.reach, self.variables = native, scope, reach, variables
        self.device, self.signature = device, signature
        disown(self)
        self.make_twin, self.make_large, self.checker = make_twin, make_large, checker
        self.properties = properties
        limits = device.compute_properties
        self.local_room = max(0, limits.local_memory_size - self.properties.local_memory_size)
        shape = limits.max_group_shape
        if signature.max_group_shape:
            import dataclasses  # Here, so that `import l0py` doesn't pay for it.

            shape = tuple(map(min, shape, signature.max_group_shape))
            largest = min(self.properties.max_group_size, math.prod(shape))
            self.properties = dataclasses.replace(self.properties, max_group_size=largest)
        self.max_group_size = self.properties.max_group_size
        self.max_group_shape = shape
        self.max_groups = limits.max_groups
        if signature.required_group_size:
            self.required = signature.required_group_size
        self.count = len(signature.parameters)
        self.slots = <Slot*>PyMem_Calloc(self.count, sizeof(Slot))
        if not self.slots:
            raise MemoryError
        self.plain = checker is None
        for parameter in signature.parameters:
            describe_slot(self.slots + <size_t>parameter.index, parameter)
            self.plain &= self.slots[parameter.index].takes not in (VALUE, OBJECT)
            # A checked kernel reports a write to a read-only buffer, so the launch needn't warn of one.
            self.slots[parameter.index].may_write &= checker is None

    def __dealloc__(self):
        PyMem_Free(self.slots)


cdef int describe_slot(Slot* slot, parameter) except -1:
    kind = parameter.scalar.kind if parameter.kind == "scalar" else parameter.kind
    if kind == "pointer":
        slot.takes = BUFFER
        slot.elements, alignment, _ = real_pointee(parameter)
        slot.misalignment = alignment - 1
        slot.may_write = pointer_use(parameter).may_write
    elif kind == "local":
        slot.takes = LOCAL_SIZE
    elif kind in ("image", "sampler", "other"):
        slot.takes = OBJECT
    else:
        slot.takes, slot.size = VALUE, parameter.size
        if kind == "float" and slot.size >= 4:
            slot.takes = FLOAT if slot.size == 4 else DOUBLE
        elif kind in ("int", "uint", "integer") and slot.size <= 8:
            half = 1 << (8 * parameter.size - 1)
            slot.takes = INTEGER
            slot.lowest = 0 if kind == "uint" else -half
            slot.highest = min(<object>INT64_MAX, half - 1 if kind == "int" else 2 * half - 1)
    return 0


cdef str label(parameter):
    return parameter.name or f"#{parameter.index}"


cdef object refusal(KernelHandle handle, str problem):
    signature = handle.signature
    return ArgumentError(
        f"{signature.name}({', '.join([label(p) for p in signature.parameters])}): {problem}"
    )


cdef object wrong(KernelHandle handle, Py_ssize_t index, str problem):
    parameter = handle.signature.parameters[index]
    return refusal(handle, f"{label(parameter)} is `{parameter.declaration}`, but {problem}")


cdef str kind_of(value):
    return repr(value) if isinstance(value, (Resource, Local, int, float)) else f"a {type(value).__name__}"


cdef object claim(KernelHandle handle, Resource resource, str role, Packed* packed):
    native = resource.claim(handle.scope, handle.reach, f"{handle.signature.name}: {role}")
    packed.reach &= resource.reach
    return native


cdef inline void own(Argument* argument, owner) noexcept:
    # Packing can run Python code, and so other threads, which may close the object.
    Py_INCREF(owner)
    argument.owner = <PyObject*>owner


cdef str with_article(dtype):
    return f"{'an' if str(dtype).startswith('int') else 'a'} {dtype}"


cdef str element_problem(parameter, Buffer buffer, uint32_t elements, size_t alignment, str dtype):
    if not elements & buffer.element:
        module = "ml_dtypes" if dtype == "bfloat16" else "np"
        return (
            f"got {with_article(buffer.dtype)} buffer.\nUse {with_article(dtype)} one; "
            f"{parameter.name or 'buffer'}.view({module}.{dtype}) keeps the bytes and changes only the type."
        )
    if buffer.nbytes and ((<NativeMemory>buffer.native).address + buffer.offset) % alignment:
        return f"the buffer doesn't start at a multiple of {alignment} bytes. Slice it at one."
    return None


cdef int check_buffer(KernelHandle handle, Py_ssize_t index, value, Packed* packed) except -1:
    """Raise the error or give the warning for an argument that isn't a buffer or fails `is_plain_buffer`."""
    parameter = handle.signature.parameters[index]
    if isinstance(value, np.ndarray):
        raise wrong(handle, index, "got a NumPy array. Put it in a Buffer with ctx.from_numpy(array).")
    if type(value) is not Buffer:
        raise wrong(handle, index, f"got {kind_of(value)}. It takes a Buffer, or None.")
    claim(handle, value, label(parameter), packed)
    elements, alignment, dtype = pointee(parameter.source_type)
    if problem := element_problem(parameter, value, elements, alignment, dtype):
        raise wrong(handle, index, problem)
    # The remaining checks only warn. A compiler may have guessed the element type, and a kernel doesn't
    # always write through a pointer that isn't const.
    elements, alignment, dtype = real_pointee(parameter)
    if problem := element_problem(parameter, value, elements, alignment, dtype):
        problem += " l0py goes by how the kernel uses the pointer, so a cast in the kernel can mislead it."
        warnings.warn(str(wrong(handle, index, problem)), RuntimeWarning)
    if value.readonly and handle.slots[index].may_write:
        problem = (
            "got a read-only buffer, and the kernel may write through that pointer. "
            "Pass a writable buffer, or declare the pointer const."
        )
        warnings.warn(str(wrong(handle, index, problem)), RuntimeWarning)
    # A warning runs Python code, and so other threads, which may have closed the buffer.
    claim(handle, value, label(parameter), packed)
    return 0


cdef inline int note_extent(Packed* packed, Py_ssize_t index, Buffer buffer) except -1:
    """Record the buffer's extent for a checked launch. An unchecked launch makes its contents unknown.

    `index` is the parameter's position, or -1 for a buffer that the kernel reaches through a stored address.
    """
    if not packed.extents:
        buffer.contents.followed = False
        return 0
    return note_checked_extent(packed, index, buffer)


cdef int note_checked_extent(Packed* packed, Py_ssize_t index, Buffer buffer) except -1:
    address = (<NativeMemory>buffer.native).address + buffer.offset
    itemsize = buffer.dtype.itemsize
    (<list>packed.extents).append(
        (index, buffer.nbytes, address, buffer.offset, itemsize, buffer.readonly, buffer.contents)
    )
    return 0


@cython.final
cdef class AddressResolver:
    """Gives the addresses of buffers inside a struct, and notes that the launch uses them."""

    cdef KernelHandle kernel_handle
    cdef Packed* packed

    def __call__(self, value: object) -> int | None:
        if type(value) is not Buffer:
            return None
        use(self.kernel_handle, value, "a buffer in a struct", self.packed)
        return value.address


cdef int use(KernelHandle handle, Buffer buffer, str role, Packed* packed) except -1:
    native = claim(handle, buffer, role, packed)
    if not packed.launch.uses:
        uses = []
        Py_INCREF(uses)
        packed.launch.uses = <PyObject*>uses
    (<list>packed.launch.uses).append(native)
    packed.large |= buffer.large
    return note_extent(packed, -1, buffer)


cdef int pack_value(KernelHandle handle, Py_ssize_t index, value, Packed* packed) except -1:
    cdef Argument* argument = packed.launch.arguments + index
    cdef AddressResolver addresses = AddressResolver.__new__(AddressResolver)
    cdef bytes data
    if value is KEPT:
        return 0
    addresses.kernel_handle, addresses.packed = handle, packed
    parameter = handle.signature.parameters[index]
    try:
        data = pack_argument(parameter, value, addresses)
    except ArgumentError as error:
        raise refusal(handle, f"{label(parameter)} {error}") from None
    argument.size = len(data)
    if argument.size <= 8:
        memcpy(&argument.word, <const char*>data, argument.size)
    else:
        argument.kind = BYTES
        own(argument, data)
    return 0


cdef int pack_object(KernelHandle handle, Py_ssize_t index, value, Packed* packed) except -1:
    if value is KEPT:
        return 0
    parameter = handle.signature.parameters[index]
    if parameter.kind == "other":
        raise UnsupportedError(
            f"{handle.signature.name}: {label(parameter)} is `{parameter.declaration}`, "
            "which only l0py.raw can pass."
        )
    expected = Image if parameter.kind == "image" else Sampler
    if not isinstance(value, expected):
        raise wrong(handle, index, f"got {kind_of(value)}. It takes an l0py.{expected.__name__}.")
    if expected is Image and (problem := image_mismatch(parameter, value)):
        raise wrong(handle, index, problem)
    packed.launch.arguments[index].kind = HANDLE
    own(packed.launch.arguments + index, claim(handle, value, label(parameter), packed))
    return 0


cdef bint pack_number(const Slot* slot, value, Argument* argument) except -1:
    """Pack a plain number, any NumPy integer, or a small int for a float. Returns False for other values."""
    if slot.takes != INTEGER:
        if PyLong_CheckExact(value) and -2 ** 24 < value < 2 ** 24:
            value = float(value)
    elif not PyLong_CheckExact(value) and isinstance(value, np_integer):
        value = operator.index(value)
    return pack_plain_number(slot, <PyObject*>value, argument)


cdef int pack_arguments(
    KernelHandle handle, PyObject** values, Py_ssize_t count, object uses, Packed* packed
) except -1:
    """Check the arguments and pack them into `packed`.

    The caller passes it zeroed, except for a pointer to room for the arguments, and must call `unpack`
    afterwards, even if this raises.
    """
    cdef const Slot* slot
    cdef Argument* argument
    cdef Buffer buffer
    cdef uint64_t local = 0
    cdef Py_ssize_t i
    if count != handle.count:
        raise refusal(handle, f"it takes {handle.count} argument(s), but got {count}.\n{handle.signature}")
    packed.reach = handle.reach
    if handle.checker is not None:
        extents = []
        Py_INCREF(extents)
        packed.extents = <PyObject*>extents
    for i in range(count):
        value = <object>values[i]
        slot = handle.slots + i
        argument = packed.launch.arguments + i
        argument[0] = Argument(WORD, slot.size, 0, NULL)
        packed.launch.count += 1
        if slot.takes == BUFFER:
            argument.kind = POINTER
            if value is None:
                continue
            if type(value) is not Buffer or not is_plain_buffer(handle, slot, <Buffer>value):
                check_buffer(handle, i, value, packed)
            buffer = <Buffer>value
            own(argument, buffer.native)
            argument.word = buffer.offset
            packed.reach &= buffer.reach
            packed.large |= buffer.large
            note_extent(packed, i, buffer)
        elif slot.takes == LOCAL_SIZE:
            if type(value) is not Local or not (<Local>value).nbytes:
                raise wrong(
                    handle, i,
                    f"got {kind_of(value)}. It takes l0py.Local(nbytes) or l0py.Local(count, dtype).",
                )
            argument.kind, argument.size = LOCAL, (<Local>value).nbytes
            local += argument.size
            if packed.extents:
                (<list>packed.extents).append((i, argument.size))
        elif slot.takes == OBJECT:
            pack_object(handle, i, value, packed)
        elif slot.takes == VALUE or not (
            pack_plain_number(slot, values[i], argument) or pack_number(slot, value, argument)
        ):
            argument.word = 0
            pack_value(handle, i, value, packed)
    if local > handle.local_room:
        raise refusal(
            handle,
            f"the Local arguments need {local} bytes, "
            f"but the kernel leaves {handle.local_room} of the device's "
            f"{handle.device.compute_properties.local_memory_size} bytes of local memory. Make them smaller.",
        )
    if uses is not None:
        for value in uses if isinstance(uses, (list, tuple, set, frozenset)) else (uses,):
            if type(value) is not Buffer:
                raise refusal(handle, f"uses takes a list of buffers, but got {kind_of(value)}.")
            use(handle, value, "a buffer in `uses`", packed)
    return 0


cdef void unpack(Packed* packed) noexcept:
    for i in range(packed.launch.count):
        Py_XDECREF(packed.launch.arguments[i].owner)
    Py_XDECREF(packed.launch.counts)
    Py_XDECREF(packed.launch.uses)
    Py_XDECREF(packed.extents)
