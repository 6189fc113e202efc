"""Runs each check in a child process. The parent starts no driver, so a crash can't stop the report."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import Any

from l0py._errors import DeviceNotFoundError
from l0py.cli._selftest._privacy import anonymous

_CHILD = (
    "import json, sys; sys.path[:], job = json.loads(sys.argv[1]); "
    "from l0py.cli._selftest._checks import serve; serve(*job)"
)
_OUTPUT_LINES = 20
_SECONDS_TO_DIE = 5


def run_checks(
    names: Iterable[str], selector: str | None, timeout: float, facts: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yields each check's entry in the report, and adds what the checks learn of the machine to `facts`."""
    with tempfile.TemporaryDirectory() as cache:
        # An empty cache makes sure that the compiler is tested too. Tracing is off because it changes every
        # command.
        environment = {**os.environ, "L0PY_CACHE_DIR": cache}
        environment.pop("L0PY_TRACE", None)
        obstacle = None
        for name in names:
            if obstacle:
                yield {"name": name, "passed": None, "detail": obstacle, "seconds": 0, "output": []}
                continue
            entry = _run(name, selector, timeout, environment, facts)
            yield entry
            if facts["executed"] is False:
                obstacle = "nothing executes"
            elif entry["detail"].startswith(DeviceNotFoundError.__name__):
                obstacle = "there is no device"


def _run(
    name: str, selector: str | None, timeout: float, environment: dict[str, str], facts: dict[str, Any]
) -> dict[str, Any]:
    start = time.perf_counter()
    # Use files instead of pipes: reading a pipe would block forever on a child that can't be killed.
    with tempfile.TemporaryFile() as channel, tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, json.dumps([sys.path, [name, selector, channel.fileno()]])],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[channel.fileno()],
            env=environment,
        )
        mishap = _wait(child, timeout)
        channel.seek(0)
        output.seek(0)
        told: dict[str, Any] = {}
        for line in channel:
            told |= json.loads(line)
            facts |= told.pop("facts", {})
        printed = output.read().decode(errors="replace").splitlines()[-_OUTPUT_LINES:]

    passed, detail = told.get("passed", False), told.get("detail", "")
    if mishap or "passed" not in told:
        found = detail if passed is False else ""
        passed, detail = False, f"{found}\nThe process {mishap or 'exited without a result'}."
    if passed is False:
        detail = " ".join(anonymous(detail).split())
        detail += f" (step: {told['step']})" if told.get("step") else ""
    return {
        "name": name,
        "passed": passed,
        "detail": detail,
        "seconds": round(time.perf_counter() - start, 3),
        "output": anonymous("\n".join(printed)).splitlines(),
    }


def _wait(child: "subprocess.Popen[bytes]", timeout: float) -> str | None:
    """Wait for the child to exit. Return how it failed, or None if it exited with status 0."""
    try:
        status = child.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"hung or was too slow, and was stopped after {timeout:g} seconds"
    finally:
        child.kill()
        # A process that is stuck in the kernel's GPU driver outlives even SIGKILL.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_DIE)
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None
