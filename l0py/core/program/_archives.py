"""Merges an archive's stored settings with the arguments of `load_module`, and picks its machine code.

Invariant: stored machine code is used only if it was compiled from exactly the SPIR-V and options that the
driver would otherwise get. Comparing that final input, instead of each setting, means that no setting can be
overlooked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from l0py._compiler._archive import Archive, NativeCode, digest
from l0py.core.device._device import Device, native_device
from l0py.spirv._assign import assign
from l0py.spirv._records import ModuleInfo


def constants(
    archive: Archive, info: ModuleInfo, given: Mapping[Any, object] | None
) -> Mapping[Any, object] | None:
    """Add the named constants that the archive was built with to those that the caller gave.

    Their values are already in the SPIR-V. But unless they are also given by name, `_tiles` would choose new
    values for the constants of <l0py/matrix.h> to suit the device.
    """
    if not archive.constants or not isinstance(given, Mapping | None):
        return given
    given = given or {}
    # Keys that this module doesn't declare belong to linked modules, or are refused later.
    own = {key: value for key, value in given.items() if key in info.named_constants or key in info.constants}
    overridden = assign(info, own)
    stored = (info.named_constants[name] for name in archive.constants if name in info.named_constants)
    return {**{each.name: each.default for each in stored if each.ids[0] not in overridden}, **given}


def sub_group_size(archive: Archive, given: int | Mapping[str, int] | None) -> int | Mapping[str, int] | None:
    if isinstance(given, Mapping | None):
        return {**archive.sub_group_sizes, **(given or {})}
    return given


def options(archive: Archive, given: str) -> str:
    """Append the caller's options to the archive's, unless the two are the same."""
    repeats = given.split() == archive.options.split()
    return archive.options if repeats else f"{archive.options} {given}".strip()


def native_code(archive: Archive, device: Device, codes: Sequence[bytes], options: str) -> NativeCode | None:
    """The stored code that a build of these modules with these options would give, if there is any."""
    for code in archive.native:
        build = int(code.compiler.rpartition(".")[2])
        if (
            native_device(device).takes_code_for(code.ip_version, build)
            and code.options.split() == options.split()
            and code.input_sha256 == digest(*codes)
        ):
            return code
    return None
