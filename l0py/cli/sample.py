"""`l0py sample`"""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import l0py
from l0py import samples
from l0py._files import check_writable
from l0py.cli import _pictures
from l0py.cli._options import device_option, json_option
from l0py.cli._output import format_seconds, print_json, print_line, print_table, print_warning, write_file
from l0py.samples import ballot, bfloat16, convolution, gemm, mandelbrot, mpi, topology

_FILE = click.Path(dir_okay=False, path_type=Path)
_VIEW = mandelbrot.View()


@click.group()
def command() -> None:
    """Run one of the sample programs."""


def _parse_size(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"(\d+)[xX,](\d+)", text)):
        raise click.BadParameter(f"{text!r} is not WIDTHxHEIGHT, such as 800x600.")
    return int(size[1]), int(size[2])


def _conclude(device: l0py.Device, check: samples.Check, as_json: bool, **results: object) -> int:
    if as_json:
        print_json({"device": device.name, **results, **asdict(check)})
    else:
        print_line(f"{'Right' if check.passed else 'WRONG'} on {device.name}: {check.detail}.")
    return int(not check.passed)


def _check_picture(_context: click.Context, _option: click.Parameter, output: Path) -> Path:
    if output.suffix.lower() not in (".png", ".ppm"):
        raise click.BadParameter(f"{output} must end in .png or .ppm.", param_hint="-o")
    return output


def _save_picture(output: Path, pixels: NDArray[np.uint8], view: mandelbrot.View) -> None:
    if output.suffix.lower() == ".ppm":
        # The reference picture's header has CRLF line ends. Use them only for that view, because strict
        # readers take the LF for the first byte of the pixels.
        write_file(output, mandelbrot.to_ppm(pixels, "\r\n" if view == _VIEW else "\n"))
    else:
        write_file(output, _pictures.encode(output, pixels))


_picture_option = click.option(
    "-o",
    "--output",
    type=_FILE,
    default="mandelbrot.png",
    callback=_check_picture,
    help="A .png or .ppm file.",
)
_size_option = click.option(
    "--size", metavar="WIDTHxHEIGHT", default=f"{_VIEW.width}x{_VIEW.height}", callback=_parse_size
)
_VERDICTS = {True: ", equal to the reference", False: ", NOT equal to the reference", None: ""}


@command.command("mandelbrot")
@_picture_option
@_size_option
@click.option(
    "--view",
    "place",
    type=(float, float, float),
    metavar="LEFT TOP SCALE",
    default=(_VIEW.left, _VIEW.top, _VIEW.scale),
    help="The top left point in the complex plane, and the width of a pixel.",
)
@click.option("--iterations", default=_VIEW.iterations, help="The most iterations for one pixel.")
@click.option("--image/--buffer", default=None, help="What to draw into.  [default: an image, if possible]")
@click.option("--runs", type=click.IntRange(min=1), default=10, help="Timed runs, after one to warm up.")
@device_option
@json_option
def _mandelbrot(
    output: Path,
    size: tuple[int, int],
    place: tuple[float, float, float],
    iterations: int,
    image: bool | None,
    runs: int,
    selector: str | None,
    as_json: bool,
) -> None:
    """Draw the Mandelbrot set, and time the kernel."""
    view = mandelbrot.View(*size, *place, iterations)
    check_writable(output)
    with l0py.Context(l0py.device(selector)) as ctx:
        drawing = mandelbrot.Mandelbrot(ctx, view, image=image)
        timing = samples.time_launch(ctx, drawing.launch, runs)
        pixels, device = drawing.pixels(), ctx.device
    _save_picture(output, pixels, view)

    target = "image" if isinstance(drawing.picture, l0py.Image) else "buffer"
    matches = mandelbrot.is_reference(pixels) if view == _VIEW else None
    if as_json:
        print_json(
            {
                "device": device.name,
                "output": str(output),
                **asdict(view),
                "target": target,
                "sub_group_size": drawing.kernel.sub_group_size,
                "runs": runs,
                "kernel_seconds": timing.kernel,
                "host_seconds": timing.host,
                "matches_reference": matches,
            }
        )
        return
    print_table(
        [
            ("Device", f"{device.name} ({device.backend})"),
            ("Sub-group size", drawing.kernel.sub_group_size or "not reported by the driver"),
            ("Drawn into", target),
            ("Kernel time", format_seconds(timing.kernel)),
            ("Host time", f"{format_seconds(timing.host)} (medians of {runs} runs)"),
            ("Picture", f"{output}, {view.width}x{view.height}{_VERDICTS[matches]}"),
        ]
    )


@command.command("mpi")
@_picture_option
@_size_option
@device_option
@json_option
def _mpi(output: Path, size: tuple[int, int], selector: str | None, as_json: bool) -> int:
    """Draw the Mandelbrot set on several MPI ranks.

    Start it as `mpiexec -n 3 l0py sample mpi`. Each machine's devices are assigned to its ranks round-robin.
    """
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # mpi4py raises RuntimeError if it finds no MPI library.
        raise click.ClickException(
            f"This sample needs mpi4py and an MPI library ({error}). Try: pip install mpi4py mpich"
        ) from None
    view = mandelbrot.View(*size)
    try:
        pixels, bands = mpi.draw(MPI.COMM_WORLD, view, selector)
    except l0py.Error:
        if MPI.COMM_WORLD.rank == 0:  # Every rank has the same error, and one reports it.
            raise
        return 1
    if pixels is None:
        return 0
    matches = mandelbrot.is_reference(pixels) if view == _VIEW else None
    if matches is False:
        print_warning(f"The picture is wrong, so {output} was not written.")
    else:
        _save_picture(output, pixels, view)
    if as_json:
        ranks = [asdict(band) for band in bands]
        print_json({"output": str(output), **asdict(view), "ranks": ranks, "matches_reference": matches})
    else:
        print_table(
            [(rank, b.first_row, b.rows, f"{b.device} ({b.selector})") for rank, b in enumerate(bands)],
            headers=["rank", "first row", "rows", "device"],
        )
        print_line(f"{output}, {view.width}x{view.height}{_VERDICTS[matches]}")
    return int(matches is False)


@command.command("ballot")
@device_option
@json_option
def _ballot(selector: str | None, as_json: bool) -> int:
    """Split sub-groups by a predicate.

    Shows eight work-items split into odd and even, then checks every sub-group size against NumPy.
    """
    with l0py.Context(l0py.device(selector)) as ctx:
        check = ballot.check(ctx)
        items = np.arange(8, dtype=np.int32)
        reports = ballot.Ballot(ctx, max(ctx.device.sub_group_sizes)).split(items % 2 == 0, items).tolist()
        fields = ["item", *(ballot.REPORT.names or ())]
        rows = [(item, *report) for item, report in enumerate(reports)]
        if not as_json:
            print_table(rows, headers=[field.replace("_", " ") for field in fields])
        return _conclude(ctx.device, check, as_json, items=[dict(zip(fields, r, strict=True)) for r in rows])


def _save_filtered(output: Path, result: NDArray[np.float32], source: Path, values: NDArray[Any]) -> None:
    """Save the result. A picture made from a picture keeps the source's bit depth and alpha channel."""
    bits = {"uint8": 8, "uint16": 16}.get(values.dtype.name)
    alpha = result.shape != values.shape
    if _pictures.file_format(output) and not _pictures.is_array(source):
        result = result if values.dtype.kind == "f" else result.round()
        result = np.dstack([result, values[..., -1]]) if alpha else result
    elif alpha:
        print_warning(f"{output} gets the filtered colours without the alpha channel. A .png file keeps it.")
    write_file(output, _pictures.encode(output, result, bits))


@command.command("convolution")
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False)
@click.option("-o", "--output", type=_FILE, help="Where to write the filtered SOURCE: a picture or .npy.")
@click.option(
    "--coefficients",
    type=float,
    nargs=9,
    metavar="C00 C01 ... C22",
    help="The filter for SOURCE, row by row.  [default: the sample's own, scaled to sum to 1 for a picture]",
)
@device_option
@json_option
def _convolution(
    source: Path | None,
    output: Path | None,
    coefficients: tuple[float, ...] | None,
    selector: str | None,
    as_json: bool,
) -> int:
    """Apply a 3x3 filter whose coefficients are specialization constants.

    SOURCE is a picture or a .npy array of any size. Without it, the sample filters a small built-in table and
    checks the result, with the coefficients in each of four memory layouts.
    """
    if source is None:
        if output or coefficients:
            raise click.UsageError("-o and --coefficients need a SOURCE to filter.")
        with l0py.Context(l0py.device(selector)) as ctx:
            table = convolution.convolve(ctx, convolution.TABLE_INPUT).tolist()
            if not as_json:
                print_table([f"{value:5.1f}" for value in row] for row in table)
            return _conclude(ctx.device, convolution.check(ctx), as_json, table=table)

    if output is None:
        raise click.UsageError(f"Say with -o where the filtered {source} should go.")
    _pictures.file_format(output)
    check_writable(output)
    values = _pictures.load(source)
    colours = values[..., :-1] if _pictures.has_alpha(values) and not _pictures.is_array(source) else values
    weights = np.reshape(coefficients or convolution.COEFFICIENTS, (3, 3))
    if not coefficients and not _pictures.is_array(source):
        weights /= weights.sum()
    with l0py.Context(l0py.device(selector)) as ctx:
        result, device = convolution.convolve(ctx, colours, weights), ctx.device
    if colours is not values and result.shape[2] == 1:
        result = result[..., 0]
    _save_filtered(output, result, source, values)
    if as_json:
        print_json({"device": device.name, "output": str(output), "shape": result.shape})
    else:
        print_line(f"{output}: {result.shape[1]}x{result.shape[0]}, filtered on {device.name}")
    return 0


@command.command("bfloat16")
@device_option
@json_option
def _bfloat16(selector: str | None, as_json: bool) -> int:
    """Calculate in bfloat16.

    The device prints a few results, and many more are compared with ml_dtypes.
    """
    with l0py.Context(l0py.device(selector)) as ctx:
        if not as_json:
            bfloat16.show(ctx, 2.0, 6.0)
            bfloat16.show(ctx, 3.33333, 6.66666)
        return _conclude(ctx.device, bfloat16.check(ctx), as_json)


def _parse_shape(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, ...]:
    shape = (
        tuple(map(int, re.split("[xX,]", text))) if re.fullmatch(r"\d{1,10}([xX,]\d{1,10})*", text) else ()
    )
    if len(shape) not in (1, 3) or not all(0 < side <= gemm.MAX_SIDE for side in shape):
        raise click.BadParameter(
            f"{text!r} is not MxNxK, such as 1000x300x77, or one number for all three. "
            f"Each is from 1 to {gemm.MAX_SIDE:,}."
        )
    return shape if len(shape) == 3 else shape * 3


@command.command("gemm")
@click.option(
    "--shape",
    metavar="MxNxK",
    default="1024",
    callback=_parse_shape,
    help="Multiply M x K by K x N. One number stands for all three.",
)
@click.option("--runs", type=click.IntRange(min=1), default=5, help="Timed runs, after one to warm up.")
@device_option
@json_option
def _gemm(shape: tuple[int, int, int], runs: int, selector: str | None, as_json: bool) -> int:
    """Multiply bfloat16 matrices in tiles.

    Uses XMX and 2D block loads where the device has them. The result and the rate are compared with NumPy's.
    """
    m, n, k = shape
    with l0py.Context(l0py.device(selector)) as ctx:
        product, device = gemm.Gemm(ctx), ctx.device
        c = ctx.zeros((m, n), np.float32)
        a, b = gemm.operands(m, n, k)
        timing = samples.time_launch(ctx, product.launch(c, ctx.from_numpy(a), ctx.from_numpy(b)), runs)
        check = gemm.compare(c.numpy(), a, b)
    seconds, numpy_seconds = timing.kernel or timing.host, gemm.time_numpy(a, b, runs)
    # Report no rate for a wrong result. A device that executes nothing would otherwise look very fast.
    rate, numpy_rate = 2e-9 * m * n * k / seconds if check.passed else None, 2e-9 * m * n * k / numpy_seconds
    if not as_json:
        print_table(
            [
                ("Path", product.path),
                (
                    "Kernel, bfloat16",
                    f"{format_seconds(seconds)}, {rate:,.1f} GFLOP/s" if rate else "no rate",
                ),
                ("NumPy, float32", f"{format_seconds(numpy_seconds)}, {numpy_rate:,.1f} GFLOP/s"),
            ]
        )
    return _conclude(
        device,
        check,
        as_json,
        shape=shape,
        path=product.path,
        runs=runs,
        kernel_seconds=timing.kernel,
        host_seconds=timing.host,
        numpy_seconds=numpy_seconds,
        gflops=rate,
        numpy_gflops=numpy_rate,
    )


@command.command("topology")
@device_option
@json_option
def _topology(selector: str | None, as_json: bool) -> int:
    """Size a launch to the hardware.

    Shows the device's topology, and runs a kernel with the group and sub-group sizes recommended for it.
    """
    with l0py.Context(l0py.device(selector)) as ctx:
        figures = topology.figures(ctx.device)
        if not as_json:
            print_table(
                (name.replace("_", " "), "unknown" if v is None else v) for name, v in figures.items()
            )
        return _conclude(ctx.device, topology.check(ctx), as_json, **figures)
