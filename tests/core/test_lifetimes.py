import copy
import gc
import inspect
import pickle
import random
import threading
import weakref

import numpy as np
import pytest
from safety import (
    COUNTS_OBJECTS,
    CpuDriver,
    in_child,
    in_child_without_leaks,
    kernel,
    live_objects,
    release_finished_work,
)
from support import expect, kernel_path

import l0py
from l0py.core.sync._housekeeping import collect_in_turn

TYPES = [kind for name in l0py.__all__ if hasattr(kind := getattr(l0py, name), "close")]
# What describes an object, and needs no handle.
DESCRIPTIVE = {
    *("closed", "close", "default", "from_handle", "device", "engine", "in_order", "timestamp"),
    *("shape", "dtype", "nbytes", "size", "ndim", "kind", "readonly", "channels", "normalized", "layers"),
    *("name", "signature", "properties"),
}


def one_of_each():
    ctx = l0py.Context()
    module, buffer = ctx.load_module(kernel_path("arguments")), ctx.alloc(4, np.int32, "host")
    add, queue, commands = module.kernel("add"), ctx.queue(), ctx.command_list()
    fence = queue.execute(commands)
    fence.wait()
    made = [ctx, module, buffer, add, add.bind(buffer, 1, global_size=4), queue, commands, fence]
    mutable = ctx.command_list(mutable=True)
    made += [
        ctx.immediate_list(),
        ctx.event(),
        ctx.pool(),
        mutable.launch(add, buffer, 1, global_size=4),
        mutable,
    ]
    return made + ([ctx.image(4), ctx.sampler()] if "images" in ctx.device.features else [])


def touch(item, name):
    member = getattr(item, name)
    if callable(member):
        parameters = inspect.signature(member).parameters.values()
        member(*(1 for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD))


def needing_the_handle(kind):
    return [name for name in dir(kind) if not name.startswith("_") and name not in DESCRIPTIVE]


@pytest.mark.l0py_requires("host_memory")
@in_child
def test_every_type_has_a_repr_an_identity_weak_references_and_a_final_close():
    items, twins = one_of_each(), one_of_each()
    assert set(TYPES) - {type(item) for item in items} <= {l0py.Commands, l0py.Image, l0py.Sampler}
    while items:
        item, twin = items.pop(0), twins.pop(0)
        kind, reference, keyed = type(item), weakref.ref(item), {item: 1}
        assert repr(item).startswith(f"<l0py.{kind.__name__}")
        assert item == item
        assert item != twin
        for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
            with pytest.raises(l0py.ArgumentError, match="pickled or copied"):
                duplicate(item)
        with item as entered:
            assert entered is item
            assert not item.closed
        item.close()
        assert item.closed
        assert keyed.pop(item) == 1
        assert repr(item) == f"<l0py.{kind.__name__} closed>"
        for name in (*needing_the_handle(kind), "__enter__"):
            with pytest.raises(l0py.ClosedError, match=kind.__name__):
                touch(item, name)
        del item, entered
        gc.collect()
        assert reference() is None


@in_child
def test_an_object_that_no_context_made_acts_as_a_closed_one():
    ctx = l0py.Context()
    now, data, add = ctx.immediate_list(), ctx.alloc(4, np.int32), kernel(ctx, "add")
    takers = [now.launch, now.wait, ctx.queue().execute, lambda hollow: now.copy(data, hollow)]
    takers += [lambda hollow: now.launch(add, hollow, 1, global_size=4), lambda hollow: now.fill(hollow, 1)]
    takers += [lambda hollow: now.launch(add, data, 1, groups=hollow, group_size=1)]
    for kind in TYPES:
        if kind is not l0py.Context:
            with pytest.raises(TypeError, match="come from a Context"):
                kind()
        hollow = kind.__new__(kind)
        assert repr(hollow).endswith("closed>")
        for name in needing_the_handle(kind):
            with pytest.raises(l0py.ClosedError):
                touch(hollow, name)
        for take in takers:
            with pytest.raises(l0py.Error):
                take(hollow)
        hollow.close()
    ctx.__init__()
    now.fill(data, 3)
    expect(data, 3)


@pytest.mark.stack("cpu-driver", "opencl")
@in_child
def test_the_count_of_live_objects_notices_any_one_object_that_is_kept():
    start = live_objects()
    gc.freeze()
    for index in range(len(one_of_each())):
        kept = one_of_each()[index]
        assert live_objects() > start, kept
        del kept
        assert live_objects() == start


@pytest.mark.l0py_requires("host_memory")
@in_child_without_leaks
def test_the_order_of_closing_and_collecting_never_matters():
    start = COUNTS_OBJECTS and live_objects()
    gc.freeze()
    for seed in range(12):
        items = one_of_each()
        random.Random(seed).shuffle(items)
        if seed % 3 == 0:
            items.append(items)
        while seed % 3 and items:
            item = items.pop()
            if seed % 3 == 1:
                item.close()
        items = item = None
        release_finished_work()
        if COUNTS_OBJECTS:
            assert live_objects() == start


@pytest.mark.l0py_requires("addresses")
def test_children_stay_usable_after_their_parents_close(device):
    with l0py.Context(device) as ctx, ctx.load_module(kernel_path("arguments")) as module:
        with ctx.from_numpy(np.arange(8, dtype=np.int32)) as whole, module.kernel("add") as add:
            part = whole[4:]
            bound = add.bind(part, 10, global_size=4)
        commands, queue, event = ctx.command_list(), ctx.queue(), ctx.event()
    commands.launch(bound, signal=event)
    with queue:
        fence = queue.execute(commands)
    fence.wait(timeout=30)
    event.wait(timeout=30)
    expect(part, [14, 15, 16, 17])


@pytest.mark.executes
@pytest.mark.parametrize("recorded", [True, False])
def test_work_holds_all_that_it_uses_until_it_ends_and_no_longer(device, recorded):
    start = COUNTS_OBJECTS and live_objects()
    ctx, source, result = l0py.Context(device), np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    gate, done, data, add = ctx.event(), ctx.event(), ctx.alloc(8, np.int32), kernel(ctx, "add")
    commands, queue = ctx.command_list() if recorded else ctx.immediate_list(), ctx.queue()
    commands.copy(data, source, wait=gate)
    commands.launch(add, data, 1, global_size=8)
    commands.copy(result, data, signal=done)
    if recorded:
        queue.execute(commands)
    array = weakref.ref(source)
    del source
    for item in (ctx, data, add, commands, queue):
        item.close()  # None of these waits, or the gate would never open.
    gc.collect()
    assert array() is not None
    gate.signal()
    done.wait(timeout=30)
    expect(result, np.arange(1, 9))
    gate.close()
    done.close()
    release_finished_work()
    assert array() is None
    if COUNTS_OBJECTS:
        assert live_objects() <= start


def test_a_recorded_list_holds_what_it_uses_until_it_is_reset(ctx):
    commands, source = ctx.command_list(), np.zeros(4, np.int32)
    commands.copy(ctx.alloc(4, np.int32), source)
    array = weakref.ref(source)
    del source
    ctx.queue().execute(commands).wait(timeout=30)
    assert array() is not None
    commands.reset()
    assert array() is None


@pytest.mark.l0py_requires("addresses")
def test_an_owner_is_collected_with_its_list_that_uses_its_memory(ctx):
    class Model:
        def __init__(self):
            self.memory, self.commands = ctx.alloc(8, np.int32), ctx.command_list()
            borrowed = ctx.from_address(self.memory.address, 8, np.int32, owner=self)
            self.commands.fill(borrowed[:4], 1)
            self.commands.copy(borrowed[4:], borrowed[:4])

    model = weakref.ref(Model())
    gc.collect()
    assert model() is None


@pytest.mark.executes
@pytest.mark.parametrize(
    ("how", "most"), [("launches", 55), ("fences", 30), ("executions", 80), ("queues", 40), ("lists", 40)]
)
def test_a_program_that_never_waits_holds_a_bounded_amount(ctx, kernels, how, most):
    data, scratch, event = ctx.alloc(1, np.int32), ctx.from_numpy(np.uint32([1])), ctx.event()
    now, queue, arrays = ctx.immediate_list(), ctx.queue(), weakref.WeakValueDictionary()
    recorded = how in ("executions", "queues")
    for index in range(120):
        commands = ctx.command_list() if recorded else ctx.immediate_list() if how == "lists" else now
        commands.launch(kernels("churn"), scratch, 300_000, global_size=1)  # So that the device falls behind.
        for _ in range(100 if how == "launches" else 0):
            commands.launch(kernels("add"), data, 1, global_size=1)
        if how == "fences":
            commands.reset_event(event)
        arrays[index] = source = np.int32([index])
        commands.copy(data, source, signal=event if how == "fences" else None)
        if recorded:
            (queue if how == "executions" else ctx.queue()).execute(commands)
        assert len(arrays) <= most
    data.numpy(timeout=60)


@pytest.mark.stack("cpu-driver")
def test_memory_that_only_work_holds_is_waited_for_before_an_allocation_fails(ctx, kernels, now):
    now.launch(kernels("churn"), ctx.from_numpy(np.uint32([1])), 100_000_000, global_size=1)
    for _ in range(8):  # The device holds five of these.
        now.fill(ctx.alloc(3 << 30, np.uint8)[:1], 0)
    last = ctx.alloc(3 << 30, np.uint8)[:1]
    now.fill(last, 7)
    assert last.numpy().tolist() == [7]


@pytest.mark.stack("cpu-driver")
def test_a_launch_that_is_like_the_last_costs_the_driver_one_call(ctx, kernels):
    driver, commands, data = CpuDriver(), ctx.command_list(in_order=False), ctx.alloc(4, np.int32)
    commands.launch(kernels("add"), data, 1, global_size=4)
    before = driver.calls()
    for _ in range(1000):
        commands.launch(kernels("add"), data, 1, global_size=4)
    assert driver.calls() - before == 1000


@in_child
def test_finalizers_can_use_l0py_in_the_middle_of_any_call():
    ctx = l0py.Context()
    add, data, now, queue = kernel(ctx, "add"), ctx.alloc(4, np.int32), ctx.immediate_list(), ctx.queue()
    event, threads = ctx.event(), set()

    class Litter:
        def __init__(self):
            self.itself, self.commands = self, ctx.immediate_list()
            self.commands.fill(ctx.alloc(1, np.int32), 1)

        def __del__(self):
            threads.add(threading.get_ident())
            ctx.alloc(1, np.int32)

    gc.freeze()
    now.fill(data, 0)
    for index in range(150):
        gc.set_threshold(1 + index % 25, 1, 1)
        Litter()
        now.launch(add, data, 1, global_size=4, signal=event)
        commands = ctx.command_list()
        commands.launch(add, data, 1, global_size=4, wait=event)
        queue.execute(commands)
        expect(data, 2 * index + 2)
    assert threads == {threading.get_ident()}


@pytest.mark.stack("intel:bmg-g21")
def test_with_many_busy_lists_only_some_calls_sweep_them(ctx):
    data, lists = ctx.alloc(4, np.int32), [ctx.immediate_list() for _ in range(130)]
    for commands in lists:
        commands.fill(data, 1)
    assert 5 <= sum(collect_in_turn() for _ in range(30)) <= 10
    ctx.synchronize()
    assert all(collect_in_turn() for _ in range(3))
