"""Runs a Bench in a child process, so that a kernel that crashes or hangs doesn't end the sweep.

Invariant: no worker outlives its sweep. The worker leads a process group, which includes any compilers that
it starts. It holds the reading end of a pipe that nobody writes to, set up so that Linux sends SIGKILL to
that group when the other end is closed. That happens in `stop`, or when the parent dies in any way.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import resource
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from l0py._errors import BuildError, DeviceLostError, Error, WaitTimeoutError
from l0py._tuning._bench import Bench, Build, Reading, Setup
from l0py._tuning._parcels import pack, unpack
from l0py._tuning._workload import LaunchTiming
from l0py.core._context import Context
from l0py.core.device._device import Device
from l0py.core.program._checked import Checked

if TYPE_CHECKING:
    from l0py.properties import KernelProperties

# The worker is a new interpreter, since drivers don't survive a fork.
_CHILD = "import sys; sys.path[:] = sys.argv[2:]; from l0py._tuning._worker import serve; serve()"
# The seconds that a call to the worker may take, apart from waiting for a kernel. It equals the default
# timeout of `load_module`.
_CALL_LIMIT = 300.0
_EXIT_LIMIT = 10.0
_LONGEST_POLL = 1e6


class WorkerLostError(Exception):
    """The worker process has died or was stopped. `error` is the reason to record for the trial."""

    def __init__(self, error: Error, suspect: bool = False) -> None:
        super().__init__(error)
        self.error = error
        self.suspect = suspect
        """Whether the worker had run earlier trials. One of those may have corrupted its memory."""


class Worker:
    """A proxy for a `Bench` in a child process. After a `WorkerLostError`, `start` makes a new process."""

    def __init__(self, device: Device, setup: Setup) -> None:
        self._device, self._timeout = device, setup.timeout
        self._setup = pack(setup, device, setup.timeout)
        self._process: subprocess.Popen[bytes] | None = None
        self._trials = 0

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if self._process and error is None:
                # Let the worker exit normally, so that it writes its trace and its kernels' printf output.
                self._connection.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_EXIT_LIMIT)
        finally:
            self.stop()

    def start(self) -> None:
        if self._process:
            return
        self._connection, theirs = Pipe()
        watched, self._lifeline = Pipe(duplex=False)
        with theirs, watched:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), watched.fileno()],
                start_new_session=True,
            )
            # Have Linux kill the worker's group when the lifeline closes. If the parent dies before this is
            # set up, the worker is still idle, and exits when it sees its connection close.
            fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(watched, fcntl.F_SETOWN, -self._process.pid)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
        self._trials = 0
        try:
            self._exchange(pickle.dumps((self._device, self._setup)), _CALL_LIMIT)
        except WorkerLostError as lost:
            raise Error(f"The process that runs the trials can't start. {lost.error}") from None

    def stop(self) -> None:
        if process := self._process:
            # Until the process is reaped, its id can't be reused by another group.
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
            self._process = None
            self._lifeline.close()
            self._connection.close()
            process.wait()

    def _call(self, method: str, *arguments: object, limit: float = _CALL_LIMIT) -> Any:
        return self._exchange(pack((method, arguments), self._device, self._timeout), limit)

    def _exchange(self, request: bytes, limit: float) -> Any:
        assert self._process
        try:
            self._connection.send_bytes(request)
            answered = self._connection.poll(limit if limit < _LONGEST_POLL else None)
            reply = self._connection.recv() if answered else None
        except (EOFError, OSError):
            process = self._process
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_LIMIT)
            self.stop()
            status = process.returncode
            end = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
            raise WorkerLostError(Error(f"The kernel or its driver {end}."), self._trials > 1) from None
        result, warned = reply or (WaitTimeoutError(f"The driver was stopped after {limit:g} seconds."), [])
        for message in warned:
            warnings.warn(message, stacklevel=1)
        if isinstance(result, WaitTimeoutError | DeviceLostError):
            self.stop()
            raise WorkerLostError(result)
        if isinstance(result, Exception):
            raise result
        return result

    def executes(self) -> bool:
        return bool(self._call("executes"))

    def checked_expectations(self, expected: Mapping[Any, ArrayLike]) -> dict[str, NDArray[Any]]:
        return dict(self._call("checked_expectations", expected))

    def build_ahead(self, builds: Sequence[Build]) -> None:
        self.start()
        # The build that caused this fails again in its own trial, and is reported there.
        with contextlib.suppress(WorkerLostError):
            self._call("build_ahead", builds, limit=2 * _CALL_LIMIT)

    def select(self, build: Build) -> KernelProperties:
        self._trials += 1
        try:
            properties: KernelProperties = self._call("select", build)
        except WorkerLostError as lost:
            raise WorkerLostError(
                BuildError(f"The build didn't finish. {lost.error}"), lost.suspect
            ) from None
        return properties

    def bind(self, values: Mapping[int, object], sizes: Mapping[str, Any]) -> None:
        self._call("bind", values, sizes)

    def check(
        self,
        build: Build,
        checked: Checked,
        values: Mapping[int, object],
        sizes: Mapping[str, Any],
        timeout: Any,
    ) -> None:
        self._call("check", build, checked, values, sizes, timeout, limit=timeout + 2 * _CALL_LIMIT)

    def run(self, timeout: float) -> LaunchTiming:
        return LaunchTiming(*self._call("run", timeout, limit=timeout + _CALL_LIMIT))

    def read(self) -> Reading:
        return Reading(*self._call("read"))


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection = Connection(int(sys.argv[1]))
    # If a compiler process inherited the connection, the parent wouldn't see it close when this process dies.
    os.set_inheritable(connection.fileno(), False)
    served: tuple[Context, Bench] | None = None
    with contextlib.suppress(EOFError, ConnectionError):
        while request := connection.recv_bytes():
            result = None
            with warnings.catch_warnings(record=True) as warned:
                try:
                    if served:
                        method, arguments = unpack(request, served[0])
                        result = getattr(served[1], method)(*arguments)
                    else:
                        served = _open(*pickle.loads(request))
                except Exception as error:
                    result = error
            connection.send((result, [each.message for each in warned]))


def _open(device: Device, setup: bytes) -> tuple[Context, Bench]:
    ctx = Context(device)
    if device.type == "cpu":
        # Intel's CPU runtime treats a crash in a kernel as its own bug, and prints pages that ask for a bug
        # report. Remove its handlers.
        for fault in (signal.SIGSEGV, signal.SIGABRT):
            signal.signal(fault, signal.SIG_DFL)
    return ctx, Bench(ctx, device, unpack(setup, ctx))
