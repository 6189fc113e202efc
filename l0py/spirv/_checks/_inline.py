"""Inline function calls."""

from collections.abc import Container

from l0py.spirv._checks._accesses import is_by_value
from l0py.spirv._checks._code import Block, Function, Instruction
from l0py.spirv._checks._module import Module
from l0py.spirv._generated.grammar import Decoration, Op, StorageClass


def inline(module: Module, function: Function, callees: Container[int]) -> None:
    """Inline every call of `callees` in `function`, including the calls inside the inlined copies."""
    for block in function.blocks:  # Inlining appends blocks, which this loop then visits too.
        for place, each in enumerate(block.instructions):
            if each.opcode == Op.FunctionCall and each.operands[0] in callees:
                _inline_call(module, function, block, place)
                break
    function.sort_blocks()
    variables = [each for each in function.instructions() if each.opcode == Op.Variable]
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if each.opcode != Op.Variable]
    function.blocks[0].instructions[:0] = variables


def _inline_call(module: Module, function: Function, block: Block, place: int) -> None:
    call = block.instructions[place]
    callee = module.clone(module.functions[call.operands[0]])
    rest = Block(module.new_id(), block.instructions[place + 1 :])
    function.redirect_phis({block.label: rest.label})
    del block.instructions[place:]
    arguments = {}
    for parameter, argument in zip(callee.parameters, call.operands[1:], strict=True):
        if is_by_value(module, parameter.result):
            module.undecorate(parameter.result, Decoration.FuncParamAttr)
            block.instructions += [
                Instruction(Op.Variable, parameter.type, parameter.result, [StorageClass.Function]),
                *_copy(module, parameter, argument),
            ]
        else:
            arguments[parameter.result] = argument
    block.instructions.append(Instruction(Op.Branch, 0, 0, [callee.blocks[0].label]))
    results = []
    for part in callee.renamed(lambda id_: arguments.get(id_, id_)).blocks:
        last = part.instructions[-1]
        if last.opcode in (Op.Return, Op.ReturnValue):
            results += [*last.operands, part.label] if last.operands else []
            part.instructions[-1] = Instruction(Op.Branch, 0, 0, [rest.label])
        # A variable's initializer must run at each call, so it becomes a store.
        for each in [each for each in part.instructions if each.opcode == Op.Variable and each.operands[1:]]:
            block.instructions.insert(-1, Instruction(Op.Store, 0, 0, [each.result, each.operands.pop()]))
        function.blocks.append(part)
    if results:
        rest.instructions.insert(0, Instruction(Op.Phi, call.type, call.result, results))
    function.blocks.append(rest)


def _copy(module: Module, parameter: Instruction, argument: int) -> list[Instruction]:
    size = module.constant(module.layout(module.pointee(parameter.type)).size, 64)
    return [Instruction(Op.CopyMemorySized, 0, 0, [parameter.result, argument, size])]
