"""A device's topology, and a launch with the sizes that are recommended for it."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np

import l0py
from l0py.samples._common import Check, run, shipped_module

__all__ = ["check", "figures"]

_GROUPS = 64


def figures(device: l0py.Device) -> dict[str, object]:
    """The figures that decide a launch's sizes. Those that the driver doesn't report are None."""
    return {
        **asdict(device.topology),
        "memory_bytes": device.memory_size,
        "local_memory_bytes": device.local_memory_size,
        "max_group_size": device.max_group_size,
        "sub_group_sizes": list(device.sub_group_sizes),
        "recommended_sub_group_size": device.recommended.sub_group_size,
        "recommended_group_size": device.recommended.group_size,
    }


def check(ctx: l0py.Context) -> Check:
    """Run saxpy with the recommended group and sub-group sizes, and check its result."""
    sizes = ctx.device.recommended
    saxpy = ctx.load_module(shipped_module("saxpy"), sub_group_size=sizes.sub_group_size).kernel("saxpy")
    x = np.arange(_GROUPS * sizes.group_size, dtype=np.float32)
    y = ctx.from_numpy(np.ones_like(x))
    run(ctx, saxpy.bind(ctx.from_numpy(x), y, 2.0, len(x), groups=_GROUPS, group_size=sizes.group_size))
    launch = f"saxpy in the recommended groups of {sizes.group_size}, sub-groups of {sizes.sub_group_size}"
    if not np.array_equal(y.numpy(), 2 * x + 1):
        return Check(False, f"wrong result from {launch}")
    try:
        occupancy = saxpy.occupancy(sizes.group_size)
    except l0py.UnsupportedError:
        return Check(True, launch)
    return Check(True, f"{launch}; occupancy {occupancy.fraction:.0%}, limited by {occupancy.limit}")
