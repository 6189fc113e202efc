"""`l0py run`"""

from collections.abc import Sequence
from pathlib import Path

import click

import l0py
from l0py._files import check_writable, is_standard_output, write_files
from l0py._tuning._compare import Difference, Tolerance
from l0py._tuning._workload import Workload
from l0py.cli import _arguments, _launch, _pictures, _run_report
from l0py.cli._expressions import Expression
from l0py.cli._job import Job, Run
from l0py.cli._options import rereadable, source_options, sub_group_option
from l0py.cli._output import print_warning, report_apart_from
from l0py.core.program._checked import Checked

_EXAMPLES = """
\b
Examples:
  l0py run saxpy.spv saxpy x.npy ones:n a=2 n=4096 --global-size n -o y.npy
  l0py run fill.cl fill zeros:n n=1000 --global-size n --round-up -D VALUE=7
  l0py run sycl.spv Test zeros:32 0 zeros:32 0 --groups 1 --group-size 32
  l0py run blur.spv blur in.npy zeros:480x640 --global-size 640x480 \\
      -c radius=2 --check-against opencl:cpu
"""


@click.command(cls=_launch.Command, context_settings=_launch.SETTINGS, epilog=_arguments.HELP + _EXAMPLES)
@_launch.launch_options(
    click.option(
        "--group-size", metavar="SIZE", help="The work-items in a work-group.  [default: the driver's choice]"
    ),
    click.option("--global-offset", metavar="SIZE", help="The first work-item's global id, such as 16,8."),
    sub_group_option,
    source_options,
    click.option(
        "-o",
        "--output",
        "saves",
        metavar="[NAME=]FILE",
        multiple=True,
        help="Save an output as .npy or as a picture. NAME can be left out if the kernel writes only "
        "one array.",
    ),
    click.option(
        "--repeats",
        metavar="N",
        type=click.IntRange(min=0),
        help="The number of timed runs after the first. With 0, the first run is timed.  [default: 10, "
        "or 0 with printf]",
    ),
    click.option(
        "--check-against", metavar="SELECTOR", help="Run on this device too, and compare the outputs."
    ),
)
def command(
    path: Path,
    kernel: str,
    texts: tuple[str, ...],
    global_size: str | None,
    groups: str | None,
    round_up: bool,
    group_size: str | None,
    global_offset: str | None,
    sub_group_size: int | None,
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    fp64: bool,
    saves: tuple[str, ...],
    repeats: int | None,
    check_against: str | None,
    constant_texts: tuple[str, ...],
    expect: tuple[str, ...],
    rtol: float | None,
    atol: float,
    timeout: float,
    checked: Checked,
    options: str,
    selector: str | None,
    as_json: bool,
) -> int:
    """Run a kernel, time it and check its output.

    FILE is SPIR-V or OpenCL C. KERNEL is a kernel's mangled or demangled name, or a unique part of it. Every
    run starts from the same inputs.

    If a comparison finds a difference, or the kernel writes outside an array, the exit status is 1 and no
    output file is written.
    """
    _launch.survive_crashes()
    source = rereadable(path, defines, include_dirs, fp64, debug=bool(checked))
    info, signature = _launch.select(source, kernel)
    constants = _arguments.constants(info, constant_texts)
    names = _arguments.ExpressionNames(info, constants)
    arguments = _arguments.parse(source, signature, texts, names)
    expected = _arguments.expectations(signature, expect, names, arguments)
    extent = _launch.extent(global_size, groups, names, least=0)
    size = None if group_size is None else Expression(group_size, "--group-size").sizes(names.fixed)
    offset = None if global_offset is None else Expression(global_offset, "--global-offset")
    job = Job(
        source=source,
        signature=signature,
        arguments=arguments,
        extent=extent,
        round_up=round_up,
        global_offset=offset.sizes(names.fixed, least=0) if offset else None,
        group_size=size,
        sub_group_size=sub_group_size,
        constants=constants,
        options=options,
        timeout=timeout,
        checked=checked,
    )
    tolerance, device = Tolerance(rtol, atol), l0py.device(selector)
    other = None if check_against is None else l0py.device(check_against)
    if other and check_against is not None:
        _warn_if_same(device, other, check_against)
    piped = any(is_standard_output(Path(_arguments.split(text)[1])) for text in saves)

    checks: dict[str, list[Difference]] = {}
    with _launch.printf_to_stderr((as_json or piped) and info.uses_printf):
        run = Run(job, device)
        files = _files(run.workload, saves)
        expected = run.workload.checked_expectations(expected)
        first, outputs = run.first(bool(files or expected or other))
        if repeats is None:
            repeats = 0 if info.uses_printf else 10
        timings = [run.time() for _ in range(repeats)] or [first]
        if outputs is not None and expected:
            checks["--expect"] = tolerance.differences(outputs, expected)
        if outputs is not None and other:
            # A kernel's results can depend on its group and sub-group sizes, so give the second device the
            # same sizes as the first.
            job.group_size = run.group_size
            if job.sub_group_size is None and run.kernel.sub_group_size in other.sub_group_sizes:
                job.sub_group_size = run.kernel.sub_group_size
            theirs = Run(job, other).first(True)[1] or {}
            checks[f"{other.name} ({other.selector})"] = tolerance.differences(outputs, theirs)
    failed = any(checks.values())
    if failed and files:
        # An output file may also be this command's input or its --expect file. Overwriting it would change
        # the result of running the command again.
        print_warning(f"The outputs differ, so nothing was written to {', '.join(map(str, files))}.")
    elif outputs:
        write_files({file: _pictures.encode(file, outputs[name]) for file, name in files.items()})
    outcome = _run_report.Outcome(run, timings, outputs, {} if failed else files, checks)
    with report_apart_from(*files):
        (_run_report.print_as_json if as_json else _run_report.print_as_text)(outcome)
    return int(failed)


def _files(workload: Workload, saves: Sequence[str]) -> dict[Path, str]:
    """Map each file to the name of its output. Refuse what can't be saved now, before the kernel runs."""
    files = []
    for name, file in map(_arguments.split, saves):
        if name is None:
            if len(writable := list(workload.inputs)) != 1:
                raise click.UsageError(
                    f"Say which output goes to {file}, as in -o NAME={file}. "
                    f"The kernel can write: {', '.join(writable) or 'nothing'}."
                )
            name = writable[0]
        name = workload.output_name(name)
        _pictures.check_fits(Path(file), workload.inputs[name])
        files.append((Path(file), name))
    paths = [path for path, _ in files]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise click.UsageError(f"Two outputs would go to {twice[0]}. Give each a file of its own.")
    check_writable(*paths)
    return dict(files)


def _warn_if_same(device: l0py.Device, other: l0py.Device, selector: str) -> None:
    """Warn if a device is compared with itself, which can show a race but not a wrong computation."""
    uuid = device.properties.uuid
    if other is device:
        print_warning(
            f"--check-against {selector} compares {device.name} ({device.selector}) with itself, which shows "
            "only whether two runs agree. Name another device from `l0py info`, or use --expect."
        )
    elif uuid and uuid == other.properties.uuid and other.backend != device.backend:
        print_warning(
            f"--check-against {selector} compares {device.name} with itself, through another back end. "
            "Name another device from `l0py info`, or use --expect."
        )
