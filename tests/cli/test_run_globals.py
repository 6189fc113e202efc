"""`run` and `tune` on modules with global variables."""

import warnings
from pathlib import Path

import pytest

import l0py
from l0py._tuning._workload import BuiltKernel
from l0py.spirv._generated.grammar import Decoration, LinkageType, Op
from tests.spirv.builder import Builder

# `checked` records a failure as DPC++'s assert does.
SOURCE = """
global const int table[2] = {10, 20};
global int calls = 0;
kernel void look(global int* y) { *y = table[*y] + calls++; }

typedef struct { int flag; char condition[257], file[257], function[129]; int line; ulong ids[6]; } Failure;
global Failure SPIR_AssertHappenedMem;
kernel void checked(global int* y) {
    global Failure* failure = &SPIR_AssertHappenedMem;
    if (y[get_global_id(0)]++) return;
    failure->flag = 2, failure->line = 7, failure->ids[0] = get_global_id(0);
    failure->condition[0] = 'y', failure->file[0] = 'k';
}
"""


@pytest.fixture(scope="module")
def code():
    return l0py.compile_source(SOURCE)


@pytest.fixture(autouse=True)
def module(cli, code):
    Path("k.spv").write_bytes(code)


@pytest.mark.stack("opencl", "cpu-driver")
def test_constant_is_left_alone_while_other_variables_are_restored(cli):
    launch = "k.spv look ones:1 --global-size 1 --expect y=20:1 --repeats 2"
    cli(f"run {launch}")
    assert cli(f"tune {launch} --sub-group-sizes 16 --json")["best"]["status"] == "ok"


@pytest.mark.stack("opencl", "cpu-driver")
def test_failed_assert_fails_the_run_and_says_where(cli):
    cli("run k.spv checked 1,2 --global-size 2 --expect y=2,3")
    cli("run k.spv checked 1,0 --global-size 2 -o y.npy", 1)
    assert "k:7: assert(y) failed in the work-item (1, 0, 0)" in cli.err
    assert not Path("y.npy").exists()


@pytest.mark.stack("opencl", "cpu-driver", "intel:bmg-g21")
def test_variable_that_the_compiler_removed_is_passed_over(cli):
    builder = Builder()
    variable = builder.variable(builder.i32)
    builder.decorate(variable, Decoration.LinkageAttributes, "unused", LinkageType.LinkOnceODR)
    builder.add("capabilities", Op.Extension, "SPV_KHR_linkonce_odr")
    builder.kernel(builder.i32)
    Path("unused.spv").write_bytes(bytes(builder))
    assert list(builder.reflect().globals) == ["unused"]
    assert cli("run unused.spv k 1 --global-size 1 --json")["kernel"] == "k"


@pytest.mark.stack("pocl")
def test_assert_that_can_not_be_seen_gives_a_warning(cli, device, code):
    with pytest.warns(RuntimeWarning, match="^A failed assert goes unnoticed"):
        BuiltKernel.of(l0py.Context(device).load_module(code), "checked")
    with warnings.catch_warnings(action="default"):
        cli("run k.spv checked 1,2 --global-size 2")
    assert cli.err.startswith("l0py: warning: A failed assert goes unnoticed")


@pytest.mark.stack("intel")
def test_record_of_an_assert_is_not_read_where_nothing_executes(cli, monkeypatch):
    read = []
    monkeypatch.setattr(BuiltKernel, "check_assertions", lambda built: read.append(built))
    cli("run k.spv checked 1,2 --global-size 2")
    assert not read
