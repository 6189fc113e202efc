"""Closing or dropping an object that other threads use gives them ClosedError at worst, and leaks nothing."""

import contextlib
import gc
import itertools
import random
import threading
import time
from functools import partial, wraps

import numpy as np
import pytest
from races import THREADS, rounds, side_by_side, together
from safety import COUNTS_OBJECTS, in_child_without_leaks, kernel, live_objects, settled_objects
from support import expect, kernel_path

import l0py


def leak_free(test):
    """Runs the test in a child, and checks that it leaves none of the driver's objects behind."""

    @wraps(test)
    def counted():
        gc.freeze()  # Collections are quick without the modules to walk.
        start = COUNTS_OBJECTS and live_objects()
        test()
        if COUNTS_OBJECTS:
            assert settled_objects(start) == start

    return in_child_without_leaks(counted)


def collect_garbage():
    gc.collect()
    time.sleep(0.01)  # A collection stops every other thread.


@leak_free
def test_a_launch_that_races_with_close_either_runs_or_is_refused():
    ctx = l0py.Context()
    module, total = ctx.load_module(kernel_path("atomics")), ctx.zeros(1, np.int32)
    makers = {
        "kernel": lambda: module.kernel("count"),
        "view": lambda: total[:],
        "bound": lambda: module.kernel("count").bind(total, global_size=1),
        "list": ctx.immediate_list,
        "event": ctx.event,
    }
    current = {name: make() for name, make in makers.items()}

    def replace(names):
        for name in names:
            old, current[name] = current[name], makers[name]()
            old.close()

    def work(index):
        accepted = 0
        for number in rounds(1000):
            with contextlib.suppress(l0py.ClosedError):
                if number % 2:
                    current["list"].launch(current["bound"], signal=current["event"])
                else:
                    current["list"].launch(current["kernel"], current["view"], global_size=1)
                accepted += 1
        return accepted

    closers = [partial(replace, list(makers)), partial(replace, ["view", "event"])]
    accepted = sum(together(work, 3, meanwhile=closers))
    assert accepted
    expect(total, accepted)


@leak_free
def test_closing_any_part_of_a_repeated_launch_ends_the_loop_and_loses_no_launch():
    """A repeated launch takes a short path, which holds no references to its arguments."""
    ctx = l0py.Context()
    module, queue = ctx.load_module(kernel_path("arguments")), ctx.queue()

    def race(victim, is_bound, make_list):
        data, add, commands = ctx.zeros(8, np.int32), module.kernel("add"), make_list()
        view, warm = data[:], threading.Event()
        bound = add.bind(view, 1, global_size=8)

        def launch():
            for count in itertools.count():
                try:
                    commands.launch(bound) if is_bound else commands.launch(add, view, 1, global_size=8)
                except l0py.ClosedError:
                    return count
                if count == 3:
                    warm.set()
                elif count > 200:
                    time.sleep(0.001)  # The other thread has no core, and the device would fall far behind.

        def close():
            warm.wait()
            ([bound, commands] if is_bound else [view, add, commands])[victim % (3 - is_bound)].close()

        count, _ = side_by_side(launch, close)
        if isinstance(commands, l0py.CommandList):
            if commands.closed:
                count = 0
            else:
                queue.execute(commands)
        expect(data, count)

    for victim in rounds(12):
        for is_bound, make_list in itertools.product([False, True], [ctx.immediate_list, ctx.command_list]):
            race(victim, is_bound, make_list)


@leak_free
def test_every_call_survives_the_last_claim_on_its_memory_being_closed():
    ctx = l0py.Context()
    add, now, pool, queue = kernel(ctx, "add"), ctx.immediate_list(), ctx.pool(), ctx.queue()
    current = [ctx.zeros(8, np.int32)]

    def replace(allocator):
        old, current[0] = current[0], allocator.alloc(8, np.int32)
        old.close()

    def record(data):
        commands = ctx.command_list(mutable=True)
        commands.launch(add, data, 1, global_size=8).update({"data": current[0]})
        queue.execute(commands)

    uses = [
        lambda data: now.launch(add, data, 1, global_size=8),
        lambda data: now.launch(add.bind(data, 1, global_size=8)),
        lambda data: now.fill(data, 1),
        lambda data: now.copy(data, np.zeros(8, np.int32)),
        lambda data: now.copy(data[:4], data[4:]),
        lambda data: now.copy_region(np.zeros(8, np.int32), data, 4),
        lambda data: data.view(np.uint8).reshape((4, 8))[1].nbytes,
        lambda data: (data.address, data.device, repr(data)),
        lambda data: data.numpy(),
        record,
    ]

    def work(index):
        choose = random.Random(index).choice
        for _ in rounds(400):
            with contextlib.suppress(l0py.ClosedError):
                choose(uses)(current[0])

    together(work, 3, meanwhile=[partial(replace, ctx), partial(replace, pool)])
    ctx.synchronize()
    current[0].close()
    ctx.synchronize()
    assert pool.used == 0


@leak_free
def test_threads_that_close_the_same_objects_release_each_handle_once():
    def race():
        ctx = l0py.Context()
        module, now, queue, pool = (
            ctx.load_module(kernel_path("arguments")),
            ctx.immediate_list(),
            ctx.queue(),
            ctx.pool(),
        )
        items = [module, now, queue, pool, ctx]
        for _ in range(20):
            add, data, event = module.kernel("add"), pool.alloc(8, np.int32), ctx.event()
            bound, commands = add.bind(data, 1, global_size=8), ctx.command_list(mutable=True)
            node = commands.launch(bound, signal=event)
            items += [
                add,
                data,
                event,
                bound,
                commands,
                node,
                queue.execute(commands),
                ctx.alloc(1, np.int32),
            ]
            now.wait(event)
        together(lambda index: [item.close() for item in items])
        assert all(item.closed for item in items)

    for _ in rounds(8):
        race()


@leak_free
def test_the_garbage_collector_frees_nothing_that_work_still_uses():
    ctx = l0py.Context()
    module, results = ctx.load_module(kernel_path("arguments")), np.zeros((THREADS, 8), np.int32)

    def work(index):
        own, total = ctx.immediate_list(), ctx.zeros(8, np.int32)
        for _ in rounds(40):
            add, data, event = module.kernel("add"), ctx.alloc(8, np.int32), ctx.event()
            commands, queue = ctx.command_list(), ctx.queue()
            commands.copy(data, total)
            commands.launch(add, data, index, global_size=8, signal=event)
            own.synchronize()
            cycle = [add, data, event, commands, queue, queue.execute(commands)]
            cycle.append(cycle)
            own.copy(total, data, wait=event)
        results[index] = total.numpy()

    together(work, meanwhile=[collect_garbage])
    expect(results, np.arange(THREADS)[:, None] * len(rounds(40)))


def test_a_pool_gives_a_block_to_one_thread_at_a_time_and_counts_every_byte(ctx):
    pool, handed_on = ctx.pool(), [None]

    def work(index):
        commands, results = ctx.immediate_list(), np.zeros((len(rounds(300)), 8), np.int32)
        for number, row in enumerate(results):
            data = pool.alloc(8 << number % 3 * 4, np.int32)
            commands.fill(data, index + 1)
            commands.copy(row, data[:8])
            handed_on[0] = data  # Another thread drops it.
            if number % 16 == 0:
                commands.synchronize()
        commands.synchronize()
        expect(results, index + 1)

    together(work, meanwhile=[pool.trim, lambda: (pool.used, pool.size)])
    handed_on.clear()
    assert pool.used == 0
    assert (pool.size, 0) == (pool.trim(), pool.size)


@pytest.mark.l0py_requires("host_memory")
@leak_free
def test_an_array_keeps_its_memory_when_another_thread_closes_the_buffer():
    ctx = l0py.Context()
    buffers = [ctx.from_numpy(np.full(8, number), "host") for number in rounds(500)]

    def borrow(export):
        arrays = {}
        for number, buffer in enumerate(buffers):
            with contextlib.suppress(l0py.ClosedError):
                arrays[number] = export(buffer)
        return arrays

    *borrowed, _ = side_by_side(
        partial(borrow, np.from_dlpack),
        partial(borrow, memoryview),
        lambda: [(buffer.numpy(), buffer.close()) for buffer in buffers],
    )
    assert all(list(array) == [number] * 8 for arrays in borrowed for number, array in arrays.items())


def test_a_list_still_works_after_threads_record_reset_and_execute_it_at_once(ctx):
    add, data, commands, queue = kernel(ctx, "add"), ctx.zeros(8, np.int32), ctx.command_list(), ctx.queue()

    def unless_refused(function, *arguments, **options):
        """Each of these calls is refused in some of the states that the other threads leave the list in."""
        for _ in rounds(500):
            with contextlib.suppress(l0py.ArgumentError):
                function(*arguments, **options)

    side_by_side(
        partial(unless_refused, commands.launch, add, data, 1, global_size=8),
        partial(unless_refused, commands.fill, data, 7),
        partial(unless_refused, commands.reset),
        partial(unless_refused, queue.execute, commands),
    )
    queue.synchronize()
    before = data.numpy()
    commands.reset()
    commands.launch(add, data, 1, global_size=8)
    queue.execute(commands)
    expect(data, before[0] + 1)
