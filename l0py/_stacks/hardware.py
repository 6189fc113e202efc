"""Find out whether the machine's own Level Zero driver has a GPU.

A child process asks the driver, because a process reads its drivers' settings only once, and because a broken
driver may crash it. The child runs this file, and uses only the standard library.
"""

import ctypes
import subprocess
import sys
from collections.abc import Mapping

_STRUCTURE_TYPE_DEVICE_PROPERTIES = 3
_DEVICE_TYPE_GPU = 1
_SECONDS = 60


def why_no_gpu(environment: Mapping[str, str]) -> str | None:
    """Return the reason why a program with this environment would find no GPU, or None if it finds one."""
    command = [sys.executable, "-IS", __file__]
    try:
        child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return f"the Level Zero driver did not list its devices within {_SECONDS} seconds."
    if child.returncode < 0:
        return f"the Level Zero driver crashed with signal {-child.returncode} while it listed its devices."
    return (child.stderr.strip() or "the Level Zero driver ended the process.") if child.returncode else None


def _handles(get: "ctypes._NamedFuncPointer", *parent: ctypes.c_void_p) -> list[ctypes.c_void_p]:
    count = ctypes.c_uint32()
    get(*parent, ctypes.byref(count), None)
    handles = (ctypes.c_void_p * count.value)()
    get(*parent, ctypes.byref(count), handles)
    return [ctypes.c_void_p(handle) for handle in handles[: count.value]]


def _find_gpu() -> None:
    try:
        loader = ctypes.CDLL("libze_loader.so.1")
    except OSError:
        sys.exit("needs a GPU, and the Level Zero loader libze_loader.so.1 (libze1 on Debian and Ubuntu).")
    for driver in _handles(loader.zeDriverGet) if loader.zeInit(0) == 0 else ():
        for device in _handles(loader.zeDeviceGet, driver):
            # ze_device_properties_t, whose `type` follows `stype` and `pNext`.
            properties = (ctypes.c_uint32 * 128)(_STRUCTURE_TYPE_DEVICE_PROPERTIES)
            if loader.zeDeviceGetProperties(device, properties) == 0 and properties[4] == _DEVICE_TYPE_GPU:
                return
    sys.exit(
        "Level Zero finds no GPU. It needs Intel's compute runtime (libze-intel-gpu1 on Debian and Ubuntu), "
        "and permission to open /dev/dri/renderD*."
    )


if __name__ == "__main__":
    _find_gpu()
