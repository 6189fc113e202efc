"""`l0py.tune`, which sets up a sweep from its arguments and runs it."""

from __future__ import annotations

import math
import numbers
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from l0py._compiler._macros import macro_text
from l0py._errors import ArgumentError
from l0py._tuning._bench import Bench, Setup
from l0py._tuning._compare import Tolerance
from l0py._tuning._encoding import contents_digest, encoded, outline
from l0py._tuning._judge import Judge, Launch, Verifier, extent_outline
from l0py._tuning._parcels import ImmovableError
from l0py._tuning._progress import progress_bar
from l0py._tuning._results import Tuning
from l0py._tuning._source import Folders, KernelSource
from l0py._tuning._space import Condition, Extent, GroupSizes, Settings, Space
from l0py._tuning._store import ResultsFile, device_identity
from l0py._tuning._trial_loop import TrialLoop
from l0py._tuning._worker import Worker
from l0py._tuning._workload import label
from l0py.core._context import Context, chosen_device
from l0py.core.device._device import Device
from l0py.core.memory._buffer import Buffer
from l0py.core.program._checked import Checked, check_level

if TYPE_CHECKING:
    from l0py.spirv._source import Source

_MOST_BUILDERS = 8


def tune(
    ctx: Context,
    source: Source,
    kernel: str,
    /,
    *args: object,
    global_size: Extent | None = None,
    groups: Extent | None = None,
    round_up: bool = False,
    group_sizes: GroupSizes | None = None,
    sub_group_sizes: Iterable[int | None] | None = None,
    constants: Mapping[Any, object] | None = None,
    sweep: Mapping[Any, Iterable[object]] | None = None,
    defines: Mapping[str, Any] | None = None,
    sweep_defines: Mapping[str, Iterable[Any]] | None = None,
    options: str = "",
    sweep_options: Iterable[str] | None = None,
    where: Condition | None = None,
    expected: Mapping[Any, ArrayLike] | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    verify: Verifier | None = None,
    checked: Checked = None,
    repeats: int = 10,
    max_trials: int | None = None,
    max_seconds: float | None = None,
    results: str | os.PathLike[str] | None = None,
    check_contents: bool = True,
    isolated: bool = False,
    timeout: float | None = None,
    uses: Sequence[Buffer] = (),
    include_dirs: Folders = (),
    fp64: bool = False,
    compile_options: str = "",
    progress: bool = True,
    device: Device | None = None,
) -> Tuning:
    """Time a kernel in many configurations, and return a `Tuning` that ranks those whose output is right.

    `source` is a module or the path of a `.cl` file, and `kernel` is a kernel's name. `args` are as for
    `launch`, except that a pointer also takes a NumPy array. Every run starts from the same contents, which
    buffers and images get back at the end. Give either `global_size` or `groups`; `round_up` rounds
    `global_size` up to whole work-groups. `global_size`, `groups`, `group_sizes` and any of `args` can be a
    function of the `Configuration`.

    What is tried:

    - `group_sizes`, `sub_group_sizes`: the sizes to try. They default to those that suit the launch and the
      device.
    - `sweep`, `sweep_defines`: lists of values for specialization constants and for macros, by name.
      `sweep_options` is a list of build options.
    - `constants`, `defines`, `options`: the same three kinds of setting, but fixed.
    - `where`: a function that says whether to try a `Configuration`.
    - `max_trials`, `max_seconds`: a budget within which to search. Without one, every combination is tried.

    How the output is checked:

    - `expected`: arrays by parameter name or position, which the outputs must match within `rtol` and `atol`.
    - `verify`: a function `verify(outputs, configuration)`, which rejects the outputs by returning False or
      raising AssertionError. With neither `expected` nor `verify`, the outputs must match those of the first
      configuration that runs.
    - `checked`: as for `load_module`. Each configuration first runs once with checks, and is wrong if they
      find a fault. Only the unchecked kernel is timed.

    How it runs:

    - `repeats`: the number of timed runs, after one to warm up. `timeout` limits each run, in seconds.
    - `isolated`: build and run in a child process, so that a crash or a hang only fails that trial.
    - `results`: a JSON file to which each trial is saved. The same call resumes from it, and `load_tuned`
      reads it. With `check_contents=False`, the sweep resumes even if the arrays now hold other values.
    - `uses`: as for `launch`. `include_dirs`, `fp64` and `compile_options` go to `compile`.
    - `progress`: show a progress bar on a terminal.

    If every configuration fails to build or launch, the first one's error is raised.
    """
    if not isinstance(ctx, Context) or not isinstance(kernel, str):
        raise ArgumentError(
            f"tune starts with a Context, a module's path or bytes, and a kernel's name, but got {ctx!r} "
            f"and {kernel!r}."
        )
    extent = groups if global_size is None else global_size
    if extent is None or (global_size is not None and groups is not None):
        raise ArgumentError("tune takes either global_size= or groups=.")
    _check_settings(repeats, max_trials, max_seconds, timeout, verify)
    chosen, tolerance = chosen_device(ctx, device), Tolerance(rtol, atol)
    level = check_level(checked)
    file = None if results is None else ResultsFile(results)
    code = KernelSource(source, kernel, include_dirs, fp64, compile_options)
    launch = Launch(args, extent, global_size is not None, round_up)
    macros, values = Settings("macro", defines, sweep_defines), Settings("constant", constants, sweep)
    space = Space(
        chosen,
        code,
        extent=extent,
        exact=launch.is_global and not round_up,
        macros=macros,
        constants=values,
        options=options,
        sweep_options=sweep_options,
        group_sizes=group_sizes,
        sub_group_sizes=sub_group_sizes,
        where=where,
    )
    budgeted = max_trials is not None or max_seconds is not None
    if not budgeted:
        space.check_size()
    setup = Setup(space.signature, [None if callable(each) else each for each in args], uses, timeout)
    with _bench(ctx, chosen, setup, isolated) as bench:
        if isinstance(bench, Worker):
            bench.start()
        wanted = (
            bench.checked_expectations({k: np.asarray(v) for k, v in expected.items()}) if expected else None
        )
        same_arguments = not macros.swept and not any(map(callable, args))
        judge = Judge(bench, code, launch, tolerance, wanted, verify, repeats, timeout, same_arguments, level)
        if file:
            # Compare macros by their text, as the compiler does. As Python values, 1 would equal 1.0, and
            # None would look like a macro that is absent.
            texts = {name: macro_text(value) for name, value in macros.fixed.items()}
            fixed = {"constants": values.fixed, "defines": texts, "options": options}
            file.claim(_identity(chosen, space, judge, uses, fixed), check_contents)
        loop = TrialLoop(space, judge, file, max_trials, max_seconds)
        # A sweep that fails without any usable trial restores the results file. One that is interrupted keeps
        # its trials, so that it can be resumed.
        interrupted = False
        try:
            with progress_bar(space.signature.name, progress) as show:
                loop.run(budgeted, _builders() if isolated else 1, show)
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            if file and not interrupted and not loop.has_result:
                file.undo()
    return loop.result(chosen)


def _check_settings(
    repeats: object, max_trials: object, max_seconds: object, timeout: object, verify: object
) -> None:
    for name, count in (("repeats", repeats), ("max_trials", 1 if max_trials is None else max_trials)):
        if not isinstance(count, int | np.integer) or count < 1:
            raise ArgumentError(f"{name} is an integer from 1 up, but got {count!r}.")
    if max_seconds is not None and not (
        isinstance(max_seconds, numbers.Real) and 0 < float(max_seconds) < math.inf
    ):
        raise ArgumentError(f"max_seconds is a finite number above 0, but got {max_seconds!r}.")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise ArgumentError(f"timeout is a number of seconds, or None, but got {timeout!r}.")
    if verify is not None and not callable(verify):
        raise ArgumentError(f"verify is a function of the outputs and the configuration, but got {verify!r}.")


def _builders() -> int:
    """How many builds to run at once. A child process doubles a build's CPU time, so use half the cores."""
    return max(1, min(_MOST_BUILDERS, len(os.sched_getaffinity(0)) // 2))


def _bench(ctx: Context, device: Device, setup: Setup, isolated: bool) -> Bench | Worker:
    if isolated:
        try:
            if len(setup.uses):
                raise ImmovableError("`uses` means that they hold addresses")
            return Worker(device, setup)
        except ImmovableError as error:
            warnings.warn(
                f"{error} Only the builds are isolated, so a kernel that crashes or hangs ends the sweep.",
                stacklevel=3,
            )
    return Bench(ctx, device, setup, isolated)


def _identity(
    device: Device, space: Space, judge: Judge, uses: Sequence[Buffer], fixed: Mapping[str, object]
) -> dict[str, dict[str, Any]]:
    """Everything that must be the same for a stored trial to count as a trial of this sweep."""
    launch, source, swept = judge.launch, judge.source, space.swept
    arguments = dict(zip(map(label, space.signature.parameters), launch.arguments, strict=True))
    arrays = arguments | {"<uses>": list(uses)}
    arrays |= {f"<expected {name}>": values for name, values in (judge.expected or {}).items()}
    digests = {name: contents_digest(value, judge.timeout) for name, value in arrays.items()}
    size = extent_outline(launch.extent)
    workload = {
        "arguments": {name: outline(value) for name, value in arguments.items()},
        "uses": outline(list(uses)),
        "launch": {"is_global": launch.is_global, "size": size, "round_up": bool(launch.round_up)},
        "fixed": fixed,
        "swept": {"constants": sorted(map(str, swept.constants)), "defines": sorted(swept.defines)},
        "checks": {
            "expected": sorted(judge.expected or ()),
            "verify": bool(judge.verify),
            **vars(judge.tolerance),
            **({"checked": judge.checked} if judge.checked else {}),
        },
    }
    return {
        "kernel": {
            "name": space.signature.name,
            "sha256": source.digest,
            "fp64": source.fp64,
            "compile_options": source.options,
        },
        "device": device_identity(device),
        "driver": {"version": device.driver_version, "executes": judge.bench.executes()},
        "workload": encoded(workload),
        "contents": {name: digest for name, digest in digests.items() if digest},
    }
