"""Assembles the report, and prints it as text or as JSON."""

import contextlib
import os
import platform
import re
from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import Any

from l0py.cli._output import print_json, print_line
from l0py.cli._selftest._checks import CHECKS, FIRST
from l0py.cli._selftest._runner import run_checks

# The report's fields that checks fill in. Each stays None if its check fails early or isn't chosen.
_FACTS = (
    *("device", "type", "backend", "driver_version", "api_version", "loader_version"),
    *("hardware", "executed", "launch_cost"),
)
# The report says which of these are set. It leaves their values out, as some are paths.
_VARIABLES = (
    *("ZE_FLAT_DEVICE_HIERARCHY", "ZE_AFFINITY_MASK", "ZE_ENABLE_ALT_DRIVERS", "ZE_ENABLE_VALIDATION_LAYER"),
    *("NEOReadDebugKeys", "OCL_ICD_FILENAMES"),
)
_VERDICTS = {True: "ok", False: "FAILED", None: "skipped"}


def report(chosen: Collection[str], selector: str | None, timeout: float, as_json: bool) -> bool:
    """Runs the chosen checks, or all if none is chosen. Returns whether none failed."""
    names = [name for name in CHECKS if name == FIRST or name in chosen or not chosen]
    facts: dict[str, Any] = dict.fromkeys(_FACTS) | _software()
    checks = []
    for check in run_checks(names, selector, timeout, facts):
        checks.append(check)
        if as_json:
            continue
        if check["name"] == FIRST:
            _print_facts(facts)
        print_line(f"{_VERDICTS[check['passed']]:7}  {check['name']:16}  {check['detail']}")
        for line in check["output"]:
            print_line(f"{'':9}| {line}")

    verdicts = [check["passed"] for check in checks]
    failed = [check["name"] for check in checks if check["passed"] is False]
    if as_json:
        print_json({"passed": not failed, **facts, "checks": checks})
    else:
        print_line("")
        print_line(
            f"{verdicts.count(True)} passed, {verdicts.count(None)} skipped, {len(failed)} failed"
            + (f": {', '.join(failed)}" if failed else "")
        )
    return not failed


def _software() -> dict[str, Any]:
    distribution = None
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
        distribution = f"{release['ID']} {release.get('VERSION_ID', '')}".strip()
    drivers = Path("/sys/class/drm").glob("renderD*/device/driver")
    return {
        "l0py_version": metadata.version("l0py"),
        "python_version": platform.python_version(),
        "system": {
            "distribution": distribution,
            # Keep only the number: whoever builds a Linux kernel can append any text, such as a name.
            "linux_version": re.split(r"[^\d.]", platform.release())[0],
            "wsl": Path("/dev/dxg").exists(),
            "kernel_drivers": sorted({driver.resolve().name for driver in drivers}),
            "numpy_version": metadata.version("numpy"),
            "variables": [name for name in _VARIABLES if name in os.environ],
        },
    }


def _print_facts(facts: dict[str, Any]) -> None:
    rows = {name: value for name, value in facts.items() if name not in ("executed", "launch_cost")}
    rows |= rows.pop("hardware") or {}
    rows |= rows.pop("system")
    for name, value in rows.items():
        if isinstance(value, list):
            value = ", ".join(value) or "none"
        elif value is not None and name in ("vendor_id", "device_id", "ip_version"):
            value = hex(value)
        print_line(f"{name.replace('_', ' '):16} {'unknown' if value is None else value}")
    print_line("")
