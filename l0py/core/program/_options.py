"""Checks build options, because drivers silently ignore those that they don't know."""

import difflib
import re
import shlex

from l0py._errors import ArgumentError

_FLAGS = frozenset(
    """
    -g -w -Werror -library-compilation -vc-codegen -doubleGRF -disable-finalizer-msg
    -ze-opt-disable -ze-opt-greater-than-4GB-buffer-required -ze-opt-large-register-file
    -ze-opt-has-buffer-offset-arg -ze-take-global-address -ze-fp32-correctly-rounded-divide-sqrt
    -ze-intel-enable-auto-large-GRF-mode -ze-intel-128-GRF-per-thread -ze-intel-256-GRF-per-thread
    -ze-intel-greater-than-4GB-buffer-required -ze-denorms-are-zero -ze-no-signed-zeros
    -ze-unsafe-math-optimizations -ze-finite-math-only -ze-fast-relaxed-math
    -cl-opt-disable -cl-mad-enable -cl-denorms-are-zero -cl-no-signed-zeros -cl-unsafe-math-optimizations
    -cl-finite-math-only -cl-fast-relaxed-math -cl-fp32-correctly-rounded-divide-sqrt
    -cl-uniform-work-group-size -cl-no-subgroup-ifp -cl-kernel-arg-info -cl-take-global-address
    -cl-intel-greater-than-4GB-buffer-required -cl-intel-enable-auto-large-GRF-mode
    -cl-intel-128-GRF-per-thread -cl-intel-256-GRF-per-thread
    """.split()  # noqa: SIM905
)
# These options take a value, either after `=` or as the next word.
_SETTINGS = frozenset({"-ze-opt-level", "-ze-exp-register-file-size", "-cl-std", "-igc_opts", "-Xfinalizer"})
_UNOPTIMIZED = re.compile(r"(?<!\S)(-(ze|cl)-opt-disable|-ze-opt-level[= ]+O?0)(?!\S)")


def with_optimization(options: str) -> str:
    """Remove the options that turn the optimizer off."""
    return _UNOPTIMIZED.sub("", options)


def check_options(options: str) -> None:
    try:
        words = iter(shlex.split(options))
    except ValueError as error:
        raise ArgumentError(f"The build options {options!r} can't be read: {error}.") from None
    for word in words:
        name, equals, value = word.partition("=")
        if name in _SETTINGS:
            if not (value if equals else next(words, "")):
                raise ArgumentError(f"The build option {name} needs a value.")
        elif word.startswith(("-D", "-I")):
            raise ArgumentError(
                f"{word} has no effect on SPIR-V, which is already compiled. Give it to l0py.compile."
            )
        elif word not in _FLAGS:
            close = difflib.get_close_matches(name, _FLAGS | _SETTINGS, 1)
            raise ArgumentError(
                f"The build option {word} is unknown, and a driver would silently ignore it. "
                + (f"Did you mean {close[0]}? " if close else "")
                + "To pass it anyway, call load_module with check_options=False."
            )
