"""Rewrite one function of a kernel so that each memory access happens only if its check passes."""

import re

from l0py.spirv._checks._accesses import Access, accesses
from l0py.spirv._checks._code import Function, Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._kernel import SPACES, Kernel
from l0py.spirv._checks._layout import ATOMIC_WRITE, READ_ONLY, WRITE, Gap
from l0py.spirv._checks._loops import add_missing_exits, leave_if_runaway, runaway_exits
from l0py.spirv._checks._origins import CASTS, Origin, Origins, is_assert_mark, searchable_address
from l0py.spirv._checks._tracking import Tracker
from l0py.spirv._generated.grammar import FIRST_VENDOR_OPCODE, Op, StorageClass

_INLINE = 1  # The Inline bit of SPIR-V's function control.
_HARMLESS_FUNCTIONS = re.compile(r"printf|[Pp]refetch|llvm\.(lifetime|invariant|.*annotation)")
_HARMLESS = (*CASTS, Op.SubgroupBlockPrefetchINTEL, Op.Subgroup2DBlockPrefetchINTEL, Op.RestoreMemoryINTEL)
_ALWAYS_OPAQUE = (Op.FunctionPointerCallINTEL, Op.AsmCallINTEL, Op.MaskedGatherINTEL, Op.MaskedScatterINTEL)


def guard(kernel: Kernel, function: Function, imports: set[str]) -> None:
    """Put every access in `function` behind a check.

    The function gains parameters: the work-item's state, and then the origin of each pointer parameter.
    `imports` holds the names of the imported functions that aren't known to be a driver's built-ins.
    """
    _Guards(kernel, function, imports).rewrite()


class _Guards:
    def __init__(self, kernel: Kernel, function: Function, imports: set[str]) -> None:
        self._kernel, self._module, self._imports = kernel, kernel.module, imports
        self._uses = kernel.uses[function.id]
        add_missing_exits(kernel.module, function)
        self._exits = runaway_exits(kernel.module, function, self._uses)
        self._code = code = Emitter(kernel.module, kernel.runtime, function)
        self._state = code.parameter(
            kernel.module.pointer(StorageClass.Function, kernel.runtime.struct("State"))
        )
        self._origins = Origins(kernel, code, self._uses, self._state)
        self._origins.take_parameters(kernel.parameters[function.id])
        self._tracker = Tracker(kernel, code, self._uses, self._origins, self._state)
        self._pushed = 0
        self._joins: set[int] = set()

    def rewrite(self) -> None:
        code, function, ends = self._code, self._code.function, {}
        for block in code.original:
            code.start_block(block.label)
            if block is code.original[0]:
                for parameter in self._kernel.parameters[function.id]:
                    self._enter_scope(parameter)
            for each in block.instructions:
                self._rewrite(each)
            ends[block.label] = code.label
        self._origins.complete_phis()
        function.redirect_phis(ends, self._joins)
        code.finish()
        # Keep only the Inline bit. The function now has side effects, so Pure and Const no longer hold. And
        # Intel's CPU runtime can miscompile it if optimization is turned off, as it is in a debug build.
        function.header.operands[0] &= _INLINE
        self._module.add_function(function)

    def _rewrite(self, each: Instruction) -> None:
        code, origins, module = self._code, self._origins, self._module
        if each.opcode == Op.Store and is_assert_mark(module, self._uses, each.operands[0]):
            code.call(
                "fail_assertion", self._state, self._site("asserts", each), origins[each.operands[1]].tag
            )
            return
        if each in self._exits:
            leave_if_runaway(code, self._state, each, self._exits[each])
        if each.opcode in (Op.Return, Op.ReturnValue):
            for pointer in code.pointers(each.operands):
                code.call("keep", self._state, *origins[pointer])
            if self._pushed:
                code.call("pop_ranges", self._state, module.constant(self._pushed))
        made = accesses(code, each)
        if each.opcode == Op.FunctionCall and each.operands[0] in self._kernel.functions:
            each.operands += self._state, *origins.arguments(self._kernel.parameters[each.operands[0]], each)
        elif not made and (name := self._opaque_code(each)):
            code.call("note_gap", self._state, module.constant(Gap.OPAQUE_CODE), self._site(name, each))
            self._tracker.give_up(each)
        self._append_if_allowed(each, [one for one in made if origins[one.pointer] != origins.exempt])
        origins.follow(each)
        self._tracker.follow(each)
        if each.opcode == Op.Variable:
            self._enter_scope(each)

    def _enter_scope(self, each: Instruction) -> None:
        code, variable = self._code, self._origins.private.get(each.result)
        if variable is None:
            return
        self._tracker.reset(each, variable)
        if self._kernel.searches and not self._uses.is_plain_variable(each.result):
            _, size, tag = self._origins[each.result]
            code.call("push_range", self._state, searchable_address(code, each.result), size, tag)
            self._pushed += 1
            self._kernel.range_count += 1

    def _opaque_code(self, each: Instruction) -> str | None:
        """If the instruction may access memory in a way that l0py can't see, describe it for the warning."""
        has_pointers = bool(self._code.pointers(each.ids()))
        if each.opcode == Op.FunctionCall:
            name = self._module.linkage_name(each.operands[0]) or ""
            if name in self._imports or "barrier" in name.lower() or has_pointers:
                return None if _HARMLESS_FUNCTIONS.search(name) else f"calls {name}"
        elif each.opcode in _ALWAYS_OPAQUE or (
            each.opcode >= FIRST_VENDOR_OPCODE and has_pointers and each.opcode not in _HARMLESS
        ):
            return f"uses Op{each.name}"
        return None

    def _site(self, action: str, each: Instruction) -> int:
        return self._module.constant(self._kernel.plan.add_site(action, each.line))

    def _append_if_allowed(self, each: Instruction, made: list[Access]) -> None:
        code, module = self._code, self._module
        allowed, checked = 0, []
        for access in made:
            start = self._origins[access.pointer]
            origin = start._replace(offset=code.add(start.offset, access.shift)) if access.shift else start
            if access.condition:
                nbytes = (access.nbytes, module.constant(0, 64))
                access = access._replace(
                    nbytes=code.emit(Op.Select, module.integer(64), access.condition, *nbytes)
                )
            safe = self._is_safe(access, origin)
            if safe and (not self._kernel.plan.tracks or self._uses.is_written_at_once(access.pointer)):
                continue
            site = self._site(access.action, each)
            if not safe:
                verdict = self._check(access, origin, site)
                allowed = code.emit(Op.LogicalAnd, module.boolean(), allowed, verdict) if allowed else verdict
                origin = self._origins.kept() if self._kernel.searches else origin
            checked.append((access, origin, site, safe))
        if allowed and each.opcode == Op.GroupAsyncCopy:
            # The whole group must reach the copy, so a refused one runs with a count of 0.
            type_ = code.type_of(each.operands[3])
            each.operands[3] = code.emit(Op.Select, type_, allowed, each.operands[3], module.zero(type_))
            allowed = 0
        before, inside, after = code.label, module.new_id(), module.new_id()
        if allowed:
            code.emit(Op.BranchConditional, 0, allowed, inside, after)
            code.start_block(inside)
        for access, origin, site, safe in checked:
            self._tracker.track(each, access, origin, site, safe)
        if not allowed:
            code.append(each)
            return
        has_value = each.result and each.type != module.void()
        result = module.new_id() if has_value else each.result
        code.append(Instruction(each.opcode, each.type, result, each.operands, each.line))
        code.emit(Op.Branch, 0, after)
        code.start_block(after)
        if has_value:
            self._joins.add(each.result)
            code.append(
                Instruction(Op.Phi, each.type, each.result, [result, inside, module.zero(each.type), before])
            )

    def _is_safe(self, access: Access, origin: Origin) -> bool:
        """Tell whether the access is provably valid from constants alone, and so needs no run-time check."""
        offset, size, tag, nbytes = map(self._module.value, (*origin, access.nbytes))
        if offset is None or size is None or tag is None or not nbytes:
            return False
        writes_read_only = access.mode & (WRITE | ATOMIC_WRITE) and tag & READ_ONLY
        return offset + nbytes <= size and not offset % access.alignment and not writes_read_only

    def _check(self, access: Access, origin: Origin, site: int) -> int:
        code, module, searches = self._code, self._module, self._kernel.searches
        address = searchable_address(code, access.pointer) if searches else code.address(access.pointer)
        address = code.add(address, access.shift) if access.shift else address
        mode = access.mode | SPACES[module.storage_class(code.type_of(access.pointer))]
        details = address, access.nbytes, module.constant(access.alignment), module.constant(mode)
        return code.call("check_loosely" if searches else "check", self._state, site, *origin, *details)
