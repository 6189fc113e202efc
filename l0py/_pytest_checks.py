"""The part of the pytest plugin that fails a test for violations and leaks that the CPU driver saw.

A test leaks if it ends with more live driver objects than it began with. There is one exception: l0py keeps
lists, events and staging memory in a context for reuse, so a context that several tests share grows without
leaking. While such a context is open, a test that adds objects is only noted as a suspect. The count is
checked again when the session ends, after the context's fixture has closed it.
"""

from __future__ import annotations

import ctypes
import gc
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from logging import LogRecord
from unittest import TestCase

import pytest

from l0py._stacks.controls import CpuDriver, library_path
from l0py.backends.level_zero._releases import finish_late_releases
from l0py.core._resource import Resource
from l0py.core.sync._housekeeping import collect

# How long l0py may take to release what was closed while work still used it.
_SECONDS_TO_SETTLE = 2


class DriverChecks:
    def __init__(self, kinds: Iterable[str]) -> None:
        self._library = library_path()
        self._kinds = set(kinds)
        self._driver: CpuDriver | None = None
        self._seen = {"violations": 0, "warnings": 0}
        self._item: pytest.Item | None = None
        self._log_records: list[LogRecord] = []
        self._passed = False
        self._leaked = 0
        # The number of live objects when the current test began.
        self._before = 0
        self._suspects: list[str] = []
        # Whether objects may outlive the session without being a leak: those made at import, or by a test
        # that failed or that allows leaks.
        self._keeps_objects = False

    def _loaded(self) -> CpuDriver | None:
        """Return the driver if the code under test has loaded it, else None.

        This never loads the driver, because it reads its settings on loading and a test may yet change them.
        """
        if self._driver is None and library_path() == self._library:
            with suppress(OSError):
                ctypes.CDLL(self._library, os.RTLD_NOLOAD)
                self._driver = CpuDriver()
        return self._driver

    def _live(self) -> int:
        driver = self._loaded()
        return driver.live_objects() if driver else 0

    def _judged(self, item: pytest.Item) -> set[str]:
        markers = list(item.iter_markers("l0py_allow"))
        return self._kinds.difference(*(marker.args or self._kinds for marker in markers))

    def _check_reports(self, item: pytest.Item) -> None:
        if not (driver := self._loaded()):
            return
        seen, self._seen = self._seen, {"violations": driver.violations(), "warnings": driver.warnings()}
        new = {kind: self._seen[kind] - seen[kind] for kind in seen if kind in self._judged(item)}
        if found := [f"{count} {kind[:-1]}(s)" for kind, count in new.items() if count]:
            pytest.fail(
                f"The CPU driver reported {' and '.join(found)}. "
                "Its lines on standard error name each call and rule.",
                pytrace=False,
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        try:
            yield
        except pytest.skip.Exception:
            raise
        except BaseException:
            # The test fails anyway, most likely from the same cause, and its report has the driver's lines.
            with suppress(pytest.fail.Exception):
                self._check_reports(item)
            raise
        self._check_reports(item)
        self._passed = True
        if logging := item.config.pluginmanager.get_plugin("logging-plugin"):
            self._log_records = logging.caplog_handler.records

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        yield
        self._check_reports(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, object, object]:
        """Don't count the objects of a wider-scoped fixture that the test starts with getfixturevalue()."""
        before, live = self._before, self._live()
        try:
            return (yield)
        finally:
            if request.scope != "function":
                self._before = before + self._live() - live

    def _drop_references(self) -> None:
        """Let go of what pytest holds beyond a test's teardown: its arguments, `self` and log records."""
        self._log_records.clear()
        if isinstance(self._item, pytest.Function):
            (self._item.funcargs or {}).clear()
            getattr(self._item.instance, "__dict__", {}).clear()

    def _settled(self, expected: int) -> int:
        """Count the live objects, after giving l0py time to release them down to `expected`."""
        if self._live() > expected:
            self._drop_references()
            gc.collect()
        deadline = time.monotonic() + _SECONDS_TO_SETTLE
        while (live := self._live()) > expected and time.monotonic() < deadline:
            collect(True)
            finish_late_releases(10**8)
            time.sleep(0.002)
        return live

    def watch_test(self, request: pytest.FixtureRequest) -> Iterator[None]:
        item = request.node
        self._item, self._passed = item, False
        self._before = self._live()
        yield
        before = self._before
        if self._live() <= before:
            return
        # A failed test's traceback holds its objects, and --pdb postpones unittest's tearDown.
        unfinished = item.config.getoption("usepdb", False) and isinstance(request.instance, TestCase)
        if not self._passed or unfinished or "leaks" not in self._judged(item):
            self._keeps_objects = True
        elif before > self._leaked and any(issubclass(type(each), Resource) for each in gc.get_objects()):
            self._suspects.append(item.nodeid)
        elif (leaked := self._settled(before) - before) > 0:
            self._leaked += leaked
            _fail_for_leak(leaked, "The test")

    def watch_session(self) -> Iterator[None]:
        self._keeps_objects = self._live() > 0
        yield
        if not self._suspects or self._keeps_objects:
            return
        if (leaked := self._settled(self._leaked) - self._leaked) > 0:
            _fail_for_leak(leaked, f"A shared fixture, or one of {', '.join(self._suspects)},")


_CHECKS = pytest.StashKey[DriverChecks]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_CHECKS] = DriverChecks(config.getini("l0py_fail_on"))
    config.pluginmanager.register(config.stash[_CHECKS], "l0py-driver-checks")


# These are fixtures instead of hooks, so that they count after fixtures of a wider scope have been set up and
# before those are torn down.
@pytest.fixture(autouse=True)
def _l0py_leaks_of_test(request: pytest.FixtureRequest) -> Iterator[None]:
    yield from request.config.stash[_CHECKS].watch_test(request)


@pytest.fixture(autouse=True, scope="session")
def _l0py_leaks_of_session(pytestconfig: pytest.Config) -> Iterator[None]:
    yield from pytestconfig.stash[_CHECKS].watch_session()


def _fail_for_leak(count: int, culprit: str) -> None:
    pytest.fail(
        f"{culprit} leaked {count} Level Zero object(s). With L0PY_CPU_DRIVER_LEAKS=1, the CPU driver lists "
        "them at exit. If they are meant to stay, as a context that is cached on first use is, mark the test "
        "with l0py_allow('leaks'), or set `l0py_fail_on = violations` in pytest's configuration.",
        pytrace=False,
    )
