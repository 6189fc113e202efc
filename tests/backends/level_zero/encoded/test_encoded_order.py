"""Each wait and barrier that l0py relies on is in the commands that Intel's driver encodes."""

import itertools

import numpy as np
import pytest
from backends.level_zero.command_buffers import is_ordered, reports, steps
from support import on_stack

pytestmark = [pytest.mark.every_product, pytest.mark.stack("intel", "intel-2022")]

# On tgllp, the 2022 driver waits for each command of an immediate list, and then overwrites it.
KEEPS_IMMEDIATE = pytest.mark.stack("intel", "intel-2022:acm-g10", "intel-2022:pvc")
HAS_COPY_ENGINE = pytest.mark.l0py_requires("copy_engine")
KINDS = ["recorded", pytest.param("immediate", marks=KEEPS_IMMEDIATE)]

each_engine = pytest.mark.parametrize("engine", ["compute", pytest.param("copy", marks=HAS_COPY_ENGINE)])
each_kind = pytest.mark.parametrize("kind", KINDS)
each_order = pytest.mark.parametrize("in_order", [True, False], ids=["in_order", "out_of_order"])


class Lane:
    """An immediate list, or a recorded one with its queue."""

    def __init__(self, ctx, kind, engine="compute", in_order=True):
        create = ctx.immediate_list if kind == "immediate" else ctx.command_list
        self.commands = create(engine=engine, in_order=in_order)
        self.queue = None if kind == "immediate" else ctx.queue(engine=engine)

    def submit(self, *earlier):
        if self.queue:
            self.queue.execute(*earlier, self.commands)


def signal_from(lane, capture, event, how="signal="):
    """Submits work that signals the event. Returns the addresses that are written once it has finished."""
    commands = lane.commands
    work = capture.mark(commands, signal=event if how == "signal=" else None)
    if how == "barrier":
        commands.barrier(signal=event)
    elif how == "signal()":
        commands.signal(event)
    end = capture.mark(commands)
    lane.submit()
    return reports(capture.path(work, end))


def wait_on(ctx, lane, capture, event, how="wait="):
    """Submits work that waits for the event. Returns an earlier marker, and that work's."""
    commands = lane.commands
    # The wait can be anywhere before the work, so the path starts in an earlier list.
    before = ctx.command_list(engine=commands.engine) if lane.queue else commands
    start = capture.mark(before)
    if how == "barrier":
        commands.barrier(wait=event)
    elif how == "wait()":
        commands.wait(event)
    work = capture.mark(commands, wait=event if how == "wait=" else None)
    lane.submit(before)
    return start, work


@each_kind
def test_nothing_is_found_to_order_two_launches_of_an_out_of_order_list(ctx, capture, kind):
    lane = Lane(ctx, kind, in_order=False)
    first, second = capture.mark(lane.commands), capture.mark(lane.commands)
    lane.submit()
    assert not is_ordered(capture.path(first, second))


@each_kind
def test_a_wait_for_one_event_is_not_taken_for_a_wait_for_another(ctx, capture, kind):
    lanes, events = [Lane(ctx, kind) for _ in range(3)], [ctx.event(), ctx.event()]
    awaited, other = (signal_from(lanes[i], capture, events[i]) for i in range(2))
    markers = wait_on(ctx, lanes[2], capture, events[0])
    assert capture.waits_for(markers, awaited)
    assert not capture.waits_for(markers, other)


@each_engine
@each_kind
def test_each_command_of_an_in_order_list_finishes_before_the_next(ctx, capture, kind, engine):
    lane = Lane(ctx, kind, engine)
    signals = [None, None, ctx.event(), None, ctx.event(timestamp=True), None]
    markers = [capture.mark(lane.commands, signal=signal) for signal in signals]
    lane.submit()
    assert [is_ordered(step) for step in steps(capture.path(markers[0], markers[-1]))] == [True] * 5


@each_engine
@each_kind
@pytest.mark.parametrize("how", ["plain", "signal", "wait", "reset_event"])
def test_a_barrier_orders_an_out_of_order_list(ctx, capture, kind, engine, how):
    lane, event = Lane(ctx, kind, engine, in_order=False), ctx.event()
    if how == "wait":
        event.signal()
    first = capture.mark(lane.commands)
    if how == "reset_event":
        lane.commands.reset_event(event)
    else:
        lane.commands.barrier(**({} if how == "plain" else {how: event}))
    second = capture.mark(lane.commands)
    lane.submit()
    assert is_ordered(capture.path(first, second))


@each_engine
@each_order
@pytest.mark.parametrize("waiter", KINDS)
@pytest.mark.parametrize("signaller", KINDS)
def test_a_wait_polls_what_another_list_writes_after_its_work(
    ctx, capture, signaller, waiter, in_order, engine
):
    for signal, wait, timestamp in [
        ("signal=", "wait=", False),
        ("signal=", "wait()", True),
        ("barrier", "barrier", False),
        ("signal()", "wait=", False),
    ]:
        # Out of order, signal() doesn't follow the earlier commands.
        source = Lane(ctx, signaller, in_order=in_order or signal == "signal()")
        event = ctx.event(timestamp=timestamp)
        written = signal_from(source, capture, event, signal)
        markers = wait_on(ctx, Lane(ctx, waiter, engine, in_order), capture, event, wait)
        assert capture.waits_for(markers, written), (signal, wait)


@HAS_COPY_ENGINE
@each_kind
def test_a_launch_waits_for_the_copy_engine(ctx, capture, kind):
    source, event = Lane(ctx, kind, "copy"), ctx.event()
    written = signal_from(source, capture, event)
    assert capture.waits_for(wait_on(ctx, Lane(ctx, kind), capture, event), written)


@pytest.mark.parametrize("reset", ["none", "host", "by the waiter"])
@pytest.mark.parametrize("waiter", KINDS)
@pytest.mark.parametrize("signaller", KINDS)
def test_a_reused_event_is_waited_for_each_time(ctx, capture, signaller, waiter, reset):
    source, sink, event = Lane(ctx, signaller), Lane(ctx, waiter), ctx.event()
    for _ in range(3):
        written = signal_from(source, capture, event)
        assert capture.waits_for(wait_on(ctx, sink, capture, event), written)
        for lane in (source, sink):
            if lane.queue:
                lane.queue.synchronize()
                lane.commands.reset()
        if reset == "host":
            event.reset()
        elif reset == "by the waiter":
            sink.commands.reset_event(event)
            sink.submit()
            sink = Lane(ctx, waiter) if sink.queue else sink


@KEEPS_IMMEDIATE
def test_two_immediate_lists_can_take_turns_with_one_event(ctx, capture):
    lanes, event = [Lane(ctx, "immediate"), Lane(ctx, "immediate")], ctx.event()
    for turn in range(4):
        written = signal_from(lanes[turn % 2], capture, event)
        assert capture.waits_for(wait_on(ctx, lanes[1 - turn % 2], capture, event), written)


@KEEPS_IMMEDIATE
def test_the_driver_gets_a_held_launch_only_once_it_is_released(ctx, capture):
    now, gate = ctx.immediate_list(), ctx.event()
    first = capture.mark(now)
    held = capture.mark(now, wait=gate)
    with pytest.raises(AssertionError, match="no path"):
        capture.path(held, held)
    gate.signal()
    assert is_ordered(capture.path(first, held))


def exported_event(ctx, capture):
    """An unsignalled event whose handle has been read, and the addresses that a signal writes."""
    event = ctx.event()
    assert event.handle
    source = Lane(ctx, "immediate")
    written = signal_from(source, capture, event)
    source.commands.synchronize()
    event.reset()
    return event, written


@KEEPS_IMMEDIATE
@each_engine
@each_order
@pytest.mark.parametrize("reset_by", ["the list", "a recorded list"])
def test_an_immediate_list_waits_for_an_exported_event_that_it_used_last(
    ctx, capture, reset_by, in_order, engine
):
    lane, resetter = Lane(ctx, "immediate", engine, in_order), Lane(ctx, "recorded")
    exported = [exported_event(ctx, capture) for _ in range(3)]
    for how, (event, written) in zip(["wait=", "wait()", "barrier"], exported, strict=True):
        if reset_by == "the list":
            lane.commands.reset_event(event)
        else:
            capture.mark(lane.commands, signal=event)
            resetter.commands.reset_event(event)
            resetter.submit()
            resetter.queue.synchronize()
            resetter.commands.reset()
        markers = wait_on(ctx, lane, capture, event, how)
        assert capture.waits_for(markers, written), how
        event.signal()
    assert not capture.waits_for(markers, {address + (1 << 20) for address in written})


@KEEPS_IMMEDIATE
@each_order
def test_the_signal_of_a_command_follows_the_commands_before_it(ctx, capture, in_order):
    now, event = ctx.immediate_list(in_order=in_order), ctx.event()
    first = capture.mark(now)
    if not in_order:
        now.barrier()
    last = capture.mark(now, signal=event)
    assert is_ordered(capture.path(first, last))
    written = reports(capture.path(last, capture.mark(now)))
    assert capture.waits_for(wait_on(ctx, Lane(ctx, "immediate"), capture, event), written)


@each_engine
@each_order
def test_each_list_of_an_execution_finishes_before_the_next(ctx, capture, in_order, engine):
    lists = [ctx.command_list(engine=engine, in_order=order) for order in (in_order, True, in_order, False)]
    markers, queue = [capture.mark(commands) for commands in lists], ctx.queue(engine=engine)
    for _ in range(2):
        queue.execute(*lists)
        assert [is_ordered(capture.path(*pair)) for pair in itertools.pairwise(markers)] == [True] * 3


@each_engine
@each_order
def test_an_execution_finishes_before_the_next(ctx, capture, in_order, engine):
    lane = Lane(ctx, "recorded", engine, in_order)
    work = capture.mark(lane.commands)
    lane.submit()
    assert is_ordered(capture.path(work))


@KEEPS_IMMEDIATE
@each_engine
@each_order
def test_synchronize_waits_for_a_write_that_follows_the_last_command(ctx, capture, in_order, engine):
    now = ctx.immediate_list(engine=engine, in_order=in_order)
    first, last = capture.mark(now), capture.mark(now)
    # Given time, l0py first tries the driver's own wait, which capture mode always lets succeed.
    now.synchronize(timeout=0)
    path = capture.path(last, capture.mark(now))
    assert is_ordered(path)
    assert reports(path) - reports(capture.path(first, last)) - set(path[0].addresses)


@each_engine
@each_order
@each_kind
def test_each_step_of_a_fill_by_copies_finishes_before_the_next(ctx, capture, kind, in_order, engine):
    # No engine fills from an address that the pattern's size doesn't divide. So 64 KiB are copied in, and
    # doubled three times. With device memory, the driver could make the first copy on the host.
    dtype = np.dtype([("values", np.int32, 32)])
    buffer = ctx.alloc(64 + (8 << 16), np.uint8, "host", alignment=128)[64:].view(dtype)
    lane = Lane(ctx, kind, engine, in_order)
    first = capture.mark(lane.commands)
    lane.commands.fill(buffer, np.array((np.arange(32),), dtype)[()])
    last = capture.mark(lane.commands)
    lane.submit()
    # An immediate list makes these copies as regions, which the 2022 copy engine cuts into 16 KiB each.
    count = 31 if on_stack("intel-2022") and (kind, engine) == ("immediate", "copy") else 3
    assert [is_ordered(step) for step in steps(capture.path(first, last))[1:-1]] == [True] * count


@HAS_COPY_ENGINE
@each_kind
def test_a_copy_engine_puts_a_region_where_it_was_asked_to(ctx, capture, kind):
    lane, buffer = Lane(ctx, kind, "copy"), ctx.alloc((64, 64), np.int32)
    first = capture.mark(lane.commands)
    lane.commands.copy_region(buffer[32:], buffer, (1, 16), dst_origin=(2, 16))
    last = capture.mark(lane.commands)
    lane.submit()
    (destination,) = [step[0].marker for step in steps(capture.path(first, last))[1:]]
    assert destination == (buffer.address + 4 * (34 * 64 + 16)) & 0xFFFFFFFF
