"""The list of checks, and the child process that runs one of them."""

import json
import os
import resource
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import l0py
from l0py import samples
from l0py.cli._selftest import _devices, _launches, _memory, _ordering
from l0py.cli._selftest._common import CheckFailedError, CheckRun, CheckSkippedError, demand

FIRST = "execution"


def _sample(name: str, run: CheckRun) -> str:
    check: samples.Check = import_module(f"l0py.samples.{name}").check(run.ctx)
    demand(check.passed, check.detail)
    return check.detail


CHECKS: dict[str, Callable[[CheckRun], str]] = {
    FIRST: _launches.execution,
    **{name: partial(_sample, name) for name in samples.NAMES},
    "launches": _launches.launches,
    "list_order": _ordering.list_order,
    "shared_engines": _ordering.shared_engines,
    "held_work": _ordering.held_work,
    "event_reuse": _ordering.event_reuse,
    "timestamps": _launches.timestamps,
    "memory": _memory.memory,
    "stored_addresses": _memory.stored_addresses,
    "images": _memory.images,
    "printf": _launches.printf,
    "large_buffers": _memory.large_buffers,
    "devices": _devices.devices,
    "tiles": _devices.tiles,
    "launch_cost": _launches.launch_cost,
}


def serve(name: str, selector: str | None, channel: int) -> None:
    """Run one check, and write its progress and result to the file descriptor `channel`, as lines of JSON.

    Lines are not buffered, so they survive a crash. The process then exits normally instead of through
    os._exit, because a driver that hangs or crashes at exit should fail the check too.
    """

    def tell(**news: object) -> None:
        os.write(channel, json.dumps(news).encode() + b"\n")

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        tell(step="finding the device")
        device = l0py.device(selector)
        if name == FIRST:
            tell(facts=_describe(device))
        tell(step="making a context")
        run = CheckRun(l0py.Context(device), tell)
        tell(step=None)
        tell(passed=True, detail=CHECKS[name](run), step="exiting")
    except CheckSkippedError as reason:
        tell(passed=None, detail=str(reason), step="exiting")
    except CheckFailedError as problem:
        tell(passed=False, detail=str(problem))
    except Exception as error:
        tell(passed=False, detail=f"{type(error).__name__}: {error}")


def _describe(device: l0py.Device) -> dict[str, Any]:
    """Describe the device's model. Leave out what identifies one card, such as its UUID and bus address."""
    properties = device.properties
    return {
        "device": device.name,
        "type": device.type,
        "backend": device.backend,
        "driver_version": device.driver_version,
        "api_version": device.api_version,
        "loader_version": device.loader_version,
        "hardware": {
            "vendor_id": properties.vendor_id,
            "device_id": properties.device_id,
            "ip_version": properties.ip_version,
            "integrated": properties.integrated,
            "memory_size": device.memory_size,
            "engines": [
                f"{group.count} {'compute' if group.compute else 'copy'}" for group in device.queue_groups
            ],
            "sub_devices": len(device.sub_devices),
            "features": sorted(device.features),
        },
    }
