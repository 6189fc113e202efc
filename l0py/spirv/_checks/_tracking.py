"""Emit the calls that detect races and uninitialized reads, for kernels whose plan has `tracks` set."""

from l0py.spirv._checks._accesses import Access, components
from l0py.spirv._checks._barriers import is_group_site
from l0py.spirv._checks._code import Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._kernel import SPACES, Kernel
from l0py.spirv._checks._layout import ACQUIRES, GLOBAL, LOCAL, NEEDS_VALUE, PRIVATE, READ_ONLY, WRITE
from l0py.spirv._checks._origins import Origin, Origins
from l0py.spirv._checks._plan import Variable
from l0py.spirv._checks._uses import Uses
from l0py.spirv._generated.grammar import Capability, Op

# The WorkgroupMemory and CrossWorkgroupMemory bits of SPIR-V's memory semantics.
_FENCED_SPACES = {0x100: LOCAL, 0x200: GLOBAL}
# The operands through which a pointer escapes to a place where its origin can't follow it.
_LOSES = {
    Op.Store: slice(1, 2),
    Op.ConvertPtrToU: slice(1),
    Op.Bitcast: slice(1),
    Op.CompositeInsert: slice(1),
    Op.VectorInsertDynamic: slice(1, 2),
    Op.CompositeConstruct: slice(None),
}


class Tracker:
    def __init__(self, kernel: Kernel, code: Emitter, uses: Uses, origins: Origins, state: int) -> None:
        self._kernel, self._code, self._uses, self._origins, self._state = kernel, code, uses, origins, state
        self._module, self._on = kernel.module, kernel.plan.tracks

    def reset(self, each: Instruction, variable: Variable) -> None:
        """Mark a new private variable as unwritten, or as written if it is a parameter or is initialized."""
        if self._on and not self._uses.is_written_at_once(each.result):
            bits = 0xFF if variable.is_parameter or each.operands[1:] else 0
            numbers = map(self._module.constant, (variable.tag, -(-variable.size // 8), bits))
            self._code.call("reset_private", self._state, *numbers)

    def track(self, each: Instruction, access: Access, origin: Origin, site: int, safe: bool) -> None:
        """Emit the tracking of one access.

        `safe` means that the address is provably valid. A compiler may have speculated such a load, so it is
        tracked only if its value is certain to be used.
        """
        code, module, plan = self._code, self._module, self._kernel.plan
        tag = module.value(origin.tag) or 0
        if not self._on or tag & READ_ONLY:
            return
        if access.by_group:
            if access.mode & WRITE:
                code.call("give_up", self._state, origin.tag)
            return
        if each.opcode == Op.Load and safe and not self._uses.is_surely_needed(each):
            return
        mode = access.mode | ACQUIRES * self._kernel.may_acquire(each, self._uses)
        mode &= ~NEEDS_VALUE if self._may_read_nothing(each) else -1
        if tag & PRIVATE and safe:
            code.call("track_private", self._state, site, *origin, access.nbytes, module.constant(mode))
            return
        pieces, nbytes = [origin.offset], access.nbytes
        if access.per_lane:
            count, size = access.per_lane
            first = code.add(origin.offset, code.times(code.call("lane"), size))
            pieces = [code.add(first, code.times(code.call("lanes"), size * n)) for n in range(count)]
            nbytes = module.constant(size, 64)
        if not tag & PRIVATE and self._spaces(access.pointer) != PRIVATE:
            sizes = plan.granule | access.alignment | (module.value(nbytes) or 1)
            plan.granule = sizes & -sizes
        details = nbytes, module.constant(mode | self._spaces(access.pointer)), self._digest(access.value)
        for offset in pieces:
            code.call("track", self._state, site, offset, origin.size, origin.tag, *details)

    def follow(self, each: Instruction) -> None:
        """Emit the tracking of an instruction's other effects: passing a barrier, or leaking a pointer."""
        code, module, operands = self._code, self._module, each.operands
        if not self._on:
            return
        if is_group_site(module, each) and each.opcode != Op.GroupAsyncCopy:
            semantics = module.value(operands[2]) if each.opcode == Op.ControlBarrier else None
            if semantics is None or self._kernel.has_fences:
                semantics = -1
            spaces = sum(space for bit, space in _FENCED_SPACES.items() if semantics & bit)
            code.call("pass_barrier", self._state, *map(module.constant, (spaces, self._kernel.acquires)))
        elif each.opcode == Op.Store and self._origins.holds_origin(operands[0]):
            return
        elif each.opcode in _LOSES and not module.is_pointer(each.type):
            for pointer in code.pointers(operands[_LOSES[each.opcode]]):
                code.call("share_address", self._state, self._origins[pointer].tag)

    def give_up(self, each: Instruction) -> None:
        """Assume the worst of an instruction whose accesses are unknown.

        It may write through any of its pointers. A call may also write other local or private memory, and
        synchronize with other work-items.
        """
        code, constant = self._code, self._module.constant
        if self._on:
            for pointer in code.pointers(each.ids()):
                code.call("give_up", self._state, self._origins[pointer].tag)
            if each.opcode in (Op.FunctionCall, Op.FunctionPointerCallINTEL, Op.AsmCallINTEL):
                code.call("give_up", self._state, constant(LOCAL | PRIVATE))
                code.call("pass_barrier", self._state, constant(0), constant(1))

    def _spaces(self, pointer: int) -> int:
        return SPACES.get(self._module.storage_class(self._code.type_of(pointer)), 0)

    def _may_read_nothing(self, each: Instruction) -> bool:
        """Tell whether a correct program may read unwritten bytes here, as it does in copying a struct."""
        if each.opcode in (Op.CopyMemory, Op.CopyMemorySized):
            return any(self._spaces(pointer) & PRIVATE for pointer in each.operands[:2])
        if each.opcode != Op.Load:
            return False
        users = self._uses.of(each.result)
        is_copied = all(
            user.opcode == Op.Store
            and user.operands[1] == each.result
            and self._spaces(user.operands[0]) & PRIVATE
            for user in users
        )
        return is_copied or self._uses.only_updates(each) or self._uses.may_be_discarded(each)

    def _digest(self, value: int) -> int:
        """Emit a hash of a stored value, or 0 if it can't be hashed.

        Work-items that write the same value to the same place are not reported as racing.
        """
        code, module, long = self._code, self._module, self._module.integer(64)
        if not value:
            return module.constant(0, 64)
        element, count = components(module, code.type_of(value))
        declaration = module.declared[element]
        if declaration.opcode not in (Op.TypeInt, Op.TypeFloat, Op.TypePointer):
            return module.constant(0, 64)
        digest = module.constant(0, 64)
        for index in range(count):
            part = (
                value
                if element == code.type_of(value)
                else code.emit(Op.CompositeExtract, element, value, index)
            )
            if declaration.opcode == Op.TypePointer:
                part = code.address(part)
            elif declaration.opcode == Op.TypeFloat:
                if declaration.operands[0] == 16:
                    module.capabilities[Capability.Int16] = None
                part = code.emit(Op.Bitcast, module.integer(declaration.operands[0]), part)
            digest = code.add(code.times(digest, 31), code.widened(part, signed=False))
        return code.emit(Op.BitwiseOr, long, digest, module.constant(1 << 63, 64))
