"""Rewrite a front end's output so that older drivers accept it."""

from array import array
from collections.abc import Iterator

_HEADER_WORDS = 5
# For OpImageSampleExplicitLod, OpImageRead and OpImageWrite: the word that holds the image operands' mask.
_MASK_POSITION = {88: 5, 98: 5, 99: 4}
_SIGN_OR_ZERO_EXTEND = 0x3000
_VERSION, _SPIRV_1_4, _SPIRV_1_6 = 1, 0x10400, 0x10600
_OP_EXTENSION, _OP_CAPABILITY, _DOT_PRODUCT = 10, 17, 6019


def instructions(words: "array[int]") -> Iterator[tuple[int, int, int]]:
    """Yield the opcode, start and end of each instruction in a module that is known to be well formed."""
    start = _HEADER_WORDS
    while start < len(words):
        end = start + (words[start] >> 16)
        yield words[start] & 0xFFFF, start, end
        start = end


def for_older_drivers(module: bytes) -> bytes:
    return _with_dot_product_as_extension(_without_texel_extension(array("I", module))).tobytes()


def _with_dot_product_as_extension(words: "array[int]") -> "array[int]":
    """Turn a SPIR-V 1.6 module that uses integer dot products into version 1.4 with an extension.

    Those instructions make the front ends write version 1.6, which few drivers accept. Earlier versions have
    the same instructions in SPV_KHR_integer_dot_product.
    """
    if words[_VERSION] != _SPIRV_1_6:
        return words
    capabilities = {words[at + 1]: end for opcode, at, end in instructions(words) if opcode == _OP_CAPABILITY}
    if _DOT_PRODUCT in capabilities:
        name, place = array("I", b"SPV_KHR_integer_dot_product\0"), max(capabilities.values())
        words[place:place] = array("I", [(1 + len(name)) << 16 | _OP_EXTENSION]) + name
        words[_VERSION] = _SPIRV_1_4
    return words


def _without_texel_extension(words: "array[int]") -> "array[int]":
    """Drop the SignExtend and ZeroExtend image operands, which Intel's 2022 GPU driver rejects."""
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
    return kept
