import inspect
from functools import partial

import numpy as np
import pytest
from safety import CpuDriver
from support import EXECUTES, expect, on_stack

import l0py


@pytest.mark.parametrize(
    ("sizes", "seen"),
    [
        ({"groups": 3, "group_size": 8}, [3, 1, 1, 8, 1, 1]),
        ({"groups": (2, 3), "group_size": [4, np.int64(2)]}, [2, 3, 1, 4, 2, 1]),
        ({"global_size": (8, 6, 4), "group_size": np.array([4, 2, 1])}, [2, 3, 4, 4, 2, 1]),
        ({"global_size": (9, 6, 3), "group_size": (4, 2, 2), "round_up": True}, [3, 3, 2, 4, 2, 2]),
    ],
)
def test_sizes_reach_the_kernel_x_first(ctx, kernels, run, sizes, seen):
    out = ctx.alloc(6, np.int32)
    with run() as commands:
        commands.launch(kernels("sizes"), out, **sizes)
    expect(out, seen)


@pytest.mark.parametrize("global_size", [(1000, 1, 1), (7, 13, 3), (65537, 1, 1)])
def test_without_a_group_size_the_suggestion_divides_the_global_size(ctx, kernels, now, global_size):
    out, size = ctx.alloc(6, np.int32), kernels("sizes").suggest_group_size(global_size)
    now.launch(kernels("sizes"), out, global_size=global_size)
    assert not np.any(np.mod(global_size, size))
    expect(out, [*np.floor_divide(global_size, size), *size])


@pytest.mark.parametrize("global_size", [(1, 1, 1), (65537, 1, 1), (101, 53, 1), (37, 13, 7)])
def test_round_up_covers_a_prime_size_with_groups_of_a_useful_size(ctx, kernels, now, global_size):
    out, size = ctx.alloc(6, np.int32), kernels("sizes").suggest_group_size(global_size, round_up=True)
    now.launch(kernels("sizes").bind(out, global_size=global_size, round_up=True))
    assert np.prod(size) >= min(16, np.prod(global_size))
    expect(out, [*-np.floor_divide(np.negative(global_size), size), *size])


@pytest.mark.parametrize("held", [False, True])
def test_a_global_offset_applies_to_its_own_launch_alone(ctx, kernels, run, held):
    kernel, out, gate = kernels("add_first_id"), ctx.zeros((6, 3), np.int64), ctx.event()
    counts, bound = (
        ctx.from_numpy(np.uint32([2, 1, 1])),
        kernel.bind(out[2], global_size=4, global_offset=(7, 8)),
    )
    with run() as commands:
        commands.wait([gate] * held)
        commands.launch(kernel, out[0], global_size=(4, 2, 2), global_offset=(1, 2, 1 << 31))
        commands.launch(kernel, out[1], groups=2, group_size=2)
        for _ in range(300):  # On the way, it moves to a kernel handle of its own.
            commands.launch(bound)
        commands.launch(kernel, out[3], groups=counts, group_size=2, global_offset=5)
        commands.launch(kernel, out[4], groups=1, group_size=2, global_offset=9, signal=ctx.event())
        commands.launch(kernel, out[5], global_size=4)
        gate.signal()
    expect(out, [[1, 2, 1 << 31], [0, 0, 0], [2100, 2400, 0], [5, 0, 0], [9, 0, 0], [0, 0, 0]])
    with pytest.raises(l0py.ArgumentError, match=r"goes to bind"):
        ctx.command_list().launch(bound, global_offset=1)


@pytest.mark.stack("cpu-driver")
def test_a_global_offset_is_taken_back_even_after_the_driver_has_failed_to(ctx, kernels, now):
    kernel, out = kernels("add_first_id"), ctx.zeros(3, np.int64)
    CpuDriver().fail("zeKernelSetGlobalOffsetExp", 2, 0x7FFFFFFE)
    now.launch(kernel, out, global_size=1, global_offset=5)
    assert CpuDriver().failed() == "zeKernelSetGlobalOffsetExp"
    now.launch(kernel, out, global_size=1)
    calls = CpuDriver().calls("zeKernelSetGlobalOffsetExp")
    now.launch(kernel, out, global_size=2)
    assert CpuDriver().calls("zeKernelSetGlobalOffsetExp") == calls
    expect(out, [5, 0, 0])


def test_a_launch_of_no_work_items_runs_nothing_but_still_waits_and_signals(ctx, kernels, run):
    kernel, out, gate = kernels("sizes"), ctx.zeros(6, np.int32), ctx.event()
    done = ctx.event(timestamp=True)
    with run() as commands:
        commands.launch(kernel, out, global_size=0)
        commands.launch(kernel, out, groups=0, group_size=4)
        commands.launch(kernel, out, groups=(3, 1, 0), group_size=4, global_offset=1)
        commands.launch(kernel.bind(out, global_size=(5, 0), round_up=True), wait=gate, signal=done)
        assert not done.done
        with pytest.raises(l0py.ArgumentError, match="takes 1 argument"):
            commands.launch(kernel, global_size=0)
        gate.signal()
    assert done.done
    if EXECUTES:  # Capture mode records no timestamps.
        assert 0 <= done.duration < 60
    expect(out, 0)


def test_a_required_group_size_is_the_default_and_the_only_one(ctx, kernels, now):
    out = ctx.alloc(2, np.int32)
    for sizes in ({"groups": 1}, {"global_size": (32, 2)}, {"global_size": 17, "round_up": True}):
        now.launch(kernels("fixed_group"), out, **sizes)
        expect(out, [16, 2])
    with pytest.raises(l0py.ArgumentError, match=r"requires group_size=\(16, 2\)"):
        now.launch(kernels("fixed_group"), out, groups=1, group_size=32)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({}, "either groups= or global_size="),
        ({"groups": 1, "global_size": 1}, "either groups= or global_size="),
        ({"groups": 4}, "give group_size="),
        ({"groups": 0, "group_size": 0}, "group_size is .* from 1 up"),
        ({"groups": (1, -1), "group_size": 1}, "from 0 up"),
        ({"groups": -(1 << 70), "group_size": 1}, "from 0 up"),
        ({"global_size": "0"}, "from 0 up"),
        ({"global_size": False}, "from 0 up"),
        ({"global_size": 1, "global_offset": -1}, "global_offset is .* from 0 up"),
        ({"global_size": 1, "global_offset": (0, 1 << 32)}, "global_offset is at most 4294967295"),
        ({"groups": 2.0, "group_size": 1}, "integers"),
        ({"groups": (), "group_size": 1}, "one to three"),
        ({"groups": (1, 1, 1, 1), "group_size": 1}, "one to three"),
        ({"groups": 1 << 32, "group_size": 1}, "too many"),
        ({"groups": 1 << 70, "group_size": 1}, "too many"),
        ({"groups": 1, "group_size": 1 << 20}, "at most"),
        ({"groups": 1, "group_size": (128, 128)}, "at most"),
        ({"groups": 1, "group_size": (1 << 32, 1 << 32)}, "at most"),
        ({"global_size": 100, "group_size": 32}, "Round 100 up to 128, as round_up=True does"),
        ({"groups": 1, "group_size": 1, "round_up": True}, "rounds global_size="),
        ({"groups": 1, "local_size": 1}, "no option 'local_size'"),
    ],
)
def test_wrong_sizes_say_what_would_be_right(ctx, kernels, now, sizes, message):
    with pytest.raises(l0py.ArgumentError, match=message):
        now.launch(kernels("sizes"), ctx.alloc(6, np.int32), **sizes)


@pytest.mark.stack("intel", "intel-2022")
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"groups": 1 << 24, "group_size": 256}, r"4294967296 work-items along x.*size\(0\) will return 0,"),
        ({"global_size": (1 << 32) + 64, "group_size": 64}, r"size\(0\) will return 64,"),
        ({"groups": (1, 1, (1 << 31) + 1), "group_size": (1, 1, 2)}, r"along z.*size\(2\) will return 2,"),
    ],
)
def test_a_global_size_that_the_driver_wraps_is_launched_with_a_warning(ctx, kernels, sizes, message):
    out, commands = ctx.alloc(6, np.int32), ctx.command_list()
    for launch in partial(commands.launch, kernels("sizes")), kernels("sizes").bind:
        with pytest.warns(RuntimeWarning, match=message) as caught:
            launch(out, **sizes)
        assert [warning.filename for warning in caught] == [__file__]


def test_a_global_size_that_the_driver_keeps_whole_gives_no_warning(ctx, kernels, recwarn):
    out, kernel = ctx.alloc(6, np.int32), kernels("sizes")
    kernel.bind(out, groups=(2**32 - 1) // 15, group_size=15)
    kernel.bind(out, groups=(1 << 30, 1 << 15), group_size=(2, 2))
    if on_stack("opencl", "pocl", "cpu-driver"):
        kernel.bind(out, groups=1 << 30, group_size=16)
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_launch_takes_keywords_built_at_run_time_and_documents_itself(ctx, kernels, now):
    out = ctx.alloc(6, np.int32)
    now.launch(kernels("sizes"), out, **{"_".join(["global", "size"]): 1})
    expect(out, 1)
    assert "group_size" in inspect.signature(now.launch).parameters
    for wrong in ((), ("sizes", out)):
        with pytest.raises(l0py.ArgumentError, match=r"Module\.kernel"):
            now.launch(*wrong)


def test_a_bound_launch_repeats_and_holds_what_it_uses(ctx, kernels, run):
    data = ctx.from_numpy(np.zeros(8, np.int32))
    with kernels("add") as add, data[:] as part:
        one, ten = add.bind(part, 1, groups=2, group_size=4), add.bind(part, 10, global_size=8)
    with run() as commands:
        for bound in (one, ten, one, one):
            commands.launch(bound)
        with pytest.raises(l0py.ArgumentError, match="only signal= and wait="):
            commands.launch(one, groups=1)
    expect(data, 13)


def test_bound_launches_stay_right_when_they_move_to_handles_of_their_own(ctx, kernels, run):
    a, b = (ctx.from_numpy(np.zeros(8, np.int32)) for _ in range(2))
    bound = [kernels("add").bind(a, 1, global_size=8), kernels("add").bind(b, 2, groups=2, group_size=4)]
    with run() as commands:
        for _ in range(300):
            for launch in bound:
                commands.launch(launch)
            commands.launch(kernels("add"), a, 10, global_size=8)
        bound.clear()
    expect(a, 3300)
    expect(b, 600)


def test_a_kernel_of_another_context_is_refused(device, kernels):
    with pytest.raises(l0py.ArgumentError, match="another context"):
        l0py.Context(device).command_list().launch(kernels("sizes"), None, global_size=1)


@pytest.mark.l0py_requires("indirect_launch")
def test_an_indirect_launch_reads_its_counts_when_it_executes(ctx, kernels, run):
    out, counts = ctx.alloc(6, np.int32), ctx.from_numpy(np.uint32([1, 1, 1]))
    with run() as commands:
        commands.launch(kernels("add"), counts.view(np.int32), 2, global_size=2)
        commands.launch(kernels("sizes"), out, groups=counts, group_size=4)
        with pytest.raises(l0py.ArgumentError, match="three uint32"):
            commands.launch(kernels("sizes"), out, groups=counts[:2], group_size=4)
    expect(out, [3, 3, 1, 4, 1, 1])


@pytest.mark.every_product
@pytest.mark.stack("intel-2022:pvc", "intel-2022:acm-g10")
def test_counts_in_shared_memory_are_refused_where_the_driver_would_hang(ctx, kernels, now):
    with pytest.raises(l0py.UnsupportedError, match="hangs"):
        now.launch(kernels("sizes"), None, groups=ctx.alloc(3, np.uint32, "shared"), group_size=4)


def test_a_cooperative_launch_is_bounded_by_what_fits_at_once(ctx, device, kernels, run):
    out, kernel = ctx.alloc(6, np.int32), kernels("sizes")
    if "cooperative_launch" not in device.features:
        with pytest.raises(l0py.UnsupportedError, match="cooperative launches"):
            ctx.command_list().launch(kernel, out, groups=1, group_size=32, cooperative=True)
        return
    most = kernel.max_cooperative_groups(out, group_size=32)
    with run(engine=next(group for group in device.queue_groups if group.cooperative)) as commands:
        commands.launch(kernel, out, groups=most, group_size=32, cooperative=True)
        with pytest.raises(l0py.ArgumentError, match=f"at most {most} groups"):
            commands.launch(kernel, out, groups=most + 1, group_size=32, cooperative=True)
    expect(out, [most, 1, 1, 32, 1, 1])


@pytest.mark.every_product
@pytest.mark.l0py_requires("large_allocations")
def test_a_kernel_reaches_beyond_4_gb(ctx, kernels, now, monkeypatch):
    built = []
    build = l0py.core.program._built_module.BuiltModule._build
    monkeypatch.setattr(
        l0py.core.program._built_module.BuiltModule, "_build", lambda self: built.append(self) or build(self)
    )
    with ctx.alloc((4 << 30) + 4096, np.uint8) as large:
        now.fill(large[:16], 0)
        for value in (6, 7):
            now.launch(kernels("poke"), large, (1 << 32) + 5, value, global_size=1)
        expect(large[(1 << 32) + 5], 7)
        expect(large[:16], 0)
    if on_stack("hardware"):
        return  # Its product decides on the flag, and the results above show whether that was right.
    needs_flag = ctx.device.backend == "level_zero" and not on_stack(
        *(f"intel:{product}" for product in ("pvc", "bmg-g21", "lnl-m", "nvl-p"))
    )
    assert [program.options.strip() for program in built] == [
        "-ze-opt-greater-than-4GB-buffer-required"
    ] * needs_flag
