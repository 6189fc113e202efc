"""Tells whether a native binary was built from a given SPIR-V module.

Most native binaries embed their SPIR-V. Those from Intel's CPU runtime, from the 2022 GPU driver and from
linked modules don't, so `Module.native_binary` adds a stamp with a digest of each module. The stamp is an
unused string in the ELF file's string table, so the binary stays valid for drivers and tools.
"""

import hashlib
import re
import struct
from collections.abc import Sequence

from l0py.spirv._generated.grammar import Capability, ExecutionMode, Op

_STAMP = re.compile(rb"l0py-sources(?: [0-9a-f]{64})+\0")
_ELF_64 = b"\x7fELF\x02\x01"
_HEADER_SIZE = 20
# The magic number, a version 1.x, the generator and the bound, the schema, and the first OpCapability.
_MODULE_START = re.compile(rb"\x03\x02\x23\x07\0.\x01\0.{8}\0{4}\x11\0\x02\0", re.DOTALL)


def with_sources(binary: bytes, sources: Sequence[bytes]) -> bytes:
    """Return `binary` with a stamp of the modules that it was built from, unless it embeds them all."""
    if all(_embeds(binary, source) for source in sources):
        return binary
    return _stamped(binary, b" ".join([b"l0py-sources", *map(_digest, sources)]) + b"\0")


def with_stamp_of(binary: bytes, loaded: bytes) -> bytes:
    """Copy the stamp of `loaded` to `binary`, the driver's copy of it, if the driver dropped the stamp."""
    stamp = _STAMP.search(loaded)
    return _stamped(binary, stamp[0]) if stamp and stamp[0] not in binary else binary


def has_other_source(binary: bytes, source: bytes) -> bool:
    """Whether the binary records the SPIR-V that it was built from, and `source` isn't among it."""
    if stamp := _STAMP.search(binary):
        return _digest(source) not in stamp[0]
    return bool(_MODULE_START.search(binary)) and not _embeds(binary, source)


def _stamped(binary: bytes, stamp: bytes) -> bytes:
    """Append the stamp to the ELF table of section names. The CPU runtime refuses bytes outside sections."""
    if not binary.startswith(_ELF_64):
        return binary
    headers, stride, index = struct.unpack_from("<Q10xH2xH", binary, 40)
    place = headers + stride * index + 24
    offset, size = struct.unpack_from("<QQ", binary, place)
    table = binary[offset : offset + size] + stamp
    # Grow the table in place if only padding follows it. Otherwise move it to the end of the file.
    start = len(binary) if any(binary[offset + size :]) else offset
    stamped = bytearray(binary[:start] + table)
    struct.pack_into("<QQ", stamped, place, start, len(table))
    return bytes(stamped)


def _embeds(binary: bytes, source: bytes) -> bool:
    if source in binary:
        return True
    wanted = _unspecialized(source)
    starts = (match.start() for match in _MODULE_START.finditer(binary))
    return any(_unspecialized(binary, start, len(wanted)) == wanted for start in starts)


def _digest(source: bytes) -> bytes:
    return hashlib.sha256(_unspecialized(source)).hexdigest().encode()


def _unspecialized(data: bytes, start: int = 0, size: int | None = None) -> bytes:
    """Return up to `size` bytes of the module at `start`, leaving out what specialization can change.

    That is the values of constants, the sub-group sizes and the version.
    """
    size = len(data) if size is None else size
    # Skip the version, which setting a sub-group size can raise.
    kept = bytearray(data[start + 8 : start + _HEADER_SIZE])
    at = start + _HEADER_SIZE
    while at + 4 <= len(data) and len(kept) < size:
        opcode, words = struct.unpack_from("<HH", data, at)
        if opcode == Op.Function or not words:  # Specialization changes nothing from the first function on.
            kept += data[at : at + size]
            break
        instruction = data[at : at + 4 * words]
        at += 4 * words
        if opcode == Op.SpecConstant:
            kept += instruction[:12]
        elif opcode in (Op.SpecConstantTrue, Op.SpecConstantFalse):
            kept += instruction[2:]
        elif not _sets_sub_group_size(opcode, instruction):
            kept += instruction
    return bytes(kept[:size])


def _sets_sub_group_size(opcode: int, instruction: bytes) -> bool:
    if opcode == Op.Capability:
        return int.from_bytes(instruction[4:8], "little") == Capability.SubgroupDispatch
    return (
        opcode == Op.ExecutionMode
        and int.from_bytes(instruction[8:12], "little") == ExecutionMode.SubgroupSize
    )
