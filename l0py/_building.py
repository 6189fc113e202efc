"""`l0py.build`, which compiles a module ahead of time into an archive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from l0py._compiler import _archive
from l0py._errors import ArgumentError
from l0py.core.program import _archives, _preparation
from l0py.core.program._offline import AbsentDevice, OfflineModule, absent_devices
from l0py.spirv import _reflect, _rewrite, _source
from l0py.spirv._assign import assign

if TYPE_CHECKING:
    from l0py.spirv._source import Source


def build(
    source: Source,
    targets: Iterable[str] | str,
    *,
    constants: Mapping[Any, object] | None = None,
    sub_group_size: int | Mapping[str, int] | None = None,
    options: str = "",
    check_options: bool = True,
) -> bytes:
    """Compile a module ahead of time for Intel GPUs, and return the bytes of an archive for `load_module`.

    This needs Intel's offline compiler, ocloc, but no GPU. `source` is SPIR-V, as a path or as bytes, or the
    path of a `.cl` file. `targets` are product names, such as `bmg-g21`. The archive holds machine code for
    each target, and the SPIR-V for every other device.

    The remaining arguments are as for `Context.load_module`, and become the archive's defaults on every
    device. An integer `sub_group_size` applies to the kernels that don't require a size of their own.

    Raises `BuildError` if ocloc refuses the module for one of the targets.
    """
    _preparation.check_given_options(options, check_options)
    code, label, earlier = _source.read_with_archive(source)
    base = earlier or _archive.Archive(code, (), {}, "", ())
    info = _reflect.parse(code, label)
    sizes = _rewrite.requested_sizes(info, _archives.sub_group_size(base, sub_group_size))
    if unknown := [name for name in sizes if name not in info.kernels]:
        known = ", ".join(info.kernels) or "none"
        raise ArgumentError(f"sub_group_size names the kernel {unknown[0]!r}, but the module has {known}.")
    constants = _archives.constants(base, info, constants)
    ids = set() if constants is None else assign(info, constants).keys() & info.constants.keys()
    archive = _archive.Archive(
        spirv=_rewrite.specialize(code, info, constants=constants, sub_group_sizes={}),
        constants=[
            name
            for name, each in info.named_constants.items()
            if each.type and not each.shape and each.ids[0] in ids
        ],
        sub_group_sizes={
            name: _rewrite.checked_size(sizes[name])
            for name, kernel in info.kernels.items()
            if name in sizes and kernel.required_sub_group_size is None
        },
        options=_archives.options(base, options),
        native=(),
    )
    # Build each target by loading the archive as it stands, with no machine code yet. The compiler then gets
    # exactly the input that a later load_module will compare with the stored code.
    without_code = _source.named(_archive.pack(archive), label)

    def build_for(device: AbsentDevice) -> _archive.NativeCode:
        module = OfflineModule(device, without_code)
        module.check_sub_group_sizes()
        return module.code

    with ThreadPoolExecutor() as pool:
        native = list(pool.map(build_for, absent_devices(targets)))
    return _archive.pack(archive._replace(native=native))
