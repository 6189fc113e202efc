"""The objects that a back end gives the core.

A back end only talks to its driver. The core has checked every argument, and guarantees that:

- no two threads are inside one list, queue or kernel at once. Anything else may be called concurrently;
- whatever a command uses stays alive until the command has finished and can't be submitted again;
- a recorded list is closed before it is executed, and is not executed or reset while it is in flight;
- an event is reset before it is signalled again, and not by the host while work has yet to use it.

In return, each object keeps its parent alive, releases its handle when it is collected unless the process is
`leaking`, and raises only l0py's errors. A call that can block releases the GIL.

`signal` is an event or None, and `wait` is a tuple of events. A wait is submitted after the command that
signals its event, unless a handle has been given out. Triples are x, y, z.

In free-threaded Python, the core holds the core lock (see `_locks`) in its calls of lists, queues, fences and
events. The exception is `NativeList.launch` with no events, images, offset or indirect counts. The methods
of contexts and modules are called without it.
"""

from l0py.backends._locks cimport add_one, disown

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeAlias

    from l0py.backends._device import NativeDevice
    from l0py.properties import ImageFormat, KernelProperties, QueueGroup

    _Triple: TypeAlias = tuple[int, int, int]
    _Signal: TypeAlias = NativeEvent | None
    _Wait: TypeAlias = tuple[NativeEvent, ...]

cdef uint64_t last_serial = 0


cdef class Native:
    """The base class of a back end's objects.

    `handle` is the driver's handle. `serial` identifies the object and, unlike a handle, is never reused.
    `holder` belongs to the core, which stores there the serial of the last `Holdings` that the object joined.
    """

    def __cinit__(self):
        self.serial = add_one(&last_serial)
        disown(self)

    def share(self) -> bool | None:
        """Called when the handle is given out, since other code may use the object from then on.

        A kernel returns True if l0py goes on launching through that same handle.
        """


cdef class NativeContext(Native):
    def root(self) -> NativeContext:
        """The object on which the back end sets `lost` when it raises DeviceLostError."""
        return self

    def alloc(self, device: NativeDevice, kind: str, nbytes: int, alignment: int) -> NativeMemory:
        """Allocate `nbytes`, which is at least 1, aligned for every OpenCL C type and to any `alignment`.

        An `alignment` of 0 asks for nothing more.
        """
        raise NotImplementedError

    def borrow(self, address: int, nbytes: int, owner: object) -> tuple[NativeMemory, str, int] | None:
        """Wrap another library's pointer, and return (memory, kind, device handle or 0).

        Returns None if the devices can't access the address. The memory object never frees it, and keeps
        `owner` alive.
        """
        raise NotImplementedError

    def build(self, device: NativeDevice, codes: Sequence[bytes], options: str) -> NativeModule:
        """A module from one SPIR-V binary, or from several that are linked. Raises BuildError."""
        raise NotImplementedError

    def load_native(self, device: NativeDevice, binary: bytes, options: str) -> NativeModule:
        """A module from what `NativeModule.binary` gave. Raises BuildError."""
        raise NotImplementedError

    def create_list(self, device: NativeDevice, group: QueueGroup, in_order: bool) -> NativeList:
        raise NotImplementedError

    def create_mutable_list(
        self, device: NativeDevice, group: QueueGroup, in_order: bool
    ) -> tuple[NativeList, object]:
        """Return a recorded list and its NativeEditor. The editor is None if launches can't be changed."""
        return self.create_list(device, group, in_order), None

    def create_immediate_list(
        self, device: NativeDevice, group: QueueGroup, index: int, priority: str, in_order: bool
    ) -> NativeList:
        """`priority` is low, normal or high."""
        raise NotImplementedError

    def create_queue(self, device: NativeDevice, group: QueueGroup, index: int, priority: str) -> NativeQueue:
        raise NotImplementedError

    def create_event(self, timestamp: bool) -> NativeEvent:
        raise NotImplementedError

    def create_image(
        self, device: NativeDevice, extent: tuple[int, ...], layers: int | None, format: ImageFormat
    ) -> Native:
        """An image that kernels can read and write. `extent` has one to three sides, x first.

        Unless `layers` is None, it is an array of that many. In a copy, the layer is the axis after the last
        of `extent`.
        """
        raise NotImplementedError

    def create_sampler(self, device: NativeDevice, addressing: str, filter: str, normalized: bool) -> Native:
        """`addressing` is none, repeat, mirror, edge or border. `filter` is nearest or linear."""
        raise NotImplementedError


cdef class NativeMemory(Native):
    """`address` is 0 where the device's memory has no addresses."""

    def is_large(self) -> bool:
        """Whether its whole allocation is so large that kernels need the device's `large_buffer_option`."""
        return False

    def prefers_device(self) -> bool:
        """Whether it is shared memory that was advised to stay on the device, so a copy should read it."""
        return False

    def lend(self, lease: object) -> NativeMemory:
        """Return a new object for the same allocation, for a pool to hand out.

        The new object keeps `lease` alive, and the lease keeps `self` alive.
        """
        cdef LentAddress lent = LentAddress.__new__(LentAddress)
        lent.handle, lent.address, lent.lease = self.handle, self.address, lease
        return lent


cdef class LentAddress(NativeMemory):
    """A pool's block for the life of one buffer, where the back end needs no more than its address."""

    cdef object lease


cdef class HostArray(NativeMemory):
    """Ordinary host memory at one end of a copy. It is read or written when the copy executes."""

    def __init__(self, size_t address, owner: object) -> None:
        self.address = address
        self.owner = owner


cdef class NativeModule(Native):
    def log(self) -> str:
        raise NotImplementedError

    def link_log(self) -> str:
        """What the driver says of the symbols that are still unresolved, beyond the build's log."""
        return ""

    def binary(self) -> bytes:
        raise NotImplementedError

    def create_kernel(self, name: str) -> NativeKernel:
        raise NotImplementedError

    def global_variable(self, name: str) -> tuple[NativeMemory, int]:
        """(memory, size). The memory keeps the module alive."""
        raise NotImplementedError


cdef class NativeKernel(Native):
    def properties(self) -> KernelProperties:
        raise NotImplementedError

    def module_binary(self) -> bytes:
        """The native binary of the kernel's module."""
        raise NotImplementedError

    def argument_count(self) -> int:
        raise NotImplementedError

    def suggest_group_size(self, x: int, y: int, z: int) -> _Triple:
        """A group size that divides this global size."""
        raise NotImplementedError

    cdef uint32_t max_cooperative_groups(self, const Launch* launch) except? 0:
        raise NotImplementedError


cdef class NativeFence(Native):
    cpdef bint wait(self, uint64_t nanoseconds) except -1:
        """Wait up to `nanoseconds`, and return whether it has finished. Several threads may wait at once."""
        raise NotImplementedError


cdef class NativeEvent(NativeFence):
    def query(self) -> bool:
        """Whether it is signalled now."""
        raise NotImplementedError

    def signal(self) -> None:
        raise NotImplementedError

    cpdef reset(self):
        raise NotImplementedError

    def duration(self, device: NativeDevice) -> float:
        """The seconds that the finished command took on `device`."""
        raise NotImplementedError

    def start_time(self, device: NativeDevice) -> float:
        """The time at which the finished command began, in seconds on the device's own clock."""
        raise NotImplementedError


cdef class NativeList(Native):
    """A recorded or an immediate list. Appending never waits for earlier commands."""

    cdef int launch(
        self, NativeKernel kernel, const Launch* launch, NativeEvent signal, tuple wait
    ) except -1:
        """`launch` is valid during the call only, and has at least one group."""
        raise NotImplementedError

    cpdef copy(
        self,
        NativeMemory dst,
        size_t dst_offset,
        NativeMemory src,
        size_t src_offset,
        size_t nbytes,
        NativeEvent signal: _Signal,
        tuple wait: _Wait,
    ):
        raise NotImplementedError

    def copy_region(
        self,
        dst: NativeMemory,
        dst_layout: _Triple,
        src: NativeMemory,
        src_layout: _Triple,
        extent: _Triple,
        signal: _Signal,
        wait: _Wait,
    ) -> None:
        """A layout is (offset of the first byte, row pitch, slice pitch). The x of `extent` is in bytes."""
        raise NotImplementedError

    def write_image(
        self,
        image: Native,
        origin: _Triple,
        extent: _Triple,
        src: NativeMemory,
        src_offset: int,
        signal: _Signal,
        wait: _Wait,
    ) -> None:
        """Copy tightly packed pixels into an image. `origin` and `extent` are in pixels."""
        raise NotImplementedError

    def read_image(
        self,
        image: Native,
        origin: _Triple,
        extent: _Triple,
        dst: NativeMemory,
        dst_offset: int,
        signal: _Signal,
        wait: _Wait,
    ) -> None:
        raise NotImplementedError

    def copy_image(
        self,
        dst: Native,
        dst_origin: _Triple,
        src: Native,
        src_origin: _Triple,
        extent: _Triple,
        signal: _Signal,
        wait: _Wait,
    ) -> None:
        raise NotImplementedError

    cpdef fill(
        self,
        NativeMemory dst,
        size_t offset,
        size_t nbytes,
        bytes pattern,
        NativeEvent signal: _Signal,
        tuple wait: _Wait,
    ):
        """Fill memory.

        The pattern's size is a power of two that the engine accepts and divides the address.
        """
        raise NotImplementedError

    def prefetch(self, memory: NativeMemory, offset: int, nbytes: int) -> None:
        raise NotImplementedError

    def advise(self, memory: NativeMemory, offset: int, nbytes: int, advice: str) -> None:
        raise NotImplementedError

    def barrier(self, signal: _Signal, wait: _Wait) -> None:
        """Wait for the events in `wait` and for every earlier command, and hold back every later one."""
        raise NotImplementedError

    def signal(self, event: NativeEvent) -> None:
        raise NotImplementedError

    def wait(self, events: _Wait) -> None:
        """Hold back every later command until the events are signalled."""
        raise NotImplementedError

    def reset_event(self, event: NativeEvent) -> None:
        """Reset the event after every earlier command and before every later one.

        The core calls this only for an event that has a handle.
        """
        raise NotImplementedError

    def close(self) -> None:
        """End the recording of a recorded list."""
        raise NotImplementedError

    def reset(self) -> None:
        """Remove every command from a recorded list, whether or not it is closed."""
        raise NotImplementedError

    cpdef NativeFence mark(self, uint64_t patience):
        """Return a fence for an immediate list's commands so far. Their results are visible once it ends.

        The caller is about to wait up to `patience` nanoseconds. This call may itself wait for a small part
        of that, if it can save the fence that way.
        """
        raise NotImplementedError

    cpdef tidy(self):
        """Let an immediate list clean up after some of its work has finished. This must not block."""


cdef class NativeQueue(Native):
    cpdef NativeFence execute(self, tuple lists: tuple[NativeList, ...]):
        """Submit the lists to run one after another, and after those submitted before."""
        raise NotImplementedError
