"""Helpers for the checks.

A check is a function that takes a `CheckRun`. It returns a line that says what it compared, or it raises. Its
waits need no timeout: its whole process has one, and the report names the step at which it hung.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

import l0py
from l0py.properties import QueueGroup
from l0py.samples._common import shipped_module

Commands = l0py.ImmediateList | l0py.CommandList
Kind = Literal["device", "host", "shared"]

LIST_KINDS = ("immediate", "recorded")
# A number of steps for the kernel `advance` that takes long enough to expose a missing wait: a later command
# that fails to wait would overtake the kernel.
SLOW = 200_000
_MULTIPLIER, _INCREMENT = 1664525, 1013904223


class CheckFailedError(Exception):
    """A result is wrong."""


class CheckSkippedError(Exception):
    """The machine lacks what the check is about."""


class CheckRun:
    """What a check runs with: a context, a device, and `tell`, which sends fields to the report."""

    def __init__(self, ctx: l0py.Context, tell: Callable[..., None], device: l0py.Device | None = None):
        self.ctx = ctx
        self.device = device or ctx.device
        self.tell = tell

    def step(self, text: str) -> None:
        """Record what the check is about to do, so that the report can name the step that failed."""
        self.tell(step=text)

    def require(self, feature: str) -> None:
        if feature not in self.device.features:
            raise CheckSkippedError(f"the device lacks {l0py.FEATURES[feature]}")

    @cached_property
    def module(self) -> l0py.Module:
        return self.ctx.load_module(shipped_module("selftest"), device=self.device)

    @cached_property
    def advance(self) -> l0py.Kernel:
        return self.module.kernel("advance")

    @property
    def engines(self) -> list[QueueGroup]:
        return [group for group in self.device.queue_groups if group.compute or group.copy]

    @property
    def kinds(self) -> list[Kind]:
        every: list[Kind] = ["device", "host", "shared"]
        return [kind for kind in every if kind == "device" or f"{kind}_memory" in self.device.features]

    def upload(self, array: ArrayLike, kind: Kind = "device") -> l0py.Buffer:
        return self.ctx.from_numpy(array, kind, device=self.device)

    @contextmanager
    def commands(
        self, list_kind: str = "immediate", *, wait: bool = True, in_order: bool = True, **placement: Any
    ) -> Iterator[Commands]:
        """Yield a new list. When the block ends, its commands are submitted and, with `wait`, finished."""
        if list_kind == "immediate":
            with self.ctx.immediate_list(in_order=in_order, device=self.device, **placement) as now:
                yield now
                if wait:
                    now.synchronize()
            return
        with (
            self.ctx.queue(device=self.device, **placement) as queue,
            self.ctx.command_list(in_order=in_order, engine=queue.engine, device=self.device) as recorded,
        ):
            yield recorded
            fence = queue.execute(recorded)
            if wait:
                fence.wait()


class TrackedBuffer:
    """A buffer, and the values that it must hold if its commands run in the order they were appended."""

    SIZE = 64

    def __init__(self, run: CheckRun, kind: Kind = "device") -> None:
        self.expected = noise(self.SIZE)
        self.buffer = run.upload(self.expected, kind)
        self._kernel = run.advance
        self._changes = 0

    def change(self, commands: Commands, steps: int = 1, **events: Any) -> None:
        """Append a launch whose result depends on the old contents, or on a copy engine a small copy."""
        self._changes += 1
        if commands.engine.compute:
            commands.launch(self._kernel, self.buffer, steps, self._changes, global_size=self.SIZE, **events)
            self.expected = advanced(self.expected, steps, self._changes)
        else:
            at = self._changes % self.SIZE
            commands.copy(self.buffer[at : at + 1], np.array([self._changes], np.uint32), **events)
            self.expected[at] = self._changes

    def verify(self) -> None:
        expect(self.buffer.numpy(), self.expected)


def advanced(values: NDArray[np.uint32], steps: int, value: int) -> NDArray[np.uint32]:
    """Compute the result of the kernel `advance` in closed form: its increments form a geometric series."""
    power = pow(_MULTIPLIER, steps, (_MULTIPLIER - 1) << 32)
    offset = _INCREMENT * (power - 1) // (_MULTIPLIER - 1) + value
    return values * np.uint32(power % 2**32) + np.uint32(offset % 2**32)


_random = np.random.default_rng(0)


def noise(count: int) -> NDArray[np.uint32]:
    """Random values that differ at each call, so that stale memory can't be mistaken for a result."""
    return _random.integers(2**32, size=count, dtype=np.uint32)


def expect(actual: NDArray[Any], expected: ArrayLike) -> None:
    wanted = np.broadcast_to(expected, actual.shape)
    if (wrong := np.flatnonzero(actual != wanted)).size:
        raise CheckFailedError(
            f"{wrong.size:,} of {actual.size:,} elements are wrong. "
            f"Element {wrong[0]} is {actual.flat[wrong[0]]}, and should be {wanted.flat[wrong[0]]}."
        )


def demand(condition: object, problem: str) -> None:
    if not condition:
        raise CheckFailedError(problem)


def engine_name(group: QueueGroup) -> str:
    return f"{'compute' if group.compute else 'copy'} group {group.ordinal}"
