"""Finds the devices of each back end, and selects among them."""

import importlib
import os
import re
import threading
from collections.abc import Iterator, Sequence

from l0py._errors import ArgumentError, DeviceNotFoundError
from l0py.backends import _process
from l0py.core.device._device import Device, new_device

# The back ends in order of preference, each with the device type that it lists first.
_BACKENDS = {"level_zero": "gpu", "opencl": "cpu"}
_TITLES = {"level_zero": "Level Zero", "opencl": "OpenCL"}
_TYPES = ("gpu", "cpu", "npu", "fpga", "mca", "accelerator", "other")
_SELECTOR = rf"({'|'.join(_BACKENDS)})(?::({'|'.join(_TYPES)}))?(?::([0-9]{{1,9}}))?"

_lock = threading.RLock()
_found: dict[str, tuple[list[Device], list[str]]] = {}
_passed_over: dict[str, Sequence[str]] = {}


def devices(selector: str | None = None) -> list[Device]:
    """Return the devices that match `selector`, best first. The list is empty if none does.

    A selector has the form `backend[:type][:index]`, such as `level_zero:gpu` or `opencl:cpu:0`, and defaults
    to the environment variable `L0PY_DEVICE`. With neither, every device is listed.
    """
    return sorted(_matches(*_parse(selector)[1:]), key=lambda device: "spirv" not in device.features)


def device(selector: str | None = None) -> Device:
    """Return the best device that matches `selector`.

    A selector has the form `backend[:type][:index]`, such as `level_zero:gpu:1`, and defaults to the
    environment variable `L0PY_DEVICE`. With neither, any device that runs SPIR-V matches, and Level Zero is
    preferred to OpenCL. Level Zero prefers GPUs, and OpenCL prefers CPUs.

    Raises `DeviceNotFoundError` if nothing matches, and `ArgumentError` for a malformed selector. A selector
    never falls back to another back end.
    """
    label, backend, type_, index = _parse(selector)
    for found in _matches(backend, type_, index):
        if backend or "spirv" in found.features:
            return found
    lines = [f"No device matches {label}." if backend else "No device was found that runs SPIR-V."]
    for name in [backend] if backend else _BACKENDS:
        present, notes = _discover(name)
        lines += [f"- {_TITLES[name]}: {other.selector} is {other.name}." for other in present]
        lines += [f"- {_TITLES[name]}: {note}" for note in notes]
    if backend == "level_zero":
        lines.append("Without a selector, l0py falls back to the CPU through OpenCL (the `cpu` extra).")
    raise DeviceNotFoundError("\n".join(lines))


def discovered_devices() -> list[Device]:
    """The root devices of the back ends that have been started so far. This starts no back end."""
    return [root for roots, _ in list(_found.values()) for root in roots]


def passed_over() -> list[str]:
    """The reason why each device or driver was skipped, for the back ends that have been started so far."""
    return [reason for reasons in list(_passed_over.values()) for reason in reasons]


def _parse(selector: str | None) -> tuple[str, str | None, str | None, int | None]:
    label = repr(selector)
    if selector is None:
        selector = os.environ.get("L0PY_DEVICE")
        if not selector:
            return label, None, None, None
        label = f"L0PY_DEVICE={selector!r}"
    match = re.fullmatch(_SELECTOR, selector.strip().lower()) if isinstance(selector, str) else None
    if not match:
        raise ArgumentError(
            f"{label} is not a device selector. Expected backend[:type][:index], such as level_zero:gpu:1, "
            f"with the back end {' or '.join(_BACKENDS)} and a type among {', '.join(_TYPES)}."
        )
    return label, match[1], match[2], None if match[3] is None else int(match[3])


def _matches(backend: str | None, type_: str | None, index: int | None) -> Iterator[Device]:
    for name in [backend] if backend else _BACKENDS:
        matches = [device for device in _discover(name)[0] if type_ in (None, device.type)]
        yield from matches if index is None else matches[index : index + 1]


def _discover(backend: str) -> tuple[list[Device], list[str]]:
    _process.start()
    with _lock:
        if backend not in _found:
            from l0py.core.device._compiler_settings import record_start

            discovery = importlib.import_module(f"l0py.backends.{backend}").discover()
            record_start(backend)
            found: list[Device] = []
            for native in discovery.devices:
                type_ = native.properties().type
                index = sum(other.type == type_ for other in found)
                found.append(new_device(native, backend, f"{backend}:{type_}:{index}"))
            found.sort(key=lambda device: (device.type != _BACKENDS[backend], "spirv" not in device.features))
            _passed_over[backend] = discovery.passed_over
            _found[backend] = found, [*discovery.passed_over, *discovery.notes]
        return _found[backend]
