import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import EXECUTES, kernel_path, pocl_cuda_lacks, shared_data

import l0py
from l0py.cli import _pictures, main

SAXPY = "run saxpy saxpy arange:n ones:n a=-2 n=64 --global-size n"
FILTERED = [
    [17.1, 30.1, 43.0, 24.3],
    [41.3, 63.9, 82.8, 45.5],
    [72.5, 101.7, 120.6, 64.7],
    [103.7, 139.5, 158.4, 83.9],
    [77.7, 102.7, 115.0, 60.1],
]


@pytest.mark.executes
def test_every_repeat_starts_from_the_inputs_and_the_output_is_saved(cli):
    np.save("x.npy", np.arange(64.0).reshape(8, 8))
    document = cli("run saxpy sax n=64 x.npy:float32 3:8x8 -0.5 --groups 2 --group-size 32 -o y.npy --json")
    np.testing.assert_array_equal(np.load("y.npy"), 3 - np.arange(64).reshape(8, 8) / 2)
    assert len(document["device_seconds"]["runs"]) == 10
    assert document["device_seconds"]["min"] > 0
    assert document["outputs"]["y"]["changed"] == 63


@pytest.mark.stack("opencl", "cpu-driver")
@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        ("arguments scalars zeros:2 -inf 0x10", ["-Infinity", 16]),
        pytest.param(
            "arguments vectors zeros:2 1,2,3,4 -5,6,7 bytes:0102",
            [[1, 2, 3, 4], [-5, 6, 7, 3]],
            marks=pocl_cuda_lacks("uchar2 parameters"),
        ),
        ("arguments record zeros:4 1,2,3.5,4,5", [1, 2, 3.5, 5]),
        pytest.param(
            "arguments span_sum zeros:1 arange:5:float32,5",
            [10],
            marks=pytest.mark.l0py_requires("addresses"),
        ),
        ("arguments pointees zeros:4 null zeros:1:uint8 null zeros:20:char", [1, 0, 1, 0]),
        ("arguments reverse_groups 1,2,3,4 local:4*group_size --group-size 4", [4, 3, 2, 1]),
        ("tuning copy_matrix zeros:4 -c matrix=4,3,2,1 --group-size 4", [4, 3, 2, 1]),
    ],
)
def test_every_kind_of_argument_reaches_the_kernel(cli, arguments, values):
    module, kernel, rest = arguments.split(maxsplit=2)
    document = cli(f"run {module} {kernel} --groups 1 --group-size 1 --repeats 1 --json {rest}")
    assert next(iter(document["outputs"].values()))["values"] == values


@pytest.mark.executes
@pytest.mark.l0py_requires("images")
def test_images_are_saved_as_pictures_and_read_through_samplers(cli):
    cli("run images write_2d zeros:4x8:uint8 --global-size 8x4 -o out.png")
    assert Image.open("out.png").getpixel((5, 2)) == (5, 2, 7, 255)
    document = cli(
        "run images sample_2d zeros:1 out.png:normalized sampler:edge 99,99 --global-size 1 --json"
    )
    assert document["outputs"]["out"]["values"][0] == pytest.approx([7 / 255, 3 / 255, 10 / 255, 1])


@pytest.mark.stack("opencl", "cpu-driver")
def test_comparison_says_where_the_outputs_differ(cli, device):
    assert "outputs match" in cli(f"{SAXPY} --check-against opencl")
    right = 1 - 2 * np.arange(64, dtype=np.float32)
    right[5] += 0.5
    np.save("right.npy", right)
    text = cli(f"{SAXPY} --expect y=right.npy", 1)
    assert "in 1 of 64 values" in text
    assert ["y[5]", "-9.0", "-8.5"] in [line.split() for line in text.splitlines()]
    cli(f"{SAXPY} --expect y=right.npy --atol 0.5")

    line = f"run tuning own_address zeros:2 --global-size 1 --check-against {device.selector} --json"
    (check,) = cli(line, 1)["checks"]
    assert (check["matches"], check["differences"][0]["worst"]["index"]) == (False, [1])


@pytest.mark.executes
def test_write_past_an_array_is_reported_and_nothing_saved(cli):
    cli("run saxpy saxpy ones:64 ones:60 2 64 --global-size 64 -o y.npy", 1)
    assert "outside y, past the end of its 60 values" in cli.err
    assert not os.listdir()


@pytest.mark.stack("intel", "intel-2022")
def test_driver_that_executes_nothing_is_said_to(cli):
    assert "executes nothing" in cli(SAXPY)
    cli(f"{SAXPY} -o y.npy", 1)
    assert "executes nothing" in cli.err
    assert not os.listdir()


@pytest.mark.stack("opencl", "cpu-driver")
@pytest.mark.parametrize("size", [32, 16])
def test_sycl_ballot_group_gives_the_right_result(cli, size):
    path = shared_data("sycl_ballot_group.spv")
    arrays = f"zeros:{size}:bool 0 zeros:{size}:bool 0"
    cli(f"run {path} TestKernel {arrays} --groups 1 --group-size {size} -o 0=match.npy -o arg2=leader.npy")
    assert np.load("match.npy").tolist() == [True] * size
    assert np.flatnonzero(np.load("leader.npy")).tolist() == [0, 1]


@pytest.mark.stack("opencl", "cpu-driver")
@pytest.mark.parametrize(("number", "first_id"), [(1, 0), (2, 9), (3, 18), (4, 28)])
def test_sycl_convolution_gives_the_right_table(cli, number, first_id):
    path = shared_data("sycl_convolution.spv")
    np.save("in.npy", np.fromfunction(lambda i, j: 2 * i + j, (5, 4), dtype=np.float32))
    cli(
        f"run {path} Convolution{number} zeros:5x4 5,4 0,0 in.npy 5,4 5,4 0,0 --global-size 4,5 "
        f"-c {first_id}=1,2,3,1.1,2.1,3.1,1.2,2.2,3.2 -o out.npy"
    )
    np.testing.assert_allclose(np.load("out.npy"), FILTERED, atol=1e-4)


@pytest.mark.stack("opencl")
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("ones:8 ones:8 2", "No value was given for n"),
        ("ones:8 ones:8 2 8 9", "takes 4"),
        ("ones:8 ones:8 2 m=8", "no parameter m"),
        ("ones:8 ones:8 n=2 n=8", "twice"),
        ("ones:8 ones:8 2 8.5", "Pass an integer"),
        ("ones:8 ones:8 two 8", "'two'"),
        ("ones:8 ones:8 1/0 8", "'1/0'"),
        ("ones:8 ones:8 2,3 8", "a is `float`"),
        ("ones:8 ones:8 '' 8", "not a number"),
        ("8 ones:8 2 8", "not an array"),
        ("zero:8 ones:8 2 8", "zeros:SHAPE"),
        ("ones:-1 ones:8 2 8", "not a size"),
        ("ones:2**60 ones:8 2 8", "memory"),
        ("ones:8:real ones:8 2 8", "'real'"),
        ("1e99:8 ones:8 2 8", "can't hold"),
        ("absent.npy ones:8 2 8", "absent.npy: No such file"),
        ("ones:nxn ones:8 2 8", "Write n,n"),
        ("empty.npy ones:8 2 8", "empty.npy"),
        ("wide.npy ones:8 2 8", "wide.npy:float32"),
        ("ones:8 ones:8 2 8 --group-sise 8", "Try --group-size"),
        ("ones:8 ones:8 2 8 --local-size 8", "Try --group-size"),
        ("ones:8 ones:8 2 8 --grid=1", "Try --groups."),
        ("ones:8 ones:8 2 8 --groups 1", "either"),
        ("ones:8 ones:8 2 8 --group-size 3", "doesn't divide"),
        ("ones:8 ones:8 2 8 --group-size 5", "Round 8 up to 10, as --round-up does"),
        ("ones:8 ones:8 2 8 --sub-group-size 3", "sub-group size 3"),
        ("ones:8 ones:8 2 8 -c gain=1", "no constant 'gain'"),
        ("ones:8 ones:8 2 8 -c 1", "NAME=VALUE"),
        ("ones:8 ones:8 2 8 -o x=x.npy", "Those are: y"),
        ("ones:8 ones:8 2 8 -o absent/y.npy", "absent/y.npy"),
        ("ones:8 ones:8 2 8 -o y.npy -o y.txt", "y.txt"),
        ("ones:8 ones:8 2 8 --expect y=ones:4", "shape"),
        ("ones:8 ones:8 2 8 --check-against nowhere", "nowhere"),
    ],
)
def test_mistake_gets_one_line_on_standard_error(cli, capsys, arguments, named):
    np.save("wide.npy", np.ones(8))
    open("empty.npy", "w").close()
    assert main(
        ["run", str(kernel_path("saxpy")), "saxpy", "--global-size", "8", *shlex.split(arguments)]
    ) in (1, 2)
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert line.startswith("l0py: ")
    assert named in line
    assert (output.out, len(os.listdir())) == ("", 2)


@pytest.mark.stack("opencl")
def test_round_up_grows_the_launch_to_whole_groups(cli):
    line = "run saxpy saxpy ones:n ones:n 2 n=100 --global-size n --group-size 32 --expect y=3:n"
    assert cli(f"{line} --round-up --json")["groups"] == [4, 1, 1]
    prime = cli("run saxpy saxpy ones:n ones:n 2 n=1009 --global-size n --round-up --expect y=3:n --json")
    assert 1 < prime["group_size"][0] != 1009


@pytest.mark.stack("opencl", "cpu-driver")
def test_global_offset_moves_the_ids(cli):
    cli("run arguments add_first_id zeros:3 --global-size 2x2 --global-offset 0,7 --expect out=0,7,0")


def test_empty_arrays_go_through_an_empty_launch(cli):
    line = "run saxpy saxpy zeros:0,4 random:n 2 n=0 --global-size n --repeats 1"
    assert cli(f"{line} --json")["groups"] == [0, 1, 1]
    if EXECUTES:
        assert "outputs match" in cli(f"{line} --expect y=ones:0 -o y.npy")
        assert np.load("y.npy").shape == (0,)


@pytest.mark.stack("opencl")
def test_source_is_compiled_with_its_macros_and_negative_numbers_are_no_options(cli):
    Path("headers").mkdir()
    Path("headers/base.h").write_text("#define BASE 100")
    Path("k.cl").write_text(
        '#include "base.h"\nkernel void k(global int* y, int a) { *y = BASE + STEP * a; }'
    )
    cli("run k.cl k zeros:1 -0xcD --global-size 1 -DSTEP=2 -I headers --expect y=-310:1")


@pytest.mark.stack("opencl")
@pytest.mark.parametrize("command", ["inspect --build", "run", "tune --sub-group-sizes 16"])
def test_module_can_come_from_a_pipe(command):
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(kernel_path("saxpy").read_bytes())
    launch = "" if "inspect" in command else "ones:8 ones:8 2 8 --global-size 8"
    with open(reader, "rb"):
        assert main(f"{command} /dev/fd/{reader} saxpy {launch}".split()) == 0


def in_a_process(module, line, **variables):
    command = [sys.executable, "-m", "l0py", "run", module, *line.split()]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=60)


@pytest.mark.stack("opencl")
def test_kernel_that_crashes_the_process_gets_one_line():
    result = in_a_process(kernel_path("saxpy"), "saxpy ones:8 null 2 8 --global-size 8")
    assert result.returncode > 128
    (line,) = result.stderr.splitlines()
    assert line.startswith("l0py: The kernel or its driver crashed")


@pytest.mark.stack("opencl")
def test_printf_stays_out_of_the_json_and_the_run_can_be_traced(tmp_path):
    module, trace = tmp_path / "hello.spv", tmp_path / "trace.json"
    module.write_bytes(l0py.compile_source('kernel void hello(int n) { printf("hello %d\\n", n); }'))
    result = in_a_process(module, "hello 7 --global-size 1 --json", L0PY_TRACE=str(trace))
    assert (json.loads(result.stdout)["executed"], result.stderr) == (True, "hello 7\n")
    assert '"hello"' in trace.read_text()


@pytest.mark.stack("opencl")
def test_run_that_fails_its_check_changes_no_file(cli):
    np.save("y.npy", np.zeros(64, np.float32))
    document = cli(f"{SAXPY} --expect y=y.npy -o y.npy -o new.npy --json", 1)
    assert "nothing was written to y.npy, new.npy" in cli.err
    assert (document["outputs"]["y"]["files"], os.listdir()) == ([], ["y.npy"])
    assert not np.load("y.npy").any()


@pytest.mark.stack("opencl")
@pytest.mark.parametrize(
    ("second", "named"),
    [("y.jpg", "y.jpg can't hold"), ("/dev/full", "No space left"), ("../{}/y.npy", "Two outputs")],
)
def test_no_output_is_saved_unless_all_are(cli, tmp_path, second, named):
    line = "run saxpy saxpy ones:64 ones:4x4x4 2 64 --global-size 64 -o y.npy -o "
    cli(line + second.format(tmp_path.name), 1)
    assert named in cli.err
    assert not os.listdir()


@pytest.mark.stack("opencl")
def test_output_can_go_down_a_pipe_without_the_report(capfdbinary):
    command, _, *rest = SAXPY.split()
    assert main([command, str(kernel_path("saxpy")), *rest, "-o", "/dev/stdout"]) == 0
    output, expected = capfdbinary.readouterr(), io.BytesIO()
    np.save(expected, 1 - 2 * np.arange(64, dtype=np.float32))
    assert output.out == expected.getvalue()
    assert b"Device time" in output.err


@pytest.mark.stack("opencl")
def test_16_bit_picture_with_alpha_passes_through_a_kernel(cli):
    values = np.uint16([[[193, 257, 961, 40000]]])
    Path("in.png").write_bytes(_pictures.encode(Path("in.png"), values))
    cli("run arguments add in.png:int32 1 --global-size 4 -o out.png")
    assert (_pictures.load(Path("out.png")).tolist(), cli.err) == ((values + 1).tolist(), "")
    cli("run arguments poke in.png 0 0 --global-size 1")
    assert "got a picture of uint16" in cli.err


@pytest.mark.stack("opencl", "cpu-driver")
def test_comparing_a_device_with_itself_gets_a_warning_however_it_is_spelt(cli, device):
    cli(f"{SAXPY} --repeats 0 -d {device.selector} --check-against opencl:cpu")
    assert ("with itself" in cli.err) == (device.backend == "opencl")


@pytest.mark.stack("opencl")
def test_a_warning_about_a_launch_is_marked_as_one(cli):
    cli("run declarations behind_typedefs zeros:2:float64 zeros:1:uint32 zeros:2:int32 --global-size 1")
    assert cli.err.startswith("l0py: warning: behind_typedefs(x, at, pairs): x is `global real*`, but got a")
    assert cli.err.count("\n") == 1


@pytest.mark.stack("opencl")
def test_checked_finds_a_fault_before_the_plain_kernel_runs(cli):
    Path("sum.cl").write_text("kernel void sum(global int* x, int at) {\n    x[at] += get_global_id(0);\n}\n")
    cli("run sum.cl sum --checked zeros:4 2**28 --global-size 1", status=1)
    assert "reads x[268435456] at sum.cl:2, but x has 4 elements" in cli.err
    cli("run sum.cl sum zeros:4 0 --global-size 2 --checked all", status=1)
    assert "x[0]" in cli.err
    cli("run sum.cl sum zeros:4 0 --global-size 2 --checked")
