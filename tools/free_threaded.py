"""Runs the tests of threads on free-threaded Python, which it sets up in the stacks' cache.

It builds and tests a copy of the tree in build/free-threaded. Arguments go to tools.suite.
"""

import os
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from l0py._stacks import StackError, cache
from l0py._stacks.conda import Environment
from tools import suite
from tools.tree import ROOT, copy_tree

FOLDER = ROOT / "build/free-threaded"
INTERPRETER = Environment("python-freethreading", "python-freethreading=3.14")
STACKS = ("cpu-driver", "intel:bmg-g21")
TESTS = ("tests/threads", "tests/core", "tests/_tracing", "-k", "thread")
# Tests of a child's output would trip over it. One test checks that no other module turns the GIL on.
PYOPENCL_WARNING = "The global interpreter lock (GIL) has been enabled to load module 'pyopencl._cl'"
COMPILED_TOOLS = ("hypothesis",)  # The tests import it, and a build for another Python would not load.


def python() -> Path:
    """A free-threaded Python that has l0py's dependencies.

    It takes all other packages from this environment. That avoids a second copy of the OpenCL runtime, and a
    second installation of Cython, which would translate every module again.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements, borrowed = [*project["dependencies"], *COMPILED_TOOLS], sysconfig.get_path("purelib")

    def install(folder: Path) -> None:
        cache.run(INTERPRETER.installed() / "bin/python", "-m", "venv", folder)
        cache.run(folder / "bin/pip", "install", "--quiet", "--no-compile", *requirements)
        (packages,) = folder.glob("lib/python*t/site-packages")
        (packages / "borrowed.pth").write_text(borrowed)

    name = cache.folder("venv", (INTERPRETER.folder, requirements, borrowed)).name
    return cache.once(FOLDER / name, install) / "bin/python"


def build(*, optimized: bool) -> Path:
    """A copy of the tree, with its modules compiled for `python()`."""
    copy = FOLDER / ("optimized" if optimized else "plain")
    copy_tree(copy)
    # The first link stands in for an install. The second shares the translated C, which suits any Python.
    for link, target in ("l0py/_kernels", copy / "spirv"), ("build/cython", ROOT / "build/cython"):
        if not (copy / link).is_symlink():
            target.mkdir(parents=True, exist_ok=True)
            (copy / link).parent.mkdir(exist_ok=True)
            (copy / link).symlink_to(target)
    # These replace conda-forge's flags, whose link-time optimization compiles every module twice.
    settings = {"CFLAGS": "-DNDEBUG -fno-strict-overflow" if optimized else "-O0"}
    command = [str(python()), "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(command, cwd=copy, env=os.environ | settings, check=True)
    return copy


def main(arguments: list[str]) -> int:
    try:
        copy = build(optimized=False)
    except StackError as error:
        sys.exit(f"Free-threaded Python: {error}")
    os.chdir(copy)
    os.environ.update(PYTHONPATH=str(copy), PYTHONWARNINGS=f"ignore:{PYOPENCL_WARNING}")
    stacks = [] if "--stack" in arguments else [f"--stack={stack}" for stack in STACKS]
    tests = [] if any(argument.startswith("tests") for argument in arguments) else TESTS
    status = suite.main([f"--python={python()}", *stacks, *tests, *arguments])
    if arguments:
        return status
    # PyOpenCL turns the GIL on, so races would show nothing there that `make test` doesn't.
    return suite.main([f"--python={python()}", "--stack=opencl", "tests/threads/test_first_use.py"]) or status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
