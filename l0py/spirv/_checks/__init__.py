"""Instrument a module so that its kernels report their faults. docs/checks-design.md defines the terms."""

from collections.abc import Sequence
from typing import NamedTuple

from l0py._errors import UnsupportedError
from l0py.spirv._checks._code import Function
from l0py.spirv._checks._entry import add_entry
from l0py.spirv._checks._guards import guard
from l0py.spirv._checks._kernel import Kernel
from l0py.spirv._checks._linker import link
from l0py.spirv._checks._module import Module
from l0py.spirv._checks._plan import KernelPlan
from l0py.spirv._checks._reader import read
from l0py.spirv._checks._runtime import Runtime
from l0py.spirv._constants import ASSERT_SWITCH
from l0py.spirv._generated.grammar import Decoration, Op
from l0py.spirv._graph import Graph
from l0py.spirv._records import ModuleInfo


class Source(NamedTuple):
    """A module to instrument. Its specialization constants must already have their final values."""

    code: bytes
    label: str
    info: ModuleInfo


def instrument(sources: Sequence[Source], *, tracks: bool) -> tuple[bytes, dict[str, KernelPlan]]:
    """Link and instrument the modules. Returns the new SPIR-V, and each kernel's plan by its name.

    The new module holds only the checked versions of the kernels. With `tracks`, they also look for races and
    uninitialized reads.
    """
    for source in sources:
        _refuse_unsupported(source.label, source.info)
    module, *others = (read(source.code, source.label) for source in sources)
    if others:
        link(module, others)
    _turn_assertions_on(module)
    label, imports = sources[0].label, {name for source in sources for name in source.info.imports}
    runtime = Runtime(module)
    callers = {each.function: module.functions[each.function] for each in module.entry_points}
    entries, plans = {}, {}
    for id_, function in callers.items():
        _refuse_recursion(module, function, label)
        kernel = _guarded(module, runtime, function, imports, tracks, searches=False)
        if kernel.needs_search:
            kernel = _guarded(module, runtime, function, imports, tracks, searches=True)
        entries[id_], plans[id_] = add_entry(kernel, function), kernel.plan
    by_name = {each.name: plans[each.function] for each in module.entry_points}
    for entry_point in module.entry_points:
        entry_point.function = entries[entry_point.function]
    for mode in module.modes:
        mode.operands[0] = entries.get(mode.operands[0], mode.operands[0])
    runtime.choose_inlining(sum(len(plan.sites) for plan in plans.values()))
    _drop_unused_functions(module)
    return module.to_bytes(), by_name


def _guarded(
    module: Module, runtime: Runtime, entry: Function, imports: set[str], tracks: bool, searches: bool
) -> Kernel:
    kernel = Kernel(module, runtime, entry, tracks, searches)
    for function in kernel.functions.values():
        guard(kernel, function, imports)
    return kernel


def _turn_assertions_on(module: Module) -> None:
    for id_, each in module.declared.items():
        if module.decoration(id_, Decoration.SpecId) == [ASSERT_SWITCH]:
            each.operands = [1]


def _refuse_unsupported(label: str, info: ModuleInfo) -> None:
    if any(kernel.esimd for kernel in info.kernels.values()):
        reason = "it has ESIMD kernels, which access memory through intrinsics"
    elif "UntypedPointersKHR" in info.capabilities:
        reason = "it has untyped pointers (SPV_KHR_untyped_pointers)"
    elif {"SPV_INTEL_long_composites", "SPV_INTEL_long_constant_composite"} & set(info.extensions):
        reason = "it has a struct or a constant of more than 65,532 parts"
    else:
        return
    raise UnsupportedError(f"{label} can't be checked: {reason}. Load it with checked=False.")


def _refuse_recursion(module: Module, entry: Function, label: str) -> None:
    functions = [module.functions[id_] for id_ in module.reached([entry.id]) if id_ in module.functions]
    if Graph((each.id, callee) for each in functions for callee in each.callees()).has_cycle:
        raise UnsupportedError(
            f"{label} can't be checked: a function calls itself. Load it with checked=False."
        )


def _drop_unused_functions(module: Module) -> None:
    """Remove the functions that no entry point uses, which include the original, unchecked kernels.

    Those must go, because a driver mistakes a function with a kernel's name for the kernel itself.
    """
    roots = [
        *(each.function for each in module.entry_points),
        *(each.result for each in module.declarations if each.opcode == Op.ConstantFunctionPointerINTEL),
    ]
    used = set(module.reached(roots))
    module.functions = {id_: function for id_, function in module.functions.items() if id_ in used}
    module.modes = [mode for mode in module.modes if mode.operands[0] in used]
