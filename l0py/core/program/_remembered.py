"""Caches the result of validating a SPIR-V module, so that loading the same bytes again skips the work.

The key covers the module's bytes and the source of `l0py.spirv`, so a change to the validator invalidates
every record. Only valid modules are recorded. Checks that depend on the device or on the arguments of
`load_module` still run at every load.
"""

import contextlib
import functools
import hashlib
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from l0py.core.program import _cache
from l0py.spirv import _reflect
from l0py.spirv._records import ModuleInfo

_FORMAT = 1
_PROTOCOL = 5
_FOREIGN_CLASSES = {("numpy", "dtype"), ("ml_dtypes", "bfloat16")}


class _RecordReader(pickle.Unpickler):
    """Unpickles the classes of `l0py.spirv` and dtypes only, so that a cache file can't run other code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _FOREIGN_CLASSES:
            return super().find_class(module, name)
        if f"{module}.".startswith("l0py.spirv.") and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a module's record.")


@functools.cache
def _validator_digest() -> bytes:
    folder = Path(_reflect.__file__).parent
    digest = hashlib.sha256(f"{_FORMAT} {np.__version__}".encode())
    for path in sorted([*folder.glob("*.py"), *folder.glob("_generated/*.py")]):
        digest.update(path.read_bytes())
    return digest.digest()


def parse(code: bytes, label: str) -> ModuleInfo:
    """Return the result of `_reflect.parse`, from the cache if it is there."""
    file = _cache.CacheFile(hashlib.sha256(_validator_digest() + code).digest(), "checked-")
    if body := file.load():
        with contextlib.suppress(pickle.UnpicklingError):
            remembered: ModuleInfo = _RecordReader(io.BytesIO(body)).load()
            return remembered
    info = _reflect.parse(code, label)
    with contextlib.suppress(RecursionError):  # A module's types can nest too deeply for pickle.
        file.store(pickle.dumps(info, _PROTOCOL))
    return info
