"""Split a module into instructions, and hold them in NumPy arrays.

A module can have millions of instructions. So only finding where they start is a Python loop; everything else
that visits every instruction is a NumPy operation.
"""

import struct
from array import array
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from l0py._errors import InvalidModuleError
from l0py.spirv import _limits
from l0py.spirv._generated import grammar
from l0py.spirv._identify import identify
from l0py.spirv._source import check_size

Integers: TypeAlias = NDArray[np.integer[Any]]

HEADER_WORDS = 5


class Layouts(NamedTuple):
    """Facts from the SPIR-V grammar, as arrays indexed by opcode.

    `least_length` is the instruction's minimum word count, or 0 for an unknown opcode. `result_word` is the
    word that holds its result id, or 0 if it has none. Bit n of `id_mask` is set if word n refers to an id.
    """

    least_length: Integers
    result_word: Integers
    id_mask: Integers


@cache
def layouts() -> Layouts:
    rows = np.array(grammar.LAYOUTS, np.uint32)
    tables = Layouts(np.zeros(1 << 16, np.uint8), np.zeros(1 << 16, np.uint8), np.zeros(1 << 16, np.uint32))
    for column, table in enumerate(tables, 1):
        table[rows[:, 0]] = rows[:, column]
    return tables


@cache
def opcode_set(opcodes: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return a lookup table, indexed by any 16-bit number, that is True at these opcodes."""
    table = np.zeros(1 << 16, bool)
    table[list(opcodes)] = True
    return table


@cache
def names(namespace: type) -> dict[int, str]:
    """Map the values of one of the grammar's enumerations to their names."""
    return {value: name for name, value in vars(namespace).items() if not name.startswith("_")}


def instruction(opcode: int, *operands: int) -> bytes:
    return struct.pack(f"<HH{len(operands)}I", opcode, 1 + len(operands), *operands)


class Binary:
    """The instructions of a module. The constructor checks the header and the instructions' lengths.

    An instruction is identified by its index into `starts`, `opcodes` and `lengths`. `label` is the name that
    error messages give the module.
    """

    def __init__(self, code: bytes, label: str) -> None:
        self.code = code
        self.label = label
        self._check_header()
        self.words: Integers = np.frombuffer(code, "<u4")
        self.version = (code[6], code[5])
        self.bound = int(self.words[3])
        if self.version[0] != 1 or code[4] or code[7]:
            raise self.damaged(f"its header gives the version {int(self.words[1]):#010x}, not 1.x")
        if self.words[4] or not self.bound:
            raise self.damaged("its header has a non-zero schema or an id bound of 0")
        if self.bound > _limits.IDS:
            raise self.error(f"declares {self.bound:,} ids; the limit is {_limits.IDS:,}.")
        self.starts = self._find_starts()
        first_words = self.words[self.starts]
        self.opcodes: Integers = first_words.astype(np.uint16)
        self.lengths: Integers = (first_words >> 16).astype(np.uint16)
        self._found: dict[tuple[int, ...], Integers] = {}

    def error(self, rest: str) -> InvalidModuleError:
        return InvalidModuleError(f"{self.label} {rest}")

    def damaged(self, why: str) -> InvalidModuleError:
        return self.error(f"is truncated or damaged: {why}. Copy or compile it again.")

    def check_count(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise self.error(f"has {count:,} {what}; the limit is {limit:,}. Split it into several modules.")

    def _check_header(self) -> None:
        code = self.code
        check_size(len(code), self.label)
        if not code or not grammar.MAGIC.to_bytes(4, "little").startswith(code[:4]):
            raise self.error(identify(code))
        if len(code) <= 4 * HEADER_WORDS:
            raise self.damaged(f"it ends after {len(code)} bytes, before its first instruction")
        if len(code) % 4:
            raise self.damaged(f"its size, {len(code)} bytes, is not a multiple of 4")

    def _find_starts(self) -> Integers:
        lengths = np.frombuffer(self.code, "<u2")[1::2].astype(np.uint16).data
        starts = array("i")
        append = starts.append
        at, end = HEADER_WORDS, len(lengths)
        for _ in range(_limits.INSTRUCTIONS):
            if at >= end:
                break
            append(at)
            length = lengths[at]
            if not length:
                raise self.damaged(f"the instruction at byte {4 * at} has a length of 0")
            at += length
        if at < end:
            raise self.error(
                f"has more than {_limits.INSTRUCTIONS:,} instructions, which is the limit. "
                "Split it into several modules."
            )
        if at > end:
            raise self.damaged(f"the instruction at byte {4 * starts[-1]} runs past the end")
        return np.frombuffer(starts, np.intc)

    def find(self, *opcodes: int) -> Integers:
        """Return the indices of the instructions with any of these opcodes, in order."""
        if opcodes not in self._found:
            wanted = (
                self.opcodes == opcodes[0] if len(opcodes) == 1 else opcode_set(opcodes).take(self.opcodes)
            )
            self._found[opcodes] = wanted.nonzero()[0]
        return self._found[opcodes]

    def column(self, indices: Integers, word: int) -> Integers:
        """Return one word of each of these instructions. Word 0 holds the opcode."""
        return self.words[self.starts[indices] + word]

    def operands(self, index: int) -> list[int]:
        start = self.starts.item(index)
        operands: list[int] = self.words[start + 1 : start + self.lengths.item(index)].tolist()
        return operands

    def each(self, *opcodes: int) -> Iterator[tuple[int, int, list[int]]]:
        """Yield the index, opcode and operands of the instructions with any of these opcodes."""
        for index in self.find(*opcodes).tolist():
            yield index, self.opcodes.item(index), self.operands(index)

    def raw_string(self, index: int, word: int) -> bytes:
        start = self.starts.item(index)
        end = self.code.find(0, 4 * (start + word), 4 * (start + self.lengths.item(index)))
        if end < 0:
            raise self.damaged(f"{self.describe(index)} has an unterminated string")
        return self.code[4 * (start + word) : end]

    def string(self, index: int, word: int) -> str:
        return self.raw_string(index, word).decode(errors="replace")

    def describe(self, index: int) -> str:
        opcode = self.opcodes.item(index)
        name = names(grammar.Op).get(opcode)
        return f"{f'Op{name}' if name else f'opcode {opcode}'} at byte {4 * self.starts.item(index)}"
