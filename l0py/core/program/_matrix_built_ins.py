"""Checks a module's calls of Intel's matrix and 2D block built-ins against a device.

Each overload of these OpenCL C built-ins is defined for one sub-group size, and only on devices whose
smallest sub-group size it is. Intel's compiler neither picks that size nor checks it: it silently builds a
matrix product with sub-groups of 32.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping

from l0py.core.device._device import Device, require_feature
from l0py.spirv import _matrix_calls
from l0py.spirv._records import ModuleInfo


def require_features(device: Device, code: bytes, info: ModuleInfo, label: str) -> None:
    """Refuse a module that calls built-ins for hardware that the device lacks."""
    if not device.features.issuperset(_matrix_calls.FEATURES):
        for feature in _matrix_calls.needed_features(code, info):
            remedy = f"{label} uses them. By default, <l0py/matrix.h> takes a plain path on such a device."
            require_feature(device, feature, remedy)


def defined_sizes(device: Device, modules: Iterable[tuple[bytes, ModuleInfo]]) -> dict[str, set[int]]:
    """For each kernel that calls the built-ins, the sub-group sizes that they are defined for."""
    if device.features.isdisjoint(_matrix_calls.FEATURES):
        return {}
    found = (_matrix_calls.sub_group_sizes(code, info) for code, info in modules)
    return {name: sizes for each in found for name, sizes in each.items()}


def default_sizes(device: Device, modules: Iterable[tuple[bytes, ModuleInfo]]) -> dict[str, int]:
    """The sub-group size for each kernel that calls the built-ins and doesn't require a size."""
    smallest = min(device.sub_group_sizes, default=0)
    return {
        name: smallest
        for code, info in modules
        for name, sizes in defined_sizes(device, [(code, info)]).items()
        if smallest in sizes and not info.kernels[name].required_sub_group_size
    }


def warn_if_undefined(device: Device, name: str, size: int | None, defined: Mapping[str, set[int]]) -> None:
    """Warn if the kernel's built-ins are undefined at its sub-group size.

    This is not an error, because the kernel may never reach those calls.
    """
    if name not in defined or size is None:
        return
    smallest = min(device.sub_group_sizes)
    if smallest not in defined[name]:
        problem = (
            f"are for GPUs whose smallest sub-group size is {min(defined[name])}, but that of {device.name} "
            f"is {smallest}. Call the overloads for {smallest}, or use <l0py/matrix.h>."
        )
    elif size != smallest:
        problem = f"need a sub-group size of {smallest} on {device.name}, but it is built with {size}."
    else:
        return
    warnings.warn(
        f"The results of {name} are undefined. Its matrix or 2D block built-ins {problem}",
        RuntimeWarning,
        stacklevel=1,
    )
