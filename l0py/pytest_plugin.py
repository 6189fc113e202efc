"""A pytest plugin that runs tests on l0py's devices. pytest loads it wherever l0py is installed.

It adds the fixtures ``device``, ``l0py_device`` and ``l0py_cpu_driver``, the options ``--l0py-device`` and
``--l0py-checked``, and the markers below. No driver is loaded unless a collected test uses a fixture or a
marker. On the CPU driver, it also fails each test during which the driver saw a violation or a leak.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

import pytest

import l0py
from l0py._stacks.controls import CpuDriver, library_path

__all__ = ["CpuDriver", "device", "l0py_cpu_driver", "l0py_device"]

_MARKERS = (
    "l0py_requires(*features): skip the test on a device that lacks one of these l0py.FEATURES",
    "l0py_backend(name): skip the test on a device of another back end than level_zero or opencl",
    "l0py_allow(*kinds): don't fail the test for the CPU driver's violations, warnings or leaks",
)
_BACKENDS = ("level_zero", "opencl")
_KINDS = ("violations", "warnings", "leaks")

_FOUND = pytest.StashKey["Mapping[str, l0py.Device | Exception]"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("l0py").addoption(
        "--l0py-device",
        metavar="SELECTOR",
        help="run on the devices that match backend[:type][:index] (default: L0PY_DEVICE, else all)",
    )
    parser.getgroup("l0py").addoption(
        "--l0py-checked",
        nargs="?",
        const="1",
        choices=("1", "all", "0"),
        help="load every module as checked, and with `all` look for races too (default: L0PY_CHECKED)",
    )
    parser.addini(
        "l0py_fail_on",
        "what fails a test on the CPU driver: any of violations, warnings and leaks",
        type="args",
        default=["violations", "leaks"],
    )


def _unknown_kinds(kinds: Iterable[object]) -> str | None:
    """Return an error message for the names that aren't in _KINDS, or None if all are."""
    unknown = [repr(kind) for kind in kinds if kind not in _KINDS]
    return f"{', '.join(unknown)} is not one of {', '.join(_KINDS)}." if unknown else None


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if mistake := _unknown_kinds(config.getini("l0py_fail_on")):
        raise pytest.UsageError(f"l0py_fail_on: {mistake}")
    if library_path():
        config.pluginmanager.import_plugin("l0py._pytest_checks")
    # Through the environment, so that the code under test and its child processes follow the options.
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for option in ("l0py_device", "l0py_checked"):
        if value := config.getoption(option):
            patch.setenv(option.upper(), value)


def _find(config: pytest.Config) -> Mapping[str, l0py.Device | Exception]:
    """Return the selected devices by test id, best first.

    If finding them fails, the error is stored in their place, so that only tests that need a device see it.
    """
    if _FOUND not in config.stash:
        try:
            # If there are no devices, call device() for its error, which says why.
            matches = l0py.devices() or [l0py.device()]
        except Exception as error:
            config.stash[_FOUND] = {"no-device": error}
        else:
            config.stash[_FOUND] = {match.selector: match for match in matches}
    return config.stash[_FOUND]


def _usable(found: l0py.Device | Exception) -> l0py.Device:
    if isinstance(found, l0py.DeviceNotFoundError) and not os.environ.get("L0PY_DEVICE"):
        pytest.skip(str(found))
    if isinstance(found, l0py.Error):
        pytest.fail(str(found), pytrace=False)
    if isinstance(found, Exception):
        raise found
    return found


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Look for `l0py_device` and not `device`. Many suites have their own fixture or parameter named `device`,
    # which must not be parametrised.
    if "l0py_device" in metafunc.fixturenames:
        found = _find(metafunc.config)
        metafunc.parametrize("l0py_device", list(found.values()), ids=list(found), indirect=True)


def _arguments(item: pytest.Item, marker: str) -> set[str]:
    return {argument for mark in item.iter_markers(marker) for argument in mark.args}


def _candidates(item: pytest.Item) -> list[l0py.Device]:
    """The device that the test is parametrised with, or else all the chosen ones, best first."""
    own = item.callspec.params.get("l0py_device") if hasattr(item, "callspec") else None
    return [_usable(found) for found in ([own] if own else _find(item.config).values())]


def pytest_runtest_setup(item: pytest.Item) -> None:
    if mistake := _unknown_kinds(_arguments(item, "l0py_allow")):
        pytest.fail(f"l0py_allow: {mistake}", pytrace=False)
    wanted = _arguments(item, "l0py_requires")
    if unknown := [repr(name) for name in wanted if name not in l0py.FEATURES]:
        known = ", ".join(sorted(l0py.FEATURES))
        pytest.fail(
            f"l0py_requires: no feature is named {', '.join(unknown)}. Known: {known}.", pytrace=False
        )
    backend = item.get_closest_marker("l0py_backend")
    if backend and (len(backend.args) != 1 or backend.args[0] not in _BACKENDS):
        pytest.fail(f"l0py_backend takes one of {', '.join(_BACKENDS)}, not {backend.args}.", pytrace=False)
    if not wanted and not backend:
        return
    devices = [each for each in _candidates(item) if not backend or each.backend in backend.args]
    if backend and not devices:
        pytest.skip(f"needs a device of the back end {backend.args[0]}")
    if missing := wanted - devices[0].features:
        pytest.skip(f"{devices[0].name} lacks {', '.join(sorted(missing))}")


@pytest.fixture(scope="session")
def l0py_device(request: pytest.FixtureRequest) -> l0py.Device:
    """Run the test once on each selected device. Use this name if your suite has its own `device` fixture."""
    # A test that asks through getfixturevalue() is not parametrised, and gets the first device.
    return _usable(getattr(request, "param", None) or next(iter(_find(request.config).values())))


@pytest.fixture(scope="session")
def device(l0py_device: l0py.Device) -> l0py.Device:
    """Run the test once on each device that `--l0py-device` or `L0PY_DEVICE` selects, or on all devices."""
    return l0py_device


@pytest.fixture
def l0py_cpu_driver() -> Iterator[CpuDriver]:
    """The CPU driver's controls, for injecting faults, which are undone after the test.

    On any other driver, the test is skipped.
    """
    if not library_path():
        pytest.skip("needs the CPU driver: run `l0py stack cpu-driver -- pytest`")
    driver = CpuDriver()
    yield driver
    driver.recover()
