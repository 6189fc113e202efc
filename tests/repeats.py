"""The tests that `make test` leaves out on one stack because a similar stack runs them.

That keeps CI under 30 minutes on a slow machine. A stack that is named with `--stack` runs them all.
"""

from support import STACK, TESTS

# For each stack: the stack that is much like it, and the beginnings of the ids of the tests left to that one.
REPEATS = {
    # These spend their time in the compiler and the kernels, which both stacks take from the same runtime.
    "cpu-driver": (
        "opencl",
        "_tuning/",
        "cli/test_full_selftest.py::test_every_check_passes",  # `cpu-driver:serial` runs it too.
        "cli/test_inspect.py",
        "cli/test_tune.py",
        "core/program/checked/test_findings.py",
        "samples/",
    ),
    # The old API version changes how lists keep their order, and little else that these tests touch.
    "cpu-driver:1.3": (
        "cpu-driver",
        "_tracing/",
        "backends/level_zero/test_discovery.py",
        "backends/level_zero/test_releases.py",
        "backends/test_exit.py",
        "core/program/",
        "core/test_faults.py",
    ),
    "cpu-driver:serial": (
        "cpu-driver",
        "core/test_context.py",
        "core/test_faults.py",
        "core/test_lifetimes.py",
        "core/test_misuse.py",
    ),
    "pocl": ("opencl", "_tracing/", "raw/"),
}


def is_repeat(item, running):
    """Whether a test is left to another stack, which has to be among those that are `running`."""
    other, *beginnings = REPEATS.get(STACK, (None,))
    if other not in running:
        return False
    if not f"{item.path.relative_to(TESTS)}::{item.name}".startswith(tuple(beginnings)):
        return False
    # A test stays if it might not run over there.
    names = {other, other.partition(":")[0]}
    if any(names.isdisjoint(marker.args) for marker in item.iter_markers("stack")):
        return False
    if other == "opencl" and "l0py_cpu_driver" in item.fixturenames:
        return False
    return not any(item.get_closest_marker(name) for name in ("l0py_backend", "l0py_requires"))
