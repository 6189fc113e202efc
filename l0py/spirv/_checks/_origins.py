"""Trace each pointer in a function back to the object that it came from.

Every pointer gets three extra values, its *origin*. They accompany it through arithmetic, casts, selects,
phis, calls and plain variables (see `Uses.is_plain_variable`). A pointer that arrives in any other way, such
as one loaded from a buffer, is looked up by its address at run time.
"""

from typing import NamedTuple

from l0py.spirv._checks._accesses import is_by_value
from l0py.spirv._checks._code import Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._kernel import SPACES, Kernel
from l0py.spirv._checks._layout import LOOSE, NOWHERE
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._plan import Variable
from l0py.spirv._checks._uses import Uses
from l0py.spirv._generated.grammar import Capability, Decoration, Op, StorageClass

CASTS = (
    *(Op.Bitcast, Op.CopyObject, Op.PtrCastToGeneric, Op.GenericCastToPtr, Op.GenericCastToPtrExplicit),
    *(Op.PtrCastToCrossWorkgroupALTERA, Op.CrossWorkgroupCastToPtrALTERA),
)
CHAINS = (Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain, Op.InBoundsPtrAccessChain)
ASSERT_MARK = 0xA55E4700  # As in <l0py/assert.h>.

_ENDLESS = 1 << 62


class Origin(NamedTuple):
    """The ids of three values: the pointer's offset in its object, the object's size, and its tag."""

    offset: int
    size: int
    tag: int


def origin_types(module: Module) -> Origin:
    return Origin(module.integer(64), module.integer(64), module.integer(32))


def whole(module: Module, size: int, tag: int) -> Origin:
    return Origin(module.constant(0, 64), module.constant(size, 64), module.constant(tag))


def searchable_address(code: Emitter, pointer: int) -> int:
    """Emit a pointer's address in the form that lookups compare.

    On a GPU, casting a local or private pointer to generic changes its numeric value. So all such pointers
    are cast to generic first, if the module has generic pointers.
    """
    module, type_ = code.module, code.type_of(pointer)
    narrow = module.storage_class(type_) in (StorageClass.Workgroup, StorageClass.Function)
    if narrow and Capability.GenericPointer in module.capabilities:
        generic = module.pointer(StorageClass.Generic, module.pointee(type_))
        pointer = code.emit(Op.PtrCastToGeneric, generic, pointer)
    return code.address(pointer)


def definition(module: Module, uses: Uses, id_: int) -> Instruction | None:
    """Return the instruction that defines a value. An OpSpecConstantOp is unwrapped to its operation."""
    each = uses.definitions.get(id_) or module.declared.get(id_)
    if each and each.opcode == Op.SpecConstantOp:
        return Instruction(each.operands[0], each.type, each.result, each.operands[1:])
    return each


def is_assert_mark(module: Module, uses: Uses, pointer: int) -> bool:
    each = definition(module, uses, pointer)
    if each and each.opcode in CASTS:
        return is_assert_mark(module, uses, each.operands[0])
    return bool(each and each.opcode == Op.ConvertUToPtr and module.value(each.operands[0]) == ASSERT_MARK)


class Origins:
    def __init__(self, kernel: Kernel, code: Emitter, uses: Uses, state: int) -> None:
        self._kernel, self._code, self._module, self._uses, self._state = (
            kernel,
            code,
            code.module,
            uses,
            state,
        )
        self._known: dict[int, Origin] = {}
        # For each plain variable that holds a pointer, three more that hold its origin.
        self._companions: dict[int, Origin] = {}
        self._phis: list[tuple[Instruction, list[Instruction]]] = []
        self.private: dict[int, Variable] = {}
        # The origin of pointers that are never checked, since built-in variables and texels aren't memory.
        self.exempt = whole(code.module, _ENDLESS, 0)

    def __getitem__(self, pointer: int) -> Origin:
        if pointer not in self._known:
            self._known[pointer] = self._of_constant(pointer)
        return self._known[pointer]

    def holds_origin(self, variable: int) -> bool:
        return variable in self._companions

    def take_parameters(self, parameters: list[Instruction]) -> None:
        """Add three origin parameters to the function for each parameter for which `passes_origin` holds."""
        for each in parameters:
            if passes_origin(self._module, each):
                self._known[each.result] = Origin(*map(self._code.parameter, origin_types(self._module)))
                self._module.undecorate(each.result, Decoration.Alignment)
            elif self._module.is_pointer(each.type):
                self._known[each.result] = self._of_private(each)

    def arguments(self, parameters: list[Instruction], call: Instruction) -> list[int]:
        pairs = zip(parameters, call.operands[1:], strict=False)
        return [
            id_ for each, argument in pairs if passes_origin(self._module, each) for id_ in self[argument]
        ]

    def follow(self, each: Instruction) -> None:
        """Emit the origin of the pointer that an instruction produces, or stores in a plain variable."""
        if each.opcode == Op.Store and each.operands[0] in self._companions:
            self._store(each.operands[0], self[each.operands[1]])
        elif self._module.is_pointer(each.type):
            self._known[each.result] = self._of_result(each)

    def complete_phis(self) -> None:
        """Fill in the origins' phis. This comes last, since a phi can refer to values defined after it."""
        for phi, parts in self._phis:
            for value, label in phi.incoming():
                for part, id_ in zip(parts, self[value], strict=True):
                    part.operands += id_, label

    def kept(self) -> Origin:
        """Emit a read of the origin that the last call or lookup left in the work-item's state."""
        return Origin(*(self._code.call(f"kept_{name}", self._state) for name in Origin._fields))

    def _of_result(self, each: Instruction) -> Origin:
        code, module, operands = self._code, self._module, each.operands
        if module.storage_class(each.type) not in SPACES or is_assert_mark(module, self._uses, each.result):
            return self.exempt
        match each.opcode:
            case Op.Variable:
                if module.is_pointer(module.pointee(each.type)) and self._uses.is_plain_variable(each.result):
                    self._companions[each.result] = Origin(*map(code.variable, origin_types(module)))
                    self._store(each.result, self[operands[1]] if operands[1:] else whole(module, 0, NOWHERE))
                return self._of_private(each)
            case Op.Phi:
                parts = [Instruction(Op.Phi, type_, module.new_id(), []) for type_ in origin_types(module)]
                self._phis.append((each, parts))
                return Origin(*map(code.append, parts))
            case Op.Select:
                choices = zip(origin_types(module), self[operands[1]], self[operands[2]], strict=True)
                return Origin(
                    *(code.emit(Op.Select, t, operands[0], a, b) if a != b else a for t, a, b in choices)
                )
            case Op.Load if operands[0] in self._companions:
                return Origin(*map(code.load, self._companions[operands[0]]))
            case Op.FunctionCall if operands[0] in self._kernel.functions:
                return self.kept()
            case Op.ConvertUToPtr if source := self._source_of_integer(operands[0]):
                # Unlike pointer arithmetic, integer arithmetic may legally lead into another object.
                self._kernel.needs_search = True
                start = self[source.operands[0]]
                distance = code.emit(Op.ISub, module.integer(64), operands[0], source.result)
                tag = code.emit(Op.BitwiseOr, module.integer(32), start.tag, module.constant(LOOSE))
                return Origin(code.add(start.offset, distance), start.size, tag)
        if origin := self._derived(each):
            return origin
        self._kernel.needs_search = True
        spaces = module.constant(SPACES[module.storage_class(each.type)])
        code.call("find", self._state, searchable_address(code, each.result), spaces)
        return self.kept()

    def _of_constant(self, pointer: int) -> Origin:
        module, each = self._module, definition(self._module, self._uses, pointer)
        if variable := self._kernel.variables.get(pointer):
            return whole(module, variable.size, variable.tag)
        if each is None or each.opcode in (Op.ConstantNull, Op.Undef):
            return whole(module, 0, NOWHERE)
        if (
            module.storage_class(each.type) not in SPACES
            or module.decoration(pointer, Decoration.BuiltIn)
            or is_assert_mark(module, self._uses, pointer)
        ):
            return self.exempt
        is_fixed = all(module.value(index) is not None for index in each.operands[1:])
        return (is_fixed and self._derived(each)) or self._unknown()

    def _unknown(self) -> Origin:
        self._kernel.needs_search = True
        return whole(self._module, 0, LOOSE)

    def _of_private(self, each: Instruction) -> Origin:
        variable = self._kernel.add_private(each)
        if variable is None:
            return self._unknown()
        self.private[each.result] = variable
        return whole(self._module, variable.size, variable.tag)

    def _derived(self, each: Instruction) -> Origin | None:
        """Return the origin of the result of a cast or an access chain, or None if it can't be derived."""
        if each.opcode not in CASTS + CHAINS or not self._code.pointers(each.operands[:1]):
            return None
        start = self[each.operands[0]]
        if each.opcode in CASTS or start == self.exempt:
            return start
        offset = self._offset_after(each, start.offset)
        return start._replace(offset=offset) if offset else None

    def _offset_after(self, chain: Instruction, offset: int) -> int | None:
        code, module = self._code, self._module
        type_ = module.pointee(code.type_of(chain.operands[0]))
        for place, index in enumerate(chain.operands[1:]):
            inner = place or chain.opcode in (Op.AccessChain, Op.InBoundsAccessChain)
            declaration = module.declared[type_]
            if inner and not module.layout(type_).sized:
                return None
            if inner and declaration.opcode == Op.TypeStruct:
                member = module.value(index) or 0
                step = module.constant(module.layout(type_).members[member][0], 64)
                type_ = declaration.operands[member]
            else:
                type_ = declaration.operands[0] if inner else type_
                if not module.layout(type_).sized:
                    return None
                step = code.times(code.widened(index, signed=True), module.layout(type_).size)
            offset = code.add(offset, step)
        return offset

    def _source_of_integer(self, integer: int) -> Instruction | None:
        """Return the OpConvertPtrToU that an integer address was computed from, if there is exactly one."""
        sources, pending, seen = [], [integer], set()
        while pending:
            each = self._uses.definitions.get(pending.pop())
            if each is None or each in seen or each.type != self._module.integer(64):
                continue
            seen.add(each)
            if each.opcode == Op.ConvertPtrToU and self._code.pointers(each.operands):
                sources.append(each)
            elif each.opcode in (Op.IAdd, Op.ISub, Op.BitwiseAnd, Op.BitwiseOr):
                pending += each.operands[: 1 if each.opcode == Op.ISub else 2]
        return sources[0] if len(sources) == 1 else None

    def _store(self, variable: int, origin: Origin) -> None:
        for companion, id_ in zip(self._companions[variable], origin, strict=True):
            self._code.emit(Op.Store, 0, companion, id_)


def passes_origin(module: Module, parameter: Instruction) -> bool:
    return module.is_pointer(parameter.type) and not is_by_value(module, parameter.result)
