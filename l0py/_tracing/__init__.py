"""Records the devices' commands and the host's calls, through `trace` or the variable L0PY_TRACE."""

import atexit
import contextlib
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from l0py._errors import ArgumentError, Error
from l0py._files import check_writable, write_file
from l0py._tracing import _host
from l0py._tracing._document import encode, has_commands
from l0py.core.sync._housekeeping import set_trace, wait_for_traced

_TIMEOUT = 10.0
# The variables in which the launchers of MPICH or Intel MPI, Open MPI, PMIx and PALS give a process its rank.
_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PALS_RANKID")
# This variable holds "PID:FILE" of the process that writes FILE. Its children write files beside that one.
_OWNER = "_L0PY_TRACE_OWNER"

_lock = threading.RLock()  # A signal handler may begin a trace too.
# The core adds all records to one list. `_open` has the index in it at which each open trace began.
_records: list[Any] = []
_open: dict[object, int] = {}
_with_host: set[object] = set()


def _begin(key: object, host: bool) -> None:
    with _lock:
        _open[key] = len(_records)
        set_trace(_records)
        if host:
            _with_host.add(key)
        _host.set_records(_records, bool(_with_host))


def _end(key: object, timeout: float | None) -> list[Any]:
    try:
        _host.untimed(wait_for_traced, timeout)
    except Error as error:
        warnings.warn(f"The trace leaves out work that hasn't finished: {error}", stacklevel=4)
    finally:
        with _lock:
            records = _records[_open.pop(key) :]
            _with_host.discard(key)
            _host.set_records(_records if _open else None, bool(_with_host))
            if not _open:
                set_trace(None)
                _records.clear()
    return records


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _records.clear()
    _open.update(dict.fromkeys(_open, 0))


os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def trace(
    path: str | os.PathLike[str], *, timeout: float | None = _TIMEOUT, host: bool = False
) -> Iterator[None]:
    """Write the kernels, copies and fills of a `with` block, from every thread, to a file for Perfetto.

    The end of the block waits up to `timeout` seconds for them, and writes the file even after an exception.
    A recorded list appears once for each execution, but only with the commands recorded during a trace.
    A trace that has caught no command gives a warning. With `host`, the file also has the time that the host
    spends in each call of l0py's.
    """
    target, process, key = Path(path).absolute(), os.getpid(), object()
    check_writable(target)
    _begin(key, host)
    try:
        yield
    except BaseException:
        timeout = 1.0 if timeout is None else min(timeout, 1.0)  # The work may be what hung.
        raise
    finally:
        records = _end(key, timeout)
        if os.getpid() == process:
            write_file(target, encode(records, host))
    if not has_commands(records) and os.getpid() == process:
        _warn_of_empty(target)


@contextlib.contextmanager
def trace_range(name: str) -> Iterator[None]:
    """Show a `with` block, or each call of a decorated function, under this name in a trace.

    A range is the host's time on this thread, and doesn't wait for the commands that were appended in it.
    It does nothing unless a trace is on.
    """
    if not isinstance(name, str):
        raise ArgumentError(f"A range's name is a string, but got {name!r}.")
    start = time.monotonic() if _host.is_on() else None
    try:
        yield
    finally:
        if start is not None:
            _host.report("range", str(name), {}, start)


def _warn_of_empty(path: Path) -> None:
    warnings.warn(
        f"The trace {path} is empty: no launch, copy or fill was both appended and run during it. "
        "A recorded list appears only if it is recorded during a trace, and held work only once it has run.",
        stacklevel=4,
    )


class _ProgramTrace:
    """The trace that L0PY_TRACE asks for."""

    def __init__(self, name: str) -> None:
        from multiprocessing import util

        self.path = Path(name).absolute()
        ranks = [os.environ.get(variable, "") for variable in _RANKS]
        if os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
            ranks.append(os.environ.get("SLURM_PROCID", ""))
        if rank := next(filter(str.isdigit, ranks), None):
            self.path = self._beside(f"rank{rank}")
        self.name = name
        self.owner, _, taken = os.environ.get(_OWNER, "").partition(":")
        if taken != name:
            self.own()
        self.host = os.environ.get("L0PY_TRACE_HOST", "0") not in ("", "0")
        _begin(self, self.host)
        # Handlers run last to first, so this one comes before the core's, which lets go of the drivers.
        atexit.register(self.finish)
        # A child that multiprocessing forks ends without running them.
        util.register_after_fork(self, lambda self: util.Finalize(None, self.finish, exitpriority=0))

    def _beside(self, tag: str) -> Path:
        return self.path.parent / f"{self.path.stem}.{tag}{self.path.suffix}"

    def own(self) -> None:
        self.owner = str(os.getpid())
        os.environ[_OWNER] = f"{self.owner}:{self.name}"

    def finish(self) -> None:
        if self not in _open:
            return
        records, process = _end(self, _TIMEOUT), str(os.getpid())
        try:
            if process == self.owner:
                write_file(self.path, encode(records, self.host))
                if not has_commands(records):
                    _warn_of_empty(self.path)
            elif has_commands(records):
                write_file(self._beside(process), encode(records, self.host))
        except OSError as error:
            print(f"l0py: L0PY_TRACE can't be written: {error.filename}: {error.strerror}.", file=sys.stderr)


_program: _ProgramTrace | None = None


def trace_program(name: str) -> None:
    global _program
    _program = _ProgramTrace(name)


def succeed_parent() -> None:
    """Write the parent's file from this forked child, as the parent does nothing but wait for it."""
    if _program and _program.owner == str(os.getppid()):
        _program.own()
