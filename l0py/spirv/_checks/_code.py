"""Editable instructions, basic blocks and functions."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from l0py.spirv._binary import names
from l0py.spirv._checks._plan import Line
from l0py.spirv._generated import grammar
from l0py.spirv._generated.grammar import Op
from l0py.spirv._structure import ENDS_IN_LITERAL

# The operand that holds an image instruction's mask. Ids follow it.
_IMAGE_MASK = {Op.ImageSampleExplicitLod: 2, Op.ImageFetch: 2, Op.ImageRead: 2, Op.ImageWrite: 3}
# The instructions of SPV_INTEL_predicated_io, which are newer than the grammar.
PREDICATED_LOAD, PREDICATED_STORE = 6258, 6259
# The grammar table doesn't say which operands of a vendor's instruction are ids, so all are assumed to be.
# These instructions also have literals, and are listed with the positions of their ids.
_VENDOR_IDS: dict[int, Sequence[int]] = {
    **dict.fromkeys(range(Op.GroupIMulKHR, Op.GroupLogicalXorKHR + 1), (0, 2)),
    **dict.fromkeys((PREDICATED_LOAD, PREDICATED_STORE), range(3)),
    **dict.fromkeys((Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixMulAddKHR), range(3)),
    **dict.fromkeys((Op.CooperativeMatrixStoreKHR, Op.SubgroupMatrixMultiplyAccumulateINTEL), range(4)),
    Op.SubgroupBlockPrefetchINTEL: range(2),
    Op.AsmTargetINTEL: (),
    Op.AsmINTEL: range(2),
    Op.MaskedGatherINTEL: (0, 2, 3),
    Op.MaskedScatterINTEL: (0, 1, 3),
}
_IDS_BEFORE_LITERALS = {Op.VectorShuffle: 2, Op.CompositeExtract: 1, Op.CompositeInsert: 2}


@cache
def shapes() -> dict[int, tuple[int, int]]:
    """Map each opcode to the word of its result id, and a bit mask of the later operands that are ids."""
    return {opcode: (result, mask >> result + 1) for opcode, _, result, mask in grammar.LAYOUTS}


@dataclass(eq=False, slots=True)
class Instruction:
    """One instruction. `type` and `result` are ids, or 0 if absent. `operands` are the words after them."""

    opcode: int
    type: int
    result: int
    operands: list[int]
    line: Line | None = None
    label_step: int = 2
    """For an OpSwitch, the distance in words between the labels of two cases: 3 with a 64-bit selector."""

    @property
    def name(self) -> str:
        return names(Op)[self.opcode]

    def id_positions(self) -> Sequence[int]:
        count = len(self.operands)
        if self.opcode == Op.Switch:
            return [0, *range(1, count, self.label_step)]
        if self.opcode == Op.ExecutionModeId:
            return [0, *range(2, count)]
        if self.opcode == Op.ExtInst:
            return [0, *range(2, count - (self.operands[1] in ENDS_IN_LITERAL))]
        if self.opcode == Op.SpecConstantOp:
            return range(1, _IDS_BEFORE_LITERALS.get(self.operands[0], count - 1) + 1)
        if self.opcode in _IMAGE_MASK:
            return [position for position in range(count) if position != _IMAGE_MASK[self.opcode]]
        if self.opcode >= grammar.FIRST_VENDOR_OPCODE:
            return [position for position in _VENDOR_IDS.get(self.opcode, range(count)) if position < count]
        result, mask = shapes()[self.opcode]
        return [position for position in range(count) if mask >> min(position, 30 - result) & 1]

    def ids(self) -> list[int]:
        return [self.operands[position] for position in self.id_positions()]

    def renamed(self, rename: Callable[[int], int]) -> Instruction:
        """Return a copy with `rename` applied to every id, including the result and its type."""
        operands = self.operands.copy()
        for position in self.id_positions():
            operands[position] = rename(operands[position])
        type_, result = self.type and rename(self.type), self.result and rename(self.result)
        return Instruction(self.opcode, type_, result, operands, self.line, self.label_step)

    def incoming(self) -> list[tuple[int, int]]:
        """Return an OpPhi's (value, predecessor label) pairs."""
        return list(zip(self.operands[::2], self.operands[1::2], strict=True))

    def words(self) -> list[int]:
        body = [*filter(None, (self.type, self.result)), *self.operands]
        return [len(body) + 1 << 16 | self.opcode, *body]


@dataclass(eq=False)
class Block:
    label: int
    instructions: list[Instruction] = field(default_factory=list)

    def phis(self) -> list[Instruction]:
        return [each for each in self.instructions if each.opcode == Op.Phi]

    def successors(self) -> list[int]:
        last = self.instructions[-1]
        if last.opcode == Op.Branch:
            return last.operands[:1]
        return last.ids()[1:] if last.opcode in (Op.BranchConditional, Op.Switch) else []


@dataclass(eq=False)
class Function:
    """A function. `header` is its OpFunction instruction. An imported function has no blocks."""

    header: Instruction
    parameters: list[Instruction] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def id(self) -> int:
        return self.header.result

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def own_ids(self) -> list[int]:
        results = [each.result for each in (*self.parameters, *self.instructions()) if each.result]
        return [self.id, *results, *(block.label for block in self.blocks)]

    def callees(self) -> list[int]:
        return [each.operands[0] for each in self.instructions() if each.opcode == Op.FunctionCall]

    def renamed(self, rename: Callable[[int], int]) -> Function:
        return Function(
            self.header.renamed(rename),
            [each.renamed(rename) for each in self.parameters],
            [Block(rename(b.label), [each.renamed(rename) for each in b.instructions]) for b in self.blocks],
        )

    def redirect_phis(self, ends: dict[int, int], new: Container[int] = ()) -> None:
        """Update the predecessor labels in phis after blocks were split.

        `ends` maps each original label to the label of that block's last part. The phis whose result ids are
        in `new` were created with the right labels, and are left alone.
        """
        for each in self.instructions():
            if each.opcode == Op.Phi and each.result not in new:
                each.operands[1::2] = [ends.get(label, label) for label in each.operands[1::2]]

    def sort_blocks(self) -> None:
        """Drop unreachable blocks and sort the rest in reverse post-order, so only loops branch backwards."""
        by_label = {block.label: block for block in self.blocks}
        first = self.blocks[0]
        seen, order, path = {first.label}, [], [(first, reversed(first.successors()))]
        while path:
            label = next((label for label in path[-1][1] if label not in seen), None)
            if label is None:
                order.append(path.pop()[0])
            else:
                seen.add(label)
                path.append((by_label[label], reversed(by_label[label].successors())))
        self.blocks = order[::-1]
        for block in self.blocks:
            for phi in block.phis():
                phi.operands = [word for pair in phi.incoming() if pair[1] in seen for word in pair]

    def predecessors(self) -> dict[int, list[Block]]:
        found: dict[int, list[Block]] = {block.label: [] for block in self.blocks}
        for block in self.blocks:
            for label in block.successors():
                found[label].append(block)
        return found
