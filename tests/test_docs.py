"""Runs the examples in the README and the manual.

A page's `python` and `sh` blocks run from top to bottom, in one process and one empty folder. A block with
`title="NAME"` is written to that file instead. `console` blocks need a checkout or another compiler.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, driver_reports, on_stack, run_child

from tools import api_reference, recipes
from tools.manual import BLOCK, blocks

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
NEED_LEVEL_ZERO = ("raw.md", "mixing.md", "testing.md")
# These spend their time in the compiler, which the CPU driver shares with the stack `opencl`.
MANY_BUILDS = ("gemm-tutorial.md", "tutorial.md", "cli.md", "targets.md", "samples.md", "checks.md")
RUNNER = """
import pathlib, subprocess

names = {{"__name__": "__main__"}}
for language, title, text in {blocks!r}:
    if title:
        pathlib.Path(title).write_text(text)
    elif language == "sh":
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", text], check=True)
    else:
        exec(compile(text, "<example>", "exec"), names)
"""


def examples(page):
    return [tuple(block) for block in blocks(page) if block.title or block.language in ("python", "sh")]


@pytest.mark.stack("opencl", "cpu-driver")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path, monkeypatch):
    if on_stack("cpu-driver:1.3") or (page.name in NEED_LEVEL_ZERO and on_stack("opencl")):
        pytest.skip("the examples are for a current driver, and some pages need Level Zero")
    if page == recipes.PAGE:
        shutil.copytree(recipes.MODULES, tmp_path, dirs_exist_ok=True)
    if page.name in MANY_BUILDS and not on_stack("opencl"):
        pytest.skip("its many builds are slow, and the CPU driver has the same compiler")
    commands = tmp_path / "bin"
    commands.mkdir()
    # Through sys.executable, so that the commands run on this stack.
    for name, module in [("python", ""), ("l0py", "-m l0py"), ("pytest", "-m pytest")]:
        (commands / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {module} "$@"\n')
        (commands / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    path = f"{commands}{os.pathsep}{os.environ['PATH']}"
    result = run_child(RUNNER.format(blocks=examples(page)), env={"PATH": path}, timeout=240)
    assert not driver_reports(result.stderr)
    assert "RuntimeWarning" not in result.stderr


def test_the_modules_of_other_compilers_come_from_the_recipes_as_they_stand():
    assert recipes.STAMP.read_text() == recipes.digest(), "run `make recipes`"


@pytest.mark.stack("intel:bmg-g21")
@pytest.mark.parametrize("name", ["scale", "normalize", "shift"])
def test_intels_driver_builds_the_module_of_each_recipe(ctx, name):
    module = ctx.load_module(recipes.MODULES / f"{name}.spv")
    (found,) = module.kernel_names
    assert name in found
    assert module.kernel(found).sub_group_size in ctx.device.sub_group_sizes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.is_file()
        titles = re.findall(r"^#+ (.*)", path.read_text() if anchor else "", re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
        ]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_api_reference_describes_fields_and_leaves_out_those_of_built_in_errors():
    page = api_reference.page()
    assert "- `reason`: Why the status" in page
    assert "`errno`" not in page


def test_the_api_reference_is_what_the_docstrings_give():
    assert Path(api_reference.PAGE).read_text() == api_reference.page(), "run `make docs`"
