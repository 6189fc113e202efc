"""Work out which memory each instruction reads and writes."""

import re
from typing import NamedTuple

from l0py.spirv._binary import names
from l0py.spirv._checks._code import PREDICATED_LOAD, PREDICATED_STORE, Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._layout import ATOMIC_READ, ATOMIC_WRITE, NEEDS_VALUE, READ, WRITE
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._reader import ALIGNED, MEMORY_OPERANDS, VOLATILE
from l0py.spirv._generated.grammar import FunctionParameterAttribute, Op, StorageClass

ATOMICS = {opcode for opcode, name in names(Op).items() if name.startswith("Atomic")}
_OVERWRITING_ATOMICS = (Op.AtomicStore, Op.AtomicExchange, Op.AtomicFlagClear)

# The functions of OpenCL.std that store a second result: fract, frexp, lgamma_r, modf, remquo and sincos.
_SECOND_RESULT = (30, 31, 36, 45, 52, 58)
_VECTOR_LOADS, _VECTOR_STORES = (171, 173, 174, 179), (172, 175, 176, 177, 178, 180, 181)
_ALIGNED_HALVES = (179, 180, 181)
_BLOCK_FUNCTION = re.compile(r"_Z\d+intel_sub_group_block_(read|write)")


class Access(NamedTuple):
    """One range of memory that an instruction touches. `shift` and `nbytes` are ids of 64-bit values."""

    pointer: int
    mode: int
    nbytes: int
    alignment: int
    shift: int = 0
    """The byte offset that the instruction adds to the pointer, or 0 if it adds none."""
    value: int = 0
    """The id of the value that is written, or 0."""
    condition: int = 0
    """For a predicated access, the id of its condition; otherwise 0."""
    per_lane: tuple[int, int] | None = None
    """For a sub-group block read or write, the number of elements per work-item and their size in bytes."""
    by_group: bool = False
    """Whether this is an asynchronous copy by the whole work-group, at a time that the driver chooses."""

    @property
    def action(self) -> str:
        return (
            "atomically updates" if self.mode & ATOMIC_WRITE else "writes" if self.mode & WRITE else "reads"
        )


def accesses(code: Emitter, each: Instruction) -> list[Access]:
    """Return an instruction's accesses, reads before writes, and emit the code that computes their ranges."""
    module, opcode, operands = code.module, each.opcode, each.operands
    match opcode:
        case Op.Load:
            mode = ATOMIC_READ if is_volatile(each) else READ
            return _whole(code, operands[0], mode | NEEDS_VALUE, _alignments(each)[0])
        case Op.Store:
            return _whole(code, operands[0], WRITE, _alignments(each)[0], value=operands[1])
        case Op.CopyMemory | Op.CopyMemorySized:
            size = module.constant(_pointee_size(code, operands[0]), 64)
            size = size if opcode == Op.CopyMemory else code.widened(operands[2], signed=False)
            target, source = _alignments(each)
            return [
                Access(operands[1], READ | NEEDS_VALUE, size, source),
                Access(operands[0], WRITE, size, target),
            ]
        case Op.AtomicLoad:
            return _whole(code, operands[0], ATOMIC_READ | NEEDS_VALUE)
        case _ if opcode in ATOMICS:
            return _whole(
                code, operands[0], ATOMIC_WRITE | NEEDS_VALUE * (opcode not in _OVERWRITING_ATOMICS)
            )
        case _ if opcode == PREDICATED_LOAD:
            return [_predicated(code, operands[0], READ | NEEDS_VALUE, each.type, operands[1])]
        case _ if opcode == PREDICATED_STORE:
            access = _predicated(code, operands[0], WRITE, code.type_of(operands[1]), operands[2])
            return [access._replace(value=operands[1])]
        case Op.SubgroupBlockReadINTEL | Op.SubgroupBlockWriteINTEL:
            return [_block(code, each.type, *operands[:2])]
        case Op.GroupAsyncCopy:
            return _group_copy(code, *operands[1:5])
        case Op.ExtInst if operands[1] in _SECOND_RESULT:
            return _whole(code, operands[-1], WRITE)
        case Op.ExtInst if operands[1] in _VECTOR_LOADS:
            return [_vector(code, operands[1], READ | NEEDS_VALUE, each.type, *operands[2:4])]
        case Op.ExtInst if operands[1] in _VECTOR_STORES:
            access = _vector(code, operands[1], WRITE, code.type_of(operands[2]), *operands[3:5])
            return [access._replace(value=operands[2])]
        case Op.FunctionCall:
            if _BLOCK_FUNCTION.match(module.linkage_name(operands[0]) or "") and code.pointers(operands[1:2]):
                return [_block(code, each.type, *operands[1:3])]
            pairs = zip(module.functions[operands[0]].parameters, operands[1:], strict=False)
            copied = [argument for parameter, argument in pairs if is_by_value(module, parameter.result)]
            return [access for argument in copied for access in _whole(code, argument, READ, 1)]
    return []


def is_by_value(module: Module, parameter: int) -> bool:
    return module.has_attribute(parameter, FunctionParameterAttribute.ByVal)


def is_volatile(each: Instruction) -> bool:
    return each.opcode == Op.Load and bool(sum(each.operands[1:2]) & VOLATILE)


def components(module: Module, type_: int) -> tuple[int, int]:
    """Return the type and the number of a vector's components. A scalar counts as one component."""
    declaration = module.declared[type_]
    return (
        (declaration.operands[0], declaration.operands[1])
        if declaration.opcode == Op.TypeVector
        else (type_, 1)
    )


def _pointee_size(code: Emitter, pointer: int) -> int:
    return _stored_size(code.module, code.module.pointee(code.type_of(pointer)))


def _stored_size(module: Module, type_: int) -> int:
    """Return the bytes that a load or store touches. A vector of 3 occupies 4 elements but touches 3."""
    element, count = components(module, type_)
    return module.layout(element).size * count


def _alignments(each: Instruction) -> tuple[int, int]:
    """The alignments that the instruction promises for its first and for its second pointer."""
    rest, found = each.operands[MEMORY_OPERANDS[each.opcode] :], []
    while rest:
        found.append(rest[1] or 1 if rest[0] & ALIGNED else 1)
        rest = rest[2 if rest[0] & ALIGNED else 1 :]
    return (found[0], found[-1]) if found else (1, 1)


def _whole(code: Emitter, pointer: int, mode: int, alignment: int = 0, value: int = 0) -> list[Access]:
    """Describe an access to the whole pointee. `alignment` defaults to that of one of its components."""
    module = code.module
    element, _ = components(module, module.pointee(code.type_of(pointer)))
    nbytes = module.constant(_pointee_size(code, pointer), 64)
    return [Access(pointer, mode, nbytes, alignment or module.layout(element).alignment, value=value)]


def _predicated(code: Emitter, pointer: int, mode: int, type_: int, condition: int) -> Access:
    module = code.module
    alignment = module.layout(components(module, type_)[0]).alignment
    return Access(
        pointer, mode, module.constant(_stored_size(module, type_), 64), alignment, condition=condition
    )


def _vector(code: Emitter, function: int, mode: int, type_: int, index: int, pointer: int) -> Access:
    size, (_, count) = _pointee_size(code, pointer), components(code.module, type_)
    step = size * (4 if count == 3 and function in _ALIGNED_HALVES else count)
    shift = code.times(code.widened(index, signed=False), step)
    alignment = step if function in _ALIGNED_HALVES else size
    return Access(pointer, mode, code.module.constant(size * count, 64), alignment, shift)


def _block(code: Emitter, result_type: int, pointer: int, value: int = 0) -> Access:
    element, count = components(code.module, code.type_of(value) if value else result_type)
    size = code.module.layout(element).size
    nbytes = code.times(code.call("lanes"), size * count)
    mode = WRITE if value else READ | NEEDS_VALUE
    return Access(pointer, mode, nbytes, size, value=value, per_lane=(count, size))


def _group_copy(code: Emitter, target: int, source: int, count: int, stride: int) -> list[Access]:
    """Describe an OpGroupAsyncCopy. Its stride applies to the side that is in global memory."""
    module = code.module
    element = module.layout(module.pointee(code.type_of(target)))
    count, stride = code.widened(count, signed=False), code.widened(stride, signed=False)
    packed = code.times(count, element.size)
    spread = code.times(code.call("strided_count", count, stride), element.size)
    to_global = module.storage_class(code.type_of(source)) == StorageClass.Workgroup
    return [
        Access(source, READ, packed if to_global else spread, 1, by_group=True),
        Access(target, WRITE, spread if to_global else packed, 1, by_group=True),
    ]
