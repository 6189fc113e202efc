"""Compile OpenCL C with the front end of Intel's CPU runtime, which the `cpu` extra installs."""

import marshal
import os
import subprocess
import sys
from pathlib import Path

from l0py._compiler._request import Request, quoted
from l0py._cpu_extra import find_library
from l0py._errors import BuildError

# The SPIR-V extensions that the front end may use. Each appears in a module only if the source calls its
# built-ins. All others are disabled: the front end would add them to ordinary kernels too, and a driver that
# lacks one refuses the module or crashes.
_EXTENSIONS = (
    "SPV_EXT_shader_atomic_float_add",
    "SPV_EXT_shader_atomic_float_min_max",
    "SPV_INTEL_2d_block_io",
    "SPV_INTEL_bfloat16_conversion",
    "SPV_INTEL_inline_assembly",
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


def library() -> Path | None:
    return find_library("libcommon_clang.so")


def run(library: Path, request: Request) -> tuple[bytes, str]:
    """Return the SPIR-V, which is empty if the source doesn't compile, and the compiler's log."""
    extra = [
        "-emit-spirv",
        "--spirv-ext=-all," + ",".join(f"+{extension}" for extension in _EXTENSIONS),
        "-O2",
        # +all is not enough: the built-ins for double are declared only if cl_khr_fp64 is named too.
        "-cl-ext=+all,{0}cl_khr_fp64,{0}__opencl_c_fp64".format("+" if request.fp64 else "-"),
        f"-include {_DEFINES_HEADER}",
        *(f"-I {quoted(folder)}" for folder in request.folders),
    ]
    arguments = (
        str(library),
        request.text,
        {_DEFINES_HEADER.encode(): request.macros},
        os.fsencode(" ".join([*request.flags, "-s", quoted(request.name)])),
        os.fsencode(" ".join(extra)),
    )
    child = subprocess.run(
        [sys.executable, "-I", "-S", Path(__file__).with_name("_cpu_child.py")],
        input=marshal.dumps(arguments),
        capture_output=True,
    )
    log = child.stderr.decode(errors="replace").strip()
    if child.returncode < 0:
        raise BuildError(f"The compiler was killed by signal {-child.returncode} on {request.name}.", log)
    return b"" if child.returncode else child.stdout, log
