"""Fits the one suite to whichever stack it runs on. CONTRIBUTING.md describes the markers."""

import faulthandler
import functools
import gc
import os
import tempfile
from pathlib import Path

import pytest
from repeats import is_repeat
from support import STACK, TESTS, on_stack

import l0py

pytest_plugins = ["l0py.pytest_plugin", "pytester", "roll_call"]

MARKERS = {
    "executes": "needs real results, so it is left out in capture mode",
    "stack(*names)": "runs only on these stacks or families of stacks",
    "every_product": "runs on every Intel product, not just on one for each driver",
    "peers": "needs the `peers` dependency group, and runs only with --peers",
}
DEVICE_MARKERS = {"executes", "l0py_requires", "l0py_backend", "stack", "every_product"}
DEVICE_FIXTURES = {"l0py_device", "l0py_cpu_driver"}
ORDERING = ("core/sync/", "core/commands/", "core/test_", "_tracing/", "backends/level_zero/test_events.py")
DRIVER = (
    *(
        "backends/",
        "raw/",
        "_tracing/",
        "cli/test_selftest.py",
        "core/test_example.py",
        "core/test_faults.py",
    ),
    *("core/commands/", "core/device/", "core/memory/", "core/program/test_", "core/sync/"),
)


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="run the tests marked `peers`, and no others")
    parser.addoption(
        "--builds",
        metavar="FOLDER",
        help="keep what tests build here, to share it between stacks",
    )
    parser.addoption(
        "--beside",
        action="append",
        default=[],
        metavar="STACK",
        help="another stack of this run, to which tests/repeats.py may leave some tests (repeatable)",
    )
    parser.addoption(
        "--scope",
        choices=("all", "device", "driver", "ordering", "product"),
        default="all",
        help="device: only the tests that a stack can affect. product: only those that are marked "
        "`every_product` or name this very stack. "
        "ordering: those, and the device tests of the order of commands. "
        "driver: those, and the device tests of the layers next to the driver",
    )


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    # Intel's driver migrates shared memory in a SIGSEGV handler, which is lost if faulthandler is switched
    # on or off later. So it goes on here for good, in place of pytest's plugin, which switches it off again.
    faulthandler.enable(os.dup(2))
    if not config.option.builds:
        builds = tempfile.TemporaryDirectory(prefix="l0py-builds-")
        config.add_cleanup(builds.cleanup)
        config.option.builds = builds.name
    os.environ["L0PY_CACHE_DIR"] = str(Path(config.option.builds, "binaries").absolute())


def pytest_report_header():
    return f"stack: {STACK or 'none'}"


def in_scope(item):
    markers = {marker.name for marker in item.iter_markers()}
    named = "every_product" in markers or any(STACK in mark.args for mark in item.iter_markers("stack"))
    on_device = not DEVICE_FIXTURES.isdisjoint(item.fixturenames) or not markers.isdisjoint(DEVICE_MARKERS)
    path = str(item.path).removeprefix(f"{TESTS}/")
    match item.config.getoption("scope"):
        case "product":
            return named
        case "ordering":
            return named or (on_device and path.startswith(ORDERING))
        case "driver":
            return named or (on_device and path.startswith(DRIVER))
        case "device":
            return on_device
    return True


def belongs_here(item):
    if bool(item.get_closest_marker("peers")) != item.config.getoption("peers"):
        return False
    if not in_scope(item) or is_repeat(item, item.config.getoption("beside")):
        return False
    if item.get_closest_marker("executes") and on_stack("intel", "intel-2022"):
        return False
    return all(on_stack(*marker.args) for marker in item.iter_markers("stack"))


def pytest_ignore_collect(collection_path, config):
    """A run of a few marked tests imports only the files that spell the marker out, to save time."""
    if collection_path.match("test_*.py") and (config.option.peers or config.option.scope == "product"):
        words = ["mark.peers"] if config.option.peers else ["mark.every_product", f'"{STACK}"']
        if not any(word in source_of(collection_path) for word in words):
            return True
    return None


@functools.cache
def source_of(path):
    return path.read_text()


def check_markers_are_spelt_out(item):
    """Makes sure that `pytest_ignore_collect` hides this test from no run that should have it."""
    words = [f"mark.{name}" for name in ("peers", "every_product") if item.get_closest_marker(name)]
    words += [f'"{name}"' for mark in item.iter_markers("stack") for name in mark.args if ":" in name]
    if missing := [word for word in words if word not in source_of(item.path)]:
        raise pytest.UsageError(f"{item.nodeid} would be overlooked. Spell {missing[0]} out in its file.")


def pytest_collection_modifyitems(config, items):
    for item in items:
        check_markers_are_spelt_out(item)
    config.hook.pytest_deselected(items=[item for item in items if not belongs_here(item)])
    items[:] = filter(belongs_here, items)
    # These read the driver's memory, where earlier tests leave commands that look like their own.
    items.sort(key=lambda item: not (hasattr(item.module, "Capture") or "capture" in item.fixturenames))
    for item in items:
        # l0py must not even do what the driver only warns of. The driver's own tests do that on purpose.
        if item.path.name.startswith("test_cpu_driver"):
            item.add_marker(pytest.mark.l0py_allow("warnings"))


def pytest_collection_finish():
    # Many tests collect garbage, and each collection would go through all of pytest's objects.
    gc.freeze()


@pytest.fixture
def ctx(device):
    with l0py.Context(device) as context:
        yield context
