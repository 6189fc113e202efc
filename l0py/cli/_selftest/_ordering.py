"""Checks of the order in which commands run."""

from itertools import product

import numpy as np

import l0py
from l0py.cli._selftest._common import (
    LIST_KINDS,
    SLOW,
    CheckRun,
    TrackedBuffer,
    advanced,
    demand,
    engine_name,
    expect,
    noise,
)


def list_order(run: CheckRun) -> str:
    """Each case starts with a slow launch, so a later command that fails to wait gives a wrong result."""
    ctx, data = run.ctx, TrackedBuffer(run)
    for list_kind in LIST_KINDS:
        run.step(f"launches and a copy on one {list_kind} list")
        result = np.zeros_like(data.expected)
        with run.commands(list_kind) as commands:
            data.change(commands, SLOW)
            data.change(commands)
            commands.copy(result, data.buffer)
        expect(result, data.expected)

        run.step(f"barriers and events on one {list_kind} list that isn't in order")
        first, unrelated = ctx.event(), ctx.event()
        unrelated.signal()
        with run.commands(list_kind, in_order=False) as commands:
            data.change(commands, SLOW, signal=first)
            data.change(commands, SLOW, wait=first)
            commands.barrier()
            data.change(commands, SLOW)
            commands.barrier(wait=unrelated)
            data.change(commands)
        data.verify()

    for in_order, together in product((True, False), repeat=2):
        run.step(f"three lists with in_order={in_order} in {'one execution' if together else 'a row'}")
        queue, lists = ctx.queue(), [ctx.command_list(in_order=in_order) for _ in range(3)]
        for recorded, steps in zip(lists, (SLOW, SLOW, 1), strict=True):
            data.change(recorded, steps)
        for batch in [lists] if together else [[recorded] for recorded in lists]:
            fence = queue.execute(*batch)
        fence.wait()
        data.verify()

    for engine, first_kind, second_kind in product(run.engines, LIST_KINDS, LIST_KINDS):
        run.step(f"an event between lists: {first_kind}, then {second_kind} on {engine_name(engine)}")
        done, result = ctx.event(), np.zeros_like(data.expected)
        with run.commands(first_kind, wait=False) as commands:
            data.change(commands, SLOW, signal=done)
        with run.commands(second_kind, engine=engine) as commands:
            commands.copy(result, data.buffer, wait=done)
        expect(result, data.expected)
    return "within lists, between the lists of a queue, and through events"


def shared_engines(run: CheckRun) -> str:
    ctx = run.ctx
    other = CheckRun(l0py.Context(run.device), run.tell)
    priorities = ("normal", "low", "high") if "priorities" in run.device.features else ("normal",) * 3
    for engine in run.engines:
        for index in range(engine.count):
            run.step(f"lists of two contexts take turns on engine {index} of {engine_name(engine)}")
            data, others_data = TrackedBuffer(run), TrackedBuffer(other)
            previous: list[l0py.Event] = []
            for priority, list_kind in product(priorities, LIST_KINDS):
                done = ctx.event()
                with run.commands(
                    list_kind, wait=False, engine=engine, index=index, priority=priority
                ) as commands:
                    data.change(commands, SLOW, wait=previous, signal=done)
                previous = [done]
                with other.commands(list_kind, engine=engine, index=index) as commands:
                    others_data.change(commands)
            data.verify()
            others_data.verify()
    return f"lists, queues and two contexts on each of {sum(group.count for group in run.engines)} engine(s)"


def held_work(run: CheckRun) -> str:
    ctx = run.ctx
    for engine, list_kind in product(run.engines, LIST_KINDS):
        where = f"a held {list_kind} list on {engine_name(engine)}"
        run.step(f"submitting {where}")
        held, free, gate, done = TrackedBuffer(run), TrackedBuffer(run), ctx.event(), ctx.event()
        with run.commands(list_kind, wait=False, engine=engine) as commands:
            held.change(commands, wait=gate)
            held.change(commands, signal=done)

        run.step(f"other work beside {where}")
        for other_kind in LIST_KINDS:
            with run.commands(other_kind, engine=engine) as commands:
                free.change(commands)
        free.verify()
        TrackedBuffer(run).verify()
        if "images" in run.device.features:
            ctx.image((4, 4)).numpy()
        demand(not done.done, "The held work ran before its event was signalled.")

        run.step(f"releasing {where} from the same engine")
        with run.commands(engine=engine) as commands:
            commands.signal(gate)
        done.wait()
        held.verify()

        run.step(f"releasing {where} from the host")
        gate.reset()
        with run.commands(list_kind, wait=False, engine=engine) as commands:
            free.change(commands, wait=gate)
        gate.signal()
        free.verify()

    run.step("leaving held work behind for the exit")
    for list_kind in LIST_KINDS:
        with run.commands(list_kind, wait=False) as commands:
            free.change(commands, wait=ctx.event())
    return "work that waits for a later signal holds up no list, copy, release or exit"


def event_reuse(run: CheckRun) -> str:
    ctx, data = run.ctx, TrackedBuffer(run)
    for engine, timestamp in product(run.engines, (False, True)):
        where = f"with timestamp={timestamp}, between a compute engine and {engine_name(engine)}"
        first, second = ctx.immediate_list(), ctx.immediate_list(engine=engine)
        event, gate = ctx.event(timestamp), ctx.event(timestamp)
        run.step(f"one event passed back and forth {where}")
        for _ in range(10):
            data.change(first, SLOW, signal=event)
            second.wait(event)
            data.change(second, signal=event)
            first.wait(event)
        data.verify()

        run.step(f"resets and signals from the host {where}")
        for commands in (first, second):
            data.change(commands, signal=event)
            event.wait()
            event.reset()
            demand(not event.done, "The event still reads as signalled after a reset.")
            data.change(commands, wait=event, signal=gate)
            demand(
                not gate.done, "A command didn't wait for an event that its own list had signalled before."
            )
            event.signal()
            gate.wait()
            commands.reset_event(gate)
            demand(not gate.done, "The event still reads as signalled after reset_event.")
        data.verify()

        run.step(f"an event that outlives its list {where}")
        data.change(second, signal=event)
        second.synchronize()
        second.close()
        event.wait()
        event.reset()
        with run.commands(engine=engine) as replacement:
            data.change(first, SLOW, signal=event)
            data.change(replacement, wait=event)
        data.verify()

    run.step("executing a list with events again and again")
    values = noise(64)
    buffer, result = run.upload(values), np.zeros_like(values)
    queue, recorded, between, done = ctx.queue(), ctx.command_list(in_order=False), ctx.event(), ctx.event()
    recorded.launch(run.advance, buffer, SLOW, 1, global_size=64, signal=between)
    recorded.copy(result, buffer, wait=between, signal=done)
    for _ in range(10):
        queue.execute(recorded)
        done.wait()
        expect(result, values := advanced(values, SLOW, 1))
    return "signals and resets from lists and the host, after a list's end, and in repeated executions"
