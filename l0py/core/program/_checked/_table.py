"""Builds a checked launch's object table: the memory that its pointers may reach, and its race cells."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l0py.core.memory._buffer import Contents
from l0py.spirv._checks._layout import (
    CELL_SIZE,
    GLOBAL,
    LAUNCH,
    LOCAL,
    NAMED,
    NOWHERE,
    OBJECT,
    QUIET,
    READ_ONLY,
)
from l0py.spirv._checks._plan import KernelPlan
from l0py.spirv._records import Signature, pointer_use

# Each work-group needs race cells of its own for its local memory. Work-groups whose cells don't fit into
# this many bytes are not tracked.
MOST_LOCAL_CELL_BYTES = 256 << 20
# How many work-groups to track in an indirect launch, whose group count the host doesn't know. It is kept
# small because all cells are cleared before each launch, used or not.
_INDIRECT_GROUPS = 4096


class Extent(NamedTuple):
    """A buffer or `Local` that a launch uses. `place` is its parameter's index, or -1 if it is in `uses=`."""

    place: int
    nbytes: int
    address: int = 0
    offset: int = 0
    itemsize: int = 1
    readonly: bool = False
    contents: Contents | None = None


class Table:
    """The object table of one launch: a row for each parameter, variable, and buffer in `uses=`.

    `extents` maps a row's index to its buffer or `Local`. Rows for variables and scalars have no entry.
    """

    def __init__(self, plan: KernelPlan, signature: Signature, extents: Sequence[Extent]) -> None:
        self._plan, self._signature = plan, signature
        first_use = plan.parameter_count + len(plan.variables)
        self.extents = {each.place: each for each in extents if each.place >= 0}
        self.extents |= enumerate((each for each in extents if each.place < 0), first_use)
        count = first_use + sum(each.place < 0 for each in extents)
        self.nbytes = LAUNCH.itemsize + count * OBJECT.itemsize
        self.objects: NDArray[Any] = np.zeros(count, OBJECT)
        self.objects["tag"] = np.arange(count) | NOWHERE | NAMED
        for index, variable in enumerate(plan.variables, plan.parameter_count):
            self._set(index, 0, variable.size, variable.tag)
        for index, each in self.extents.items():
            space = LOCAL if each.contents is None else GLOBAL
            self._set(index, each.address, each.nbytes, index | space | READ_ONLY * each.readonly)
        self._header: NDArray[Any] = np.zeros(1, LAUNCH)
        self._header["lowest"], self._header["object_count"] = 0xFFFFFFFF, count
        self._with_cells: list[int] = []

    def _set(self, index: int, address: int, size: int, tag: int) -> None:
        self.objects[index] = (address, size, tag, 0, 0, 0, 0, 0)

    def place_cells(self, groups: int | None) -> int:
        """Give each object its offset into the race cells, and return the cells' total size in bytes."""
        granule, cells, total, per_group = self._plan.granule, self.objects["cells"], 0, 1
        for members in self._overlapping():
            start = min(address for _, address, _ in members) // granule
            for index, address, _ in members:
                cells[index] = (total + address // granule - start) * CELL_SIZE
                self._with_cells.append(index)
            total += max(address + size for _, address, size in members) // granule + 1 - start
        for index in np.flatnonzero(self.objects["tag"] & LOCAL).tolist():
            cells[index] = per_group
            per_group += int(self.objects["size"][index]) // granule + 1
        if per_group > 1:
            tracked = min(groups or _INDIRECT_GROUPS, MOST_LOCAL_CELL_BYTES // (per_group * CELL_SIZE))
            self._header["local_cells"] = total * CELL_SIZE
            self._header["cells_per_group"], self._header["tracked_groups"] = per_group, tracked
            total += per_group * tracked
        return total * CELL_SIZE

    def _overlapping(self) -> list[list[tuple[int, int, int]]]:
        """Group the global objects that overlap, since they must share race cells.

        Each member is (index, address, size). A group that the kernel can't write is left out.
        """
        rows = enumerate(self.objects[["address", "size", "tag"]].tolist())
        spans = sorted(
            (address, size, index) for index, (address, size, tag) in rows if tag & GLOBAL and size
        )
        sets: list[list[tuple[int, int, int]]] = []
        end = 0
        for address, size, index in spans:
            if not address or address >= end:
                sets.append([])
            sets[-1].append((index, address, size))
            end = max(end, address and address + size)
        return [members for members in sets if any(self._may_be_written(index) for index, _, _ in members)]

    def _may_be_written(self, index: int) -> bool:
        if self.objects["tag"][index] & READ_ONLY:
            return False
        return index >= self._plan.parameter_count or pointer_use(self._signature.parameters[index]).may_write

    def set_shadow(self, index: int, shadow: int, contents: Contents) -> None:
        """Attach the shadow at the address `shadow`, which has a "written" flag for each byte.

        One more flag follows. It says that unchecked code may have written anywhere in the allocation.
        """
        offset, row = self.extents[index].offset, self.objects[index]
        row["written"], row["escaped"] = shadow + offset, shadow + contents.nbytes
        row["known_start"], row["known_end"] = max(contents.start - offset, 0), max(contents.end - offset, 0)

    def write(self, memory: NDArray[np.uint8], cells_address: int) -> None:
        self._header["local_cells"] += cells_address
        self.objects["cells"][self._with_cells] += cells_address
        tags = self.objects["tag"]
        tags[(tags & GLOBAL != 0) & (self.objects["cells"] | self.objects["written"] == 0)] |= QUIET
        memory[:] = np.frombuffer(self._header.tobytes() + self.objects.tobytes(), np.uint8)
