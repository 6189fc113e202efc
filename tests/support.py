"""Helpers for tests, and for the child processes that they start."""

import os
import re
import subprocess
import sys
import textwrap
from importlib import resources
from pathlib import Path

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
STACK = os.environ.get("L0PY_STACK", "")
MACHINE_LACKS = "this machine lacks"


def on_stack(*names):
    """Whether this is one of the named stacks. A family, the part before the colon, names its variants."""
    return STACK in names or STACK.partition(":")[0] in names


def only_on(*stacks):
    """Marks a test to run on exactly these stacks. The plain `stack` marker also takes in their variants."""
    import pytest  # Late, to keep children quick to start.

    return pytest.mark.stack(*stacks if STACK in stacks else ())


def run_child(code, env=None, timeout=60, *, check=True):
    """Runs code in a new Python on this stack. `env` adds variables, and removes those set to None."""
    environment = {**os.environ, **(env or {})}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), str(TESTS)]))
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if check:
        assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    return result


def driver_reports(text):
    """The lines of a child's output in which the CPU driver reports a violation, a warning or a leak."""
    return re.findall(r"cpu_driver(?: warning)?: .*", text)


def machine_lacks(what):
    """Skips the test. Only with this reason may a test be skipped on every stack."""
    import pytest

    pytest.skip(f"{MACHINE_LACKS} {what}")


def shared_data(name):
    """The path of an input that is kept outside the repository. Skips the test where there are none."""
    if not os.environ.get("L0PY_TEST_DATA"):
        machine_lacks("modules from other compilers, in a folder that L0PY_TEST_DATA names")
    return Path(os.environ["L0PY_TEST_DATA"], name).resolve(strict=True)


def pocl_cuda_lacks(what):
    """Marks a test that must fail on an NVIDIA GPU, for want of something in PoCL."""
    import pytest

    reason = f"PoCL lacks {what} on NVIDIA GPUs"
    return pytest.mark.xfail(os.environ.get("POCL_DEVICES") == "cuda", reason=reason, strict=True)


def kernel_path(name):
    """The path of a shipped module, or else of one in tests/kernels."""
    shipped = Path(str(resources.files("l0py._kernels") / f"{name}.spv"))
    return shipped if shipped.exists() else TESTS / "kernels" / f"{name}.spv"


EXECUTES = not on_stack("intel", "intel-2022")


def expect(actual, expected):
    """Checks a buffer, image or array. Capture mode executes nothing, so there it only checks the shape."""
    import numpy as np

    actual = actual.numpy() if hasattr(actual, "numpy") else actual
    expected = np.broadcast_to(expected, actual.shape)
    if EXECUTES:
        np.testing.assert_array_equal(actual, expected)
