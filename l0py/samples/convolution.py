"""A 3x3 filter whose coefficients are specialization constants, set by name in four layouts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import l0py
from l0py.samples._common import Check, groups_for, nearest_sub_group_size, shipped_module

__all__ = ["COEFFICIENTS", "LAYOUTS", "TABLE", "TABLE_INPUT", "Convolution", "check", "convolve"]

LAYOUTS = ("array", "plain", "aligned", "padded")
"""The ways to store the coefficients in the kernel.

They are a nested array, a struct, a struct aligned to 64 bytes, and such a struct with an integer as well.
"""

COEFFICIENTS = ((1.0, 2.0, 3.0), (1.1, 2.1, 3.1), (1.2, 2.2, 3.2))
TABLE_INPUT = np.add.outer(2 * np.arange(5), np.arange(4)).astype(np.float32)
TABLE = (
    (17.1, 30.1, 43.0, 24.3),
    (41.3, 63.9, 82.8, 45.5),
    (72.5, 101.7, 120.6, 64.7),
    (103.7, 139.5, 158.4, 83.9),
    (77.7, 102.7, 115.0, 60.1),
)
"""The result of filtering `TABLE_INPUT` with `COEFFICIENTS`."""

_GROUP_SIZE = 256
_BLOCK_ROWS = 4  # As in convolution.cl.


class Convolution:
    """A `launch` that filters `source` into `result`, both float32 of the given (height, width).

    The coefficients are laid over a pixel's neighbours without mirroring, and pixels outside count as 0.
    """

    def __init__(
        self,
        ctx: l0py.Context,
        shape: tuple[int, int],
        coefficients: ArrayLike = COEFFICIENTS,
        layout: str = "array",
    ) -> None:
        height, width = shape
        # On a CPU, a work-item takes one column, and the compiler vectorizes across work-items. On a GPU it
        # takes up to four, to keep many wide loads in flight.
        on_cpu = ctx.device.type == "cpu"
        columns, rows = (1, 6) if on_cpu else (math.gcd(width, 4), _BLOCK_ROWS)
        # Wider work-groups are cheaper on a CPU, but one that extends past the picture's edge takes the
        # kernel's slow path. So choose a size that divides the width.
        group_size = max(_GROUP_SIZE, math.gcd(width, 2048, ctx.device.max_group_size) if on_cpu else 0)
        value: object = coefficients
        if layout != "array":
            value = {"c": coefficients, "number": 0} if layout == "padded" else {"c": coefficients}
        module = ctx.load_module(
            shipped_module("convolution"),
            constants={layout: value, **({"rows": rows} if on_cpu else {"block_columns": columns})},
            sub_group_size=nearest_sub_group_size(ctx.device, 16),
        )
        self.source = ctx.alloc(shape, np.float32)
        self.result = ctx.alloc(shape, np.float32)
        self.kernel = module.kernel(f"convolve_{layout}")
        self.launch = self.kernel.bind(
            *(self.result, self.source, width, height),
            groups=(groups_for(width, columns * group_size), groups_for(height, rows)),
            group_size=group_size,
        )


def convolve(
    ctx: l0py.Context, values: NDArray[Any], coefficients: ArrayLike = COEFFICIENTS, layout: str = "array"
) -> NDArray[np.float32]:
    """Filter an array of (height, width), or each channel of one of (height, width, channels)."""
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise l0py.ArgumentError(
            "Expected real numbers in the shape (height, width) or (height, width, channels), "
            f"but got {values.dtype} in the shape {values.shape}."
        )
    convolution = Convolution(ctx, (values.shape[0], values.shape[1]), coefficients, layout)
    planes = np.array(np.moveaxis(np.atleast_3d(values), 2, 0), np.float32, order="C")
    with ctx.immediate_list() as commands:
        for plane in planes:
            commands.copy(convolution.source, plane)
            commands.launch(convolution.launch)
            commands.copy(plane, convolution.result)
        commands.synchronize()
    return np.ascontiguousarray(np.moveaxis(planes, 0, 2)).reshape(values.shape)


def check(ctx: l0py.Context) -> Check:
    """Filter the reference table in every layout, and compare a random picture with NumPy's result."""
    for layout in LAYOUTS:
        if not np.allclose(convolve(ctx, TABLE_INPUT, layout=layout), TABLE, rtol=0, atol=1e-3):
            return Check(False, f"the {layout} layout doesn't give the reference table")
    # The table is all border, so a larger picture is needed to reach the kernel's fast path.
    picture = np.random.default_rng(0).random((37, 3 * _GROUP_SIZE + 5), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(picture, 1), (3, 3))
    if not np.allclose(convolve(ctx, picture), np.tensordot(windows, COEFFICIENTS), rtol=1e-5):
        return Check(False, "a random picture differs from NumPy's result")
    return Check(True, f"the reference table in {len(LAYOUTS)} layouts, and a random picture")
