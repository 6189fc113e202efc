"""Formats tables, times and sizes for the terminal."""

import re
from collections.abc import Iterable, Sequence

_FIGURE = re.compile(r"-?|-?[\d.,]+(x|%| [a-zµ]?s| B)?")


def plain(value: object) -> str:
    """Escape control characters, so that a name from a module or a driver can't control the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def format_table(
    rows: Iterable[Sequence[object]], headers: Sequence[str] = (), width: int | None = None
) -> str:
    """Lay rows out in columns. Cells are plain text, never markup, and are wrapped rather than cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[plain(cell) for cell in row] for row in rows]
    table = Table(
        box=box.SIMPLE_HEAD if headers else None,
        show_header=bool(headers),
        show_edge=False,
        padding=(0, 0, 0, 1) if headers else (0, 1),
    )
    for index, header in enumerate(headers or [""] * max(map(len, cells), default=0)):
        figures = headers and all(_FIGURE.fullmatch(row[index]) for row in cells)
        table.add_column(Text(plain(header)), overflow="fold", justify="right" if figures else "left")
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=width or 100_000, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "unavailable"
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.3f} ms" if seconds < 1 else f"{seconds:.3f} s"


def format_sizes(sizes: Sequence[int]) -> str:
    """Format launch sizes as in `16x8`, leaving out trailing dimensions of size 1."""
    return re.sub(r"(x1)+\Z", "", "x".join(map(str, sizes)))
