"""`l0py selftest`"""

import platform
import time
from importlib import import_module, metadata
from typing import Any

import click

import l0py
from l0py import samples
from l0py.cli._options import device_option, json_option
from l0py.cli._output import print_json, print_line
from l0py.cli._selftest._checks import CHECKS
from l0py.cli._selftest._report import report


@click.command()
@device_option
@json_option
@click.option(
    "--full",
    is_flag=True,
    help="Run every check, each in its own process, and print a report that you can share.",
)
@click.option(
    "--check",
    "chosen",
    type=click.Choice(list(CHECKS)),
    metavar="NAME",
    multiple=True,
    help="Run this check of --full and leave out the others. It can be repeated.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=120,
    metavar="SECONDS",
    help="The time limit of each check of --full.",
)
def command(selector: str | None, as_json: bool, full: bool, chosen: tuple[str, ...], timeout: float) -> int:
    """Check that l0py gives right results on a device.

    Runs the samples on known input. The exit status is 0 only if every result is right, so a device that
    executes nothing fails.

    --full also checks engines, events, timestamps, memory, images and printf, and measures the cost of a
    launch. Its report holds nothing that identifies you or your machine.
    """
    if full or chosen:
        return int(not report(chosen, selector, timeout, as_json))
    device = l0py.device(selector)
    if not as_json:
        print_line(f"{device.name} ({device.backend}, driver {device.driver_version})")
    checks = []
    for name in samples.NAMES:
        checks.append(check := _run(name, device))
        if not as_json:
            print_line(f"{'ok' if check['passed'] else 'FAILED':6}  {name:11}  {check['detail']}")
    passed = all(check["passed"] for check in checks)
    if as_json:
        print_json(
            {
                "passed": passed,
                "device": device.name,
                "type": device.type,
                "backend": device.backend,
                "driver_version": device.driver_version,
                "api_version": device.api_version,
                "loader_version": device.loader_version,
                "l0py_version": metadata.version("l0py"),
                "python_version": platform.python_version(),
                "checks": checks,
            }
        )
    return int(not passed)


def _run(name: str, device: l0py.Device) -> dict[str, Any]:
    start = time.perf_counter()
    try:
        with l0py.Context(device) as ctx:
            check = import_module(f"l0py.samples.{name}").check(ctx)
    except l0py.Error as error:
        check = samples.Check(False, f"{type(error).__name__}: {' '.join(str(error).split())}")
    seconds = round(time.perf_counter() - start, 3)
    return {"name": name, "passed": check.passed, "detail": check.detail, "seconds": seconds}
