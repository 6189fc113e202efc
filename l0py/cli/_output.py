"""How every subcommand prints and writes files."""

import json
import os
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

import click


def plain(value: object) -> str:
    """Spell out control characters, so that a name from a module or a driver can't drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def print_line(text: str) -> None:
    click.echo(plain(text))


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(
    rows: Iterable[Sequence[object]], *, headers: Sequence[str] = (), title: str | None = None
) -> None:
    """Print rows in columns. Cells are plain text, never markup, and are wrapped rather than cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(plain(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD if headers else None, show_header=bool(headers), show_edge=False)
    for header in headers or [""] * max(map(len, cells), default=0):
        table.add_column(Text(plain(header)), overflow="fold")
    for row in cells:
        table.add_row(*row)
    console = Console()
    if not console.is_terminal:
        # A pipe has no width, and a row that stays on one line can be found with grep.
        console.width = 10_000
    if title is not None:
        console.print(Text(plain(title), style="bold"))
    console.print(table)


def format_seconds(seconds: float | None) -> str:
    return "unavailable" if seconds is None else f"{seconds * 1e3:.3f} ms"


def write_file(path: Path, data: bytes) -> None:
    """Write a file that appears whole or not at all."""
    if path.exists() and not path.is_file():
        # Renaming over a pipe or /dev/null would replace it.
        path.write_bytes(data)
        return
    target = path.resolve()
    partial = target.with_name(f".l0py-{secrets.token_hex(8)}")
    try:
        partial.write_bytes(data)
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if partial.exists():
            partial.unlink()
