"""Launches follow what a module declares, and a refusal names its cause."""

import re
import warnings

import ml_dtypes
import numpy as np
import pytest
from support import EXECUTES, expect, kernel_path, on_stack

import l0py
from l0py.spirv._generated.grammar import Capability, Decoration, ExecutionMode, Op, StorageClass
from tests.spirv.builder import Builder
from tests.spirv.unusual_modules import FORMS, argument_for, reads_parameter, with_mode
from tools import recipes

GROUP_SIZE = kernel_path("group_size").read_bytes()
ONE = {"groups": 1, "group_size": 1}


def limited(*sides):
    """A kernel with a largest group, as Triton's have."""
    declaration = "SPV_INTEL_kernel_attributes", Capability.KernelAttributesINTEL
    return with_mode(GROUP_SIZE, *declaration, ExecutionMode.MaxWorkgroupSizeINTEL, *sides)


def with_registers(mode, value):
    return with_mode(GROUP_SIZE, "SPV_INTEL_maximum_registers", Capability.RegisterLimitsINTEL, mode, value)


def test_no_launch_exceeds_the_largest_group_that_a_kernel_declares(ctx, now):
    kernel, out = ctx.load_module(limited(32, 2, 1)).kernel("group_size"), ctx.alloc(3, np.int32)
    assert kernel.signature.max_group_shape == (32, 2, 1)
    assert kernel.properties.max_group_size == 64
    for size in (33, 64, (16, 4), (1, 1, 2)):
        with pytest.raises(l0py.ArgumentError, match=r"at most 64 work-items, and sides .* \(32, 2, 1\)"):
            now.launch(kernel, out, groups=1, group_size=size)
    for sizes, group in [
        ({"global_size": 4096}, (32, 1, 1)),
        ({"global_size": (48, 9, 2)}, (24, 1, 1)),
        ({"global_size": (1001, 7), "round_up": True}, (32, 2, 1)),
    ]:
        assert kernel.suggest_group_size(**sizes) == group
        now.launch(kernel, out, **sizes)
        expect(out, np.int32(group))


@pytest.mark.stack("opencl", "intel:bmg-g21")
def test_a_sweep_stays_within_the_largest_group(ctx):
    out = np.zeros(3, np.int32)
    tuning = l0py.tune(
        ctx, limited(32, 1, 1), "group_size", out, global_size=(256, 4), sub_group_sizes=[None], repeats=1
    )
    assert sorted(trial.configuration.group_size for trial in tuning.trials) == [(16, 1, 1), (32, 1, 1)]
    assert "failed" not in {trial.status for trial in tuning.trials}


@pytest.mark.stack("opencl", "cpu-driver", "intel")  # The 2022 driver builds no module with a LocalSizeId.
def test_a_group_size_from_specialization_constants_is_required(ctx, now):
    b = Builder()
    width = b.decorate(b.value(Op.SpecConstant, b.i32, 8), Decoration.SpecId, 0)
    one = b.value(Op.Constant, b.i32, 1)
    b.add("modes", Op.ExecutionModeId, b.kernel(), ExecutionMode.LocalSizeId, width, one, one)
    for constants, size in [(None, 8), ({0: 16}, 16)]:
        kernel = ctx.load_module(bytes(b), constants=constants).kernel("k")
        assert kernel.signature.required_group_size == kernel.suggest_group_size(64) == (size, 1, 1)
        now.launch(kernel, groups=2)
        with pytest.raises(l0py.ArgumentError, match=f"requires group_size={size}, but got 32"):
            now.launch(kernel, groups=2, group_size=32)
    now.synchronize()
    with pytest.raises(l0py.ArgumentError, match=r"give k the group size \(0, 1, 1\)"):
        ctx.load_module(bytes(b), constants={0: 0})


@pytest.mark.stack("cpu-driver:gpu")
def test_the_cpu_driver_runs_tritons_module_as_a_gpu_gets_it(ctx, now):
    kernel = ctx.load_module(recipes.MODULES / "normalize.spv").kernel("normalize")
    x = ctx.from_numpy(np.ones((2, 4), np.float32))
    now.launch(kernel, x, 4, l0py.Local(16), groups=2, group_size=128)
    expect(x, np.full((2, 4), 0.25, np.float32))


@pytest.mark.every_product
def test_a_kernel_with_a_limit_on_registers_runs(ctx, now):
    out = ctx.alloc(3, np.int32)
    for limit in [(ExecutionMode.MaximumRegistersINTEL, 256), (ExecutionMode.NamedMaximumRegistersINTEL, 0)]:
        now.launch(ctx.load_module(with_registers(*limit)).kernel("group_size"), out, groups=1, group_size=8)
        expect(out, np.int32([8, 1, 1]))


@pytest.mark.stack("intel:bmg-g21")
@pytest.mark.parametrize(("limit", "registers"), [(256, 256), (128, 128), (192, 128)])
def test_a_limit_on_registers_chooses_the_register_file(ctx, limit, registers):
    code = with_registers(ExecutionMode.MaximumRegistersINTEL, limit)
    binary = ctx.load_module(code).native_binary()
    assert int(re.search(rb"grf_count: +(\d+)", binary)[1]) == registers
    # The binary embeds the adapted module, and still goes with the original.
    assert ctx.load_native_module(binary, code, isolated=False).kernel("group_size").name == "group_size"


@pytest.mark.stack("cpu-driver", "intel:bmg-g21")
def test_an_extension_on_which_the_driver_exits_is_named(ctx):
    name = "SPV_INTEL_hw_thread_queries" if on_stack("intel") else "SPV_VENDOR_novel"
    builder = Builder()
    builder.add("imports", Op.Extension, name)
    builder.kernel()
    with pytest.raises(l0py.BuildError, match=f"It uses the SPIR-V extension {name}, which"):
        ctx.load_module(bytes(builder))


@pytest.fixture
def declared(ctx):
    """Gives a kernel of tests/kernels/declarations.cl by name."""
    return ctx.load_module(kernel_path("declarations")).kernel


@pytest.mark.stack("opencl", "intel:bmg-g21")
def test_a_buffer_that_contradicts_a_typedef_gets_a_warning(ctx, declared):
    kernel = declared("behind_typedefs")
    reals, indices, pairs = ctx.alloc(4, np.float32), ctx.alloc(4, np.uint32), ctx.alloc(4, np.float32)
    with warnings.catch_warnings(action="error"):
        kernel.bind(reals, indices, pairs, **ONE)
        kernel.bind(reals.view(np.complex64), indices.view(np.int32), pairs.view(np.uint8), **ONE)
    with pytest.warns(RuntimeWarning, match=r"(?s)x is `global real\*`, but got a float64 .* a float32 one"):
        kernel.bind(reals.view(np.float64), indices, pairs, **ONE)
    with pytest.warns(RuntimeWarning, match=r"at is `global index_t\*`, but got an int64 buffer"):
        kernel.bind(reals, indices.view(np.int64), pairs, **ONE)
    with pytest.warns(RuntimeWarning, match="doesn't start at a multiple of 4 bytes"):
        kernel.bind(reals, indices, pairs.view(np.uint8)[1:], **ONE)


@pytest.mark.stack("opencl")
def test_a_type_that_only_a_cast_or_the_optimizer_gave_a_pointer_gets_no_warning(ctx):
    code = l0py.compile_source("""
        typedef uchar byte;
        typedef uchar4 pixel;
        kernel void k(global void* any, global byte* bytes, global uchar4* plain, global pixel* named) {
            *(global float*)any = *(global float*)bytes;
            *(global int*)plain = *(global int*)named;
        }
    """)
    kernel, raw = ctx.load_module(code).kernel("k"), ctx.alloc(8, np.uint8)
    with warnings.catch_warnings(action="error"):
        kernel.bind(raw, raw, raw, raw, **ONE)
        kernel.bind(raw.view(np.int32), raw.view(np.float64), raw.view(np.float32), raw, **ONE)


@pytest.mark.stack("cpu-driver")
def test_a_read_only_buffer_for_a_writable_pointer_gets_a_warning(ctx, declared, now):
    writable, owner = ctx.from_numpy(np.float32([0])), ctx.from_numpy(np.float32([5]))
    fixed = ctx.from_address(owner.address, 1, np.float32, owner=owner, readonly=True)
    with warnings.catch_warnings(action="error"):
        now.launch(declared("copy"), fixed, writable, **ONE)
    expect(writable, np.float32([5]))
    with pytest.warns(RuntimeWarning, match="to is `global float.`, but got a read-only buffer"):
        declared("copy").bind(writable, fixed, **ONE)


def test_complex_numbers_and_wrapped_floats_arrive_as_numbers(ctx, declared, now):
    out = ctx.alloc(4, np.float32)
    for pair, brain, half in [
        (1 + 2j, 3, 0.5),
        (np.complex64(1 + 2j), ml_dtypes.bfloat16(3), np.float16(0.5)),
    ]:
        now.fill(out, 0)
        now.launch(declared("numbers"), out, pair, brain, half, **ONE)
        expect(out, np.float32([1, 2, 3, 0.5]))


@pytest.mark.parametrize(
    ("local", "nbytes"),
    [
        (l0py.Local(24), 24),
        (l0py.Local(nbytes=np.int64(24)), 24),
        (l0py.Local(6, np.float32), 24),
        (l0py.Local((2, 3), dtype="c16"), 96),
        (l0py.Local(count=3, dtype=[("a", "i2"), ("b", "i2")]), 12),
    ],
)
def test_local_memory_is_counted_in_bytes_or_elements(local, nbytes):
    assert local.nbytes == nbytes


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        (0,),
        (0, "f4"),
        (-1, "f4"),
        (1.5, "f4"),
        (1 << 30, "f4"),
        (4, object),
        (4, "no type"),
        (None, "f4"),
    ],
)
def test_a_wrong_size_of_local_memory_is_refused(arguments):
    with pytest.raises(l0py.ArgumentError):
        l0py.Local(*arguments)


def test_local_memory_takes_bytes_or_elements_but_not_both():
    with pytest.raises(l0py.ArgumentError, match="either nbytes, or a count and a dtype"):
        l0py.Local(dtype=np.float32, nbytes=16)


def hog(size):
    """A kernel `hog(out, at)` that sends a 1 to `out` through int `at` of a local array of `size` bytes."""
    b = Builder()
    tile = b.variable(b.array(b.i32, size // 4), StorageClass.Workgroup)
    out_type, cell_type = b.pointer(b.i32), b.pointer(b.i32, StorageClass.Workgroup)
    function = b.value(
        Op.Function, b.void, 0, b.type(Op.TypeFunction, b.void, out_type, b.i64), section="code"
    )
    out, at = (b.value(Op.FunctionParameter, each, section="code") for each in (out_type, b.i64))
    b.add("code", Op.Label, b.new_id())
    cell = b.value(
        Op.InBoundsPtrAccessChain, cell_type, tile, b.value(Op.Constant, b.i64, 0, 0), at, section="code"
    )
    volatile = 1
    b.add("code", Op.Store, cell, b.value(Op.Constant, b.i32, 1), volatile)
    b.add("code", Op.Store, out, b.value(Op.Load, b.i32, cell, volatile, section="code"))
    b.add("code", Op.Return)
    b.add("code", Op.FunctionEnd)
    b.add("entries", Op.EntryPoint, 6, function, "hog")
    return bytes(b)


def test_too_much_static_local_memory_is_named(ctx):
    size = 2 * ctx.device.local_memory_size + (256 << 10)
    with pytest.raises(l0py.BuildError, match=f"hog declares {size:,} bytes of local memory, but a group on"):
        ctx.load_module(hog(size)).kernel("hog")


@pytest.mark.stack("pocl")
def test_static_local_memory_that_the_driver_has_to_spare_only_gets_a_warning(ctx, now):
    size, out = ctx.device.local_memory_size + 4096, ctx.zeros(1, np.int32)
    with pytest.warns(RuntimeWarning, match=f"hog declares {size:,} bytes of local memory") as caught:
        kernel = ctx.load_module(hog(size)).kernel("hog")
    assert caught[0].filename == __file__
    now.launch(kernel, out, size // 4 - 1, **ONE)
    expect(out, np.int32([1]))


def imports(name):
    builder = Builder()
    builder.kernel(calls=[builder.link(builder.function(body=False), name, imported=True)])
    return bytes(builder)


@pytest.mark.parametrize("name", ["__missing", "__builtin_missing"])
def test_an_unresolved_import_is_named_even_if_it_looks_like_a_built_in(ctx, name):
    with pytest.raises(l0py.BuildError, match=f"It imports {name}: pass the modules"):
        ctx.load_module(imports(name)).kernel("k")


@pytest.mark.stack("intel", "intel-2022")
def test_an_assert_that_was_never_linked_is_explained(ctx):
    # The second load could come from the cache, and the third has only a child's binary to go by.
    for isolated in (False, False, True):
        with pytest.raises(l0py.BuildError, match=r"It imports __assert_fail: .* compile with -DNDEBUG"):
            ctx.load_module(imports("__assert_fail"), isolated=isolated).kernel("k")


@pytest.mark.parametrize("form", FORMS)
def test_an_unusual_parameter_arrives_or_is_named(ctx, now, form):
    module, out = ctx.load_module(reads_parameter(form)), ctx.zeros(1, np.int32)
    if (on_stack("pocl") and form != "bool vector") or (on_stack("intel") and form == "bare struct"):
        now.launch(module.kernel("odd"), out, argument_for(ctx, form), **ONE)
        expect(out, np.int32([4]))
        return
    named = r"odd can't run on .* Its parameter value \(`.*`\) is .*, which the driver doesn't pass correctly"
    with pytest.raises(l0py.UnsupportedError, match=named):
        module.kernel("odd")
    with pytest.raises(l0py.UnsupportedError, match=named):
        ctx.load_module(reads_parameter(form, with_plain_kernel=False))
    if form == "array":
        now.launch(module.kernel("plain"), out, 7, **ONE)
        expect(out, np.int32([7]))


@pytest.mark.stack("opencl", "cpu-driver", "intel:bmg-g21")
def test_a_constant_global_is_read_only_and_an_inline_one_is_found(ctx):
    b = Builder()
    b.add("imports", Op.Extension, "SPV_KHR_linkonce_odr")
    space, link_once = StorageClass.CrossWorkgroup, 2
    table, inline = (
        b.value(Op.Variable, b.pointer(b.i32), space, b.value(Op.Constant, b.i32, n)) for n in (3, 4)
    )
    b.decorate(b.link(table, "table"), Decoration.Constant)
    b.decorate(inline, Decoration.LinkageAttributes, "inline", link_once)
    b.kernel(uses=[table, inline])
    module = ctx.load_module(bytes(b))
    table, inline = module.global_variable("table"), module.global_variable("inline")
    assert (table.readonly, inline.readonly) == (True, False)
    with pytest.raises(l0py.ArgumentError, match="read-only"):
        ctx.immediate_list().fill(table, 0)
    if EXECUTES:
        assert (table.numpy(), inline.numpy()) == (3, 4)


@pytest.mark.stack("opencl")
def test_a_variable_past_the_limit_never_reaches_the_driver(ctx):
    builder = Builder()
    builder.kernel(uses=[builder.variable(builder.array(builder.i64, 1 << 30))])
    with pytest.raises(l0py.InvalidModuleError, match="a variable of 8,589,934,592 bytes; the limit"):
        ctx.load_module(bytes(builder))
