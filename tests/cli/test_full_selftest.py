import getpass
import json
import os
import socket

import pytest
from support import ROOT, driver_reports, kernel_path, on_stack, only_on

from l0py.cli import main
from l0py.cli._selftest import _runner
from l0py.cli._selftest._checks import CHECKS
from l0py.cli._selftest._privacy import anonymous


@pytest.fixture
def selftest(capsys):
    def run(*checks, status, timeout=240):
        chosen = [f"--check={name}" for name in checks]
        actual = main(["selftest", "--full", "--json", f"--timeout={timeout}", *chosen])
        run.text = capsys.readouterr().out
        run.report = json.loads(run.text)
        assert (actual, run.report["passed"]) == (status, status == 0), run.text
        return {check["name"]: check for check in run.report["checks"]}

    return run


@pytest.fixture
def replace_checks(monkeypatch):
    """Gives checks other code, as expressions, in the children."""

    def replace(**bodies):
        changes = "".join(f"CHECKS[{name!r}] = lambda run: {body}; " for name, body in bodies.items())
        start = "import atexit, functools, os; from l0py.cli._selftest._checks import CHECKS, _ordering; "
        monkeypatch.setattr(_runner, "_CHILD", start + changes + _runner._CHILD)

    return replace


def verdicts(checks):
    return [check["passed"] for check in checks.values()]


@only_on("opencl", "cpu-driver", "cpu-driver:serial")
def test_every_check_passes_and_the_report_identifies_nobody(device, selftest, monkeypatch):
    monkeypatch.setenv("L0PY_CPU_DRIVER_DEVICES", "2")
    monkeypatch.setenv("L0PY_CPU_DRIVER_SUB_DEVICES", "2")
    # Other tests build the same samples, so the children use their cache in place of an empty one.
    use_cache = f"import os; os.environ['L0PY_CACHE_DIR'] = {os.environ['L0PY_CACHE_DIR']!r}; "
    monkeypatch.setattr(_runner, "_CHILD", use_cache + _runner._CHILD)
    checks, report = selftest(status=0), selftest.report
    assert list(checks) == list(CHECKS)
    skipped = {name for name, check in checks.items() if check["passed"] is None}
    if "GiB of memory" in checks["large_buffers"]["detail"]:
        skipped.remove("large_buffers")
    assert skipped <= ({"devices", "tiles"} if on_stack("opencl") else set())
    assert not driver_reports(selftest.text)
    assert (report["driver_version"], report["executed"]) == (device.driver_version, True)
    assert [seconds > 0 for seconds in report["launch_cost"].values()] == [True] * 3
    for secret in filter(None, (device.properties.uuid, str(ROOT), socket.gethostname() + '"')):
        assert secret not in selftest.text


@only_on("opencl")
def test_the_checks_start_with_an_empty_cache_so_that_the_compiler_is_tested(ctx, selftest, replace_checks):
    ctx.load_module(kernel_path("saxpy"))
    assert os.listdir(os.environ["L0PY_CACHE_DIR"])
    replace_checks(execution="str(os.listdir(os.environ['L0PY_CACHE_DIR']))")
    assert selftest("execution", status=0)["execution"]["detail"] == "[]"


@pytest.mark.stack("intel", "intel-2022")
def test_in_capture_mode_it_says_that_nothing_executed_and_fails(device, capsys):
    assert main(["selftest", "--full", "--timeout=240"]) == 1
    text = capsys.readouterr().out
    assert "FAILED   execution         Nothing executed." in text
    assert device.driver_version in text
    assert text.endswith(f"0 passed, {len(CHECKS) - 1} skipped, 1 failed: execution\n")


@only_on("cpu-driver")
def test_a_fault_in_the_driver_fails_its_check_and_the_next_one_runs(selftest, monkeypatch):
    monkeypatch.setenv("L0PY_CPU_DRIVER_FAIL", "zeImageCreate:1:0x70000001")
    checks = selftest("images", "tiles", "launch_cost", status=1)
    assert verdicts(checks) == [True, False, None, True]
    assert checks["images"]["detail"].startswith("DeviceLostError: zeImageCreate failed")
    assert "(step: a round trip of the format" in checks["images"]["detail"]


@only_on("cpu-driver")
def test_commands_that_run_out_of_order_fail_the_check_of_their_order(selftest, replace_checks):
    # The CPU driver runs the newest command first wherever a list lets it.
    disorder = "setattr(run, 'commands', functools.partial(run.commands, in_order=False))"
    replace_checks(list_order=f"{disorder} or _ordering.list_order(run)")
    assert "64 of 64 elements are wrong" in selftest("list_order", status=1)["list_order"]["detail"]


@only_on("opencl")
def test_a_crash_or_an_early_exit_fails_its_check_and_the_next_one_runs(selftest, replace_checks):
    replace_checks(
        memory="(run.step('the edge'), os.write(2, b'last words'), os.abort())",
        images="os._exit(0)",
        printf="atexit.register(os._exit, 3) and 'right'",
        tiles="'right'",
    )
    checks = selftest("memory", "images", "printf", "tiles", status=1)
    assert [check["detail"] for check in checks.values()][1:] == [
        "The process crashed (Aborted). (step: the edge)",
        "The process exited without a result.",
        "The process exited with status 3. (step: exiting)",
        "right",
    ]
    assert verdicts(checks) == [True, False, False, False, True]
    assert checks["memory"]["output"][0].startswith("last words")


@only_on("opencl")
def test_a_check_that_hangs_is_stopped_and_the_next_one_runs(selftest, monkeypatch):
    monkeypatch.setattr(_runner, "_CHILD", "import signal; signal.pause()")
    checks = selftest("tiles", status=1, timeout=0.1)
    assert {name: check["detail"] for name, check in checks.items()} == dict.fromkeys(
        ["execution", "tiles"], "The process hung or was too slow, and was stopped after 0.1 seconds."
    )
    assert selftest.report["device"] is None


@only_on("opencl")
def test_errors_and_a_drivers_output_reach_the_report_without_names_or_paths(
    selftest, replace_checks, monkeypatch
):
    monkeypatch.setenv("LOGNAME", "quentin")
    replace_checks(execution="(os.write(1, b'quentin ran /opt/private/x'), open('/home/private/y'))")
    (check,) = selftest("execution", status=1).values()
    assert check["detail"] == "FileNotFoundError: [Errno 2] No such file or directory: <path>"
    assert check["output"] == ["<name> ran <path>"]


@only_on("opencl")
def test_without_a_device_the_first_check_says_so_and_the_rest_are_skipped(selftest, monkeypatch):
    monkeypatch.setenv("L0PY_DEVICE", "opencl:npu")
    checks = selftest(status=1)
    assert verdicts(checks) == [False] + [None] * (len(CHECKS) - 1)
    assert "No device matches" in checks["execution"]["detail"]


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("can't open /media/Ann Other/lib.so: no such file", "can't open <path> no such file"),
        ('File "/media/Ann Other", line 3', "File <path>, line 3"),
        (r"in ~/ann/x, ann/y and C:\Users\Ann Other\z.dll now", "in <path> now"),
        ("device 86800be2-0000-0000-0300-000000000000 at 0000:03:00", "device <id> at <id>"),
        ("id 86800be2000000000300000000000000, Serial Number: LQAC1234", "id <id>, <id>"),
        ("ann@example.org on 10.1.2.3, 3c:22:fb:01:02:03", "<address> on <id>, <id>"),
        (f"{getpass.getuser()} on {socket.gethostname().upper()}_1", "<name> on <name>_1"),
        (
            "zeMemFree failed: 0x70000001, 3 / 2 in 1.3.26918",
            "zeMemFree failed: 0x70000001, 3 / 2 in 1.3.26918",
        ),
    ],
)
def test_text_loses_what_identifies_a_person_and_keeps_the_rest(text, cleaned):
    assert anonymous(text) == cleaned
