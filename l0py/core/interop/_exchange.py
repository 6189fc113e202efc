"""Exports buffers to other libraries and imports their arrays, through DLPack or SYCL's interface."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from l0py._errors import ExportRefusedError, ImportRefusedError
from l0py.core._resource import open_native
from l0py.core._state import ContextState
from l0py.core.device._device import native_device
from l0py.core.interop import _dlpack, _sycl
from l0py.core.memory import _allocation
from l0py.core.memory._buffer import Buffer, buffer_at, buffer_behind, state_of, wait_for_buffer
from l0py.core.memory._elements import checked_dtype, checked_layout

_CPU, _CUDA_HOST, _OPENCL, _ROCM_HOST, _ONE_API = 1, 3, 4, 11, 14
_HOST = (_CPU, 0)
_NO_WAIT = -1

_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
# By dtype name: DLPack's type code and the width in bits.
_ELEMENTS = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
    "bool": (6, 8),
    **{f"float8_{name}": (code, 8) for code, name in enumerate(_FLOAT8, 7)},
}
_NAMES = {element: name for name, element in _ELEMENTS.items()}


def dlpack_device(buffer: Buffer) -> tuple[int, int]:
    open_native(buffer)
    # Report kDLCPU for all memory that the host can address: NumPy accepts no other device type, and PyTorch
    # accepts kDLOneAPI only for device memory.
    if buffer.kind != "device" or native_device(buffer.device).addressable:
        return _HOST
    return _ONE_API if "addresses" in buffer.device.features else _OPENCL, _sycl.device_id(buffer)


def export(
    buffer: Buffer,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    own = buffer[...]
    home = dlpack_device(own)
    target = home if dl_device is None else _pair(dl_device, "dl_device")
    versioned = max_version is not None and _pair(max_version, "max_version") >= (1, 0)
    if own.dtype.name not in _ELEMENTS:
        raise ExportRefusedError(f"DLPack has no type for {own.dtype}. Export view(np.uint8).")
    no_wait = isinstance(stream, int) and stream == _NO_WAIT
    if target != _HOST:
        _check_device_export(own, target)
    elif stream is not None and not no_wait:
        raise ExportRefusedError(f"Host memory has no streams, so stream is None, but got {stream!r}.")
    elif home != _HOST:
        if copy is not None and not copy:
            raise ExportRefusedError(
                'The host can\'t address device memory. Allow a copy, or allocate with kind="shared".'
            )
        copy = True
    if own.readonly and not copy and not versioned:
        raise ExportRefusedError(
            "The buffer is read-only, which DLPack can't express before version 1.0. Pass max_version=(1, "
            "0) or copy=True."
        )

    owner: object
    if copy and target == _HOST:
        owner = array = own.numpy()
        address = array.ctypes.data
    else:
        if copy or not no_wait:
            # Waiting on the host orders the buffer's work before that of any consumer's stream.
            wait_for_buffer(own, None)
        if copy:
            original, own = (
                own,
                _allocation.allocate(state_of(own), own.device, own.shape, own.dtype, own.kind, 0),
            )
            state_of(own).transfer(own.device, own, original)
        owner, address = own, own.address
    return _dlpack.pack(
        owner,
        address,
        own.shape,
        _ELEMENTS[own.dtype.name],
        target,
        versioned=versioned,
        readonly=own.readonly and not copy,
        copied=bool(copy),
    )


def sycl_interface(buffer: Buffer) -> dict[str, Any]:
    return _sycl.interface(buffer)


def _pair(value: Any, role: str) -> tuple[int, int]:
    match value:
        case (int(first), int(second)):
            return int(first), int(second)
    raise ExportRefusedError(f"{role} is a pair of integers, or None, but got {value!r}.")


def _check_device_export(buffer: Buffer, target: tuple[int, int]) -> None:
    to_host = 'For a copy on the host, use numpy() or from_dlpack(buffer, device="cpu").'
    if reason := _sycl.export_obstacle(buffer):
        raise ExportRefusedError(
            f"The buffer can't be exported to DLPack device {target}. {reason} {to_host}"
        )
    if target != (own := (_ONE_API, _sycl.device_id(buffer))):
        raise ExportRefusedError(f"The buffer is on DLPack device {own}, not on {target}. {to_host}")


def borrow(state: ContextState, source: object) -> Buffer:
    behind: Buffer | None = source if isinstance(source, Buffer) else buffer_behind(source)
    if behind is not None:
        open_native(behind)
        if state_of(behind).scope is state.scope:
            if behind is source:
                return behind[...]
        elif (
            state_of(behind).native.handle != state.native.handle
            and not native_device(state.first).addressable
        ):
            raise ImportRefusedError("The memory belongs to another context. Copy it with from_numpy.")

    if not hasattr(source, "__dlpack__") and hasattr(source, "__sycl_usm_array_interface__"):
        return _borrow_usm(state, source)
    tensor = _dlpack.DLPackTensor(_capsule(source))
    if tensor.copied and hasattr(source, "__dlpack__"):
        raise ImportRefusedError(f"The {type(source).__name__} gave a copy of its memory. Use from_numpy.")
    if tensor.device_type not in (_CPU, _CUDA_HOST, _ROCM_HOST, _ONE_API):
        raise ImportRefusedError(
            f"The array is on a device of DLPack type {tensor.device_type}, and l0py takes only CPU and "
            "oneAPI memory. Move it to the host, and copy it with from_numpy."
        )
    if tensor.device_type == _ONE_API:
        _prepare_for_sycl(state, source)
    _check_contiguous(tensor.shape, tensor.strides)
    dtype = _dtype(tensor)
    if behind is not None and state_of(behind).scope is state.scope:
        # The array is a view of one of our buffers. Share that buffer's allocation, so that each of the two
        # waits for work on the other.
        return buffer_at(behind, tensor.address, tensor.shape, dtype, tensor.readonly)
    buffer = _wrap(state, tensor.address, tensor.shape, dtype, tensor, tensor.readonly)
    tensor.take()
    return buffer


def _capsule(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    if isinstance(source, np.ndarray) and source.dtype.isbuiltin == 2 and source.dtype.name in _ELEMENTS:
        # NumPy won't export the types of ml_dtypes.
        _check_contiguous(source.shape, None if source.flags.c_contiguous else _element_strides(source))
        return _dlpack.pack(
            source.view(),
            source.ctypes.data,
            source.shape,
            _ELEMENTS[source.dtype.name],
            _HOST,
            versioned=True,
            readonly=not source.flags.writeable,
            copied=False,
        )
    try:
        try:
            return source.__dlpack__(max_version=_dlpack.VERSION, copy=False)
        except TypeError:
            # The array API standard prescribes this retry for producers older than DLPack 1.0.
            return source.__dlpack__()
    except BufferError as error:
        raise ImportRefusedError(f"The {type(source).__name__} can't be exported: {error}") from error


def _element_strides(array: np.ndarray[Any, Any]) -> tuple[int, ...]:
    return tuple(stride // array.itemsize for stride in array.strides)


def _dtype(tensor: _dlpack.DLPackTensor) -> np.dtype[Any]:
    name = _NAMES.get(tensor.element)
    if name is None or tensor.lanes != 1:
        code, bits = tensor.element
        raise ImportRefusedError(
            f"No dtype matches DLPack's type {code} with {bits} bits and {tensor.lanes} lanes. "
            "View the array as bytes first."
        )
    return checked_dtype(getattr(np, name, None) or getattr(import_module("ml_dtypes"), name))


def _borrow_usm(state: ContextState, source: Any) -> Buffer:
    fields = source.__sycl_usm_array_interface__
    try:
        if fields["version"] != 1:
            raise ValueError(f"version {fields['version']!r} is not 1")
        (address, writable), dtype = fields["data"], checked_dtype(fields["typestr"])
        address += fields.get("offset", 0) * dtype.itemsize
        shape = checked_layout(fields["shape"], dtype)[0]
        strides = None if fields.get("strides") is None else tuple(fields["strides"])
    except (KeyError, TypeError, ValueError) as error:
        raise ImportRefusedError(
            f"The __sycl_usm_array_interface__ of {type(source).__name__} is malformed: {error!r}."
        ) from None
    _check_contiguous(shape, strides)
    _prepare_for_sycl(state, source)
    return _wrap(state, address, shape, dtype, source, not writable)


def _prepare_for_sycl(state: ContextState, source: object) -> None:
    if reason := _sycl.obstacle(state):
        raise ImportRefusedError(
            f"The array is in SYCL memory. {reason} Or move it to the host, and copy it with from_numpy."
        )
    _sycl.wait_for_producer(source)


def _check_contiguous(shape: Sequence[int], strides: Sequence[int] | None) -> None:
    if strides is None or 0 in shape:
        return
    if len(strides) != len(shape) or any(
        side != 1 and strides[axis] != math.prod(shape[axis + 1 :]) for axis, side in enumerate(shape)
    ):
        raise ImportRefusedError(
            f"The array of shape {shape} has the strides {strides}, in elements, but a buffer is "
            "C-contiguous. Pass np.ascontiguousarray(array) or tensor.contiguous()."
        )


def _wrap(
    state: ContextState,
    address: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    owner: object,
    readonly: bool,
) -> Buffer:
    if 0 in shape:  # An empty array's address is often null, or in no allocation.
        return _allocation.allocate(state, state.first, shape, dtype, "device", 0)
    return _allocation.borrow(state, address, shape, dtype, owner, readonly)
