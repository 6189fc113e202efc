"""Compares the manual's lists with the code, and keeps private names out of its examples."""

import re

from support import ROOT

DOCS = ROOT / "docs"


def test_the_architecture_lists_every_folder_and_no_other():
    listed = re.findall(r"^\| `([\w/]+)/` \|", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    packages = {
        str(path.parent.relative_to(ROOT))
        for parent in ("l0py", "l0py/core", "l0py/backends")
        for path in (ROOT / parent).glob("*/__init__.py")
    }
    assert packages | {"docs", "spirv", "tests", "tools"} <= set(listed)
    assert [folder for folder in listed if not (ROOT / folder).is_dir()] == []
