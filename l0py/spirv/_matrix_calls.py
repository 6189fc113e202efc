"""Find and remove a module's calls of Intel's matrix and 2D block built-ins."""

import re
import struct
from collections.abc import Collection, Iterator

import numpy as np

from l0py.spirv._annotations import Annotations
from l0py.spirv._binary import Binary
from l0py.spirv._functions import Functions
from l0py.spirv._generated.grammar import Op
from l0py.spirv._records import ModuleInfo, declaration_sites, function_id
from l0py.spirv._structure import Structure

# For each device feature, a pattern for the names of the built-ins and the SPIR-V capability that need it.
_NAMES = {
    "xmx": r"_matrix_mad_k\d|SubgroupMatrixMultiplyAccumulateINTEL|__builtin_IB_sub_group\w*dpas",
    "block_2d": r"intel_sub_group_2d_block_|Subgroup2DBlock",
}
FEATURES = frozenset(_NAMES)
# For each sub-group size, a pattern for the mangled names of the OpenCL C built-ins that are defined for it.
# The overloads differ in the type of the matrix A: a work-item holds 32 bits of each row at size 8, and 16
# bits or a float at size 16.
_DEFINED_FOR = {
    8: r"_matrix_mad_k\d+(Dv\d+_)?[ij]",
    16: r"_matrix_mad_k\d+(Dv\d+_)?[stf]|intel_sub_group_2d_block_",
}
# A module that contains none of these strings calls no such built-in. Searching for them is much faster than
# parsing the module again.
_HINTS = (b"_matrix_mad_k", b"_2d_block_", b"dpas", b"SubgroupMatrix", b"Subgroup2DBlock")


def needed_features(code: bytes, info: ModuleInfo) -> list[str]:
    """Return which of the features "xmx" and "block_2d" the module's instructions and built-ins need."""
    used = list(info.capabilities)
    if any(hint in code for hint in _HINTS):
        binary = Binary(code, "The module")
        used += [callee for _, _, callee in _calls_of_imports(binary)]
    return [feature for feature, names in _NAMES.items() if any(re.search(names, name) for name in used)]


def sub_group_sizes(code: bytes, info: ModuleInfo) -> dict[str, set[int]]:
    """Map each kernel that calls matrix or 2D block built-ins to the sub-group sizes that they need."""
    if not any(hint in code for hint in _HINTS):
        return {}
    binary = Binary(code, "The module")
    functions, linkage = Functions(Structure(binary)), Annotations(binary).linkage
    sizes: dict[str, set[int]] = {}
    for size, names in _DEFINED_FOR.items():
        ids = [id_ for id_ in functions.declared & linkage.keys() if re.search(names, linkage[id_][0])]
        for name in _kernels_reaching(functions, info, ids):
            sizes.setdefault(name, set()).add(size)
    return sizes


def without_calls(code: bytes, prefixes: Collection[str]) -> bytes:
    """Remove every call of an imported function from the functions whose names start with these prefixes.

    The results become undefined values, so the caller must know that those functions never run.
    """
    binary = Binary(code, "The module")
    module = bytearray(code)
    for index, caller, _ in reversed(list(_calls_of_imports(binary))):
        if re.sub(r"^_ZL?\d+", "", caller).startswith(tuple(prefixes)):
            type_, result = binary.operands(index)[:2]
            is_void = type_ in binary.column(binary.find(Op.TypeVoid), 1)
            start, length = 4 * binary.starts.item(index), 4 * binary.lengths.item(index)
            module[start : start + length] = (
                b"" if is_void else struct.pack("<HHII", Op.Undef, 3, type_, result)
            )
    return bytes(module)


def kernels_using(code: bytes, info: ModuleInfo, constant: str, imports: Collection[str]) -> list[str]:
    """Return the kernels that read this named constant or call one of these imports, directly or not."""
    binary = Binary(code, "The module")
    functions = Functions(Structure(binary))
    linkage = Annotations(binary).linkage
    ids = [id_ for id_ in functions.declared & linkage.keys() if linkage[id_][0] in imports]
    if (named := info.named_constants.get(constant)) and named.ids[0] in info.constants:
        ids += [binary.words.item(site + 2) for site in declaration_sites(info.constants[named.ids[0]])]
    return _kernels_reaching(functions, info, ids)


def _kernels_reaching(functions: Functions, info: ModuleInfo, ids: Collection[int]) -> list[str]:
    kernels = {name: function_id(kernel) for name, kernel in info.kernels.items()}
    reached = functions.reached_sizes(kernels.values(), dict.fromkeys(ids, 1))
    return [name for name, function in kernels.items() if reached.get(function)]


def _calls_of_imports(binary: Binary) -> Iterator[tuple[int, str, str]]:
    """For each call of an imported function, yield its index, the caller's name and the import's name."""
    annotations = Annotations(binary)
    imports = Functions(Structure(binary)).declared
    functions, calls = binary.find(Op.Function), binary.find(Op.FunctionCall)
    callers = binary.column(functions[np.searchsorted(functions, calls) - 1], 2).tolist()
    for index, caller, callee in zip(calls.tolist(), callers, binary.column(calls, 3).tolist(), strict=True):
        if callee in imports and callee in annotations.linkage:
            yield index, annotations.name(caller) or "", annotations.linkage[callee][0]
