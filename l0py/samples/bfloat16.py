"""bfloat16 arithmetic and conversion through <l0py/bfloat16.h>, compared with ml_dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import l0py
from l0py.samples._common import Check, groups_for, nearest_sub_group_size, run, shipped_module

__all__ = ["OPERATIONS", "Arithmetic", "check", "count_differences", "operands", "show"]

OPERATIONS = ("add", "subtract", "multiply", "divide")
"""The names of the kernels, which are also those of the matching NumPy functions."""

_GROUP_SIZE = 256


class Arithmetic:
    """The bfloat16 kernels. They convert in hardware if the device can."""

    def __init__(self, ctx: l0py.Context) -> None:
        self.hardware = "bfloat16_conversion" in ctx.device.features
        self.module = ctx.load_module(
            shipped_module("bfloat16_hardware" if self.hardware else "bfloat16"),
            sub_group_size=nearest_sub_group_size(ctx.device, 8),
        )

    def launch(self, operation: str, out: l0py.Buffer, a: l0py.Buffer, b: l0py.Buffer) -> l0py.BoundKernel:
        """Bind a launch that computes `out = operation(a, b)`, for bfloat16 buffers of the same shape."""
        if not out.shape == a.shape == b.shape:
            raise l0py.ArgumentError(f"Expected one shape, but got {out.shape}, {a.shape} and {b.shape}.")
        count = out.nbytes // 2
        groups = groups_for(count, 8 * _GROUP_SIZE)
        return self.module.kernel(operation).bind(out, a, b, count, groups=groups, group_size=_GROUP_SIZE)


def show(ctx: l0py.Context, a: float, b: float) -> None:
    """Have the device print the four operations on two numbers."""
    kernel = ctx.load_module(shipped_module("bfloat16_print")).kernel("show")
    run(ctx, kernel.bind(bfloat16(a), bfloat16(b), groups=1, group_size=1))


def operands(count: int, seed: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return two bfloat16 arrays: every pair of some edge cases, followed by `count` random pairs."""
    awkward = np.array([0, 1, 3, 0x7F, 0x80, 0x3B80, 0x3F80, 0x3F81, 0x4000, 0x40C0, 0x7F7F, 0x7F80, 0x7F81])
    awkward = np.concatenate([awkward, awkward | 0x8000])
    a, b = np.random.default_rng(seed).integers(0, 1 << 16, (2, count))
    # Give half of the pairs close exponents, so that their sums need rounding and can tie. With distant
    # exponents, the sum is just the larger operand.
    b[::2] = a[::2] ^ (b[::2] & 0x83FF)
    a = np.concatenate([np.repeat(awkward, len(awkward)), a])
    b = np.concatenate([np.tile(awkward, len(awkward)), b])
    return a.astype(np.uint16).view(bfloat16), b.astype(np.uint16).view(bfloat16)


def count_differences(result: NDArray[Any], expected: NDArray[Any]) -> int:
    """Count the elements whose bits differ, ignoring a NaN's sign, which IEEE 754 leaves unspecified."""
    bits = expected.view(np.uint16)
    compared = np.where(bits & 0x7FFF > 0x7F80, 0x7FFF, 0xFFFF)
    return int(np.count_nonzero((result.view(np.uint16) ^ bits) & compared))


def _convert(ctx: l0py.Context, kernel: l0py.Kernel, values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    out, count = ctx.alloc(values.shape, dtype), len(values)
    groups = groups_for(count, _GROUP_SIZE)
    run(ctx, kernel.bind(out, ctx.from_numpy(values), count, groups=groups, group_size=_GROUP_SIZE))
    return out.numpy()


@np.errstate(all="ignore")
def check(ctx: l0py.Context) -> Check:
    """Compare the device's conversions and arithmetic with those of ml_dtypes, bit for bit."""
    arithmetic = Arithmetic(ctx)
    every = np.arange(1 << 16, dtype=np.uint32)
    # The float32 values just below, at and just above the midpoint between neighbouring bfloat16 values.
    around_ties = (every[:, None] << 16 | np.array([0x7FFF, 0x8000, 0x8001], np.uint32)).ravel()
    for name, values, dtype in [
        ("widen", every.astype(np.uint16).view(bfloat16), np.float32),
        ("narrow", around_ties.view(np.float32), bfloat16),
    ]:
        result = _convert(ctx, arithmetic.module.kernel(name), values, dtype)
        if result.tobytes() != values.astype(dtype).tobytes():
            return Check(False, f"conversion to {np.dtype(dtype).name} differs from ml_dtypes")

    a, b = operands(100_000)
    out, *inputs = ctx.alloc(a.shape, bfloat16), ctx.from_numpy(a), ctx.from_numpy(b)
    for operation in OPERATIONS:
        run(ctx, arithmetic.launch(operation, out, *inputs))
        if wrong := count_differences(out.numpy(), getattr(np, operation)(a, b)):
            return Check(False, f"{operation} differs from ml_dtypes on {wrong:,} of {len(a):,} pairs")
    rounding = "hardware" if arithmetic.hardware else "software"
    return Check(True, f"conversions and + - * / on {len(a):,} pairs equal ml_dtypes; {rounding} rounding")
