"""Turns the fault report of a checked launch into a KernelError or a warning."""

from typing import Any, NamedTuple

from l0py._errors import KernelError
from l0py.core.memory._elements import real_pointee
from l0py.core.program._checked._table import MOST_LOCAL_CELL_BYTES, Extent
from l0py.spirv._checks import _layout as layout
from l0py.spirv._checks._layout import Gap
from l0py.spirv._checks._plan import KernelPlan, Line
from l0py.spirv._records import Signature

_GAPS = {
    Gap.UNKNOWN_POINTER: (
        "{action} through a pointer into no memory that the launch knows{where}. Such accesses aren't "
        "checked. List each buffer that is reached through a stored address in uses=."
    ),
    Gap.OPAQUE_CODE: "{action}{where}, which l0py can't look into. What that does to memory isn't checked.",
    Gap.ORDERED_BY_ATOMICS: (
        "{action} memory that another work-item has used{where}, after an atomic operation or unchecked code "
        "that may order the two. Such accesses aren't checked for races."
    ),
    Gap.MANY_BARRIERS: (
        "{action} memory after more barriers than can be counted{where}. From then on, races within a "
        "group aren't found."
    ),
    Gap.MANY_GROUPS: (
        "{action} local memory in more groups than can be tracked{where}. The later groups aren't checked "
        f"for races or uninitialized reads in it. Tracking takes at most {MOST_LOCAL_CELL_BYTES >> 20} MB."
    ),
}


class _Memory(NamedTuple):
    """How a message names the buffer or variable that a faulting pointer was derived from."""

    name: str
    itemsize: int = 1
    parameter: str | None = None
    title: str = ""


def gap_message(signature: Signature, plan: KernelPlan, gap: Gap, site: int) -> str:
    action, line = plan.sites[site]
    return f"{signature.name} {_GAPS[gap].format(action=action, where=_where(line))}"


def kernel_error(
    signature: Signature, plan: KernelPlan, extents: dict[int, Extent], fault: Any, count: int
) -> KernelError:
    kind, tag = layout.KINDS[fault["kind"] - 1], int(fault["tag"])
    action, line = plan.sites[fault["site"]]
    x, y, z = fault["id"].tolist()
    parameter = None
    if kind == "assert":
        text, line = _assertion(plan, tag, line)
        what = f"fails the assertion{text}{_where(line)}."
    elif kind == "barrier":
        what = f"{action}{_where(line)} that not all of its group reach. The group was stopped there."
    else:
        memory = _memory(signature, plan, extents, tag)
        parameter = memory.parameter
        what = f"{action} {_access(memory, fault)}{_where(line)}, {_problem(kind, memory, fault)}"
    more = f" The launch has {count:,} such faults." if count > 1 else ""
    message = f"{signature.name}: work-item {(x, y, z) if y or z else x} {what}{more}"
    return KernelError(message, kind, signature.name, parameter, (x, y, z), line and line.number, count)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _where(line: Line | None) -> str:
    return f" at {line.file}:{line.number}" if line else ""


def _assertion(plan: KernelPlan, tag: int, line: Line | None) -> tuple[str, Line | None]:
    """Return the failed condition and its line, from the string that <l0py/assert.h> stores."""
    text = next((each.text for each in plan.variables if each.tag == tag), None) or b""
    match text.rstrip(b"\0").decode(errors="replace").split("\n", 2):
        case number, file, condition if number.isdecimal():
            return f" `{condition}`", Line(file, int(number))
    return "", line


def _memory(signature: Signature, plan: KernelPlan, extents: dict[int, Extent], tag: int) -> _Memory:
    index = tag & layout.INDEX
    if tag & layout.NOWHERE and not tag & layout.NAMED:
        return _Memory("a null pointer")
    if not tag & (layout.GLOBAL | layout.LOCAL | layout.PRIVATE | layout.NOWHERE):
        return _Memory("memory")
    if tag & layout.PRIVATE:
        variable = plan.private[index]
    elif index < plan.parameter_count:
        parameter = signature.parameters[index]
        itemsize = extents[index].itemsize if tag & layout.GLOBAL else real_pointee(parameter)[1]
        return _Memory(parameter.name or f"#{index}", itemsize, parameter.name)
    elif index in extents:
        title = f"the buffer at {extents[index].address:#x}, reached through a stored address,"
        return _Memory("buffer", extents[index].itemsize, title=title)
    else:
        variable = plan.variables[index - plan.parameter_count]
    # Compilers prefix the name of a local variable with the name of its kernel.
    name = (variable.name or "variable").removeprefix(f"{signature.name}.")
    is_own = variable.is_parameter and any(name == each.name for each in signature.parameters)
    space = "private" if tag & layout.PRIVATE else "local" if tag & layout.LOCAL else "module's"
    title = f"the {space} variable {name}" if variable.name else f"that {space} variable"
    return _Memory(name, variable.element_size, name if is_own else None, "" if is_own else title)


def _access(memory: _Memory, fault: Any) -> str:
    """Describe the access as elements, such as `x[3]`, or as bytes if it doesn't cover whole elements."""
    offset, nbytes, itemsize = int(fault["offset"]), int(fault["bytes"]), memory.itemsize
    if not fault["tag"] & (layout.GLOBAL | layout.LOCAL | layout.PRIVATE):
        return f"{_counted(nbytes, 'byte')} through {memory.name}"
    if offset % itemsize or nbytes % itemsize:
        return f"{_counted(nbytes, 'byte')} at byte {offset:,} of {memory.name}"
    first, count = offset // itemsize, nbytes // itemsize
    return f"{memory.name}[{first}]" if count == 1 else f"{memory.name}[{first}:{first + count}]"


def _problem(kind: str, memory: _Memory, fault: Any) -> str:
    tag, size, other = int(fault["tag"]), int(fault["size"]), int(fault["other"])
    title, skipped = memory.title or memory.name, "The access was not carried out."
    match kind:
        case "bounds" if tag & layout.NOWHERE:
            return f"{'which is None' if tag & layout.NAMED else 'which leads nowhere'}. {skipped}"
        case "bounds":
            length = _counted(size, "byte")
            if memory.itemsize > 1:
                length = f"{_counted(size // memory.itemsize, 'element')} ({length})"
            return f"but {title} has {length}. {skipped}"
        case "alignment":
            return f"but the address isn't a multiple of {other}, as its type requires. {skipped}"
        case "read_only":
            return f"but {title} is read-only. {skipped}"
        case "uninitialized":
            return "which nothing has written."
    did = (
        "writes" if other & layout.WRITE else "atomically updates" if other & layout.ATOMIC_WRITE else "reads"
    )
    if other & layout.OTHER_GROUP:
        return f"which a work-item of another group {did}. Nothing orders two groups of a launch."
    fence = "CLK_LOCAL_MEM_FENCE" if tag & layout.LOCAL else "CLK_GLOBAL_MEM_FENCE"
    return f"which another work-item of its group {did}, with no barrier({fence}) between the two."
