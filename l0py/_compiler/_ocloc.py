"""Find or download ocloc, Intel's offline compiler for its GPUs, and run it."""

import difflib
import functools
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from l0py._compiler import _zebin
from l0py._errors import ArgumentError, BuildError, UnsupportedError

_VARIABLE = "L0PY_OCLOC"
_FETCH = "debian"
_PACKAGES = ("intel-ocloc", "libigc2", "libigdfcl2", "libigc-tools")
_CHATTER = re.compile(r"^(Build succeeded|Build failed with|Command was:|Compilation from IR).*\n?", re.M)
_STEPPING = re.compile(r"-(sdv|[a-c]\dp?)(-|$)")
# ocloc lists these names too, but they are not targets: each stands for several products, or for one stepping
# of a product that has its own name.
_FAMILY = re.compile(r"xe\d*p?(-.*)?|gen\d+(lp)?")


class Target(NamedTuple):
    """A product that ocloc builds for."""

    name: str
    ip_version: int
    """The IP version as a device reports it: architecture, release and stepping in 10, 8 and 14 bits."""


class Ocloc:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._targets: dict[str, Target] = {}
        # Callers ask for the kernels of one binary in a row, so caching the last binary is enough.
        self._listings = functools.lru_cache(1)(self._disassemble)

    @functools.cached_property
    def version(self) -> str:
        """ocloc's version, such as 26.27.039122. The last number is the matching driver's build number."""
        answer = self._query("OCL_DRIVER_VERSION")
        if not (found := re.search(r"\d+\.\d+\.\d+", answer)):
            raise UnsupportedError(
                f"{self._command[-1]} doesn't give its version, so it may not be ocloc. Set {_VARIABLE} to "
                f"an ocloc, or to `{_FETCH}` to have l0py fetch one. {answer}"
            )
        return found[0]

    def target(self, name: str) -> Target:
        if not isinstance(name, str):
            raise ArgumentError(f'A target is the name of a product, such as "bmg-g21", but got {name!r}.')
        name = name.strip().lower()
        if name not in self._targets:
            if name not in self._names or _FAMILY.fullmatch(name):
                raise self._unknown(name)
            matches = re.findall(r"^(\d+)\.(\d+)\.(\d+)$", self._run("ids", name)[1], re.M)
            if len({match[:2] for match in matches}) != 1:
                raise self._unknown(name)
            architecture, release, stepping = map(int, matches[-1])
            self._targets[name] = Target(name, architecture << 22 | release << 14 | stepping)
        return self._targets[name]

    def extensions(self, target: Target) -> list[str]:
        """The product's OpenCL extensions."""
        answer = self._query("CL_DEVICE_EXTENSIONS", "-device", target.name)
        if not (names := re.findall(r"\bcl_\w+", answer)):
            raise UnsupportedError(
                f"ocloc {self.version} doesn't list a product's extensions. "
                f"Set {_VARIABLE} to a later one, or to `{_FETCH}` to have l0py fetch it. {answer}"
            )
        return names

    def to_spirv(self, source: bytes, target: Target, options: str) -> tuple[bytes, str]:
        """Return the SPIR-V, which is empty if the source doesn't compile, and the compiler's log."""
        return self._compile(source, target, options, ["-spv_only"], ".spv")

    def to_native(self, modules: Sequence[bytes], target: Target, options: str) -> tuple[bytes, str]:
        """Return the native binary, which is empty if the modules don't link or build, and the log.

        The binary embeds no SPIR-V. So a driver that can't use it reports an error, instead of silently
        rebuilding it.
        """
        if len(modules) == 1:
            return self._compile(modules[0], target, options, ["-spirv_input", "-exclude_ir"], ".bin")
        with tempfile.TemporaryDirectory(prefix="l0py-") as folder:
            inputs = []
            for index, module in enumerate(modules):
                Path(folder, f"{index}.spv").write_bytes(module)
                inputs += ["-file", f"{index}.spv"]
            status, log = self._run("link", *inputs, "-out", "out.bc", "-options", options, cwd=folder)
            if status:
                return b"", log
            linked = Path(folder, "out.bc").read_bytes()
        return self._compile(linked, target, options, ["-llvm_input", "-exclude_ir"], ".bin")

    def assembly(self, binary: bytes, kernel: str) -> str:
        """The assembly of one kernel in a native binary."""
        listings = self._listings(binary)
        if kernel not in listings:
            raise BuildError(f"ocloc {self.version} gives no assembly for {kernel}.")
        return listings[kernel]

    def _disassemble(self, binary: bytes) -> dict[str, str]:
        binary, names = _zebin.with_short_names(binary)
        with tempfile.TemporaryDirectory(prefix="l0py-") as folder:
            Path(folder, "in.bin").write_bytes(binary)
            status, log = self._run("disasm", "-file", "in.bin", "-dump", ".", cwd=folder)
            listings = {
                path.name.removeprefix(".text.").removesuffix(".asm"): path.read_text(errors="replace")
                for path in Path(folder).glob(".text.*.asm")
            }
        if status or not listings:
            raise BuildError(f"ocloc {self.version} can't disassemble the native binary.", log)
        return {names.get(name, name): _trimmed(text) for name, text in listings.items()}

    def _query(self, name: str, *words: str) -> str:
        with tempfile.TemporaryDirectory(prefix="l0py-") as folder:
            # A query also writes its answer into the working directory.
            _, log = self._run("query", name, *words, cwd=folder)
            answer = Path(folder, name)
            return answer.read_text() if answer.exists() else log

    def _compile(
        self, data: bytes, target: Target, options: str, mode: Sequence[str], suffix: str
    ) -> tuple[bytes, str]:
        with tempfile.TemporaryDirectory(prefix="l0py-") as folder:
            source, output = Path(folder, "in"), Path(folder, f"out{suffix}")
            source.write_bytes(data)
            places = ["-file", str(source), "-out_dir", folder, "-output", "out", "-output_no_suffix"]
            status, log = self._run("compile", *places, "-device", target.name, *mode, "-options", options)
            if status < 0:
                log = f"{log}\nocloc was killed by signal {-status}.".strip()
            return output.read_bytes() if status == 0 and output.exists() else b"", log

    @functools.cached_property
    def _names(self) -> list[str]:
        log = self._run("ids", "--help")[1]
        if not (listed := re.search(r"All supported acronyms: (.*)\.", log)):
            raise UnsupportedError(
                f"{self._command[-1]} doesn't list its targets, as ocloc has since 2022. "
                f"Set {_VARIABLE} to a later one, or to `{_FETCH}` to have l0py fetch it. {log}"
            )
        return listed[1].split(", ")

    def _unknown(self, name: str) -> ArgumentError:
        products = [
            each for each in self._names if not _FAMILY.fullmatch(each) and not _STEPPING.search(each)
        ]
        close = difflib.get_close_matches(name, products, 1)
        return ArgumentError(
            f"{name!r} is not a product that ocloc {self.version} builds for. "
            + (f"Did you mean {close[0]}? " if close else "")
            + f"The targets are: {', '.join(products)}."
            + (f" For a later ocloc, set {_VARIABLE}={_FETCH}." if installed() else "")
        )

    def _run(self, *words: str, cwd: str | None = None) -> tuple[int, str]:
        child = subprocess.run(
            [*self._command, *words],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return child.returncode, _CHATTER.sub("", child.stdout.decode(errors="replace")).strip()


def _trimmed(listing: str) -> str:
    """Remove the `illegal` lines at the end of a listing, which are only the zero padding after the code."""
    lines = [line.rstrip() for line in listing.splitlines()]
    while lines and lines[-1].strip() in ("", "illegal"):
        lines.pop()
    return "\n".join([*lines, ""])


def installed() -> str | None:
    """Return the path of the ocloc that L0PY_OCLOC names, or else of the one on PATH, or None."""
    named = os.environ.get(_VARIABLE)
    if named == _FETCH:
        return None
    program = shutil.which(named or "ocloc")
    if named and not program:
        raise UnsupportedError(f"{_VARIABLE} is {named!r}, which is neither a program nor `{_FETCH}`.")
    return program and os.path.abspath(program)


def find() -> Ocloc:
    """Return the installed ocloc, or else Debian's, which is downloaded into the stack cache on first use."""
    program = installed()
    return _with_command((program,) if program else _fetch())


@functools.cache
def _with_command(command: tuple[str, ...]) -> Ocloc:
    return Ocloc(command)


def _fetch() -> tuple[str, ...]:
    from l0py._stacks.cache import StackError
    from l0py._stacks.debian import Packages

    remedy = f"Install Intel's package intel-ocloc, or name the program in {_VARIABLE}."
    if platform.machine() != "x86_64":
        raise UnsupportedError(f"ocloc is not installed, and l0py can fetch it only for x86-64. {remedy}")
    try:
        root = Packages("forky", _PACKAGES).unpacked()
    except (StackError, OSError) as error:
        raise UnsupportedError(f"ocloc is not installed, and fetching it failed: {error} {remedy}") from None
    # This ocloc needs the glibc of its own Debian release, so it is started through that release's dynamic
    # linker. Debian appends the version to the program's name.
    libraries = root / "usr/lib/x86_64-linux-gnu"
    program = max((root / "usr/bin").glob("ocloc*"))
    return str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries), str(program)
