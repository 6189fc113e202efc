"""Records the public interface of a release, and finds what a later l0py breaks in it.

Run it once for each release: `python tools/stack.py opencl tools/compatibility.py`. It records the l0py that
Python imports, in a folder named after its version. tests/test_compatibility.py compares the checkout with
every such folder. The records are committed because a shallow clone or an sdist has no history to read.

A record has a stub for each public module, which griffe compares, and three lists: the command line's flags,
the keys of its JSON output, and the names of features. No line of a list may ever stop being true.
"""

import ast
import contextlib
import io
import json
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import griffe

import l0py
from l0py import cli

RECORDS = Path(__file__).resolve().parent.parent / "tests" / "releases" / "_generated"
PUBLIC_MODULES = (
    "l0py",
    "l0py.properties",
    "l0py.pytest_plugin",
    "l0py.spirv",
    "l0py.samples",
    *(
        f"l0py.samples.{name}"
        for name in ("ballot", "bfloat16", "convolution", "gemm", "mandelbrot", "mpi", "topology")
    ),
    *(f"l0py.raw.{name}" for name in ("ze", "zer", "zes", "zet")),
)
# Every class has these in one way or another, so it doesn't matter which ones it defines itself.
_PLUMBING = {*dir(object), "__module__", "__setstate__", "__slots__"} - {"__init__"}
# No command requires more parameters than this.
_MOST_REQUIRED = 3

SOURCE = """
#include <l0py/constants.h>
L0PY_CONSTANT(int, step, 1);
typedef struct { int first, count; } range_t;
global int total = 0;
kernel void add(global const float* x, global float* y, range_t range) {
    int i = range.first + get_global_id(0);
    if (i < range.count) y[i] = x[i] + step() + total;
}
"""
# They run in this order, in a folder that holds SOURCE as add.cl. Records refer to them by name.
JSON_COMMANDS = {
    "info": "info",
    "compile": "compile add.cl",
    "inspect": "inspect add.spv",
    "inspect-build": "inspect add.spv add --build",
    "run": "run add.spv add ones:64 zeros:64 0,64 --global-size 64 -c step=2 --expect y=3:64 -o y.npy",
    "tune": "tune add.spv add ones:64 zeros:64 0,64 --global-size 64 --group-sizes 16 --sub-group-sizes 8 "
    "--sweep step=1 --repeats 1",
    "ballot": "sample ballot",
    "bfloat16": "sample bfloat16",
    "convolution": "sample convolution",
    "mandelbrot": "sample mandelbrot --size 64x64 --runs 1 -o picture.ppm",
    "topology": "sample topology",
    "selftest": "selftest",
}


def load_package(folder: Path) -> griffe.Module:
    """Read a package from its sources, and its compiled modules from their stubs."""
    package = griffe.load(
        folder.name, search_paths=[folder.parent], try_relative_path=False, allow_inspection=False
    )
    assert isinstance(package, griffe.Module)
    return package


def public_stub(module: griffe.Module) -> str:
    """Write out what a module exports, wherever each thing is defined.

    Private modules and base classes leave no trace in the stub, so moving code doesn't count as a change.
    """
    # The modules of l0py.raw import `__all__`, and all that it lists, from a generated stub.
    listing = module.modules_collection[module["__all__"].canonical_path]
    exported = {name: listing.parent[name] for name in ast.literal_eval(str(listing.value))}
    # This raises for a re-export that leads nowhere, which griffe's own comparison would pass over.
    public_paths = {member.canonical_path for member in exported.values()}
    lines = (line for name, member in exported.items() for line in _declare(name, member, public_paths))
    return "".join(f"{line}\n" for line in lines)


def _declare(name: str, member: Any, public_paths: set[str]) -> Iterator[str]:
    if member.is_function:
        yield f"def {name}({', '.join(_parameters(member))}): ..."
    elif member.is_class:
        yield f"class {name}({', '.join(_public_bases(member, public_paths))}):"
        inner = {key: value for key, value in _members(member).items() if key not in _PLUMBING}
        lines = [line for key in sorted(inner) for line in _declare(key, inner[key], public_paths)]
        yield from (f"    {line}" for line in lines or ["..."])
    else:
        yield f"{name}: ..."


def _members(cls: griffe.Class) -> dict[str, Any]:
    """The public members of a class, its inherited ones included."""
    members: dict[str, Any] = dict(cls.all_members)
    # A stub's overloads aren't members. The first takes the method's name, and later ones get a number.
    for name, (first, *later) in ((name, forms) for name, forms in cls.overloads.items() if forms):
        members |= {name: first} | {f"{name}{number}": form for number, form in enumerate(later, 2)}
    return {name: member for name, member in members.items() if not member.is_private}


def _public_bases(cls: griffe.Class, public_paths: set[str]) -> list[str]:
    """Every ancestor that a user can name in `isinstance` or `except`."""
    ancestors = cls.mro()
    inside = {ancestor.name for ancestor in ancestors}
    written = (
        str(base).partition("[")[0].split(".")[-1] for each in (cls, *ancestors) for base in each.bases
    )
    outside = sorted(set(written) - inside)
    return [ancestor.name for ancestor in ancestors if ancestor.path in public_paths] + outside


def _parameters(function: griffe.Function) -> Iterator[str]:
    kinds = griffe.ParameterKind
    previous = None
    for parameter in function.parameters:
        # A caller passes none of these.
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        if previous is kinds.positional_only and parameter.kind is not previous:
            yield "/"
        if parameter.kind is kinds.keyword_only and previous not in (parameter.kind, kinds.var_positional):
            yield "*"
        if parameter.kind is kinds.var_positional:
            yield f"*{parameter.name}"
        elif parameter.kind is kinds.var_keyword:
            yield f"**{parameter.name}"
        elif parameter.required:
            yield parameter.name
        else:
            yield f"{parameter.name}={_default(parameter, function)}"
        previous = parameter.kind
    if previous is kinds.positional_only:
        yield "/"


def _default(parameter: griffe.Parameter, function: griffe.Function) -> object:
    """The default as it is written, or the value of the package's constant that it names."""
    if isinstance(parameter.default, griffe.ExprName):
        with contextlib.suppress(KeyError):
            named = function.modules_collection[parameter.default.canonical_path]
            return named.value if named.is_attribute else parameter.default
    return parameter.default


def api_breaks(name: str, recorded_stub: str, current_stub: str) -> list[str]:
    """What would fail today in a program that was written against the recorded stub of module `name`."""
    old, new = (griffe.visit(name, Path(f"{name}.pyi"), stub) for stub in (recorded_stub, current_stub))
    return [
        f"{breakage.obj.path}: {breakage.explain(griffe.ExplanationStyle.MARKDOWN).removeprefix('- ')}"
        for breakage in griffe.find_breaking_changes(old, new)
    ]


def flags(command: click.Command, path: str) -> Iterator[str]:
    """Yield a line for each thing that a script can rely on in a command and its subcommands."""
    # The lines are written so that a command loses one if it requires more parameters than before, which
    # breaks scripts, but only gains one if it requires fewer.
    required = sum(parameter.required for parameter in command.params)
    yield from (
        f"{path} requires at most {count} parameters" for count in range(required, _MOST_REQUIRED + 1)
    )
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    yield from (f"{path} has argument {position}" for position in range(len(arguments)))
    for option in command.params:
        if isinstance(option, click.Option):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{path} {flag}" if option.is_flag or option.count else f"{path} {flag} VALUE"
                if option.multiple:
                    yield f"{path} {flag} VALUE {flag} VALUE"
                yield from (f"{path} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            subcommand = command.get_command(context, name)
            assert subcommand is not None
            yield from flags(subcommand, f"{path} {name}")


def command_line_flags() -> set[str]:
    return set(flags(cli._l0py, "l0py"))


def key_paths(value: object, path: str) -> Iterator[str]:
    """Yield the path of every key in a JSON document, as jq would write it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


def json_keys() -> set[str]:
    """Run JSON_COMMANDS, and return the keys that they print. Records are made on the `opencl` stack."""
    keys: set[str] = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("add.cl").write_text(SOURCE)
        for name, command in JSON_COMMANDS.items():
            with contextlib.redirect_stdout(io.StringIO()) as output:
                status = cli.main([*shlex.split(command), "--json"])
            if status:
                raise RuntimeError(f"`l0py {command} --json` ended with status {status}.")
            keys.update(key_paths(json.loads(output.getvalue()), f"{name} "))
    return keys


def lost_lines(recorded: Path, current: Iterable[str]) -> list[str]:
    """The lines of one of a record's lists that no longer hold."""
    _header, *lines = recorded.read_text().splitlines()
    return sorted(set(lines).difference(current))


def record() -> Path:
    package = load_package(Path(l0py.__file__).parent)
    files = {f"{name}.pyi": public_stub(package.modules_collection[name]) for name in PUBLIC_MODULES}
    lists = {"flags.txt": command_line_flags(), "json_keys.txt": json_keys(), "features.txt": l0py.FEATURES}
    files |= {name: "".join(f"{line}\n" for line in sorted(lines)) for name, lines in lists.items()}
    folder = RECORDS / l0py.__version__
    folder.mkdir(parents=True)  # A release's record is never replaced.
    for name, text in files.items():
        header = f"# Generated by tools/compatibility.py from l0py {l0py.__version__}. Do not edit.\n"
        (folder / name).write_text(header + text)
    return folder


if __name__ == "__main__":
    print(f"Wrote {record()}")
