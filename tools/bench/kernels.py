"""The samples' kernels. A time runs from submission to the end of the wait, as the peers' times do."""

import ctypes
import importlib
import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from ml_dtypes import bfloat16

import l0py
from l0py.samples.bfloat16 import OPERATIONS, Arithmetic, count_differences
from l0py.samples.convolution import COEFFICIENTS, Convolution
from l0py.samples.mandelbrot import Mandelbrot, View, is_reference

from . import native
from .measure import Plan, Result, Trial, interleave, require, steady, timed

_COPY = """
kernel void copy(global uint* out, global const uint* in) {
    out[get_global_id(0)] = in[get_global_id(0)];
}
"""


def _runner(ctx: l0py.Context, record: Callable[[l0py.CommandList], None]) -> Callable[[], None]:
    queue, commands = ctx.queue(), ctx.command_list()
    record(commands)
    return lambda: queue.execute(commands).wait()


def _launcher(ctx: l0py.Context, launch: l0py.BoundKernel) -> Callable[[], None]:
    return _runner(ctx, lambda commands: commands.launch(launch))


def _copies(ctx: l0py.Context, dst: l0py.Buffer, src: l0py.Buffer) -> dict[str, Trial]:
    """Two ways to copy. The faster one gives the device's bandwidth."""
    dst, src = dst.view(np.uint32), src.view(np.uint32)
    kernel = ctx.load_module(l0py.compile_source(_COPY)).kernel("copy")
    ways = {
        "the device's copy": _runner(ctx, lambda commands: commands.copy(dst, src)),
        "a copy kernel": _launcher(ctx, kernel.bind(dst, src, global_size=dst.size)),
    }
    for name, copy in ways.items():
        _runner(ctx, lambda commands: commands.fill(dst, 0))()
        copy()
        require(np.array_equal(dst.numpy(), src.numpy()), name)
    return {name: steady(copy, 3) for name, copy in ways.items()}


def mandelbrot(plan: Plan) -> Iterator[Result]:
    ctx, view = l0py.Context(l0py.device()), View()
    drawing = Mandelbrot(ctx, view, image=False)
    launch = _launcher(ctx, drawing.launch)
    launch()
    require(is_reference(drawing.pixels()), "l0py")

    # Spinning OpenMP threads take the core from the one that they wait for, whenever the machine is busy.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    library = native.load("mandelbrot", "-march=native", "-ffp-contract=off", "-fopenmp", "-lm")
    library.instructions.restype = ctypes.c_char_p
    peer = f"C with {library.instructions().decode()}"
    picture = np.zeros((view.height, view.width, 4), np.uint8)
    place = map(ctypes.c_float, (view.left, view.top, view.scale))
    address = picture.ctypes.data_as(ctypes.c_void_p)
    draw = partial(library.mandelbrot, address, view.width, view.height, *place, view.iterations)
    draw()
    require(is_reference(picture[..., :3]), peer)

    # Enough runs for the median to fall after the other side's threads have gone to sleep.
    trials = {"l0py": steady(launch, plan.size(9, 1)), peer: steady(draw, plan.size(9, 1))}
    yield interleave("Mandelbrot, the reference picture", trials, plan.rounds(21)).as_fast(2, peer)


def convolution(plan: Plan) -> Iterator[Result]:
    ctx, side = l0py.Context(l0py.device()), plan.size(4096, 512)
    sample = Convolution(ctx, (side, side))
    picture = np.random.default_rng(0).random((side, side), np.float32)
    _runner(ctx, lambda commands: commands.copy(sample.source, picture))()
    copies = _copies(ctx, sample.result, sample.source)
    launch = _launcher(ctx, sample.launch)
    launch()

    padded = np.pad(picture, 1)
    expected = sum(COEFFICIENTS[i][j] * padded[i : i + side, j : j + side] for i, j in np.ndindex(3, 3))
    require(np.allclose(sample.result.numpy(), expected, rtol=1e-5), "l0py")
    trials = {"l0py": steady(launch, 3), **copies}
    if plan.extras:
        ndimage, out = importlib.import_module("scipy.ndimage"), np.empty_like(picture)
        correlate = partial(ndimage.correlate, picture, np.array(COEFFICIENTS), out, mode="constant")
        require(np.allclose(correlate(), expected, rtol=1e-5), "SciPy")
        trials["SciPy"] = timed(correlate)

    moved = dict.fromkeys(trials, 2 * picture.nbytes)
    result = interleave(f"3x3 convolution, {side} x {side}", trials, plan.rounds(15), moved)
    result.as_fast(0.7, result.fastest(*copies))
    yield result.as_fast(1, "SciPy") if plan.extras else result


def arithmetic(plan: Plan) -> Iterator[Result]:
    ctx, count = l0py.Context(l0py.device()), plan.size(2**26, 2**16)
    sample = Arithmetic(ctx)
    a, b = (
        np.random.default_rng(seed).standard_normal(count, np.float32).astype(bfloat16) for seed in (0, 1)
    )
    expected = np.empty_like(a)
    out, *inputs = ctx.alloc(count, bfloat16), ctx.from_numpy(a), ctx.from_numpy(b)
    copies = _copies(ctx, out, inputs[0])
    for operation in OPERATIONS:
        launch = _launcher(ctx, sample.launch(operation, out, *inputs))
        peer = np.errstate(all="ignore")(partial(getattr(np, operation), a, b, out=expected))
        launch()
        require(not count_differences(out.numpy(), peer()), "l0py")
        trials = {"l0py": steady(launch, 3), **copies, "ml_dtypes": timed(peer)}
        moved = {name: (2 if name in copies else 3) * a.nbytes for name in trials}
        result = interleave(f"bfloat16 {operation}, {count:,} elements", trials, plan.rounds(7), moved)
        yield result.as_fast(0.7, result.fastest(*copies)).as_fast(1, "ml_dtypes")
