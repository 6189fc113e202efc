"""Writes output files, so that a failure leaves every file as it was."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from l0py._errors import ArgumentError


def write_file(path: Path, data: bytes) -> None:
    """Write a file that appears whole or not at all."""
    write_files({path: data})


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write several files, of which none changes unless all could be written.

    Each is written in full beside its destination, and only then are they all renamed. A symbolic link is
    followed, and a file that is replaced keeps its permissions. A pipe, a device or an open descriptor such
    as /dev/stdout can't be replaced, so it is written in place, just before the renames.
    """
    targets = _targets(list(contents))
    with contextlib.ExitStack() as cleanup:
        drafts = {}
        for path, target in targets.items():
            with _errors_naming(path):
                drafts[path] = cleanup.enter_context(_draft(target, contents[path]))
        for path in (path for path in contents if path not in targets):
            descriptor = _descriptor(path)
            # Duplicate the descriptor: opening /dev/stdout again would truncate a file that the shell appends
            # to.
            with _errors_naming(path), open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                file.write(contents[path])
        for path, draft in drafts.items():
            with _errors_naming(path):
                draft.replace(targets[path])


def check_writable(*paths: Path) -> None:
    """Raise the error that `write_files` would for these paths. Call it before long work, to fail early."""
    for path, target in _targets(list(paths)).items():
        with _errors_naming(path), _draft(target, b""):
            pass


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or an open descriptor."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def is_standard_output(path: Path) -> bool:
    return _descriptor(path) == 1


def _targets(paths: list[Path]) -> dict[Path, Path]:
    """Map each path to the regular file that it resolves to. Streams are checked but left out."""
    owners: dict[Path, Path] = {}
    for path in paths:
        with _errors_naming(path):
            with contextlib.suppress(FileNotFoundError):
                if stat.S_ISDIR(path.stat().st_mode):
                    raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
                # A rename would replace a read-only file, but its owner made it read-only to protect it.
                if _descriptor(path) is None and not os.access(path, os.W_OK):
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            if is_stream(path):
                continue
            target = path.resolve()
        if target in owners:
            raise ArgumentError(f"Two outputs would go to {target}. Give each a file of its own.")
        owners[target] = path
    return {path: target for target, path in owners.items()}


def _descriptor(path: Path) -> int | None:
    """The descriptor of this process that the path names, as /dev/stdout and /dev/fd/3 do."""
    if not path.exists():
        return None
    while path.is_symlink():
        if path.parent.resolve() == Path("/proc/self/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None


@contextlib.contextmanager
def _draft(target: Path, data: bytes) -> Iterator[Path]:
    """Write `data` to a temporary file beside `target`. On exit, remove the file unless it was renamed."""
    draft = target.with_name(f".l0py-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                old = target.stat()
                # Only root can change a file's owner, and FAT has no owners or modes.
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                with contextlib.suppress(OSError):
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
            file.write(data)
            file.flush()
            if data:
                os.fsync(file.fileno())  # A network file system reports a full disk only now.
        yield draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
