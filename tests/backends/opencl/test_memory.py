import numpy as np
import pytest
from support import kernel_path, machine_lacks, run_child

import l0py
from l0py.backends.opencl._device import Device
from l0py.core.device._device import new_device

pytestmark = pytest.mark.stack("opencl", "pocl")


@pytest.fixture
def plain(device, monkeypatch):
    """A context on the same CPU that treats it as it would a GPU."""
    monkeypatch.setenv("_L0PY_PLAIN_BUFFERS", "1")
    with l0py.Context(new_device(Device(device._native.cl), "opencl", device.selector)) as context:
        yield context


@pytest.fixture(params=["ctx", "plain"])
def either(request):
    return request.getfixturevalue(request.param)


def add(ctx, x, y, **sizes):
    saxpy = ctx.load_module(kernel_path("saxpy")).kernel("saxpy")
    commands = ctx.immediate_list()
    commands.launch(saxpy, x, y, 1.0, y.shape[0], **(sizes or {"global_size": y.shape[0]}))
    commands.synchronize()


def test_a_cpu_fills_and_computes_in_any_host_memory_at_any_offset(ctx):
    array = np.zeros(100_003, np.float32)
    borrowed = ctx.from_address(array.ctypes.data, array.shape, array.dtype, owner=array)
    commands = ctx.immediate_list()
    commands.fill(borrowed[1:-1], 1.5)
    commands.synchronize()
    add(ctx, borrowed[1:4], borrowed[5:8])
    assert array.tolist() == [0, *[1.5] * 4, *[3] * 3, *[1.5] * 99_994, 0]


def test_plain_buffers_claim_no_feature_that_needs_addresses(plain):
    assert not plain.device.features & {"host_memory", "shared_memory", "addresses", "global_variables"}
    with pytest.raises(l0py.UnsupportedError):
        plain.alloc(4, np.uint8, "shared")
    with pytest.raises(l0py.ArgumentError):
        plain.from_address(np.zeros(4).ctypes.data, 4, np.float64)


def test_aligned_slices_of_a_plain_buffer_are_arguments(plain):
    data = np.arange(1024, dtype=np.float32)
    buffer = plain.from_numpy(data)
    for start in (256, 512, 256):
        add(plain, buffer[768:], buffer[start : start + 100])
        data[start : start + 100] += data[768:868]
    assert (buffer.numpy() == data).all()


def test_a_misaligned_slice_is_refused_and_leaves_nothing_in_the_list(plain):
    saxpy = plain.load_module(kernel_path("saxpy")).kernel("saxpy")
    buffer, never = plain.alloc(64, np.float32), plain.event()
    commands = plain.immediate_list()
    with pytest.raises(l0py.UnsupportedError, match="starts at byte 4 "):
        commands.launch(saxpy, buffer, buffer[1:], 1.0, 1, global_size=1, wait=never)
    commands.fill(buffer, 2.0)
    commands.synchronize(timeout=20)
    assert (buffer.numpy() == 2).all()


def test_copies_and_fills_take_any_offset(either):
    a, b = either.from_numpy(np.arange(99, dtype=np.int16)), either.alloc(99, np.int16)
    out = np.zeros(9, np.int16)
    commands = either.immediate_list()
    commands.fill(b, -1)
    commands.fill(b[1:3], 258)
    commands.copy(b[3:6], a[7:10])
    commands.copy(b[6:8], np.int16([40, 41]))
    commands.copy(out, b[1:10])
    commands.synchronize()
    assert out.tolist() == [258, 258, 7, 8, 9, 40, 41, -1, -1]


def test_regions_go_in_across_and_out(either):
    source, out = np.arange(4 * 5 * 6, dtype=np.int32).reshape(4, 5, 6), np.zeros((3, 4, 9), np.int32)
    a, b = either.alloc((5, 7, 8), np.int32), either.alloc((3, 6, 5), np.int32)
    commands = either.immediate_list()
    commands.copy_region(a, source, (2, 3, 4), dst_origin=(3, 4, 4), src_origin=(1, 2, 1))
    commands.copy_region(b, a, (2, 3, 4), dst_origin=(1, 3, 1), src_origin=(3, 4, 4))
    commands.copy_region(out, b, (2, 3, 4), dst_origin=(0, 1, 5), src_origin=(1, 3, 1))
    commands.synchronize()
    expected = np.zeros_like(out)
    expected[:2, 1:, 5:] = source[1:3, 2:, 1:5]
    assert (out == expected).all()


def test_a_region_may_cross_multiples_of_its_pitch(plain):
    source = np.arange(3 + 5 * 7, dtype=np.int32)
    a, b = plain.from_numpy(source)[3:].reshape(5, 7), plain.from_numpy(np.zeros(40, np.int32))
    out, commands = np.zeros((3, 5), np.int32), plain.immediate_list()
    commands.copy_region(b[4:].reshape(6, 6), a, (3, 5), dst_origin=(2, 1), src_origin=(1, 2))
    commands.copy_region(out, b[4:].reshape(6, 6), (3, 5), src_origin=(2, 1))
    commands.synchronize()
    assert (out == source[3:].reshape(5, 7)[1:4, 2:]).all()
    assert b.numpy().sum() == out.sum()


@pytest.mark.parametrize("count", [1, 256, 257, 5000])
@pytest.mark.parametrize("value", [0, 1 + 2j])
def test_a_pattern_wider_than_the_runtime_takes_still_fills(plain, count, value):
    plain.device._native.widest_fill = 4
    buffer, commands = plain.from_numpy(np.full(count + 2, 7, np.complex128)), plain.immediate_list()
    assert commands.engine.max_fill_pattern_size == 4
    commands.fill(buffer[1:-1], value, signal=(done := plain.event()))
    done.wait(timeout=30)
    assert buffer.numpy().tolist() == [7, *[value] * count, 7]


@pytest.mark.l0py_requires("images")
@pytest.mark.parametrize("shape", [(9,), (3, 5), (2, 3, 5)])
def test_images_go_through_buffers(either, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 4), np.uint8)
    first, second, out = either.image(shape), either.image(shape), either.alloc(pixels.shape, np.uint8)
    commands = either.immediate_list()
    commands.copy(first, either.from_numpy(pixels))
    commands.copy(second, first)
    commands.copy(out, second)
    assert (out.numpy() == pixels).all()


@pytest.mark.parametrize("groups", [0, 3])
def test_an_indirect_launch_reads_its_counts_when_it_runs(either, groups):
    saxpy = either.load_module(kernel_path("saxpy")).kernel("saxpy")
    x, y = either.from_numpy(np.ones(64, np.float32)), either.from_numpy(np.zeros(64, np.float32))
    counts = either.from_numpy(np.ones(4, np.uint32))
    commands = either.command_list()
    commands.fill(counts[1:2], groups)
    commands.launch(saxpy, x, y, 1.0, 64, groups=counts[1:], group_size=8)
    either.queue().execute(commands).wait()
    assert y.numpy().sum() == groups * 8


def test_allocations_beyond_the_devices_memory_fail_at_once_and_are_given_back(ctx, device):
    half = device.memory_size // 2 + 1
    with ctx.alloc(half, np.uint8), pytest.raises(l0py.OutOfMemoryError, match="bytes were left"):
        ctx.alloc(half, np.uint8)
    assert ctx.alloc(half, np.uint8).nbytes == half


def test_a_kernel_reaches_past_4_gb(ctx, device):
    if device.memory_size < 6 << 30:
        machine_lacks("6 GB of memory")
    code = l0py.compile_source("kernel void poke(global uchar* p, ulong at) { p[at] = 7; }")
    buffer = ctx.alloc((4 << 30) + 9, np.uint8)
    ctx.immediate_list().launch(ctx.load_module(code).kernel("poke"), buffer, (4 << 30) + 8, global_size=1)
    assert buffer[-1:].numpy() == 7


@pytest.mark.stack("pocl")
@pytest.mark.parametrize("plain_buffers", ["0", "1"])
def test_two_devices_share_a_context(plain_buffers):
    code = """
        import numpy as np, l0py
        from support import kernel_path
        first, second = l0py.devices("opencl")[:2]
        ctx = l0py.Context([first, second])
        x, y = ctx.from_numpy(np.ones(64, np.float32)), ctx.alloc(64, np.float32, device=second)
        for cached in range(2):
            saxpy = ctx.load_module(kernel_path("saxpy"), device=second).kernel("saxpy")
        commands = ctx.immediate_list(device=second)
        commands.copy(y, x)
        commands.launch(saxpy, x, y, 2.0, 64, global_size=64)
        print(y.numpy().sum())
    """
    env = {"POCL_DEVICES": "cpu cpu", "_L0PY_PLAIN_BUFFERS": plain_buffers}
    assert run_child(code, env).stdout == "192.0\n"


def test_a_pool_lends_plain_buffers_whose_slices_reach_kernels(plain):
    pool, commands, handles = plain.pool(), plain.immediate_list(), set()
    add = plain.load_module(kernel_path("arguments")).kernel("add")
    for amount in 1, 2:
        with pool.alloc(2048, np.int32) as data:
            commands.fill(data, 0)
            commands.launch(add, data[1024:], amount, global_size=1024)
            assert data.numpy().tolist() == [0] * 1024 + [amount] * 1024
            handles.add(data.handle)
        commands.synchronize()
    assert len(handles) == 1
