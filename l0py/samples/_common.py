"""What the samples share."""

from __future__ import annotations

import time
from dataclasses import dataclass
from importlib import resources
from statistics import median

import l0py


@dataclass(frozen=True)
class Check:
    """The result of a sample's `check`: whether it passed, and a line that says what was compared."""

    passed: bool
    detail: str


@dataclass(frozen=True)
class Timing:
    """The median seconds per run. `kernel` comes from device timestamps, and is None if there are none."""

    kernel: float | None
    host: float
    runs: int


def shipped_module(name: str) -> bytes:
    return (resources.files("l0py._kernels") / f"{name}.spv").read_bytes()


def nearest_sub_group_size(device: l0py.Device, wanted: int) -> int | None:
    return min(device.sub_group_sizes, key=lambda size: abs(size - wanted), default=None)


def groups_for(items: int, per_group: int) -> int:
    return -(-items // per_group)


def run(ctx: l0py.Context, launch: l0py.BoundKernel) -> None:
    with ctx.immediate_list() as commands:
        commands.launch(launch)
        commands.synchronize()


def time_launch(ctx: l0py.Context, launch: l0py.BoundKernel, runs: int = 10) -> Timing:
    """Run a launch once to warm up, and then time it `runs` times.

    The host's time for a run is from its submission until the wait returns.
    """
    if runs < 1:
        raise l0py.ArgumentError(f"runs is {runs}. Expected at least 1.")
    kernel_times, host_times = [], []
    with ctx.queue() as queue, ctx.command_list() as commands, ctx.event(timestamp=True) as finished:
        commands.launch(launch, signal=finished)
        queue.execute(commands).wait()
        for _ in range(runs):
            start = time.perf_counter()
            queue.execute(commands).wait()
            host_times.append(time.perf_counter() - start)
            try:
                kernel_times.append(finished.duration)
            except l0py.DeviceLostError:
                raise
            except l0py.Error:
                pass  # Intel's driver has no timestamps in capture mode.
    return Timing(median(kernel_times) if kernel_times else None, median(host_times), runs)
