"""Removes or rewrites the declarations in a module that the device's driver would fail on."""

from collections import Counter
from collections.abc import Sequence

from l0py._errors import UnsupportedError
from l0py.core.device._device import Device
from l0py.core.program._refusals import hides_vector_compute, parameter_problem
from l0py.spirv import _adapt
from l0py.spirv._records import ModuleInfo


def adapted(device: Device, codes: Sequence[bytes], modules: Sequence[ModuleInfo]) -> list[bytes]:
    """Return the SPIR-V to give the driver for each module. Most modules come back unchanged."""
    problems = {
        name: parameter_problem(device, kernel) for info in modules for name, kernel in info.kernels.items()
    }
    if problems and all(problems.values()):
        raise UnsupportedError(next(iter(problems.values())))
    definitions = Counter(name for info in modules for name in info.globals)
    results = []
    for code, info in zip(codes, modules, strict=True):
        # A single kernel with a parameter that the driver mishandles makes it refuse the whole module, or
        # crash.
        if refused := {name for name in info.kernels if problems[name]}:
            code = _adapt.without_kernels(code, refused)
        # Intel's CPU runtime refuses this capability. The kernel's Signature still has the maximum work-group
        # size that the attribute declared, so launches are checked against it.
        if "KernelAttributesINTEL" in info.capabilities and device.type == "cpu":
            code = _adapt.without_kernel_attributes(code)
        if hides_vector_compute(device, info):
            code = _adapt.without_vector_compute(code)
        if _adapt.MAXIMUM_REGISTERS in info.extensions:
            code = _adapt.without_register_limits(code, annotate=device.type == "gpu")
        # A variable that several modules define has to stay as it is, for the linker to merge.
        variables = {name for name in info.globals if definitions[name] == 1}
        if variables and "SPV_KHR_linkonce_odr" in info.extensions:
            code = _adapt.with_exports(code, variables)
        results.append(code)
    return results
