"""Scalar types. They have their own module because both `_records` and `_types` build on them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

ScalarKind: TypeAlias = Literal["int", "uint", "integer", "float", "bfloat", "bool", "pointer"]

_INTEGER_NAMES = {1: "char", 2: "short", 4: "int", 8: "long"}
_FLOAT_NAMES = {2: "half", 4: "float", 8: "double"}


@dataclass(frozen=True)
class Scalar:
    """A scalar type of `size` bytes. `str()` gives its name in OpenCL C.

    `kind` is "int", "uint", "integer", "float", "bfloat", "bool" or "pointer". "integer" means that the
    module doesn't record whether the type is signed, so values in either range are accepted.
    """

    __module__ = "l0py.spirv"

    kind: ScalarKind
    size: int

    def __str__(self) -> str:
        if self.kind == "float":
            return _FLOAT_NAMES[self.size]
        if self.kind in ("int", "uint", "integer"):
            return ("u" if self.kind == "uint" else "") + _INTEGER_NAMES[self.size]
        return {"bfloat": "bfloat16", "bool": "bool", "pointer": "void*"}[self.kind]


class WrappedFloat(Scalar):
    """A bfloat16 or half that the module declares as a struct of one 16-bit integer, as SYCL does.

    An argument of this type can be given either as a number or as its bit pattern.
    """
