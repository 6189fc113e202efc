"""Mistakes that a driver would accept in silence or die of, and right programs that look like them."""

import struct

import numpy as np
import pytest
from safety import in_child, kernel
from support import expect, run_child

import l0py

SLOW = 20_000_000


@in_child
def test_no_value_in_any_position_crashes_or_escapes_as_a_foreign_error():
    ctx, other = l0py.Context(), l0py.Context()
    add, data, commands = kernel(ctx, "add"), ctx.alloc((2, 2), np.int32), ctx.command_list()
    closed = [ctx.alloc(4, np.int32), ctx.event(), ctx.command_list(), kernel(ctx, "add")]
    for item in closed:
        item.close()
    wrong = [object(), "text", -1, -(2**70), 2**70, float("nan"), 1j, [object()], (2**63, 2**63), {1: 2}, int]
    wrong += [*closed, other.alloc(4, np.int32), other.event(), other.command_list(), np.array([None])]
    sizes, ends = {"groups": 1, "group_size": 1}, {"dst": data, "src": np.zeros((2, 2), np.int32)}
    events = {"signal": None, "wait": None}
    calls = [
        (ctx.alloc, {"shape": 1, "dtype": "i4", "kind": "host", "device": None, "alignment": 0}),
        (ctx.queue, {"engine": "compute", "index": 0, "priority": "normal", "device": None}),
        (ctx.immediate_list, {"engine": "compute", "index": 0, "priority": "normal"}),
        (
            lambda kernel, x, n, **rest: commands.launch(kernel, x, n, **rest),
            {"kernel": add, "x": data, "n": 1, **sizes, **events, "uses": None},
        ),
        (lambda **rest: add.bind(data, 1, **rest), {"global_size": 1}),
        (add.suggest_group_size, {"global_size": 1}),
        (commands.copy, ends | events),
        (commands.copy_region, ends | {"shape": (1, 1), "dst_origin": None, "src_origin": None}),
        (commands.fill, {"dst": data, "value": 1}),
        (commands.reset_event, {"event": ctx.event()}),
        (lambda item: ctx.queue().execute(item), {"item": ctx.command_list()}),
    ]
    if "images" in ctx.device.features:
        calls.append((ctx.image, {"shape": 1, "dtype": "u1", "channels": 4}))
        calls.append((ctx.sampler, {"addressing": "edge", "filter": "nearest"}))
    accepted = []
    for call, right in calls:
        call(**right)
        for name in right:
            for value in wrong:
                try:
                    call(**right | {name: value})
                except l0py.Error:
                    continue
                except Exception as error:
                    value = value, error
                # NumPy takes anything with a `dtype` attribute as a dtype.
                is_dtype = name == "dtype" and (value is int or isinstance(value, l0py.Buffer))
                if not is_dtype and not (name in ("n", "value") and isinstance(value, int) and value == -1):
                    accepted.append((call.__name__, name, value))
    assert not accepted, accepted
    ctx.queue().execute(commands).wait(30)


@pytest.mark.parametrize("shape", [-1, (2, -2), (2**32, 2**32), 2**63, (2**62, 4), (2**64 + 1,)])
def test_a_negative_or_overflowing_size_is_never_wrapped(ctx, kernels, now, shape):
    data = ctx.alloc(4, np.int32)
    for call in (
        lambda: ctx.alloc(shape, np.int32),
        lambda: now.copy_region(data, np.zeros(4, np.int32), shape),
        lambda: now.copy_region(data, np.zeros(4, np.int32), 1, dst_origin=shape),
        lambda: now.launch(kernels("add"), data, 1, groups=shape, group_size=1),
        lambda: now.launch(kernels("add"), data, 1, groups=1, group_size=shape),
        lambda: l0py.Local(shape),
    ):
        with pytest.raises(l0py.ArgumentError):
            call()


def test_closing_a_slice_or_closing_twice_frees_nothing_that_is_still_used(ctx, kernels):
    data, commands = ctx.from_numpy(np.arange(8, dtype=np.int32)), ctx.command_list()
    with data[2:] as part:
        commands.launch(kernels("add"), part, 10, global_size=2)
    part.close()
    kernels("add").close()
    ctx.queue().execute(commands)
    expect(data, [0, 1, 12, 13, 4, 5, 6, 7])


def test_a_sealed_list_refuses_every_kind_of_command(ctx, kernels):
    data, commands, event = ctx.alloc(4, np.int32), ctx.command_list(), ctx.event()
    ctx.queue().execute(commands).wait(timeout=30)
    for append in (
        lambda: commands.launch(kernels("add"), data, 1, global_size=4),
        lambda: commands.copy(data[:2], data[2:]),
        commands.barrier,
        *(lambda name=name: getattr(commands, name)(event) for name in ("signal", "wait", "reset_event")),
    ):
        with pytest.raises(l0py.ArgumentError, match="seals"):
            append()


@pytest.mark.stack("intel-2022:tgllp")
def test_scalars_reach_the_gpus_command_stream_in_their_declared_types(tmp_path):
    values = (-0x12, 0xE3, -0x1A2B, 0xF4C5, -0x1D2E3F41, 0xF1E2D3C4, -0x1122334455667788, 0xF899AABBCCDDEE01)
    run_child(
        f"""
        import l0py, safety
        with l0py.Context() as ctx, ctx.immediate_list() as now:
            now.launch(safety.kernel(ctx, "integers"), ctx.alloc(8, "i8"), *{values}, global_size=1)
            now.launch(safety.kernel(ctx, "scalars"), ctx.alloc(2, "f4"), 1234.5678, 7, global_size=1)
            now.synchronize()
        """,
        env={"AUBDumpCaptureFileName": tmp_path / "capture.aub"},
    )
    captured = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    for code, value in zip("iIqQf", (*values[4:], 1234.5678), strict=True):
        assert struct.pack(code, value) in captured
    assert struct.pack("d", 1234.5678) not in captured


@pytest.fixture
def slow(ctx, kernels):
    return kernels("churn").bind(ctx.from_numpy(np.uint32([1])), SLOW, global_size=1)


@pytest.mark.executes
def test_a_command_that_could_never_signal_its_event_is_refused(ctx, now):
    event, waiter, signaller, queue = ctx.event(), ctx.command_list(), ctx.command_list(), ctx.queue()
    waiter.wait(event)
    signaller.signal(event)
    for wait, signal in [
        (lambda: now.wait(event), lambda: now.signal(event)),
        (lambda: queue.execute(waiter), lambda: queue.execute(signaller)),
    ]:
        wait()
        with pytest.raises(l0py.ArgumentError, match="only after its wait for event 1"):
            signal()
        event.signal()
        event.reset()


@pytest.mark.executes
def test_the_host_opens_a_gate_that_its_list_then_resets_and_signals(ctx, now):
    event, result = ctx.event(), np.zeros(1, np.int32)
    now.wait(event)
    now.reset_event(event)
    now.copy(result, np.int32([4]), signal=event)
    event.signal()
    event.wait(timeout=30)
    expect(result, 4)


@pytest.mark.executes
def test_a_wait_does_not_see_an_old_signal_whose_reset_is_held_up(ctx, now):
    event, gate = ctx.event(), ctx.event()
    event.signal()
    now.wait(gate)
    now.reset_event(event)
    now.signal(event)
    assert not event.done
    with pytest.raises(TimeoutError):
        event.wait(timeout=0.05)
    gate.signal()
    event.wait(timeout=30)


@pytest.mark.executes
def test_a_list_that_resets_an_event_and_waits_for_it_is_released_from_elsewhere(ctx, now, slow):
    event, other, result = ctx.event(), ctx.immediate_list(), np.zeros(1, np.int32)
    for value in (1, 2, 3):
        now.launch(slow)
        now.reset_event(event)
        now.wait(event)
        other.copy(result, np.int32([value]), signal=event)
        now.synchronize(timeout=30)
        expect(result, value)


def test_a_reset_does_not_overtake_a_signal_from_another_list(ctx, now, slow):
    event, other, result = ctx.event(), ctx.immediate_list(), np.zeros(1, np.int32)
    now.launch(slow, signal=event)
    other.reset_event(event)
    other.synchronize(timeout=30)
    now.launch(slow)
    now.copy(result, np.int32([4]), signal=event)
    event.wait(timeout=30)
    expect(result, 4)


def test_a_reset_keeps_its_place_in_a_list_that_is_out_of_order(ctx, run, slow):
    event = ctx.event()
    with run(in_order=False) as commands:
        commands.launch(slow, signal=event)
        commands.reset_event(event)
        commands.signal(event)
    event.wait(timeout=30)
    assert event.done


@pytest.mark.executes
def test_out_of_order_a_later_command_says_nothing_of_an_earlier_one(ctx):
    gate, done, data = ctx.event(), ctx.event(), ctx.alloc(2, np.int32)
    now = ctx.immediate_list(in_order=False)
    now.fill(data[:1], 1, wait=gate)
    now.fill(data[1:], 2, signal=done)
    done.wait(timeout=30)
    with pytest.raises(l0py.ArgumentError, match="can't be reset"):
        gate.reset()
    gate.signal()
    expect(data, [1, 2])


@pytest.mark.executes
def test_of_two_lists_in_one_execution_only_the_held_one_cannot_be_reset(ctx):
    first, second, done, gate = ctx.command_list(), ctx.command_list(), ctx.event(), ctx.event()
    first.signal(done)
    second.wait(gate)
    fence = ctx.queue().execute(first, second)
    done.wait(timeout=30)
    first.reset()
    with pytest.raises(l0py.ArgumentError, match="in flight"):
        second.reset()
    gate.signal()
    fence.wait(timeout=30)
    second.reset()


@pytest.mark.executes
def test_an_unrelated_gate_does_not_stop_an_event_from_being_reused(ctx, now, slow):
    event, gate, commands, queue = ctx.event(), ctx.event(), ctx.command_list(), ctx.queue()
    commands.launch(slow, signal=event)
    queue.execute(commands)
    now.wait(gate)
    ctx.immediate_list().signal(event)
    gate.signal()
    event.wait(timeout=30)
    assert event.done
