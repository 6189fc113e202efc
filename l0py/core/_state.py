"""The part of a context that its objects share, and that outlives `Context.close`.

Buffers and images need two services from higher layers: `numpy()` needs a command list, and `__dlpack__` and
the other export protocols need `interop`. The Context stores both in its ContextState, so that `memory`
imports neither layer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from l0py._errors import ArgumentError
from l0py.backends._interface import NativeContext
from l0py.core._resource import ContextScope
from l0py.core.device._device import Device, is_within


class Copier(Protocol):
    def copy(
        self, state: ContextState, device: Device, dst: Any, src: Any, timeout: float | None, image: bool
    ) -> None: ...
    def clear(self, state: ContextState, device: Device, buffer: Any) -> None: ...


class BufferExports(Protocol):
    def export(self, buffer: Any, stream: object, max_version: Any, dl_device: Any, copy: Any) -> object: ...
    def dlpack_device(self, buffer: Any) -> tuple[int, int]: ...
    def sycl_interface(self, buffer: Any) -> dict[str, Any]: ...


class ContextState:
    """A native context and its devices. A set of devices is a bit mask, in which bit i is `devices[i]`."""

    def __init__(
        self,
        native: NativeContext,
        devices: tuple[Device, ...],
        scope: ContextScope,
        copier: Copier,
        exports: Callable[[], BufferExports],
        borrowed: bool,
    ) -> None:
        self.native = native
        self.borrowed = borrowed
        self.devices = devices
        self.first = devices[0]
        self.scope = scope
        self.exports = exports
        self._reach: dict[Device, int] = {}
        self._copier = copier

    def led_by(self, device: Device) -> ContextState:
        """Return a view of this context whose default device is `device`. It keeps this object alive."""
        other = ContextState.__new__(ContextState)
        vars(other).update(vars(self), first=self.choose(device), _original=self)
        return other

    def choose(self, device: Device | None) -> Device:
        if device is None:
            return self.first
        if not any(device is own for own in self.devices):
            raise ArgumentError(f"{device!r} is not in this context, which has {list(self.devices)}.")
        return device

    def mask(self, accepts: Callable[[Device], bool]) -> int:
        return sum(1 << index for index, device in enumerate(self.devices) if accepts(device))

    def bit(self, device: Device) -> int:
        return 1 << self.devices.index(device)

    def family(self, device: Device) -> int:
        """The mask of `device` and its sub-devices, which can all use its modules, images and samplers."""
        return self.mask(lambda other: is_within(other, device))

    def reach(self, device: Device, kind: str) -> int:
        """The mask of the devices that can access memory of this `kind` that was allocated for `device`."""
        if kind == "host":
            return self.mask(lambda other: True)
        if device not in self._reach:
            self._reach[device] = self.mask(lambda other: other.can_access(device))
        return self._reach[device]

    def transfer(
        self, device: Device, dst: Any, src: Any, timeout: float | None = None, *, image: bool = False
    ) -> None:
        """Copy `src` to `dst`, and block until the copy has finished."""
        self._copier.copy(self, device, dst, src, timeout, image)

    def clear(self, device: Device, buffer: Any) -> None:
        """Fill a buffer with zeros, and block until the fill has finished."""
        self._copier.clear(self, device, buffer)
