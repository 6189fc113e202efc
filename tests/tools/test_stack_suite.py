"""The runner behind `make test`, and conftest.py's choice of tests, on small suites of their own."""

import os
import shutil

import pytest
from support import ROOT, TESTS

from l0py._stacks import NAMES, StackError, UnavailableError
from tools import suite

SELECTION = """
import pytest
def test_plain(): pass
@pytest.mark.executes
def test_executes(): pass
@pytest.mark.every_product
def test_every_product(): pass
@pytest.mark.stack("intel")
def test_family(): pass
@pytest.mark.stack("intel:pvc")
def test_exact(): pass
@pytest.mark.peers
def test_peers(): pass
"""
IDLE = """
import pytest
from support import STACK, machine_lacks

def test_skipped(): pytest.skip("no use")
@pytest.mark.every_product
def test_skipped_on_one_stack():
    if STACK == "opencl": pytest.skip()
@pytest.mark.stack("opencl", "pocl")
@pytest.mark.parametrize("case", [1, 2])
def test_one_case_is_skipped(device, case):
    if case == 2 or STACK == "pocl": pytest.skip("not this one")
@pytest.mark.stack("pocl", "intel")
@pytest.mark.stack("intel")
def test_out_of_every_scope(): pass
@pytest.mark.stack("opencI")
def test_misspelt_stack(): pass
@pytest.mark.xfail
def test_always_fails(): assert False
@pytest.mark.stack("hardware")
def test_on_a_gpu(): pass
def test_flying(): machine_lacks("wings")
@pytest.mark.peers
def test_of_another_run(): pass
"""


@pytest.fixture
def small_suite(tmp_path, monkeypatch):
    """Takes a test file's text. A stack is only a name here: the drivers stay those of this process."""
    for name in ("conftest.py", "repeats.py", "roll_call.py", "support.py"):
        shutil.copy(TESTS / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(suite, "prepare", lambda name, caller: {**caller, "L0PY_STACK": name})
    return (tmp_path / "test_small.py").write_text


def last_line(capsys):
    return capsys.readouterr().out.splitlines()[-1]


def refusing(*names, otherwise=lambda name, caller: True):
    def call(name, caller):
        if name in names:
            raise UnavailableError("the reason")
        return otherwise(name, caller)

    return call


def test_every_stack_is_run_and_only_one_gets_the_device_free_tests(monkeypatch):
    monkeypatch.setattr(suite, "check", refusing("hardware"))
    scopes = suite.plan([], peers=False)
    assert set(scopes) == set(NAMES) - {"hardware"}
    assert list(scopes.values()).count("all") == 1
    assert {stack for stack in scopes if scopes[stack] in ("all", "device")} == set(suite.WHOLE_SUITE)
    assert {stack for stack in scopes if scopes[stack] == "driver"} == set(suite.OTHER_DRIVERS)
    assert scopes["cpu-driver:serial"] == "ordering"


def test_pocl_runs_every_device_test_where_intels_runtime_cannot_start(monkeypatch):
    monkeypatch.setattr(suite, "check", refusing("opencl"))
    assert suite.plan([], peers=False)["pocl"] == "device"


def test_a_machine_with_a_gpu_runs_every_device_test_on_it(monkeypatch):
    monkeypatch.setattr(suite, "check", refusing())
    assert suite.plan([], peers=False)["hardware"] == "device"
    assert suite.plan(["hardware"], peers=False) == {"hardware": "all"}


@pytest.mark.parametrize(("ci", "status"), [("", 0), ("true", 1)])
def test_the_other_stacks_run_and_the_end_says_what_was_left_out(
    small_suite, monkeypatch, capsys, ci, status
):
    small_suite("def test_that_needs_no_device(): pass")
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(suite, "check", refusing("opencl"))
    monkeypatch.setattr(suite, "prepare", refusing("opencl", otherwise=suite.prepare))
    assert suite.main(["--stack=opencl", "--stack=pocl"]) == status
    *_, left_out, _, total = capsys.readouterr().out.splitlines()
    assert left_out == "Left out opencl: the reason"
    assert total.startswith(f"1 passed, {status} failed")


@pytest.mark.parametrize(
    ("stack", "option", "expected"),
    [
        ("opencl", "--scope=all", {"plain", "executes", "every_product"}),
        ("opencl", "--peers", {"peers"}),
        ("intel:bmg-g21", "--scope=device", {"every_product", "family"}),
        ("intel-2022:tgllp", "--scope=device", {"every_product"}),
        ("intel:pvc", "--scope=product", {"every_product", "exact"}),
    ],
)
def test_markers_choose_the_tests_of_a_stack(small_suite, stack, option, expected):
    small_suite(SELECTION)
    lines = suite.run(stack, [option, "-rp"]).output.splitlines()
    assert {line.partition("::test_")[2] for line in lines if line.startswith("PASSED")} == expected


def test_a_repeat_is_left_out_only_if_the_similar_stack_runs_it(small_suite, tmp_path):
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples/test_sample.py").write_text(
        'import pytest\ndef test_any(): pass\n@pytest.mark.stack("cpu-driver")\ndef test_pinned(): pass\n'
    )
    assert suite.run("cpu-driver", []).passed == 2
    outcome = suite.run("cpu-driver", ["--beside=opencl", "-rp"])
    assert outcome.passed == 1
    assert "PASSED samples/test_sample.py::test_pinned" in outcome.output


def test_a_product_imports_only_the_files_that_name_it_and_a_computed_name_is_refused(small_suite):
    small_suite(
        'import pytest\nprint("imported")\n@pytest.mark.stack("intel:" + "pvc")\ndef test_a(): pass\n'
    )
    assert "imported" not in suite.run("intel:pvc", ["--scope=product", "-s"]).output
    outcome = suite.run("opencl", [])
    assert outcome.failed == 1
    assert 'Spell "intel:pvc" out in its file' in outcome.output


def test_the_last_line_sums_up_every_stack(small_suite, capsys):
    small_suite(
        "import pytest\npytestmark = pytest.mark.executes\n"
        "def test_a(): pass\ndef test_b(): pass\ndef test_c(): assert False\ndef test_d(): pytest.skip()\n"
    )
    assert suite.main(["--stack=opencl", "--stack=pocl"]) == 1
    assert last_line(capsys) == "4 passed, 2 failed, 2 skipped"


@pytest.fixture
def two_stacks(monkeypatch):
    monkeypatch.setattr(suite, "plan", lambda chosen, peers: {"opencl": "all", "pocl": "driver"})


@pytest.mark.stack("opencl")
def test_a_whole_run_fails_for_each_test_that_no_stack_ran(small_suite, two_stacks, tmp_path, capsys):
    small_suite(IDLE)
    (tmp_path / "test_file.py").write_text("import pytest\npytest.skip('all of it', allow_module_level=True)")
    assert suite.main([]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert {line.removeprefix("FAILED ") for line in lines if line.startswith("FAILED")} == {
        "test_file.py - all of it",
        "test_small.py::test_skipped - deselected; no use",
        "test_small.py::test_one_case_is_skipped[2] - not this one",
        "test_small.py::test_out_of_every_scope - deselected",
        "test_small.py::test_misspelt_stack - deselected",
        "test_small.py::test_always_fails - deselected; expected to fail",
    }
    assert "1 test(s) ran on no stack, because this machine lacks a GPU." in lines
    assert "1 test(s) ran on no stack, because this machine lacks wings." in lines
    assert ", 6 failed, " in lines[-1]


@pytest.mark.parametrize("arguments", [["--stack=opencl"], ["-k", "test_"], []])
def test_a_partial_run_does_not_fail_for_a_test_that_no_stack_ran(
    small_suite, two_stacks, monkeypatch, capsys, arguments
):
    small_suite("import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip()\n")
    monkeypatch.setenv("CI", "")
    monkeypatch.setattr(suite, "prepare", refusing("pocl", otherwise=suite.prepare))
    assert suite.main(arguments) == 0
    assert ("1 test(s) ran on no stack, but a stack was left out" in capsys.readouterr().out) == (
        not arguments
    )


def test_the_quick_run_names_only_tests_that_exist():
    for path, _, name in (entry.partition("::") for entry in suite.QUICK):
        assert f"def {name}(" in (ROOT / path).read_text() if name else (ROOT / path).exists(), path


@pytest.mark.parametrize("end", ["os._exit(0)", "atexit.register(os._exit, 3)"])
def test_a_process_that_a_driver_ends_is_a_failure(small_suite, end):
    small_suite(f"import atexit, os\ndef test_a(): {end}\n")
    assert suite.run("opencl", []).failed == 1


@pytest.mark.parametrize(
    ("error", "ci", "failed"), [(UnavailableError, "", 0), (UnavailableError, "true", 1), (StackError, "", 1)]
)
def test_only_an_optional_stack_outside_ci_may_fail_to_start(monkeypatch, error, ci, failed):
    def refuse(name, caller):
        raise error("the reason")

    monkeypatch.setattr(suite, "prepare", refuse)
    monkeypatch.setitem(os.environ, "CI", ci)
    outcome = suite.run("pocl", [])
    assert (outcome.failed, outcome.skipped, outcome.output) == (failed, 1 - failed, "the reason\n")
