"""Finds the libraries that the `cpu` extra installs."""

from importlib import metadata
from pathlib import Path


def find_library(name: str) -> Path | None:
    """By the package's list of files. Its .icd file is no use: it holds a placeholder for the path."""
    for distribution in metadata.distributions(name="intel-opencl-rt"):
        for file in distribution.files or ():
            if file.name == name:
                return Path(file.locate()).resolve()
    return None
