"""The launch that `l0py run` makes, and how it is set up on a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from numpy.typing import NDArray

import l0py
from l0py._tuning._space import triple
from l0py._tuning._trials import Configuration
from l0py._tuning._workload import BuiltKernel, LaunchTiming, Workload
from l0py.cli import _launch
from l0py.core.program._checked import Checked
from l0py.spirv import Signature

Arrays = dict[str, NDArray[Any]]


@dataclass
class Job:
    """A description of the launch that doesn't depend on any device."""

    source: Path | bytes
    signature: Signature
    arguments: list[object]
    extent: dict[str, Any]
    round_up: bool
    global_offset: Sequence[int] | None
    group_size: Sequence[int] | None
    sub_group_size: int | None
    constants: dict[Any, Any]
    options: str
    timeout: float
    checked: Checked


class Run:
    """A Job that has been built and bound on one device, ready to launch."""

    def __init__(self, job: Job, device: l0py.Device) -> None:
        self.device, ctx, name = device, _launch.open_context(device), job.signature.name

        def build(checked: Checked, sub_group_size: int | None) -> BuiltKernel:
            module = ctx.load_module(
                job.source,
                constants=job.constants,
                sub_group_size=None if sub_group_size is None else {name: sub_group_size},
                options=job.options,
                checked=checked,
                isolated=True,
            )
            return BuiltKernel.of(module, name)

        self.built = build(False, job.sub_group_size)
        self.kernel = self.built.kernel
        size = job.group_size or job.signature.required_group_size
        ((key, extent),) = job.extent.items()
        if size is None and (key == "groups" or callable(extent)):
            raise click.UsageError("This launch needs --group-size too.")
        size = size or self.kernel.suggest_group_size(extent, round_up=job.round_up)
        self.group_size = triple(size, "--group-size")
        chosen = Configuration(
            group_size=self.group_size, sub_group_size=self.kernel.sub_group_size, constants=job.constants
        )
        self.workload = Workload(ctx, device, job.signature, job.arguments, timeout=job.timeout)
        totals = extent(chosen) if callable(extent) else extent
        arguments = self.workload.arguments_for(chosen)
        sizes: dict[str, Any] = {
            "group_size": self.group_size,
            "round_up": job.round_up and key == "global_size",
            "global_offset": job.global_offset,
            key: totals,
        }
        self.launch = self.kernel.bind(*arguments, **sizes)
        self._first = self.built, self.launch
        if job.checked:
            # Pin the checked build to the plain build's sub-group size. The compiler might choose another for
            # the longer code, and results can depend on it.
            lanes = self.kernel.sub_group_size
            with_checks = build(job.checked, lanes if lanes in device.sub_group_sizes else None)
            self._first = with_checks, with_checks.kernel.bind(*arguments, **sizes)
        sides = zip((*totals, 1, 1), self.group_size, strict=False)
        self.groups = [total if key == "groups" else -(-total // side) for total, side in sides]

    def time(self) -> LaunchTiming:
        return self.workload.run(self.built, self.launch)

    def first(self, results_needed: bool) -> tuple[LaunchTiming, Arrays | None]:
        """Run once, with checks if they were asked for. The outputs are None in capture mode."""
        timing = self.workload.run(*self._first)
        if timing.device is None and not self.workload.executes:
            if results_needed:
                raise click.ClickException(
                    f"{self.device.name} took the launch, but executes nothing, as in capture mode. "
                    "There is no output to save or compare."
                )
            return timing, None
        outputs, overrun = self.workload.read()
        if overrun:
            raise click.ClickException(
                f"On {self.device.name}, {overrun}. Make the array larger, or the launch smaller."
            )
        return timing, outputs
