"""Compile OpenCL C with ocloc, whose front end also declares the built-ins specific to Intel's GPUs."""

import codecs
import os
import re
from pathlib import Path

from l0py._compiler import _ocloc
from l0py._compiler._request import Request, quoted

_MISSED = re.compile(
    r"error: (?:use of undeclared identifier|unknown type name|no matching function for call to"
    r"|use of unknown builtin|call to undeclared function) '((?:intel_|__builtin_IB_)\w+)'"
)
# ocloc declares an extension's built-ins only if its macro is defined. No product has all the extensions, so
# when there is no target, these macros are defined on the command line.
_EXTENSIONS = """
    bfloat16_atomics bfloat16_conversions media_block_io sigmoid stochastic_rounding subgroup_2d_block_io
    subgroup_buffer_prefetch subgroup_extended_block_read subgroup_extended_block_read_cacheopts
    subgroup_extended_block_write_cacheopts subgroup_matrix_multiply_accumulate
    subgroup_matrix_multiply_accumulate_bf8 subgroup_matrix_multiply_accumulate_fp8
    subgroup_matrix_multiply_accumulate_tf32 subgroup_split_matrix_multiply_accumulate subgroups_ballot
""".split()  # noqa: SIM905
# The products to compile for when there is no target. The product decides whether a source may use double,
# and no option overrides that. Both products support images.
_WITH_FP64, _WITHOUT_FP64 = "mtl-h", "acm-g10"


def missed_built_in(log: str) -> str | None:
    """Return the first Intel built-in that the CPU front end's log reports as unknown, or None."""
    found = _MISSED.search(log)
    return found[1] if found else None


def run(request: Request, target: str | None) -> tuple[bytes, str]:
    """Return the SPIR-V, which is empty if the source doesn't compile, and the compiler's log."""
    ocloc = _ocloc.find()
    extensions = [] if target else [f"cl_intel_{name}" for name in _EXTENSIONS]
    product = ocloc.target((_WITH_FP64 if request.fp64 else _WITHOUT_FP64) if target is None else target)
    # ocloc has no option to name the source or to include a header first, so both go into the text.
    name = os.fsencode(request.name).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    text = b"".join(
        [
            # The built-ins are declared by now. Undefine the macros, so that the source's #ifdefs don't
            # choose code that only some products can run.
            *(f"#undef {extension}\n".encode() for extension in extensions),
            request.macros,
            b'#line 1 "%s"\n' % name,
            request.text.removeprefix(codecs.BOM_UTF8),
        ]
    )
    options = [
        *request.flags,
        "-cl-kernel-arg-info",
        "-DL0PY_OCLOC_",  # For <l0py/constants.h>.
        *(f"-D{extension}" for extension in extensions),
        *(f"-I {quoted(folder)}" for folder in [Path(request.name).parent, *request.folders]),
    ]
    return ocloc.to_spirv(text, product, " ".join(options))
