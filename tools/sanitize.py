"""Runs the suite with AddressSanitizer and UBSan in the Cython modules and the CPU driver.

It builds and tests a copy of the tree in build/sanitize. Arguments go to tools.suite.
"""

import os
import shlex
import subprocess
import sys

from tools.tree import ROOT, copy_tree

COPY = ROOT / "build/sanitize"
FLAGS = "-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
# Leak detection is off, because Python and the OpenCL runtimes leak at exit. The tests count the driver's
# live objects instead. Some tests also ask for more memory than there is, or expect a child to die of
# SIGSEGV.
ASAN_OPTIONS = "detect_leaks=0:allocator_may_return_null=1:handle_segv=0"


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def main(arguments: list[str]) -> int:
    copy_tree(COPY)
    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(build, cwd=COPY, env=os.environ | {"CFLAGS": FLAGS}, check=True)
    # Python isn't instrumented, so ASan's runtime is preloaded. The C++ library is too, because ASan looks up
    # its exception functions at start-up.
    runtime = output(*shlex.split(os.environ.get("CC", "cc")), "-print-file-name=libasan.so").strip()
    settings = {
        "LD_PRELOAD": f"{runtime} libstdc++.so.6",
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "L0PY_STACK_SANITIZE": "1",
        "PYTHONMALLOC": "malloc",  # Python's own pools would hide an object's use after it is freed.
        "PYTHONPATH": str(COPY),
    }
    stacks = [] if "--stack" in arguments else ["--stack", "cpu-driver", "--stack", "opencl"]
    # A sanitizer writes its report to stderr and ends the process, so pytest's capture would lose it.
    suite = [sys.executable, "-m", "tools.suite", *stacks, "--capture=sys", "--seconds=3600", *arguments]
    suite.append("--ignore=tests/test_install.py")  # It builds modules of its own, without sanitizers.
    return subprocess.run(suite, cwd=COPY, env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
