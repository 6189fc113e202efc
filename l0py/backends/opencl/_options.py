"""Turns Level Zero's build flags into OpenCL's."""

import re

from l0py._errors import BuildError

_STANDARD = re.compile(
    r"-cl-(opt-disable|mad-enable|no-signed-zeros|unsafe-math-optimizations|finite-math-only|fast-relaxed-math"
    r"|denorms-are-zero|fp32-correctly-rounded-divide-sqrt|single-precision-constant|uniform-work-group-size"
    r"|no-subgroup-ifp|kernel-arg-info|std=CL\d\.\d)|-g|-w|-Werror"
)
_UNOPTIMIZED = re.compile(r"-ze-opt-disable|-ze-opt-level=O?0|-O0")
# These steer the compiler of Intel's GPUs, and change no result.
_HINTS = re.compile(
    r"-ze-opt-level=O?[12]|-O[12]|-ze-take-global-address|-library-compilation"
    r"|-(ze-opt|ze-intel|ze-exp|cl-intel)-(greater-than-4GB-buffer-required|large-register-file"
    r"|(128|256)-GRF-per-thread|enable-auto-large-GRF-mode|has-buffer-offset-arg|register-file-size=\d+)"
)


def translate(options: str) -> str:
    """Runtimes ignore some flags that they don't know, so those are refused here."""
    flags = []
    for flag in options.split():
        renamed = re.sub("^-ze-(opt-)?", "-cl-", flag)
        if _UNOPTIMIZED.fullmatch(flag):
            flags.append("-cl-opt-disable")
        elif _STANDARD.fullmatch(renamed):
            flags.append(renamed)
        elif not _HINTS.fullmatch(flag):
            raise BuildError(
                f"The OpenCL back end doesn't know the build option {flag!r}. It takes OpenCL's standard "
                "options, such as -cl-fast-relaxed-math, their -ze- spellings, -ze-opt-level=N and -g."
            )
    return " ".join(flags)
