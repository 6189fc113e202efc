"""A launch takes a short way once its list holds the kernel and the buffers. That must change nothing.

Most tests here make one launch on a new list and on a warm one, and compare what came of the two.
"""

import contextlib
import json
import warnings
import weakref

import numpy as np
import pytest
from support import EXECUTES, expect, kernel_path

import l0py
from l0py.raw import ze

ONE = {"groups": 1, "group_size": 1}
SETTLED = 258  # After so many launches, a bound kernel has its own handle, and its list holds that.
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
LARGEST_FLOAT = float(np.finfo(np.float32).max)


def zeros(ctx, count, dtype=np.int32):
    return ctx.from_numpy(np.zeros(count, dtype))


def attempt(commands, *arguments, **options):
    """Launches, and returns the refusal and the warnings as text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            commands.launch(*arguments, **options)
        except l0py.Error as error:
            return [f"{type(error).__name__}: {error}"]
    return [f"{warning.category.__name__}: {warning.message}" for warning in caught]


def with_lists(sizes):
    """The same sizes in a form that the short way leaves alone."""
    return {
        name: {int: lambda size: [size], tuple: list}.get(type(value), lambda size: size)(value)
        for name, value in sizes.items()
    }


@pytest.fixture
def compare(run):
    """Launches with `arguments` on a new list, and on one that has launched with `usual`.

    It returns the messages and the contents of the first argument, which are the same for both.
    """

    def compare(kernel, usual, arguments, sizes=ONE, usual_sizes=ONE):
        out, outcomes = usual[0], []
        for is_warm in (False, True):
            with run() as commands:
                if is_warm:
                    commands.launch(kernel, *usual, **usual_sizes)
                commands.fill(out, 7)
                messages = attempt(commands, kernel, *arguments, **sizes)
            outcomes.append((messages, out.numpy().tobytes() if EXECUTES else None))
        assert outcomes[1] == outcomes[0], (arguments, sizes)
        return outcomes[0][0]

    return compare


def test_integers_at_and_beyond_their_ranges(ctx, kernels, compare):
    out, kernel = zeros(ctx, 8, np.int64), kernels("integers")
    usual = (out, *[1] * 8)
    for end, step in (("min", -1), ("max", 1)):
        values = [int(getattr(np.iinfo(type_), end)) for type_ in INTEGERS]
        values[7] = min(values[7], 2**63 - 1)  # The largest that the short way takes.
        assert not compare(kernel, usual, (out, *values))
        expect(out, values)
        for index, type_ in enumerate(INTEGERS):
            beyond = [*values[:index], int(getattr(np.iinfo(type_), end)) + step, *values[index + 1 :]]
            assert "out of its range" in compare(kernel, usual, (out, *beyond))[0]
    assert not compare(kernel, usual, (out, *[np.int32(127)] * 7, 2**64 - 1))
    expect(out, [127] * 7 + [-1])
    assert "b is" in compare(kernel, usual, (out, *[np.int32(-1)] * 8))[0]


def test_floats_and_numbers_of_the_other_kind(ctx, kernels, compare):
    out, kernel = zeros(ctx, 2, np.float32), kernels("scalars")
    usual = (out, 1.0, 1)
    for value in (-0.0, 0.1, 1e-50, -LARGEST_FLOAT, np.inf, np.nan, np.float32(1.5), np.float64(0.1), 3):
        assert not compare(kernel, usual, (out, value, np.int32(-5)))
        expect(out, np.float32([value, -5]))
    for values in ((1e39, 1), (1.0, 1.0), (1.0, np.float32(1)), (None, 1), (1.0, out), (1.0,), (1.0, 1, 1)):
        assert compare(kernel, usual, (out, *values))


@pytest.mark.parametrize(
    ("sizes", "groups", "group_size"),
    [
        ({"groups": (2, 3), "group_size": 4}, (2, 3, 1), (4, 1, 1)),
        ({"groups": 2, "group_size": (1, 2, 3)}, (2, 1, 1), (1, 2, 3)),
        ({"global_size": (8, 6, 2), "group_size": (4, 2)}, (2, 3, 2), (4, 2, 1)),
        ({"global_size": (9, 4), "group_size": (4, 4), "round_up": True}, (3, 1, 1), (4, 4, 1)),
        ({"global_size": 1, "group_size": (2, 2, 2), "round_up": True}, (1, 1, 1), (2, 2, 2)),
        ({"global_size": 9, "group_size": 4, "round_up": 1}, (3, 1, 1), (4, 1, 1)),
        ({"groups": (2, 0), "group_size": 1}, (7, 7, 7), (7, 7, 7)),
        ({"global_size": 0, "group_size": 1}, (7, 7, 7), (7, 7, 7)),
    ],
)
def test_sizes_arrive(ctx, kernels, compare, sizes, groups, group_size):
    out = zeros(ctx, 6)
    assert not compare(
        kernels("sizes"), (out,), (out,), sizes, {"groups": (2, 2, 2), "group_size": (2, 2, 2)}
    )
    expect(out, groups + group_size)


def test_wrong_sizes_are_refused(ctx, kernels, compare):
    out, kernel, limits = zeros(ctx, 6), kernels("sizes"), ctx.device.compute_properties
    most = kernel.properties.max_group_size
    assert not compare(kernel, (out,), (out,), {"groups": 1, "group_size": most})
    for sizes in (
        {"group_size": 1},
        {"groups": 1},
        {"groups": 1, "global_size": 1, "group_size": 1},
        {"groups": 1, "group_size": 1, "round_up": True},
        {"global_size": 9, "group_size": 4},
        {"global_size": 9, "group_size": 4, "round_up": False},
        {"global_size": 4, "group_size": (4, 2)},
        *({"groups": groups, "group_size": 1} for groups in (-1, (), (1, 1, 1, 1), 1.0, 2**32 + 1)),
        {"groups": (1, 1, limits.max_groups[2] + 1), "group_size": 1},
        *({"groups": 1, "group_size": size} for size in (0, most + 1, (most, 2), 2**32 + 1)),
        {"groups": 1, "group_size": (1, 1, limits.max_group_shape[2] + 1)},
    ):
        assert compare(kernel, (out,), (out,), sizes)[0].startswith("ArgumentError"), sizes


def test_more_work_items_than_32_bits_count_are_warned_of_each_time(ctx, kernels):
    out, kernel = zeros(ctx, 6), kernels("sizes")
    warm = ctx.command_list()  # It is never executed.
    warm.launch(kernel, out, **ONE)
    for sizes in (
        {"groups": 2**31, "group_size": 2},
        {"global_size": 2**32 - 1, "group_size": 2, "round_up": True},
    ):
        first = attempt(ctx.command_list(), kernel, out, **with_lists(sizes))
        warm.launch(kernel, out, **ONE)
        assert attempt(warm, kernel, out, **sizes) == first


def test_a_required_group_size_is_taken_and_no_other(ctx, kernels, compare):
    out, kernel, usual = zeros(ctx, 2), kernels("fixed_group"), {"groups": 1}
    for sizes in (usual, {"global_size": (16, 2)}, {"global_size": 3, "round_up": True}):
        assert not compare(kernel, (out,), (out,), sizes, usual)
        expect(out, [16, 2])
    for sizes in ({"groups": 1, "group_size": 16}, {"groups": 1, "group_size": (2, 16)}, {"global_size": 16}):
        assert compare(kernel, (out,), (out,), sizes, usual)


def test_a_suggested_group_size_serves_only_its_own_global_size(ctx, kernels, run):
    kernel, out = kernels("sizes"), zeros(ctx, (8, 6))
    asked = [(96, None), (96, None), ((96, 5), None), (7, None), (7, True), (8, None), (7, None), (7, None)]
    expected = []
    for total, round_up in asked:
        size = kernel.suggest_group_size(total, round_up=bool(round_up))
        expected.append([*-(-np.array([*np.ravel(total), 1, 1][:3]) // size), *size])
    with run() as commands:
        for row, (total, round_up) in enumerate(asked):
            commands.launch(kernel, out[row], global_size=total, round_up=round_up)
    expect(out, expected)


def test_local_memory(ctx, kernels, compare):
    data, kernel = zeros(ctx, 8), kernels("reverse_groups")
    usual, sizes = (data, l0py.Local(4)), {"groups": 1, "group_size": 8}
    assert not compare(kernel, usual, (data, l0py.Local(8, np.int32)), sizes)
    too_large = l0py.Local(ctx.device.compute_properties.local_memory_size + 1)
    for wrong in (too_large, l0py.Local.__new__(l0py.Local), None, 32, data):
        assert compare(kernel, usual, (data, wrong), sizes)


def test_none_and_buffers_take_turns(ctx, kernels, run):
    kernel, out, raw = kernels("pointees"), zeros(ctx, (4, 4)), zeros(ctx, 4, np.uint16)
    given = [(raw, raw, None, None), (None, raw, raw, None), (None, None, None, None), (raw, None, raw, None)]
    with run() as commands:
        for row, buffers in enumerate(given):
            commands.launch(kernel, out[row], *buffers, **ONE)
    expect(out, [[buffer is None for buffer in buffers] for buffers in given])


def test_each_view_of_held_memory_is_checked_for_itself(ctx, kernels, compare):
    data, kernel = zeros(ctx, 4), kernels("add")
    usual, closed = (data, 1), data[:]
    closed.close()
    assert not compare(kernel, usual, (data[2:], 3))
    expect(data, [7, 7, 10, 7])
    for wrong, problem in (
        (data.view(np.float32), "got a float32 buffer"),
        (data.view(np.uint8)[1:9].view(np.int32), "multiple of 4 bytes"),
        (closed, "closed Buffer"),
        (np.zeros(4, np.int32), "NumPy array"),
        (l0py.Local(4), "It takes a Buffer"),
    ):
        assert problem in compare(kernel, usual, (wrong, 1))[0]


@pytest.mark.l0py_requires("addresses")
def test_a_read_only_buffer_is_warned_of_each_time(ctx, kernels, run):
    owner = zeros(ctx, 1)
    fixed = ctx.from_address(owner.address, 1, np.int32, owner=owner, readonly=True)
    with run() as commands:
        first, second = (attempt(commands, kernels("add"), fixed, 1, **ONE) for _ in range(2))
    assert second == first
    assert "read-only buffer" in first[0]


def test_options_that_the_short_way_lacks_still_apply(ctx, kernels, run):
    data, kernel, event = zeros(ctx, 2), kernels("add"), ctx.event()
    with run() as commands:
        commands.launch(kernel, data, 1, **ONE)
        assert "uses takes" in attempt(commands, kernel, data, 1, uses=[1], **ONE)[0]
        assert "wait takes" in attempt(commands, kernel, data, 1, wait=1, **ONE)[0]
        assert "no option" in attempt(commands, kernel, data, 1, sizes=1, **ONE)[0]
        shifted = not attempt(commands, kernel, data, 5, global_offset=1, **ONE)
        commands.launch(kernel, data, 1, **ONE)
        commands.launch(kernel, data, 1, signal=event, **ONE)
    event.wait(timeout=30)
    assert shifted == ("global_offset" in ctx.device.features)
    expect(data, [3, 5 * shifted])


@pytest.fixture(params=["plain", "bound"])
def warm(request, ctx):
    """`warm(commands)` repeats a launch that adds 1 to `warm.data`, and returns a function for one more."""

    def warm(commands):
        if request.param == "plain":
            arguments, sizes = (warm.launched, warm.data, 1), ONE
        else:
            arguments, sizes = (warm.launched,), {}
        for _ in range(warm.count):
            commands.launch(*arguments, **sizes)
        return lambda **events: commands.launch(*arguments, **sizes, **events)

    warm.data, warm.kernel = zeros(ctx, 1), ctx.load_module(kernel_path("arguments")).kernel("add")
    warm.launched = warm.kernel if request.param == "plain" else warm.kernel.bind(warm.data, 1, **ONE)
    warm.count = 2 if request.param == "plain" else SETTLED
    yield warm
    vars(warm).clear()


def test_a_closed_kernel_or_list_is_refused(run, warm):
    with run() as commands:
        again = warm(commands)
    commands.close()
    with pytest.raises(l0py.ClosedError, match="List is closed"):
        again()
    with run() as commands:
        again = warm(commands)
        warm.launched.close()
        with pytest.raises(l0py.ClosedError, match="Kernel is closed"):
            again()
    expect(warm.data, 2 * warm.count)


def test_a_sealed_list_is_refused_and_a_reset_one_starts_afresh(ctx, warm):
    commands, queue = ctx.command_list(), ctx.queue()
    again = warm(commands)
    queue.execute(commands).wait(timeout=30)
    with pytest.raises(l0py.ArgumentError, match="seals it"):
        again()
    commands.reset()
    again()
    again()
    queue.execute(commands).wait(timeout=30)
    expect(warm.data, warm.count + 2)


def test_a_list_that_is_encoded_again_has_every_launch(ctx, warm):
    commands, queue, event = ctx.command_list(), ctx.queue(), ctx.event()
    again = warm(commands)
    again(signal=event)
    warm(commands)
    warm.launched.close()
    warm.kernel.close()
    for _ in range(2):
        queue.execute(commands).wait(timeout=30)
    expect(warm.data, 2 * (2 * warm.count + 1))


@pytest.mark.executes
def test_a_launch_stays_behind_a_held_one(ctx, now, warm):
    event, again = ctx.event(), warm(now)
    now.fill(warm.data, 1000, wait=event)
    again()
    event.signal()
    expect(warm.data, 1001)


def test_a_trace_that_starts_midway_has_the_later_launches(run, warm, tmp_path):
    path = tmp_path / "trace.json"
    with contextlib.ExitStack() as stack, run() as commands:
        again = warm(commands)
        stack.enter_context(l0py.trace(path))
        again()
        again()
    events = json.loads(path.read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] != "M"] == ["add", "add"]


@pytest.mark.stack("cpu-driver")
def test_what_other_code_sets_on_a_handle_is_set_anew(run, warm):
    with run() as commands:
        again = warm(commands)
        for _ in range(2):
            ze.zeKernelSetGroupSize(warm.launched.handle, 2, 1, 1)
            again()
    expect(warm.data, warm.count + 2)


@pytest.mark.stack("cpu-driver")
def test_a_launch_that_the_driver_refuses_is_left_out(ctx, run, warm, l0py_cpu_driver):
    with run() as commands:
        again = warm(commands)
        l0py_cpu_driver.fail("zeCommandListAppendLaunchKernel")
        with pytest.raises(l0py.OutOfMemoryError, match="zeCommandListAppendLaunchKernel"):
            again()
        again()
        again(signal=ctx.event())  # A recorded list is then encoded again, from what the host has kept.
    expect(warm.data, warm.count + 2)


@pytest.mark.stack("cpu-driver")
@pytest.mark.parametrize("function", ["zeKernelSetArgumentValue", "zeKernelSetGroupSize"])
def test_a_bound_launch_is_set_up_again_after_half_of_another(ctx, kernels, run, l0py_cpu_driver, function):
    data, kernel = zeros(ctx, 4), kernels("add")
    bound = kernel.bind(data, 1, **ONE)
    with run() as commands:
        commands.launch(bound)
        l0py_cpu_driver.fail(function, 2 if function == "zeKernelSetArgumentValue" else 1)
        with pytest.raises(l0py.OutOfMemoryError, match=function):
            commands.launch(kernel, data[2:], 100, groups=1, group_size=2)
        commands.launch(bound)
        commands.launch(kernel, data[2:], 100, groups=1, group_size=2)
    expect(data, [2, 0, 100, 100])


def test_two_bound_launches_of_one_kernel_take_turns_with_plain_ones(ctx, kernels, run):
    data, kernel, rounds = zeros(ctx, 6), kernels("add"), SETTLED + 2
    first, second = kernel.bind(data, 1, **ONE), kernel.bind(data[1:], 10, groups=1, group_size=2)
    with run() as commands:
        for _ in range(rounds):  # The first gets its own handle halfway, and the second near the end.
            commands.launch(first)
            commands.launch(second)
            commands.launch(kernel, data[3:], 100, groups=1, group_size=3)
            commands.launch(first)
    expect(data, rounds * np.array([2, 10, 10, 100, 100, 100]))


def test_a_settled_bound_launch_takes_no_more_arguments(now, ctx, kernels):
    bound = kernels("add").bind(zeros(ctx, 1), 1, **ONE)
    for _ in range(SETTLED):
        now.launch(bound)
    assert "takes only signal= and wait=" in attempt(now, bound, 1)[0]
    assert "takes only signal= and wait=" in attempt(now, bound, groups=2)[0]


@pytest.mark.l0py_requires("addresses")
def test_each_list_keeps_memory_that_two_launch_with_in_turn(ctx, kernels):
    class Owner:
        memory = zeros(ctx, 1)

    owner, kernel, lists = Owner(), kernels("add"), [ctx.command_list(), ctx.command_list()]
    data, alive = ctx.from_address(Owner.memory.address, 1, np.int32, owner=owner), weakref.ref(owner)
    for commands in lists:
        commands.launch(kernel, zeros(ctx, 1), 1, **ONE)
    for commands in lists * 2:
        commands.launch(kernel, data, 1, **ONE)
    del data, owner
    lists[0].reset()
    assert alive()
    ctx.queue().execute(lists[1]).wait(timeout=30)
    expect(Owner.memory, 2)
    lists[1].reset()
    assert not alive()
    del Owner.memory
