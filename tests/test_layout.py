"""The package's imports run one way, and no module uses another's private names."""

import graphlib
import re
from importlib.util import resolve_name

import pytest
from support import ROOT

# From the top down. A module may import from its own row and from those below.
LAYERS = [
    ["l0py.__main__", "l0py.cli", "l0py.samples", "l0py.pytest_plugin", "l0py._pytest_checks"],
    ["l0py.__init__"],
    ["l0py._hints", "l0py._pickles"],
    ["l0py._building", "l0py._tuning", "l0py._tracing"],
    ["l0py.core._context"],
    ["l0py.core.interop"],
    ["l0py.core.commands"],
    ["l0py.core.program"],
    ["l0py.core.memory"],
    ["l0py.core.sync"],
    ["l0py.core._state"],
    ["l0py.core.device"],
    ["l0py.core._resource", "l0py.core.__init__"],
    ["l0py.backends"],
    ["l0py.raw"],
    ["l0py.spirv"],
    ["l0py._compiler"],
    ["l0py.properties", "l0py._features", "l0py._files", "l0py._names", "l0py._text"],
    ["l0py._errors", "l0py._cpu_extra", "l0py._stacks"],
]
# These belong to the standard library's named tuples, where they are public.
STANDARD_NAMES = {"_asdict", "_fields", "_make", "_replace"}

STRING_OR_COMMENT = re.compile(r"""(?:\b(r?f|fr))?("{3}|'{3}|"|')((?:\\.|(?!\2)[^\\])*)\2|#[^\n]*""", re.S)
IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?c?import\s+(\([^)]*\)|.*)", re.M)
PRIVATE = r"_(?!_)\w+"
# What a Cython module imports for its stub is never imported when it runs.
FOR_THE_STUB = re.compile(r"^if TYPE_CHECKING:\n(?:    .*\n|\n)*", re.M)


def code_of(text):
    """The text without comments, and with only the replacement fields of its strings."""
    return STRING_OR_COMMENT.sub(
        lambda match: " ".join(re.findall(r"\{[^{}]*\}", match[3])) if match[1] else "", text
    )


def read_modules(package):
    """Each module's code by name. A .pxd belongs to its .pyx, and a .pxi to the modules that include it."""
    modules = {}
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".pyx", ".pxd"):
            name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            text = path.read_text()
            if path.suffix == ".pyx":
                text = FOR_THE_STUB.sub("", text)
            for included in re.findall(r'^include "(.+)"', text, re.M):
                text += (path.parent / included).read_text()
            modules[name] = modules.get(name, "") + code_of(text)
    return modules


def imports(name, modules):
    """Yields (module, name taken from it or None, local name) for each import, wherever it stands."""

    def find(dotted):
        return next((each for each in (dotted, f"{dotted}.__init__") if each in modules), None)

    for source, items in IMPORT.findall(modules[name]):
        source = source and resolve_name(source, name.rpartition(".")[0])
        for item in filter(str.strip, items.strip("()").split(",")):
            taken, local = item.split()[0], item.split()[-1]
            if module := find(f"{source}.{taken}" if source else taken):
                yield module, None, local
            elif module := find(source):
                yield module, taken, local


def find_cycle(modules):
    graph = {name: {module for module, _, _ in imports(name, modules)} - {name} for name in modules}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


def layer(name):
    for depth, row in enumerate(LAYERS):
        if any(f"{name}.".startswith(f"{prefix}.") for prefix in row):
            return depth
    raise LookupError(f"{name} has no place in LAYERS.")


def upward_imports(modules):
    return {
        f"{name} imports {module}"
        for name in modules
        for module, _, _ in imports(name, modules)
        if layer(module) < layer(name)
    }


def foreign_private_names(modules):
    """A module owns the private attributes that it declares, or uses on `self` or `cls`."""
    found = set()
    for name, code in modules.items():
        taken = list(imports(name, modules))
        found |= {f"{name} imports {item}" for _, item, _ in taken if item and re.fullmatch(PRIVATE, item)}
        owned = re.findall(rf"(?:\b(?:self|cls)\.|\bc?p?def (?:[\w*]+ )*|^ +(?=\w+:))({PRIVATE})", code, re.M)
        other_modules = {local for _, item, local in taken if item is None}
        for owner, attribute in re.findall(rf"(\w+|[)\]])\.({PRIVATE})", IMPORT.sub("", code)):
            if owner == "os" or attribute in STANDARD_NAMES:
                continue
            if owner in other_modules or attribute not in owned:
                found.add(f"{name} uses {attribute}")
    return found


@pytest.fixture(scope="module")
def modules():
    return read_modules(ROOT / "l0py")


def test_no_imports_form_a_cycle(modules):
    assert find_cycle(modules) is None


def test_imports_run_down_the_layers(modules):
    assert upward_imports(modules) == set()


def test_no_module_uses_the_private_names_of_another(modules):
    assert foreign_private_names(modules) == set()


def test_the_checks_see_faults_in_python_and_cython(tmp_path):
    files = {
        "core/memory/_low.pxd": "from l0py.core.commands._high cimport (\n    High,\n    _secret,\n)\n",
        "core/memory/_low.pyx": 'cdef f(x):\n    return f"{(<High>x)._state}", "x._text"  # x._comment\n',
        "core/commands/_high.py": (
            "class High:\n    def f(self, other):\n        from l0py.core.memory import _low\n"
            "        self._own = other._own, _low._table\n"
        ),
    }
    for name, text in files.items():
        path = tmp_path / "l0py" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    modules = read_modules(tmp_path / "l0py")
    low, high = "l0py.core.memory._low", "l0py.core.commands._high"
    assert set(find_cycle(modules)) == {low, high}
    assert upward_imports(modules) == {f"{low} imports {high}"}
    assert foreign_private_names(modules) == {
        f"{low} imports _secret",
        f"{low} uses _state",
        f"{high} uses _table",
    }
