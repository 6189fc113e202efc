"""Where the Level Zero loader, its headers and Intel's GPU driver come from."""

import os
import platform
from pathlib import Path

from . import cache, prefix
from .cache import UnavailableError
from .conda import Environment
from .debian import Packages

X86_64 = platform.machine() == "x86_64"
LIBRARIES = f"usr/lib/{platform.machine()}-linux-gnu"

CURRENT = Packages(
    "forky",
    ("libze1", "libze-dev", "opencl-c-headers")
    + (("libze-intel-gpu1", "libigc2", "libigdfcl2") if X86_64 else ()),
)
OF_2022 = Packages(
    "bookworm",
    ("libze1", "intel-opencl-icd", "libigc1", "libigdfcl1"),
    from_host=("libc6", "libffi8", "libgcc-s1", "liblzma5", "libstdc++6", "libtinfo6", "libzstd1", "zlib1g"),
)

_CONDA_LOADER = Environment("level-zero", "level-zero>=1.32")
_CONDA_WITH_HEADERS = Environment(
    "level-zero",
    "level-zero>=1.32 level-zero-devel opencl-headers",
    "Or set L0PY_ZE_INCLUDE to a folder that holds level_zero/ and CL/; then only the loader is fetched.",
)
_OLDEST_GLIBC = (2, 36)
_LOADER = ("libze_loader.so.1", "libze_*_layer.so.1")
# The driver opens its compilers by name, so they aren't among its declared dependencies.
_GPU_DRIVER = ("libze_intel_gpu.so.1", "libig*.so.?", "libig*.so.??", "libopencl-clang.so.??")


def check_debian(packages: Packages) -> bool:
    """Whether the packages are in the cache. Raises UnavailableError if this host can't use them."""
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < _OLDEST_GLIBC:
        raise UnavailableError(
            "needs glibc {}.{} or later, as in Debian 12 and Ubuntu 24.04. ".format(*_OLDEST_GLIBC)
            + "Use a container of one of those."
        )
    return packages.check()


def _headers_by_hand() -> Path | None:
    if not (folder := os.environ.get("L0PY_ZE_INCLUDE")):
        return None
    for name in ("level_zero/zer_ddi.h", "CL/cl.h"):
        if not Path(folder, name).is_file():
            raise UnavailableError(
                f"L0PY_ZE_INCLUDE is {folder}, which lacks {name}. "
                "It has to hold the headers of Level Zero 1.17 or later, and those of OpenCL."
            )
    return Path(folder).absolute()


def _from_conda_forge() -> Environment | None:
    """Return the conda-forge packages to take the loader from, or None if this host can use Debian's."""
    try:
        check_debian(CURRENT)
    except UnavailableError:
        if cache.is_complete(_CONDA_WITH_HEADERS.folder) or not _headers_by_hand():
            return _CONDA_WITH_HEADERS
        return _CONDA_LOADER
    return None


def check_loader() -> bool:
    """Whether a current loader is in the cache. Raises UnavailableError if none can be fetched either."""
    return (_from_conda_forge() or CURRENT).check()


def headers() -> Path:
    """The folder that holds level_zero/ze_api.h and CL/cl.h."""
    if environment := _from_conda_forge():
        return _headers_by_hand() or environment.installed() / "include"
    return CURRENT.unpacked() / "usr/include"


def loader_prefix() -> Path:
    """A folder with a current loader, its layers and its headers."""
    environment = _from_conda_forge()
    libraries = environment.installed() / "lib" if environment else CURRENT.unpacked() / LIBRARIES
    return prefix.make(libraries, _LOADER, headers())


def gpu_driver_prefix(packages: Packages) -> Path:
    """Return a folder with the loader and GPU driver from `packages`, and the current headers."""
    return prefix.make(packages.unpacked() / LIBRARIES, _LOADER + _GPU_DRIVER, headers())
