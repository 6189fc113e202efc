"""Run Intel's OpenCL C front end once. This is a child process, since the library exits on some input.

Standard input holds the marshalled arguments of `run`. The module goes to standard output, and the log to
standard error.
"""

import ctypes
import marshal
import sys
from typing import Any

# Positions in the virtual table of opencl-clang's IOCLFEBinaryResult.
_SIZE, _DATA, _LOG = 0, 1, 4


def _ask(result: ctypes.c_void_p, method: int, returns: Any) -> Any:
    table = ctypes.cast(result, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    return ctypes.CFUNCTYPE(returns, ctypes.c_void_p)(table[method])(result)


def run(library: str, source: bytes, headers: dict[bytes, bytes], options: bytes, extra: bytes) -> int:
    strings = ctypes.c_char_p * len(headers)
    result = ctypes.c_void_p()
    status = ctypes.CDLL(library).Compile(
        source,
        strings(*headers.values()),
        ctypes.c_uint(len(headers)),
        strings(*headers),
        None,
        ctypes.c_size_t(0),
        options,
        extra,
        b"300",
        ctypes.byref(result),
    )
    if result:
        sys.stderr.buffer.write(_ask(result, _LOG, ctypes.c_char_p) or b"")
    if status:
        return 1
    data = _ask(result, _DATA, ctypes.c_void_p)
    sys.stdout.buffer.write(ctypes.string_at(data, _ask(result, _SIZE, ctypes.c_size_t)))
    return 0


if __name__ == "__main__":
    sys.exit(run(*marshal.load(sys.stdin.buffer)))
