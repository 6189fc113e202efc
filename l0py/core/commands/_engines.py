"""Chooses a device's engine, and makes immediate lists on it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from l0py._errors import UnsupportedValueError
from l0py.core._state import ContextState
from l0py.core.commands._lists import ImmediateList, drain, new_list
from l0py.core.device._device import Device, native_device

if TYPE_CHECKING:
    from l0py.properties import QueueGroup

Engine: TypeAlias = "Literal['compute', 'copy'] | QueueGroup"


def engine_group(device: Device, engine: Engine) -> QueueGroup:
    if engine == "copy" and "copy_engine" not in device.features:
        engine = "compute"
    for group in device.queue_groups:
        if engine in (group, "compute" if group.compute else "copy" if group.copy else group):
            return group
    raise UnsupportedValueError(
        f'engine is "compute", "copy" or one of the queue_groups of {device.name}, but got {engine!r}.'
    )


def new_immediate_list(
    state: ContextState,
    device: Device,
    group: QueueGroup,
    index: int = 0,
    priority: str = "normal",
    in_order: bool = True,
    name: str = "",
    copies_only: bool = False,
) -> ImmediateList:
    native = state.native.create_immediate_list(native_device(device), group, index, priority, in_order)
    return new_list(
        ImmediateList, native, state.scope, state.bit(device), device, group, in_order, name, copies_only
    )


class BlockingCopier:
    """Runs the copies and fills of `numpy()`, `from_numpy()` and `zeros()` on private immediate lists.

    Each context has one.
    """

    def __init__(self) -> None:
        self._lists: dict[tuple[Device, int], ImmediateList] = {}

    def _list(self, state: ContextState, device: Device, image: bool) -> ImmediateList:
        # Prefer the copy engine, which stays free while the user's own work occupies the compute engine.
        group = engine_group(device, "compute" if image else "copy")
        key = device, group.ordinal
        if key not in self._lists:
            self._lists.setdefault(key, new_immediate_list(state, device, group))
        return self._lists[key]

    def clear(self, state: ContextState, device: Device, buffer: Any) -> None:
        commands = self._list(state, device, image=False)
        commands.fill(buffer, 0)
        drain(commands, None)

    def copy(
        self, state: ContextState, device: Device, dst: Any, src: Any, timeout: float | None, image: bool
    ) -> None:
        commands = self._list(state, device, image)
        if timeout is not None:
            # First wait for earlier copies that timed out. Otherwise they would pile up until the list is
            # full, and the append below would then block with no time limit.
            started = time.monotonic()
            drain(commands, timeout)
            timeout = max(0.0, timeout - (time.monotonic() - started))
        commands.copy(dst, src)
        drain(commands, timeout)
