"""Builds a module in a child process, so that a compiler that crashes or hangs can't harm this one."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from l0py._errors import BuildError, DriverError, Error
from l0py.core.device._device import Device, native_device

_CHILD = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from l0py.core.program._isolated import serve; serve()"
)


class BuildJob(NamedTuple):
    device: Device
    codes: Sequence[bytes]
    native: bool
    options: str
    kernel_names: Sequence[str]


def build(job: BuildJob, timeout: float | None) -> tuple[bytes | None, str]:
    """Return the native binary, or None if the device has no native binaries, and the build log."""
    with tempfile.TemporaryFile() as answer:
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-c", _CHILD, str(answer.fileno())],
                input=pickle.dumps(sys.path) + pickle.dumps(job),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[answer.fileno()],
                timeout=timeout,
            )
        except subprocess.TimeoutExpired as expired:
            output = (expired.output or b"").decode(errors="replace")
            raise BuildError(f"The build was stopped after {timeout} seconds.", output) from None
        answer.seek(0)
        if child.returncode or not answer.peek(1):
            status = child.returncode
            end = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
            raise BuildError(f"The driver's compiler {end}.", child.stdout.decode(errors="replace").strip())
        result: tuple[bytes | None, str] | Error = pickle.load(answer)
    if isinstance(result, Error):
        raise result
    return result


def serve() -> None:
    result: tuple[bytes | None, str] | Error
    try:
        job: BuildJob = pickle.load(sys.stdin.buffer)
        device = native_device(job.device)
        context = device.create_context([device])
        if job.native:
            module = context.load_native(device, job.codes[0], job.options)
        else:
            module = context.build(device, job.codes, job.options)
        for name in job.kernel_names:
            # Some drivers finish compiling only when a kernel is created, so a crash can come here. An
            # ordinary error is ignored: the parent gets it when it creates that kernel.
            with contextlib.suppress(DriverError):
                module.create_kernel(name).properties()
        result = module.binary() if "native_binaries" in job.device.features else None, module.log()
    except Error as error:
        result = error
    with open(int(sys.argv[1]), "wb") as answer:
        pickle.dump(result, answer)
    os._exit(0)
