"""Tells whether a module's results can depend on how its work-items are divided into sub-groups."""

import re

from l0py.spirv._binary import Binary, names
from l0py.spirv._generated.grammar import Decoration, Op
from l0py.spirv._records import ModuleInfo, presumed_built_ins

_SUBGROUP_SCOPE = 3
# The BuiltIn numbers from SubgroupSize to SubgroupLocalInvocationId, and those of the five sub-group masks.
_BUILT_INS = {*range(36, 42), *range(4416, 4421)}
# Some compilers leave an operation as a call of an imported function, such as __spirv_GroupIAdd.
_IMPORTS = re.compile(r"sub_?group|__spirv_Group", re.IGNORECASE)


def uses_sub_groups(code: bytes, info: ModuleInfo) -> bool:
    """Whether the module has a sub-group operation or reads a sub-group built-in, even in dead code."""
    if any(map(_IMPORTS.search, (*info.imports, *presumed_built_ins(info)))):
        return True
    binary, opcodes = Binary(code, "The module"), names(Op).items()
    if binary.find(*(op for op, name in opcodes if name.startswith(("Subgroup", "GroupNonUniform")))).size:
        return True
    for _, _, (_, decoration, *values) in binary.each(Op.Decorate):
        if decoration == Decoration.BuiltIn and values[0] in _BUILT_INS:
            return True
    # The other collectives and barriers work on a work-group or a sub-group, as their scope operand says.
    # That operand comes first, or third if a result type and a result precede it.
    scopes = {id_ for _, _, (_, id_, *value) in binary.each(Op.Constant) if value == [_SUBGROUP_SCOPE]}
    collectives = (op for op, name in opcodes if name.startswith("Group") and "Decorate" not in name)
    barriers = (op for op, name in opcodes if name.startswith("ControlBarrier"))
    return any(scopes.intersection(operands[2:3]) for _, _, operands in binary.each(*collectives)) or any(
        operands[0] in scopes for _, _, operands in binary.each(*barriers)
    )
