import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import machine_lacks

import l0py
from l0py._stacks import UnavailableError, cache, headers


@pytest.fixture(scope="session")
def include():
    """The folder that holds the real headers."""
    try:
        return Path(os.environ.get("L0PY_ZE_INCLUDE") or headers())
    except UnavailableError as error:
        if os.environ.get("CI"):
            raise
        machine_lacks(f"the Level Zero headers, since fetching them {error}")


@pytest.fixture(scope="session")
def build_extension(pytestconfig):
    """Compiles Cython source as another project would, and returns the folder that holds the module.

    No stack affects the result, so the first one to need a module builds it for all.
    """

    def build(name, source, *options):
        folder = Path(pytestconfig.option.builds, name).absolute()
        return cache.once(folder, lambda _: compile_in(folder, name, source, options))

    def compile_in(folder, name, source, options):
        folder.mkdir()
        (folder / f"{name}.pyx").write_text(source)
        packages = Path(l0py.__file__).parents[1]
        subprocess.run(
            [sys.executable, "-m", "cython", "-3", f"-I{packages}", f"{name}.pyx"], cwd=folder, check=True
        )
        command = ["cc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", *options]
        subprocess.run([*command, f"{name}.c", "-o", f"{name}.so"], cwd=folder, check=True)

    return build


@pytest.fixture(scope="session")
def run_c(include, tmp_path_factory):
    """Compiles statements against the real headers, runs them, and returns the lines that they print."""

    def run(statements):
        program = tmp_path_factory.mktemp("c") / "program"
        headers = ["stdio.h", *(f"level_zero/{api}_api.h" for api in ("ze", "zes", "zet", "zer"))]
        source = [*(f"#include <{header}>" for header in headers), "int main(void) {", *statements, "}"]
        subprocess.run(
            ["cc", f"-I{include}", "-xc", "-", "-o", program], input="\n".join(source), text=True, check=True
        )
        return subprocess.check_output([program], text=True).splitlines()

    return run
