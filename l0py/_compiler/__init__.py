"""Compile OpenCL C to SPIR-V, and run ocloc, Intel's offline compiler for GPUs. No device is needed.

There are two OpenCL C front ends: the one in Intel's CPU runtime, which the `cpu` extra installs, and
ocloc's. The first is used unless it is missing, the caller names a target, or the source calls a built-in
that only ocloc declares. docs/kernels.md has the exact rules.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from l0py._errors import ArgumentError, BuildError, UnsupportedError

__all__ = ["compile_file", "compile_source", "compile_text", "include_dir"]

_Path = str | os.PathLike[str]
_Defines = Mapping[str, str | int | float | None]

MAX_SOURCE_SIZE = 64 << 20
_PACKAGE = str(Path(__file__).parent.parent) + os.sep


def include_dir() -> Path:
    """Return the folder that holds l0py's kernel headers, to pass to another compiler's `-I` option."""
    from importlib import resources

    return Path(str(resources.files("l0py._kernels") / "include"))


def compile_file(
    path: _Path,
    *,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fp64: bool = False,
    options: str = "",
    debug: bool = False,
    target: str | None = None,
) -> bytes:
    """Compile an OpenCL C 3.0 file, and return its SPIR-V for `Context.load_module`. No device is needed.

    - `defines` maps macro names to values. A value of `None` defines the macro as 1.
    - `include_dirs` is one folder or several. Headers are searched for beside the file, then there, and then
      among l0py's own.
    - `fp64` allows `double`, which many GPUs lack.
    - `options` is a string of OpenCL compiler options, such as `-cl-fast-relaxed-math`.
    - `debug` records source lines in the module.
    - `target` names a product, such as `bmg-g21`. Intel's ocloc then compiles the file with that product's
      extensions and macros.

    Raises `BuildError` for a mistake in the source, with the file and line in its `log`. Raises
    `ArgumentError` for an unknown option or target, and `UnsupportedError` if no compiler is installed. The
    compiler's warnings are issued as a `UserWarning`.
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"compile takes the path of an OpenCL C file, not {type(path).__name__}.")
    if isinstance(path, str) and "{" in path and not os.path.exists(path):
        raise ArgumentError("compile takes a path, but this is source text. Pass it to l0py.compile_source.")
    with open(path, "rb") as file:
        text = file.read(MAX_SOURCE_SIZE + 1)
    return compile_text(text, os.fspath(path), defines, include_dirs, fp64, options, debug, target)


def compile_source(
    source: str,
    *,
    name: str = "<source>",
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fp64: bool = False,
    options: str = "",
    debug: bool = False,
    target: str | None = None,
) -> bytes:
    """Compile a string of OpenCL C 3.0, and return its SPIR-V for `Context.load_module`.

    `name` is the file name that the compiler's messages show. The other arguments and the errors are the same
    as for `l0py.compile`.
    """
    if not isinstance(source, str):
        raise ArgumentError(
            f"compile_source takes OpenCL C as a str, not {type(source).__name__}. "
            "For a file, use l0py.compile."
        )
    return compile_text(source.encode(), name, defines, include_dirs, fp64, options, debug, target)


def compile_text(
    text: bytes,
    name: str,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fp64: bool = False,
    options: str = "",
    debug: bool = False,
    target: str | None = None,
) -> bytes:
    """Compile `text`, which the caller has read from the file `name`."""
    # Imported here to keep `import l0py` fast.
    from l0py._compiler import _cpu_front_end, _gpu_front_end, _ocloc, _portability, _request
    from l0py._cpu_extra import HOW_TO_INSTALL

    _check_text(text, name)
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
    request = _request.make(text, name, defines or {}, folders, include_dir(), fp64, options, debug)
    library = _cpu_front_end.library() if target is None else None
    if library:
        module, log = _cpu_front_end.run(library, request)
        if not module and (built_in := _gpu_front_end.missed_built_in(log)):
            try:
                module, log = _gpu_front_end.run(request, None)
            except UnsupportedError as error:
                raise BuildError(
                    f"{name} calls {built_in}, which only ocloc declares. {error}", log
                ) from None
    elif target is not None or _ocloc.installed():
        module, log = _gpu_front_end.run(request, target)
    else:
        raise UnsupportedError(
            "Compiling OpenCL C needs Intel's front end, which is not installed. "
            f"{HOW_TO_INSTALL} Or put Intel's ocloc on PATH."
        )
    if not module:
        remedy = " To use double, compile it with fp64=True (--fp64)." if "fp64" in log and not fp64 else ""
        raise BuildError(f"{name} does not compile.{remedy}", log)
    if log:
        warnings.warn(log, stacklevel=_depth_of_caller())
    return _portability.for_older_drivers(module)


def _check_text(text: bytes, name: str) -> None:
    if len(text) > MAX_SOURCE_SIZE:
        raise BuildError(f"{name} is larger than {MAX_SOURCE_SIZE >> 20} MB, the limit for a source file.")
    if text.startswith(b"\x03\x02\x23\x07"):
        raise BuildError(f"{name} is already SPIR-V, and can be loaded or run as it is.")
    # The front end takes a C string, so it would compile what precedes the first NUL and report success.
    if b"\0" in text:
        raise BuildError(f"{name} is binary or UTF-16. Expected OpenCL C source as UTF-8 text.")


def _depth_of_caller() -> int:
    """Return the `stacklevel` of the nearest frame outside l0py. It varies with the entry point used."""
    import traceback

    files = [frame.filename for frame in reversed(traceback.extract_stack()[:-1])]
    return next((depth for depth, file in enumerate(files, 1) if not file.startswith(_PACKAGE)), 1)
