import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

tool = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "tools" / "build_kernels.py"))


def test_every_committed_module_corresponds_to_its_source():
    assert tool.sources()
    assert [source.name for source in tool.sources() if tool.is_stale(source)] == []


def test_every_shipped_module_has_a_source():
    modules = (tool.ROOT / "spirv").glob("*.spv")
    assert [module.name for module in modules if not module.with_suffix(".cl").exists()] == []


@pytest.mark.parametrize("edited", ["k.cl", "outer.h", "inner.h"])
def test_editing_a_source_or_a_header_makes_the_module_stale_until_it_is_rebuilt(tmp_path, edited):
    source = tmp_path / "k.cl"
    source.write_text('#include "outer.h"\nkernel void k(global int* x) { *x = VALUE; }\n')
    (tmp_path / "outer.h").write_text('#include "inner.h"\n')
    (tmp_path / "inner.h").write_text("#define VALUE 1\n")
    assert tool.main([str(source)]) == 0
    assert tool.main(["--check", str(source)]) == 0

    with (tmp_path / edited).open("a") as file:
        file.write("// edited\n")
    assert tool.main(["--check", str(source)]) == 1
    assert tool.main([str(source)]) == 0
    assert tool.main(["--check", str(source)]) == 0


def test_source_that_does_not_compile_fails_the_build(tmp_path, capsys):
    (tmp_path / "k.cl").write_text("kernel void k() { nonsense; }")
    assert tool.main([str(tmp_path / "k.cl")]) == 1
    assert "k.cl:1:" in capsys.readouterr().err
    assert not (tmp_path / "k.spv").exists()
