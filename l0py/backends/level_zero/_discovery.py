"""Finds Level Zero devices, and says what is missing when there are none."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from l0py._errors import DriverError
from l0py.backends._device import Discovery
from l0py.backends.level_zero import _queries
from l0py.backends.level_zero._device import Device

_GET_DRIVER = (
    "install Intel's compute runtime (libze-intel-gpu1, or intel-opencl-icd on Debian 12; "
    "elsewhere intel-level-zero or intel-compute-runtime)"
)
_WSL_CONTAINER = "A container needs `--device /dev/dxg -v /usr/lib/wsl:/usr/lib/wsl`."


def discover() -> Discovery:
    if problem := _queries.loader_problem():
        note = f"The loader can't be opened ({problem}): install the package libze1, and {_GET_DRIVER}."
        return Discovery([], [note, *_access_problems()])
    try:
        drivers = _queries.drivers()
        note = f"The drivers list no device that runs kernels: for a GPU, {_GET_DRIVER}."
    except DriverError as error:
        drivers = []
        note = f"The loader found no working driver ({error}): {_GET_DRIVER}."
    devices, passed_over = _devices_of(drivers)
    if not devices:
        # Another library may have called zeInit first and asked for NPUs only, which hides GPU drivers from
        # zeDriverGet. zeInitDrivers still lists them. The specification discourages mixing the two calls, so
        # it is used only as a last resort.
        with contextlib.suppress(DriverError):
            hidden = [driver for driver in _queries.gpu_drivers() if driver not in drivers]
            devices, more = _devices_of(hidden)
            passed_over += more
    return Discovery(devices, [] if devices else [note, *_access_problems()], passed_over)


def _devices_of(drivers: Sequence[int]) -> tuple[list[Device], list[str]]:
    """The devices that can be used, and the reason for leaving out each other device or driver."""
    devices, passed_over = [], []
    for driver in drivers:
        try:
            handles = _queries.devices(driver)
        except DriverError as error:
            passed_over.append(f"A driver can't list its devices: {error}.")
            continue
        for handle in handles:
            name = "A device"
            try:
                device = Device(driver, handle)
                name = device.properties().name
                if device.properties().type == "npu":
                    passed_over.append(f"{name} is an NPU, which runs compiled networks but no kernels.")
                else:
                    # Device selection reads every device's features, so let a failing query fail here.
                    device.features()
                    devices.append(device)
            except DriverError as error:
                passed_over.append(f"{name} can't describe itself: {error}.")
    return devices, passed_over


def _access_problems(root: Path = Path("/")) -> list[str]:
    """Return the reasons why this process may be unable to open the GPU's device files."""
    if (root / "dev/dxg").exists():
        if not (root / "usr/lib/wsl/lib/libdxcore.so").exists():
            return [f"Under WSL2 the driver needs /usr/lib/wsl/lib, which is missing. {_WSL_CONTAINER}"]
        return ["Under WSL2 the GPU also needs a current Intel graphics driver in Windows."]
    if "microsoft" in os.uname().release.lower():
        return [f"/dev/dxg, the GPU under WSL2, is missing: run `wsl --update` in Windows. {_WSL_CONTAINER}"]
    nodes = sorted((root / "dev/dri").glob("renderD*"))
    if not nodes:
        return [
            "/dev/dri shows no GPU. The host needs the i915 or xe kernel module loaded, and a container "
            "needs `--device /dev/dri`."
        ]
    return [
        f"{node} can't be opened: add this user to the `render` group and log in again. "
        f"A container needs `--group-add {node.lstat().st_gid}`."
        for node in nodes
        if not os.access(node, os.R_OK | os.W_OK)
    ]
