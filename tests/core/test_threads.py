import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safety import COUNTS_OBJECTS, in_child, in_child_without_leaks, kernel, live_objects, settled_objects
from support import expect

import l0py

THREADS = 8


def together(function, count=THREADS):
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


@in_child_without_leaks
def test_eight_threads_share_a_kernel_a_queue_a_list_and_a_context():
    start = COUNTS_OBJECTS and live_objects()
    ctx = l0py.Context()
    add, queue, shared = kernel(ctx, "add"), ctx.queue(), ctx.immediate_list()

    def work(index):
        size = 8 << index % 4
        data, own, event = ctx.from_numpy(np.zeros(size, np.int32)), ctx.immediate_list(), ctx.event()
        for round_ in range(1, 31):
            commands = ctx.command_list()
            for _ in range(3):
                shared.launch(add, data, index, groups=2, group_size=size // 2)
            shared.launch(add, data, index, global_size=size, signal=event)
            own.launch(add, data, index, global_size=size, wait=event)
            own.synchronize()
            commands.launch(add, data, index, global_size=size)
            queue.execute(commands)
            expect(data, 6 * round_ * index)

    together(work)
    for item in (ctx, add, queue, shared):
        item.close()
    if COUNTS_OBJECTS:
        assert live_objects() == start


@in_child
def test_eight_threads_record_one_list_and_then_all_execute_it():
    ctx = l0py.Context()
    add, commands, queues = kernel(ctx, "add"), ctx.command_list(), [ctx.queue(), ctx.queue()]
    data, event = ctx.from_numpy(np.zeros((THREADS, 128), np.int32)), ctx.event()
    together(lambda index: [commands.launch(add, data[index], index, global_size=128) for _ in range(5)])
    commands.signal(event)
    together(lambda index: [queues[index % 2].execute(commands).done for _ in range(10)])
    expect(data, np.arange(THREADS)[:, None] * 5 * THREADS * 10)


@in_child_without_leaks
def test_closing_an_object_that_other_threads_use_gives_them_closed_error():
    start = COUNTS_OBJECTS and live_objects()

    def race(victim):
        ctx = l0py.Context()
        data, add, now, queue = ctx.alloc(4, np.int32), kernel(ctx, "add"), ctx.immediate_list(), ctx.queue()
        commands, event, bound = ctx.command_list(), ctx.event(), add.bind(data, 1, global_size=4)
        commands.launch(bound)
        event.signal()
        items, started = [ctx, data, add, now, queue, commands, event, bound], threading.Barrier(THREADS)
        uses = [
            lambda: now.launch(add, data, 1, global_size=4, wait=event),
            lambda: now.launch(bound),
            lambda: now.copy(data, np.zeros(4, np.int32)),
            lambda: now.synchronize(),
            lambda: queue.execute(commands).wait(),
            lambda: data.numpy(),
            lambda: ctx.alloc(4, np.int32),
        ]

        def work(index):
            if index < len(uses):
                uses[index]()
            started.wait()
            if index == len(uses):
                return [item.close() for item in items[victim:] + items[:victim]]
            with contextlib.suppress(l0py.ClosedError):
                while True:
                    uses[index]()

        together(work)

    for victim in range(8):
        race(victim)
    if COUNTS_OBJECTS:
        assert settled_objects(start) == start


@in_child
def test_a_thread_that_launches_without_a_pause_starves_no_other():
    ctx = l0py.Context()
    add, data, now, stop = kernel(ctx, "add"), ctx.alloc(4, np.int32), ctx.immediate_list(), threading.Event()

    def launch():
        while not stop.is_set():
            now.launch(add, data, 1, global_size=4)

    thread = threading.Thread(target=launch)
    thread.start()
    for _ in range(5):
        now.synchronize()
        ctx.command_list().launch(add, data, 2, global_size=4)
    assert thread.is_alive()  # It was still launching when this thread had had all its turns.
    stop.set()
    thread.join()


@pytest.mark.executes
@in_child
def test_threads_that_wait_let_others_run():
    ctx = l0py.Context()
    gate, data, now, queue = ctx.event(), ctx.alloc(1, np.int32), ctx.immediate_list(), ctx.queue()
    commands = ctx.command_list()
    commands.wait(gate)
    fence = queue.execute(commands)
    now.fill(data, 1, wait=gate)
    waits = [
        gate.wait,
        fence.wait,
        queue.synchronize,
        now.synchronize,
        data.numpy,
        lambda: queue.execute(commands),
    ]
    threading.Timer(0.1, gate.signal).start()
    together(lambda index: waits[index](), len(waits))
    assert fence.done
