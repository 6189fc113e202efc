"""What `make wheels` builds, installed outside the checkout as a user would."""

import hashlib
import os
import platform
import re
import shutil
import site
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from support import ROOT, machine_lacks

import l0py
from l0py._stacks import UnavailableError, check
from tools import wheels

PICTURE_SHA256 = "9e71b7ac015bb6d593cd9643bb35650bd8493af620c845fbc4a5fe0a9d8085b5"

# The install runs on the host's libraries, with nothing of a stack, so one run covers them all.
pytestmark = [pytest.mark.stack("opencl"), pytest.mark.timeout(600)]


def run(*command, cwd, **variables):
    unset = [*os.environ["L0PY_STACK_VARIABLES"].split(), "OCL_ICD_FILENAMES", "PYTHONPATH"]
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    result = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(requirement, folder):
    """Makes an environment that has its own l0py, and borrows the gigabyte of dependencies from this one."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    # A folder named in a .pth file has its own .pth files ignored, and with them the editable install.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    run(
        folder / "bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--ignore-installed",
        requirement,
        cwd=folder,
    )
    origin = run(folder / "bin/python", "-c", "import l0py; print(l0py.__file__)", cwd=folder)
    assert Path(origin.strip()).is_relative_to(folder)
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The only build of these tests. Like a clean clone, it gets just the files that git knows."""
    try:
        wheels.SYSROOT.check()
    except UnavailableError:
        if os.environ.get("CI") == "true":
            raise
        machine_lacks("micromamba, which fetches the C library that wheels are built against")
    tree, dist = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("dist")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tree / name)
    # Optimizing takes most of a build's time, and can't change what is installed.
    run(sys.executable, "-m", "tools.wheels", "--source", tree, "--output", dist, cwd=ROOT, CFLAGS="-O0")
    shutil.rmtree(tree)
    return dist


@pytest.fixture(scope="module")
def installed(dist, tmp_path_factory):
    (wheel,) = dist.glob("*.whl")
    return install(wheel, tmp_path_factory.mktemp("from-wheel"))


def test_the_build_leaves_an_sdist_and_a_manylinux_wheel(dist):
    wheel, sdist = sorted(path.name for path in dist.iterdir())
    assert sdist == f"l0py-{l0py.__version__}.tar.gz"
    assert re.fullmatch(rf"l0py-{l0py.__version__}-cp3.*manylinux_2_17_{platform.machine()}.*\.whl", wheel)


def test_the_wheel_draws_the_picture_with_no_compiler(installed):
    programs = installed / "bin"
    run(programs / "l0py", "sample", "mandelbrot", "-o", "x.ppm", cwd=installed, PATH=str(programs))
    assert hashlib.sha256((installed / "x.ppm").read_bytes()).hexdigest() == PICTURE_SHA256


def test_the_sdist_and_the_wheel_carry_the_notices(dist, installed):
    notices = (ROOT / "NOTICE.md").read_bytes()
    (in_wheel,) = installed.glob("lib/python*/site-packages/l0py-*.dist-info/licenses/NOTICE.md")
    assert in_wheel.read_bytes() == notices
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        assert sdist.extractfile(f"l0py-{l0py.__version__}/NOTICE.md").read() == notices
        assert f"l0py-{l0py.__version__}/CHANGELOG.md" in sdist.getnames()


def test_no_compiled_module_looks_for_libraries_on_the_build_machine(installed):
    modules = list(installed.glob("lib/python*/site-packages/l0py/**/*.so"))
    assert len(modules) == len(list((ROOT / "l0py").rglob("*.pyx")))
    for module in modules:
        with module.open("rb") as file:
            tags = {tag["d_tag"] for tag in ELFFile(file).get_section_by_name(".dynamic").iter_tags()}
        assert tags.isdisjoint({"DT_RPATH", "DT_RUNPATH"}), module


def test_the_wheel_has_every_module_stub_header_and_kernel(installed):
    def files(folder, patterns):
        return {path.relative_to(folder) for pattern in patterns for path in folder.rglob(pattern)}

    (package,) = installed.glob("lib/python*/site-packages/l0py")
    code, kernels = ["*.py", "*.pyi", "*.pxd", "*.pxi", "*.h", "*.cpp", "py.typed"], ["*.cl", "*.spv", "*.h"]
    assert files(ROOT / "l0py", code) <= files(package, code)
    assert files(ROOT / "spirv", kernels) == files(package / "_kernels", kernels)


def test_importing_needs_no_level_zero(installed):
    code = "import l0py; from l0py.raw import ze; print(open('/proc/self/maps').read())"
    libraries = run(installed / "bin/python", "-c", code, cwd=installed)
    assert str(installed) in libraries
    assert "libze_" not in libraries


def l0py_on_stack(folder, stack, *arguments):
    try:
        check(stack, os.environ)
    except UnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"stack {stack}: {error}")
    # By its path, since PATH may lead to the checkout's own program.
    program = folder / "bin/l0py"
    return run(program, "stack", stack, "--", program, *arguments, cwd=folder)


def test_the_wheel_builds_the_cpu_driver_and_passes_the_selftest_on_it(installed):
    lines = l0py_on_stack(installed, "cpu-driver", "selftest").splitlines()
    assert "cpu_driver" in lines[0]
    assert {line.split()[0] for line in lines[1:]} == {"ok"}


def test_the_wheel_shows_a_gpu_on_intels_driver(installed):
    assert re.match(r"Intel.*\(level_zero:gpu:0\)", l0py_on_stack(installed, "intel:bmg-g21", "info"))
