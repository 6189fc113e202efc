"""Finds Level Zero devices, and says what is missing when there are none."""

import os
from pathlib import Path

from l0py._errors import DriverError
from l0py.backends._device import Discovery
from l0py.backends.level_zero import _queries
from l0py.backends.level_zero._device import Device

_GET_DRIVER = (
    "install Intel's compute runtime (libze-intel-gpu1, or intel-opencl-icd on Debian 12; "
    "elsewhere intel-level-zero or intel-compute-runtime)"
)


def discover() -> Discovery:
    if problem := _queries.loader_problem():
        note = f"The loader can't be opened ({problem}): install the package libze1, and {_GET_DRIVER}."
        return Discovery([], [note, *_render_nodes()])
    try:
        drivers = _queries.drivers()
    except DriverError as error:
        note = f"The loader found no working driver ({error}): {_GET_DRIVER}."
        return Discovery([], [note, *_render_nodes()])
    devices = [Device(driver, handle) for driver in drivers for handle in _queries.devices(driver)]
    return Discovery(devices, [] if devices else ["The drivers list no device.", *_render_nodes()])


def _render_nodes() -> list[str]:
    nodes = sorted(Path("/dev/dri").glob("renderD*"))
    if not nodes:
        return ["/dev/dri shows no GPU: load i915 or xe, and give a container `--device /dev/dri`."]
    return [
        f"{node} can't be opened: add this user to the `render` group and log in again."
        for node in nodes
        if not os.access(node, os.R_OK | os.W_OK)
    ]
