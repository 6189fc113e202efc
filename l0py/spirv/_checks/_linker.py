"""Link several modules into one, so that the checks can follow a pointer from one module into another."""

from l0py._errors import BuildError
from l0py.spirv._checks._code import Function, Instruction
from l0py.spirv._checks._module import EntryPoint, Module
from l0py.spirv._generated.grammar import Decoration, LinkageType, Op


def link(module: Module, others: list[Module]) -> None:
    """Merge `others` into `module`, and replace each import by its definition if a module has one."""
    for other in others:
        _absorb(module, other)
    replaced = _resolve(module)

    def rename(id_: int) -> int:
        return replaced.get(id_, id_)

    functions = [each for id_, each in module.functions.items() if id_ not in replaced]
    module.functions = {each.id: each.renamed(rename) for each in functions}
    types = {each.result: each.type for each in module.declarations}
    for function in module.functions.values():
        _fit_calls(module, function, types)
    declarations = [each.renamed(rename) for each in module.declarations if each.result not in replaced]
    module.declared = {each.result: each for each in declarations if each.result}
    module.declarations = _in_order_of_use(module, declarations)


def _absorb(module: Module, other: Module) -> None:
    ids = {id_: module.new_id() for function in other.functions.values() for id_ in function.own_ids()}
    ids |= {id_: module.new_id() for id_ in other.declared} | {other.library: module.library}
    promised = {each.operands[0] for each in other.declarations if each.opcode == Op.TypeForwardPointer}

    def rename(id_: int) -> int:
        return ids.get(id_, id_)

    shared = set()
    for each in other.declarations:
        copy = each.renamed(rename)
        if each.result not in promised and (
            known := module.equal_of(copy, other.decorations.get(each.result, []))
        ):
            ids[each.result] = known
            shared.add(each.result)
        else:
            module.add(copy)
            module.copy_decorations(other, each.result, copy.result)
    for function in other.functions.values():
        module.functions[ids[function.id]] = function.renamed(rename)
        for id_ in function.own_ids():
            module.copy_decorations(other, id_, ids[id_])
    module.names |= {ids[id_]: name for id_, name in other.names.items() if id_ in ids and id_ not in shared}
    module.entry_points += [
        EntryPoint(each.model, ids[each.function], each.name) for each in other.entry_points
    ]
    module.modes += [mode.renamed(rename) for mode in other.modes]
    module.capabilities |= other.capabilities
    module.extensions |= other.extensions
    module.version = max(module.version, other.version)


def _resolve(module: Module) -> dict[int, int]:
    """Map each import and each duplicate definition to the id of the definition that is kept."""
    linked = [
        (id_, name) for id_ in (*module.declared, *module.functions) if (name := module.linkage_name(id_))
    ]
    chosen: dict[str, int] = {}
    replaced = {}
    for id_, name in sorted(linked, key=lambda each: module.is_imported(each[0])):
        first = chosen.setdefault(name, id_)
        if first == id_:
            continue
        kinds = {(module.decoration(each, Decoration.LinkageAttributes) or [])[-1] for each in (first, id_)}
        if kinds == {LinkageType.Export} or (id_ in module.declared) != (first in module.declared):
            raise BuildError(f"The linked modules have two different things named {name}. Rename one.")
        if id_ in module.declared and module.declared[id_].type != module.declared[first].type:
            variable = module.declared[id_]
            variable.opcode, variable.operands = Op.SpecConstantOp, [Op.Bitcast, first]
            del module.decorations[id_]
        else:
            replaced[id_] = first
    return replaced


def _fit_calls(module: Module, function: Function, global_types: dict[int, int]) -> None:
    """Insert casts at calls where the caller's module declared other pointer types than the callee's."""
    types = {each.result: each.type for each in (*function.parameters, *function.instructions())}

    def cast(callee: Function, value: int, type_: int, to: int, result: int) -> Instruction:
        if not (module.is_pointer(type_) and module.is_pointer(to)):
            raise BuildError(
                f"The linked modules differ in the types of {module.linkage_name(callee.id)}. Declare it "
                "the same way in each."
            )
        return Instruction(Op.Bitcast, to, result, [value])

    for block in function.blocks:
        original, block.instructions = block.instructions, []
        for each in original:
            callee = module.functions[each.operands[0]] if each.opcode == Op.FunctionCall else None
            if callee is None:
                block.instructions.append(each)
                continue
            for place, (value, parameter) in enumerate(
                zip(each.operands[1:], callee.parameters, strict=False), 1
            ):
                if (type_ := types.get(value) or global_types[value]) != parameter.type:
                    each.operands[place] = module.new_id()
                    block.instructions.append(
                        cast(callee, value, type_, parameter.type, each.operands[place])
                    )
            block.instructions.append(each)
            if each.type != callee.header.type:
                value = module.new_id()
                block.instructions.append(cast(callee, value, callee.header.type, each.type, each.result))
                each.type, each.result = callee.header.type, value


def _in_order_of_use(module: Module, declarations: list[Instruction]) -> list[Instruction]:
    """Sort declarations so that each is defined before its first use.

    After linking, a variable that was imported can be defined later than a constant that holds its address.
    """
    addressed = {each.result for each in module.variables(module.declared)}
    for each in declarations:
        if not addressed.isdisjoint(each.ids()):
            addressed.add(each.result)
    ordered = dict.fromkeys(each for each in declarations if each.result not in addressed)
    seen: set[int] = set()

    def place(id_: int) -> None:
        if id_ in addressed and id_ not in seen:
            seen.add(id_)
            for used in module.declared[id_].ids():
                place(used)
            ordered[module.declared[id_]] = None

    for each in declarations:
        place(each.result)
    return list(ordered)
