import tomllib

from support import ROOT

from l0py._cpu_extra import INSTALL_COMMAND


def test_the_advice_installs_exactly_what_the_extra_does():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["cpu"]
    assert INSTALL_COMMAND.split() == ["pip", "install", *(line.partition(";")[0] for line in extra)]
