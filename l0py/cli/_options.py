"""Options that mean the same in every subcommand."""

from pathlib import Path

import click

from l0py.spirv._source import read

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
    "path", metavar="FILE.spv", type=click.Path(exists=True, dir_okay=False, path_type=Path)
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
    "--sub-group-size", type=int, metavar="N", help="Build with this size.  [default: the compiler's choice]"
)
build_options = click.option(
    "--options",
    metavar="FLAGS",
    default="",
    show_default=False,
    help="For the driver's compiler: -ze-opt-disable, ...",
)


def rereadable(path: Path) -> Path | bytes:
    """A module is read to reflect it and again for each build, but a pipe gives its bytes only once."""
    return path if path.is_file() else read(path)[0]
