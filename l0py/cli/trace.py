"""`l0py trace`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from l0py._tracing import _summary
from l0py.cli._options import json_option
from l0py.cli._output import format_seconds, print_json, print_line, print_table

_TIMES = ("total", "mean", "min", "max")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--gaps",
    metavar="N",
    type=click.IntRange(min=0),
    default=5,
    help="How many of each device's longest idle gaps to list.",
)
@json_option
def command(file: Path, gaps: int, as_json: bool) -> None:
    """Show where a traced program's time went: kernels, copies, idle gaps and the host's calls.

    FILE comes from `L0PY_TRACE=FILE L0PY_TRACE_HOST=1 python program.py`, or from `l0py.trace`.
    No device is needed.
    """
    summary = _summary.summarize(_summary.read(file), gaps)
    if as_json:
        print_json(summary)
        return
    for device in summary["devices"]:
        _print_device(device)
    if not summary["devices"]:
        print_line("The trace has no launch, copy or fill.")
    _print_totals("host call", summary["calls"])
    _print_totals("range", summary["ranges"])
    if not summary["calls"]:
        print_line("")
        print_line("For the host's calls too, trace with L0PY_TRACE_HOST=1 or host=True.")


def _print_device(device: dict[str, Any]) -> None:
    busy, idle = device["busy"], device["idle"]
    if busy is None:
        print_line(f"{device['name']}: its driver gave no timestamps")
    else:
        share = f" ({busy / (busy + idle):.0%})" if busy else ""
        print_line(
            f"{device['name']}: busy for {format_seconds(busy)}{share}, "
            f"idle for {format_seconds(idle)} in {device['gap_count']:,} gap(s)"
        )
    _print_totals("kernel", device["kernels"])
    _print_totals("transfer", device["transfers"])
    rows = [
        [
            *(format_seconds(gap["duration"]), format_seconds(gap["start"]), gap["after"], gap["before"]),
            *(_host_in(gap), gap["range"] or "-"),
        ]
        for gap in device["gaps"]
    ]
    _print_section(rows, ["idle gap", "at", "after", "before", "the host was mostly", "range"])


def _host_in(gap: dict[str, Any]) -> str:
    if gap["outside_calls"] is None:
        return "-"
    if gap["outside_calls"] >= gap["in_call"]:
        return f"outside l0py ({format_seconds(gap['outside_calls'])})"
    return f"in {gap['call']} ({format_seconds(gap['in_call'])})"


def _print_totals(what: str, totals: Sequence[dict[str, Any]]) -> None:
    rows = [
        [
            f"{row['name']}({row['kernel']})" if row.get("kernel") else row["name"],
            f"{row['count']:,}",
            *("-" if row[key] is None else format_seconds(row[key]) for key in _TIMES),
            *([f"{row['bytes']:,} B"] if "bytes" in row else []),
        ]
        for row in totals
    ]
    _print_section(rows, [what, "count", *_TIMES, *(["moved"] if what == "transfer" else [])])


def _print_section(rows: Sequence[Sequence[str]], headers: Sequence[str]) -> None:
    if rows:
        print_line("")
        print_table(rows, headers=headers)
