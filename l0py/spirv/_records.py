"""The records that `reflect` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from l0py.spirv._scalar_type import Scalar as Scalar  # Old pickles import it from this module.

if TYPE_CHECKING:
    import numpy as np

    from l0py.spirv._types import Type

ParameterKind: TypeAlias = Literal[
    "scalar", "vector", "struct", "pointer", "local", "image", "sampler", "other"
]
ImageAccess: TypeAlias = Literal["read_only", "write_only", "read_write"]
# Parameter forms that SPIR-V allows but OpenCL C can't express. Only some drivers pass them correctly.
UnusualForm: TypeAlias = Literal["array", "bare struct", "indirect value", "bool vector", "generic pointer"]


class PointerUse(NamedTuple):
    """What the module's types and decorations say about how a kernel uses a pointer parameter."""

    element: Scalar | None = None
    """The scalar type pointed to. None for bytes and structs, and where the compiler guessed the type."""
    alignment: int = 1
    may_write: bool = True


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel. `str()` gives its declaration, such as "global const float* x"."""

    index: int
    """The position in the kernel's parameter list, counted from 0."""
    name: str | None
    """The name in the source, or None if the module doesn't record it."""
    kind: ParameterKind
    """One of "scalar", "vector", "struct", "pointer", "local", "image", "sampler" and "other"."""
    declaration: str
    """The type, with its address space or image access qualifier, such as "global float*"."""
    source_type: str | None
    """The type as the source spells it, such as "float4*" or "my_t". None if the module doesn't record it."""
    size: int
    """The size of the argument in bytes. It is 8 for a pointer, an image or a sampler."""
    scalar: Scalar | None = None
    """The type of a scalar parameter, or of a vector's elements. None for other parameters."""
    image_dimensions: int | None = None
    """1, 2 or 3 for a plain image. None for an image array, an image over a buffer, and other parameters."""
    image_access: ImageAccess | None = None
    """An image's access qualifier: "read_only", "write_only" or "read_write". None if there is none."""
    read_only: bool = False
    """Whether the module declares that the kernel doesn't write through this pointer."""
    _type: Type | None = field(default=None, repr=False, compare=False)
    _alignment: int = field(default=1, repr=False, compare=False)
    _use: PointerUse = field(default=PointerUse(), repr=False, compare=False)
    _form: UnusualForm | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        declaration = self.declaration
        if self.read_only and not declaration.startswith("constant "):
            declaration = declaration.replace(" ", " const ", 1)
        return f"{declaration} {self.name}" if self.name else declaration


@dataclass(frozen=True)
class Signature:
    """A kernel's parameters and what it requires of a launch. `str()` gives a C-like signature."""

    name: str
    parameters: tuple[Parameter, ...]
    required_group_size: tuple[int, int, int] | None = None
    """The work-group size (x, y, z) that every launch must use, or None if the kernel requires none."""
    required_sub_group_size: int | None = None
    """The sub-group size that the kernel must be compiled for, or None if the compiler may choose."""
    local_memory_size: int = 0
    """The total bytes of the `local` variables that the kernel and its callees use, not counting padding."""
    esimd: bool = False
    """Whether this is an explicit-SIMD kernel, which only Intel GPUs run."""
    max_group_shape: tuple[int, int, int] | None = None
    """The largest work-group size (x, y, z) allowed. None without a maximum, or with a required size."""
    _function: int = field(default=0, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True)
class Constant:
    """A scalar specialization constant."""

    id: int
    """The SpecId, by which `constants=` can set it."""
    type: Scalar
    default: bool | int | float
    """The value that it has unless it is set. An integer of unknown signedness is given as signed."""
    # The word offset of each instruction that declares the constant, and the last SpecId of the composite
    # constant that it belongs to, if any.
    _sites: tuple[int, ...] = field(default=(), repr=False, compare=False)
    _last_id: int | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class NamedConstant:
    """A specialization constant declared through `<l0py/constants.h>`: a scalar, an array or a struct."""

    name: str
    ids: tuple[int, ...]
    """The SpecId of each scalar, in C order. A SpecId that no kernel reads may be absent from the module."""
    shape: tuple[int, ...]
    """An array's dimensions; empty for a scalar or a struct."""
    default: Any
    """A number, or nested tuples of numbers; for a struct, a tuple of its members' defaults."""
    type: Scalar | None = None
    """The type of a scalar or of an array's elements; None for a struct."""
    members: tuple[NamedConstant, ...] = ()
    """A struct's members; empty for a scalar or an array."""


@dataclass(frozen=True)
class GlobalVariable:
    """A program-scope variable in global memory.

    `size` is in bytes, and `dtype` and `shape` describe the variable as a NumPy array. SPIR-V doesn't record
    whether a variable's integers are signed, so `dtype` always has signed ones.
    """

    name: str
    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read_only: bool = False
    """Whether the variable is declared constant, in which case a driver may keep it in read-only memory."""


@dataclass(frozen=True)
class ModuleInfo:
    """Everything that a SPIR-V module declares, as `reflect` returns it."""

    version: tuple[int, int]
    """The SPIR-V version, as (major, minor)."""
    kernels: Mapping[str, Signature]
    """Each kernel's signature, by the kernel's name."""
    constants: Mapping[int, Constant]
    """The scalar specialization constants, by SpecId."""
    named_constants: Mapping[str, NamedConstant]
    """The specialization constants declared through `<l0py/constants.h>`, by name."""
    capabilities: tuple[str, ...]
    """The names of the SPIR-V capabilities that the module declares, such as "Float64"."""
    extensions: tuple[str, ...]
    """The names of the SPIR-V extensions that the module declares."""
    imports: tuple[str, ...]
    """The functions and variables that another module, or the driver's own library, has to supply."""
    exports: tuple[str, ...]
    """The functions and variables that other modules can link to. Kernels are not listed."""
    globals: Mapping[str, GlobalVariable]
    """The exported variables in global memory, by name."""
    uses_printf: bool
    # The word offset at which new execution modes are inserted.
    _modes_site: int = field(default=0, repr=False, compare=False)
    _built_ins: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _largest_variable: int = field(default=0, repr=False, compare=False)


# The records are public, so the rest of l0py reads their private fields through these functions.


def value_type(parameter: Parameter) -> tuple[Type | None, int]:
    """The type of a parameter that is passed by value, and the alignment that the module declares for it."""
    return parameter._type, parameter._alignment  # noqa: SLF001


def pointer_use(parameter: Parameter) -> PointerUse:
    return parameter._use  # noqa: SLF001


def unusual_form(parameter: Parameter) -> UnusualForm | None:
    return parameter._form  # noqa: SLF001


def function_id(kernel: Signature) -> int:
    """The id of the kernel's OpFunction. Several kernels can share one function."""
    return kernel._function  # noqa: SLF001


def declaration_sites(constant: Constant) -> tuple[int, ...]:
    return constant._sites  # noqa: SLF001


def composite_last_id(constant: Constant) -> int | None:
    return constant._last_id  # noqa: SLF001


def modes_site(info: ModuleInfo) -> int:
    return info._modes_site  # noqa: SLF001


def presumed_built_ins(info: ModuleInfo) -> tuple[str, ...]:
    """The imports that `imports` leaves out, because they are named like a driver's built-ins."""
    return info._built_ins  # noqa: SLF001


def largest_variable(info: ModuleInfo) -> int:
    """The size in bytes of the largest variable in global, constant or private memory."""
    return info._largest_variable  # noqa: SLF001
