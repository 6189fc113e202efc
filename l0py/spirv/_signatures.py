"""The signatures of a module's kernels."""

import re
from collections.abc import Mapping
from dataclasses import replace

from l0py.spirv import _limits
from l0py.spirv._annotations import Annotations
from l0py.spirv._functions import Functions
from l0py.spirv._generated.grammar import ExecutionMode, Op, StorageClass
from l0py.spirv._records import ImageAccess, Parameter, ParameterKind, PointerUse, Signature, UnusualForm
from l0py.spirv._scalar_type import Scalar
from l0py.spirv._structure import Structure
from l0py.spirv._types import POINTER, Type, Types

_ADDRESS_SPACES = {
    StorageClass.CrossWorkgroup: "global",
    StorageClass.DeviceOnlyALTERA: "global",
    StorageClass.HostOnlyALTERA: "global",
    StorageClass.UniformConstant: "constant",
    StorageClass.Generic: "generic",
    StorageClass.Workgroup: "local",
}
_ACCESS: dict[int, ImageAccess] = {0: "read_only", 1: "write_only", 2: "read_write"}
_IMAGE_SHAPES = {0: "1d", 1: "2d", 2: "3d", 5: "1d_buffer"}
_MODE_OPERANDS = {
    ExecutionMode.LocalSize: 3,
    ExecutionMode.LocalSizeId: 3,
    ExecutionMode.MaxWorkgroupSizeINTEL: 3,
    ExecutionMode.MaximumRegistersINTEL: 1,
    ExecutionMode.SubgroupSize: 1,
    ExecutionMode.SharedLocalMemorySizeINTEL: 1,
}
_INTEGER = (
    r"(u|unsigned |signed )?(?:char|short|int|long)\d*(?: __attribute__\(\(ext_vector_type\(\d+\)\)\))?"
)


def _split(types: str) -> list[str]:
    """Split a list of type names such as "int,pair<a,b>," at the commas that are outside any brackets."""
    entries, depth, start = [], 0, 0
    for mark in re.finditer(r"[,<>()]", types):
        if mark[0] != ",":
            depth += 1 if mark[0] in "<(" else -1
        elif not depth:
            entries.append(types[start : mark.start()])
            start = mark.end()
    return [*entries, types[start:]] if types[start:] else entries


def _refine(type_: Type, source_type: str) -> Type:
    """Add what only the source type tells: the signedness of integers, and which of them are bfloat16."""
    if bfloat := type_.as_bfloat16(source_type):
        return bfloat
    element = type_.element if type_.kind == "vector" else type_
    integer = re.fullmatch(_INTEGER, source_type)
    if not integer or element is None or element.scalar is None or element.scalar.kind != "integer":
        return type_
    element = Type.of(Scalar("uint" if integer[1] in ("u", "unsigned ") else "int", element.size))
    return Type.vector(element, type_.count) if type_.kind == "vector" else element


def _form(type_: Type, indirect: bool) -> UnusualForm | None:
    """Name the way a by-value parameter differs from what clang emits, or return None if it doesn't.

    Clang passes a struct through a pointer with the ByVal attribute (`indirect`), and other values directly.
    """
    if type_.kind == "array":
        return "array"
    if type_.kind == "vector" and type_.element and type_.element.scalar == Scalar("bool", 1):
        return "bool vector"
    if type_.is_struct:
        return None if indirect else "bare struct"
    return "indirect value" if indirect else None


def _element(pointee: Type | None, alignment: int | None) -> Scalar | None:
    """Return the scalar type that a pointer points to, or None if the declared type can't be trusted.

    LLVM's pointers have no element type, so the translator infers one from how they are used, and can be
    wrong: copying two floats at once gives `long*`, and a cast turns a `void*` into a `float*`. In both cases
    the declared alignment differs from that of the inferred type. Triton and OpenMP declare no alignment, and
    then only floating-point types are trusted.
    """
    while pointee and pointee.kind == "array":
        pointee = pointee.element
    if pointee is None:
        return None
    element = pointee.element if pointee.kind == "vector" else pointee
    scalar = (element.wraps or element.scalar) if element else None
    if scalar is None or scalar.size == 1 or scalar.kind == "pointer":
        return None
    is_float = scalar.kind in ("float", "bfloat")
    return scalar if alignment == pointee.size or (is_float and alignment is None) else None


def _image(parameter: Parameter, type_: Type) -> Parameter:
    _, _, dimension, depth, arrayed, multisampled, _, _, *qualifier = type_.operands
    access = _ACCESS.get(qualifier[0]) if qualifier else None
    shape = _IMAGE_SHAPES.get(dimension, "")
    name = f"image{shape}{'_array' * bool(arrayed)}{'_msaa' * bool(multisampled)}{'_depth' * (depth == 1)}_t"
    return replace(
        parameter,
        kind="image",
        declaration=f"{access} {name}" if access else name,
        image_dimensions=dimension + 1 if dimension < 3 and not arrayed and not multisampled else None,
        image_access=access,
    )


class Signatures:
    def __init__(self, structure: Structure, annotations: Annotations, types: Types) -> None:
        self._structure = structure
        self._binary = structure.binary
        self._annotations = annotations
        self._types = types
        self.functions = Functions(structure)
        self._entry_points = self._read_entry_points()
        self._modes = self._read_modes()
        self._source_lists = self._read_source_lists()

    def read(self, local_variables: Mapping[int, int]) -> dict[str, Signature]:
        """Return every kernel's signature, given the size of each variable in local memory."""
        self._binary.check_count(len(local_variables), _limits.LOCAL_VARIABLES, "variables in local memory")
        count = sum(map(self.functions.parameter_count, self._entry_points.values()))
        self._binary.check_count(count, _limits.DECLARATIONS, "parameters of kernels")
        local_sizes = self.functions.reached_sizes(set(self._entry_points.values()), local_variables)
        # Entry points that are aliases of one function share its parameters.
        by_function: dict[int, Signature] = {}
        kernels = {}
        for name, function in self._entry_points.items():
            if function in by_function:
                kernels[name] = replace(by_function[function], name=name)
            else:
                kernels[name] = self._signature(name, function, local_sizes.get(function, 0))
                by_function[function] = kernels[name]
        size = sum(parameter.size for kernel in kernels.values() for parameter in kernel.parameters)
        self._binary.check_count(size, _limits.ALL_PARAMETERS_SIZE, "bytes of parameters in all its kernels")
        return kernels

    def _read_entry_points(self) -> dict[str, int]:
        binary = self._binary
        entry_points: dict[str, int] = {}
        for index, _, operands in binary.each(Op.EntryPoint):
            raw_name = binary.raw_string(index, 3)
            name = raw_name.decode(errors="replace")
            if not name or name.encode() != raw_name:
                raise binary.damaged(f"{binary.describe(index)} has a name that is empty or not UTF-8")
            if name in entry_points:
                raise binary.damaged(f"it has two kernels named {name!r}")
            if operands[1] not in self.functions.defined:
                raise binary.damaged(f"the kernel {name!r} has no body")
            if not all(map(self._structure.definition, operands[3 + len(raw_name) // 4 :])):
                raise binary.damaged(f"the kernel {name!r} lists a variable that is never defined")
            entry_points[name] = operands[1]
        return entry_points

    def _read_modes(self) -> dict[tuple[int, int], list[int]]:
        binary = self._binary
        modes = {}
        for index, _, (function, mode, *values) in binary.each(Op.ExecutionMode, Op.ExecutionModeId):
            if len(values) != _MODE_OPERANDS.get(mode, len(values)):
                raise binary.damaged(f"{binary.describe(index)} has the wrong number of operands")
            if mode == ExecutionMode.LocalSizeId:
                # A size that specialization can change is not known yet. See `_specialized.group_sizes`.
                if any(binary.opcodes[self._structure.definition(id_)] != Op.Constant for id_ in values):
                    continue
                mode, values = ExecutionMode.LocalSize, [self._types.integer(id_) or 0 for id_ in values]
            if mode in (ExecutionMode.LocalSize, ExecutionMode.MaxWorkgroupSizeINTEL) and not all(values):
                raise binary.damaged(f"{binary.describe(index)} requires a work-group size of 0")
            if mode in _MODE_OPERANDS:
                modes[function, mode] = values
        return modes

    def _read_source_lists(self) -> dict[tuple[str, str], list[str]]:
        """Read the parameters' source types and qualifiers, which OpenCL C compilers leave in OpStrings.

        The strings look like "kernel_arg_type.KERNEL.float*,int," and "kernel_arg_type_qual.KERNEL.const,,".
        """
        lists = {}
        for index in self._binary.find(Op.String).tolist():
            key, _, rest = self._binary.string(index, 2).partition(".")
            if key in ("kernel_arg_type", "kernel_arg_type_qual"):
                # Either the kernel's name or a type's may hold a dot.
                for kernel, _, entries in (rest.partition("."), rest.rpartition(".")):
                    if kernel in self._entry_points:
                        lists[key, kernel] = _split(entries)
        return lists

    def _signature(self, name: str, function: int, local_size: int) -> Signature:
        chain = self.functions.wrapped(function)
        declared = [self.functions.parameters(each) for each in chain]
        count = len(declared[0])
        source_types, qualifiers = (
            entries if len(entries := self._source_lists.get((key, name), [])) == count else [""] * count
            for key in ("kernel_arg_type", "kernel_arg_type_qual")
        )
        parameters = tuple(
            self._parameter(
                index,
                self._types[declared[0][index][0]],
                [each[index][1] for each in declared],
                source_types[index],
                qualifiers[index],
            )
            for index in range(count)
        )
        for parameter in parameters:
            if parameter.size > _limits.PARAMETER_SIZE:
                raise self._binary.error(
                    f"passes {parameter.size:,} bytes by value to the kernel {name!r}; "
                    f"the limit is {_limits.PARAMETER_SIZE:,}. Pass a pointer."
                )
        group = self._modes.get((function, ExecutionMode.LocalSize))
        largest = self._modes.get((function, ExecutionMode.MaxWorkgroupSizeINTEL))
        sub_group = self._modes.get((function, ExecutionMode.SubgroupSize))
        reserved = self._modes.get((function, ExecutionMode.SharedLocalMemorySizeINTEL))
        return Signature(
            name,
            parameters,
            required_group_size=(group[0], group[1], group[2]) if group else None,
            required_sub_group_size=sub_group[0] if sub_group else None,
            local_memory_size=local_size + (reserved[0] if reserved else 0),
            esimd=any(each in self._annotations.esimd for each in chain),
            max_group_shape=(largest[0], largest[1], largest[2]) if largest and not group else None,
            _function=function,
        )

    def _parameter(self, index: int, type_: Type, ids: list[int], source: str, qualifiers: str) -> Parameter:
        """Describe a parameter. `ids` are its own id and its ids in the functions that the kernel wraps."""
        annotations = self._annotations
        name = next(filter(None, map(annotations.name, ids)), None)
        declared_alignment = max(filter(None, map(annotations.alignments.get, ids)), default=None)
        alignment = declared_alignment or 1
        indirect = type_.storage_class == StorageClass.Function and any(
            id_ in annotations.by_value for id_ in ids
        )
        if indirect and type_.element:
            type_ = type_.element
        other = Parameter(index, name, "other", source or type_.name, source or None, POINTER.size)
        if type_.kind == "image":
            return _image(other, type_)
        if type_.kind == "sampler":
            return replace(other, kind="sampler")
        if type_.kind == "pointer":
            space = _ADDRESS_SPACES.get(type_.storage_class)
            if space is None:
                return other
            read_only = space == "constant" or "const" in qualifiers or ids[0] in annotations.not_written
            may_write = not read_only and ids[0] not in annotations.unused
            return replace(
                other,
                kind="local" if space == "local" else "pointer",
                declaration=f"{space} {other.declaration}",
                read_only=read_only,
                _use=PointerUse(_element(type_.element, declared_alignment), alignment, may_write),
                _form="generic pointer" if space == "generic" else None,
            )
        if not type_.sized:
            return other
        form = _form(type_, indirect)
        type_ = _refine(type_, source)
        kind: ParameterKind = "scalar" if type_.scalar else "vector" if type_.kind == "vector" else "struct"
        return replace(
            other,
            kind=kind,
            size=type_.size,
            scalar=type_.element.scalar if kind == "vector" and type_.element else type_.scalar,
            _type=type_,
            _alignment=alignment,
            _form=form,
        )
