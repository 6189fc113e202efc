"""Read and write the archives of `l0py.build`: one SPIR-V module, and native code for several products.

This is a stored format, which docs/targets.md specifies. Every later release must open what this one writes.
"""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from l0py._errors import Error, InvalidModuleError, UnsupportedError

VERSION = 1
_FORMAT = "l0py-archive"
_MANIFEST = "manifest.json"
_MAX_CONTENT = 256 << 20
# What zipfile and json raise on damaged input. RuntimeError comes from a member that is marked as encrypted,
# or from deeply nested JSON.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
_T = TypeVar("_T")


class NativeCode(NamedTuple):
    """One product's native binary, with the facts that decide whether it may be loaded."""

    target: str
    ip_version: int
    compiler: str
    """The version of ocloc. Its last number is the build number of the driver released with it."""
    input_sha256: str
    """The digest of the SPIR-V that ocloc compiled, with all constants and sub-group sizes written in."""
    options: str
    log: str
    binary: bytes


class Archive(NamedTuple):
    """An archive's content: a module, the default settings for loading it, and its native binaries."""

    spirv: bytes
    constants: Sequence[str]
    """The names of the scalar constants that the build set. Their values are the defaults in `spirv`."""
    sub_group_sizes: Mapping[str, int]
    options: str
    native: Sequence[NativeCode]


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


def pack(archive: Archive) -> bytes:
    """Return an archive's bytes. Members have a fixed date, so the same content gives the same bytes."""
    files: dict[str, bytes] = {}

    def add(name: str, data: bytes) -> dict[str, str]:
        files[name] = data
        return {"file": name, "sha256": digest(data)}

    manifest = {
        "format": _FORMAT,
        "version": VERSION,
        "spirv": add("module.spv", archive.spirv),
        "constants": list(archive.constants),
        "sub_group_sizes": dict(archive.sub_group_sizes),
        "options": archive.options,
        "native": [
            {**code._asdict(), "binary": add(f"native/{code.target}.bin", code.binary)}
            for code in archive.native
        ],
    }
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as container:
        for name, data in {_MANIFEST: json.dumps(manifest, indent=2).encode(), **files}.items():
            container.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return output.getvalue()


def unpack(data: bytes, label: str) -> Archive:
    """Read an archive and check every member that its manifest names, even those for other devices."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as container:
            return _Reader(container, label).archive()
    except Error:
        raise
    except _DAMAGE as error:
        cause = str(error).rstrip(".") or "a member ends early"
        raise InvalidModuleError(
            f"{label} is an archive that is damaged or cut short ({cause}). Copy or build it again."
        ) from None


class _Reader:
    """Reads an archive. Damage raises ValueError with the cause, which `unpack` turns into a full message."""

    def __init__(self, container: zipfile.ZipFile, label: str) -> None:
        self._container, self._label, self._room = container, label, _MAX_CONTENT
        self._members = {member.filename: member for member in container.infolist()}

    def archive(self) -> Archive:
        manifest = json.loads(self._read(_MANIFEST)) if _MANIFEST in self._members else None
        if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
            raise InvalidModuleError(
                f"{self._label} is compressed, and has no manifest from `l0py build`. Unpack it first."
            )
        if (version := _field(manifest, "version", int)) > VERSION:
            raise UnsupportedError(
                f"{self._label} is an archive of version {version}, but this l0py reads up to version "
                f"{VERSION}. Upgrade l0py, or build the archive again."
            )
        constants, sizes = _field(manifest, "constants", list), _field(manifest, "sub_group_sizes", dict)
        if version < 1 or not all(type(name) is str for name in constants):
            raise ValueError("the manifest's version or constants are malformed")
        return Archive(
            self._file(_field(manifest, "spirv", dict)),
            constants,
            {name: _field(sizes, name, int) for name in sizes},
            _field(manifest, "options", str),
            [self._native(entry) for entry in _field(manifest, "native", list)],
        )

    def _native(self, entry: object) -> NativeCode:
        if not re.fullmatch(r"\d+\.\d+\.\d{1,9}", compiler := _field(entry, "compiler", str)):
            raise ValueError("the manifest's compiler is not a version number")
        return NativeCode(
            target=_field(entry, "target", str),
            ip_version=_field(entry, "ip_version", int),
            compiler=compiler,
            input_sha256=_field(entry, "input_sha256", str),
            options=_field(entry, "options", str),
            log=_field(entry, "log", str),
            binary=self._file(_field(entry, "binary", dict)),
        )

    def _file(self, entry: Mapping[str, Any]) -> bytes:
        data = self._read(name := _field(entry, "file", str))
        if digest(data) != _field(entry, "sha256", str):
            raise ValueError(f"{name} doesn't match its digest in the manifest")
        return data

    def _read(self, name: str) -> bytes:
        member = self._members.get(name)
        if member is None or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is missing, or is compressed by a method other than deflate")
        self._room -= member.file_size
        if self._room < 0:
            raise InvalidModuleError(
                f"{self._label} unpacks to more than {_MAX_CONTENT >> 20} MB, the limit for an archive."
            )
        with self._container.open(member) as file:
            # Without a size, zipfile would decompress the whole stream before comparing it with the declared
            # size.
            return file.read(member.file_size + 1)


def _field(record: object, key: str, kind: type[_T]) -> _T:
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, kind) or isinstance(value, bool):
        raise ValueError(f"the manifest's {key} is missing or not of type {kind.__name__}")
    return value
