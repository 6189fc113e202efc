"""`l0py inspect`"""

import math
import textwrap
from itertools import groupby
from pathlib import Path
from typing import Any

import click

import l0py
from l0py._names import demangle, find_kernel
from l0py._text import format_sizes
from l0py.cli import _arguments, _builds
from l0py.cli._expressions import Expression
from l0py.cli._options import (
    build_options,
    constant_option,
    json_option,
    module_argument,
    rereadable,
    source_options,
    sub_group_option,
    target_option,
)
from l0py.cli._output import print_json, print_table
from l0py.core.program._offline import absent_devices
from l0py.spirv import ModuleInfo, NamedConstant, Parameter, Signature, reflect
from l0py.spirv._records import composite_last_id, value_type
from l0py.spirv._source import read_with_archive
from l0py.spirv._values import summarize_members

_EXAMPLES = """\b
Examples:
  l0py inspect blur.spv
  l0py inspect sycl.spv Convolution1
  l0py inspect blur.spv -d level_zero:gpu --sub-group-size 32 -c radius=4
  l0py inspect gemm.cl --target acm-g10,bmg-g21 -D TILE=16 --asm
"""
_Document = dict[str, Any]


@click.command(epilog=_EXAMPLES)
@module_argument
@click.argument("kernel", required=False)
@click.option(
    "-b", "--build", is_flag=True, help="Build on the default device, and show each kernel's memory."
)
@click.option("-d", "--device", "selector", metavar="SELECTOR", help="Build on this device instead.")
@target_option
@click.option("--asm", "assembly", is_flag=True, help="Show each kernel's assembly too.")
@click.option(
    "--group-size",
    metavar="SIZE",
    help="Estimate the occupancy for work-groups of this size.  [default: the largest]",
)
@sub_group_option
@constant_option
@build_options
@source_options
@json_option
def command(
    path: Path,
    kernel: str | None,
    build: bool,
    selector: str | None,
    targets: tuple[str, ...],
    assembly: bool,
    group_size: str | None,
    sub_group_size: int | None,
    constant_texts: tuple[str, ...],
    options: str,
    defines: tuple[str, ...],
    include_dirs: tuple[str, ...],
    fp64: bool,
    as_json: bool,
) -> None:
    """Show a module's kernels, constants and requirements.

    FILE is SPIR-V, OpenCL C or an archive. KERNEL selects one kernel, by its mangled or demangled name or a
    unique part of it, and also shows what each of its parameters takes.

    No device is needed, unless an option asks for a build and there is no --target. The exit status is 1 if a
    build fails.
    """
    source = rereadable(path, defines, include_dirs, fp64)
    info = reflect(source)
    names = list(info.kernels) if kernel is None else [find_kernel(info.kernels, kernel)]
    document = _module(path, info, names)
    if archive := read_with_archive(source)[2]:
        document["archive"] = _builds.describe_archive(archive)
    free = [name for name in names if kernel or not info.kernels[name].required_sub_group_size]
    inspection = _builds.Inspection(
        source,
        [info.kernels[name] for name in names],
        settings={
            "constants": _arguments.constants(info, constant_texts),
            "sub_group_size": None if sub_group_size is None else dict.fromkeys(free, sub_group_size),
            "options": options,
        },
        group_size=math.prod(Expression(group_size, "--group-size").sizes({})) if group_size else None,
        assembly=assembly,
    )
    needs_build = sub_group_size is not None or constant_texts or options or assembly or group_size
    errors = _add_targets(document, inspection, targets) if targets else []
    if build or selector or (needs_build and not targets):
        errors += _add_build(document, inspection, l0py.device(selector))
    if as_json:
        print_json(document)
    else:
        _print(document, detailed=kernel is not None)
    if errors:
        raise errors[0]


def _module(path: Path, info: ModuleInfo, names: list[str]) -> _Document:
    return {
        "file": str(path),
        "spirv_version": "{}.{}".format(*info.version),
        "capabilities": info.capabilities,
        "extensions": info.extensions,
        "imports": info.imports,
        "exports": info.exports,
        "uses_printf": info.uses_printf,
        "kernels": [_kernel(info.kernels[name]) for name in names],
        "constants": _constants(info),
        "globals": [
            {"name": each.name, "dtype": str(each.dtype), "shape": each.shape, "size": each.size}
            for each in info.globals.values()
        ],
        "archive": None,
        "build": None,
        "targets": {},
    }


def _kernel(signature: Signature) -> _Document:
    readable = demangle(signature.name)
    # A free function's demangled name ends in its C++ parameter list. Drop that, since the parameters from
    # the SPIR-V are shown instead.
    head = readable if signature.name.startswith("_ZTS") else readable.partition("(")[0]
    return {
        "name": signature.name,
        "demangled": readable,
        "signature": f"{head}({', '.join(map(str, signature.parameters))})",
        "parameters": list(map(_parameter, signature.parameters)),
        "required_group_size": signature.required_group_size,
        "max_group_shape": signature.max_group_shape,
        "required_sub_group_size": signature.required_sub_group_size,
        "local_memory_size": signature.local_memory_size,
        "esimd": signature.esimd,
        "built": None,
        "targets": {},
    }


def _parameter(parameter: Parameter) -> _Document:
    members = None
    type_, alignment = value_type(parameter)
    if parameter.kind in ("struct", "vector") and type_:
        members = summarize_members(type_, alignment)
    fields = ("index", "name", "kind", "declaration", "size", "read_only")
    return {**{field: getattr(parameter, field) for field in fields}, "members": members}


def _constants(info: ModuleInfo) -> list[_Document]:
    def named(constant: NamedConstant, prefix: str = "") -> list[_Document]:
        if constant.members:
            return [row for member in constant.members for row in named(member, f"{constant.name}.")]
        type_ = str(constant.type) + "".join(f"[{side}]" for side in constant.shape)
        return [
            {"name": prefix + constant.name, "ids": constant.ids, "type": type_, "default": constant.default}
        ]

    rows = [row for constant in info.named_constants.values() for row in named(constant)]
    taken = {id_ for row in rows for id_ in row["ids"]}
    unnamed = [constant for constant in info.constants.values() if constant.id not in taken]
    for _, run in groupby(
        unnamed, lambda each: (each.type, each.id if (last := composite_last_id(each)) is None else last)
    ):
        first, *rest = members = list(run)
        rows.append(
            {
                "name": None,
                "ids": [member.id for member in members],
                "type": f"{first.type}[{len(members)}]" if rest else str(first.type),
                "default": tuple(member.default for member in members) if rest else first.default,
            }
        )
    return rows


def _add_build(document: _Document, inspection: _builds.Inspection, device: l0py.Device) -> list[l0py.Error]:
    """Add what the driver makes of the module, and return the errors."""
    build = inspection.on_device(device)
    document["build"] = {
        "device": device.name,
        "selector": device.selector,
        "target": build.target,
        **build.summary(),
    }
    for kernel in document["kernels"]:
        kernel["built"] = build.kernels.get(kernel["name"])
    return build.errors


def _add_targets(
    document: _Document, inspection: _builds.Inspection, targets: tuple[str, ...]
) -> list[l0py.Error]:
    """Add what ocloc makes of the module for each target, and return the errors."""
    builds = inspection.for_targets(absent_devices(targets))
    document["targets"] = {target: build.summary() for target, build in builds.items()}
    for kernel in document["kernels"]:
        kernel["targets"] = {target: build.kernels.get(kernel["name"]) for target, build in builds.items()}
    return [error for build in builds.values() for error in build.errors]


def _print(document: _Document, detailed: bool) -> None:
    build = document["build"]
    facts = [
        ("SPIR-V", document["spirv_version"]),
        ("Capabilities", " ".join(document["capabilities"])),
        ("Extensions", " ".join(document["extensions"]) or "none"),
        ("Imports", ", ".join(map(demangle, document["imports"]))),
        ("Exports", ", ".join(map(demangle, document["exports"]))),
        ("Uses printf", document["uses_printf"] and "yes"),
        *(_builds.archive_facts(document["archive"]).items() if document["archive"] else ()),
        ("Device", build and f"{build['device']} ({build['selector']})"),
        ("Builds", build and ("yes" if build["builds"] else "NO")),
        ("Loads", build and build["target"] and f"the machine code for {build['target']}"),
        *((f"Fails for {target}", each["error"]) for target, each in document["targets"].items()),
    ]
    print_table([fact for fact in facts if fact[1]], title=document["file"])
    for kernel in document["kernels"]:
        click.echo()
        _print_kernel(kernel, detailed)
    if constants := document["constants"]:
        click.echo()
        rows = [
            (
                row["name"] or "-",
                _ids(row["ids"]),
                row["type"],
                textwrap.shorten(_flat(row["default"]), 100, placeholder=" ..."),
            )
            for row in constants
        ]
        print_table(rows, headers=["Constant", "SpecId", "Type", "Default"])
    if variables := document["globals"]:
        click.echo()
        print_table(
            [list(row.values()) for row in variables], headers=["Global variable", "Type", "Shape", "Bytes"]
        )
    builds = {"": build} | {f"{target}: ": each for target, each in document["targets"].items()}
    if warnings := [
        [prefix + line]
        for prefix, each in builds.items()
        if each and each["builds"]
        for line in each["log"].expandtabs().splitlines()
        if "warning" in line.lower()
    ]:
        click.echo()
        print_table(warnings, title="The compiler's warnings (--json has its whole log)")
    for kernel in document["kernels"]:
        _builds.print_assembly(kernel["demangled"], kernel["built"])
        for target, built in kernel["targets"].items():
            _builds.print_assembly(f"{kernel['demangled']} for {target}", built)


def _print_kernel(kernel: _Document, detailed: bool) -> None:
    group, built = kernel["required_group_size"], kernel["built"]
    facts = [
        ("Symbol", kernel["name"] != kernel["demangled"] and kernel["name"]),
        ("Required group size", group and format_sizes(group)),
        ("Largest group declared", kernel["max_group_shape"] and format_sizes(kernel["max_group_shape"])),
        ("Required sub-group size", kernel["required_sub_group_size"]),
        ("Explicit SIMD", kernel["esimd"] and "yes"),
    ]
    if built:
        facts += _builds.facts(built).items()
    elif kernel["local_memory_size"] and not kernel["targets"]:
        facts.append(("Local memory", _builds.format_bytes(kernel["local_memory_size"])))
    print_table([fact for fact in facts if fact[1]], title=kernel["signature"])
    if kernel["targets"]:
        click.echo()
        _builds.print_side_by_side(kernel["targets"])
    if detailed and kernel["parameters"]:
        click.echo()
        rows = [
            (p["index"], p["name"] or f"arg{p['index']}", p["declaration"], _takes(p))
            for p in kernel["parameters"]
        ]
        print_table(rows, headers=["Position", "Name", "Type", "Takes"])


def _takes(parameter: _Document) -> str:
    if parameter["members"] is not None:
        return f"{parameter['members']} ({parameter['size']} bytes)"
    return {
        "scalar": "a number",
        "pointer": "an array, which it only reads" if parameter["read_only"] else "an array",
        "local": "a size in bytes",
        "image": "an image",
        "sampler": "a sampler",
    }.get(parameter["kind"], "nothing that l0py can pass")


def _ids(ids: list[int]) -> str:
    return f"{ids[0]}-{ids[-1]}" if len(ids) > 1 else str(ids[0])


def _flat(value: object) -> str:
    """Format a constant's value in the form that --constant takes."""
    if isinstance(value, tuple):
        return ", ".join(f"({_flat(item)})" if isinstance(item, tuple) else _flat(item) for item in value)
    return f"{value:.7g}" if isinstance(value, float) else str(value).lower()
