"""Detect divergent barriers without hanging, by turning a kernel into a loop around one shared barrier.

Here a *site* is an instruction that a whole work-group must execute together: a barrier or a work-group
function. Each work-item runs until it reaches a site or the kernel's end, and then takes part in a *vote*,
which compares where the work-items stopped. If all stopped at the same site, they continue from there.
Otherwise they all return, and report the fault.

Invariant: every work-item of a group takes part in the same number of votes, whatever the kernel does.
"""

from l0py.spirv._binary import names
from l0py.spirv._checks._code import Block, Function, Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._kernel import SUB_GROUP, Kernel
from l0py.spirv._checks._layout import FINISHED
from l0py.spirv._checks._loops import loops
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._origins import CASTS, CHAINS
from l0py.spirv._checks._uniformity import divergent_blocks
from l0py.spirv._generated.grammar import Op, StorageClass

_WORK_GROUP = 2  # SPIR-V's Scope value for a work-group.
_IMAGE_MEMORY = 0x800  # The ImageMemory bit of SPIR-V's memory semantics.
_BARRIERS = (Op.ControlBarrier, Op.ControlBarrierWaitINTEL)
_COLLECTIVES = {
    opcode
    for opcode, name in names(Op).items()
    if name.startswith("Group") and "NonUniform" not in name and "Decorate" not in name
}
# A work-item's position is a site's number, FINISHED, or one of these: the kernel's start, or (numbered from
# _FIRST_TURN up) the back edge of a loop.
_START, _FIRST_TURN = FINISHED - 1, 1 << 31


def is_group_site(module: Module, each: Instruction) -> bool:
    is_shared = each.opcode in _BARRIERS or each.opcode in _COLLECTIVES
    return is_shared and (module.value(each.operands[0]) or _WORK_GROUP) < SUB_GROUP


def functions_with_sites(kernel: Kernel) -> set[int]:
    """Return the ids of the functions that contain a site, directly or in a callee."""
    module, functions = kernel.module, kernel.functions
    direct = {
        id_
        for id_, function in functions.items()
        if any(is_group_site(module, each) or _is_arrival(module, each) for each in function.instructions())
    }
    return {id_ for id_ in functions if not direct.isdisjoint(module.reached([id_]))} if direct else set()


def may_diverge(module: Module, function: Function) -> bool:
    """Tell whether the work-items of a group might not all reach some site.

    In most kernels, the branches that lead to sites are uniform across the group, and no votes are needed.
    """
    apart = divergent_blocks(module, function)
    code = (each for block in function.blocks if block.label in apart for each in block.instructions)
    return any(is_group_site(module, each) for each in code)


def vote_at_sites(kernel: Kernel, function: Function, state: int, end: int) -> None:
    """Rewrite an entry point into the voting loop.

    Every function with a site must already be inlined. The first block must hold only set-up code, and `end`
    is the label of the block that finishes the kernel. `state` is the id of the work-item's State.
    """
    module, constant = kernel.module, kernel.module.constant
    sites = _split_at_sites(kernel, function)
    sites |= enumerate(_split_back_edges(module, function, set(sites.values())), _FIRST_TURN)
    _hoist_addresses(module, function)
    carried = _live_at(function, set(sites.values()))
    code = Emitter(module, kernel.runtime, function)
    slots = {id_: code.variable(code.type_of(id_)) for id_ in carried}
    at = code.variable(module.integer(32))
    run, dispatch, stopped, meet, over = (module.new_id() for _ in range(5))
    box_type = module.pointer(StorageClass.Workgroup, module.array(module.integer(32), 2))
    box = module.declare(Op.Variable, box_type, StorageClass.Workgroup)
    module.names[box] = f"l0py_votes_{box}"
    site_of = {label: site for site, label in sites.items()} | {end: FINISHED}
    phis = {block.label: block.phis() for block in code.original}

    setup, *blocks = code.original
    code.start_block(setup.label)
    for each in setup.instructions[:-1]:
        code.append(each)
    code.call("begin_votes", box)
    code.emit(Op.Store, 0, at, constant(_START))
    code.emit(Op.Branch, 0, run)
    code.start_block(run)
    code.call("follow_vote")
    code.emit(Op.Branch, 0, dispatch)
    code.start_block(dispatch)
    cases = (word for case in sites.items() for word in case)
    code.emit(Op.Switch, 0, code.load(at), setup.successors()[0], *cases)
    for block in blocks:
        _emit_through_slots(code, block, slots, phis)
        last = function.blocks[-1].instructions[-1]
        if last.opcode == Op.Branch and last.operands[0] in site_of:
            function.blocks[-1].instructions.pop()
            code.emit(Op.Store, 0, at, constant(site_of[last.operands[0]]))
            code.emit(Op.Branch, 0, stopped)
    code.start_block(stopped)
    turns = code.emit(Op.ISub, module.integer(32), code.load(at), constant(_FIRST_TURN))
    is_turn = code.emit(
        Op.ULessThan, module.boolean(), turns, constant(sum(site >= _FIRST_TURN for site in sites))
    )
    code.emit(Op.BranchConditional, 0, is_turn, dispatch, meet)
    # All paths join in this one block, since a GPU's lanes must reconverge before the barrier.
    code.start_block(meet)
    code.emit(Op.BranchConditional, 0, code.call("vote", box, code.load(at)), run, over)
    code.start_block(over)
    code.call("end_votes", state, code.load(at))
    code.emit(Op.Branch, 0, end)
    code.finish()
    function.sort_blocks()


def _is_arrival(module: Module, each: Instruction) -> bool:
    return each.opcode == Op.ControlBarrierArriveINTEL and module.value(each.operands[0]) != SUB_GROUP


def _split_at_sites(kernel: Kernel, function: Function) -> dict[int, int]:
    """Start a new block at each site, and return the labels of those blocks by site number.

    The barriers themselves are removed, because the vote has its own.
    """
    module, sites, ends = kernel.module, {}, {}
    original, function.blocks = function.blocks, []
    for block in original:
        function.blocks.append(Block(block.label))
        for each in block.instructions:
            if not is_group_site(module, each):
                # Drop the arrive half of a split barrier, and treat the wait half as a full barrier. The
                # vote's barriers would otherwise come between the halves, which is not allowed.
                function.blocks[-1].instructions += [] if _is_arrival(module, each) else [each]
                continue
            action = "waits at a barrier" if each.opcode in _BARRIERS else "calls a work-group function"
            ends[block.label] = sites[kernel.plan.add_site(action, each.line)] = label = module.new_id()
            function.blocks[-1].instructions += [*_fence(module, each), Instruction(Op.Branch, 0, 0, [label])]
            function.blocks.append(Block(label, _fence(module, each) if each.opcode in _BARRIERS else [each]))
    function.redirect_phis(ends)
    return sites


def _split_back_edges(module: Module, function: Function, sites: set[int]) -> list[int]:
    """Split each back edge by which a loop that contains a site can iterate without passing a site.

    Returns the labels of the new blocks. After a vote, a switch resumes the work-item at its site. That would
    give such a loop a second entry, and compilers mishandle irreducible loops. So the caller routes these
    back edges through the same switch, though not through a vote.
    """
    function.sort_blocks()
    predecessors, turns = function.predecessors(), []
    for header, body in loops(function):
        if sites.isdisjoint(body):
            continue
        free = {header.label}
        for label, block in body.items():
            if label not in sites and any(each.label in free for each in predecessors[block.label]):
                free.add(label)
        for latch in dict.fromkeys(each for each in predecessors[header.label] if each.label in free):
            stop, turn, branch = module.new_id(), module.new_id(), latch.instructions[-1]
            for position in branch.id_positions():
                if branch.operands[position] == header.label:
                    branch.operands[position] = stop
            for phi in header.phis():
                phi.operands[1::2] = [turn if label == latch.label else label for label in phi.operands[1::2]]
            function.blocks.append(Block(stop, [Instruction(Op.Branch, 0, 0, [turn])]))
            function.blocks.append(Block(turn, [Instruction(Op.Branch, 0, 0, [header.label])]))
            turns.append(turn)
    function.sort_blocks()
    return turns


def _fence(module: Module, site: Instruction) -> list[Instruction]:
    """Return a memory fence for a barrier that orders more than the vote does, or else an empty list.

    The vote orders global and local memory within the work-group, but not images or a wider scope.
    """
    if site.opcode not in _BARRIERS:
        return []
    _, scope, semantics = site.operands
    if module.value(scope) == _WORK_GROUP and not (module.value(semantics) or 0) & _IMAGE_MEMORY:
        return []
    return [Instruction(Op.MemoryBarrier, 0, 0, [scope, semantics])]


def _hoist_addresses(module: Module, function: Function) -> None:
    """Move each cast and access chain whose operands are known at the start into the first block.

    Otherwise its result could be saved to a variable across a vote. Drivers can't use the address of a
    built-in variable that was loaded from memory, and they optimize other such addresses less well.
    """
    setup, *blocks = function.blocks
    later = {each.result for block in blocks for each in block.instructions}
    for block in blocks:
        for each in block.instructions.copy():
            if each.opcode in CASTS + CHAINS and later.isdisjoint(each.ids()):
                block.instructions.remove(each)
                setup.instructions.insert(-1, each)
                later.remove(each.result)


def _live_at(function: Function, labels: set[int]) -> list[int]:
    """Return the values defined after the first block that are live on entry to any of these blocks."""
    homes = {each.result: block.label for block in function.blocks[1:] for each in block.instructions}
    predecessors = function.predecessors()
    needed_in: dict[int, list[int]] = {}
    for block in function.blocks:
        for each in block.instructions:
            uses = each.incoming() if each.opcode == Op.Phi else [(id_, block.label) for id_ in each.ids()]
            for id_, label in uses:
                if id_ and homes.get(id_, label) != label:
                    needed_in.setdefault(id_, []).append(label)
    live = []
    for id_, pending in needed_in.items():
        seen = {homes[id_]}
        while pending:
            label = pending.pop()
            if label in seen:
                continue
            if label in labels:
                live.append(id_)
                break
            seen.add(label)
            pending += (block.label for block in predecessors[label])
    return live


def _emit_through_slots(
    code: Emitter, block: Block, slots: dict[int, int], phis: dict[int, list[Instruction]]
) -> None:
    """Emit a block, passing the values that live across a vote through their variables in `slots`.

    Such a value is stored where it is defined, and loaded at its first use in any other block.
    """
    code.start_block(block.label)
    at_hand: dict[int, int] = {}

    def current(id_: int) -> int:
        if id_ in slots and id_ not in at_hand:
            at_hand[id_] = code.load(slots[id_])
        return at_hand.get(id_, id_)

    def made(each: Instruction) -> None:
        if each.result in slots:
            at_hand[each.result] = each.result
            code.emit(Op.Store, 0, slots[each.result], each.result)

    own_phis = phis[block.label]
    for each in own_phis:
        code.append(each)
    for each in own_phis:
        made(each)
    for each in block.instructions[len(own_phis) :]:
        for position in each.id_positions():
            each.operands[position] = current(each.operands[position])
        if each is block.instructions[-1]:
            for phi in [phi for label in dict.fromkeys(block.successors()) for phi in phis[label]]:
                phi.operands[::2] = [
                    current(id_) if label == block.label else id_ for id_, label in phi.incoming()
                ]
        code.append(each)
        made(each)
