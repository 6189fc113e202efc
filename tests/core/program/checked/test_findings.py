"""What the checks find in kernels, and what they leave alone. Each kernel's comment has what is expected."""

import functools

import numpy as np
import pytest
from checked_kernels import Arguments, Fault, faults, results
from support import ROOT, kernel_path, only_on, shared_data

import l0py

# The variants of the CPU driver share its compiler.
ON_INTELS_RUNTIME = only_on("opencl", "cpu-driver")
LEVELS = {"faults": True, "races": "all", "checked_sub_groups": "all", "sound": "all"}
RECIPES = ROOT / "tests" / "recipes"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def ctx(device):
    with l0py.Context(device) as context:
        yield context


@pytest.fixture(scope="module")
def run(ctx):
    """Launches a kernel and waits. Gives its arguments, and the error or None."""
    load = functools.cache(lambda file: ctx.load_module(kernel_path(file), checked=LEVELS[file]))

    def run(file, name):
        arguments, commands = Arguments(ctx), ctx.immediate_list()
        arguments.launch(commands, load(file).kernel(name))
        try:
            commands.synchronize(timeout=120)
        except l0py.KernelError as error:
            return arguments, error
        return arguments, None

    return run


def cases(expectations):
    """The modules that take longest to build stay on one stack."""
    marks = {
        file: [pytest.mark.stack("opencl")] * (file in ("sound", "checked_sub_groups")) for file in LEVELS
    }
    return [
        pytest.param(file, name, expected, id=name, marks=marks[file])
        for file in LEVELS
        for name, expected in expectations(file).items()
    ]


def test_there_are_over_forty_faulty_kernels_and_of_every_kind():
    kinds = [case.values[2].kind for case in cases(faults)]
    assert len(kinds) > 40
    assert set(kinds) == {"bounds", "alignment", "read_only", "barrier", "assert", "race", "uninitialized"}


@ON_INTELS_RUNTIME
@pytest.mark.parametrize(("file", "name", "fault"), cases(faults))
def test_a_fault_is_reported_and_does_no_harm(run, file, name, fault):
    arguments, error = run(file, name)
    item = None if fault.item is None else error.global_id[0]
    assert Fault(error.kind, error.parameter, item, fault.count and error.count) == fault
    assert error.kernel == name
    arguments.assert_rest_untouched()


@ON_INTELS_RUNTIME
@pytest.mark.parametrize(("file", "name", "expected"), cases(results))
def test_a_right_kernel_gives_its_result_and_no_alarm(run, file, name, expected):
    arguments, error = run(file, name)
    assert error is None
    assert arguments.out.numpy().tolist() == expected.tolist()


@pytest.mark.stack("pocl")
def test_pocl_compiles_the_votes_at_barriers_rightly(run):
    arguments, error = run("sound", "barriers_by_several_paths")
    assert error is None
    assert arguments.out.numpy().tolist() == results("sound")["barriers_by_several_paths"].tolist()
    assert run("faults", "return_before_barrier")[1].kind == "barrier"


@ON_INTELS_RUNTIME
@pytest.mark.parametrize(
    ("file", "name", "text"),
    [
        ("faults", "write_past_end", "work-item 63 writes out[64], but out has 64 elements (256 bytes)."),
        ("faults", "write_before_start", "writes out[-2], but"),
        ("faults", "vector_straddles_end", "reads in[61:65], but"),
        ("faults", "local_variable", "writes row[16], but the local variable row has 16 elements"),
        ("faults", "none_argument", "reads 4 bytes through absent, which is None."),
        ("faults", "misaligned_atomic", "4 bytes at byte 2 of tile, but the address isn't a multiple of 4"),
        ("faults", "assertion", "fails the assertion `in[I] < n - 2` at faults.cl:"),
        ("races", "wrong_fence", "with no barrier(CLK_GLOBAL_MEM_FENCE) between the two."),
        ("races", "across_groups", "a work-item of another group"),
    ],
)
def test_the_message_says_what_happened(run, file, name, text):
    assert text in str(run(file, name)[1])


@ON_INTELS_RUNTIME
def test_the_other_accesses_of_a_faulty_launch_happen_and_a_refused_read_gives_zero(run):
    assert run("faults", "read_past_end")[0].out.numpy().tolist() == [*range(4, 64), 0, 0, 0, 0]


def finish(ctx, kernel, *arguments, **sizes):
    commands = ctx.immediate_list()
    commands.launch(kernel, *arguments, **sizes)
    commands.synchronize()


@pytest.mark.stack("opencl")
def test_a_module_from_dpcpp_is_checked(ctx):
    kernel = ctx.load_module(RECIPES / "scale.spv", checked="all").kernel("__sycl_kernel_scale")
    x = ctx.from_numpy(np.arange(100, dtype=np.float32))
    finish(ctx, kernel, x, 2.0, 100, groups=4, group_size=32)
    with pytest.raises(l0py.KernelError, match=r"work-item 50 reads .*\[50\]"):
        finish(ctx, kernel, x[:50], 0.5, 100, groups=4, group_size=32)
    assert x.numpy().tolist() == [*range(50), *range(100, 200, 2)]


@pytest.mark.stack("opencl")
def test_a_module_from_triton_is_checked(ctx):
    kernel = ctx.load_module(RECIPES / "normalize.spv", checked="all").kernel("normalize")
    table = np.arange(1, 601, dtype=np.float32).reshape(3, 200)
    x = ctx.from_numpy(table)
    finish(ctx, kernel, x, 200, l0py.Local(16), groups=3, group_size=128)
    assert np.allclose(x.numpy(), table / table.sum(axis=1, keepdims=True))
    with pytest.raises(l0py.KernelError, match="has 8 bytes"):
        finish(ctx, kernel, x, 200, l0py.Local(8), groups=3, group_size=128)


@pytest.mark.stack("opencl")
def test_the_ballot_group_of_dpcpp_gives_its_result_and_no_alarm(ctx):
    kernel = ctx.load_module(shared_data("sycl_ballot_group.spv"), checked="all").kernel("_ZTS10TestKernel")
    match, leader = ctx.alloc(32, np.uint8), ctx.alloc(32, np.uint8)
    finish(ctx, kernel, match, 0, leader, 0, groups=1, group_size=32)
    assert (match.numpy().tolist(), leader.numpy().tolist()) == ([1] * 32, [1, 1] + [0] * 30)
    with pytest.raises(l0py.KernelError, match=r"writes #2\[32\]") as caught:
        finish(ctx, kernel, match, 0, leader, 1, groups=1, group_size=32)
    assert caught.value.parameter is None


@pytest.mark.stack("opencl")
def test_the_convolutions_of_dpcpp_give_their_results_and_no_alarm(ctx):
    weights, picture = np.arange(9, dtype=np.float32).reshape(3, 3), np.arange(20, dtype=np.float32)
    constants = {0: weights, 9: weights, 18: weights, 28: (weights, 0)}
    module = ctx.load_module(shared_data("sycl_convolution.spv"), constants=constants, checked="all")
    shape, origin = (5, 4), (0, 0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(picture.reshape(shape), 1), (3, 3))
    for layout in "1234":
        kernel, out = module.kernel(f"_ZTSZ4mainE12Convolution{layout}"), ctx.alloc(shape, np.float32)
        finish(
            ctx, kernel, out, shape, origin, ctx.from_numpy(picture), shape, shape, origin, global_size=(4, 5)
        )
        assert out.numpy().tolist() == (windows * weights).sum((2, 3)).tolist()
