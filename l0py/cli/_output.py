"""How every subcommand prints and writes files."""

import contextlib
import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from l0py._files import is_standard_output, write_file
from l0py._text import format_seconds, format_table, plain

__all__ = [
    "format_seconds",
    "plain",
    "print_json",
    "print_line",
    "print_table",
    "print_warning",
    "report_apart_from",
    "terminal_width",
    "write_file",
]


def report_apart_from(*outputs: Path) -> contextlib.AbstractContextManager[object]:
    """Send the report to standard error if one of the output files is standard output."""
    return contextlib.redirect_stdout(sys.stderr if any(map(is_standard_output, outputs)) else sys.stdout)


def print_line(text: str) -> None:
    click.echo(plain(text))


def print_warning(text: str) -> None:
    click.echo(f"l0py: warning: {plain(text)}", err=True)


def print_json(document: object) -> None:
    """Print a JSON document. JSON has no NaN or infinity, so those become strings."""
    click.echo(json.dumps(json.loads(json.dumps(document), parse_constant=str), indent=2))


def terminal_width() -> int | None:
    """The terminal's width, or None for a pipe, where rows stay on one line so that grep can find them."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_table(
    rows: Iterable[Sequence[object]], *, headers: Sequence[str] = (), title: str | None = None
) -> None:
    if title is not None:
        click.secho(plain(title), bold=True)
    if table := format_table(rows, headers, terminal_width()):
        click.echo(table)
