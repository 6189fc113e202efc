"""Reads a kernel's register count and assembly from the machine code of an Intel GPU."""

import dataclasses

from l0py._compiler import _zebin
from l0py._errors import UnsupportedError
from l0py.backends._interface import NativeKernel, NativeModule
from l0py.core.device._device import Device, is_intel_gpu
from l0py.properties import KernelProperties


def _is_readable(device: Device) -> bool:
    return is_intel_gpu(device) and "native_binaries" in device.features


def figures(device: Device, module: NativeModule) -> dict[str, _zebin.KernelFigures]:
    """The compiler's figures by kernel name, read from the binary since Level Zero lacks some."""
    return _zebin.kernels(module.binary()) if _is_readable(device) else {}


def with_registers(properties: KernelProperties, found: _zebin.KernelFigures | None) -> KernelProperties:
    if found is None:
        return properties
    return dataclasses.replace(
        properties, registers=found.registers, threads_per_vector_engine=found.threads_per_vector_engine
    )


def assembly(device: Device, kernel: NativeKernel, name: str) -> str:
    binary = kernel.module_binary() if _is_readable(device) else b""
    if name not in _zebin.kernels(binary):
        raise UnsupportedError(
            f"{name} has no assembly to show on {device.name}. That takes an Intel GPU with a driver from "
            "2023 or later. Without one, use: l0py inspect FILE --target PRODUCT --asm"
        )
    from l0py._compiler import _ocloc  # Imported here, so that loading a module doesn't pay for it.

    return _ocloc.find().assembly(binary, name)
