"""Drivers take what the reader packs and the modules that it rewrites."""

import numpy as np
import pytest
from support import kernel_path, shared_data

WEIGHTS = np.arange(9, dtype=np.float32).reshape(3, 3)


def run(ctx, kernel, size, *arguments):
    """Launch a kernel, and return the contents of its buffers."""
    commands = ctx.immediate_list()
    commands.launch(kernel, *arguments, global_size=size)
    commands.synchronize()
    return [each.numpy().ravel().tolist() for each in arguments if hasattr(each, "numpy")]


def test_a_module_with_named_constants_builds(ctx):
    module = ctx.load_module(kernel_path("constants"), constants={"flag": False, "matrix": WEIGHTS[:2]})
    assert sorted(module.kernel_names) == ["arrays", "branches", "scalars", "structs"]


@pytest.mark.executes
def test_named_constants_reach_the_kernels(ctx):
    integers = {"flag": False, "i8": -100, "u8": 255, "i16": -5, "u16": 65535, "i32": -7, "u32": 2**32 - 1}
    integers |= {"i64": -(2**63), "u64": 2**62}
    others = {"f32": 2.25, "sparse": range(100), "matrix": WEIGHTS[:2], "padded": (-3, WEIGHTS, 2**40, 9)}
    module = ctx.load_module(kernel_path("constants"), constants=integers | others)

    def outputs(name, size, *buffers):
        return run(ctx, module.kernel(name), size, *(ctx.alloc(*each) for each in buffers))

    assert outputs("scalars", 1, (9, np.int64), (1, np.float32)) == [list(integers.values()), [2.25]]
    assert outputs("arrays", 100, (100, np.int32), (6, np.float32)) == [list(range(100)), list(range(6))]
    assert outputs("branches", 4, (4, np.int32)) == [[9, -7, 9, -7]]
    wrapped, padded, members = outputs("structs", 9, (9, np.float32), (9, np.float32), (3, np.int64))
    assert (wrapped, padded, members) == ([0, 0, 0, 0, 1, 0, 0, 0, 0], list(range(9)), [-3, 2**40, 9])


@pytest.mark.executes
@pytest.mark.stack("opencl", "cpu-driver")
def test_the_four_sycl_layouts_convolve(ctx):
    constants = {0: WEIGHTS, 9: WEIGHTS + 1, 18: WEIGHTS + 2, 28: (WEIGHTS + 3, 0)}
    module = ctx.load_module(shared_data("sycl_convolution.spv"), constants=constants)
    picture = np.arange(20, dtype=np.float32).reshape(5, 4)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(picture, 1), (3, 3))
    shape, origin = picture.shape, (0, 0)
    for layout in range(4):
        kernel = module.kernel(f"_ZTSZ4mainE12Convolution{layout + 1}")
        out, source = ctx.alloc(shape, np.float32), ctx.from_numpy(picture)
        found, _ = run(ctx, kernel, (4, 5), out, shape, origin, source, shape, shape, origin)
        assert found == (windows * (WEIGHTS + layout)).sum((2, 3)).ravel().tolist()
