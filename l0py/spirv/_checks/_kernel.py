"""The state of one kernel during instrumentation: its copies of functions, and facts about all of them."""

from l0py.spirv._checks._accesses import ATOMICS, is_volatile
from l0py.spirv._checks._code import Function, Instruction
from l0py.spirv._checks._layout import GLOBAL, LOCAL, PRIVATE, READ_ONLY
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._plan import KernelPlan, Variable
from l0py.spirv._checks._runtime import Runtime
from l0py.spirv._checks._uses import Uses, bypass_casts
from l0py.spirv._generated.grammar import Decoration, Op, StorageClass

SPACES = {
    **dict.fromkeys((StorageClass.CrossWorkgroup, StorageClass.UniformConstant), GLOBAL),
    **dict.fromkeys((StorageClass.DeviceOnlyALTERA, StorageClass.HostOnlyALTERA), GLOBAL),
    StorageClass.Workgroup: LOCAL,
    StorageClass.Function: PRIVATE,
    StorageClass.Generic: GLOBAL | LOCAL | PRIVATE,
}
SUB_GROUP = 3  # SPIR-V's Scope value for a sub-group.


class Kernel:
    def __init__(
        self, module: Module, runtime: Runtime, entry: Function, tracks: bool, searches: bool
    ) -> None:
        self.module, self.runtime = module, runtime
        self.plan = KernelPlan(len(entry.parameters), tracks)
        self.functions = self._clone_all(entry)
        self.body = next(iter(self.functions.values()))
        # Each function's parameters, without those that the checks add.
        self.parameters = {id_: each.parameters.copy() for id_, each in self.functions.items()}
        self.uses = {id_: Uses(function) for id_, function in self.functions.items()}
        # The module's variables that have a known size, with their entries in the plan.
        self.variables: dict[int, Variable] = {}
        for variable in module.variables(module.reached([entry.id])):
            self._add_variable(variable)
        # The size in bytes of the bitmap that records which private bytes were written, and the number of
        # address ranges that private variables can push.
        self.private_shadow_size = self.range_count = 0

        code = [each for function in self.functions.values() for each in function.instructions()]
        self.has_fences = any(each.opcode == Op.MemoryBarrier for each in code)
        self.has_atomics = any(each.opcode in ATOMICS for each in code)
        self.has_sub_group_barriers = any(
            each.opcode == Op.ControlBarrier and module.value(each.operands[0]) == SUB_GROUP for each in code
        )
        self.acquires = any(
            self.may_acquire(each, self.uses[id_])
            for id_, function in self.functions.items()
            for each in function.instructions()
        )
        # `searches` says whether the emitted code supports pointers that are looked up by their address.
        # `needs_search` is set on meeting such a pointer, and `instrument` then starts again with `searches`.
        self.searches, self.needs_search = searches, False

    def _clone_all(self, entry: Function) -> dict[int, Function]:
        module = self.module
        clones, pending = {entry.id: module.clone(entry)}, [entry]
        while pending:
            for callee in pending.pop().callees():
                if callee not in clones and module.functions[callee].blocks:
                    clones[callee] = module.clone(module.functions[callee])
                    pending.append(module.functions[callee])
        for clone in clones.values():
            module.functions[clone.id] = clone
            bypass_casts(clone)
            for each in clone.instructions():
                if each.opcode == Op.FunctionCall and each.operands[0] in clones:
                    each.operands[0] = clones[each.operands[0]].id
        return {clone.id: clone for clone in clones.values()}

    def may_acquire(self, each: Instruction, uses: Uses) -> bool:
        """Tell whether the instruction may synchronize with another work-item, as taking a lock does."""
        atomic = each.opcode in ATOMICS or (is_volatile(each) and self.has_atomics)
        return atomic and bool(uses.of(each.result))

    def _add_variable(self, variable: Instruction) -> None:
        module, id_, storage_class = self.module, variable.result, variable.operands[0]
        if storage_class not in SPACES or module.is_imported(id_):
            return
        constant = module.decoration(id_, Decoration.Constant) is not None
        tag = SPACES[storage_class] | READ_ONLY * (constant or storage_class == StorageClass.UniformConstant)
        described = self._describe(id_, variable.type, tag | self.plan.parameter_count + len(self.variables))
        if described and not tag & PRIVATE:
            self.variables[id_] = described._replace(text=self._text(variable))
            self.plan.variables.append(self.variables[id_])

    def add_private(self, each: Instruction) -> Variable | None:
        """Register a private variable. Its tag's index is its offset in the bitmap of written bytes."""
        described = self._describe(each.result, each.type, PRIVATE | self.private_shadow_size)
        if described:
            described = described._replace(is_parameter=each.opcode == Op.FunctionParameter)
            self.plan.private[self.private_shadow_size] = described
            self.private_shadow_size += -(-described.size // 8)
        return described

    def _describe(self, id_: int, pointer_type: int, tag: int) -> Variable | None:
        element = whole = self.module.layout(self.module.pointee(pointer_type))
        while element.kind == "array" and element.element:
            element = element.element
        name = self.module.names.get(id_) or self.module.linkage_name(id_)
        return Variable(name, tag, whole.size, element.size) if whole.sized and whole.size else None

    def _text(self, variable: Instruction) -> bytes | None:
        module = self.module
        value = module.declared.get(variable.operands[-1]) if len(variable.operands) > 1 else None
        if not value or value.opcode != Op.ConstantComposite:
            return None
        is_text = module.layout(value.type).size == len(value.operands)
        return bytes(module.value(each) or 0 for each in value.operands) if is_text else None
