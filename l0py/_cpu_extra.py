"""Finds the libraries that the `cpu` extra installs, and says how to get them."""

from importlib import metadata
from pathlib import Path

# The extra's packages, as pyproject.toml lists them. Naming them gives one command that works whether l0py
# came from a clone or from a wheel. l0py is on no package index, so pip can't look the extra up there.
INSTALL_COMMAND = "pip install intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1"
HOW_TO_INSTALL = f"Install the packages of l0py's `cpu` extra (x86-64 only) with `{INSTALL_COMMAND}`."


def find_library(name: str) -> Path | None:
    """Return the path of a library of Intel's CPU runtime, or None if the runtime isn't installed.

    It searches the package's list of files, because the package's .icd file holds a placeholder for the path.
    """
    for distribution in metadata.distributions(name="intel-opencl-rt"):
        for file in distribution.files or ():
            if file.name == name:
                return Path(file.locate()).resolve()
    return None
