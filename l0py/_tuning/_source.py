"""The code that a sweep builds: one module, or an OpenCL C file that is compiled for each set of macros."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from l0py._compiler import _request, compile_text
from l0py._compiler._macros import macro_text
from l0py._errors import ArgumentError, BuildError, Error
from l0py._names import find_kernel
from l0py.spirv import ModuleInfo, Signature, _reflect, _source

if TYPE_CHECKING:
    from l0py.spirv._source import Source

Folders: TypeAlias = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

_MOST_KEPT = 256
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n]+)[">]')


class Compiled(NamedTuple):
    code: bytes
    info: ModuleInfo
    signature: Signature


class KernelSource:
    """The file that holds the kernel being tuned.

    If the file were edited during a sweep, the results would mix the times of two kernels. So it is read only
    once. The compiler reads headers itself, each time, so an edit to a header ends the sweep with an error.
    """

    def __init__(
        self, source: Source, kernel: str, include_dirs: Folders = (), fp64: bool = False, options: str = ""
    ) -> None:
        self._kernel, self.fp64, self.options = kernel, bool(fp64), options
        self._folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
        self._data, self.label = _source.read_bytes(source)
        self.is_text = _source.is_opencl_c(self._data, self.label)
        self.digest = self._present_digest()
        self._outcome = functools.lru_cache(_MOST_KEPT)(self._compile)

    def compiled(self, defines: Mapping[str, Any]) -> Compiled | Error:
        """Return the module for these macros, or the error that compiling it gave."""
        if not self.is_text and (defines or self._folders or self.fp64 or self.options):
            raise ArgumentError(
                f"Macros and compiler settings are for OpenCL C, but {self.label} is already compiled. "
                "Pass the path of its .cl file, or sweep its specialization constants."
            )
        return self._outcome(tuple((name, macro_text(value)) for name, value in defines.items()))

    def first_compiled(self, macro_sets: Iterable[Mapping[str, Any]]) -> Compiled:
        """Return the module for the first set of macros that compiles."""
        errors = []
        for defines in macro_sets:
            if isinstance(outcome := self.compiled(defines), Compiled):
                return outcome
            errors.append(outcome)
        raise errors[0] if errors else ArgumentError("`where` accepts none of the configurations.")

    def compile_ahead(self, macro_sets: Sequence[Mapping[str, Any]]) -> None:
        """Compile these in parallel. Threads suffice, because the compiler runs in child processes."""
        distinct = {repr(defines): defines for defines in macro_sets}
        if len(distinct) > 1:
            with ThreadPoolExecutor(len(distinct)) as pool:
                list(pool.map(self.compiled, distinct.values()))

    def _compile(self, defines: tuple[tuple[str, str], ...]) -> Compiled | Error:
        code = self._data
        try:
            if self.is_text:
                code = compile_text(code, self.label, dict(defines), self._folders, self.fp64, self.options)
            code = _source.named(code, self.label)
            info = _reflect.parse(*_source.read(code))
            return Compiled(code, info, info.kernels[find_kernel(info.kernels, self._kernel)])
        except Error as error:
            return error
        finally:
            if self.is_text and self._present_digest() != self.digest:
                raise Error(f"A header of {self.label} changed during the sweep. Restore it, or start anew.")

    def _present_digest(self) -> str:
        """Hash the file and the current contents of the user's headers that it may include, at any depth.

        A header is hashed in every folder that has it, because the front ends search folders in different
        orders.
        """
        digest = hashlib.sha256(self._data)
        if not self.is_text:
            return digest.hexdigest()
        # The options can add include folders. The last folder holds l0py's own headers, and is skipped.
        request = _request.make(self._data, self.label, {}, self._folders, "", self.fp64, self.options, False)
        pending, seen = [(Path(self.label), self._data)], set()
        for path, text in pending:
            for name in _INCLUDE.findall(text):
                for folder in (path.parent, Path(self.label).parent, *request.folders[:-1]):
                    with contextlib.suppress(OSError, ValueError):
                        header = Path(folder, os.fsdecode(name)).resolve()
                        if header not in seen and header.is_file():
                            seen.add(header)
                            pending.append((header, header.read_bytes()))
                            digest.update(hashlib.sha256(pending[-1][1]).digest())
        return digest.hexdigest()


def first_complaint(error: Error) -> str:
    """Summarize an error in one line for a table, with the compiler's first error message if it has one."""
    lines = error.log.splitlines() if isinstance(error, BuildError) else []
    summary = str(error).partition("\n")[0]
    return " ".join([summary, *[line.strip() for line in lines if "error" in line][:1]])
