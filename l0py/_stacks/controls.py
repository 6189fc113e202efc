"""Python access to the fault injection and the counters that the CPU driver exports for tests."""

import ctypes
import os
from pathlib import Path

from .cpu_driver.build import LIBRARY

_OUT_OF_DEVICE_MEMORY = 0x70000003


def library_path() -> str | None:
    """The CPU driver that the loader would open in this environment, if any."""
    drivers = os.environ.get("ZE_ENABLE_ALT_DRIVERS", "").split(",")
    return next((path for path in drivers if Path(path).name == LIBRARY), None)


def _c_name(function: str | None) -> bytes | None:
    """Check a function's name. A misspelt one would match no call, so a test could pass by mistake."""
    if function is None:
        return None
    if not (function.startswith("ze") and hasattr(ctypes.CDLL("libze_loader.so.1"), function)):
        raise ValueError(f"Level Zero has no function {function!r}. Pass a C name, such as 'zeMemFree'.")
    return function.encode()


class CpuDriver:
    """Injects faults into the CPU driver of this process, and reads its counters.

    Functions are given by their C names, such as "zeMemFree"; an unknown name raises `ValueError`. Creating
    this object raises `RuntimeError` unless the process runs on a `cpu-driver` stack.
    """

    def __init__(self) -> None:
        if not (path := library_path()):
            raise RuntimeError(
                "This process is not on the CPU driver. Start it with `l0py stack cpu-driver --`."
            )
        self._library = library = ctypes.CDLL(path)
        for count in ("Violations", "Warnings", "LiveObjects", "Calls"):
            getattr(library, f"l0pyCpuDriver{count}").restype = ctypes.c_uint64
        library.l0pyCpuDriverFail.argtypes = ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint32
        library.l0pyCpuDriverFailed.restype = ctypes.c_char_p

    def fail(self, function: str | None, nth: int = 1, result: int = _OUT_OF_DEVICE_MEMORY) -> None:
        """Make the `nth` call of `function` from now on fail with the error code `result`, once.

        If `function` is None, calls of all functions count. The default error is
        ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY. Only one failure can be pending: this call replaces an earlier
        one, and `nth=0` just cancels it.
        """
        if nth < 0:
            raise ValueError(f"nth is {nth}, but calls are counted from 1.")
        if nth and not 0 < result < 2**32:
            raise ValueError(f"result is {result}. Pass an error, such as ze.ZE_RESULT_ERROR_DEVICE_LOST.")
        self._library.l0pyCpuDriverFail(_c_name(function), nth, result)

    def failed(self) -> str | None:
        """Return the name of the function that the last `fail` hit, or None if it is still pending."""
        name: bytes | None = self._library.l0pyCpuDriverFailed()
        return name.decode() if name else None

    def hang(self) -> None:
        """Hang every device: no more commands start, and a long wait reports the device as lost."""
        self._library.l0pyCpuDriverHang()

    def recover(self) -> None:
        """Cancel a pending failure, and make a lost or hung device work again."""
        self.fail(None, 0)
        self._library.l0pyCpuDriverRecover()

    def calls(self, function: str | None = None) -> int:
        """Return how often this process has called `function`, or all functions together if it is None."""
        return int(self._library.l0pyCpuDriverCalls(_c_name(function)))

    def violations(self) -> int:
        """Return how many times this process has broken one of the driver's rules."""
        return int(self._library.l0pyCpuDriverViolations())

    def warnings(self) -> int:
        """Return how many valid but risky calls this process has made."""
        return int(self._library.l0pyCpuDriverWarnings())

    def live_objects(self) -> int:
        """Return the number of handles and allocations that exist now, not counting the driver's own."""
        return int(self._library.l0pyCpuDriverLiveObjects())
