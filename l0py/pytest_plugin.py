"""A pytest plugin that runs tests on l0py's devices. pytest loads it wherever l0py is installed.

It adds the fixtures ``device`` and ``l0py_device``, the option ``--l0py-device`` and the marker
``l0py_requires``. No driver is loaded unless a collected test uses a fixture or the marker.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

import pytest

import l0py

__all__ = ["device", "l0py_device"]

_FOUND = pytest.StashKey["Mapping[str, l0py.Device | Exception]"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("l0py").addoption(
        "--l0py-device",
        metavar="SELECTOR",
        help="run on the devices that match backend[:type][:index] (default: L0PY_DEVICE, else all)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "l0py_requires(*features): skip the test on a device that lacks one of these l0py.FEATURES"
    )
    if selector := config.getoption("l0py_device"):
        # Through the environment, so that the code under test and its child processes follow the option.
        patch = pytest.MonkeyPatch()
        patch.setenv("L0PY_DEVICE", selector)
        config.add_cleanup(patch.undo)


def _find(config: pytest.Config) -> Mapping[str, l0py.Device | Exception]:
    """The chosen devices by test id, best first. An error is kept for the tests that need a device."""
    if _FOUND not in config.stash:
        try:
            # An empty list has no reason attached, while device() raises one.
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
    # Not keyed on `device`: many suites have a fixture or parameter of that name, which must be left alone.
    if "l0py_device" in metafunc.fixturenames:
        found = _find(metafunc.config)
        metafunc.parametrize("l0py_device", list(found.values()), ids=list(found), indirect=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    wanted = {name for marker in item.iter_markers("l0py_requires") for name in marker.args}
    if not wanted:
        return
    if unknown := [repr(name) for name in wanted if name not in l0py.FEATURES]:
        known = ", ".join(sorted(l0py.FEATURES))
        pytest.fail(
            f"l0py_requires: no feature is named {', '.join(unknown)}. Known: {known}.", pytrace=False
        )
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    chosen = _usable(parameters.get("l0py_device") or next(iter(_find(item.config).values())))
    if missing := wanted - chosen.features:
        pytest.skip(f"{chosen.name} lacks {', '.join(sorted(missing))}")


@pytest.fixture(scope="session")
def l0py_device(request: pytest.FixtureRequest) -> l0py.Device:
    """Each chosen l0py device in turn, for suites in which `device` means something else."""
    # A test that asks through getfixturevalue() is not parametrised, and gets the first device.
    return _usable(getattr(request, "param", None) or next(iter(_find(request.config).values())))


@pytest.fixture(scope="session")
def device(l0py_device: l0py.Device) -> l0py.Device:
    """Each chosen l0py device in turn."""
    return l0py_device
