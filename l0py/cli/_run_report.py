"""Prints the result of `l0py run`, as text or as JSON."""

from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

from l0py._names import demangle
from l0py._text import format_sizes
from l0py._tuning._compare import Difference, Mismatch
from l0py._tuning._workload import LaunchTiming
from l0py.cli._job import Arrays, Run
from l0py.cli._output import format_seconds, print_json, print_line, print_table

_MOST_SHOWN, _MOST_IN_JSON = 6, 1024


class Outcome(NamedTuple):
    run: Run
    timings: list[LaunchTiming]
    outputs: Arrays | None
    """None where the driver executes nothing."""
    files: dict[Path, str]
    """The name of the output that each saved file holds."""
    checks: dict[str, list[Difference]]
    """The differences that each comparison found, keyed by what the outputs were compared with."""


def _times(timings: list[LaunchTiming]) -> tuple[list[float], list[float]]:
    return [each.device for each in timings if each.device is not None], [each.host for each in timings]


def _changed(before: NDArray[Any], after: NDArray[Any]) -> int:
    bits = np.dtype((np.void, before.itemsize))
    return int(np.count_nonzero(before.view(bits) != after.view(bits)))


def print_as_text(outcome: Outcome) -> None:
    run, timings, outputs, files, checks = outcome

    def summary(times: list[float]) -> str:
        if len(times) < 2:
            return format_seconds(times[0]) if times else "unavailable: the driver recorded no timestamps"
        spread = f"{format_seconds(min(times))} to {format_seconds(max(times))}"
        return f"{format_seconds(median(times))} (median of {len(times)}, {spread})"

    device_times, host_times = _times(timings)
    groups = format_sizes(run.groups)
    launch = f"{groups} group{'s' * (groups != '1')} of {format_sizes(run.group_size)}"
    facts = [
        ("Device", f"{run.device.name} ({run.device.selector})"),
        ("Launch", launch + (f", sub-groups of {size}" if (size := run.kernel.sub_group_size) else "")),
        ("Device time", summary(device_times)),
        ("Host time", summary(host_times)),
        *(("Saved", f"{name} as {file}") for file, name in files.items()),
    ]
    if outputs is None:
        facts.append(("Outputs", "none: the driver executes nothing, as in capture mode"))
    print_table(facts, title=demangle(run.kernel.name))
    if outputs:
        inputs = run.workload.inputs
        rows = [
            (
                name,
                values.dtype,
                "x".join(map(str, values.shape)),
                f"{_changed(inputs[name], values):,}",
                " ".join([*map(_number, values.flat[:_MOST_SHOWN]), *["..."] * (values.size > _MOST_SHOWN)]),
            )
            for name, values in outputs.items()
        ]
        click.echo()
        print_table(rows, headers=["Output", "Type", "Shape", "Changed", "Values"])
    for against, differences in checks.items():
        click.echo()
        if not differences:
            print_line(f"The outputs match {against}.")
        for each in differences:
            shown = each.first + (each.worst,) * all(at.index != each.worst.index for at in each.first)
            print_table(
                [(f"{each.name}{list(at.index)}", at.actual, at.expected) for at in shown],
                headers=["Element", "Got", "Expected"],
                title=f"{each.name} DIFFERS from {against} in {each.count:,} of {each.size:,} values",
            )
            print_line(
                f" Largest difference: {each.max_absolute:.3g} absolute, {each.max_relative:.3g} relative"
            )


def _number(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, np.floating) else str(value)


def _listed(values: Any) -> Any:
    """Convert NumPy values to JSON values. Complex numbers and raw bytes become text."""
    if isinstance(values, np.ndarray | np.generic):
        values = values.tolist()
    if isinstance(values, list | tuple):
        return list(map(_listed, values))
    return values if isinstance(values, int | float) else str(values)


def print_as_json(outcome: Outcome) -> None:
    run, timings, outputs, files, checks = outcome

    def summary(times: list[float]) -> dict[str, object] | None:
        return (
            {"median": median(times), "min": min(times), "max": max(times), "runs": times} if times else None
        )

    def mismatch(at: Mismatch) -> dict[str, object]:
        return {"index": at.index, "actual": _listed(at.actual), "expected": _listed(at.expected)}

    device_times, host_times = _times(timings)
    inputs = run.workload.inputs
    print_json(
        {
            "kernel": run.kernel.name,
            "device": run.device.name,
            "selector": run.device.selector,
            "groups": run.groups,
            "group_size": run.group_size,
            "sub_group_size": run.kernel.sub_group_size,
            "executed": outputs is not None,
            "device_seconds": summary(device_times),
            "host_seconds": summary(host_times),
            "outputs": {
                name: {
                    "dtype": str(values.dtype),
                    "shape": values.shape,
                    "changed": _changed(inputs[name], values),
                    "values": _listed(values) if values.size <= _MOST_IN_JSON else None,
                    "files": [str(file) for file in files if files[file] == name],
                }
                for name, values in (outputs or {}).items()
            },
            "checks": [
                {
                    "against": against,
                    "matches": not differences,
                    "differences": [
                        {
                            **vars(each),
                            "first": list(map(mismatch, each.first)),
                            "worst": mismatch(each.worst),
                        }
                        for each in differences
                    ],
                }
                for against, differences in checks.items()
            ],
        }
    )
