"""Copies the working tree, for a build that must not disturb the one in place."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def copy_tree(copy: Path) -> None:
    """Copy the tree to `copy`. The files keep their times, so that only what changed is rebuilt."""
    for folder in ("tests", "docs"):
        shutil.rmtree(copy / folder, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
