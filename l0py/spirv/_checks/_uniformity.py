"""Divergence analysis: find the blocks that the work-items of a group may not all reach together."""

from l0py.spirv._checks._code import Block, Function, Instruction
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._origins import CASTS, CHAINS
from l0py.spirv._generated.grammar import Decoration, Op

# NumWorkgroups, WorkgroupSize, WorkgroupId, WorkDim, GlobalSize, EnqueuedWorkgroupSize, GlobalOffset,
# SubgroupMaxSize, NumSubgroups and NumEnqueuedSubgroups.
_UNIFORM_BUILT_INS = (24, 25, 26, 30, 31, 32, 33, 37, 38, 39)
# These give equal results for equal operands.
_FUNCTIONAL = {
    *range(Op.VectorExtractDynamic, Op.CopyObject + 1),
    *range(Op.ConvertFToU, Op.BitCount + 1),
    *CHAINS,
    Op.Phi,
    Op.Undef,
}
_LIBRARY_ARITHMETIC = range(171)  # The functions of OpenCL.std before its loads and stores.


def divergent_blocks(module: Module, function: Function) -> set[int]:
    """Return the labels of the blocks that are under divergent control flow.

    A branch on a value that may differ between work-items makes them diverge, until the block where all its
    paths meet again. Every value that is read from memory or computed in a divergent block may differ.
    """
    paths = _Paths(function)
    built_ins = {
        each.result
        for each in module.variables(module.declared)
        if (module.decoration(each.result, Decoration.BuiltIn) or [0])[0] in _UNIFORM_BUILT_INS
    }
    apart: set[int] = set()
    joins: set[int] = set()
    varying: set[int] = set()
    parting: set[int] = set()
    known = -1
    while known < (known := len(varying) + len(parting)):
        for block in function.blocks:
            for each in block.instructions:
                if each.opcode in CASTS + CHAINS and each.operands[0] in built_ins:
                    built_ins.add(each.result)
                differs = block.label in apart or (each.opcode == Op.Phi and block.label in joins)
                if each.result and (
                    differs or not _is_functional(each, built_ins) or varying & {*each.ids()}
                ):
                    varying.add(each.result)
            last = block.instructions[-1]
            if len(block.successors()) > 1 and last.operands[0] in varying and block.label not in parting:
                parting.add(block.label)
                region, ends = paths.until_they_meet(block)
                apart |= region
                joins |= ends
    return apart


def _is_functional(each: Instruction, built_ins: set[int]) -> bool:
    if each.opcode == Op.Load:
        return each.operands[0] in built_ins
    return (
        each.operands[1] in _LIBRARY_ARITHMETIC if each.opcode == Op.ExtInst else each.opcode in _FUNCTIONAL
    )


class _Paths:
    """Each block's post-dominators, as a mask with a bit for each block."""

    def __init__(self, function: Function) -> None:
        self._successors = {block.label: block.successors() for block in function.blocks}
        self._bits = {block.label: 1 << place for place, block in enumerate(function.blocks)}
        self._masks = dict.fromkeys(self._bits, -1)
        changed = True
        while changed:
            changed = False
            for block in reversed(function.blocks):
                mask = 0 if block.instructions[-1].opcode == Op.Return else -1
                for label in self._successors[block.label]:
                    mask &= self._masks[label]
                mask |= self._bits[block.label]
                changed |= mask != self._masks[block.label]
                self._masks[block.label] = mask

    def until_they_meet(self, start: Block) -> tuple[set[int], set[int]]:
        """Return the blocks between `start` and its nearest post-dominator, and that post-dominator."""
        stops = self._masks[start.label] & ~self._bits[start.label]
        region: set[int] = set()
        ends, pending = set(), start.successors()
        while pending:
            label = pending.pop()
            if self._bits[label] & stops:
                ends.add(label)
            elif label not in region:
                region.add(label)
                pending += self._successors[label]
        return region, ends
