"""`l0py tune`"""

import json
import runpy
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np

import l0py
from l0py._compiler._macros import macro_text
from l0py._files import check_writable
from l0py._names import demangle
from l0py._text import format_sizes
from l0py._tuning._heat_map import picture_format
from l0py._tuning._results import report, swept_by
from l0py._tuning._source import KernelSource
from l0py._tuning._space import Settings, first_module
from l0py._tuning._trials import describe
from l0py.cli import _arguments, _launch, _sweeps
from l0py.cli._expressions import Expression
from l0py.cli._options import source_options
from l0py.cli._output import (
    format_seconds,
    print_json,
    print_line,
    print_table,
    report_apart_from,
    terminal_width,
)
from l0py.core.program._checked import Checked
from l0py.spirv._source import named, read_bytes

_EXAMPLES = """
\b
Examples:
  l0py tune saxpy.spv saxpy random:n ones:n 2 n=2**20 --global-size n
  l0py tune blur.spv blur in.npy zeros:480x640 --global-size 640/strip,480 \\
      --group-sizes 8x8,16x8,32x4 --sweep strip=1,2,4 --heat-map blur.png
  l0py tune gemm.cl gemm random:n,n random:n,n zeros:n,n n=1024 --global-size n,n \\
      --sweep-define TILE=8,16,32 --max-seconds 60 --results gemm.json

"""


@click.command(cls=_launch.Command, context_settings=_launch.SETTINGS, epilog=_arguments.HELP + _EXAMPLES)
@_launch.launch_options(
    click.option(
        "--group-sizes",
        metavar="LIST",
        help="Work-group sizes to try, such as 64,128 or 8x8,16x4.  [default: sizes from 16 to 1024 "
        "work-items]",
    ),
    click.option(
        "--sub-group-sizes",
        metavar="LIST",
        help="Sub-group sizes to try, such as 16,32.  [default: all of the device's]",
    ),
    click.option(
        "--sweep",
        "sweeps",
        metavar="NAME=LIST",
        multiple=True,
        help='Values of a constant to try: tile=4,8,16 or "taps=(1,2,1),(0,4,0)".',
    ),
    source_options,
    click.option(
        "--sweep-define",
        "macro_sweeps",
        metavar="NAME=LIST",
        multiple=True,
        help="Values of a macro to try, in a .cl file: TILE=8,16 or VEC=float4,float8.",
    ),
    click.option(
        "--sweep-options",
        metavar="FLAGS",
        multiple=True,
        help="Build options to try. Give it once for each alternative, with '' for none.",
    ),
    click.option(
        "--where",
        metavar="CONDITION",
        help='Try only the configurations that meet this condition, such as "tile <= group_x".',
    ),
    click.option(
        "--repeats",
        metavar="N",
        type=click.IntRange(min=1),
        default=10,
        help="The number of timed runs of each configuration.",
    ),
    click.option(
        "--verify",
        metavar="FILE.py",
        type=click.Path(exists=True, dir_okay=False),
        help="Check outputs with this file's function verify(outputs, configuration).",
    ),
    click.option(
        "--max-trials",
        metavar="N",
        type=click.IntRange(min=1),
        help="Search with at most N trials, counting resumed ones.",
    ),
    click.option(
        "--max-seconds",
        metavar="SECONDS",
        type=click.FloatRange(min=0, min_open=True),
        help="Search for at most this long, counting resumed trials.",
    ),
    click.option(
        "--results",
        metavar="FILE.json",
        type=_launch.FILE,
        help="Save each trial to this file, and resume from it if it exists.",
    ),
    click.option(
        "--no-check-contents",
        is_flag=True,
        help="Resume from --results even if the input arrays now hold other values.",
    ),
    click.option(
        "--top", metavar="N", type=click.IntRange(min=0), default=10, help="Rows to show; 0 for all."
    ),
    click.option("--heat-map", metavar="FILE.png", type=_launch.FILE, help="Draw the times into a picture."),
)
def command(
    path: Path,
    kernel: str,
    texts: tuple[str, ...],
    global_size: str | None,
    groups: str | None,
    round_up: bool,
    group_sizes: str | None,
    sub_group_sizes: str | None,
    sweeps: tuple[str, ...],
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    fp64: bool,
    macro_sweeps: tuple[str, ...],
    sweep_options: tuple[str, ...],
    where: str | None,
    repeats: int,
    verify: str | None,
    max_trials: int | None,
    max_seconds: float | None,
    results: Path | None,
    no_check_contents: bool,
    top: int,
    heat_map: Path | None,
    constant_texts: tuple[str, ...],
    expect: tuple[str, ...],
    rtol: float | None,
    atol: float,
    timeout: float,
    checked: Checked,
    options: str,
    selector: str | None,
    as_json: bool,
) -> None:
    """Find a kernel's fastest sizes, constants, macros and build options.

    Tries every combination, or searches within the budget of --max-trials or --max-seconds. Every run starts
    from the same inputs.

    A configuration is rejected if it crashes, hangs, or fails --expect or --verify. Without those two
    options, its output must match that of the first configuration that runs. The exit status is 1 if every
    configuration is rejected.
    """
    source = named(*read_bytes(path))
    fixed, sweep_defines = _sweeps.macros(defines, macro_sweeps)
    condition = None if where is None else Expression(where, "--where")
    module, info, signature = first_module(
        KernelSource(source, kernel, include_dirs, fp64),
        Settings("macro", fixed, sweep_defines),
        _sweeps.on_macros(condition, [*fixed, *sweep_defines]),
    )
    constants = _arguments.constants(info, constant_texts)
    sweep = {}
    for key, text in (_arguments.constant_key(info, each, "--sweep") for each in sweeps):
        if key in sweep:
            raise click.UsageError(f"The constant {key} is swept twice.")
        sweep[key] = [_arguments.shaped(info, key, v) for v in Expression(text, f"--sweep {key}").items({})]
    names = _sweeps.SweepNames(info, constants, list(sweep), fixed, list(sweep_defines))
    arguments = _arguments.parse(module, signature, texts, names)
    settings = _launch.extent(global_size, groups, names)
    if group_sizes is not None:
        settings["group_sizes"] = _sweeps.group_sizes(group_sizes, names)
    if sub_group_sizes is not None:
        settings["sub_group_sizes"] = Expression(sub_group_sizes, "--sub-group-sizes").sizes(names.fixed)
    if condition:
        settings["where"] = _sweeps.on_macros(condition, [*fixed, *sweep_defines]) or (
            lambda configuration: condition.value(names.at(configuration))
        )
    if verify is not None:
        settings["verify"] = runpy.run_path(verify).get("verify")
        if not callable(settings["verify"]):
            raise click.UsageError(f"--verify: {verify} defines no function verify(outputs, configuration).")
    if heat_map:
        picture_format(heat_map)
    outputs = [file for file in (heat_map, results) if file]
    check_writable(*outputs)
    with _launch.printf_to_stderr(as_json and info.uses_printf):
        tuning = l0py.tune(
            _launch.open_context(l0py.device(selector)),
            source,
            signature.name,
            *arguments,
            round_up=round_up,
            constants=constants,
            sweep=sweep,
            defines=fixed,
            sweep_defines=sweep_defines,
            include_dirs=include_dirs,
            fp64=fp64,
            sweep_options=sweep_options or None,
            max_trials=max_trials,
            max_seconds=max_seconds,
            results=results,
            check_contents=not no_check_contents,
            expected=_arguments.expectations(signature, expect, names, arguments),
            rtol=rtol,
            atol=atol,
            checked=checked,
            repeats=repeats,
            options=options,
            isolated=True,
            timeout=timeout,
            **settings,
        )
    status = tuning.trials[0].status
    if heat_map and status == "ok":
        tuning.save_heat_map(heat_map)
    with report_apart_from(*outputs):
        if as_json:
            print_json(_document(tuning))
        else:
            _print(tuning, top or len(tuning.trials), heat_map if status == "ok" else None)
    if status == "wrong" or (heat_map and status != "ok"):
        _ = tuning.best  # This raises an error that says why there is no best configuration.


def _print(tuning: l0py.Tuning, most: int, heat_map: Path | None) -> None:
    statuses = [trial.status for trial in tuning.trials]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    facts = [
        ("Device", f"{tuning.device.name} ({tuning.device.selector})"),
        ("Tried", f"{len(statuses)}: {counts}"),
    ]
    if tuning.resumed:
        facts.append(("Resumed", f"{tuning.resumed} of them came from the results file"))
    if statuses[0] == "untested":
        facts.append(("Times", f"none: {tuning.trials[0].reason}"))
    elif tuning.clock == "host":
        facts.append(("Times", "the host's, as the driver recorded no timestamps"))
    if tuning.reference:
        facts.append(("Compared with", f"the first: {describe(tuning.reference, swept_by(tuning))}"))
        if statuses.count("wrong") > statuses.count("ok"):
            facts.append(("Caution", "most differ from it. If it is the wrong one, use --expect."))
    if heat_map:
        facts.append(("Heat map", str(heat_map)))
    print_table(facts, title=demangle(tuning.kernel))
    click.echo("\n" + report(tuning, most, terminal_width()))
    if statuses[0] == "ok":
        click.echo()
        print_line(f"Best: {format_seconds(tuning.best.seconds)} with {_as_options(tuning)}")


def _as_options(tuning: l0py.Tuning) -> str:
    """The best configuration as options for `l0py run`."""
    best, swept = tuning.best.configuration, swept_by(tuning)
    words = ["--group-size", format_sizes(best.group_size)]
    if best.sub_group_size:
        words += ["--sub-group-size", str(best.sub_group_size)]
    for name in swept.defines:
        words += ["-D", f"{name}={macro_text(best.defines[name])}"]
    if swept.options and best.options:
        words += [f"--options={best.options}"]
    for key in swept.constants:
        words += ["-c", f"{key}={json.dumps(best.constants[key], separators=(',', ':'))}"]
    return shlex.join(words)


def _document(tuning: l0py.Tuning) -> dict[str, Any]:
    def configuration(chosen: l0py.Configuration) -> dict[str, Any]:
        constants = json.dumps(dict(chosen.constants), default=lambda value: np.asarray(value).tolist())
        return {**vars(chosen), "constants": json.loads(constants), "defines": dict(chosen.defines)}

    trials = [
        {
            **configuration(trial.configuration),
            "status": trial.status,
            "reason": trial.reason or None,
            "seconds": trial.seconds,
            "times": trial.times,
            "properties": trial.properties and asdict(trial.properties),
        }
        for trial in tuning.trials
    ]
    return {
        "kernel": tuning.kernel,
        "device": tuning.device.name,
        "selector": tuning.device.selector,
        "clock": tuning.clock,
        "resumed": tuning.resumed,
        "reference": tuning.reference and configuration(tuning.reference),
        "best": trials[0] if trials[0]["status"] == "ok" else None,
        "trials": trials,
    }
