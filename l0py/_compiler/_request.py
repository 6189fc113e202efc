"""Check the arguments of a compilation, and convert them to the form that both front ends take."""

import difflib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from l0py._compiler._macros import as_header, split_definition
from l0py._errors import ArgumentError

_Path = str | os.PathLike[str]

# The options that l0py accepts. The `cpu` extra's front end would silently ignore any other.
_FLAGS = """
    -g -w -Werror -cl-opt-disable -cl-single-precision-constant -cl-denorms-are-zero -cl-mad-enable
    -cl-no-signed-zeros -cl-unsafe-math-optimizations -cl-finite-math-only -cl-fast-relaxed-math
    -cl-fp32-correctly-rounded-divide-sqrt -cl-uniform-work-group-size -cl-kernel-arg-info
    -cl-std=CL1.2 -cl-std=CL2.0 -cl-std=CL3.0
""".split()  # noqa: SIM905
_WARNING = re.compile(r"-W[\w=-]+")
_FOR_THE_DRIVER = ("-ze-", "-cl-intel-", "-igc_opts", "-vc-", "-doubleGRF", "-Xfinalizer")


class Request(NamedTuple):
    text: bytes
    name: str
    macros: bytes
    """The text of a header that defines the user's macros."""
    folders: Sequence[_Path]
    fp64: bool
    flags: Sequence[str]
    """The compiler options. They always include -cl-std, and contain no spaces or quotes."""


def make(
    text: bytes,
    name: str,
    defines: Mapping[str, object],
    folders: Sequence[_Path],
    own_headers: _Path,
    fp64: bool,
    options: str,
    debug: bool,
) -> Request:
    if not isinstance(defines, Mapping):
        raise ArgumentError(f"defines is a {type(defines).__name__}. Expected a dict, such as {{'TILE': 8}}.")
    macros, folders, flags = list(defines.items()), list(folders), ["-g"] if debug else []
    words = iter(_split(options))
    for word in words:
        if word.startswith(("-D", "-I")):
            if not (value := word[2:] or next(words, "")):
                raise ArgumentError(f"The compiler option {word} needs a value.")
            if word.startswith("-D"):
                macros.append(split_definition(value))
            else:
                folders.append(value)
        else:
            flags.append(_checked(word))
    if not any(flag.startswith("-cl-std=") for flag in flags):
        flags.insert(0, "-cl-std=CL3.0")
    for folder in folders:
        if not os.path.isdir(folder):
            raise ArgumentError(f"The include directory {os.fspath(folder)!r} does not exist.")
    return Request(text, name, as_header(macros), [*folders, own_headers], fp64, flags)


def quoted(path: _Path) -> str:
    """Quote a path for a front end's option string."""
    text = os.fspath(path)
    if '"' in text:
        raise ArgumentError(f"The compiler can't take a path that holds a double quote: {text}")
    return f'"{text}"'


def _split(options: str) -> Iterable[str]:
    if not isinstance(options, str):
        raise ArgumentError(f'options must be one string, such as "-cl-mad-enable", but got {options!r}.')
    try:
        return shlex.split(options)
    except ValueError as error:
        raise ArgumentError(f"The compiler options {options!r} can't be read: {error}.") from None


def _checked(flag: str) -> str:
    if flag in _FLAGS or _WARNING.fullmatch(flag):
        return flag
    if flag.startswith(_FOR_THE_DRIVER):
        raise ArgumentError(
            f"{flag} controls the generation of machine code, and has no effect on SPIR-V. Give it to "
            "load_module or l0py.build."
        )
    close = difflib.get_close_matches(flag, _FLAGS, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"It takes -D, -I, -W..., {', '.join(_FLAGS)}."
    raise ArgumentError(f"The compiler has no option {flag}. {remedy}")
