"""The main job, from end to end."""

import re
import shutil
from typing import Any, get_type_hints

import numpy as np
import pytest
from numpy.typing import ArrayLike, DTypeLike, NDArray
from support import EXECUTES, driver_reports, kernel_path, run_child, shared_data

import l0py

EXAMPLE = """
import numpy as np, l0py

values = np.arange(1 << 20, dtype=np.float32)
with l0py.Context(l0py.device()) as ctx, ctx.command_list() as recorded, ctx.queue() as queue:
    kernel = ctx.load_module("saxpy.spv", sub_group_size=16).kernel("saxpy")
    result = ctx.alloc(values.shape, values.dtype)
    recorded.fill(result, 5.0)
    recorded.launch(kernel, ctx.from_numpy(values), result, 3.0, len(values), groups=8192, group_size=128)
    queue.execute(recorded)
    queue.synchronize()
    print(np.array_equal(result.numpy(), 3 * values + 5))
"""


def test_saxpy_runs_with_explicit_sizes(device, tmp_path, monkeypatch):
    if 16 not in device.sub_group_sizes:
        pytest.skip("the example asks for sub-groups of 16")
    shutil.copy(kernel_path("saxpy"), tmp_path)
    monkeypatch.chdir(tmp_path)
    result = run_child(EXAMPLE)
    assert (result.stdout, result.stderr) == (f"{EXECUTES}\n", "")


@pytest.mark.stack("cpu-driver", "intel")
@pytest.mark.parametrize("order", ["", "reversed"])
def test_the_leak_checker_finds_nothing_once_everything_is_closed(order):
    result = run_child(
        f"""
        import numpy as np, l0py
        from support import driver_reports, kernel_path

        ctx = l0py.Context()
        module = ctx.load_module(kernel_path("saxpy"))
        kernel = module.kernel("saxpy")
        x, y, z = (ctx.from_numpy(np.ones(64, np.float32), kind) for kind in ("device", "host", "shared"))
        bound = kernel.bind(x, y, 1.0, 64, global_size=64)
        image, sampler = ctx.image((4, 4)), ctx.sampler()
        timer, event = ctx.event(timestamp=True), ctx.event()
        commands, queue, now = ctx.command_list(), ctx.queue(), ctx.immediate_list()
        commands.launch(bound, signal=timer)
        fence = queue.execute(commands)
        now.copy(z, y, wait=timer, signal=event)
        event.wait()
        fence.wait()
        made = [ctx, module, kernel, x, y, z, bound, image, sampler, timer, event, commands, queue, now]
        made.append(fence)
        for item in {order}(made):
            item.close()
        l0py.backends._process.start_leaking()  # So that only close() can have released anything.
        """,
        env={"ZEL_ENABLE_BASIC_LEAK_CHECKER": 1, "L0PY_CPU_DRIVER_LEAKS": 1},
    )
    report = result.stdout + result.stderr
    assert re.search(r"zeContextDestroy = 1\b", report)
    assert "LEAK" not in report
    assert not driver_reports(report)


@pytest.mark.stack("cpu-driver", "intel")
def test_the_leak_checker_and_parameter_checks_are_really_on():
    result = run_child(
        """
        import l0py, pytest
        from l0py.raw import ze

        ctx = l0py.Context()
        ze.zeMemAllocHost(ctx.handle, ze.ze_host_mem_alloc_desc_t(), 64, 64)
        with pytest.raises(l0py.DriverError, match="INVALID_NULL_HANDLE"):
            ze.zeCommandListClose(0)
        """,
        env={"ZEL_ENABLE_BASIC_LEAK_CHECKER": 1},
    )
    assert "LEAK" in result.stdout + result.stderr


@pytest.mark.stack("opencl", "cpu-driver")
@pytest.mark.parametrize("size", [32, 16])
def test_a_module_from_the_sycl_compiler_gives_its_result(ctx, run, size):
    kernel = ctx.load_module(shared_data("sycl_ballot_group.spv")).kernel("_ZTS10TestKernel")
    match, leader = (ctx.from_numpy(np.full(size, 9, np.uint8)) for _ in range(2))
    with run() as commands:
        commands.launch(kernel, match, np.uint64(0), leader, (0,), groups=1, group_size=size)
    assert kernel.sub_group_size == 32
    assert match.numpy().tolist() == [1] * size
    assert leader.numpy().tolist() == [1, 1] + [0] * (size - 2)


def test_importing_loads_no_driver_and_no_large_library():
    result = run_child(
        """
        import sys, l0py
        heavy = {"pyopencl", "l0py.raw.ze", "l0py.raw._call", "ml_dtypes", "click", "PIL"}
        print(sorted(heavy & set(sys.modules)))
        print("libze_loader" in open("/proc/self/maps").read())
        """
    )
    assert result.stdout == "[]\nFalse\n"


def test_importing_leaves_out_the_modules_that_are_needed_only_later():
    result = run_child(
        """
        import sys, numpy
        before = set(sys.modules)
        import l0py
        print(sorted({"copy", "dataclasses"} & (sys.modules.keys() - before)))
        """
    )
    assert result.stdout == "[]\n"


@pytest.mark.parametrize(
    ("method", "name", "hint"),
    [
        (l0py.Context.alloc, "dtype", DTypeLike),
        (l0py.Context.zeros, "dtype", DTypeLike),
        (l0py.Context.from_address, "dtype", DTypeLike),
        (l0py.Context.image, "dtype", DTypeLike),
        (l0py.Context.from_numpy, "array", ArrayLike),
        (l0py.Image.numpy, "return", NDArray[Any]),
    ],
)
def test_numpy_annotations_can_be_evaluated(method, name, hint):
    assert get_type_hints(method)[name] == hint


def test_the_annotations_of_every_compiled_method_can_be_evaluated():
    classes = [each for each in map(vars(l0py).get, l0py.__all__) if isinstance(each, type)]
    members = [member for kind in classes for base in kind.__mro__ for member in vars(base).values()]
    compiled = [member for member in members if type(member).__name__ == "cython_function_or_method"]
    assert l0py.Commands.copy in compiled
    assert all(isinstance(get_type_hints(method), dict) for method in compiled)


def test_every_error_derives_from_one_base():
    errors = [getattr(l0py, name) for name in l0py.__all__ if name.endswith("Error")]
    assert len(errors) > 8
    assert all(issubclass(error, l0py.Error) for error in errors)
