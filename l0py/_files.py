"""Writes output files."""

import os
from pathlib import Path


def write_file(path: Path, data: bytes) -> None:
    """Write a file that appears whole or not at all."""
    if path.exists() and not path.is_file():
        # Renaming over a pipe or /dev/null would replace it.
        try:
            path.write_bytes(data)
        except OSError as error:
            error.filename = str(path)
            raise
        return
    target = path.resolve()
    partial = target.with_name(f".l0py-{os.urandom(8).hex()}")
    try:
        partial.write_bytes(data)
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if partial.exists():
            partial.unlink()


def check_writable(path: Path) -> None:
    """Raise what `write_file` would, before the work whose result would be lost."""
    if path.is_dir():
        path.open("wb").close()
    elif path.is_file() or not path.exists():
        trial = path.resolve().with_name(f".l0py-{os.urandom(8).hex()}")
        try:
            trial.touch()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        trial.unlink()
