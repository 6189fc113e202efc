"""Shows a progress bar on the terminal while a sweep runs."""

import contextlib
from collections.abc import Callable, Iterator

from l0py._names import demangle
from l0py._text import plain


@contextlib.contextmanager
def progress_bar(kernel: str, shown: bool) -> Iterator[Callable[[float, int], None]]:
    """Yield a function that updates the bar, given the fraction that is done and the number of trials."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not shown or not (console.is_terminal or console.is_jupyter):
        yield lambda _share, _trials: None
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[trials]} tried"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        auto_refresh=False,  # The refresh thread would disturb the timing of a kernel on the CPU.
    ) as bar:
        task = bar.add_task(f"Tuning {plain(demangle(kernel))[-30:]}", total=1, trials=0)
        yield lambda share, trials: bar.update(task, completed=share, trials=trials, refresh=True)
