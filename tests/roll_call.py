"""A pytest plugin that writes down which tests exist and which of them ran, for tools/suite.py.

The file named by `--roll-call` gets a JSON object with a state for each test:

- "ran": it passed or failed.
- "excused: REASON": it needs something that a machine may lack.
- "idle: REASON": it was skipped, deselected or an expected failure.
"""

import json
from pathlib import Path

import pytest
from support import MACHINE_LACKS


def pytest_addoption(parser):
    parser.addoption("--roll-call", type=Path, metavar="FILE", help="write down which tests ran, as JSON")


def pytest_configure(config):
    if path := config.getoption("roll_call"):
        config.pluginmanager.register(RollCall(path))


def name_of(item):
    """The test's id without its device, so that it is the same on every stack."""
    callspec = getattr(item, "callspec", None)
    if not callspec or "l0py_device" not in callspec.params:
        return item.nodeid
    selector = getattr(callspec.params["l0py_device"], "selector", "no-device")
    others = callspec.id.replace(f"{selector}-", "") if callspec.id != selector else ""
    others = others.removesuffix(f"-{selector}")
    return item.nodeid.removesuffix(f"[{callspec.id}]") + (f"[{others}]" if others else "")


class RollCall:
    def __init__(self, path):
        self.path, self.names, self.states = path, {}, {}

    def pytest_itemcollected(self, item):
        # The peers' tests and the others have separate runs, and each run answers for its own.
        if bool(item.get_closest_marker("peers")) == item.config.getoption("peers"):
            name = self.names[item.nodeid] = name_of(item)
            needs_gpu = any(marker.args == ("hardware",) for marker in item.iter_markers("stack"))
            self.states[name] = f"excused: {MACHINE_LACKS} a GPU" if needs_gpu else "idle: deselected"

    def pytest_collectreport(self, report):
        """A file that skips itself on import has no tests, so it stands in for them."""
        if report.skipped:
            self.note_skip(report.nodeid, report)
        elif report.nodeid.endswith(".py"):
            self.states[report.nodeid] = "ran"

    def pytest_runtest_logreport(self, report):
        name = self.names[report.nodeid]
        if self.states[name] == "ran":  # With several devices, a test comes once for each.
            return
        if report.skipped:
            self.note_skip(name, report)
        elif report.when == "call" or report.failed:
            self.states[name] = "ran"

    def note_skip(self, name, report):
        expected = hasattr(report, "wasxfail")
        reason = "expected to fail" if expected else report.longrepr[2].removeprefix("Skipped: ")
        self.states[name] = f"{'excused' if reason.startswith(MACHINE_LACKS) else 'idle'}: {reason}"

    def pytest_sessionfinish(self, exitstatus):
        if exitstatus != pytest.ExitCode.INTERRUPTED:
            self.path.write_text(json.dumps(self.states))
