"""Runs the test suite on several stacks side by side. Other arguments go to pytest."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import pytest

from l0py._stacks import NAMES, StackError, UnavailableError, check, prepare

WHOLE_SUITE = ("opencl", "cpu-driver", "intel:bmg-g21")
# Each is another driver under the same back end as one of those.
OTHER_DRIVERS = ("cpu-driver:1.3", "pocl", "intel-2022:tgllp")
# It differs from `cpu-driver` only in how commands are ordered.
ORDERING_ONLY = "cpu-driver:serial"
# The SYCL runtime under dpctl starts in capture mode on tgllp.
WITH_PEERS = ("opencl", "cpu-driver", "intel:tgllp")
# Other people's programs run here, so it runs just the peers' tests that name it.
LENIENT = "cpu-driver:gpu"
# What `--quick` runs on the stacks of WHOLE_SUITE: something of every layer, with few builds and children.
QUICK = (
    "tests/_tuning/test_search.py",
    "tests/backends/level_zero/test_copies.py",
    "tests/backends/opencl/test_memory.py",
    "tests/cli/test_info.py",
    "tests/core/commands",
    "tests/core/device",
    "tests/core/interop",
    "tests/core/memory",
    "tests/core/program/test_arguments.py",
    "tests/core/program/test_kernel.py",
    "tests/core/sync/test_event.py",
    "tests/core/sync/test_fence.py",
    "tests/core/sync/test_ordering.py",
    "tests/raw/test_program.py",
    "tests/raw/test_structs.py",
    "tests/samples/test_mandelbrot.py::test_default_view_is_the_reference_picture",
    "tests/spirv/test_reflect.py",
    "tests/spirv/test_specialize.py",
    "tests/test_docs.py::test_every_link_leads_somewhere",
    "tests/test_docs.py::test_the_api_reference_is_what_the_docstrings_give",
    "tests/test_files.py",
    "tests/test_layout.py",
    "tests/tools/test_build_kernels.py",
    "tests/tools/test_cpu_driver.py",
)
# pytest-timeout can't interrupt a call that hangs inside a driver.
SECONDS_PER_STACK = 1200


@dataclass
class Outcome:
    stack: str
    output: str = ""
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    seconds: float = 0
    remark: str = ""
    started: bool = True
    states: dict[str, str] = field(default_factory=dict)
    """Whether each test ran, as tests/roll_call.py writes it down."""


def can_start(stack: str) -> bool:
    try:
        check(stack, os.environ)
    except StackError:
        return False
    return True


def plan(chosen: list[str], peers: bool) -> dict[str, str]:
    """Maps each stack to its `--scope`, longest run first. One that can start runs the device-free tests."""
    whole = chosen or list(WITH_PEERS if peers else WHOLE_SUITE)
    # No machine is expected to have a GPU, so its absence is no failure, in CI either.
    if not chosen and can_start("hardware"):
        whole.append("hardware")
    scopes = dict.fromkeys(whole, "device") | {next(filter(can_start, whole), whole[0]): "all"}
    if not chosen and peers:
        scopes[LENIENT] = "product"
    elif not chosen:
        # PoCL takes the place of Intel's CPU runtime where that can't start.
        scopes |= dict.fromkeys(OTHER_DRIVERS, "driver") | ({} if can_start("opencl") else {"pocl": "device"})
        scopes[ORDERING_ONLY] = "ordering"
        scopes |= {stack: "product" for stack in NAMES if stack not in scopes and stack != "hardware"}
    return scopes


def run(
    stack: str, arguments: list[str], seconds: float = SECONDS_PER_STACK, python: str = sys.executable
) -> Outcome:
    try:
        environment = prepare(stack, os.environ)
    except Exception as error:  # One stack's trouble, a failed compile included, must not stop the others.
        reason = f"{error}\n" if isinstance(error, StackError) else f"{error!r}\n"
        if isinstance(error, UnavailableError) and os.environ.get("CI") != "true":
            return Outcome(stack, reason, skipped=1, remark="left out", started=False)
        return Outcome(stack, reason, failed=1, remark="could not start", started=False)

    # Hundreds of child processes import l0py. Without bytecode, each would compile it again.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # NumPy would start threads in each of them, which spin for a while on cores that other stacks need.
    environment.setdefault("OPENBLAS_NUM_THREADS", "1")
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="l0py-suite-") as scratch:
        log, report, roll = (Path(scratch, name) for name in ("log", "report.xml", "roll.json"))
        options = ["-q", "-ra", "-pno:cacheprovider", f"--basetemp={scratch}/tmp", f"--junit-xml={report}"]
        options.append(f"--roll-call={roll}")
        # A file and not a pipe, which a test's stray child could hold open.
        with log.open("wb") as output:
            try:
                status = subprocess.run(
                    [python, "-m", "pytest", *options, *arguments],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=seconds,
                ).returncode
            except subprocess.TimeoutExpired:
                status = None
        outcome = Outcome(stack, log.read_text(errors="replace"), seconds=time.monotonic() - start)
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            results = {child.tag for child in case}
            if results & {"failure", "error"}:
                outcome.failed += 1
            elif "skipped" in results:
                outcome.skipped += 1
            else:
                outcome.passed += 1
        if roll.exists():
            outcome.states = json.loads(roll.read_text())
        finished = report.exists() and status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if not finished and not outcome.failed:
        outcome.failed = 1
        outcome.remark = "timed out" if status is None else f"pytest ended with status {status}"
    return outcome


def run_all(scopes: dict[str, str], for_pytest: list[str], options: argparse.Namespace) -> list[Outcome]:
    """Runs the stacks side by side, and prints each one's output when it ends."""
    pool = ThreadPoolExecutor(options.jobs)
    with tempfile.TemporaryDirectory(prefix="l0py-builds-") as builds:
        arguments = [f"--builds={builds}", *for_pytest]
        runs = [
            pool.submit(run, stack, [f"--scope={scope}", *arguments], options.seconds, options.python)
            for stack, scope in scopes.items()
        ]
        print(f"Testing on {len(runs)} stack(s). Each one's output appears when it ends.", flush=True)
        try:
            for done in as_completed(runs):
                print(f"\n{f' {done.result().stack} ':#^80}\n{done.result().output}", end="", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return [done.result() for done in runs]


def never_run(outcomes: list[Outcome]) -> tuple[dict[str, str], dict[str, str]]:
    """The tests that no stack ran, with the reasons: those that this machine can't run, and the others."""
    states = defaultdict(set)
    for outcome in outcomes:
        for test, state in outcome.states.items():
            states[test].add(state)
    excused, idle = {}, {}
    for test, seen in states.items():
        if "ran" not in seen:
            reasons = [state.partition(": ")[2] for state in sorted(seen) if state.startswith("excused")]
            if reasons:
                excused[test] = reasons[0]
            else:
                idle[test] = "; ".join(state.partition(": ")[2] for state in sorted(seen))
    return excused, idle


def report_never_run(outcomes: list[Outcome]) -> int:
    """Prints the tests that no stack ran, and returns how many of them count as failures."""
    excused, idle = never_run(outcomes)
    for reason, count in Counter(excused.values()).items():
        print(f"\n{count} test(s) ran on no stack, because {reason}.")
    if not all(outcome.states for outcome in outcomes):
        # They may well be the tests of the stack that is missing.
        if idle:
            print(f"\n{len(idle)} test(s) ran on no stack, but a stack was left out or ended early.")
        return 0
    if idle:
        print("\nThese tests ran on no stack. Give each a stack that can run it:")
    for test, reasons in idle.items():
        print(f"FAILED {test} - {reasons}")
    return len(idle)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m tools.suite", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--stack", action="append", default=[], choices=NAMES, metavar="STACK", help="only these (repeatable)"
    )
    parser.add_argument("--quick", action="store_true", help="run a cross-section, on three stacks")
    parser.add_argument("--peers", action="store_true", help="run the tests marked `peers`, and no others")
    parser.add_argument(
        "--jobs", type=int, default=min(4, len(os.sched_getaffinity(0))), help="stacks at once"
    )
    parser.add_argument("--seconds", type=float, default=SECONDS_PER_STACK, help="the limit for each stack")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that runs pytest")
    options, for_pytest = parser.parse_known_args(arguments)
    if options.quick:
        options.stack = options.stack or list(WHOLE_SUITE)
        for_pytest += QUICK
    is_whole_run = not options.stack and not for_pytest
    if options.peers:
        for_pytest.append("--peers")
    elif not options.stack:
        for_pytest += [f"--beside={stack}" for stack in WHOLE_SUITE if can_start(stack)]

    outcomes = run_all(plan(options.stack, options.peers), for_pytest, options)
    print(f"\n{'stack':<20}  passed  failed skipped seconds")
    for row in outcomes:
        figures = f"{row.passed:8}{row.failed:8}{row.skipped:8}{row.seconds:8.0f}"
        print(f"{row.stack:<20}{figures}  {row.remark}".rstrip())
    for row in outcomes:
        if not row.started:
            print(f"\nLeft out {row.stack}: {row.output.splitlines()[0]}")
    passed, failed = sum(row.passed for row in outcomes), sum(row.failed for row in outcomes)
    if is_whole_run:
        failed += report_never_run(outcomes)
    print(f"\n{passed} passed, {failed} failed, {sum(row.skipped for row in outcomes)} skipped")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
