"""Allocates and reuses the scratch memory of checked launches: reports, object tables and race cells."""

import threading
import weakref
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l0py.backends._interface import Native
from l0py.core._state import ContextState
from l0py.core.device._device import Device
from l0py.core.memory._allocation import allocate
from l0py.core.memory._buffer import Buffer
from l0py.spirv._checks._layout import REPORT

_MOST_IDLE = 64
_LEAST_TABLE = 2048


class _Pair(NamedTuple):
    """A host buffer that holds a report followed by a table, and a device buffer for a copy of the table."""

    host: Buffer
    device: Buffer
    view: NDArray[np.uint8]


class Scratch(Native):
    """The report, table and race cells of one launch. Its buffers return to the pool when it is dropped."""

    def __init__(self, pair: _Pair, size: int, idle: list[_Pair], cells: Buffer | None) -> None:
        self._pair, self._idle = pair, idle
        pair.view[:] = 0
        end = REPORT.itemsize + size
        self.report: NDArray[Any] = pair.view[: REPORT.itemsize].view(REPORT)
        self.table = pair.view[REPORT.itemsize : end]
        self.upload = pair.device[:size], pair.host[REPORT.itemsize : end]
        self.arguments = pair.device, pair.host
        self.cells = () if cells is None else (cells,)

    def __del__(self) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(self._pair)


class ListScratch:
    """What the checked launches on one list share. They never overlap on an in-order list, so there they
    reuse one buffer of race cells.
    """

    def __init__(self) -> None:
        # No other launch may come between the commands that clear the cells and the launch that uses them.
        self.lock = threading.RLock()
        self.cells: Buffer | None = None


_lists: weakref.WeakKeyDictionary[object, ListScratch] = weakref.WeakKeyDictionary()


def list_scratch(commands: object) -> ListScratch:
    return _lists.setdefault(commands, ListScratch())


class ScratchPool:
    """A module's reusable scratch buffers. A driver takes far longer to allocate memory than to launch."""

    def __init__(self, state: ContextState, device: Device) -> None:
        self.state, self.device = state, device
        self._idle: defaultdict[int, list[_Pair]] = defaultdict(list)

    def take(self, table_size: int, cells: Buffer | None) -> Scratch:
        room = max(_LEAST_TABLE, 1 << (table_size - 1).bit_length())
        idle = self._idle[room]
        try:
            pair = idle.pop()
        except IndexError:
            host = self._allocate(REPORT.itemsize + room, "host")
            pair = _Pair(host, self._allocate(room, "device"), np.asarray(host))
        return Scratch(pair, table_size, idle, cells)

    def cells(self, shared: ListScratch | None, nbytes: int) -> Buffer:
        if shared is None:
            return self._allocate(nbytes, "device")
        if shared.cells is None or shared.cells.nbytes < nbytes:
            shared.cells = None
            shared.cells = self._allocate(nbytes, "device")
        return shared.cells[:nbytes]

    def _allocate(self, nbytes: int, kind: str) -> Buffer:
        return allocate(self.state, self.device, nbytes, np.uint8, kind, 0)
