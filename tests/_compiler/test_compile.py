from array import array

import numpy as np
import pytest

from l0py._compiler import compile_file, compile_source, include_dir
from l0py._compiler._portability import instructions
from l0py._errors import ArgumentError, BuildError, UnsupportedError
from l0py.spirv import reflect

KERNEL = "kernel void k(global int* x) { *x = 1; }\n"
DOUBLE = "kernel void k(global double* x) { *x = sqrt(*x); }\n"


def kernels(module):
    return list(reflect(module).kernels)


def test_file_and_text_give_the_same_module(tmp_path):
    (tmp_path / "k.cl").write_text(KERNEL)
    assert compile_file(tmp_path / "k.cl") == compile_source(KERNEL)
    assert kernels(compile_source(KERNEL)) == ["k"]


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbf" + KERNEL.encode(),
        KERNEL.encode().replace(b"\n", b"\r\n"),
        b"// caf\xe9\n" + KERNEL.encode(),
    ],
    ids=["bom", "crlf", "latin-1"],
)
def test_the_way_an_editor_saved_the_file_changes_nothing(tmp_path, source):
    (tmp_path / "k.cl").write_bytes(source)
    assert compile_file(tmp_path / "k.cl") == compile_source(KERNEL)


def test_utf16_is_refused_and_not_cut_at_the_first_nul(tmp_path):
    (tmp_path / "k.cl").write_text(KERNEL, encoding="utf-16-be")
    with pytest.raises(BuildError, match="UTF-8"):
        compile_file(tmp_path / "k.cl")


def test_a_module_is_not_taken_for_source(tmp_path):
    (tmp_path / "k.spv").write_bytes(compile_source(KERNEL))
    with pytest.raises(BuildError, match="already SPIR-V"):
        compile_file(tmp_path / "k.spv")


def test_error_names_the_file_and_line(tmp_path):
    (tmp_path / "bad.h").write_text("\n\nint f(void) { return missing; }\n")
    (tmp_path / "k.cl").write_text('#include "bad.h"\nkernel void k() { absent(); }\n')
    with pytest.raises(BuildError) as caught:
        compile_file(tmp_path / "k.cl", defines={"A": 1, "B": 2})
    assert f"{tmp_path}/bad.h:3:" in caught.value.log
    assert f"{tmp_path}/k.cl:2:" in caught.value.log


def test_warning_reaches_the_caller():
    with pytest.warns(UserWarning, match="mine.cl:1:.*careful") as caught:
        compile_source("#warning careful\n" + KERNEL, name="mine.cl")
    assert caught[0].filename == __file__


def test_defines_take_numbers_quotes_and_parameters():
    source = """
        _Static_assert(FLAG == 1 && YES == 1 && TWICE(SIZE) == 6 && sizeof(TEXT) == 5, "");
        kernel void NAME() {}
    """
    defines = {"FLAG": None, "YES": True, "SIZE": np.int32(3), "TWICE(x)": "2 *\n(x)", "TEXT": r'"a \"b"'}
    assert kernels(compile_source(source, defines={**defines, "NAME": "named"})) == ["named"]


def test_headers_are_found_beside_the_file_and_in_folders_of_any_name(tmp_path):
    sources, headers = tmp_path / "my kernels", tmp_path / "заголовки и 頭"
    sources.mkdir()
    headers.mkdir()
    (sources / "near.h").write_text("kernel void near() {}\n")
    (headers / "far.h").write_text("kernel void far() {}\n")
    (sources / "ядро 1.cl").write_text('#include "near.h"\n#include <far.h>\n')
    assert sorted(kernels(compile_file(sources / "ядро 1.cl", include_dirs=[headers]))) == ["far", "near"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fp64", [False, True])
def test_shipped_headers_compile_together_without_a_warning(fp64):
    headers = sorted(path.name for path in (include_dir() / "l0py").glob("*.h"))
    assert {"ballot.h", "bfloat16.h"} <= set(headers)
    source = "".join(f"#include <l0py/{name}>\n" for name in 2 * headers) + KERNEL
    assert kernels(compile_source(source, fp64=fp64)) == ["k"]


def test_double_needs_fp64_and_the_error_says_so():
    with pytest.raises(BuildError, match="fp64=True"):
        compile_source(DOUBLE)
    assert kernels(compile_source(DOUBLE, fp64=True)) == ["k"]


def test_extension_is_declared_only_by_a_module_that_calls_it():
    shuffle = "kernel void k(global uint* x) { *x = intel_sub_group_shuffle(*x, 2); }"
    assert b"SPV_INTEL_subgroups" in compile_source(shuffle)
    assert b"SPV_" not in compile_source(
        "kernel void k(global int* x) { for (int i = 0; i < *x; i++) x[i]++; }"
    )


def test_integer_image_access_has_no_operand_that_old_drivers_reject():
    module = compile_source("""
        kernel void k(read_only image2d_t a, write_only image2d_t b, sampler_t s) {
            int2 at = 0;
            write_imageui(b, at, read_imageui(a, s, at) + as_uint4(read_imagei(a, at)));
        }""")
    words = array("I", module)
    operands = {opcode: list(words[start + 1 : end]) for opcode, start, end in instructions(words)}
    sample, read, write, level_of_detail = 88, 98, 99, 2
    assert (len(operands[read]), len(operands[write]), operands[sample][4]) == (4, 3, level_of_detail)


def test_compiler_that_dies_becomes_a_build_error():
    with pytest.raises(BuildError, match="killed by signal"):
        compile_source("#pragma clang __debug crash\n" + KERNEL)


def test_no_value_of_a_macro_reaches_the_next():
    values = ["out\\", "out\\ \t", "out??/", "out\\\n", "1 // why\\", "'", '"/*"', "a\rb", "1\n#undef Q0"]
    defines = {}
    for index, value in enumerate(values):
        defines |= {f"VALUE{index}": value, f"Q{index}": 1}
    source = f'_Static_assert({" + ".join(f"Q{i}" for i in range(len(values)))} == {len(values)}, "");'
    assert kernels(compile_source(source + KERNEL, defines=defines, options="-w")) == ["k"]


def test_a_value_of_several_lines_means_what_it_would_in_the_source():
    defines = {
        "TYPE": "unsigned\nchar",
        "SUM": "1 // one\r\n+ 2 /* two,\nand more */ \\\n+ 4",
        "TEXT": '"a//b\u2028"',
        "PAIR(a,\n b)": "a + b",
    }
    source = '_Static_assert((TYPE)-1 == 255 && SUM == 7 && sizeof(TEXT) == 8 && PAIR(1, 2) == 3, "");'
    assert kernels(compile_source(source + KERNEL, defines=defines)) == ["k"]


def test_options_and_debug_information_reach_the_compiler():
    source = '_Static_assert(__FAST_RELAXED_MATH__ && __OPENCL_C_VERSION__ == 200 && N == 3, "");\n' + KERNEL
    module = compile_source(source, options="-cl-fast-relaxed-math -cl-std=CL2.0 -D 'N=1 + 2'", debug=True)
    words, op_line = array("I", module), 8
    assert 2 in {words[start + 2] for opcode, start, _ in instructions(words) if opcode == op_line}
    with pytest.raises(BuildError, match="unused variable"):
        compile_source("kernel void k() { int idle; }", options="-Wall -Werror")


def test_an_endless_source_is_refused_by_its_size():
    with pytest.raises(BuildError, match="64 MB"):
        compile_file("/dev/zero")


def test_the_readers_of_spirv_take_the_path_of_a_source(tmp_path):
    (tmp_path / "k.cl").write_text("#warning careful\n" + KERNEL)
    with pytest.warns(UserWarning, match="k.cl:1:.*careful") as caught:
        assert kernels(tmp_path / "k.cl") == ["k"]
    assert caught[0].filename == __file__
    (tmp_path / "compiled.cl").write_bytes(compile_source(KERNEL))
    assert kernels(tmp_path / "compiled.cl") == ["k"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compile_file(KERNEL), "compile_source"),
        (lambda: compile_file(b"k.cl"), "not bytes"),
        (lambda: compile_source(include_dir()), "l0py.compile"),
        (lambda: compile_source(KERNEL, defines={"A B": 1}), "not a macro name"),
        (lambda: compile_source(KERNEL, defines=["A"]), "dict"),
        (lambda: compile_source(KERNEL, defines={"A": "1 /* one", "B": "*/"}), "A, .* opens a comment"),
        (lambda: compile_source(KERNEL, defines={"A": '"one\ntwo"'}), "A, .* line break"),
        (lambda: compile_source(KERNEL, defines={"A": "1\0"}), "A, .* NUL"),
        (lambda: compile_source(KERNEL, options="-cl-fast-math"), "mean -cl-fast-relaxed-math"),
        (lambda: compile_source(KERNEL, options="-ze-opt-disable"), "load_module"),
        (lambda: compile_source(KERNEL, options=["-w"]), "one string"),
        (lambda: compile_source(KERNEL, include_dirs=["no such folder"]), "no such folder"),
    ],
)
def test_wrong_argument_is_named(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


def test_missing_front_end_names_the_extra(monkeypatch):
    monkeypatch.setattr("sys.path", [])
    monkeypatch.setenv("L0PY_OCLOC", "debian")
    with pytest.raises(UnsupportedError, match=r"`cpu` extra .* `pip install intel-opencl-rt=="):
        compile_source(KERNEL)
