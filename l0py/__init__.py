"""Intel Level Zero for Python, with a fallback to OpenCL on the CPU."""

import os as _os
import typing as _typing

from l0py import _hints, _pickles, spirv
from l0py._compiler import compile_file as compile
from l0py._compiler import compile_source, include_dir
from l0py._errors import (
    ArgumentError,
    BuildError,
    ClosedError,
    DeviceLostError,
    DeviceNotFoundError,
    DriverError,
    Error,
    InvalidModuleError,
    KernelError,
    OutOfMemoryError,
    UnsupportedError,
    WaitTimeoutError,
)
from l0py._features import FEATURES
from l0py.core._context import Context
from l0py.core.commands._lists import CommandList, Commands, ImmediateList
from l0py.core.commands._mutable import LaunchNode, MutableList
from l0py.core.commands._queue import Queue
from l0py.core.device._device import Device
from l0py.core.device._selection import device, devices
from l0py.core.memory._buffer import Buffer
from l0py.core.memory._image import Image, Sampler
from l0py.core.memory._pool import Pool
from l0py.core.program._arguments import Local
from l0py.core.program._kernel import BoundKernel, Kernel
from l0py.core.program._module import Module
from l0py.core.sync._event import Event
from l0py.core.sync._fence import Fence

if _typing.TYPE_CHECKING:
    from l0py._building import build
    from l0py._tracing import trace, trace_range
    from l0py._tuning._load import load_tuned
    from l0py._tuning._results import Tuning
    from l0py._tuning._sweep import tune
    from l0py._tuning._trials import Configuration, Trial
else:
    # Imported at first use, so that `import l0py` doesn't pay for them.
    _LATE = {
        "Configuration": "l0py._tuning._trials",
        "Trial": "l0py._tuning._trials",
        "Tuning": "l0py._tuning._results",
        "build": "l0py._building",
        "load_tuned": "l0py._tuning._load",
        "trace": "l0py._tracing",
        "trace_range": "l0py._tracing",
        "tune": "l0py._tuning._sweep",
    }

    def __getattr__(name):
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_LATE[name]), name)

    def __dir__():
        return [*globals(), *_LATE]


_pickles.register()
_hints.clear_annotations(
    BoundKernel, Buffer, Commands, Event, Fence, Kernel, LaunchNode, Local, MutableList, Pool, Queue
)

if _os.environ.get("L0PY_TRACE"):
    from l0py import _tracing

    _tracing.trace_program(_os.environ["L0PY_TRACE"])

__version__ = "0.2.0"

__all__ = [
    "FEATURES",
    "ArgumentError",
    "BoundKernel",
    "Buffer",
    "BuildError",
    "ClosedError",
    "CommandList",
    "Commands",
    "Configuration",
    "Context",
    "Device",
    "DeviceLostError",
    "DeviceNotFoundError",
    "DriverError",
    "Error",
    "Event",
    "Fence",
    "Image",
    "ImmediateList",
    "InvalidModuleError",
    "Kernel",
    "KernelError",
    "LaunchNode",
    "Local",
    "Module",
    "MutableList",
    "OutOfMemoryError",
    "Pool",
    "Queue",
    "Sampler",
    "Trial",
    "Tuning",
    "UnsupportedError",
    "WaitTimeoutError",
    "build",
    "compile",
    "compile_source",
    "device",
    "devices",
    "include_dir",
    "load_tuned",
    "spirv",
    "trace",
    "trace_range",
    "tune",
]
