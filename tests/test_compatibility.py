"""Programs and files that were made for a released l0py keep working.

tools/compatibility.py wrote the records in releases/_generated. Release 0.1.0 compiled
releases/constants-0.1.0.spv from the source beside it, with its own <l0py/constants.h>. Neither is rewritten.
"""

import ast
import importlib
import textwrap

import click
import numpy as np
import pytest
from support import ROOT, TESTS, expect

import l0py
from tools import compatibility

RELEASES = sorted(compatibility.RECORDS.iterdir())
STUBS = [stub for release in RELEASES for stub in sorted(release.glob("*.pyi"))]
OLD_MODULE = TESTS / "releases" / "constants-0.1.0.spv"

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
each_stub = pytest.mark.parametrize("stub", STUBS, ids=lambda stub: f"{stub.parent.name}-{stub.stem}")


@pytest.fixture(scope="module")
def modules():
    return compatibility.load_package(ROOT / "l0py").modules_collection


def test_the_first_release_is_recorded_whole():
    recorded = {stub.stem: stub.read_text() for stub in STUBS if stub.parent.name == "0.1.0"}
    assert {"l0py", "l0py.properties", "l0py.spirv", "l0py.raw.ze"} <= set(recorded)
    # A compiled class, which the package re-exports and which inherits this method from a private one.
    assert "def close()" in recorded["l0py"].partition("class Buffer():")[2].partition("class ")[0]


@each_stub
def test_the_python_api_has_no_break(stub, modules):
    current = compatibility.public_stub(modules[stub.stem])
    breaks = compatibility.api_breaks(stub.stem, stub.read_text(), current)
    assert not breaks, "\n".join(breaks)


@each_stub
def test_every_released_name_exists_at_run_time(stub):
    """griffe reads the sources, and so can't see the names that a module makes on demand."""
    module = importlib.import_module(stub.stem)
    statements = ast.parse(stub.read_text()).body
    names = [getattr(statement, "name", None) or statement.target.id for statement in statements]
    assert [name for name in names if not hasattr(module, name)] == []


@each_release
def test_every_released_flag_is_accepted(release):
    assert compatibility.lost_lines(release / "flags.txt", compatibility.command_line_flags()) == []


@each_release
def test_every_released_feature_keeps_its_name(release):
    assert compatibility.lost_lines(release / "features.txt", l0py.FEATURES) == []


@pytest.mark.stack("opencl")
def test_every_released_json_key_is_printed():
    keys = compatibility.json_keys()
    assert [key for each in RELEASES for key in compatibility.lost_lines(each / "json_keys.txt", keys)] == []


def test_the_check_finds_a_break_in_one_of_l0pys_compiled_classes(modules):
    recorded = (compatibility.RECORDS / "0.1.0" / "l0py.pyi").read_text()
    current = compatibility.public_stub(modules["l0py"]).replace("def view(dtype", "def view(type")
    breaks = compatibility.api_breaks("l0py", recorded, current)
    assert {line.partition(":")[0] for line in breaks} == {"l0py.Buffer.view"}


# A package that is built as l0py is: a compiled class with a stub, a private base, and re-exports.
PACKAGE = {
    "__init__.py": """
        from toy._errors import ToyError
        from toy._lists import List, wait
        __all__ = ["List", "ToyError", "wait"]
    """,
    "_errors.py": "class ToyError(ValueError): ...",
    "_base.pyi": """
        class Resource:
            def close(self) -> None: ...
    """,
    "_lists.pyi": """
        from typing import overload
        from toy._base import Resource
        _PATIENCE = 10
        class List(Resource):
            @property
            def size(self) -> int: ...
            @overload
            def fill(self, value) -> None: ...
            @overload
            def fill(self, pattern, count) -> None: ...
            def copy(self, dst, src, *, signal=None) -> None: ...
        def wait(event, timeout=_PATIENCE) -> None: ...
    """,
}


def breaks_after(old, new, tmp_path):
    """The breaks that the check finds once the text `old` in PACKAGE, or in a file's name, becomes `new`."""
    stubs = []
    for version, replacement in (("before", old), ("after", new)):
        folder = tmp_path / version / "toy"
        folder.mkdir(parents=True)
        for name, text in PACKAGE.items():
            (folder / name.replace(old, replacement)).write_text(
                textwrap.dedent(text).replace(old, replacement)
            )
        stubs.append(compatibility.public_stub(compatibility.load_package(folder)))
    return compatibility.api_breaks("toy", *stubs)


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("def copy", "def transfer", "toy.List.copy"),
        ("def close", "def release", "toy.List.close"),
        ("def size", "def length", "toy.List.size"),
        ("dst, src", "src, dst", "toy.List.copy"),
        ("dst, src, *", "dst, *, src", "toy.List.copy"),
        ("dst, src, *", "dst, src, /, *", "toy.List.copy"),
        ("signal=None", "event=None", "toy.List.copy"),
        ("signal=None", "signal=None, engine", "toy.List.copy"),
        ("self, value", "self, number", "toy.List.fill"),
        ("pattern, count", "pattern", "toy.List.fill2"),
        ("_PATIENCE = 10", "_PATIENCE = 1", "toy.wait"),
        (', "wait"]', "]", "toy.wait"),
        ("(ValueError)", "(Exception)", "toy.ToyError"),
    ],
)
def test_the_check_finds_a_break(old, new, broken, tmp_path):
    assert {line.partition(":")[0] for line in breaks_after(old, new, tmp_path)} == {broken}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("_base", "_resource"),
        ("Resource", "Owner"),
        ("_PATIENCE", "_LIMIT"),
        ("signal=None", "signal=None, a=1"),
    ],
)
def test_the_check_accepts_private_changes_and_additions(old, new, tmp_path):
    assert breaks_after(old, new, tmp_path) == []


def test_the_check_fails_on_a_re_export_that_leads_nowhere(tmp_path):
    with pytest.raises(Exception, match=r"toy\._lists\.wait"):
        breaks_after("def wait", "def block", tmp_path)


def test_the_check_finds_breaks_of_the_command_line(tmp_path):
    def lines(options, document):
        flags = compatibility.flags(click.Command("run", params=options), "run")
        return [*flags, *compatibility.key_paths(document, "")]

    before = [click.Option(["-e", "--engine"], type=click.Choice(["compute", "copy"]))]
    after = [click.Option(["--engine"], type=click.Choice(["compute"]), required=True)]
    record = tmp_path / "record.txt"
    record.write_text("\n".join(["# A header", *lines(before, {"runs": [{"seconds": 1}]})]))
    lost = compatibility.lost_lines(record, lines(after, {"runs": [{"time": 1}], "new": 2}))
    assert lost == [
        ".runs[].seconds",
        *("run --engine copy", "run -e VALUE", "run -e compute", "run -e copy"),
        "run requires at most 0 parameters",
    ]


def test_an_old_module_shows_its_constants_by_name():
    named = l0py.spirv.reflect(OLD_MODULE).named_constants
    assert (named["flag"].default, named["u64"].default, named["f32"].default) == (True, 1 << 63, 0.5)
    assert named["matrix"].default == ((1, 2, 3), (4, 5, 6))
    assert [member.name for member in named["padded"].members] == ["tag", "weights", "inner.offset", "number"]


def test_an_old_module_runs_with_its_constants_set_by_name(ctx):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
    constants = {"flag": False, "i64": -(1 << 50), "f32": 2.5, "matrix": matrix, "padded": {"number": 9}}
    module = ctx.load_module(OLD_MODULE, constants=constants)
    integers, real = ctx.zeros(9, np.int64), ctx.zeros(1, np.float32)
    sparse, from_matrix = ctx.zeros(6, np.int32), ctx.zeros(6, np.float32)
    wrapped, padded, others = ctx.zeros(9, np.float32), ctx.zeros(9, np.float32), ctx.zeros(3, np.int64)
    commands = ctx.immediate_list()
    commands.launch(module.kernel("scalars"), integers, real, global_size=1)
    commands.launch(module.kernel("arrays"), sparse, from_matrix, global_size=6)
    commands.launch(module.kernel("structs"), wrapped, padded, others, global_size=9)
    commands.synchronize()
    expect(integers, [0, -8, 200, -16, 60000, -32, 4000000000, -(1 << 50), -(1 << 63)])
    expect(real, 2.5)
    expect(sparse, [7, 0, 0, 0, 0, 0])
    expect(from_matrix, matrix.ravel())
    expect(others, [1, 3, 9])
