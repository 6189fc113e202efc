"""Make a folder of libraries and headers that any program on this host can build and run with.

The folder goes on LD_LIBRARY_PATH, which also affects shells and compilers. So besides Level Zero's and
Intel's libraries, it holds only those dependencies that the host lacks or has in too old a version. It never
holds glibc, which works only with its own dynamic linker. A library that was linked with a newer glibc is
copied, and the copy is patched to use the host's functions of the same names. Its code is unchanged.
"""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from . import cache
from .cache import StackError, UnavailableError
from .elf import Library

_FORMAT = 1
_LOADER = "libze_loader.so.1"
_GLIBC = re.compile(r"(lib(c|dl|m|pthread|rt)|ld-linux.*)\.so\.\d")
_LOAD = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
_PKG_CONFIG = """\
Name: {name}
Description: The Level Zero loader of an l0py stack
Version: {version}
Libs: -L${{pcfiledir}}/.. -lze_loader
Cflags: -I${{pcfiledir}}/../../include -I${{pcfiledir}}/../../include/level_zero
"""

SEARCH_PATHS = {
    "LD_LIBRARY_PATH": "lib",
    "LIBRARY_PATH": "lib",
    "CPATH": "include",
    "PKG_CONFIG_PATH": "lib/pkgconfig",
    "CMAKE_PREFIX_PATH": "",
}
"""The variables through which programs and build tools find the folder, with the subfolder for each."""


def make(libraries: Path, patterns: tuple[str, ...], headers: Path) -> Path:
    """Return a prefix with the files in `libraries` that match `patterns`, which must include the loader."""
    sizes = {path.name: path.stat().st_size for each in patterns for path in sorted(libraries.glob(each))}
    if _LOADER not in sizes:
        raise StackError(f"{libraries} lacks {_LOADER}. Put it there, or delete the cache to fetch it again.")
    # The sizes are in the recipe, so that newly fetched packages aren't mixed with patched copies of their
    # older libraries.
    recipe = (_FORMAT, libraries, sizes, headers, platform.libc_ver())
    return cache.once(cache.folder("prefix", recipe), partial(_fill, libraries, list(sizes), headers))


def _fill(libraries: Path, names: list[str], headers: Path, prefix: Path) -> None:
    (prefix / "lib/pkgconfig").mkdir(parents=True)
    (prefix / "include").mkdir()
    # The folder of headers may be /usr/include, whose other files would hide a compiler's own.
    (prefix / "include/level_zero").symlink_to(headers / "level_zero")
    (prefix / "lib/libze_loader.so").symlink_to(_LOADER)
    version = (libraries / _LOADER).resolve().name.partition(".so.")[2]
    for name in ("level-zero", "libze_loader"):
        (prefix / f"lib/pkgconfig/{name}.pc").write_text(_PKG_CONFIG.format(name=name, version=version))
    gather(libraries, names, prefix / "lib")


def gather(source: Path, names: Iterable[str], target: Path) -> None:
    """Put the named libraries from `source` into `target`, with the dependencies that this host lacks."""
    host = _host_libraries()
    names = list(names)
    pending, seen = names.copy(), set(names)
    while pending:
        name = pending.pop()
        library, changed = Library(source / name), False
        for needed, versions in library.needs().items():
            lacking = versions - Library(host[needed]).versions() if needed in host else None
            if _GLIBC.fullmatch(needed):
                if lacking:
                    library.drop_requirements(needed, lacking)
                    changed = True
            elif (lacking is None or lacking) and needed not in seen and (source / needed).exists():
                seen.add(needed)
                pending.append(needed)
        if changed:
            (target / name).write_bytes(library.image)
        else:
            (target / name).symlink_to(source / name)
    # Load each library as a test. ctypes binds every symbol at once, so a function that the host lacks is
    # found now and not in the middle of a run.
    for name in names:
        try:
            cache.run("env", f"LD_LIBRARY_PATH={target}", sys.executable, "-ISc", _LOAD, target / name)
        except StackError as error:
            raise UnavailableError(
                f"{name} doesn't load on this host ({str(error).splitlines()[-1]}). "
                "Use a host or a container with a newer glibc."
            ) from None


def _host_libraries() -> dict[str, Path]:
    """The 64-bit libraries that the dynamic linker knows, by name."""
    ldconfig = shutil.which("ldconfig", path=os.pathsep.join([*os.get_exec_path(), "/sbin", "/usr/sbin"]))
    listing = cache.run(ldconfig or "ldconfig", "--print-cache")
    found = re.findall(r"^\s+(\S+) \(libc6,\w*-?64\b.*\) => (.+)$", listing, re.MULTILINE)
    return {name: Path(path) for name, path in reversed(found)}
