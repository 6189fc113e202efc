"""What each stack is made of, and the environment that selects it."""

import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import cache, hardware, loader
from .cache import StackError, UnavailableError
from .conda import Environment
from .cpu_driver.build import LIBRARY, build, compiler
from .debian import Packages
from .loader import CURRENT, OF_2022, X86_64, headers
from .prefix import SEARCH_PATHS

# PoCL comes from conda-forge, because Debian 12's build can't load SPIR-V.
POCL = Environment("pocl", "pocl-cpu=7.1")

# The products that capture mode can imitate, each with its slices x sub-slices per slice x vector engines per
# sub-slice.
PRODUCTS = {
    "tgllp": "1x6x16",
    "acm-g10": "8x4x16",
    "pvc": "4x16x8",
    "mtl-h": "2x4x16",
    "bmg-g21": "5x4x8",
    "lnl-m": "2x4x8",
    "nvl-p": "2x4x8",
}
PRODUCTS_OF_2022 = ("tgllp", "acm-g10", "pvc")

# Turns on the loader's validation layer. The 2022 stacks don't use this, because that loader rejects flags
# that drivers accept. The handle lifetime check is never turned on: it rejects every append to an immediate
# list.
VALIDATION = {"ZE_ENABLE_VALIDATION_LAYER": "1", "ZE_ENABLE_PARAMETER_VALIDATION": "1"}

Variables = Mapping[str, str]


@dataclass
class Settings:
    identity: dict[str, str | Path | None]
    """The variables that define the stack, which override the caller's. A value of None unsets one."""
    defaults: dict[str, str] = field(default_factory=dict)
    """Variables that are set only if the caller's environment lacks them."""
    prefix: Path | None = None
    """A folder of libraries and headers, which goes ahead of the caller's search paths."""

    def apply(self, caller: Variables) -> dict[str, str]:
        kept = {key: value for key, value in caller.items() if key not in self.identity}
        added = {key: value for key, value in self.defaults.items() if key not in kept}
        added |= {key: str(value) for key, value in self.identity.items() if value is not None}
        if self.prefix:
            added["L0PY_STACK_PREFIX"] = str(self.prefix)
            for key, part in SEARCH_PATHS.items():
                added[key] = os.pathsep.join(filter(None, [str(self.prefix / part), kept.get(key)]))
        return kept | added | {"L0PY_STACK_VARIABLES": " ".join(added)}


class Stack(NamedTuple):
    """A stack's description and its two functions, both of which take the caller's environment."""

    summary: str
    check: Callable[[Variables], bool]
    """Tells whether all parts are present, without fetching. Raises UnavailableError if one can't be had."""
    set_up: Callable[[Variables], Settings]


def _require_x86_64(part: str) -> None:
    if not X86_64:
        raise UnavailableError(
            f"{part} exists only for x86-64, and this machine is {platform.machine()}. "
            "Use the stacks pocl and cpu-driver, which runs over PoCL here."
        )


def _intel_cpu_runtime() -> Path:
    from l0py._cpu_extra import HOW_TO_INSTALL, find_library

    _require_x86_64("Intel's OpenCL CPU runtime")
    if library := find_library("libintelocl.so"):
        return library
    raise UnavailableError(f"needs Intel's OpenCL CPU runtime. {HOW_TO_INSTALL}")


def _pocl_runtime() -> Path:
    return POCL.installed() / "lib/libpocl.so"


def _opencl(library: Path | None) -> Settings:
    return Settings(
        {
            # If a library is named, it is CPU device 0: l0py lists the `cpu` extra's runtime after it.
            "L0PY_DEVICE": "opencl:cpu:0" if library else "opencl:cpu",
            "OCL_ICD_FILENAMES": library,
            # An empty folder hides the system's drivers, one of which could be a CPU too.
            "OCL_ICD_VENDORS": cache.once(cache.folder("no-vendors", None), Path.mkdir),
        }
    )


def _level_zero(prefix: Path, driver: Path) -> Settings:
    identity: dict[str, str | Path | None] = {"L0PY_DEVICE": "level_zero", "L0PY_ZE_INCLUDE": headers()}
    return Settings(identity | {"ZE_ENABLE_ALT_DRIVERS": driver}, prefix=prefix)


def _installed_runtime(caller: Variables) -> str | Path | None:
    """Return the OpenCL library for the CPU driver to run on, or None if PoCL must be fetched for it."""
    try:
        return caller.get("L0PY_CPU_DRIVER_OPENCL") or _intel_cpu_runtime()
    except UnavailableError:
        return None


def _cpu_driver_folder() -> Path:
    return cache.folder("cpu-driver", (__file__, headers()))


def _require_compiler() -> None:
    if not shutil.which(program := compiler()[0]):
        raise UnavailableError(
            f"needs a C++17 compiler to build the CPU driver, and {program} is not on PATH. "
            "Install g++ or clang, or name a compiler in CXX."
        )


def _check_cpu_driver(caller: Variables) -> bool:
    has_loader = loader.check_loader()
    try:
        has_runtime = bool(_installed_runtime(caller)) or POCL.check()
    except UnavailableError as error:
        from l0py._cpu_extra import HOW_TO_INSTALL

        raise UnavailableError(
            f"needs an OpenCL runtime. {HOW_TO_INSTALL} Or name a runtime's library in "
            f"L0PY_CPU_DRIVER_OPENCL. To use PoCL, it {error}"
        ) from None
    built = has_loader and any(_cpu_driver_folder().glob(f"*/{LIBRARY}"))
    if not built:
        _require_compiler()
    return built and has_runtime


def _cpu_driver(identity: dict[str, str], defaults: dict[str, str], caller: Variables) -> Settings:
    runtime = _installed_runtime(caller) or _pocl_runtime()
    try:
        driver = build(headers(), _cpu_driver_folder(), sanitize=caller.get("L0PY_STACK_SANITIZE") == "1")
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        _require_compiler()
        raise StackError("the CPU driver did not compile. Name another C++17 compiler in CXX.") from error
    settings = _level_zero(loader.loader_prefix(), driver)
    settings.identity |= {"L0PY_CPU_DRIVER_API": None, **identity}
    settings.defaults |= {**VALIDATION, "L0PY_CPU_DRIVER_OPENCL": str(runtime), **defaults}
    return settings


def _cpu_driver_stack(summary: str, identity: dict[str, str], **defaults: str) -> Stack:
    return Stack(summary, _check_cpu_driver, partial(_cpu_driver, identity, defaults))


def _check_capture(packages: Packages, _: Variables) -> bool:
    _require_x86_64("Intel's GPU driver")
    return all([loader.check_debian(packages), loader.check_loader()])


def _capture(packages: Packages, product: str, _: Variables) -> Settings:
    prefix = loader.gpu_driver_prefix(packages)
    settings = _level_zero(prefix, prefix / "lib/libze_intel_gpu.so.1")
    settings.identity |= {
        "NEOReadDebugKeys": "1",
        "SetCommandStreamReceiver": "1",
        "ProductFamilyOverride": product,
    }
    settings.defaults |= {
        "HardwareInfoOverride": PRODUCTS[product],
        "AUBDumpCaptureFileName": os.devnull,
        "NEO_CACHE_PERSISTENT": "0",
    }
    if packages is CURRENT:
        # This driver crashes in capture mode without the last two.
        settings.defaults |= {**VALIDATION, "UseAubStream": "0", "UseExternalAllocatorForSshAndDsh": "0"}
    return settings


def _capture_stack(age: str, packages: Packages, product: str) -> Stack:
    summary = f"Intel's {age} GPU driver in capture mode; nothing executes"
    return Stack(summary, partial(_check_capture, packages), partial(_capture, packages, product))


def _hardware(caller: Variables) -> Settings:
    chosen = caller.get("L0PY_DEVICE", "")
    identity: dict[str, str | Path | None] = {
        "L0PY_DEVICE": chosen if chosen.startswith("level_zero:gpu") else "level_zero:gpu",
        # Either of these would let a stand-in driver pass for the machine's GPU.
        "ZE_ENABLE_ALT_DRIVERS": None,
        "SetCommandStreamReceiver": None,
    }
    return Settings(identity, dict(VALIDATION))


def _check_hardware(caller: Variables) -> bool:
    if reason := hardware.why_no_gpu(_hardware(caller).apply(caller)):
        raise UnavailableError(reason)
    return True


STACKS = {
    "cpu-driver": _cpu_driver_stack("a strict Level Zero driver that executes on the CPU", {}),
    "cpu-driver:gpu": _cpu_driver_stack(
        "the CPU driver as a GPU, as lenient as Intel's",
        {"L0PY_CPU_DRIVER_MODE": "gpu"},
        ZE_ENABLE_VALIDATION_LAYER="0",  # The layer refuses the wrong `stype` that this mode accepts.
    ),
    "cpu-driver:serial": _cpu_driver_stack(
        "the CPU driver with one ring for each engine, as on a GPU",
        {"L0PY_CPU_DRIVER_ENGINES": "serial"},
        L0PY_CPU_DRIVER_QUIRKS="dropped_waits,dead_lists",
    ),
    "cpu-driver:1.3": _cpu_driver_stack("the CPU driver at API 1.3", {"L0PY_CPU_DRIVER_API": "1.3"}),
    **{f"intel:{product}": _capture_stack("current", CURRENT, product) for product in PRODUCTS},
    **{f"intel-2022:{product}": _capture_stack("2022", OF_2022, product) for product in PRODUCTS_OF_2022},
    "hardware": Stack("this machine's GPU and driver, with the validation layer", _check_hardware, _hardware),
    # This stack doesn't name the runtime's library, so that l0py has to find it as it does for a user.
    "opencl": Stack(
        "l0py's OpenCL back end on Intel's CPU runtime",
        lambda _: bool(_intel_cpu_runtime()),
        lambda _: _opencl(None),
    ),
    "pocl": Stack(
        "l0py's OpenCL back end on PoCL", lambda _: POCL.check(), lambda _: _opencl(_pocl_runtime())
    ),
}
NAMES = tuple(STACKS)


def _find(name: str) -> Stack:
    if name not in STACKS:
        raise StackError(f"no such stack. Choose from: {', '.join(NAMES)}.")
    return STACKS[name]


def without_stack(environment: Variables) -> dict[str, str]:
    """Return the environment without the settings that an enclosing stack added to it."""
    added = {"L0PY_STACK", "L0PY_STACK_VARIABLES", *environment.get("L0PY_STACK_VARIABLES", "").split()}
    own = {key: value for key, value in environment.items() if key not in added}
    if prefix := environment.get("L0PY_STACK_PREFIX"):
        for key, part in SEARCH_PATHS.items():
            folders = environment.get(key, "").split(os.pathsep)
            own.pop(key, None)
            if rest := os.pathsep.join(folder for folder in folders if folder != str(Path(prefix, part))):
                own[key] = rest
    return own


def check(name: str, caller: Variables) -> bool:
    """Tell whether a stack's parts are already present. Raises UnavailableError if it can't run here."""
    return _find(name).check(without_stack(caller))


def prepare(name: str, caller: Variables) -> dict[str, str]:
    """Set a stack up, and return the caller's environment with the stack's settings."""
    stack, own = _find(name), without_stack(caller)
    stack.check(own)
    return stack.set_up(own).apply(own) | {"L0PY_STACK": name}
