"""Read a 64-bit shared library's dependencies, and patch it to load on an older glibc."""

import struct
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

_DYNAMIC, _DYNSYM, _VERDEF, _VERNEED, _VERSYM = 6, 11, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_DT_NEEDED = 1
_UNVERSIONED = 1
_WEAK = 2
# From glibc 2.38 on, calls of strtol, sscanf and the like link to variants with this prefix. The variants
# differ only in also parsing binary numbers such as "0b101".
_C23 = "__isoc23_"


class _Section(NamedTuple):
    offset: int
    size: int
    link: int
    entries: int


class _Requirement(NamedTuple):
    library: str
    version: str
    number: int
    offset: int


class Library:
    def __init__(self, path: Path) -> None:
        self.image = bytearray(path.read_bytes())
        start, size, count = self._read("Q10xHH", 0x28)
        headers = [self._read("4xI16xQQII", start + number * size) for number in range(count)]
        self._sections = {kind: _Section(*fields) for kind, *fields in headers}
        self._strings = headers[self._sections[_DYNSYM].link][1]

    def needs(self) -> dict[str, set[str]]:
        """The libraries that this one links to, each with the symbol versions that it must define."""
        dynamic = self._sections[_DYNAMIC]
        entries = struct.iter_unpack("<qQ", self.image[dynamic.offset : dynamic.offset + dynamic.size])
        needs: dict[str, set[str]] = {self._string(name): set() for tag, name in entries if tag == _DT_NEEDED}
        for requirement in self._requirements():
            needs.setdefault(requirement.library, set()).add(requirement.version)
        return needs

    def versions(self) -> set[str]:
        """The symbol versions that this library defines."""
        offset, _, _, count = self._sections.get(_VERDEF, (0, 0, 0, 0))
        versions = set()
        for _ in range(count):
            names, following = self._read("12xII", offset)
            versions.add(self._string(*self._read("I", offset + names)))
            offset += following
        return versions

    def drop_requirements(self, library: str, versions: Container[str]) -> None:
        """Make the symbols that require one of these `versions` of `library` accept any version."""
        requirements = [each for each in self._requirements() if each.library == library]
        dropped = [each for each in requirements if each.version in versions]
        kept = [each for each in requirements if each.version not in versions]
        for requirement in dropped:
            # The dynamic linker checks every version requirement, even an unused one, and prints a warning if
            # a weak one fails. So besides making the entry weak, overwrite it with a requirement that is met,
            # if there is one.
            checksum, name = self._read("I4xI", (kept[0] if kept else requirement).offset)
            struct.pack_into(
                "<IHHI", self.image, requirement.offset, checksum, _WEAK, requirement.number, name
            )
        numbers = {requirement.number for requirement in dropped}
        table, symbols = self._sections[_VERSYM], self._sections[_DYNSYM]
        for index, number in enumerate(self._read(f"{table.size // 2}H", table.offset)):
            if number in numbers:
                self._write("H", table.offset + 2 * index, _UNVERSIONED)
                (name,) = self._read("I", symbols.offset + 24 * index)
                if self._string(name).startswith(_C23):
                    self._write("I", symbols.offset + 24 * index, name + len(_C23))

    def _requirements(self) -> Iterator[_Requirement]:
        offset, _, _, libraries = self._sections.get(_VERNEED, (0, 0, 0, 0))
        for _ in range(libraries):
            count, library, first, next_library = self._read("2xHIII", offset)
            entry = offset + first
            for _ in range(count):
                number, version, next_entry = self._read("6xHII", entry)
                yield _Requirement(self._string(library), self._string(version), number, entry)
                entry += next_entry
            offset += next_library

    def _string(self, index: int) -> str:
        start = self._strings + index
        return self.image[start : self.image.index(0, start)].decode()

    def _read(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(f"<{layout}", self.image, offset)

    def _write(self, layout: str, offset: int, value: int) -> None:
        struct.pack_into(f"<{layout}", self.image, offset, value)
