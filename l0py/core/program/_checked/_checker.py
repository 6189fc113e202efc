"""Adds checks to modules, and sets up the object table and the fault report for each checked launch."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from l0py.core._resource import open_native
from l0py.core._state import ContextState
from l0py.core.device._device import Device, require_feature
from l0py.core.memory._allocation import allocate_zeros
from l0py.core.memory._buffer import Buffer
from l0py.core.program._checked import _messages
from l0py.core.program._checked._scratch import Scratch, ScratchPool, list_scratch
from l0py.core.program._checked._table import Extent, Table
from l0py.core.sync._faults import FaultLog, Reporter
from l0py.spirv._checks import Source, instrument
from l0py.spirv._checks._layout import GLOBAL, INDEX, KINDS, Gap
from l0py.spirv._checks._plan import HIDDEN_PARAMETERS, KernelPlan
from l0py.spirv._records import ModuleInfo, Signature

# Of two threads that each make a context's fault log or a buffer's shadow, only the first may store its own.
_first_wins = threading.RLock()


class Unit(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def info(self) -> ModuleInfo: ...


def instrumented(
    state: ContextState, device: Device, units: Sequence[Unit], codes: Sequence[bytes], tracks: bool
) -> tuple[list[bytes], dict[str, Checker]]:
    """Link the units and add the checks. Return the resulting code, and a Checker for each kernel by name.

    With `tracks`, the checks also look for data races and uninitialized reads.
    """
    for feature in ("addresses", "host_memory"):
        require_feature(device, feature, "Checked kernels need that. Load the module with checked=False.")
    if tracks:
        require_feature(device, "int64_atomics", 'checked="all" needs them, but checked=True doesn\'t.')
    signatures = {name: kernel for unit in units for name, kernel in unit.info.kernels.items()}
    if not signatures:
        return list(codes), {}
    sources = [Source(code, unit.label, unit.info) for code, unit in zip(codes, units, strict=True)]
    code, plans = instrument(sources, tracks=tracks)
    pool = ScratchPool(state, device)
    schedule = state.scope.schedule
    with _first_wins:
        if schedule.faults is None:
            schedule.faults = FaultLog()
    return [code], {name: Checker(signatures[name], plan, pool) for name, plan in plans.items()}


class Checker:
    """Prepares the launches of one checked kernel. Every Kernel object for that kernel shares it."""

    hidden_count = HIDDEN_PARAMETERS

    def __init__(self, signature: Signature, plan: KernelPlan, pool: ScratchPool) -> None:
        self.signature, self.plan = signature, plan
        self.gaps_told: set[Gap] = set()
        self._pool = pool

    @contextmanager
    def launching(
        self, commands: object, in_order: bool, extents: list[Any], groups: int | None, may_be_held: bool
    ) -> Iterator[Run]:
        """Prepare a launch. Inside the `with`, append the scratch's set-up commands, then the launch."""
        table = Table(self.plan, self.signature, [Extent(*each) for each in extents])
        shadows = [shadow for index in table.extents if (shadow := self._shadow(table, index)) is not None]
        shared = list_scratch(commands)
        with shared.lock:
            cell_bytes = table.place_cells(groups) if self.plan.tracks else 0
            cells = self._pool.cells(shared if in_order else None, cell_bytes) if cell_bytes else None
            scratch = self._pool.take(table.nbytes, cells)
            table.write(scratch.table, 0 if cells is None else cells.address)
            yield Run(self, table.extents, scratch, shadows, may_be_held)

    def _shadow(self, table: Table, index: int) -> Buffer | None:
        """Return the buffer's shadow, which has a "written" flag for each byte, or None if none is needed.

        A buffer needs a shadow while some of its bytes may still be uninitialized.
        """
        extent, device = table.extents[index], self._pool.device
        contents = extent.contents
        if contents is None:
            return None
        if not self.plan.tracks or (contents.shadow is not None and contents.shadow.device is not device):
            contents.followed = False
        if not contents.followed or contents.start <= extent.offset <= contents.end - extent.nbytes:
            return None
        if contents.shadow is None:
            shadow = allocate_zeros(self._pool.state, device, contents.nbytes + 1, np.uint8, "device", 0)
            with _first_wins:
                if contents.shadow is None:
                    contents.shadow = shadow
        table.set_shadow(index, contents.shadow.address, contents)
        return contents.shadow


class Run(Reporter):
    """One checked launch on one list. A recorded list can execute it many times, but never twice at once."""

    def __init__(
        self,
        checker: Checker,
        extents: dict[int, Extent],
        scratch: Scratch,
        shadows: list[Buffer],
        may_be_held: bool,
    ) -> None:
        self.scratch = scratch
        self.hidden_arguments = tuple(map(open_native, scratch.arguments))
        self._checker, self._extents, self._shadows, self._may_be_held = (
            checker,
            extents,
            shadows,
            may_be_held,
        )

    def read_into(self, log: FaultLog) -> None:
        if not self.scratch.report["flagged"][0]:
            return
        (report,), self.scratch.report[:] = self.scratch.report.copy(), 0
        signature, plan, told = self._checker.signature, self._checker.plan, self._checker.gaps_told
        for gap in Gap:
            if report["gaps"][gap] and gap not in told:
                told.add(gap)
                log.add_gap(_messages.gap_message(signature, plan, gap, report["gaps"][gap] - 1))
        for rank in report["faults"]:
            if faults := [each for each in rank if each["kind"] and self._still_holds(each)]:
                fault = min(faults, key=lambda each: each["id"].tolist()[::-1])
                count = int(report["counts"][fault["kind"] - 1])
                log.add_error(_messages.kernel_error(signature, plan, self._extents, fault, count))
                return

    def _still_holds(self, fault: Any) -> bool:
        """Whether to report the fault, given what has been written since the launch was appended.

        A launch that waits for an event can run after a later call has initialized the memory. Its table is
        then out of date, and a read of that memory is no fault.
        """
        if not self._may_be_held or KINDS[fault["kind"] - 1] != "uninitialized" or not fault["tag"] & GLOBAL:
            return True
        extent = self._extents[int(fault["tag"]) & INDEX]
        start, contents = extent.offset + int(fault["offset"]), extent.contents
        assert contents is not None
        return contents.followed and not contents.start - int(fault["bytes"]) < start < contents.end
