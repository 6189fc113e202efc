"""Append new instructions to a function."""

from collections.abc import Iterable

from l0py.spirv._checks._code import Block, Function, Instruction
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._runtime import Runtime
from l0py.spirv._generated.grammar import Op, StorageClass


class Emitter:
    """Rebuilds a function's body, one instruction at a time.

    The constructor moves the function's blocks to `original` and leaves it empty. The caller then emits new
    instructions along with the original ones that it keeps, and calls `finish`.
    """

    def __init__(self, module: Module, runtime: Runtime, function: Function) -> None:
        self.module, self.function = module, function
        self._runtime = runtime
        self._types = {each.result: each.type for each in (*function.parameters, *function.instructions())}
        self._variables: list[Instruction] = []
        self.original, function.blocks = function.blocks, []

    @property
    def label(self) -> int:
        return self.function.blocks[-1].label

    def start_block(self, label: int) -> None:
        self.function.blocks.append(Block(label))

    def append(self, instruction: Instruction) -> int:
        self._types[instruction.result] = instruction.type
        if instruction.opcode == Op.Variable:
            self._variables.append(instruction)
        else:
            self.function.blocks[-1].instructions.append(instruction)
        return instruction.result

    def finish(self) -> None:
        self.function.blocks[0].instructions[:0] = self._variables

    def emit(self, opcode: int, type_: int, *operands: int) -> int:
        return self.append(Instruction(opcode, type_, type_ and self.module.new_id(), list(operands)))

    def parameter(self, type_: int) -> int:
        parameter = Instruction(Op.FunctionParameter, type_, self.module.new_id(), [])
        self.function.parameters.append(parameter)
        self._types[parameter.result] = type_
        return parameter.result

    def variable(self, type_: int) -> int:
        return self.emit(
            Op.Variable, self.module.pointer(StorageClass.Function, type_), StorageClass.Function
        )

    def load(self, pointer: int) -> int:
        return self.emit(Op.Load, self.module.pointee(self.type_of(pointer)), pointer)

    def type_of(self, id_: int) -> int:
        """The type of a value, or 0 for any other id."""
        declaration = self.module.declared.get(id_)
        return declaration.type if declaration else self._types.get(id_, 0)

    def pointers(self, ids: Iterable[int]) -> list[int]:
        return [id_ for id_ in ids if self.module.is_pointer(self.type_of(id_))]

    def call(self, name: str, *arguments: int) -> int:
        """Emit a call of a function in spirv/checks.cl, and return the result's id.

        Arguments are cast where needed, since the compiler declares most pointer parameters there as `char*`.
        """
        callee = self._runtime.function(name)
        pairs = zip(arguments, callee.parameters, strict=True)
        cast = [
            id_ if self.type_of(id_) == to.type else self.emit(Op.Bitcast, to.type, id_) for id_, to in pairs
        ]
        return self.emit(Op.FunctionCall, callee.header.type, callee.id, *cast)

    def widened(self, integer: int, *, signed: bool) -> int:
        if (value := self.module.value(integer, signed=signed)) is not None:
            return self.module.constant(value, 64)
        long = self.module.integer(64)
        if self.type_of(integer) == long:
            return integer
        return self.emit(Op.SConvert if signed else Op.UConvert, long, integer)

    def add(self, a: int, b: int) -> int:
        """Return the id of the sum of two 64-bit values. Constants are folded without emitting code."""
        x, y = self.module.value(a), self.module.value(b)
        if x is not None and y is not None:
            return self.module.constant(x + y, 64)
        return b if x == 0 else a if y == 0 else self.emit(Op.IAdd, self.module.integer(64), a, b)

    def times(self, a: int, factor: int) -> int:
        if (x := self.module.value(a)) is not None:
            return self.module.constant(x * factor, 64)
        return self.emit(Op.IMul, self.module.integer(64), a, self.module.constant(factor, 64))

    def address(self, pointer: int) -> int:
        return self.emit(Op.ConvertPtrToU, self.module.integer(64), pointer)
