"""Read a valid module into its editable form, dropping the optimizer hints that checks would invalidate.

Those hints are lifetime markers, alias scopes, loop controls and the in-bounds promise of access chains.
Debug information is dropped too, after each instruction has been given its source line.
"""

from l0py._errors import UnsupportedError
from l0py.spirv._binary import HEADER_WORDS, Binary
from l0py.spirv._checks._code import PREDICATED_LOAD, PREDICATED_STORE, Block, Function, Instruction, shapes
from l0py.spirv._checks._module import EntryPoint, Module, text_of, words_of
from l0py.spirv._checks._plan import Line
from l0py.spirv._generated.grammar import Capability, Decoration, Op

VOLATILE, ALIGNED, _NONTEMPORAL = 1, 2, 4
# The operand that holds the mask of memory operands.
MEMORY_OPERANDS = {Op.Load: 1, Op.Store: 2, Op.CopyMemory: 2, Op.CopyMemorySized: 3}

_PLAIN_CHAINS = {Op.InBoundsAccessChain: Op.AccessChain, Op.InBoundsPtrAccessChain: Op.PtrAccessChain}
_HINTS = (
    *(Op.LifetimeStart, Op.LifetimeStop, Op.LoopMerge, Op.SelectionMerge, Op.LoopControlINTEL, Op.Nop),
    *(Op.AliasDomainDeclINTEL, Op.AliasScopeDeclINTEL, Op.AliasScopeListDeclINTEL),
    *(Op.SourceContinued, Op.SourceExtension, Op.ModuleProcessed, Op.MemberName, Op.DecorationGroup),
)
_HINT_DECORATIONS = (Decoration.AliasScopeINTEL, Decoration.NoAliasINTEL, Decoration.MaxByteOffset)
_DECORATIONS = (Op.Decorate, Op.DecorateId, Op.DecorateString, Op.MemberDecorate, Op.MemberDecorateString)
# For the instructions that are newer than the grammar: the word that holds the result id, or 0 if none.
_NEWER = {PREDICATED_LOAD: 2, PREDICATED_STORE: 0}
_DEBUG_SOURCE, _DEBUG_LINE = 35, 103


def read(code: bytes, label: str) -> Module:
    return _Reader(Binary(code, label)).module


class _Reader:
    def __init__(self, binary: Binary) -> None:
        self.module = module = Module(binary.words[:HEADER_WORDS].tolist())
        self._files: dict[int, str] = {}
        self._types: dict[int, int] = {}
        self._line: Line | None = None
        self._function: Function | None = None
        for index, opcode in enumerate(binary.opcodes.tolist()):
            if opcode not in shapes() and opcode not in _NEWER:
                raise UnsupportedError(
                    f"{binary.label} can't be checked: l0py doesn't know the instruction with "
                    f"{binary.describe(index)}. Load it with checked=False."
                )
            words = binary.operands(index)
            count = _NEWER[opcode] if opcode in _NEWER else shapes()[opcode][0]
            type_, result = [0, 0, *words[:count]][-2:]
            self._types[result] = type_
            each = Instruction(_PLAIN_CHAINS.get(opcode, opcode), type_, result, words[count:], self._line)
            if opcode not in _HINTS and not self._take_debug(each) and not self._take_header(each):
                self._take_code(each)
        module.library = module.library or module.new_id()
        module.capabilities.pop(Capability.MemoryAccessAliasingINTEL, None)
        module.extensions.pop("SPV_INTEL_memory_access_aliasing", None)

    def _take_debug(self, each: Instruction) -> bool:
        operands = each.operands
        if each.opcode == Op.String:
            self._files[each.result] = text_of(operands)
        elif each.opcode == Op.Source:
            self.module.strings.append(Instruction(Op.Source, 0, 0, operands[:2]))
        elif each.opcode in (Op.Line, Op.NoLine):
            self._set_line(*operands[:2])
        elif each.opcode == Op.ExtInst and operands[0] != self.module.library:
            if operands[1] == _DEBUG_SOURCE:
                self._files[each.result] = self._files.get(operands[2], "")
            elif operands[1] == _DEBUG_LINE:
                self._set_line(operands[2], self.module.value(operands[3]) or 0)
        else:
            return False
        return True

    def _set_line(self, file: int = 0, number: int = 0) -> None:
        self._line = Line(self._files.get(file, ""), number) if number else None

    def _take_header(self, each: Instruction) -> bool:
        module, operands = self.module, each.operands
        match each.opcode:
            case Op.Capability:
                module.capabilities[operands[0]] = None
            case Op.Extension:
                module.extensions[text_of(operands)] = None
            case Op.ExtInstImport:
                module.library = each.result if text_of(operands) == "OpenCL.std" else module.library
            case Op.MemoryModel:
                module.memory_model = operands
            case Op.EntryPoint:
                module.entry_points.append(EntryPoint(operands[0], operands[1], text_of(operands[2:])))
            case Op.ExecutionMode | Op.ExecutionModeId:
                module.modes.append(each)
            case Op.Name:
                module.names[operands[0]] = text_of(operands[1:] or words_of(""))
            case Op.GroupDecorate:
                for target in operands[1:]:
                    module.copy_decorations(module, operands[0], target)
            case opcode if opcode in _DECORATIONS:
                if operands[1] not in _HINT_DECORATIONS or opcode not in (Op.Decorate, Op.DecorateId):
                    module.decorations[operands[0]].append(each)
            case _:
                return False
        return True

    def _take_code(self, each: Instruction) -> None:
        if each.opcode == Op.Function:
            self._function = self.module.functions[each.result] = Function(each)
        elif self._function is None:
            self.module.add(each)
        elif each.opcode == Op.FunctionParameter:
            self._function.parameters.append(each)
        elif each.opcode == Op.Label:
            self._function.blocks.append(Block(each.result))
        elif each.opcode == Op.FunctionEnd:
            if self._function.blocks:
                self._function.sort_blocks()
            self._function = self._line = None
        else:
            if each.opcode == Op.Switch:
                each.label_step += self.module.layout(self._types[each.operands[0]]).size > 4
            elif each.opcode in MEMORY_OPERANDS:
                _drop_alias_scopes(each.operands, MEMORY_OPERANDS[each.opcode])
            self._function.blocks[-1].instructions.append(each)


def _drop_alias_scopes(operands: list[int], position: int) -> None:
    """Remove the alias scopes from the memory operands at `position`. A copy can have two such masks."""
    while position < len(operands):
        mask, kept = operands[position], operands[position] & (VOLATILE | ALIGNED | _NONTEMPORAL)
        operands[position] = kept
        position += 1 + bool(mask & ALIGNED)
        del operands[position : position + (mask ^ kept).bit_count()]
