"""How a module on <l0py/matrix.h> is fitted to a device, and the features `xmx` and `block_2d`."""

import numpy as np
import pytest
from support import STACK, expect, kernel_path

import l0py
from l0py.core.program._preparation import read_units, specialize

FEATURES = {
    "intel:acm-g10": {"xmx"},
    "intel-2022:acm-g10": {"xmx"},
    "intel-2022:pvc": {"xmx"},
    **{f"intel:{product}": {"xmx", "block_2d"} for product in ("pvc", "bmg-g21", "lnl-m", "nvl-p")},
}
TILED = """
#include <l0py/matrix.h>
ATTRIBUTES kernel void tiled(global float* c, global const half* a) {
    matrix_layout layout = row_major(32, 32);
    tile_store(c, layout, 0, 0, tile_mad(tile_load_a(a, layout, 0, 0), tile_load_b(a, layout, 0, 0), 0));
}
"""
BY_HAND = {
    "xmx": """
        __attribute__((overloadable)) float8 intel_sub_group_f16_f16_matrix_mad_k16(short8, int8, float8);
        kernel void k(global float8* c) { *c = intel_sub_group_f16_f16_matrix_mad_k16(1, 2, *c); }""",
    "block_2d": """
        __attribute__((overloadable))
        void intel_sub_group_2d_block_write_32b_1r16x1c(global void*, int, int, int, int2, private uint*);
        kernel void k(global uint* c, uint x) {
            intel_sub_group_2d_block_write_32b_1r16x1c(c, 64, 1, 64, 0, &x);
        }""",
}


def tiled(width=32, **options):
    attributes = f"__attribute__((reqd_work_group_size({width}, 1, 1)))" if width else ""
    return l0py.compile_source(TILED, defines={"ATTRIBUTES": attributes}, **options)


def chosen_sizes(device, *sources, sub_group_size=None):
    return specialize(device, read_units(device, sources), None, sub_group_size)[1]


@pytest.mark.every_product
def test_each_product_reports_its_matrix_hardware(device):
    assert device.features & {"xmx", "block_2d"} == FEATURES.get(STACK, set())


@pytest.mark.stack("opencl", "intel:mtl-h", "intel-2022:tgllp")
@pytest.mark.parametrize("feature", BY_HAND)
def test_a_kernel_that_needs_missing_hardware_is_refused_with_the_features_name(ctx, feature):
    with pytest.raises(l0py.UnsupportedError, match=f"'{feature}' is not in its features"):
        ctx.load_module(l0py.compile_source(BY_HAND[feature]))
    for size in (16, 32):
        with pytest.raises(l0py.UnsupportedError, match=f"'{feature}' is not in its features"):
            ctx.load_module(kernel_path("gemm"), constants={f"tile_{feature}": True}, sub_group_size=size)


@pytest.mark.stack("intel:bmg-g21")
def test_another_sub_group_size_takes_the_plain_path_unless_xmx_is_demanded(ctx):
    module = tiled()
    assert ctx.load_module(module, sub_group_size=32).kernel("tiled").sub_group_size == 32
    with pytest.raises(l0py.ArgumentError, match="tile_xmx needs a sub-group size of 16"):
        ctx.load_module(module, sub_group_size=32, constants={"tile_xmx": True})


@pytest.mark.stack("opencl")
def test_only_kernels_that_use_tiles_get_a_sub_group_size_and_they_share_it(device):
    sizes = chosen_sizes(device, kernel_path("tiles"), sub_group_size={"half_half": 8})
    assert sizes == dict.fromkeys(
        l0py.spirv.reflect(kernel_path("tiles")).kernels.keys() - {"without_tiles"}, 8
    )
    with pytest.raises(l0py.ArgumentError, match="share one sub-group size"):
        chosen_sizes(device, kernel_path("tiles"), sub_group_size={"half_half": 8, "char_char": 16})
    with pytest.raises(l0py.UnsupportedError, match="8, 16 or 32, but 4 was asked for"):
        chosen_sizes(device, kernel_path("tiles"), sub_group_size=4)


@pytest.mark.stack("opencl")
def test_a_work_group_must_hold_whole_sub_groups(device):
    assert chosen_sizes(device, tiled(24)) == {"tiled": 8}
    with pytest.raises(l0py.ArgumentError, match=r"full sub-groups of 16.*24 wide"):
        chosen_sizes(device, tiled(24), sub_group_size=16)
    with pytest.raises(l0py.ArgumentError, match=r"declares no work-group size.*reqd_work_group_size"):
        chosen_sizes(device, tiled(None))


@pytest.mark.stack("opencl")
def test_tiles_in_a_linked_library_decide_for_the_kernels_that_call_it(device):
    library = l0py.compile_source("#include <l0py/matrix.h>\nint lane(void) { return tile_lane(); }")
    program = l0py.compile_source("""int lane(void);
        __attribute__((reqd_work_group_size(32, 1, 1))) kernel void calls(global int* x) { *x = lane(); }
        kernel void other(global int* x) { *x = 1; }""")
    assert chosen_sizes(device, program, library) == {"calls": 16}


@pytest.mark.stack("opencl")
def test_the_unused_built_ins_are_removed_from_a_module_with_debug_information(ctx):
    module = tiled(debug=True, options="-cl-fast-relaxed-math")
    assert ctx.load_module(module).kernel("tiled").sub_group_size == 16


@pytest.mark.stack("opencl", "intel:bmg-g21")
def test_a_module_that_ocloc_compiled_has_every_path_too(ctx, device):
    kernel = ctx.load_module(tiled(target="bmg-g21")).kernel("tiled")
    c = ctx.zeros((32, 32), np.float32)
    ctx.immediate_list().launch(kernel, c, ctx.from_numpy(np.ones((32, 32), np.float16)), groups=1)
    expect(c.numpy()[:8, :16], 16)
    if "xmx" in device.features:
        assert "dpas" in kernel.assembly()
