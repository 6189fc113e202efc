"""Ballot groups: each sub-group splits in two by a predicate, through <l0py/ballot.h>."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

import l0py
from l0py.samples._common import Check, run, shipped_module

__all__ = ["REPORT", "Ballot", "check", "expected"]

_FIELDS = "group_id group_range local_id local_range is_leader leader_value sum smallest largest"
REPORT = np.dtype([(name, np.int32) for name in _FIELDS.split()])
"""What each work-item reports about its ballot group: those in its sub-group with the same predicate."""


class Ballot:
    """The ballot kernel, built for one sub-group size."""

    def __init__(self, ctx: l0py.Context, sub_group_size: int) -> None:
        self.ctx = ctx
        self.sub_group_size = sub_group_size
        self.kernel = ctx.load_module(shipped_module("ballot"), sub_group_size=sub_group_size).kernel(
            "ballot"
        )

    def split(self, predicates: NDArray[np.bool], values: NDArray[np.int32]) -> NDArray[np.void]:
        """Run one work-group with a work-item for each predicate, and return each one's `REPORT`."""
        reports = self.ctx.from_numpy(np.zeros(len(values), REPORT))
        inputs = self.ctx.from_numpy(predicates.view(np.uint8)), self.ctx.from_numpy(values)
        launch = self.kernel.bind(reports, *inputs, self.sub_group_size, groups=1, group_size=len(values))
        run(self.ctx, launch)
        return reports.numpy()


def expected(
    predicates: NDArray[np.bool], values: NDArray[np.int32], sub_group_size: int
) -> NDArray[np.void]:
    """Compute on the host what `Ballot.split` should return."""
    reports = np.empty(len(values), REPORT)
    sub_groups = np.arange(len(values)) // sub_group_size
    for item, predicate in enumerate(predicates):
        members = (sub_groups == sub_groups[item]) & (predicates == predicate)
        side, place = values[members], members[:item].sum()
        totals = side.sum(dtype=np.int32), side.min(), side.max()
        reports[item] = (predicate, 2, place, len(side), place == 0, side[0], *totals)
    return reports


def check(ctx: l0py.Context) -> Check:
    """Compare the kernel with `expected`, in full and partial sub-groups of each of the device's sizes."""
    random = np.random.default_rng(0)
    sizes = ctx.device.sub_group_sizes
    if not sizes:
        raise l0py.UnsupportedError(f"{ctx.device.name} has no sub-groups.")
    for size in sizes:
        ballot = Ballot(ctx, size)
        for items in (size, max(size // 2, 1), 2 * size + 3):
            values = random.integers(-1000, 1000, items, dtype=np.int32)
            for predicates in (np.arange(items) % 2 == 0, random.random(items) < 0.5):
                if not np.array_equal(ballot.split(predicates, values), expected(predicates, values, size)):
                    return Check(False, f"wrong for {items} work-items in sub-groups of {size}")
    return Check(True, f"full and partial sub-groups of {', '.join(map(str, sizes))}")
