"""`l0py compile`"""

from pathlib import Path

import click

from l0py._compiler import compile_file
from l0py.cli._options import json_option
from l0py.cli._output import print_json, print_line, write_file
from l0py.spirv import reflect


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the module.  [default: SOURCE with the suffix .spv]",
)
@click.option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="Define a macro.")
@click.option("-I", "include_dirs", metavar="DIRECTORY", multiple=True, help="Also look here for headers.")
@click.option("--fp64", is_flag=True, help="Allow double. Many GPUs refuse a module that uses it.")
@json_option
def command(
    source: Path,
    output: Path | None,
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    fp64: bool,
    as_json: bool,
) -> None:
    """Compile OpenCL C 3.0 to SPIR-V.

    No device is needed. <l0py/ballot.h>, <l0py/bfloat16.h> and <l0py/constants.h> are on the include path.
    """
    output = output or source.with_suffix(".spv")
    if output.exists() and output.samefile(source):
        raise click.UsageError(f"The output would overwrite {source}. Name another file with -o.")
    macros = {name: value if given else None for name, given, value in (d.partition("=") for d in defines)}
    module = compile_file(source, defines=macros, include_dirs=include_dirs, fp64=fp64)
    kernels = list(reflect(module).kernels)
    write_file(output, module)
    if as_json:
        print_json({"output": str(output), "bytes": len(module), "kernels": kernels})
    else:
        print_line(f"{output}: {', '.join(kernels) or 'no kernels'}")
