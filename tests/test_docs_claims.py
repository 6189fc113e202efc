"""Compares the manual's lists with the code, and keeps private names out of its examples."""

import re

import pytest
from support import ROOT

from l0py.cli import build, inspect, run, trace, tune
from tools.manual import blocks

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
# An attribute, a module or an imported name that starts with one underscore.
PRIVATE = re.compile(r"(?<=[\w)\]]\.)_[a-zA-Z]\w*|(?<=import )_[a-zA-Z]\w*")


def test_the_architecture_lists_every_folder_and_no_other():
    listed = re.findall(r"^\| `([\w/]+)/` \|", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    packages = {
        str(path.parent.relative_to(ROOT))
        for parent in ("l0py", "l0py/core", "l0py/backends")
        for path in (ROOT / parent).glob("*/__init__.py")
    }
    assert packages | {"docs", "spirv", "tests", "tools"} <= set(listed)
    assert [folder for folder in listed if not (ROOT / folder).is_dir()] == []


@pytest.mark.parametrize(
    ("example", "names"),
    [
        ('files("l0py._kernels")', ["_kernels"]),
        ("from l0py.raw._loader cimport check", ["_loader"]),
        ("from l0py import _tracing; ctx.queue()._native", ["_tracing", "_native"]),
        ("for _ in x.__dlpack__(): run(_ZTS4Test, 100_000)", []),
    ],
)
def test_the_search_for_private_names_finds_them(example, names):
    assert PRIVATE.findall(example) == names


def test_no_example_uses_a_private_name():
    found = [(page.name, PRIVATE.findall(block.text)) for page in PAGES for block in blocks(page)]
    assert [(name, private) for name, private in found if private] == []


@pytest.mark.parametrize("module", [build, inspect, run, trace, tune], ids=lambda module: module.__name__)
def test_the_manual_mentions_every_option_of_a_command(module):
    text = "".join((DOCS / name).read_text() for name in ("cli.md", "targets.md", "tracing.md"))
    mentioned = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))
    options = [each.opts for each in module.command.params if each.param_type_name == "option"]
    assert options
    assert [spellings for spellings in options if mentioned.isdisjoint(spellings)] == []


def test_the_manual_has_the_variables_that_the_code_reads_and_no_others():
    sources = [path for suffix in ("py", "pyx", "cpp", "h") for path in ROOT.glob(f"l0py/**/*.{suffix}")]
    in_code = {name for path in sources for name in re.findall(r'"(L0PY_\w*[A-Z])"', path.read_text())}
    text = "".join((DOCS / name).read_text() for name in ("environment.md", "testing.md", "cpu-driver.md"))
    # The one left out is how a stack tells a nested stack which variables to undo.
    assert set(re.findall(r"L0PY_\w+", text)) == in_code - {"L0PY_STACK_VARIABLES"}
