"""CPU runtimes get sub-groups wrong without optimization, so l0py optimizes modules that use them."""

import warnings

import numpy as np
import pytest
from support import expect, kernel_path

import l0py
from l0py.spirv._sub_groups import uses_sub_groups

KERNEL = "kernel void f(global int* x) {{ int i = get_global_id(0); {} }}"


@pytest.mark.stack("opencl", "pocl", "cpu-driver", "cpu-driver:gpu")
@pytest.mark.parametrize("options", ["-ze-opt-disable", "-cl-opt-disable", "-cl-mad-enable -ze-opt-level 0"])
def test_sub_groups_have_their_size_when_optimization_is_turned_off(ctx, device, now, options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        module = ctx.load_module(kernel_path("sub_groups"), sub_group_size=8, options=options)
    told = [each.filename for each in caught if "builds it with optimization" in str(each.message)]
    assert told == [__file__] * (device.type == "cpu")
    out = ctx.zeros(32, np.int32)
    now.launch(module.kernel("free_size"), out, groups=1, group_size=32)
    expect(out, 8)


@pytest.mark.stack("opencl", "intel:bmg-g21")
def test_optimization_stays_off_on_a_gpu_and_for_a_module_without_sub_groups(ctx, device):
    path = kernel_path("sub_groups" if device.type == "gpu" else "saxpy")
    with warnings.catch_warnings(action="error"):
        assert ctx.load_module(path, options="-ze-opt-disable")._built.options == "-ze-opt-disable"


@pytest.mark.stack("opencl")
@pytest.mark.parametrize(
    ("body", "uses"),
    [
        ("x[i] = get_sub_group_local_id();", True),
        ("x[i] = sub_group_reduce_add(i);", True),
        ("x[i] = sub_group_ballot(i > 3).x;", True),
        ("x[i] = intel_sub_group_shuffle(i, 1u);", True),
        ("x[i] = 1; sub_group_barrier(CLK_GLOBAL_MEM_FENCE); x[i] += x[i ^ 1];", True),
        ("x[i] = 3; barrier(CLK_GLOBAL_MEM_FENCE); x[i] = work_group_reduce_add(3);", False),
    ],
)
def test_every_kind_of_sub_group_operation_is_found(body, uses):
    code = l0py.compile_source(KERNEL.format(body))
    assert uses_sub_groups(code, l0py.spirv.reflect(code)) is uses
