"""Builds a module for `l0py inspect`, on a device or for targets, and formats the results."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

import click

import l0py
from l0py._compiler._archive import Archive
from l0py.cli._output import print_line, print_table
from l0py.core.device._occupancy import estimate
from l0py.core.program._offline import AbsentDevice, OfflineModule
from l0py.properties import KernelProperties
from l0py.spirv import Signature

Document = dict[str, Any]


@dataclass
class Build:
    """The outcome of one build, with the figures of each kernel that came out of it."""

    kernels: dict[str, Document] = field(default_factory=dict)
    errors: list[l0py.Error] = field(default_factory=list)
    log: str = ""
    target: str | None = None
    """The target whose machine code the device loaded from an archive, if any."""

    def summary(self) -> Document:
        error = str(self.errors[0]).partition("\n")[0] if self.errors else None
        return {"builds": not self.errors, "error": error, "log": self.log}


@dataclass
class Inspection:
    """What to build, and what to report of it. `settings` are arguments of `load_module`."""

    source: bytes
    kernels: Sequence[Signature]
    settings: dict[str, Any]
    group_size: int | None
    assembly: bool

    def on_device(self, device: l0py.Device) -> Build:
        with l0py.Context(device) as ctx:
            try:
                module = ctx.load_module(self.source, checked=False, isolated=True, **self.settings)
            except (l0py.BuildError, l0py.UnsupportedError) as error:
                return Build(errors=[error], log=getattr(error, "log", ""))
            kernel = module.kernel
            build = self._report(
                device, module.log, lambda name: kernel(name).properties, lambda name: kernel(name).assembly()
            )
            build.target = module.target
            return build

    def for_targets(self, devices: Sequence[AbsentDevice]) -> dict[str, Build]:
        with ThreadPoolExecutor() as pool:
            return {
                device.name: build
                for device, build in zip(devices, pool.map(self._for_target, devices), strict=True)
            }

    def _for_target(self, device: AbsentDevice) -> Build:
        try:
            module = OfflineModule(device, self.source, **self.settings)
        except (l0py.BuildError, l0py.UnsupportedError) as error:
            return Build(errors=[error], log=getattr(error, "log", ""))
        return self._report(device, module.log, module.properties, module.assembly)

    def _report(
        self,
        device: l0py.Device,
        log: str,
        properties_of: Callable[[str], KernelProperties],
        assembly_of: Callable[[str], str],
    ) -> Build:
        build = Build(log=log)
        for kernel in self.kernels:
            try:
                properties = properties_of(kernel.name)
            except l0py.Error as error:
                build.errors.append(error)
                continue
            build.kernels[kernel.name] = {
                **asdict(properties),
                "occupancy": self._occupancy(device, kernel, properties),
                "assembly": assembly_of(kernel.name) if self.assembly else None,
            }
        return build

    def _occupancy(self, device: l0py.Device, kernel: Signature, built: KernelProperties) -> Document | None:
        x, y, z = kernel.required_group_size or (self.group_size or built.max_group_size, 1, 1)
        size, topology = x * y * z, device.topology
        if size > built.max_group_size or not (topology.threads_per_xe_core and built.sub_group_size):
            return None
        found = asdict(estimate(device.name, topology, device.compute_properties, built, size, None, 0))
        del found["waves"]
        return {"group_size": size, **found}


def describe_archive(archive: Archive) -> Document:
    shown = ("target", "ip_version", "compiler", "log")
    return {
        "sub_group_sizes": archive.sub_group_sizes,
        "options": archive.options,
        "native": [
            {**{name: getattr(code, name) for name in shown}, "bytes": len(code.binary)}
            for code in archive.native
        ],
    }


def archive_facts(archive: Document) -> dict[str, object]:
    return {
        "Machine code": ", ".join(
            f"{code['target']} (ocloc {code['compiler']})" for code in archive["native"]
        ),
        "Build options": archive["options"],
        "Sub-group sizes": ", ".join(
            f"{size} for {name}" for name, size in archive["sub_group_sizes"].items()
        ),
    }


def facts(built: Document) -> dict[str, object]:
    """A built kernel's figures by their labels. A figure that doesn't apply to the device is None."""
    occupancy = built["occupancy"]
    return {
        "Sub-group size": built["sub_group_size"] or "not reported",
        "Registers": built["registers"],
        "Largest group": built["max_group_size"],
        **{
            f"{kind.title()} memory": format_bytes(built[f"{kind}_memory_size"])
            for kind in ("local", "private", "spill")
        },
        "Occupancy": occupancy and f"{occupancy['fraction']:.0%} in groups of {occupancy['group_size']}",
        "Limited by": occupancy and occupancy["limit"],
    }


def print_side_by_side(targets: dict[str, Document | None]) -> None:
    """One kernel's figures, with a column for each target."""
    columns = [facts(built) if built else {} for built in targets.values()]
    labels = next(filter(None, columns), {})
    rows = [[label, *(column.get(label) or "-" for column in columns)] for label in labels]
    if not all(columns):
        rows.insert(0, ["Builds", *("yes" if column else "NO" for column in columns)])
    print_table(rows, headers=["Target", *targets])


def print_assembly(title: str, built: Document | None) -> None:
    if built and built["assembly"]:
        click.echo()
        print_line(f"// {title}")
        for line in built["assembly"].expandtabs().splitlines():
            print_line(line)


def format_bytes(size: int | None) -> str:
    return "not reported" if size is None else f"{size:,} bytes"
