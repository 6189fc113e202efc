"""Get a module's SPIR-V from a path or a bytes-like object, compiling or unpacking it if necessary."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, TypeAlias

from l0py._compiler import compile_text
from l0py._errors import ArgumentError, InvalidModuleError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from l0py._compiler._archive import Archive

Source: TypeAlias = "str | os.PathLike[str] | os.PathLike[bytes] | ReadableBuffer"

MAX_SIZE = 256 << 20
_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_ZIP_MAGIC = b"PK\x03\x04"
_NOT_A_PATH = (
    "A module is a path or the bytes of a .spv file, but this string looks like source code. "
    "Compile it first, with l0py.compile_source, or pass the path of a .cl file."
)


class NamedModule(bytes):
    """The bytes of a module that was already read or compiled, with the file name to use in messages."""

    label: str


def named(code: bytes, label: str) -> NamedModule:
    module = NamedModule(code)
    module.label = label
    return module


def is_opencl_c(data: bytes, label: str) -> bool:
    """Tell whether a file is OpenCL C: it is named *.cl, and holds neither SPIR-V nor an archive."""
    return label.lower().endswith(".cl") and not data.startswith((_SPIRV_MAGIC, _ZIP_MAGIC))


def is_archive(data: bytes) -> bool:
    return data.startswith(_ZIP_MAGIC)


def check_size(size: int, label: str) -> None:
    if size > MAX_SIZE:
        raise InvalidModuleError(f"{label} is larger than {MAX_SIZE >> 20} MB, the limit for a module.")


def read(source: Source) -> tuple[bytes, str]:
    """Return the SPIR-V of a path or a bytes-like object, and the name that messages should give it."""
    return read_with_archive(source)[:2]


def read_with_archive(source: Source, debug: bool = False) -> tuple[bytes, str, Archive | None]:
    """Like `read`, but also return the archive that held the SPIR-V, or None if there was none.

    With `debug`, OpenCL C is compiled with source line information.
    """
    data, label = read_bytes(source)
    if is_archive(data):
        from l0py._compiler._archive import unpack  # zipfile takes milliseconds to import.

        archive = unpack(data, label)
        return archive.spirv, label, archive
    return compile_text(data, label, debug=debug) if is_opencl_c(data, label) else data, label, None


def read_bytes(source: Source) -> tuple[bytes, str]:
    """Like `read`, but return the content as it is, without compiling or unpacking it."""
    if isinstance(source, NamedModule):
        return bytes(source), source.label
    if isinstance(source, str) and ";" in source and "{" in source and not os.path.lexists(source):
        raise InvalidModuleError(_NOT_A_PATH)
    if isinstance(source, str | os.PathLike):
        label = os.fsdecode(source)
        try:
            with open(source, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                check_size(size, label)
                # A pipe reports no size.
                code = file.read(size or MAX_SIZE + 1)
        except OSError as error:
            if isinstance(source, str) and re.search(r"kernel\s+(void|__attribute__)\b", source):
                error.add_note(_NOT_A_PATH)
            raise
        check_size(len(code), label)
        return code, label
    try:
        view = memoryview(source)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"A module is a path or a bytes-like object, not {type(source).__name__}."
        ) from None
    with view:
        check_size(view.nbytes, "the module")
        return source if type(source) is bytes else view.tobytes(), "the module"
