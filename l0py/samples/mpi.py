"""The Mandelbrot picture, split over MPI ranks. Each draws a band of rows on a device of its own machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import l0py
from l0py.samples._common import nearest_sub_group_size, run, shipped_module
from l0py.samples.mandelbrot import View, bind, constants_for

if TYPE_CHECKING:
    from mpi4py import MPI

__all__ = ["Band", "draw", "local_device"]


@dataclass(frozen=True)
class Band:
    """The rows that one rank drew, and the device that it used."""

    first_row: int
    rows: int
    selector: str
    device: str


def local_device(comm: MPI.Intracomm, selector: str | None = None) -> l0py.Device:
    """Assign each machine's best devices to its ranks, round-robin. Every rank must call this."""
    from mpi4py import MPI

    machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
    local_rank: int = machine.rank
    machine.Free()
    best = l0py.device(selector)
    alike = [
        device
        for device in l0py.devices(selector)
        if (device.backend, device.type, "spirv" in device.features)
        == (best.backend, best.type, "spirv" in best.features)
    ]
    return alike[local_rank % len(alike)]


def draw(
    comm: MPI.Intracomm, view: View | None = None, selector: str | None = None
) -> tuple[NDArray[np.uint8] | None, list[Band]]:
    """Draw the view on all ranks. Every rank must call this.

    Returns the colours as (height, width, 3), which are None except on rank 0, and every rank's `Band`.
    """
    view = view or View()
    first, end = (view.height * rank // comm.size for rank in (comm.rank, comm.rank + 1))
    outcome: Band | str
    try:
        device = local_device(comm, selector)
        with l0py.Context(device) as ctx:
            band = _draw_band(ctx, view, first, end - first)
        picture = np.empty((view.height, view.width, 4), np.uint8) if comm.rank == 0 else None
        outcome = Band(first, end - first, device.selector, device.name)
    except (l0py.Error, MemoryError) as error:
        outcome = f"Rank {comm.rank}: {error}"

    # Share errors before raising them. If one rank raised alone, the others would hang in the gather.
    bands = comm.allgather(outcome)
    for other in bands:
        if isinstance(other, str):
            raise l0py.Error(other)
    counts = [other.rows * view.width * 4 for other in bands]
    comm.Gatherv(band, None if picture is None else (picture, counts))
    return None if picture is None else picture[..., :3], bands


def _draw_band(ctx: l0py.Context, view: View, first_row: int, rows: int) -> l0py.Buffer | NDArray[np.uint8]:
    # Use host memory, which any MPI library can read in place. Shared memory may have migrated to the device,
    # and a system call then fails on it.
    direct = "host_memory" in ctx.device.features
    band = ctx.alloc((rows, view.width, 4), np.uint8, "host" if direct else "device")
    if rows:
        module = ctx.load_module(
            shipped_module("mandelbrot_band"),
            constants={"first_row": first_row, **constants_for(ctx.device)},
            sub_group_size=nearest_sub_group_size(ctx.device, 16),
        )
        run(ctx, bind(module.kernel("mandelbrot"), band, view))
    return band if direct else band.numpy()
