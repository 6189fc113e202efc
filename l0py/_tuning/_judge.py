"""Runs one configuration, decides whether its output is right, and times it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from l0py._errors import ArgumentError, DeviceLostError, Error, KernelError
from l0py._tuning._bench import Bench, Build
from l0py._tuning._compare import Tolerance
from l0py._tuning._encoding import outline
from l0py._tuning._source import Compiled, KernelSource, first_complaint
from l0py._tuning._space import Extent
from l0py._tuning._trials import Configuration, Trial
from l0py._tuning._worker import Worker, WorkerLostError
from l0py._tuning._workload import evaluated
from l0py.core.program._checked import Checked

Verifier: TypeAlias = Callable[[dict[str, NDArray[Any]], Configuration], bool | np.bool_ | None]

# If the user gave no timeout, a run in a worker counts as hung after _FIRST_PATIENCE seconds. Once a correct
# trial has been timed, the limit is a multiple of the best time, plus a margin.
_FIRST_PATIENCE, _PATIENCE_FACTOR, _PATIENCE_MARGIN = 300.0, 100, 30.0


@dataclass(frozen=True)
class Launch:
    """The sizes and arguments of a launch, some of which may be functions of the configuration."""

    arguments: Sequence[object]
    extent: Extent
    is_global: bool
    round_up: bool

    def at(self, configuration: Configuration) -> tuple[dict[int, object], dict[str, Any]]:
        """Return the values of the arguments that are functions, and the sizes in the form `bind` takes."""
        values, size = evaluated(self.arguments, configuration), configuration.group_size
        extent = self.extent(configuration) if callable(self.extent) else self.extent
        if self.is_global:
            return values, {"global_size": extent, "group_size": size, "round_up": bool(self.round_up)}
        return values, {"groups": extent, "group_size": size}


def launch_outline(values: Mapping[int, object], sizes: Mapping[str, Any]) -> dict[str, Any]:
    """Summarize the result of `Launch.at` for the results file.

    A resumed sweep compares it, to notice if one of the user's functions now returns something else.
    """
    size = extent_outline(sizes.get("global_size", sizes.get("groups")))
    return {"size": size, "arguments": {str(index): outline(value) for index, value in values.items()}}


def extent_outline(extent: object) -> Any:
    shown = outline(extent.tolist() if isinstance(extent, np.ndarray) else extent)
    return [shown] if isinstance(shown, int) else shown


@dataclass(frozen=True)
class Outcome:
    """A trial, and what a later run needs in order to resume from it."""

    trial: Trial
    launch: dict[str, Any] | None = None
    clock: Literal["device", "host"] = "device"
    cost: float = 0.0
    """The seconds that the trial used of the `max_seconds` budget."""
    timeout: float | None = None
    """The timeout that the trial exceeded, or None if it didn't time out."""


@dataclass
class Judge:
    """Runs configurations, and checks their output against `expected`, `verify` or the reference."""

    bench: Bench | Worker
    source: KernelSource
    launch: Launch
    tolerance: Tolerance
    expected: dict[str, NDArray[Any]] | None
    verify: Verifier | None
    repeats: int
    timeout: float | None
    check_arguments: bool
    """Whether the arguments are the same for every build, and have yet to be checked."""
    checked: Checked
    reference: Configuration | None = None
    first_error: Error | None = None
    best_seconds: float = math.inf

    def build_ahead(self, configurations: Sequence[Configuration]) -> None:
        modules = [(each, self.source.compiled(each.defines)) for each in configurations]
        builds = [Build.of(each, module) for each, module in modules if isinstance(module, Compiled)]
        if len(builds) > 1:
            self.bench.build_ahead(builds)

    def trial(self, configuration: Configuration) -> Outcome:
        self._outcome = Outcome(Trial(configuration=configuration, status="failed"))
        module = self.source.compiled(configuration.defines)
        if not isinstance(module, Compiled):
            return self._failure(module)
        if self.reference and self.expected is None:
            self._recover_reference(self.reference)
        while True:
            self._start()
            try:
                return self._attempt(configuration, module)
            except WorkerLostError as lost:
                if not lost.suspect:
                    return self._failure(lost.error)

    def _start(self) -> None:
        if isinstance(self.bench, Worker):
            self.bench.start()

    def _attempt(self, configuration: Configuration, module: Compiled) -> Outcome:
        try:
            properties = self.bench.select(Build.of(configuration, module))
        except DeviceLostError:
            raise
        except Error as error:
            return self._failure(error)
        self._outcome = Outcome(Trial(configuration=configuration, status="failed", properties=properties))
        if self.check_arguments:
            # Wrong arguments fail in every configuration, so raise now instead of after trying them all.
            self.bench.bind({}, {"groups": 1, "group_size": module.signature.required_group_size or 1})
            self.check_arguments = False
        try:
            values, sizes = self.launch.at(configuration)
            self._outcome = replace(self._outcome, launch=launch_outline(values, sizes))
            if self.checked:
                # A checked run is far slower than a plain one, so don't derive its limit from the best time
                # alone.
                limit = self._patience(_FIRST_PATIENCE)
                self.bench.check(Build.of(configuration, module), self.checked, values, sizes, limit)
            self.bench.bind(values, sizes)
            return self._measure(configuration)
        except KernelError as error:
            return self._verdict(status="wrong", reason=str(error).removeprefix(f"{error.kernel}: "))
        except (TimeoutError, DeviceLostError, _MisuseError):
            raise
        except Error as error:
            return self._failure(error, module.signature.name)

    def _measure(self, configuration: Configuration) -> Outcome:
        if self.bench.run(self._patience()).device is None:
            self._outcome = replace(self._outcome, clock="host")
            if not self.bench.executes():
                return self._verdict(
                    status="untested", reason="the driver executes nothing, as in capture mode"
                )
        if problem := self._problem(configuration):
            return self._verdict(status="wrong", reason=problem)
        timings = [self.bench.run(self._patience()) for _ in range(self.repeats)]
        # A race may show in one run and not in another.
        if problem := self._problem(configuration):
            return self._verdict(status="wrong", reason=f"in a later run, {problem}")
        times = tuple(each.host if each.device is None else each.device for each in timings)
        return self._verdict(status="ok", times=times)

    def _patience(self, least: float = 0) -> Any:
        """The time limit for one run, in seconds, or None for no limit."""
        if self.timeout is not None or not isinstance(self.bench, Worker):
            return self.timeout
        if self.best_seconds == math.inf:
            return _FIRST_PATIENCE
        return max(least, math.ceil(_PATIENCE_FACTOR * self.best_seconds + _PATIENCE_MARGIN))

    def _verdict(self, **fields: Any) -> Outcome:
        return replace(self._outcome, trial=replace(self._outcome.trial, **fields))

    def _failure(self, error: Error, kernel: str | None = None) -> Outcome:
        self.first_error = self.first_error or error
        reason = first_complaint(error)
        if kernel and reason.startswith(f"{kernel}("):
            reason = reason.partition("): ")[2].partition(". Round ")[0]
        ran_out = isinstance(error, TimeoutError) and self._patience() < math.inf
        timeout = float(self._patience()) if ran_out else None
        return replace(self._verdict(reason=reason), timeout=timeout)

    def _problem(self, configuration: Configuration) -> str | None:
        outputs, varying, overrun = self.bench.read()
        if overrun:
            if isinstance(self.bench, Worker):
                self.bench.stop()  # The kernel may have corrupted the worker's other memory too.
            return overrun
        if self.expected is None and not self.verify:
            if varying and varying == outputs.keys():
                warnings.warn(
                    f"The kernel writes only {', '.join(sorted(varying))}, which a function gives, so no "
                    "configuration's output is checked. Pass verify=.",
                    stacklevel=1,
                )
            self.expected, self.reference = _without(outputs, varying), configuration
        if differences := self.tolerance.differences(outputs, self.expected or {}):
            return "; ".join(map(str, differences))
        return _objection(self.verify, outputs, configuration) if self.verify else None

    def _recover_reference(self, reference: Configuration) -> None:
        """Run the reference configuration again when a sweep resumes, as results files hold no outputs."""
        module = self.source.first_compiled([reference.defines])
        self._start()
        try:
            self.bench.select(Build.of(reference, module))
            self.bench.bind(*self.launch.at(reference))
            self.bench.run(self._patience())
            outputs, varying, _ = self.bench.read()
        except WorkerLostError as lost:
            raise Error(f"The reference, {reference}, no longer runs. {lost.error}") from None
        self.expected = _without(outputs, varying)


class _MisuseError(ArgumentError):
    """A mistake in the call of `tune`. It ends the sweep, instead of failing one configuration."""


def _without(outputs: Mapping[str, NDArray[Any]], names: set[str]) -> dict[str, NDArray[Any]]:
    return {name: values for name, values in outputs.items() if name not in names}


def _objection(
    verify: Verifier, outputs: dict[str, NDArray[Any]], configuration: Configuration
) -> str | None:
    try:
        answer = verify(outputs, configuration)
    except AssertionError as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        return f"verify: {'; '.join(lines[:2]) or 'an assertion failed'}"
    if answer is not None and not isinstance(answer, bool | np.bool_):
        raise _MisuseError(
            "verify returns True or False, or raises AssertionError, but it returned a "
            f"{type(answer).__name__}."
        )
    return None if answer is None or answer else "verify returned False"
