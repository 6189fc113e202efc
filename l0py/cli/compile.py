"""`l0py compile`"""

from pathlib import Path

import click

from l0py._compiler import compile_file
from l0py._files import write_file
from l0py.cli._options import checked_output, json_option, macros, output_option, source_options
from l0py.cli._output import print_json, print_line, report_apart_from
from l0py.spirv import reflect


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@output_option("Where to write the module.  [default: SOURCE with the suffix .spv]")
@source_options
@click.option(
    "--options",
    metavar="FLAGS",
    default="",
    show_default=False,
    help="OpenCL C compiler options, such as -cl-fast-relaxed-math or -Werror.",
)
@click.option("-g", "--debug", is_flag=True, help="Record source lines in the module.")
@click.option(
    "--target", metavar="PRODUCT", help="Compile with ocloc, which enables the extensions of this Intel GPU."
)
@json_option
def command(
    source: Path,
    output: Path | None,
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    fp64: bool,
    options: str,
    debug: bool,
    target: str | None,
    as_json: bool,
) -> None:
    """Compile OpenCL C 3.0 to SPIR-V.

    No device is needed. l0py's headers, such as <l0py/constants.h>, are on the include path.
    """
    output = checked_output(output, source, ".spv")
    module = compile_file(
        source,
        defines=macros(defines),
        include_dirs=include_dirs,
        fp64=fp64,
        options=options,
        debug=debug,
        target=target,
    )
    kernels = list(reflect(module).kernels)
    write_file(output, module)
    with report_apart_from(output):
        if as_json:
            print_json({"output": str(output), "bytes": len(module), "kernels": kernels})
        else:
            print_line(f"{output}: {', '.join(kernels) or 'no kernels'}")
