"""Get a module's bytes from whatever the caller has."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias

from l0py._errors import ArgumentError, InvalidModuleError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Source: TypeAlias = "str | os.PathLike[str] | os.PathLike[bytes] | ReadableBuffer"

MAX_SIZE = 256 << 20


def check_size(size: int, label: str) -> None:
    if size > MAX_SIZE:
        raise InvalidModuleError(f"{label} is larger than {MAX_SIZE >> 20} MB, the limit for a module.")


def read(source: Source) -> tuple[bytes, str]:
    """Return the bytes of a path or a bytes-like object, and what messages should call them."""
    if isinstance(source, str) and ";" in source and "{" in source and not os.path.lexists(source):
        raise InvalidModuleError(
            "A module is a path or the bytes of a .spv file, but this string looks like source code. "
            "Compile it first: l0py compile FILE.cl -o FILE.spv"
        )
    if isinstance(source, str | os.PathLike):
        label = os.fsdecode(source)
        with open(source, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_size(size, label)
            # A pipe reports no size.
            code = file.read(size or MAX_SIZE + 1)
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
