"""`l0py.load_tuned`"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from l0py._errors import ArgumentError
from l0py._names import find_kernel
from l0py._tuning import _store
from l0py._tuning._bench import Build
from l0py._tuning._source import Compiled, Folders, KernelSource
from l0py._tuning._trials import Configuration
from l0py.core._context import Context, chosen_device
from l0py.core.device._device import Device, is_intel_gpu
from l0py.core.program._kernel import Kernel
from l0py.spirv._source import named, read_bytes

if TYPE_CHECKING:
    from l0py.spirv._source import Source


def load_tuned(
    ctx: Context,
    source: Source,
    kernel: str,
    results: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    include_dirs: Folders = (),
    device: Device | None = None,
) -> tuple[Kernel, Configuration]:
    """Build a kernel with the best configuration that `tune` saved. Return the kernel and the configuration.

    `results` is the path of a results file, or a list of paths. The first file that was made for this kernel
    and this model of device is used. `source` and `include_dirs` are as for `tune`.

    Raises `ArgumentError` if no file matches. The message says how each one differs. A file that is damaged
    also raises `ArgumentError`, and one that doesn't exist raises `FileNotFoundError`.
    """
    paths = (
        [results]
        if isinstance(results, str | os.PathLike) or not isinstance(results, Iterable)
        else [*results]
    )
    if not (
        isinstance(ctx, Context)
        and isinstance(kernel, str)
        and all(isinstance(path, str | os.PathLike) for path in paths)
    ):
        raise ArgumentError(
            "load_tuned takes a Context, a source, a kernel's name and the paths of results files, but got "
            f"{ctx!r}, {kernel!r} and {results!r}."
        )
    chosen, reasons = chosen_device(ctx, device), []
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
    data = named(*read_bytes(source))
    for path in paths:
        stored = _store.read(Path(path))
        try:
            best, module = _best(stored, chosen, data, kernel, folders)
        except _UnsuitableError as reason:
            reasons.append(f"{path} {reason}.")
        else:
            return Build.of(best, module).load(ctx, chosen, False, None).kernel(module.signature.name), best
    raise ArgumentError(
        f"There are no results for {kernel} on {chosen.name}. {' '.join(reasons) or 'No file was given.'} "
        "Tune it on this device."
    )


class _UnsuitableError(Exception):
    """A results file doesn't match. The message says what it holds instead."""


def _best(
    stored: _store.Results, device: Device, data: bytes, kernel: str, folders: Folders
) -> tuple[Configuration, Compiled]:
    built, model = stored.identity["kernel"], _store.device_identity(device)
    if is_intel_gpu(device) and model["device_id"]:
        # Compare by id and ignore the name. Intel's driver names a new GPU by its PCI id at first, and later
        # releases use the product name.
        model["name"] = stored.identity["device"].get("name")
    if found := stored.mismatch({"device": model}):
        raise _UnsuitableError(f"holds the results of {found[1]}")
    another = _UnsuitableError(f"holds the results of another kernel, {built['name']}")
    try:  # Compare names first: another kernel's options and macros may not even compile with this source.
        find_kernel([built["name"]], kernel)
    except ArgumentError:
        raise another from None
    code = KernelSource(data, kernel, folders, built["fp64"], built["compile_options"])
    if found := stored.mismatch({"kernel": built | {"sha256": code.digest}}):
        raise _UnsuitableError(f"holds the results of {found[1]}")
    right = [outcome.trial for outcome in stored.outcomes if outcome.trial.status == "ok"]
    if not right:
        raise _UnsuitableError("has no configuration that is known to be right")
    best = min(right, key=lambda trial: trial.seconds or 0).configuration
    module = code.first_compiled([best.defines])
    # The name that was asked for is part of the stored name, but selects another kernel in this module.
    if module.signature.name != built["name"]:
        raise another
    return best, module
