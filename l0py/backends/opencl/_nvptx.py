"""Fits a module's address spaces to PoCL on NVIDIA GPUs.

PoCL hands SPIR's numbering to LLVM's NVPTX target unchanged. There the number of generic memory means
constant memory, so stores through generic pointers vanish and casts end the process, as does any constant
table. The number of private memory is NVPTX's generic one, and global memory serves for constants.
"""

import numpy as np

from l0py._errors import UnsupportedError
from l0py.spirv._binary import Binary, names
from l0py.spirv._generated.grammar import Op, StorageClass

_REPLACEMENTS = {
    StorageClass.Generic: StorageClass.Function,
    StorageClass.UniformConstant: StorageClass.CrossWorkgroup,
}
_STORAGE_CLASS_WORD = {Op.TypePointer: 2, Op.TypeForwardPointer: 2, Op.Variable: 3}
_ATOMICS = [opcode for opcode, name in names(Op).items() if name.startswith("Atomic")]


def renumbered(code: bytes) -> bytes:
    binary = Binary(code, "The module")
    # PoCL's translator makes their pointers generic again, whatever the module says.
    if np.isin(binary.opcodes, _ATOMICS).any():
        raise UnsupportedError("The module uses atomics, which PoCL can't build for NVIDIA GPUs.")
    words = binary.words.copy()
    sites = np.concatenate(
        [binary.starts[binary.opcodes == opcode] + word for opcode, word in _STORAGE_CLASS_WORD.items()]
    )
    for old, new in _REPLACEMENTS.items():
        words[sites[words[sites] == old]] = new
    return words.tobytes()
