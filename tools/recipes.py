"""Runs the compilers' commands in docs/other-compilers.md, and keeps their modules in tests/recipes.

The compilers take 4 GB to install, so the test suite doesn't run them. It runs the rest of the page on the
modules that were kept.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from l0py._stacks import cache
from tools.manual import blocks

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/other-compilers.md"
MODULES = ROOT / "tests/recipes"
STAMP = MODULES / "recipes.sha256"
DPCPP = "dpcpp_linux-64=2025.3"
TRITON = "triton-xpu==3.3.0b1"


def sources() -> dict[str, str]:
    return {block.title: block.text for block in blocks(PAGE) if block.title}


def commands() -> list[str]:
    consoles = "".join(block.text for block in blocks(PAGE) if block.language == "console")
    return re.findall(r"^\$ (.*)", consoles, re.MULTILINE)


def digest() -> str:
    """A hash of everything that the modules are made from."""
    return hashlib.sha256(repr((DPCPP, TRITON, sources(), commands())).encode()).hexdigest() + "\n"


def install_compilers(prefix: Path) -> None:
    channel = ("--override-channels", "--channel", "conda-forge")
    cache.run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, DPCPP)
    cache.run(sys.executable, "-m", "pip", "install", "--target", prefix / "triton", TRITON)


def main() -> None:
    prefix = cache.once(cache.folder("other-compilers", (DPCPP, TRITON, sys.version)), install_compilers)
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in sources().items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        settings = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(prefix / "triton"),
            "TRITON_HOME": scratch,
        }
        subprocess.run(
            ["micromamba", "run", "--prefix", prefix, "bash", "-exc", "\n".join(commands())],
            cwd=scratch,
            env=os.environ | settings,
            check=True,
        )
        for module in Path(scratch).glob("*.spv"):
            shutil.copy(module, MODULES)
    STAMP.write_text(digest())


if __name__ == "__main__":
    main()
