import numpy as np
import pytest
from support import kernel_path, shared_data

import l0py
from l0py.samples._common import run
from l0py.samples.convolution import COEFFICIENTS, LAYOUTS, TABLE, TABLE_INPUT, convolve

pytestmark = pytest.mark.executes

# Small integers keep every sum exact.
WEIGHTS = np.arange(1, 10).reshape(3, 3)


def on_the_host(values):
    padded, (height, width) = np.pad(values, 1), values.shape
    return sum(WEIGHTS[i, j] * padded[i : i + height, j : j + width] for i, j in np.ndindex(3, 3))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_reference_table(ctx, layout):
    np.testing.assert_allclose(convolve(ctx, TABLE_INPUT, layout=layout), TABLE, atol=1e-4)


def test_each_layout_of_the_sycl_module_gives_the_reference_table(ctx):
    constants = dict.fromkeys([0, 9, 18, 28], COEFFICIENTS)
    module = ctx.load_module(shared_data("sycl_convolution.spv"), constants=constants)
    source, shape, origin = ctx.from_numpy(TABLE_INPUT), (5, 4), (0, 0)
    for layout in "1234":
        out = ctx.from_numpy(np.zeros_like(TABLE_INPUT))
        kernel = module.kernel(f"_ZTSZ4mainE12Convolution{layout}")
        run(ctx, kernel.bind(out, shape, origin, source, shape, shape, origin, groups=1, group_size=(4, 5)))
        np.testing.assert_allclose(out.numpy(), TABLE, atol=1e-4)


@pytest.mark.parametrize(("rows", "block_columns"), [(1, 0), (2, 0), (8, 0), (4, 1), (4, 2), (4, 4)])
def test_every_size_is_right_up_to_its_borders_and_nothing_else_is_touched(ctx, rows, block_columns):
    constants = {"array": WEIGHTS, "rows": rows, "block_columns": block_columns}
    module = ctx.load_module(kernel_path("convolution"), constants=constants)
    kernel, guard, random = module.kernel("convolve_array"), 128, np.random.default_rng(2)
    for height, width in [(1, 1), (1, 70), (70, 1), (2, 2), (18, 32), (19, 33), (26, 96), (27, 95)]:
        width *= block_columns or 1
        values = random.integers(-99, 99, (height, width)).astype(np.float32)
        source = ctx.from_numpy(np.pad(values.ravel(), guard, constant_values=np.nan))
        out = ctx.from_numpy(np.full(values.size + 2 * guard, -1, np.float32))
        inside, groups = slice(guard, -guard), (-(-width // 32), -(-height // rows))
        run(ctx, kernel.bind(out[inside], source[inside], width, height, groups=groups, group_size=32))
        expected = np.pad(on_the_host(values).ravel(), guard, constant_values=-1)
        np.testing.assert_array_equal(out.numpy(), expected, err_msg=f"{height} x {width}")


def test_channels_are_filtered_apart_and_the_input_is_left_alone(ctx):
    values = np.random.default_rng(3).integers(0, 256, (9, 600, 3)).astype(np.float32)
    expected = np.dstack([on_the_host(values[..., channel]) for channel in range(3)])
    before = values.copy()
    np.testing.assert_array_equal(convolve(ctx, values, WEIGHTS), expected)
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize("width", [1536, 2048, 4096])
def test_the_samples_wider_groups_give_the_same_picture(ctx, width):
    picture = np.random.default_rng(0).integers(0, 100, (23, width))
    np.testing.assert_array_equal(convolve(ctx, picture, WEIGHTS), on_the_host(picture))


@pytest.mark.parametrize("values", [np.ones(4), np.ones((0, 3)), np.ones((2, 2), complex)])
def test_array_that_is_no_picture_is_refused(ctx, values):
    with pytest.raises(l0py.ArgumentError, match="height, width"):
        convolve(ctx, values)
