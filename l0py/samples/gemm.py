"""A tiled bfloat16 matrix product through <l0py/matrix.h>, compared with NumPy's."""

from __future__ import annotations

import timeit
from statistics import median
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import l0py
from l0py.samples._common import Check, groups_for, run, shipped_module

__all__ = ["MAX_SIDE", "Gemm", "check", "compare", "operands", "time_numpy"]

# The kernel indexes rows and columns with `int`, including those of tiles that extend past an edge.
MAX_SIDE = 1 << 30
# The rows and columns of the result that one work-group of gemm.cl computes.
_GROUP_ROWS, _GROUP_COLUMNS = 128, 64


class Gemm:
    """The matrix product kernel. It uses XMX and 2D block loads if the device has them; `path` says which."""

    def __init__(self, ctx: l0py.Context) -> None:
        self.ctx = ctx
        self.kernel = ctx.load_module(shipped_module("gemm")).kernel("gemm")
        self.path = "XMX" if "xmx" in ctx.device.features else "plain arithmetic"
        if "block_2d" in ctx.device.features:
            self.path += " with 2D block loads"

    def launch(self, c: l0py.Buffer, a: l0py.Buffer, b: l0py.Buffer) -> l0py.BoundKernel:
        """Bind a launch that computes `c = a @ b`, where `a` and `b` are bfloat16 and `c` is float32."""
        if not (len(a.shape) == len(b.shape) == 2 and a.shape[1] == b.shape[0]):
            raise l0py.ArgumentError(
                f"Expected the shapes (m, k) and (k, n), but got {a.shape} and {b.shape}."
            )
        (m, k), n = a.shape, b.shape[1]
        if c.shape != (m, n):
            raise l0py.ArgumentError(f"The product has the shape {(m, n)}, but c has {c.shape}.")
        if max(m, n, k) > MAX_SIDE:
            raise l0py.ArgumentError(f"A side has at most {MAX_SIDE:,} elements, but got {max(m, n, k):,}.")
        groups = groups_for(n, _GROUP_COLUMNS), groups_for(m, _GROUP_ROWS)
        return self.kernel.bind(c, a, b, m, n, k, groups=groups)

    def multiply(self, a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float32]:
        """`a @ b` for bfloat16 arrays."""
        c = self.ctx.zeros(a.shape[:1] + b.shape[1:], np.float32)
        run(self.ctx, self.launch(c, self.ctx.from_numpy(a), self.ctx.from_numpy(b)))
        return c.numpy()


def operands(m: int, n: int, k: int, seed: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """Random bfloat16 matrices of m x k and k x n."""
    normal = np.random.default_rng(seed).standard_normal
    return normal((m, k), np.float32).astype(bfloat16), normal((k, n), np.float32).astype(bfloat16)


def compare(c: NDArray[Any], a: NDArray[Any], b: NDArray[Any]) -> Check:
    """Check that `c` is `a @ b`, up to the rounding of float32 sums. `a` and `b` come from `operands`."""
    (m, k), n = a.shape, b.shape[1]
    a, b = a.astype(np.float64), b.astype(np.float64)
    # With random signs, a partial sum is about the square root of the sum of the squared terms, and rarely
    # six times that. Each of the k additions can be off by one unit in the last place.
    bound = 6 * k * 2.0**-23 * np.sqrt(a**2 @ b**2)
    with np.errstate(invalid="ignore"):  # Memory that no kernel wrote can hold a signalling NaN.
        wrong = c.size - np.count_nonzero(abs(c - a @ b) <= bound)
    verdict = f"differs from NumPy in {wrong:,} elements" if wrong else "agrees with NumPy"
    return Check(not wrong, f"{m}x{k} times {k}x{n} {verdict}")


def time_numpy(a: NDArray[Any], b: NDArray[Any], runs: int) -> float:
    """The median seconds of `a @ b` in float32, the narrowest type that NumPy's BLAS multiplies."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    c = a @ b
    return median(timeit.repeat(lambda: np.matmul(a, b, out=c), number=1, repeat=runs))


def check(ctx: l0py.Context) -> Check:
    """Compare a few small products with NumPy's."""
    gemm = Gemm(ctx)
    # No tile size divides these shapes. The first can use 2D block loads; the others have rows of odd length,
    # which block loads can't take.
    shapes = [(131, 72, 40), (37, 67, 35), (1, 1, 1)]
    for m, n, k in shapes:
        a, b = operands(m, n, k)
        if not (result := compare(gemm.multiply(a, b), a, b)).passed:
            return Check(False, f"{result.detail}; {gemm.path}")
    return Check(True, f"{len(shapes)} shapes agree with NumPy; {gemm.path}")
