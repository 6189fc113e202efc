"""Explains why a device can't build a module or run a kernel, which drivers seldom do themselves."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from l0py._errors import (
    ArgumentError,
    BuildError,
    DriverError,
    InvalidModuleError,
    OutOfMemoryError,
    UnsupportedError,
    UnsupportedValueError,
)
from l0py.core.device._device import Device, native_device, require_feature
from l0py.spirv import _adapt, _limits
from l0py.spirv._records import (
    ModuleInfo,
    Signature,
    UnusualForm,
    largest_variable,
    presumed_built_ins,
    unusual_form,
)

if TYPE_CHECKING:
    from l0py.properties import KernelProperties

_T = TypeVar("_T")

# Modules up to this SPIR-V version go to the driver whatever version it reports, because the 2022 driver
# reports 1.2 and builds later ones too.
_ALWAYS_TRIED = (1, 4)
_SYCL_LIBRARY = "__devicelib_"
_ASSERT = ("__assert_fail", "__devicelib_assert_fail")
_MOST_NAMES = 20
_FORMS: dict[UnusualForm, tuple[str, str]] = {
    "array": ("an array by value", "Wrap the array in a struct, or pass a pointer."),
    "bare struct": (
        "a struct that is passed without the ByVal attribute",
        "Have the compiler pass it as a ByVal pointer, or pass its members one by one.",
    ),
    "indirect value": (
        "a value behind a ByVal pointer that is no struct",
        "Wrap the value in a struct, or pass it directly.",
    ),
    "bool vector": ("a vector of bool", "Pass a vector of char."),
    "generic pointer": ("a pointer in the generic address space", "Declare it as a global pointer."),
}


def check_module(device: Device, info: ModuleInfo, label: str) -> None:
    """Refuse a module that the device's compiler can't build, or might crash on."""
    reported = device.module_properties.spirv_version or (0, 0)
    if info.version > max(reported, _ALWAYS_TRIED):
        raise UnsupportedError(
            f"{label} is SPIR-V {info.version[0]}.{info.version[1]}, but {device.name} reports "
            f"{reported[0]}.{reported[1]}. Compile it for an earlier version."
        )
    if (size := largest_variable(info)) > _limits.VARIABLE_SIZE:
        raise InvalidModuleError(
            f"{label} has a variable of {size:,} bytes; the limit is {_limits.VARIABLE_SIZE:,}. "
            "Pass a buffer in its place."
        )
    if any(kernel.esimd for kernel in info.kernels.values()):
        require_feature(device, "esimd", f"{label} needs an Intel GPU.")
    if reason := native_device(device).refusal(_shown_extensions(device, info)):
        raise UnsupportedError(f"{label} can't be built on {device.name}. {reason}")


def may_end_process(device: Device, modules: Sequence[ModuleInfo]) -> bool:
    """Whether a child process has to build these modules, since the driver may exit on their extensions."""
    return any(native_device(device).may_exit_on(_shown_extensions(device, info)) for info in modules)


def _shown_extensions(device: Device, info: ModuleInfo) -> list[str]:
    """The extensions that are left once the module is adapted to the device."""
    hidden = (_adapt.MAXIMUM_REGISTERS, hides_vector_compute(device, info) and _adapt.VECTOR_COMPUTE)
    return [name for name in info.extensions if name not in hidden]


def hides_vector_compute(device: Device, info: ModuleInfo) -> bool:
    """Whether to remove the extension SPV_INTEL_vector_compute, which CPU runtimes refuse.

    The extension belongs to ESIMD, but Triton declares it just to use vectors of unusual lengths, such as one
    element. CPU runtimes can build those.
    """
    used = {"VectorAnyINTEL", "VectorComputeINTEL"}.intersection(info.capabilities)
    return device.type == "cpu" and used == {"VectorAnyINTEL"}


def check_kernel(device: Device, kernel: Signature) -> None:
    """Refuse a kernel that the device can't run. The other kernels of its module stay usable."""
    if problem := size_problem(device, kernel):
        raise UnsupportedValueError(problem)
    if problem := parameter_problem(device, kernel):
        raise UnsupportedError(problem)
    if reason := native_device(device).kernel_refusal(kernel):
        raise UnsupportedError(f"{kernel.name} can't run on {device.name}. {reason}")


def check_local_memory(device: Device, name: str, size: int, log: str) -> None:
    """Refuse a built kernel that uses too much local memory.

    `size` is the driver's figure and not the SPIR-V's, because the compiler can optimize a variable away.
    """
    problem = _local_memory_problem(device, name, size)
    if problem is None:
        return
    if size > device.local_memory_size + native_device(device).spare_local_memory():
        raise BuildError(problem, log)
    warnings.warn(
        f"{problem} It runs only because this driver has some to spare.", RuntimeWarning, stacklevel=4
    )


def parameter_problem(device: Device, kernel: Signature) -> str | None:
    """Why the driver would crash on one of the kernel's parameters or pass it wrongly, or None."""
    for parameter in kernel.parameters:
        if (form := unusual_form(parameter)) and form in native_device(device).mishandled_parameters():
            what, remedy = _FORMS[form]
            return (
                f"{kernel.name} can't run on {device.name}. Its parameter "
                f"{parameter.name or f'#{parameter.index}'} (`{parameter.declaration}`) is {what}, which "
                f"the driver doesn't pass correctly. {remedy}"
            )
    return None


def unresolved(modules: Sequence[ModuleInfo]) -> list[str]:
    """The imports that neither these modules nor the driver define."""
    exports = {name for info in modules for name in info.exports}
    names = [name for info in modules for name in info.imports if name not in exports]
    # Drivers have their built-ins and LLVM's intrinsics, but not SYCL's device libraries.
    return [name for name in names if name.startswith(_SYCL_LIBRARY) or not name.startswith(("__", "llvm."))]


def build_failure(
    device: Device, modules: Sequence[ModuleInfo], label: str, error: BuildError | DriverError
) -> BuildError | DriverError:
    """Return the error for a failed build, naming every likely cause that can be found in the modules."""
    kernels = [kernel for info in modules for kernel in info.kernels.values()]
    sizes = (_local_memory_problem(device, kernel.name, kernel.local_memory_size) for kernel in kernels)
    local = next(filter(None, sizes), None)
    start = f"{label} doesn't build on {device.name}."
    if isinstance(error, DriverError):
        # Intel's GPU driver answers too much local memory with OUT_OF_DEVICE_MEMORY, and no log.
        is_cause = local and isinstance(error, OutOfMemoryError)
        return BuildError(f"{start} {local}") if is_cause else error
    causes = [
        _extension_problem(modules, error.log),
        _import_problem(modules, error.log),
        local,
        next(filter(None, (_arguments_problem(device, kernel) for kernel in kernels)), None),
        next(filter(None, (size_problem(device, kernel) for kernel in kernels)), None),
    ]
    if any("Float64" in info.capabilities for info in modules) and "fp64" not in device.features:
        causes.append("It uses double, which the device lacks.")
    return BuildError(" ".join([start, error.args[0], *filter(None, causes)]), error.log)


def kernel_failure(
    modules: Sequence[ModuleInfo], name: str, error: DriverError, log: str
) -> BuildError | DriverError:
    """Return the error for a kernel that the driver can't create, although it built the modules."""
    problem = _import_problem(modules, log)
    return BuildError(f"{name} can't be linked. {problem}", log) if problem else error


def _extension_problem(modules: Sequence[ModuleInfo], log: str) -> str | None:
    named = re.search(r"uses (?:unknown )?extension '(\w+)'", log)
    if not named or not any(named[1] in info.extensions for info in modules):
        return None
    return (
        f"It uses the SPIR-V extension {named[1]}, which the driver's compiler lacks for this device. "
        "Compile it without that extension."
    )


def _import_problem(modules: Sequence[ModuleInfo], log: str) -> str | None:
    """Name the unresolved imports, or return None if there are none.

    An import's name doesn't show whether the driver defines it, so any import that the log mentions counts.
    """
    mentioned = set(re.findall(r"[\w.$]+", log)).difference(*(info.exports for info in modules))
    imports = [name for info in modules for name in (*info.imports, *presumed_built_ins(info))]
    # Linking can't supply the compiler's own __builtin_IB_ functions, and the log says why one was refused.
    blamed = [name for name in imports if name in mentioned and not name.startswith("__builtin_IB_")]
    names = list(dict.fromkeys(blamed + unresolved(modules)))
    if not names:
        return None
    listed = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        listed += f" and {len(names) - _MOST_NAMES} more"
    problem = f"It imports {listed}: pass the modules that define them as link=[...]."
    if any(name in _ASSERT for name in names):
        problem += (
            " For a SYCL assert, take the module from the linked program, which has that function, "
            "or compile with -DNDEBUG."
        )
    return problem


def _local_memory_problem(device: Device, name: str, size: int) -> str | None:
    if size <= device.local_memory_size:
        return None
    return (
        f"{name} declares {size:,} bytes of local memory, but a group on {device.name} has "
        f"{device.local_memory_size:,}. Make its local arrays smaller, or keep them in global memory."
    )


def _arguments_problem(device: Device, kernel: Signature) -> str | None:
    size, most = sum(each.size for each in kernel.parameters), device.module_properties.max_arguments_size
    if size <= most:
        return None
    return (
        f"The parameters of {kernel.name} take {size:,} bytes, but the device passes at most {most:,}. "
        "Put the largest in a buffer."
    )


def size_problem(device: Device, kernel: Signature) -> str | None:
    """Why the device can't give the kernel the sub-group size that it requires, or None."""
    size = kernel.required_sub_group_size
    if size is None or kernel.esimd or size in device.sub_group_sizes:
        return None
    return f"{kernel.name} requires a sub-group size of {size}, but {available_sizes(device)}"


def available_sizes(device: Device) -> str:
    return f"{device.name} has {', '.join(map(str, device.sub_group_sizes)) or 'none to choose from'}."


def wanted_size(kernel: Signature, sizes: Mapping[str, int]) -> int | None:
    """The sub-group size that the kernel's source requires or the caller asked for, if either did."""
    required = kernel.required_sub_group_size
    wanted = sizes.get(kernel.name, required)
    if required not in (None, wanted):
        raise ArgumentError(
            f"{kernel.name} requires a sub-group size of {required}, but the module was loaded with "
            f"sub_group_size={wanted}. Ask for {required}, or give sizes by kernel name."
        )
    return wanted


def confirm_size(name: str, wanted: int | None, built: KernelProperties, log: str) -> None:
    # A driver has been seen to ignore a required size.
    if wanted and built.sub_group_size not in (None, wanted):
        raise BuildError(
            f"{name} was to have a sub-group size of {wanted}, but the driver built it with "
            f"{built.sub_group_size}.",
            log,
        )


def look_up(what: str, name: object, known: Mapping[str, _T]) -> _T:
    if not isinstance(name, str) or name not in known:
        raise ArgumentError(f"The module has no {what} {name!r}. It has: {', '.join(known) or 'none'}.")
    return known[name]
