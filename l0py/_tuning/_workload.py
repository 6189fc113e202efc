"""Puts a kernel's arguments on a device, restores them before every run, and reads the outputs back."""

from __future__ import annotations

import contextlib
import struct
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from l0py._errors import ArgumentError, DeviceLostError, DriverError, Error, WaitTimeoutError
from l0py._tuning._trials import Configuration
from l0py.core._context import Context
from l0py.core.device._device import Device
from l0py.core.memory._buffer import Buffer
from l0py.core.memory._elements import checked_dtype
from l0py.core.memory._image import Image
from l0py.core.program._kernel import BoundKernel, Kernel
from l0py.core.program._module import Module
from l0py.spirv import Parameter, Signature

# Each array gets a margin of known bytes on both sides. It reveals a kernel that writes out of bounds, and
# keeps that write from damaging other memory.
_MARGIN = 1 << 16
_MARGIN_BYTE = 0xA5
_INVALID_GLOBAL_NAME = 0x78000010
_SYCL_ASSERTION = "SPIR_AssertHappenedMem"
# SYCL's record of a failed assert: a flag, the condition, the file, the function, the line and the global id.
_ASSERTION_RECORD = struct.Struct("i257s257s129si3Q")


@dataclass(frozen=True)
class PointerTarget:
    """An array to upload and pass by address. Inside a struct, a bare array would mean members' values."""

    values: NDArray[Any]


@dataclass(frozen=True)
class HostImage:
    """The pixels of an image that has yet to be created in a context. The last axis is the channels."""

    pixels: NDArray[Any]
    normalized: bool


@dataclass(frozen=True)
class HostSampler:
    settings: Mapping[str, Any]


class LaunchTiming(NamedTuple):
    device: float | None
    host: float


@dataclass(frozen=True)
class _Output:
    """Memory that a kernel may write. `before` is its initial contents, including any margins.

    `like` gives the dtype and shape of the array between the margins, and is None if there are no margins.
    """

    memory: Buffer | Image
    before: NDArray[Any]
    like: NDArray[Any] | None = None

    def inside(self, contents: NDArray[Any]) -> NDArray[Any]:
        if self.like is None:
            return contents
        return contents[_MARGIN:-_MARGIN].view(self.like.dtype).reshape(self.like.shape)

    def overrun(self, contents: NDArray[Any]) -> str | None:
        if self.like is not None:
            if (contents[-_MARGIN:] != _MARGIN_BYTE).any():
                return f"past the end of its {self.like.size:,} values"
            if (contents[:_MARGIN] != _MARGIN_BYTE).any():
                return "before its start"
        return None


@dataclass(frozen=True)
class BuiltKernel:
    """A kernel, and its module's writable global variables with their initial values."""

    kernel: Kernel
    variables: Sequence[_Output]
    assertion: Buffer | None = None
    """Where SYCL's `assert` records a failure, unless the driver has an `assert` of its own."""

    @staticmethod
    def of(module: Module, name: str) -> BuiltKernel:
        kernel, buffers = module.kernel(name), {}
        if "global_variables" in module.device.features:
            for variable in module.info.globals.values():
                if not variable.read_only and (buffer := _kept_variable(module, variable.name)) is not None:
                    buffers[variable.name] = buffer
        elif _SYCL_ASSERTION in module.info.globals:
            warnings.warn(
                f"A failed assert goes unnoticed on {module.device.name}, whose driver gives no access to "
                "the global variable that records it.",
                RuntimeWarning,
                stacklevel=1,
            )
        variables = [_Output(buffer, buffer.numpy()) for buffer in buffers.values()]
        return BuiltKernel(kernel, variables, buffers.get(_SYCL_ASSERTION))

    def check_assertions(self) -> None:
        """Raise if a SYCL `assert` failed in the last run."""
        if self.assertion is None:
            return
        record = self.assertion.numpy().tobytes().ljust(_ASSERTION_RECORD.size, b"\0")
        failed, *texts, line, x, y, z = _ASSERTION_RECORD.unpack_from(record)
        if failed:
            condition, file, _ = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
            raise Error(f"{file}:{line}: assert({condition}) failed in the work-item ({x}, {y}, {z}).")


def _kept_variable(module: Module, name: str) -> Buffer | None:
    """Return the global variable, or None if the compiler removed it because no kernel uses it."""
    try:
        return module.global_variable(name)
    except ArgumentError:
        return None
    except DriverError as error:
        if error.result != _INVALID_GLOBAL_NAME:
            raise
        return None


def label(parameter: Parameter) -> str:
    return parameter.name or f"arg{parameter.index}"


def evaluated(arguments: Sequence[object], configuration: Configuration) -> dict[int, object]:
    """The values of those arguments that are functions, by position."""
    return {index: each(configuration) for index, each in enumerate(arguments) if callable(each)}


class Workload:
    """A kernel's arguments on a device. Outputs are named after their parameters, or else arg0, arg1.."""

    def __init__(
        self,
        ctx: Context,
        device: Device,
        signature: Signature,
        arguments: Sequence[object],
        uses: Sequence[Buffer] = (),
        timeout: float | None = None,
    ) -> None:
        if len(arguments) != len(signature.parameters):
            raise ArgumentError(
                f"{signature} takes {len(signature.parameters)} argument(s), but got {len(arguments)}."
            )
        self._ctx, self._device, self._signature, self._timeout = ctx, device, signature, timeout
        self._commands = ctx.immediate_list(device=device)
        self._finished = ctx.event(timestamp=True)
        self._outputs: dict[str, _Output] = {}
        self._uploads: dict[int, tuple[Buffer, _Output]] = {}
        self._varying: set[str] = set()
        self.arguments = list(map(self._place_argument, signature.parameters, arguments))
        self._place("uses", list(uses), True)

    def _place_argument(self, parameter: Parameter, value: object) -> object:
        if parameter.kind == "pointer" and isinstance(value, np.ndarray):
            value = PointerTarget(value)
        writable = not parameter.read_only and parameter.image_access != "read_only"
        return self._place(label(parameter), value, writable)

    def _place(self, name: str, value: object, writable: bool) -> object:
        output = None
        if isinstance(value, tuple | list):
            return [self._place(f"{name}.{index}", item, writable) for index, item in enumerate(value)]
        if isinstance(value, HostSampler):
            return self._ctx.sampler(**value.settings, device=self._device)
        if isinstance(value, PointerTarget):
            value, output = self._upload(value.values)
        elif isinstance(value, HostImage):
            pixels = np.ascontiguousarray(value.pixels)
            *shape, channels = pixels.shape
            value = self._ctx.image(shape, pixels.dtype, channels, value.normalized, device=self._device)
            self._commands.copy(value, pixels)
            output = _Output(value, pixels)
        elif writable and (isinstance(value, Image) or (isinstance(value, Buffer) and not value.readonly)):
            output = _Output(value, value.numpy(self._timeout))
        if output and writable:
            self._outputs[name] = output
        return value

    def _upload(self, values: NDArray[Any]) -> tuple[Buffer, _Output]:
        """Upload an array between margins. One that is passed twice becomes one buffer, so it aliases."""
        if id(values) not in self._uploads:
            dtype = checked_dtype(values.dtype.newbyteorder("="))
            padded = np.full(values.nbytes + 2 * _MARGIN, _MARGIN_BYTE, np.uint8)
            like = padded[_MARGIN:-_MARGIN].view(dtype).reshape(values.shape)
            like[...] = values
            whole = self._ctx.from_numpy(padded, device=self._device)
            self._uploads[id(values)] = whole[_MARGIN:-_MARGIN].view(dtype), _Output(whole, padded, like)
        return self._uploads[id(values)]

    def arguments_for(self, configuration: Configuration) -> list[object]:
        """The arguments, with those that are functions called."""
        return self.arguments_with(evaluated(self.arguments, configuration))

    def arguments_with(self, values: Mapping[int, object]) -> list[object]:
        """Return the arguments with `values` put at their positions.

        Memory in `values` counts among the outputs until the next call.
        """
        if not values:
            return self.arguments
        if self._varying:
            self.restore()
        for name in self._varying:
            del self._outputs[name]
        arguments, outputs, uploads = list(self.arguments), set(self._outputs), dict(self._uploads)
        try:
            for index, value in values.items():
                arguments[index] = self._place_argument(self._signature.parameters[index], value)
        finally:
            self._varying, self._uploads = self._outputs.keys() - outputs, uploads
        return arguments

    @property
    def varying(self) -> set[str]:
        """The outputs that belong to one configuration, and so can't be compared with another's."""
        return self._varying

    @cached_property
    def executes(self) -> bool:
        """Whether the driver runs commands. It is False in capture mode."""
        word, seen = self._ctx.alloc(64, np.uint32, device=self._device), np.zeros(64, np.uint32)
        self._commands.fill(word, 0x10C0FFEE)
        self._commands.copy(seen, word)
        self._commands.synchronize(self._timeout)
        return bool((seen == 0x10C0FFEE).all())

    @property
    def inputs(self) -> dict[str, NDArray[Any]]:
        """What each output holds before a run."""
        return {name: output.inside(output.before) for name, output in self._outputs.items()}

    def output_name(self, key: object) -> str:
        """The output that a name or a position stands for."""
        names = {str(parameter.index): label(parameter) for parameter in self._signature.parameters}
        if (name := names.get(str(key), str(key))) not in self._outputs:
            raise ArgumentError(
                f"{key!r} is not an array or image that the kernel can write. Those are: "
                f"{', '.join(self._outputs) or 'none'}."
            )
        return name

    def checked_expectations(self, expected: Mapping[Any, ArrayLike]) -> dict[str, NDArray[Any]]:
        """The expected values by output, each in that output's shape."""
        checked, inputs = {}, self.inputs
        for key, value in expected.items():
            name, array = self.output_name(key), np.asarray(value)
            like = inputs[name]
            if array.size != like.size or array.dtype.names != like.dtype.names or array.dtype.kind in "OSU":
                raise ArgumentError(
                    f"{name} is {like.dtype} of shape {like.shape}, "
                    f"but what is expected of it is {array.dtype} of shape {array.shape}."
                )
            checked[name] = array.reshape(like.shape)
        return checked

    def restore(self, variables: Sequence[_Output] = ()) -> None:
        for output in (*self._outputs.values(), *variables):
            self._commands.copy(output.memory, output.before)
        self._commands.synchronize(self._timeout)

    def abandon(self) -> None:
        """Restore the inputs after Ctrl-C. The kernel may never end, so wait only briefly for the copies."""
        self._timeout = 0.1
        with contextlib.suppress(TimeoutError):
            self.restore()

    def run(self, built: BuiltKernel, launch: BoundKernel, timeout: float | None = None) -> LaunchTiming:
        """Restore the inputs, and time one launch. `timeout` overrides the workload's own."""
        timeout = self._timeout if timeout is None else timeout
        self.restore(built.variables)
        start = time.perf_counter()
        self._commands.launch(launch, signal=self._finished)
        try:
            self._commands.synchronize(timeout)
        except TimeoutError:
            raise WaitTimeoutError(
                f"The kernel is still running after {timeout:g} seconds. Raise the timeout if need be."
            ) from None
        host = time.perf_counter() - start
        if built.assertion is not None and self.executes:  # In capture mode, the record reads as garbage.
            built.check_assertions()
        try:
            return LaunchTiming(self._finished.duration, host)
        except DeviceLostError:
            raise
        except Error:
            return LaunchTiming(None, host)

    def read(self) -> tuple[dict[str, NDArray[Any]], str | None]:
        """Return the outputs, and a message if the kernel wrote outside one of them."""
        outputs, overrun = {}, None
        for name, output in self._outputs.items():
            contents = output.memory.numpy(self._timeout)
            outputs[name] = output.inside(contents)
            if where := output.overrun(contents):
                overrun = f"the kernel wrote outside {name}, {where}"
        return outputs, overrun
