"""The committed declarations against the real headers, which may be a later version than ours."""

import re

from support import machine_lacks, run_child

from tools.bindgen.files import FOLDER, generate
from tools.bindgen.parse import parse

DECLARATIONS = (FOLDER / "capi.pxi").read_text()


def facts():
    """Yields a label, a printf format, and the same expression in C and in Cython."""
    for name in re.findall(r'^ctypedef .*?(\w+) "l0py_', DECLARATIONS, re.M):
        yield f"sizeof {name}", "%llu", f"sizeof({name})", f"sizeof(ze.{name})"
    for name, body in re.findall(r"^ctypedef (?:struct|union) (\w+) .*\n((?:    .*\n)+)", DECLARATIONS, re.M):
        for member in re.findall(r"(\w+)(?:\[\d+])?$", body, re.M):
            c, cython = f"(({name}*)0)->{member.removesuffix('_')}", f"(<ze.{name}*>NULL).{member}"
            yield f"offset {name}.{member}", "%llu", f"&{c}", f"&{cython}"
            yield f"sizeof {name}.{member}", "%llu", f"sizeof({c})", f"sizeof({cython})"
    for text, name in re.findall(r'^    (?:const (char\*)? ?(?:uint\w+ )?)?(ZE\w+) [="]', DECLARATIONS, re.M):
        # These name the newest version of something, so later headers move them.
        if "_CURRENT" not in name:
            yield f"value {name}", "%s" if text else "%llu", name, f"ze.{name}"


def test_every_size_offset_and_value_that_cython_compiles_matches_the_headers(run_c, build_extension):
    c_lines, cython_lines = [], ["from libc.stdio cimport printf", "from l0py.raw cimport capi as ze"]
    for label, form, c, cython in facts():
        cast = "const char*" if form == "%s" else "unsigned long long"
        c_lines.append(f'printf("{label} {form}\\n", ({cast}){c});')
        cython_lines.append(f'printf("{label} {form}\\n", <{cast}>{cython})')
    folder = build_extension("layout", "\n".join(cython_lines))
    compiled = run_child("import layout", {"PYTHONPATH": str(folder)}).stdout.splitlines()
    assert compiled == run_c(c_lines)
    assert len(compiled) > 5000
    assert "value ZES_SCHED_WATCHDOG_DISABLE 18446744073709551615" in compiled
    assert "value ZE_EU_COUNT_EXT_NAME ZE_extension_eu_count" in compiled


def test_every_function_is_called_through_the_type_that_the_headers_give_it(run_c):
    pointers = re.findall(r'"L0PY_FUNCTION\((\w+), \w+, (.*?)\)"', DECLARATIONS.replace("l0py_", ""))
    statements = [
        f'if (!__builtin_types_compatible_p(__typeof__(&{name}), {pointer})) puts("{name}");'
        for name, pointer in pointers
    ]
    assert len(pointers) == 478
    assert run_c(statements) == []


def test_generated_files_are_what_the_generator_writes(include, monkeypatch):
    monkeypatch.setenv("CC", "env cc")  # A compiler can be several words, as behind ccache.
    revision = re.search(r"Level Zero (\S+) headers", DECLARATIONS)[1]
    if f"@version {revision}\n" not in (include / "level_zero/ze_api.h").read_text():
        machine_lacks(f"the headers of revision {revision}, from which the files were generated")
    committed = {path.name: path.read_text() for path in FOLDER.iterdir() if path.is_file()}
    written = generate(parse(include))
    assert [name for name in committed | written if committed.get(name) != written.get(name)] == []
