"""Collects the settings that affect a driver's machine code, for the key of the binary cache.

They are environment variables, configuration files, and the versions of the driver's and compiler's
libraries. The module, its options and the device are added to the key elsewhere.
"""

import contextlib
import os
import re
from pathlib import Path

_PREFIXES = ("IGC_", "NEO", "ZET_", "ZEX_", "CL_CONFIG_", "VOLCANO_", "POCL_")
# Intel's GPU driver reads the first two from the working directory. Its compiler reads the third.
_FILES = ("igdrcl.config", "neo.config", "/tmp/IntelIGC/debugFlags/Options.txt")
# Matches the line of /proc/self/maps for a driver's or a compiler's library. Intel's driver and compiler are
# separate packages, so the driver's version doesn't identify the compiler.
_MAPPED = re.compile(rb" (\d+) +(/.*/lib(?:igc|igdfcl|igdrcl|ze_intel_gpu|intelocl|pocl)\.so.*)")

_at_start: dict[str, object] = {}


def record_start(backend: str) -> None:
    """Record the settings right after the back end has started its drivers, which is when they read most."""
    _at_start[backend] = _settings(), _libraries()


def compiler_settings(backend: str) -> object:
    """Return the settings at the drivers' start and the current ones, since compilers read some late."""
    return _at_start[backend], _settings()


def _settings() -> object:
    # The GPU driver has hundreds of debug variables with no common prefix. They are recognized by their
    # CamelCase names, which hardly any other environment variable has.
    names = [
        name for name in os.environ if name.startswith(_PREFIXES) or name.lower() != name != name.upper()
    ]
    return [(name, os.environ.get(name)) for name in sorted(names)], [_read(path) for path in _FILES]


def _libraries() -> object:
    found: list[object] = []
    for inode, name in sorted(set(_MAPPED.findall(_read("/proc/self/maps") or b""))):
        path = Path(os.fsdecode(name))
        # If an update has replaced the file since it was loaded, stat() fails and only the inode is known.
        identity: object = inode
        with contextlib.suppress(OSError):
            status = path.stat()
            identity = status.st_size, status.st_mtime_ns
        found.append((name, identity, _read(path.with_name("cl.cfg"))))  # The CPU runtime's settings.
    return sorted(found, key=repr)


def _read(path: str | Path) -> bytes | None:
    # The file is usually absent, and raising an exception for that would slow down every load.
    if not os.access(path, os.F_OK):
        return None
    try:
        return Path(path).read_bytes()
    except OSError:
        return None
