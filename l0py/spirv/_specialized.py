"""Read the required work-group sizes that depend on specialization constants."""

import struct

from l0py.spirv._annotations import Annotations
from l0py.spirv._binary import Binary
from l0py.spirv._generated.grammar import ExecutionMode, Op
from l0py.spirv._structure import Structure
from l0py.spirv._types import Types

# The first word of an instruction that sets LocalSizeId. Few modules have one, and searching for this word is
# much faster than parsing the module.
_MODE_WITH_THREE_IDS = struct.pack("<HH", Op.ExecutionModeId, 6)


def group_sizes(code: bytes) -> dict[str, tuple[int, int, int]]:
    """Map each kernel with a LocalSizeId to its required group size, using the constants' current defaults.

    A kernel whose size is an expression of constants is left out.
    """
    if _MODE_WITH_THREE_IDS not in code:
        return {}
    binary = Binary(code, "The module")
    types = Types(Structure(binary), Annotations(binary))
    sizes = {}
    for _, _, (function, mode, *ids) in binary.each(Op.ExecutionModeId):
        if mode == ExecutionMode.LocalSizeId:
            x, y, z = map(types.integer, ids)
            if x is not None and y is not None and z is not None:
                sizes[function] = x, y, z
    entry_points = binary.each(Op.EntryPoint)
    return {binary.string(at, 3): sizes[words[1]] for at, _, words in entry_points if words[1] in sizes}
