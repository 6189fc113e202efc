"""End runaway loops: those that keep accessing memory outside their buffer.

Without checks, a page fault stops such a loop. With checks its accesses are skipped, so it could run forever.
"""

from itertools import chain

from l0py.spirv._binary import names
from l0py.spirv._checks._accesses import ATOMICS
from l0py.spirv._checks._code import Block, Function, Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._uses import Uses
from l0py.spirv._generated.grammar import Op

_READS = {Op.Load, Op.FunctionCall, Op.ExtInst, Op.SubgroupBlockReadINTEL, *ATOMICS}
_ACCESSES = {*_READS, Op.Store, Op.CopyMemory, Op.CopyMemorySized}
_COLLECTIVE = {
    opcode for opcode, name in names(Op).items() if name.startswith(("ControlBarrier", "Group", "Subgroup"))
}


def loops(function: Function) -> list[tuple[Block, dict[int, Block]]]:
    """Return each loop's header, and its blocks in order by label. `sort_blocks` must have been called."""
    places = {block.label: place for place, block in enumerate(function.blocks)}
    predecessors, found = function.predecessors(), []
    for first, header in enumerate(function.blocks):
        pending = [block for block in predecessors[header.label] if places[block.label] >= first]
        body = {first} if pending else set()
        while pending:
            block = pending.pop()
            if places[block.label] not in body and places[block.label] > first:
                body.add(places[block.label])
                pending += predecessors[block.label]
        if body:
            found.append((header, {function.blocks[at].label: function.blocks[at] for at in sorted(body)}))
    return found


def add_missing_exits(module: Module, function: Function) -> None:
    """Give each endless loop a branch to a return, which is taken only through `leave_if_runaway`."""
    for header, body in loops(function):
        if any(label not in body for block in body.values() for label in block.successors()):
            continue
        type_, way_out = function.header.type, module.new_id()
        value = [] if type_ == module.void() else [module.zero(type_)]
        always = module.declare(Op.ConstantTrue, module.boolean())
        for block in body.values():
            if block.successors() == [header.label]:
                block.instructions[-1] = Instruction(
                    Op.BranchConditional, 0, 0, [always, header.label, way_out]
                )
        function.blocks.append(
            Block(way_out, [Instruction(Op.ReturnValue if value else Op.Return, 0, 0, value)])
        )
        function.sort_blocks()


def runaway_exits(module: Module, function: Function, uses: Uses) -> dict[Instruction, int]:
    """Map each loop exit that a runaway work-item may take early to the label outside the loop.

    Leaving early would strand the other work-items if the loop has a barrier or a group function. So in such
    a loop, only the exits count whose condition already depends on values that the loop reads.
    """
    exits = {}
    dead_ends = {block.label for block in function.blocks if block.instructions[-1].opcode == Op.Unreachable}
    for _, body in loops(function):
        code = [each for block in body.values() for each in block.instructions]
        inside = {each.result for each in code}
        is_free = any(each.opcode in _ACCESSES for each in code) and not _is_collective(module, code)
        for block in body.values():
            branch = block.instructions[-1]
            outside = [label for label in block.successors() if label not in body and label not in dead_ends]
            if outside and (is_free or _depends_on_a_read(branch.operands[0], inside, uses)):
                exits[branch] = outside[0]
    return exits


def _is_collective(module: Module, code: list[Instruction]) -> bool:
    """Tell whether the code or its callees contain a barrier, or a work-group or sub-group function."""
    called = module.reached([each.operands[0] for each in code if each.opcode == Op.FunctionCall])
    callees = (module.functions[id_].instructions() for id_ in called if id_ in module.functions)
    return any(each.opcode in _COLLECTIVE for each in chain(code, *callees))


def _depends_on_a_read(value: int, inside: set[int], uses: Uses) -> bool:
    pending, seen = [value], set()
    while pending:
        if (id_ := pending.pop()) in inside and id_ not in seen:
            seen.add(id_)
            if uses.definitions[id_].opcode in _READS:
                return True
            pending += uses.definitions[id_].ids()
    return False


def leave_if_runaway(code: Emitter, state: int, branch: Instruction, outside: int) -> None:
    """Make `branch` go to `outside` once the work-item has had too many accesses refused.

    Only the condition changes. No edge is added, so work-items still reconverge where they did before.
    """
    module, operands = code.module, branch.operands
    type_ = code.type_of(operands[0])
    if branch.opcode == Op.BranchConditional:
        leaving = module.declare(Op.ConstantTrue if operands[1] == outside else Op.ConstantFalse, type_)
    else:
        step = branch.label_step
        cases = {
            tuple(operands[at - step + 1 : at]): operands[at] for at in range(1 + step, len(operands), step)
        }
        spare = [(value, 0)[: step - 1] for value in range(len(cases) + 1)]
        literal = next(each for each in (*cases, *spare) if cases.get(each, operands[1]) == outside)
        leaving = module.declare(Op.Constant, type_, *literal)
    operands[0] = code.emit(Op.Select, type_, code.call("is_runaway", state), leaving, operands[0])
