"""The on-disk cache of native binaries.

Each file holds a SHA-256 digest followed by a body. The digest covers the key as well as the body, so a file
that is damaged, renamed or in an older format counts as a miss. For a native binary, the body is the length
of the build log (4 bytes, little-endian), the log, and the binary.
"""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from l0py._errors import ArgumentError
from l0py.core.device._compiler_settings import compiler_settings
from l0py.core.device._device import Device

_FORMAT = 2
_SUFFIX = ".l0bin"
_DIGEST_SIZE = 32
_DEFAULT_MEGABYTES = 512
_FILES_PER_WRITE = 128  # How many files a write examines, on average, to enforce the size limit.


class CacheFile:
    """The bytes that are stored under one key."""

    def __init__(self, key: bytes, prefix: str = "") -> None:
        self._key = key
        self._folder, self._name = _folder(), f"{prefix}{key.hex()}{_SUFFIX}"
        self._path = f"{self._folder}/{self._name}"
        self._limit = _limit()

    def load(self) -> bytes | None:
        try:
            with open(self._path, "rb", buffering=0) as file:
                data = file.read()
                with contextlib.suppress(OSError):
                    os.utime(file.fileno())
        except OSError:
            return None
        digest, body = data[:_DIGEST_SIZE], data[_DIGEST_SIZE:]
        return body if digest == self._digest(body) else None

    def store(self, body: bytes) -> None:
        """Store `body` if possible. A cache that is full, read-only or being cleared raises no error."""
        size = _DIGEST_SIZE + len(body)
        if size > self._limit:
            return
        # The temporary file has the usual suffix, so that it is evicted too if a killed process leaves it
        # behind.
        partial = Path(self._folder, f"partial-{os.urandom(8).hex()}{_SUFFIX}")
        with contextlib.suppress(OSError):
            partial.parent.mkdir(0o700, parents=True, exist_ok=True)
            partial.write_bytes(self._digest(body) + body)
            partial.replace(self._path)
        with contextlib.suppress(OSError):
            self._evict(size)

    def _digest(self, body: bytes) -> bytes:
        return hashlib.sha256(self._key + body).digest()

    def _evict(self, added: int) -> None:
        """Delete the least recently used files until the folder is within its size limit.

        Scanning a large folder is slow, so that is done only about once for each 1/128 of the limit that is
        written. Processes share no counter, so each write scans at random, with a probability proportional to
        its size.
        """
        with os.scandir(self._folder) as listing:
            files = list(itertools.islice(listing, _FILES_PER_WRITE))
            if len(files) == _FILES_PER_WRITE and _random_fraction() * self._limit > added * _FILES_PER_WRITE:
                return
            files += listing
        entries = []
        for file in files:
            if file.name.endswith(_SUFFIX):
                with contextlib.suppress(OSError):
                    status = file.stat()
                    entries.append((file.name == self._name, status.st_mtime_ns, status.st_size, file.path))
        total = 0
        for _, _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._limit:
                with contextlib.suppress(OSError):
                    os.unlink(path)


class CacheEntry(CacheFile):
    """A native binary, with its build log."""

    def __init__(self, device: Device, codes: Sequence[bytes], options: str) -> None:
        """`codes` are the SPIR-V modules, with constants and sub-group sizes already written into them."""
        identity = device.properties
        facts = (
            (_FORMAT, device.backend, device.driver_version, device.api_version, sorted(device.extensions)),
            (identity.name, identity.vendor_id, identity.device_id, identity.ip_version, device.topology),
            compiler_settings(device.backend),
            options,
            [hashlib.sha256(code).hexdigest() for code in codes],
        )
        super().__init__(hashlib.sha256(ascii(facts).encode()).digest())

    def read(self) -> tuple[bytes, str] | None:
        """Return the binary and its build log, or None on a miss."""
        if (body := self.load()) is None:
            return None
        end = 4 + int.from_bytes(body[:4], "little")
        return body[end:], body[4:end].decode()

    def write(self, binary: bytes, log: str) -> None:
        text = log.encode()
        self.store(len(text).to_bytes(4, "little") + text + binary)


def _random_fraction() -> float:
    """A random number from 0 to 1. Using the `random` module would disturb a program's seeded sequence."""
    return int.from_bytes(os.urandom(4), "little") / 2**32


def is_enabled() -> bool:
    return os.environ.get("L0PY_CACHE") != "0"


def _folder() -> str:
    if folder := os.environ.get("L0PY_CACHE_DIR"):
        return folder
    import platformdirs

    return f"{platformdirs.user_cache_dir('l0py')}/binaries"


def _limit() -> int:
    text = os.environ.get("L0PY_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    try:
        return int(float(text) * 2**20)
    except (ValueError, OverflowError):
        raise ArgumentError(f"L0PY_CACHE_MB is a number of megabytes, but is set to {text!r}.") from None
