"""Builds an sdist, and from it a manylinux wheel for the Python that runs this tool.

The wheel is compiled by this machine's compiler, against the headers and libraries of an old glibc that
conda-forge provides. It therefore loads on older systems than this one, and building it needs no container.
"""

import argparse
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from l0py._stacks import StackError
from l0py._stacks.conda import Environment

ROOT = Path(__file__).resolve().parent.parent
GLIBC = "2.17"
MACHINE = platform.machine()
PLATFORM_TAG = f"manylinux_{GLIBC.replace('.', '_')}_{MACHINE}"
# conda-forge calls x86-64 just "64".
SYSROOT = Environment("sysroot", f"sysroot_linux-{MACHINE.removeprefix('x86_')}={GLIBC}")


def build(source: Path, output: Path) -> None:
    """Put the sdist and the wheel of the project in `source` into the folder `output`."""
    with tempfile.TemporaryDirectory(prefix="l0py-wheels-") as scratch:
        # Without isolation, the release is made by the same Cython as the build that was tested.
        _run_module("build", "--no-isolation", "--outdir", scratch, source, **_old_glibc_flags())
        (sdist,), (wheel,) = Path(scratch).glob("*.tar.gz"), Path(scratch).glob("*.whl")
        # This fails if a module needs a newer glibc than the tag promises.
        _run_module("auditwheel", "repair", "--plat", PLATFORM_TAG, "--only-plat", "-w", output, wheel)
        shutil.copy(sdist, output)


def _old_glibc_flags() -> dict[str, str]:
    """The variables that make setuptools compile and link against the old glibc."""
    sysroot = SYSROOT.installed() / f"{MACHINE}-conda-linux-gnu" / "sysroot"
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    flags = {
        # Not CFLAGS, which would replace Python's own flags, such as -DNDEBUG and -fwrapv.
        "CPPFLAGS": [
            f"--sysroot={sysroot}",
            # A call to a function that the old glibc lacks would otherwise link, unseen by auditwheel.
            "-Werror=implicit-function-declaration",
            # Debian's pyconfig.h includes a file from there.
            "-idirafter/usr/include",
        ],
        # Python's own link command can write this machine's folders into each module's RPATH.
        # Debian's GCC looks in this machine's library folder first, even with --sysroot.
        "LDSHARED": [*compiler, "-shared", f"-L{sysroot}/usr/lib64", f"-B{sysroot}/usr/lib64"],
    }
    return {name: shlex.join(words) for name, words in flags.items()}


def _run_module(*command: str | Path, **variables: str) -> None:
    # auditwheel looks on PATH for patchelf, which pip installs beside the interpreter.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([sys.executable, "-m", *command], env=os.environ | variables | {"PATH": path}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.wheels", description=__doc__)
    parser.add_argument("--source", type=Path, default=ROOT, help="the project's folder (default: this one)")
    parser.add_argument(
        "--output", type=Path, default=ROOT / "dist", help="the folder to fill (default: dist)"
    )
    options = parser.parse_args()
    try:
        build(options.source, options.output)
    except StackError as error:
        sys.exit(f"Building a wheel {error}")


if __name__ == "__main__":
    main()
