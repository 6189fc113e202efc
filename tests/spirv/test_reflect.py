"""Reflection tells what a module declares."""

import numpy as np
import pytest
from support import kernel_path, shared_data

from l0py import spirv
from l0py.spirv import Scalar
from l0py.spirv._generated.grammar import Capability, Decoration, ExecutionMode, Op, StorageClass
from tests.spirv.builder import Builder, encode, parameter

LOCAL = StorageClass.Workgroup


def test_a_compiled_kernel_has_its_source_signature():
    info = spirv.reflect(kernel_path("saxpy"))
    saxpy = info.kernels["saxpy"]
    assert str(saxpy) == "saxpy(global const float* x, global float* y, float a, int n)"
    assert [(each.index, each.kind, each.size, each.scalar) for each in saxpy.parameters] == [
        (0, "pointer", 8, None),
        (1, "pointer", 8, None),
        (2, "scalar", 4, Scalar("float", 4)),
        (3, "scalar", 4, Scalar("int", 4)),
    ]
    x = saxpy.parameters[0]
    assert (x.declaration, x.source_type, x.read_only) == ("global float*", "float*", True)
    assert (info.imports, info.exports, info.uses_printf) == ((), (), False)
    assert "Kernel" in info.capabilities


def test_printf_is_noticed():
    b = Builder()
    b.add("imports", Op.ExtInstImport, library := b.new_id(), "OpenCL.std")
    b.kernel()
    assert not b.reflect().uses_printf
    call = encode(Op.ExtInst, b.i32, b.new_id(), library, 184, b.variable(b.i8, StorageClass.UniformConstant))
    b.sections["code"].insert(-2, call)
    assert b.reflect().uses_printf


@pytest.mark.parametrize(
    ("make", "source", "expected"),
    [
        (lambda b: b.i32, None, ("scalar", "int", 4, Scalar("integer", 4))),
        (lambda b: b.i32, "uint", ("scalar", "uint", 4, Scalar("uint", 4))),
        (lambda b: b.i8, "char", ("scalar", "char", 1, Scalar("int", 1))),
        (lambda b: b.i64, "index_t", ("scalar", "index_t", 8, Scalar("integer", 8))),
        (lambda b: b.i16, "bfloat16", ("scalar", "bfloat16", 2, Scalar("bfloat", 2))),
        (lambda b: b.vector(b.f32, 3), None, ("vector", "float3", 16, Scalar("float", 4))),
        (lambda b: b.vector(b.i8, 4), "uchar4", ("vector", "uchar4", 4, Scalar("uint", 1))),
        (lambda b: b.pointer(b.f16, LOCAL), None, ("local", "local half*", 8, None)),
        (lambda b: b.pointer(b.i8, 0), "void*", ("pointer", "constant void*", 8, None)),
        (lambda b: b.pointer(b.i8, 8), "pair<int, 2>*", ("pointer", "generic pair<int, 2>*", 8, None)),
        (lambda b: b.pointer(b.i32, StorageClass.Function), None, ("other", "int*", 8, None)),
        (lambda b: b.type(Op.TypeSampler), None, ("sampler", "sampler_t", 8, None)),
        (lambda b: b.type(Op.TypeQueue), None, ("other", "queue_t", 8, None)),
    ],
)
def test_a_parameter_is_described_by_its_type_and_its_source_type(make, source, expected):
    found = parameter(make, source)
    assert (found.kind, found.declaration, found.size, found.scalar) == expected


@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda b: b.struct(b.i8, b.f64, b.i16), 24),
        (lambda b: b.struct(b.i8, b.f64, b.i16, packed=True), 11),
        (lambda b: b.struct(b.i8, b.vector(b.f32, 3)), 32),
        (lambda b: b.struct(b.array(b.struct(b.i32, b.i8), 3), b.pointer(b.f32)), 32),
    ],
)
def test_a_struct_has_its_size_in_opencl_c(make, size):
    found = parameter(make, alignment=1)
    assert (found.kind, found.size) == ("struct", size)


def test_the_structs_of_the_bfloat16_header_are_numbers():
    one = parameter(lambda b: b.name(b.struct(b.i16), "struct.bfloat16"), alignment=2)
    four = parameter(lambda b: b.struct(b.vector(b.i16, 4)), "bfloat16x4", alignment=8)
    assert (one.kind, one.scalar) == ("scalar", Scalar("bfloat", 2))
    assert (four.kind, four.scalar, four.size) == ("vector", Scalar("bfloat", 2), 8)


@pytest.mark.parametrize(
    ("dimension", "arrayed", "access", "expected"),
    [
        (0, 0, 0, ("read_only image1d_t", 1, "read_only")),
        (2, 0, 2, ("read_write image3d_t", 3, "read_write")),
        (1, 1, 1, ("write_only image2d_array_t", None, "write_only")),
        (5, 0, 0, ("read_only image1d_buffer_t", None, "read_only")),
    ],
)
def test_an_image_has_dimensions_and_access(dimension, arrayed, access, expected):
    found = parameter(lambda b: b.type(Op.TypeImage, b.void, dimension, 0, arrayed, 0, 0, 0, access))
    assert (found.declaration, found.image_dimensions, found.image_access) == expected


def test_a_wrapper_takes_names_and_grouped_decorations_from_the_function_that_it_wraps():
    builder = Builder()
    pair = builder.pointer(builder.struct(builder.i32, builder.i32), StorageClass.Function)
    wrapped = builder.function(pair)
    builder.name(builder.parameters[0], "pair")
    group = builder.decorate(builder.new_id(), Decoration.FuncParamAttr, 2)
    builder.add("decorations", Op.DecorationGroup, group)
    builder.add("decorations", Op.GroupDecorate, group, builder.parameters[0])
    builder.kernel(pair, calls=[wrapped])
    (found,) = builder.reflect().kernels["k"].parameters
    assert (found.name, found.kind, found.size) == ("pair", "struct", 8)


def test_required_sizes_belong_to_their_kernel():
    builder = Builder()
    strict = builder.kernel(name="strict")
    builder.decorate(builder.kernel(name="free"), Decoration.VectorComputeFunctionINTEL)
    builder.add("modes", Op.ExecutionMode, strict, ExecutionMode.LocalSize, 8, 4, 1)
    builder.add("modes", Op.ExecutionMode, strict, ExecutionMode.SubgroupSize, 16)
    found = builder.reflect().kernels.values()
    assert [(each.required_group_size, each.required_sub_group_size, each.esimd) for each in found] == [
        ((8, 4, 1), 16, False),
        (None, None, True),
    ]


def test_local_memory_counts_each_variable_that_a_kernel_reaches_once():
    builder = Builder()
    own, shared, _unused = (builder.variable(builder.array(builder.f32, n), LOCAL) for n in (1, 10, 100))
    cast = builder.value(Op.SpecConstantOp, builder.pointer(builder.i8, LOCAL), Op.Bitcast, shared)
    # The function's id comes right after its type's, so this one calls itself.
    recursive = builder.function(uses=[cast], calls=[builder.bound + 1])
    builder.kernel(name="both", uses=[own, own], calls=[recursive, builder.function(calls=[recursive])])
    builder.kernel(name="callee", calls=[recursive])
    builder.kernel(name="none")
    sizes = {name: kernel.local_memory_size for name, kernel in builder.reflect().kernels.items()}
    assert sizes == {"both": 44, "callee": 40, "none": 0}


def test_variables_behind_untyped_pointers_keep_their_size():
    b = Builder()
    pointer, floats = b.type(Op.TypeUntypedPointerKHR, LOCAL), b.array(b.f32, 10)
    b.kernel(pointer, uses=[b.value(Op.UntypedVariableKHR, pointer, LOCAL, floats)])
    kernel = b.reflect().kernels["k"]
    assert (str(kernel), kernel.local_memory_size) == ("k(local void*)", 40)


def test_a_library_lists_its_imports_and_exports_without_built_ins():
    builder = Builder()
    builder.add("capabilities", Op.Capability, Capability.Float64)
    builder.link(builder.function(), "offered")
    for name in ("needed", "llvm.usub.sat.i32", "_Z13get_global_idj", "_Z22__spirv_ControlBarrieriii"):
        builder.link(builder.function(body=False), name, imported=True)
    builder.link(builder.variable(builder.i32), "counter", imported=True)
    builder.decorate(
        builder.link(builder.variable(builder.i32), "lane", imported=True), Decoration.BuiltIn, 41
    )
    info = builder.reflect()
    assert (info.kernels, info.imports, info.exports, info.globals) == (
        {},
        ("needed", "counter"),
        ("offered",),
        {},
    )
    assert info.capabilities == ("Addresses", "Linkage", "Kernel", "Float64")
    assert info.version == (1, 2)


def test_global_variables_have_a_dtype_and_a_shape():
    b = Builder()
    b.link(b.variable(b.i32), "counter")
    b.link(b.variable(b.array(b.vector(b.f32, 3), 5)), "points")
    b.link(b.variable(b.struct(b.i8, b.array(b.f64, 2))), "state")
    assert {name: (each.size, each.dtype, each.shape) for name, each in b.reflect().globals.items()} == {
        "counter": (4, np.int32, ()),
        "points": (80, np.float32, (5, 4)),
        "state": (24, np.dtype([("f0", "i1"), ("f1", "f8", 2)], align=True), ()),
    }


def test_sycl_kernels_take_structs_by_value():
    kernel = spirv.reflect(shared_data("sycl_ballot_group.spv")).kernels["_ZTS10TestKernel"]
    assert [(each.kind, each.size) for each in kernel.parameters] == [("pointer", 8), ("struct", 8)] * 2
    assert (kernel.required_sub_group_size, kernel.esimd) == (32, False)


def test_esimd_kernels_are_recognized():
    info = spirv.reflect(shared_data("sycl_mandelbrot_esimd.spv"))
    kernel = info.kernels["_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE_clES2_E4Test"]
    assert (kernel.esimd, kernel.required_sub_group_size, info.imports) == (True, 1, ())
    assert [each.declaration for each in kernel.parameters] == ["write_only image2d_t"]
    assert "VectorComputeINTEL" in info.capabilities
