"""`l0py build`"""

from pathlib import Path

import click

import l0py
from l0py._compiler import _archive
from l0py._files import write_file
from l0py.cli import _arguments, _builds
from l0py.cli._options import (
    build_options,
    checked_output,
    constant_option,
    json_option,
    module_argument,
    output_option,
    rereadable,
    source_options,
    sub_group_option,
    target_option,
)
from l0py.cli._output import print_json, print_line, print_warning, report_apart_from
from l0py.spirv import reflect


@click.command(epilog="Example: l0py build gemm.cl --target acm-g10,bmg-g21 -o gemm.l0a")
@module_argument
@target_option
@output_option("Where to write the archive.  [default: FILE with the suffix .l0a]")
@sub_group_option
@constant_option
@build_options
@source_options
@json_option
def command(
    path: Path,
    targets: tuple[str, ...],
    output: Path | None,
    sub_group_size: int | None,
    constant_texts: tuple[str, ...],
    options: str,
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    fp64: bool,
    as_json: bool,
) -> None:
    """Build a module ahead of time, for Intel GPUs that need not be present.

    FILE is SPIR-V or OpenCL C. The result is an archive with machine code for each target, and the SPIR-V for
    every other device. Use it wherever you would use a .spv file.
    """
    if not targets:
        raise click.UsageError("Name the products to build for, as in --target acm-g10,bmg-g21.")
    output = checked_output(output, path, ".l0a")
    source = rereadable(path, defines, include_dirs, fp64)
    info = reflect(source)
    constants = _arguments.constants(info, constant_texts)
    data = l0py.build(source, targets, constants=constants, sub_group_size=sub_group_size, options=options)
    write_file(output, data)
    archive = _archive.unpack(data, str(output))
    with report_apart_from(output):
        if as_json:
            written = {"output": str(output), "bytes": len(data), "kernels": list(info.kernels)}
            print_json({**written, "archive": _builds.describe_archive(archive)})
            return
        for code in archive.native:
            for line in code.log.splitlines():
                if line.startswith("warning: "):
                    print_warning(f"{code.target}: {line.removeprefix('warning: ')}")
        products = ", ".join(code.target for code in archive.native)
        print_line(f"{output}: {', '.join(info.kernels) or 'no kernels'} for {products}")
