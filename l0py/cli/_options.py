"""Options that mean the same in every subcommand."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from l0py._compiler import compile_text
from l0py._compiler._macros import split_definition
from l0py._files import check_writable
from l0py.spirv._source import is_opencl_c, named, read_bytes

_F = TypeVar("_F", bound=Callable[..., Any])

device_option = click.option(
    "-d",
    "--device",
    "selector",
    metavar="SELECTOR",
    help="backend[:type][:index], such as level_zero:gpu:1 or opencl:cpu.  "
    "[default: $L0PY_DEVICE, else the best device]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
module_argument = click.argument(
    "path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
constant_option = click.option(
    "-c",
    "--constant",
    "constant_texts",
    metavar="NAME=VALUE",
    multiple=True,
    help="Set a specialization constant, by name or SpecId: gain=0.5, taps=1,2,1 or 0=taps.npy.",
)
sub_group_option = click.option(
    "--sub-group-size",
    type=int,
    metavar="N",
    help="Build with this sub-group size.  [default: the compiler's choice]",
)
target_option = click.option(
    "-t",
    "--target",
    "targets",
    metavar="PRODUCT,...",
    multiple=True,
    help="Build with ocloc for these Intel GPUs, which need not be present, such as acm-g10,bmg-g21.",
)
build_options = click.option(
    "--options",
    metavar="FLAGS",
    default="",
    show_default=False,
    help="Flags such as -ze-opt-disable for the driver's compiler.",
)


def source_options(function: _F) -> _F:
    """Adds the parameters `defines`, `include_dirs` and `fp64`, which `rereadable` takes."""
    for option in (
        click.option("--fp64", is_flag=True, help="Allow double. Many GPUs refuse a module that uses it."),
        click.option(
            "-I", "include_dirs", metavar="DIRECTORY", multiple=True, help="Also look here for headers."
        ),
        click.option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="Define a macro."),
    ):
        function = option(function)
    return function


def output_option(description: str) -> Callable[[_F], _F]:
    return click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help=description)


def checked_output(output: Path | None, source: Path, suffix: str) -> Path:
    """Return the output path after checking that it can be written. By default it is beside `source`."""
    output = output or source.with_suffix(suffix)
    if output.exists() and output.samefile(source):
        raise click.UsageError(f"The output would overwrite {source}. Name another file with -o.")
    check_writable(output)
    return output


def macros(defines: Sequence[str]) -> dict[str, str | None]:
    return dict(map(split_definition, defines))


def rereadable(
    path: Path,
    defines: Sequence[str] = (),
    include_dirs: Sequence[str] = (),
    fp64: bool = False,
    debug: bool = False,
) -> bytes:
    """Read the module in a file into memory, compiling it if it is OpenCL C.

    The module is needed for reflection and again for each build, but a pipe can be read only once.
    """
    data, label = read_bytes(path)
    if is_opencl_c(data, label):
        data = compile_text(data, label, macros(defines), include_dirs, fp64, debug=debug)
    elif defines or include_dirs or fp64:
        raise click.UsageError(f"-D, -I and --fp64 are for a .cl file, but {path} is already compiled.")
    return named(data, label)
