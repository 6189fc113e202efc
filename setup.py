"""Compiles every Cython module, and ships spirv/ as the package l0py._kernels."""

import os
import shlex
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# At -O2, GCC leaves the larger inline functions of a launch as calls.
LAUNCH_PATH = ("_arguments", "_commands", "_kernel", "_launch", "_lists", "_module", "_packed_transfers")

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "auto_pickle": False,
    # Without it, importing a compiled module makes a free-threaded Python turn the GIL back on.
    "freethreading_compatible": True,
}


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    optimization = "-O3" if source.stem in LAUNCH_PATH else "-O2"
    # Debug information doubles the time that the install takes. The last flag wins, so CFLAGS follow.
    flags = ["-g0", optimization, "-fno-plt", *shlex.split(os.environ.get("CFLAGS", ""))]
    # Before glibc 2.34, dlopen and the thread functions are in libraries of their own.
    return Extension(name, [str(source)], extra_compile_args=flags, libraries=["dl", "pthread"])


class BuildExtensions(build_ext):
    """Translates Cython to C only for a build, so that making an sdist or reading the metadata is quick."""

    command_name = "build_ext"  # An editable install looks its options up by this name.

    def run(self) -> None:
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            # The Makefile names a cache, so that a wheel reuses the C of the editable build.
            cache=os.environ.get("CYTHON_CACHE_DIR"),
            nthreads=os.cpu_count(),
            compiler_directives=DIRECTIVES,
        )
        for ours, theirs in zip(self.extensions, translated, strict=True):
            vars(ours).update(vars(theirs))
        super().run()


# Cython's worker processes may import this file.
if __name__ == "__main__":
    setup(
        packages=[*find_packages(include=["l0py", "l0py.*"]), "l0py._kernels"],
        package_dir={"l0py._kernels": "spirv"},
        package_data={
            "": ["*.pxd", "*.pxi", "*.pyi", "*.h", "*.cpp", "py.typed"],
            "l0py._kernels": ["*.cl", "*.spv", "include/**/*.h"],
        },
        include_package_data=False,
        ext_modules=[extension(source) for source in sorted(Path("l0py").rglob("*.pyx"))],
        cmdclass={"build_ext": BuildExtensions},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
