import numpy as np
import pytest
from support import kernel_path, pocl_cuda_lacks

from l0py.samples import ballot
from l0py.samples._common import run

pytestmark = pytest.mark.executes


def test_odd_and_even_items_form_two_sides_led_by_the_first_two(ctx):
    kernel = ballot.Ballot(ctx, 32)
    for count in (32, 16):
        items = np.arange(count, dtype=np.int32)
        reports = kernel.split(items % 2 == 0, items)
        assert reports["group_id"].tolist() == [1, 0] * (count // 2)
        assert reports["local_id"].tolist() == (items // 2).tolist()
        assert reports["is_leader"].tolist() == (items < 2).tolist()
        assert set(reports["group_range"]) == {2}
        assert set(reports["local_range"]) == {count // 2}


# Sums of these floats are exact in any order.
@pytest.mark.parametrize(
    ("name", "dtype", "low", "high"), [("ulong", "u8", 0, 2**64), ("float", "f4", -999, 999)]
)
@pocl_cuda_lacks("get_max_sub_group_size")
def test_header_agrees_with_numpy_for_every_size_and_shape(ctx, device, name, dtype, low, high):
    random = np.random.default_rng(1)
    for size in device.sub_group_sizes:
        kernel = ctx.load_module(kernel_path("ballot_groups"), sub_group_size=size).kernel(f"split_{name}")
        for shape in [(1, 1), (size - 1 or 1, 1), (size, 1), (2 * size + 1, 1), (size + 3, 2)]:
            count = 4 * shape[0] * shape[1]
            # One group each in which the predicate never, seldom, often and always holds.
            chances = np.tile(np.repeat([0, 0.3, 0.6, 1], shape[0]), shape[1])
            predicates = random.random(count) < chances
            values = random.integers(low, high, count, "i8" if low else "u8").astype(dtype)
            places, results = ctx.alloc((count, 8), np.int32), ctx.alloc((count, 5), dtype)
            inputs = ctx.from_numpy(predicates.view(np.uint8)), ctx.from_numpy(values)
            run(ctx, kernel.bind(places, results, *inputs, 37, groups=4, group_size=shape))
            check_sides(places.numpy(), results.numpy(), predicates, values, f"size {size}, group {shape}")


def check_sides(places, results, predicates, values, label):
    sides = np.column_stack([places[:, :2], predicates])
    for side in np.unique(sides, axis=0):
        members = np.flatnonzero((sides == side).all(axis=1))
        members = members[np.argsort(places[members, 2])]
        count, own = len(members), values[members]
        assert places[members, 3:].tolist() == [[side[2], 2, i, count, i == 0] for i in range(count)], label
        scan = own.cumsum(dtype=own.dtype)
        expected = np.broadcast_arrays(own[37 % count], scan, scan[-1], own.min(), own.max())
        np.testing.assert_array_equal(results[members].T, expected, err_msg=label)
