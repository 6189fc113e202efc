"""Intel Level Zero for Python, with a fallback to OpenCL on the CPU."""

from l0py import spirv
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
    OutOfMemoryError,
    UnsupportedError,
)
from l0py._features import FEATURES
from l0py.core._arguments import Local
from l0py.core._buffer import Buffer
from l0py.core._commands import CommandList, ImmediateList
from l0py.core._context import Context
from l0py.core._device import Device
from l0py.core._event import Event
from l0py.core._image import Image, Sampler
from l0py.core._kernel import BoundKernel, Kernel
from l0py.core._module import Module
from l0py.core._queue import Fence, Queue
from l0py.core._selection import device, devices

__version__ = "0.1.0"

__all__ = [
    "FEATURES",
    "ArgumentError",
    "BoundKernel",
    "Buffer",
    "BuildError",
    "ClosedError",
    "CommandList",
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
    "Local",
    "Module",
    "OutOfMemoryError",
    "Queue",
    "Sampler",
    "UnsupportedError",
    "compile",
    "compile_source",
    "device",
    "devices",
    "include_dir",
    "spirv",
]
