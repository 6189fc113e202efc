"""Fails each driver call of a full program in turn."""

import contextlib
import gc
import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safety import CpuDriver, in_child, kernel, live_objects, settled_objects
from support import kernel_path

import l0py

pytestmark = pytest.mark.stack("cpu-driver")

RESULTS = {
    "OutOfMemoryError": 0x70000003,
    "DriverError": 0x7FFFFFFE,
    "DeviceLostError": 0x70000001,
}
LOST, NEEDS_RESET = RESULTS["DeviceLostError"], 0x70000006
# Destructors never raise, a build's result matters more than its log, and a look for finished work that
# nobody asked for is simply made again. A destructor also resets a native event, to use it again.
UNREPORTED = r"Destroy$|Free$|BuildLog|HostSynchronize$|GetStatus$|EventHostReset$"


def memory_and_lists(ctx, module):
    add = module.kernel("add")
    data, result = ctx.from_numpy(np.arange(8, dtype=np.int32)), ctx.alloc((2, 4), np.int32, "host")
    shared, triples = ctx.alloc(8, np.int32, "shared"), ctx.alloc(30_000, "u1,u1,u1")
    counts = ctx.from_numpy(np.uint32([1, 1, 1]), "host")
    ready, timed = ctx.event(), ctx.event(timestamp=True)
    recorded, queue, now = ctx.command_list(in_order=False), ctx.queue(), ctx.immediate_list()
    recorded.launch(add, data, 1, global_size=8)
    recorded.barrier(signal=ready)
    for _ in range(2):
        fence = queue.execute(recorded)
    now.barrier(wait=ready)
    now.launch(add.bind(data, 10, groups=counts, group_size=8), signal=timed)
    now.copy(shared, data)
    now.prefetch(shared)
    now.advise(shared, "read_mostly")
    now.copy_region(result, shared.reshape(2, 4), (2, 4))
    now.fill(triples, (1, 2, 3))
    now.reset_event(ready)
    now.fill(data, 0, signal=ready)
    ready.wait()
    assert 0 <= timed.duration < 60
    fence.wait()
    recorded.reset()
    now.synchronize()
    ready.reset()
    ready.signal()
    assert ready.done
    assert result.numpy().ravel().tolist() == list(range(12, 20))
    assert triples.numpy()[-1].tolist() == (1, 2, 3)


def held_commands(ctx, module):
    add, data, gate, ready = module.kernel("add"), ctx.from_numpy(np.int32([1])), ctx.event(), ctx.event()
    recorded, queue, now = ctx.command_list(), ctx.queue(), ctx.immediate_list()
    recorded.launch(add, data, 10, global_size=1, wait=ready)
    queue.execute(recorded)
    now.launch(add, data, 100, global_size=1, wait=gate, signal=ready)
    gate.signal()
    assert data.numpy().tolist() == [111]


def shared_events(ctx, module):
    data, event, now = ctx.alloc(1, np.int32), ctx.event(), ctx.immediate_list()
    assert event.handle
    event.signal()
    now.fill(data, 1, wait=event)
    now.reset_event(event)
    now.fill(data, 2, signal=event)
    event.wait()
    assert data.numpy().tolist() == [2]


def images(ctx, module):
    image, other, out = ctx.image((2, 2), np.float32), ctx.image((2, 2), np.float32), ctx.alloc(4, np.float32)
    now = ctx.immediate_list()
    now.copy(image, np.full((2, 2, 4), 3, np.float32))
    now.copy(other, image)
    now.launch(module.kernel("sample_2d"), out, other, ctx.sampler(), (0, 0), global_size=1)
    assert out.numpy().tolist() == [3] * 4
    assert (other.numpy() == 3).all()


def building(ctx, _):
    for cache in (False, True):
        module = ctx.load_module(kernel_path("variables"), cache=cache)
    now = ctx.immediate_list()
    now.launch(module.kernel("count"), ctx.alloc(1, np.float32), global_size=1)
    assert module.global_variable("counter").numpy() == 6
    assert module.native_binary()


def run(part, ctx, module):
    """The error that the part ends with, if any, without the traceback that would hold its objects."""
    try:
        part(ctx, module)
    except l0py.Error as error:
        return type(error), error.function, error.result
    return None


def fail_once(driver, part, module_name, nth, name):
    """Returns the function that was failed, or nothing if the part makes fewer calls."""
    with l0py.Context() as ctx:
        module = module_name and ctx.load_module(kernel_path(module_name))
        driver.fail(None, nth, RESULTS[name])
        outcome = run(part, ctx, module)
        function = driver.failed() or ""
        driver.fail(None, 0, 0)
        if outcome is None:
            retried = name == "OutOfMemoryError" and re.search("MemAlloc|ImageCreate", function)
            assert not function or retried or re.search(UNREPORTED, function), f"{function} failed in silence"
        elif name == "DeviceLostError":
            assert outcome[::2] == (l0py.DeviceLostError, LOST)
        else:
            assert outcome == (getattr(l0py, name), function, RESULTS[name])
        if function and name == "DeviceLostError":
            assert run(part, ctx, module)[0] is l0py.DeviceLostError
        elif outcome:
            assert run(part, ctx, module) is None, f"unusable after {function} failed"
    return function


@pytest.mark.parametrize("name", RESULTS)
@in_child
def test_each_failing_call_gives_its_exception_and_leaks_nothing(name):
    driver, reached = CpuDriver(), set()
    start = live_objects()
    parts = {memory_and_lists: "arguments", held_commands: "arguments", images: "images"}
    for part, module_name in (parts | {shared_events: None, building: None}).items():
        fail_once(driver, part, module_name, 10**6, name)  # Fills the cache.
        gc.freeze()
        for nth in itertools.count(1):
            function = fail_once(driver, part, module_name, nth, name)
            driver.recover()
            assert settled_objects(start) == start, f"a leak after {function} failed"
            assert not driver.violations(), f"after {function} failed"
            if not function:
                break
            reached.add(function)
    assert len(reached) > 45, sorted(reached)


@pytest.mark.parametrize("function", ["zeContextCreate", "zeModuleCreate", "zeModuleGetNativeBinary"])
def test_a_failure_while_starting_or_filling_the_cache_leaves_no_trace(
    device, function, tmp_path, monkeypatch
):
    monkeypatch.setenv("L0PY_CACHE_DIR", str(tmp_path))
    start = live_objects()
    CpuDriver().fail(function, 1, RESULTS["OutOfMemoryError"])
    with pytest.raises(l0py.OutOfMemoryError, match=function):
        kernel(l0py.Context(device), "add")
    assert kernel(l0py.Context(device), "add").name == "add"
    assert live_objects() <= start


@pytest.mark.parametrize("result", [LOST, NEEDS_RESET])
@in_child
def test_a_lost_device_ends_every_wait_and_every_later_call(result):
    ctx, driver = l0py.Context(), CpuDriver()
    gate, data, now, queue = ctx.event(), ctx.alloc(4, np.int32), ctx.immediate_list(), ctx.queue()
    recorded, add = ctx.command_list(), kernel(ctx, "add")
    recorded.fill(data, 1, wait=gate)
    fence = queue.execute(recorded)
    now.wait(gate)
    waits = [gate.wait, fence.wait, queue.synchronize, now.synchronize, data.numpy]
    waits.append(lambda: queue.execute(recorded))
    with ThreadPoolExecutor(len(waits)) as pool:
        waiting = [pool.submit(wait) for wait in waits]
        driver.fail("zeMemAllocHost", 1, result)
        with pytest.raises(l0py.DeviceLostError):
            ctx.alloc(1, np.int32, "host")
        assert all(isinstance(wait.exception(30), l0py.DeviceLostError) for wait in waiting)
    for call in (*waits, ctx.event, gate.signal, lambda: now.launch(add, data, 1, global_size=4)):
        with pytest.raises(l0py.DeviceLostError, match="only a new process"):
            call()
    os._exit(0)  # Only DEVICE_LOST makes this driver drop its work, so the other result leaves it in use.


def test_a_failed_reset_of_an_event_with_a_handle_is_reported(ctx):
    event = ctx.event()
    event.signal()
    assert event.handle
    CpuDriver().fail("zeEventHostReset", 1, RESULTS["DriverError"])
    with pytest.raises(l0py.DriverError, match="zeEventHostReset"):
        event.reset()
    assert event.done


def test_an_event_outlives_a_list_that_took_half_of_a_command(ctx):
    commands, event = ctx.command_list(), ctx.event()
    event.signal()
    assert commands.handle  # So that the event's handle is in the driver's list.
    CpuDriver().fail("zeCommandListAppendBarrier", 1, RESULTS["OutOfMemoryError"])
    with pytest.raises(l0py.OutOfMemoryError):
        commands.barrier(wait=event)
    event.close()
    ctx.queue().execute(commands).wait(timeout=30)


def test_a_recorded_list_keeps_nothing_of_a_command_that_failed_halfway(ctx):
    commands, data = ctx.command_list(), ctx.alloc(70_000, "u1,u1,u1")
    commands.fill(data.view(np.uint8), 0)
    CpuDriver().fail("zeCommandListAppendMemoryCopy", 2, RESULTS["OutOfMemoryError"])
    with pytest.raises(l0py.OutOfMemoryError):
        commands.fill(data, (1, 2, 3))
    ctx.queue().execute(commands)
    assert not data.view(np.uint8).numpy().any()


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("recorded", [False, True])
def test_a_call_that_raises_leaves_no_command_and_no_signal_behind(ctx, kernels, tmp_path, traced, recorded):
    driver, add, queue = CpuDriver(), kernels("add"), ctx.queue()
    with l0py.trace(tmp_path / "trace.json") if traced else contextlib.nullcontext():
        for nth in itertools.count(1):
            data, waiting = (ctx.from_numpy(np.int32([0])) for _ in range(2))
            commands, event = ctx.command_list() if recorded else ctx.immediate_list(), ctx.event()
            if nth % 2:
                ctx.immediate_list().fill(waiting, 1, wait=event)
            driver.fail(None, (nth + 1) // 2, RESULTS["DriverError"])
            try:
                commands.launch(add, data, 1, global_size=1, signal=event)
                queue.execute(commands) if recorded else None
                count = 1
            except l0py.DriverError:
                count = 0
            function = driver.failed()
            driver.fail(None, 0, 0)
            assert data.numpy(30).tolist() == [count]
            assert event.done if count else not event.done
            if not count:
                event.signal()
                assert waiting.numpy(30).tolist() == [nth % 2]
            if not function and nth % 2:
                break
    assert nth > 2


def test_a_held_command_that_the_driver_refuses_fails_all_that_waits_for_it(ctx):
    gate, ready, first, second = ctx.event(), ctx.event(), ctx.immediate_list(), ctx.queue()
    data, later, recorded = ctx.alloc(1, np.int32), ctx.from_numpy(np.int32([0])), ctx.command_list()
    first.fill(data, 1, wait=gate, signal=ready)
    recorded.copy(later, data, wait=ready)
    fence = second.execute(recorded)
    CpuDriver().fail("zeCommandListAppendMemoryFill", 1, RESULTS["OutOfMemoryError"])
    gate.signal()
    calls = [ready.wait, fence.wait, first.synchronize, second.synchronize, data.numpy, later.numpy]
    for call in (*calls, first.barrier, lambda: ready.done, lambda: second.execute(recorded)):
        with pytest.raises(l0py.OutOfMemoryError, match="zeCommandListAppendMemoryFill"):
            call()
    assert later.numpy().tolist() == [0]
    ctx.immediate_list().fill(data, 5, signal=ready)
    ctx.queue().execute(recorded)
    assert later.numpy().tolist() == [5]
