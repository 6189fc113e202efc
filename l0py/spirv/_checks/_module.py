"""An editable module: its sections, and helpers that declare the types and constants for new code."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from l0py.spirv._checks._code import Function, Instruction
from l0py.spirv._generated.grammar import MAGIC, Decoration, LinkageType, Op, StorageClass
from l0py.spirv._types import Type

# SPIR-V gives these types no size. Drivers implement each one as a pointer.
_HANDLES = (
    *(Op.TypeImage, Op.TypeSampler, Op.TypeSampledImage, Op.TypeEvent, Op.TypeDeviceEvent),
    *(Op.TypeQueue, Op.TypePipe, Op.TypeReserveId),
)
_NEVER_SHARED = (Op.Variable, Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse, Op.TypeStruct)


def text_of(words: list[int]) -> str:
    return array("I", words).tobytes().partition(b"\0")[0].decode(errors="replace")


def words_of(text: str) -> list[int]:
    data = text.encode()
    return array("I", data + bytes(4 - len(data) % 4)).tolist()


@dataclass
class EntryPoint:
    model: int
    function: int
    name: str


class Module:
    def __init__(self, header: list[int]) -> None:
        self.version, self._generator, self._bound = header[1:4]
        self.capabilities: dict[int, None] = {}
        self.extensions: dict[str, None] = {}
        self.library = 0  # The id of the instruction set OpenCL.std.
        self.memory_model: list[int] = []
        self.entry_points: list[EntryPoint] = []
        self.modes: list[Instruction] = []
        self.strings: list[Instruction] = []
        self.names: dict[int, str] = {}
        self.decorations: defaultdict[int, list[Instruction]] = defaultdict(list)
        self.declarations: list[Instruction] = []
        self.functions: dict[int, Function] = {}
        self.declared: dict[int, Instruction] = {}
        self._shared: dict[tuple[int, ...], int] = {}
        self._layouts: dict[int, Type] = {}

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def add(self, declaration: Instruction) -> int:
        self.declarations.append(declaration)
        if declaration.result:
            self.declared[declaration.result] = declaration
            if declaration.opcode not in _NEVER_SHARED:
                key = (declaration.opcode, declaration.type, *declaration.operands)
                self._shared.setdefault(key, declaration.result)
        return declaration.result

    def declare(self, opcode: int, type_: int, *operands: int) -> int:
        """Declare a type, constant or variable, and return its id. An equal type or constant is reused."""
        known = self._shared.get((opcode, type_, *operands))
        return known or self.add(Instruction(opcode, type_, self.new_id(), list(operands)))

    def equal_of(self, declaration: Instruction, decorations: list[Instruction]) -> int | None:
        """Return this module's id for another module's type, constant or built-in variable, or None."""
        kinds = {each.operands[1]: each.operands[2:] for each in decorations if each.opcode == Op.Decorate}
        if Decoration.BuiltIn in kinds:
            variables = (each.result for each in self.variables(self.declared))
            same = (
                id_
                for id_ in variables
                if self.decoration(id_, Decoration.BuiltIn) == kinds[Decoration.BuiltIn]
            )
        elif declaration.opcode == Op.TypeStruct:
            structs = (each for each in self.declarations if each.opcode == Op.TypeStruct)
            alike = (each.result for each in structs if each.operands == declaration.operands)
            same = (id_ for id_ in alike if self.layout(id_).packed == (Decoration.CPacked in kinds))
        else:
            return self._shared.get((declaration.opcode, declaration.type, *declaration.operands))
        return next(same, None)

    # Types

    def void(self) -> int:
        return self.declare(Op.TypeVoid, 0)

    def boolean(self) -> int:
        return self.declare(Op.TypeBool, 0)

    def integer(self, bits: int) -> int:
        return self.declare(Op.TypeInt, 0, bits, 0)

    def pointer(self, storage_class: int, pointee: int) -> int:
        return self.declare(Op.TypePointer, 0, storage_class, pointee)

    def array(self, element: int, count: int) -> int:
        return self.declare(Op.TypeArray, 0, element, self.constant(count, 64))

    def is_pointer(self, type_: int) -> bool:
        """Tell whether a type points to data. Older translators make images and events pointers too."""
        declaration = self.declared.get(type_)
        return (
            declaration is not None
            and declaration.opcode == Op.TypePointer
            and self.declared[declaration.operands[1]].opcode not in (Op.TypeOpaque, Op.TypeFunction)
        )

    def storage_class(self, pointer: int) -> int:
        return self.declared[pointer].operands[0]

    def pointee(self, pointer: int) -> int:
        return self.declared[pointer].operands[1]

    def layout(self, type_: int) -> Type:
        """Return a type's size and alignment, and for a struct the offsets of its members."""
        if type_ not in self._layouts:
            self._layouts[type_] = self._lay_out(self.declared[type_])
        return self._layouts[type_]

    def _lay_out(self, type_: Instruction) -> Type:
        operands = type_.operands
        match type_.opcode:
            case Op.TypeBool:
                return Type("scalar", "", 1)
            case Op.TypeInt | Op.TypeFloat:
                return Type("scalar", "", 1 << ((operands[0] - 1) // 8).bit_length())
            case Op.TypeVector:
                return Type.vector(self.layout(operands[0]), operands[1])
            case Op.TypeArray:
                return Type.array(self.layout(operands[0]), self.value(operands[1]))
            case Op.TypeStruct:
                packed = self.decoration(type_.result, Decoration.CPacked) is not None
                return Type.struct(None, list(map(self.layout, operands)), packed)
        return Type("opaque", "", 8 if type_.opcode in (Op.TypePointer, *_HANDLES) else None)

    # Constants

    def constant(self, value: int, bits: int = 32) -> int:
        value %= 1 << bits
        words = (value & 0xFFFFFFFF, value >> 32) if bits == 64 else (value,)
        return self.declare(Op.Constant, self.integer(bits), *words)

    def zero(self, type_: int) -> int:
        """Return the id of a type's null constant, or of an undefined value for a handle such as an image."""
        return self.declare(Op.Undef if self.declared[type_].opcode in _HANDLES else Op.ConstantNull, type_)

    def value(self, id_: int, *, signed: bool = False) -> int | None:
        """Return an integer constant's value, or None. A specialization constant's default is final here."""
        constant = self.declared.get(id_)
        if constant is None or not constant.type or self.declared[constant.type].opcode != Op.TypeInt:
            return None
        if constant.opcode not in (Op.Constant, Op.SpecConstant):
            return 0 if constant.opcode == Op.ConstantNull else None
        bits = self.declared[constant.type].operands[0]
        value = sum(word << 32 * place for place, word in enumerate(constant.operands)) % (1 << bits)
        return value - (1 << bits) if signed and value >> bits - 1 else value

    # Decorations

    def decoration(self, id_: int, kind: int) -> list[int] | None:
        """The operands of the id's first decoration of this kind."""
        return next(iter(self._all(id_, kind)), None)

    def has_attribute(self, parameter: int, attribute: int) -> bool:
        return [attribute] in self._all(parameter, Decoration.FuncParamAttr)

    def _all(self, id_: int, kind: int) -> list[list[int]]:
        found = (each for each in self.decorations.get(id_, ()) if each.opcode == Op.Decorate)
        return [each.operands[2:] for each in found if each.operands[1] == kind]

    def decorate(self, id_: int, kind: int, *operands: int) -> None:
        self.decorations[id_].append(Instruction(Op.Decorate, 0, 0, [id_, kind, *operands]))

    def undecorate(self, id_: int, *kinds: int) -> None:
        self.decorations[id_] = [each for each in self.decorations[id_] if each.operands[1] not in kinds]

    def copy_decorations(self, source: Module, id_: int, copy: int) -> None:
        for each in source.decorations.get(id_, ()):
            self.decorations[copy].append(Instruction(each.opcode, 0, 0, [copy, *each.operands[1:]]))

    def linkage_name(self, id_: int) -> str | None:
        linkage = self.decoration(id_, Decoration.LinkageAttributes)
        return text_of(linkage[:-1]) if linkage else None

    def is_imported(self, id_: int) -> bool:
        return (self.decoration(id_, Decoration.LinkageAttributes) or [])[-1:] == [LinkageType.Import]

    # Functions

    def clone(self, function: Function) -> Function:
        """Return a copy with new ids, not yet added to the module. Parameters and variables keep names."""
        ids = {id_: self.new_id() for id_ in function.own_ids()}
        for id_, copy in ids.items():
            self.copy_decorations(self, id_, copy)
        for each in (*function.parameters, *function.instructions()):
            if each.opcode in (Op.FunctionParameter, Op.Variable) and each.result in self.names:
                self.names[ids[each.result]] = self.names[each.result]
        self.undecorate(ids[function.id], Decoration.LinkageAttributes)
        return function.renamed(lambda id_: ids.get(id_, id_))

    def add_function(self, function: Function) -> None:
        """Add a function to the module, and set its function type from its current parameters."""
        types = (each.type for each in function.parameters)
        function.header.operands[1] = self.declare(Op.TypeFunction, 0, function.header.type, *types)
        self.functions[function.id] = function

    def reached(self, roots: Iterable[int]) -> list[int]:
        """Return `roots`, and all the functions and declarations that they use, directly or not."""
        found = dict.fromkeys(roots)
        pending = list(found)
        while pending:
            id_ = pending.pop()
            users = self.functions[id_].instructions() if id_ in self.functions else [self.declared[id_]]
            for used in [used for user in users for used in user.ids()]:
                if used not in found and (used in self.functions or used in self.declared):
                    found[used] = None
                    pending.append(used)
        return list(found)

    def variables(self, ids: Iterable[int]) -> list[Instruction]:
        declarations = (self.declared[id_] for id_ in ids if id_ in self.declared)
        return [each for each in declarations if each.opcode == Op.Variable]

    def to_bytes(self) -> bytes:
        defined = {*self.declared, *(id_ for each in self.functions.values() for id_ in each.own_ids())}
        head = [
            *([Op.Capability, each] for each in self.capabilities),
            *([Op.Extension, *words_of(each)] for each in self.extensions),
            [Op.ExtInstImport, self.library, *words_of("OpenCL.std")],
            [Op.MemoryModel, *self.memory_model],
            *(
                [Op.EntryPoint, each.model, each.function, *words_of(each.name), *self._interface(each)]
                for each in self.entry_points
            ),
            *([each.opcode, *each.words()[1:]] for each in (*self.modes, *self.strings)),
            *([Op.Name, id_, *words_of(name)] for id_, name in self.names.items() if id_ in defined),
        ]
        body = [each for id_, found in self.decorations.items() if id_ in defined for each in found]
        body += self.declarations
        for function in sorted(self.functions.values(), key=lambda function: bool(function.blocks)):
            body += function.header, *function.parameters
            for block in function.blocks:
                body += Instruction(Op.Label, 0, block.label, []), *block.instructions
            body.append(Instruction(Op.FunctionEnd, 0, 0, []))
        words = array("I", [MAGIC, self.version, self._generator, self._bound, 0])
        for opcode, *operands in head:
            words.extend([len(operands) + 1 << 16 | opcode, *operands])
        for each in body:
            words.extend(each.words())
        return words.tobytes()

    def _interface(self, entry_point: EntryPoint) -> list[int]:
        """Return the variables that OpEntryPoint must list: all it uses, or only inputs before SPIR-V 1.4."""
        return [
            each.result
            for each in self.variables(self.reached([entry_point.function]))
            if self.version >= 0x10400 or each.operands[0] == StorageClass.Input
        ]
