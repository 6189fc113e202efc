"""Allocates buffers, and wraps foreign memory as buffers."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from l0py._errors import ArgumentError, ImportRefusedError, OutOfMemoryError
from l0py.core._state import ContextState
from l0py.core.device._device import Device, native_device, require_feature
from l0py.core.memory._buffer import Buffer, new_buffer
from l0py.core.memory._elements import Shape, checked_address, checked_layout
from l0py.core.sync._housekeeping import collect, collect_in_turn, with_room

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

Kind: TypeAlias = Literal["device", "host", "shared"]
_T = TypeVar("_T")

# Unfinished work keeps dropped buffers alive, and l0py learns that it has finished only from a fence. So
# after this many bytes of allocations, a fence is added to all work that lacks one.
_SEAL_AFTER = 64 << 20
_unsealed = 0


class _Stock(Protocol):
    def free_idle(self) -> int: ...


stocks: weakref.WeakValueDictionary[int, _Stock] = weakref.WeakValueDictionary()
"""Every memory pool in the process. Contexts share a device's memory, so any pool may have some to free."""


def check_place(device: Device, kind: str, alignment: int) -> None:
    if kind not in ("device", "host", "shared"):
        raise ArgumentError(f'kind is "device", "host" or "shared", but got {kind!r}.')
    if kind != "device":
        require_feature(device, f"{kind}_memory", 'Use kind="device".')
    if (
        not isinstance(alignment, int | np.integer)
        or not 0 <= alignment < 1 << 32
        or alignment & alignment - 1
    ):
        raise ArgumentError(f"alignment is a power of two below 4 GB, or 0, but got {alignment!r}.")


def check_size(device: Device, nbytes: int) -> None:
    if (most := device.properties.max_alloc_size) < nbytes <= device.memory_size:
        require_feature(
            device, "large_allocations", f"It allocates at most {most} bytes at once, not {nbytes}."
        )


def collect_before(nbytes: int) -> None:
    """Release what finished work still holds, before an allocation of `nbytes`."""
    global _unsealed
    _unsealed += nbytes
    if _unsealed >= _SEAL_AFTER:
        collect(True)
    else:
        collect_in_turn()
    _unsealed %= _SEAL_AFTER


def or_after_trim(make: Callable[..., _T], *arguments: object) -> _T:
    """Call `make`. If it runs out of memory, free the pools' idle blocks and try once more."""
    try:
        return make(*arguments)
    except OutOfMemoryError:
        # valuerefs() returns a copy, so it is safe if another thread makes a pool meanwhile.
        alive = [reference() for reference in stocks.valuerefs()]
        if not sum(stock.free_idle() for stock in alive if stock is not None):
            raise
    return make(*arguments)


def lack_of_memory(
    error: OutOfMemoryError, device: Device, kind: str, nbytes: int, remedy: str = ""
) -> OutOfMemoryError:
    detail = f"{error.args[2]} while allocating {nbytes:,} bytes of {kind} memory on {device.name}{remedy}"
    return OutOfMemoryError(error.function, error.result, detail)


def allocate(
    state: ContextState, device: Device, shape: Shape, dtype: DTypeLike, kind: str, alignment: int
) -> Buffer:
    axes, element, nbytes = checked_layout(shape, dtype)
    check_place(device, kind, alignment)
    check_size(device, nbytes)
    reach = state.reach(device, kind)
    collect_before(nbytes)
    try:
        memory = with_room(
            or_after_trim, state.native.alloc, native_device(device), kind, max(nbytes, 1), int(alignment)
        )
    except OutOfMemoryError as error:
        raise lack_of_memory(error, device, kind, nbytes) from None
    return new_buffer(memory, state, axes, element, str(kind), device, reach, unwritten=True)


def allocate_zeros(
    state: ContextState, device: Device, shape: Shape, dtype: DTypeLike, kind: str, alignment: int
) -> Buffer:
    buffer = allocate(state, device, shape, dtype, kind, alignment)
    as_bytes = buffer.reshape(buffer.size).view(np.uint8)
    if kind != "device":
        np.asarray(as_bytes).fill(0)
    else:
        state.clear(device, as_bytes)
    return buffer


def upload(state: ContextState, device: Device, array: ArrayLike, kind: str) -> Buffer:
    try:
        source = np.asarray(array)
    except ValueError as error:
        raise ArgumentError(f"from_numpy takes an array: {error}") from None
    dtype = source.dtype if source.dtype.isnative else source.dtype.newbyteorder("=")
    buffer = allocate(state, device, source.shape, dtype, kind, 0)
    if kind != "device":
        np.asarray(buffer)[...] = source
    else:
        state.transfer(device, buffer, np.asarray(source, buffer.dtype, order="C"))
    return buffer


def borrow(
    state: ContextState, address: int, shape: Shape, dtype: DTypeLike, owner: object, readonly: bool
) -> Buffer:
    axes, element, nbytes = checked_layout(shape, dtype)
    found = state.native.borrow(checked_address(address, "address"), nbytes, owner)
    if found is None:
        raise ImportRefusedError(
            f"{address:#x} is not memory of this context, so {state.first.name} can't use it. "
            "Borrow the context that it was allocated in, or copy it with from_numpy."
        )
    memory, kind, handle = found
    device = next((device for device in state.devices if device.handle == handle), state.first)
    return new_buffer(memory, state, axes, element, kind, device, state.reach(device, kind), readonly)
