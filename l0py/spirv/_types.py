"""A module's types, with their layout in OpenCL C."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from l0py.spirv import _limits
from l0py.spirv._generated.grammar import TYPE_OPCODES, FPEncoding, Op
from l0py.spirv._scalar_type import Scalar, WrappedFloat

if TYPE_CHECKING:
    from l0py.spirv._annotations import Annotations
    from l0py.spirv._structure import Structure

POINTER = Scalar("pointer", 8)
SHOWN_RUNS = 12

_MAX_NAME = 200
# The names that libraries such as SYCL, PyTorch and Eigen give to a struct that stores a 16-bit float in an
# integer.
_WRAPPERS = (
    (r"(?i)(.*[:_])?(bfloat16|bfloat|bf16)(_t|_raw)?", WrappedFloat("bfloat", 2)),
    (r"(?i)(.*:)?_*(half|(\w+_)?(float16|fp16|f16))(_t|_raw)?", WrappedFloat("float", 2)),
)


class Leaf(NamedTuple):
    """One scalar inside a value. `padding` is true if the compiler seems to have added it for alignment."""

    offset: int
    scalar: Scalar
    padding: bool


class Type:
    """A SPIR-V type. `sized` is false if it has no memory layout, like an image or a struct with one."""

    def __init__(
        self,
        kind: Literal["scalar", "pointer", "vector", "array", "struct", "image", "sampler", "opaque"],
        name: str,
        size: int | None = None,
        scalar: Scalar | None = None,
    ) -> None:
        self.kind = kind
        self.name = name[:_MAX_NAME]
        self.sized = size is not None
        self.size = size or 0
        self.alignment = size or 1
        self.scalar = scalar
        self.depth = 0
        self.leaf_count = 1 if scalar else 0
        # The type that a pointer points to, or the type of the `count` elements of an array or a vector.
        self.element: Type | None = None
        self.count = 0
        self.members: list[tuple[int, Type]] = []
        self.packed = False
        # Whether the module declares the type as a struct. This stays true for a struct that `as_bfloat16`
        # turns into a scalar or a vector.
        self.is_struct = kind == "struct"
        # For a struct that only holds the bits of a half or a bfloat16, that floating-point type.
        self.wraps: Scalar | None = None
        self.has_union = False
        self.storage_class = -1
        self.operands: list[int] = []
        self._leaves: dict[int, list[Leaf]] = {}
        self._runs: dict[int, list[tuple[int, Scalar]]] = {}

    @classmethod
    def of(cls, scalar: Scalar) -> Type:
        return cls("scalar", str(scalar), scalar.size, scalar)

    @classmethod
    def vector(cls, element: Type, count: int) -> Type:
        # A vector of 3 takes the room of 4.
        size = element.size << (count - 1).bit_length() if element.sized else None
        name = f"{element.name}{'x' * element.name[-1:].isdigit()}{count}"
        return cls("vector", name, size).repeat(element, count)

    @classmethod
    def array(cls, element: Type, count: int | None) -> Type:
        size = element.size * count if element.sized and count is not None else None
        base, bracket, inner = element.name.partition("[")
        array = cls("array", f"{base}[{count or ''}]{bracket}{inner}", size).repeat(element, count or 0)
        array.alignment = element.alignment
        return array

    def repeat(self, element: Type, count: int) -> Type:
        self.element, self.count = element, count
        self.depth = element.depth + 1
        self.leaf_count = element.leaf_count * count
        self.has_union = element.has_union
        return self

    @classmethod
    def struct(cls, name: str | None, members: list[Type], packed: bool) -> Type:
        # LLVM calls a struct "struct.NAME", with ".N" after it to tell instances of a template apart.
        plain = re.sub(r"\A(struct|class|union)\.|\.\d+\Z", "", name or "struct")
        struct = cls("struct", plain, 0)
        struct.packed = packed
        struct.has_union = (name or "").startswith("union.")
        for member in members:
            alignment = 1 if packed else member.alignment
            struct.size += -struct.size % alignment
            struct.members.append((struct.size, member))
            struct.size += member.size
            struct.alignment = max(struct.alignment, alignment)
            struct.depth = max(struct.depth, member.depth + 1)
            struct.leaf_count += member.leaf_count
            struct.sized &= member.sized
            struct.has_union |= member.has_union
        struct.size += -struct.size % struct.alignment
        if len(members) == 1 and members[0].scalar in (Scalar("integer", 2), Scalar("int", 2)):
            struct.wraps = next((kind for names, kind in _WRAPPERS if re.fullmatch(names, struct.name)), None)
        return struct

    def as_bfloat16(self, name: str) -> Type | None:
        """Return the bfloat16 scalar or vector that this type stands for, or None if it is not one.

        <l0py/bfloat16.h> declares them as structs of 16-bit integers, so `name` and the size must both fit.
        """
        match = re.fullmatch(r"bfloat16(?:x(2|4|8|16))?", name)
        if not match or not self.size == 2 * self.leaf_count == 2 * int(match[1] or 1):
            return None
        number = Type.of(Scalar("bfloat", 2))
        result = Type.vector(number, self.leaf_count) if match[1] else number
        result.is_struct = self.is_struct
        return result

    def leaves(self, alignment: int = 1) -> list[Leaf]:
        """Return the scalars in order. `alignment` is what the module declares for the whole value."""
        if alignment not in self._leaves:
            leaves: list[Leaf] = []
            self.collect_leaves(leaves, 0, max(alignment, self.alignment), False, {})
            self._leaves[alignment] = leaves
        return self._leaves[alignment]

    def collect_leaves(
        self,
        leaves: list[Leaf],
        offset: int,
        alignment: int,
        padding: bool,
        seen: dict[tuple[Type, bool], tuple[int, int]],
    ) -> None:
        """Append this type's scalars to `leaves`.

        `seen` maps each type that was already walked to the index of its first leaf and to its offset, so
        that a repeated type's leaves are copied instead of walked again.
        """
        if scalar := self.wraps or self.scalar:
            leaves.append(Leaf(offset, scalar, padding))
        elif (self, padding) in seen:
            first, origin = seen[self, padding]
            earlier = leaves[first : first + self.leaf_count]
            leaves += [Leaf(leaf.offset - origin + offset, leaf.scalar, leaf.padding) for leaf in earlier]
        elif self.leaf_count:
            seen[self, padding] = len(leaves), offset
            if element := self.element:
                for index in range(self.count):
                    element.collect_leaves(leaves, offset + index * element.size, alignment, padding, seen)
            for index, (start, member) in enumerate(self.members):
                is_padding = self._is_padding(index, alignment)
                member.collect_leaves(leaves, offset + start, alignment, is_padding, seen)

    def runs(self, alignment: int) -> list[tuple[int, Scalar]]:
        """Return the scalars that aren't padding as (count, type) runs, at most SHOWN_RUNS + 1 of them.

        This avoids `leaves`, because a few words of SPIR-V can declare an array of a million scalars.
        """
        if scalar := self.wraps or self.scalar:
            return [(1, scalar)]
        if alignment in self._runs:
            return self._runs[alignment]
        parts = [part for at, (_, part) in enumerate(self.members) if not self._is_padding(at, alignment)]
        if self.element:
            if len(inner := self.element.runs(alignment)) == 1 and self.count:
                return [(self.count * inner[0][0], inner[0][1])]
            parts = [self.element] * min(self.count, SHOWN_RUNS)
        runs: list[tuple[int, Scalar]] = []
        for part in parts:
            for count, scalar in part.runs(alignment):
                earlier = runs.pop()[0] if runs and runs[-1][1] == scalar else 0
                runs.append((earlier + count, scalar))
            if len(runs) > SHOWN_RUNS:
                break
        self._runs[alignment] = runs[: SHOWN_RUNS + 1]
        return self._runs[alignment]

    def _is_padding(self, index: int, alignment: int) -> bool:
        """Tell whether a member looks like the byte array that clang inserts for an alignment attribute."""
        offset, member = self.members[index]
        if not index or member.kind != "array" or member.size != member.count or member.depth != 1:
            return False
        following = self.members[index + 1][1] if index + 1 < len(self.members) else self
        natural = 1 if self.packed else following.alignment
        boundary = 1 << member.size.bit_length()
        return natural < boundary <= alignment and (offset + member.size) % boundary == 0


class Types:
    """The types of a module by id, and the integer constants that they depend on."""

    def __init__(self, structure: Structure, annotations: Annotations) -> None:
        self._structure = structure
        self._binary = binary = structure.binary
        self._annotations = annotations
        self._types: dict[int, Type] = {}
        rows = list(binary.each(*TYPE_OPCODES))
        for position, (index, opcode, operands) in enumerate(rows):
            if opcode in (Op.TypeForwardPointer, Op.TypeStructContinuedINTEL):
                continue
            while position + 1 < len(rows) and rows[position + 1][1] == Op.TypeStructContinuedINTEL:
                position += 1
                operands += rows[position][2]
            self._types[operands[0]] = type_ = self._build(index, opcode, operands)
            if type_.depth > _limits.TYPE_NESTING:
                raise binary.error(
                    f"nests types more than {_limits.TYPE_NESTING} deep, which is the limit. Flatten them."
                )
            if type_.size >> 63:
                raise binary.damaged(f"{binary.describe(index)} is larger than the address space")

    def __getitem__(self, id_: int) -> Type:
        if id_ in self._types:
            return self._types[id_]
        index = self._structure.definition(id_)
        opcode = self._binary.opcodes.item(index)
        # A struct may point to itself, so only a pointer may be used before it is declared.
        if opcode == Op.TypePointer:
            return Type("pointer", "void*", POINTER.size, POINTER)
        if self._structure.is_unknown(index):
            return Type("opaque", "opaque")
        raise self._binary.damaged(f"%{id_} is used as a type before it is declared as one")

    def integer(self, id_: int) -> int | None:
        """Return the value of an integer constant, or its default; None if it is an expression."""
        index = self._structure.definition(id_)
        opcode = self._binary.opcodes.item(index)
        if opcode == Op.ConstantNull:
            return 0
        if opcode not in (Op.Constant, Op.SpecConstant):
            return None
        type_, _, *words = self._binary.operands(index)
        if self._binary.opcodes[self._structure.definition(type_)] != Op.TypeInt:
            raise self._binary.damaged(
                f"{self._binary.describe(index)} is used as a size but is not an integer"
            )
        return sum(word << 32 * place for place, word in enumerate(words[:2]))

    def _build(self, index: int, opcode: int, operands: list[int]) -> Type:
        match opcode:
            case Op.TypeBool:
                return Type.of(Scalar("bool", 1))
            case Op.TypeInt if operands[1] in (8, 16, 32, 64):
                return Type.of(Scalar("int" if operands[2] else "integer", operands[1] // 8))
            case Op.TypeFloat if operands[1:] in ([16], [32], [64]):
                return Type.of(Scalar("float", operands[1] // 8))
            case Op.TypeFloat if operands[1:] == [16, FPEncoding.BFloat16KHR]:
                return Type.of(Scalar("bfloat", 2))
            case Op.TypeInt | Op.TypeFloat if not (operands[1] and self._structure.has_extensions):
                raise self._binary.damaged(
                    f"{self._binary.describe(index)} has {operands[1]} bits, which is not a valid width"
                )
            case Op.TypeVector:
                element, count = self[operands[1]], operands[2]
                usual = count in (2, 3, 4, 8, 16) or (count and self._structure.has_extensions)
                if not usual or element.kind not in ("scalar", "pointer", "opaque"):
                    raise self._binary.damaged(f"{self._binary.describe(index)} is not a valid vector type")
                return Type.vector(element, count)
            case Op.TypeArray:
                return Type.array(self[operands[1]], self.integer(operands[2]))
            case Op.TypeStruct:
                members = [self[member] for member in operands[1:]]
                packed = operands[0] in self._annotations.packed
                struct = Type.struct(self._annotations.name(operands[0]), members, packed)
                return struct.as_bfloat16(struct.name) or struct
            case Op.TypePointer | Op.TypeUntypedPointerKHR:
                return self._pointer(operands)
            case Op.TypeFunction:
                function = Type("opaque", "function")
                function.depth = 1 + max(self[part].depth for part in operands[1:])
                return function
            case Op.TypeImage:
                image = Type("image", "image")
                image.operands = operands
                return image
            case Op.TypeSampler:
                return Type("sampler", "sampler_t")
            case Op.TypeOpaque:
                return Type("opaque", self._binary.string(index, 2))
        return Type("opaque", _OPAQUE_NAMES.get(opcode, "opaque"))

    def _pointer(self, operands: list[int]) -> Type:
        # Some translators declare a pointer ahead of the struct that it points to.
        element = self._types.get(operands[2]) if len(operands) > 2 else None
        pointer = Type("pointer", f"{element.name if element else 'void'}*", POINTER.size, POINTER)
        pointer.storage_class = operands[1]
        pointer.element = element
        pointer.depth = element.depth + 1 if element else 1
        return pointer


_OPAQUE_NAMES = {
    Op.TypeVoid: "void",
    Op.TypeEvent: "event_t",
    Op.TypeDeviceEvent: "clk_event_t",
    Op.TypeQueue: "queue_t",
    Op.TypePipe: "pipe",
}
