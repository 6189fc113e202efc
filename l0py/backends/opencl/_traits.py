"""What the back end's contexts, modules and kernels need to know of a device."""

import os
from functools import cached_property

import pyopencl as cl

from l0py.backends._device import NativeDevice
from l0py.backends.opencl import _driver
from l0py.backends.opencl._budget import MemoryBudget
from l0py.backends.opencl._commands import KeepAlive

NVIDIA = 0x10DE
_SUB_GROUP_SIZES = 0x4108


class DeviceTraits(NativeDevice):
    """The facts that the back end itself needs. Its subclass Device answers the core's queries."""

    def __init__(self, device: cl.Device) -> None:
        self.cl = device
        self._keep_alive = KeepAlive(device)
        self.handle = device.int_ptr
        self.driver_handle = device.platform.int_ptr
        self.driver_version = device.driver_version
        self.api_version = device.version.split()[1]
        self.extensions = frozenset(device.extensions.split())
        self.name = device.name.strip()
        self.is_cpu = bool(device.type & cl.device_type.CPU)
        self.is_pocl = device.platform.name == "Portable Computing Language"
        self.is_pocl_cuda = self.is_pocl and not self.is_cpu and device.vendor_id == NVIDIA
        # PoCL ends the process on a pattern that CUDA has no memset for.
        self.widest_fill = 4 if self.is_pocl_cuda else 128
        # How many commands a stream submits before it waits for them. Intel's CPU runtime runs them on the
        # thread that waits, so a wait is cheap, and the memory of a few commands stays in the cache.
        self.queue_depth = 16 if self.is_cpu and not self.is_pocl else 256
        self.compute_units = device.max_compute_units
        x, y, z = device.max_work_item_sizes[:3]
        self.max_group_shape = x, y, z
        self.memory_size = device.global_mem_size
        self.budget = MemoryBudget(self.memory_size)
        svm = self.query_number(cl.device_info.SVM_CAPABILITIES) or 0
        # Only on a CPU is the process's memory the device's own. PoCL's SVM on NVIDIA is managed memory.
        self.addressable = (
            self.is_cpu
            and bool(svm & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)
            and os.environ.get("_L0PY_PLAIN_BUFFERS") != "1"
        )

    def query_number(self, name: int) -> int | None:
        return _driver.number("clGetDeviceInfo", self.handle, name)

    @cached_property
    def sub_group_sizes(self) -> tuple[int, ...]:
        if self.query_number(cl.device_info.VENDOR_ID) == NVIDIA:
            return (32,)
        listed = memoryview(_driver.query("clGetDeviceInfo", self.handle, _SUB_GROUP_SIZES) or b"").cast("L")
        # PoCL lists every size from 0 to 4095, and computes garbage with the odd ones.
        return tuple(sorted(size for size in listed if not self.is_pocl or size in (4, 8, 16, 32, 64)))
