"""Say what a file is, when it isn't SPIR-V."""

import re

_COMPILE = "Compile it first: l0py compile FILE.cl -o FILE.spv"
_NATIVE = "is a native binary, not SPIR-V. Pass the .spv file that it was built from."
_TRANSLATE = "Translate it with llvm-spirv."

# The first pattern that matches decides. The entry for a NUL byte keeps binary files from matching the
# patterns for text after it.
_SIGNS = (
    (rb"\A\Z", "is empty."),
    (
        rb"\A\x07\x23\x02\x03",
        "is byte-swapped (big-endian) SPIR-V, which drivers don't read. Write its words as little-endian.",
    ),
    (rb"\A(BC\xc0\xde|\xde\xc0\x17\x0b)", f"is LLVM bitcode, not SPIR-V. {_TRANSLATE}"),
    (rb"\A(\x7fELF|CTNI|!<arch>\n|MZ\x90\x00)", _NATIVE),
    (rb"\Aversion https://git-lfs", "is a Git LFS pointer, not SPIR-V. Fetch the file: git lfs pull"),
    (rb"\A\x93NUMPY", "is a NumPy array, not SPIR-V."),
    (rb"\A(\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd)", "is compressed, not SPIR-V. Unpack it first."),
    (rb"\x00", None),
    (
        rb"\A; SPIR-V|\bOp(Capability|MemoryModel) ",
        "is SPIR-V assembly text, not a binary module. Assemble it with spirv-as.",
    ),
    (
        rb"\A119734787 ",
        "is llvm-spirv's text format, not a binary module. Convert it with llvm-spirv -to-binary.",
    ),
    (rb"\A; ModuleID|\btarget (triple|datalayout) =", f"is LLVM IR text, not SPIR-V. {_TRANSLATE}"),
    (rb"#version \d", "is GLSL source, not a SPIR-V compute module. Write the kernel in OpenCL C or SYCL."),
    (
        rb"\bsycl::|<(sycl|CL)/sycl\.hpp>",
        "is SYCL source. Build it with icpx -fsycl, and run it with SYCL_DUMP_IMAGES=1 to get its SPIR-V.",
    ),
    (rb"\b__global__\b", "is CUDA or HIP source. Write the kernel in OpenCL C or SYCL."),
    (
        rb"\b(__)?kernel\s+(void|__attribute__)|\bget_global_id\b|#\s?include\b",
        f"is OpenCL C source. {_COMPILE}",
    ),
)


def identify(code: bytes) -> str:
    """Return what is wrong with `code`, as the rest of a sentence that starts with the file's name."""
    start = code[: 1 << 16]
    verdict = next((verdict for sign, verdict in _SIGNS if re.search(sign, start)), None)
    return verdict or f"is not SPIR-V: it starts with the bytes {code[:4].hex(' ')}, not 03 02 23 07."
