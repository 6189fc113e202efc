"""The cache folder in which stacks are set up. All checkouts and processes of one user share it."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

# This file marks a folder as complete. Filling a temporary folder and renaming it wouldn't work, because
# conda packages record the path that they are installed at.
_STAMP = ".complete"


class StackError(Exception):
    """A stack can't be set up."""


class UnavailableError(StackError):
    """A stack needs hardware, a program or a download that this machine can't get."""


def folder(name: str, recipe: object) -> Path:
    """Return the cache folder for `name`. Its path includes a hash of `recipe`, so it is never stale."""
    root = Path(os.environ.get("L0PY_STACK_CACHE") or user_cache_path("l0py-stacks"))
    return root.absolute() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"


@contextmanager
def locked(target: Path) -> Iterator[None]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{target}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another process to set up {target}", file=sys.stderr, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        # The commands that `run` starts inherit the lock. So if this process is killed while an installer
        # keeps running, the next set-up waits until the installer has stopped writing.
        os.set_inheritable(lock.fileno(), True)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)


def is_complete(target: Path) -> bool:
    return (target / _STAMP).exists()


def once(target: Path, fill: Callable[[Path], None]) -> Path:
    """Call `fill` to create `target`, unless some process has already done so. Returns `target`."""
    if not is_complete(target):
        with locked(target):
            if not is_complete(target):
                print(f"Setting up {target}", file=sys.stderr, flush=True)
                shutil.rmtree(target, ignore_errors=True)
                fill(target)
                (target / _STAMP).touch()
    return target


def by_hand(action: str, target: Path) -> str:
    """Return the sentence that tells a user how to fill `target` without l0py."""
    return f"To supply them by hand, {action} into {target}, and then create the empty file {_STAMP} there."


def run(*command: str | Path, progress: bool = False) -> str:
    """Run a set-up command and return its output. With `progress`, also echo each line to standard error."""
    words = [str(word) for word in command]
    start = partial(
        subprocess.Popen, words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, close_fds=False
    )
    with start(stderr=subprocess.STDOUT if progress else subprocess.PIPE) as process:
        if progress:
            lines = []
            for line in filter(str.strip, process.stdout or ()):
                print(f"  {line}", end="", file=sys.stderr, flush=True)
                lines.append(line)
            # The cause of a failure is in the last lines.
            output, errors = "".join(lines[-4:] if process.wait() else lines), ""
        else:
            output, errors = process.communicate()
    if process.returncode:
        raise StackError(f"`{shlex.join(words)}` failed:\n{output}{errors}")
    return output
