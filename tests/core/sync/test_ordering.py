"""The ordering rules, one promise at a time. test_model.py compares whole programs with a model of them."""

import contextlib
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safety import COUNTS_OBJECTS, CpuDriver, in_child, kernel, live_objects, release_finished_work
from support import expect

import l0py

pytestmark = pytest.mark.executes

PATIENCE = 60
SLOW = 20_000_000


@pytest.fixture
def slow(ctx, kernels):
    """A launch that lasts long enough for a missing wait to show."""
    return kernels("churn").bind(ctx.from_numpy(np.uint32([1])), SLOW, global_size=1)


@pytest.fixture
def zero(ctx):
    return lambda: ctx.from_numpy(np.zeros(1, np.int32))


def is_held(wait):
    try:
        wait(timeout=0.01)
    except TimeoutError:
        return True
    return False


def test_a_wait_gets_the_latest_signal_whatever_unrelated_lists_wait_for(ctx, slow, zero):
    producer, consumer, idle = (ctx.immediate_list() for _ in range(3))
    event, gate, data, result = ctx.event(), ctx.event(), zero(), np.zeros(1, np.int32)
    idle.wait(gate)
    event.signal()
    producer.launch(slow)
    producer.reset_event(event)
    producer.fill(data, 7, signal=event)
    consumer.copy(result, data, wait=event)
    consumer.synchronize(PATIENCE)
    assert result[0] == 7


def test_a_reset_does_not_take_the_signal_from_an_earlier_wait(ctx, slow, zero):
    producer, consumer, event, data, result = (
        ctx.immediate_list(),
        ctx.immediate_list(),
        ctx.event(),
        zero(),
        zero(),
    )
    consumer.launch(slow)
    producer.fill(data, 7, signal=event)
    consumer.copy(result, data, wait=event)
    producer.reset_event(event)
    assert not event.done
    expect(result.numpy(PATIENCE), 7)


@pytest.mark.parametrize("source", ["host", "list"])
def test_waits_with_resets_between_them_take_signals_in_turn(ctx, now, zero, source):
    event, producer, results = ctx.event(), ctx.immediate_list(), [zero(), zero(), zero()]
    for result in results:
        now.fill(result, 1, wait=event)
        now.reset_event(event)
    for result in results:
        assert is_held(result.numpy)
        event.signal() if source == "host" else producer.signal(event)
        expect(result.numpy(PATIENCE), 1)
        assert not event.done


def test_a_signal_behind_an_older_wait_becomes_the_latest_signal(ctx, now):
    event = ctx.event()
    now.wait(event)
    now.reset_event(event)
    now.signal(event)
    assert is_held(event.wait)
    event.signal()
    event.wait(PATIENCE)


def test_a_signal_that_could_never_be_given_is_refused_with_its_chain_and_changes_nothing(ctx, zero):
    first, second, queue, recorded = (
        ctx.immediate_list(),
        ctx.immediate_list(),
        ctx.queue(),
        ctx.command_list(),
    )
    a, b, c, data = ctx.event(), ctx.event(), ctx.event(), zero()
    first.barrier(wait=a, signal=b)
    recorded.barrier(wait=b, signal=c)
    queue.execute(recorded)
    with pytest.raises(l0py.ArgumentError) as refusal:
        second.fill(data, 1, wait=c, signal=a)
    assert str(refusal.value).startswith(
        "Immediate list 2 would signal event 1 only after its wait for event 3, which queue 1 signals only "
        "after its wait for event 2, which immediate list 1 signals only after its wait for event 1."
    )
    assert [repr(item).partition(" on ")[0] for item in (second, queue, c)] == [
        "<l0py.ImmediateList 2",
        "<l0py.Queue 1",
        "<l0py.Event 3>",
    ]
    second.synchronize(0)
    second.signal(a)
    c.wait(PATIENCE)
    expect(data, 0)


def test_a_long_exchange_behind_one_gate_is_accepted_and_a_signal_of_the_gate_is_not(ctx, kernels, zero):
    first, second, data = ctx.immediate_list(), ctx.immediate_list(), zero()
    gate, ping, pong = ctx.event(), ctx.event(), ctx.event()
    first.wait(gate)
    for _ in range(200):
        second.launch(kernels("add"), data, 1, global_size=1, wait=ping)
        first.signal(ping)
        first.launch(kernels("add"), data, 1, global_size=1, wait=pong)
        second.signal(pong)
        ping.reset()
        pong.reset()
    with pytest.raises(l0py.ArgumentError, match=r"after its wait for event 1\. That"):
        second.signal(gate)
    gate.signal()
    expect(data.numpy(PATIENCE), 400)


def test_ctrl_c_in_the_call_that_releases_work_loses_none_of_it(ctx, kernels, zero):
    def interrupt(frame, what, argument):
        if frame.f_globals["__name__"].startswith("l0py"):
            raise KeyboardInterrupt

    commands, queue, gate, data = ctx.command_list(), ctx.queue(), ctx.event(), zero()
    commands.launch(kernels("add"), data, 1, global_size=1, wait=gate)
    fence = queue.execute(commands)
    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(interrupt)
        gate.signal()
    sys.setprofile(None)
    fence.wait(PATIENCE)
    expect(data, 1)


def test_a_refused_execution_changes_nothing(ctx, zero):
    queue, first, second = ctx.queue(), ctx.command_list(), ctx.command_list()
    signalled, cleared, gate, data = ctx.event(), ctx.event(), ctx.event(), zero()
    cleared.signal()
    first.fill(data, 1, signal=signalled)
    first.reset_event(cleared)
    second.barrier(wait=gate, signal=gate)
    with pytest.raises(l0py.ArgumentError, match="Queue 1 would signal event 3 only after its wait for"):
        queue.execute(first, second)
    queue.synchronize(0)
    gate.reset()
    assert (signalled.done, cleared.done) == (False, True)
    expect(data, 0)
    first.fill(data, 2)
    gate.signal()
    queue.execute(first, second).wait(PATIENCE)
    expect(data, 2)


@pytest.mark.parametrize(
    "engine", ["compute", pytest.param("copy", marks=pytest.mark.l0py_requires("copy_engine"))]
)
def test_held_work_holds_up_nothing_else(ctx, zero, engine):
    held, other, gate = ctx.immediate_list(engine=engine), ctx.immediate_list(engine=engine), ctx.event()
    early, late, unrelated = zero(), zero(), zero()
    held.fill(early, 1)
    held.wait(gate)
    for _ in range(5000):  # More than a list may have in flight.
        held.barrier()
    held.fill(late, 2)
    held.close()
    other.fill(unrelated, 3)
    other.close()
    assert [early.numpy(PATIENCE)[0], unrelated.numpy(PATIENCE)[0]] == [1, 3]
    assert is_held(late.numpy)
    gate.signal()
    expect(late.numpy(PATIENCE), 2)


@pytest.mark.parametrize("in_order", [True, False])
def test_a_recorded_list_runs_as_far_as_it_is_not_held_at_every_execution(ctx, kernels, zero, in_order):
    commands, queue, gate = ctx.command_list(in_order=in_order), ctx.queue(), ctx.event()
    before, behind, after = zero(), zero(), zero()
    commands.launch(kernels("add"), before, 1, global_size=1)
    commands.launch(kernels("add"), behind, 1, global_size=1, wait=gate)
    commands.launch(kernels("add"), after, 1, global_size=1)
    commands.reset_event(gate)
    for count in range(1, 8):
        fence = queue.execute(commands)
        expect(before.numpy(PATIENCE), count)
        assert is_held(behind.numpy)
        assert is_held(after.numpy) if in_order else after.numpy(PATIENCE) == count
        assert not fence.done
        gate.signal()
        fence.wait(PATIENCE)
        expect(behind, count)


def test_a_later_command_of_an_out_of_order_list_can_release_an_earlier_one(ctx, run, slow, zero):
    data, result, event = zero(), zero(), ctx.event()
    with run(in_order=False) as commands:
        commands.copy(result, data, wait=event)
        commands.launch(slow)
        commands.fill(data, 7, signal=event)
    expect(result, 7)


def test_the_host_and_other_lists_see_the_last_signal_of_a_recorded_list(ctx, slow, now):
    data, event, commands = ctx.from_numpy(np.zeros(1, np.int32), "host"), ctx.event(), ctx.command_list()
    commands.fill(data, 1, signal=event)
    commands.launch(slow)
    commands.reset_event(event)
    commands.fill(data, 2, signal=event)
    queue, result = ctx.queue(), np.zeros(1, np.int32)
    for _ in range(3):
        queue.execute(commands)
        now.copy(result, data, wait=event)
        event.wait(PATIENCE)
        assert np.asarray(data)[0] == 2
        now.synchronize(PATIENCE)
        assert result[0] == 2


def test_duration_is_that_of_the_latest_signal(ctx, kernels, now, zero):
    timer, gate, data = ctx.event(timestamp=True), ctx.event(), ctx.from_numpy(np.uint32([1]))
    now.launch(kernels("churn"), data, SLOW, global_size=1, signal=timer)
    first_end = timer.start_time + timer.duration
    now.fill(data, 1, wait=gate, signal=timer)
    with pytest.raises(l0py.ArgumentError, match="held"):
        _ = timer.duration
    gate.signal()
    assert timer.start_time >= first_end - 1e-6


def test_a_waiting_thread_gets_a_signal_that_is_reset_at_once(ctx):
    event, outcome = ctx.event(), []
    thread = threading.Thread(target=lambda: outcome.append(event.wait(PATIENCE)))
    thread.start()
    while thread.is_alive():
        event.signal()
        event.reset()
        thread.join(0.01)
    assert outcome == [None]


@pytest.mark.stack("cpu-driver")
@pytest.mark.parametrize("recorded", [False, True])
def test_reusing_an_event_makes_no_wait_on_the_host(ctx, slow, now, recorded):
    driver, event, other, queue = CpuDriver(), ctx.event(), ctx.immediate_list(), ctx.queue()
    lists = [ctx.command_list() if recorded else now for _ in range(6)]
    waits = ("zeEventHostSynchronize", "zeFenceHostSynchronize", "zeCommandListHostSynchronize")
    before = sum(map(driver.calls, waits))
    for commands in lists:
        commands.launch(slow, signal=event)
        if recorded:
            queue.execute(commands)
        other.wait(event)
        other.reset_event(event)
    assert sum(map(driver.calls, waits)) == before
    other.synchronize(PATIENCE)


@pytest.mark.stack("cpu-driver")
def test_executing_a_list_with_events_again_encodes_none_of_its_launches_again(ctx, kernels, now, zero):
    driver, commands, queue, data = CpuDriver(), ctx.command_list(in_order=False), ctx.queue(), zero()
    start, middle, end = ctx.event(), ctx.event(), ctx.event()
    commands.launch(kernels("add"), data, 1, global_size=1, wait=start, signal=middle)
    commands.launch(kernels("add"), data, 10, global_size=1, wait=middle, signal=end)
    counts = []
    for value in range(20):
        now.fill(data, value, signal=start)
        queue.execute(commands)
        end.wait(PATIENCE)
        expect(data, value + 11)
        counts.append(driver.calls("zeCommandListAppendLaunchKernel"))
    assert counts[3] == counts[-1]


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("lag", [0, 1])
def test_an_events_wait_lets_go_of_the_work_that_it_shows_to_be_finished(ctx, in_order, lag):
    uploads, consumer = ctx.immediate_list(in_order=in_order), ctx.immediate_list()
    buffer, arrived, events, frames = ctx.alloc((40, 4), np.int32), ctx.event(), [], []
    for index in range(40):
        frame = np.full(4, index, np.int32)
        frames.append(weakref.ref(frame))
        uploads.copy(buffer[index], frame, signal=arrived)
        del frame
        events.append(ctx.event())
        consumer.barrier(wait=arrived, signal=events[-1])
        if index >= lag:
            events[index - lag].wait(PATIENCE)
            assert frames[index - lag]() is None
    expect(buffer, np.arange(40)[:, None])


def test_held_work_that_nothing_can_release_is_collected(device):
    start = COUNTS_OBJECTS and live_objects()
    ctx, array = l0py.Context(device), np.zeros(4, np.int32)
    commands, source = ctx.immediate_list(), weakref.ref(array)
    commands.copy(ctx.alloc(4, np.int32), array, wait=ctx.event())
    for _ in range(50_000):  # A chain that a recursive destructor would overflow the stack with.
        commands.barrier()
    del ctx, commands, array
    release_finished_work()
    assert source() is None
    if COUNTS_OBJECTS:
        assert live_objects() <= start


def test_a_timeout_bounds_the_wait_for_an_earlier_run_and_changes_nothing(ctx, kernels, zero):
    commands, queue, gate, data = ctx.command_list(), ctx.queue(), ctx.event(), zero()
    commands.launch(kernels("add"), data, 1, global_size=1, wait=gate)
    queue.execute(commands)
    with ThreadPoolExecutor(1) as pool:
        patient = pool.submit(queue.execute, commands)
        for other in (queue, ctx.queue()):
            with pytest.raises(TimeoutError):
                other.execute(commands, timeout=0.02)
        gate.signal()
        patient.result(PATIENCE).wait(PATIENCE)
    expect(data, 2)


@in_child
def test_threads_that_signal_one_event_get_the_rules_in_some_order_of_their_calls():
    ctx = l0py.Context()
    add, turn, data = kernel(ctx, "add"), ctx.event(), ctx.from_numpy(np.zeros(1, np.int32))
    turn.signal()

    def work(index):
        now, recorded, queue = ctx.immediate_list(), ctx.command_list(), ctx.queue()
        # Each launch follows the one that was called before it, so no addition is lost.
        recorded.launch(add, data, 1, global_size=1, wait=turn, signal=turn)
        for count in range(100):
            if index % 2:
                queue.execute(recorded)
            else:
                now.launch(add, data, 1, global_size=1, wait=turn, signal=turn)
            if count % 10 == index:
                turn.wait(PATIENCE)

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    expect(data, 600)


@in_child
def test_finalizers_can_use_events_in_the_middle_of_any_call():
    ctx = l0py.Context()
    add, now, queue, event = kernel(ctx, "add"), ctx.immediate_list(), ctx.queue(), ctx.event()
    data, finalized = (ctx.from_numpy(np.zeros(1, np.int32)) for _ in range(2))
    waiting, opener, gate = ctx.immediate_list(), ctx.immediate_list(), ctx.event()

    class Litter:
        def __init__(self):
            self.itself = self

        def __del__(self):
            opener.signal(gate)

    gc.freeze()
    for index in range(150):
        waiting.launch(add, finalized, 1, global_size=1, wait=gate)
        waiting.reset_event(gate)
        gc.set_threshold(1 + index % 40, 1, 1)
        Litter()
        now.launch(add, data, 1, global_size=1, wait=[event] if index else [], signal=event)
        commands = ctx.command_list()
        commands.launch(add, data, 1, global_size=1, wait=event, signal=event)
        queue.execute(commands)
        gc.collect()
    expect(data.numpy(PATIENCE), 300)
    expect(finalized.numpy(PATIENCE), 150)


@pytest.mark.parametrize("kind", ["in order", "out of order", "recorded"])
def test_a_read_finds_its_buffers_command_among_many_with_signals(ctx, slow, zero, kind):
    recorded = kind == "recorded"
    commands = ctx.command_list() if recorded else ctx.immediate_list(in_order=kind == "in order")
    start, event = ctx.event(), ctx.event()
    early, late, unused, filler = zero(), zero(), zero(), ctx.alloc(40, np.int32)
    for round_, buffer in enumerate((early, late)):
        commands.launch(slow, signal=start)
        commands.fill(buffer, 1 + round_, wait=start, signal=event)
        for index in range(20):
            commands.fill(filler[20 * round_ + index], index, wait=start, signal=event)
        expect(unused, 0)  # The second search meets work that the first has seen, and work that is new.
    if recorded:
        ctx.queue().execute(commands)
        expect(unused, 0)
    expect(late, 2)
    expect(early, 1)
    expect(filler, [*range(20)] * 2)
