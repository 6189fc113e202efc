"""Builds and runs one configuration after another, in this process."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from l0py._errors import DeviceLostError, Error
from l0py._tuning._encoding import canonical
from l0py._tuning._source import Compiled
from l0py._tuning._trials import Configuration
from l0py._tuning._workload import BuiltKernel, LaunchTiming, Workload
from l0py.core._context import Context
from l0py.core.device._device import Device
from l0py.core.memory._buffer import Buffer
from l0py.core.program._checked import Checked
from l0py.core.program._kernel import BoundKernel
from l0py.core.program._module import Module
from l0py.spirv import Signature

if TYPE_CHECKING:
    from l0py.properties import KernelProperties

_MOST_KEPT = 16


class Build(NamedTuple):
    """All that `load_module` needs. Builds with the same `key` are the same."""

    key: object
    code: bytes
    kernel: str
    constants: dict[Any, Any]
    sub_group_size: int | None
    options: str

    @staticmethod
    def of(configuration: Configuration, module: Compiled) -> Build:
        constants, size = dict(configuration.constants), configuration.sub_group_size
        key = canonical([configuration.defines, constants, size, configuration.options])
        return Build(key, module.code, module.signature.name, constants, size, configuration.options)

    def load(self, ctx: Context, device: Device, isolated: bool, checked: Checked) -> Module:
        return ctx.load_module(
            self.code,
            constants=self.constants,
            sub_group_size=None if self.sub_group_size is None else {self.kernel: self.sub_group_size},
            options=self.options,
            checked=checked,
            isolated=isolated,
            device=device,
        )


class Setup(NamedTuple):
    """What every configuration shares. An argument that depends on the configuration is None here."""

    signature: Signature
    arguments: Sequence[object]
    uses: Sequence[Buffer]
    timeout: float | None


class Reading(NamedTuple):
    outputs: dict[str, NDArray[Any]]
    varying: set[str]
    overrun: str | None


class Bench:
    """Builds, launches and reads back one configuration at a time.

    A trial calls `select`, `bind`, and then `run` and `read`. No method calls a function that the user
    supplied, so a `Worker` can forward the same calls to a Bench in another process.
    """

    _built: BuiltKernel
    _launch: BoundKernel

    def __init__(self, ctx: Context, device: Device, setup: Setup, isolated_builds: bool = False) -> None:
        self._ctx, self._device, self._uses, self._isolated = ctx, device, setup.uses, isolated_builds
        self._workload = Workload(ctx, device, *setup)
        self._kept: dict[object, BuiltKernel | Error] = {}

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._workload.abandon()
        # After those two errors, the device can't run the copies that restore the inputs.
        elif not isinstance(error, TimeoutError | DeviceLostError):
            self._workload.restore()

    def executes(self) -> bool:
        return self._workload.executes

    def checked_expectations(self, expected: Mapping[Any, ArrayLike]) -> dict[str, NDArray[Any]]:
        return self._workload.checked_expectations(expected)

    def build_ahead(self, builds: Sequence[Build]) -> None:
        """Build these in parallel, in child processes. All of them finish before any kernel is timed."""
        with ThreadPoolExecutor(len(builds)) as pool:
            outcomes = list(pool.map(functools.partial(self._build, isolated=True), builds))
        for build, outcome in zip(builds, outcomes, strict=True):
            self._keep(build, outcome)

    def select(self, build: Build) -> KernelProperties:
        outcome = self._kept.get(build.key) or self._build(build, self._isolated)
        self._keep(build, outcome)
        if isinstance(outcome, Error):
            raise outcome
        self._built = outcome
        return outcome.kernel.properties

    def _build(self, build: Build, isolated: bool, checked: Checked = False) -> BuiltKernel | Error:
        try:
            return BuiltKernel.of(build.load(self._ctx, self._device, isolated, checked), build.kernel)
        except DeviceLostError:
            raise
        except Error as error:
            return error

    def _keep(self, build: Build, outcome: BuiltKernel | Error) -> None:
        self._kept.pop(build.key, None)
        self._kept[build.key] = outcome
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]

    def bind(self, values: Mapping[int, object], sizes: Mapping[str, Any]) -> None:
        """`values` are the arguments that depend on the configuration, by position."""
        self._launch = self._built.kernel.bind(
            *self._workload.arguments_with(values), uses=self._uses, **sizes
        )

    def check(
        self,
        build: Build,
        checked: Checked,
        values: Mapping[int, object],
        sizes: Mapping[str, Any],
        timeout: Any,
    ) -> None:
        """Run a checked build once, raising KernelError on a fault. The selected build stays selected."""
        build = build._replace(key=(build.key, checked))
        outcome = self._kept.get(build.key) or self._build(build, self._isolated, checked)
        self._keep(build, outcome)
        if isinstance(outcome, Error):
            raise outcome
        launch = outcome.kernel.bind(*self._workload.arguments_with(values), uses=self._uses, **sizes)
        self._workload.run(outcome, launch, timeout)

    def run(self, timeout: float | None) -> LaunchTiming:
        return self._workload.run(self._built, self._launch, timeout)

    def read(self) -> Reading:
        outputs, overrun = self._workload.read()
        return Reading(outputs, self._workload.varying, overrun)
