"""`l0py info`"""

import dataclasses
from typing import Any

import click

import l0py
from l0py.cli._options import json_option
from l0py.cli._output import print_json, print_line, print_table
from l0py.core.device._selection import passed_over

_PLAIN = (
    *("selector", "backend", "name", "type", "driver_version", "api_version", "loader_version"),
    *("memory_size", "local_memory_size", "max_group_size", "sub_group_sizes"),
    *("topology", "recommended", "features", "queue_groups", "properties", "compute_properties"),
    *("module_properties", "memory_properties", "memory_access_properties", "cache_properties"),
    *("image_properties", "external_memory_properties", "pci_properties", "extensions"),
)


@click.command()
@click.option(
    "-d",
    "--device",
    "selector",
    metavar="SELECTOR",
    help="Only the devices that match backend[:type][:index].  [default: $L0PY_DEVICE, else all]",
)
@json_option
def command(selector: str | None, as_json: bool) -> None:
    """Show the devices, best first.

    For each, it prints the topology, the limits and the sensors' readings. --json prints every property.
    """
    # If there are none, device() raises an error that says why.
    devices = l0py.devices(selector) or [l0py.device(selector)]
    reasons = passed_over()
    described: dict[l0py.Device, Any] = {}
    for device in devices:
        try:
            described[device] = _document(device) if as_json else _rows(device)
        except l0py.DriverError as error:
            if device is devices[-1] and not described:
                raise
            reasons.append(f"{device.name} ({device.selector}) can't describe itself: {error}.")
    if as_json:
        print_json(
            {"l0py_version": l0py.__version__, "devices": [*described.values()], "passed_over": reasons}
        )
        return
    for index, (device, rows) in enumerate(described.items()):
        if index:
            click.echo()
        rows = [(label, "unavailable" if value is None else value) for label, value in rows]
        print_table(rows, title=f"{device.name} ({device.selector})")
    for reason in reasons:
        click.echo()
        print_line(f"Passed over: {reason}")


def _document(device: l0py.Device) -> dict[str, Any]:
    return {
        **{name: _as_json(getattr(device, name)) for name in _PLAIN},
        "telemetry": _as_json(device.telemetry()),
        "sub_devices": [_document(part) for part in device.sub_devices],
    }


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _as_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, frozenset):
        return sorted(value)
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def _rows(device: l0py.Device) -> list[tuple[str, object]]:
    topology, sensors = device.topology, device.telemetry()
    api = "Level Zero" if device.backend == "level_zero" else "OpenCL"
    loader = f", loader {device.loader_version}" if device.loader_version else ""
    spirv = device.module_properties.spirv_version
    engines = [f"{group.count} {'compute' if group.compute else 'copy'}" for group in device.queue_groups]
    return [
        ("Driver", f"{device.driver_version} ({api} {device.api_version}{loader})"),
        ("SPIR-V", spirv and f"{spirv[0]}.{spirv[1]}"),
        ("Xe cores", topology.xe_cores),
        ("Vector engines per Xe core", topology.vector_engines_per_xe_core),
        ("Vector engines", topology.vector_engines),
        ("Threads per Xe core", topology.threads_per_xe_core),
        ("Threads per vector engine", topology.threads_per_vector_engine),
        ("Hardware threads", topology.hardware_threads),
        ("Memory", _size(device.memory_size)),
        ("Local memory per group", _size(device.local_memory_size)),
        ("Largest group", device.max_group_size),
        ("Sub-group sizes", " ".join(map(str, device.sub_group_sizes)) or None),
        ("Recommended sub-group size", device.recommended.sub_group_size),
        ("Recommended group size", device.recommended.group_size),
        ("Engines", ", ".join(engines)),
        ("Sub-devices", len(device.sub_devices)),
        ("Memory in use", _size(sensors.memory_used)),
        ("Frequency", _reading(sensors.frequency_mhz, "MHz")),
        ("Power", _reading(sensors.power_watts, "W")),
        ("Temperature", _reading(sensors.temperature_celsius, "°C")),
        ("Features", " ".join(sorted(device.features))),
    ]


def _size(nbytes: int | None) -> str | None:
    if nbytes is None:
        return None
    power = min(3, max(1, (nbytes.bit_length() - 1) // 10))
    return f"{nbytes / 1024**power:.2f} {'KMG'[power - 1]}iB ({nbytes:,} bytes)"


def _reading(value: float | None, unit: str) -> str | None:
    return None if value is None else f"{value:.1f} {unit}"
