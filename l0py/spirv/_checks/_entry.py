"""Build a checked kernel's entry point, which takes two hidden parameters after the kernel's own."""

from l0py.spirv._checks._barriers import functions_with_sites, may_diverge, vote_at_sites
from l0py.spirv._checks._code import Function, Instruction
from l0py.spirv._checks._emitter import Emitter
from l0py.spirv._checks._inline import inline
from l0py.spirv._checks._kernel import Kernel
from l0py.spirv._checks._origins import Origin, passes_origin, searchable_address, whole
from l0py.spirv._checks._plan import HIDDEN_PARAMETERS
from l0py.spirv._generated.grammar import Decoration, Op, StorageClass


def add_entry(kernel: Kernel, original: Function) -> int:
    """Add the function that replaces `original` as the entry point, and return its id."""
    module, plan = kernel.module, kernel.plan
    function = Function(Instruction(Op.Function, module.void(), module.new_id(), [0, 0]))
    module.copy_decorations(module, original.id, function.id)
    module.undecorate(function.id, Decoration.LinkageAttributes)
    code = Emitter(module, kernel.runtime, function)
    for each in original.parameters:
        module.copy_decorations(module, each.result, code.parameter(each.type))
    visible = function.parameters.copy()
    hidden_type = module.pointer(StorageClass.CrossWorkgroup, module.integer(64))
    hidden = [code.parameter(hidden_type) for _ in range(HIDDEN_PARAMETERS)]

    code.start_block(module.new_id())
    state = code.variable(kernel.runtime.struct("State"))
    code.call("begin", state, *hidden)
    origins = {
        each.result: _of_parameter(code, state, index)
        for index, each in enumerate(visible)
        if passes_origin(module, each)
    }
    if kernel.searches:
        _push_ranges(kernel, code, state, origins)
    if plan.tracks:
        written = code.variable(module.array(module.integer(8), kernel.private_shadow_size or 1))
        code.call("begin_tracking", state, written, module.constant(plan.granule.bit_length() - 1))
        if kernel.has_sub_group_barriers:
            code.call("track_by_sub_group", state)

    start, end = module.new_id(), module.new_id()
    code.emit(Op.Branch, 0, start)
    code.start_block(start)
    arguments = *(each.result for each in visible), state, *(id_ for each in origins.values() for id_ in each)
    code.emit(Op.FunctionCall, module.void(), kernel.body.id, *arguments)
    code.emit(Op.Branch, 0, end)
    code.start_block(end)
    code.call("finish", state)
    code.emit(Op.Return, 0)
    code.finish()

    with_sites = functions_with_sites(kernel)
    inline(module, function, with_sites | {kernel.body.id})
    if with_sites and may_diverge(module, function):
        vote_at_sites(kernel, function, state, end)
    module.add_function(function)
    return function.id


def _of_parameter(code: Emitter, state: int, index: int) -> Origin:
    size, tag = (
        code.call(name, state, code.module.constant(index)) for name in ("object_size", "object_tag")
    )
    return Origin(code.module.constant(0, 64), size, tag)


def _push_ranges(kernel: Kernel, code: Emitter, state: int, parameters: dict[int, Origin]) -> None:
    """Emit code that records the address ranges of local memory and the module's variables.

    Looking a pointer up by its address needs them, and only the running kernel knows where they are.
    """
    module = kernel.module
    objects = {id_: whole(module, variable.size, variable.tag) for id_, variable in kernel.variables.items()}
    for id_, origin in parameters.items():
        if module.storage_class(code.type_of(id_)) == StorageClass.Workgroup:
            objects[id_] = origin
    room = module.array(kernel.runtime.struct("Range"), kernel.range_count + len(objects) or 1)
    code.call("begin_ranges", state, code.variable(room))
    for id_, origin in objects.items():
        code.call("push_range", state, searchable_address(code, id_), origin.size, origin.tag)
