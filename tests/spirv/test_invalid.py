"""Whatever a driver could choke on is refused first, with a message that says what it is."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest
from support import kernel_path, run_child, shared_data

from l0py import spirv
from l0py._errors import ArgumentError, InvalidModuleError
from l0py.spirv._generated.grammar import Capability, Decoration, ExecutionMode, Op, StorageClass
from tests.spirv.builder import Builder, boundaries, encode
from tools import fuzz_spirv

SAXPY = kernel_path("saxpy").read_bytes()


def accepted_prefixes(code, lengths):
    return [length for length in lengths if fuzz_spirv.check(code[:length])]


def test_every_truncation_is_refused():
    assert accepted_prefixes(SAXPY, range(len(SAXPY) + 1)) == [len(SAXPY)]


def cuts(code):
    """Every boundary after which a function ends, and a hundred or so of the others."""
    offsets = list(boundaries(code))
    whole = [at for at in offsets if code[at - 4 : at] == encode(Op.FunctionEnd)]
    return whole + offsets[:: len(offsets) // 100 + 1]


@pytest.mark.parametrize("path", fuzz_spirv.own_modules(), ids=lambda path: path.stem)
def test_our_modules_are_accepted_only_whole(path):
    code = path.read_bytes()
    assert accepted_prefixes(code, [*cuts(code), len(code)]) == [len(code)]


@pytest.mark.parametrize("name", ["ballot_group", "bfloat16_vec", "convolution", "mandelbrot_esimd"])
def test_sycl_modules_are_accepted_only_whole(name):
    code = shared_data(f"sycl_{name}.spv").read_bytes()
    assert accepted_prefixes(code, [*cuts(code), len(code)]) == [len(code)]


@pytest.mark.parametrize("mention", ["call", "name", "export"])
def test_losing_the_last_function_is_noticed_however_it_is_mentioned(mention):
    builder = Builder()
    helper = builder.function()
    tail, builder.sections["code"] = builder.sections["code"], []
    builder.kernel(calls=[helper] if mention == "call" else [])
    if mention != "call":
        (builder.name if mention == "name" else builder.link)(helper, "helper")
    assert spirv.reflect(bytes(builder) + b"".join(tail)).kernels.keys() == {"k"}
    with pytest.raises(InvalidModuleError, match=f"truncated or damaged.*%{helper}, which is never defined"):
        builder.reflect()


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (b"", "is empty"),
        (b"// Adds.\nkernel void add(global int* x) {}", "is OpenCL C source.*l0py compile"),
        (b"; SPIR-V\n; Version: 1.0\nOpCapability Kernel\n", "is SPIR-V assembly text.*spirv-as"),
        (b"BC\xc0\xde5\x14\0\0", "is LLVM bitcode.*llvm-spirv"),
        (b"#include <sycl/sycl.hpp>\nint main() {}", "is SYCL source.*icpx"),
        (b"#include <cuda.h>\n__global__ void add(int* x) {}", "is CUDA or HIP source"),
        (b"\x93NUMPY\1\0", "is a NumPy array"),
        (b"\x1f\x8b\x08\0", "is compressed"),
        (b"; ModuleID = 'a.cl'\n", "is LLVM IR text"),
        (b"\x7fELF\2\1\1\0", "is a native binary"),
        (b"CTNI\x39\4\0\0", "is a native binary"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"\x89PNG\r\n\x1a\n\0 kernel void", "is not SPIR-V.*89 50 4e 47"),
        (np.frombuffer(SAXPY, "<u4").byteswap().tobytes(), "is byte-swapped"),
        (SAXPY + bytes(4), "is truncated or damaged.*length of 0"),
        (SAXPY + SAXPY, "is truncated or damaged"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_file_is_named_and_identified(tmp_path, content, verdict):
    path = tmp_path / "wrong.spv"
    path.write_bytes(content)
    with pytest.raises(InvalidModuleError, match=f"wrong.spv {verdict}"):
        spirv.reflect(path)


def test_a_32_bit_module_is_refused():
    builder = Builder(addressing=1)
    builder.kernel()
    with pytest.raises(InvalidModuleError, match=r"32-bit module.*spir64"):
        builder.reflect()


def test_a_shader_is_refused():
    builder = Builder()
    builder.sections["capabilities"] = [encode(Op.Capability, Capability.Shader)]
    builder.sections["model"] = [encode(Op.MemoryModel, 0, 1)]
    builder.add("entries", Op.EntryPoint, 5, builder.function(), "main")
    with pytest.raises(InvalidModuleError, match=r"Vulkan or OpenGL shader \(GLCompute\)"):
        builder.reflect()


def test_a_real_vulkan_shader_is_refused():
    with pytest.raises(InvalidModuleError, match=r"vulkan_shader\.spv is a Vulkan"):
        spirv.reflect(shared_data("vulkan_shader.spv"))


FAULTS = {
    "lacks operands": lambda b, k: b.add("types", Op.TypeInt, b.new_id()),
    "OpDecorate .* lacks operands": lambda b, k: b.decorate(k, Decoration.SpecId),
    "is not a valid instruction": lambda b, k: b.add("types", 6119, b.new_id()),
    "unterminated string": lambda b, k: b.add("debug", Op.Name, k, 0x41414141),
    "out of bounds": lambda b, k: b.add("types", Op.TypeSampler, 1000),
    "defined again": lambda b, k: b.add("types", Op.TypeSampler, b.f32),
    "not a type": lambda b, k: b.value(Op.Undef, k),
    "before it is declared": lambda b, k: b.type(Op.TypeStruct, b.bound),
    "is not an integer": lambda b, k: b.type(Op.TypeArray, b.i32, b.constant(1, b.f32, 0)),
    "has 0 bits": lambda b, k: b.type(Op.TypeInt, 0, 0),
    "not a valid vector type": lambda b, k: b.vector(b.f32, 5),
    "larger than the address space": lambda b, k: b.array(b.array(b.i64, 1 << 31), 1 << 31),
    "out of place": lambda b, k: b.sections["code"].remove(encode(Op.Return)),
    "not a function": lambda b, k: b.function(calls=[b.f32]),
    "too few arguments": lambda b, k: b.function(calls=[b.function(b.f32)]),
    "no body and is not imported": lambda b, k: b.function(body=False),
    "'empty' has no body": lambda b, k: b.kernel(name="empty", body=False),
    "two kernels named 'k'": lambda b, k: b.kernel(),
    "work-group size of 0": lambda b, k: b.add(
        "modes", Op.ExecutionMode, k, ExecutionMode.LocalSize, 0, 1, 1
    ),
    "wrong number of operands": lambda b, k: b.add("modes", Op.ExecutionMode, k, ExecutionMode.SubgroupSize),
    "'GLSL.std.450'": lambda b, k: b.add("imports", Op.ExtInstImport, b.new_id(), "GLSL.std.450"),
    "doesn't fit its type": lambda b, k: b.constant(1, b.f64, 0),
    "both as `int` and as `float`": lambda b, k: (b.constant(1, b.i32, 0), b.constant(1, b.f32, 0)),
    "no kernels and exports nothing": lambda b, k: b.sections["entries"].clear(),
    "by value .* the limit is 1,048,576": lambda b, k: b.kernel(b.array(b.i64, 1 << 20), name="big"),
    "the limit is 67,108,864": lambda b, k: setattr(b, "bound", 0xFFFFFFFF),
    "not 1.x": lambda b, k: setattr(b, "version", (2, 0)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_malformed_module_is_refused_with_the_reason(message):
    builder = Builder()
    FAULTS[message](builder, builder.kernel())
    with pytest.raises(InvalidModuleError, match=message):
        builder.reflect()


def test_an_instruction_of_an_unknown_extension_is_left_to_the_driver():
    builder = Builder()
    builder.add("capabilities", Op.Capability, 60000)
    builder.add("imports", Op.Extension, "SPV_VENDOR_novel")
    builder.kernel(builder.pointer(builder.type(60001, builder.f32)))
    info = builder.reflect()
    assert (info.extensions, info.capabilities[-1]) == (("SPV_VENDOR_novel",), "60000")


@pytest.mark.parametrize("wrap", [Builder.struct, Builder.pointer, lambda b, inner: b.array(inner, 1)])
def test_types_nest_up_to_the_limit(wrap):
    builder = Builder()
    nested = builder.f32
    for _ in range(254):
        nested = wrap(builder, nested)
    builder.kernel(nested)
    assert fuzz_spirv.check(bytes(builder))
    wrap(builder, wrap(builder, nested))
    with pytest.raises(InvalidModuleError, match="more than 255 deep"):
        builder.reflect()


def test_types_that_double_at_each_level_are_never_expanded():
    builder = Builder()
    empty, huge = builder.struct(), builder.i8
    for _ in range(60):
        empty, huge = builder.struct(empty, empty), builder.struct(huge, huge)
    builder.link(builder.variable(huge), "huge")
    builder.kernel(builder.struct(empty, builder.i32), uses=[builder.variable(huge, StorageClass.Workgroup)])
    assert fuzz_spirv.check(bytes(builder))
    assert builder.reflect().globals["huge"].size == 1 << 60


def test_a_module_over_the_size_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.spv"
    with path.open("wb") as file:
        file.truncate(1 << 36)
    for source in (path, np.broadcast_to(np.uint8(0), 1 << 36)):
        with pytest.raises(InvalidModuleError, match="larger than 256 MB"):
            spirv.reflect(source)


def test_a_fault_is_found_at_the_end_of_a_large_module():
    builder = Builder()
    kernel = builder.kernel()
    builder.sections["debug"] += [encode(Op.Name, kernel, "filler")] * 200_000
    assert builder.reflect().kernels.keys() == {"k"}
    builder.name(builder.new_id(), "missing")
    with pytest.raises(InvalidModuleError, match="never defined"):
        builder.reflect()


def test_any_path_or_bytes_like_object_is_a_source(tmp_path):
    path = tmp_path / "мой модуль {1}; 核.spv"
    path.write_bytes(SAXPY)
    words = np.frombuffer(SAXPY, np.uint32)
    sources = [path, str(path), bytearray(SAXPY), memoryview(b"." + SAXPY)[1:], words, words.repeat(2)[::2]]
    assert all(spirv.reflect(source) == spirv.reflect(SAXPY) for source in sources)


def test_a_pipe_is_a_source(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=Path.write_bytes, args=(pipe, SAXPY), daemon=True).start()
    assert "saxpy" in spirv.reflect(pipe).kernels


def test_what_is_no_source_says_so(tmp_path):
    with pytest.raises(FileNotFoundError):
        spirv.reflect(tmp_path / "missing.spv")
    with pytest.raises(ArgumentError, match="path or a bytes-like object, not int"):
        spirv.reflect(0)
    with pytest.raises(InvalidModuleError, match="looks like source code"):
        spirv.reflect("kernel void k(global int* x) { *x = 1; }")


@pytest.mark.parametrize("source", ["kernel void k(global int* x) {}", "__kernel void k() ..."])
def test_source_without_a_statement_is_a_missing_file_that_names_the_remedy(source):
    with pytest.raises(FileNotFoundError, match=r"l0py\.compile_source"):
        spirv.reflect(source)
    with pytest.raises(FileNotFoundError) as missing:
        spirv.reflect("kernel.spv")
    assert not hasattr(missing.value, "__notes__")


def test_mutated_modules_are_described_or_refused():
    modules = [kernel_path(name).read_bytes() for name in ("saxpy", "mandelbrot_image", "constants")]
    verdicts = {fuzz_spirv.check(mutant) for mutant in fuzz_spirv.mutants(modules, 400, seed=1)}
    assert verdicts == {True, False}


def test_the_reader_is_loaded_only_when_it_is_used():
    run_child("""
        import sys, l0py.spirv
        assert "l0py.spirv._generated.grammar" not in sys.modules
        assert l0py.spirv.Scalar("float", 4).size == 4
    """)
