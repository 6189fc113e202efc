"""Describes an Intel GPU that isn't present, in enough detail to prepare a module for it."""

from typing import NamedTuple

from l0py import properties as records
from l0py._compiler._ocloc import Ocloc
from l0py._errors import UnsupportedError
from l0py.backends.level_zero._device import Device
from l0py.backends.level_zero._versions import NEWEST_API, DriverTraits

_INTEL = 0x8086
_FLOATS = frozenset({"denorm", "inf_nan", "round_to_nearest", "fma"})
# ocloc lists a product's abilities as OpenCL's extensions.
_FEATURES = {
    "cl_khr_fp16": "fp16",
    "cl_khr_fp64": "fp64",
    "cl_intel_bfloat16_conversions": "bfloat16_conversion",
    "cl_intel_subgroup_matrix_multiply_accumulate": "xmx",
    "cl_intel_subgroup_2d_block_io": "block_2d",
}


class _XeCore(NamedTuple):
    vector_engines: int
    threads_per_vector_engine: int
    max_group_size: int
    local_kilobytes: int
    sub_group_sizes: tuple[int, ...]


# The limits of an Xe core as the driver reports them, since ocloc doesn't. The key is the architecture and
# release of the first IP version with that core.
_CORES = {
    (12, 0): _XeCore(16, 7, 512, 64, (8, 16, 32)),  # Xe-LP
    (12, 55): _XeCore(16, 8, 1024, 64, (8, 16, 32)),  # Xe-HPG
    (12, 60): _XeCore(8, 8, 1024, 128, (16, 32)),  # Xe-HPC
    (12, 70): _XeCore(16, 8, 1024, 64, (8, 16, 32)),  # Xe-LPG
    (20, 0): _XeCore(8, 8, 1024, 128, (16, 32)),  # Xe2
    (30, 0): _XeCore(8, 10, 1024, 128, (16, 32)),  # Xe3
    (35, 10): _XeCore(8, 10, 1024, 192, (16, 32)),  # Xe3P-LPG
    (35, 11): _XeCore(8, 8, 1024, 384, (16, 32)),  # Xe3P-XPC
}


class Product(Device):
    """A product that answers the core's queries as the real device would, without calling a driver.

    The same code therefore prepares a module for the product and for the real device, with the same result.
    """

    def __init__(self, ocloc: Ocloc, name: str) -> None:
        self.target = ocloc.target(name)
        architecture, release = divmod(self.target.ip_version >> 14, 256)
        known = [key for key in _CORES if key[0] == architecture and key[1] <= release]
        if not known:
            raise UnsupportedError(
                f"ocloc builds for {name}, but l0py doesn't know the limits of its architecture, "
                f"{architecture}.{release}. Load the SPIR-V on the device itself."
            )
        self._core = _CORES[max(known)]
        self._listed = ocloc.extensions(self.target)
        self._intel_gpu = True
        self.traits = DriverTraits(NEWEST_API, 0, intel_gpu=True)
        self._properties = records.DeviceProperties(
            name=self.target.name,
            type="gpu",
            vendor_id=_INTEL,
            ip_version=self.target.ip_version,
            integrated=False,
            ecc=False,
            clock_mhz=0,
            max_alloc_size=0,
        )

    def features(self) -> frozenset[str]:
        listed = (feature for extension, feature in _FEATURES.items() if extension in self._listed)
        return frozenset({"spirv", "esimd", "linking", *listed})

    def takes_code_for(self, ip_version: int, compiler_build: int) -> bool:
        return ip_version == self.target.ip_version

    def layout(self) -> tuple[int, int, int, int, None]:
        """Report a single Xe core, because their number differs between the cards of one product."""
        return 1, 1, self._core.vector_engines, self._core.threads_per_vector_engine, None

    def compute(self) -> records.ComputeProperties:
        return records.ComputeProperties(
            max_group_size=(most := self._core.max_group_size),
            max_group_shape=(most, most, most),
            max_groups=(2**32 - 1, 2**32 - 1, 2**32 - 1),
            local_memory_size=self._core.local_kilobytes << 10,
            sub_group_sizes=self._core.sub_group_sizes,
        )

    def modules(self) -> records.ModuleProperties:
        return records.ModuleProperties(
            spirv_version=(1, 5),
            fp16=_FLOATS,
            fp32=_FLOATS,
            fp64=_FLOATS if "cl_khr_fp64" in self._listed else frozenset(),
            max_arguments_size=2048,
            printf_buffer_size=4 << 20,
        )
