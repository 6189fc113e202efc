"""Check a module and gather what it declares."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from l0py.spirv import _limits
from l0py.spirv._annotations import Annotations
from l0py.spirv._binary import Binary, names
from l0py.spirv._constants import check_nesting, read_constants
from l0py.spirv._generated.grammar import Capability, LinkageType, Op, StorageClass
from l0py.spirv._named_constants import read_named_constants, with_current_defaults
from l0py.spirv._records import GlobalVariable, ModuleInfo
from l0py.spirv._signatures import Signatures
from l0py.spirv._structure import Structure
from l0py.spirv._types import Type, Types

# The names, mangled or not, of imported functions that the driver itself supplies.
_BUILT_IN = (
    r"llvm\.|(_Z\d+)?(__spirv_|__builtin_|intel_|__esimd_)"
    r"|_Z\d+(get_|sub_group_|work_group_|atomic_|atom_|async_work_group_|(read|write)_image|dot)"
)
# Newer clang moves a kernel's body into a function with this prefix.
_KERNEL_BODY = "__clang_ocl_kern_imp_"
_DTYPE_KINDS = {"float": "f", "bool": "b", "pointer": "u"}


def parse(code: bytes, label: str) -> ModuleInfo:
    """Describe a module, or raise InvalidModuleError with a message that starts with `label`."""
    binary = Binary(code, label)
    structure = Structure(binary)
    check_nesting(structure)
    annotations = Annotations(binary)
    types = Types(structure, annotations)
    signatures = Signatures(structure, annotations, types)

    indices = binary.find(Op.Variable, Op.UntypedVariableKHR)
    variables: dict[int, dict[int, Type]] = {}
    initializers = []
    is_private = binary.column(indices, 3) == StorageClass.Function
    binary.check_count(int((~is_private).sum()), _limits.DECLARATIONS, "variables outside functions")
    for index in indices[~is_private].tolist():
        pointer, id_, storage_class, *initializer = binary.operands(index)
        type_ = types[pointer].element
        if binary.opcodes[index] == Op.UntypedVariableKHR and initializer:
            type_ = types[initializer.pop(0)]
        if type_ and type_.sized:
            variables.setdefault(storage_class, {})[id_] = type_
        if storage_class == StorageClass.UniformConstant:
            initializers += initializer
    local = variables.pop(StorageClass.Workgroup, {})
    others = [types[id_].element for id_ in set(binary.column(indices[is_private], 1).tolist())]
    others += [type_ for by_id in variables.values() for type_ in by_id.values()]
    kernels = signatures.read({id_: type_.size for id_, type_ in local.items()})

    imports: dict[int, str] = {}
    built_ins: dict[int, str] = {}
    exports = {}
    for id_, (name, linkage) in annotations.linkage.items():
        if linkage != LinkageType.Import:
            if name.removeprefix(_KERNEL_BODY) not in kernels:
                exports[id_] = name
        elif id_ not in annotations.built_in:
            (built_ins if re.match(_BUILT_IN, name) else imports)[id_] = name
    if not kernels and not exports:
        raise binary.error("has no kernels and exports nothing: it is truncated, or its source defines none.")
    for id_ in signatures.functions.declared - annotations.linkage.keys():
        raise binary.damaged(f"the function %{id_} has no body and is not imported")

    named = read_named_constants(structure, types, initializers)
    constants = read_constants(structure, annotations, types, named.values())
    capabilities = binary.column(binary.find(Op.Capability), 1).tolist()
    last_mode = binary.find(Op.MemoryModel, Op.EntryPoint, Op.ExecutionMode, Op.ExecutionModeId)[-1]
    dtypes: dict[Type, np.dtype[Any]] = {}
    return ModuleInfo(
        version=binary.version,
        kernels=kernels,
        constants=constants,
        named_constants={name: with_current_defaults(each, constants) for name, each in named.items()},
        capabilities=tuple(names(Capability).get(each, str(each)) for each in dict.fromkeys(capabilities)),
        extensions=tuple(dict.fromkeys(binary.string(index, 1) for index, _, _ in binary.each(Op.Extension))),
        imports=tuple(dict.fromkeys(imports.values())),
        exports=tuple(dict.fromkeys(exports.values())),
        globals={
            exports[id_]: replace(
                _global_variable(exports[id_], type_, dtypes), read_only=id_ in annotations.constant
            )
            for id_, type_ in variables.get(StorageClass.CrossWorkgroup, {}).items()
            if id_ in exports
        },
        uses_printf=structure.uses_printf
        or any("printf" in name for name, kind in annotations.linkage.values() if kind == LinkageType.Import),
        _modes_site=int(binary.starts[last_mode]) + int(binary.lengths[last_mode]),
        _built_ins=tuple(dict.fromkeys(built_ins.values())),
        _largest_variable=max((type_.size for type_ in others if type_), default=0),
    )


def _global_variable(name: str, type_: Type, dtypes: dict[Type, np.dtype[Any]]) -> GlobalVariable:
    element, shape = _unwrap(type_)
    # NumPy limits the size of a record and the number of dimensions, so such a variable is described as
    # bytes.
    if element.size >> 20 or type_.depth > 32:
        return GlobalVariable(name, type_.size, np.dtype(np.uint8), (type_.size,))
    return GlobalVariable(name, type_.size, _dtype(element, dtypes), shape)


def _unwrap(type_: Type) -> tuple[Type, tuple[int, ...]]:
    """Return the innermost element type of nested arrays and vectors, and their shape in memory."""
    shape = []
    while type_.kind in ("array", "vector") and type_.element:
        shape.append(type_.size // type_.element.size if type_.element.size else 0)
        type_ = type_.element
    return type_, tuple(shape)


def _dtype(type_: Type, known: dict[Type, np.dtype[Any]]) -> np.dtype[Any]:
    if type_.scalar and type_.scalar.kind == "bfloat":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    if type_.scalar:
        return np.dtype(f"{_DTYPE_KINDS.get(type_.scalar.kind, 'i')}{type_.size}")
    if type_ not in known:
        members = [(offset, *_unwrap(member)) for offset, member in type_.members if member.size]
        known[type_] = np.dtype(
            {
                "names": [f"f{index}" for index in range(len(members))],
                "formats": [np.dtype((_dtype(element, known), shape)) for _, element, shape in members],
                "offsets": [offset for offset, _, _ in members],
                "itemsize": type_.size,
            }
        )
    return known[type_]
