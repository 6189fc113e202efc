"""Fits a module's address spaces to PoCL on NVIDIA GPUs.

PoCL hands SPIR's numbering to LLVM's NVPTX target unchanged. There the number of generic memory means
constant memory, so stores through generic pointers vanish and casts end the process, as does any constant
table. The number of private memory is NVPTX's generic one, and global memory serves for constants.
"""

import numpy as np

from l0py.spirv._binary import Binary
from l0py.spirv._generated.grammar import Op, StorageClass

_REPLACEMENTS = {
    StorageClass.Generic: StorageClass.Function,
    StorageClass.UniformConstant: StorageClass.CrossWorkgroup,
}
_STORAGE_CLASS_WORD = {Op.TypePointer: 2, Op.TypeForwardPointer: 2, Op.Variable: 3}


def renumbered(code: bytes) -> bytes:
    binary = Binary(code, "The module")
    words = binary.words.copy()
    sites = np.concatenate(
        [binary.starts[binary.opcodes == opcode] + word for opcode, word in _STORAGE_CLASS_WORD.items()]
    )
    for old, new in _REPLACEMENTS.items():
        words[sites[words[sites] == old]] = new
    return words.tobytes()
