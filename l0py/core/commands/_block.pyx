"""Keeps commands on the host, with their arguments packed, so that the driver can get them later or again."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t

from l0py.backends._interface cimport (
    BYTES,
    POINTER,
    Argument,
    Launch,
    Native,
    NativeEvent,
    NativeList,
    NativeMemory,
)
from l0py.backends._locks cimport disown
from l0py.core._resource cimport acquire_firmly, release
from l0py.core.commands._packed_transfers cimport PackedTransfer
from l0py.core.program._arguments cimport KernelHandle
from l0py.core.sync._command cimport Command, Holdings, hold


@cython.final
cdef class CommandBlock(Command):
    """One command that uses events, or any number of consecutive commands that use none."""

    def __dealloc__(self):
        PyMem_Free(self.records)

    cdef int keep(self, object subject) except -1:
        if self.first_kept is None:
            self.first_kept = subject
        elif self.more_kept is None:
            self.more_kept = [subject]
        else:
            self.more_kept.append(subject)
        return 0

    cdef int grow(self, size_t more) except -1:
        cdef size_t capacity = max(2 * self.capacity, self.size + more)
        cdef char* records = <char*>PyMem_Realloc(self.records, capacity)
        if not records:
            raise MemoryError
        self.records, self.capacity = records, capacity
        return 0

    cdef int add_transfer(self, PackedTransfer transfer) except -1:
        """Append a transfer. The caller must also add the transfer's native objects to the block."""
        self.keep(transfer)
        if self.size + sizeof(Record) > self.capacity:
            self.grow(sizeof(Record))
        cdef Record* record = <Record*>(self.records + self.size)
        record.subject, record.kind, record.launch.count = <PyObject*>transfer, TRANSFER, 0
        self.size += sizeof(Record)
        return 0

    cdef void take_storage(self, CommandBlock other) noexcept:
        """Empty another block and take over its memory, whose pages are already mapped."""
        self.records, other.records = other.records, self.records
        self.capacity, other.capacity = other.capacity, self.capacity
        self.size = other.size = 0

    def may_be_refused(self) -> bool:
        """Return whether a back end could refuse the block's one command, although the core accepted it."""
        cdef Record* record = <Record*>self.records
        cdef Argument* arguments = <Argument*>(record + 1)
        cdef uint32_t i
        if record.kind == TRANSFER:
            return bool(self.natives)
        for i in range(record.launch.count):
            if arguments[i].kind == POINTER and arguments[i].owner:
                if not (<NativeMemory>arguments[i].owner).address:
                    return True
        return record.launch.counts != NULL

    cdef int encode(self, NativeList to, NativeEvent signal, tuple wait) except -1:
        cdef size_t offset = 0
        cdef Record* record
        cdef KernelHandle handle
        cdef bint acquired
        while offset < self.size:
            record = <Record*>(self.records + offset)
            offset += sizeof(Record) + record.launch.count * sizeof(Argument)
            if record.kind == TRANSFER:
                (<PackedTransfer>record.subject).encode(to, signal, wait)
                continue
            handle = <KernelHandle>record.subject
            if record.kind == LAUNCH and handle.stand_in is not None:
                handle = handle.stand_in
                hold(self, handle.native)
            record.launch.arguments = <Argument*>(record + 1)
            acquired = acquire_firmly(handle)
            try:
                to.launch(handle.native, &record.launch, signal, wait)
            finally:
                if acquired:
                    release(handle)
        return 0


cdef CommandBlock new_block(bint in_order):
    cdef CommandBlock block = CommandBlock.__new__(CommandBlock)
    block.natives = set()
    disown(block.natives)
    block.follows_all = block.precedes_all = block.list_in_order = in_order
    return block


cdef int hold_all(Holdings holdings, KernelHandle handle, const Launch* launch) except -1:
    """Keep alive all that a launch uses. A block also keeps what it needs to encode the launch later."""
    cdef CommandBlock block = <CommandBlock>holdings if type(holdings) is CommandBlock else None
    cdef uint32_t i
    if handle.holder != holdings.serial:
        hold(holdings, handle.native)
        if handle.variables is not None:
            hold(holdings, handle.variables)
        if block is not None:
            block.keep(handle)
            handle.kept = True
        handle.holder = holdings.serial
    for i in range(launch.count):
        if launch.arguments[i].kind != BYTES:
            if launch.arguments[i].owner:
                hold(holdings, <Native>launch.arguments[i].owner)
        elif block is not None:
            block.keep(<object>launch.arguments[i].owner)
    if launch.counts:
        hold(holdings, <Native>launch.counts)
    if launch.uses:
        for native in <list>launch.uses:
            hold(holdings, <Native>native)
        if block is not None:
            block.keep(<object>launch.uses)
    return 0
