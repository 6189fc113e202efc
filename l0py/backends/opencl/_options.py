"""Turns Level Zero's build flags into OpenCL's."""

import re

_UNOPTIMIZED = re.compile(r"-ze-opt-level[= ]+O?0")
# These steer the compiler of Intel's GPUs, and change no result.
_HINTS = re.compile(
    r"""(?<!\S)(
        -(ze-opt-level|ze-exp-register-file-size|igc_opts|Xfinalizer)[= ]+("[^"]*"|'[^']*'|\S+)
        | -(ze|cl)-take-global-address | -library-compilation | -doubleGRF | -disable-finalizer-msg
        | -(ze-opt|ze-intel|cl-intel)-(
            greater-than-4GB-buffer-required | large-register-file | (128|256)-GRF-per-thread
            | enable-auto-large-GRF-mode | has-buffer-offset-arg
        )
    )(?!\S)""",
    re.VERBOSE,
)
_RENAMED = re.compile(
    r"""(?<!\S)-ze-(?=
        opt-disable | denorms-are-zero | no-signed-zeros | unsafe-math-optimizations | finite-math-only
        | fast-relaxed-math | fp32-correctly-rounded-divide-sqrt
    )""",
    re.VERBOSE,
)


def translate(options: str) -> str:
    """Anything else is left for the runtime, which refuses what it doesn't know."""
    options = _HINTS.sub("", _UNOPTIMIZED.sub("-cl-opt-disable", options))
    return _RENAMED.sub("-cl-", options).strip()
