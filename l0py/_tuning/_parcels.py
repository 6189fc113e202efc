"""Pickles a kernel's arguments for another process, which gets copies of their buffers and images."""

import io
import itertools
import pickle
from typing import Any

import numpy as np

from l0py._errors import ArgumentError
from l0py.core._context import Context
from l0py.core.device._device import Device
from l0py.core.memory._buffer import Buffer, offset_of
from l0py.core.memory._image import Image, Sampler, sampler_settings
from l0py.core.program._arguments import Local


class ImmovableError(ArgumentError):
    """The arguments can't be copied to another process without changing their meaning."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"The arguments can't be copied to another process, since {self.reason}."


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, device: Device, timeout: float | None) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._device, self._timeout = device, timeout
        self._memory: dict[tuple[int, int], np.ndarray[Any, Any]] = {}

    def persistent_id(self, value: object) -> tuple[Any, ...] | None:
        match value:
            case Buffer():
                if offset_of(value):
                    raise ImmovableError("a buffer is a part of a larger one")
                if value.kind != "host" and value.device is not self._device:
                    raise ImmovableError("a buffer is on another device")
                if (span := (value.address, value.address + value.nbytes)) not in self._memory:
                    self._memory[span] = np.array(value.numpy(self._timeout)).reshape(-1).view(np.uint8)
                return "buffer", span, self._memory[span], value.kind, value.dtype, value.shape
            case Image():
                sides = value.shape[1:] if value.layers else value.shape
                settings = sides, value.dtype, value.channels, value.normalized
                return "image", id(value), value.numpy(self._timeout), settings, value.layers
            case Sampler():
                return "sampler", sampler_settings(value)
            case Local():
                return "local", value.nbytes
        return None

    def check_addresses(self) -> None:
        spans = sorted(self._memory)
        if any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans)):
            raise ImmovableError("two buffers overlap")
        for contents in self._memory.values():
            words = contents[: contents.size // 8 * 8].view(np.uint64)
            if any(((words >= start) & (words < end)).any() for start, end in spans):
                raise ImmovableError("a buffer holds addresses")


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, ctx: Context) -> None:
        super().__init__(io.BytesIO(data))
        self._ctx = ctx
        self._made: dict[object, Any] = {}

    def persistent_load(self, record: tuple[Any, ...]) -> object:
        match record:
            case "buffer", key, contents, kind, dtype, shape:
                if key not in self._made:
                    self._made[key] = self._ctx.from_numpy(contents, kind)
                return self._made[key].view(dtype).reshape(shape)
            case "image", key, pixels, settings, layers:
                if key not in self._made:
                    self._made[key] = self._ctx.image(*settings, layers=layers)
                    with self._ctx.immediate_list() as commands:
                        commands.copy(self._made[key], pixels)
                        commands.synchronize()
                return self._made[key]
            case "sampler", settings:
                return self._ctx.sampler(**settings)
        return Local(record[1])


def pack(value: object, device: Device, timeout: float | None) -> bytes:
    file = io.BytesIO()
    packer = _Packer(file, device, timeout)
    try:
        packer.dump(value)
    except ArgumentError:
        raise
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ImmovableError(f"one can't be pickled ({error})") from None
    packer.check_addresses()
    return file.getvalue()


def unpack(data: bytes, ctx: Context) -> Any:
    return _Unpacker(data, ctx).load()
