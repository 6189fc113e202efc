"""Read each kernel's register and memory usage from a native binary of Intel's GPU compiler.

The binary's format, zebin, is an ELF file whose section `.ze_info` holds YAML. Drivers from before 2023 write
a different format.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_RELOCATABLE_ELF_64 = re.compile(rb"\x7fELF\x02\x01.{10}\x01\0", re.DOTALL)
_ZE_INFO = 0xFF000011
_LONGEST_NAME = 100
# The YAML is read with regular expressions. It is read for the first kernel of every module, and a YAML
# parser would take longer than loading the module.
_KERNELS = re.compile(r"^kernels:\n((?: .*\n)*)", re.M)
_NAME = re.compile(r"""^  - name: +['"]?(.*?)['"]?$""", re.M)
_EXECUTION = re.compile(r"^    execution_env:\n((?:     .*\n)*)", re.M)
_FIGURE = re.compile(r"(\w+): +(\d+)$", re.M)


class _Section(NamedTuple):
    name: int
    """The offset of the section's name in the table of section names."""
    kind: int
    offset: int
    size: int


class KernelFigures(NamedTuple):
    """One kernel's resource usage. Private and spill sizes are in bytes per hardware thread."""

    sub_group_size: int | None
    registers: int | None
    threads_per_vector_engine: int | None
    local_memory_size: int
    private_memory_size: int
    spill_memory_size: int


def kernels(binary: bytes) -> dict[str, KernelFigures]:
    """Return each kernel's figures by name. The result is empty for a binary in another format."""
    listed = _KERNELS.search(_ze_info(binary))
    _, *parts = _NAME.split(listed[1] if listed else "")
    return {name: _figures(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def _figures(text: str) -> KernelFigures:
    execution = _EXECUTION.search(text)
    found = {key: int(value) for key, value in _FIGURE.findall(execution[1] if execution else "")}
    return KernelFigures(
        sub_group_size=found.get("simd_size"),
        registers=found.get("grf_count"),
        threads_per_vector_engine=found.get("eu_thread_count"),
        local_memory_size=found.get("slm_size", 0),
        private_memory_size=found.get("private_size", 0),
        spill_memory_size=found.get("spill_size", 0),
    )


def with_short_names(binary: bytes) -> tuple[bytes, dict[str, str]]:
    """Replace each long kernel name by a number. Returns the new binary, and the old names by number.

    ocloc names each listing's file after its section, and a C++ kernel's name can be too long for a file
    name.
    """
    sections, names = list(_sections(binary)), {}
    if not sections:
        return binary, {}
    renamed, table = bytearray(binary), sections[struct.unpack_from("<H", binary, 62)[0]].offset
    for index, section in enumerate(sections):
        start = table + section.name
        name = binary[start : binary.index(0, start)]
        if name.startswith(b".text.") and len(name) > _LONGEST_NAME:
            short = b".text.%d\0" % index
            renamed[start : start + len(short)] = short
            names[str(index)] = name.removeprefix(b".text.").decode(errors="replace")
    return bytes(renamed), names


def _ze_info(binary: bytes) -> str:
    for section in _sections(binary):
        if section.kind == _ZE_INFO:
            return binary[section.offset : section.offset + section.size].decode(errors="replace")
    return ""


def _sections(binary: bytes) -> Iterator[_Section]:
    if _RELOCATABLE_ELF_64.match(binary):
        headers, stride, count = struct.unpack_from("<Q10xHH", binary, 40)
        for index in range(count):
            yield _Section(*struct.unpack_from("<II16xQQ", binary, headers + stride * index))
