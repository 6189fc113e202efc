import gc

import ml_dtypes
import numpy as np
import pytest
from support import expect

import l0py

KINDS = [
    "device",
    pytest.param("host", marks=pytest.mark.l0py_requires("host_memory")),
    pytest.param("shared", marks=pytest.mark.l0py_requires("shared_memory")),
]
RECORD = np.dtype([("tag", "i1"), ("weights", "f4", 3)], align=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float64, ml_dtypes.bfloat16, RECORD])
def test_an_array_comes_back_as_it_went_in(ctx, kind, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    buffer = ctx.from_numpy(array, kind)
    assert (buffer.shape, buffer.dtype, buffer.nbytes, buffer.kind) == (
        array.shape,
        dtype,
        array.nbytes,
        kind,
    )
    assert (len(buffer), buffer.size, buffer.ndim, buffer.device) == (2, 24, 3, ctx.device)
    expect(buffer, array)


@pytest.mark.parametrize(
    "array",
    [np.arange(12).reshape(3, 4).T, np.arange(9)[::-2], np.arange(4, dtype=">f4"), np.float32(3), [], [1, 2]],
    ids=["transposed", "strided", "byte-swapped", "scalar", "empty", "list"],
)
def test_from_numpy_keeps_the_values_of_any_layout(ctx, array):
    buffer = ctx.from_numpy(array)
    assert buffer.shape == np.shape(array)
    assert buffer.dtype.isnative
    expect(buffer, array)


@pytest.mark.parametrize("key", [np.s_[1:3], np.s_[-1], np.s_[2, 1:], np.s_[1, 2, 3], np.s_[...], np.s_[4:2]])
def test_a_contiguous_part_shares_the_memory(ctx, now, key):
    array = np.arange(4 * 3 * 32, dtype=np.int32).reshape(4, 3, 32)
    buffer = ctx.from_numpy(array)
    expect(buffer[key], array[key])
    now.fill(buffer[key], -1)
    array[key] = -1
    expect(buffer, array)


@pytest.mark.parametrize("key", [np.s_[::2], np.s_[:, 1], [0, 1], True, "x", np.s_[::-1]])
def test_a_part_that_is_not_contiguous_is_refused(ctx, key):
    with pytest.raises(l0py.ArgumentError, match=r"contiguous|integers and slices"):
        ctx.alloc((4, 4), np.int32)[key]


def test_view_and_reshape_reinterpret_in_place(ctx):
    array = np.arange(8, dtype=np.float32)
    buffer = ctx.from_numpy(array)
    expect(buffer.reshape(2, -1).view(np.uint16), array.reshape(2, 4).view(np.uint16))
    with pytest.raises(l0py.ArgumentError, match="multiple of 8 bytes"):
        buffer[:3].view(np.float64)
    with pytest.raises(l0py.ArgumentError, match="reshaped"):
        buffer.reshape(3, 3)
    with pytest.raises(IndexError):
        buffer[8]


@pytest.mark.l0py_requires("addresses")
def test_addresses_are_aligned_and_follow_slices(ctx):
    buffer = ctx.alloc(100, np.float32, alignment=4096)
    assert buffer.address % 4096 == 0
    assert buffer[10:].address == buffer.address + 40


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_numpy_view_shares_the_memory_and_outlives_everything(device, kind, dtype):
    with l0py.Context(device) as ctx, ctx.alloc((2, 8), dtype, kind) as buffer:
        view = np.asarray(buffer[1])
        assert view.ctypes.data == buffer.address + view.nbytes
        assert not np.shares_memory(view, np.array(buffer))
    del ctx, buffer
    gc.collect()
    view[:] = 3
    assert view.tolist() == [3] * 8


@pytest.mark.l0py_requires("host_memory")
def test_the_buffer_protocol_gives_shape_and_format(ctx):
    with ctx.from_numpy(np.arange(6, dtype=np.int16).reshape(2, 3), "host") as buffer:
        view = memoryview(buffer)
    assert (view.format, view.tolist(), view.readonly) == ("h", [[0, 1, 2], [3, 4, 5]], False)


@pytest.mark.l0py_requires("shared_memory")
def test_records_that_end_in_padding_have_a_numpy_view(ctx):
    dtype = np.dtype({"names": ["a"], "formats": ["f4"], "itemsize": 64})
    view = np.asarray(ctx.alloc(3, dtype, "shared"))
    assert (view.dtype, view.strides) == (dtype, (64,))


def test_device_memory_has_no_host_view(ctx):
    buffer = ctx.alloc(4, np.float32)
    with pytest.raises(l0py.ArgumentError, match=r"numpy\(\)"):
        np.asarray(buffer)
    with pytest.raises(BufferError):
        memoryview(buffer)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1, "f4"), "negative"),
        (((2, -2), "f4"), "negative"),
        ((2.5, "f4"), "integer"),
        (((1 << 40, 1 << 40), "f4"), "address space"),
        ((1 << 62, "f4"), "address space"),
        ((4, object), "can't hold"),
        ((4, None), "can't hold"),
        ((4, ">i4"), "byte-swapped"),
        ((4, "nonsense"), "not a NumPy dtype"),
        ((4, "f4", "managed"), '"device", "host" or "shared"'),
    ],
)
def test_a_wrong_allocation_is_explained(ctx, arguments, message):
    with pytest.raises(l0py.ArgumentError, match=message):
        ctx.alloc(*arguments)


@pytest.mark.parametrize("kind", KINDS)
def test_an_allocation_beyond_the_memory_fails_and_the_context_goes_on(ctx, kind):
    with pytest.raises(l0py.OutOfMemoryError, match=f"{1 << 50:,} bytes"):
        ctx.alloc(1 << 50, np.uint8, kind)
    expect(ctx.from_numpy([1, 2], kind), [1, 2])


@pytest.mark.executes
def test_numpy_waits_for_the_work_that_uses_the_buffer_and_for_no_other(ctx, now):
    early, late, gate = ctx.alloc(4, np.int32), ctx.alloc(4, np.int32), ctx.event()
    now.fill(early, 1)
    now.fill(late, 2, wait=gate)
    expect(early.numpy(timeout=10), 1)
    with pytest.raises(TimeoutError):
        late[1:].numpy(timeout=0.05)
    gate.signal()
    expect(late, 2)


@pytest.mark.l0py_requires("host_memory")
def test_records_that_end_in_padding_go_to_host_memory(ctx):
    array = np.ones(3, {"names": ["a"], "formats": ["f4"], "itemsize": 64})
    assert ctx.from_numpy(array, "host").numpy()["a"].tolist() == [1, 1, 1]


@pytest.mark.l0py_requires("addresses")
def test_alloc_takes_numpy_scalars_as_options(ctx):
    assert ctx.alloc(3, np.int8, np.str_("device"), alignment=np.int64(128)).address % 128 == 0


@pytest.mark.parametrize("kind", ["device", "host", "shared"])
def test_zeros_are_there_for_any_list_as_soon_as_the_call_returns(ctx, now, kind):
    record = np.dtype([("a", "u1"), ("b", "f8")], align=True)
    for shape, dtype in [((3, 5), np.float32), ((), np.int16), (7, record), ((2, 0), np.int64)]:
        with ctx.alloc(shape, dtype, kind) as earlier:  # An allocator is likely to hand this out again.
            now.fill(earlier.reshape(earlier.size).view(np.uint8), 255)
            now.synchronize()
        zeros = ctx.zeros(shape, dtype, kind)
        assert (zeros.shape, zeros.dtype, zeros.kind) == (np.zeros(shape).shape, dtype, kind)
        seen = np.ones(zeros.nbytes, np.uint8)
        now.copy(seen, zeros)
        now.synchronize()
        expect(seen, 0)


@pytest.mark.every_product
@pytest.mark.parametrize("kind", ["device", "host", "shared"])
def test_an_empty_array_goes_through_every_call(ctx, kernels, run, kind):
    host = np.zeros((0, 3), np.int32)
    whole = ctx.zeros((2, 3), np.int32, kind)
    empties = [ctx.alloc((0, 3), np.int32, kind), ctx.from_numpy(host, kind), whole[2:], whole[1:1]]
    empties.append(empties[0].view(np.uint8).view(np.int32).reshape(3, 0).reshape(0, 3))
    if kind == "host":
        assert np.from_dlpack(empties[0]).shape == np.asarray(empties[0]).shape == (0, 3)
        empties.append(ctx.from_dlpack(np.from_dlpack(empties[1])))
    empties.append(ctx.from_dlpack(empties[0]))
    with run() as commands:
        for empty in empties:
            commands.copy(empty, host)
            commands.copy(empties[1], empty)
            commands.copy(host, empty)
            commands.copy_region(empty, whole, (0, 3))
            commands.fill(empty, 1)
            commands.launch(kernels("add"), empty, 1, global_size=empty.size)
    assert [(empty.numpy().shape, empty.dtype) for empty in empties] == [((0, 3), np.int32)] * len(empties)
    expect(whole, 0)


@pytest.mark.executes
def test_a_buffer_of_one_element_gives_its_value_once_the_work_on_it_is_done(ctx, now):
    flags, gate = ctx.zeros((2, 1), np.int32), ctx.event()
    assert not flags[0]
    assert not ctx.from_numpy(np.float32(-0.0))
    now.fill(flags[1], 7, wait=gate)
    with pytest.raises(l0py.WaitTimeoutError):
        flags[1].item(timeout=0)
    gate.signal()
    assert flags[1]
    assert (flags[1].item(), type(flags[1, 0].item())) == (7, int)


@pytest.mark.stack("opencl")
@pytest.mark.parametrize("shape", [0, 2, (1, 0)])
def test_a_buffer_of_another_size_has_no_item_and_is_true_even_when_closed(ctx, shape):
    with ctx.zeros(shape, np.int32) as buffer:
        assert buffer
        with pytest.raises(l0py.ArgumentError, match="one element"):
            buffer.item()
    assert buffer
