"""DLPack's structures and capsules. What may be exchanged is decided in _exchange.py."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from posix.unistd cimport usleep

from l0py.backends cimport _process as process
from l0py.backends._locks cimport CORE, lock_until_return

import atexit

from l0py._errors import ImportRefusedError


cdef extern from *:
    int atomic_add "__sync_add_and_fetch"(int* counter, int amount) nogil


cdef struct DLTensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset


cdef struct Legacy:
    DLTensor tensor
    void* manager
    void (*deleter)(Legacy*) noexcept nogil


cdef struct Versioned:
    uint32_t major
    uint32_t minor
    void* manager
    void (*deleter)(Versioned*) noexcept nogil
    uint64_t flags
    DLTensor tensor


cdef enum:
    READ_ONLY = 1
    IS_COPIED = 2

VERSION: tuple[int, int] = (1, 1)
cdef int exiting = 0
cdef int deleting = 0  # The deleters that may be waiting for the GIL.


cdef void let_go(void* owner) noexcept with gil:
    Py_DECREF(<object>owner)


cdef void delete(void* managed, void* owner) noexcept nogil:
    """Free an exported tensor. Consumers may call this from any thread, even after Python has shut down.

    They may or may not hold the GIL.
    """
    atomic_add(&deleting, 1)
    if not (atomic_add(&exiting, 0) or process.leaking):
        let_go(owner)
    atomic_add(&deleting, -1)
    free(managed)


cdef void delete_legacy(Legacy* managed) noexcept nogil:
    delete(managed, managed.manager)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    delete(managed, managed.manager)


@atexit.register
def _finish_deleting():
    # Python kills a thread that is still waiting for the GIL when it finalizes.
    atomic_add(&exiting, 1)
    with nogil:
        while not process.forked and atomic_add(&deleting, 0):
            usleep(100)


cdef void destroy_capsule(object capsule) noexcept:
    # A consumer that took the tensor has renamed the capsule.
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(<Legacy*>PyCapsule_GetPointer(capsule, "dltensor"))


def pack(
    owner: object,
    size_t address,
    tuple shape: tuple[int, ...],
    tuple element: tuple[int, int],
    tuple device: tuple[int, int],
    *,
    bint versioned,
    bint readonly,
    bint copied,
) -> object:
    """Return a capsule for a C-contiguous array. It keeps `owner` alive. `element` is (type code, bits)."""
    cdef DLTensor tensor
    cdef Legacy* legacy
    cdef Versioned* current
    cdef int64_t stride = 1
    cdef size_t head = sizeof(Versioned) if versioned else sizeof(Legacy)
    tensor.data, tensor.byte_offset, tensor.ndim, tensor.lanes = <void*>address, 0, len(shape), 1
    tensor.device_type, tensor.device_id = device
    tensor.code, tensor.bits = element
    cdef char* managed = <char*>calloc(1, head + 2 * tensor.ndim * sizeof(int64_t))
    if not managed:
        raise MemoryError
    tensor.shape = <int64_t*>(managed + head)
    tensor.strides = tensor.shape + tensor.ndim  # Optional before DLPack 1.2, but dpnp needs them.
    try:
        for axis in reversed(range(tensor.ndim)):
            tensor.shape[axis], tensor.strides[axis] = shape[axis], stride
            stride *= max(tensor.shape[axis], 1)
        if versioned:
            current = <Versioned*>managed
            current.major, current.minor = VERSION
            current.flags = READ_ONLY * readonly | IS_COPIED * copied
            current.tensor, current.manager, current.deleter = tensor, <void*>owner, delete_versioned
            capsule = PyCapsule_New(managed, "dltensor_versioned", destroy_capsule)
        else:
            legacy = <Legacy*>managed
            legacy.tensor, legacy.manager, legacy.deleter = tensor, <void*>owner, delete_legacy
            capsule = PyCapsule_New(managed, "dltensor", destroy_capsule)
    except BaseException:
        free(managed)
        raise
    Py_INCREF(owner)
    return capsule


@cython.final
cdef class DLPackTensor:
    """The tensor in a capsule. After `take`, the producer's memory lives as long as this object."""

    cdef object capsule
    cdef Legacy* legacy
    cdef Versioned* versioned
    cdef readonly size_t address
    cdef readonly int device_type
    cdef readonly tuple element
    cdef readonly int lanes
    cdef readonly tuple shape
    cdef readonly tuple strides
    cdef readonly bint readonly
    cdef readonly bint copied

    element: tuple[int, int]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None

    def __cinit__(self, capsule: object) -> None:
        lock_until_return(CORE)
        cdef Versioned* versioned
        cdef DLTensor* tensor
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
            if versioned.major != VERSION[0]:
                raise ImportRefusedError(
                    f"The capsule has DLPack {versioned.major}.{versioned.minor}, but l0py reads 1.x."
                )
            tensor = &versioned.tensor
            self.readonly, self.copied = versioned.flags & READ_ONLY != 0, versioned.flags & IS_COPIED != 0
        elif PyCapsule_IsValid(capsule, "dltensor"):
            tensor = &(<Legacy*>PyCapsule_GetPointer(capsule, "dltensor")).tensor
        else:
            raise not_a_tensor(capsule)
        if tensor.ndim < 0 or tensor.ndim and not tensor.shape:
            raise ImportRefusedError(f"The capsule is malformed: it has {tensor.ndim} axes and no shape.")
        self.capsule = capsule
        self.address = <size_t>tensor.data + tensor.byte_offset if tensor.data else 0
        self.device_type, self.lanes = tensor.device_type, tensor.lanes
        self.element = tensor.code, tensor.bits
        self.shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
        if tensor.strides:
            self.strides = tuple([tensor.strides[axis] for axis in range(tensor.ndim)])

    def take(self) -> None:
        """Consume the capsule, so that this object calls its deleter. Until then, others can consume it."""
        lock_until_return(CORE)
        if PyCapsule_IsValid(self.capsule, "dltensor_versioned"):
            self.versioned = <Versioned*>PyCapsule_GetPointer(self.capsule, "dltensor_versioned")
            PyCapsule_SetName(self.capsule, "used_dltensor_versioned")
        elif PyCapsule_IsValid(self.capsule, "dltensor"):
            self.legacy = <Legacy*>PyCapsule_GetPointer(self.capsule, "dltensor")
            PyCapsule_SetName(self.capsule, "used_dltensor")
        else:
            raise not_a_tensor(self.capsule)

    def __dealloc__(self):
        if process.leaking:
            return
        if self.versioned and self.versioned.deleter:
            self.versioned.deleter(self.versioned)
        if self.legacy and self.legacy.deleter:
            self.legacy.deleter(self.legacy)


cdef object not_a_tensor(object value):
    if PyCapsule_IsValid(value, "used_dltensor_versioned") or PyCapsule_IsValid(value, "used_dltensor"):
        return ImportRefusedError("A DLPack capsule can be consumed only once. Pass the array itself.")
    return ImportRefusedError(
        "from_dlpack takes an object with __dlpack__ or __sycl_usm_array_interface__, or a DLPack capsule, "
        f"but got {type(value).__name__}. Copy other data with from_numpy."
    )
