"""Removes from the front end's output what older drivers refuse."""

from array import array
from collections.abc import Iterator

_HEADER_WORDS = 5
# For OpImageSampleExplicitLod, OpImageRead and OpImageWrite: the word that holds the image operands' mask.
_MASK_POSITION = {88: 5, 98: 5, 99: 4}
_SIGN_OR_ZERO_EXTEND = 0x3000


def instructions(words: "array[int]") -> Iterator[tuple[int, int, int]]:
    """Yield the opcode, start and end of each instruction in a module that is known to be well formed."""
    start = _HEADER_WORDS
    while start < len(words):
        end = start + (words[start] >> 16)
        yield words[start] & 0xFFFF, start, end
        start = end


def without_texel_extension(module: bytes) -> bytes:
    """Drop the SignExtend and ZeroExtend image operands, which Intel's 2022 GPU driver rejects."""
    words = array("I", module)
    kept = words[:_HEADER_WORDS]
    for opcode, start, end in instructions(words):
        instruction = words[start:end]
        position = _MASK_POSITION.get(opcode, len(instruction))
        if position < len(instruction):
            instruction[position] &= ~_SIGN_OR_ZERO_EXTEND
            if not instruction[position]:
                del instruction[position]
                instruction[0] -= 1 << 16
        kept += instruction
    return kept.tobytes()
