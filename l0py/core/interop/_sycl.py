"""Exchanges memory with SYCL libraries: their device ids, `__sycl_usm_array_interface__` and queues."""

import sys
import weakref
from importlib import import_module
from typing import Any

from l0py._errors import NoInterfaceError
from l0py.core._state import ContextState
from l0py.core.device._device import Device, native_device
from l0py.core.memory._buffer import Buffer, state_of, wait_for_buffer

# __sycl_usm_array_interface__ has no deleter: a consumer just keeps the Buffer object. So the memory must
# live as long as that object does, even after close(), and this maps the object to a view that holds the
# memory. A WeakKeyDictionary would run Python code when a buffer is dropped, and a Ctrl-C that arrives during
# that code is lost.
_claims: dict[weakref.ref[Buffer], Buffer] = {}
_queues: dict[Device, Any] = {}


def obstacle(state: ContextState) -> str | None:
    """Return the reason why this context can't share memory with SYCL libraries, or None if it can."""
    device = state.first
    if native_device(device).addressable or "addresses" not in device.features:
        return f"{device!r} shares no memory with SYCL libraries."
    if state.borrowed:
        return None
    # Intel's driver recognizes a pointer in any context, so neither library would detect the mix-up.
    remedy = "Context.default(device)" if "default_context" in device.features else "Context.from_handle"
    return f"The context is private, and SYCL libraries assume their default one. Use {remedy}."


def export_obstacle(buffer: Buffer) -> str | None:
    reason = obstacle(state_of(buffer))
    if not reason and sys.modules.get("dpctl") and _queue(buffer) is None:
        return f"dpctl doesn't list {buffer.device!r}. Check that ONEAPI_DEVICE_SELECTOR includes it."
    return reason


def device_id(buffer: Buffer) -> int:
    """Return DLPack's device id, which is the device's index in the SYCL runtime's list of devices.

    Only dpctl can tell that index. The consumers that use the id have imported dpctl already, so without it
    the index in the device's selector will do.
    """
    if not obstacle(state_of(buffer)) and (queue := _queue(buffer)) is not None:
        device = queue.sycl_device
        return int(device.get_unpartitioned_parent_device().get_device_id())
    return int(buffer.device.selector.rpartition(":")[2])


def interface(buffer: Buffer) -> dict[str, Any]:
    own = buffer[...]
    if reason := export_obstacle(own):
        raise NoInterfaceError(f"This buffer has no __sycl_usm_array_interface__. {reason}")
    if own.dtype.kind not in "biufc" or own.dtype.isbuiltin == 2:
        raise NoInterfaceError(
            f"__sycl_usm_array_interface__ can't describe {own.dtype}. Use DLPack, or view(np.uint8)."
        )
    wait_for_buffer(own, None)
    _claims[weakref.ref(buffer, _claims.pop)] = own
    queue = _queue(own)
    return {
        "data": (own.address, not own.readonly),  # Unlike NumPy, dpctl reads the flag as "writable".
        "shape": own.shape,
        "strides": None,
        "offset": 0,
        "typestr": own.dtype.str,
        "version": 1,
        "syclobj": own.device.selector if queue is None else queue,
    }


def _queue(buffer: Buffer) -> Any:
    """Return a dpctl queue on the buffer's device, or None if dpctl isn't imported or doesn't list it."""
    dpctl = sys.modules.get("dpctl")
    if dpctl is None or buffer.device in _queues:
        return _queues.get(buffer.device)
    # ONEAPI_DEVICE_SELECTOR renumbers and hides devices, so they must be matched through a pointer. SYCL
    # aborts when asked about a pointer on a hidden device. So allocate a byte on each of SYCL's devices, and
    # ask the driver which device that byte is on.
    root = buffer.device
    while root.parent:
        root = root.parent
    for device in dpctl.get_devices(backend=root.backend):
        queue = dpctl.SyclQueue(device)
        probe = import_module("dpctl.memory").MemoryUSMDevice(1, queue=queue)
        found = state_of(buffer).native.borrow(probe.__sycl_usm_array_interface__["data"][0], 1, None)
        if found and found[2] in (buffer.device.handle, root.handle):
            return _queues.setdefault(buffer.device, queue)
    return None


def wait_for_producer(source: object) -> None:
    """Block until the SYCL library that owns `source` has finished its queued work.

    Such libraries are asynchronous, and l0py has no stream to pass them for ordering on the device.
    """
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(source, torch.Tensor):
        torch.xpu.synchronize(source.device)
    elif not isinstance(source, Buffer):
        queue: Any = getattr(source, "__sycl_usm_array_interface__", {}).get("syclobj")
        if hasattr(queue, "wait"):
            queue.wait()
