"""The public Tuning class, which holds the result of a sweep, and its ranked table."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from l0py._errors import Error
from l0py._names import demangle
from l0py._text import format_seconds, format_table, plain
from l0py._tuning._trials import Configuration, Swept, Trial, settings

if TYPE_CHECKING:
    from l0py.core.device._device import Device


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuning:
    """The result of `l0py.tune`. `str()` gives the ranked table."""

    __module__ = "l0py"

    kernel: str
    device: Device
    trials: tuple[Trial, ...]
    """Every trial: those with correct output first, from fastest to slowest, and then the others."""
    reference: Configuration | None
    """The configuration whose output the others had to match. It is None with `expected` or `verify`."""
    clock: Literal["device", "host"]
    """The source of the times. It is `host` only if the driver has no timestamps.

    Host times include the cost of submitting the launch.
    """
    resumed: int = 0
    """How many of the trials came from the results file."""
    _swept: tuple[Any, ...] = ()
    _swept_defines: tuple[str, ...] = ()
    _swept_options: bool = False
    _order: tuple[Trial, ...] = field(default=(), compare=False)

    @property
    def best(self) -> Trial:
        """The fastest trial with correct output. Raises `l0py.Error` if there is none."""
        first = self.trials[0]
        if first.status != "ok":
            raise Error(f"No configuration is known to be right: {first.reason.rstrip('.')}.")
        return first

    def save_heat_map(self, path: str | os.PathLike[str]) -> None:
        """Save a heat map of every trial's time. The path's suffix, such as .png, selects the format."""
        from l0py._tuning._heat_map import save

        caption = f"Median {self.clock} time on {self.device.name}"
        save(Path(path), self.kernel, caption, self._order, self.best, swept_by(self))

    def __repr__(self) -> str:
        return f"<l0py.Tuning of {plain(demangle(self.kernel))}: {len(self.trials)} trials>"

    def __str__(self) -> str:
        return report(self, len(self.trials), None)


def swept_by(tuning: Tuning) -> Swept:
    return Swept(tuning._swept, tuning._swept_defines, tuning._swept_options)  # noqa: SLF001


def report(tuning: Tuning, most: int, width: int | None) -> str:
    """Format a table of the ranked trials and one of the rejected ones, each with at most `most` rows."""
    passed = [trial for trial in tuning.trials if trial.status in ("ok", "untested")]
    rejected = tuning.trials[len(passed) :]
    columns = [heading for heading, _ in settings(tuning.trials[0].configuration, swept_by(tuning))]
    parts = []
    if passed:
        rows = [_row(tuning, rank, trial) for rank, trial in enumerate(passed[:most], 1)]
        headers = ["Rank", *columns, "Median", "Min", "Max", "vs best", "Spill"]
        parts.append(format_table(rows, headers, width) + _more(len(passed) - most))
    if rejected:
        rows = [[*_cells(tuning, trial), f"{trial.status}: {trial.reason}"] for trial in rejected[:most]]
        parts.append(format_table(rows, [*columns, "Rejected"], width) + _more(len(rejected) - most))
    return "\n\n".join(parts)


def _cells(tuning: Tuning, trial: Trial) -> list[str]:
    return [text for _, text in settings(trial.configuration, swept_by(tuning))]


def _row(tuning: Tuning, rank: int, trial: Trial) -> list[str]:
    spill = trial.properties and trial.properties.spill_memory_size
    figures = ["-"] * 4
    if trial.seconds is not None:
        ratio = trial.seconds / (tuning.best.seconds or 1e-9)
        figures = [
            *map(format_seconds, (trial.seconds, min(trial.times), max(trial.times))),
            f"{ratio:.2f}x",
        ]
    return [
        str(rank) if trial.times else "-",
        *_cells(tuning, trial),
        *figures,
        "-" if spill is None else f"{spill} B",
    ]


def _more(count: int) -> str:
    return f"\n ... and {count} more" if count > 0 else ""
