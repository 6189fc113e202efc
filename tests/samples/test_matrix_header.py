"""<l0py/matrix.h>: the plain path, and the XMX path on an emulation of Intel's built-ins."""

from unittest import mock

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import kernel_path

from l0py.samples._common import groups_for, run

PRODUCTS = {
    "bfloat16_bfloat16": (bfloat16, bfloat16, bfloat16),
    "half_half": (np.float16, np.float16, np.float16),
    "char_char": (np.int8, np.int8, np.int32),
    "char_uchar": (np.int8, np.uint8, np.int32),
    "uchar_char": (np.uint8, np.int8, np.int32),
    "uchar_uchar": (np.uint8, np.uint8, np.int32),
}
SEEN = ("undefined", "products", "reads", "transforms", "transposes", "writes")
ALL_BLOCKS = {"reads", "transforms", "writes"}
# The shape (m, n, k), how the matrices are stored, the first tile's corner, and the block operations used.
CASES = {
    "aligned": ((19, 68, 72), {}, (0, 0, 0), ALL_BLOCKS),
    "column_major": ((9, 68, 72), {"transposed": True}, (0, 0, 0), {"transposes"}),
    "negative_corner": ((19, 68, 72), {}, (-3, -4, -8), ALL_BLOCKS),
    "odd_corner": ((9, 68, 72), {}, (0, -1, -1), None),
    "odd_width": ((9, 67, 71), {}, (0, 0, 0), None),
    "odd_pitch": ((9, 68, 72), {"gap": 8}, (0, 0, 0), set()),
    "odd_base": ((9, 68, 72), {"offset": 32}, (0, 0, 0), set()),
    "narrow": ((3, 12, 28), {}, (0, 0, 0), set()),
    "one_element": ((1, 1, 1), {}, (0, 0, 0), set()),
}


class Stored:
    """A matrix with a gap after each line, among values that spoil any product that they get into."""

    def __init__(self, ctx, values, transposed=False, gap=0, offset=0):
        lines = values.T if transposed else values
        stride = (groups_for(lines[0].nbytes + 1, 16) * 16 + gap) // values.itemsize
        self._place = transposed, offset // values.itemsize, stride, lines.shape
        self.whole = ctx.from_numpy(self.holding(values))
        self.buffer = self.whole[offset // values.itemsize :]
        self.layout = (*values.shape, *((1, stride) if transposed else (stride, 1)))

    def holding(self, values):
        transposed, first, stride, (count, length) = self._place
        memory = np.full(first + (count + 8) * stride, 99, values.dtype)
        memory[first:].reshape(-1, stride)[:count, :length] = values.T if transposed else values
        return memory


def random_matrix(random, shape, dtype):
    """Floats are whole and small, so that every order of summing gives the same float32."""
    if np.issubdtype(dtype, np.integer):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.integers(-25, 26, shape).astype(dtype)


def check_product(ctx, module, name, case):
    (m, n, k), storage, corner, _ = CASES[case]
    random = np.random.default_rng(0)
    a, b, c = map(random_matrix, [random] * 3, [(m, k), (k, n), (m, n)], PRODUCTS[name])
    stored = [Stored(ctx, values, **storage) for values in (c, a, b)]
    arguments = [each.buffer for each in stored] + [each.layout for each in stored]
    groups = groups_for(n - corner[1], 32), groups_for(m - corner[0], 8)
    run(ctx, module.kernel(name).bind(*arguments, (*corner, 0), groups=groups))
    exact = a.astype(np.int64) @ b.astype(np.int64) + c.astype(np.int64)
    expected = exact.astype(np.int32) if c.dtype == np.int32 else exact.astype(np.float32).astype(c.dtype)
    np.testing.assert_array_equal(stored[0].whole.numpy(), stored[0].holding(expected), f"{name}, {case}")


def check_a_work_item_holds_a_column(ctx, module):
    random = np.random.default_rng(0)
    a, b_transposed = (random_matrix(random, shape, bfloat16) for shape in [(8, 16), (32, 16)])
    held = ctx.zeros((32, 8), np.float32)
    kernel = module.kernel("through_local")
    run(ctx, kernel.bind(held, ctx.from_numpy(a), ctx.from_numpy(b_transposed), groups=1))
    np.testing.assert_array_equal(held.numpy().T, a.astype(np.float32) @ b_transposed.astype(np.float32).T)


def unoptimized(ctx, name, **constants):
    # l0py would optimize for the sake of the header's shuffles, on which these paths' results don't depend.
    with mock.patch("l0py.spirv._sub_groups.uses_sub_groups", return_value=False):
        return ctx.load_module(kernel_path(name), constants=constants, options="-ze-opt-disable")


def emulated(ctx, **constants):
    return unoptimized(ctx, "tiles_emulated", **constants)


def take_seen(ctx, module):
    flags = module.global_variable("seen")
    seen = {name for name, flag in zip(SEEN, flags.numpy(), strict=True) if flag}
    with ctx.immediate_list() as commands:
        commands.fill(flags, 0)
        commands.synchronize()
    return seen


@pytest.mark.stack("opencl")
def test_plain_path_of_gpus_multiplies_every_type_in_every_layout(ctx):
    module = ctx.load_module(kernel_path("tiles"), constants={"tile_shuffles": True}, sub_group_size=8)
    check_a_work_item_holds_a_column(ctx, module)
    for name in PRODUCTS:
        for case in CASES:
            check_product(ctx, module, name, case)


@pytest.mark.stack("opencl")
def test_plain_path_of_cpus_is_right_without_optimization(ctx):
    module = unoptimized(ctx, "tiles")
    check_a_work_item_holds_a_column(ctx, module)
    for name in PRODUCTS:
        check_product(ctx, module, name, "odd_corner")


@pytest.mark.stack("pocl")
def test_plain_path_is_right_with_32_lanes_on_another_vendors_compiler(ctx):
    module = ctx.load_module(kernel_path("tiles"), sub_group_size=32)
    for name in ("half_half", "char_uchar"):
        for case in ("negative_corner", "column_major"):
            check_product(ctx, module, name, case)


@pytest.mark.stack("opencl")
def test_xmx_path_with_8_lanes_is_right_by_the_specification(ctx):
    module = emulated(ctx, tile_xmx=True, tile_columns=8)
    check_a_work_item_holds_a_column(ctx, module)
    for name in PRODUCTS:
        for case in CASES:
            check_product(ctx, module, name, case)
            assert take_seen(ctx, module) == {"products"}


@pytest.mark.stack("opencl")
def test_xmx_path_with_16_lanes_is_right_by_the_specification_and_keeps_to_the_blocks_restrictions(ctx):
    module = emulated(ctx, tile_xmx=True, tile_block_2d=True)
    check_a_work_item_holds_a_column(ctx, module)
    for name in PRODUCTS:
        for case, (*_, blocks) in CASES.items():
            check_product(ctx, module, name, case)
            seen = take_seen(ctx, module)
            if blocks is None:  # Only 32-bit elements can be in any column.
                blocks = {"reads", "writes"} if "char" in name else set()
            assert seen == {"products", *blocks}, f"{name}, {case}"

    # The emulation would have noticed: each of these breaks one restriction.
    memory, read = ctx.zeros(1024, np.uint16), module.kernel("read_a_block")
    broken = [(60, 1, 64, 0), (66, 1, 80, 0), (64, 0, 64, 0), (64, 1, 72, 0), (80, 1, 64, 0), (64, 1, 64, 1)]
    calls = [(memory, region, "undefined") for region in broken]
    calls += [(memory[16:], (64, 1, 64, 0), "undefined"), (memory, (64, 1, 64, 0), "reads")]
    for base, region, expected in calls:
        run(ctx, read.bind(base, region, groups=1))
        assert take_seen(ctx, module) == {expected}


@pytest.mark.stack("intel:bmg-g21", "intel:acm-g10", "intel-2022:tgllp")
def test_intels_compiler_has_every_built_in_that_the_header_calls(ctx, device):
    module = ctx.load_module(kernel_path("tiles"))
    assert {module.kernel(name).sub_group_size for name in PRODUCTS} == {min(device.sub_group_sizes)}
