"""Times the samples' .spv files on an NVIDIA GPU beside CUDA. docs/performance.md has the set-up."""

import argparse
import importlib
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import l0py
from l0py.samples.bfloat16 import OPERATIONS, Arithmetic, count_differences
from l0py.samples.convolution import COEFFICIENTS, Convolution
from l0py.samples.mandelbrot import Mandelbrot, View

from . import report
from .measure import Result, Trial, interleave, require
from .rows import Run

TARGET = 0.9
ROUNDS = 31
_SAMPLES = 8  # Timed launches in a round.
_AHEAD = 4  # Launches queued before a timed one, so that the device never waits for the host.

Shape = tuple[str, tuple[int, ...], tuple[int, ...]]
"""A kernel of gpu.cu, its grid and its block."""


class Cuda:
    """CuPy on a thread of its own, because PoCL changes the CUDA context of any thread that calls it."""

    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")
        self._thread = ThreadPoolExecutor(1)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._thread.submit(function, *arguments).result()

    def card(self) -> str:
        return str(self._call(self.cupy.cuda.runtime.getDeviceProperties, 0)["name"].decode())

    def upload(self, values: NDArray[Any]) -> Any:
        return self._call(self.cupy.asarray, values.view(np.uint8))

    def _time(self, launch: Callable[[], None]) -> float:
        start, end = self.cupy.cuda.Event(), self.cupy.cuda.Event()
        for _ in range(_AHEAD):
            launch()
        start.record()
        launch()
        end.record()
        end.synchronize()
        return float(self.cupy.cuda.get_elapsed_time(start, end)) / 1000

    def fastest(
        self, shapes: list[Shape], right: Callable[[NDArray[np.uint8]], bool], out: Any, *inputs: object
    ) -> dict[str, Trial]:
        """Tunes the peer on this card: the quickest of the shapes, checked, under a name that says which."""
        coefficients = ", ".join(f"{value}f" for row in COEFFICIENTS for value in row)
        module = self.cupy.RawModule(
            code=f"#define COEFFICIENTS {coefficients}\n{Path(__file__).with_suffix('.cu').read_text()}",
            options=("--std=c++17", "--fmad=false"),
            name_expressions=sorted({name for name, _, _ in shapes}),
        )
        trials: dict[str, Trial] = {}
        for name, grid, block in shapes:
            launch = partial(self._call(module.get_function, name), grid, block, (out, *inputs))
            label = f"CUDA {name} {'x'.join(map(str, block))}"
            trials[label] = _mean(partial(self._call, self._time, launch))
        tuning = interleave("", trials, 3).series
        best = min(tuning, key=lambda label: tuning[label].median)
        self._call(out.fill, 0xFF)
        trials[best]()
        require(right(self._call(out.get)), best)
        return {best: trials[best]}


def _mean(once: Trial) -> Trial:
    """PoCL's timestamps come in steps of some microseconds, which a mean evens out."""
    return lambda: fmean(once() for _ in range(_SAMPLES))


def own_trial(ctx: l0py.Context, launch: l0py.BoundKernel, out: l0py.Buffer) -> Trial:
    """Spoils `out`, and runs the launch into it."""
    queue, commands, finished = ctx.queue(), ctx.command_list(), ctx.event(timestamp=True)
    with ctx.immediate_list() as now:
        now.fill(out.view(np.uint8), 0xFF)
        now.synchronize()
    for _ in range(_AHEAD):
        commands.launch(launch)
    commands.launch(launch, signal=finished)

    def once() -> float:
        queue.execute(commands).wait()
        return finished.duration

    once()
    return _mean(once)


def _compare(title: str, own: Trial, peer: Mapping[str, Trial], nbytes: int | None = None) -> Result:
    trials = {"l0py": own, **peer}
    moved = dict.fromkeys(trials, nbytes) if nbytes else None
    return interleave(title, trials, ROUNDS, moved).as_fast(TARGET, *peer)


def mandelbrot(ctx: l0py.Context, cuda: Cuda, side: int = 8192) -> Iterator[Result]:
    view = View(side, side, left=-2.1, top=-1.5, scale=3 / side)
    drawing = Mandelbrot(ctx, view, image=False)
    assert isinstance(drawing.picture, l0py.Buffer)
    own = own_trial(ctx, drawing.launch, drawing.picture)
    picture = drawing.picture.numpy()
    shapes: list[Shape] = [
        (f"mandelbrot<{tiles}>", (side // 8, side // (rows * tiles)), (8, rows))
        for tiles, rows in itertools.product((1, 2, 4), (8, 16, 32))
    ]
    place = np.array([view.left, view.top, view.scale], np.float32)
    arguments = np.int32(side), np.int32(side), *place, np.int32(view.iterations)
    peer = cuda.fastest(shapes, partial(np.array_equal, picture), cuda.upload(picture), *arguments)
    yield _compare(f"Mandelbrot, {side} x {side}, {view.iterations} iterations", own, peer)


def convolution(ctx: l0py.Context, cuda: Cuda, side: int) -> Iterator[Result]:
    sample = Convolution(ctx, (side, side))
    picture = np.random.default_rng(0).random((side, side), np.float32)
    padded = np.pad(picture, 1)
    expected = sum(COEFFICIENTS[i][j] * padded[i : i + side, j : j + side] for i, j in np.ndindex(3, 3))

    def right(result: NDArray[Any]) -> bool:
        return np.allclose(result.view(np.float32), expected, rtol=1e-5)

    with ctx.immediate_list() as commands:
        commands.copy(sample.source, picture)
        commands.synchronize()
    own = own_trial(ctx, sample.launch, sample.result)
    require(right(sample.result.numpy()), "l0py")
    packs = {"float": 1, "float2": 2, "float4": 4}
    shapes: list[Shape] = [
        (f"convolve<{pack}, {rows}>", (side // (packs[pack] * threads), side // rows), (threads,))
        for pack, rows, threads in itertools.product(packs, (2, 4, 8), (128, 256))
    ]
    out, source = cuda.upload(picture), cuda.upload(picture)
    peer = cuda.fastest(shapes, right, out, source, np.int32(side), np.int32(side))
    yield _compare(f"3x3 convolution, {side} x {side}", own, peer, 2 * picture.nbytes)


def arithmetic(ctx: l0py.Context, cuda: Cuda, count: int = 2**26) -> Iterator[Result]:
    sample = Arithmetic(ctx)
    a, b = np.random.default_rng(0).standard_normal((2, count), np.float32).astype(bfloat16)
    out, *inputs = ctx.alloc(count, bfloat16), ctx.from_numpy(a), ctx.from_numpy(b)
    arguments = cuda.upload(a), cuda.upload(a), cuda.upload(b), np.uint64(count // 8)
    for operation in OPERATIONS:
        with np.errstate(all="ignore"):
            right = partial(_same_bits, getattr(np, operation)(a, b))
        own = own_trial(ctx, sample.launch(operation, out, *inputs), out)
        require(right(out.numpy()), "l0py")
        shapes: list[Shape] = [
            (f"apply<{operation}>", (count // (8 * threads),), (threads,)) for threads in (128, 256, 512)
        ]
        peer = cuda.fastest(shapes, right, *arguments)
        yield _compare(f"bfloat16 {operation}, {count:,} elements", own, peer, 3 * a.nbytes)


def _same_bits(expected: NDArray[Any], result: NDArray[Any]) -> bool:
    return not count_differences(result, expected)


def main() -> None:
    argparse.ArgumentParser(prog="python -m tools.bench.gpu", description=__doc__).parse_args()
    try:
        cuda, device = Cuda(), l0py.device("opencl:gpu")
    except (ImportError, l0py.DeviceNotFoundError) as error:
        sys.exit(f"{error}\nThis needs CuPy and pocl-cuda: see docs/performance.md.")
    if cuda.card() != device.name:
        sys.exit(f"l0py has {device.name}, but CUDA has {cuda.card()}. Choose one with CUDA_VISIBLE_DEVICES.")
    print(f"{device.name}, PoCL {device.driver_version}, CuPy {cuda.cupy.__version__}")
    with l0py.Context(device) as ctx:
        results = itertools.chain(
            mandelbrot(ctx, cuda),
            convolution(ctx, cuda, 4096),
            convolution(ctx, cuda, 8192),
            arithmetic(ctx, cuda),
        )
        for result in results:
            print(*report.text(Run("pocl-cuda", device.name, [result])), sep="\n", flush=True)


if __name__ == "__main__":
    main()
