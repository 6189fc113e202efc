"""What pyproject.toml declares is repeated in a few places, which must agree with it."""

import re
import tomllib

from support import ROOT

import l0py
from l0py._cpu_extra import INSTALL_COMMAND

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_package_and_the_changelog_give_the_projects_version():
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert l0py.__version__ == newest == PROJECT["version"]


def test_the_advice_installs_exactly_what_the_cpu_extra_does():
    requirements = [line.partition(";")[0] for line in PROJECT["optional-dependencies"]["cpu"]]
    assert INSTALL_COMMAND.split() == ["pip", "install", *requirements]
