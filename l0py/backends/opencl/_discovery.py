"""Finds the OpenCL devices that take SPIR-V."""

import os
import platform
from pathlib import Path

import pyopencl as cl

from l0py._cpu_extra import HOW_TO_INSTALL, find_library
from l0py.backends._device import Discovery
from l0py.backends.opencl._device import Device

_VARIABLE = "OCL_ICD_FILENAMES"
_GET_THE_EXTRA = (
    f"Intel's OpenCL CPU runtime is not installed. {HOW_TO_INSTALL}"
    if platform.machine() == "x86_64"
    else "The `cpu` extra exists only for x86-64. Install a PoCL that takes SPIR-V, such as conda-forge's "
    f"pocl-cpu, and name its libpocl.so in {_VARIABLE}."
)


def _platforms(runtime: Path | None) -> list[cl.Platform]:
    # The loader reads the variable once, at the first query. Children must inherit it as the user left it.
    named = os.environ.get(_VARIABLE)
    if runtime:
        os.environ[_VARIABLE] = os.pathsep.join(filter(None, [named, str(runtime)]))
    try:
        return list({found.int_ptr: found for found in cl.get_platforms()}.values())
    except cl.Error:
        return []
    finally:
        if named is None:
            os.environ.pop(_VARIABLE, None)
        else:
            os.environ[_VARIABLE] = named


def discover() -> Discovery:
    runtime = find_library("libintelocl.so")
    platforms = _platforms(runtime)
    devices: list[Device] = []
    notes: list[str] = []
    for found in platforms:
        try:
            for device in found.get_devices():
                if _takes_spirv(device):
                    devices.append(Device(device))
                else:
                    notes.append(f"The OpenCL device {device.name.strip()} ({found.name}) takes no SPIR-V.")
        except cl.Error as failure:
            notes.append(f"An OpenCL driver could not list its devices: {failure}.")
    if not any(device.is_cpu for device in devices):
        notes.append(
            f"The `cpu` extra's runtime, {runtime}, gave no device. It needs intel-cmplr-lib-rt, and "
            f"if PyOpenCL is used before l0py, that path must be in {_VARIABLE}."
            if runtime
            else _GET_THE_EXTRA
        )
    return Discovery(devices, notes)


def _takes_spirv(device: cl.Device) -> bool:
    try:
        return "SPIR-V" in str(device.il_version)
    except cl.Error:  # The query is unknown before OpenCL 2.1.
        return False
