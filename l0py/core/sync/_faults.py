"""Stores the faults that checked kernels report, until a wait raises them as KernelError.

Invariant: l0py reads a launch's report as soon as it learns that the launch has finished, and so before the
launch can run again. A wait therefore never returns normally while a launch that it waited for has a fault
that hasn't been raised.
"""

import warnings
from collections.abc import Iterable

from l0py._errors import KernelError
from l0py.backends._interface import Native

_MOST_LISTED = 4


class Reporter(Native):
    """The report of a checked launch. The launch's work holds it among its other native objects."""

    def read_into(self, log: "FaultLog") -> None:
        """Move the faults of the finished launch to `log`, and clear the report for the next execution."""
        raise NotImplementedError


class FaultLog:
    """A context's faults that have yet to be raised. It keeps the first few, and only counts the rest."""

    def __init__(self) -> None:
        self._errors: list[KernelError] = []
        self._unlisted = 0
        self._gaps: list[str] = []

    def collect(self, natives: Iterable[Native]) -> None:
        for native in sorted((each for each in list(natives) if isinstance(each, Reporter)), key=_serial):
            native.read_into(self)

    def add_error(self, error: KernelError) -> None:
        if len(self._errors) <= _MOST_LISTED:
            self._errors.append(error)
        else:
            self._unlisted += 1

    def add_gap(self, message: str) -> None:
        self._gaps.append(message)

    def deliver(self) -> None:
        """Warn about accesses that couldn't be checked. Raise the first fault, with later ones as notes."""
        gaps, self._gaps = self._gaps, []
        for message in gaps:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if error := self._take():
            try:
                raise error
            finally:
                # The traceback refers to this frame, so keeping the variable would make a reference cycle.
                del error

    def _take(self) -> KernelError | None:
        errors, unlisted, self._errors, self._unlisted = self._errors, self._unlisted, [], 0
        for later in errors[1:]:
            errors[0].add_note(f"A later launch failed too. {later}")
        if unlisted:
            errors[0].add_note(f"So did {unlisted:,} more.")
        return errors[0] if errors else None

    def __del__(self) -> None:
        if error := self._take():
            warnings.warn(f"No wait has raised this KernelError. {error}", RuntimeWarning, stacklevel=1)


def _serial(native: Native) -> int:
    return native.serial
