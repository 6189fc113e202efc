"""Threads that share kernels, lists, queues and events lose no command, and mix up no arguments."""

import json
import queue
from collections import Counter
from functools import partial

import numpy as np
import pytest
from races import THREADS, rounds, side_by_side, together
from safety import kernel
from support import expect, kernel_path

import l0py


def add_in_turn(commands, add, rows, index):
    """Changes every argument and the group size at each launch. Returns what it has added to each row."""
    sums = [0, 0]
    for number in rounds(1500):
        amount, size = number % 7 + 10 * index, 2 << (number + index) % 3
        commands.launch(add, rows[number % 2], amount, groups=8 // size, group_size=size)
        sums[number % 2] += amount
    return sums


@pytest.mark.parametrize("lists", ["own recorded", "own immediate", "one recorded", "one immediate"])
def test_threads_launch_one_kernel_on_slices_of_one_buffer(ctx, lists):
    add, data = kernel(ctx, "add"), ctx.zeros((THREADS, 2, 8), np.int32)
    make = ctx.command_list if "recorded" in lists else ctx.immediate_list
    every = [make()] * THREADS if "one" in lists else [make() for _ in range(THREADS)]
    sums = together(lambda index: add_in_turn(every[index], add, [data[index][0], data[index][1]], index))
    if "recorded" in lists:
        ctx.queue().execute(*set(every))
    expect(data, np.array(sums)[:, :, None])


def test_threads_that_share_nothing_lose_no_launch_when_others_wait_for_their_lists(ctx):
    """These launches take no lock but their list's and their kernel's, and the waits reach into both."""
    module = ctx.load_module(kernel_path("arguments"))
    rows = [[ctx.zeros(8, np.int32) for _ in range(2)] for _ in range(2)]
    lists = [ctx.immediate_list() for _ in rows]
    others = [ctx.synchronize, rows[0][0].numpy, lambda: (lists[1].synchronize(), l0py.Context().close())]

    def work(index):
        add = module.kernel("add")
        return np.sum([add_in_turn(lists[index], add, rows[index], index) for _ in range(3)], axis=0)

    for sums, own in zip(together(work, 2, meanwhile=others), rows, strict=True):
        expect(np.array([row.numpy() for row in own]), sums[:, None])


def test_reading_a_buffer_waits_for_the_launches_of_every_thread(ctx):
    count, total = ctx.load_module(kernel_path("atomics")).kernel("count"), ctx.zeros(1, np.int32)
    bound, lists = count.bind(total, global_size=1), [ctx.immediate_list() for _ in range(THREADS)]

    def work(index):
        for _ in range(40):
            lists[index].launch(bound)
            lists[index].launch(count, total, global_size=1)

    for number in rounds(8):
        together(work, meanwhile=[total.numpy] * (number % 2))
        expect(total, 80 * THREADS * (number + 1))


def test_copies_and_fills_on_one_list_keep_each_threads_order(ctx):
    commands, numbers = ctx.immediate_list(), np.array(rounds(300), np.int32)

    def work(index):
        first, second = ctx.alloc(4, np.int32), ctx.alloc(4, np.int32)
        results = np.zeros((len(numbers), 4), np.int32)
        for number, row in enumerate(results):
            commands.fill(first, number)
            commands.copy(first[2:], np.full(2, index, np.int32))
            commands.copy(second, first)
            commands.copy(row, second)
        commands.synchronize()
        expect(results[:, :2], numbers[:, None])
        expect(results[:, 2:], index)

    together(work, meanwhile=[commands.synchronize, ctx.synchronize])


def test_threads_execute_the_same_lists_on_the_same_queues(ctx):
    add, data, queues = kernel(ctx, "add"), ctx.zeros((3, 8), np.int32), [ctx.queue(), ctx.queue()]
    lists, follower, executions = [ctx.command_list() for _ in range(3)], ctx.immediate_list(), rounds(40)
    for index, commands in enumerate(lists):
        commands.launch(add, data[index], 1, global_size=8)

    def work(index):
        for number in executions:
            for step in range(3):
                fence = queues[(index + number) % 2].execute(lists[(index + step) % 3])
            [fence.wait, lambda: fence.done, partial(follower.wait, fence)][number % 3]()  # noqa: B023

    together(work, meanwhile=[queues[0].synchronize])
    expect(data, THREADS * len(executions))


@pytest.mark.parametrize("held", [False, True])
def test_a_chain_of_events_runs_in_order_through_the_lists_of_several_threads(ctx, held):
    """With `held`, no thread waits for its turn, so many waits are appended ahead of their signals."""
    mix, steps = ctx.load_module(kernel_path("ordering")).kernel("mix"), len(rounds(50)) * THREADS
    log, data = ctx.zeros(2 * steps + 1, np.int32), ctx.zeros(1, np.uint32)
    events = [ctx.event() for _ in range(steps + 1)] if held else [ctx.event()] * (steps + 1)
    turns = [queue.SimpleQueue() for _ in range(THREADS)]
    turns[0].put(None)
    events[0].signal()

    def work(index):
        commands = ctx.immediate_list()
        for step in range(index, steps, THREADS):
            if not held:
                turns[index].get(timeout=60)
            order = {"wait": events[step], "signal": events[step + 1]}
            commands.launch(mix, log, data, data, 1, step + 1, 0, global_size=1, **order)
            turns[(index + 1) % THREADS].put(None)
        commands.synchronize(timeout=60)

    together(work, meanwhile=[lambda: events[-1].done])
    expect(log[1:].reshape((steps, 2)), np.arange(1, steps + 1)[:, None] * [1, -1])


def test_a_host_signal_that_races_with_waits_releases_them_all(ctx):
    add, data, lists = kernel(ctx, "add"), ctx.zeros((2, 8), np.int32), [ctx.immediate_list() for _ in "ab"]
    gates = [ctx.event() for _ in rounds(400)]

    def launch(index):
        for gate in gates:
            lists[index].launch(add, data[index], 1, global_size=8, wait=gate)

    side_by_side(
        partial(launch, 0),
        partial(launch, 1),
        lambda: [gate.signal() for gate in gates],
        lambda: [gate.wait(timeout=60) for gate in gates],
    )
    expect(data, len(gates))


def test_an_execution_sees_each_update_whole(ctx):
    add, commands, executor = kernel(ctx, "add"), ctx.command_list(mutable=True), ctx.queue()
    data, executions = ctx.zeros((THREADS, 2, 8), np.int32), rounds(40)
    nodes = [commands.launch(add, data[index][0], 1, global_size=8) for index in range(THREADS)]

    def update(index):
        nodes[index].update({"data": data[index][1], "amount": -1}, group_size=2)
        nodes[index].update({"data": data[index][0], "amount": 1}, group_size=4)

    updates = [partial(update, index) for index in range(THREADS)]
    together(lambda _: [executor.execute(commands).wait() for _ in executions], 2, meanwhile=updates)
    result = data.numpy()
    expect(result[:, 0] - result[:, 1], 2 * len(executions))


def test_a_trace_has_every_command_and_call_of_every_thread_while_others_begin_and_end(ctx, tmp_path):
    add, data, launches = kernel(ctx, "add"), ctx.zeros((THREADS, 8), np.int32), rounds(100)

    def work(index):
        commands, row = ctx.immediate_list(), data[index]
        for _ in launches:
            with l0py.trace_range(f"thread {index}"):
                commands.launch(add, row, 1, global_size=8)

    def short_trace(host):
        with l0py.trace(tmp_path / f"{host}.json", host=host):
            ctx.zeros(1, np.int32)

    short_traces = [partial(short_trace, host) for host in (False, True)]
    together(work, meanwhile=short_traces)  # Timed calls come and go under the threads that launch.
    with l0py.trace(path := tmp_path / "trace.json", host=True):
        together(work, meanwhile=short_traces)
    names = Counter(event["name"] for event in json.loads(path.read_text())["traceEvents"])
    assert names["add"] == names["ImmediateList.launch"] == THREADS * len(launches)
    assert {names[f"thread {index}"] for index in range(THREADS)} == {len(launches)}
    expect(data, 2 * len(launches))


@pytest.mark.stack("cpu-driver")
def test_each_fault_of_checked_launches_on_several_threads_is_raised_once(ctx):
    pokes = together(lambda _: ctx.load_module(kernel_path("arguments"), checked=True).kernel("poke"), 2)
    data, lists = ctx.zeros(8, np.uint8), [ctx.immediate_list() for _ in range(THREADS)]

    def work(index):
        lists[index].launch(pokes[index % 2], data, index, 1, global_size=1)
        lists[index].launch(pokes[index % 2], data, 100 + index, 1, global_size=1)
        try:
            lists[index].synchronize()
        except l0py.KernelError as error:
            return 1 + len(getattr(error, "__notes__", ()))
        return 0

    for _ in rounds(20):
        assert sum(together(work)) == THREADS
    expect(data, np.arange(8) < THREADS)
