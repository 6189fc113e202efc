"""The Mandelbrot set, drawn into an image where the device has images and into a buffer elsewhere."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import l0py
from l0py.samples._common import Check, groups_for, nearest_sub_group_size, run, shipped_module

__all__ = ["REFERENCE_SHA256", "Mandelbrot", "View", "check", "is_reference", "to_ppm"]

REFERENCE_SHA256 = "9e71b7ac015bb6d593cd9643bb35650bd8493af620c845fbc4a5fe0a9d8085b5"

# Sixteen work-items cover an 8x2 tile: see mandelbrot.h.
_GROUP_SIZE = 128
_GROUP_COLUMNS = _GROUP_SIZE // 2
# A CPU core needs four vectors in flight to stay busy. A tile is two vectors with AVX2, and one with AVX-512.
_FOR_CPUS = {"tiles": 2, "unrolled": False, "fused": False}
_FOR_WIDE_CPUS = _FOR_CPUS | {"tiles": 4}
_FOR_GPUS = {"tiles": 1, "unrolled": True, "fused": True}


@dataclass(frozen=True)
class View:
    """What to draw: the first pixel is the point (`left`, `top`), and a pixel is `scale` wide."""

    width: int = 800
    height: int = 600
    left: float = -2.09798
    top: float = -1.19798
    scale: float = 0.004
    iterations: int = 512

    def __post_init__(self) -> None:
        for name in ("width", "height", "iterations"):
            if not 1 <= getattr(self, name) <= 10**9:
                raise l0py.ArgumentError(f"The view's {name} is {getattr(self, name)}. Expected 1 to 10**9.")
        for name in ("left", "top", "scale"):
            if not math.isfinite(getattr(self, name)):
                raise l0py.ArgumentError(f"The view's {name} is {getattr(self, name)}. Expected a number.")


class Mandelbrot:
    """A `launch` that draws a view into `picture`.

    `picture` is an image if the device has images that large, and else a buffer. `image` overrides that
    choice.
    """

    def __init__(self, ctx: l0py.Context, view: View | None = None, *, image: bool | None = None) -> None:
        view = view or View()
        device = ctx.device
        if image is None:
            longest = device.image_properties.max_extents[1] if "images" in device.features else 0
            image = max(view.width, view.height) <= longest
        self.picture: l0py.Image | l0py.Buffer
        if image:
            self.picture = ctx.image((view.height, view.width), np.uint8, channels=4)
        else:
            self.picture = ctx.alloc((view.height, view.width, 4), np.uint8)
        module = ctx.load_module(
            shipped_module("mandelbrot_image" if image else "mandelbrot"),
            constants=constants_for(device),
            sub_group_size=nearest_sub_group_size(device, 16),
        )
        self.kernel = module.kernel("mandelbrot")
        self.launch = bind(self.kernel, self.picture, view)

    def pixels(self) -> NDArray[np.uint8]:
        """Wait for the launch, and return the colours as (height, width, 3)."""
        return self.picture.numpy()[..., :3]


def constants_for(device: l0py.Device) -> dict[str, int]:
    if device.type != "cpu":
        return _FOR_GPUS
    return _FOR_WIDE_CPUS if (device.topology.simd_width or 0) >= 16 else _FOR_CPUS


def bind(kernel: l0py.Kernel, picture: l0py.Image | l0py.Buffer, view: View) -> l0py.BoundKernel:
    height, width = picture.shape[:2]
    return kernel.bind(
        picture,
        *(width, height, view.left, view.top, view.scale, view.iterations),
        groups=(
            groups_for(width, _GROUP_COLUMNS),
            groups_for(height, 2 * constants_for(picture.device)["tiles"]),
        ),
        group_size=_GROUP_SIZE,
    )


def to_ppm(pixels: NDArray[np.uint8], newline: str = "\n") -> bytes:
    height, width, _ = pixels.shape
    return newline.join(["P6", f"{width} {height}", "255", ""]).encode() + pixels.tobytes()


def is_reference(pixels: NDArray[np.uint8]) -> bool:
    """Whether these are the pixels of the default view. The reference file's header has CRLF line ends."""
    return hashlib.sha256(to_ppm(pixels, "\r\n")).hexdigest() == REFERENCE_SHA256


def check(ctx: l0py.Context) -> Check:
    """Draw the default view into a buffer and, if possible, an image, and compare with the reference."""
    for image in [False, True] if "images" in ctx.device.features else [False]:
        drawing = Mandelbrot(ctx, image=image)
        run(ctx, drawing.launch)
        if not is_reference(drawing.pixels()):
            return Check(False, f"the {'image' if image else 'buffer'} differs from the reference picture")
    return Check(True, f"the reference picture, bit for bit, in a buffer{' and an image' if image else ''}")
