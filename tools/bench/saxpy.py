"""The work of every launch benchmark, and l0py's and dpctl's ways of doing it."""

from __future__ import annotations

import ctypes
import importlib
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import l0py
from l0py._stacks.catalog import _intel_cpu_runtime
from l0py.samples._common import shipped_module

from .measure import Trial, executes, require, timed

GROUP_SIZE = 64
CODE = shipped_module("saxpy")
START = np.arange(4 * GROUP_SIZE, dtype=np.float32).reshape(4, GROUP_SIZE)
"""What the four buffers hold at first. Sums of these stay whole and small, so they are exact."""

_T = TypeVar("_T")


def arguments(buffers: Sequence[_T], count: int) -> list[tuple[_T, _T, float, int]]:
    """x, y, a and n of each launch. All four differ from the launch before, even when the list repeats."""
    first, second = (buffers[0], buffers[1], 2.0, GROUP_SIZE), (buffers[2], buffers[3], -1.0, GROUP_SIZE - 3)
    return [first, second] * (count // 2)


def verify(
    who: str, work: Callable[[], object], read: Callable[[], Sequence[NDArray[Any]]], count: int
) -> None:
    """Runs `work`, which has to change the four buffers as `count` launches do."""
    if not executes():
        work()
        return
    expected = np.array(read())
    work()
    for x, y, a, n in arguments(list(expected), count):
        y[:n] += a * x[:n]
    require(np.array_equal(read(), expected), who)


class Saxpy:
    """l0py's side. The C and ctypes peers use its context and buffers."""

    def __init__(self, count: int, ctx: l0py.Context | None = None) -> None:
        self.count = count
        self.ctx = ctx or l0py.Context(l0py.device())
        self.kernel = self.ctx.load_module(CODE).kernel("saxpy")
        self.buffers = [self.ctx.from_numpy(row) for row in START]
        self.arguments = arguments(self.buffers, count)

    def launch(self, commands: l0py.CommandList | l0py.ImmediateList) -> None:
        kernel, size = self.kernel, GROUP_SIZE
        for x, y, a, n in self.arguments:
            commands.launch(kernel, x, y, a, n, groups=1, group_size=size)

    def verify(self, who: str, work: Callable[[], object]) -> None:
        verify(who, work, lambda: [buffer.numpy() for buffer in self.buffers], self.count)

    def checked(self, who: str, work: Callable[[], object]) -> Trial:
        """A trial of `work`, which launches and waits."""
        self.verify(who, work)
        return timed(work, self.count)

    def immediate(self) -> Trial:
        commands = self.ctx.immediate_list()

        def work() -> None:
            self.launch(commands)
            commands.synchronize()

        return self.checked("l0py", work)


def dpctl_trial(device: l0py.Device, count: int) -> Trial:
    """dpctl at its fastest: `submit_async` on an in-order queue, with its arguments made beforehand."""
    if device.backend == "opencl":
        # SYCL has an OpenCL loader of its own, which doesn't find the `cpu` extra's runtime.
        os.environ.setdefault("OCL_ICD_FILENAMES", str(_intel_cpu_runtime()))
    dpctl, memory, program = map(importlib.import_module, ("dpctl", "dpctl.memory", "dpctl.program"))
    queue = dpctl.SyclQueue(f"{device.backend}:{device.type}", property="in_order")
    kernel = program.create_program_from_spirv(queue, CODE).get_sycl_kernel("saxpy")
    buffers = [memory.MemoryUSMDevice(row.nbytes, queue=queue) for row in START]
    for buffer, row in zip(buffers, START, strict=True):
        buffer.copy_from_host(row.view(np.uint8))
    launches = [[x, y, ctypes.c_float(a), ctypes.c_int(n)] for x, y, a, n in arguments(buffers, count)]
    size = [GROUP_SIZE]

    def work() -> None:
        for each in launches:
            queue.submit_async(kernel, each, size, size)
        queue.wait()

    verify("dpctl", work, lambda: [buffer.copy_to_host().view(np.float32) for buffer in buffers], count)
    return timed(work, count)
