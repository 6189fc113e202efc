"""Check that a module is complete and is meant for a compute driver.

Drivers trust their input: a truncated module makes them crash, exit, or build without some kernels. These
checks are deliberately less strict than spirv-val, which rejects most modules from SYCL compilers.
"""

import numpy as np
from numpy.typing import NDArray

from l0py.spirv import _limits
from l0py.spirv._binary import HEADER_WORDS, Binary, Integers, layouts, names, opcode_set
from l0py.spirv._generated.grammar import (
    FIRST_VENDOR_OPCODE,
    TYPE_OPCODES,
    AddressingModel,
    Capability,
    ExecutionModel,
    MemoryModel,
    Op,
)

_ENDS_IN_STRING = (
    Op.Name,
    Op.MemberName,
    Op.String,
    Op.Extension,
    Op.ExtInstImport,
    Op.TypeOpaque,
    Op.SourceExtension,
    Op.ModuleProcessed,
)
_TERMINATORS = (
    Op.Branch,
    Op.BranchConditional,
    Op.Switch,
    Op.Kill,
    Op.Return,
    Op.ReturnValue,
    Op.Unreachable,
)
# The reader creates a Python object for each of these instructions, so their numbers are limited.
_COUNTED = (
    ("kernels", (Op.EntryPoint,), _limits.KERNELS),
    ("types", TYPE_OPCODES, _limits.DECLARATIONS),
    ("functions", (Op.Function,), _limits.DECLARATIONS),
    (
        "specialization constants",
        (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse, Op.SpecConstantComposite),
        _limits.DECLARATIONS,
    ),
    (
        "capabilities, extensions and execution modes",
        (Op.Capability, Op.Extension, Op.ExtInstImport, Op.ExecutionMode, Op.ExecutionModeId),
        _limits.DECLARATIONS,
    ),
    ("names, strings and decorations", (Op.Name, Op.String, Op.Decorate), _limits.REFERENCES),
    ("calls and parameters", (Op.FunctionCall, Op.FunctionParameter), _limits.REFERENCES),
)
_WITH_MEMBERS = (*TYPE_OPCODES, Op.SpecConstantComposite, Op.GroupDecorate)
_OTHER_SETS = ("OpenCL.DebugInfo.100", "SPIRV.debug", "DebugInfo", "NonSemantic.")
# The vector loads and stores of OpenCL.std whose last operand is a literal.
ENDS_IN_LITERAL = (171, 174, 176, 178, 179, 181)
_PRINTF = 184
# Words are processed in chunks of this size, to bound the temporary arrays that have an entry per word.
_WORDS_AT_ONCE = 1 << 18


class Structure:
    """Where a module defines and uses its ids. The constructor raises InvalidModuleError for a bad module."""

    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self.has_extensions = bool(binary.find(Op.Extension).size)
        self._check_counts()
        unknown = self._check_lengths()
        self._check_target()
        self._check_blocks()
        # For each id, the index of the instruction that defines it. 0 means undefined, since instruction 0 is
        # always an OpCapability.
        self.definitions = self._find_definitions(unknown)
        library_calls = self._find_library_calls()
        self.uses_printf = bool((binary.column(library_calls, 4) == _PRINTF).any())
        # For each word, whether it refers to an id.
        self.is_reference = self._check_references(library_calls)
        self._check_operand_kinds()

    def definition(self, id_: int) -> int:
        return int(self.definitions.item(id_)) if id_ < self.binary.bound else 0

    def is_unknown(self, index: int) -> bool:
        """Tell whether an instruction belongs to an extension that is newer than the grammar."""
        return not layouts().least_length[self.binary.opcodes[index]]

    def references(self, used: Integers, users: NDArray[np.bool_]) -> tuple[Integers, Integers]:
        """Find the references to the ids in `used`, within the instructions for which `users` is True.

        Returns two arrays with an entry per reference: the index of the instruction, and the id.
        """
        binary = self.binary
        wanted = np.zeros(binary.bound, bool)
        wanted[used] = True
        found = self.is_reference.copy()
        found[HEADER_WORDS:] &= np.repeat(users, binary.lengths)
        for start in range(0, len(found), _WORDS_AT_ONCE):
            span = slice(start, start + _WORDS_AT_ONCE)
            found[span] &= wanted.take(binary.words[span], mode="clip")
        binary.check_count(
            int(np.count_nonzero(found)), _limits.REFERENCES, "uses of functions, variables or composites"
        )
        words = np.flatnonzero(found).astype(binary.starts.dtype)
        return np.searchsorted(binary.starts, words, "right") - 1, binary.words[words]

    def _check_counts(self) -> None:
        binary = self.binary
        for what, opcodes, limit in _COUNTED:
            if len(binary.opcodes) > limit:
                binary.check_count(len(binary.find(*opcodes)), limit, what)
        if len(binary.words) > _limits.REFERENCES:
            members = int(binary.lengths[binary.find(*_WITH_MEMBERS)].sum())
            binary.check_count(members, _limits.REFERENCES, "words in its types and groups")

    def _refuse(self, indices: Integers, why: str) -> None:
        if indices.size:
            raise self.binary.damaged(f"{self.binary.describe(int(indices[0]))} {why}")

    def _check_lengths(self) -> Integers:
        binary = self.binary
        least = layouts().least_length.take(binary.opcodes)
        self._refuse(np.flatnonzero(binary.lengths < least), "lacks operands")
        unknown = np.flatnonzero(least == 0)
        if self.has_extensions:
            self._refuse(unknown[binary.opcodes[unknown] < FIRST_VENDOR_OPCODE], "is not a valid instruction")
        else:
            self._refuse(unknown, "is not a valid instruction")
        strings = binary.find(*_ENDS_IN_STRING)
        last_words = binary.words[binary.starts[strings] + binary.lengths[strings] - 1]
        self._refuse(strings[last_words >> 24 != 0], "has an unterminated string")
        return unknown

    def _check_target(self) -> None:
        binary = self.binary
        models = binary.find(Op.MemoryModel)
        if binary.opcodes[0] != Op.Capability:
            raise binary.damaged("it doesn't start with its capabilities")
        if len(models) != 1:
            raise binary.damaged(f"it has {len(models)} OpMemoryModel instructions, not one")
        addressing, memory = binary.operands(int(models[0]))[:2]
        capabilities = binary.column(binary.find(Op.Capability), 1)
        stages = binary.column(binary.find(Op.EntryPoint), 1)
        stages = stages[stages != ExecutionModel.Kernel]
        if stages.size or (Capability.Shader in capabilities and Capability.Kernel not in capabilities):
            stage = names(ExecutionModel).get(int(stages[0]), "unknown stage") if stages.size else "library"
            raise binary.error(
                f"is a Vulkan or OpenGL shader ({stage}), which Level Zero and OpenCL can't run. "
                "Compile the kernel from OpenCL C or SYCL."
            )
        if addressing == AddressingModel.Physical32:
            raise binary.error("is a 32-bit module. Compile it for a 64-bit target: spir64 or spirv64.")
        if (
            addressing != AddressingModel.Physical64
            or memory != MemoryModel.OpenCL
            or Capability.Kernel not in capabilities
        ):
            raise binary.error(
                "is not a compute module, which must have the Kernel capability, Physical64 addressing and "
                "the OpenCL memory model. Compile the kernel from OpenCL C or SYCL."
            )

    def _check_blocks(self) -> None:
        binary = self.binary
        function, parameter, label, terminator, end, declaration = range(6)
        roles = np.full(1 << 16, declaration, np.uint8)
        roles[[Op.Function, Op.FunctionParameter, Op.Label, Op.FunctionEnd]] = function, parameter, label, end
        roles[list(_TERMINATORS)] = terminator
        may_follow = np.zeros((6, 6), bool)
        may_follow[function, [parameter, label, end]] = may_follow[parameter, [parameter, label, end]] = True
        may_follow[label, terminator] = may_follow[terminator, [label, end]] = True
        may_follow[end, function] = may_follow[declaration, [declaration, function]] = True

        declarations = (Op.Capability, Op.MemoryModel, Op.EntryPoint, Op.ExecutionMode, Op.ExecutionModeId)
        marks = binary.find(
            Op.Function, Op.FunctionParameter, Op.Label, Op.FunctionEnd, *_TERMINATORS, *declarations
        )
        order = roles[binary.opcodes[marks]]
        self._refuse(marks[1:][~may_follow[order[:-1], order[1:]]], "is out of place")
        if order[-1] not in (end, declaration):
            raise binary.damaged("it ends inside a function")

    def _find_definitions(self, unknown: Integers) -> Integers:
        binary = self.binary
        result_words = layouts().result_word.take(binary.opcodes)
        indices = np.flatnonzero(result_words)
        results = binary.words[binary.starts[indices] + result_words[indices]]
        self._refuse(indices[(results == 0) | (results >= binary.bound)], "defines an id out of bounds")
        definitions = np.zeros(binary.bound, np.int32)
        definitions[results] = indices
        self._refuse(indices[definitions[results] != indices], "defines an id that is defined again")
        # An instruction that is newer than the grammar may define an id too. If it does, that id is one of
        # its first two operands.
        for word in (2, 1):
            candidates = unknown[binary.lengths[unknown] > word]
            results = np.minimum(binary.column(candidates, word), binary.bound) % binary.bound
            new = (definitions[results] == 0) & (results != 0)
            definitions[results[new]] = candidates[new]
        return definitions

    def _find_library_calls(self) -> Integers:
        """Return the instructions that call the OpenCL.std library."""
        binary = self.binary
        is_library = np.zeros(binary.bound + 1, bool)
        for index, _, operands in binary.each(Op.ExtInstImport):
            name = binary.string(index, 2)
            if name == "OpenCL.std":
                is_library[operands[0]] = True
            elif not name.startswith(_OTHER_SETS):
                raise binary.error(
                    f"uses the instruction set {name!r}, but compute drivers have only OpenCL.std. Compile "
                    "the kernel from OpenCL C or SYCL."
                )
        calls = binary.find(Op.ExtInst)
        return calls[is_library.take(binary.column(calls, 3), mode="clip")]

    def _check_references(self, library_calls: Integers) -> NDArray[np.bool_]:
        binary = self.binary
        masks = layouts().id_mask.take(binary.opcodes)
        masks[library_calls] |= 0xFFFFFFE0
        with_literal = library_calls[
            opcode_set(ENDS_IN_LITERAL).take(binary.column(library_calls, 4), mode="clip")
        ]
        masks[with_literal] &= (np.uint32(1) << np.minimum(binary.lengths[with_literal] - 1, 31)) - 1
        expressions = binary.find(Op.SpecConstantOp)
        with_indices = (Op.VectorShuffle, Op.CompositeExtract, Op.CompositeInsert)
        has_literals = opcode_set(with_indices).take(binary.column(expressions, 3), mode="clip")
        masks[expressions[~has_literals]] |= 0xFFFFFFF0

        is_reference = np.zeros(len(binary.words), bool)
        edges = np.arange(HEADER_WORDS, len(binary.words), _WORDS_AT_ONCE, dtype=binary.starts.dtype)
        cuts = np.searchsorted(binary.starts, edges).tolist()
        for first, last in zip(cuts, [*cuts[1:], len(masks)], strict=True):
            if first == last:
                continue
            starts, lengths = binary.starts[first:last], binary.lengths[first:last]
            span = slice(int(starts[0]), int(starts[-1]) + int(lengths[-1]))
            positions = np.arange(span.start, span.stop, dtype=np.intc) - np.repeat(starts, lengths)
            shifts = np.minimum(positions, 31).view(np.uint32)
            is_reference[span] = np.repeat(masks[first:last], lengths) >> shifts & 1
            ids = binary.words[span][is_reference[span]]
            undefined = (ids >= binary.bound) | (self.definitions.take(ids, mode="clip") == 0)
            if undefined.any():
                word = span.start + np.flatnonzero(is_reference[span])[undefined.argmax()]
                user = binary.describe(int(np.searchsorted(binary.starts, word, "right")) - 1)
                raise binary.damaged(f"{user} refers to %{binary.words[word]}, which is never defined")
        return is_reference

    def _expect(self, indices: Integers, word: int, opcodes: tuple[int, ...], what: str) -> None:
        binary = self.binary
        found = binary.opcodes.take(self.definitions.take(binary.column(indices, word)))
        wrong = ~opcode_set(opcodes).take(found) & (layouts().least_length.take(found) != 0)
        self._refuse(indices[wrong], f"refers to something that is not {what}")

    def _check_operand_kinds(self) -> None:
        binary = self.binary
        self._expect(
            np.flatnonzero(layouts().result_word.take(binary.opcodes) == 2), 1, TYPE_OPCODES, "a type"
        )
        self._expect(binary.find(Op.ExtInst), 3, (Op.ExtInstImport,), "an instruction set")
        self._expect(binary.find(Op.Variable), 1, (Op.TypePointer,), "a pointer type")
        self._expect(binary.find(Op.Branch), 1, (Op.Label,), "a label")
        self._expect(binary.find(Op.BranchConditional, Op.Switch), 2, (Op.Label,), "a label")
        self._expect(binary.find(Op.BranchConditional), 3, (Op.Label,), "a label")

        functions = binary.find(Op.Function)
        types = self.definitions[binary.column(functions, 4)]
        self._refuse(functions[binary.opcodes[types] != Op.TypeFunction], "has no function type")
        # A function's parameters are those that come before the next function.
        parameters = np.searchsorted(binary.find(Op.FunctionParameter), [*functions, len(binary.opcodes)])
        counts = np.diff(parameters)
        self._refuse(
            functions[counts != binary.lengths[types] - 3], "doesn't have the parameters of its type"
        )

        calls = binary.find(Op.FunctionCall)
        callees = self.definitions[binary.column(calls, 3)]
        self._refuse(calls[binary.opcodes[callees] != Op.Function], "calls something that is not a function")
        # Extra arguments are allowed, since a call of a variadic built-in has them.
        too_few = binary.lengths[calls] - 4 < counts[np.searchsorted(functions, callees)]
        self._refuse(calls[too_few], "passes too few arguments")
