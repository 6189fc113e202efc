"""Images and samplers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from l0py._errors import ArgumentError, UnsupportedValueError
from l0py.core._resource import Resource, adopt, open_native
from l0py.core.device._device import Device, native_device, require_feature
from l0py.core.memory._allocation import or_after_trim
from l0py.core.memory._elements import Shape, checked_dtype, checked_indices
from l0py.core.sync._housekeeping import wait_for_users, with_room

if TYPE_CHECKING:
    from l0py.core._state import ContextState
    from l0py.properties import ImageFormat
    from l0py.spirv._records import Parameter

_ADDRESSING = ("none", "edge", "border", "repeat", "mirror")
_FILTERS = ("nearest", "linear")


class Image(Resource):
    """A 1D, 2D or 3D image, or an array of images, stored in the device's own layout.

    Make one with `Context.image`, and move pixels in and out with a command list's `copy` or `copy_region`.
    """

    __module__ = "l0py"
    __slots__ = ("_device", "_format", "_layers", "_shape", "_state")
    _device: Device
    _format: ImageFormat
    _layers: int | None
    _shape: tuple[int, ...]
    _state: ContextState

    @property
    def shape(self) -> tuple[int, ...]:
        """The size in pixels, in NumPy's order: (depth, height, width). An array's layers come first."""
        return self._shape

    @property
    def layers(self) -> int | None:
        """The number of images in an image array, or None for a plain image."""
        return self._layers

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of one channel."""
        return np.dtype(self._format.dtype)

    @property
    def channels(self) -> int:
        """The number of channels in a pixel: 1 (R), 2 (RG) or 4 (RGBA)."""
        return self._format.channels

    @property
    def normalized(self) -> bool:
        """Whether kernels see the integer channels as fractions, from 0 to 1, or from -1 to 1 if signed."""
        return self._format.normalized

    @property
    def nbytes(self) -> int:
        """The size of the pixels in bytes, when they are tightly packed."""
        return math.prod(self._shape) * self.channels * self.dtype.itemsize

    @property
    def device(self) -> Device:
        """The device that the image is on."""
        return self._device

    def numpy(self, timeout: float | None = None) -> NDArray[Any]:
        """Wait for submitted work that uses the image, and return a copy of its pixels.

        The array has the shape `(*shape, channels)`. Raises `WaitTimeoutError` after `timeout` seconds.
        """
        # Read this before the check below, since another thread may close the image in between.
        state = getattr(self, "_state", None)
        native = open_native(self)
        state = cast("ContextState", state)
        timeout = wait_for_users((native,), state.scope, timeout)
        array = np.empty((*self._shape, self.channels), self.dtype)
        state.transfer(self._device, array, self, timeout, image=True)
        return array

    def close(self) -> None:
        """Release the image. Returns at once; unfinished work that uses the image keeps it alive."""
        super().close()
        self._state = None  # type: ignore[assignment]

    def _describe(self) -> str:
        return f"{self._format} {self._shape}" + (f" in {self._layers} layer(s)" if self._layers else "")


class Sampler(Resource):
    """The settings with which a kernel reads an image: filtering, and coordinates outside the image.

    Make one with `Context.sampler`, and pass it for a `sampler_t` parameter.
    """

    __module__ = "l0py"
    __slots__ = ("_settings",)
    _settings: str

    def _describe(self) -> str:
        return self._settings


def sampler_settings(sampler: Sampler) -> dict[str, object]:
    """The arguments with which `Context.sampler` makes an equal sampler."""
    addressing, filter, *normalized = sampler._settings.split()  # noqa: SLF001
    return {"addressing": addressing, "filter": filter, "normalized": bool(normalized)}


def new_image(
    state: ContextState,
    device: Device,
    shape: Shape,
    dtype: DTypeLike,
    channels: int,
    normalized: bool,
    layers: int | None,
) -> Image:
    from l0py.properties import ImageFormat

    require_feature(device, "images", "Use a buffer.")
    limits = device.image_properties
    sides = checked_indices(shape, "shape")
    if not 1 <= len(sides) <= 3 or not all(sides):
        raise ArgumentError(f"An image has one to three sides of at least 1 pixel, but got {shape!r}.")
    if max(sides) > (most := limits.max_extents[len(sides) - 1]):
        raise UnsupportedValueError(
            f"On {device.name}, a side of a {len(sides)}D image is at most {most}, but the shape is {sides}."
        )
    if layers is not None:
        layers = _checked_layers(device, sides, layers)
    wanted = ImageFormat(checked_dtype(dtype).name, channels, bool(normalized))
    if wanted not in limits.formats:
        raise UnsupportedValueError(
            f"{device.name} has no image format {wanted}. It has {', '.join(map(str, limits.formats))}."
        )
    image = Image.__new__(Image)
    format_ = limits.formats[limits.formats.index(wanted)]
    image._format, image._device, image._state = format_, device, state  # noqa: SLF001
    image._shape, image._layers = (layers, *sides) if layers else sides, layers  # noqa: SLF001
    native = with_room(
        or_after_trim, state.native.create_image, native_device(device), sides[::-1], layers, format_
    )
    adopt(image, native, state.scope, state.family(device))
    return image


def _checked_layers(device: Device, sides: tuple[int, ...], layers: object) -> int:
    if not isinstance(layers, int | np.integer) or isinstance(layers, bool) or layers < 1:
        raise ArgumentError(f"layers is an integer from 1 up, or None for a plain image, but got {layers!r}.")
    if len(sides) == 3:
        raise ArgumentError(
            f"With layers=, shape has the one or two sides of a layer, but got {sides}. "
            "No device has arrays of 3D images."
        )
    if layers > (most := device.image_properties.max_array_slices):
        raise UnsupportedValueError(f"On {device.name}, layers is at most {most}, but got {layers}.")
    return int(layers)


def image_mismatch(parameter: Parameter, image: Image) -> str | None:
    """Return the reason why the kernel's image parameter can't take this image, or None if it can."""
    if image.layers is None:
        if len(image.shape) == parameter.image_dimensions:
            return None
        remedy = " Make it with layers=." if "_array" in parameter.declaration else ""
        return f"the image is a plain one with {len(image.shape)} dimension(s).{remedy}"
    name = f"image{len(image.shape) - 1}d_array_t"
    if parameter.declaration.endswith(name):
        return None
    return f"the image was made with layers=, which makes it an {name}."


def new_sampler(
    state: ContextState, device: Device, addressing: str, filter: str, normalized: bool
) -> Sampler:
    require_feature(device, "images")
    if addressing not in _ADDRESSING:
        raise ArgumentError(f"addressing is one of {', '.join(_ADDRESSING)}, but got {addressing!r}.")
    if filter not in _FILTERS:
        raise ArgumentError(f"filter is {' or '.join(_FILTERS)}, but got {filter!r}.")
    if addressing in ("repeat", "mirror") and not normalized:
        raise ArgumentError(f"The addressing {addressing!r} is defined only with normalized=True.")
    sampler = Sampler.__new__(Sampler)
    sampler._settings = f"{addressing} {filter}{' normalized' if normalized else ''}"  # noqa: SLF001
    native = state.native.create_sampler(native_device(device), addressing, filter, bool(normalized))
    adopt(sampler, native, state.scope, state.family(device))
    return sampler
