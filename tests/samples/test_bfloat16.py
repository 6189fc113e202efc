import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import kernel_path, pocl_cuda_lacks, run_child

import l0py
from l0py._compiler import compile_source
from l0py.samples._common import run
from l0py.samples.bfloat16 import OPERATIONS, Arithmetic, count_differences, operands

EVERY_VALUE = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)


@pytest.fixture(scope="module")
def apply(device):
    """Runs a kernel of bfloat16_widths.cl with one work-item for each `width` elements."""
    with l0py.Context(device) as ctx:
        module = ctx.load_module(kernel_path("bfloat16_widths"))

        def apply(name, width, shape, dtype, *inputs):
            out, groups = ctx.alloc(shape, dtype), inputs[0].size // width // 16
            run(
                ctx, module.kernel(name).bind(out, *map(ctx.from_numpy, inputs), groups=groups, group_size=16)
            )
            return out.numpy()

        yield apply


@pytest.mark.executes
@pytest.mark.parametrize("width", [1, 2, 4, 8])
@np.errstate(all="ignore")
def test_conversions_have_the_bits_that_ml_dtypes_gives(apply, width):
    widened = apply(f"widen{width}", width, EVERY_VALUE.shape, np.float32, EVERY_VALUE)
    assert widened.tobytes() == EVERY_VALUE.astype(np.float32).tobytes()

    floats = (widened.view(np.uint32) | np.uint32([[0], [1], [0x7FFF], [0x8000], [0x8001]])).view(np.float32)
    narrowed = apply(f"narrow{width}", width, floats.shape, bfloat16, floats)
    np.testing.assert_array_equal(narrowed.view(np.uint16), floats.astype(bfloat16).view(np.uint16))


@pytest.mark.executes
@pytest.mark.parametrize("width", [1, 2, 4, 8])
@np.errstate(all="ignore")
def test_arithmetic_has_the_bits_that_ml_dtypes_gives(apply, width):
    a, b = (values[: 1 << 18] for values in operands(1 << 18, seed=width))
    results = apply(f"arithmetic{width}", width, (4, len(a)), bfloat16, a, b)
    for operation, result in zip(OPERATIONS, results, strict=True):
        assert count_differences(result, getattr(np, operation)(a, b)) == 0, operation


@pytest.mark.executes
@np.errstate(all="ignore")
def test_division_stays_exact_where_the_float_quotient_is_three_units_off(apply):
    # Every pair of significands, with normal and with subnormal quotients.
    a, b = np.broadcast_arrays(EVERY_VALUE[1:513, None], EVERY_VALUE[0x3F80:0x4180])
    quotients = (a.astype(np.float32) / b.astype(np.float32)).view(np.int32)
    for error in (-3, 3):
        result = apply("round_quotient", 1, a.shape, bfloat16, (quotients + error).view(np.float32))
        assert count_differences(result, a / b) == 0


@pytest.mark.executes
@np.errstate(all="ignore")
def test_any_length_is_computed_to_its_end_and_no_further(ctx):
    arithmetic = Arithmetic(ctx)
    for count in (1, 7, 2047, 2048, 2049, 4107):
        a, b = (values[-count:] for values in operands(count))
        out = ctx.from_numpy(np.ones(count + 8, bfloat16))
        run(ctx, arithmetic.launch("add", out[:count], ctx.from_numpy(a), ctx.from_numpy(b)))
        assert count_differences(out.numpy(), np.concatenate([a + b, np.ones(8, bfloat16)])) == 0


@pytest.mark.executes
@pytest.mark.parametrize("scalar", [bfloat16(3.0), 3.0, 3])
def test_arguments_arrive_as_numbers_and_not_as_bits(ctx, scalar):
    kernel = ctx.load_module(kernel_path("bfloat16_widths")).kernel("store_arguments")
    one, four = ctx.alloc(1, bfloat16), ctx.alloc(4, bfloat16)
    run(ctx, kernel.bind(one, four, scalar, np.array([1, -2, 0.5, 4], bfloat16), groups=1, group_size=1))
    assert (one.numpy().tolist(), four.numpy().tolist()) == ([3], [1, -2, 0.5, 4])


@pytest.mark.executes
@pocl_cuda_lacks("printf")
def test_device_printf_reaches_standard_output_before_the_wait_returns():
    result = run_child("""
        import os
        import l0py
        from l0py.samples import bfloat16
        bfloat16.show(l0py.Context(l0py.device()), 2.0, 6.0)
        os.write(1, b"waited\\n")
        os._exit(0)
    """)
    assert result.stdout.splitlines() == [
        "2 + 6 = 8",
        "2 - 6 = -4",
        "2 * 6 = 12",
        "2 / 6 = 0.333984",
        "waited",
    ]


@pytest.mark.every_product
def test_hardware_conversion_is_used_exactly_where_the_device_has_it(ctx, device):
    arithmetic = Arithmetic(ctx)
    assert arithmetic.hardware == ("bfloat16_conversion" in device.features)
    assert b"SPV_INTEL_bfloat16_conversion" in kernel_path("bfloat16_hardware").read_bytes()
    assert b"SPV_INTEL" not in kernel_path("bfloat16").read_bytes()


def test_operator_on_the_bits_is_a_compile_error():
    with pytest.raises(l0py.BuildError, match="invalid operands"):
        compile_source(
            "#include <l0py/bfloat16.h>\nkernel void k(global bfloat16* x) { x[0] = x[1] + x[2]; }"
        )


def test_comparison_overlooks_only_the_sign_of_a_nan():
    expected = np.uint16([0x7FC0, 0x7FC0, 0x0000, 0x7F80, 0x3F80]).view(bfloat16)
    assert (
        count_differences(np.uint16([0xFFC0, 0x7FC1, 0x8000, 0xFF80, 0x3F81]).view(bfloat16), expected) == 4
    )
