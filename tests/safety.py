"""What the tests of crashes, leaks and hangs share."""

import functools
import gc
import inspect
import re
import time

import pytest
from support import driver_reports, kernel_path, on_stack, run_child

import l0py
from l0py.backends._interface import Native
from l0py.backends.level_zero._releases import finish_late_releases
from l0py.pytest_plugin import CpuDriver

COUNTS_OBJECTS = on_stack("cpu-driver", "opencl", "pocl")


def release_finished_work():
    """Collects garbage, and makes l0py release all that only finished work still holds."""
    gc.collect()
    l0py.Context().close()
    finish_late_releases(5 * 10**9)


def live_objects():
    """The live handles and allocations, once l0py has released finished work. It needs COUNTS_OBJECTS.

    The CPU driver counts its own. OpenCL has no such count, so there it is the objects of the back end, each
    of which owns its handles. That count leaves out what `gc.freeze` has set aside.
    """
    assert COUNTS_OBJECTS, "This stack can't count live objects."
    release_finished_work()
    if on_stack("cpu-driver"):
        return CpuDriver().live_objects()
    return sum(issubclass(type(each), Native) for each in gc.get_objects())


def settled_objects(start):
    """The same count, after giving work in flight the time to finish and bring it back to `start`."""
    for _ in range(2000):
        if (count := live_objects()) == start:
            break
        time.sleep(0.002)
    return count


def kernel(ctx, name):
    return ctx.load_module(kernel_path("arguments")).kernel(name)


def in_child(test, *, check_leaks=False):
    """Runs the test in a new Python, where a crash or a hang fails it alone. It takes no fixtures."""

    @functools.wraps(test)
    def parent(**parameters):
        result = run_child(
            f"""
            import faulthandler, runpy, safety, signal
            faulthandler.enable()
            faulthandler.register(signal.SIGALRM, chain=True)
            signal.alarm(240)
            runpy.run_path({inspect.getfile(test)!r})[{test.__name__!r}].__wrapped__(**{parameters!r})
            if {check_leaks}:
                safety.release_finished_work()
            """,
            env={"ZEL_ENABLE_BASIC_LEAK_CHECKER": 1} if check_leaks else None,
            timeout=270,
        )
        assert not driver_reports(result.stderr)
        # An exception in a destructor or a thread.
        for sign in ("Exception ignored", "Traceback"):
            assert sign not in result.stderr, result.stderr
        if check_leaks:
            report = result.stdout + result.stderr
            assert re.search(r"zeContextDestroy = [1-9]", report), "The loader's leak checker did not run."
            assert "LEAK" not in report, report

    return pytest.mark.usefixtures("device")(parent)


def in_child_without_leaks(test):
    """As `in_child`. Intel's driver counts no objects, so there the loader checks for leaks at exit."""
    return in_child(test, check_leaks=on_stack("intel"))
