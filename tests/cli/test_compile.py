import json

import pytest

from l0py.cli import main
from l0py.spirv import reflect


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_module_is_written_beside_the_source(tmp_path, capsys):
    (tmp_path / "k.cl").write_text("kernel void first() {}")
    assert main(["compile", "k.cl"]) == 0
    assert list(reflect("k.spv").kernels) == ["first"]
    assert capsys.readouterr().out == "k.spv: first\n"


def test_defines_include_folders_and_fp64_reach_the_compiler(tmp_path, capsys):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers" / "h.h").write_text("#if FLAG == 1\nkernel void EMPTY NAME(double x) {}\n#endif\n")
    (tmp_path / "k.cl").write_text("#include <h.h>\n")
    options = ["-DFLAG", "-DEMPTY=", "-D", "NAME=named", "-Iheaders", "--fp64", "--json"]
    assert main(["compile", "k.cl", "-o", "out.spv", *options]) == 0
    size = (tmp_path / "out.spv").stat().st_size
    assert json.loads(capsys.readouterr().out) == {"output": "out.spv", "bytes": size, "kernels": ["named"]}


def test_error_shows_file_and_line_and_keeps_the_old_module(tmp_path, capsys):
    (tmp_path / "k.cl").write_text("\nkernel void k() { nonsense; }")
    (tmp_path / "k.spv").write_text("old")
    assert main(["compile", "k.cl"]) == 1
    assert "k.cl:2:19: error" in capsys.readouterr().err
    assert (tmp_path / "k.spv").read_text() == "old"


def test_warning_is_printed_as_the_compiler_wrote_it(tmp_path, capsys):
    (tmp_path / "k.cl").write_text("#warning careful\nkernel void k() {}")
    assert main(["compile", "k.cl"]) == 0
    assert capsys.readouterr().err.startswith("k.cl:1:2: warning: careful")


def test_source_is_never_overwritten(tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k() {}")
    assert main(["compile", "k.cl", "-o", "./k.cl"]) == 2
    assert (tmp_path / "k.cl").read_text() == "kernel void k() {}"
