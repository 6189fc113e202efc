"""Reads a device's sensors through sysman."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from l0py._errors import DriverError
from l0py.properties import Telemetry
from l0py.raw import zes

_T = TypeVar("_T")
_POWER_INTERVAL = 0.05  # The seconds between two readings of the energy counter.


def read(uuid: str | None, *, with_memory: bool) -> Telemetry:
    found = _if_offered(lambda: _find(uuid))
    if found is None:
        return Telemetry()
    memory = _if_offered(lambda: _memory(*found)) if with_memory else None
    used, size = memory or (None, None)
    return Telemetry(
        memory_used=used,
        memory_size=size,
        frequency_mhz=_if_offered(lambda: _frequency(*found)),
        power_watts=_if_offered(lambda: _power(*found)),
        temperature_celsius=_if_offered(lambda: _temperature(*found)),
    )


def _if_offered(query: Callable[[], _T]) -> _T | None:
    """Return the query's result, or None if it fails.

    Which sensors can be read depends on the device, the kernel's driver and the user's permissions.
    """
    try:
        return query()
    except DriverError:
        return None


def _readings(query: Callable[[Any], _T], parts: list[Any]) -> list[_T | None]:
    """Query each part, with None for those that fail, such as a power domain that has no energy counter."""
    return [_if_offered(partial(query, part)) for part in parts]


def _find(uuid: str | None) -> tuple[Any, int | None] | None:
    """Find the sysman device with this UUID. Return it with the tile's index, or None for a root device."""
    zes.zesInit(0)
    wanted = zes.zes_uuid_t(bytes.fromhex(uuid or ""))
    for driver in zes.zesDriverGet():
        if found := _if_offered(lambda: zes.zesDriverGetDeviceByUuidExp(driver, wanted)):  # noqa: B023
            return found[0], found[2] if found[1] else None
        for device in zes.zesDeviceGet(driver):
            if zes.zesDeviceGetProperties(device).core.uuid.id == wanted.id:
                return device, None
    return None


def _on_tile(parts: list[_T], describe: Callable[[_T], Any], tile: int | None) -> list[_T]:
    if tile is None:
        return parts
    return [part for part in parts if (found := describe(part)).onSubdevice and found.subdeviceId == tile]


def _memory(device: Any, tile: int | None) -> tuple[int, int] | None:
    modules = _on_tile(zes.zesDeviceEnumMemoryModules(device), zes.zesMemoryGetProperties, tile)
    states = [zes.zesMemoryGetState(module) for module in modules]
    size = sum(state.size for state in states)
    return (size - sum(state.free for state in states), size) if size else None


def _frequency(device: Any, tile: int | None) -> float | None:
    domains = _on_tile(zes.zesDeviceEnumFrequencyDomains(device), zes.zesFrequencyGetProperties, tile)
    cores = [each for each in domains if zes.zesFrequencyGetProperties(each).type == zes.ZES_FREQ_DOMAIN_GPU]
    readings = [state.actual for state in _readings(zes.zesFrequencyGetState, cores) if state is not None]
    return max((reading for reading in readings if reading >= 0), default=None)  # Negative means unknown.


def _power(device: Any, tile: int | None) -> float | None:
    domains = _on_tile(zes.zesDeviceEnumPowerDomains(device), zes.zesPowerGetProperties, tile)
    before = _readings(zes.zesPowerGetEnergyCounter, domains)
    time.sleep(_POWER_INTERVAL if domains else 0)
    after = _readings(zes.zesPowerGetEnergyCounter, domains)
    # Domains nest (card, package, tile), so the largest reading is the total. The counters are in microjoules
    # and microseconds, whose ratio is watts.
    return max(
        (
            (last.energy - first.energy) / (last.timestamp - first.timestamp)
            for first, last in zip(before, after, strict=True)
            if first is not None and last is not None
            if last.timestamp > first.timestamp and last.energy >= first.energy
        ),
        default=None,
    )


def _temperature(device: Any, tile: int | None) -> float | None:
    sensors = _on_tile(zes.zesDeviceEnumTemperatureSensors(device), zes.zesTemperatureGetProperties, tile)
    readings = _readings(zes.zesTemperatureGetState, sensors)
    return max((reading for reading in readings if reading is not None), default=None)
