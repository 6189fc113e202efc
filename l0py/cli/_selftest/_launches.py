"""Checks that launches execute, print and are timed correctly, and measures their cost."""

import os
import tempfile
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

import l0py
from l0py.cli._selftest._common import (
    LIST_KINDS,
    SLOW,
    CheckFailedError,
    CheckRun,
    TrackedBuffer,
    advanced,
    demand,
    engine_name,
    expect,
    noise,
)
from l0py.samples._common import shipped_module

_CLOCK_ERROR = 0.02  # The fraction by which a device's clock may differ from the host's.
_CLOCK_SLACK = 1e-4  # Seconds.


def execution(run: CheckRun) -> str:
    run.step("a first fill and a first launch")
    values = noise(2 * 256).reshape(2, 256)
    buffer = run.upload(values, "host" if "host" in run.kinds else "device")
    with run.commands() as commands:
        commands.fill(buffer[0], 7)
        commands.launch(run.advance, buffer[1], 5, 1, global_size=256)
    result = np.asarray(buffer) if buffer.kind == "host" else buffer.numpy()
    executed = not np.array_equal(result, values)
    run.tell(facts={"executed": executed})
    demand(executed, "Nothing executed. The driver accepts commands and runs none, as in capture mode.")
    expect(result[0], 7)
    expect(result[1], advanced(values[1], 5, 1))
    return "a fill and a kernel change memory as they should"


def launches(run: CheckRun) -> str:
    features, seen = run.device.features, ["direct"]

    def compare(list_kind: str, kernel: l0py.Kernel, engine: object = "compute", **options: Any) -> None:
        values = noise(8)
        buffer = run.upload(values)
        with run.commands(list_kind, engine=engine) as commands:
            commands.launch(kernel, buffer, 3, 1, **options)
        expect(buffer.numpy(), advanced(values, 3, 1))

    for list_kind in LIST_KINDS:
        run.step(f"a direct launch, {list_kind} list")
        compare(list_kind, run.advance, groups=2, group_size=4)
        for kind in run.kinds if "indirect_launch" in features else ():
            run.step(f"an indirect launch with its counts in {kind} memory, {list_kind} list")
            compare(
                list_kind, run.advance, groups=run.upload(np.array([2, 1, 1], np.uint32), kind), group_size=4
            )
            seen.append("indirect")
        if "cooperative_launch" in features:
            run.step(f"a cooperative launch, {list_kind} list")
            engine = next(group for group in run.engines if group.cooperative)
            compare(list_kind, run.advance, engine, groups=1, group_size=8, cooperative=True)
            seen.append("cooperative")
    if "native_binaries" in features:
        run.step("a launch from a native binary")
        source = shipped_module("selftest")
        binary = run.ctx.load_module(source, checked=False).native_binary()
        module = run.ctx.load_native_module(binary, source, checked=False, isolated=False)
        compare("immediate", module.kernel("advance"), global_size=8)
        seen.append("from a native binary")
    return ", ".join(dict.fromkeys(seen))


def printf(run: CheckRun) -> str:
    from ml_dtypes import bfloat16  # Imported here: it can take a second, and other checks don't need it.

    ctx = run.ctx
    show = ctx.load_module(shipped_module("bfloat16_print")).kernel("show")
    now, queue = ctx.immediate_list(), ctx.queue()

    with tempfile.TemporaryFile() as output:
        os.dup2(output.fileno(), 1)  # Never undone, since this process prints nothing else.
        for a, wait in enumerate(("an immediate list", "an event", "a fence", "a queue"), start=3):
            run.step(f"output by the end of a wait for {wait}")
            start = os.fstat(1).st_size
            commands = now if wait in ("an immediate list", "an event") else ctx.command_list()
            signal = ctx.event() if wait == "an event" else None
            commands.launch(show, bfloat16(a), bfloat16(2), global_size=1, signal=signal)
            if isinstance(commands, l0py.CommandList):
                fence = queue.execute(commands)
                (fence.wait if wait == "a fence" else queue.synchronize)()
            else:
                (signal.wait if signal else now.synchronize)()
            printed = os.pread(output.fileno(), 1000, start).decode(errors="replace").splitlines()
            results = {"+": a + 2, "-": a - 2, "*": a * 2, "/": a / 2}
            wanted = [f"{a} {sign} 2 = {result:g}" for sign, result in results.items()]
            demand(printed == wanted, f"The kernel printed {printed}, and should have printed {wanted}.")
    return "the output is complete when a wait for a list, an event, a fence or a queue returns"


def timestamps(run: CheckRun) -> str:
    """Check device times against host times taken around each command, which hold on a busy machine too."""
    data = TrackedBuffer(run)

    def timed(commands: l0py.ImmediateList, steps: int) -> tuple[float, l0py.Event, float]:
        event, before = run.ctx.event(timestamp=True), time.perf_counter()
        data.change(commands, steps, signal=event)
        event.wait()
        after = time.perf_counter()
        _demand_between(0, event.duration, after - before, "A command lasted")
        return before, event, after

    for engine in run.engines:
        run.step(f"the time between two commands on {engine_name(engine)}")
        now = run.ctx.immediate_list(engine=engine)
        timed(now, 1)  # The first command can be slow, which would widen the bounds.
        earliest, first, first_end = timed(now, 1)
        start = first.start_time
        time.sleep(0.2)
        second_start, second, latest = timed(now, 1)
        between = second.start_time - start
        _demand_between(second_start - first_end, between, latest - earliest, "Two commands were apart by")

    run.step("the duration of a long kernel")
    now, steps = run.ctx.immediate_list(), SLOW
    for _ in range(30):
        before, event, after = timed(now, steps)
        host = after - before
        if host > 0.02 and event.duration > host / 2:
            data.verify()
            return f"the clocks agree; a kernel took {event.duration:.4f} s of the host's {host:.4f} s"
        if host < 0.2:  # A desktop's driver resets the GPU when a kernel runs for too long.
            steps = min(2 * steps, 2**32 - 1)
    raise CheckFailedError(
        f"A kernel took {event.duration:.6f} s by its timestamps, and {host:.6f} s on the host."
    )


def _demand_between(least: float, seconds: float, most: float, what: str) -> None:
    demand(
        least * (1 - _CLOCK_ERROR) <= seconds <= most * (1 + _CLOCK_ERROR) + _CLOCK_SLACK,
        f"{what} {seconds:.6f} s on the device's clock, but {least:.6f} to {most:.6f} s on the host's.",
    )


def launch_cost(run: CheckRun) -> str:
    run.step("timing launches")
    kernel, buffer, now = run.advance, run.upload(np.zeros(1, np.uint32)), run.ctx.immediate_list()
    bound = kernel.bind(buffer, 0, 1, groups=1, group_size=1)
    batches, count = 7, 300

    def launch_and_wait() -> None:
        now.launch(bound)
        now.synchronize()

    def seconds(call: Callable[[], None]) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        elapsed = time.perf_counter() - start
        now.synchronize()
        return elapsed / count

    calls = {
        "launch": lambda: now.launch(kernel, buffer, 0, 1, groups=1, group_size=1),
        "bound_launch": lambda: now.launch(bound),
        "launch_and_wait": launch_and_wait,
    }
    costs = {name: median(seconds(call) for _ in range(batches)) for name, call in calls.items()}
    expect(buffer.numpy(), len(calls) * batches * count)
    run.tell(facts={"launch_cost": costs})
    return ", ".join(f"{name.replace('_', ' ')} {cost * 1e6:.2f} µs" for name, cost in costs.items())
