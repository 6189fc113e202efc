"""Edit a module's declarations, to remove those that a driver rejects or to change how it builds them."""

from collections.abc import Collection, Iterable

import numpy as np

from l0py.spirv._binary import HEADER_WORDS, Binary, instruction
from l0py.spirv._generated.grammar import TYPE_OPCODES, Capability, Decoration, ExecutionMode, LinkageType, Op

VECTOR_COMPUTE = "SPV_INTEL_vector_compute"
MAXIMUM_REGISTERS = "SPV_INTEL_maximum_registers"
_REGISTER_LIMITS = (
    ExecutionMode.MaximumRegistersINTEL,
    ExecutionMode.MaximumRegistersIdINTEL,
    ExecutionMode.NamedMaximumRegistersINTEL,
)
# Hardware threads per vector engine, by the number of registers per thread. Intel's older annotation for the
# size of the register file states this thread count, where 0 lets the compiler choose.
_THREADS = {128: 8, 256: 4}
_KERNEL_ATTRIBUTES = (
    ExecutionMode.MaxWorkgroupSizeINTEL,
    ExecutionMode.MaxWorkDimINTEL,
    ExecutionMode.NoGlobalOffsetINTEL,
)


def without_kernels(code: bytes, names: Collection[str]) -> bytes:
    """Remove the entry points with these names. Their code stays, as ordinary functions."""
    binary = Binary(code, "the module")
    dropped, kept = [], set()
    for index, _, operands in binary.each(Op.EntryPoint):
        if binary.string(index, 3) in names:
            dropped.append(index)
        else:
            kept.add(operands[1])
    modes = binary.each(Op.ExecutionMode, Op.ExecutionModeId)
    return _without(binary, dropped + [index for index, _, operands in modes if operands[0] not in kept])


def without_kernel_attributes(code: bytes) -> bytes:
    """Remove the capability KernelAttributesINTEL and its modes, which only restrict launches."""
    binary = Binary(code, "the module")
    capabilities, modes = binary.find(Op.Capability), binary.find(Op.ExecutionMode)
    return _without(
        binary,
        capabilities[binary.column(capabilities, 1) == Capability.KernelAttributesINTEL].tolist()
        + modes[np.isin(binary.column(modes, 2), _KERNEL_ATTRIBUTES)].tolist(),
    )


def without_vector_compute(code: bytes) -> bytes:
    """Remove the extension VECTOR_COMPUTE and its capability VectorAnyINTEL. The vectors themselves stay."""
    binary = Binary(code, "the module")
    return _without(binary, _declarations(binary, VECTOR_COMPUTE, Capability.VectorAnyINTEL))


def without_register_limits(code: bytes, *, annotate: bool) -> bytes:
    """Remove the extension MAXIMUM_REGISTERS, which makes Intel's GPU driver exit the process.

    With `annotate`, a limit is replaced by Intel's older "num-thread-per-eu" annotation, if that can express
    it.
    """
    binary = Binary(code, "the module")
    dropped = _declarations(binary, MAXIMUM_REGISTERS, Capability.RegisterLimitsINTEL)
    annotations = []
    for index, _, (function, mode, *values) in binary.each(Op.ExecutionMode, Op.ExecutionModeId):
        if mode in _REGISTER_LIMITS:
            dropped.append(index)
        if mode == ExecutionMode.NamedMaximumRegistersINTEL:
            annotations.append(_annotation(function, "num-thread-per-eu 0"))
        elif mode == ExecutionMode.MaximumRegistersINTEL and values[0] in _THREADS:
            annotations.append(_annotation(function, f"num-thread-per-eu {_THREADS[values[0]]}"))
    if not annotate or not annotations:
        return _without(binary, dropped)
    # Decorations come just before the types.
    binary = Binary(_without(binary, dropped), "the module")
    site = 4 * binary.starts.item(binary.find(*TYPE_OPCODES)[0])
    return b"".join([binary.code[:site], *annotations, binary.code[site:]])


def with_exports(code: bytes, names: Collection[str]) -> bytes:
    """Change these symbols from LinkOnceODR to Export, since drivers hide LinkOnceODR ones from the host."""
    binary = Binary(code, "the module")
    words = binary.words.copy()
    decorations = binary.find(Op.Decorate)
    for index in decorations[binary.column(decorations, 2) == Decoration.LinkageAttributes].tolist():
        last = binary.starts.item(index) + binary.lengths.item(index) - 1
        if words[last] == LinkageType.LinkOnceODR and binary.string(index, 3) in names:
            words[last] = LinkageType.Export
    return words.tobytes()


def _annotation(target: int, text: str) -> bytes:
    words = np.frombuffer(text.encode().ljust(len(text) // 4 * 4 + 4, b"\0"), "<u4").tolist()
    return instruction(Op.Decorate, target, Decoration.UserSemantic, *words)


def _declarations(binary: Binary, extension: str, capability: int) -> list[int]:
    """Return the indices of the instructions that declare this extension or this capability."""
    return [index for index, _, operands in binary.each(Op.Capability) if operands[0] == capability] + [
        index for index, _, _ in binary.each(Op.Extension) if binary.string(index, 1) == extension
    ]


def _without(binary: Binary, indices: Iterable[int]) -> bytes:
    kept = np.ones(len(binary.starts), bool)
    kept[list(indices)] = False
    body: bytes = binary.words[HEADER_WORDS:][np.repeat(kept, binary.lengths)].tobytes()
    return binary.code[: 4 * HEADER_WORDS] + body
