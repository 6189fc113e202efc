cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from l0py.backends._interface cimport BYTES, Argument, Launch, Native
from l0py.core.commands._packed_transfers cimport PackedTransfer
from l0py.core.program._arguments cimport KernelHandle
from l0py.core.sync._command cimport Command, Holdings


cdef enum RecordKind:
    TRANSFER
    LAUNCH
    LAUNCH_ON_SHARED_HANDLE


cdef struct Record:
    PyObject* subject  # A PackedTransfer or a KernelHandle.
    RecordKind kind
    Launch launch  # Its arguments follow the record.


@cython.final
cdef class CommandBlock(Command):
    cdef char* records
    cdef size_t size
    cdef size_t capacity
    # These keep alive the objects, other than native ones, that the records point to. Many blocks have just
    # one, and so need no list.
    cdef object first_kept
    cdef list more_kept

    cdef int keep(self, object subject) except -1
    cdef int grow(self, size_t more) except -1
    cdef int add_transfer(self, PackedTransfer transfer) except -1
    cdef void take_storage(self, CommandBlock other) noexcept


cdef CommandBlock new_block(bint in_order)
cdef int hold_all(Holdings holdings, KernelHandle handle, const Launch* launch) except -1


cdef inline bint holds_arguments(Holdings holdings, const Launch* launch) noexcept:
    cdef const Argument* argument = launch.arguments
    cdef const Argument* end = argument + launch.count
    while argument != end:
        if argument.owner and (argument.kind == BYTES or (<Native>argument.owner).holder != holdings.serial):
            return False
        argument += 1
    return not launch.counts and not launch.uses


cdef inline int hold_launch(Holdings holdings, KernelHandle handle, const Launch* launch) except -1:
    # Most launches use only objects that `holdings` already has. This checks for that inline.
    if handle.holder == holdings.serial and holds_arguments(holdings, launch):
        return 0
    return hold_all(holdings, handle, launch)


cdef inline Record* room_for_launch(CommandBlock block, size_t arguments) except NULL:
    # Reserve a record at the block's end. It becomes a part of the block only with `end_launch`.
    cdef size_t size = sizeof(Record) + arguments * sizeof(Argument)
    if block.size + size > block.capacity:
        block.grow(size)
    return <Record*>(block.records + block.size)


cdef inline void end_launch(CommandBlock block, Record* record, KernelHandle handle, bint shared) noexcept:
    record.subject = <PyObject*>handle
    record.kind = LAUNCH_ON_SHARED_HANDLE if shared else LAUNCH
    block.size += sizeof(Record) + record.launch.count * sizeof(Argument)


cdef inline int add_launch(
    CommandBlock block, KernelHandle handle, const Launch* launch, bint shared
) except -1:
    # The block must hold what the launch uses, so that the record's pointers stay valid.
    cdef Record* record = room_for_launch(block, launch.count)
    record.launch = launch[0]
    memcpy(record + 1, launch.arguments, launch.count * sizeof(Argument))
    end_launch(block, record, handle, shared)
    return 0
