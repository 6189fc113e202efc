"""Tell a real `char*` parameter from one whose element type the compiler replaced by char.

LLVM's pointers have no element type. Where the translator to SPIR-V can't infer one, as in a debug build from
DPC++, it declares `char*` and casts the pointer wherever it is used.
"""

from collections import defaultdict

from l0py.spirv._annotations import Annotations
from l0py.spirv._binary import Binary
from l0py.spirv._functions import Functions
from l0py.spirv._generated.grammar import Op
from l0py.spirv._records import Signature, function_id
from l0py.spirv._structure import Structure
from l0py.spirv._types import Type, Types

# Instructions that derive one address from another, and the operands that can be the source address.
_DERIVED_FROM = {
    **dict.fromkeys(
        (
            *(Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain, Op.InBoundsPtrAccessChain),
            *(Op.PtrCastToGeneric, Op.GenericCastToPtr, Op.GenericCastToPtrExplicit),
            *(Op.Bitcast, Op.CopyObject, Op.ConvertPtrToU, Op.ConvertUToPtr),
        ),
        slice(2, 3),
    ),
    **dict.fromkeys((Op.IAdd, Op.BitwiseAnd), slice(2, 4)),
    Op.Select: slice(3, 5),
    Op.Phi: slice(2, None, 2),
}
# Instructions that hide what type an address points to, and the operands concerned. They either move the
# address to where it can't be traced, or treat every type as bytes.
_LOST_IN = {
    Op.Store: slice(1, 2),
    Op.ReturnValue: slice(0, 1),
    Op.CompositeConstruct: slice(2, None),
    Op.CompositeInsert: slice(2, 3),
    Op.CopyMemorySized: slice(0, 2),
}


def erased_parameters(code: bytes, kernel: Signature) -> set[int]:
    """Return the indices of the `char*` parameters that may really point to another type.

    These are the ones that have no recorded source type, and that the kernel either casts to another pointer
    type or passes to one of the instructions in `_LOST_IN`.
    """
    doubtful = [
        parameter.index
        for parameter in kernel.parameters
        if parameter.source_type is None and parameter.declaration.endswith(" char*")
    ]
    if not doubtful:
        return set()
    binary = Binary(code, "The module")
    structure = Structure(binary)
    types, functions = Types(structure, Annotations(binary)), Functions(structure)

    origins: defaultdict[int, list[int]] = defaultdict(list)
    pending = [id_ for _, opcode, operands in binary.each(*_LOST_IN) for id_ in operands[_LOST_IN[opcode]]]
    for _, opcode, operands in binary.each(*_DERIVED_FROM):
        origins[operands[1]] += operands[_DERIVED_FROM[opcode]]
        if types[operands[0]].kind == "pointer" and not _is_bytes(types[operands[0]].element):
            pending.append(operands[1])
    receivers = {function: functions.parameters(function) for function in functions.defined}
    for _, _, (_, _, callee, *arguments) in binary.each(Op.FunctionCall):
        for (_, receiver), argument in zip(receivers.get(callee, ()), arguments, strict=False):
            origins[receiver].append(argument)

    erased = set()
    while pending:
        erased.add(id_ := pending.pop())
        pending += origins.pop(id_, ())
    return {index for index in doubtful if receivers[function_id(kernel)][index][1] in erased}


def _is_bytes(type_: Type | None) -> bool:
    while type_ and type_.kind in ("array", "vector"):
        type_ = type_.element
    return type_ is not None and type_.kind == "scalar" and type_.size == 1
