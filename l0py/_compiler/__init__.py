"""Compiles OpenCL C to SPIR-V with Intel's front end, which the `cpu` extra installs."""

from __future__ import annotations

import marshal
import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from l0py._compiler._portability import without_texel_extension
from l0py._errors import ArgumentError, BuildError, UnsupportedError

__all__ = ["compile_file", "compile_source", "include_dir"]

_Path = str | os.PathLike[str]
_Defines = Mapping[str, str | int | float | None]

# These appear in a module only when its source calls their built-ins. The others stay off: the front end
# would add them to plain kernels, and a driver that lacks one refuses the module or crashes.
_EXTENSIONS = (
    "SPV_EXT_shader_atomic_float_add",
    "SPV_EXT_shader_atomic_float_min_max",
    "SPV_INTEL_2d_block_io",
    "SPV_INTEL_bfloat16_conversion",
    "SPV_INTEL_media_block_io",
    "SPV_INTEL_split_barrier",
    "SPV_INTEL_subgroup_matrix_multiply_accumulate",
    "SPV_INTEL_subgroups",
    "SPV_KHR_bit_instructions",
    "SPV_KHR_integer_dot_product",
    "SPV_KHR_shader_clock",
    "SPV_KHR_subgroup_rotate",
)
_DEFINES_HEADER = "l0py-defines"
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?")


def include_dir() -> Path:
    """The folder that holds l0py's kernel headers, for use with another compiler's `-I`."""
    from importlib import resources

    return Path(str(resources.files("l0py._kernels") / "include"))


def compile_file(
    path: _Path,
    *,
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fp64: bool = False,
) -> bytes:
    """Compile an OpenCL C 3.0 file, and return SPIR-V for `Context.load_module`.

    `defines` maps macro names to values; `None` stands for 1. Headers are looked for beside the file, in
    `include_dirs`, and among l0py's own. `fp64` allows `double`, which many GPUs lack. A mistake in the
    source raises `BuildError` with its file and line; the compiler's warnings become a `UserWarning`.
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"compile takes the path of an OpenCL C file, not {type(path).__name__}.")
    if isinstance(path, str) and "{" in path and not os.path.exists(path):
        raise ArgumentError("compile takes a path, but this is source text. Pass it to l0py.compile_source.")
    return _compile(Path(path).read_bytes(), os.fspath(path), defines, include_dirs, fp64)


def compile_source(
    source: str,
    *,
    name: str = "<source>",
    defines: _Defines | None = None,
    include_dirs: Iterable[_Path] | _Path = (),
    fp64: bool = False,
) -> bytes:
    """Compile OpenCL C given as text. Messages call it `name`; the rest is as in `compile`."""
    if not isinstance(source, str):
        raise ArgumentError(
            f"compile_source takes OpenCL C as a str, not {type(source).__name__}. "
            "For a file, use l0py.compile."
        )
    return _compile(source.encode(), name, defines, include_dirs, fp64)


def _compile(
    source: bytes, name: str, defines: _Defines | None, include_dirs: Iterable[_Path] | _Path, fp64: bool
) -> bytes:
    import subprocess

    if source.startswith(b"\x03\x02\x23\x07"):
        raise BuildError(f"{name} is already SPIR-V, and can be loaded or run as it is.")
    # The front end takes a C string, so it would compile what precedes the first NUL and report success.
    if b"\0" in source:
        raise BuildError(f"{name} is binary or UTF-16. Expected OpenCL C source as UTF-8 text.")
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
    for folder in folders:
        if not os.path.isdir(folder):
            raise ArgumentError(f"The include directory {os.fspath(folder)!r} does not exist.")
    extra = [
        "-emit-spirv",
        "--spirv-ext=-all," + ",".join(f"+{extension}" for extension in _EXTENSIONS),
        "-O2",
        # +all is not enough: the front end declares the built-ins for double only if it sees the name.
        "-cl-ext=+all,{0}cl_khr_fp64,{0}__opencl_c_fp64".format("+" if fp64 else "-"),
        f"-include {_DEFINES_HEADER}",
        *(f"-I {_quoted(folder)}" for folder in [*folders, include_dir()]),
    ]
    request = (
        _library(),
        source,
        {_DEFINES_HEADER.encode(): _as_header(defines or {})},
        os.fsencode(f"-cl-std=CL3.0 -s {_quoted(name)}"),
        os.fsencode(" ".join(extra)),
    )
    child = subprocess.run(
        [sys.executable, "-I", "-S", Path(__file__).with_name("_front_end.py")],
        input=marshal.dumps(request),
        capture_output=True,
    )
    log = child.stderr.decode(errors="replace").strip()
    if child.returncode < 0:
        raise BuildError(f"The compiler was killed by signal {-child.returncode} on {name}.", log)
    if child.returncode or not child.stdout:
        remedy = " To use double, pass fp64=True (--fp64)." if "fp64" in log and not fp64 else ""
        raise BuildError(f"{name} does not compile.{remedy}", log)
    if log:
        warnings.warn(log, stacklevel=3)
    return without_texel_extension(child.stdout)


def _library() -> str:
    from l0py._cpu_extra import find_library  # importlib.metadata would slow `import l0py` down.

    if path := find_library("libcommon_clang.so"):
        return str(path)
    raise UnsupportedError(
        "Compiling OpenCL C needs Intel's front end, which is not installed. "
        "On x86-64, get it with: pip install 'l0py[cpu]'"
    )


def _quoted(path: _Path) -> str:
    text = os.fspath(path)
    if '"' in text:
        raise ArgumentError(f"The compiler can't take a path that holds a double quote: {text}")
    return f'"{text}"'


def _as_header(defines: _Defines) -> bytes:
    """Macros travel as a header, because the front end's option string has no way to escape a quote."""
    if not isinstance(defines, Mapping):
        raise ArgumentError(f"defines is a {type(defines).__name__}. Expected a dict, such as {{'TILE': 8}}.")
    lines = ['#line 1 "<defines>"']
    for macro, value in defines.items():
        if not isinstance(macro, str) or not _MACRO.fullmatch(macro):
            raise ArgumentError(f"{macro!r} is not a macro name. Expected a C identifier, such as TILE.")
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        lines.append(f"#define {macro} " + "\\\n".join(text.splitlines()))
    return "\n".join([*lines, ""]).encode()
